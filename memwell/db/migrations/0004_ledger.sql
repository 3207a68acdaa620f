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
