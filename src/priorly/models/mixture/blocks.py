"""Blocks: sets of columns that are independent of the others within a cluster.

A block holds its prior, and works on `Statistics` with one group for each cluster. Arrays over
clusters and rows are (n_clusters, n_rows). A missing value is NaN, and is integrated out.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from priorly import distributions as dist
from priorly.distributions.base import Distribution
from priorly.distributions.families import Family, Statistics
from priorly.inference.approximate.missing_information import dirichlet_jacobians
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.special import special

Collect = Callable[[Matrix], tuple[Statistics, float]]
"""From the rows' shares in each cluster: their statistics, and the entropy of any missing values."""
Expect = Callable[[Matrix], tuple[Matrix, Collect]]
"""From some rows: their expected log-likelihoods, and how to collect their statistics."""

_PROBE = 1e-3


class Gradients(NamedTuple):
    """Gradients in each cluster's whitened parameters, for Louis's correction."""

    values: Array  # of each row's log-likelihood, (n_clusters, n_rows, n_slopes)
    jacobians: Array  # of each of the marginals, (n_clusters, n_marginals, n_slopes)
    missing: Array  # the covariance that missing values give the values, summed over the rows

    @classmethod
    def without_gaps(cls, values: Array, jacobians: Array) -> "Gradients":
        count, _, size = values.shape
        jacobians = np.broadcast_to(jacobians, (count, *jacobians.shape[-2:]))
        return cls(values, jacobians, np.zeros((count, size, size)))


@dataclass(frozen=True, eq=False)
class ColumnBlock:
    columns: list[str]

    def empty(self, count: int) -> Statistics:
        """The statistics of `count` clusters with no rows."""
        raise NotImplementedError

    def expectation(self, data: Statistics) -> Expect:
        raise NotImplementedError

    def log_evidence(self, data: Statistics) -> Vector:
        raise NotImplementedError

    def log_predictive(self, data: Statistics, rows: Matrix) -> Matrix:
        raise NotImplementedError

    def column_predictives(self, data: Statistics, rows: Matrix, column: int) -> Distribution:
        """A column's predictive given a row's other columns, broadcasting to (n_rows, n_clusters)."""
        raise NotImplementedError

    def marginals(self, data: Statistics) -> dict[str, Any]:
        """By name, the posterior of what each cluster has for a mean or a share."""
        raise NotImplementedError

    def n_gradients(self, correlated: bool) -> int:
        """A cluster's parameters, with or without those that link columns."""
        return 1

    def gradients(
        self, data: Statistics, rows: Matrix, shares: Matrix, correlated: bool
    ) -> Gradients:
        raise NotImplementedError

    def embed(self, rows: Matrix) -> Matrix:
        """The rows as centred points, for a first division by distance."""
        raise NotImplementedError

    def overall_sd(self, marginal: int, mean: float) -> float:
        """The SD over all rows of what one of the `marginals` is the mean of."""
        raise NotImplementedError

    def sample(self, data: Statistics, clusters: Any, rng: np.random.Generator) -> Matrix:
        return self.column_predictives(data[clusters], np.empty((0, 1)), 0).sample(
            random_state=rng
        )[:, None]

    def rescaled_to(self, data: Statistics) -> tuple[Self, Statistics]:
        """The block as if these clusters held all the rows, and their statistics in its new units.

        Otherwise a withheld cluster would be the difference between all the rows and these.
        """
        return self, data

    def log_hyperprior(self) -> float:
        """What learning the prior has cost: zero or less."""
        return 0.0

    def refit_prior(self, data: Statistics) -> Self:
        """The block with a prior that suits these clusters better, if the prior is one to be
        learned.
        """
        return self


def level_prior(counts: Vector) -> Vector:
    """A Dirichlet prior worth a row for each level, spread as the levels are over all the rows."""
    return counts.size * (counts + 1.0) / (counts + 1.0).sum()


@dataclass(frozen=True, eq=False)
class Categories(ColumnBlock):
    """One column of codes into `levels`, under a Dirichlet prior."""

    levels: list[Any]
    concentration: Vector

    def _indicators(self, rows: Matrix) -> Matrix:
        return (rows == np.arange(len(self.levels))).astype(np.float64)

    def empty(self, count: int) -> Statistics:
        return Statistics(
            np.zeros(count), np.zeros((count, len(self.levels))), None, np.zeros(count)
        )

    def expectation(self, data: Statistics) -> Expect:
        counts = self.concentration + data.total
        logs = special.digamma(counts) - special.digamma(counts.sum(axis=1, keepdims=True))

        def expect(rows: Matrix) -> tuple[Matrix, Collect]:
            seen = self._indicators(rows)
            return logs @ seen.T, lambda shares: (Statistics.of(seen, shares.T), 0.0)

        return expect

    def log_evidence(self, data: Statistics) -> Vector:
        def log_beta(counts: Any) -> Any:
            return special.gammaln(counts).sum(axis=-1) - special.gammaln(counts.sum(axis=-1))

        return log_beta(self.concentration + data.total) - log_beta(self.concentration)

    def _probabilities(self, data: Statistics) -> Matrix:
        counts = self.concentration + data.total
        return counts / counts.sum(axis=1, keepdims=True)

    def log_predictive(self, data: Statistics, rows: Matrix) -> Matrix:
        return np.log(self._probabilities(data)) @ self._indicators(rows).T

    def column_predictives(self, data: Statistics, rows: Matrix, column: int) -> Distribution:
        return dist.Categorical(self._probabilities(data))

    def marginals(self, data: Statistics) -> dict[str, Any]:
        counts = self.concentration + data.total
        rest = counts.sum(axis=1, keepdims=True) - counts + 1e-12
        names = (f"{self.columns[0]}={level}" for level in self.levels)
        return {name: dist.Beta(counts[:, at], rest[:, at]) for at, name in enumerate(names)}

    def rescaled_to(self, data: Statistics) -> tuple[Self, Statistics]:
        return replace(self, concentration=level_prior(data.total.sum(axis=0))), data

    def n_gradients(self, correlated: bool) -> int:
        return len(self.levels)

    def gradients(
        self, data: Statistics, rows: Matrix, shares: Matrix, correlated: bool
    ) -> Gradients:
        masses = self.concentration + data.total
        residuals = (self._indicators(rows) - self._probabilities(data)[:, None]) * ~np.isnan(rows)
        return Gradients.without_gaps(
            residuals / np.sqrt(masses)[:, None], dirichlet_jacobians(masses)
        )

    def overall_sd(self, marginal: int, mean: float) -> float:
        return max(mean * (1 - mean), 0.01) ** 0.5

    def embed(self, rows: Matrix) -> Matrix:
        shares = self.concentration / self.concentration.sum()
        return 1.5 * (self._indicators(rows) - shares) * ~np.isnan(rows)


@dataclass(frozen=True, eq=False)
class ConjugateColumn(ColumnBlock):
    """One column under any conjugate family whose rows have one sufficient statistic."""

    family: Family
    prior: Any
    centre: float
    unit: float

    def empty(self, count: int) -> Statistics:
        return Statistics(np.zeros(count), np.zeros(count), None, np.zeros(count))

    def _complete(self, rows: Matrix) -> tuple[Vector, Vector]:
        seen = ~np.isnan(rows[:, 0])
        return np.where(seen, rows[:, 0], max(self.family.support.low, 1.0)), seen

    def expectation(self, data: Statistics) -> Expect:
        # The evidence of a sliver of a row is its expected log-likelihood, which is linear in its
        # statistic: two probes give the whole line, for any family.
        posterior, family = self.family.update(self.prior, data), self.family
        probes = [Statistics(_PROBE, _PROBE * at) for at in (0.0, 1.0)]
        at_zero, at_one = (
            family.log_evidence(posterior, probe)[:, None] / _PROBE for probe in probes
        )

        def expect(rows: Matrix) -> tuple[Matrix, Collect]:
            x, seen = self._complete(rows)
            values = at_zero + (at_one - at_zero) * family.statistic(x)
            return values * seen, lambda shares: (family.statistics(x, (shares * seen).T), 0.0)

        return expect

    def log_evidence(self, data: Statistics) -> Vector:
        return self.family.log_evidence(self.prior, data)

    def log_predictive(self, data: Statistics, rows: Matrix) -> Matrix:
        x, seen = self._complete(rows)
        return np.where(seen, self.column_predictives(data, rows, 0).log_prob(x[:, None]).T, 0.0)

    def column_predictives(self, data: Statistics, rows: Matrix, column: int) -> Distribution:
        return self.family.predictive(self.family.update(self.prior, data))

    def marginals(self, data: Statistics) -> dict[str, Any]:
        found = self.family.marginals(self.family.update(self.prior, data))
        return {f"{self.columns[0]} ({name})": distribution for name, distribution in found.items()}

    def gradients(
        self, data: Statistics, rows: Matrix, shares: Matrix, correlated: bool
    ) -> Gradients:
        (x, seen), family = self._complete(rows), self.family
        posterior = family.update(self.prior, data)
        probe = Statistics(np.ones((x.size, 1)), family.statistic(x)[:, None])
        middle = posterior.mean()
        step = _PROBE * np.minimum(posterior.std(), middle - posterior.support[0])
        change = family.log_likelihood(middle, probe) - family.log_likelihood(middle - step, probe)
        values = np.nan_to_num(change * posterior.std() / (step + 1e-300)).T * seen
        return Gradients.without_gaps(
            values[:, :, None], np.ones((len(family.marginals(posterior)), 1))
        )

    def overall_sd(self, marginal: int, mean: float) -> float:
        # The parameter may be on another scale than the rows, as an exponential's rate is.
        return self.unit * abs(mean / self.centre) if self.centre and mean else 1.0

    def embed(self, rows: Matrix) -> Matrix:
        return np.nan_to_num((rows - self.centre) / self.unit)
