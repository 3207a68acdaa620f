"""A year of daily use with a nightly maintenance pass, beside the same year with none.

    python -m benchmarks.year [--quick] [--embeddings local] [--locomo FILE] [--beam FOLDER]

The year is generated, so its wording is narrower than a person's. With --locomo or --beam, all the
conversations of a data set become one user's history instead, and its questions are asked before
and after a pass that comes a year later.
"""

import argparse
import re
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from statistics import mean, median

import psycopg
from psycopg import sql

from benchmarks import datasets
from benchmarks.year_script import START, write_year
from memwell import Memory

TOKENS = 1000
_ACTIVE = """SELECT (SELECT count(*) FROM {0}.passages WHERE NOT archived)
  + (SELECT count(*) FROM {0}.records WHERE status = 'active')"""
_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = %s"


class Side:
    """One user's memory in a schema of its own, under a clock that the simulation sets."""

    def __init__(self, url, embeddings):
        self.now, self.schema = START, f"year_{uuid.uuid4().hex[:8]}"
        self._options = {"embeddings": embeddings, "schema": self.schema, "clock": lambda: self.now}
        self.memory = Memory(url, **self._options)
        self.user = self.memory.user("ada")

    @contextmanager
    def _connect(self):
        with psycopg.connect(self.memory.url, autocommit=True) as conn:
            conn.execute("SET memwell.owner = 'ffffffff-ffff-ffff-ffff-ffffffffffff'")
            yield conn

    def active_items(self):
        with self._connect() as conn:
            return conn.execute(sql.SQL(_ACTIVE).format(sql.Identifier(self.schema))).fetchone()[0]

    def vacuum(self):
        """Stands in for autovacuum, which a year of minutes outruns. Returns megabytes on disk."""
        size = 0
        with self._connect() as conn:
            for (name,) in conn.execute(_TABLES, [self.schema]).fetchall():
                table = sql.Identifier(self.schema, name)
                conn.execute(sql.SQL("VACUUM ANALYZE {}").format(table))
                query = "SELECT pg_total_relation_size(%s)"
                size += conn.execute(query, [table.as_string()]).fetchone()[0]
        return size / 1e6

    def first_recall(self, question):
        """Milliseconds for a worker that has nothing of this user cached."""
        with Memory(self.memory.url, **self._options) as fresh:
            fresh.user("someone else").recall(question)
            return timed(fresh.user("ada").recall, question, tokens=TOKENS)[1]

    def close(self):
        self.memory.flush()
        with self._connect() as conn:
            conn.execute(sql.SQL("DROP SCHEMA {} CASCADE").format(sql.Identifier(self.schema)))
        self.memory.close()


def timed(call, *args, **kwargs):
    began = time.perf_counter()
    return call(*args, **kwargs), 1000 * (time.perf_counter() - began)


def live(year, plain, kept):
    """Play the year to both sides. Returns the milliseconds of each nightly pass."""
    passes = []
    for day, sittings in enumerate(year.sittings):
        for at, messages in sittings:
            for side in (plain, kept):
                side.now = at
                side.user.observe(messages, thread_id=f"{at:%F %H}", at=at)
                side.memory.flush()
                side.user.recall(messages[0]["content"], tokens=TOKENS)  # so that uses add up
                side.memory.flush()
        plain.now = kept.now = START + timedelta(days=day + 1, hours=3)
        passes.append(timed(maintain, kept)[1])
        if day % 14 == 0:
            plain.vacuum()
            kept.vacuum()
    return passes


def maintain(side):
    if failed := side.memory.maintain().failed:
        raise SystemExit(f"Maintenance failed: {failed}")


def ask(sides, questions):
    """For each side, the blocks and the median milliseconds. The sides take turns."""
    rounds = [[timed(side.user.recall, q, tokens=TOKENS) for side in sides] for q in questions]
    return [
        ([recall.text for recall, _ in own], median(ms for _, ms in own))
        for own in zip(*rounds, strict=True)
    ]


def shares(sides, probes, test):
    answers = ask(sides, [probe.question for probe in probes])
    return [100 * mean(map(test, probes, blocks)) for blocks, _ in answers]


def is_found(probe, block):
    return probe.wanted in block


def is_stale(probe, block):
    """Whether the block gives outdated words without saying that they no longer hold."""
    lines = [line for line in block.splitlines() if "no longer current" not in line]
    return any(words in line for words in probe.stale for line in lines)


def costs(sides, questions):
    firsts = [[side.first_recall(question) for side in sides] for question in questions[:7]]
    return {
        "Active items (indexed passages, active records, digests)": [
            s.active_items() for s in sides
        ],
        "Disk, MB": [side.vacuum() for side in sides],
        "Recall, median ms": [ms for _, ms in ask(sides, questions)],
        "First recall in a worker, median ms": [median(own) for own in zip(*firsts, strict=True)],
    }


def simulate(sides, seed, days, exchanges):
    year = write_year(seed, days, exchanges)
    passes = live(year, *sides)
    rows = costs(sides, [probe.question for probe in year.details])
    rows |= {
        f"Critical facts recalled, % of {len(year.critical)}": shares(
            sides, year.critical, is_found
        ),
        f"Blocks with a stale fact, % of {len(year.changed)}": shares(
            sides, year.changed, is_stale
        ),
        f"Planted details recalled, % of {len(year.details)}": shares(
            sides, year.details, is_found
        ),
    }
    show(f"{days} days, seed {seed}", rows)
    print(f"A nightly pass took a median of {median(passes[-30:]):.0f} ms in the last 30 days.\n")


def replay(sides, name, conversations):
    texts, questions = {}, []
    for talk in conversations:
        texts |= {(talk.name, id_): message.text for id_, message in talk.messages.items()}
        questions += [(talk.name, question) for question in talk.questions]
    sittings = sorted(
        ((s, t.name) for t in conversations for s in t.sittings), key=lambda p: p[0].at
    )
    for side in sides:
        side.now = sittings[-1][0].at + timedelta(days=365)
        for number, (sitting, _) in enumerate(sittings):
            messages = [
                {"role": m.role, "content": m.text, "id": m.id, "name": m.name}
                for m in sitting.messages
            ]
            side.user.observe(messages, thread_id=str(number), at=sitting.at)
        side.memory.flush()
    maintain(sides[1])

    def recalled(asked, block):
        talk, question = asked
        return mean(holds(block, texts[talk, id_]) for id_ in question.evidence)

    asked = [question.text for _, question in questions]
    rows = costs(sides, asked)
    rows[f"Evidence recalled, % over {len(asked)} questions"] = [
        100 * mean(map(recalled, questions, blocks)) for blocks, _ in ask(sides, asked)
    ]
    show(f"{name} as one history", rows)


def holds(block, message):
    """Whether the block has 60% of the message's distinct words, or 40 of them."""
    wanted, found = (set(re.findall(r"\w+", text.lower())) for text in (message, block))
    return len(wanted & found) >= min(0.6 * len(wanted), 40)


def show(title, rows):
    print(f"| {title} | No maintenance | Maintained | Ratio |\n|---|---:|---:|---:|")
    for name, (plain, kept) in rows.items():
        cells = (f"{value:,}" if "items" in name else f"{value:.1f}" for value in (plain, kept))
        print(f"| {name} | {' | '.join(cells)} | {f'{kept / plain:.2f}' if plain else ''} |")
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--quick", action="store_true", help="45 days, to show that it runs")
    parser.add_argument("--url", help="a Postgres; by default a scratch embedded one")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--exchanges", type=int, default=10, help="a day, on average")
    parser.add_argument("--embeddings", help='such as "local"')
    parser.add_argument("--locomo", type=Path)
    parser.add_argument("--beam", type=Path)
    args = parser.parse_args()

    @contextmanager
    def two_sides():
        with ExitStack() as stack:
            url = args.url or Path(stack.enter_context(tempfile.TemporaryDirectory()))
            sides = [Side(url, args.embeddings), Side(url, args.embeddings)]
            for side in sides:
                stack.callback(side.close)
            yield sides

    readers = [("LoCoMo", datasets.locomo, args.locomo), ("BEAM", datasets.beam, args.beam)]
    for name, read, path in readers:
        if path:
            with two_sides() as sides:
                replay(sides, name, list(read(path)))
    if not (args.locomo or args.beam):
        with two_sides() as sides:
            simulate(sides, args.seed, 45 if args.quick else 365, args.exchanges)


if __name__ == "__main__":
    main()
