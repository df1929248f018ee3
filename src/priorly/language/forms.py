"""The kind, shape and range of a distribution, whether its parameters are numbers or traced."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from priorly import distributions as dist
from priorly.distributions.base import COUNT, Deferred, Parametric, Scalar, is_symbolic
from priorly.distributions.discrete import Count
from priorly.distributions.simplex import SUM_TOLERANCE, check_shares
from priorly.distributions.truncated import Limited
from priorly.distributions.vectors import Multivariate, is_symmetric
from priorly.errors import PriorlyError
from priorly.language.graph import Shape, Traced, common_shape, lift
from priorly.numerics.arrays import Array

_FIXED = ("trials", "size")


def parts(distribution: Any) -> tuple[Any, dict[str, Any]]:
    """The class and the parameters."""
    if isinstance(distribution, Deferred):
        return distribution.kind, distribution.parameters
    if not isinstance(distribution, Parametric):
        raise PriorlyError(
            f"expected a distribution, such as Normal(0, 1), not {distribution!r:.80}"
        )
    return type(distribution), distribution.parameters


def is_a(distribution: Any, kinds: Any) -> bool:
    return issubclass(parts(distribution)[0], kinds)


def check(distribution: Any) -> None:
    """Hold the parameters that are numbers to the rules of the distribution's own class."""
    kind, given = parts(distribution)
    if not isinstance(distribution, Deferred):
        return
    for name in _FIXED:
        if is_symbolic(given.get(name)):
            raise PriorlyError(f"{name} of {kind.__name__} must be data, not {given[name]}")
    if issubclass(kind, Limited):
        if not is_a(given["base"], Scalar):
            raise PriorlyError(f"{kind.__name__} needs a distribution of one number")
        check(given["base"])
    elif kind is dist.Mixture:
        for component in given["components"]:
            check(component)
        weights, count = given.get("weights"), len(given["components"])
        if weights is not None and lift(weights).shape[-1:] != (count,):
            raise PriorlyError(
                f"Mixture has {count} components, but its weights are {lift(weights)}"
            )
        if weights is not None and not is_symbolic(weights):
            check_shares(weights, "the weights of Mixture")
    elif kind is dist.Multinomial:
        COUNT.check(given["trials"], "trials of Multinomial")
    elif issubclass(kind, Scalar) and kind is not dist.Uniform:
        kind(**{name: 0.5 if is_symbolic(value) else value for name, value in given.items()})
    elif kind in (dist.MultivariateNormal, dist.MultivariateStudentT):
        size = shapes(distribution)[1][0]
        stand_ins = [1.0, np.zeros(size), np.eye(size)][-len(given) :]
        kind(*(s if is_symbolic(v) else v for v, s in zip(given.values(), stand_ins, strict=True)))


def conditions(distribution: Any) -> Iterator[tuple[str, Traced, Callable[[Array], Array]]]:
    """What a traced parameter must be by its construction, its value, and a test of that."""
    kind, given = parts(distribution)
    for part in given.get("components", ()):
        yield from conditions(part)
    if issubclass(kind, Scalar):
        return
    for name, value in given.items():
        if name in ("p", "weights") and is_symbolic(value):
            yield f"{name} of {kind.__name__} must sum to 1", lift(value), _sums_to_one
        if name in ("cov", "scale") and is_symbolic(value):
            yield f"{name} of {kind.__name__} must be symmetric", lift(value), is_symmetric


def _sums_to_one(shares: Array) -> Array:
    return (np.abs(shares.sum(axis=-1) - 1) <= SUM_TOLERANCE) & (shares >= 0).all(axis=-1)


def shapes(distribution: Any) -> tuple[Shape, Shape]:
    """The shape of the array of distributions, and that of one value."""
    kind, given = parts(distribution)
    if not isinstance(distribution, Deferred):
        return distribution.shape, distribution.event_shape
    if kind is dist.Mixture:
        batches, events = zip(*map(shapes, given["components"]), strict=True)
        weights = lift(given.get("weights", [1.0])).shape[:-1]
        return np.broadcast_shapes(weights, *batches), max(events, key=len)
    if issubclass(kind, Limited):
        limits = common_shape(lift(given["low"]), lift(given["high"]))
        return np.broadcast_shapes(shapes(given["base"])[0], limits), ()
    values = {name: lift(value) for name, value in given.items()}
    if kind is dist.LKJ:
        if "size" not in given:
            raise PriorlyError("this needs the size of the matrix, as in LKJ(2, size=3)")
        return values["concentration"].shape, (int(given["size"]),) * 2
    if kind is dist.Categorical:
        return values["p"].shape[:-1], ()
    if not issubclass(kind, Multivariate):
        return common_shape(*values.values()), ()
    cuts = {name: value.ndim - kind.axes.get(name, 0) for name, value in values.items()}
    sizes = {length for name, cut in cuts.items() for length in values[name].shape[cut:]}
    if len(sizes) != 1 or min(cuts.values()) < 0:
        raise PriorlyError(
            f"the shapes of the parameters of {kind.__name__} do not match: {values}"
        )
    return np.broadcast_shapes(*(values[n].shape[:cut] for n, cut in cuts.items())), (*sizes,)


def is_discrete(distribution: Any) -> bool:
    kind, given = parts(distribution)
    if kind is dist.Mixture:
        return all(map(is_discrete, given["components"]))
    return is_discrete(given["base"]) if issubclass(kind, Limited) else bool(kind.discrete)


def is_open(limit: Any) -> bool:
    return not is_symbolic(limit) and bool(np.isinf(limit).all())


def bounds(distribution: Any) -> tuple[Any, Any]:
    """Of each entry of a value. They may be traced."""
    kind, given = parts(distribution)
    if kind in (dist.Uniform, dist.Flat):
        return given["low"], given["high"]
    if kind is dist.PointMass:
        return given["value"], given["value"]
    if issubclass(kind, Limited):
        low, high = bounds(given["base"])
        return _tighter(np.maximum, low, given["low"]), _tighter(np.minimum, high, given["high"])
    if kind is dist.Mixture:
        lows, highs = zip(*map(bounds, given["components"]), strict=True)
        return (
            -math.inf if any(map(is_open, lows)) else functools.reduce(np.minimum, lows),
            math.inf if any(map(is_open, highs)) else functools.reduce(np.maximum, highs),
        )
    if kind is dist.Categorical:
        return 0.0, lift(given["p"]).shape[-1] - 1.0
    if kind in (dist.Bernoulli, dist.Dirichlet):
        return 0.0, 1.0
    if issubclass(kind, Count):
        return 0.0, given.get("trials", math.inf)
    if issubclass(kind, Scalar):
        return kind.support if isinstance(kind.support, tuple) else (-math.inf, math.inf)
    return (0.0 if kind.discrete else -math.inf), math.inf


def _tighter(choose: Any, first: Any, second: Any) -> Any:
    return second if is_open(first) else first if is_open(second) else choose(first, second)


def full_shape(distribution: Any, shape: Any) -> Shape:
    """The shape of a variable, if the user asked for `shape` copies of the distribution."""
    batch, event = shapes(distribution)
    if shape is None:
        return batch + event
    asked = tuple(np.atleast_1d(shape).tolist())
    if not all(isinstance(length, int) and length > 0 for length in asked):
        raise PriorlyError(f"shape must be whole numbers from 1 up, not {shape!r}")
    require_fit(batch, asked)
    return asked + event


def require_fit(own: Shape, wanted: Shape) -> None:
    """A distribution may repeat to fill a shape; it may not make that shape any larger."""
    pairs = zip(own[::-1], wanted[::-1], strict=False)
    if len(own) > len(wanted) or any(length not in (1, other) for length, other in pairs):
        raise PriorlyError(f"its shape is {wanted}, but that of its distribution is {own}")
