-- name: tombstones
SELECT id, kind, at FROM tombstones WHERE owner = %s

-- name: unbury
DELETE FROM tombstones WHERE owner = %s AND id = %s AND kind = 'record'

-- name: observed
SELECT FROM observed WHERE owner = %s AND thread = %s AND message = ANY(%s::uuid[])
