-- name: find
SELECT t.owner, t.epoch, t.secret, t.body, o.secret, o.body,
       (SELECT access FROM grants
        WHERE owner = t.owner AND grantee = asked.who AND resource = t.thread AND kind = 'thread'),
       clock_timestamp(),
       (SELECT max(at) FROM tombstones
        WHERE t.thread IS NULL AND owner = asked.who AND id IN (asked.thread, asked.who))
FROM (SELECT %s::uuid AS thread, %s::uuid AS who) asked
LEFT JOIN threads t ON t.thread = asked.thread
LEFT JOIN owners o ON o.owner = coalesce(t.owner, asked.who)

-- name: create
INSERT INTO threads (thread, owner, secret, body)
SELECT %s, owner, %s, %s FROM owners WHERE owner = %s AND secret = %s FOR KEY SHARE
ON CONFLICT DO NOTHING
RETURNING epoch

-- name: claim
UPDATE threads SET owner = %s, secret = %s WHERE thread = %s AND owner = %s AND epoch = %s

-- name: lock
SELECT epoch FROM threads WHERE thread = %s FOR NO KEY UPDATE

-- name: lock_to_delete
SELECT owner FROM threads WHERE thread = %s FOR UPDATE

-- name: delete
DELETE FROM threads WHERE thread = %s
