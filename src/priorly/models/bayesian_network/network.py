"""A checked network: its graph, its tables, and what follows from the graph alone."""

import functools
import graphlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from priorly.errors import PriorlyError, unknown
from priorly.io.tables.labels import loose
from priorly.numerics.arrays import Array, Integers, Vector, floats

MOST_VARIABLES = 10_000
# Three thirds written to three places must pass.
_ROUNDING = 2e-3


def find(kind: str, label: Any, choices: Sequence[Any]) -> int:
    """The place of a label, or of the only one that is spelled nearly as it is."""
    if label in choices:
        return choices.index(label)
    near = [at for at, choice in enumerate(choices) if loose(choice) == loose(label)]
    if len(near) != 1:
        raise unknown(kind, label, choices)
    return near[0]


def parents_first(names: list[str], parents: list[list[int]]) -> list[int]:
    if not 0 < len(names) <= MOST_VARIABLES:
        raise PriorlyError(f"a network needs 1 to {MOST_VARIABLES:,} variables")
    try:
        return list(graphlib.TopologicalSorter(dict(enumerate(parents))).static_order())
    except graphlib.CycleError as error:
        cycle = " -> ".join(names[at] for at in error.args[1])
        raise PriorlyError(f"the network has a cycle: {cycle}") from None


@dataclass(frozen=True, eq=False)
class Network:
    """Each table has an axis for each parent, and last one for the variable itself."""

    names: list[str]
    states: list[list[Any]]
    parents: list[list[int]]
    tables: list[Array]

    def __post_init__(self) -> None:
        for name, states, parents, table in zip(
            self.names, self.states, self.parents, self.tables, strict=True
        ):
            if not states or len(set(states)) < len(states):
                raise PriorlyError(f"{name!r} needs states, each named once")
            if len(set(parents)) < len(parents) or min(parents, default=0) < 0:
                raise PriorlyError(f"{name!r} has the same parent twice")
            shape = (*(len(self.states[at]) for at in parents), len(states))
            if table.shape != shape:
                raise PriorlyError(f"the table of {name!r} has shape {table.shape}, not {shape}")
            if not (table >= 0).all():
                raise PriorlyError(f"the table of {name!r} has a negative or missing entry")
            sums = table.sum(axis=-1)
            for row in np.argwhere(abs(sums - 1) > _ROUNDING)[:1]:
                given = self.condition(parents, row)
                raise PriorlyError(f"P({name}{given}) sums to {sums[tuple(row)]:.6g}, not 1")
        parents_first(self.names, self.parents)

    @classmethod
    def of(cls, variables: Mapping[str, Mapping[str, Any]]) -> Self:
        names, states, parents, tables = list(variables), [], [], []
        for name, entry in variables.items():
            if not isinstance(entry, Mapping) or set(entry) - {"parents"} != {"states", "table"}:
                raise PriorlyError(f"{name!r} needs a dict of states, table and perhaps parents")
            states.append(list(entry["states"]))
            parents.append([find("variable", p, names) for p in listed(entry.get("parents"))])
            try:
                tables.append(np.array(entry["table"], float))
            except (TypeError, ValueError):
                raise PriorlyError(f"the table of {name!r} must be an array of numbers") from None
        return cls(list(map(str, names)), states, parents, tables)

    def condition(self, parents: Sequence[int], row: Iterable[Any]) -> str:
        pairs = (f"{self.names[p]}={self.states[p][s]}" for p, s in zip(parents, row, strict=True))
        return " | " * bool(parents) + ", ".join(pairs)

    @functools.cached_property
    def sizes(self) -> Integers:
        return np.array([len(states) for states in self.states], np.int64)

    @functools.cached_property
    def families(self) -> list[list[int]]:
        return [[*parents, at] for at, parents in enumerate(self.parents)]

    @functools.cached_property
    def order(self) -> list[int]:
        return parents_first(self.names, self.parents)

    @functools.cached_property
    def probabilities(self) -> list[Array]:
        """The tables, with the rounding of their sums taken out."""
        return [table / table.sum(axis=-1, keepdims=True) for table in self.tables]

    @functools.cached_property
    def values(self) -> Vector:
        return floats(np.concatenate([table.ravel() for table in self.probabilities]))

    @functools.cached_property
    def indexes(self) -> list[pd.Index]:
        return [pd.Index(s, name=name) for name, s in zip(self.names, self.states, strict=True)]

    def ancestors(self, variables: Iterable[int]) -> set[int]:
        """The ancestors of some variables, themselves included."""
        found, waiting = set(), list(variables)
        while waiting:
            if (at := waiting.pop()) not in found:
                found.add(at)
                waiting += self.parents[at]
        return found

    def separated(self, first: set[int], second: set[int], given: set[int]) -> bool:
        """Whether `given` cuts every path in the moral graph of the ancestors."""
        touching: dict[int, list[int]] = {}
        for at in self.ancestors(first | second | given):
            for member in self.families[at]:
                touching.setdefault(member, []).append(at)
        reached, waiting = set(), list(first)
        while waiting:
            if (at := waiting.pop()) not in reached and at not in given:
                reached.add(at)
                waiting += [other for family in touching[at] for other in self.families[family]]
        return not reached & second

    def simulate(
        self, count: int, fixed: Mapping[int, int], rng: np.random.Generator
    ) -> tuple[Array, Vector]:
        """Draws (n_variables, count) with `fixed` held, and the log of each draw's weight."""
        codes = np.empty((len(self.names), count), np.min_scalar_type(self.sizes.max()))
        log_weights = np.zeros(count)
        for at in self.order:
            rows = self.probabilities[at][tuple(codes[self.parents[at]])]
            if at in fixed:
                codes[at] = fixed[at]
                with np.errstate(divide="ignore"):
                    log_weights += np.log(rows[..., fixed[at]])
            else:
                codes[at] = pick(rows, count, rng)
        return codes, log_weights


def listed(names: Any) -> list[Any]:
    return [] if names is None else [names] if isinstance(names, str) else list(names)


def pick(probabilities: Array, count: int, rng: np.random.Generator) -> Array:
    """A state for each of `count` rows of probabilities, or for one row that they share."""
    return (rng.random((count, 1)) >= probabilities.cumsum(axis=-1)[..., :-1]).sum(axis=1)
