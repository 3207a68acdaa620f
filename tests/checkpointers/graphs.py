"""Small graphs and ways to look at the tables, shared by the checkpointer's tests."""

from typing import Annotated, Any, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.channels import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from psycopg import sql

from memwell.db import EVERYONE

TABLES = ("checkpoints", "checkpoint_writes", "checkpoint_items", "checkpoint_transcripts")


def extend(values, writes):
    return [*values, *(value for write in writes for value in write)]


class DeltaState(TypedDict):
    messages: Annotated[list, DeltaChannel(extend, snapshot_frequency=7)]


class TranscriptState(TypedDict):
    messages: Annotated[list, TranscriptChannel]


class AnyState(TypedDict, total=False):
    value: Any
    other: Any


STATES = {"list": MessagesState, "delta": DeltaState, "transcript": TranscriptState}


def cases(name, values, quick):
    """Parametrizes a test by the dictionary `values`; only those named in `quick` are not slow."""
    return pytest.mark.parametrize(
        name,
        [
            pytest.param(value, id=key, marks=() if key in quick else pytest.mark.slow)
            for key, value in values.items()
        ],
    )


each_state = cases("state", STATES, quick=["list"])


def config(thread="t", user=None, **more):
    named = {"user_id": user} if user else {}
    return {"configurable": {"thread_id": thread, **named, **more}}


def chain(saver, state, *nodes):
    """The nodes, one after the other."""
    builder = StateGraph(state).add_sequence([(f"step{n}", node) for n, node in enumerate(nodes)])
    return builder.add_edge(START, "step0").compile(checkpointer=saver)


def reply(state):
    return {"messages": [AIMessage(f"reply {len(state['messages'])}")]}


def ask(state):
    return {"messages": [AIMessage(f"you said {interrupt('Go on?')}")]}


def chat(saver, state=MessagesState, *nodes):
    return chain(saver, state, *(nodes or [reply]))


def say(graph, text, where=None, **options):
    return graph.invoke({"messages": [HumanMessage(text)]}, where or config(), **options)


def texts(graph, where=None):
    return [m.text for m in graph.get_state(where or config()).values.get("messages", [])]


def count(db, table):
    query = sql.SQL("SELECT count(*) FROM {}").format(sql.Identifier(table))
    return db.fetch(EVERYONE, query)[0][0]


def counts(db):
    return {table: count(db, table) for table in TABLES}
