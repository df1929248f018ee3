"""A skewed Student-t distribution for a few hyperparameters, fitted to a mode or to draws."""

import math
from dataclasses import dataclass

import numpy as np

from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.compile.jit import inner

DOF = 7.0
_NORMAL_95 = 1.6449
_SKEW_95 = math.hypot(1, _NORMAL_95) - 1


@dataclass(frozen=True, eq=False)
class Proposal:
    """θ = centre + scale * (v + skew * (sqrt(1 + v²) - 1)), with v = mixing @ w and w standard t.

    The skew matters for the log of a standard deviation, whose lower tail is long.
    """

    centre: Vector
    scale: Vector
    skew: Vector
    mixing: Matrix  # the lower Cholesky factor of a correlation matrix

    @classmethod
    def around(cls, centre: Vector, covariance_root: Matrix, widest: float = 1.5) -> "Proposal":
        """The proposal from a mode, and a square root of the covariance there."""
        scale = np.linalg.norm(covariance_root, axis=1)
        correlation = 0.98 * (covariance_root @ covariance_root.T) / np.outer(
            scale, scale
        ) + 0.02 * np.eye(scale.size)
        mixing = np.linalg.cholesky(correlation)
        return cls(centre, np.minimum(scale, widest), np.zeros(scale.size), mixing)

    @classmethod
    def of_draws(cls, draws: Matrix) -> "Proposal":
        size = draws.shape[1]
        rough = cls(draws.mean(axis=0), draws.std(axis=0), np.zeros(size), np.eye(size))
        return rough.refit(draws, len(draws) / 2)

    def sample(self, count: int, rng: np.random.Generator) -> Matrix:
        white = rng.standard_normal((count, self.centre.size))
        v = (white * np.sqrt(DOF / rng.chisquare(DOF, (count, 1)))) @ self.mixing.T
        return self.centre + self.scale * (v + self.skew * (np.hypot(1, v) - 1))

    def log_prob(self, hypers: Matrix) -> Vector:
        white, size = self.whiten(hypers), self.centre.size
        v = white @ self.mixing.T
        slopes = self.scale * self.mixing.diagonal() * (1 + self.skew * v / np.hypot(1, v))
        constant = math.lgamma((DOF + size) / 2) - math.lgamma(DOF / 2)
        constant -= size / 2 * math.log(DOF * math.pi)
        tail = (DOF + size) / 2 * np.log1p(np.square(white).sum(axis=1) / DOF)
        return constant - tail - np.log(slopes).sum(axis=1)

    def refit(self, draws: Matrix, effective: float) -> "Proposal":
        """Moved towards draws (n_draws, n_hyper) as far as their effective number deserves."""
        size = self.centre.size
        ranks = np.rint(np.array([0.05, 0.5, 0.95]) * (len(draws) - 1)).astype(int)
        low, centre, high = np.sort(draws, axis=0)[ranks]
        scale = np.maximum((high - low) / (2 * _NORMAL_95), 0.3 * self.scale)
        skew = np.clip((high + low - 2 * centre) / (2 * _SKEW_95 * scale), -0.8, 0.8)
        straight = _unskew((draws - centre) / scale, skew)
        straight -= straight.mean(axis=0)
        covariance = straight.T @ straight / len(draws) + 1e-3 * np.eye(size)
        correlation = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))

        def blend(old: Array, new: Array, prior_weight: float) -> Array:
            return old + (new - old) * effective / (effective + prior_weight)

        return Proposal(
            blend(self.centre, centre, 2),
            blend(self.scale, scale, 10),
            blend(self.skew, skew, 40),
            np.linalg.cholesky(blend(self.mixing @ self.mixing.T, correlation, 20 + 4 * size)),
        )

    def whiten(self, hypers: Matrix) -> Array:
        """The w of each row."""
        straight = _unskew((hypers - self.centre) / self.scale, self.skew)
        return np.linalg.solve(self.mixing, straight.T).T

    @property
    def table(self) -> Matrix:
        """The form that `realise` takes."""
        return np.column_stack([self.centre, self.scale, self.skew, self.mixing]).copy(order="C")


def _unskew(skewed: Matrix, skew: Vector) -> Matrix:
    shifted = skewed + skew
    return (shifted - skew * np.sqrt(shifted**2 + 1 - skew**2)) / (1 - skew**2)


@inner
def realise(table: Matrix, white: Vector, hyper: Vector) -> float:
    """Write the θ of a w, and give the proposal's log-density there, less a constant."""
    slopes, radius = 1.0, 0.0
    for i in range(white.size):
        v = 0.0
        for j in range(i + 1):
            v += table[i, 3 + j] * white[j]
        root = math.sqrt(1.0 + v * v)
        hyper[i] = table[i, 0] + table[i, 1] * (v + table[i, 2] * (root - 1.0))
        slopes *= 1.0 + table[i, 2] * v / root
        radius += white[i] * white[i]
    return -0.5 * (DOF + white.size) * math.log1p(radius / DOF) - math.log(slopes)
