"""Blocks of numbers that are Gaussian within a cluster, with full or diagonal covariance.

The prior is normal-inverse-Wishart, or one normal-inverse-gamma for each column. Statistics are of
standardised columns.
"""

import functools
import math
import operator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from priorly import distributions as dist
from priorly.distributions.base import Distribution
from priorly.distributions.families import Statistics
from priorly.models.mixture.blocks import Collect, ColumnBlock, Expect, Gradients
from priorly.numerics.arrays import Array, Matrix, Vector, floats
from priorly.numerics.compile.jit import kernel
from priorly.numerics.special import special
from priorly.numerics.vector import LOG_2PI

# How firmly the clusters' typical variance is held near that of all the rows. Left free, it finds
# clusters in a few dozen rows of noise.
_RELUCTANCE = 3.0


class ClusterPosterior(NamedTuple):
    """Each cluster's normal-inverse-Wishart posterior."""

    mean: Matrix
    strength: Array
    dof: Array
    scale: Array


@dataclass(frozen=True, eq=False)
class Gaussian(ColumnBlock):
    """Columns are standardised by `centre` and `unit`; the rest is in those units.

    `location`, `strength`, `dof` and `scale` are the prior, the last two of which are refitted if
    it `learns_prior`. `rounding_variance` is the variance of each column's rounding: without it, a
    cluster would gain without limit by holding one repeated value. `point` fits by maximum
    likelihood instead.
    """

    centre: Vector
    unit: Vector
    location: Vector
    strength: float
    dof: float
    scale: Array
    rounding_variance: Vector
    learns_prior: bool
    point: bool = False

    def standardise(self, rows: Matrix) -> Matrix:
        return (rows - self.centre) / self.unit

    def embed(self, rows: Matrix) -> Matrix:
        return np.nan_to_num(self.standardise(rows))

    def overall_sd(self, marginal: int, mean: float) -> float:
        return float(self.unit[marginal])

    def posterior(self, data: Statistics) -> ClusterPosterior:
        if self.point:
            count = data.count + 1e-10
            return ClusterPosterior(data.mean, count, count, data.scatter + 1e-10 * self.scale)
        both = data + Statistics(self.strength, self.strength * self.location, self.scale)
        return ClusterPosterior(both.mean, both.count, self.dof + data.count, both.scatter)

    def _refitted(self, posterior: ClusterPosterior, precisions: Matrix, distances: Array) -> Self:
        """The prior's best parameters, from each cluster's expected precisions by column, and
        distance from the prior's mean.
        """
        half = self.dof / 2
        variances = (half * len(precisions) + _RELUCTANCE) / (
            half * precisions.sum(axis=0) + _RELUCTANCE
        )
        scale = self.dof * (np.diag(variances) if self.scale.ndim == 2 else variances)
        return replace(
            self, scale=scale, strength=min(float(self.centre.size / distances.mean()), 1.0)
        )

    def rescaled_to(self, data: Statistics) -> tuple[Self, Statistics]:
        full = self.scale.ndim == 2
        whole = functools.reduce(operator.add, (data[k] for k in range(len(data.total))))
        squares = whole.scatter.diagonal() if full else whole.scatter
        sd = np.sqrt(squares / np.maximum(whole.count, 1.0) + self.rounding_variance)
        sd = np.where(sd > 0, sd, 1.0)
        products = np.outer(sd, sd) if full else sd**2
        block = replace(
            self,
            centre=self.centre + self.unit * whole.mean,
            unit=self.unit * sd,
            location=self.location if self.learns_prior else (self.location - whole.mean) / sd,
            scale=self.scale / products,
            rounding_variance=self.rounding_variance / sd**2,
        )
        totals = (data.total - data.count.reshape(len(data.total), -1) * whole.mean) / sd
        return block, Statistics(data.count, totals, data.scatter / products, data.log_base)

    def log_hyperprior(self) -> float:
        variances = (self.scale.diagonal() if self.scale.ndim == 2 else self.scale) / self.dof
        return self.learns_prior * _RELUCTANCE * float((np.log(variances) + 1 - variances).sum())

    def _student_t(self, dof: Array, mean: Array, variance: Array, column: int) -> dist.StudentT:
        """Student-t distributions, from standardised units to the column's own."""
        location, unit = self.centre[column] + self.unit[column] * mean, self.unit[column]
        return dist.StudentT(1e9 if self.point else dof, location, unit * np.sqrt(variance))

    def marginals(self, data: Statistics) -> dict[str, Any]:
        mean, dof, variances, strength = self.by_column(self.posterior(data))
        return {
            name: self._student_t(dof[:, j], mean[:, j], variances[:, j] / strength[:, j], j)
            for j, name in enumerate(self.columns)
        }

    def by_column(self, posterior: ClusterPosterior) -> tuple[Matrix, ...]:
        """The mean, degrees of freedom, squared scale and strength, each (n_clusters, n_columns)."""
        raise NotImplementedError


@kernel
def _subtract_distances(
    x: Matrix, seen: Matrix, mean: Matrix, precision: Matrix, values: Matrix
) -> None:
    for k in range(mean.shape[0]):
        for j in range(mean.shape[1]):
            centre, half = mean[k, j], 0.5 * precision[k, j]
            for i in range(x.shape[1]):
                offset = (x[j, i] - centre) * seen[j, i]
                values[k, i] -= half * offset * offset


@kernel
def _sum_offsets(x: Matrix, seen: Matrix, mean: Matrix, shares: Matrix, sums: Array) -> None:
    """The weighted powers 0, 1 and 2 of the offsets from each cluster's mean."""
    for k in range(mean.shape[0]):
        for j in range(mean.shape[1]):
            centre, count, first, second = mean[k, j], 0.0, 0.0, 0.0
            for i in range(x.shape[1]):
                weight, offset = shares[k, i] * seen[j, i], x[j, i] - centre
                count += weight
                first += weight * offset
                second += weight * offset * offset
            sums[0, k, j], sums[1, k, j], sums[2, k, j] = count, first, second


@dataclass(frozen=True, eq=False)
class DiagonalGaussian(Gaussian):
    """Statistics have a count for each cluster and column."""

    def empty(self, count: int) -> Statistics:
        counts, totals, scatters = np.zeros((3, count, self.centre.size))
        return Statistics(counts, totals, scatters, np.zeros(count))

    def expectation(self, data: Statistics) -> Expect:
        mean, strength, dof, scale = self.posterior(data)
        precision = dof / scale
        uncertainty = (
            0.0 if self.point else special.digamma(dof / 2) - np.log(dof / 2) - 1 / strength
        )
        constant = 0.5 * (
            np.log(precision) + uncertainty - LOG_2PI - precision * self.rounding_variance
        )

        def expect(rows: Matrix) -> tuple[Matrix, Collect]:
            # The rows are innermost, which keeps the kernels' inner loops long.
            x = floats(self.standardise(rows).T)
            missing = np.isnan(x)
            x, seen = np.where(missing, 0.0, x), floats(~missing)
            values = constant @ seen
            _subtract_distances(x, seen, floats(mean), floats(precision), values)

            def collect(shares: Matrix) -> tuple[Statistics, float]:
                count, first, second = sums = np.empty((3, *mean.shape))
                _sum_offsets(x, seen, floats(mean), floats(shares), sums)
                scatter = second - first**2 / (count + 1e-300)
                scatter = np.maximum(scatter, 0.0) + count * self.rounding_variance
                return Statistics(
                    count, first + count * mean, scatter, -count @ np.log(self.unit)
                ), 0.0

            return values, collect

        return expect

    def log_evidence(self, data: Statistics) -> Vector:
        _, strength, dof, scale = self.posterior(data)
        if self.point:
            return data.log_base - 0.5 * (data.count * (np.log(scale / dof) + LOG_2PI + 1)).sum(
                axis=1
            )
        terms = (
            special.gammaln(dof / 2)
            - math.lgamma(self.dof / 2)
            - 0.5 * data.count * math.log(math.pi)
        )
        terms += 0.5 * (
            self.dof * np.log(self.scale) - dof * np.log(scale) + np.log(self.strength / strength)
        )
        return data.log_base + terms.sum(axis=1)

    def refit_prior(self, data: Statistics) -> Self:
        if not self.learns_prior:
            return self
        posterior = self.posterior(data)
        precisions = posterior.dof / posterior.scale
        distances = precisions * (posterior.mean - self.location) ** 2 + 1 / posterior.strength
        return self._refitted(posterior, precisions, distances.sum(axis=1))

    def by_column(self, posterior: ClusterPosterior) -> tuple[Matrix, ...]:
        return posterior.mean, posterior.dof, posterior.scale / posterior.dof, posterior.strength

    def n_gradients(self, correlated: bool) -> int:
        return 2 * self.centre.size

    def gradients(
        self, data: Statistics, rows: Matrix, shares: Matrix, correlated: bool
    ) -> Gradients:
        mean, strength, dof, scale = (part[:, None] for part in self.posterior(data))
        white = (self.standardise(rows) - mean) * np.sqrt(dof / scale)
        values = np.dstack([white / np.sqrt(strength), (white**2 - 1) / np.sqrt(2 * dof)])
        return Gradients.without_gaps(np.nan_to_num(values), np.eye(rows.shape[1], values.shape[2]))

    def column_predictives(self, data: Statistics, rows: Matrix, column: int) -> Distribution:
        mean, dof, variance, strength = (
            part[:, column] for part in self.by_column(self.posterior(data))
        )
        return self._student_t(dof, mean, variance * (1 + (not self.point) / strength), column)

    def log_predictive(self, data: Statistics, rows: Matrix) -> Matrix:
        distributions = (self.column_predictives(data, rows, j) for j in range(rows.shape[1]))
        parts = (
            np.nan_to_num(distribution.log_prob(x[:, None]))
            for distribution, x in zip(distributions, rows.T, strict=True)
        )
        return sum(parts, np.zeros((1, 1))).T

    def sample(self, data: Statistics, clusters: Any, rng: np.random.Generator) -> Matrix:
        distributions = (
            self.column_predictives(data[clusters], np.empty(0), j) for j in range(self.centre.size)
        )
        return np.column_stack(
            [distribution.sample(random_state=rng) for distribution in distributions]
        )


class Filled(NamedTuple):
    """Rows as offsets (n_clusters, n_rows, n_columns) from each mean, with missing values at their
    conditional means, under given precisions. The rest concerns only the rows in `incomplete`."""

    offsets: Array
    distances: Matrix
    incomplete: Array
    covariances: Array  # (n_clusters, n_patterns, n_columns, n_columns), zero where observed
    log_determinants: Matrix  # of each pattern's missing part
    patterns: Array  # of each gappy row


def fill_gaps(x: Matrix, mean: Matrix, precision: Array) -> Filled:
    missing = np.isnan(x)
    # Stored with the rows innermost, which keeps NumPy's inner loops long.
    offsets = (np.ascontiguousarray(x.T) - mean[:, :, None]).mT
    incomplete = np.flatnonzero(missing.any(axis=1)) if missing.any() else np.empty(0, int)
    covariances, log_determinants, patterns = np.empty(0), np.empty((len(mean), 0)), incomplete
    if incomplete.size:
        masks, patterns = np.unique(missing[incomplete], axis=0, return_inverse=True)
        both = masks[:, :, None] & masks[:, None, :]
        padded = np.where(both, precision[:, None], np.eye(x.shape[1]))
        covariances, log_determinants = np.linalg.inv(padded) * both, -np.linalg.slogdet(padded)[1]
        known = np.nan_to_num(offsets[:, incomplete])
        offsets[:, incomplete] = (
            known - (covariances[:, patterns] @ (known @ precision)[..., None])[..., 0]
        )
    distances = np.einsum("kdn,kdn->kn", precision @ offsets.mT, offsets.mT)
    return Filled(offsets, distances, incomplete, covariances, log_determinants, patterns)


@dataclass(frozen=True, eq=False)
class FullGaussian(Gaussian):
    def empty(self, count: int) -> Statistics:
        size = self.centre.size
        return Statistics(
            np.zeros(count), np.zeros((count, size)), np.zeros((count, size, size)), np.zeros(count)
        )

    def _halves(self, dof: Any) -> Array:
        return (np.asarray(dof)[..., None] - np.arange(self.centre.size)) / 2

    def expectation(self, data: Statistics) -> Expect:
        mean, strength, dof, scale = self.posterior(data)
        size, precision = self.centre.size, np.linalg.inv(scale) * dof[:, None, None]
        constant = (
            np.linalg.slogdet(precision)[1]
            - size * LOG_2PI
            - precision.diagonal(0, 1, 2) @ self.rounding_variance
        )
        if not self.point:
            constant += special.digamma(self._halves(dof)).sum(axis=1) - size * (
                np.log(dof / 2) + 1 / strength
            )

        def expect(rows: Matrix) -> tuple[Matrix, Collect]:
            offsets, distances, incomplete, covariances, determinants, patterns = fill_gaps(
                self.standardise(rows), mean, precision
            )
            missing = np.isnan(rows[incomplete])
            volumes = 0.5 * (determinants[:, patterns] + LOG_2PI * missing.sum(axis=1))
            values = 0.5 * (constant[:, None] - distances)
            values[:, incomplete] += volumes

            def collect(shares: Matrix) -> tuple[Statistics, float]:
                weighted = offsets.mT * shares[:, None, :]
                count, first, scatter = shares.sum(axis=1), weighted.sum(axis=2), weighted @ offsets
                scatter -= first[:, :, None] * first[:, None, :] / (count + 1e-300)[:, None, None]
                scatter += count[:, None, None] * np.diag(self.rounding_variance)
                base, entropy = -count * np.log(self.unit).sum(), 0.0
                if incomplete.size:
                    own = shares[:, incomplete]
                    by_pattern = np.array([np.bincount(patterns, line) for line in own])
                    scatter += np.einsum("kp,kpij->kij", by_pattern, covariances)
                    base += own @ missing @ np.log(self.unit)
                    entropy = float(np.vdot(own, volumes + 0.5 * missing.sum(axis=1)))
                return Statistics(count, first + count[:, None] * mean, scatter, base), entropy

            return values, collect

        return expect

    def log_evidence(self, data: Statistics) -> Vector:
        _, strength, dof, scale = self.posterior(data)
        size, log_determinants = self.centre.size, np.linalg.slogdet(scale)[1]
        if self.point:
            return data.log_base - 0.5 * data.count * (
                log_determinants + size * (LOG_2PI + 1 - np.log(dof))
            )
        gammas = special.gammaln(self._halves(dof)) - special.gammaln(self._halves(self.dof))
        twice = self.dof * np.linalg.slogdet(self.scale)[1] - dof * log_determinants
        twice += size * (np.log(self.strength / strength) - data.count * math.log(math.pi))
        return data.log_base + gammas.sum(axis=1) + twice / 2

    def refit_prior(self, data: Statistics) -> Self:
        if not self.learns_prior:
            return self
        posterior = self.posterior(data)
        precision, away = (
            np.linalg.inv(posterior.scale) * posterior.dof[:, None, None],
            posterior.mean - self.location,
        )
        distances = (
            np.einsum("ki,kij,kj->k", away, precision, away) + self.centre.size / posterior.strength
        )
        return self._refitted(posterior, precision.diagonal(0, 1, 2), distances)

    def n_gradients(self, correlated: bool) -> int:
        return (
            self.centre.size * (self.centre.size + 3) // 2 if correlated else 2 * self.centre.size
        )

    def gradients(
        self, data: Statistics, rows: Matrix, shares: Matrix, correlated: bool
    ) -> Gradients:
        mean, strength, dof, scale = self.posterior(data)
        size, root = self.centre.size, np.linalg.cholesky(scale / dof[:, None, None])
        whitener = np.linalg.inv(root)
        found = fill_gaps(self.standardise(rows), mean, whitener.mT @ whitener)
        white = found.offsets @ whitener.mT
        a, b = np.triu_indices(size) if correlated else np.diag_indices(size)
        products = white[..., a] * white[..., b] - (a == b)
        missing = np.zeros((len(mean), size + a.size, size + a.size))
        if found.incomplete.size:
            unknown = whitener[:, None] @ found.covariances @ whitener.mT[:, None]
            products[:, found.incomplete] += unknown[..., a, b][:, found.patterns]
            totals = np.array(
                [np.bincount(found.patterns, own) for own in shares[:, found.incomplete]]
            )
            missing[:, :size, :size] = np.einsum(
                "kp,kpij->kij", totals / strength[:, None], unknown
            )
        products /= np.sqrt(dof[:, None, None] * (1 + (a == b)))
        values = np.dstack([white / np.sqrt(strength)[:, None, None], products])
        return Gradients(values, np.pad(root, ((0, 0), (0, 0), (0, a.size))), missing)

    def _free(self, posterior: ClusterPosterior) -> Vector:
        return posterior.dof if self.point else posterior.dof - self.centre.size + 1

    def by_column(self, posterior: ClusterPosterior) -> tuple[Matrix, ...]:
        free = self._free(posterior)[:, None]
        parts = (
            posterior.mean,
            free,
            posterior.scale.diagonal(0, 1, 2) / free,
            posterior.strength[:, None],
        )
        return tuple(np.broadcast_arrays(*parts))

    def predictive(self, data: Statistics) -> tuple[Vector, Matrix, Array]:
        """The degrees of freedom, location and scale matrix of each cluster's t distribution."""
        posterior = self.posterior(data)
        free = self._free(posterior)
        variance_inflation = (1 + (not self.point) / posterior.strength) / free
        return (
            np.full_like(free, 1e7) if self.point else free,
            posterior.mean,
            posterior.scale * variance_inflation[:, None, None],
        )

    def log_predictive(self, data: Statistics, rows: Matrix) -> Matrix:
        dof, mean, scale = self.predictive(data)
        found, seen = fill_gaps(self.standardise(rows), mean, np.linalg.inv(scale)), ~np.isnan(rows)
        size, dof = seen.sum(axis=1), dof[:, None]
        gammas = special.gammaln((dof + np.arange(self.centre.size + 1)) / 2)
        twice = np.linalg.slogdet(scale)[1][:, None] + size * np.log(dof * math.pi)
        twice += (dof + size) * np.log1p(found.distances / dof)
        twice[:, found.incomplete] -= found.log_determinants[:, found.patterns]
        return gammas[:, size] - gammas[:, :1] - twice / 2 - seen @ np.log(self.unit)

    def column_predictives(self, data: Statistics, rows: Matrix, column: int) -> Distribution:
        dof, mean, scale = self.predictive(data)
        x = self.standardise(rows)
        x[:, column] = math.nan
        found, size = fill_gaps(x, mean, np.linalg.inv(scale)), (~np.isnan(x)).sum(axis=1)
        variance = found.covariances[:, found.patterns, column, column].T
        variance *= (dof + found.distances.T) / (dof + size[:, None])
        return self._student_t(
            dof + size[:, None], mean[:, column] + found.offsets[:, :, column].T, variance, column
        )

    def sample(self, data: Statistics, clusters: Any, rng: np.random.Generator) -> Matrix:
        out = np.empty((len(clusters), self.centre.size))
        for k, parameters in enumerate(zip(*self.predictive(data), strict=True)):
            out[clusters == k] = dist.MultivariateStudentT(*parameters).sample(
                int((clusters == k).sum()), rng
            )
        return self.centre + self.unit * out
