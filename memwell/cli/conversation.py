"""Commands that run an agent: the demo, and a chat that remembers."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated
from uuid import uuid4

from typer import Option

from memwell.cli.session import SEARCH, Commands, Session
from memwell.cli.terminal import plain

COMMANDS = Commands("Try it")

Model = Annotated[
    str, Option(envvar="OPENAI_MODEL", help="The model to use if OPENAI_API_KEY is set.")
]
_DEFAULT_MODEL = "gpt-5.4-mini"


def _available(model: str) -> str | None:
    return model if os.environ.get("OPENAI_API_KEY", "").strip() else None


def _who_answers(model: str | None) -> str:
    if model:
        return f"The model is {model}, through langchain-openai."
    return (
        "No model: OPENAI_API_KEY is not set. A stand-in takes its place, and shows what a model "
        "would have been given. Memory itself needs no model."
    )


@COMMANDS.add("demo", ())
def demo(session: Session, model: Model = _DEFAULT_MODEL) -> None:
    """Watch an agent learn, get killed, resume and recall, in a scratch database."""
    from memwell.cli.demo import play

    play(session.terminal, _available(model), _who_answers(_available(model)))


@COMMANDS.add("chat", SEARCH)
def chat(
    session: Session,
    thread: Annotated[
        str | None, Option(help="Go on with this thread. Default: a new one.")
    ] = None,
    model: Model = _DEFAULT_MODEL,
) -> None:
    """Talk to an agent that remembers between runs, and see what it stores and recalls."""
    from memwell.cli.agent import Agent, chat_model
    from memwell.cli.exchange import budget_line, draw_block, draw_decisions

    terminal, name, thread = session.terminal, _available(model), thread or _new_thread()
    known = len(session.user.records())
    agent = Agent(session.memory, session.owner, chat_model(name))
    terminal.note(_who_answers(name))
    terminal.note(f"User {session.user_id}, thread {thread}, records so far: {known:,}.")
    terminal.note("/new starts another thread. /quit or Ctrl-D ends.")
    for line in _typed(prompt=sys.stdin.isatty() and not terminal.as_json):
        if line == "/new":
            terminal.note(f"Thread {(thread := _new_thread())}.")
            continue
        with terminal.progress("Waiting for the model", show=name is not None):
            exchange = agent.say(line, thread)
        if terminal.as_json:
            terminal.json({"thread_id": thread, **vars(exchange)})
            continue
        if not sys.stdin.isatty():
            terminal.draw(plain(f"\nyou> {exchange.said}", "bold"))
        draw_decisions(terminal, exchange.decisions, indent=2)
        if exchange.added:
            draw_block(terminal, "from memory", exchange.added, indent=2)
        size = budget_line(exchange.budget)
        if exchange.reply is None:
            given = f"{'this block and ' * bool(exchange.added)}the thread"
            terminal.draw(plain(f"stand-in> A model would be given {given}: {size}.", "cyan"))
        else:
            terminal.draw(plain(f"prompt: {size}", "dim"), indent=2)
            terminal.draw(plain(f"agent> {exchange.reply}"))


def _new_thread() -> str:
    return f"chat-{uuid4().hex[:12]}"


def _typed(*, prompt: bool) -> Iterator[str]:
    with suppress(ImportError):
        if prompt:
            import readline  # noqa: F401  # gives `input` its editing keys
    with suppress(EOFError):
        while (line := input("\nyou> " * prompt).strip()) not in ("/quit", "/exit"):
            if line:
                yield line
