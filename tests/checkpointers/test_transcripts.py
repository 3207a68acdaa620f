"""The rules on `_TranscriptWrite`, held against `InMemorySaver`."""

import random

import pytest
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.base import TranscriptConflictError, empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.types import _TranscriptEntry, _TranscriptRef, _TranscriptWrite

from tests.checkpointers.graphs import config


def outcome(call, *args, **kwargs):
    try:
        return call(*args, **kwargs)
    except TranscriptConflictError:
        return "conflict"
    except ValueError:
        return "refused"


def random_write(rng, n, parent):
    """Mostly a sound append or fork after the pointer `parent`, and sometimes a broken one."""
    name, base, fork = (*parent, (None, None)) if parent else (f"t{n}", 0, (None, None))
    if parent and rng.random() < 0.3:
        base = rng.randint(0, base + 1)
        name, fork = f"t{n}", (name, base)
    ids = [f"m{n}.{k}" for k in range(rng.choice([0, 1, 5]))]
    entries = [
        _TranscriptEntry(seq, id_, rng.choice([HumanMessage("hi", id=id_), {"text": id_}]))
        for seq, id_ in enumerate(ids, base + 1)
    ]
    write = _TranscriptWrite(name, base, base + len(entries), entries, *fork)
    faults = [
        {"base": base + 1},
        {"head": write.head + 1},
        {"fork_seq": 0},
        {"parent_transcript_id": "t0", "fork_seq": 0},
        {"transcript_id": "t0"},
        {"entries": [entry._replace(message_id="") for entry in entries]},
    ]
    return write._replace(**rng.choice(faults)) if rng.random() < 0.25 else write


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 9))]
)
def test_puts_are_accepted_refused_and_read_as_on_the_reference(saver, seed):
    rng, reference, outcomes = random.Random(seed), InMemorySaver(), set()
    stored = [(config(checkpoint_ns=""), None, None)]

    for n in range(80):
        where, pointer, earlier = rng.choice(stored[-4:])
        write, checkpoint = random_write(rng, n, pointer), empty_checkpoint()
        if earlier and rng.random() < 0.2:
            where, checkpoint, write = earlier
            renamed = [entry._replace(message_id="other") for entry in write.entries]
            write = rng.choice([write, write._replace(entries=renamed), write._replace(head=99)])
        checkpoint = {**checkpoint, "channel_values": {"c": write}, "channel_versions": {"c": n}}
        versions = {"c": n}

        result = outcome(reference.put, where, checkpoint, {}, versions)
        assert outcome(saver.put, where, checkpoint, {}, versions) == result
        outcomes.add(result if isinstance(result, str) else "saved")
        if isinstance(result, dict):
            stored.append((result, (write.transcript_id, write.head), (where, checkpoint, write)))
        ref = _TranscriptRef(write.transcript_id, rng.randint(0, min(write.head, 30) + 1))
        expected = outcome(reference.get_transcript, config=where, ref=ref)
        assert outcome(saver.get_transcript, config=where, ref=ref) == expected

    assert outcomes == {"saved", "refused", "conflict"}


def test_unchanged_channel_may_only_point_at_stored_entries(saver):
    def put(where, value, versions):
        checkpoint = empty_checkpoint() | {"channel_values": {"c": value}}
        return outcome(saver.put, where, checkpoint, {}, versions)

    entry = _TranscriptEntry(1, "m", "text")
    first = put(config(), _TranscriptWrite("t", 0, 1, [entry]), {"c": 1})

    assert isinstance(put(config(), _TranscriptRef("t", 1), {}), dict)
    assert put(first, _TranscriptRef("t", 2), {}) == "refused"
    assert put(first, _TranscriptWrite("t", 1, 2, [entry._replace(seq=2)]), {}) == "refused"
