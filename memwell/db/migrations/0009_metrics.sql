-- Each worker's counts and timings for each minute of the last week. No content, and no user's id.
CREATE TABLE metrics (
    minute timestamptz NOT NULL,
    worker uuid NOT NULL,
    totals jsonb NOT NULL,
    PRIMARY KEY (minute, worker)
);
