"""One user's passages and records, laid out in columns so that ranking is array arithmetic.

A `Corpus` only grows: each item gets the next slot, and slot 0 stands for "none". A `View` is a
snapshot of it that says which slots count, and which may be read while the corpus grows.
"""

from __future__ import annotations

import math
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memwell.policy.bm25 import Floats, KeywordIndex, Mask, Slots
from memwell.policy.passages import Passage, asks, names_a_time, only_asks
from memwell.policy.terms import terms
from memwell.records import Category, Kind, Record, Source, TaskState

Item = Passage | Record

WORK = (Category.STEP, Category.LESSON)
"""Records of what tools did. They hold tool output, so only a search that asks sees them."""

_PAUSE = 6 * 3600  # seconds of silence that end a sitting
_BYTES_PER_ITEM = 750
_NOTHING = Passage(
    id="", thread_id="", message_id="", piece=0, role="", text="", at=datetime.fromtimestamp(0, UTC)
)
_ROW = np.dtype(
    [
        *[(name, np.intp) for name in ("message", "previous", "sitting", "speaker", "project")],
        *[(name, np.float64) for name in ("at", "due", "expires")],
        *[(name, np.float32) for name in ("length", "importance", "confidence")],
        *[(name, np.bool_) for name in ("is_record", "is_work", "by_assistant")],
        *[(name, np.bool_) for name in ("asks", "only_asks", "dated")],
    ]
)
# People ask for a record by what it is ("what did I decide?"), which its own words seldom say.
_CALLED: dict[Category | TaskState | None, str] = {
    Category.PREFERENCE: "preference",
    Category.CONSTRAINT: "constraint",
    Category.INSTRUCTION: "instruction",
    Category.PROJECT: "project goal working",
    Category.DECISION: "decision decided chose",
    Category.DEADLINE: "deadline due",
    TaskState.PENDING: "task todo pending remaining left next",
    TaskState.IN_PROGRESS: "task todo pending remaining left next working",
    TaskState.DONE: "task done finished completed",
    TaskState.CANCELLED: "task cancelled",
}


@dataclass(frozen=True, kw_only=True)
class View:
    """What one search may see. Each array has one value for each slot.

    `message` is the slot of a message's first passage, `previous` and `following` are those of the
    messages beside it, and `sitting` that of the first in its sitting. A record has the values of
    the passage that it came from.
    """

    corpus: Corpus
    records: Mapping[str, int]  # the slot of each record in view
    known: Container[str]  # the ids of all records; those not in view no longer hold
    special: Sequence[int]  # the slots of records that are more than a plain statement
    present: Mask
    following: Slots
    message: Slots
    previous: Slots
    sitting: Slots
    speaker: Slots
    project: Slots
    at: NDArray[np.float64]
    due: NDArray[np.float64]
    expires: NDArray[np.float64]
    length: Floats
    importance: Floats
    confidence: Floats
    is_record: Mask
    is_work: Mask
    by_assistant: Mask
    asks: Mask
    only_asks: Mask
    dated: Mask

    def __len__(self) -> int:
        return len(self.present)

    def record(self, slot: int) -> Record:
        item = self.corpus.items[slot]
        assert isinstance(item, Record)
        return item

    def passages(self, thread_id: str | None, message_id: str | None) -> list[int]:
        """The slots of one message."""
        return [slot for slot in self.corpus.passages(thread_id, message_id) if slot < len(self)]


def is_plain(record: Record) -> bool:
    """Whether a record adds nothing to the words that it came from, such as a state or a date."""
    return (
        record.category in (Category.FACT, Category.PREFERENCE, Category.EVENT)
        and record.kind is not Kind.WORKING
        and record.due is None
        and not record.pinned
    )


def embedded_text(item: Item) -> str | None:
    """What is embedded for an item, or None if it is only searched by keyword."""
    if isinstance(item, Passage):
        return f"{item.name}: {item.text}" if item.name else item.text
    return None if item.category in (*WORK, Category.DIGEST) else item.text


class Corpus:
    """Not thread-safe, except that what a `View` reads may be read at any time."""

    def __init__(self) -> None:
        self.items: list[Item] = []
        self.keywords = KeywordIndex()
        self.speakers: dict[str, int] = {"": 0}
        self.projects: dict[str, int] = {"": 0}
        self.messages: dict[str, list[int]] = {}  # passages by message id, in any thread
        self.quotes: dict[tuple[str | None, str | None], tuple[tuple[str, str], ...]] = {}
        self.archived: dict[str, int] = {}
        self._rows: NDArray[Any] = np.zeros(0, _ROW)
        self._new_rows: list[tuple[Any, ...]] = []
        self._hot: list[range] = []
        self._last: dict[str, tuple[int, int, int, float]] = {}
        self._versions: dict[tuple[str, int, str], int] = {}
        self._linked: dict[tuple[str, int], Record] = {}
        self._characters = 0
        self._append(_NOTHING, [], (0,) * len(_ROW))

    @property
    def size(self) -> int:
        """An estimate of the bytes held."""
        return _BYTES_PER_ITEM * len(self.items) + 2 * self._characters + self.keywords.size

    def passages(self, thread_id: str | None, message_id: str | None) -> list[int]:
        slots = self.messages.get(message_id or "", ())
        return [slot for slot in slots if getattr(self.items[slot], "thread_id", 0) == thread_id]

    def add(self, passages: Iterable[Passage]) -> None:
        """Add passages, in the order they were said, to every later view."""
        start = len(self.items)
        for passage in passages:
            self._add_passage(passage, self._last)
        if self._hot and self._hot[-1].stop == start:
            start = self._hot.pop().start
        self._hot.append(range(start, len(self.items)))

    def add_archived(self, passages: Iterable[Passage]) -> None:
        """Give these passages slots in `archived`. Only a search that asks for them sees them."""
        last: dict[str, tuple[int, int, int, float]] = {}
        for passage in passages:
            if passage.id not in self.archived:
                self.archived[passage.id] = self._add_passage(passage, last)

    def view(self, records: Iterable[Record], known: Mapping[str, Record]) -> View:
        """A snapshot with the passages so far and these `records`, out of all that are `known`."""
        for record in known.values():
            if self._linked.get((record.id, record.version)) is not record:
                self._link(record)
        self._flush()
        placed = [(record, self._place(record)) for record in records]
        self._flush()
        present = np.zeros(len(self.items), np.bool_)
        present[[slot for _, slot in placed]] = True
        for run in self._hot:
            present[run.start : run.stop] = True
        columns = {name: self._rows[name].copy() for name in _ROW.names or ()}
        following, said = np.zeros(len(present), np.intp), ~columns["is_record"]
        following[columns["previous"][said]] = columns["message"][said]
        following[0] = 0
        return View(
            corpus=self,
            records={record.id: slot for record, slot in placed},
            known=known,
            special=[s for r, s in placed if not is_plain(r) and r.category not in WORK],
            present=present,
            following=following[columns["message"]],
            **columns,
        )

    def _add_passage(self, passage: Passage, last: dict[str, tuple[int, int, int, float]]) -> int:
        slot, at, text = len(self.items), passage.at.timestamp(), passage.text
        message, previous, sitting, then = last.get(passage.thread_id, (0, 0, 0, -math.inf))
        if abs(at - then) > _PAUSE:
            message, previous, sitting = slot, 0, slot
        elif getattr(self.items[message], "message_id", None) != passage.message_id:
            message, previous = slot, message
        last[passage.thread_id] = (message, previous, sitting, at)
        speaker = self.speakers.setdefault(passage.name or "", len(self.speakers))
        row = (
            *(message, previous, sitting, speaker, self._project(passage)),
            *(at, math.nan, math.inf, len(text), 0, 1),
            *(False, False, passage.role == "assistant"),
            *(asks(text), only_asks(text), names_a_time(text)),
        )
        self._append(passage, terms(text), row)
        self.messages.setdefault(passage.message_id, []).append(slot)
        return slot

    def _link(self, record: Record) -> None:
        self._linked[record.id, record.version] = record
        for source in record.sources:
            place, link = (source.thread_id, source.message_id), (record.id, source.quote)
            if source.quote and link not in (links := self.quotes.get(place, ())):
                self.quotes[place] = (*links, link)

    def _place(self, record: Record) -> int:
        """The slot of this version of a record, brought up to date."""
        key = (record.id, record.version, record.text)
        if (slot := self._versions.get(key)) is None:
            slot = self._versions[key] = len(self.items)
            called = f"{_CALLED.get(record.category, '')} {_CALLED.get(record.state, '')}"
            scope = f"{record.project} project" if record.project else ""
            words = terms("\n".join([record.text, *record.details.get("more", ())]))
            labels = set(terms(" ".join([called, scope, *record.tags]))).difference(words)
            self._append(record, [*words, *labels], self._record_row(record, slot))
        elif self.items[slot] is not record:
            self._flush()
            self.items[slot], self._rows[slot] = record, self._record_row(record, slot)
        return slot

    def _record_row(self, record: Record, slot: int) -> tuple[Any, ...]:
        origin = next(filter(None, map(self.origin, reversed(record.sources))), 0)
        place = self._rows[origin].item()[:4] if origin else (slot, 0, slot, 0)
        return (
            *(*place, self._project(record), (record.valid_from or record.created_at).timestamp()),
            record.due.timestamp() if record.due else math.nan,
            record.expires_at.timestamp() if record.expires_at else math.inf,
            *(len(record.text), record.importance, record.confidence),
            *(True, record.category in WORK, False),
            *(False, False, bool(record.due) or names_a_time(record.text)),
        )

    def origin(self, source: Source) -> int:
        """The slot of the passage that holds a source's words, or 0."""
        slots = self.passages(source.thread_id, source.message_id)
        return next((slot for slot in slots if source.quote in self.items[slot].text), 0)

    def _project(self, item: Item) -> int:
        return self.projects.setdefault((item.project or "").casefold(), len(self.projects))

    def _append(self, item: Item, words: list[str], row: tuple[Any, ...]) -> None:
        self.items.append(item)
        self.keywords.add(words)
        self._new_rows.append(row)
        self._characters += len(item.text)

    def _flush(self) -> None:
        if self._new_rows:
            self._rows = np.concatenate([self._rows, np.array(self._new_rows, _ROW)])
            self._new_rows = []
