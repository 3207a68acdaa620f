"""Open conflicts: records of their own, which hold a question for the agent to ask."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime
from uuid import uuid4

from memwell.policy.consolidation.catalog import Catalog
from memwell.policy.consolidation.drafts import said_at
from memwell.policy.consolidation.relate import Evidence, departs, may_depart
from memwell.records import Category, Kind, Record, Status


def open_clash(catalog: Catalog, old: Record, new: Record) -> None:
    """Note that two records of one scope may not both be true."""
    text = f'Earlier: "{old.text}". Later: "{new.text}". Ask whether both hold, or which does.'
    _open(catalog, text, new, old, confidence=0.7)


def open_departures(catalog: Catalog, decision: Record) -> bool:
    """Note each general preference that a project's decision goes against. Says if one does."""
    if decision.category is not Category.DECISION or not decision.project:
        return False
    at, project = said_at(decision), catalog.projects.described(decision.project)
    near = catalog.near(decision.details["handles"], at) + catalog.of_category(
        Category.PREFERENCE, at
    )
    general = {r.id: r for r in near if r.category is Category.PREFERENCE and not r.project}
    found = {r.id: e for r in general.values() if (e := departs(decision, r, project))}
    guesses = [r.id for r in general.values() if may_depart(decision, r)]
    if not found and len(guesses) == 1:
        found = {guesses[0]: Evidence.WEAK}
    for id_, evidence in found.items():
        sure = evidence is Evidence.STRONG
        text = (
            f"For {decision.project} the user chose {decision.details['value']}, but in general: "
            f'"{general[id_].text}". '
            + ("" if sure else "These may concern different things. ")
            + "Ask whether the general preference has changed."
        )
        _open(catalog, text, decision, general[id_], confidence=0.9 if sure else 0.5)
    return bool(found)


def settle(catalog: Catalog, record: Record, at: datetime, *, reaffirmed: bool = False) -> None:
    """Close the conflicts about a record that has changed, or that the user stood by."""
    for conflict in catalog.near([record.id], at):
        others = [
            r for id_ in conflict.derived_from if id_ != record.id and (r := catalog.get(id_))
        ]
        # Repeating a project's decision says nothing about the general preference.
        unanswered = reaffirmed and any(record.project and not other.project for other in others)
        if unanswered or conflict.created_at > at:
            continue
        retire(catalog, conflict, at)
        for other in others:
            if (
                reaffirmed
                and other.project == record.project
                and other.category is not Category.CONSTRAINT
            ):
                retire(catalog, other, at)


def retire(catalog: Catalog, record: Record, at: datetime) -> Record:
    """End a record at `at`."""
    return catalog.save(replace(record, status=Status.SUPERSEDED, valid_to=at))


def _open(catalog: Catalog, text: str, new: Record, old: Record, confidence: float) -> None:
    at = max(said_at(new), said_at(old))
    catalog.save(
        Record(
            id=str(uuid4()),
            kind=Kind.EPISODIC,
            category=Category.CONFLICT,
            text=text,
            project=new.project,
            importance=0.8,
            confidence=confidence,
            derived_from=(new.id, old.id),
            created_at=at,
            details={"handles": [new.id, old.id], "order": catalog.next_order()},
        )
    )
