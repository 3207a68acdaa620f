-- Embeddings of passages and records. Each goes with its text, and text without one is the backlog.
-- There is no vector index: a search reads one owner's rows, so it is exact.

CREATE TABLE passage_vectors (
    owner uuid NOT NULL,
    id uuid NOT NULL,
    embedding halfvec NOT NULL,
    PRIMARY KEY (owner, id),
    FOREIGN KEY (owner, id) REFERENCES passages ON DELETE CASCADE
);
CALL protect('passage_vectors');

CREATE TABLE record_vectors (
    owner uuid NOT NULL,
    id uuid NOT NULL,
    fingerprint bytea NOT NULL,  -- the record's, when it was embedded
    embedding halfvec,           -- NULL for a record that is only searched by keyword
    PRIMARY KEY (owner, id),
    FOREIGN KEY (owner, id) REFERENCES records ON DELETE CASCADE
);
CALL protect('record_vectors');
