"""Forgetting one record: removing it, its words and what was made from them, then checking.

Transcripts are rewritten first and the record goes last. If the process dies in between, the record
is still there, and forgetting it again finishes the job.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from uuid import UUID

from memwell.checkpointers import PostgresCheckpointer
from memwell.db import EVERYONE, Connection, queries
from memwell.errors import InputError
from memwell.nodes.services import Services
from memwell.policy.identity import Owner, confined_key, thread_key
from memwell.policy.strings import map_strings
from memwell.policy.traces import Traces
from memwell.records import Category, Receipt, Record
from memwell.stores import queue
from memwell.stores.digests import redigest
from memwell.stores.holdings import Edit, stored_records
from memwell.stores.passages import read_passages, scrub_passages
from memwell.stores.store_rows import read_items
from memwell.stores.summaries import delete_summaries, delete_thread_summaries, read_summaries

Change = Callable[[str], str]
_SQL = queries(__file__)
_ATTEMPTS = 3
_MADE_BY_TOOLS = (Category.STEP, Category.LESSON)


def forget(
    services: Services,
    checkpointer: PostgresCheckpointer,
    owner: Owner,
    record_id: str,
    also_in_runs: Callable[[str, Change], None],
) -> Receipt:
    db = services.db
    stored = services.ledger.versions(owner)
    versions = [record for record in stored if record.id == record_id]
    if not versions:
        if db.fetch(owner.key, _SQL["was_forgotten"], [owner.key, record_id]):
            return Receipt(verified=True, at=db.now())
        raise InputError("This user has no record with that id. Take one from records().")
    if versions[-1].category is Category.DIGEST:
        raise InputError("A digest is rebuilt from its sources. Forget those records instead.")

    job = _Forgetting(services, checkpointer, owner, versions, stored)
    for _ in range(_ATTEMPTS):
        job.rewrite_threads(also_in_runs)
        services.ledger.amend(owner, job.delete)
        if not (left := sorted(set(job.places(job.traces.is_in, own_only=True)))):
            break
    return Receipt(
        verified=not left,
        removed={kind: count for kind, count in job.removed.items() if count},
        remaining=tuple(sorted({*left, *job.places(job.traces.is_mentioned_in, own_only=False)})),
        at=db.now(),
    )


class _Forgetting:
    def __init__(
        self,
        services: Services,
        checkpointer: PostgresCheckpointer,
        owner: Owner,
        versions: Sequence[Record],
        stored: Sequence[Record],
    ) -> None:
        self.services, self.db, self.checkpointer = services, services.db, checkpointer
        self.owner, self.versions, self.id = owner, versions, versions[0].id
        self.removed: Counter[str] = Counter()
        self.traces = Traces(versions, (record for record in stored if record.id != self.id))
        self.traces.add_restatements(self._replies())

    def _threads(self) -> list[str]:
        """The user's threads, and others' in which they said this as a guest."""
        said_in = {source.thread_id for record in self.versions for source in record.sources}
        params = {"owner": self.owner.key, "said_in": [*map(thread_key, said_in)]}
        rows = self.db.fetch(EVERYONE, _SQL["threads"], params)
        return [
            self.db.keys.unwrap(wrapped, owner).child(secret, key).open_json(body, "threads", key)
            for owner, wrapped, key, secret, body in rows
        ]

    def _replies(self) -> Iterator[str]:
        def read(conn: Connection) -> list[str]:
            cipher = self.db.keys.find(conn, self.owner.key)
            passages = read_passages(conn, self.owner, cipher) if cipher else []
            return [passage.text for passage in passages if passage.role == "assistant"]

        yield from self.db.run(self.owner.key, read)
        for thread_id in self._threads():  # a reply may not be indexed yet, or ever
            saved = self.checkpointer.get({"configurable": self._naming(thread_id)})
            messages = saved["channel_values"].get("messages") if saved else None
            if isinstance(messages, list):
                yield from (m.text for m in messages if getattr(m, "type", None) == "ai")

    def _naming(self, thread_id: str) -> dict[str, str]:
        host = self.services.ledger.thread_owner(thread_id) or self.owner
        return {"thread_id": thread_id, **host.configurable()}

    def _host(self, thread_id: str) -> Owner | None:
        host = self.services.ledger.thread_owner(thread_id)
        return host if host and host.user_id else None

    def rewrite_threads(self, also_in_runs: Callable[[str, Change], None]) -> None:
        said_in = {source.thread_id for record in self.versions for source in record.sources}
        for thread_id in self._threads():
            also_in_runs(thread_id, self.traces.remove)
            host, key = self._host(thread_id), thread_key(thread_id)
            if thread_id in said_in or self.checkpointer.mentions(
                host, thread_id, self.traces.is_in
            ):
                changed = self.checkpointer.rewrite(host, thread_id, self.traces.remove)
                self.removed["checkpoint_values"] += changed
                drop = partial(self._drop_copies, key)
                self.removed["summaries"] += self.db.run(EVERYONE, drop)

    def _drop_copies(self, thread: UUID, conn: Connection) -> int:
        """Everyone's summaries of the thread, and what it remembered before it had an owner."""
        ((summaries,),) = conn.execute(_SQL["count_summaries"], [thread])
        delete_thread_summaries(conn, thread)
        if confined_key(thread) != self.owner.key:
            conn.execute(_SQL["delete_owner"], [confined_key(thread)])
        return int(summaries)

    def delete(self, edit: Edit) -> None:
        stored = stored_records(edit.conn, edit.owner, edit.cipher)
        doomed = self._doomed(stored)
        removed = Counter(
            records=edit.delete(doomed),
            versions=sum(record.id in doomed for record in stored) - len(doomed),
            passages=scrub_passages(edit, self.traces.remove),
            summaries=delete_summaries(edit, None),
        )
        latest = {record.id: record.version for record in stored}
        for record in stored:  # a sentence may have held other facts too
            stays = record.id not in doomed and record.category is not Category.DIGEST
            if stays and (clean := self._scrubbed(record)) != record:
                (edit.put if record.version == latest[record.id] else edit.put_version)(clean)
        said = [s.message_id for r in self.versions for s in r.sources if s.message_id]
        queue.discard(edit, message_ids=said)
        removed["digests"] = redigest(edit, self.services.policy)
        edit.invalidate()
        edit.conn.execute(_SQL["bury"], [edit.owner.key, [*map(UUID, doomed)]])
        if doomed:
            key = edit.owner.key
            self.db.audit("forgot", key, actor=key, resource=UUID(self.id), conn=edit.conn)
        self.removed.update(removed)

    def _doomed(self, stored: Sequence[Record]) -> set[str]:
        """The record, what was derived from it, and the steps and lessons that quote it."""
        others = [record for record in stored if record.category is not Category.DIGEST]
        doomed = {
            record.id
            for record in others
            if record.id == self.id
            or (record.category in _MADE_BY_TOOLS and self._scrubbed(record) != record)
        }
        while more := {r.id for r in others if doomed.intersection(r.derived_from)} - doomed:
            doomed |= more
        return doomed

    def _scrubbed(self, record: Record) -> Record:
        remove = self.traces.remove
        return replace(
            record,
            text=remove(record.text),
            sources=tuple(replace(s, quote=remove(s.quote)) for s in record.sources),
            details=map_strings(record.details, remove),
        )

    def places(self, test: Callable[[str], bool], *, own_only: bool) -> Iterator[str]:
        """Where Postgres holds text that passes `test`. Store items are the application's."""

        def holds(*values: object) -> bool:
            return (
                map_strings(values, lambda text: text + "!" if test(text) else text) is not values
            )

        def read(conn: Connection) -> list[str]:
            owner, cipher = self.owner, self.db.keys.find(conn, self.owner.key)
            if cipher is None:
                return []
            items = [] if own_only else read_items(conn, owner, cipher)
            return [
                *(
                    f"record {r.id}"
                    for r in stored_records(conn, owner, cipher)
                    if r.id == self.id or holds(r.text, r.details, [s.quote for s in r.sources])
                ),
                *(
                    f"message {p.message_id} in thread {p.thread_id}"
                    for p in read_passages(conn, owner, cipher)
                    if holds(p.text)
                ),
                *(
                    "a summary"
                    for summary in read_summaries(conn, owner, cipher)
                    if holds([line.text for line in summary.lines])
                ),
                *(
                    f"store item {item.key} in {item.namespace}"
                    for item in items
                    if holds(item.value)
                ),
            ]

        yield from self.db.run(self.owner.key, read)
        for thread_id in self._threads():
            if self.checkpointer.mentions(self._host(thread_id), thread_id, test):
                yield f"thread {thread_id}"
