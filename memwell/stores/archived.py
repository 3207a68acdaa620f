"""Archived records, which no snapshot of the ledger holds."""

from __future__ import annotations

from memwell.db import Cipher, Connection, Database, queries
from memwell.policy.forgetting import withheld
from memwell.policy.identity import Owner
from memwell.records import Record
from memwell.stores.holdings import open_record

_SQL = queries(__file__)


def archived_records(conn: Connection, owner: Owner, cipher: Cipher) -> list[Record]:
    rows = conn.execute(_SQL["all"], [owner.key], binary=True)
    return [open_record(cipher, body, "records", owner.key, id_) for id_, body in rows]


def withheld_records(db: Database, owner: Owner, cipher: Cipher) -> dict[str, Record]:
    """Archived records with just the sources that recall must leave out of passages, by id.

    Maintenance starts an epoch when it archives, so these need be read only once an epoch.
    """
    rows = db.fetch(owner.key, _SQL["all"], [owner.key])
    found = (withheld(open_record(cipher, body, "records", owner.key, id_)) for id_, body in rows)
    return {record.id: record for record in found if record.sources}
