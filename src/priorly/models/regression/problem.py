"""A regression as arrays, whether it came from a formula or from a matrix."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from priorly.errors import PriorlyError
from priorly.numerics.arrays import Array, Integers, Matrix, Vector

MOST_COLUMNS = 20_000
MOST_ENTRIES = 2e9
RESERVED_NAMES = (
    "Intercept",
    "coefficients",
    "sd",
    "cor",
    "sigma",
    "dispersion",
    "dof",
    "shape",
    "precision",
    "gap",
    "threshold",
)
_MOST_MERGED_ENTRIES = 2e6


def check_size(columns: int, term: str = "", rows: int = 0) -> None:
    if columns > MOST_COLUMNS:
        hint = f"; if {term} has many levels, make it a group term: (1 | g)" if term else ""
        raise PriorlyError(f"the design has more than {MOST_COLUMNS:,} columns{hint}")
    if rows * columns > MOST_ENTRIES:
        raise PriorlyError(
            f"the design has {rows:,} rows and {columns:,} columns, over the limit of "
            f"{MOST_ENTRIES:,.0f} entries; make a factor with many levels a group term: (1 | g)"
        )


@dataclass(frozen=True, eq=False)
class Grouping:
    """A group term: the `columns` whose coefficients vary together over `levels`.

    `outcome` marks the names of the one for a class of a categorical response.
    """

    name: str
    columns: list[str]
    levels: list[Any]
    outcome: str = ""

    @property
    def effect_names(self) -> list[str]:
        return [f"{column}{self.outcome}|{self.name}" for column in self.columns]

    @property
    def sd_names(self) -> list[str]:
        return [f"sd({name})" for name in self.effect_names]

    @property
    def cor_names(self) -> list[str]:
        """In the order of a lower triangle, row by row."""
        pairs = ((a, b) for at, b in enumerate(self.columns) for a in self.columns[:at])
        return [f"cor({a},{b}{self.outcome}|{self.name})" for a, b in pairs]

    def correlations(self, draws: Mapping[str, Array]) -> Array:
        """The correlation matrix in each draw."""
        size = len(self.columns)
        matrices = np.tile(np.eye(size), (len(draws[self.sd_names[0]]), 1, 1))
        for name, row, column in zip(self.cor_names, *np.tril_indices(size, -1), strict=True):
            matrices[:, row, column] = matrices[:, column, row] = draws[name]
        return matrices


@dataclass(frozen=True, eq=False)
class Structure:
    """The names in a model. `related` lists sets of columns built from the same variables.

    Each of `outcomes` has its own copy of the coefficients and groupings, and ends their names.
    `classes` name the levels of an ordinal or categorical response.
    """

    columns: list[str]
    has_intercept: bool
    groupings: list[Grouping] = field(default_factory=list)
    related: list[list[int]] = field(default_factory=list)
    outcomes: list[str] = field(default_factory=lambda: [""])
    classes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_size(len(self.columns) * len(self.outcomes))
        names = self.names
        if not names:
            raise PriorlyError("the model has no intercept and no predictors")
        seen: set[str] = set()
        for name in names:
            if name in seen:
                raise PriorlyError(f"the model has {name!r} twice")
            seen.add(name)

    @property
    def coefficients(self) -> list[str]:
        names = ["Intercept"] * self.has_intercept + self.columns
        return [name + outcome for outcome in self.outcomes for name in names]

    @property
    def names(self) -> list[str]:
        """Of every parameter but the family's own."""
        grouped = (g.effect_names + g.sd_names + g.cor_names for g in self.all_groupings)
        return [*self.coefficients, *itertools.chain(*grouped)]

    @property
    def slopes(self) -> list[str]:
        """The coefficients but for the intercepts."""
        return [name + outcome for outcome in self.outcomes for name in self.columns]

    @property
    def all_groupings(self) -> list[Grouping]:
        return [replace(g, outcome=outcome) for outcome in self.outcomes for g in self.groupings]


class GroupRows(NamedTuple):
    codes: Integers
    values: Matrix  # (n_rows, n_columns of the grouping)


class Rows(NamedTuple):
    """Predictors: `columns` (dense or SciPy sparse) leaves the intercept out."""

    columns: Any
    offset: Vector
    groups: list[GroupRows]

    def take(self, rows: Array | slice) -> "Rows":
        groups = [GroupRows(group.codes[rows], group.values[rows]) for group in self.groups]
        return Rows(self.columns[rows], self.offset[rows], groups)


class Data(NamedTuple):
    """`trials` is there for the binomial family alone."""

    rows: Rows
    response: Vector
    trials: Vector | None = None
    weights: Vector | None = None

    @property
    def shares(self) -> Vector:
        """The weights, with ones where none were given."""
        return np.ones(self.response.size) if self.weights is None else self.weights

    def take(self, rows: Array | slice) -> "Data":
        trials, weights = (None if a is None else a[rows] for a in (self.trials, self.weights))
        return Data(self.rows.take(rows), self.response[rows], trials, weights)

    def merged(self) -> "Data":
        """Identical rows as one, in an order that depends only on their values.

        That saves work, and makes integer weights equal repeated rows draw for draw. Large data
        are left alone, since sorting them would cost more than it saves.
        """
        rows, count = self.rows, self.response.size
        if count * (rows.columns.shape[1] + 3 + 2 * len(rows.groups)) > _MOST_MERGED_ENTRIES:
            return self
        dense = rows.columns if isinstance(rows.columns, np.ndarray) else rows.columns.toarray()
        parts = [
            dense.T,
            rows.offset,
            self.response,
            *([] if self.trials is None else [self.trials]),
        ]
        parts += [part for group in rows.groups for part in (group.codes, group.values.T)]
        table = np.vstack(parts) + 0.0
        bits = table.view(np.uint64)
        multipliers = np.random.default_rng(0).integers(
            2**64, size=(len(table), 1), dtype=np.uint64
        )
        mixed = (bits ^ (bits >> 31)) * (multipliers | 1)
        order = np.argsort((mixed ^ (mixed >> 29)).sum(axis=0))
        order = order[self.shares[order] > 0]
        ordered = table[:, order]
        starts = np.flatnonzero(np.append(True, (ordered[:, 1:] != ordered[:, :-1]).any(axis=0)))
        weights = np.add.reduceat(self.shares[order], starts)
        # Rows of weight 1 go last, where a kernel may take a quicker path.
        heavy_first = np.argsort(weights == 1, kind="stable")
        distinct = self._replace(rows=rows._replace(columns=dense)).take(order[starts[heavy_first]])
        return distinct._replace(weights=weights[heavy_first])
