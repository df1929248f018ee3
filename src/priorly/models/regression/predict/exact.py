"""The predictive distribution of a Gaussian linear model, in closed form given sigma."""

import functools
from dataclasses import replace

import numpy as np

from priorly import distributions as dist
from priorly.distributions.base import Distribution
from priorly.distributions.mixtures import Averaged
from priorly.distributions.predictive import Piecewise, Predictive
from priorly.inference.linear import LinearPosterior
from priorly.models.regression.data import Rows
from priorly.models.regression.fit.exact import ExactPosterior
from priorly.models.regression.predict.gauss_rules import gauss_rule
from priorly.numerics.arrays import Matrix, Vector
from priorly.numerics.threads import slices

# The SD of log sigma, and the size of a Gauss rule that then stands in for its grid.
_SIGMA_SIZES = ((0.004, 3), (0.02, 5), (0.06, 9))


class ExactPredictions:
    def __init__(self, posterior: ExactPosterior) -> None:
        self._posterior = posterior

    @functools.cached_property
    def _condensed(self) -> LinearPosterior:
        linear = self._posterior.linear
        logs = np.log(linear.sigmas)
        sd = np.sqrt(linear.weights @ (logs - linear.weights @ logs) ** 2)
        size = next((size for most, size in _SIGMA_SIZES if sd <= most), logs.size)
        if size >= logs.size or not (rule := gauss_rule(logs, linear.weights, size)).sound[0]:
            return linear
        sigmas = np.exp(rule.mean + rule.sd * rule.nodes[0])
        return replace(linear, sigmas=sigmas, weights=rule.weights[0])

    def _mixture(self, linear: LinearPosterior, rows: Rows) -> Averaged:
        means, variances = linear.project(self._posterior.design(rows.columns))
        noisy = dist.Normal(means + rows.offset[:, None], np.sqrt(variances + linear.sigmas**2))
        return Averaged(noisy, linear.weights)

    def factors(self, rows: Rows) -> tuple[Matrix, float]:
        """A square root of the covariance of the rows' means, and the noise variance."""
        linear = self._posterior.linear
        squares = linear.sigmas**2
        left = (squares / (linear.gains[:, None] ** 2 + squares)) @ linear.weights
        factors = self._posterior.design(rows.columns) * linear.prior_sd
        factors += ((factors @ linear.directions.T) * (np.sqrt(left) - 1)) @ linear.directions
        return factors, float(squares @ linear.weights)

    def mean(self, rows: Rows, trials: Vector | None = None) -> Vector:
        coefficients, origin = self._posterior.linear.mean(), self._posterior.origin
        if origin is None:
            return rows.columns @ coefficients + rows.offset
        return (
            rows.columns @ coefficients[1:]
            + (coefficients[0] - origin @ coefficients[1:])
            + rows.offset
        )

    def predictive(self, rows: Rows, trials: Vector | None = None) -> Predictive:
        design, linear = self._posterior.design, self._posterior.linear

        def block(part: slice) -> Distribution:
            some = rows.take(part)
            mixture = self._mixture(self._condensed, some)
            if self._condensed is linear:
                return mixture
            whole = [(np.arange(some.size), mixture)]
            return Piecewise(some.size, whole, lambda far: self._mixture(linear, some.take(far)))

        def draw(rng: np.random.Generator, count: int) -> Matrix:
            coefficients, sigmas = linear.draw(count, rng)
            out = sigmas[:, None] * rng.standard_normal((count, rows.size)) + rows.offset
            for part in slices(rows.size, 4096):
                out[:, part] += coefficients @ design(rows.columns[part]).T
            return out

        width = self._condensed.sigmas.size + rows.columns.shape[1] // 2
        return Predictive(rows.size, width, block, draw)
