-- The items of the LangGraph store.
--
-- `id` and `path` are hashed under the application's secret, so every owner's copy of one
-- namespace and key has the same id, and a namespace prefix is a range of paths.

CREATE TABLE store_items (
    owner uuid NOT NULL REFERENCES owners ON DELETE CASCADE,
    id uuid NOT NULL,
    path bytea NOT NULL,
    tags integer[] NOT NULL,   -- hashes of top-level fields under the owner's secret, for filters
    indexed boolean NOT NULL,  -- it has text to embed
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    ttl interval,
    expires_at timestamptz,
    body bytea,                -- NULL: this user deleted the application's item, for themselves
    PRIMARY KEY (owner, id)
);
CREATE INDEX ON store_items (owner, path);
CREATE INDEX ON store_items (path);
CREATE INDEX ON store_items (id);
CREATE INDEX ON store_items (expires_at) WHERE expires_at IS NOT NULL;
CALL protect('store_items');
-- Every user may read the application's items. This is the key of the owner that names no one.
CREATE POLICY shared ON store_items FOR SELECT
USING (owner = 'd833e06f-71eb-3ea4-4ea7-6f806462a8b6'
       AND (SELECT current_setting('memwell.owner', true) <> ''));

-- Keeps an erase waiting, or fails if the secret is not the one that the caller sealed with. That
-- lets a write go out in one round trip.
CREATE FUNCTION hold_secret(who uuid, expected bytea) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM owners WHERE owner = who AND secret = expected FOR KEY SHARE;
    IF NOT FOUND THEN
        RAISE no_data_found;
    END IF;
END $$;
