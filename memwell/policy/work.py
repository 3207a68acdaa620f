"""What an application (`Steps`) and a tool (`Hints`) may say about the memory of tool calls."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from datetime import timedelta
from typing import Any

from memwell.errors import ConfigError

KEY = "memwell"


@dataclass(frozen=True, kw_only=True)
class Steps:
    """How an agent's own work is remembered.

    Example: ``Policy(steps=Steps(keep=2_000, context=lambda: {"url": page.url}))``

    Attributes:
        enabled: False records no steps and no lessons.
        lessons: Keep each error that a later attempt got past, with what fixed it.
        keep: The most steps that one user holds. Old ones of low priority go first.
        max_age: How long a step is recalled.
        context: Returns the present state as a mapping or a text. It takes no arguments and may
            be async. The model sees its answer, and each step is stored with it.
    """

    enabled: bool = True
    lessons: bool = True
    keep: int = 500
    max_age: timedelta = timedelta(days=30)
    context: Callable[[], object] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.keep, bool) or not isinstance(self.keep, int) or self.keep < 1:
            raise ConfigError("Steps(keep=…) takes a whole number of steps, 1 or more.")
        if not isinstance(self.max_age, timedelta) or not 0 < self.max_age.total_seconds() < 3e10:
            raise ConfigError("Steps(max_age=…) takes a positive span such as timedelta(days=7).")
        if self.context is not None and not callable(self.context):
            raise ConfigError("Steps(context=…) takes a function: pass it without calling it.")


@dataclass(frozen=True, slots=True)
class Hints:
    """What a tool says of its own call. Whatever it leaves out is worked out from the result."""

    summary: str | None = None
    tags: tuple[str, ...] = ()
    priority: float | None = None
    failed: bool | None = None


def read_hints(*holders: object) -> Hints | None:
    """The hints in a tool's metadata and its result's artifact, or None if either opts out.

    Later holders win, except that tags add up. Raises `ConfigError` for a hint that is unusable.
    """
    entries = [holder.get(KEY) for holder in holders if isinstance(holder, Mapping)]
    if any(entry is False for entry in entries):
        return None
    found: dict[str, Any] = {}
    tags: list[str] = []
    for entry in entries:
        if entry is None or entry is True:
            continue
        if not isinstance(entry, Mapping) or not all(_is_valid(*item) for item in entry.items()):
            names = ", ".join(field.name for field in fields(Hints))
            raise ConfigError(
                f'A tool\'s "{KEY}" entry must be False, or a mapping of {names}: '
                "a text, a list of texts, a number from 0 to 1, and a bool."
            )
        found |= entry
        tags += entry.get("tags", ())
    found["tags"] = tuple(dict.fromkeys(tags))
    return Hints(**found)


def _is_valid(name: object, value: object) -> bool:
    match name, value:
        case ("summary", str()) | ("failed", bool()):
            return True
        case "priority", int() | float() as number:
            return 0 <= number <= 1
        case "tags", list() | tuple() as tags:
            return all(isinstance(tag, str) for tag in tags)
    return False
