"""Tests of a model's fit, on randomised quantile residuals (Dunn and Smyth, 1996).

Under one posterior draw, a right model's residuals are independent standard normals, so every
statistic of them has a known distribution (Johnson, 2007). Each test takes the median over a few
draws, which makes it conservative. It fires only if the departure is also large enough to matter.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.special import special

FALSE_ALARM = 0.004
"""The most probability that one test has of firing on a right model."""

_EDGE = 1e-15
_TAILS = np.array([2.5, 3.0, 4.0, 5.0])


def quantile_residuals(distribution: Any, y: Array, rng: np.random.Generator) -> Array:
    """The normal score of each value; for a discrete one, of a uniform point within its mass."""
    below = distribution.cdf(y)
    if distribution.discrete:
        below = below - rng.random(below.shape) * np.exp(distribution.log_prob(y))
    return special.ndtri(np.clip(below, _EDGE, 1 - _EDGE))


def is_rare(z: Any, n_tests: int = 1) -> bool:
    """Whether a standard normal score is too far from zero, in either direction."""
    return math.erfc(abs(float(np.median(z))) / math.sqrt(2)) < FALSE_ALARM / n_tests


def polynomial_basis(x: Vector, degree: int) -> Matrix:
    """Orthonormal polynomials in the ranks of x, without the constant."""
    distinct, members, counts = np.unique(x, return_inverse=True, return_counts=True)
    ranks = ((np.cumsum(counts) - counts / 2) / x.size)[members]
    powers = np.vander(2 * ranks - 1, min(degree + 1, distinct.size), increasing=True)
    return np.linalg.qr(powers)[0][:, 1:]


def level_basis(codes: Array) -> Matrix:
    """An orthonormal basis of the differences between levels."""
    indicators = codes[:, None] == np.unique(codes)[1:]
    return np.linalg.qr(np.column_stack([np.ones(codes.size), indicators]))[0][:, 1:]


class Residuals:
    """Each test gives the size of the departure, or the name of its variable, or else None."""

    def __init__(self, scores: Matrix) -> None:
        self.scores, self._count = scores, scores.shape[1]
        # Scaled, so that a wrong variance does not set off the other tests.
        centred = scores - scores.mean(axis=1, keepdims=True)
        self._scaled = centred / np.maximum(centred.std(axis=1, keepdims=True), 1.0)

    def variance(self) -> float | None:
        ratio = float(np.median(np.square(self.scores).mean(axis=1)))
        below = special.chdtr(self._count, self._count * ratio)
        rare = min(below, 1 - below) < FALSE_ALARM / 2
        return ratio if rare and not 0.7 < ratio < 1.2 else None

    def heavy_tails(self) -> tuple[int, float, float] | None:
        """How many residuals lie beyond some distance, how many should, and that distance."""
        counts = np.median((np.abs(self.scores)[:, :, None] > _TAILS).sum(axis=1), axis=0)
        expected = 2 * self._count * special.ndtr(-_TAILS)
        p = np.where(counts > 2 * expected, special.pdtrc(np.maximum(counts - 1, 0), expected), 1.0)
        at = p.argmin()
        found = int(counts[at]), float(expected[at]), float(_TAILS[at])
        return found if p[at] < FALSE_ALARM / _TAILS.size else None

    def skewness(self) -> float | None:
        """By the quantiles, so that a few outliers do not pass for it."""
        low, middle, high = np.quantile(self.scores, [0.1, 0.5, 0.9], axis=1)
        skew = float(np.median((high + low - 2 * middle) / np.maximum(high - low, 1e-300)))
        # For normal scores its SD is 0.95 / sqrt(n).
        return skew if abs(skew) > 0.15 and is_rare(skew * math.sqrt(self._count)) else None

    def trend(self, bases: Mapping[str, Array]) -> str | None:
        """The variable along which the residuals' mean moves most."""
        return self._strongest(self._scaled, bases, 0.01)

    def spread(self, bases: Mapping[str, Array]) -> str | None:
        """The variable along which the residuals' size moves most."""
        folded = special.erf(np.abs(self._scaled) / math.sqrt(2))
        return self._strongest(special.ndtri(np.clip(folded, 1e-6, 1 - _EDGE)), bases, 0.02)

    def _strongest(self, scores: Matrix, bases: Mapping[str, Array], least: float) -> str | None:
        """A basis is (n_rows, size), or one such for each draw. It must explain the `least` share."""
        scores = scores / np.maximum(scores.std(axis=1, keepdims=True), 1.0)
        found = {}
        for name, basis in bases.items():
            if size := basis.shape[-1]:
                explained = np.median(np.square(scores[:, None] @ basis).sum(axis=(1, 2)))
                rare = special.chdtrc(size, explained) < FALSE_ALARM / len(bases)
                if rare and explained - size > least * self._count:
                    found[name] = explained - size
        return max(found, key=found.__getitem__, default=None)

    def autocorrelation(self, follows: Array) -> float | None:
        """At lag 1. `follows` marks each row, from the second, that comes straight after the last."""
        if (count := np.count_nonzero(follows)) < 10:
            return None
        earlier, later = self._scaled[:, :-1][:, follows], self._scaled[:, 1:][:, follows]
        norms = np.linalg.norm(earlier, axis=1) * np.linalg.norm(later, axis=1)
        rho = float(np.median((earlier * later).sum(axis=1) / np.maximum(norms, 1e-300)))
        return rho if rho > 0.2 and is_rare(rho * math.sqrt(count)) else None
