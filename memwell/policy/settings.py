"""`Policy`: the choices that an application makes about what is remembered and for whom."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from memwell.errors import ConfigError
from memwell.policy.health import RULES, Alert
from memwell.policy.secrets import Secrets


@dataclass(frozen=True, kw_only=True)
class Policy:
    """What memwell keeps, and who may ask for it.

    Attributes:
        passages: Index what was said, so that recall finds details that no record holds.
        strict: Refuse calls that name no user.
        timezone: The IANA zone in which "tomorrow" is read, unless a user has their own.
        secrets: What is replaced by a placeholder before it is stored.
        pool_size: The most connections that one process opens.
        timeout: Seconds to wait for a connection, and to retry, before `StorageError`.
        on_alert: Called, off the request's path, when a minute's figure passes its threshold.
        thresholds: Alert thresholds by figure, in place of the defaults.
    """

    passages: bool = True
    strict: bool = False
    timezone: str = "UTC"
    secrets: Secrets = field(default_factory=Secrets)
    pool_size: int = 16
    timeout: float = 15.0
    on_alert: Callable[[Alert], object] | None = None
    thresholds: Mapping[str, float] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if self.pool_size < 1 or self.timeout <= 0:
            raise ConfigError("pool_size and timeout must be positive.")
        if unknown := sorted(self.thresholds.keys() - RULES.keys()):
            raise ConfigError(f"No alert is named {unknown[0]!r}. Choose from {', '.join(RULES)}.")
        zone(self.timezone)


def zone(name: str) -> ZoneInfo:
    """The time zone of this name."""
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, TypeError, OSError):
        raise ConfigError(
            f"Unknown time zone {name!r}. Use an IANA name such as 'Europe/Lisbon'."
        ) from None
