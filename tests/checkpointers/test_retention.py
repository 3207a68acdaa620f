"""Pruning frees space and keeps what a thread needs."""

from datetime import timedelta
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import RemoveMessage
from langgraph.channels import DeltaChannel
from langgraph.graph import MessagesState
from langgraph.types import Command

from memwell.checkpointers.retention import Freed
from memwell.db import EVERYONE
from memwell.errors import InputError
from tests.checkpointers.graphs import (
    STATES,
    ask,
    chain,
    chat,
    config,
    count,
    each_state,
    extend,
    say,
    texts,
)
from tests.support.postgres import tables_holding


def states(graph):
    return [snapshot.values for snapshot in graph.get_state_history(config())]


@pytest.mark.parametrize("turns", [12, pytest.param(200, marks=pytest.mark.slow)])
def test_pruned_thread_on_a_delta_channel_resumes_with_the_same_state(open_saver, db, turns):
    graph = chat(open_saver(), STATES["delta"])
    for turn in range(turns):
        say(graph, f"turn {turn}")
    before = texts(graph)

    open_saver().prune(["t"])

    resumed = chat(open_saver(), STATES["delta"])
    assert len(states(resumed)) == 1
    assert count(db, "checkpoints") <= 12  # back to the last snapshot
    assert [m.text for m in say(resumed, "more")["messages"]][:-2] == before


def test_every_kept_checkpoint_keeps_all_its_delta_channels(saver):
    class State(TypedDict):
        often: Annotated[list, DeltaChannel(extend, snapshot_frequency=2)]
        seldom: Annotated[list, DeltaChannel(extend, snapshot_frequency=5)]

    graph = chain(saver, State, lambda state: {"seldom": [len(state["often"])]})
    for turn in range(9):
        graph.invoke({"often": [turn]}, config())
    before = states(graph)

    for keep in (8, 3, 1):
        saver.retain(keep_last=keep)
        assert states(graph) == before[:keep]


def test_deleting_a_run_keeps_the_state_of_later_runs(saver):
    graph = chat(saver, STATES["delta"])
    for run in "abc":
        say(graph, run, {**config(), "metadata": {"run_id": run}})
    before = texts(graph)

    saver.delete_for_runs(["b"])

    assert {each.metadata["run_id"] for each in saver.list(config())} == {"a", "c"}
    assert texts(graph) == before


@pytest.mark.parametrize("state", ["list", "transcript"])
def test_retention_removes_what_only_dropped_checkpoints_held(saver, url, schema, state):
    graph = chat(saver, STATES[state])
    first = say(graph, "removed message")["messages"][0]
    graph.update_state(config(), {"messages": [RemoveMessage(id=first.id)]})
    assert tables_holding(url, schema, "removed message")

    assert saver.retain(keep_last=1) == Freed(checkpoints=3)

    assert not tables_holding(url, schema, "removed message")
    assert texts(graph) == ["reply 1"]


def test_retention_by_age_keeps_the_newest_until_the_thread_is_idle(saver, db, clock):
    graph, month = chat(saver), timedelta(days=30)
    say(graph, "old", config("idle"))
    say(graph, "old")
    clock.advance(days=40)
    say(graph, "new")

    assert saver.retain(max_age=month) == Freed(checkpoints=5)
    assert (len(states(graph)), len(texts(graph, config("idle")))) == (3, 2)
    assert saver.retain(max_idle=month) == Freed(threads=1)
    assert (len(texts(graph)), texts(graph, config("idle"))) == (4, [])


def test_damaged_thread_does_not_stop_retention_of_the_others(saver, db):
    say(chat(saver), "hello", config("damaged"))
    db.fetch(EVERYONE, "UPDATE checkpoints SET body = 'x'")
    say(chat(saver), "hello")

    assert saver.retain(keep_last=1) == Freed(checkpoints=2, skipped=1)


def test_retention_drops_finished_subgraphs_and_keeps_a_waiting_one(saver, db):
    graph = chat(saver, MessagesState, chat(None, MessagesState, ask))
    for _ in range(2):
        say(graph, "hello")
        graph.invoke(Command(resume="yes"), config())
    say(graph, "hello")

    saver.retain(keep_last=1)

    assert count(db, "checkpoints") == 2
    assert graph.invoke(Command(resume="no"), config())["messages"][-1].text == "you said no"


@each_state
def test_copy_is_whole_and_independent(open_saver, state):
    saver = open_saver(key=b"k" * 32)
    graph = chat(saver, state)
    for turn in range(5):
        say(graph, f"turn {turn}", config("source", "ada"))
    before = texts(graph, config("source"))

    saver.copy_thread("source", "t")
    with pytest.raises(InputError, match="exists"):
        saver.copy_thread("source", "t")
    saver.delete_thread("source")

    assert [m.text for m in say(graph, "more", config(user="ada"))["messages"]][:-2] == before
    assert [thread.thread_id for thread in saver.threads("ada")] == ["t"]
