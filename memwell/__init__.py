"""Memory for LangGraph agents on Postgres: crash-safe threads, a prompt budget, and recall.

Start with `Memory`. Names are imported on first use, so that the checkpointer alone, or
`memwell --help`, does not load the rest.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from memwell.errors import (
    AccessDenied,
    BudgetError,
    ConfigError,
    InputError,
    MemwellError,
    RateLimited,
    StorageError,
    ThreadConflict,
)
from memwell.records import (
    Action,
    Brief,
    Category,
    Decision,
    Hit,
    Kind,
    Recall,
    Receipt,
    Record,
    Said,
    Status,
    TaskState,
)

if TYPE_CHECKING:
    from memwell.checkpointers import PostgresCheckpointer
    from memwell.graph.state import MemoryState
    from memwell.memory import Memory
    from memwell.policy.budget import Budget
    from memwell.policy.claims.claim import Claim
    from memwell.policy.forgetting import Forgetting
    from memwell.policy.retention import Retention
    from memwell.policy.secrets import Secrets
    from memwell.policy.settings import Policy
    from memwell.policy.weights import Weights
    from memwell.policy.work import Steps
    from memwell.user import User

_HOMES = {
    "Budget": "policy.budget",
    "Claim": "policy.claims.claim",
    "Forgetting": "policy.forgetting",
    "Memory": "memory",
    "MemoryState": "graph.state",
    "Policy": "policy.settings",
    "PostgresCheckpointer": "checkpointers",
    "Retention": "policy.retention",
    "Secrets": "policy.secrets",
    "Steps": "policy.work",
    "User": "user",
    "Weights": "policy.weights",
}

__all__ = [
    "AccessDenied",
    "Action",
    "Brief",
    "Budget",
    "BudgetError",
    "Category",
    "Claim",
    "ConfigError",
    "Decision",
    "Forgetting",
    "Hit",
    "InputError",
    "Kind",
    "Memory",
    "MemoryState",
    "MemwellError",
    "Policy",
    "PostgresCheckpointer",
    "RateLimited",
    "Recall",
    "Receipt",
    "Record",
    "Retention",
    "Said",
    "Secrets",
    "Status",
    "Steps",
    "StorageError",
    "TaskState",
    "ThreadConflict",
    "User",
    "Weights",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'memwell' has no attribute {name!r}")
    return getattr(import_module(f"memwell.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
