"""The kinds of random term that a formula can call, by the name of the function."""

from collections.abc import Callable
from typing import TypeVar

from priorly.errors import PriorlyError
from priorly.io.saving.schema import Record
from priorly.models.regression.formula.transforms import FUNCTIONS
from priorly.models.regression.terms.random import RandomTerm

TERM_KINDS: dict[str, type[RandomTerm]] = {}
Kind = TypeVar("Kind", bound=type[RandomTerm])


def register_term(function: str) -> Callable[[Kind], Kind]:
    """A decorator that lets formulas write a kind of term as `function(...)`, and models save it."""

    def register(kind: Kind) -> Kind:
        if function in (*FUNCTIONS, "I", "offset", "cbind", "ordered"):
            raise PriorlyError(
                f"formulas already have a function {function!r}; choose another name"
            )
        TERM_KINDS[function] = kind
        return kind

    return register


def term_records() -> list[Record]:
    kinds = {f"term {function}": kind for function, kind in TERM_KINDS.items()}
    kinds["GroupTerm"] = RandomTerm
    return [Record(name, kind, kind.saved_fields) for name, kind in kinds.items()]
