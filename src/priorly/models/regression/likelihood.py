"""The likelihood of a regression, a cache-sized block of rows at a time.

Its argument is a vector of *values*: group effects, then coefficients, and last of all the
family's own parameters. Each *outcome* has a linear predictor, with effects and coefficients of its
own; only the categorical family has more than one.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from priorly.inference.target import TARGET, Target
from priorly.models.regression.columns import DenseColumns, SparseColumns
from priorly.models.regression.families import Family
from priorly.models.regression.family_kernels import BLOCK, FAMILY
from priorly.numerics.arrays import IndexMatrix, Indices, Integers, Matrix, Vector, floats
from priorly.numerics.compile.jit import inner, kernel
from priorly.numerics.compile.records import Layout
from priorly.numerics.threads import run_threads, slices
from priorly.numerics.vector import add_scaled, copy, dot

_call_family = FAMILY.call


class _Rows(NamedTuple):
    callback: int
    family: int
    n_effects: int
    n_extras: int
    n_outcomes: int
    width: int  # the coefficients of one outcome
    response: Vector
    weights: Vector
    offset: Vector
    effects: IndexMatrix  # (n_slots, n_rows): which effect each row takes, slots with slopes first
    slopes: Matrix  # what those first slots' effects are multiplied by
    slot_outcomes: Indices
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
    """Each row's log-likelihood near `eta`, its offset left out. Arrays are (n_outcomes, n_rows).

    The curvature between two outcomes is minus the product of their `coupling`.
    """

    eta: Matrix
    scores: Matrix
    diagonal: Matrix
    coupling: Matrix

    def weights(self, c: int, d: int) -> Vector:
        return self.diagonal[c] if c == d else -self.coupling[c] * self.coupling[d]

    @property
    def pulls(self) -> Matrix:
        """The slope of the expansion where every predictor is zero."""
        pulls = self.scores + self.diagonal * self.eta
        if self.coupling.size:
            own = self.coupling * self.eta
            pulls -= self.coupling * (own.sum(axis=0) - own)
        return pulls


class Likelihood:
    def __init__(
        self,
        family: Family,
        rows: tuple[Vector, Vector, Vector],
        columns: DenseColumns | SparseColumns,
        slots: tuple[IndexMatrix, Matrix, Indices],
        n_effects: int,
    ) -> None:
        """`rows` are responses, weights and offsets; `slots` are effects, slopes and outcomes."""
        self.family, self.columns, self.n_effects = family, columns, n_effects
        self.response, self.weights, self.offset = (floats(values) for values in rows)
        self.effects, self.slopes, self.slot_outcomes = slots
        self.n_rows, self.n_extras = self.response.size, len(family.extras)
        self.n_outcomes = len(family.outcomes)
        each = family.row_cost * self.n_rows + 0.25 * columns.entries
        self.cost = self.n_outcomes * each + 1.2 * self.effects.size
        sizes = n_effects, self.n_extras, self.n_outcomes, columns.count
        self._fields: Any = (
            *sizes,
            self.response,
            self.weights,
            self.offset,
            *slots,
            *columns.kernel_fields(),
        )

    def context(self) -> Integers:
        addresses = _log_likelihood.address, self.family.kernel.address
        scratch = np.zeros((4, max((self.n_outcomes + 2) * BLOCK, self.n_extras)))
        return _LAYOUT.pack(_Rows(*addresses, *self._fields, *scratch))

    def at(self, values: Matrix) -> Vector:
        return Target(values.shape[1], self.context, self.cost).values(values)

    def linearise(self, values: Matrix) -> Linearised:
        """Averaged over the rows of `values`."""
        out, values = np.zeros((3 * self.n_outcomes, self.n_rows)), floats(values)

        def work(rows: slice) -> None:
            _accumulate(self.context(), values, rows.start, rows.stop, out)

        run_threads(work, self.pieces(len(values) * self.cost, 2e7))
        out /= len(values)
        eta, scores, diagonal = out.reshape(3, self.n_outcomes, self.n_rows)
        eta -= self.offset
        np.maximum(diagonal, 0.0, out=diagonal)
        coupling = np.empty((0, 0))
        if self.n_outcomes > 1:
            # A softmax's curvature at the mean probabilities, scaled to the mean diagonal.
            hits = self.response == np.arange(1, self.n_outcomes + 1)[:, None]
            chances = np.clip(hits - scores / np.maximum(self.weights, 1e-300), 0.0, 1.0)
            coupling = np.sqrt(diagonal * chances / np.maximum(1 - chances, 1e-12))
        return Linearised(eta, scores, diagonal, coupling)

    def pieces(self, cost: float, longest: float) -> list[slice]:
        count = 1 if cost < 5e5 else 2 * (int(cost / (2 * longest)) + 1)
        return slices(self.n_rows, max(-(-self.n_rows // count), 64))


@inner
def _predict(packed: Integers, values: Vector, start: int, outcome: int, eta: Vector) -> None:
    rows = unpack_rows(packed)
    coefficients, lines = values[rows.n_effects + outcome * rows.width :], rows.lines
    copy(eta, rows.offset[start:])
    grouped = lines.shape[0] & ~3
    for j in range(0, grouped, 4):
        a, b = lines[j, start:], lines[j + 1, start:]
        c, d = lines[j + 2, start:], lines[j + 3, start:]
        p, q, r, s = coefficients[j], coefficients[j + 1], coefficients[j + 2], coefficients[j + 3]
        for i in range(eta.size):
            eta[i] += p * a[i] + q * b[i] + r * c[i] + s * d[i]
    for j in range(grouped, lines.shape[0]):
        add_scaled(eta, coefficients[j], lines[j, start:])
    for slot in range(rows.effects.shape[0]):
        if rows.slot_outcomes[slot] != outcome:
            continue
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
def _pull_back(packed: Integers, score: Vector, start: int, outcome: int, gradient: Vector) -> None:
    rows = unpack_rows(packed)
    by_coefficient = gradient[rows.n_effects + outcome * rows.width :]
    for j in range(rows.lines.shape[0]):
        by_coefficient[j] += dot(score, rows.lines[j, start:])
    for slot in range(rows.effects.shape[0]):
        if rows.slot_outcomes[slot] != outcome:
            continue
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
    stop = start + eta.size // rows.n_outcomes
    given = eta, rows.response[start:stop], rows.weights[start:stop], extra
    return _call_family(rows.family, (*given, score, rows.curvature, by_extra))


@inner
def _predict_block(packed: Integers, values: Vector, start: int, size: int) -> None:
    rows = unpack_rows(packed)
    for outcome in range(rows.n_outcomes):
        _predict(packed, values, start, outcome, rows.eta[outcome * size : (outcome + 1) * size])


@TARGET.implement
def _log_likelihood(packed: Integers, values: Vector, gradient: Vector) -> float:
    """Adds to the gradient, which the caller has begun."""
    rows = unpack_rows(packed)
    first_extra = values.size - rows.n_extras
    by_extra = gradient[first_extra:] if gradient.size else rows.spare
    total = 0.0
    for start in range(0, rows.response.size, BLOCK):
        size = rows.response[start : start + BLOCK].size
        _predict_block(packed, values, start, size)
        eta = rows.eta[: rows.n_outcomes * size]
        score = rows.score[: eta.size if gradient.size else 0]
        total += score_block(packed, start, eta, values[first_extra:], score, by_extra)
        for outcome in range(score.size // size):
            _pull_back(
                packed, score[outcome * size : (outcome + 1) * size], start, outcome, gradient
            )
    return total


@kernel
def _accumulate(packed: Integers, values: Matrix, first: int, stop: int, out: Matrix) -> None:
    rows = unpack_rows(packed)
    for start in range(first, stop, BLOCK):
        size = BLOCK if start + BLOCK < stop else stop - start
        eta = rows.eta[: rows.n_outcomes * size]
        for draw in range(values.shape[0]):
            _predict_block(packed, values[draw], start, size)
            extra = values[draw, values.shape[1] - rows.n_extras :]
            score_block(packed, start, eta, extra, rows.score[: eta.size], rows.spare)
            for line in range(out.shape[0]):
                kind, outcome = divmod(line, rows.n_outcomes)
                found = eta if kind == 0 else rows.score if kind == 1 else rows.curvature
                add_scaled(out[line, start : start + size], 1.0, found[outcome * size :])
