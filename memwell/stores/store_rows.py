"""The store's rows: how an item is named and sealed, and which copy of it a caller sees.

A caller is a user or `APP`, which is trusted code. Each owner may have a copy of one namespace and
key. A user sees their own copy, or else the application's. Trusted code sees every user's.

Hashes are made with secrets that this process remembers. Each query reads the secrets again in the
same round trip and is repeated if they changed, so an erase or a restore needs no notice.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from langgraph.store.base import SearchItem

from memwell.db import EVERYONE, Cipher, Connection, Database, queries
from memwell.policy.cache import BoundedCache
from memwell.policy.filters import equalities
from memwell.policy.identity import APP, Owner

Namespace = tuple[str, ...]

_PARTS = queries(__file__)
_SQL = {name: text.format(in_sight="true", **_PARTS) for name, text in _PARTS.items()}
_USER_SQL = {n: text.format(in_sight=_PARTS["of_user"], **_PARTS) for n, text in _PARTS.items()}
_LABEL_BYTES = 12
_FIRST = UUID(int=0)


@dataclass(frozen=True)
class Entry:
    """An item to write. A `value` of None deletes it."""

    namespace: Namespace
    key: str
    body: dict[str, Any] | None  # namespace, key and value as they are stored, and `fields`
    at: datetime
    texts: Sequence[str] = ()
    vectors: Sequence[str] = ()
    ttl: timedelta | None = None
    created_at: datetime | None = None
    expires_at: datetime | None = None


@dataclass(frozen=True, slots=True)
class Copy:
    """One owner's copy of an item. `item` is None where a user deleted the application's."""

    owner: UUID
    id: UUID
    item: SearchItem | None
    fields: list[str]
    expires: bool


@dataclass(frozen=True)
class _View:
    """A caller, with the ciphers for the rows that they see."""

    me: UUID
    app: Cipher
    mine: Cipher | None

    def path(self, namespace: Namespace) -> bytes:
        # Each hash covers the labels before it, so equal labels elsewhere do not look equal.
        path = b""
        for label in namespace:
            path += self.app.digest(path + label.encode("utf-8", "surrogatepass"))[:_LABEL_BYTES]
        return path

    def id(self, namespace: Namespace, key: str) -> UUID:
        return UUID(bytes=self.app.digest(json.dumps([namespace, key])))

    def under(self, prefix: Namespace) -> dict[str, bytes]:
        low = self.path(prefix)
        return {"low": low, "high": low + b"\xff" * (_LABEL_BYTES + 1)}


class _SecretChanged(Exception):
    """An owner was erased or restored between a write's preparation and its transaction."""


class Rows:
    """Reads and writes `store_items` and `store_vectors`."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._secrets: BoundedCache[UUID, bytes] = BoundedCache(4 << 20)

    def get(self, who: Owner, names: Sequence[tuple[Namespace, str]]) -> list[Copy | None]:
        """The copy that `who` sees of each named item."""
        return self._look_up(who, names)[1]

    def search(
        self,
        who: Owner,
        prefix: Namespace,
        wanted: Mapping[str, Any],
        vector: str | None,
        first: int | None,
    ) -> Iterator[Copy]:
        """Candidates for the filter `wanted`, nearest or else newest first, fetched on demand.

        The first query asks for `first` rows, and each later one for eight times as many.
        """
        texts, limit = equalities(wanted, of_filter=True), first
        seen: set[tuple[UUID, UUID]] = set()

        def params(view: _View) -> dict[str, Any]:
            tags = {"app_tags": _tags(view.app, texts), "my_tags": _tags(view.mine, texts)}
            return {"limit": limit, "vector": vector, **view.under(prefix), **tags}

        while True:
            view, rows = self._ask(who, "nearest" if vector else "newest", params)
            for *row, covered in rows:
                if view and not covered and (row[0], row[1]) not in seen:
                    seen.add((row[0], row[1]))
                    yield self._open(view, row)
            if limit is None or len(rows) < limit:
                return
            limit *= 8

    def namespaces(self, who: Owner, prefix: Namespace) -> set[Namespace]:
        """The namespaces under `prefix` in which `who` sees an item."""
        view, rows = self._ask(who, "one_per_namespace", lambda view: view.under(prefix))
        items = (self._open(view, row).item for row in rows if view)
        return {item.namespace for item in items if item}

    def write(self, who: Owner, entries: Sequence[Entry]) -> None:
        """Put and delete in one transaction."""
        while True:
            view, seen = self._look_up(who, [(entry.namespace, entry.key) for entry in entries])
            changes = [(e, copy) for e, copy in zip(entries, seen, strict=True) if e.body or copy]
            if not changes:
                return
            if view is None or view.mine is None:
                self._create(APP if view is None else who)
                continue
            try:
                return self._write(view, changes)
            except _SecretChanged:
                continue

    def refresh(self, copies: Sequence[Copy]) -> None:
        """Start the time to live of these copies again."""
        if expiring := [copy for copy in copies if copy.expires]:
            keys = {"owners": [c.owner for c in expiring], "ids": [c.id for c in expiring]}
            self._db.fetch(EVERYONE, _SQL["refresh"], {"now": self._db.now(), **keys})

    def sweep(self, most: int) -> int:
        """Delete up to `most` expired items."""
        return len(self._db.fetch(EVERYONE, _SQL["sweep"], (self._db.now(), most)))

    def count_unembedded(self) -> int:
        return int(
            self._db.fetch(EVERYONE, _SQL["count_unembedded"], {"now": self._db.now()})[0][0]
        )

    def unembedded(self, after: Copy | None, limit: int) -> list[Copy]:
        """The next items that have text to embed and no vectors."""
        place = {"owner": after.owner if after else _FIRST, "id": after.id if after else _FIRST}
        view, rows = self._ask(APP, "unembedded", lambda view: {"limit": limit, **place})
        return [self._open(view, row) for row in rows if view]

    def add_vectors(self, embedded: Sequence[tuple[Copy, Sequence[str]]]) -> None:
        rows = [
            (position, vector, copy.owner, copy.id, copy.item.updated_at)
            for copy, vectors in embedded
            for position, vector in enumerate(vectors)
            if copy.item
        ]
        self._db.run(EVERYONE, lambda conn: conn.cursor().executemany(_SQL["put_vector"], rows))

    def thread_owner(self, thread: UUID) -> Owner:
        """The user who owns this thread, or `APP`."""
        for key, secret, body in self._db.fetch(EVERYONE, _SQL["thread_owner"], [thread]):
            owner = Owner(
                **self._db.keys.unwrap(secret, key).open_json(body, "owners", key)["name"]
            )
            return APP if owner.user_id is None else owner
        return APP

    def was_erased(self, who: Owner, thread: UUID) -> bool:
        """Whether `who` had this thread, and has not been back since they were erased."""
        return bool(self._db.fetch(who.key, _SQL["erased_during"], (who.key, thread)))

    def _create(self, owner: Owner) -> None:
        self._db.run(owner.key, lambda conn: self._db.keys.owner(conn, owner))

    def _look_up(
        self, who: Owner, names: Sequence[tuple[Namespace, str]]
    ) -> tuple[_View | None, list[Copy | None]]:
        view, rows = self._ask(who, "get", lambda view: {"ids": [view.id(*n) for n in names]})
        if view is None:
            return None, [None] * len(names)
        by_id = {row[1]: row for row in rows}
        found = (by_id.get(view.id(*name)) for name in names)
        return view, [row and self._open(view, row) for row in found]

    def _ask(
        self, who: Owner, name: str, params: Callable[[_View], Mapping[str, Any]]
    ) -> tuple[_View | None, list[Any]]:
        """Run a query as `who`. There is no view, and no item, until `APP` has a secret."""
        me = who.key
        known = {key: secret for key in (APP.key, me) if (secret := self._secrets.get(key))}

        def round_trip(conn: Connection) -> tuple[dict[UUID, bytes], list[Any]]:
            with conn.pipeline():
                self._db.enter(conn, EVERYONE)
                secrets, found = conn.execute(_SQL["secrets"], (APP.key, me), binary=True), None
                if view and who != APP:
                    self._db.enter(conn, me)
                if view:
                    query = (_SQL if who == APP else _USER_SQL)[name]
                    found = conn.execute(query, {**self._names(me), **params(view)}, binary=True)
            return dict(secrets.fetchall()), found.fetchall() if found else []

        while True:
            ciphers = {key: self._db.keys.unwrap(secret, key) for key, secret in known.items()}
            view = _View(me, ciphers[APP.key], ciphers.get(me)) if APP.key in ciphers else None
            current, rows = self._db.retry(round_trip)
            if current == known:
                return view, rows
            known = current
            for key in (APP.key, me):
                self._secrets.put(key, known.get(key, b""), 400)

    def _names(self, me: UUID) -> dict[str, Any]:
        return {"me": me, "app": APP.key, "now": self._db.now()}

    def _open(self, view: _View, row: Sequence[Any]) -> Copy:
        return _copy(view.app if row[0] == APP.key else self._db.keys.unwrap(row[2], row[0]), row)

    def _write(self, view: _View, changes: list[tuple[Entry, Copy | None]]) -> None:
        trusted, has_vectors = view.me == APP.key, self._db.has_vectors
        # One order for everyone, so that two batches cannot deadlock.
        ordered = sorted(((view.id(e.namespace, e.key), e, c) for e, c in changes), key=_by_id)
        # Trusted code replaces the copy that it sees, so what it read from a user stays theirs.
        owners = [c.owner if trusted and c and c.item else view.me for _, _, c in ordered]

        def transaction(conn: Connection) -> None:
            ciphers = {}
            for owner in sorted(set(owners)):
                if (held := conn.execute(_SQL["hold"], [owner]).fetchone()) is None:
                    raise _SecretChanged
                ciphers[owner] = self._db.keys.unwrap(held[0], owner)
            with conn.pipeline():
                for owner, (id_, entry, seen) in zip(owners, ordered, strict=True):
                    if entry.body is None:
                        names = {"id": id_, **self._names(view.me)}
                        conn.execute(_SQL["delete"], names)
                        if not trusted:
                            conn.execute(_SQL["hide"], names)
                        continue
                    if trusted and seen and not seen.item:
                        conn.execute(_SQL["unhide"], [id_])
                    conn.execute(_SQL["put"], _row(view, ciphers[owner], owner, id_, entry, seen))
                    if has_vectors:
                        conn.execute(_SQL["drop_vectors"], (owner, id_))
                    for position, vector in enumerate(entry.vectors):
                        conn.execute(_SQL["put_vector"], (position, vector, owner, id_, entry.at))

        self._db.run(EVERYONE if trusted else view.me, transaction)


def read_items(conn: Connection, owner: Owner, cipher: Cipher) -> list[SearchItem]:
    """The owner's own items, oldest first, with those that have expired and wait for the sweep."""
    copies = (_copy(cipher, row) for row in conn.execute(_SQL["of_owner"], [owner.key]))
    return [copy.item for copy in copies if copy.item]


def _by_id(change: tuple[UUID, Entry, Copy | None]) -> UUID:
    return change[0]


def _tags(cipher: Cipher | None, texts: Sequence[str]) -> list[int]:
    return (
        [int.from_bytes(cipher.digest(text)[:4], signed=True) for text in texts] if cipher else []
    )


def _row(
    view: _View, cipher: Cipher, owner: UUID, id_: UUID, entry: Entry, seen: Copy | None
) -> tuple[Any, ...]:
    assert entry.body is not None
    return (
        owner,
        id_,
        view.path(entry.namespace),
        _tags(cipher, equalities(entry.body["value"])),
        bool(entry.texts),
        entry.created_at or (seen.item.created_at if seen and seen.item else entry.at),
        entry.at,
        entry.ttl,
        entry.expires_at,
        cipher.seal_json(entry.body, "store_items", owner, id_),
    )


def _copy(cipher: Cipher, row: Sequence[Any]) -> Copy:
    owner, id_, _, sealed, created_at, updated_at, expires, score = row
    if sealed is None:
        return Copy(owner, id_, None, [], expires)
    body = cipher.open_json(sealed, "store_items", owner, id_)
    item = SearchItem(body["namespace"], body["key"], body["value"], created_at, updated_at, score)
    return Copy(owner, id_, item, body["fields"], expires)
