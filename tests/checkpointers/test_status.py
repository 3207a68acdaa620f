"""Listing a user's threads, and finding what a crashed step had finished."""

from contextlib import suppress

import pytest
from langchain_core.messages import ToolMessage
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send, interrupt

from memwell.checkpointers.status import next_nodes
from memwell.db import EVERYONE
from tests.checkpointers.graphs import ask, chat, config, each_state, reply, say
from tests.support.models import calls


def fail(state):
    raise RuntimeError("the card was declined")


def test_threads_are_listed_by_last_activity_with_their_status(saver, clock):
    def ask_then_fail(state):
        interrupt("Sure?")
        fail(state)

    graphs = {
        "done": chat(saver),
        "waiting": chat(saver, MessagesState, reply, chat(None, MessagesState, ask)),
        "failed": chat(saver, MessagesState, fail),
        "answered": chat(saver, MessagesState, ask_then_fail),
    }
    for name, graph in graphs.items():
        clock.advance(hours=1)
        with suppress(RuntimeError):
            say(graph, "hello", config(name, "ada"))
    with pytest.raises(RuntimeError):
        graph.invoke(Command(resume="yes"), config("answered", "ada"))
    say(chat(saver), "hello", config("his", "bob"))

    threads = saver.threads("ada")

    assert [(thread.thread_id, thread.status, thread.next) for thread in threads] == [
        ("answered", "crashed", ("step0",)),
        ("failed", "crashed", ("step0",)),
        ("waiting", "interrupted", ("step1",)),
        ("done", "finished", ()),
    ]
    assert (threads[0].saved_at, threads[1].error) == (
        clock.now,
        "RuntimeError('the card was declined')",
    )
    assert saver.threads("ada", limit=1) == threads[:1]


def test_functional_workflow_has_a_status_too(saver):
    workflow = entrypoint(checkpointer=saver)(lambda _: interrupt("Sure?"))

    workflow.invoke(1, config(user="ada"))
    waiting = saver.threads("ada")[0].status
    workflow.invoke(Command(resume="yes"), config(user="ada"))

    assert (waiting, saver.threads("ada")[0].status) == ("interrupted", "finished")


def test_next_nodes_are_those_that_langgraph_would_run(saver):
    builder = StateGraph(MessagesState)
    for name in ("a", "b", "b2", "joined", "sent"):
        builder.add_node(name, lambda _: {})
    builder.add_node("deferred", lambda _: {}, defer=True)
    builder.add_edge(START, "a").add_edge(START, "b").add_edge("b", "b2").add_edge("a", "deferred")
    builder.add_edge(["a", "b2"], "joined").add_conditional_edges("b", lambda _: [Send("sent", {})])
    graph = builder.compile(checkpointer=saver)
    say(graph, "hello")

    for snapshot in graph.get_state_history(config()):
        values = saver.get(snapshot.config)["channel_values"]
        assert set(next_nodes(values)) == set(snapshot.next)


def test_damaged_thread_is_listed_as_such(open_saver, db):
    say(chat(open_saver()), "hello", config(user="ada"))
    db.fetch(EVERYONE, "UPDATE checkpoints SET body = 'x'")

    assert [thread.status for thread in open_saver().threads("ada")] == ["damaged"]


@each_state
def test_finished_call_of_a_crashed_step_is_found_after_new_input(open_saver, state):
    def tool(call):
        if call["id"] in failing:
            fail(call)
        return {"messages": [ToolMessage(f"result {len(failing)}", tool_call_id=call["id"])]}

    builder = StateGraph(state).add_node(tool).add_edge(START, "model")
    builder.add_node("model", lambda _: {"messages": [calls(("1", "pay", {}), ("2", "mail", {}))]})
    builder.add_conditional_edges(
        "model", lambda s: [Send("tool", c) for c in s["messages"][-1].tool_calls]
    )
    graph, where = (
        builder.compile(checkpointer=open_saver()),
        config(user="ada") | {"max_concurrency": 1},
    )
    failing = set()
    say(graph, "an earlier turn, with the same call ids", where)
    failing = {"2"}
    with pytest.raises(RuntimeError):
        say(graph, "pay and mail", where)
    saver = open_saver()

    assert [call["name"] for call in saver.threads("ada")[0].unanswered] == ["mail"]
    say(chat(saver, state), "hello?", where)
    assert [result.text for result in saver.finished_tool_results(where, ["1", "2"])] == [
        "result 1"
    ]
