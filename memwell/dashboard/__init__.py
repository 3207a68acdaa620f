"""The dashboard: server-rendered pages with no script and no outside asset."""

from __future__ import annotations

from importlib.util import find_spec
from typing import TYPE_CHECKING

from memwell.errors import ConfigError

if TYPE_CHECKING:
    from memwell.memory import Memory


def serve(memory: Memory, port: int = 0) -> None:
    """Print the dashboard's address, and serve it on loopback until interrupted."""
    if find_spec("flask") is None:
        raise ConfigError("The dashboard is an extra. Install memwell with [dashboard].")
    from memwell.dashboard.server import listen

    server, address = listen(memory, port)
    print(f"The dashboard is at {address}\nAnyone with this address can use it.", flush=True)
    server.serve_forever()
