"""Rank-normalised split R-hat, and bulk and tail effective sample sizes, as ArviZ gives them.

The definitions are in Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).
"""

import functools
import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from priorly.numerics.arrays import Array, Integers, Matrix, Vector
from priorly.numerics.compile.jit import inner, kernel
from priorly.numerics.threads import run_threads, slices
from priorly.numerics.vector import dot

_PIECE_ENTRIES = 2**16


class Convergence(NamedTuple):
    """One entry for each parameter."""

    bulk_ess: Vector
    tail_ess: Vector
    rhat: Vector

    @property
    def worst_ess(self) -> float:
        return float(np.minimum(self.bulk_ess, self.tail_ess).min(initial=math.inf))

    @property
    def worst_rhat(self) -> float:
        return float(self.rhat.max(initial=1.0))


def measure(draws: Array) -> Convergence:
    """Of draws (n_chains, n_draws, n_parameters). A parameter that is stuck, or not finite, fails."""
    chains, length, count = draws.shape
    half = length // 2
    out = np.tile([0.0, 0.0, math.inf], (count, 1))
    if half < 2:
        return Convergence(*out.T)
    total = 2 * chains * half
    scores = _normal_scores(total)
    mask = (1 << total.bit_length()) - 1

    def work(columns: slice) -> None:
        values = np.empty((columns.stop - columns.start, chains, 2, half))
        values[:, :, 0] = draws[:, :half, columns].transpose(2, 0, 1)
        values[:, :, 1] = draws[:, -half:, columns].transpose(2, 0, 1)
        values = values.reshape(-1, total)
        # With its index in the last bits of each number, a plain sort does the work of argsort.
        values[~np.isfinite(values.sum(axis=1))] = 0.0
        keys = values - values[:, :1]
        order = keys.view(np.int64)
        order &= ~mask
        order |= np.arange(total)
        keys.sort(axis=1)
        order &= mask
        scratch, folded_order = np.empty((3, total)), np.empty(total, np.int64)
        _measure_rows(values, order, 2 * chains, scores, scratch, folded_order, out[columns])

    run_threads(work, slices(count, _PIECE_ENTRIES // total))
    return Convergence(*out.T)


@functools.lru_cache(maxsize=8)
def _normal_scores(count: int) -> Vector:
    """Blom's normal score for the ranks 1, 1.5, 2, ..., count."""
    levels = (np.arange(2, 2 * count + 1) / 2 - 0.375) / (count + 0.25)
    return np.fromiter(map(NormalDist().inv_cdf, levels.tolist()), np.float64)


@inner
def _score(ordered: Vector, order: Integers, scores: Vector, out: Vector) -> None:
    """Put the normal score of each value's rank in its place. Ties share their average rank."""
    start = 0
    while start < ordered.size:
        stop = start + 1
        while stop < ordered.size and ordered[stop] == ordered[start]:
            stop += 1
        score = scores[start + stop - 1]
        while start < stop:
            out[np.uint64(order[start])] = score
            start += 1


@inner
def _centre(series: Vector, chains: int) -> tuple[float, float]:
    """Centre each chain in place. Gives the variance within chains, and the pooled estimate."""
    length = series.size // chains
    total = squares = 0.0
    for chain in range(chains):
        values = series[chain * length : (chain + 1) * length]
        mean = 0.0
        for i in range(length):
            mean += values[i]
        mean /= length
        for i in range(length):
            values[i] -= mean
        total += mean
        squares += mean * mean
    between = (squares - total * total / chains) / (chains - 1)
    variance = dot(series, series) / series.size
    return variance * length / (length - 1), variance + between


@inner
def _covariance(series: Vector, chains: int, lag: int) -> float:
    length = series.size // chains
    total = 0.0
    for start in range(0, series.size, length):
        total += dot(series[start + lag : start + length], series[start:])
    return total / series.size


@inner
def _effective_size(series: Vector, chains: int) -> tuple[float, float]:
    """The ESS, by Geyer's initial monotone sequence, and R-hat."""
    within, pooled = _centre(series, chains)
    if not within > 0.0:
        return 0.0, math.inf
    even = 1.0
    pair = smallest = 2.0 - (within - _covariance(series, chains, 1)) / pooled
    time, lag = -1.0, 2
    while lag < series.size // chains - 2 and pair > 0.0:
        smallest = pair if pair < smallest else smallest
        time += 2.0 * smallest
        even = 1.0 - (within - _covariance(series, chains, lag)) / pooled
        pair = even + 1.0 - (within - _covariance(series, chains, lag + 1)) / pooled
        lag += 2
    time += even if even > 0.0 or pair >= 0.0 else 0.0
    least = 1.0 / math.log10(series.size)
    return series.size / (time if time > least else least), math.sqrt(pooled / within)


@kernel
def _measure_rows(
    values: Matrix,
    orders: Array,
    chains: int,
    scores: Vector,
    scratch: Matrix,
    folded_order: Integers,
    out: Matrix,
) -> None:
    ordered, folded, series = scratch[0], scratch[1], scratch[2]
    total = ordered.size
    for row in range(values.shape[0]):
        draws, order = values[row], orders[row]
        for i in range(total):
            ordered[i] = draws[np.uint64(order[i])]
        _score(ordered, order, scores, series)
        out[row, 0], rhat = _effective_size(series, chains)

        # Distances from the median come out sorted by merging the two halves outward.
        down, up = total // 2 - 1, total // 2
        median = 0.5 * (ordered[down] + ordered[up])
        for i in range(total):
            below = median - ordered[down] if down >= 0 else math.inf
            above = ordered[up] - median if up < total else math.inf
            lower = up >= total or (down >= 0 and below < above)
            folded[i] = below if lower else above
            folded_order[i] = order[down if lower else up]
            down -= lower
            up += not lower
        _score(folded, folded_order, scores, series)
        within, pooled = _centre(series, chains)
        folded_rhat = math.sqrt(pooled / within)
        out[row, 2] = folded_rhat if folded_rhat > rhat else rhat

        out[row, 1] = math.inf
        for level in (0.05, 0.95):
            cut = ordered[int(level * (total - 1))]
            for i in range(total):
                series[i] = 1.0 if draws[i] <= cut else 0.0
            ess = _effective_size(series, chains)[0]
            out[row, 1] = ess if ess < out[row, 1] else out[row, 1]
