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
_WIGGLY = 8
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


def curved_along(
    residuals: Vector, design: Matrix, variables: Mapping[str, Vector], robust: bool
) -> str | None:
    """The variable whose polynomials best explain what the columns of `design` leave in the residuals.

    Each variable has two F tests, of a parabola and of a wigglier curve. A `robust` test must also
    pass with a sandwich variance, which residuals with long tails need.
    """
    known = _span(np.column_stack([np.ones(residuals.size), design - design.mean(axis=0)]))
    rest, found = residuals - known @ (residuals @ known), dict[str, float]()
    total = rest @ rest
    for name, x in variables.items():
        centred = x - x.mean()
        for basis in (_span(np.column_stack([centred, centred**2])), polynomial_basis(x, _WIGGLY)):
            new, sizes, _ = np.linalg.svd(basis - known @ (known.T @ basis), full_matrices=False)
            new = new[:, sizes > 0.05]
            size, spare, sums = new.shape[1], rest.size - known.shape[1] - new.shape[1], rest @ new
            if size == 0 or spare < 3 or not sums @ sums > (0.005 + size / rest.size) * total:
                continue
            p = special.fdtrc(
                size, spare, sums @ sums / size / max(total - sums @ sums, 1e-300) * spare
            )
            if robust:
                products = new * rest[:, None]
                p = max(
                    p, special.chdtrc(size, sums @ np.linalg.pinv(products.T @ products) @ sums)
                )
            if p < FALSE_ALARM / (2 * len(variables)):
                found[name] = min(p, found.get(name, 1.0))
    return min(found, key=found.__getitem__, default=None)


def _span(columns: Matrix) -> Matrix:
    """An orthonormal basis."""
    norms = np.linalg.norm(columns, axis=0)
    scaled = columns / np.where(norms > 0, norms, 1.0)
    values, directions = np.linalg.eigh(scaled.T @ scaled)
    return scaled @ (directions[:, values > 1e-10] / np.sqrt(values[values > 1e-10]))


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

    def spread(self, bases: Mapping[str, Array]) -> str | None:
        """The variable along which the residuals' size moves most.

        A basis is (n_rows, size), or one such for each draw.
        """
        folded = special.erf(np.abs(self._scaled) / math.sqrt(2))
        scores = special.ndtri(np.clip(folded, 1e-6, 1 - _EDGE))
        scores /= np.maximum(scores.std(axis=1, keepdims=True), 1.0)
        found = {}
        for name, basis in bases.items():
            if size := basis.shape[-1]:
                explained = np.median(np.square(scores[:, None] @ basis).sum(axis=(1, 2)))
                rare = special.chdtrc(size, explained) < FALSE_ALARM / len(bases)
                if rare and explained - size > 0.02 * self._count:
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
