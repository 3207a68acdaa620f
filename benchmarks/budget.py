"""The prompt budget against `SummarizationMiddleware` and `trim_messages`, on long threads.

    python -m benchmarks.budget [--quick] [--url URL] [--only PART ...]

Every contender gets the same messages and a limit of 25,000 tokens. Prompts are measured from
their wire format. The summarizer is a perfect stand-in that repeats each planted fact it is shown,
so a fact is lost only by never being shown to it.
"""

import argparse
import random
import statistics
import tempfile
import time
import uuid
from contextlib import ExitStack
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    convert_to_openai_messages,
    trim_messages,
)
from langchain_core.messages.utils import count_tokens_approximately

from benchmarks.checkpointer import Bench, config, table, timed
from benchmarks.workload import agent, prose, question
from memwell.db import Database
from memwell.db.embedded import EmbeddedServer
from memwell.nodes.admit import Admitter
from memwell.nodes.flow import run
from memwell.nodes.prune import Pruner, Request
from memwell.nodes.retrieve import Retriever
from memwell.nodes.services import Services, Turn
from memwell.policy.identity import Owner
from memwell.policy.tokens import count_tokens
from memwell.stores.ledger import Ledger
from tests.support.models import ScriptedModel, calls
from tests.support.openai_server import prompt_tokens

LIMIT = 25_000
SYSTEM = SystemMessage(prose(2000, "system"))
FORMS = (
    "The {thing} is due on {month} {day}.",
    "We decided to go with {name} for the {thing}.",
    "The {thing} must not cost more than {number} euros.",
    "I still need to sign off the {thing}.",
    "I finished the {thing} this morning.",
    "The reference for the {thing} is QX-{number}.",
    "Never discuss the {thing} with {name}.",
    "{name} is in charge of the {thing}.",
    "By the way, the {thing} got moved to room {day}.",
    "Bad news on the {thing}: it is blocked until {name} replies.",
)
PLACES = ("harbour", "orchard", "clinic", "foundry", "bakery", "quarry", "theatre", "vineyard")
JOBS = ("survey", "audit", "lease", "brochure", "inventory", "rota", "tender", "inspection")
NAMES = ("Okafor", "Lindqvist", "Marchetti", "Yilmaz", "Nakamura", "Delacroix")


def plant(turns, rng):
    """For about one turn in twelve, a fact and the words by which it is recognized."""
    things = rng.sample([f"{place} {job}" for place in PLACES for job in JOBS], min(turns // 12, 60))
    facts = {}
    for index, turn in enumerate(rng.sample(range(turns), len(things))):
        slots = {"thing": things[index], "name": rng.choice(NAMES), "month": rng.choice(["June", "July"])}
        slots |= {"day": str(rng.randint(1, 28)), "number": str(rng.randint(1000, 9999))}
        form = FORMS[index % len(FORMS)]
        facts[turn] = form.format(**slots), [v for k, v in slots.items() if f"{{{k}}}" in form]
    return facts


def thread(turns, facts, seed, *, large=(), statements=False):
    """The thread workload, with `facts` and `large` results. Yields before each model call."""
    messages = []

    def add(*new):
        for message in new:
            message.id = f"m{len(messages)}"
            messages.append(message)
        return list(messages)

    for turn in range(turns):
        key = f"{seed}/{turn}"
        asked = prose(300, key).rpartition(" ")[0].rstrip(".,")
        asked = f"{asked}." if statements else f"{asked.replace('.', ',')}?"
        yield add(HumanMessage(f"{asked} {facts[turn][0]}" if turn in facts else asked))
        result = ToolMessage(prose(500_000 if turn in large else 2000, key), tool_call_id=key)
        yield add(calls((key, "search", {"query": asked[:40]})), result)
        add(AIMessage(prose(600, key)))
    yield add(HumanMessage("Thanks. What now?"))


def stand_in(facts):
    def summarize(prompt):
        shown = "\n".join(message.text for message in prompt)
        kept = [fact for fact, _ in facts.values() if fact in shown]
        return "\n".join(f"- {fact}" for fact in kept) or f"- {shown[-400:-340]}"

    return ScriptedModel(default=summarize)


class Ours:
    """Admission, recall by keyword and the budget. `seconds` times each call's budget work."""

    def __init__(self, bench, model=None, *, recall=True):
        schema, _ = bench.ours()
        db = Database(bench.url, schema=schema)
        self.services = Services(db, Ledger(db), model=model)
        self._admitter, self._retriever = Admitter(self.services), Retriever(self.services)
        self._pruner, self._recall = Pruner(self.services), recall
        self._owner, self._seen, self.seconds = Owner.named(uuid.uuid4()), 0, []

    def __call__(self, messages):
        turn = Turn(self._owner, "t", messages)
        if messages[-1].type == "human":
            self._admitter.observe(self._owner, messages[self._seen :], thread_id="t", extract=False)
            self._seen = len(messages)

        def recall(tokens, held):
            return self._retriever.rank(self._owner, turn.request).block(tokens, held=held)

        start = time.perf_counter()
        prompt = run(self._pruner.prompt(turn, Request(SYSTEM), recall if self._recall else None))
        self.seconds.append(time.perf_counter() - start)
        return prompt.messages

    def close(self):
        self.services.background.close()
        self.services.db.close()


class Summarizing:
    """`SummarizationMiddleware`, whose updates replace the agent's state."""

    def __init__(self, model, **options):
        self._middleware = SummarizationMiddleware(model, trigger=("tokens", LIMIT - 2000), **options)
        self._state, self._seen = [], 0

    def __call__(self, messages):
        self._state, self._seen = self._state + messages[self._seen :], len(messages)
        if update := self._middleware.before_model({"messages": self._state}, None):
            self._state = update["messages"][1:]
        return [SYSTEM, *self._state]


def trimming(messages):
    options = {"include_system": True, "start_on": "human", "token_counter": count_tokens_approximately}
    return trim_messages([SYSTEM, *messages[-400:]], max_tokens=LIMIT, **options)


class Score:
    """What one contender sent over a thread."""

    def __init__(self):
        self.calls = self.over = self.lost_request = self.sent = self.reusable = self.largest = 0
        self.last = []

    def add(self, prompt, request):
        sizes = list(map(wire_size, prompt))
        same = takewhile(lambda pair: pair[0] == pair[1], zip(prompt, self.last, strict=False))
        self.reusable += sum(sizes[: len(list(same))])
        self.over += sum(sizes) > LIMIT
        self.lost_request += all(message.id != request.id for message in prompt)
        self.largest = max(self.largest, sum(sizes))
        self.calls, self.sent, self.last = self.calls + 1, self.sent + sum(sizes), prompt

    def kept(self, facts):
        lines = "\n".join(message.text for message in self.last).splitlines()
        return sum(any(all(w in line for w in words) for line in lines) for _, words in facts.values())


_counted = lru_cache(maxsize=4096)(count_tokens)


def wire_size(message):
    if message.type == "ai" and message.tool_calls:
        return prompt_tokens({"messages": convert_to_openai_messages([message])}, _counted)
    return 4 + _counted(message.text)


def quality(bench, turns, seeds):
    totals, full = {}, 0
    for seed in seeds:
        rng = random.Random(seed)
        facts, large = plant(turns, rng), rng.sample(range(turns), 2)
        models = [stand_in(facts) for _ in range(3)]
        contenders = {
            "memwell, no model": (Ours(bench), None),
            "memwell, with a summarizer": (Ours(bench, models[0]), models[0]),
            "memwell, recall off": (Ours(bench, recall=False), None),
            "SummarizationMiddleware": (Summarizing(models[1]), models[1]),
            "the same, its input untrimmed": (Summarizing(models[2], trim_tokens_to_summarize=None), models[2]),
            "trim_messages": (trimming, None),
        }
        scores, history, counted = {name: Score() for name in contenders}, wire_size(SYSTEM), 0
        for messages in thread(turns, facts, seed, large=large):
            history, counted = history + sum(map(wire_size, messages[counted:])), len(messages)
            full += history
            request = next(m for m in reversed(messages) if m.type == "human")
            for name, (contender, _) in contenders.items():
                scores[name].add(contender(messages), request)
        for name, (contender, model) in contenders.items():
            asked = len(model.prompts) if model else 0
            totals.setdefault(name, []).append((scores[name], scores[name].kept(facts), len(facts), asked))
            if isinstance(contender, Ours):
                contender.close()
    columns = ["Facts in the last prompt", "Calls over the limit", "Largest prompt", "Calls without the request"]
    columns += ["Tokens against full history", "Reusable prefix", "Summarizer calls a thread"]
    rows = {name: _row(runs, full) for name, runs in totals.items()}
    table(f"{len(seeds)} × {turns} turns", columns, rows)


def _row(runs, full):
    scores, kept, planted, asked = zip(*runs, strict=True)
    sent = sum(score.sent for score in scores)
    return [
        f"{sum(kept)} of {sum(planted)}",
        str(sum(score.over for score in scores)),
        f"{max(score.largest for score in scores):,}",
        str(sum(score.lost_request for score in scores)),
        f"{sent / full:.1%}",
        f"{sum(score.reusable for score in scores) / sent:.1%}",
        f"{statistics.mean(asked):.0f}",
    ]


def cost(bench, turns, seeds):
    """The budget's work for a model call, against the peer's checkpointer's for a turn."""
    ours = Ours(bench, recall=False)
    for messages in thread(turns, plant(turns, random.Random(0)), 0):
        ours(messages)
    ours.close()
    saved, unsaved, history = agent(bench.peer()[1]()), agent(None), messages[:-1]
    saved.update_state(config(), {"messages": history})
    peer = statistics.median(
        timed(saved.invoke, question(n), config()) - timed(unsaved.invoke, {"messages": history + question(n)["messages"]})
        for n in range(7)
    )
    marks = (turns // 5, turns // 2, turns)
    spans = [ours.seconds[2 * (mark - turns // 10) : 2 * mark] for mark in marks]
    rows = {
        "Median, ms": [f"{statistics.median(span) * 1e3:.2f}" for span in spans],
        "Mean with compactions, ms": [f"{statistics.mean(span) * 1e3:.2f}" for span in spans],
        f"Mean against `PostgresSaver`'s {peer * 1e3:.0f} ms a turn at {turns}": [
            f"{statistics.mean(span) / peer:.1%}" for span in spans
        ],
    }
    table("Budget work for a model call", [f"at turn {mark}" for mark in marks], rows)


PARTS = {"quality": quality, "cost": cost}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--url", help="a Postgres to use in place of a scratch embedded one")
    parser.add_argument("--quick", action="store_true", help="one short thread, as a check")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    args = parser.parse_args()
    with ExitStack() as stack:
        if (url := args.url) is None:
            server = EmbeddedServer(Path(stack.enter_context(tempfile.TemporaryDirectory())))
            stack.callback(server.release)
            url = server.start()
        for name in args.only:
            PARTS[name](Bench(url, stack), *((60, args.seeds[:1]) if args.quick else (500, args.seeds)))


if __name__ == "__main__":
    main()
