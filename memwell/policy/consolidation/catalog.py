"""An index over one owner's active records, so that a statement meets only those it may bear on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime

from memwell.policy.consolidation.projects import Projects, recency
from memwell.records import Category, Record, Status

_PER_HANDLE = 40  # of the records that share a common word, only the newest are compared


class Catalog:
    """`records` must show what `save` stores."""

    def __init__(self, records: Mapping[str, Record], save: Callable[[Record], Record]) -> None:
        self._records, self._save = records, save
        self._postings: defaultdict[str, list[str]] = defaultdict(list)
        known = [r for r in records.values() if r.status is Status.ACTIVE]
        known.sort(key=lambda record: record.details.get("order", 0))
        self.projects = Projects(known)
        self._order: int = known[-1].details.get("order", 0) if known else 0
        for record in known:
            self._index(record)

    def next_order(self) -> int:
        """A number above that of every record."""
        self._order += 1
        return self._order

    def save(self, record: Record) -> Record:
        """Store a record, and return it as stored."""
        record = self._save(record)
        self._index(record)
        self.projects.note(record)
        return record

    def get(self, record_id: str) -> Record | None:
        """An active record by its id."""
        record = self._records.get(record_id)
        return record if record and record.status is Status.ACTIVE else None

    def near(self, handles: Iterable[str], at: datetime) -> list[Record]:
        """The records that have one of these handles and were not over by `at`, newest first."""
        ids = {id_ for key in handles for id_ in self._postings.get(key, ())[-_PER_HANDLE:]}
        found = (self._records[id_] for id_ in ids if id_ in self._records)
        active = [record for record in found if record.status_at(at) is Status.ACTIVE]
        return sorted(active, key=recency, reverse=True)

    def of_category(self, category: Category, at: datetime) -> list[Record]:
        """The newest records of a category."""
        return self.near([f"#{category}"], at)

    def _index(self, record: Record) -> None:
        for key in (*record.details.get("handles", ()), "#" + record.category):
            self._postings[key].append(record.id)
