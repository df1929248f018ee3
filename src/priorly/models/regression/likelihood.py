"""The likelihood of a regression, a cache-sized block of rows at a time.

Its argument is a vector of *values*: group effects, then coefficients, and last of all the
family's own parameter, if it has one.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from priorly.inference.target import TARGET, Target
from priorly.models.regression.columns import DenseColumns, SparseColumns
from priorly.models.regression.families import Family
from priorly.models.regression.family_kernels import BLOCK, FAMILY
from priorly.numerics.arrays import IndexMatrix, Indices, Integers, Matrix, Vector, floats
from priorly.numerics.jit import inner, kernel
from priorly.numerics.records import Layout
from priorly.numerics.threads import run_threads, slices
from priorly.numerics.vector import add_scaled, copy, dot

_call_family = FAMILY.call


class _Rows(NamedTuple):
    callback: int
    family: int
    n_effects: int
    n_extra: int
    response: Vector
    weights: Vector
    offset: Vector
    effects: IndexMatrix  # (n_slots, n_rows): which effect each row takes, slots with slopes first
    slopes: Matrix  # what those first slots' effects are multiplied by
    lines: Matrix
    sparse_starts: Integers
    sparse_columns: Indices
    sparse_values: Vector
    sparse_centres: Vector
    eta: Vector
    score: Vector
    curvature: Vector
    spare: Vector


_LAYOUT = Layout(_Rows)
unpack_rows = _LAYOUT.unpack


class Linearised(NamedTuple):
    """Each row's log-likelihood as pull * t - weight * t² / 2 near t = eta, its offset left out."""

    eta: Vector
    pulls: Vector
    weights: Vector


class Likelihood:
    def __init__(
        self,
        family: Family,
        rows: tuple[Vector, Vector, Vector],
        columns: DenseColumns | SparseColumns,
        effects: tuple[IndexMatrix, Matrix],
        n_effects: int,
    ) -> None:
        """`rows` are responses, weights and offsets; `effects` is as in `_Rows`."""
        self.family, self.columns, self.n_effects = family, columns, n_effects
        self.response, self.weights, self.offset = (floats(values) for values in rows)
        self.effects, self.slopes = effects
        self.n_rows = self.response.size
        self.cost = self.n_rows * (1.5 + 1.2 * len(self.effects)) + 0.25 * columns.entries
        self._column_fields = columns.kernel_fields()

    def context(self) -> Integers:
        addresses = _log_likelihood.address, self.family.kernel.address
        sizes: Any = self.n_effects, int(self.family.extra is not None)
        rows: Any = self.response, self.weights, self.offset, self.effects, self.slopes
        return _LAYOUT.pack(
            _Rows(*addresses, *sizes, *rows, *self._column_fields, *np.empty((4, BLOCK)))
        )

    def at(self, values: Matrix) -> Vector:
        return Target(values.shape[1], self.context, self.cost).values(values)

    def linearise(self, values: Matrix) -> Linearised:
        """Averaged over the rows of `values`."""
        out, values = np.zeros((3, self.n_rows)), floats(values)

        def work(rows: slice) -> None:
            _accumulate(self.context(), values, rows.start, rows.stop, out)

        run_threads(work, self.pieces(len(values) * self.cost, 2e7))
        eta, scores, weights = out / len(values)
        eta -= self.offset
        weights = np.maximum(weights, 0.0)
        return Linearised(eta, scores + weights * eta, weights)

    def pieces(self, cost: float, longest: float) -> list[slice]:
        count = 1 if cost < 5e5 else 2 * (int(cost / (2 * longest)) + 1)
        return slices(self.n_rows, max(-(-self.n_rows // count), 64))


@inner
def _predict(packed: Integers, values: Vector, start: int, eta: Vector) -> None:
    rows = unpack_rows(packed)
    coefficients, lines = values[rows.n_effects :], rows.lines
    copy(eta, rows.offset[start:])
    grouped = lines.shape[0] & ~3
    for j in range(0, grouped, 4):
        a, b, c, d = (
            lines[j, start:],
            lines[j + 1, start:],
            lines[j + 2, start:],
            lines[j + 3, start:],
        )
        p, q, r, s = coefficients[j], coefficients[j + 1], coefficients[j + 2], coefficients[j + 3]
        for i in range(eta.size):
            eta[i] += p * a[i] + q * b[i] + r * c[i] + s * d[i]
    for j in range(grouped, lines.shape[0]):
        add_scaled(eta, coefficients[j], lines[j, start:])
    for slot in range(rows.effects.shape[0]):
        effects = rows.effects[slot, start:]
        if slot < rows.slopes.shape[0]:
            slopes = rows.slopes[slot, start:]
            for i in range(eta.size):
                eta[i] += slopes[i] * values[effects[i]]
        else:
            for i in range(eta.size):
                eta[i] += values[effects[i]]
    if rows.sparse_starts.size:
        shift = dot(rows.sparse_centres, coefficients)
        for i in range(eta.size):
            eta[i] -= shift
            for entry in range(rows.sparse_starts[start + i], rows.sparse_starts[start + i + 1]):
                eta[i] += rows.sparse_values[entry] * coefficients[rows.sparse_columns[entry]]


@inner
def _pull_back(packed: Integers, score: Vector, start: int, gradient: Vector) -> None:
    rows = unpack_rows(packed)
    by_coefficient = gradient[rows.n_effects :]
    for j in range(rows.lines.shape[0]):
        by_coefficient[j] += dot(score, rows.lines[j, start:])
    for slot in range(rows.effects.shape[0]):
        effects = rows.effects[slot, start:]
        if slot < rows.slopes.shape[0]:
            slopes = rows.slopes[slot, start:]
            for i in range(score.size):
                gradient[effects[i]] += slopes[i] * score[i]
        else:
            for i in range(score.size):
                gradient[effects[i]] += score[i]
    if rows.sparse_starts.size:
        total = 0.0
        for i in range(score.size):
            total += score[i]
            for entry in range(rows.sparse_starts[start + i], rows.sparse_starts[start + i + 1]):
                by_coefficient[rows.sparse_columns[entry]] += rows.sparse_values[entry] * score[i]
        add_scaled(by_coefficient[: rows.sparse_centres.size], -total, rows.sparse_centres)


@inner
def score_block(
    packed: Integers, start: int, eta: Vector, extra: Vector, score: Vector, by_extra: Vector
) -> float:
    rows = unpack_rows(packed)
    given = eta, rows.response[start:], rows.weights[start:], extra
    return _call_family(rows.family, (*given, score, rows.curvature, by_extra))


@TARGET.implement
def _log_likelihood(packed: Integers, values: Vector, gradient: Vector) -> float:
    """Adds to the gradient, which the caller has begun."""
    rows = unpack_rows(packed)
    first_extra = values.size - rows.n_extra
    by_extra = gradient[first_extra:] if gradient.size else rows.spare
    total = 0.0
    for start in range(0, rows.response.size, BLOCK):
        eta = rows.eta[: rows.response.size - start]
        score = rows.score[: eta.size if gradient.size else 0]
        _predict(packed, values, start, eta)
        total += score_block(packed, start, eta, values[first_extra:], score, by_extra)
        if gradient.size:
            _pull_back(packed, score, start, gradient)
    return total


@kernel
def _accumulate(packed: Integers, values: Matrix, first: int, stop: int, out: Matrix) -> None:
    rows = unpack_rows(packed)
    for start in range(first, stop, BLOCK):
        eta = rows.eta[: stop - start]
        end = start + eta.size
        for draw in range(values.shape[0]):
            _predict(packed, values[draw], start, eta)
            extra = values[draw, values.shape[1] - rows.n_extra :]
            score_block(packed, start, eta, extra, rows.score[: eta.size], rows.spare)
            add_scaled(out[0, start:end], 1.0, eta)
            add_scaled(out[1, start:end], 1.0, rows.score)
            add_scaled(out[2, start:end], 1.0, rows.curvature)
