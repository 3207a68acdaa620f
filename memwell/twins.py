"""Async twins of blocking methods, so that each method is written once."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from memwell.nodes.services import Services


class _Served(Protocol):
    @property
    def _services(self) -> Services: ...


S = TypeVar("S", bound=_Served)
P = ParamSpec("P")
T = TypeVar("T")


def twin(
    method: Callable[Concatenate[S, P], T],
) -> Callable[Concatenate[S, P], Coroutine[Any, Any, T]]:
    """The same method, run off the event loop."""

    @wraps(method)
    async def offloaded(self: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._services.db.offload(method, self, *args, **kwargs)

    return offloaded
