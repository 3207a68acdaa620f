"""Which of the ranked items go into the block, so that nothing is said twice and nothing is stale.

Standing instructions, constraints and pinned records go in first, then the rest by score, skipping
what does not fit. A record and the passage it came from are one memory. The passage stands for a
plain record, if it says more; otherwise the record is shown and its words are cut from the passage.
Words whose record has expired or changed are always cut.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from datetime import tzinfo

import numpy as np

from memwell.policy.block import Block, quote, record_line, said_line
from memwell.policy.corpus import is_plain
from memwell.policy.passages import Passage, without
from memwell.policy.ranking import Search, Strategy, score
from memwell.policy.weights import Weights
from memwell.records import Category, Held, Hit, Record

_STANDING = (Category.INSTRUCTION, Category.CONSTRAINT)
_SHORTEST = 6  # tokens of the shortest line that is worth looking for
_MISSES = 12  # lines that may fail to fit, for each halving of the length that is tried
_WORD = re.compile(r"\w+")


class Selection:
    """Fills one block. `shared` holds the ids of records that belong to someone else."""

    def __init__(
        self,
        found: Search,
        weights: Weights,
        block: Block,
        held: Held,
        zone: tzinfo,
        shared: Container[str] = (),
    ) -> None:
        self._view, self._query, self._visible = found.view, found.query, found.visible
        self._items, self._block, self._zone = found.view.corpus.items, block, zone
        self._shared = shared
        self.used: list[tuple[float, str]] = []  # the score and id of what came for being relevant
        self._among = found.visible.copy()
        for message_id in held.message_ids:
            slots = found.view.corpus.messages.get(message_id, ())
            self._among[[slot for slot in slots if slot < len(found.view)]] = False
        self._held = held
        for slot in self._records_of(held.message_ids):
            self._among[slot] = False
        self._scores = score(found, weights, self._among)
        self._parts = {name: part for name, part in self._scores.parts.items() if part.any()}
        self._shown = set(held.record_ids)
        self._done: set[int] = set()
        self._texts: set[tuple[object, ...]] = set()
        self._conflicts = self._open_conflicts()

    def fill(self, lead: Sequence[Hit] = ()) -> None:
        """Add `lead`, then what is always there, then the best of the rest."""
        for hit in lead:
            if hit.record and hit.record.id in self._shown:
                continue
            if self._block.add(replace(hit, text=quote(hit.text.strip()))) and hit.record:
                self._shown.add(hit.record.id)
        for slot in sorted(self._standing(), key=lambda slot: -self._scores.total[slot]):
            self._add_record(slot, self._view.record(slot))
        misses, longest = 0, np.inf
        for slot in self._ranked():
            if self._block.room < _SHORTEST:
                break
            item = self._items[slot]
            if slot in self._done or len(item.text) > min(longest, 8 * self._block.room):
                continue
            add = self._add_record if isinstance(item, Record) else self._add_passage
            if not add(slot, item):  # type: ignore[arg-type]
                misses += 1
                if misses % _MISSES == 0:
                    longest = len(item.text) / 2

    def _ranked(self) -> Iterator[int]:
        slots = np.flatnonzero(self._scores.relevant)
        totals = self._scores.total[slots]
        # More than can ever fit are kept, since many will be too long or repeat another.
        if len(slots) > (most := 256 + self._block.room // 4):
            keep = totals >= np.partition(totals, -most)[-most]
            slots, totals = slots[keep], totals[keep]
        return iter(slots[np.lexsort((-slots, -self._view.at[slots], -totals))].tolist())

    def _records_of(self, message_ids: Container[str]) -> Iterator[int]:
        """Plain records that only repeat one of these messages."""
        for message_id in self._held.message_ids:
            for slot in self._view.corpus.messages.get(message_id, ()):
                for record_id, words in self._quotes(self._items[slot]):
                    if (current := self._current(record_id, words)) and is_plain(current):
                        yield self._view.records[record_id]

    def _standing(self) -> Iterator[int]:
        for slot in self._view.special:
            record = self._view.record(slot)
            stands = record.pinned or record.category in _STANDING
            ours = record.id not in self._shared or self._query.project
            if stands and ours and self._visible[slot]:
                yield slot

    def _open_conflicts(self) -> dict[str, list[int]]:
        """The conflicts to show beside each record.

        Doubt about a general preference is no doubt about the project's decision that raised it.
        """
        beside: dict[str, list[int]] = {}
        for slot in self._view.special:
            conflict = self._view.record(slot)
            if conflict.category is Category.CONFLICT and self._visible[slot]:
                slots = filter(None, map(self._view.records.get, conflict.derived_from))
                concerned = [self._view.record(slot) for slot in slots]
                if general := [record for record in concerned if record.project is None]:
                    self._scores.relevant[slot] = False
                for record in general or concerned:
                    beside.setdefault(record.id, []).append(slot)
        return beside

    def _add_record(self, slot: int, record: Record) -> bool:
        """False if there was no room for it."""
        if self._query.strategy is not Strategy.TEMPORAL and record.id in self._shown:
            return True
        origin = self._view.corpus.origin(record.sources[-1]) if record.sources else 0
        if not 0 < origin < len(self._view):
            origin = 0
        if is_plain(record) and self._among[origin] and origin not in self._done:
            self._add_passage(origin, self._items[origin], ranked_as=slot)  # type: ignore[arg-type]
            if record.id in self._shown and slot in self._done:
                return True
        speaker = getattr(self._items[origin], "name", None)
        line = record_line(record, self._query.now, self._zone, speaker, record.id in self._shared)
        ids = dict.fromkeys(source.message_id for source in record.sources if source.message_id)
        if not self._add(slot, slot, line, record, tuple(ids)):
            return False
        self._show(slot, record)
        return True

    def _show(self, slot: int, record: Record) -> None:
        self._shown.add(record.id)
        self._done.add(slot)
        for conflict in self._conflicts.get(record.id, ()):
            if conflict not in self._done:
                self._add_record(conflict, self._view.record(conflict))

    def _add_passage(self, slot: int, passage: Passage, ranked_as: int = 0) -> bool:
        """False if there was no room for it."""
        text, carried = passage.text, []
        if quotes := self._quotes(passage):
            cut, rest = [], []
            for record_id, words in quotes:
                record = self._current(record_id, words)
                if record is None or record_id in self._shown:
                    cut.append(words)
                else:
                    rest.append((self._view.records[record_id], record, words))
            if not without(text, [words for _, words in quotes]):
                return bool(ranked_as) or self._add_instead([slot for slot, *_ in rest])
            for own, record, words in rest:
                if is_plain(record):
                    carried.append((own, record))
                elif self._scores.relevant[own] and self._add_record(own, record):
                    cut.append(words)
            text = without(text, cut)
        if passage.role == "assistant" and self._echoes_stale(slot, text):
            return True
        if (key := (passage.speaker, text.casefold())) in self._texts:
            return True
        carried.sort(key=lambda pair: pair[0] != ranked_as)
        line, first = said_line(passage.speaker, text), carried[0][1] if carried else None
        if not self._add(slot, ranked_as or slot, line, first, (passage.message_id,)):
            return False
        self._done.add(slot)
        self._texts.add(key)
        for own, record in carried:
            self._show(own, record)
        return True

    def _add_instead(self, slots: list[int]) -> bool:
        """Show the records of a passage that says no more, unless one comes in its own right."""
        if any(self._scores.relevant[slot] for slot in slots):
            return True
        return all([self._add_record(slot, self._view.record(slot)) for slot in slots])  # noqa: C419

    def _quotes(self, item: Passage | Record) -> list[tuple[str, str]]:
        """The records that were taken from a passage, each with its words."""
        if isinstance(item, Record):
            return []
        quotes = self._view.corpus.quotes.get((item.thread_id, item.message_id), ())
        return [
            (id_, words) for id_, words in quotes if words in item.text and id_ in self._view.known
        ]

    def _current(self, record_id: str, words: str) -> Record | None:
        """The record, if it is still what these words say."""
        slot = self._view.records.get(record_id, 0)
        if not self._visible[slot]:
            return None
        record = self._view.record(slot)
        if record.version == 1 or _WORD.findall(words.lower()) == _WORD.findall(
            record.text.lower()
        ):
            return record
        return record if record.sources and words == record.sources[-1].quote else None

    def _echoes_stale(self, slot: int, text: str) -> bool:
        return False

    def _add(
        self, slot: int, ranked_as: int, line: str, record: Record | None, ids: tuple[str, ...]
    ) -> bool:
        item = self._items[slot]
        at = item.at if isinstance(item, Passage) else item.valid_from or item.created_at
        parts = {
            name: value for name, part in self._parts.items() if (value := part.item(ranked_as))
        }
        hit = Hit(line, record, ids, self._scores.total.item(ranked_as), parts)
        order = (self._view.at.item(slot), self._view.message.item(slot), slot)
        if not self._block.add(hit, at.astimezone(self._zone).date(), order):
            return False
        if self._scores.relevant[ranked_as]:
            self.used.append((hit.score, (record or item).id))
        return True
