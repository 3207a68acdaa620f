"""memwell's own objects, on a schema of their own."""

from datetime import UTC, datetime, timedelta

import pytest

from memwell.db import Database


class Clock:
    """A clock that moves only when it is told to."""

    def __init__(self, now=datetime(2026, 11, 1, 9, tzinfo=UTC)):
        self.now = now

    def __call__(self):
        return self.now

    def advance(self, **span):
        self.now += timedelta(**span)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def open_db(url, schema, clock):
    """Opens a `Database` with the given options; each stands for another process."""
    opened = []

    def open_(**options):
        opened.append(Database(**{"url": url, "schema": schema, "clock": clock, **options}))
        return opened[-1]

    yield open_
    for db in opened:
        db.close()


@pytest.fixture
def db(open_db):
    return open_db()
