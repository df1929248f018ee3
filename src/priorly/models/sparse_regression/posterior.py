"""A sparse posterior in the data's own units, and the predictions that it makes."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from priorly import distributions as dist
from priorly.distributions.base import Scalar
from priorly.distributions.mixtures import Averaged
from priorly.distributions.predictive import Predictive
from priorly.models.sparse_regression.effects import Answer
from priorly.models.sparse_regression.problem import Problem, RowProblem
from priorly.models.sparse_regression.products import times
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.threads import slices
from priorly.report.tables import LEVELS


@dataclass(frozen=True, eq=False)
class SparsePosterior:
    """Exact `means` and `sds`, and `draws` (n_draws, n_columns), dense or sparse.

    `levels` are draws of the linear predictor at `centres`. `sigmas` is None for a binary response.
    `column_sds` are the columns' SDs, or 1 for a constant one.
    """

    means: Vector
    sds: Vector
    draws: Any
    centres: Vector
    column_sds: Vector
    levels: Vector
    sigmas: Vector | None

    @classmethod
    def of(
        cls, problem: Problem, answer: Answer, level: float, unit: float, rng: np.random.Generator
    ) -> "SparsePosterior":
        """`level` and `unit` undo the standardising of the response."""
        means, variances, draws = answer.means.copy(), answer.variances.copy(), answer.draws
        count, centres = answer.sigmas.size, np.zeros(means.size)
        white = rng.standard_normal((count // 2, len(getattr(problem, "whitener", [0]))))
        white = np.vstack([white, -white]) * answer.sigmas[:, None]
        white -= white.mean(axis=0)
        if isinstance(problem, RowProblem):
            kept, centres = problem.columns.kept, problem.columns.centres
            own = problem.covariate_means(draws) + white @ problem.whitener
            own += problem.covariate_means(means) - own.mean(axis=0)
            means[kept], variances[kept] = own[:, 1:].mean(axis=0), own[:, 1:].var(axis=0)
            places = np.repeat(np.arange(count), kept.size), np.tile(kept, count)
            draws = draws + sparse.csr_array((own[:, 1:].ravel(), places), draws.shape)
        else:
            own = white / np.sqrt(problem.dof + 1)
        scales = problem.factors * unit
        draws = sparse.csr_array(draws * scales) if sparse.issparse(draws) else draws * scales
        binary = isinstance(problem, RowProblem) and problem.noise is not None
        sigmas = None if binary else answer.sigmas * unit
        sds = np.sqrt(variances) * scales
        column_sds = 1 / np.where(problem.factors > 0, problem.factors, 1.0)
        return cls(
            means * scales, sds, draws, centres, column_sds, level + unit * own[:, 0], sigmas
        )

    @functools.cached_property
    def _used(self) -> tuple[Array, Any]:
        """The columns that some draw uses, and their draws."""
        if not sparse.issparse(self.draws):
            return np.arange(self.means.size), self.draws
        used = np.unique(self.draws.indices)
        return used, self.draws[:, used]

    def intercepts(self) -> Vector:
        shifts = self.draws @ self.centres
        return self.levels - (shifts - shifts.mean() + self.means @ self.centres)

    def mean(self, rows: Array) -> Vector:
        """The posterior mean of the linear predictor."""
        return times(rows, self.means) + (self.levels.mean() - self.means @ self.centres)

    def distributions(self, rows: Array, chosen: Any = slice(None)) -> Scalar:
        """The response's distribution in each row under each draw, (n_rows, n_draws)."""
        used, draws = self._used
        eta = np.ascontiguousarray((draws @ (rows[:, used] - self.centres[used]).T).T) + self.levels
        eta = (eta + (self.mean(rows) - eta.mean(axis=1))[:, None])[:, chosen]
        if self.sigmas is None:
            return dist.Bernoulli(logit=eta)
        return dist.Normal(eta, self.sigmas[chosen])

    def predictive(self, rows: Array) -> Predictive:
        def draw(rng: np.random.Generator, count: int) -> Matrix:
            chosen = np.resize(rng.permutation(self.levels.size), count)
            parts = (self.distributions(rows[part], chosen) for part in slices(len(rows), 512))
            return np.vstack([distribution.sample(random_state=rng) for distribution in parts]).T

        def block(part: slice) -> Averaged:
            return Averaged(self.distributions(rows[part]))

        return Predictive(len(rows), self.levels.size, block, draw, self.sigmas is None)

    def by_column(self) -> list[Vector]:
        """Each column's draws. Those that are always zero share one array."""
        used, draws = self._used
        columns = [np.zeros(self.levels.size)] * self.means.size
        lines = draws.T.toarray() if sparse.issparse(draws) else draws.T
        for at, line in zip(used, lines, strict=True):
            columns[at] = line
        return columns

    def figures(self) -> Matrix:
        """The summary's row for each column."""
        used, draws = self._used
        quantiles = np.zeros((self.means.size, LEVELS.size))
        if sparse.issparse(draws):
            common = np.bincount(draws.indices, minlength=used.size) > 0.04 * self.levels.size
            used, draws = used[common], draws[:, common].toarray()
        quantiles[used] = np.quantile(draws, LEVELS, axis=0).T
        return np.column_stack([self.means, self.sds, quantiles])
