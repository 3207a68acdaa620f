-- How often each record and passage was recalled. Apart from their rows, so that counting a use
-- neither locks the owner nor makes anyone refresh a cache.

CREATE TABLE record_uses (
    owner uuid NOT NULL,
    id uuid NOT NULL,
    uses integer NOT NULL,
    strength real NOT NULL,  -- the uses, each faded by its age at `used_at`
    used_at timestamptz NOT NULL,
    PRIMARY KEY (owner, id),
    FOREIGN KEY (owner, id) REFERENCES records ON DELETE CASCADE
) WITH (fillfactor = 80);
CALL protect('record_uses');

CREATE TABLE passage_uses (
    owner uuid NOT NULL,
    id uuid NOT NULL,
    uses integer NOT NULL,
    strength real NOT NULL,
    used_at timestamptz NOT NULL,
    PRIMARY KEY (owner, id),
    FOREIGN KEY (owner, id) REFERENCES passages ON DELETE CASCADE
) WITH (fillfactor = 80);
CALL protect('passage_uses');
