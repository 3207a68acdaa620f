-- What was said, in pieces that recall can rank.

CREATE TABLE passages (
    owner uuid NOT NULL REFERENCES owners ON DELETE CASCADE,
    id uuid NOT NULL,
    thread uuid NOT NULL,        -- no foreign key: an imported conversation has no checkpoints
    at timestamptz NOT NULL,
    generation bigint NOT NULL,  -- of the owner; with `position`, the order in which it came
    position integer NOT NULL,
    archived boolean NOT NULL DEFAULT false,
    body bytea NOT NULL,
    PRIMARY KEY (owner, id)
);
CREATE INDEX ON passages (owner, generation, position);
CREATE INDEX ON passages (owner, at) WHERE archived;
CALL protect('passages');
