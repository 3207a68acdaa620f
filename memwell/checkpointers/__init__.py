"""The Postgres checkpointer, which stores each message once."""

from memwell.checkpointers.postgres import PostgresCheckpointer

__all__ = ["PostgresCheckpointer"]
