"""One user's search index in this process, kept in step with Postgres.

It follows the owner's generation: each search first adds what was written since the last. A new
epoch means that something was deleted, so the index is thrown away and built again.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property

import numpy as np

from memwell.db import Database
from memwell.policy.bm25 import Floats, KeywordIndex
from memwell.policy.corpus import Corpus, Item, View, embedded_text
from memwell.policy.graph import Graph
from memwell.policy.identity import Owner
from memwell.policy.ranking import NEAREST, Query, Search, Strategy, search
from memwell.policy.terms import terms
from memwell.policy.tiers import Use
from memwell.records import Category, Record, Status
from memwell.stores.ledger import Holdings
from memwell.stores.passages import archived_passages, passages_between
from memwell.stores.vectors import nearest, read_vectors

_DIGESTS_OPENED = 6  # for one query


class _Shelf:
    """A view, and what is derived from its records only if a query needs it."""

    def __init__(self, corpus: Corpus, records: Iterable[Record], known: Mapping[str, Record]):
        self._records: list[Record] = []
        self._digests: list[Record] = []
        for record in records:
            (self._digests if record.category is Category.DIGEST else self._records).append(record)
        self.view = corpus.view(self._records, known)

    @cached_property
    def graph(self) -> Graph:
        return Graph.of(record for record in self._records if record.details.get("relations"))


class Index:
    """Thread-safe. Vectors are kept here if they fit in `vector_bytes`, and else scanned in SQL."""

    def __init__(
        self, db: Database, owner: Owner, epoch: int, uses: Mapping[str, Use], vector_bytes: int
    ) -> None:
        self.epoch = epoch
        self._db, self._owner, self._vector_bytes = db, owner, vector_bytes
        self._lock = threading.Lock()
        self._corpus = Corpus()
        self._generation = 0
        self._shelf: tuple[object, _Shelf] | None = None
        self._archive = _Archive(db, owner, self._corpus)
        self._uses, self._use = uses, np.zeros(0, np.float32)
        self._slots: dict[str, list[int]] = {}  # by id, of everything that should have a vector
        self._missing: dict[str, Owner] = {}  # those whose vector is not here, and whose they are
        self._matrix = np.zeros((0, 0), np.float32)

    @property
    def size(self) -> int:
        """An estimate of the bytes held."""
        return self._corpus.size + self._archive.size + self._matrix.nbytes

    def search(
        self,
        query: Query,
        holdings: Holdings,
        shared: Sequence[tuple[Owner, Record]] = (),
        past: Sequence[Record] | None = None,
    ) -> Search:
        """Search by keyword. `past` stands in for the active records of `holdings`."""
        with self._lock:
            if holdings.cipher and holdings.generation > self._generation:
                span = (self._generation, holdings.generation)
                self._corpus.add(passages_between(self._db, self._owner, holdings.cipher, *span))
                self._generation = holdings.generation
            archived = self._archive.open(query, holdings)
            shelf = self._shelve(holdings, shared, past)
            self._register(shelf.view, {record.id: owner for owner, record in shared}, query.now)
            hops = query.strategy in (Strategy.GRAPH, Strategy.HYBRID)
            found = search(
                shelf.view, query, archived, shelf.graph.hop(query.text) if hops else None
            )
            return replace(found, use=self._use[: len(shelf.view)])

    def _shelve(
        self,
        holdings: Holdings,
        shared: Sequence[tuple[Owner, Record]],
        past: Sequence[Record] | None,
    ) -> _Shelf:
        state = (holdings.generation, len(self._corpus.archived), shared)
        if past is None and self._shelf and self._shelf[0] == state:
            return self._shelf[1]
        known = {record.id: record for _, record in shared} | dict(holdings.records)
        if past is not None:
            return _Shelf(self._corpus, past, {record.id: record for record in past} | known)
        active = (record for record in known.values() if record.status is Status.ACTIVE)
        self._shelf = (state, _Shelf(self._corpus, active, known))
        return self._shelf[1]

    def _register(self, view: View, lenders: Mapping[str, Owner], now: datetime) -> None:
        """Take note of the slots that are new."""
        start, use = len(self._use), []
        for slot, item in enumerate(self._corpus.items[start : len(view)], start):
            if slot and item.id not in self._corpus.archived and embedded_text(item):
                self._slots.setdefault(item.id, []).append(slot)
                self._missing[item.id] = lenders.get(item.id, self._owner)
            activation = used.activation(now) if (used := self._uses.get(item.id)) else 0
            use.append(activation / (1 + activation))
        if use:
            self._use = np.concatenate([self._use, np.array(use, np.float32)])

    def load_vectors(self, dimensions: int) -> list[Item]:
        """Fetch the vectors that were written since. Returns the user's items that have none."""
        with self._lock:
            if not self._make_room(dimensions):
                return []
            for owner in set(self._missing.values()):
                wanted = [
                    id_ for id_, whose in self._missing.items() if whose is owner or whose == owner
                ]
                for ids, rows in read_vectors(self._db, owner, wanted):
                    if rows.shape[1] != dimensions:  # the model is being changed
                        break
                    self._matrix[[self._slots[id_][-1] for id_ in ids]] = rows
                    for id_ in ids:
                        *earlier, last = self._slots[id_]
                        self._missing.pop(id_, None)
                        for slot in earlier:
                            self._matrix[slot] = self._matrix[last]
            own = (id_ for id_, whose in self._missing.items() if whose == self._owner)
            return [self._corpus.items[self._slots[id_][-1]] for id_ in own]

    def _make_room(self, dimensions: int) -> bool:
        slots = len(self._use)
        if 4 * slots * dimensions > self._vector_bytes:
            self._matrix = np.zeros((0, 0), np.float32)
        elif len(self._matrix) < slots:
            grown = np.zeros((slots + slots // 16 + 16, dimensions), np.float32)
            grown[: len(self._matrix), : self._matrix.shape[1]] = self._matrix
            grown[len(self._matrix) :, 0] = np.nan  # so is the cosine, until the row is filled
            self._matrix = grown
        return bool(self._matrix.size)

    def cosines(self, vector: Floats, view: View) -> Floats:
        """Each slot's cosine with `vector`; NaN where there is no vector. Call `load_vectors` first."""
        if len(matrix := self._matrix) >= len(view):
            # Postgres rounds the query to halves too.
            return matrix[: len(view)] @ vector.astype(np.float16).astype(np.float32)
        # Some of the nearest will be out of sight: superseded, expired or of another project.
        found = nearest(self._db, self._owner, vector, 4 * NEAREST)
        cosines = np.zeros(len(view), np.float32)
        for id_, cosine in found.items():
            cosines[[slot for slot in self._slots.get(id_, ()) if slot < len(view)]] = cosine
        return cosines


class _Archive:
    """Finds archived passages through the digests that list their words, or by when they were said."""

    def __init__(self, db: Database, owner: Owner, corpus: Corpus) -> None:
        self._db, self._owner, self._corpus = db, owner, corpus
        self._generation = 0
        self._digests: list[Record] = []
        self._keywords = KeywordIndex()
        self._opened: set[str] = set()
        self._periods: dict[tuple[datetime, datetime], list[str]] = {}

    @property
    def size(self) -> int:
        return self._keywords.size

    def open(self, query: Query, holdings: Holdings) -> list[int]:
        """The slots of the archived passages that `query` should see."""
        self._refresh(holdings)
        if not (self._digests and holdings.cipher):
            return []
        scores = np.zeros(len(self._digests))
        for match in self._keywords.search(terms(query.text), np.ones(len(scores), np.bool_)):
            scores[match.documents] += match.rarity * match.strength
        best = np.argsort(-scores, kind="stable")[:_DIGESTS_OPENED]
        digests = [self._digests[number] for number in best if scores[number]]
        closed = [id_ for d in digests if d.id not in self._opened for id_ in d.derived_from]
        period = None if query.period in self._periods else query.period
        if closed or period:
            found = archived_passages(self._db, self._owner, holdings.cipher, closed, period)
            self._corpus.add_archived(found)
            self._opened.update(digest.id for digest in digests)
            if period:
                self._periods[period] = [p.id for p in found if period[0] <= p.at < period[1]]
        ids = [id_ for digest in digests for id_ in digest.derived_from]
        ids += self._periods[query.period] if query.period else []
        return list(filter(None, map(self._corpus.archived.get, ids)))

    def _refresh(self, holdings: Holdings) -> None:
        if holdings.generation <= self._generation:
            return
        self._generation = holdings.generation
        digests = [
            record
            for record in holdings.records.values()
            if record.category is Category.DIGEST and record.details.get("keywords")
        ]
        if digests != self._digests:
            self._digests, self._keywords, self._opened = digests, KeywordIndex(), set()
            for digest in digests:
                self._keywords.add(digest.details["keywords"].split())
