"""Which of the ranked items go into the block, so that nothing is said twice and nothing is stale.

Standing instructions, constraints and pinned records go in first, then the rest by score, skipping
what does not fit. A record and the passage that it came from are one memory. A passage that says
more stands for a plain record; otherwise the record is shown, and its words are cut from the
passage. Words whose record has expired or changed are always cut.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from memwell.policy.block import Block, quote, record_line, said_line
from memwell.policy.corpus import is_plain, time_of
from memwell.policy.passages import Passage, without
from memwell.policy.ranking import score
from memwell.policy.search import Search
from memwell.policy.steps import step_line
from memwell.policy.terms import terms
from memwell.policy.weights import Weights
from memwell.records import Category, Held, Hit, Record

_SHORTEST = 6  # tokens of the shortest line that is worth looking for
_MISSES = 8  # lines that may fail to fit before only shorter ones are tried


class _Taken(NamedTuple):
    """Words of a passage that became a record. `slot` is the record's, or 0 if they are stale."""

    words: str
    slot: int


class Selection:
    """Fills one block."""

    def __init__(self, found: Search, weights: Weights, block: Block, held: Held) -> None:
        self._found, self._view, self._block = found, found.view, block
        self._items = found.view.corpus.items
        self._among = found.visible.copy()
        self._shown = {self._view.records.get(record_id, 0) for record_id in held.record_ids}
        for message_id in held.message_ids:
            for slot in self._view.passages(message_id):
                own = [s for _, s in self._taken(slot) if s and is_plain(self._view.record(s))]
                self._among[[slot, *own]] = False
                self._shown.update(own)
        self._scores = score(found, weights, self._among)
        self._parts = [(name, part) for name, part in self._scores.parts.items() if part.any()]
        self._conflicts = self._open_conflicts()
        self._said: set[tuple[str, str]] = set()
        self.used: list[str] = []
        """The ids of what was shown for being relevant, best first."""

    def fill(self, lead: Sequence[Hit] = ()) -> None:
        """Add `lead`, then what is always there, then the best of the rest."""
        for hit in lead:
            slot = self._view.records.get(hit.record.id, 0) if hit.record else 0
            is_new = not slot or slot not in self._shown
            if is_new and self._block.add(replace(hit, text=quote(hit.text.strip()))):
                self._shown.add(slot)
        for slot in sorted(self._standing(), key=lambda slot: -self._scores.total[slot]):
            self._add_record(slot)
        misses, longest, most = 0, math.inf, len(self._block) + self._scores.most
        for slot in self._ranked():
            if self._block.room < _SHORTEST or len(self._block) >= most:
                break
            item = self._items[slot]
            if slot in self._shown or len(item.text) > longest:
                continue
            if self._add_record(slot) if isinstance(item, Record) else self._add_passage(slot):
                self.used.append(item.id)
            elif (misses := misses + 1) % _MISSES == 0:
                longest = min(len(item.text) * 0.7, 6 * self._block.room)

    def _ranked(self) -> list[int]:
        slots = np.flatnonzero(self._scores.relevant)
        totals = self._scores.total[slots]
        # Far more than can fit are kept, since many will be too long or repeat another.
        if len(slots) > (most := 256 + max(self._block.room, 0) // 4):
            keep = totals >= np.partition(totals, -most)[-most]
            slots, totals = slots[keep], totals[keep]
        ranked: list[int] = slots[np.lexsort((-slots, -self._view.at[slots], -totals))].tolist()
        return ranked

    def _standing(self) -> Iterator[int]:
        """Someone else's instruction stands only while the user works on the shared project."""
        for slot in self._view.standing:
            is_own = self._items[slot].id not in self._found.shared
            if self._found.visible[slot] and (is_own or self._found.query.project):
                yield slot

    def _open_conflicts(self) -> dict[int, list[int]]:
        """The conflicts to show beside each record.

        Doubt about a general preference is no doubt about the project's decision that raised it.
        """
        beside: dict[int, list[int]] = {}
        for conflict in self._view.conflicts:
            if self._found.visible[conflict]:
                ids = self._view.record(conflict).derived_from
                concerned = list(filter(None, map(self._view.records.get, ids)))
                if general := [slot for slot in concerned if not self._view.project[slot]]:
                    self._scores.relevant[conflict] = False
                for slot in general or concerned:
                    beside.setdefault(slot, []).append(conflict)
        return beside

    def _add_record(self, slot: int) -> bool:
        """False if there was no room for it."""
        record, origin = self._view.record(slot), int(self._view.origin[slot])
        if slot not in self._shown and self._among[origin] and is_plain(record):
            self._add_passage(origin, ranked_as=slot)
        if slot in self._shown:
            return True
        if record.category is Category.STEP:
            line = step_line(record, {match.term for match in self._found.matches})
        else:
            speaker, shared = getattr(self._items[origin], "name", None), self._found.shared
            line = record_line(record, self._found.query.now, speaker, record.id in shared)
        ids = dict.fromkeys(source.message_id for source in record.sources if source.message_id)
        return self._add(Hit(line, record, tuple(ids)), [slot], ranked_as=slot)

    def _add_passage(self, slot: int, ranked_as: int = 0) -> bool:
        """False if there was no room for it."""
        passage = self._items[slot]
        if slot in self._shown or not isinstance(passage, Passage) or self._is_echo(slot, passage):
            return True
        text, carried = passage.text, []
        if taken := self._taken(slot):
            records = [own for _, own in taken if own]
            if not without(text, [words for words, _ in taken]):
                return bool(ranked_as) or self._add_instead(records)
            for own in records:
                if is_plain(self._view.record(own)):
                    carried += [own] * (own not in self._shown)
                elif self._scores.relevant[own]:
                    self._add_record(own)
            text = without(text, [words for words, own in taken if not own or own in self._shown])
        if (said := (passage.speaker, text.casefold())) in self._said:
            return True
        first = ranked_as if ranked_as in carried else next(iter(carried), 0)
        record = self._view.record(first) if first else None
        hit = Hit(said_line(passage.speaker, text), record, (passage.message_id,))
        if added := self._add(hit, [slot, *carried], ranked_as or slot):
            self._said.add(said)
        return added

    def _add_instead(self, records: list[int]) -> bool:
        """Show the records of a passage that says no more, unless one comes in its own right."""
        if any(self._scores.relevant[slot] for slot in records):
            return True
        return all(map(self._add_record, records))

    def _taken(self, slot: int) -> list[_Taken]:
        passage = self._items[slot]
        if not isinstance(passage, Passage):
            return []
        return [
            _Taken(words, self._holding(record_id, words))
            for record_id, words in self._view.corpus.quotes.get(passage.place, ())
            if words in passage.text and record_id in self._view.known
        ]

    def _holding(self, record_id: str, words: str) -> int:
        """The slot of the record, if it still counts and is still what these words say."""
        slot = self._view.records.get(record_id, 0)
        if not self._found.visible[slot]:
            return 0
        record = self._view.record(slot)
        latest = (record.text, *(source.quote for source in record.sources[-1:]))
        return slot if record.version == 1 or words in latest else 0

    def _is_echo(self, slot: int, passage: Passage) -> bool:
        """Whether it is the query itself, asked before, or a reply that repeats stale words."""
        if self._view.only_asks[slot] and passage.text == self._found.query.text:
            return True
        if passage.role != "assistant":
            return False
        for words, own in self._taken(int(self._view.previous[slot])):
            stale = set() if own else set(terms(words))
            if stale and 2 * len(stale.intersection(terms(passage.text))) >= len(stale):
                return True
        return False

    def _add(self, hit: Hit, slots: list[int], ranked_as: int) -> bool:
        """Add a line that shows these slots, in the place of the first, and their conflicts."""
        view, slot = self._view, slots[0]
        parts = {name: value for name, part in self._parts if (value := part.item(ranked_as))}
        hit = Hit(hit.text, hit.record, hit.message_ids, self._scores.total.item(ranked_as), parts)
        day = time_of(self._items[slot]).astimezone(self._found.query.now.tzinfo).date()
        if not self._block.add(hit, day, (view.at.item(slot), view.message.item(slot), slot)):
            return False
        self._shown.update(slots)
        for conflict in (conflict for each in slots for conflict in self._conflicts.get(each, ())):
            self._add_record(conflict)
        return True
