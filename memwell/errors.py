"""The errors that memwell raises. Each message names the cause and what to do next."""


class MemwellError(Exception):
    """The base of every error that memwell raises."""


class AccessDenied(MemwellError):
    """The caller neither owns the data nor holds a grant on it."""


class BudgetError(MemwellError):
    """The parts of a prompt that may not be dropped do not fit the window."""


class ThreadConflict(MemwellError):
    """The thread was changed or deleted by someone else while this run was writing to it."""


class StorageError(MemwellError):
    """Postgres could not be reached or refused a write, or stored data is damaged."""


class ConfigError(MemwellError):
    """A setting is wrong, or does not match the database."""


class InputError(MemwellError, ValueError):
    """An argument or a file cannot be used. Nothing was changed."""
