"""Standing instructions: orders to the agent that outlast the reply they come with."""

from __future__ import annotations

from memwell.policy.claims.claim import Footing, Statement
from memwell.policy.claims.cues import RECURRING, Setting, points_at_context, stated
from memwell.policy.claims.grammar import Clause, Mood, parse
from memwell.policy.claims.phrase import Phrase
from memwell.records import Category, Kind

_POLITE = (
    r"(?:can|could|would|will) you(?: please| mind)?"
    r"|(?:i|we) (?:\S+ ){0,2}(?:want|need|like|prefer|expect|rather|appreciate)(?: it)?"
    r"(?: if| that| when| for)? you(?: to| would| could)?"
)
_ONWARD = (
    r"from (?:now|here|today) on(?:wards?)?|(?:going|moving) forwards?|in (?:the |all )?future"
    r"|by default|henceforth|at all times|as a rule|no matter|under (?:any|no) circumstances"
)
_EACH_TIME = r"whenever|(?:every|each|any) time|anytime|unless i|(?:before|when|after) you"
_OFTEN = r"daily|weekly|monthly|fortnightly|quarterly|nightly"
_REPORTS = r"summar(?:y|ies)|(?:update|report|digest|reminder|recap|rundown|briefing|check-in)s?"
_REPLIES = r"answers|replies|responses|explanations|(?:every|each) (?:answer|reply|response)"
_THIS_THREAD = (
    r"(?:for|in|during|throughout) (?:the rest of )?(?:this|our) (?:chat|conversation|thread|session)"
    r"|for now|this time|just this once|for today"
)
_MAKING = [
    "write",
    "create",
    "make",
    "generate",
    "build",
    "design",
    "draft",
    "plan",
    "list",
    "find",
    "explain",
    "show",
    "calculate",
]


def instruction(clause: Clause, setting: Setting) -> list[Statement]:
    """An order with a mark that it recurs: always, never, every week, whenever, from now on."""
    order = _order(clause)
    if order is None or order.whole.starts(r"never ?mind|(?:do not|never) (?:worry|bother|be)"):
        return []
    # In "write a job that runs every day", it is the job that recurs.
    main = order.rest.before(r"that|which|who|why|how|where|what|whether|if|so|:")
    footing = Footing.NOTHING
    if not _recurs(clause, order, main):
        if not _sets_manner(order) or points_at_context(order.rest):
            return []
        footing = Footing.NO_REQUEST
    stop = order.verb in ("stop", "quit")
    naming = _names_the_user(order)
    content = order.rest if order.verb in ("stop", "quit", "be") else order.predicate
    schedule = order.whole.cut(rf"{RECURRING}|{_OFTEN}")[1]
    marks = rf"{RECURRING}|{_OFTEN}|{_ONWARD}|always|never|ever|anymore|instead|again"
    return [
        stated(
            clause,
            Category.INSTRUCTION,
            "a standing instruction",
            value=" ".join(part.text for part in content.split(marks)),
            attribute="form of address" if naming and not order.negated else None,
            purpose=clause.lead.before(_ONWARD).text if not schedule else "",
            action=schedule.low,
            negated=order.negated or stop,
            change=stop or clause.whole.has("instead|anymore|any more|no longer|actually"),
            exclusive=not clause.whole.has("also|too|as well"),
            footing=footing,
            kind=Kind.WORKING if clause.whole.has(_THIS_THREAD) else None,
        )
    ]


def _order(clause: Clause) -> Clause | None:
    """The clause as an order, however politely it was put."""
    body = clause.whole[len(clause.lead) :]
    if (asked := body.without(_POLITE)) is not body:
        return parse(asked)
    if clause.question:
        return None
    if clause.imperative or (clause.subject.low == "you" and clause.mood in (Mood.MUST, Mood.CAN)):
        return clause
    if clause.subject.has(_REPLIES) and clause.mood is Mood.MUST:
        return clause
    wishes = clause.verb in ("want", "need", "expect") or clause.mood in (Mood.WOULD, Mood.WANT)
    if clause.by_speaker and wishes and not clause.past:
        return clause if clause.rest.has(rf"{_REPORTS}|{_REPLIES}") else None
    if not clause.verb and clause.whole.starts("always|never|no more"):
        return parse(Phrase(clause.whole.text.replace(clause.whole[:2].text, "stop", 1)))
    return None


def _recurs(clause: Clause, order: Clause, main: Phrase) -> bool:
    if order.adverbs & {"always", "never", "ever", "longer"} or _names_the_user(order):
        return True
    if clause.lead.has(rf"{_ONWARD}|{_EACH_TIME}|{RECURRING}") or main.has(_ONWARD):
        return True
    if clause.lead.starts(
        r"(?:when|if) (?:i|we) (?:ask|say|send|mention|paste|share|give|request)"
    ):
        return True
    if clause.lead.starts(r"(?:when|before|after) (?:you|\S+ing)") and not points_at_context(main):
        return True
    if order.subject.has(_REPLIES) or main.starts(
        rf"(?:all )?(?:of )?your (?:\S+ )?(?:{_REPLIES})"
    ):
        return True
    if order.verb in ("stop", "quit") or (order.negated and main.has("anymore|any more|again")):
        return not points_at_context(main) and bool(main)
    if order.verb in _MAKING and not main.has(rf"{_REPORTS}|{_EACH_TIME}"):
        return False
    return main.has(rf"{RECURRING}|{_EACH_TIME}|(?:{_OFTEN})(?:$| (?:\S+ )?(?:{_REPORTS}))")


def _names_the_user(order: Clause) -> bool:
    named = order.verb == "call" and order.rest.starts(
        r"me (?!back|at|on|when|later|tomorrow|if)\S+"
    )
    return named or (
        order.verb in ("address", "refer") and order.rest.starts("(?:to )?me (?:as|by)")
    )


def _sets_manner(order: Clause) -> bool:
    """Orders about how to answer, which people give once and expect to hold."""
    if order.verb in ("answer", "reply", "respond", "speak", "talk"):
        return order.rest.starts(r"(?:to me |me )?(?:only )?(?:in|with|using)")
    if order.negated and order.imperative:
        return bool(order.rest) and not order.rest.has("the|an?|it|that")
    if order.verb == "use":
        return order.rest.has("units|spelling|english|tone|language|time|metric|imperial")
    return order.rest.has(_REPLIES) and order.verb not in (*_MAKING, "give")
