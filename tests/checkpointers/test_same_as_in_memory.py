"""Random graphs and random histories give the same states as on `InMemorySaver`."""

import operator
import random
from typing import Annotated, Any, TypedDict

import pytest
from langchain_core.messages import AIMessage, BaseMessage, ChatMessage, HumanMessage, RemoveMessage
from langgraph.channels import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph, add_messages
from langgraph.types import Command, Overwrite, Send, interrupt

from tests.checkpointers.graphs import config, extend


def latest(_, new):
    return new


class State(TypedDict, total=False):
    messages: Annotated[list, add_messages]
    chat: Annotated[list, TranscriptChannel]
    log: Annotated[list, DeltaChannel(extend, snapshot_frequency=3)]
    numbers: Annotated[list, operator.add]
    note: Annotated[Any, latest]
    ticks: Annotated[int, operator.add]


class Note(TypedDict):
    note: Annotated[Any, latest]


def _ordinary_update(rng, name):
    messages = [
        AIMessage(name * rng.choice([1, 40]), id=f"{name}-{n}") for n in range(rng.randrange(6))
    ]
    choices = {
        "messages": messages + [ChatMessage(name, role="critic", id=name)] * (rng.random() < 0.2),
        "chat": [HumanMessage(name, id=rng.choice([name, name, "edited"]))],
        "log": [name * rng.choice([1, 30])],
        "numbers": [rng.random() for _ in range(rng.choice([1, 70]))],
        "note": rng.choice([None, 1, True, 1.0, name * 99, [], {"a": [name * 999], "b": {1, 2}}]),
    }
    return {key: value for key, value in choices.items() if rng.random() < 0.6} | {"ticks": 1}


def _node(seed, name, *, alone, edits):
    def node(state):
        tag = f"{name}@{state.get('ticks', 0)}"
        rng = random.Random(f"{seed}/{tag}")
        update, old = _ordinary_update(rng, tag), state.get("messages", [])
        if rng.random() < 0.12:
            update["note"] = interrupt(tag)
        if alone and old and edits and rng.random() < 0.5:
            # Equal under ==, so only an exact comparison sees the change.
            flag = old[0].additional_kwargs.get("flag")
            old[0].additional_kwargs["flag"] = 1 if flag is True else True
            rng.choice(old).content += "!"
        if alone and len(old) > 2 and rng.random() < 0.2:
            update["messages"] = [RemoveMessage(id=rng.choice(old).id)]
        if alone and rng.random() < 0.08:
            update["log"] = Overwrite([tag])
        return update

    return node


def build(seed, edits):
    """Three layers, each a node, parallel nodes, a fan-out by `Send`, or a subgraph."""
    rng, builder, before = random.Random(seed), StateGraph(State), START
    for layer in "abc":
        kind = rng.choice(["one", "one", "parallel", "send", "subgraph"])
        node = _node(seed, layer, alone=kind == "one", edits=edits)
        if kind == "subgraph":
            inner = StateGraph(State, output_schema=Note)
            inner.add_sequence(
                [(n, _node(seed, layer + n, alone=False, edits=False)) for n in "xy"]
            )
            node = inner.add_edge(START, "x").compile(checkpointer=rng.choice([None, True]))
        builder.add_node(layer, node).add_node(f"after_{layer}", lambda state: {"ticks": 1})
        builder.add_edge(layer, f"after_{layer}")
        if kind == "send":
            builder.add_conditional_edges(
                before,
                lambda s, to=layer: [Send(to, {**s, "ticks": s["ticks"] + n}) for n in (100, 200)],
            )
        else:
            builder.add_edge(before, layer)
        if kind == "parallel":
            builder.add_node(layer * 2, _node(seed, layer * 2, alone=False, edits=False))
            builder.add_edge(before, layer * 2).add_edge(layer * 2, f"after_{layer}")
        before = f"after_{layer}"
    return builder


def exact(value):
    """A form in which 1, 1.0 and True differ."""
    if isinstance(value, BaseMessage):
        return type(value), exact(value.model_dump())
    if isinstance(value, dict):
        return {key: exact(part) for key, part in value.items()}
    return [exact(part) for part in value] if isinstance(value, list) else repr(value)


def seen(snapshot):
    questions = [each.value for each in snapshot.interrupts]
    return exact(snapshot.values), snapshot.next, questions, snapshot.metadata["step"]


def act(graph, rng, step, durability):
    state, history = graph.get_state(config()), list(graph.get_state_history(config()))
    move = rng.choice(["say", "say", "update", "replay", "branch"]) if history else "say"
    message = {"messages": [HumanMessage(f"turn {step}", id=f"u{step}")], "ticks": 1}
    if state.interrupts and rng.random() < 0.7:
        answers = {each.id: f"answer {step}" for each in state.interrupts}
        graph.invoke(Command(resume=answers), config(), durability=durability)
    elif move == "say":
        graph.invoke(message, config(), durability=durability)
    elif move == "update":
        update = _ordinary_update(rng, f"update{step}")
        graph.update_state(rng.choice([state, *history[:6]]).config, update, as_node="after_a")
    else:
        past = rng.choice(history).config
        graph.invoke(None if move == "replay" else message, past, durability=durability)


@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 30))]
)
def test_random_history_gives_the_same_states(open_saver, seed):
    # An edit in place races a save that runs in the background, on any checkpointer.
    edits = seed % 3 != 2
    builder, rng = build(seed, edits), random.Random(seed)
    reference = builder.compile(checkpointer=InMemorySaver())
    workers = [
        builder.compile(checkpointer=open_saver(cache_bytes=n)) for n in (1 << 24, 1 << 24, 0)
    ]

    for step in range(7):
        durability = rng.choice(["sync", "exit"] if edits else ["sync", "exit", "async"])
        for graph in (reference, rng.choice(workers)):
            act(graph, random.Random(f"{seed}/{step}"), step, durability)
        assert seen(rng.choice(workers).get_state(config())) == seen(reference.get_state(config()))

    expected = [seen(each) for each in reference.get_state_history(config())]
    assert [seen(each) for each in workers[0].get_state_history(config())] == expected
