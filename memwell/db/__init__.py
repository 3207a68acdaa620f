"""Postgres: the pool, transactions, migrations, encryption and the embedded server."""

from memwell.db.cipher import Cipher
from memwell.db.database import EVERYONE, Connection, Database, Target
from memwell.db.queries import queries

__all__ = ["EVERYONE", "Cipher", "Connection", "Database", "Target", "queries"]
