"""The likelihood of a model without groups at many coefficients near its mode, in antithetic pairs.

One matrix product gives every row's shift for both members of a pair. It runs in single precision,
since its errors are relative to the shifts, which are small, and they cancel over the rows. With
many rows the shifts are so small that a polynomial fitted to each row's log-likelihood is exact to
far below rounding, and its odd and even parts serve both signs at a tenth of the cost.
"""

import numpy as np
from numpy.polynomial import chebyshev

from priorly.models.regression.families.base import BLOCK
from priorly.models.regression.fit.likelihood import Likelihood, block_log_likelihood, unpack_rows
from priorly.numerics.arrays import Array, Integers, Matrix, Vector, floats
from priorly.numerics.compile.jit import inner, kernel
from priorly.numerics.threads import map_threads, slices
from priorly.numerics.vector import add_scaled, copy, fill
from priorly.progress import Progress

_PAIRS_AT_ONCE = 256
_NODES = chebyshev.chebpts1(8)
# From the derivative at the nodes: the coefficients of t, t², ..., and the last two of the
# Chebyshev series, which bound its error.
_TO_POWERS = np.linalg.inv(np.vander(_NODES, increasing=True)) / np.arange(1, 9)[:, None]
_TO_REMAINDER = np.linalg.inv(chebyshev.chebvander(_NODES, 7))[-2:]
_TO_TERMS = np.vstack([_TO_POWERS, _TO_REMAINDER])
_MOST_BLOCK_ERROR = 1e-4


def antithetic_log_likelihoods(
    likelihood: Likelihood, centre: Vector, steps: Matrix, auxiliaries: Matrix, progress: Progress
) -> Matrix:
    """At coefficients `centre` plus, then minus, each step: (2, n_steps)."""
    single, auxiliaries = steps.astype(np.float32), floats(auxiliaries)
    designs = likelihood.designs
    simple = len(designs) == 1 and not auxiliaries.size
    most = _PAIRS_AT_ONCE // len(designs) + 16
    batches = [(pairs, single[pairs]) for pairs in slices(len(steps), most)]

    def times(coefficients: Array, rows: slice) -> Array:
        """Each vector's predictors, one after another."""
        if all(design.columns is designs[0].columns for design in designs):
            stacked = coefficients.reshape(len(coefficients) * len(designs), -1)
            return designs[0].columns.times(stacked, rows).reshape(len(coefficients), -1)
        return np.hstack(
            [own.columns.times(coefficients[:, own.coefficients], rows) for own in designs]
        )

    def work(piece: slice) -> Matrix:
        totals, context = np.zeros((2, len(steps))), likelihood.context()
        etas = times(centre[None, :], piece).reshape(len(designs), -1)
        etas += [design.offset[piece] for design in designs]
        scratch = np.empty((_NODES.size + 1, BLOCK)), np.empty((_NODES.size, BLOCK), np.float32)
        for start in range(piece.start, piece.stop, BLOCK):
            rows = slice(start, min(start + BLOCK, piece.stop))
            eta = etas[:, start - piece.start : rows.stop - piece.start].ravel()
            for pairs, own in batches:
                given = context, start, eta, times(own, rows)
                if not (simple and _add_polynomials(*given, pairs.start, totals, *scratch)):
                    _add_exactly(*given, auxiliaries, pairs.start, totals)
        return totals

    pieces = likelihood.pieces(len(steps) * likelihood.cost, 2e8)
    progress.restart("Weighing draws", len(pieces))
    return np.sum(list(map_threads(work, pieces, progress)), axis=0)


@inner
def _fit_polynomials(
    packed: Integers, start: int, eta: Vector, reach: float, scores: Matrix, powers: Array
) -> float:
    """Fill in each row's coefficients. Gives the block's log-likelihood, or NaN if it is too rough."""
    rows, size = unpack_rows(packed), eta.size
    moved, work = rows.eta[:size], scores[_NODES.size, :size]
    for node in range(_NODES.size):
        for i in range(size):
            moved[i] = eta[i] + reach * _NODES[node]
        block_log_likelihood(packed, start, moved, rows.spare[:0], scores[node, :size], rows.spare)
    error = 0.0
    for term in range(len(_TO_TERMS)):
        fill(work, 0.0)
        for node in range(_NODES.size):
            add_scaled(work, reach * _TO_TERMS[term, node], scores[node])
        if term < _NODES.size:
            copy(powers[term, :size], work)
        else:
            for i in range(size):
                error += abs(work[i])
    if not 0 < error < _MOST_BLOCK_ERROR:
        return np.nan
    return block_log_likelihood(packed, start, eta, rows.spare[:0], work[:0], rows.spare)


@kernel
def _add_polynomials(
    packed: Integers,
    start: int,
    eta: Vector,
    shifts: Array,
    first: int,
    totals: Matrix,
    scores: Matrix,
    powers: Array,
) -> bool:
    """False, with nothing added, if no polynomial is close enough over the reach of the shifts."""
    # Without their signs, floats are in the order of their bits, and a maximum of those vectorises.
    largest = np.int32(0)
    for pair in range(shifts.shape[0]):
        shift = shifts[pair]
        for i in range(shift.size):
            bits = np.int32(np.float32(shift[i]).view(np.int32) & 0x7FFFFFFF)
            largest = bits if bits > largest else largest
    reach = np.float64(np.int32(largest).view(np.float32))
    level = _fit_polynomials(packed, start, eta, reach, scores, powers)
    if np.isnan(level):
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
    auxiliaries: Array,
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
            auxiliary = auxiliaries[side * totals.shape[1] + first + pair]
            totals[side, first + pair] += block_log_likelihood(
                packed, start, eta, auxiliary, eta[:0], rows.spare
            )
