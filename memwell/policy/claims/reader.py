"""From a message to statements: which clauses assert something, and which rule reads each."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from memwell.policy.claims import lexicon as lex
from memwell.policy.claims import people, personal, plans
from memwell.policy.claims.claim import USER, Aside, Footing, Statement
from memwell.policy.claims.cues import Setting, stated
from memwell.policy.claims.grammar import Clause, Mood, clauses, parse
from memwell.policy.claims.instructions import instruction
from memwell.policy.claims.phrase import QUOTED, Phrase
from memwell.policy.claims.prose import PASTED, Sentence, sentences
from memwell.policy.claims.tasks import tasks
from memwell.records import Category

Rule = Callable[[Clause, Setting], list[Statement]]

# The first rule that finds something reads the clause.
_RULES: tuple[Rule, ...] = (
    plans.deadline,
    plans.decision,
    personal.constraint,
    plans.project,
    people.acquaintance,
    people.circumstance,
    tasks,
    plans.event,
    personal.preference,
    plans.requirement,
    people.about_another,
    personal.fact,
)
_KEEP_IN_MIND = (
    r"(?:(?:can|could) you |please |just )*(?:remember|note|(?:keep|bear) in mind|do not forget"
    r"|you should know|(?:i want|i need) you to (?:know|remember))(?: that| [:,]| (?=i |my |we |our |the ))"
)
_HEDGE = r"i (?:think|guess|believe|suppose|reckon|feel like|would say)(?: that)?"
_FRANK = r"i (?:have to|must|should) (?:say|admit|mention|add)(?: that| ,)?|the (?:thing|truth) is(?: that| ,)?|i changed my mind [,:-]"
_SUPPOSES = r"if|unless|suppose|supposing|assuming|imagine|in case|in theory"


def read_message(text: str, now: datetime) -> list[Statement | Aside]:
    """Everything that a user's message asserts, and an aside for each part that asserts nothing.

    `now` is when it was said, in the user's time zone.
    """
    found: list[Statement | Aside] = []
    for sentence in sentences(text):
        if isinstance(sentence, Sentence):
            person = next((p for item in found[:-4:-1] if (p := _person_in(item))), None)
            found += _read_sentence(sentence.text, Setting(now, sentence.heading), person)
        else:
            found.append(sentence)
    if not any(isinstance(item, Aside) and item.asks for item in found):
        return found
    return [_beside_request(item) if isinstance(item, Statement) else item for item in found]


def asserted(message: str, quote: str, category: Category) -> str | None:
    """Why a quote from this message is no ground for a record, or None if it is one."""
    own = [part.text for part in sentences(message) if isinstance(part, Sentence)]
    holding = [text for text in own if quote in text] or [
        text for text in own if text.rstrip(".。!") in quote
    ]
    if (
        not holding
        or quote not in message
        or not (quote in holding[0] or " ".join(quote.split()) in " ".join(own))
    ):
        return PASTED
    for text in holding:
        if any(quote.strip("\"“”«»'") in quoted for quoted in re.findall(QUOTED, text)):
            return PASTED
        for clause in clauses(text):
            words = clause.whole.text
            if words in quote or quote in words:
                polite_order = category is Category.INSTRUCTION and (
                    clause.lead or clause.whole.has("you")
                )
                if (reason := doubt(clause)) and not polite_order:
                    return reason
                if (
                    clause.verb in lex.LIKING | lex.DISLIKING
                    and clause.subject
                    and not clause.by_speaker
                ):
                    return "someone else's taste"
    return None


def _beside_request(statement: Statement) -> Statement | Aside:
    if statement.footing is Footing.NO_REQUEST:
        if statement.category is Category.TASK:
            return replace(statement, footing=Footing.RECORD)
        return Aside(statement.quote, "only sets up a request")
    return replace(
        statement,
        otherwise=tuple(s for s in statement.otherwise if s.footing is not Footing.NO_REQUEST),
    )


def doubt(clause: Clause) -> str | None:
    """Why the clause does not assert what it says, if it doesn't."""
    if clause.question:
        return "a question"
    conditional = clause.mood is Mood.WOULD and clause.rest.has("if")
    unsure = clause.mood is Mood.MIGHT or clause.adverbs & lex.DOUBT_ADVERBS
    musing = clause.verb in ("wish", "wonder") or (
        clause.verb in ("think", "consider") and clause.form is lex.Form.ING
    )
    if clause.lead.has(_SUPPOSES) or conditional or unsure or musing:
        return "a supposition"
    reports = clause.verb in lex.REPORTING and not clause.by_speaker and not clause.imperative
    if reports or clause.lead.starts("according to"):
        return "someone else's words"
    return None


def _read_sentence(text: str, setting: Setting, person: str | None) -> list[Statement | Aside]:
    found: list[Statement | Aside] = []
    carried = None  # "If A, then B and C" supposes C too
    previous: Clause | None = None
    for clause in clauses(text):
        items = _read_clause(_with_name(clause, person), setting, carried)
        if isinstance(items[0], Aside) and items[0].reason in (
            "a supposition",
            "someone else's words",
        ):
            carried = items[0].reason
        if previous and (joined := _continued(found[-1], items[0], previous, clause)):
            found[-1] = joined
            items = items[1:]
        found += items
        person = _person_in(found[-1]) or person
        previous = clause
    return found


def _read_clause(clause: Clause, setting: Setting, carried: str | None) -> list[Statement | Aside]:
    body = clause.whole[len(clause.lead) :]
    for frame in (_KEEP_IN_MIND, _HEDGE, _FRANK):
        if (inner := body.without(frame)) is not body and inner and not carried:
            return _read_framed(parse(inner), setting, frame)
    if not carried and (found := instruction(clause, setting)):
        return [*found]
    reason = doubt(clause) or carried
    asks = clause.question or clause.imperative or _wants(clause)
    if not reason and (found := _apply(clause, setting)):
        return [*personal.aside_on_self(clause), *found]
    if (
        not reason
        and clause.verb in lex.LIKING | lex.DISLIKING
        and not clause.by_speaker
        and not asks
    ):
        reason = "someone else's taste"
    aside = Aside(
        clause.whole.text, reason or ("a one-off request" if asks else "nothing lasting"), asks
    )
    return [aside] if carried else [*_presupposed(clause, setting), aside]


def _read_framed(clause: Clause, setting: Setting, frame: str) -> list[Statement | Aside]:
    """The clause inside "remember that…", "I think…" or "I must say…"."""
    found = _read_clause(clause, setting, None)
    statements = [item for item in found if isinstance(item, Statement)]
    if frame is _HEDGE:
        return [replace(s, confidence=0.5) for s in statements] or found
    if frame is _KEEP_IN_MIND and clause.verb and clause.subject and not doubt(clause):
        kept = [
            replace(s, footing=Footing.NOTHING)
            for s in statements
            if s.footing is not Footing.RECORD
        ]
        return [*kept] or [
            stated(clause, Category.FACT, "the user asked to remember it", value=clause.text)
        ]
    return found


def _apply(clause: Clause, setting: Setting, first: int = 0) -> list[Statement]:
    """The first rule's statements. If they need a record or a project, later rules stand by."""
    for index in range(first, len(_RULES)):
        if found := _RULES[index](clause, setting):
            if found[0].footing in (Footing.RECORD, Footing.PROJECT):
                found[0] = replace(found[0], otherwise=tuple(_apply(clause, setting, index + 1)))
            return found
    return []


def _presupposed(clause: Clause, setting: Setting) -> list[Statement]:
    """What a request takes for granted: "Since I don't drink, what…", "… because I'm vegan"."""
    found = personal.aside_on_self(clause)
    for part in (clause.lead, clause.rest or clause.subject):
        _, mark, reason = part.cut(
            r"(?:because|since|as|given(?: that)?|now that|although)(?= i | we )"
        )
        if mark and not doubt(inner := parse(reason)):
            found += [s for s in _apply(inner, setting) if s.footing is Footing.NOTHING]
    return found


def _wants(clause: Clause) -> bool:
    wish = clause.mood is Mood.WANT or (
        clause.mood is Mood.WOULD and clause.verb in ("like", "love")
    )
    return clause.by_speaker and (wish or clause.verb in ("need", "want"))


def _continued(
    last: Statement | Aside, item: Statement | Aside, before: Clause, clause: Clause
) -> Statement | None:
    """The last statement, grown by a clause that only draws its consequence or refers back."""
    personal_ = (Category.PREFERENCE, Category.CONSTRAINT, Category.FACT)
    if not isinstance(last, Statement) or last.category not in personal_ or last.subject != USER:
        return None
    if (
        last.quote != before.whole.text
        or clause.question
        or clause.imperative
        or clause.whole.has("you")
    ):
        return None
    span = before.whole.through(clause.whole)
    follows = Phrase(span[len(last.quote) : -len(clause.whole.text) or None]).has("so")
    if isinstance(item, Aside):
        if not clause.by_speaker or not (follows or clause.rest.starts("it|them")) or doubt(clause):
            return None
    elif not (follows and last.category is Category.CONSTRAINT and item.category in personal_):
        return None
    return replace(last, quote=span, text=last.text + span[len(last.quote) :])


def _person_in(item: Statement | Aside) -> str | None:
    if not isinstance(item, Statement) or item.category is not Category.FACT:
        return None
    if item.subject != USER:
        return item.subject
    return item.value if item.purpose else None


def _with_name(clause: Clause, person: str | None) -> Clause:
    """ "She lives in Leeds", right after Priya was named, is about Priya."""
    if not person or clause.subject.low not in ("he", "she"):
        return clause
    return replace(clause, subject=Phrase(person), named=True)
