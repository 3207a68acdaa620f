"""Which days' archived passages are worth opening for a query.

Each day's digest lists its terms, with the passages that hold them: " kayak:0,7 locker:7". Over a
year most terms occur on many days, so a day is judged by its best passage, where they occur
together. The lists are searched as text, so a worker has no index to build for the archive.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from memwell.policy.terms import terms
from memwell.records import Record

_MOST_DAYS = 12
_MOST_PASSAGES = 600  # with this many opened, half as many days will do
_MOST_TERMS = 24
_NEAR_BEST = 0.6  # of the best day's score, below which a day stays closed
_ELSEWHERE = 0.15  # the weight of a term that the day has, in whichever passage


def entries(texts: Iterable[str]) -> str:
    """The list of terms for a day with these archived passages."""
    places: dict[str, list[str]] = defaultdict(list)
    for number, text in enumerate(texts):
        for term in set(terms(text)):
            places[term].append(str(number))
    return "".join(f" {term}:{','.join(places[term])}" for term in sorted(places))


def days_to_open(digests: Sequence[Record], query: str) -> list[Record]:
    """The best of the `digests` that have entries, best first."""
    lists: list[str] = [digest.details["catalog"] for digest in digests]
    total = sum(len(digest.derived_from) for digest in digests)
    passages: dict[int, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    scores: dict[int, float] = defaultdict(float)
    wanted = sorted(dict.fromkeys(terms(query)), key=len, reverse=True)  # long words are rarer
    for term in wanted[:_MOST_TERMS]:
        found = _find(lists, f" {term}:")
        rarity = math.log(1 + total / (1 + sum(map(len, found.values()))))
        for day, numbers in found.items():
            scores[day] += _ELSEWHERE * rarity
            for number in numbers:
                passages[day][number] += rarity
    for day, own in passages.items():
        scores[day] += max(own.values())
    chosen, opened = [], 0
    least = _NEAR_BEST * max(scores.values(), default=0)
    for day in sorted(scores, key=lambda day: (-scores[day], -day))[:_MOST_DAYS]:
        if scores[day] >= least and (opened < _MOST_PASSAGES or len(chosen) < _MOST_DAYS // 2):
            chosen.append(digests[day])
            opened += len(digests[day].derived_from)
    return chosen


def _find(lists: Sequence[str], head: str) -> dict[int, list[str]]:
    found = {}
    for day, text in enumerate(lists):
        if (start := text.find(head)) >= 0:
            end = text.find(" ", start + 1)
            found[day] = text[start + len(head) : end if end > 0 else None].split(",")
    return found
