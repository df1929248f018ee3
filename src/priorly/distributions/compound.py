"""Distributions made of others: a mixture of unlike components, and a set of draws."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from priorly.distributions.base import REAL, Distribution, Parametric
from priorly.distributions.quadrature import expectation, nodes
from priorly.distributions.simplex import Categorical, check_shares
from priorly.errors import PriorlyError
from priorly.numerics.arrays import Array
from priorly.numerics.special import special


class Mixture(Parametric):
    """`components[k]` with probability `weights[k]`; equal weights by default.

    One list of weights picks one component for a whole draw, so a model average keeps what its
    rows share. Where a point mass is mixed with a density, `log_prob` gives the mass at the point
    and the density elsewhere.

    Examples:
        >>> print(dist.Mixture([dist.Normal(0, 1), dist.Normal(4, 1)], [0.75, 0.25]).mean())
        1.0
    """

    components: tuple[Any, ...]
    _shape: tuple[int, ...]

    def __init__(self, components: Sequence[Distribution], weights: Any = None) -> None:
        parts = tuple(components) if isinstance(components, list | tuple) else ()
        if not parts or not all(isinstance(part, Distribution) for part in parts):
            raise PriorlyError(f"Mixture needs a list of distributions, not {components!r}")
        given = np.full(len(parts), 1 / len(parts)) if weights is None else weights
        shares = check_shares(given, "the weights of Mixture")
        shares.flags.writeable = False
        if shares.shape[-1] != len(parts):
            raise PriorlyError(
                f"Mixture has {len(parts)} components and {shares.shape[-1]} weights"
            )
        event = max((part.event_shape for part in parts), key=len)
        try:
            wholes = (part.shape + part.event_shape for part in parts)
            whole = np.broadcast_shapes(shares.shape[:-1] + event, *wholes)
        except ValueError:
            shapes = [part.shape + part.event_shape for part in parts]
            raise PriorlyError(f"the components of Mixture differ in shape: {shapes}") from None
        self.__dict__.update(
            parameters={"components": parts, "weights": shares},
            discrete=all(part.discrete for part in parts),
            _shape=whole[: len(whole) - len(event)],
            _event=event,
        )

    def __repr__(self) -> str:
        weights = np.array2string(self.weights, precision=4, threshold=8, separator=", ")
        return f"Mixture({list(self.components)}, weights={weights})"

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self._event

    def _spread(self, values: Array) -> Array:
        """The values, with an axis of length one for each axis of a value."""
        return values[(..., *(None,) * len(self._event))]

    def _average(self, ask: Callable[[Any], Any]) -> Any:
        total = np.zeros(self._shape + self._event)
        for at, part in enumerate(self.components):
            weight = self._spread(self.weights[..., at])
            if weight.any():
                total = total + weight * np.where(weight > 0, ask(part), 0.0)
        return total[()]

    def mean(self) -> Any:
        return self._average(lambda part: part.mean())

    def var(self) -> Any:
        mean = self.mean()
        with np.errstate(invalid="ignore"):
            variance = self._average(lambda part: part.var() + (part.mean() - mean) ** 2)
        return np.where(np.isinf(mean), math.inf, variance)[()]

    def cdf(self, x: Any) -> Any:
        return np.minimum(self._average(lambda part: part.cdf(x)), 1.0)

    def log_prob(self, x: Any) -> Any:
        sums = {True: np.array(-math.inf), False: np.array(-math.inf)}
        with np.errstate(divide="ignore", invalid="ignore"):
            for at, part in enumerate(self.components):
                value = np.asarray(part.log_prob(x))
                value = value.sum(axis=tuple(range(len(part.event_shape) - len(self._event), 0)))
                weight = self.weights[..., at]
                value = np.where(weight > 0, value + np.log(weight), -math.inf)
                sums[part.discrete] = np.logaddexp(sums[part.discrete], value)
        return np.where(sums[True] == -math.inf, sums[False], sums[True])[()]

    def nodes(self) -> tuple[Array, Array]:
        if self._event:
            raise PriorlyError("this needs a mixture of numbers, not of arrays; use sample")
        values, weights = [], []
        for at, part in enumerate(self.components):
            padding = tuple(range(1, 1 + len(self._shape) - len(part.shape)))
            points, masses = (np.expand_dims(array, padding) for array in nodes(part))
            values.append(np.broadcast_to(points, (len(points), *self._shape)))
            weights.append(np.broadcast_to(masses * self.weights[..., at], values[-1].shape))
        return np.concatenate(values), np.concatenate(weights)

    def entropy(self) -> Any:
        if len({part.discrete for part in self.components}) > 1:
            raise PriorlyError("a mixture of point masses and densities has no entropy")
        return -expectation(self, self.log_prob)

    def mode(self) -> Any:
        """The highest of a fine grid of quantiles, refined; a point mass outranks any density."""
        if self._event:
            return self._best_component_mode()
        values, weights = self.nodes()
        heights = np.where(weights > 0, self.log_prob(values), -math.inf)
        atoms = np.zeros(values.shape, bool)
        for at, part in enumerate(self.components):
            if part.discrete:
                atoms |= (part.log_prob(values) > -math.inf) & (self.weights[..., at] > 0)
        heights = np.where(atoms.any(axis=0) & ~atoms, -math.inf, heights)
        best = np.take_along_axis(values, heights.argmax(axis=0)[None], 0)[0]
        if not atoms.any():
            offsets = np.linspace(-1, 1, 41).reshape(-1, *(1,) * len(self._shape))
            reach = np.ptp(self.interval(0.5), axis=0) / 20
            for scale in 20.0 ** -np.arange(5):
                near = best + offsets * reach * scale
                best = np.take_along_axis(near, self.log_prob(near).argmax(axis=0)[None], 0)[0]
        return best[()]

    def _best_component_mode(self) -> Any:
        """The densest of the components' own modes, since for arrays there is no grid to search."""
        whole = self._shape + self._event
        modes = np.array([np.broadcast_to(part.mode(), whole) for part in self.components])
        heights = np.nan_to_num(self.log_prob(modes), nan=-math.inf)
        atoms = np.moveaxis(
            np.broadcast_to(self.weights > 0, (*self._shape, len(modes)))
            & [part.discrete for part in self.components],
            -1,
            0,
        )
        best = np.where(atoms.any(axis=0) & ~atoms, -math.inf, heights).argmax(axis=0)
        return np.take_along_axis(modes, self._spread(best[None]), 0)[0]

    def _quantile(self, q: Array) -> Array:
        """Bisection between the components' quantiles, down to neighbouring floats or counts."""
        used = self.weights.reshape(-1, len(self.components)).any(axis=0)
        ends = [part.quantile(q) for part, use in zip(self.components, used, strict=True) if use]
        _, *ends = np.broadcast_arrays(np.zeros(self._shape + self._event), *ends)
        low, high = np.min(ends, axis=0).astype(float), np.max(ends, axis=0).astype(float)
        wanted = q * (1 - 1e-13) if self.discrete else q
        below, above = _rank(low) - 1, _rank(high)
        for _ in range(64):
            if not (unsettled := above > below + 1).any():
                break
            middle = (below >> 1) + (above >> 1) + (below & above & 1)
            reached = self.cdf(_rank(middle).view(np.float64)) >= wanted
            above = np.where(unsettled & reached, middle, above)
            below = np.where(unsettled & ~reached, middle, below)
        return np.where(q == 1, high, _rank(above).view(np.float64) + 0.0)

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        leading = size[: len(size) - len(self._shape)]
        shared = leading + (1,) * len(self._shape)
        chosen = Categorical(self.weights)._sample(rng, size if self.weights.ndim > 1 else shared)
        out = np.zeros(size + self._event)
        for at, part in enumerate(self.components):
            extra = self._event[: len(self._event) - len(part.event_shape)]
            out = np.where(self._spread(chosen == at), part._sample(rng, size + extra), out)
        return out


def _rank(values: Any) -> Array:
    """The bits of floats as integers in the floats' order. It is its own inverse."""
    bits = np.asarray(values).view(np.int64)
    return np.asarray(bits ^ ((bits >> 63) & (2**63 - 1)))


class Empirical(Parametric):
    """Equal probability on each of `draws`, which run along the first axis.

    Examples:
        >>> print(dist.Empirical([1, 2, 6]).mean())
        3.0
    """

    discrete = True

    def __init__(self, draws: Any) -> None:
        super().__init__(draws=(draws, REAL))
        if self.draws.ndim == 0 or len(self.draws) == 0:
            raise PriorlyError(f"expected a distribution or a list of draws, not {draws!r}")

    def __repr__(self) -> str:
        if self.shape:
            return f"Empirical({len(self.draws):,} draws of shape {self.shape})"
        return f"Empirical({len(self.draws):,} draws, mean {self.mean():.4g}, sd {self.std():.2g})"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.draws.shape[1:]

    def nodes(self) -> tuple[Array, Array]:
        return self.draws, np.broadcast_to(1 / len(self.draws), self.draws.shape)

    def mean(self) -> Any:
        return self.draws.mean(axis=0)

    def var(self) -> Any:
        return self.draws.var(axis=0)

    def mode(self) -> Any:
        """The commonest draw."""
        ordered = np.sort(self.draws, axis=0)
        return np.take_along_axis(ordered, _runs(ordered).argmax(axis=0)[None], 0)[0][()]

    def entropy(self) -> Any:
        runs = _runs(np.sort(self.draws, axis=0))
        gains = special.xlogy(runs, runs) - special.xlogy(runs - 1, runs - 1)
        return math.log(len(runs)) - gains.mean(axis=0)

    def cdf(self, x: Any) -> Any:
        return self._share_below(x, "right")

    def log_prob(self, x: Any) -> Any:
        with np.errstate(divide="ignore"):
            return np.log(self._share_below(x, "right") - self._share_below(x, "left"))

    def _share_below(self, x: Any, side: Any) -> Any:
        given = np.broadcast_to(x, np.broadcast_shapes(np.shape(x), self.shape))
        out, ordered = np.empty(given.shape), np.sort(self.draws, axis=0)
        for at in np.ndindex(self.shape):
            out[..., *at] = np.searchsorted(ordered[:, *at], given[..., *at], side)
        return out[()] / len(ordered)

    def _quantile(self, q: Array) -> Array:
        at = np.maximum(np.ceil(q * len(self.draws) * (1 - 1e-13)) - 1, 0).astype(np.intp)
        return np.asarray(np.sort(self.draws, axis=0)[at, *np.indices(self.shape, sparse=True)])

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        leading = size[: len(size) - len(self.shape)]
        return np.asarray(self.draws[rng.integers(len(self.draws), size=leading)])


def _runs(ordered: Array) -> Array:
    """How many of the sorted values up to each one equal it."""
    place = np.arange(len(ordered)).reshape(-1, *(1,) * (ordered.ndim - 1))
    fresh = np.diff(ordered, axis=0, prepend=math.nan) != 0
    return place - np.maximum.accumulate(place * fresh, axis=0) + 1
