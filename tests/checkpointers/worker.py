"""A worker for tests to kill: `python -m tests.checkpointers.worker JOB URL SCHEMA`."""

import sys
import threading
from itertools import count

from langchain_core.messages import AIMessage
from langchain_core.tools import tool

from memwell.checkpointers import PostgresCheckpointer
from tests.checkpointers.graphs import STATES, chat, config, say
from tests.support.models import ScriptedModel, calls


def two_steps(saver, state):
    """Answers each input with "first" and then "second"."""
    nodes = [lambda _, text=text: {"messages": [AIMessage(text)]} for text in ("first", "second")]
    return chat(saver, state, *nodes)


def talk(saver, state, prefix):
    """Takes turns for ever, and prints each once it is acknowledged."""
    graph = two_steps(saver, STATES[state])
    for n in count():
        say(graph, f"{prefix}.{n}")
        print(f"{prefix}.{n}", flush=True)


def call_tools(saver):
    """Makes two tool calls at once, of which one never returns."""
    from langchain.agents import create_agent  # slow to import, and the other job is run often

    @tool
    def work(hang: bool) -> str:
        """Does the work."""
        if hang:
            threading.Event().wait()
        return "charged"

    both = calls(("quick", "work", {"hang": False}), ("slow", "work", {"hang": True}))
    agent = create_agent(ScriptedModel(replies=[both]), [work], checkpointer=saver)
    say(agent, "go", config(user="ada"))


if __name__ == "__main__":
    job, url, schema, *arguments = sys.argv[1:]
    {"talk": talk, "call_tools": call_tools}[job](
        PostgresCheckpointer(url, schema=schema), *arguments
    )
