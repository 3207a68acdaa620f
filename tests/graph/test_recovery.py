"""A worker is killed while one of two parallel tool calls has finished."""

import operator
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Annotated, TypedDict

import psycopg
import pytest
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langgraph.graph import StateGraph
from psycopg import sql

from memwell import Memory, StorageError
from tests.support import agents
from tests.support.agents import as_, say
from tests.support.models import ScriptedModel, calls

CONFIG = as_("ada", "one")


def make_tools(log, before_charging=lambda: None):
    def note(name):
        with Path(log).open("a") as file:
            file.write(name + "\n")

    @tool
    def reserve() -> str:
        """Reserves a room."""
        note("reserve")
        return "room 214 reserved"

    @tool
    def charge() -> str:
        """Charges the card."""
        before_charging()
        note("charge")
        return "charged"

    return [reserve, charge]


def crash(url, schema, log, way):
    memory = Memory(url, schema=schema)

    def die_once_the_other_is_saved():
        while not memory.checkpointer.finished_tool_results(CONFIG, ["a"]):
            time.sleep(0.02)
        os.kill(os.getpid(), signal.SIGKILL)

    model = ScriptedModel(replies=[calls(("a", "reserve", {}), ("b", "charge", {}))])
    agent = getattr(agents, way)(memory, model, make_tools(log, die_once_the_other_is_saved))
    agent.invoke({"messages": "I'm planning a retreat. Book it."}, CONFIG, durability="sync")


@pytest.fixture
def way():
    return agents.with_middleware


@pytest.fixture
def log(url, schema, tmp_path, way):
    path = tmp_path / "calls"
    code = "import sys; from tests.graph.test_recovery import crash; crash(*sys.argv[1:])"
    root = Path(__file__).parents[2]
    done = subprocess.run(
        [sys.executable, "-c", code, url, schema, path, way.__name__], cwd=root, check=False
    )
    assert done.returncode == -signal.SIGKILL
    return path


def test_a_killed_run_resumes_and_repeats_no_finished_call(memory, log):
    (thread,) = memory.user("ada").threads()
    assert thread.status == "crashed"
    brief = memory.user("ada").resume()
    assert brief.thread_id == "one" and "charge" in str(brief.verify)
    assert "reserve" not in str(brief.verify) and "room 214" in brief.text
    model = ScriptedModel()
    agent = agents.with_middleware(memory, model, make_tools(log))
    say(agent, "Let's continue.", as_("ada", "two"))
    assert "Verify first" in model.last_prompt and "charge" in model.last_prompt
    assert agent.invoke(None, CONFIG)["messages"][-1].text == "Noted."
    assert log.read_text().split() == ["reserve", "charge"]


@pytest.mark.parametrize("way", [agents.with_middleware, agents.with_nodes])
def test_a_new_message_keeps_the_finished_result_and_closes_the_other_call(memory, log, way):
    model = ScriptedModel()
    state = say(way(memory, model, make_tools(log)), "Are you there?", CONFIG)
    assert [m.type for m in state["messages"]] == ["human", "ai", "tool", "tool", "human", "ai"]
    for messages in (state["messages"], model.prompts[-1]):
        results = {m.tool_call_id: m.text for m in messages if m.type == "tool"}
        assert results["a"] == "room 214 reserved" and "unknown" in results["b"].lower()
    assert log.read_text().split() == ["reserve"]


def test_the_wrapper_shows_the_finished_result_too(memory, log):
    model = ScriptedModel()
    say(agents.with_wrapper(memory, model, make_tools(log)), "Are you there?", CONFIG)
    assert next(m.text for m in model.prompts[-1] if m.type == "tool") == "room 214 reserved"


def test_a_state_that_only_appends_is_repaired_in_the_view_alone(memory):
    class State(TypedDict):
        messages: Annotated[list, operator.add]

    model, builder = ScriptedModel(), StateGraph(State)
    builder.add_node("model", lambda state: {"messages": [model.invoke(memory.prompt(state))]})
    memory.add_nodes(builder)
    cut_short = [HumanMessage("Book it."), calls(("a", "reserve", {})), HumanMessage("Hello?")]
    state = say(memory.attach(builder), cut_short, CONFIG)
    assert [m.type for m in state["messages"]] == ["human", "ai", "human", "ai"]
    assert "unknown" in model.last_prompt


def test_a_failed_write_is_never_reported_as_saved(memory, url, schema):
    model = ScriptedModel()
    agent = agents.with_middleware(memory, model)
    say(agent, "Payment integration is still pending.", CONFIG)
    with psycopg.connect(url) as conn:
        refuse = sql.SQL("ALTER TABLE {} ADD CHECK (false) NOT VALID")
        conn.execute(refuse.format(sql.Identifier(schema, "records")))
    with pytest.raises(StorageError):
        say(agent, "Payment integration is done.", CONFIG)
    assert len(model.prompts) == 1
    assert [record.state for record in memory.user("ada").records()] == ["pending"]
