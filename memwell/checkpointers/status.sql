-- name: threads
SELECT thread, head.saved_at FROM threads t, LATERAL (
    SELECT saved_at FROM checkpoints c WHERE c.thread = t.thread AND ns = 0 AND NOT hidden
    ORDER BY id DESC LIMIT 1
) head
WHERE owner = %s ORDER BY head.saved_at DESC, thread LIMIT %s

-- name: recent_writes
SELECT ns, checkpoint, slot, refs, body FROM checkpoint_writes
WHERE thread = %(thread)s AND slot >= 0 AND EXISTS (
    SELECT FROM threads WHERE thread = %(thread)s AND epoch = %(epoch)s
)
ORDER BY checkpoint DESC, at DESC LIMIT %(most)s
