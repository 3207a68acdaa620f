-- Owners, threads, grants, and the records of what was denied or deleted.
--
-- Every table of user data follows three conventions, on which erasing, encrypting in place and
-- backups rely: its primary key starts with `owner` or `thread`; its content is in one sealed
-- `body` column; and `protect` puts it under row-level security.

-- Forced row-level security. A transaction sees the rows of the owner in `memwell.owner`, all
-- rows if that is the all-ones UUID, and none if it is unset.
CREATE PROCEDURE protect(name text) LANGUAGE plpgsql AS $$
DECLARE
    scope constant text := $s$nullif(current_setting('memwell.owner', true), '')::uuid$s$;
    mine text := format('owner = (SELECT %s)', scope);
BEGIN
    IF NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = name::regclass AND attname = 'owner')
    THEN
        -- A scalar subquery, because the planner may run EXISTS by hashing every thread.
        mine := format('(SELECT true FROM threads t WHERE t.thread = %I.thread)', name);
    END IF;
    EXECUTE format('ALTER TABLE %I ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', name);
    EXECUTE format('CREATE POLICY in_scope ON %I USING ((SELECT %s = %L) OR %s)',
                   name, scope, 'ffffffff-ffff-ffff-ffff-ffffffffffff', mine);
END $$;

-- Random rather than counted, so that no cache mistakes a restored or re-created row for its own.
CREATE FUNCTION new_epoch() RETURNS bigint LANGUAGE sql VOLATILE
RETURN uuid_hash_extended(gen_random_uuid(), 0);

-- Facts about the database as a whole. No user's content.
CREATE TABLE settings (
    name text PRIMARY KEY,
    value jsonb NOT NULL
);

CREATE TABLE owners (
    owner uuid PRIMARY KEY,
    generation bigint NOT NULL DEFAULT 0,        -- counts writes to the owner's memory
    epoch bigint NOT NULL DEFAULT new_epoch(),   -- changes when something is deleted
    last_writes bigint[] NOT NULL DEFAULT '{}',  -- tells a retry that its first try committed
    secret bytea NOT NULL,
    body bytea NOT NULL                          -- the owner's name and settings
) WITH (fillfactor = 70);
CALL protect('owners');

CREATE TABLE threads (
    thread uuid PRIMARY KEY,
    owner uuid NOT NULL REFERENCES owners ON DELETE CASCADE,
    epoch bigint NOT NULL DEFAULT new_epoch(),
    secret bytea NOT NULL,
    body bytea NOT NULL                          -- the thread's id, as JSON
);
CREATE INDEX ON threads (owner);
CALL protect('threads');

CREATE TABLE grants (
    owner uuid NOT NULL REFERENCES owners ON DELETE CASCADE,
    grantee uuid NOT NULL,
    resource uuid NOT NULL,                      -- a thread's key, or the hash of a project's name
    kind text NOT NULL CHECK (kind IN ('thread', 'project')),
    access text NOT NULL CHECK (access IN ('read', 'write')),
    body bytea NOT NULL,                         -- the names behind the two hashes
    PRIMARY KEY (owner, grantee, resource)
);
CREATE INDEX ON grants (grantee, resource);
CALL protect('grants');
CREATE POLICY granted ON grants FOR SELECT
USING (grantee = nullif(current_setting('memwell.owner', true), '')::uuid);

-- The next two tables hold only hashes and times, and outlive an erase.
CREATE TABLE audit (
    owner uuid NOT NULL,
    at timestamptz NOT NULL,
    id uuid NOT NULL,
    event text NOT NULL,
    actor uuid,
    resource uuid,
    PRIMARY KEY (owner, at, id)
);
CALL protect('audit');

-- What was deleted, so that neither a run in flight nor a restore brings it back.
CREATE TABLE tombstones (
    owner uuid NOT NULL,
    id uuid NOT NULL,
    kind text NOT NULL CHECK (kind IN ('owner', 'thread', 'record')),
    at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (owner, id)
);
CALL protect('tombstones');

CREATE FUNCTION bury_thread() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    INSERT INTO tombstones (owner, id, kind) VALUES (OLD.owner, OLD.thread, 'thread')
    ON CONFLICT (owner, id) DO UPDATE SET at = excluded.at;
    RETURN OLD;
END $$;
CREATE TRIGGER bury BEFORE DELETE ON threads FOR EACH ROW EXECUTE FUNCTION bury_thread();
