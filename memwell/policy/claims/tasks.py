"""Tasks, their states, and what they wait for.

A state is told by a word for it ("is pending"), by aspect ("have sent", "am fixing") or by modality
("need to"). Coordinated subjects and objects give one task each.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from memwell.policy.claims import lexicon as lex
from memwell.policy.claims.claim import Footing, Statement
from memwell.policy.claims.cues import (
    PREPOSITION,
    RECURRING,
    Setting,
    bare,
    dated,
    points_at_context,
    stated,
)
from memwell.policy.claims.grammar import Clause, Mood, parse
from memwell.policy.claims.lexicon import Form, either
from memwell.policy.claims.phrase import Phrase
from memwell.records import Category, TaskState

DONE, PENDING = TaskState.DONE, TaskState.PENDING
STARTED, CANCELLED = TaskState.IN_PROGRESS, TaskState.CANCELLED

_ACHIEVING = frozenset().union(*lex.ACHIEVING)
_ABANDONING = lex.words("cancel drop scrap abandon ditch shelv descop axe")
_NOT_WORK = lex.words(
    "be know understand say admit confess think avoid have stay keep remember feel see agree ask"
)
_FINISHED = r"done|finished|completed?|finali[sz]ed|wrapped up|taken care of|out of the way|sorted"
_WAITS_FOR = (
    r"(?:blocked|held up|stuck|dependent|contingent) (?:by|on|until)|waiting (?:on|for)"
    r"|depends? on|until|once|after|as soon as"
)
_STATES = [
    (rf"(?:half|halfway|partway|partly|\S+%)(?: \S+)? (?:{_FINISHED}|through)", STARTED, Footing.NOTHING),
    (r"in progress|under ?way|wip|in the works|half-\S+", STARTED, Footing.NOTHING),
    (r"ongoing|started|being \S+|in review", STARTED, Footing.PROJECT),
    (rf"(?:{_FINISHED})(?! (?:by|with|using|through|an?|the)\b)", DONE, Footing.NOTHING),
    (r"ready(?! for| to)|live|in place|behind (?:me|us)|in the can|set$|in$", DONE, Footing.PROJECT),
    (r"working|up and running|over$|out$", DONE, Footing.RECORD),
    (r"pending|outstanding$|unfinished|to do|to-?do|to be \S+|to come|to go", PENDING, Footing.NOTHING),
    (r"on hold|overdue|due|blocked (?:by|on|until)|on (?:my|the|our) \S* ?list", PENDING, Footing.NOTHING),
    (r"open$|left$|remaining|(?:up )?next$|incomplete|blocked|waiting|awaiting", PENDING, Footing.PROJECT),
    (r"cancell?ed|called off|off$|dropped|scrapped|shelved|out of scope", CANCELLED, Footing.RECORD),
]  # fmt: skip
_HEADINGS = [
    (r"in progress|under ?way|doing|ongoing|wip|working on", STARTED),
    (r"to-?dos?|to do|pending|outstanding|remaining|left|next(?: steps?| up)?|open|tasks?", PENDING),
    (r"action items?|not (?:yet )?(?:done|started)|still to \S+|(?:need|have) to", PENDING),
    (rf"{_FINISHED}|shipped", DONE),
]  # fmt: skip
_WHAT_IS_LEFT = (
    r"(?:(?:the|my|our) )?(?:next|remaining|last|only) (?:step|task|thing|job|item)s?"
    r"(?: left| to do| remaining)* (?:is|are)|(?:next|up next|next up) (?:is|are|comes?)"
    r"|(?:what|all that) (?:is left|remains)(?: to do)? (?:is|are)|that (?:just |only )?leaves"
    r"|remind me(?: \S+){0,3}? to|do not let me forget to|(?:i|we) must not forget to"
)


@dataclass(frozen=True, slots=True)
class _Report:
    """The state that a clause gives to the things in `items`."""

    items: Phrase
    state: TaskState
    footing: Footing = Footing.NOTHING
    action: str = ""


def tasks(clause: Clause, setting: Setting) -> list[Statement]:
    """One statement for each task whose state the clause gives."""
    report = _labelled(clause, setting)
    if report is None and not clause.imperative and not clause.whole.has(RECURRING):
        report = _of_speaker(clause) if clause.by_speaker else _of_subject(clause)
    if report is None:
        return []
    when = dated(clause.whole, setting.now)[0] if report.state in (PENDING, STARTED) else None
    if when and report.footing is not Footing.RECORD:
        report = replace(report, footing=Footing.NOTHING)
    elif clause.rest.starts("due") or (
        clause.mood is Mood.WILL and report.action not in _ACHIEVING
    ):
        return []
    waits_for = _prerequisites(clause) if report.state is PENDING else ()
    whole = bare(report.items.before(rf"(?:, )?(?:{_WAITS_FOR}|before|so that|so)"))
    items = _coordinated(whole, clause)
    found = []
    for item in items:
        action, thing = _action(item, report.action, first=item is items[0])
        thing = dated(thing, setting.now)[1]
        found.append(
            stated(
                clause,
                Category.TASK,
                f"a task that is {report.state.replace('_', ' ')}",
                value=thing.text,
                action=action,
                state=report.state,
                footing=Footing.RECORD if points_at_context(thing) and not when else report.footing,
                due=when.due if when else None,
                depends_on=waits_for,
                **(_wording(clause, whole, item, action) if len(items) > 1 else {}),
            )
        )
    if setting.heading and not clause.whole.has(":"):
        found = [
            replace(task, text=f"{setting.heading.capitalize()}: {task.text}") for task in found
        ]
    return found + _dependants(clause, found) if report.state is PENDING else found


def _labelled(clause: Clause, setting: Setting) -> _Report | None:
    """Lists and notes: "To do: x, y", "Captions: done", "The next step is x"."""
    body = clause.whole[len(clause.lead) :]
    for phrase in (clause.whole, body):
        if (left := phrase.without(_WHAT_IS_LEFT)) is not phrase and left:
            return _Report(left.without("to"), PENDING)
    label, _, items = clause.whole.cut("[:-]")
    if items and len(items) <= 3 and (named := _state_of(items)):
        return _Report(label, named[0], named[1])
    if not items:
        label, items = Phrase(setting.heading), clause.whole
        if clause.subject and clause.verb:
            return None
    for pattern, state in _HEADINGS:
        if items and len(label) <= 6 and label.has(rf"(?:{pattern})(?: so far| list| for .+)?$"):
            return _Report(items, state)
    return None


def _state_of(phrase: Phrase) -> tuple[TaskState, Footing] | None:
    negated = phrase.starts("not")
    phrase = phrase.without(r"(?:(?:not|yet|still|all|now) )*(?:not|yet|still|all|now)")
    for pattern, state, footing in _STATES:
        if bare(phrase).starts(pattern) or phrase.starts(pattern):
            return PENDING if negated else state, footing
    return None


def _of_subject(clause: Clause) -> _Report | None:
    """The task is the subject: "The seating plan still needs doing"."""
    subject = clause.subject.before("that|which") or clause.subject
    if not clause.verb or subject.first in ("you", "he", "she", "there", "nothing"):
        return None
    if clause.verb == "be":
        return _of_copula(clause, subject)
    still = bool(clause.adverbs & {"still", "yet"})
    if clause.verb in ("remain", "await") or clause.predicate.has(
        r"waiting (?:on|for)|depends? on"
    ):
        return _Report(subject, PENDING, Footing.PROJECT)
    if clause.verb == "need" and (still or lex.verb(clause.rest.first)[1] is Form.ING):
        return _Report(subject, PENDING, Footing.NOTHING if still else Footing.PROJECT)
    if clause.verb in ("start", "begin", "happen", "go") and clause.negated:
        return _Report(subject, PENDING, Footing.PROJECT)
    if clause.mood is Mood.MUST and clause.verb in _ACHIEVING | {"go"}:
        return _Report(subject, PENDING, Footing.PROJECT)
    if clause.completed and not clause.negated and not bare(clause.rest.without("up|off|out|live")):
        if clause.verb in _ABANDONING:
            return _Report(subject, CANCELLED, Footing.RECORD)
        if clause.verb in lex.FINISHING:
            return _Report(subject, DONE)
        arrived = clause.verb in _ACHIEVING or clause.rest.starts("out|live")
        return _Report(subject, DONE, Footing.PROJECT) if arrived else None
    works = clause.verb == "work" and not clause.negated and clause.whole.has("now|finally")
    return _Report(subject, DONE, Footing.RECORD) if works else None


def _of_copula(clause: Clause, subject: Phrase) -> _Report | None:
    rest = clause.rest.without(
        r"(?:(?:all|now|still|yet|not|\S+ly) )*(?:all|now|still|yet|not|\S+ly)"
    )
    negated = clause.negated or clause.rest.starts(r"(?:still )?not")
    modifiers = clause.rest[: len(clause.rest) - len(rest)]
    action = lex.verb(rest.first)[0] if lex.is_participle(rest.first) else ""
    if negated and rest.starts("needed|required|necessary|happening"):
        return _Report(subject, CANCELLED, Footing.RECORD)
    if clause.rest.starts(
        rf"(?:almost|nearly|mostly|partly|partially) (?:{_FINISHED}|ready|there)"
    ):
        return _Report(subject, STARTED)
    if named := _state_of(rest):
        state, footing = named
        action = ""
    elif action:
        state, footing = DONE, Footing.PROJECT if action in _ACHIEVING else Footing.RECORD
    else:
        return None
    if clause.mood is Mood.MUST or (clause.mood is Mood.WILL and state is DONE):
        return _Report(subject, PENDING, Footing.PROJECT, action)
    if negated:
        still = modifiers.has("still|yet") or clause.whole.has("still|yet")
        unfinished = state is DONE or rest.first == "started"
        return (
            _Report(subject, PENDING, Footing.NOTHING if still else footing, action)
            if unfinished
            else None
        )
    return _Report(subject, state, footing, action) if clause.mood is Mood.PLAIN else None


def _of_speaker(clause: Clause) -> _Report | None:
    """The task is the object: "I still have to book the hall"."""
    verb, rest = clause.verb, clause.rest.without(r"(?:up|off|out)(?: on| with)?")
    if verb == "be":
        done = rest.match(rf"(?:\S+ )?(?:{_FINISHED}|through)(?: with| (?=\S+ing\b))(?P<it>.+)")
        if not done or rest.starts("so"):
            return None
        state = STARTED if rest.starts("half|halfway|almost|nearly|partway|midway") else DONE
        return _Report(done["it"], PENDING if clause.negated else state)
    if left := (
        verb in ("have", "get") and rest.match(r"(?P<it>.+) (?:left|to do|to go|to finish)")
    ):
        return _Report(left["it"].before("left"), PENDING)
    if verb in ("have", "get", "need") and (
        got := rest.match(rf"(?P<it>.+) (?:{_FINISHED}|working|ready)(?: .*)?")
    ):
        ahead = verb == "need" or clause.mood is not Mood.PLAIN or clause.negated
        return _Report(got["it"], PENDING if ahead else DONE, Footing.PROJECT)
    if clause.negated:
        return _not_done(clause, rest)
    if verb in _ABANDONING:
        return _Report(rest, CANCELLED, Footing.RECORD)
    if clause.mood in (Mood.MUST, Mood.WILL) and verb not in _NOT_WORK and not clause.past:
        if clause.adverbs & lex.HABIT_ADVERBS:
            return None
        sure = clause.whole.has("still|next|yet")
        footing = Footing.NO_REQUEST if clause.mood is Mood.MUST else Footing.PROJECT
        return _Report(rest.without("on|with"), PENDING, Footing.NOTHING if sure else footing, verb)
    if verb in ("start", "begin") or (
        verb == "work" and clause.form is Form.ING and rest.first == "on"
    ):
        begun = clause.mood is Mood.PLAIN and not clause.present
        footing = Footing.NO_REQUEST if verb == "work" else Footing.PROJECT
        return _Report(rest.without(r"(?:work(?:ing)? )?on"), STARTED, footing) if begun else None
    if clause.form is Form.ING and clause.mood is Mood.PLAIN and not clause.past:
        if verb == "wait":
            return None
        doing = verb in _ACHIEVING and rest.starts("the|our")
        return _Report(rest, STARTED, Footing.PROJECT if doing else Footing.RECORD, verb)
    return _done(verb, rest) if clause.completed and rest else None


def _done(verb: str, rest: Phrase) -> _Report:
    definite = not rest.starts(rf"an?|some|{PREPOSITION}")
    if verb in ("finish", "complete", "wrap", "finalize", "finalise") and definite:
        return _Report(rest, DONE)
    return _Report(
        rest, DONE, Footing.PROJECT if verb in _ACHIEVING and definite else Footing.RECORD, verb
    )


def _not_done(clause: Clause, rest: Phrase) -> _Report | None:
    verb = clause.verb
    if verb == "need" or clause.mood in (Mood.MUST, Mood.DECIDED) or clause.form is Form.ING:
        return _Report(rest, CANCELLED, Footing.RECORD)
    action = "" if verb in ("start", "begin", "touch", "get") else verb
    rest = rest.without(r"(?:a?round )?to|on")
    if clause.mood is Mood.CAN:
        return _Report(rest, PENDING, Footing.NOTHING, action) if rest.has("until") else None
    if not clause.perfect and not (clause.past and verb in lex.FINISHING):
        return None
    work = verb in _ACHIEVING or not action
    sure = work and clause.whole.has("yet|still")
    return _Report(rest, PENDING, Footing.NOTHING if sure else Footing.RECORD, action)


def _coordinated(items: Phrase, clause: Clause) -> list[Phrase]:
    """The things in "a, b and c". "The terms and conditions page is done" has one."""
    items = items.without("both|all of|only")
    if not clause.by_speaker and clause.predicate.starts("is|was|has|needs"):
        return [items]
    parts = items.split(r", and|,|and|as well as|plus")
    for before, part in zip(parts, parts[1:], strict=False):
        fresh = part.first in lex.DETERMINERS or part.first in lex.VERBS
        if before[1:].has(PREPOSITION) and not fresh:  # "send it to Ann and Bob"
            return [items]
    return parts or [items]


def _action(item: Phrase, shared: str, *, first: bool) -> tuple[str, Phrase]:
    """A task's verb and object. An item may bring its own verb: "…and book the hall"."""
    base, form = lex.verb(item.first)
    light = not shared or shared in lex.FINISHING or shared in ("start", "begin", "work")
    if len(item) > 1 and (light or not first):
        has_object = item.words[1] in lex.DETERMINERS or item[1:2].is_name
        if (form is Form.ING and (has_object or base in lex.VERBS)) or (
            form is Form.BASE
            and (
                (has_object and item.first not in lex.DETERMINERS and not item[:2].is_name)
                or (base in _ACHIEVING and not first)
            )
        ):
            return base, item[1:]
    return "" if light else shared, item


def _wording(clause: Clause, whole: Phrase, item: Phrase, action: str) -> dict[str, str]:
    """One of several coordinated tasks as a sentence, in words that hold none of the others."""
    before, _, after = clause.text.partition(whole.text)
    if clause.by_speaker and action and lex.verb(item.first)[0] == action == action:
        if clause.verb != action and clause.verb not in lex.FINISHING:
            before = before.rstrip().rpartition(" ")[0] + " "
    if not clause.by_speaker and not item.last.endswith("s"):
        for plural, singular in {
            " are ": " is ",
            " were ": " was ",
            " have ": " has ",
            " need ": " needs ",
        }.items():
            after = after.replace(plural, singular, 1)
    after = after.replace(" both ", " ").replace(" all ", " ")
    return {"text": before + item.text.removeprefix("Both ") + after, "quote": item.text}


def _prerequisites(clause: Clause) -> tuple[str, ...]:
    for part in (clause.lead, clause.predicate):
        if awaited := bare(part.cut(_WAITS_FOR)[2]):
            return tuple(item.text for item in _thing(awaited).split(", and|,|and"))
    return ()


def _dependants(clause: Clause, found: list[Statement]) -> list[Statement]:
    """In "I need to do A before B", B waits for A."""
    later = bare(clause.predicate.cut("before")[2] or clause.lead.cut("before")[2])
    if not later or any(task.due for task in found):
        return []
    own = parse(later)
    return [
        replace(
            found[0],
            text=clause.text,
            quote=clause.whole.text,
            value=_thing(later).text,
            action=own.verb if own.by_speaker and own.verb not in ("start", "begin") else "",
            footing=Footing.PROJECT if own.by_speaker and own.rest else Footing.RECORD,
            depends_on=tuple(task.value for task in found),
        )
    ]


def _thing(phrase: Phrase) -> Phrase:
    """What "the hall is booked" or "we book the hall" is about."""
    inner = parse(phrase)
    if inner.subject.last in lex.SPEAKER:
        return inner.rest
    return (inner.subject if inner.verb and inner.subject else phrase).before(
        rf"to be|being|{either('first')}"
    )
