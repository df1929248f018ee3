"""Errors and warnings, and the wording that their messages share."""

from collections.abc import Iterable
from importlib import import_module
from typing import Any


class PriorlyError(ValueError):
    """Bad input. The message names the cause."""


class NotFittedError(PriorlyError, AttributeError):
    """A result was asked of a model before `fit`."""


class NeedsMemoryError(PriorlyError):
    """Something that cannot work a partition at a time was given Dask data or scanned files."""

    def __init__(self, subject: str, other_way: str = "") -> None:
        super().__init__(subject, other_way)
        self.subject, self._other_way = subject, other_way

    def __str__(self) -> str:
        way = "pass a sample, or the result of compute() or priorly.read_table"
        return f"{self.subject} needs the data in memory; {self._other_way or way}"


class CheckWarning(UserWarning):
    """An answer failed its own check; `diagnostics()` says why."""


def listing(values: Iterable[object], most: int = 8) -> str:
    """The first few values, for a message."""
    shown = [repr(value) for value in values]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def unknown(kind: str, name: object, choices: Iterable[object]) -> PriorlyError:
    """An error for a name that is not among the choices, with the nearest one."""
    from difflib import get_close_matches

    options = list(choices)
    by_folded = {str(option).casefold(): option for option in options}
    nearest = get_close_matches(str(name).casefold(), by_folded, n=1)
    if nearest:
        return PriorlyError(f"unknown {kind} {name!r}; did you mean {by_folded[nearest[0]]!r}?")
    return PriorlyError(f"unknown {kind} {name!r}; the choices are {listing(options, 12)}")


def require(module: str, extra: str) -> Any:
    """A module that comes with one of the package's extras."""
    try:
        return import_module(module)
    except ImportError:
        raise PriorlyError(
            f"this needs {module}: install priorly with its {extra!r} extra"
        ) from None
