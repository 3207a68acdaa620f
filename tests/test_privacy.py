"""No secret is stored and no user is crossed, through a whole agent."""

import asyncio
import logging
import os
import secrets

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool

from memwell import AccessDenied, Budget, Policy, Secrets
from tests.support.agents import WAYS, as_, say, with_middleware
from tests.support.models import HashEmbeddings, ScriptedModel, calls
from tests.support.postgres import tables_holding


def leak_everywhere(open_memory, word, **options):
    """Puts `word` in a message, a tool's argument, result and error, the config and the store."""
    embeddings, writer, seen = HashEmbeddings(), ScriptedModel(default=""), []
    memory = open_memory(embeddings=embeddings, model=writer, budget=Budget(window=4000), **options)

    @tool
    def deploy(note: str, fail: bool) -> str:
        """Deploys."""
        seen.append(note)
        memory.store.put(("deploys",), "last", {"note": note})
        if fail:
            raise RuntimeError(f"refused: {note}")
        return f"deployed with {note}"

    replies = [calls((f"c{fail}", "deploy", {"note": word, "fail": fail})) for fail in (0, 1)]
    agent = with_middleware(memory, ScriptedModel(replies=replies), [deploy])
    filler = [kind(f"And item {n}? " * 40) for n in range(15) for kind in (HumanMessage, AIMessage)]
    said = [
        HumanMessage(f"I always use {word} for deploys."),
        *filler,
        HumanMessage(f"用{word}部署"),
    ]
    with pytest.raises(RuntimeError):
        say(agent, said, as_("ada", "one", note=word))
    memory.user("ada").remember(f"The note is {word}")
    memory.user("ada").recall(f"what is {word}?")
    memory.flush()
    assert seen == [word, word]  # the running step sees the real value
    return str([embeddings.seen, writer.prompts])


def test_a_key_reaches_no_row_log_embedder_or_extractor(open_memory, url, schema, caplog):
    caplog.set_level(logging.DEBUG)
    key = "sk-proj-" + secrets.token_urlsafe(48)
    sent = leak_everywhere(open_memory, key)
    assert tables_holding(url, schema, key[8:30]) == set()
    assert key[8:30] not in sent + caplog.text


def test_control_with_scanning_off_the_same_check_finds_the_key(open_memory, url, schema):
    key = "sk-proj-" + secrets.token_urlsafe(48)
    sent = leak_everywhere(open_memory, key, policy=Policy(secrets=Secrets(enabled=False)))
    found = tables_holding(url, schema, key[8:30])
    assert {"checkpoint_items", "records", "passages", "store_items"} <= found
    assert key in sent


def test_with_a_key_no_content_and_no_name_is_readable(open_memory, url, schema):
    leak_everywhere(open_memory, "marzipan", key=os.urandom(32))
    for word in ("marzipan", "deploy", '"ada"', "item 3"):
        assert tables_holding(url, schema, word) == set()


def test_another_user_with_my_thread_id_is_denied_and_logged(memory, caplog):
    agent = with_middleware(memory, ScriptedModel())
    say(agent, "I live in Porto.", as_("ada", "one"))
    for attempt in (
        lambda: agent.get_state(as_("bob", "one")),
        lambda: memory.user("bob").observe("Hello", thread_id="one"),
        lambda: memory.user("bob").grant("eve", thread_id="one"),
    ):
        with pytest.raises(AccessDenied):
            attempt()
    assert [entry.event[:6] for entry in memory.user("ada").audit()] == ["denied"] * 3
    assert "denied" in caplog.text and "Porto" not in caplog.text


async def test_interleaved_writes_of_two_tenants_never_cross(memory):
    agent = with_middleware(memory, ScriptedModel())
    await asyncio.gather(
        *(
            agent.ainvoke(
                {"messages": f"I own a boat called {tenant}{n}."},
                as_("sam", f"{tenant}-{n}", tenant_id=tenant),
            )
            for n in range(8)
            for tenant in ("North", "South")
        )
    )
    for tenant, other in (("North", "South"), ("South", "North")):
        text = (await memory.user("sam", tenant=tenant).arecall("boat")).text
        assert all(f"{tenant}{n}" in text for n in range(8)) and other not in text


@pytest.mark.parametrize("way", WAYS)
def test_strict_mode_refuses_a_call_that_names_no_user(open_memory, way):
    memory = open_memory(policy=Policy(strict=True))
    graph = way(memory, ScriptedModel())
    say(graph, "I live in Porto.", as_("ada", "one"))
    assert memory.user("ada").forget(memory.user("ada").records()[0].id).verified
    with pytest.raises(AccessDenied):
        say(graph, "Hello", as_(None, "two"))
    with pytest.raises(AccessDenied):
        memory.wrap(ScriptedModel()).invoke("Hello")


def test_a_shared_thread_mixes_no_ones_memory_and_can_be_taken_back(memory, url, schema):
    agent = with_middleware(memory, ScriptedModel())
    ada, bob = memory.user("ada"), memory.user("bob")
    say(agent, "I live in Porto.", as_("ada", "one"))
    ada.grant("bob", thread_id="one")
    assert "Porto" in str(agent.get_state(as_("bob", "one")).values)
    with pytest.raises(AccessDenied):
        say(agent, "Hello", as_("bob", "one"))
    ada.grant("bob", thread_id="one", access="write")
    say(agent, "I live in Leeds.", as_("bob", "one"))
    say(agent, "Thanks.", as_("ada", "one"))
    assert [[r.text for r in user.records()] for user in (ada, bob)] == [
        ["I live in Porto"],
        ["I live in Leeds"],
    ]
    assert [(grant.user_id, grant.access) for grant in ada.grants()] == [("bob", "write")]
    assert ada.revoke("bob", thread_id="one") and not ada.revoke("bob", thread_id="one")
    with pytest.raises(AccessDenied):
        agent.get_state(as_("bob", "one"))
    assert bob.forget(bob.records()[0].id).verified
    assert tables_holding(url, schema, "Leeds") == set()


def test_a_shared_project_shows_that_project_only_and_only_in_the_tenant(memory):
    ada, bob = (memory.user(name, tenant="acme") for name in ("ada", "bob"))
    ada.remember("The venue is the boathouse.", project="gala")
    ada.remember("My favourite venue is the attic.")
    ada.grant("bob", project="gala")
    assert "boathouse" in bob.recall("venue").text and "attic" not in bob.recall("venue").text
    assert memory.user("bob").recall("venue").hits == []
    with pytest.raises(AccessDenied):
        bob.remember("The band is booked.", project="gala", owner="ada")
    ada.grant("bob", project="gala", access="write")
    bob.remember("The band is booked.", project="gala", owner="ada")
    assert len(ada.records(project="gala")) == 2
    ada.revoke("bob", project="gala")
    assert bob.recall("venue").hits == []
