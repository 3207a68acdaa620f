-- Messages that wait for the model or a custom extractor. A row goes when its claims are stored.

CREATE TABLE extraction_queue (
    owner uuid NOT NULL REFERENCES owners ON DELETE CASCADE,
    thread uuid NOT NULL,
    message uuid NOT NULL,                 -- a keyed hash of the message's id
    queued_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    available_at timestamptz NOT NULL,     -- later than now while a worker holds the row
    attempts integer NOT NULL DEFAULT 0,
    body bytea NOT NULL,
    PRIMARY KEY (owner, thread, message)
);
CALL protect('extraction_queue');
