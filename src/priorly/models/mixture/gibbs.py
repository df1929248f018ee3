"""Collapsed Gibbs sampling of the partition of Gaussian rows (Neal, 2000, algorithm 3)."""

import math
from typing import NamedTuple

import numpy as np

from priorly.errors import PriorlyError
from priorly.inference.mcmc.convergence import measure
from priorly.inference.results import CHAINS, Diagnostics, judge_chains
from priorly.models.mixture.engine import WeightPrior
from priorly.models.mixture.gaussian import Gaussian
from priorly.numerics.arrays import Array, Integers, Matrix, Vector, floats
from priorly.numerics.compile.intrinsics import vector_at
from priorly.numerics.compile.jit import inner, kernel
from priorly.numerics.dense import cholesky_in_place
from priorly.numerics.random import new_stream, uniform
from priorly.numerics.threads import run_threads
from priorly.numerics.vector import add_scaled, copy, dot
from priorly.progress import Progress

MOST_ROWS = 20_000
_KEPT = 1000
_ROOM = 128
_VISITS_AT_ONCE = 200_000


class Partitions(NamedTuple):
    labels: Array  # (n_draws, n_rows)
    diagnostics: Diagnostics


def sample_partitions(
    block: Gaussian,
    shares: WeightPrior,
    x: Matrix,
    responsibilities: Matrix,
    max_iter: int,
    rng: np.random.Generator,
    progress: Progress,
) -> Partitions:
    """Chains start from draws of `responsibilities` (n_clusters, n_rows). They run twice as long,
    thinned, until the rows' summed log predictive and the number of clusters pass the check, or the
    sweeps run out.
    """
    if len(x) > MOST_ROWS or np.isnan(x).any():
        raise PriorlyError(f"inference='gibbs' takes at most {MOST_ROWS:,} rows, with no gaps")
    finite, size = shares.kind == "finite", x.shape[1]
    room = len(responsibilities) if finite else min(len(x), _ROOM + len(responsibilities)) + 1
    scale = block.scale if block.scale.ndim == 2 else np.diag(block.scale)
    prior = np.array(
        [block.strength, block.dof, shares.concentration, finite, block.scale.ndim == 2]
    )
    given = (
        floats(block.standardise(x) - block.location),
        floats(scale),
        floats(block.rounding_variance),
        prior,
    )
    labels = (responsibilities.cumsum(axis=0)[:-1] < rng.random((CHAINS, 1, len(x)))).sum(axis=1)
    streams = [new_stream(rng) for _ in range(CHAINS)]
    length = min(_KEPT, max_iter)
    kept, traces = np.empty((CHAINS, length, len(x)), np.uint8), np.empty((CHAINS, length, 2))

    def run(count: int, thin: int) -> None:
        progress.restart("Sampling partitions", count)
        batch = _VISITS_AT_ONCE // (thin * len(x)) + 1
        for start in range(0, count, batch):
            draws = slice(start, min(start + batch, count))

            def work(chain: int, draws: slice = draws) -> None:
                scratch = np.empty((room, 2 * size + _MEAN)), np.empty((2 * room, size, size))
                outputs = kept[chain, draws], traces[chain, draws]
                _sweeps(*given, labels[chain], *scratch, streams[chain], thin, *outputs)

            run_threads(work, range(CHAINS))
            progress.advance(draws.stop - start)

    run(min(100, length), 1)
    thin = 1
    while True:
        run(length, thin)
        figures = measure(traces[:, :, np.ptp(traces, axis=(0, 1)) > 1e-6])
        ess = min(figures.worst_ess, CHAINS * length)
        verdict = judge_chains("collapsed Gibbs sampling", ess, figures.worst_rhat, 0)
        thin *= 2
        if verdict.ok or thin * length > max_iter:
            return Partitions(kept.reshape(-1, len(x)), verdict)


# A cluster's line holds its count, the constant of its predictive, a probability,
# then its posterior mean and room for an offset. Its matrices are its scale and that one's factor.
_COUNT, _CONSTANT, _LOG_PROBABILITY, _MEAN = range(4)


@inner
def _move(
    line: Vector, scale: Matrix, x: Vector, sign: float, rounding_variance: Vector, strength: float
) -> None:
    """Add a row to a cluster, or with a sign of -1 take it out."""
    before = strength + line[_COUNT]
    mean, offset = line[_MEAN : _MEAN + x.size], line[_MEAN + x.size :]
    for j in range(x.size):
        offset[j] = x[j] - mean[j]
    add_scaled(mean, sign / (before + sign), offset)
    for j in range(x.size):
        add_scaled(scale[j, : j + 1], sign * before / (before + sign) * offset[j], offset)
        scale[j, j] += sign * rounding_variance[j]
    line[_COUNT] += sign


@inner
def _refresh(line: Vector, scale: Matrix, factor: Matrix, prior: Vector) -> None:
    size, full = scale.shape[0], prior[4]
    strength, dof = prior[0] + line[_COUNT], prior[1] + line[_COUNT]
    log_root = 0.0
    for i in range(size):
        for j in range(i):
            factor[i, j] = full * scale[i, j]
        factor[i, i] = scale[i, i]
    cholesky_in_place(vector_at(factor.ctypes.data, size * size), size)
    for i in range(size):
        log_root += math.log(factor[i, i])
    gammas = math.lgamma(0.5 * (dof + 1)) - math.lgamma(0.5 * (dof + 1 - (size if full else 1)))
    variance_inflation = 0.5 * size * math.log(strength / (strength + 1))
    line[_CONSTANT] = gammas * (1 if full else size) + variance_inflation - log_root


@inner
def _log_predictive(line: Vector, factor: Matrix, x: Vector, prior: Vector) -> float:
    strength, dof = prior[0] + line[_COUNT], prior[1] + line[_COUNT]
    shrink, white = strength / (strength + 1), line[_MEAN + x.size :]
    log_terms = 0.0
    for i in range(x.size):
        white[i] = (x[i] - line[_MEAN + i] - dot(white[:i], factor[i])) / factor[i, i]
        if not prior[4]:
            log_terms += math.log1p(shrink * white[i] * white[i])
    if prior[4]:
        log_terms = math.log1p(shrink * dot(white, white))
    return line[_CONSTANT] - 0.5 * (dof + 1) * log_terms


@inner
def _reset(line: Vector, scale: Matrix, prior_scale: Matrix) -> None:
    for j in range(line.size):
        line[j] = 0.0
    for j in range(scale.shape[0]):
        copy(scale[j], prior_scale[j])


@inner
def _choose(
    lines: Matrix, matrices: Array, x: Vector, prior: Vector, stream: Integers
) -> tuple[int, float]:
    """A cluster for a row, and the row's log predictive density, less a constant."""
    room, alpha, finite = matrices.shape[0] // 2, prior[2], prior[3]
    peak, fresh = -math.inf, True
    for k in range(room):
        count = lines[k, _COUNT]
        lines[k, _LOG_PROBABILITY] = -math.inf
        if finite or count or fresh:
            fresh = fresh and count > 0
            mass = count + alpha if finite or count == 0 else count
            lines[k, _LOG_PROBABILITY] = math.log(mass) + _log_predictive(
                lines[k], matrices[room + k], x, prior
            )
            peak = lines[k, _LOG_PROBABILITY] if lines[k, _LOG_PROBABILITY] > peak else peak
    total = 0.0
    for k in range(room):
        total += (
            math.exp(lines[k, _LOG_PROBABILITY] - peak)
            if lines[k, _LOG_PROBABILITY] > peak - 40
            else 0.0
        )
        lines[k, _LOG_PROBABILITY] = total
    point, chosen = total * uniform(stream), 0
    while chosen < room - 1 and lines[chosen, _LOG_PROBABILITY] < point:
        chosen += 1
    return chosen, peak + math.log(total)


@kernel
def _sweeps(
    x: Matrix,
    prior_scale: Matrix,
    rounding_variance: Vector,
    prior: Vector,
    labels: Integers,
    lines: Matrix,
    matrices: Array,
    stream: Integers,
    thin: int,
    kept: Array,
    traces: Matrix,
) -> None:
    room = matrices.shape[0] // 2
    for sweep in range(kept.shape[0] * thin):
        # Built afresh for each sweep, so that rounding cannot pile up.
        for k in range(room):
            if sweep == 0 or lines[k, _COUNT]:
                _reset(lines[k], matrices[k], prior_scale)
                _refresh(lines[k], matrices[k], matrices[room + k], prior)
        for i in range(labels.size):
            _move(lines[labels[i]], matrices[labels[i]], x[i], 1.0, rounding_variance, prior[0])
        for k in range(room):
            if lines[k, _COUNT]:
                _refresh(lines[k], matrices[k], matrices[room + k], prior)
        draw = sweep // thin
        traces[draw, 0] = traces[draw, 1] = 0.0
        for i in range(labels.size):
            for sign in (-1.0, 1.0):
                if sign > 0:
                    labels[i], score = _choose(lines, matrices, x[i], prior, stream)
                    traces[draw, 0] += score
                k = kept[draw, i] = labels[i]
                _move(lines[k], matrices[k], x[i], sign, rounding_variance, prior[0])
                if lines[k, _COUNT] == 0:
                    _reset(lines[k], matrices[k], prior_scale)
                _refresh(lines[k], matrices[k], matrices[room + k], prior)
        for k in range(room):
            traces[draw, 1] += lines[k, _COUNT] > 0
