-- name: changes
-- One row, even for an unknown owner. A record that was archived comes without its body.
SELECT EXISTS (SELECT FROM grants WHERE grantee = %(owner)s AND kind = 'project'),
       o.generation, o.epoch, o.secret, o.body, changed.ids, changed.bodies
FROM (SELECT) AS always
LEFT JOIN owners o ON o.owner = %(owner)s
LEFT JOIN LATERAL (
    SELECT array_agg(r.id ORDER BY r.generation, r.id) AS ids,
           array_agg(CASE WHEN r.status <> 'archived' THEN r.body END
                     ORDER BY r.generation, r.id) AS bodies
    FROM records r
    WHERE r.owner = %(owner)s AND r.generation > CASE
        WHEN o.epoch = %(epoch)s::bigint AND o.generation >= %(generation)s::bigint
        THEN %(generation)s::bigint ELSE -1 END
) AS changed ON true

-- name: lock
SELECT true FROM owners WHERE owner = %s FOR NO KEY UPDATE

-- name: committed
SELECT true FROM owners WHERE %s = ANY(last_writes) AND owner = %s

-- name: deleted
SELECT true FROM tombstones
WHERE owner = %(owner)s AND id = %(thread)s
  AND NOT EXISTS (SELECT FROM threads WHERE thread = %(thread)s)

-- name: observed
SELECT message FROM observed WHERE owner = %s AND thread = %s AND message = ANY(%s::uuid[])

-- name: lenders
SELECT o.owner, o.secret, g.resource, g.access, g.body
FROM grants g JOIN owners o USING (owner)
WHERE g.grantee = %s AND g.kind = 'project'

-- name: owners
SELECT owner, secret, body FROM owners ORDER BY owner

-- name: thread_owner
SELECT o.owner, o.secret, o.body FROM threads t JOIN owners o USING (owner) WHERE t.thread = %s
