"""How a new statement bears on an existing record: it repeats it, replaces it, or clashes with it.

Only the same subject, attribute and scope supersedes. Where the evidence that two things exclude
each other is weak, neither is dropped: they clash, and the agent is shown an open conflict.
"""

from __future__ import annotations

from enum import Enum, IntEnum, auto

from memwell.policy.claims import lexicon as lex
from memwell.policy.claims.claim import Statement
from memwell.policy.claims.cues import NOUN_END
from memwell.policy.claims.phrase import Phrase
from memwell.policy.consolidation.projects import GENERIC
from memwell.policy.consolidation.topic import Keys, Topic, key_list, keys, value_keys
from memwell.records import Category, Record, TaskState

_CHOICES = frozenset({Category.PREFERENCE, Category.DECISION})
_PERSONAL = _CHOICES | {Category.FACT, Category.CONSTRAINT}
_HEDGED = 0.5
_TELLING = keys(
    "give send provide write share tell show include add put answer reply respond keep make sure"
)
_PARTS = keys("work part piece bit feature module flow step task job side rest setup")
_PROCESS_ENDINGS = ("ation", "ing", "ment")


class Relation(Enum):
    """What a statement does to a record."""

    REPEATS = auto()
    REPLACES = auto()
    CLASHES = auto()


class Evidence(IntEnum):
    """How sure it is that two values answer the same question."""

    NONE = 0
    WEAK = 1
    STRONG = 2


def relate(record: Record, draft: Record, statement: Statement) -> Relation | None:
    """How `draft`, made from `statement`, bears on a record. Tasks are matched by `task_fit`."""
    old, new = Topic.of(record), Topic.of(draft)
    if old.subject != new.subject or record.project != draft.project:
        return None
    if old.category in _PERSONAL and new.category in _PERSONAL:
        relation = _personal(old, new, statement)
        unsure = draft.confidence <= _HEDGED < record.confidence
        return Relation.CLASHES if relation is Relation.REPLACES and unsure else relation
    if old.category is not new.category:
        return None
    if new.category is Category.INSTRUCTION:
        return _instructions(old, new, statement) if record.kind is draft.kind else None
    own = keys(draft.project or "") | GENERIC if new.category is Category.DEADLINE else frozenset()
    same = old.value - own == new.value - own
    if record.due == draft.due and (same or new.value < old.value):
        return Relation.REPLACES if old.negated != new.negated else Relation.REPEATS
    moved = statement.change and bool(new.value) and new.value <= old.value
    return Relation.REPLACES if moved or (same and new.category is Category.DEADLINE) else None


def _personal(old: Topic, new: Topic, statement: Statement) -> Relation | None:
    old_role, new_role = old.role - GENERIC, new.role - GENERIC
    nested = old_role <= new_role or new_role <= old_role
    if old.negated == new.negated and old.value == new.value and old.value:
        alike = old.category is new.category and (
            old.category is not Category.FACT or old.attribute == new.attribute
        )
        if old.category is Category.FACT and old.action != new.action and not old.attribute:
            return None
        return Relation.REPEATS if alike and nested else None
    if old.negated != new.negated:
        return _reversal(old, new, statement) if new_role <= old_role else None
    if new.negated:
        return None
    given_up = value_keys(statement.replaces)
    if (
        given_up
        and given_up == old.value
        and nested
        and (old.category in _CHOICES or old.action == "use")
    ):
        return Relation.REPLACES
    if old.category not in _CHOICES or new.category not in _CHOICES:
        single = old.category is new.category and old.attribute and old.attribute == new.attribute
        return Relation.REPLACES if single else None
    if not (new.exclusive and (old.exclusive or statement.change)) or old.value & new.value in (
        old.value,
        new.value,
    ):
        return None
    evidence = rivalry(old, new)
    if old.purpose - GENERIC != new.purpose - GENERIC and not _names_family(old, new):
        # "Python for scripts" and "R for statistics" both hold.
        unspecific = not (old.purpose and new.purpose) and (
            (statement.change and not new.purpose) or new.category is Category.DECISION
        )
        return Relation.REPLACES if evidence is Evidence.STRONG and unspecific else None
    if evidence is Evidence.STRONG or (evidence and statement.change):
        return Relation.REPLACES
    return Relation.CLASHES if evidence and new.category is Category.PREFERENCE else None


def _reversal(old: Topic, new: Topic, statement: Statement) -> Relation | None:
    """The same thing, with the opposite sign."""
    retracts = statement.change and new.negated and new.value <= old.value | old.attribute
    if not new.value or not (old.value == new.value or retracts):
        return None
    if old.category is Category.FACT:
        # "I don't like Porto" does not undo "I live in Porto".
        ends = statement.action in ("quit", "stop", "leave", "sell", "give")
        undone = ends or (old.attribute, old.action) == (new.attribute, new.action)
        return Relation.REPLACES if undone or new.category is Category.CONSTRAINT else None
    if old.category is Category.CONSTRAINT and not (
        statement.change or new.category is Category.FACT
    ):
        return Relation.CLASHES  # a constraint is not lifted in passing
    if new.category is Category.FACT and (
        new.attribute or not (statement.change or old.category is Category.CONSTRAINT)
    ):
        return None
    return Relation.REPLACES


def rivalry(one: Topic, other: Topic) -> Evidence:
    """Whether two different values are answers to the same question."""
    families = [(a, b) for a in one.options for b in other.options if a.family == b.family]
    if one.attribute and other.attribute:
        if one.attribute <= other.attribute or other.attribute <= one.attribute:
            return Evidence.STRONG
        if not families or not all(t.attribute & families[0][0].family for t in (one, other)):
            return Evidence.NONE
    for a, b in families:
        # "Dark chocolate" and "light mode" do not compete.
        beside = [t.value - keys(o.name) - o.family for t, o in ((one, a), (other, b))]
        if a.name != b.name and (a.proper or beside[0] <= beside[1] or beside[1] <= beside[0]):
            return Evidence.STRONG
    for named, bare in ((one, other), (other, one)):
        kinds = bare.role.union(key_list(bare.wording)[-1:], *(o.family for o in bare.options))
        if named.attribute and named.attribute <= kinds:
            return Evidence.STRONG
    if one.options and other.options and not families:
        return Evidence.NONE
    if one.purpose and one.purpose == other.purpose and _is_name(one) == _is_name(other):
        return (
            Evidence.STRONG
            if one.category is other.category is Category.PREFERENCE
            else Evidence.WEAK
        )
    same_head = (
        _head(one.wording) == _head(other.wording) and min(len(one.value), len(other.value)) > 1
    )
    return Evidence.WEAK if same_head else Evidence.NONE


def departs(decision: Record, preference: Record, project: Keys) -> Evidence:
    """Whether a project's decision goes against a general preference. `project` describes it."""
    chosen, usual = Topic.of(decision), Topic.of(preference)
    if chosen.subject != usual.subject or chosen.negated:
        return Evidence.NONE
    if usual.negated:
        return Evidence.STRONG if usual.value == chosen.value and not usual.role else Evidence.NONE
    if not usual.exclusive or usual.value <= chosen.value or chosen.value <= usual.value:
        return Evidence.NONE
    if usual.value == value_keys(decision.details.get("replaces", "")):
        return Evidence.STRONG
    occasions = preference.details.get("purpose", "").endswith("s")  # "for automation projects"
    limit = usual.purpose - GENERIC
    elsewhere = occasions or (chosen.purpose and not chosen.purpose & limit)
    if (
        limit
        and elsewhere
        and not limit & (project | chosen.purpose)
        and not _names_family(usual, chosen)
    ):
        return Evidence.NONE
    return rivalry(usual, chosen)


def may_depart(decision: Record, preference: Record) -> bool:
    """Whether a bare, unknown name may fill the role that a preference gives another unknown name."""
    chosen, usual = Topic.of(decision), Topic.of(preference)
    unknown = all(_is_name(t) and not t.options and not t.negated for t in (chosen, usual))
    return (
        unknown
        and bool(usual.attribute)
        and not chosen.role
        and chosen.value != usual.value
        and chosen.subject == usual.subject
    )


def _names_family(one: Topic, other: Topic) -> bool:
    """Whether the purposes only say what the options are, as in "Premiere for editing"."""
    family = frozenset().union(*(option.family for option in one.options + other.options))
    return (one.purpose | other.purpose) - GENERIC <= family | one.attribute | other.attribute


def _is_name(topic: Topic) -> bool:
    return Phrase(topic.wording).is_name


def _head(wording: str) -> tuple[str, ...]:
    return key_list(_core(wording).text)[-1:]


def _core(wording: str) -> Phrase:
    phrase = Phrase(wording)
    return phrase[: 1 + len(phrase[1:].before(NOUN_END))]


def _instructions(old: Topic, new: Topic, statement: Statement) -> Relation | None:
    before, after = old.value - _TELLING, new.value - _TELLING
    if old.attribute and old.attribute == new.attribute:
        return Relation.REPEATS if before == after else Relation.REPLACES
    if old.negated != new.negated:
        undone = before == after or (statement.change and after and after <= before)
        return Relation.REPLACES if undone and new.purpose <= old.purpose else None
    if old.purpose != new.purpose:
        return None
    if before == after or (statement.change and after and after <= before):
        if _schedule(old.action) == _schedule(new.action):
            return Relation.REPEATS
        return Relation.REPLACES if new.exclusive else None
    for a in old.options:
        for b in new.options:
            alike = before - keys(a.name) == after - keys(b.name)
            if a.family == b.family and alike and not new.negated:
                return Relation.REPLACES
    return None


def _schedule(wording: str) -> Keys:
    """ "Weekly", "every week" and "once a week" are one schedule."""
    return keys(wording.replace("daily", "day").replace("ly", "")) - keys("every once per single")


def task_fit(task: Record, draft: Record) -> int:
    """How well a statement's words fit a task, from 0 (another task) to 3 (the same words)."""
    old, new = Topic.of(task), Topic.of(draft)
    if old.subject != new.subject:
        return 0
    project = keys(task.project or "") | GENERIC
    known, said = (t.value - project - _PARTS or t.value for t in (old, new))
    known_all, said_all = known | keys(old.action), said | keys(new.action)
    if not said or not (
        _same_action(old.action, new.action, draft.state)
        or keys(new.action) <= known
        or keys(old.action) & said
    ):
        return 0
    if known == said or known_all == said_all:
        return 3
    if draft.state is TaskState.PENDING and new.action and not draft.details.get("depends_on"):
        return 0  # "call Sam" is a new task beside "call Sam's lawyer"
    if _within(said, known_all) and _meets(said, keys(_core(old.wording).text) | keys(old.action)):
        return 2
    head = frozenset(key_list(_core(new.wording).text)) - _PARTS - project
    head = frozenset([key for key in key_list(new.wording) if key in head][-1:])
    process = keys(" ".join(w for w in old.wording.split() if w.endswith(_PROCESS_ENDINGS)))
    essential = known - process or known
    return int(_within(essential, said_all) and _within(head, known_all))


def _same_action(known: str, said: str, state: TaskState | None) -> bool:
    if not said or keys(known) == keys(said):
        return True
    if known:
        return any({known, said} <= group for group in lex.ACHIEVING)
    if state is TaskState.PENDING:
        return said in lex.MAKING
    return said in lex.CONCLUDING


def _meets(some: Keys, others: Keys) -> bool:
    return any(_within(frozenset([key]), others) for key in some)


def _within(some: Keys, others: Keys) -> bool:
    """Whether each key is among the others, if only as a clipping: "auth", "docs"."""
    return all(
        key in others
        or any(
            (
                len(key) >= 3
                and key.isalpha()
                and len(other) > len(key) + 2
                and other.startswith(key)
            )
            or (
                len(other) >= 4
                and other.isalpha()
                and len(key) > len(other) + 2
                and key.startswith(other)
            )
            for other in others
        )
        for key in some
    )
