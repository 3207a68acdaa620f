"""The dashboard: server-rendered pages with no script and no outside asset."""

from __future__ import annotations

from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING

from memwell.errors import ConfigError

if TYPE_CHECKING:
    from memwell.memory import Memory


def serve(memory: Memory, port: int, *, announce: Callable[[str], object]) -> None:
    """Serve the dashboard on loopback until interrupted. `announce` gets its address."""
    if find_spec("flask") is None:
        raise ConfigError("The dashboard is an extra. Install memwell with [dashboard].")
    from memwell.dashboard.server import listen

    server, address = listen(memory, port)
    announce(address)
    server.serve_forever()
