"""Counts and timings. They never hold content."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager


class Metrics:
    """This process's measurements."""

    def __init__(self) -> None:
        self.totals: Counter[tuple[str, ...]] = Counter()

    def count(self, name: str, n: int = 1, **labels: str) -> None:
        self.totals[name, *labels.values()] += n

    def observe(self, name: str, value: float) -> None:
        self.count(name)

    @contextmanager
    def span(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.observe(name, time.perf_counter() - start)
