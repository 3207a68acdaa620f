-- name: tombstones
SELECT id, kind, at FROM tombstones WHERE owner = %s

-- name: observed
SELECT FROM observed WHERE owner = %s AND thread = %s AND message = ANY(%s::uuid[])
