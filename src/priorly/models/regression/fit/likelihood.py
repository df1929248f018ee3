"""The log-likelihood of a regression and its gradient, a cache-sized block of rows at a time.

Its argument is a vector of *values*: the random effects, then each predictor's coefficients, and
last of all the family's auxiliary parameters.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from priorly.inference.target import TARGET, Target
from priorly.models.regression.families.base import BLOCK, FAMILY, Curvature, Family
from priorly.models.regression.fit.columns import DenseColumns, SparseColumns
from priorly.numerics.arrays import IndexMatrix, Indices, Integers, Matrix, Records, Vector, floats
from priorly.numerics.compile.jit import inner, kernel
from priorly.numerics.compile.records import Layout
from priorly.numerics.threads import run_threads, slices
from priorly.numerics.vector import add_scaled, copy, dot

_call_family = FAMILY.call


class ScaledDesign(NamedTuple):
    """One predictor's design, in the scaled coordinates of the values.

    Attributes:
        coefficients: Where its coefficients stand among the values.
        effects: (n_slots, n_rows), the effect that each row takes in each slot of its random terms.
        multipliers: For the first of those slots. The effects of the others count once.
    """

    columns: DenseColumns | SparseColumns
    coefficients: slice
    offset: Vector
    effects: IndexMatrix
    multipliers: Matrix


class _Predictor(NamedTuple):
    first: int
    offset: Vector
    effects: IndexMatrix
    multipliers: Matrix
    lines: Matrix
    sparse_starts: Integers
    sparse_columns: Indices
    sparse_values: Vector
    sparse_centres: Vector


class _Rows(NamedTuple):
    callback: int
    family: int
    n_auxiliaries: int
    predictors: Records
    response: Vector
    weights: Vector
    eta: Vector
    by_eta: Vector
    curvature: Vector
    spare: Vector


_PREDICTOR, _ROWS = Layout(_Predictor), Layout(_Rows)
_unpack_predictor, unpack_rows = _PREDICTOR.unpack, _ROWS.unpack


class Quadratic(NamedTuple):
    """Each row's log-likelihood to second order about `eta`, which leaves out the offset.

    The arrays are (n_predictors, n_rows).
    """

    eta: Matrix
    gradient: Matrix
    curvature: Curvature

    @property
    def gradient_at_zero(self) -> Matrix:
        """The gradient of the expansion where every predictor is zero."""
        return self.gradient + self.curvature.times(self.eta)


class Likelihood:
    """`response` and `weights` are as the family's kernel takes them."""

    def __init__(
        self, family: Family, response: Vector, weights: Vector, designs: Sequence[ScaledDesign]
    ) -> None:
        self.family, self.designs = family, designs
        self.response, self.weights = floats(response), floats(weights)
        self.n_rows, self.n_auxiliaries = self.response.size, len(family.auxiliaries)
        self.cost = sum(
            family.row_cost * self.n_rows + 0.25 * own.columns.entries + 1.2 * own.effects.size
            for own in designs
        )
        """Roughly the nanoseconds that one gradient takes."""
        self._predictors = _PREDICTOR.pack_all(
            [
                _Predictor(own.coefficients.start, *own[2:], *own.columns.kernel_fields())
                for own in designs
            ]
        )
        self._scratch_size = max((family.n_curvatures + 3) * BLOCK, self.n_auxiliaries)

    def context(self) -> Integers:
        return _ROWS.pack(
            _Rows(
                _log_likelihood.address,
                self.family.kernel.address,
                self.n_auxiliaries,
                self._predictors,
                self.response,
                self.weights,
                *np.zeros((4, self._scratch_size)),
            )
        )

    def at(self, values: Matrix) -> Vector:
        """The log-likelihood at each row of values."""
        return Target(values.shape[1], self.context, self.cost).values(values)

    def expand(self, values: Matrix) -> Quadratic:
        """The second-order expansion of each row, averaged over the rows of `values`."""
        count, values = len(self.designs), floats(values)
        out = np.zeros((2 * count + self.family.n_curvatures, self.n_rows))

        def work(rows: slice) -> None:
            _accumulate(self.context(), values, rows.start, rows.stop, out)

        run_threads(work, self.pieces(len(values) * self.cost, 2e7))
        out /= len(values)
        eta, gradient, entries = out[:count], out[count : 2 * count], out[2 * count :]
        for line, design in zip(eta, self.designs, strict=True):
            line -= design.offset
        curvature = self.family.curvature(entries, gradient, self.response, self.weights)
        return Quadratic(eta, gradient, curvature)

    def pieces(self, cost: float, longest: float) -> list[slice]:
        count = 1 if cost < 5e5 else 2 * (int(cost / (2 * longest)) + 1)
        return slices(self.n_rows, max(-(-self.n_rows // count), 64))


@inner
def _predict(packed: Integers, values: Vector, start: int, eta: Vector) -> None:
    """One linear predictor, for the rows from `start` on."""
    design = _unpack_predictor(packed)
    coefficients, lines = values[design.first :], design.lines
    copy(eta, design.offset[start:])
    grouped = lines.shape[0] & ~3
    for j in range(0, grouped, 4):
        a, b = lines[j, start:], lines[j + 1, start:]
        c, d = lines[j + 2, start:], lines[j + 3, start:]
        p, q, r, s = coefficients[j], coefficients[j + 1], coefficients[j + 2], coefficients[j + 3]
        for i in range(eta.size):
            eta[i] += p * a[i] + q * b[i] + r * c[i] + s * d[i]
    for j in range(grouped, lines.shape[0]):
        add_scaled(eta, coefficients[j], lines[j, start:])
    for slot in range(design.effects.shape[0]):
        effects = design.effects[slot, start:]
        if slot < design.multipliers.shape[0]:
            multipliers = design.multipliers[slot, start:]
            for i in range(eta.size):
                eta[i] += multipliers[i] * values[effects[i]]
        else:
            for i in range(eta.size):
                eta[i] += values[effects[i]]
    if design.sparse_starts.size:
        shift = dot(design.sparse_centres, coefficients)
        for i in range(eta.size):
            eta[i] -= shift
            for entry in range(
                design.sparse_starts[start + i], design.sparse_starts[start + i + 1]
            ):
                eta[i] += design.sparse_values[entry] * coefficients[design.sparse_columns[entry]]


@inner
def _backpropagate(packed: Integers, by_eta: Vector, start: int, gradient: Vector) -> None:
    """Add the design's transpose times the gradient in one predictor."""
    design = _unpack_predictor(packed)
    by_coefficient = gradient[design.first :]
    for j in range(design.lines.shape[0]):
        by_coefficient[j] += dot(by_eta, design.lines[j, start:])
    for slot in range(design.effects.shape[0]):
        effects = design.effects[slot, start:]
        if slot < design.multipliers.shape[0]:
            multipliers = design.multipliers[slot, start:]
            for i in range(by_eta.size):
                gradient[effects[i]] += multipliers[i] * by_eta[i]
        else:
            for i in range(by_eta.size):
                gradient[effects[i]] += by_eta[i]
    if design.sparse_starts.size:
        total = 0.0
        for i in range(by_eta.size):
            total += by_eta[i]
            for entry in range(
                design.sparse_starts[start + i], design.sparse_starts[start + i + 1]
            ):
                by_coefficient[design.sparse_columns[entry]] += (
                    design.sparse_values[entry] * by_eta[i]
                )
        add_scaled(by_coefficient[: design.sparse_centres.size], -total, design.sparse_centres)


@inner
def block_log_likelihood(
    packed: Integers,
    start: int,
    eta: Vector,
    auxiliary: Vector,
    by_eta: Vector,
    by_auxiliary: Vector,
) -> float:
    rows = unpack_rows(packed)
    stop = start + eta.size // len(rows.predictors)
    given = eta, rows.response[start:stop], rows.weights[start:stop], auxiliary
    return _call_family(rows.family, (*given, by_eta, rows.curvature, by_auxiliary))


@inner
def _predict_block(packed: Integers, values: Vector, start: int, size: int) -> None:
    rows = unpack_rows(packed)
    for at in range(len(rows.predictors)):
        _predict(rows.predictors[at], values, start, rows.eta[at * size : (at + 1) * size])


@TARGET.implement
def _log_likelihood(packed: Integers, values: Vector, gradient: Vector) -> float:
    """Adds to the gradient, which the caller has begun."""
    rows = unpack_rows(packed)
    first_auxiliary = values.size - rows.n_auxiliaries
    by_auxiliary = gradient[first_auxiliary:] if gradient.size else rows.spare
    total = 0.0
    for start in range(0, rows.response.size, BLOCK):
        size = rows.response[start : start + BLOCK].size
        _predict_block(packed, values, start, size)
        eta = rows.eta[: len(rows.predictors) * size]
        by_eta = rows.by_eta[: eta.size if gradient.size else 0]
        total += block_log_likelihood(
            packed, start, eta, values[first_auxiliary:], by_eta, by_auxiliary
        )
        for at in range(by_eta.size // size):
            _backpropagate(
                rows.predictors[at], by_eta[at * size : (at + 1) * size], start, gradient
            )
    return total


@kernel
def _accumulate(packed: Integers, values: Matrix, first: int, stop: int, out: Matrix) -> None:
    rows = unpack_rows(packed)
    count = len(rows.predictors)
    for start in range(first, stop, BLOCK):
        size = BLOCK if start + BLOCK < stop else stop - start
        eta = rows.eta[: len(rows.predictors) * size]
        for draw in range(values.shape[0]):
            _predict_block(packed, values[draw], start, size)
            auxiliary = values[draw, values.shape[1] - rows.n_auxiliaries :]
            block_log_likelihood(packed, start, eta, auxiliary, rows.by_eta[: eta.size], rows.spare)
            for line in range(out.shape[0]):
                kind = 0 if line < count else 1 if line < 2 * count else 2
                at = line - kind * count
                found = eta if kind == 0 else rows.by_eta if kind == 1 else rows.curvature
                add_scaled(out[line, start : start + size], 1.0, found[at * size :])
