-- name: read
SELECT x.transcript, x.refs, x.body FROM threads t
LEFT JOIN checkpoint_transcripts x
  ON x.thread = t.thread AND x.ns = %s::bigint AND x.transcript = ANY(%s::bigint[])
WHERE t.thread = %s AND t.epoch = %s::bigint

-- name: append
-- Changes no row if someone else appended first. The same refs mean that this is a retry.
INSERT INTO checkpoint_transcripts AS x (thread, ns, transcript, head, refs, body)
VALUES (%s, %s, %s, %s, %s::bigint[], %s)
ON CONFLICT (thread, ns, transcript)
DO UPDATE SET head = excluded.head, refs = excluded.refs, body = excluded.body
WHERE x.head = %s OR (x.head, x.refs) = (excluded.head, excluded.refs)
