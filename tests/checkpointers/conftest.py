import pytest

from memwell.checkpointers import PostgresCheckpointer


@pytest.fixture
def open_saver(open_db):
    """Opens a checkpointer on the test's schema; each stands for another process."""

    def open_(*, serde=None, cache_bytes=64 << 20, **options):
        return PostgresCheckpointer(open_db(**options), serde=serde, cache_bytes=cache_bytes)

    return open_


@pytest.fixture
def saver(open_saver):
    return open_saver()
