-- Summaries of what has left the model's view, and how each thread's last call spent its budget.

CREATE TABLE summaries (
    owner uuid NOT NULL REFERENCES owners ON DELETE CASCADE,
    thread uuid NOT NULL,
    id uuid NOT NULL,         -- a keyed hash of the messages that it covers
    covers integer NOT NULL,  -- how many those are, from the start of the thread
    body bytea NOT NULL,
    PRIMARY KEY (owner, thread, id)
);
CALL protect('summaries');

CREATE TABLE budget_reports (
    owner uuid NOT NULL REFERENCES owners ON DELETE CASCADE,
    thread uuid NOT NULL,
    body bytea NOT NULL,
    PRIMARY KEY (owner, thread)
) WITH (fillfactor = 50);
CALL protect('budget_reports');

-- A thread that names no user, or is shared, has rows under other owners than its own.
CREATE INDEX ON summaries (thread);
CREATE INDEX ON budget_reports (thread);
