"""Which items a query is about, and in what order.

The two are decided apart. An item is *relevant* only on evidence of its own: words or meaning that
it shares with the query, a speaker, period or project that the query names, or being the answer to
a question that matches. Its *score* then adds what lies around it. So the turn beside a good match
rises, but small talk is never recalled for standing beside one.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

import numpy as np

from memwell.policy.bm25 import Floats, Mask, Match, Slots
from memwell.policy.corpus import View
from memwell.policy.graph import Hop
from memwell.policy.terms import terms
from memwell.policy.weights import Weights
from memwell.records import Category, Kind

NEAREST = 256  # only this many vectors count, so a scan in SQL ranks as the cache does

_DAY = 86400
_MOST_TERMS = 48
_ASKS_WHEN = re.compile(r"\b(?:when|how long|(?:what|which) (?:year|month|date|day))\b", re.I)
# What a word counts for in a message, if it stands 2 before, 1 before, in it, 1 after or 2 after.
_REACH = (0.5, 0.7, 1.0, 0.5, 0.35)
_CLOSE = 0.28  # the similarity from which meaning alone makes an item relevant
_RELATED = 0.45  # the evidence from which a query is about something remembered
_FEW = 3  # items that any other query may bring


class Strategy(StrEnum):
    HYBRID = "hybrid"
    KEYWORD = "keyword"
    SEMANTIC = "semantic"
    RECENCY = "recency"
    PRIORITY = "priority"
    TEMPORAL = "temporal"
    GRAPH = "graph"


@dataclass(frozen=True, kw_only=True)
class Query:
    """A question, and the scope in which it is asked. `now` is `as_of`, if that is given."""

    text: str
    now: datetime
    strategy: Strategy = Strategy.HYBRID
    project: str | None = None
    thread_id: str | None = None
    period: tuple[datetime, datetime] | None = None
    looks_back: bool = False
    work: bool = True


@dataclass(frozen=True, kw_only=True)
class Search:
    """What the indexes found for a query.

    `similarity` is 0 for unrelated text, 1 for equal text, and NaN for an item with no vector.
    """

    query: Query
    view: View
    visible: Mask
    matches: Sequence[Match]
    speakers: Sequence[int]
    similarity: Floats | None = None
    links: Mapping[str, float] = field(default_factory=dict)
    use: Floats | None = None


@dataclass(frozen=True)
class Scores:
    """`total` is the sum of `parts`. Each has a value for each slot."""

    relevant: Mask
    total: Floats
    parts: Mapping[str, Floats]


def search(
    view: View, query: Query, archived: Sequence[int] = (), hop: Hop | None = None
) -> Search:
    """Look the query up by keyword, in these `archived` slots too. The corpus must hold still."""
    hop = hop or Hop()
    visible, words = _visible(view, query, archived), terms(query.text)
    asked = set(words)
    names = {number: terms(name)[:1] for name, number in view.corpus.speakers.items()}
    speakers = [number for number, name in names.items() if asked.intersection(name)]
    # People seldom say their own name, so as a keyword it would find what others said to them.
    naming = {word for number in speakers for word in names[number]}
    words = [word for word in words if word not in naming] or words
    words += terms(" ".join(hop.names))
    matches = view.corpus.keywords.search(words, visible)
    if len(matches) > _MOST_TERMS:
        found = [match for match in matches if len(match.documents)]
        matches = sorted(found, key=lambda match: -match.rarity)[:_MOST_TERMS]
    return Search(
        query=query,
        view=view,
        visible=visible,
        matches=matches,
        speakers=speakers,
        links=hop.records,
    )


def _visible(view: View, query: Query, archived: Sequence[int]) -> Mask:
    visible, now = view.present.copy(), query.now.timestamp()
    visible[list(archived)] = True
    if not query.work:
        visible &= ~view.is_work
    if query.strategy is not Strategy.TEMPORAL:
        visible &= view.expires > now
    if query.looks_back:
        visible &= view.at <= now
    if query.project:
        number = view.corpus.projects.get(query.project.casefold(), 0)
        visible &= (view.project == 0) | (view.project == number)
    for slot in view.special:
        record = view.record(slot)
        if record.kind is Kind.WORKING and record.source.thread_id:
            visible[slot] &= any(source.thread_id == query.thread_id for source in record.sources)
    return visible


def score(found: Search, weights: Weights, among: Mask) -> Scores:
    """Score the items in `among`. The others neither count as a match nor lift their neighbours."""
    view, strategy = found.view, found.query.strategy
    keyword, coverage = _keywords(found, among)
    similarity, semantic = _meaning(found, among)
    if strategy is Strategy.SEMANTIC and found.similarity is not None:
        near = (similarity >= _CLOSE) | (_best(similarity, _FEW) & (similarity > 0))
        return _sum(near, {"semantic": similarity})
    if strategy in (Strategy.RECENCY, Strategy.PRIORITY):
        return _unasked(found, among, keyword)

    if found.similarity is not None:  # what has no vector is not held to be far away
        semantic = np.where(np.isnan(found.similarity), keyword, semantic)
    named = np.isin(view.speaker, found.speakers, kind="sort") if found.speakers else among & False
    period, project = _period(found), _project(found, keyword)
    link = _by_record(view, found.links)
    neighbours, sitting = _context(found, among, keyword, semantic)
    signals = {
        "keyword": keyword,
        "semantic": semantic,
        "neighbours": neighbours,
        "sitting": sitting,
        "speaker": named if found.speakers else ~view.by_assistant,
        "date": period + np.float32(0.3) * (view.dated & bool(_ASKS_WHEN.search(found.query.text))),
        "project": project,
        "link": link,
        "brevity": 1 - np.log2(np.clip(view.length / 100, 1, 8)) / 3,
        "importance": view.importance,
        "confidence": view.confidence - 1,
        "recency": np.exp2(-_age(found) / 30),
        "use": np.zeros_like(keyword) if found.use is None else found.use,
    }
    matching = among & ((keyword > 0) | (similarity >= _CLOSE))
    cued = (named | (period > 0.3) | (project & view.is_record) | _answers(view, coverage)) & among
    relevant = matching | (cued & ~view.only_asks) | (among & (link > 0))
    evidence = np.maximum(coverage, similarity)
    if strategy is Strategy.TEMPORAL and found.query.period:
        relevant = among & (period == 1)
    elif evidence.max() < _RELATED and not (found.speakers or (among & (period == 1)).any()):
        relevant = matching & _best(evidence, _FEW) | (among & (link > 0))
    parts = {name: np.float32(getattr(weights, name)) * value for name, value in signals.items()}
    return _sum(relevant, parts)


def _sum(relevant: Mask, parts: Mapping[str, Floats]) -> Scores:
    return Scores(relevant, sum(parts.values(), np.zeros(len(relevant), np.float32)), parts)


def _unasked(found: Search, among: Mask, keyword: Floats) -> Scores:
    """The newest items or the most pressing records. The query only breaks ties."""
    view = found.view
    if found.query.strategy is Strategy.RECENCY:
        # By place in line, since no decay in float32 tells seconds apart after years.
        order = np.lexsort((view.message, keyword, view.at))
        recency = np.empty(len(view), np.float32)
        recency[order] = np.cumsum(among[order]) / max(np.count_nonzero(among), 1)
        return _sum(among, {"recency": recency})
    is_open = _by_record(view, {r.id: 1 for r in map(view.record, view.special) if r.is_open})
    days_left = np.nan_to_num(view.due - found.query.now.timestamp(), nan=np.inf) / _DAY
    parts = {
        "importance": view.importance * view.confidence,
        "open": is_open / 2,
        "due": np.exp2(-np.abs(days_left) / 14).astype(np.float32) / 2,
        "keyword": keyword / 100,
    }
    return _sum(among & view.is_record, parts)


def _keywords(found: Search, among: Mask) -> tuple[Floats, Floats]:
    """BM25 as a share of the best, and the share of the query's weight that each item holds."""
    bm25, coverage = np.zeros((2, len(among)), np.float32)
    for match in found.matches:
        bm25[match.documents] += match.rarity * match.strength
        coverage[match.documents] += match.rarity
    # A long query says much that no one item could hold.
    whole = sum(sorted(match.rarity for match in found.matches)[-4:])
    return _scaled(bm25 * among), coverage * among / np.float32(whole or 1)


def _meaning(found: Search, among: Mask) -> tuple[Floats, Floats]:
    """Similarity as it is, and stretched so that the nearest items span 0 to 1."""
    if found.similarity is None:
        return (nothing := np.zeros(len(among), np.float32)), nothing
    similarity = np.fmax(found.similarity, 0) * among
    floor = np.partition(similarity, -NEAREST)[-NEAREST] if len(among) > NEAREST else 0
    return similarity * (similarity > floor), _scaled(np.maximum(similarity - floor, 0))


def _context(
    found: Search, among: Mask, keyword: Floats, semantic: Floats
) -> tuple[Floats, Floats]:
    """How well the messages around each item match, and how well its sitting does.

    Each word of the query counts once, where it is strongest. So a question and its answer, which
    hold different words, beat three messages that repeat one.
    """
    view = found.view
    around, sitting = np.zeros((2, len(view)), np.float32)
    for match in found.matches:
        counts = among[match.documents]
        slots, strength = match.documents[counts], match.rarity * match.strength[counts]
        around += _spread(view, slots, strength)
        sitting += _greatest(view, view.sitting[slots], strength)
    around, sitting = _scaled(around), _scaled(sitting)
    if found.similarity is not None:
        slots = np.flatnonzero(semantic)
        around = 0.7 * around + 0.3 * _spread(view, slots, semantic[slots])
        sitting = 0.7 * sitting + 0.3 * _greatest(view, view.sitting[slots], semantic[slots])
    return around[view.message], sitting[view.sitting]


def _spread(view: View, slots: Slots, strength: Floats) -> Floats:
    after, before = view.following[slots], view.previous[slots]
    reached = (view.following[after], after, view.message[slots], before, view.previous[before])
    shares = np.outer(np.array(_REACH, np.float32), strength).ravel()
    return _greatest(view, np.concatenate(reached), shares)


def _greatest(view: View, slots: Slots, values: Floats) -> Floats:
    greatest = np.zeros(len(view), np.float32)
    np.maximum.at(greatest, slots, values)
    greatest[0] = 0
    return greatest


def _answers(view: View, coverage: Floats) -> Mask:
    """The rest of each message that matches well, and the reply if it asks something."""
    slots = np.flatnonzero(coverage >= 0.5)
    messages = np.zeros(len(view), np.bool_)
    messages[view.following[slots[view.asks[slots]]]] = True
    answers: Mask = messages[view.message]
    return answers


def _period(found: Search) -> Floats:
    """1 inside the period. It fades over the days after, when people tell of what happened."""
    view = found.view
    if found.query.period is None:
        return np.zeros(len(view), np.float32)
    start, end = (moment.timestamp() for moment in found.query.period)
    after = 0.7 * np.exp2(-np.maximum(view.at - end, 0) / (4 * _DAY)) * (view.at >= end)
    inside = ((view.at >= start) & (view.at < end)) | ((view.due >= start) & (view.due < end))
    return np.maximum(inside, after).astype(np.float32)


def _project(found: Search, keyword: Floats) -> Mask:
    """The items of the project that is given, or else of those whose description matches."""
    view, given = found.view, found.query.project
    chosen = np.zeros(int(view.project.max()) + 1, np.bool_)
    if given:
        chosen[:] = True  # other projects are not visible
    elif slots := [s for s in view.special if view.record(s).category is Category.PROJECT]:
        matched = keyword[slots]
        chosen[view.project[slots][matched >= max(0.5, 0.9 * matched.max())]] = True
    chosen[0] = False
    return chosen[view.project]


def _age(found: Search) -> Floats:
    """In whole days, so that a block stays the same, and cacheable, throughout a turn."""
    days = (found.query.now.timestamp() // _DAY - found.view.at / _DAY).astype(np.float32)
    return np.clip(np.ceil(days), 0, 3000)


def _by_record(view: View, values: Mapping[str, float]) -> Floats:
    column = np.zeros(len(view), np.float32)
    for record_id, value in values.items():
        column[view.records.get(record_id, 0)] = value
    return column


def _best(values: Floats, count: int) -> Mask:
    best = np.zeros(len(values), np.bool_)
    best[np.argsort(-values, kind="stable")[:count]] = True
    return best


def _scaled(values: Floats) -> Floats:
    return values / (values.max() or np.float32(1))
