"""Decides what each statement does to an owner's records, and makes the change."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import timedelta

from memwell.policy.claims.claim import Footing, Statement
from memwell.policy.consolidation import conflicts
from memwell.policy.consolidation.catalog import Catalog
from memwell.policy.consolidation.drafts import draft, next_version, repeated, said_at
from memwell.policy.consolidation.placement import Placed, place
from memwell.policy.consolidation.projects import new_name
from memwell.policy.consolidation.relate import Relation, relate, task_fit
from memwell.policy.consolidation.topic import Topic, keys, value_keys
from memwell.records import Action, Category, Decision, Kind, Record, Said, TaskState

_JUST_NOW = timedelta(hours=1)  # how long "that's done" can refer to the task last spoken of
_ENDED = (TaskState.DONE, TaskState.CANCELLED)


class Consolidator:
    """Works on `records` through `save`, which stores a record and returns it as stored."""

    def __init__(self, records: Mapping[str, Record], save: Callable[[Record], Record]) -> None:
        self._catalog = Catalog(records, save)

    def admit(self, statement: Statement, said: Said) -> list[Decision]:
        """Admit a statement, or else the other readings of its clause."""
        if decision := self._decide(place(statement, said, self._catalog.projects), said):
            return [replace(decision, text=statement.quote)]
        others = [decision for other in statement.otherwise for decision in self.admit(other, said)]
        return others or [Decision(Action.IGNORE, "nothing lasting", text=statement.quote)]

    def _decide(self, placed: Placed, said: Said) -> Decision | None:
        statement = placed.statement
        if statement.confines:
            return self._confine(statement, said)
        if statement.category is Category.TASK:
            return self._task(placed, said)
        if statement.footing is Footing.PROJECT and not statement.project:
            return None
        if statement.category is Category.PROJECT:
            return self._project(statement, said)
        return self._general(statement, said)

    def _draft(self, statement: Statement, said: Said) -> Record:
        return draft(statement, said, self._catalog.next_order())

    def _general(self, statement: Statement, said: Said) -> Decision | None:
        new = self._draft(statement, said)
        near = self._catalog.near(
            [*new.details["handles"], *value_keys(statement.replaces)], said.at
        )
        found: dict[Relation | None, list[Record]] = {
            relation: [] for relation in (*Relation, None)
        }
        for record in near:
            found[relate(record, new, statement)].append(record)
        same, replaced = found[Relation.REPEATS], found[Relation.REPLACES]
        if newer := [record for record in replaced if said_at(record) > said.at]:
            return self._as_history(new, newer[-1])
        if same:
            decision = self._merge(same[0], new)
        elif replaced:
            decision = self._update(replaced.pop(0), new, "replaces what was said before")
        elif statement.footing is Footing.RECORD:
            return None
        elif moved := self._change_of_decision(statement, said):
            return moved
        else:
            decision = self._store(new, statement.reason)
        for record in replaced:
            conflicts.settle(
                self._catalog, conflicts.retire(self._catalog, record, said.at), said.at
            )
        if same or decision.record is None:
            return decision
        for record in found[Relation.CLASHES]:
            conflicts.open_clash(self._catalog, record, decision.record)
        if conflicts.open_departures(self._catalog, decision.record):
            return replace(
                decision,
                reason=f"{decision.reason}; it departs from a general preference, which stays, so a conflict is open",
            )
        if found[Relation.CLASHES]:
            return replace(
                decision,
                reason=f"{decision.reason}; it clashes with a record, so a conflict is open",
            )
        return decision

    def _change_of_decision(self, statement: Statement, said: Said) -> Decision | None:
        """ "I've switched to X", with no project in sight, changes the last project's choice."""
        latest = self._catalog.projects.latest()
        if (
            statement.category is Category.DECISION
            and statement.change
            and not statement.project
            and latest
        ):
            return self._general(replace(statement, project=latest, footing=Footing.RECORD), said)
        return None

    def _store(self, new: Record, reason: str) -> Decision:
        record = self._catalog.save(new)
        if record.id != new.id:
            return Decision(Action.MERGE, "already known", record)
        temporary = record.kind in (Kind.WORKING, Kind.SHORT_TERM)
        return Decision(Action.SESSION if temporary else Action.STORE, reason, record)

    def _merge(self, record: Record, new: Record) -> Decision:
        merged = repeated(record, new)
        known, said = Topic.of(record), Topic.of(new)
        if said.role > known.role and record.category is not Category.PROJECT:
            merged = next_version(record, new)  # the fuller wording
        merged = self._catalog.save(merged)
        if new.source.quote not in {source.quote for source in record.sources}:
            conflicts.settle(self._catalog, merged, said_at(new), reaffirmed=True)
        return Decision(Action.MERGE, "already known", merged)

    def _update(self, record: Record, new: Record, reason: str) -> Decision:
        if said_at(record) > said_at(new):
            return self._as_history(new, record)
        saved = self._catalog.save(next_version(record, new))
        conflicts.settle(self._catalog, saved, said_at(new))
        return Decision(Action.UPDATE, reason, saved)

    def _as_history(self, new: Record, newer: Record) -> Decision:
        """Keep an imported statement that something newer has replaced, for `as_of`."""
        until = max(newer.valid_from or newer.created_at, new.created_at)
        past = replace(new, details={**new.details, "identity": new.id})
        record = conflicts.retire(self._catalog, self._catalog.save(past), until)
        return Decision(Action.STORE, "kept as history: something newer replaces it", record)

    def _confine(self, statement: Statement, said: Said) -> Decision | None:
        """ "That's only for this project" answers the question that a departure raised."""
        for conflict in self._catalog.of_category(Category.CONFLICT, said.at):
            decision, general = map(self._catalog.get, conflict.derived_from[:2])
            if (
                decision
                and general
                and decision.project
                and not general.project
                and statement.project in (None, decision.project)
            ):
                conflicts.retire(self._catalog, conflict, said.at)
                return Decision(
                    Action.UPDATE, "settles a conflict: the general preference stands", general
                )
        return None

    def _project(self, statement: Statement, said: Said) -> Decision | None:
        new = self._draft(statement, said)
        record = self._catalog.projects.record(statement.project or "")
        if record is None:
            return None if statement.attribute else self._store(new, statement.reason)
        again = repeated(record, new)
        if statement.attribute:
            aliases = [*record.details.get("aliases", ()), statement.value]
            named = replace(
                again,
                text=f"{record.text}. {new.text}",
                valid_from=said.at,
                details={**again.details, "aliases": aliases},
            )
            known = keys(statement.value) <= self._catalog.projects.name_keys(record.project or "")
            return (
                self._merge(record, new)
                if known
                else Decision(Action.UPDATE, statement.reason, self._catalog.save(named))
            )
        if statement.state == record.state:
            return self._merge(record, new)
        changed = replace(
            again,
            state=statement.state,
            valid_from=said.at,
            sources=new.sources,
            details={**again.details, "said_at": new.details["said_at"]},
        )
        return self._update(
            record, changed, f"the project is {statement.state or 'under way again'}"
        )

    def _task(self, placed: Placed, said: Said) -> Decision | None:
        statement = placed.statement
        new = self._draft(statement, said)
        task = self._known_task(new, said, sure=placed.sure)
        if task is None:
            if statement.state is TaskState.CANCELLED and (
                called_off := self._cancel_event(new, said)
            ):
                return called_off
            if statement.footing is Footing.RECORD or not keys(
                statement.value + " " + statement.action
            ):
                return None
            if not statement.project and statement.footing is Footing.PROJECT:
                return None
            if (
                not statement.project
                and statement.state is TaskState.IN_PROGRESS
                and statement.footing is Footing.NO_REQUEST
            ):
                name = new_name(statement.value)  # "I'm working on the annual report"
                return self._project(
                    replace(
                        statement,
                        category=Category.PROJECT,
                        project=name,
                        value=name,
                        state=None,
                        reason="a project",
                    ),
                    said,
                )
        awaited = self._prerequisites(statement, said, task)
        if task is None:
            details = {**new.details, "depends_on": awaited} if awaited else new.details
            return self._store(replace(new, details=details), statement.reason)
        return self._advance(task, new, awaited)

    def _advance(self, task: Record, new: Record, awaited: list[str]) -> Decision:
        waits = list(dict.fromkeys([*task.details.get("depends_on", ()), *awaited]))
        due = new.due or task.due
        dated_only = task.state is TaskState.IN_PROGRESS and new.state is TaskState.PENDING
        state = task.state if dated_only else new.state
        if (state, due, waits) == (task.state, task.due, list(task.details.get("depends_on", ()))):
            return Decision(Action.MERGE, "already known", self._catalog.save(repeated(task, new)))
        title = task.details.get("title", task.text)
        text = new.text if keys(new.details["value"]) else f"{title}: {new.text}"
        details = {**task.details, "said_at": new.details["said_at"], "order": new.details["order"]}
        details |= {"depends_on": waits} if waits else {}
        change = replace(
            new, text=text, project=task.project, state=state, due=due, details=details
        )
        return self._update(task, change, f"the task is now {str(state).replace('_', ' ')}")

    def _known_task(self, new: Record, said: Said, *, sure: bool) -> Record | None:
        """The one task that the words fit best. Where two fit as well, there is none."""
        if not keys(new.details["value"]):
            last = self._catalog.near([f"#{category}" for category in Category], said.at)[:1]
            fresh = [
                r
                for r in last
                if r.is_open
                and said.at - said_at(r) < _JUST_NOW
                and r.sources[-1].thread_id == said.thread_id
            ]
            return (
                fresh[0]
                if fresh and not new.details.get("action") and new.state in _ENDED
                else None
            )
        fits = [
            ((fit, record.project == new.project, record.is_open), record)
            for record in self._catalog.near(new.details["handles"], said.at)
            if record.category is Category.TASK
            and (not sure or None in (record.project, new.project) or record.project == new.project)
            and (fit := task_fit(record, new))
        ]
        best = max((rank for rank, _ in fits), default=None)
        found = [record for rank, record in fits if rank == best]
        return found[0] if len(found) == 1 or (found and best and best[0] == 3) else None

    def _prerequisites(self, statement: Statement, said: Said, task: Record | None) -> list[str]:
        """The ids of the tasks that this one waits for. One that is not known yet is added."""
        ids = []
        for phrase in statement.depends_on:
            wanted = Statement(
                quote=phrase,
                text=f"{phrase} is pending",
                category=Category.TASK,
                value=phrase,
                state=TaskState.PENDING,
                project=task.project if task else statement.project,
                confidence=0.7,
                reason="",
            )
            new = self._draft(wanted, said)
            if keys(phrase):
                known = self._known_task(new, said, sure=True)
                ids.append((known or self._catalog.save(new)).id)
        return [id_ for id_ in ids if not task or id_ != task.id]

    def _cancel_event(self, new: Record, said: Said) -> Decision | None:
        what = Topic.of(new)
        for event in self._catalog.near(new.details["handles"], said.at):
            known = Topic.of(event)
            if (
                event.category is Category.EVENT
                and what.value
                and what.value <= known.value
                and known.subject == what.subject
            ):
                ended = conflicts.retire(self._catalog, repeated(event, new), said.at)
                return Decision(Action.UPDATE, "the event is cancelled", ended)
        return None
