"""The derivative of a regression's design by one column of its table."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from priorly.io.tables.columns import select
from priorly.models.regression.data import PredictorRows, Rows
from priorly.models.regression.formula.design import Design
from priorly.models.regression.formula.syntax import columns_read
from priorly.numerics.arrays import Array, Matrix, Vector

_STEP, _LEAST_STEP = 1e-4, 1e-7


class Derivative(NamedTuple):
    """The `values` at some `places` among the `width` columns of `as_numbers`; the rest are zero."""

    values: Matrix
    places: Array
    width: int
    in_coefficients_alone: bool

    def full(self) -> Matrix:
        out = np.zeros((len(self.values), self.width))
        out[:, self.places] = self.values
        return out


def derivative(design: Design, frame: Any, column: str) -> Derivative:
    """By central differences, on only the terms that read the column where that is possible."""
    first, *further = design.predictors
    elsewhere = [*first.offsets, *(n for t in first.terms for p in t.products for n in p.variables)]
    if further or column in columns_read(elsewhere):
        values = _differences(design, frame, column)
        return Derivative(values, np.arange(values.shape[1]), values.shape[1], False)
    reads = [column in columns_read(own.variables) for own in first.products]
    products = [own for own, read in zip(first.products, reads, strict=True) if read]
    reduced = replace(design, predictors=[first._replace(products=products, offsets=(), terms=[])])
    places = np.flatnonzero(np.repeat(reads, [len(own.columns) for own in first.products]))
    width = len(first.coefficients.columns) + 1 + sum(own.term.size for own in first.terms)
    values = _differences(reduced, frame[reduced.predictor_columns], column)
    return Derivative(values[:, : places.size], places, width, True)


def _differences(design: Design, frame: Any, column: str) -> Matrix:
    """A step in proportion to the value keeps a logarithm defined. Where such a step is lost to
    rounding, one in proportion to the column's SD is taken."""
    x = np.asarray(select(frame, [column])[column], np.float64)
    sd = x.std() or np.abs(x).max() or 1.0

    def between(low: Vector, high: Vector) -> tuple[Matrix, Array]:
        below, above = (
            as_numbers(design.new_rows(frame.assign(**{column: at}))) for at in (low, high)
        )
        return (above - below) / (high - low)[:, None], np.abs(above - below) <= 1e-9 * np.abs(
            above
        )

    step = _STEP * np.where(x == 0, sd, np.minimum(np.abs(x), sd))
    # At zero the step is forward only, where a root is still defined.
    found, lost = between(np.where(x == 0, x, x - step), x + step)
    if not (tiny := step < _LEAST_STEP * sd).any():
        return found
    coarse = between(x, x + np.where(tiny, np.copysign(_LEAST_STEP * sd, x), step))[0]
    return np.where(tiny[:, None] & lost, coarse, found)


def as_numbers(rows: Rows) -> Matrix:
    """Every number of the designs, side by side: columns, offset, and each term's multipliers."""
    return np.column_stack(
        [
            part
            for own in rows.designs
            for part in (own.columns, own.offset, *(term.values for term in own.terms))
        ]
    )


def with_numbers(rows: Rows, numbers: Matrix) -> Rows:
    """Rows with the levels of `rows`, and other numbers."""
    taken = 0

    def take(count: int) -> Matrix:
        nonlocal taken
        taken += count
        return numbers[:, taken - count : taken]

    designs = []
    for own in rows.designs:
        columns, offset = take(own.columns.shape[1]), take(1)[:, 0]
        terms = [term._replace(values=take(term.values.shape[1])) for term in own.terms]
        designs.append(PredictorRows(columns, offset, terms))
    return Rows(designs)
