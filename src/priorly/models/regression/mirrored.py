"""The likelihood of a model without groups at many coefficients near its mode, in mirrored pairs.

One matrix product gives every row's shift for both members of a pair. It runs in single precision,
since its errors are relative to the shifts, which are small, and they cancel over the rows. With
many rows the shifts are so small that a polynomial fitted to each row's log-likelihood is exact to
far below rounding, and its odd and even parts serve both signs at a tenth of the cost.
"""

import numpy as np
from numpy.polynomial import chebyshev

from priorly.models.regression.family_kernels import BLOCK
from priorly.models.regression.likelihood import Likelihood, score_block, unpack_rows
from priorly.numerics.arrays import Array, Integers, Matrix, Vector, floats
from priorly.numerics.jit import kernel
from priorly.numerics.threads import map_threads, slices
from priorly.progress import Progress

_PAIRS_AT_ONCE = 256
_NODES = chebyshev.chebpts1(8)
# From the derivative at the nodes: the coefficients of t, t², ..., and the last two of the
# Chebyshev series, which bound its error.
_TO_POWERS = np.linalg.inv(np.vander(_NODES, increasing=True)) / np.arange(1, 9)[:, None]
_TO_REMAINDER = np.linalg.inv(chebyshev.chebvander(_NODES, 7))[-2:]
_MOST_BLOCK_ERROR = 1e-4


def score_pairs(
    likelihood: Likelihood, centre: Vector, steps: Matrix, extras: Matrix, progress: Progress
) -> Matrix:
    """At coefficients `centre` plus, then minus, each step: (2, n_steps)."""
    single, extras = steps.astype(np.float32), floats(extras)
    simple = likelihood.n_outcomes == 1 and not extras.size

    def times(coefficients: Array, rows: slice) -> Array:
        """Each vector's predictors, one outcome after another."""
        by_outcome = coefficients.reshape(len(coefficients) * likelihood.n_outcomes, -1)
        return likelihood.columns.times(by_outcome, rows).reshape(len(coefficients), -1)

    def work(piece: slice) -> Matrix:
        totals, context = np.zeros((2, len(steps))), likelihood.context()
        for start in range(piece.start, piece.stop, BLOCK):
            rows = slice(start, min(start + BLOCK, piece.stop))
            eta = times(centre[None, :], rows)[0] + np.tile(
                likelihood.offset[rows], likelihood.n_outcomes
            )
            polynomials = None
            for pairs in slices(len(steps), _PAIRS_AT_ONCE // likelihood.n_outcomes + 16):
                shifts = times(single[pairs], rows)
                if pairs.start == 0 and simple:
                    polynomials = _fit_polynomials(
                        context, start, eta, 2 * float(shifts[:16].max())
                    )
                if not (
                    polynomials and _add_polynomials(*polynomials, shifts, pairs.start, totals)
                ):
                    _add_exactly(context, start, eta, shifts, extras, pairs.start, totals)
        return totals

    pieces = likelihood.pieces(len(steps) * likelihood.cost, 2e8)
    progress.restart("Weighing draws", len(pieces))
    return np.sum(list(map_threads(work, pieces, progress)), axis=0)


def _fit_polynomials(
    context: Integers, start: int, eta: Vector, reach: float
) -> tuple[float, float, Array] | None:
    """The block's log-likelihood, the reach, and each row's coefficients; None if too rough."""
    scores = np.empty((_NODES.size + 1, eta.size))
    level = _scores_at(context, start, eta + reach * np.append(_NODES, 0.0)[:, None], scores)
    if not 0 < reach * np.abs(_TO_REMAINDER @ scores[:-1]).sum() < _MOST_BLOCK_ERROR:
        return None
    return level, reach, (reach * _TO_POWERS @ scores[:-1]).astype(np.float32)


@kernel
def _scores_at(packed: Integers, start: int, etas: Matrix, scores: Matrix) -> float:
    """Gives the log-likelihood at the last row of `etas`."""
    spare = unpack_rows(packed).spare
    value = 0.0
    for node in range(etas.shape[0]):
        value = score_block(packed, start, etas[node], spare[:0], scores[node], spare)
    return value


@kernel
def _add_polynomials(
    level: float, reach: float, powers: Array, shifts: Array, first: int, totals: Matrix
) -> bool:
    """False, with nothing added, if any shift is beyond the reach."""
    limit, beyond = np.float32(reach), False
    for pair in range(shifts.shape[0]):
        for i in range(shifts.shape[1]):
            beyond |= abs(shifts[pair, i]) > limit
    if beyond:
        return False
    a, b, c, d = powers[0], powers[1], powers[2], powers[3]
    e, f, g, h = powers[4], powers[5], powers[6], powers[7]
    inverse = np.float32(1.0 / reach)
    for pair in range(shifts.shape[0]):
        shift = shifts[pair]
        odd = even = np.float32(0.0)
        for i in range(shift.size):
            t = shift[i] * inverse
            square = t * t
            odd += t * (a[i] + square * (c[i] + square * (e[i] + square * g[i])))
            even += square * (b[i] + square * (d[i] + square * (f[i] + square * h[i])))
        totals[0, first + pair] += level + even + odd
        totals[1, first + pair] += level + even - odd
    return True


@kernel
def _add_exactly(
    packed: Integers,
    start: int,
    centre: Vector,
    shifts: Array,
    extras: Array,
    first: int,
    totals: Matrix,
) -> None:
    rows = unpack_rows(packed)
    eta = rows.eta[: centre.size]
    for pair in range(shifts.shape[0]):
        shift = shifts[pair]
        for side in range(2):
            sign = 1.0 - 2.0 * side
            for i in range(eta.size):
                eta[i] = centre[i] + sign * shift[i]
            extra = extras[side * totals.shape[1] + first + pair]
            totals[side, first + pair] += score_block(
                packed, start, eta, extra, eta[:0], rows.spare
            )
