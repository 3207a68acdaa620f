-- One embedding for each indexed text of a store item. Searches are exact, so there is no index.

CREATE TABLE store_vectors (
    owner uuid NOT NULL,
    id uuid NOT NULL,
    position integer NOT NULL,
    embedding halfvec NOT NULL,
    PRIMARY KEY (owner, id, position),
    FOREIGN KEY (owner, id) REFERENCES store_items ON DELETE CASCADE
);
CALL protect('store_vectors');
CREATE POLICY shared ON store_vectors FOR SELECT
USING (owner = 'd833e06f-71eb-3ea4-4ea7-6f806462a8b6'
       AND (SELECT current_setting('memwell.owner', true) <> ''));
