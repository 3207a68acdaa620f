"""Which project a statement belongs to, and what it is once that is known.

A project that the statement names comes first, then the one that the application or the thread is
about. Only a report on work under way reaches back to a project from another thread.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from memwell.policy.claims.claim import Footing, Statement
from memwell.policy.consolidation.projects import Projects, introduces, is_vague, new_name
from memwell.policy.consolidation.topic import keys
from memwell.records import Category, Said, TaskState

_RECENT_SECONDS = 24 * 3600
_WORK = (Category.TASK, Category.DEADLINE, Category.DECISION)


@dataclass(frozen=True, slots=True)
class Placed:
    """A statement with its `project` resolved. It is not `sure` if that was a guess."""

    statement: Statement
    sure: bool = True


def place(statement: Statement, said: Said, projects: Projects) -> Placed:
    """Resolve the statement's project."""
    name: str | None
    given = projects.given(said.project) if said.project else None
    at_hand = given or projects.of_thread(said.thread_id)
    if statement.category is Category.PROJECT and not statement.attribute:
        name = given or projects.find(statement.value, whole=True) or statement.value
        return Placed(replace(statement, project=name))
    if mentioned := _mentioned(statement, projects, at_hand):
        mention, name = mentioned
        if keys(mention) == keys(statement.purpose):
            statement = replace(statement, purpose="")
        if statement.category is Category.PREFERENCE:
            statement = replace(
                statement, category=Category.DECISION, reason="a project's decision"
            )
        return Placed(_about_whole(replace(statement, project=given or name), projects))
    if statement.footing is Footing.PROJECT:
        recent = projects.latest(said.at.timestamp() - _RECENT_SECONDS)
        name = None if statement.project else at_hand or recent
    elif statement.category in _WORK:
        name = at_hand or (projects.latest() if _continues_work(statement) else None)
    else:
        name = None
    if statement.category is Category.TASK and (
        whole := projects.find(statement.value, whole=True)
    ):
        name = whole if not given and projects.is_named_by(statement.value, whole) else name
    return Placed(_about_whole(replace(statement, project=name), projects), sure=name == at_hand)


def _mentioned(
    statement: Statement, projects: Projects, at_hand: str | None
) -> tuple[str, str] | None:
    """The phrase that names the statement's project, and that project."""
    personal = statement.category not in _WORK and statement.footing is not Footing.PROJECT
    mentions = [m for m in (statement.project, *statement.scopes) if m]
    if statement.category is Category.PREFERENCE and not statement.project:
        mentions = [
            m for m in mentions if keys(m) == keys(statement.purpose) and not m.endswith("s")
        ]
    elif statement.category is Category.FACT and personal and not statement.project:
        return None
    for mention in mentions:
        if is_vague(mention):
            if name := at_hand or projects.find(mention) or projects.latest():
                return mention, name
        elif name := projects.find(mention, whole=personal):
            return mention, name
    for mention in mentions:
        scoped = statement.category is Category.DECISION and keys(mention) == keys(
            statement.purpose
        )
        extracted = mention == statement.project and statement.footing is Footing.NOTHING
        alone = scoped and not at_hand and projects.latest() is None
        if extracted or alone or (introduces(mention) and statement.category is not Category.EVENT):
            return mention, new_name(mention)
    return None


def _continues_work(statement: Statement) -> bool:
    """Whether it presumes shared work, as "the deadline" does and "I must call Mum" does not."""
    if statement.category is Category.TASK:
        return not statement.action and not statement.value.lower().startswith("my ")
    if statement.category is Category.DECISION:
        first = statement.text.lower().replace("'", " ").split()[:3]
        return bool(statement.scopes) or "we" in first or "let" in first
    return True


def _about_whole(statement: Statement, projects: Projects) -> Statement:
    """A date or a state given for the project itself is its deadline, or its end."""
    name, category = statement.project, statement.category
    if not name or category not in (Category.TASK, Category.EVENT, Category.DEADLINE):
        return statement
    if not projects.is_named_by(statement.value, name):
        return statement
    if statement.due:
        return replace(
            statement,
            category=Category.DEADLINE,
            value="",
            action="",
            state=None,
            reason="a deadline",
        )
    if category is Category.TASK and not statement.action and projects.record(name):
        ended = statement.state in (TaskState.DONE, TaskState.CANCELLED)
        state = statement.state if ended else None
        return replace(statement, category=Category.PROJECT, state=state, value="")
    return statement
