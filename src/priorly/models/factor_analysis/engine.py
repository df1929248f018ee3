"""Variational Bayes for x = W z + mean + noise, on standardised columns, with gaps integrated out.

Each column's loadings and mean are one Gaussian vector, and a row's scores are followed by a 1 to
match. Complete rows enter through their scatter alone, so a step costs nothing for each of them.
"""

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from priorly.distributions.scatter import Scatter
from priorly.io.streaming.checkpoints import statistic
from priorly.io.streaming.partitions import Source, add
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.special import special
from priorly.numerics.threads import map_threads, slices
from priorly.numerics.vector import LOG_2PI

_MEAN_PRECISION = 0.01
# A gamma prior on each noise precision, flat over many orders of magnitude.
_NOISE_SHAPE, _NOISE_RATE = 0.01, 1e-8
_CHUNK_ENTRIES = 2**18


class Data(NamedTuple):
    """The scatter of the complete rows, and a source of any others with their weights."""

    complete: Scatter
    gappy: Source | None


@dataclass(frozen=True, eq=False)
class Factors:
    """`shared` gives all columns one noise variance, and `point` fits by maximum likelihood.

    The prior variance of a factor's loadings is at least `least`: a needless factor would take
    thousands of steps to shrink it to zero.
    """

    loadings: Matrix  # (n_columns, rank + 1), the mean last
    doubts: Array  # the covariance of each row of `loadings`
    shapes: Vector
    rates: Vector
    shared: bool
    point: bool
    least: float

    @property
    def rank(self) -> int:
        return self.loadings.shape[1] - 1

    @property
    def precisions(self) -> Vector:
        return self.shapes / self.rates

    @property
    def squares(self) -> Array:
        """The expected outer product of each row of `loadings`."""
        return self.doubts + self.loadings[:, :, None] * self.loadings[:, None, :]

    def plug_in(self) -> "Factors":
        """With the doubt about the loadings folded into the noise: a normalised density."""
        variances = 1 / self.precisions + self.doubts.trace(0, 1, 2)
        return replace(self, doubts=0 * self.doubts, rates=self.shapes * variances, point=True)


@statistic(
    "Sums",
    dict(
        counts="", squares="", products="", moments="", rows="", all_moments="", log_likelihood=""
    ),
)
class Sums(NamedTuple):
    """For each column over the rows that have it, then over all rows."""

    counts: Vector
    squares: Vector
    products: Matrix
    moments: Array
    rows: float
    all_moments: Matrix
    log_likelihood: float

    def __add__(self, other: "Sums") -> "Sums":  # type: ignore[override]
        return Sums(*map(operator.add, self, other))


class Scores(NamedTuple):
    """Each row's scores, followed by a 1; their covariance; and the row's share of the bound."""

    means: Matrix
    covariances: Array
    log_likelihoods: Vector


def _column_terms(state: Factors, squares: Array) -> Vector:
    logs = np.log(state.shapes) if state.point else special.digamma(state.shapes)
    return 0.5 * (logs - np.log(state.rates) - LOG_2PI - state.precisions * squares[:, -1, -1])


def infer_scores(state: Factors, x: Matrix) -> Scores:
    rank, precisions, squares = state.rank, state.precisions, state.squares
    gaps = np.isnan(x)
    known = np.where(gaps, 0.0, x)
    seen = (~gaps).astype(np.float64) if gaps.any() else np.ones((1, x.shape[1]))
    totals = (seen @ (precisions[:, None] * squares.reshape(len(squares), -1))).reshape(
        -1, rank + 1, rank + 1
    )
    inner = totals[:, :rank, :rank] + np.eye(rank)
    covariances = np.linalg.inv(inner)
    pulls = known @ (precisions[:, None] * state.loadings)
    own = pulls[:, :rank] - totals[:, :rank, rank]
    means = (covariances @ own[:, :, None])[:, :, 0]
    log_roots = np.log(np.linalg.cholesky(inner).diagonal(0, 1, 2)).sum(axis=1)
    values = seen @ _column_terms(state, squares) - log_roots + pulls[:, rank]
    values += 0.5 * (np.einsum("nk,nk->n", own, means) - known**2 @ precisions)
    padded = np.pad(covariances, ((0, 0), (0, 1), (0, 1)))
    return Scores(np.column_stack([means, np.ones(len(x))]), padded, values)


def chunks(state: Factors, count: int) -> list[slice]:
    return slices(count, _CHUNK_ENTRIES // (len(state.loadings) + 3 * (state.rank + 1) ** 2) + 16)


def _complete_sums(state: Factors, data: Scatter) -> Sums:
    """Scores are linear in a complete row, so rows at the mean plus the root stand for them all."""
    points = data.mean + np.vstack([np.zeros(data.mean.size), data.root, -data.root])
    weights = np.append(data.count - len(data.root), np.full(2 * len(data.root), 0.5))
    means, covariances, values = infer_scores(state, points)
    moments = means.T * weights @ means + data.count * covariances[0]
    each = np.full(data.mean.size, data.count), weights @ points**2, points.T * weights @ means
    return Sums(*each, moments[None], data.count, moments, float(weights @ values))


def expect(state: Factors, data: Data) -> Sums:
    def work(x: Matrix, weights: Vector) -> Sums:
        means, covariances, values = infer_scores(state, x)
        moments = weights[:, None, None] * (covariances + means[:, :, None] * means[:, None, :])
        seen, known = (~np.isnan(x)).astype(np.float64), np.nan_to_num(x)
        by_column = (seen.T @ moments.reshape(len(x), -1)).reshape(-1, *moments.shape[1:])
        each = weights @ seen, weights @ known**2, known.T @ (weights[:, None] * means), by_column
        return Sums(*each, weights.sum(), moments.sum(axis=0), float(weights @ values))

    return add(_complete_sums(state, data.complete), _over_gaps(state, data, work))


def _over_gaps(state: Factors, data: Data, work: Callable[[Matrix, Vector], Any]) -> Any:
    """The sum of `work` over the rows with gaps, or None if there are none."""

    def total(x: Matrix, weights: Vector) -> Any:
        parts = map_threads(lambda rows: work(x[rows], weights[rows]), chunks(state, len(x)))
        return functools.reduce(add, parts)

    return data.gappy and data.gappy.reduce(total, "Filling gaps", at=state.loadings)


def _relevances(state: Factors) -> Vector:
    """The prior precision of each factor's loadings, at its best, and then of the means."""
    spread = state.squares.diagonal(0, 1, 2).mean(axis=0)[:-1]
    return np.append(1 / np.maximum(spread, state.least), _MEAN_PRECISION)


def _divergence(state: Factors) -> float:
    """Of the loadings and the noise from their priors."""
    if state.point:
        return 0.0
    relevances, size = _relevances(state), len(state.loadings)
    loadings = (state.squares.diagonal(0, 1, 2) @ relevances).sum() - size * (
        np.log(relevances) + 1
    ).sum()
    loadings -= np.linalg.slogdet(state.doubts)[1].sum()
    a, b = (part[: 1 if state.shared else None] for part in (state.shapes, state.rates))
    noise = (a - _NOISE_SHAPE) * special.digamma(a) - special.gammaln(a) + math.lgamma(_NOISE_SHAPE)
    noise += _NOISE_SHAPE * np.log(b / _NOISE_RATE) + a * (_NOISE_RATE - b) / b
    return float(0.5 * loadings + noise.sum())


def _maximise(state: Factors, sums: Sums) -> Factors:
    precisions = state.precisions
    prior = np.diag(np.full(state.rank + 1, 1e-10) if state.point else _relevances(state))
    doubts = np.linalg.inv(precisions[:, None, None] * sums.moments + prior)
    loadings = (doubts @ (precisions[:, None] * sums.products)[:, :, None])[:, :, 0]
    state = replace(state, loadings=loadings, doubts=doubts * (not state.point))
    misfits = (
        sums.squares
        - 2 * (loadings * sums.products).sum(axis=1)
        + (state.squares * sums.moments).sum(axis=(1, 2))
    )
    halves = np.maximum([sums.counts, misfits], 0.0) / 2
    halves = (
        np.broadcast_to(halves.sum(axis=1, keepdims=True), halves.shape) if state.shared else halves
    )
    weight = 1e-9 if state.point else 1.0
    # A floor under the noise keeps a column that the factors explain wholly from blowing up.
    rates = np.maximum(weight * _NOISE_RATE + halves[1], 1e-7 * halves[0])
    return _rotated(replace(state, shapes=weight * _NOISE_SHAPE + halves[0], rates=rates), sums)


def _rotated(state: Factors, sums: Sums) -> Factors:
    """White scores and orthogonal loadings, which plain updates approach only very slowly."""
    rank = state.rank
    root = np.linalg.cholesky(sums.all_moments[:rank, :rank] / sums.rows)
    axes = np.linalg.eigh(root.T @ state.squares.sum(axis=0)[:rank, :rank] @ root)[1][:, ::-1]
    turn = np.eye(rank + 1)
    turn[:rank, :rank] = root @ axes
    return replace(state, loadings=state.loadings @ turn, doubts=turn.T @ state.doubts @ turn)


def step(pair: tuple[Factors, Sums], data: Data) -> tuple[tuple[Factors, Sums], float]:
    state = _maximise(*pair)
    sums = expect(state, data)
    return (state, sums), sums.log_likelihood - _divergence(state)


def expected_scatter(state: Factors, data: Data) -> Scatter:
    """Of all the rows, with each gap as uncertain as the fit leaves it."""
    plain, size = state.plug_in(), len(state.loadings)

    def work(x: Matrix, weights: Vector) -> Scatter:
        means, covariances, _ = infer_scores(plain, x)
        gaps = np.isnan(x)
        filled = np.where(gaps, means @ plain.loadings.T, x)
        known = Scatter.of(filled[:, :-1], filled[:, -1], weights)
        roots = np.linalg.cholesky(covariances[:, :-1, :-1]) * np.sqrt(weights)[:, None, None]
        shared = ((roots.mT @ plain.loadings[:, :-1].T) * gaps[:, None, :]).reshape(-1, size)
        values, vectors = np.linalg.eigh(
            shared.T @ shared + np.diag(weights @ gaps / plain.precisions)
        )
        return replace(known, root=np.vstack([known.root, (vectors * np.sqrt(np.abs(values))).T]))

    return add(data.complete, _over_gaps(state, data, work))
