"""A regression's data as arrays, whether they came from a formula or from a matrix."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from priorly.numerics.arrays import Array, Integers, Matrix, Vector

_MOST_MERGED_ENTRIES = 2e6


class TermRows(NamedTuple):
    """The rows of a random term's sparse design. Each row is a member of a few of its levels.

    Attributes:
        codes: (n_rows, n_members), the levels. Codes past the term's own count `new_levels`.
        values: (n_rows, n_members * n_columns), what each member's effects are multiplied by.
        new_levels: The labels of the levels that the fit has not seen.
    """

    codes: Integers
    values: Matrix
    new_levels: Sequence[Any] = ()

    def take(self, rows: Array | slice) -> "TermRows":
        return TermRows(self.codes[rows], self.values[rows], self.new_levels)


class PredictorRows(NamedTuple):
    """The design of one linear predictor. `columns`, dense or SciPy sparse, omits the intercept."""

    columns: Any
    offset: Vector
    terms: Sequence[TermRows] = ()

    def take(self, rows: Array | slice) -> "PredictorRows":
        terms = [term.take(rows) for term in self.terms]
        return PredictorRows(self.columns[rows], self.offset[rows], terms)


class Rows(NamedTuple):
    """The design of each of a model's formulas. `columns` and `offset` are those of the first."""

    designs: Sequence[PredictorRows]

    @classmethod
    def of_matrix(cls, columns: Any, terms: Sequence[TermRows] = ()) -> "Rows":
        return cls([PredictorRows(columns, np.zeros(columns.shape[0]), terms)])

    @property
    def columns(self) -> Any:
        return self.designs[0].columns

    @property
    def offset(self) -> Vector:
        return self.designs[0].offset

    @property
    def size(self) -> int:
        return self.offset.size

    def take(self, rows: Array | slice) -> "Rows":
        return Rows([design.take(rows) for design in self.designs])


class Data(NamedTuple):
    """Rows with their responses. `trials` is there only for a family that takes them."""

    rows: Rows
    response: Vector
    trials: Vector | None = None
    weights: Vector | None = None

    @property
    def row_weights(self) -> Vector:
        """The weights, with ones where none were given."""
        return np.ones(self.response.size) if self.weights is None else self.weights

    def take(self, rows: Array | slice) -> "Data":
        trials, weights = (None if a is None else a[rows] for a in (self.trials, self.weights))
        return Data(self.rows.take(rows), self.response[rows], trials, weights)

    def merged(self) -> "Data":
        """Identical rows as one weighted row, in an order that depends only on their values.

        That saves work, and makes integer weights equal repeated rows draw for draw. Large data
        are left alone, since sorting them would cost more than it saves.
        """
        designs, weights = self.rows.designs, self.row_weights
        terms = [term for design in designs for term in design.terms]
        width = sum(design.columns.shape[1] for design in designs)
        width += 3 + sum(2 * term.codes.shape[1] for term in terms)
        if self.response.size * width > _MOST_MERGED_ENTRIES:
            return self
        designs = [design._replace(columns=_dense(design.columns)) for design in designs]
        parts = [part for design in designs for part in (design.columns.T, design.offset)]
        parts += [self.response] if self.trials is None else [self.response, self.trials]
        parts += [part for term in terms for part in (term.codes.T, term.values.T)]
        # Adding zero turns -0.0 into 0.0, so that equal numbers have equal bits.
        table = np.vstack(parts) + 0.0
        order = np.argsort(_hash_columns(table))
        order = order[weights[order] > 0]
        ordered = table[:, order]
        starts = np.flatnonzero(np.append(True, (ordered[:, 1:] != ordered[:, :-1]).any(axis=0)))
        totals = np.add.reduceat(weights[order], starts)
        # Rows of weight 1 go last, where a kernel may take a quicker path.
        heavy_first = np.argsort(totals == 1, kind="stable")
        distinct = self._replace(rows=Rows(designs)).take(order[starts[heavy_first]])
        return distinct._replace(weights=totals[heavy_first])


def _dense(columns: Any) -> Matrix:
    return columns if isinstance(columns, np.ndarray) else columns.toarray()


def _hash_columns(table: Matrix) -> Array:
    bits = table.view(np.uint64)
    multipliers = np.random.default_rng(0).integers(2**64, size=(len(table), 1), dtype=np.uint64)
    mixed = (bits ^ (bits >> 31)) * (multipliers | 1)
    return (mixed ^ (mixed >> 29)).sum(axis=0)
