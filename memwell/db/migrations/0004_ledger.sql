-- Records, their earlier versions, and the messages that admission has already read.

CREATE TABLE records (
    owner uuid NOT NULL REFERENCES owners ON DELETE CASCADE,
    id uuid NOT NULL,
    generation bigint NOT NULL,  -- of the owner, when this row was last written
    status text NOT NULL,
    fingerprint bytea NOT NULL,  -- a keyed hash of what the record says
    body bytea NOT NULL,
    PRIMARY KEY (owner, id)
);
CREATE UNIQUE INDEX ON records (owner, fingerprint) WHERE status = 'active';
CREATE INDEX ON records (owner, generation);
CALL protect('records');

CREATE TABLE record_versions (
    owner uuid NOT NULL,
    id uuid NOT NULL,
    version integer NOT NULL,
    body bytea NOT NULL,
    PRIMARY KEY (owner, id, version),
    FOREIGN KEY (owner, id) REFERENCES records ON DELETE CASCADE
);
CALL protect('record_versions');

CREATE TABLE observed (
    owner uuid NOT NULL REFERENCES owners ON DELETE CASCADE,
    thread uuid NOT NULL,
    message uuid NOT NULL,       -- a keyed hash of the message's id
    PRIMARY KEY (owner, thread, message)
);
CREATE INDEX ON observed (thread);
CALL protect('observed');

-- What changed for an owner since a reader's snapshot, as one row even for an unknown owner. A record
-- that was archived comes without its body. Every model call asks this several times, and a function
-- keeps its plans even behind a transaction pooler.
CREATE FUNCTION read_changes(
    scope text, who uuid, known_epoch bigint, known_generation bigint, locking boolean,
    OUT is_grantee boolean, OUT generation bigint, OUT epoch bigint, OUT secret bytea,
    OUT body bytea, OUT ids uuid[], OUT bodies bytea[]
) LANGUAGE plpgsql AS $$
BEGIN
    IF locking THEN
        PERFORM FROM owners WHERE owner = who FOR NO KEY UPDATE;
        IF NOT FOUND THEN
            RETURN;
        END IF;
    END IF;
    is_grantee := EXISTS (SELECT FROM grants WHERE grantee = who AND kind = 'project');
    -- One statement, so that the records are those of the generation that it reports.
    SELECT o.generation, o.epoch, o.secret, o.body, changed.ids, changed.bodies
    INTO generation, epoch, secret, body, ids, bodies
    FROM owners o, LATERAL (
        SELECT array_agg(r.id ORDER BY r.generation, r.id) AS ids,
               array_agg(CASE WHEN r.status <> 'archived' THEN r.body END
                         ORDER BY r.generation, r.id) AS bodies
        FROM records r
        WHERE r.owner = o.owner AND r.generation > CASE
            WHEN o.epoch = known_epoch AND o.generation >= known_generation THEN known_generation
            ELSE -1 END
    ) AS changed
    WHERE o.owner = who;
END $$;
