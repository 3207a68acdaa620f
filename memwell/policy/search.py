"""Reading a query: what it may see, whom it names, and where its words occur."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from memwell.policy.bm25 import Floats, Mask, Match
from memwell.policy.corpus import View
from memwell.policy.graph import Hop
from memwell.policy.terms import terms

_MOST_TERMS = 48
_TELLING = "said|say|told|tell|suggest|recommend|advi[sc]e|mention|explain|g[ai]ve|wr[oi]te|list"
_ASKS_WHEN = re.compile(r"\b(?:when|how long|(?:what|which) (?:year|month|date|day))\b", re.I)
_ASKS_THE_ASSISTANT = re.compile(
    r"\b(?:did you|you(?:'ve| have| had)? (?=\w+ed\b|said|told|gave|wrote)|your )"
    rf" ?(?:\w+ )?(?:{_TELLING})",
    re.I,
)
_ABOUT_ME = re.compile(r"\b(?:about (?:me|myself)|who am i|who i am)\b", re.I)
# Words for the act of remembering, which say nothing of what is to be remembered.
_OF_MEMORY = frozenset(terms("remember recall remind know tell say mention anything everything"))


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
    """A question and its scope. `now` is in the user's zone, and in the past if it `looks_back`."""

    text: str
    now: datetime
    strategy: Strategy = Strategy.HYBRID
    project: str | None = None
    thread_id: str | None = None
    period: tuple[datetime, datetime] | None = None
    looks_back: bool = False
    work: bool = True

    @property
    def asks_when(self) -> bool:
        return bool(_ASKS_WHEN.search(self.text))

    @property
    def asks_the_assistant(self) -> bool:
        """As in "which one did you recommend?"."""
        return bool(_ASKS_THE_ASSISTANT.search(self.text))

    @property
    def asks_for_everything(self) -> bool:
        """As in "what do you know about me?"."""
        return bool(_ABOUT_ME.search(self.text)) and _OF_MEMORY.issuperset(terms(self.text))


@dataclass(frozen=True, kw_only=True)
class Search:
    """What the indexes found for a query.

    `similarity` is 0 for unrelated text, 1 for equal text, and NaN for an item with no vector.
    `links` are the records that the graph leads to, and `shared` those that are someone else's.
    """

    query: Query
    view: View
    visible: Mask
    matches: Sequence[Match]
    speakers: Sequence[int]
    links: Mapping[str, float]
    similarity: Floats | None = None
    use: Floats | None = None
    shared: frozenset[str] = frozenset()


def search(view: View, query: Query, archived: Sequence[int], hop: Hop) -> Search:
    """Look the query up by keyword, in these `archived` slots too. The corpus must hold still."""
    visible, words = _visible(view, query, archived), terms(query.text)
    names = {number: terms(name)[:1] for name, number in view.corpus.speakers.items()}
    speakers = [number for number, name in names.items() if name and name[0] in words]
    # People seldom say their own name, so as a keyword it would find what others said to them.
    empty = _OF_MEMORY.union(*(names[number] for number in speakers))
    words = [word for word in words if word not in empty] or words
    matches = view.corpus.keywords.search(words + terms(" ".join(hop.names)), visible)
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
    for slot in view.confined:
        visible[slot] &= any(s.thread_id == query.thread_id for s in view.record(slot).sources)
    return visible
