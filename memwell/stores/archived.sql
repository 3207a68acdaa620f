-- name: all
SELECT id, body FROM records WHERE owner = %s AND status = 'archived'
