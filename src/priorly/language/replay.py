"""Runs a model's function on plain numbers, to simulate from it and to predict."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from priorly import distributions as dist
from priorly.distributions.base import Distribution, Scalar
from priorly.distributions.mixtures import Averaged
from priorly.distributions.predictive import Predictive
from priorly.distributions.truncated import Limited
from priorly.errors import PriorlyError
from priorly.language.graph import Shape
from priorly.language.handle import Handle
from priorly.numerics.arrays import Array

_MOST_REJECTIONS = 10_000


class Replay(Handle):
    """One run. Unknowns take the values in `known`, and any others are drawn from their priors.

    With `simulate`, all observations are drawn afresh; without, only those that have no data.
    """

    def __init__(self, known: Mapping[str, Any], rng: np.random.Generator, simulate: bool) -> None:
        super().__init__()
        self._known, self._rng, self._simulate = known, rng, simulate
        self.values: dict[str, Any] = {}
        self.distributions: dict[str, Distribution] = {}
        self.unobserved: list[str] = []

    def _sample(self, name: str, prior: Any, shape: Shape, ordered: bool) -> Any:
        if name in self._known:
            value = self._known[name]
            if value.shape != shape:
                raise PriorlyError(
                    f"it was fitted with shape {value.shape}, and now has {shape}: give the "
                    "unknowns of new groups a name of their own"
                )
        else:
            conditional = expand(prior, shape)
            value = (
                self._draw_ordered(prior, conditional)
                if ordered
                else conditional.sample(None, self._rng)
            )
        self.values[name] = value
        return value

    def _draw_ordered(self, prior: Distribution, conditional: Distribution) -> Array:
        if prior.shape[-1:] in ((), (1,)):
            return np.sort(conditional.sample(None, self._rng))
        for _ in range(_MOST_REJECTIONS):
            if (np.diff(value := conditional.sample(None, self._rng)) > 0).all():
                return value
        raise PriorlyError("its prior almost never gives values in order")

    def _observe(self, name: str, distribution: Any, data: Any, impute: bool, weights: Any) -> Any:
        conditional = self.distributions[name] = (
            distribution if data is None else expand(distribution, data.shape)
        )
        if data is None:
            conditional = self.distributions[name] = expand(
                conditional, conditional.shape + conditional.event_shape
            )
            self.unobserved.append(name)
        if data is None or self._simulate:
            data = conditional.sample(None, self._rng)
        elif impute and np.isnan(data).any():
            data = np.where(np.isnan(data), conditional.sample(None, self._rng), data)
        self.values[name] = data
        return data

    def _track(self, name: str, value: Any) -> Any:
        self.values[name] = np.asarray(value, float)
        return value

    def _factor(self, name: str, log_density: Any) -> None:
        """A factor counts as likelihood, so it has no part in simulation."""

    def _scan(self, step: Callable[..., list[Any]], starts: list[Any], sequences: Any) -> list[Any]:
        states, history = [np.asarray(start, float)[()] for start in starts], []
        for rows in zip(*map(np.asarray, sequences), strict=True):
            history.append(states := step(states, rows))
        return [np.array(part) for part in zip(*history, strict=True)]


def expand(conditional: Any, shape: Shape) -> Any:
    """Independent copies of a distribution, enough to give values of this shape."""
    batch = shape[: len(shape) - len(conditional.event_shape)]
    if isinstance(conditional, dist.Mixture):
        # Weights for each entry give each entry a label of its own.
        weights = np.broadcast_to(conditional.weights, (*batch, len(conditional.components)))
        return dist.Mixture(conditional.components, weights)
    if conditional.shape == batch:
        return conditional
    given = dict(conditional.parameters)
    name = "low" if isinstance(conditional, Limited) else next(iter(given))
    own = int(isinstance(conditional, dist.Categorical)) or getattr(conditional, "axes", {}).get(
        name, 0
    )
    tail = given[name].shape[given[name].ndim - own :]
    return type(conditional)(**given | {name: np.broadcast_to(given[name], batch + tail)})


class _Pooled(dist.Mixture):
    """An equal mixture of many components, which samples only the ones that it picks."""

    def __repr__(self) -> str:
        return f"Predictive(shape {self.shape})"

    @functools.cached_property
    def _stacked(self) -> Any:
        return _stack(list(self.components), self.shape)

    def cdf(self, x: Any) -> Any:
        if self._stacked is None:
            return super().cdf(x)
        return self._stacked.cdf(np.asarray(x)[..., None]).mean(axis=-1)

    def _sample(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        count = math.prod(size[: len(size) - len(self.shape)])
        picks = rng.integers(len(self.components), size=count)
        out = np.empty((count, *self.shape, *self.event_shape))
        for at in np.unique(picks):
            out[picks == at] = self.components[at].sample(np.count_nonzero(picks == at), rng)
        return out.reshape(size + self.event_shape)


def _side_by_side(values: list[Any], shape: Shape) -> Array:
    return np.broadcast_to(np.moveaxis(np.array(values), 0, -1), (*shape, len(values)))


def _stack(distributions: list[Any], shape: Shape) -> Any:
    """Like distributions of one number as one array of them, along a new last axis; else None."""
    first = distributions[0]
    if isinstance(first, dist.Mixture):
        parts = [
            _stack(list(each), shape)
            for each in zip(*(conditional.components for conditional in distributions), strict=True)
        ]
        weights = _side_by_side(
            [conditional.weights for conditional in distributions], (*shape, len(parts))
        )
        return None if None in parts else dist.Mixture(parts, weights.swapaxes(-1, -2))
    if not isinstance(first, Scalar | Limited):
        return None
    kind: Any = type(first)
    given = {
        name: [conditional.parameters[name] for conditional in distributions]
        for name in first.parameters
    }
    return kind(
        **{k: (_stack if k == "base" else _side_by_side)(v, shape) for k, v in given.items()}
    )


def pool(distributions: list[Any]) -> Distribution:
    """The average of an observation's distribution over the posterior draws."""
    first = distributions[0]
    if not isinstance(first, Scalar):
        return _Pooled(distributions)
    kind: Any = type(first)
    stacks = {
        name: _side_by_side(
            [conditional.parameters[name] for conditional in distributions], first.shape
        )
        for name in first.parameters
    }
    if len(first.shape) != 1:
        return Averaged(kind(**stacks))

    def block(rows: slice) -> Distribution:
        return Averaged(kind(**{name: stack[rows] for name, stack in stacks.items()}))

    def draw(rng: np.random.Generator, count: int) -> Array:
        picks = rng.integers(len(distributions), size=count)
        return kind(**{name: stack.T[picks] for name, stack in stacks.items()}).sample(None, rng)

    return Predictive(first.shape[0], len(distributions), block, draw, first.discrete)
