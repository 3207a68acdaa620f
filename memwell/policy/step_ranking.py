"""Which steps matter now.

A step scores for relevance to the request, recency, priority and matching context. In a long tool
loop the request says little about the next move, so a step also scores when a recent message
*cues* it: names something that few steps name, such as an order's number or a product.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import Any

from memwell.policy.steps import Step
from memwell.policy.terms import terms

_WEIGHTS = {"relevance": 0.6, "recency": 0.15, "priority": 0.5, "context": 0.25, "cue": 1.0}
_HALF_LIFE = 20  # steps
_EARLIER_CUE = 0.3  # of a cue in the newest exchange; enough to stay, so the prompt changes less
_CUES_PER_MESSAGE = 4
_LEAST_CUE = 0.5
_SHORT_MESSAGE = 10  # terms; in a longer one, a single shared word is more likely to be chance

Feature = str | tuple[str, str]


@dataclass(slots=True)
class Ranked:
    """A step, the parts of its score (each from 0 to 1), and the terms that it was found by."""

    step: Step
    parts: dict[str, float]
    wanted: set[str] = field(default_factory=set)

    @property
    def score(self) -> float:
        return sum(_WEIGHTS[name] * part for name, part in self.parts.items())


def rank_steps(
    steps: Sequence[Step],
    query: str,
    context: Mapping[str, Any],
    newest: Sequence[str] = (),
    earlier: Sequence[str] = (),
) -> list[Ranked]:
    """`steps` (oldest first) by score. `newest` and `earlier` are messages that may cue them."""
    asked, cueing = set(_terms(query)), [_features(text) for text in (*earlier, *newest)]
    holders = _holders(steps, asked.union(*cueing))
    ranked = [
        Ranked(step, {"recency": 0.5 ** (age / _HALF_LIFE), "priority": step.priority})
        for age, step in zip(reversed(range(len(steps))), steps, strict=True)
    ]
    evidence: dict[int, float] = defaultdict(float)
    for term in sorted(asked):
        for index in holders[term]:
            evidence[index] += _rarity(len(holders[term]), len(steps))
            ranked[index].wanted.add(term)
    for index, mass in evidence.items():
        ranked[index].parts["relevance"] = mass / (mass + 1)
    for name, value in context.items():
        alike = [each for each in ranked if each.step.context.get(name) == value]
        for each in alike:
            share = _rarity(len(alike), len(steps)) / len(context)
            each.parts["context"] = each.parts.get("context", 0) + share
    for position, features in enumerate(cueing):
        for index, shared in _cued(features, holders, steps):
            ranked[index].parts["cue"] = _EARLIER_CUE if position < len(earlier) else 1.0
            ranked[index].wanted.update(shared)
    return sorted(ranked, key=lambda each: (-each.score, -each.step.seq))


def _rarity(holders: int, total: int) -> float:
    """1 for what one step has, and near 0 for what all of many have."""
    return math.log(1 + total / holders) / math.log(1 + total)


@lru_cache(maxsize=4096)
def _terms(text: str) -> tuple[str, ...]:
    return tuple(terms(text))


def _features(text: str) -> set[Feature]:
    return {*_terms(text), *pairwise(_terms(text))}


def _holders(steps: Sequence[Step], wanted: set[Any]) -> dict[Feature, list[int]]:
    holders: dict[Feature, list[int]] = defaultdict(list)
    for index, step in enumerate(steps):
        place = map(str, step.context.values())
        said = [step.tool, _subject(step), *step.values, *step.more, *step.tags, *place]
        words = _terms("\n".join(said))
        for feature in wanted.intersection(words) | wanted.intersection(pairwise(words)):
            holders[feature].append(index)
    return holders


def _subject(step: Step) -> str:
    return " ".join(map(str, step.arguments.values()))


def _cued(
    features: set[Feature], holders: Mapping[Feature, list[int]], steps: Sequence[Step]
) -> Iterable[tuple[int, set[str]]]:
    """The few steps that one message points to, with the terms that do."""
    word_weight = min(1, _SHORT_MESSAGE / max(len(features) / 2, 1))
    strength: dict[int, float] = defaultdict(float)
    shared: dict[int, set[str]] = defaultdict(set)
    for feature in sorted(features & holders.keys(), key=str):
        if not 0 < len(found := holders[feature]) <= max(4, len(steps) // 8):
            continue
        words = (feature,) if isinstance(feature, str) else feature
        is_code = any(len(word) > 3 and not word.isalpha() for word in words)
        weight = 2 if is_code else 1 if len(words) == 2 else word_weight / 2
        for index in found:
            # What a call asked about names it better than anything that its result mentions.
            is_subject = set(words) <= set(_terms(_subject(steps[index])))
            strength[index] += (max(3 * weight, 1) if is_subject else weight) / len(found)
            shared[index].update(words)
    best = sorted(strength, key=lambda index: (-strength[index], -index))[:_CUES_PER_MESSAGE]
    return [(index, shared[index]) for index in best if strength[index] >= _LEAST_CUE]
