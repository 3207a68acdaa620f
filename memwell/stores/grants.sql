-- name: grant
INSERT INTO grants (owner, grantee, resource, kind, access, body) VALUES (%s, %s, %s, %s, %s, %s)
ON CONFLICT (owner, grantee, resource) DO UPDATE SET access = excluded.access

-- name: revoke
DELETE FROM grants WHERE owner = %s AND grantee = %s AND resource = %s

-- name: grants
SELECT o.secret, g.grantee, g.resource, g.kind, g.access, g.body
FROM grants g JOIN owners o USING (owner) WHERE owner = %s

-- name: audit
SELECT at, event, actor, resource FROM audit WHERE owner = %s ORDER BY at DESC LIMIT %s
