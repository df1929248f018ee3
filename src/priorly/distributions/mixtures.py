"""A distribution averaged over what its parameters might be: the form of most predictives."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from priorly.distributions.base import Distribution, Scalar, count_quantile
from priorly.numerics.arrays import Array
from priorly.numerics.special import special


class Averaged(Distribution):
    """The mixture over the last axis of `components`, whose `weights` broadcast against it."""

    def __init__(self, components: Scalar, weights: Array | None = None) -> None:
        count = components.shape[-1]
        self.components = components
        self.weights = np.full(count, 1 / count) if weights is None else weights
        self.discrete = components.discrete

    @property
    def shape(self) -> tuple[int, ...]:
        return self.components.shape[:-1]

    def _average(self, values: Array) -> Any:
        # Not a matrix product, whose rounding would depend on the other rows in the call.
        return np.einsum("...k,...k->...", values, self.weights)

    def mean(self) -> Any:
        return self._average(self.components.mean())

    def var(self) -> Any:
        means = self.components.mean()
        return self._average(self.components.var() + (means - self._average(means)[..., None]) ** 2)

    def cdf(self, x: Any) -> Any:
        return np.minimum(self._average(self.components.cdf(np.asarray(x)[..., None])), 1.0)

    def log_prob(self, x: Any) -> Any:
        values = self.components.log_prob(np.asarray(x)[..., None])
        peak = np.nan_to_num(values.max(axis=-1), neginf=0.0)
        with np.errstate(divide="ignore"):
            return peak + np.log(self._average(np.exp(values - peak[..., None])))

    def _quantile(self, q: Array) -> Array:
        low, high = (np.asarray(bound) for bound in self.components.support)
        high = np.broadcast_to(high, self.components.shape)[..., 0] if high.ndim else high
        mean, sd, score = self.mean(), self.std(), np.clip(special.ndtri(q), -40, 40)
        if self.discrete:
            # Wilson and Hilferty's quantile of the gamma distribution with the same two moments.
            relative_sd = sd / np.maximum(3 * mean, 1e-100)
            guess = mean * np.clip(1 - relative_sd**2 + score * relative_sd, 0, 1e3) ** 3 + 0.5
            return count_quantile(self._sparing_cdf(q, guess.shape), q, guess, high)
        if not np.isfinite(mean + sd).all():
            low_part, mean, high_part = (
                np.median(self.components.quantile(p), axis=-1) for p in (0.16, 0.5, 0.84)
            )
            sd = (high_part - low_part) / 2
        guess = mean + sd * score
        inside = np.where((q > 0) & (q < 1), q, 0.5)
        found = _invert(self.cdf, self.log_prob, inside, np.where(q == inside, guess, mean), sd)
        return np.select([q == 0, q == 1], [low.min(), high], found)

    def _sparing_cdf(self, q: Array, shape: tuple[int, ...]) -> Callable[[Array], Array]:
        """Gives 1 where the cdf reaches `q`, and works out only what its earlier answers leave open."""
        below, above = np.full(shape, -1.0), np.full(shape, math.inf)
        wanted = np.broadcast_to(q * (1 - 1e-13), shape)

        def reaches(counts: Array) -> Array:
            unknown = np.asarray((counts > below) & (counts < above))
            if unknown.any():
                reached = np.zeros(shape, bool)
                reached[unknown] = self._entries(unknown).cdf(counts[unknown]) >= wanted[unknown]
                np.copyto(above, counts, where=reached)
                np.copyto(below, counts, where=unknown & ~reached)
            return np.asarray(counts >= above, np.float64)

        return reaches

    def _entries(self, chosen: Array) -> "Averaged":
        """The mixtures under a mask, against which `shape` broadcasts."""
        shape = (*chosen.shape, self.components.shape[-1])
        parameters: dict[str, Any] = {
            name: np.broadcast_to(value, shape)[chosen]
            for name, value in self.components.parameters.items()
        }
        weights = np.broadcast_to(self.weights, shape)[chosen]
        return Averaged(type(self.components)(**parameters), weights)

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        """One component serves a whole draw, so the entries of a draw are jointly right."""
        if self.weights.ndim > 1:
            return self._quantile(rng.random(size))
        leading = size[: len(size) - len(self.shape)]
        chosen = rng.choice(self.weights.size, leading, p=self.weights)
        parameters: dict[str, Any] = {
            name: np.moveaxis(np.broadcast_to(value, self.components.shape), -1, 0)[chosen]
            for name, value in self.components.parameters.items()
        }
        return np.asarray(type(self.components)(**parameters).sample(random_state=rng))


def _invert(
    cdf: Callable[[Array], Array], log_pdf: Callable[[Array], Array], q: Array, x: Array, sd: Array
) -> Array:
    """Newton's method on the normal score of the cdf, kept inside a shrinking bracket."""
    wanted = special.ndtri(q)
    below, above = np.full_like(x, -math.inf), np.full_like(x, math.inf)
    active = np.ones(x.shape, bool)
    with np.errstate(all="ignore"):
        for iteration in range(200):
            score = special.ndtri(cdf(x))
            below, above = np.where(score < wanted, x, below), np.where(score < wanted, above, x)
            step = (wanted - score) * np.exp(-0.5 * score**2 - log_pdf(x)) / math.sqrt(2 * math.pi)
            reach = sd * 2.0**iteration
            safe = (x + step >= below) & (x + step <= above) & (np.abs(step) <= reach)
            halved = np.clip((below + above) / 2, x - reach, x + reach)
            moved = np.where(safe, x + step, halved)
            # Newton's error is about the square of its last step.
            settled = (safe & (np.abs(wanted - score) < 1e-5)) | (moved == x)
            x = np.where(active, moved, x)
            active &= ~settled & np.isfinite(moved)
            if not active.any():
                break
    return x
