"""Seeded tool runs for `benchmarks.steps`: readings in six formats, and errors with their fixes."""

import json
import random
from dataclasses import dataclass, field
from itertools import product

FORMATS = ["json", "repr", "table", "html", "log", "prose"]
CUES = ["result", "request", "none"]
_KINDS = ["amber", "brass", "cedar", "delta", "ember", "fjord"]
_KINDS += ["granite", "harbour", "indigo", "juniper", "kestrel", "linen"]
_THINGS = ["pump", "valve", "router", "ledger", "crate", "sensor"]
_THINGS += ["boiler", "cable", "filter", "gasket", "hinge", "lamp"]
_MEASURES = ["price", "balance", "weight", "capacity", "lead time", "reorder level"]
_WHO = ["The depot", "A buyer", "Our auditor", "The night shift", "Its maker", "The carrier"]
_DID = ["reviewed", "questioned", "confirmed", "postponed", "recorded", "approved", "moved"]
_WHAT = ["the packaging", "a return", "the warranty", "its paperwork", "the route", "a sample"]
_WHEN = ["last week", "before the audit", "without comment", "as usual", "after some delay"]


@dataclass(frozen=True)
class Call:
    tool: str
    args: dict
    result: str


@dataclass(frozen=True)
class Need:
    """The call at `step` uses `value`, which was read at least 20 steps before."""

    step: int
    subject: str
    value: str
    cue: str
    format: str


@dataclass
class Run:
    request: str
    calls: list[Call]
    needs: list[Need] = field(default_factory=list)


def _filler(rng, sentences):
    """Prose in which one sentence in four holds a number that nothing needs."""
    return [
        f"{rng.choice(_WHO)} {rng.choice(_DID)} {rng.choice(_WHAT)} "
        + (f"in {rng.randint(2, 60)} cases." if rng.random() < 0.25 else f"{rng.choice(_WHEN)}.")
        for _ in range(sentences)
    ]


def _render(rng, format_, measure, rows):
    """`rows` of (subject, value) among about 300 tokens of other text, at a random place."""
    notes, key = _filler(rng, 30 if len(rows) == 1 else 12), measure.replace(" ", "_")
    cut = rng.randrange(len(notes))
    if format_ in ("json", "repr"):
        items = [{"ref": rng.randint(1, 999), "item": s, "site": "north", key: v} for s, v in rows]
        body = {"notes": notes[:cut], "data": items if rows[1:] else items[0], "log": notes[cut:]}
        return json.dumps(body) if format_ == "json" else repr(body)
    if format_ == "table":
        middle = [f"| item | site | {key} |", "|---|---|---|"]
        middle += [f"| {s} | north | {v} |" for s, v in rows]
    elif format_ == "html":
        cards = "".join(f"<li><b>{s}</b> <span>{measure}</span> <i>{v}</i></li>" for s, v in rows)
        before, after = " ".join(notes[:cut]), " ".join(notes[cut:])
        return f"<html><body><p>{before}</p><ul>{cards}</ul><p>{after}</p></body></html>"
    elif format_ == "log":
        lines = [*notes[:cut], *(f'item="{s}" {key}={v}' for s, v in rows), *notes[cut:]]
        return "\n".join(f"09:{n:02}:{rng.randrange(60):02} INFO {s}" for n, s in enumerate(lines))
    else:
        middle = [f"For the {s}, the {measure} came to {v}." for s, v in rows]
    return ("\n" if format_ == "table" else " ").join([*notes[:cut], *middle, *notes[cut:]])


def value_run(seed, steps=100):
    """Readings, one in five of them a list of eight, and 15 later calls that need one each."""
    rng = random.Random(seed)
    names = [f"{kind} {thing}" for kind, thing in product(_KINDS, _THINGS)]
    names += [f"{prefix}-{number}" for prefix in ("PO", "INV") for number in range(2100, 2300)]
    rng.shuffle(names)
    values = iter(f"{number / 100:.2f}" for number in rng.sample(range(10_000, 99_999), 900))
    cues = ["result"] * 9 + ["request"] * 3 + ["none"] * 3
    rng.shuffle(cues)
    due = dict(zip(rng.sample(range(steps * 2 // 5, steps, 2), 15), cues, strict=True))
    run, read = Run("", []), []
    for step in range(steps):
        if step in due:
            run.calls.append(Call("submit", {"value": run.needs[-1].value}, "Accepted."))
            continue
        if cue := due.get(step + 1):
            _, subject, value, format_ = old = rng.choice([r for r in read if r[0] <= step - 20])
            read.remove(old)
            run.needs.append(Need(step + 1, subject, value, cue, format_))
            if cue == "result":
                notes = _filler(rng, 12)
                notes.insert(rng.randrange(12), f"Someone should look at {subject} again.")
                run.calls.append(Call("inbox", {}, " ".join(notes)))
                continue
        format_, is_list = rng.choice(FORMATS), rng.random() < 0.2
        rows = [(names.pop(), next(values)) for _ in range(8 if is_list else 1)]
        result = _render(rng, format_, rng.choice(_MEASURES), rows)
        args = {"page": step} if is_list else {"item": rows[0][0]}
        run.calls.append(Call("browse" if is_list else "inspect", args, result))
        read += [(step, *row, format_) for row in rng.sample(rows, min(len(rows), 2))]
    named = ", ".join(need.subject for need in run.needs if need.cue == "request")
    run.request = f"Go through the stock and deal with the inbox. I also want figures for {named}."
    return run


@dataclass(frozen=True)
class Trap:
    """A call that fails, and the change or the earlier call that makes it work.

    `requests` ask for the same work in three wordings. `{n}` and `{x}` vary from run to run.
    """

    requests: tuple[str, str, str]
    opening: str
    tool: str
    wrong: dict
    error: str
    right: dict | None = None
    first: str | None = None

    def calls(self, rng):
        """The opening call, the mistake, and the calls that get past it."""
        fill = {"n": str(rng.randint(10, 28)), "x": rng.choice(_KINDS)}

        def filled(value):
            text = json.dumps(value)
            return json.loads(text.replace("{n}", fill["n"]).replace("{x}", fill["x"]))

        opening = Call(self.opening, {"text": fill["x"]}, " ".join(_filler(rng, 10)))
        fix = [Call(self.first, {}, "Ready.")] if self.first else []
        fix.append(Call(self.tool, filled(self.wrong | (self.right or {})), "Accepted."))
        return opening, Call(self.tool, filled(self.wrong), filled(self.error)), fix


# fmt: off
TRAPS = [
    Trap(("Book a flight to Lisbon", "Find me flights for March", "I must be in Oslo on Monday"),
         "search", "book_flight", {"date": "{n}/03/2027"},
         '{"error": "date must be ISO 8601, got {n}/03/2027"}', {"date": "2027-03-{n}"}),
    Trap(("Reserve a hotel room", "Get a room near the station", "I need somewhere to sleep"),
         "search", "reserve_room", {"hotel": "{x}"},
         "HTTP 422: guests is a required field", {"guests": 2}),
    Trap(("Order a blue shirt", "Order socks and a hat", "Something warm for the winter, please"),
         "search", "add_to_basket", {"sku": "S{n}"},
         "Error: choose a size for S{n}", {"size": "M"}),
    Trap(("Refund the last payment", "Issue a refund to this customer", "Give the money back"),
         "find_customer", "refund", {"charge": "ch_{n}"},
         "{'ok': False, 'reason': 'approval needed for ch_{n}'}", first="request_approval"),
    Trap(("Send the invoice", "Invoice them for April", "Bill the client"),
         "find_customer", "send_invoice", {"to": "{x}", "currency": "euro"},
         "Unsupported currency: euro", {"currency": "EUR"}),
    Trap(("Run the tests", "Do the tests pass?", "Check that nothing broke"),
         "read_file", "run_tests", {"folder": "{x}"},
         'Traceback (most recent call last):\n  File "{x}.py", line {n}\n'
         "ModuleNotFoundError: No module named 'yaml'", first="install_requirements"),
    Trap(("Push my commits", "Push this branch", "Get my work onto the remote"),
         "read_file", "git_push", {"branch": "{x}"},
         "error: failed to push some refs; pull first", first="git_pull"),
    Trap(("Deploy the service", "Deploy version two", "Ship it to production"),
         "list_clusters", "deploy", {"app": "{x}", "region": "europe"},
         '{"status": "error", "message": "unknown region europe"}', {"region": "eu-west-1"}),
    Trap(("Scale up the workers", "Scale the queue consumers", "We need more capacity"),
         "list_clusters", "scale", {"app": "{x}", "replicas": 500},
         "replicas limit exceeded for {x}\nexit code 1", {"replicas": 50}),
    Trap(("Export the sales report", "Export last year's numbers", "I want a spreadsheet"),
         "list_tables", "export", {"table": "{x}", "rows": 900000},
         "TimeoutError: no answer after {n} s", {"rows": 5000}),
    Trap(("Post the announcement", "Post our news in the channel", "Let the team know"),
         "list_channels", "post", {"channel": "{x}"},
         "<html><title>403 Forbidden</title><p>Join the channel to post</p></html>", first="join"),
    Trap(("Schedule a meeting", "Set up a meeting with finance", "Get us together on Friday"),
         "list_events", "create_event", {"start": "{n}:00"},
         "Could not create the event: no timezone", {"timezone": "UTC"}),
]
OTHER_ERRORS = [
    "Error: connection reset by peer", "HTTP 503: down for maintenance",
    '{"error": "account suspended"}', "PermissionError: the token lacks this scope",
]
# fmt: on


def chores(rng, steps):
    """Calls that have nothing to teach, among them a miss followed by another look-up."""
    calls = [
        Call("inspect", {"item": f"PO-{rng.randint(1000, 9999)}"}, " ".join(_filler(rng, 20)))
        for _ in range(steps)
    ]
    if steps > 1:
        calls[0] = Call("inspect", calls[0].args, f"Error: {calls[0].args['item']} not found")
    return calls
