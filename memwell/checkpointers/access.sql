-- name: claim
UPDATE threads SET owner = %s, secret = %s WHERE thread = %s AND owner = %s AND epoch = %s

-- name: lock
SELECT epoch FROM threads WHERE thread = %s FOR NO KEY UPDATE

-- name: lock_to_delete
SELECT owner FROM threads WHERE thread = %s FOR UPDATE

-- name: delete
DELETE FROM threads WHERE thread = %s
