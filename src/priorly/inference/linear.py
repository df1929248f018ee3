"""The exact posterior of a Gaussian linear model, from its sufficient statistics.

Given the noise SD σ, normal priors on the coefficients are conjugate. One singular value
decomposition gives that conditional posterior for every σ at once, and σ itself, under any prior,
is integrated out by the trapezoid rule, which converges geometrically on a smooth density.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from priorly.distributions.base import Distribution, Scalar
from priorly.distributions.discrete import PointMass
from priorly.distributions.mixtures import Averaged
from priorly.distributions.real import Normal
from priorly.errors import PriorlyError
from priorly.inference.transforms import constrain, unconstrain
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.vector import LOG_2PI

# The grid on σ ends where the density is this many nats below its peak.
_DEPTH = 32.0


@dataclass(frozen=True, eq=False)
class LinearPosterior(Distribution):
    """The coefficients' posterior: normal for each σ on a grid, averaged over the grid.

    In units of the prior, the coefficients along each row of `directions` are independent, each
    seen once, as `signals`, through a gain of `gains` with noise σ. Other directions keep the
    prior. `mean()`, `std()`, `quantile(q)` and `cdf(x)` describe each coefficient's marginal.
    """

    prior_mean: Vector
    prior_sd: Vector
    directions: Matrix  # (rank, n_coefficients)
    gains: Vector
    signals: Vector
    sigmas: Vector
    weights: Vector
    sigma_quantiles: Vector  # at evenly spaced normal scores from -6 to 6
    log_evidence: float

    @property
    def shape(self) -> tuple[int, ...]:
        return self.prior_mean.shape

    def _along_directions(self, sigmas: Vector) -> tuple[Matrix, Matrix]:
        """The mean and variance along each direction, (rank, n_sigmas)."""
        total = self.gains[:, None] ** 2 + sigmas**2
        return (self.gains * self.signals)[:, None] / total, sigmas**2 / total

    def project(self, rows: Matrix) -> tuple[Matrix, Matrix]:
        """The mean and variance of each row's product with the coefficients, for each σ."""
        scaled = rows * self.prior_sd
        loadings = scaled @ self.directions.T
        means, variances = self._along_directions(self.sigmas)
        variance = loadings**2 @ variances
        if self.gains.size < self.prior_sd.size:
            variance += np.square(scaled - loadings @ self.directions).sum(axis=1, keepdims=True)
        return (rows @ self.prior_mean)[:, None] + loadings @ means, variance

    def combinations(self, rows: Matrix) -> Averaged:
        """The distribution of each row's product with the coefficients."""
        means, variances = self.project(rows)
        return Averaged(Normal(means, np.sqrt(np.maximum(variances, 1e-300))), self.weights)

    def mean(self) -> Vector:
        means, _ = self._along_directions(self.sigmas)
        return self.prior_mean + self.prior_sd * (means @ self.weights @ self.directions)

    def sigma_at_scores(self, scores: Array) -> Array:
        """The quantile of σ at each standard normal score."""
        grid = np.linspace(-6, 6, self.sigma_quantiles.size)
        return np.exp(np.interp(scores, grid, np.log(self.sigma_quantiles)))

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Matrix, Vector]:
        """Independent draws of the coefficients (count, n_coefficients) and of σ."""
        sigmas = self.sigma_at_scores(rng.standard_normal(count))
        means, variances = self._along_directions(sigmas)
        noise = rng.standard_normal((count, self.prior_sd.size))
        seen = noise @ self.directions.T
        noise += (means.T + (np.sqrt(variances.T) - 1) * seen) @ self.directions
        return self.prior_mean + self.prior_sd * noise, sigmas


def linear_posterior(
    design: Matrix,
    response: Vector,
    count: float,
    prior_mean: Vector,
    prior_sd: Vector,
    sigma_prior: Scalar,
    resolution: float,
) -> LinearPosterior:
    """`design` and `response` are any rows with the same cross-products as the `count` real ones.

    `resolution` is the rounding error of a response. It bounds σ from below when the fit is perfect.
    """
    left, gains, directions = np.linalg.svd(design * prior_sd, full_matrices=False)
    # Rounding leaves a trace of gain in directions that the data do not see at all.
    seen = gains > gains.max(initial=0) * 1e-15 * max(design.shape)
    left, gains, directions = left[:, seen], gains[seen], directions[seen]
    residual = response - design @ prior_mean
    signals = left.T @ residual
    spare = count - gains.size
    unexplained = np.square(residual - left @ signals).sum() + max(spare, 0) * resolution**2

    def log_likelihood(sigmas: Vector) -> Vector:
        total = gains[:, None] ** 2 + sigmas**2
        fitted = (np.log(total) + signals[:, None] ** 2 / total).sum(axis=0)
        noise = spare * np.log(sigmas**2) + (unexplained / sigmas**2 if spare else 0.0)
        return -0.5 * (count * LOG_2PI + fitted + noise)

    if isinstance(sigma_prior, PointMass):
        sigmas = np.array([sigma_prior.value])
        grid = sigmas, np.ones(1), np.repeat(sigmas, 2), float(log_likelihood(sigmas)[0])
    else:
        guess = math.sqrt(unexplained / spare) if spare >= 1 else float(sigma_prior.quantile(0.5))
        grid = _integrate(log_likelihood, sigma_prior, guess)
    return LinearPosterior(prior_mean, prior_sd, directions, gains, signals, *grid)


def _integrate(
    log_likelihood: Callable[[Vector], Vector], prior: Scalar, guess: float
) -> tuple[Vector, Vector, Vector, float]:
    """Nodes, weights, a table of quantiles and the log of the integral of likelihood times prior."""
    low, high = max(float(prior.support[0]), 0.0), float(prior.support[1])

    def log_density(free: Vector) -> Vector:
        sigmas, log_slope = constrain(free, low, high)
        with np.errstate(all="ignore"):
            values = log_likelihood(sigmas) + prior.log_prob(sigmas) + log_slope
        return np.nan_to_num(values, nan=-math.inf, neginf=-math.inf)

    centre = unconstrain(guess, low, high) if low < guess < high else 0.0
    free = np.linspace(centre - 80, centre + 80, 401)
    # Zoom until the mass fills the grid: with a billion rows the peak is very narrow.
    while True:
        values = log_density(free)
        if not np.isfinite(values.max()):
            raise PriorlyError("the prior on sigma rules out every value that suits the data")
        (inside,) = np.nonzero(values >= values.max() - _DEPTH)
        if inside[-1] - inside[0] > free.size / 2 or free[-1] - free[0] < 1e-9:
            break
        free = np.linspace(free[max(inside[0] - 1, 0)], free[min(inside[-1] + 1, 400)], 401)

    mass = np.exp(values - values.max())
    sd = math.sqrt(np.average((free - np.average(free, weights=mass)) ** 2, weights=mass))
    stride = max(int(min(0.7 * sd, 0.2) / (free[1] - free[0])), 1)
    nodes = slice(int(mass.argmax()) % stride, None, stride)
    total = mass[nodes].sum()
    log_integral = float(values.max() + math.log(total * stride * (free[1] - free[0])))
    kept = mass[nodes] > 0
    sigmas = constrain(free[nodes][kept], low, high)[0]
    quantiles = constrain(_quantile_table(log_density, free[0], free[-1]), low, high)[0]
    return sigmas, mass[nodes][kept] / total, quantiles, log_integral


def _quantile_table(log_density: Callable[[Vector], Vector], start: Any, stop: Any) -> Vector:
    edges = np.linspace(start, stop, 4001)
    values = log_density((edges[1:] + edges[:-1]) / 2)
    cdf = np.append(0.0, np.cumsum(np.exp(values - values.max())))
    probabilities = [0.5 * math.erfc(-score / math.sqrt(2)) for score in np.linspace(-6, 6, 601)]
    return np.interp(probabilities, cdf / cdf[-1], edges)
