-- Checkpoints, the writes of their tasks, and the items that both are made of.
--
-- A value is stored once a thread, as an item whose id is a keyed hash. Other rows list the items
-- that they use in `refs`, so Postgres can gather a state, or sweep what is unused, without reading
-- any content. `ns`, `run`, `slot` and `transcript` are hashes of names. Bodies are compressed
-- already, and stay in their row for as long as they fit a page.

CREATE TABLE checkpoint_items (
    thread uuid NOT NULL REFERENCES threads ON DELETE CASCADE,
    id bigint NOT NULL,                          -- negative if the item has refs
    refs bigint[],
    body bytea,
    PRIMARY KEY (thread, id)
) WITH (toast_tuple_target = 8160);
ALTER TABLE checkpoint_items ALTER body SET STORAGE EXTERNAL;
CALL protect('checkpoint_items');

CREATE TABLE checkpoints (
    thread uuid NOT NULL REFERENCES threads ON DELETE CASCADE,
    ns bigint NOT NULL,
    saved_at timestamptz NOT NULL,
    run bigint,
    hidden boolean NOT NULL DEFAULT false,       -- pruned, but a DeltaChannel still replays it
    id bytea NOT NULL,
    refs bigint[],
    body bytea,
    PRIMARY KEY (thread, ns, id)
) WITH (toast_tuple_target = 8160);
ALTER TABLE checkpoints ALTER body SET STORAGE EXTERNAL;
CREATE INDEX ON checkpoints (run) WHERE run IS NOT NULL;
CALL protect('checkpoints');

-- No key to `checkpoints`: writes may arrive before their checkpoint.
CREATE TABLE checkpoint_writes (
    thread uuid NOT NULL REFERENCES threads ON DELETE CASCADE,
    ns bigint NOT NULL,
    slot bigint NOT NULL,                        -- negative if a later write replaces this one
    at timestamptz NOT NULL DEFAULT clock_timestamp(),
    checkpoint bytea NOT NULL,
    refs bigint[],
    body bytea,
    PRIMARY KEY (thread, ns, checkpoint, slot)
) WITH (toast_tuple_target = 8160);
ALTER TABLE checkpoint_writes ALTER body SET STORAGE EXTERNAL;
CALL protect('checkpoint_writes');

CREATE TABLE checkpoint_transcripts (
    thread uuid NOT NULL REFERENCES threads ON DELETE CASCADE,
    ns bigint NOT NULL,
    transcript bigint NOT NULL,
    head integer NOT NULL,
    refs bigint[],
    body bytea,
    PRIMARY KEY (thread, ns, transcript)
);
CALL protect('checkpoint_transcripts');

-- The functions below make each call of the checkpointer one statement; `Database.call`
-- explains `scope`. They pin their plans to the primary keys, since a plan made while a table was
-- small would outlive its growth.

-- A thread with its owner's row and the grant that `who` holds on it. If there is no such thread:
-- the row of `who`, and when they last had the thread deleted or were erased.
CREATE FUNCTION find_thread(scope text, t uuid, who uuid)
RETURNS TABLE (
    owner_key uuid, thread_epoch bigint, thread_secret bytea, thread_body bytea,
    owner_secret bytea, owner_body bytea, granted text, found_at timestamptz, deleted_at timestamptz
) LANGUAGE plpgsql STABLE SET enable_seqscan = off SET plan_cache_mode = force_generic_plan
SET jit = off AS $$
BEGIN
    found_at := statement_timestamp();
    SELECT owner, epoch, secret, body INTO owner_key, thread_epoch, thread_secret, thread_body
    FROM threads WHERE thread = t;
    SELECT secret, body INTO owner_secret, owner_body
    FROM owners WHERE owner = coalesce(owner_key, who);
    IF owner_key IS NULL THEN
        SELECT max(at) INTO deleted_at FROM tombstones WHERE owner = who AND id IN (t, who);
    ELSIF owner_key <> who THEN
        SELECT access INTO granted FROM grants
        WHERE owner = owner_key AND grantee = who AND resource = t AND kind = 'thread';
    END IF;
    RETURN NEXT;
END $$;

-- The epoch of a new thread; no row if it exists, or if its owner's secret is no longer this one.
CREATE FUNCTION start_thread(
    scope text, t uuid, thread_secret bytea, thread_body bytea, who uuid, owner_secret bytea
) RETURNS SETOF bigint LANGUAGE plpgsql SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
    RETURN QUERY INSERT INTO threads (thread, owner, secret, body)
    SELECT t, owner, thread_secret, thread_body FROM owners
    WHERE owner = who AND secret = owner_secret FOR KEY SHARE
    ON CONFLICT DO NOTHING RETURNING epoch;
END $$;

-- Everything that `roots` leads to, without going through the items in `known`.
CREATE FUNCTION reach_items(t uuid, roots bigint[], known bigint[]) RETURNS bigint[]
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET plan_cache_mode = force_generic_plan
SET jit = off AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE reached(id) AS (
            SELECT root FROM unnest(roots) root WHERE root <> ALL(known)
            UNION
            SELECT ref FROM reached, unnest((
                SELECT i.refs FROM checkpoint_items i WHERE i.thread = t AND i.id = reached.id
            )) ref
            WHERE reached.id < 0 AND ref <> ALL(known)
        )
        SELECT id FROM reached
    );
END $$;

-- The newest checkpoints with an id in [low, high), each followed by its writes, and then, unless
-- `known` is null, their items. One row says 'stale' if the thread is no longer in this epoch.
CREATE FUNCTION read_checkpoints(
    scope text, t uuid, expected bigint, space bigint, low bytea, high bytea, most integer,
    hidden_too boolean, known bigint[]
) RETURNS TABLE (kind text, name bytea, number bigint, links bigint[], sealed bytea)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off
SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    roots bigint[] := '{}';
    oldest bytea;
    newest bytea;
BEGIN
    IF NOT EXISTS (SELECT FROM threads WHERE thread = t AND epoch = expected) THEN
        kind := 'stale';
        RETURN NEXT;
        RETURN;
    END IF;
    kind := 'checkpoint';
    FOR name, links, sealed IN
        SELECT id, refs, body FROM checkpoints
        WHERE thread = t AND ns = space AND id >= low AND id < high AND (hidden_too OR NOT hidden)
        ORDER BY id DESC LIMIT most
    LOOP
        RETURN NEXT;
        roots := roots || links;
        oldest := name;
        newest := coalesce(newest, name);
    END LOOP;
    kind := 'write';
    FOR name, number, links, sealed IN
        SELECT checkpoint, slot, refs, body FROM checkpoint_writes
        WHERE thread = t AND ns = space AND checkpoint BETWEEN oldest AND newest ORDER BY at
    LOOP
        RETURN NEXT;
        roots := roots || links;
    END LOOP;
    IF NOT roots <@ known THEN
        roots := reach_items(t, roots, known);
        RETURN QUERY SELECT 'item', NULL::bytea, id, refs, body FROM checkpoint_items
        WHERE thread = t AND id = ANY(roots);
    END IF;
END $$;

-- Stores new items, unless one of those that they build on is gone. Their bodies arrive end to end.
CREATE FUNCTION save_items(
    t uuid, needs bigint[], ids bigint[], links text[], starts integer[], bodies bytea,
    heal boolean
) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF needs <> '{}' THEN
        IF (SELECT count(*) FROM checkpoint_items WHERE thread = t AND id = ANY(needs))
            < cardinality(needs)
        THEN
            RETURN false;
        END IF;
    END IF;
    IF heal THEN
        DELETE FROM checkpoint_items WHERE thread = t AND id = ANY(ids);
    END IF;
    IF ids <> '{}' THEN
        INSERT INTO checkpoint_items (thread, id, refs, body)
        SELECT t, id, nullif(link, '{}')::bigint[],
               nullif(substring(bodies FROM starts[n] + 1 FOR starts[n + 1] - starts[n]), '')
        FROM unnest(ids, links) WITH ORDINALITY AS item(id, link, n)
        ON CONFLICT DO NOTHING;
    END IF;
    RETURN true;
END $$;

-- The two savers lock the thread's row, as deleting, pruning and rewriting do. Unless they answer
-- 'saved', they have stored nothing. `Run` in checkpointers/calls.py explains the guards
-- `newest_seen` and `seen_slots`; null turns either off.
CREATE FUNCTION save_checkpoint(
    scope text, t uuid, expected bigint,
    needs bigint[], ids bigint[], links text[], starts integer[], bodies bytea, heal boolean,
    space bigint, name bytea, roots bigint[], sealed bytea, saved timestamptz, run_hash bigint,
    parent bytea, parent_was_stored boolean, newest_seen bytea, seen_slots bigint[]
) RETURNS text LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off
SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    newest bytea;
BEGIN
    PERFORM FROM threads WHERE thread = t AND epoch = expected FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN 'stale';
    END IF;
    SELECT id INTO newest FROM checkpoints
    WHERE thread = t AND ns = space AND NOT hidden ORDER BY id DESC LIMIT 1;
    IF newest IS DISTINCT FROM parent THEN
        IF EXISTS (SELECT FROM checkpoints WHERE thread = t AND ns = space AND id = name) THEN
            NULL;  -- a retry
        ELSIF newest > newest_seen THEN
            RETURN 'overtaken';
        ELSIF parent_was_stored AND NOT EXISTS (
            SELECT FROM checkpoints WHERE thread = t AND ns = space AND id = parent AND NOT hidden
        ) THEN
            RETURN 'pruned';
        END IF;
    ELSIF seen_slots IS NOT NULL THEN
        IF EXISTS (
            SELECT FROM checkpoint_writes
            WHERE thread = t AND ns = space AND checkpoint = parent AND slot <> ALL(seen_slots)
        ) THEN
            RETURN 'overtaken';
        END IF;
    END IF;
    IF NOT save_items(t, needs, ids, links, starts, bodies, heal) THEN
        RETURN 'stale';
    END IF;
    INSERT INTO checkpoints (thread, ns, id, saved_at, run, refs, body)
    VALUES (t, space, name, saved, run_hash, nullif(roots, '{}'), sealed)
    ON CONFLICT (thread, ns, id)
    DO UPDATE SET run = excluded.run, refs = excluded.refs, body = excluded.body;
    RETURN 'saved';
END $$;

CREATE FUNCTION save_writes(
    scope text, t uuid, expected bigint,
    needs bigint[], ids bigint[], links text[], starts integer[], bodies bytea, heal boolean,
    space bigint, name bytea, slots bigint[], roots text[], offsets integer[], sealed bytea,
    newest_seen bytea
) RETURNS text LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off
SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
    PERFORM FROM threads WHERE thread = t AND epoch = expected FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN 'stale';
    END IF;
    IF newest_seen IS NOT NULL THEN
        IF EXISTS (
            SELECT FROM checkpoints
            WHERE thread = t AND ns = space AND id > greatest(name, newest_seen) AND NOT hidden
        ) THEN
            RETURN 'overtaken';
        END IF;
    END IF;
    IF NOT save_items(t, needs, ids, links, starts, bodies, heal) THEN
        RETURN 'stale';
    END IF;
    FOR n IN 1 .. cardinality(slots) LOOP
        INSERT INTO checkpoint_writes (thread, ns, checkpoint, slot, refs, body)
        VALUES (t, space, name, slots[n], nullif(roots[n], '{}')::bigint[],
                substring(sealed FROM offsets[n] + 1 FOR offsets[n + 1] - offsets[n]))
        ON CONFLICT (thread, ns, checkpoint, slot)
        DO UPDATE SET refs = excluded.refs, body = excluded.body WHERE excluded.slot < 0;
    END LOOP;
    RETURN 'saved';
END $$;
