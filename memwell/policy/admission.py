"""What becomes of a message, an extractor's claim, or a text that the caller asks to remember.

Whichever way words arrive, they pass the same checks, and the same consolidation.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, replace
from datetime import tzinfo
from functools import cached_property

from memwell.policy.claims.claim import Aside, Claim, Footing, Statement
from memwell.policy.claims.reader import asserted, read_message
from memwell.policy.consolidation.consolidator import Consolidator
from memwell.policy.dates import find_when
from memwell.policy.secrets import Scanner
from memwell.policy.terms import terms
from memwell.records import Action, Category, Decision, Kind, Record, Said, TaskState

_CATEGORY_OF_KIND = {
    Kind.PROCEDURAL: Category.INSTRUCTION,
    Kind.TASK: Category.TASK,
    Kind.EPISODIC: Category.EVENT,
    Kind.SHORT_TERM: Category.EVENT,
}
_KINDS_OF = {
    Category.INSTRUCTION: Kind.PROCEDURAL,
    Category.TASK: Kind.TASK,
    Category.DEADLINE: Kind.TASK,
    Category.EVENT: Kind.SHORT_TERM,
}
CLAIMABLE = tuple(Category)[: tuple(Category).index(Category.CONFLICT)]
_MOST_TRUST = 0.85  # below the rules', so that the user's plain words outrank a paraphrase


class Admission:
    """Admits into one owner's `records`, through `save`. Times are read in `zone`."""

    def __init__(
        self,
        records: Mapping[str, Record],
        save: Callable[[Record], Record],
        scanner: Scanner,
        zone: tzinfo,
    ) -> None:
        self._records, self._save, self._scanner, self._zone = records, save, scanner, zone

    @cached_property
    def _consolidator(self) -> Consolidator:
        return Consolidator(self._records, self._save)

    def message(self, said: Said) -> list[Decision]:
        """A decision for each claim in a message. Only the user's own words make records."""
        if said.role != "user":
            return []
        decisions = []
        for item in read_message(said.text, said.at.astimezone(self._zone)):
            if refusal := self._refusal(item.quote):
                decisions.append(refusal)
            elif isinstance(item, Aside):
                decisions.append(Decision(Action.IGNORE, item.reason, text=item.quote))
            else:
                decisions += self._consolidator.admit(item, said)
        return decisions

    def note(self, said: Said, kind: Kind | None) -> Decision:
        """Keep a text whole, whatever it says, unless it holds a secret."""
        if refusal := self._refusal(said.text):
            return refusal
        now = said.at.astimezone(self._zone)
        read = read_message(said.text, now)
        found = [item for item in read if isinstance(item, Statement)]
        if len(found) == len(read) == 1 and kind is None:
            statement = replace(
                found[0], quote=said.text, text=said.text, confidence=1.0, otherwise=()
            )
            if statement.footing in (Footing.RECORD, Footing.PROJECT) and not said.project:
                (decision,) = self._consolidator.admit(statement, said)
                if decision.record:
                    return decision
                found = [
                    s
                    for s in found[0].otherwise
                    if s.footing not in (Footing.RECORD, Footing.PROJECT)
                ]
        statement = _as_note(said, kind, found, single=len(read) == 1)
        if (
            statement.category in (Category.TASK, Category.EVENT)
            and not statement.due
            and kind is not Kind.EPISODIC
        ):
            when = find_when(said.text[:1000], now)
            statement = replace(statement, due=when.due if when else None)
        (decision,) = self._consolidator.admit(statement, said)
        if decision.record is None:
            (decision,) = self._consolidator.admit(_as_note(said, kind, [], single=False), said)
        return decision

    def claim(self, claim: Claim, batch: list[Said]) -> list[Decision]:
        """Admit an extractor's claim if the user did say it, and in earnest."""
        said, quote = next(_sayings(claim.quote, batch), (None, ""))
        if said is None:
            return [Decision(Action.IGNORE, "the extractor's quote was not said")]
        parts = [quote, claim.text, claim.value, claim.attribute or "", claim.project or ""]
        if self._refusal("\n".join([*parts, claim.subject, *map(" ".join, claim.relations)])):
            return [Decision(Action.REJECT, "it holds a secret", text=self._scanner.redact(quote))]
        if reason := asserted(said.text, quote, claim.category) or _unfounded(claim, said.text):
            return [Decision(Action.IGNORE, reason, text=quote)]
        if self._is_recorded(said, quote):
            return [Decision(Action.IGNORE, "the rules have already kept it", text=quote)]
        return self._consolidator.admit(_as_statement(claim, said, quote, self._zone), said)

    def _is_recorded(self, said: Said, quote: str) -> bool:
        return any(
            (source.thread_id, source.message_id) == (said.thread_id, said.message_id)
            and (source.quote in quote or quote in source.quote)
            and len(quote) < 2 * len(source.quote) + 40
            for record in self._records.values()
            for source in record.sources
        )

    def _refusal(self, text: str) -> Decision | None:
        if kind := self._scanner.refuses(text):
            return Decision(
                Action.REJECT, f"it holds a secret ({kind})", text=self._scanner.redact(text)
            )
        return None


def _as_note(said: Said, kind: Kind | None, found: list[Statement], *, single: bool) -> Statement:
    """The whole text as one statement, read by the rules as far as `kind` allows."""
    text = said.text
    fitting = [
        s for s in found if kind in (None, Kind.WORKING, _KINDS_OF.get(s.category, Kind.LONG_TERM))
    ]
    if single and fitting:
        statement = fitting[0]
    else:
        constraint = any(s.category is Category.CONSTRAINT for s in fitting)
        default = Category.CONSTRAINT if constraint else Category.FACT
        category = _CATEGORY_OF_KIND.get(kind, default) if kind else default
        state = TaskState.PENDING if category is Category.TASK else None
        statement = Statement(quote=text, category=category, value=text, state=state, reason="")
    return replace(
        statement,
        quote=text,
        text=text,
        kind=kind or statement.kind,
        project=said.project or statement.project,
        confidence=1.0,
        footing=Footing.NOTHING,
        confines=False,
        otherwise=(),
        reason="the caller asked to remember it",
    )


def _sayings(quote: str, batch: list[Said]) -> Iterator[tuple[Said, str]]:
    """The messages that hold the quote, give or take case and spacing, with their very words."""
    words = quote.strip().rstrip(".。!").split()
    if words:
        pattern = re.compile(r"\s+".join(map(re.escape, words)), re.IGNORECASE)
        for said in reversed(batch):
            if found := pattern.search(said.text):
                yield said, found[0]


def _unfounded(claim: Claim, message: str) -> str | None:
    if claim.category not in CLAIMABLE:
        return "not a category that can be claimed"
    if not terms(claim.quote):
        return "the extractor's quote says nothing"
    if claim.subject != "user" and claim.category is not Category.FACT:
        return "about someone else"
    return None


def _is_grounded(phrase: str, message: str) -> bool:
    """Whether nearly all of a phrase's words were said."""
    said, words = set(terms(message)) | {"user"}, terms(phrase)
    return sum(word in said for word in words) >= 0.8 * len(words)


def _as_statement(claim: Claim, said: Said, quote: str, zone: tzinfo) -> Statement:
    """The claim, less whatever the message does not bear out."""
    due = claim.due
    if due and due.tzinfo is None:
        due = due.replace(tzinfo=zone)
    if claim.category in (Category.TASK, Category.DEADLINE, Category.EVENT):
        when = find_when(quote, said.at.astimezone(zone))
        due = when.due if when and (due or claim.category is not Category.TASK) else due
    else:
        due = None
    is_task = claim.category is Category.TASK
    undated = claim.category is Category.EVENT and (due is None or due < said.at)
    value = claim.value or quote
    return replace(
        Statement(
            **{f.name: getattr(claim, f.name) for f in fields(Claim)},
            reason="found by the extractor",
        ),
        quote=quote,
        text=claim.text if claim.text and _is_grounded(claim.text, said.text) else quote,
        value="" if claim.category is Category.DEADLINE and not claim.value else value,
        state=(claim.state or TaskState.PENDING) if is_task else None,
        due=due,
        kind=Kind.EPISODIC if undated else None,
        exclusive=bool(claim.attribute) or claim.category is Category.DECISION,
        confidence=min(max(claim.confidence, 0.0), _MOST_TRUST),
        relations=tuple(
            (s, r, o) for s, r, o in claim.relations if _is_grounded(f"{s} {o}", said.text)
        ),
    )
