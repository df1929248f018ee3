"""Gaussian regression without groups, from sufficient statistics alone."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from priorly import distributions as dist
from priorly.distributions.base import Distribution
from priorly.distributions.predictive import Predictive
from priorly.distributions.scatter import Scatter
from priorly.errors import PriorlyError
from priorly.inference.linear import LinearPosterior, linear_posterior
from priorly.inference.results import Diagnostics, Draws
from priorly.models.regression.fit.answer import Answer
from priorly.models.regression.fit.point import METHOD_NAMES, NO_ESTIMATE, PLUG_IN
from priorly.models.regression.structure import Structure
from priorly.models.regression.terms.base import Priors
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.special import special


def has_closed_form(structure: Structure, priors: Priors) -> bool:
    return all(
        isinstance(priors[name], dist.Normal | dist.PointMass)
        for name in structure.coefficient_names
    )


@dataclass(frozen=True, eq=False)
class ExactPosterior(Distribution):
    """The posterior of the coefficients and then sigma, in the order of `names`.

    `mean()`, `std()`, `quantile(q)` and `interval(mass)` are exact for each. Like any fit's
    posterior it also gives draws by name: `posterior["x"]`.
    """

    names: list[str]
    linear: LinearPosterior  # whose first coefficient, with an intercept, is the fit at `origin`
    origin: Vector | None
    n_draws: int
    seed: int

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.names),)

    def design(self, columns: Any) -> Matrix:
        """The rows that `linear` multiplies, for rows of the fixed columns."""
        dense = columns if isinstance(columns, np.ndarray) else columns.toarray()
        if self.origin is None:
            return dense
        return np.column_stack([np.ones(len(dense)), dense - self.origin])

    def _reported(self, coefficients: Array) -> Array:
        if self.origin is not None:
            coefficients[..., 0] -= coefficients[..., 1:] @ self.origin
        return coefficients

    def _marginals(self) -> Predictive:
        count = len(self.names) - 1

        def block(rows: slice) -> Distribution:
            picks = np.eye(rows.stop - rows.start, count, rows.start)
            if self.origin is not None and rows.start == 0:
                picks[0, 1:] = -self.origin
            return self.linear.combinations(picks)

        return Predictive(count, count + self.linear.sigmas.size, block, NotImplemented)

    def mean(self) -> Vector:
        return np.append(
            self._reported(self.linear.mean()), self.linear.weights @ self.linear.sigmas
        )

    def var(self) -> Vector:
        sigmas, weights = self.linear.sigmas, self.linear.weights
        variances = np.append(self._marginals().var(), weights @ (sigmas - weights @ sigmas) ** 2)
        return np.where(variances > 1e-290, variances, 0.0)

    def _quantile(self, q: Array) -> Array:
        q = np.broadcast_to(q, np.broadcast_shapes(q.shape, self.shape))
        sigma = self.linear.sigma_at_scores(special.ndtri(q[..., -1:]))
        found = np.concatenate([self._marginals().quantile(q[..., :-1]), sigma], axis=-1)
        return np.where(self.var() > 0, found, self.mean())

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        coefficients, sigmas = self.linear.draw(math.prod(size[:-1]), rng)
        return np.column_stack([self._reported(coefficients), sigmas]).reshape(size)

    @functools.cached_property
    def draws(self) -> Draws:
        return Draws(dict(zip(self.names, self.sample(self.n_draws, self.seed).T, strict=True)))

    def __getitem__(self, name: str) -> Array:
        return self.draws[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __repr__(self) -> str:
        return f"ExactPosterior({self.names})"


def exact_posterior(
    structure: Structure, priors: Priors, scatter: Scatter, n_draws: int, seed: int
) -> ExactPosterior:
    """`scatter` is of the columns with the response, less its offset, beside them."""
    origin = structure.fixed.prior_origin(priors) if structure.fixed.has_intercept else None
    rows = _equivalent_rows(scatter, origin)
    distributions = [priors[name] for name in structure.coefficient_names]
    means, sds = (
        np.array([distribution.mean() for distribution in distributions]),
        np.array([distribution.std() for distribution in distributions]),
    )
    resolution = 1e-15 * (math.hypot(scatter.mean[-1], scatter.sd[-1]) or 1.0)
    linear = linear_posterior(
        rows[:, :-1], rows[:, -1], scatter.count, means, sds, priors["sigma"], resolution
    )
    return ExactPosterior([*structure.coefficient_names, "sigma"], linear, origin, n_draws, seed)


def learn_prior_scale(
    structure: Structure, priors: Priors, names: list[str], scatter: Scatter
) -> Priors:
    """Empirical Bayes: scale the priors of `names` by the factor that maximises the evidence."""
    from scipy.optimize import minimize_scalar

    def scaled(log_factor: float) -> Priors:
        return priors | {
            name: dist.Normal(0.0, math.exp(log_factor) * priors[name].sd) for name in names
        }

    def loss(log_factor: float) -> float:
        return -exact_posterior(structure, scaled(log_factor), scatter, 1, 0).linear.log_evidence

    if not names:
        raise PriorlyError("the empirical prior applies to no coefficient of this model")
    # Below the data's own resolution every scale is as good as zero, so the search stops there.
    sds = dict(zip(structure.fixed.columns, scatter.sd, strict=False))
    reach = max(priors[name].sd * sds[name] for name in names) / (scatter.sd[-1] or 1.0) or 1.0
    grid = np.arange(-4 - 0.5 * math.log(scatter.count), 6, 1.5) - math.log(reach)
    best = min(grid, key=loss)
    return scaled(minimize_scalar(loss, bounds=(best - 1.5, best + 1.5), options={"xatol": 1e-4}).x)


def _equivalent_rows(scatter: Scatter, origin: Vector | None) -> Matrix:
    """A few rows with the data's cross-products. With an `origin` they begin with an intercept."""
    weight = math.sqrt(scatter.count)
    if origin is None:
        return np.vstack([weight * scatter.mean, scatter.root])
    first = weight * np.append(1.0, scatter.mean - np.append(origin, 0.0))
    return np.vstack([first, np.pad(scatter.root, ((0, 0), (1, 0)))])


def least_squares(structure: Structure, scatter: Scatter) -> Answer:
    """Sigma is the maximum likelihood estimate; standard errors divide by n - p, as is usual."""
    origin = scatter.mean[:-1] if structure.fixed.has_intercept else None
    rows, names = _equivalent_rows(scatter, origin), structure.coefficient_names
    count = len(names)
    norms = np.linalg.norm(rows[:, :-1], axis=0)
    triangle: Any = np.linalg.qr(
        np.pad(rows, ((0, max(count + 1 - len(rows), 0)), (0, 0))), mode="r"
    )
    dependent = np.abs(triangle.diagonal()[:count]) <= 1e-13 * norms
    if dependent.any():
        cause = f"{names[dependent.argmax()]} is constant, or a combination of earlier columns"
        raise PriorlyError(NO_ESTIMATE.format(cause))
    solved = np.linalg.solve(
        triangle[:count, :count], np.column_stack([triangle[:count, -1], np.eye(count)])
    )
    if origin is not None:
        solved[0] -= origin @ solved[1:]
    residual = abs(triangle[count, count])
    if scatter.count <= count:
        raise PriorlyError(NO_ESTIMATE.format("there are no more rows than coefficients"))
    sigma = max(residual / math.sqrt(scatter.count), 1e-300)
    errors = np.linalg.norm(solved[:, 1:], axis=1) * residual / math.sqrt(scatter.count - count)
    figures = (
        np.append(solved[:, 0], sigma),
        np.append(errors, sigma / math.sqrt(2 * scatter.count)),
    )
    draws, standard_errors = (
        Draws(dict(zip([*names, "sigma"], x[:, None], strict=True))) for x in figures
    )
    return Answer(draws, Diagnostics(True, METHOD_NAMES["mle"], advice=PLUG_IN), 1, standard_errors)
