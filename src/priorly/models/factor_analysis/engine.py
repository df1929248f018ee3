"""Variational Bayes for x = W z + mean + noise, on standardised columns, with missing values
integrated out.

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
    incomplete: Source | None


@dataclass(frozen=True, eq=False)
class Factors:
    """`shared` gives all columns one noise variance, and `point_estimate` fits by maximum likelihood.

    The prior variance of a factor's loadings is at least `least_variance`: a needless factor would take
    thousands of steps to shrink it to zero.
    """

    loadings: Matrix  # (n_columns, rank + 1), the mean last
    loading_covariances: Array  # the covariance of each row of `loadings`
    shapes: Vector
    rates: Vector
    shared: bool
    point_estimate: bool
    least_variance: float

    @property
    def rank(self) -> int:
        return self.loadings.shape[1] - 1

    @property
    def precisions(self) -> Vector:
        return self.shapes / self.rates

    @property
    def squares(self) -> Array:
        """The expected outer product of each row of `loadings`."""
        return self.loading_covariances + self.loadings[:, :, None] * self.loadings[:, None, :]

    def plug_in(self) -> "Factors":
        """The model with the loadings' uncertainty folded into the noise, which gives a normalised
        density.
        """
        variances = 1 / self.precisions + self.loading_covariances.trace(0, 1, 2)
        return replace(
            self,
            loading_covariances=0 * self.loading_covariances,
            rates=self.shapes * variances,
            point_estimate=True,
        )


@statistic(
    "Sums",
    {
        "counts": "",
        "squares": "",
        "products": "",
        "moments": "",
        "rows": "",
        "all_moments": "",
        "log_likelihood": "",
    },
)
class Sums(NamedTuple):
    """Sufficient statistics for each column over the rows that have it, then over all rows."""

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
    logs = np.log(state.shapes) if state.point_estimate else special.digamma(state.shapes)
    return 0.5 * (logs - np.log(state.rates) - LOG_2PI - state.precisions * squares[:, -1, -1])


def infer_scores(state: Factors, x: Matrix) -> Scores:
    rank, precisions, squares = state.rank, state.precisions, state.squares
    missing = np.isnan(x)
    known = np.where(missing, 0.0, x)
    seen = (~missing).astype(np.float64) if missing.any() else np.ones((1, x.shape[1]))
    totals = (seen @ (precisions[:, None] * squares.reshape(len(squares), -1))).reshape(
        -1, rank + 1, rank + 1
    )
    inner = totals[:, :rank, :rank] + np.eye(rank)
    covariances = np.linalg.inv(inner)
    projections = known @ (precisions[:, None] * state.loadings)
    own = projections[:, :rank] - totals[:, :rank, rank]
    means = (covariances @ own[:, :, None])[:, :, 0]
    log_roots = np.log(np.linalg.cholesky(inner).diagonal(0, 1, 2)).sum(axis=1)
    values = seen @ _column_terms(state, squares) - log_roots + projections[:, rank]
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
    """The sum of `work` over the rows with missing values, or None if there are none."""

    def total(x: Matrix, weights: Vector) -> Any:
        parts = map_threads(lambda rows: work(x[rows], weights[rows]), chunks(state, len(x)))
        return functools.reduce(add, parts)

    return data.incomplete and data.incomplete.reduce(total, "Filling gaps", at=state.loadings)


def _relevances(state: Factors) -> Vector:
    """The prior precision of each factor's loadings, at its best, and then of the means."""
    mean_squares = state.squares.diagonal(0, 1, 2).mean(axis=0)[:-1]
    return np.append(1 / np.maximum(mean_squares, state.least_variance), _MEAN_PRECISION)


def _divergence(state: Factors) -> float:
    """The Kullback-Leibler divergence of the loadings' and the noise's posteriors from their priors."""
    if state.point_estimate:
        return 0.0
    relevances, size = _relevances(state), len(state.loadings)
    loadings = (state.squares.diagonal(0, 1, 2) @ relevances).sum() - size * (
        np.log(relevances) + 1
    ).sum()
    loadings -= np.linalg.slogdet(state.loading_covariances)[1].sum()
    a, b = (part[: 1 if state.shared else None] for part in (state.shapes, state.rates))
    noise = (a - _NOISE_SHAPE) * special.digamma(a) - special.gammaln(a) + math.lgamma(_NOISE_SHAPE)
    noise += _NOISE_SHAPE * np.log(b / _NOISE_RATE) + a * (_NOISE_RATE - b) / b
    return float(0.5 * loadings + noise.sum())


def _maximise(state: Factors, sums: Sums) -> Factors:
    precisions = state.precisions
    prior = np.diag(np.full(state.rank + 1, 1e-10) if state.point_estimate else _relevances(state))
    loading_covariances = np.linalg.inv(precisions[:, None, None] * sums.moments + prior)
    loadings = (loading_covariances @ (precisions[:, None] * sums.products)[:, :, None])[:, :, 0]
    state = replace(
        state,
        loadings=loadings,
        loading_covariances=loading_covariances * (not state.point_estimate),
    )
    residual_squares = (
        sums.squares
        - 2 * (loadings * sums.products).sum(axis=1)
        + (state.squares * sums.moments).sum(axis=(1, 2))
    )
    halves = np.maximum([sums.counts, residual_squares], 0.0) / 2
    halves = (
        np.broadcast_to(halves.sum(axis=1, keepdims=True), halves.shape) if state.shared else halves
    )
    weight = 1e-9 if state.point_estimate else 1.0
    # A floor under the noise keeps a column that the factors explain wholly from blowing up.
    rates = np.maximum(weight * _NOISE_RATE + halves[1], 1e-7 * halves[0])
    return _rotated(replace(state, shapes=weight * _NOISE_SHAPE + halves[0], rates=rates), sums)


def _rotated(state: Factors, sums: Sums) -> Factors:
    """A parameter-expansion step to white scores and orthogonal loadings, which plain updates
    approach only very slowly.
    """
    rank = state.rank
    root = np.linalg.cholesky(sums.all_moments[:rank, :rank] / sums.rows)
    axes = np.linalg.eigh(root.T @ state.squares.sum(axis=0)[:rank, :rank] @ root)[1][:, ::-1]
    turn = np.eye(rank + 1)
    turn[:rank, :rank] = root @ axes
    return replace(
        state,
        loadings=state.loadings @ turn,
        loading_covariances=turn.T @ state.loading_covariances @ turn,
    )


def step(pair: tuple[Factors, Sums], data: Data) -> tuple[tuple[Factors, Sums], float]:
    state = _maximise(*pair)
    sums = expect(state, data)
    return (state, sums), sums.log_likelihood - _divergence(state)


def expected_scatter(state: Factors, data: Data) -> Scatter:
    """The expected scatter of all the rows, with each missing value integrated out."""
    plain, size = state.plug_in(), len(state.loadings)

    def work(x: Matrix, weights: Vector) -> Scatter:
        means, covariances, _ = infer_scores(plain, x)
        missing = np.isnan(x)
        filled = np.where(missing, means @ plain.loadings.T, x)
        known = Scatter.of(filled[:, :-1], filled[:, -1], weights)
        roots = np.linalg.cholesky(covariances[:, :-1, :-1]) * np.sqrt(weights)[:, None, None]
        shared = ((roots.mT @ plain.loadings[:, :-1].T) * missing[:, None, :]).reshape(-1, size)
        values, vectors = np.linalg.eigh(
            shared.T @ shared + np.diag(weights @ missing / plain.precisions)
        )
        return replace(known, root=np.vstack([known.root, (vectors * np.sqrt(np.abs(values))).T]))

    return add(data.complete, _over_gaps(state, data, work))
