-- name: enter
SELECT set_config('memwell.owner', %s, true),
       set_config('search_path', %s, true),
       set_config('role', coalesce(%s, current_setting('role')), true)

-- name: call
SELECT * FROM {}(
    set_config('memwell.owner', $1, true) || set_config('search_path', $2, true)
        || set_config('role', coalesce($3, current_setting('role')), true),
    {}
)

-- name: privileges
SELECT rolsuper OR rolbypassrls, pg_has_role('pg_database_owner', 'MEMBER')
FROM pg_roles WHERE rolname = current_user

-- name: audit
INSERT INTO audit (owner, at, id, event, actor, resource) VALUES (%s, %s, %s, %s, %s, %s)
ON CONFLICT DO NOTHING

-- name: save_metrics
WITH expired AS (DELETE FROM metrics WHERE minute < now() - interval '7 days')
INSERT INTO metrics (minute, worker, totals) VALUES (%s, %s, %s)
ON CONFLICT (minute, worker) DO UPDATE SET totals = excluded.totals
