"""The log-density of any distribution, as a traced value."""

import functools
import math
from typing import Any

import numpy as np

from priorly import distributions as dist
from priorly.distributions import densities
from priorly.distributions.base import Deferred, Scalar, is_symbolic
from priorly.distributions.discrete import Count
from priorly.errors import PriorlyError
from priorly.language import elementary, forms
from priorly.language.functions import UFUNCS, cholesky, whiten
from priorly.language.graph import RULES, broadcast, common_shape, entrywise, lift, rearrange
from priorly.numerics.vector import LOG_2PI

_gammaln, _log_ndtr = UFUNCS["gammaln"], UFUNCS["log_ndtr"]
_MOST_SUMMED_COUNTS = 1000


def log_density(distribution: Any, x: Any) -> Any:
    """One entry for each value in `x`, normalised."""
    kind, given = forms.parts(distribution)
    x = lift(x)
    if kind in _RULES:
        return _RULES[kind](distribution, x)
    if kind in _VECTOR_RULES:
        return _VECTOR_RULES[kind](x, *map(lift, given.values()))
    if not issubclass(kind, Scalar):
        raise PriorlyError(f"{kind.__name__} is not supported inside a model")
    chooser = getattr(kind.density, "fget", None)
    density = chooser(distribution) if chooser else kind.density
    if issubclass(kind, Count):
        given = {name: _valid(name, lift(value)) for name, value in given.items()}
    return entrywise(density, x, *given.values())


def _valid(name: str, value: Any) -> Any:
    """NaN where a probability or a rate is out of range, for which some counts would still get a
    mass.
    """
    made_by = value.detail if value.kind == "entrywise" else None
    if value.kind == "constant" or made_by is elementary.expit:
        return value
    if name == "p":
        return np.where((value < 0) + (value > 1), math.nan, value)
    if name in ("rate", "mean") and made_by is not elementary.exp:
        return np.where(value < 0, math.nan, value)
    return value


def _normal_vector(x: Any, mean: Any, cov: Any) -> Any:
    distance, log_volume = _distance(x - mean, cov)
    return -0.5 * distance - (log_volume + 0.5 * x.shape[-1] * LOG_2PI)


def _student_vector(x: Any, dof: Any, location: Any, scale: Any) -> Any:
    distance, log_volume = _distance(x - location, scale)
    half = (dof + x.shape[-1]) / 2
    constant = _gammaln(half) - _gammaln(dof / 2) - x.shape[-1] / 2 * np.log(math.pi * dof)
    return constant - log_volume - half * np.log1p(distance / dof)


def _distance(offsets: Any, matrix: Any) -> tuple[Any, Any]:
    root = cholesky(matrix)
    return np.square(whiten(root, offsets)).sum(-1), np.log(np.diagonal(root, 0, -2, -1)).sum(-1)


def _log_beta(a: Any) -> Any:
    return _gammaln(a).sum(-1) - _gammaln(a.sum(-1))


def dirichlet_of_logs(logs: Any, concentration: Any) -> Any:
    return ((concentration - 1) * logs).sum(-1) - _log_beta(concentration)


def _arrangements(x: Any, trials: Any) -> Any:
    return np.where(x.sum(-1) == trials, _gammaln(trials + 1) - _gammaln(x + 1).sum(-1), -math.inf)


def _categorical(x: Any, p: Any) -> Any:
    if x.kind != "constant":
        raise PriorlyError(f"a value of Categorical must be data, not {x}")
    count, shape = p.shape[-1], np.broadcast_shapes(x.shape, p.shape[:-1])
    if not np.isin(x.detail, np.arange(count)).all():
        raise PriorlyError(f"a value of this Categorical is a whole number from 0 to {count - 1}")
    chosen = np.broadcast_to(x.detail, shape).astype(int)[..., None]
    wide = (*shape, count)
    return np.log(
        rearrange(p, lambda at: np.take_along_axis(np.broadcast_to(at, wide), chosen, -1)[..., 0])
    )


_VECTOR_RULES: dict[type, Any] = {
    dist.MultivariateNormal: _normal_vector,
    dist.MultivariateStudentT: _student_vector,
    dist.Categorical: _categorical,
    dist.Dirichlet: lambda x, concentration: dirichlet_of_logs(np.log(x), concentration),
    dist.Multinomial: lambda x, trials, p: (
        _arrangements(x, trials) + np.where(x == 0, 0.0, x * np.log(p)).sum(-1)
    ),
    dist.DirichletMultinomial: lambda x, trials, concentration: (
        _arrangements(x, trials) + _log_beta(x + concentration) - _log_beta(concentration)
    ),
    dist.PointMass: lambda x, value: np.where(x == value, 0.0, -math.inf),
}


def _mixture(distribution: Any, x: Any) -> Any:
    """Each value has a label of its own, which is summed out."""
    components = distribution.parameters["components"]
    weights = distribution.parameters.get("weights", np.full(len(components), 1 / len(components)))
    with np.errstate(divide="ignore"):
        logs = np.log(lift(weights) if is_symbolic(weights) else np.asarray(weights, float))
    sums: dict[bool, Any] = {}
    for at, part in enumerate(components):
        term, discrete = log_density(part, x) + logs[..., at], forms.is_discrete(part)
        sums[discrete] = np.logaddexp(sums[discrete], term) if discrete in sums else term
    if len(sums) == 1:
        return sums.popitem()[1]
    return np.where(sums[True] > -math.inf, sums[True], sums[False])


def _log_complement(log_p: Any) -> Any:
    return np.log(-np.expm1(log_p))


def _laplace_cdf(z: Any) -> Any:
    return np.where(z < 0, z - math.log(2), np.log1p(-0.5 * np.exp(-z)))


def _cauchy_cdf(z: Any) -> Any:
    return np.log(0.5 + np.arctan(z) / math.pi)


_SYMMETRIC_CDFS = {dist.Normal: _log_ndtr, dist.Laplace: _laplace_cdf, dist.Cauchy: _cauchy_cdf}
_LOG_SURVIVALS: dict[type, Any] = {
    dist.Exponential: lambda x, rate: -rate * x,
    dist.Lomax: lambda x, shape, scale: -shape * np.log1p(x / scale),
    dist.HalfNormal: lambda x, sd: math.log(2) + _log_ndtr(-x / sd),
    dist.HalfCauchy: lambda x, scale: math.log(2) + _cauchy_cdf(-x / scale),
    dist.LogNormal: lambda x, mean, sd: _log_ndtr((mean - np.log(x)) / sd),
}


def _log_tail(base: Any, x: Any, upper: bool) -> Any:
    """The log probability of a value at most `x`, or if `upper` of one above it."""
    kind, given = forms.parts(base)
    values = [lift(value) for value in given.values()]
    if kind in _SYMMETRIC_CDFS:
        return _SYMMETRIC_CDFS[kind]((values[0] - x if upper else x - values[0]) / values[1])
    if kind in _LOG_SURVIVALS:
        above = _LOG_SURVIVALS[kind](lift(np.maximum(x, 0.0)), *values)
        return above if upper else _log_complement(above)
    if issubclass(kind, Count) and not is_symbolic(x):
        most = np.max(x, where=np.isfinite(x), initial=0)
        if most > _MOST_SUMMED_COUNTS:
            raise PriorlyError(f"a limit on a count can be at most {_MOST_SUMMED_COUNTS}")
        masses = (np.exp(log_density(base, k)) * (k <= x) for k in range(int(most) + 1))
        below = np.where(x == math.inf, 1.0, functools.reduce(np.add, masses))
        return np.log1p(-below) if upper else np.log(below)
    known = ", ".join(kind.__name__ for kind in [*_SYMMETRIC_CDFS, *_LOG_SURVIVALS])
    raise PriorlyError(
        f"limits on {kind.__name__} need its parameters to be numbers; those of {known} and of "
        "counts may be unknown"
    )


def _limits(distribution: Any) -> tuple[Any, Any, Any]:
    base, *limits = distribution.parameters.values()
    low, high = (lift(x) if is_symbolic(x) else np.asarray(x, float) for x in limits)
    return base, low, high


def _before(base: Any, x: Any) -> Any:
    return np.ceil(x) - 1 if forms.is_discrete(base) else x


def _truncated(distribution: Any, x: Any) -> Any:
    base, low, high = _limits(distribution)
    start = _before(base, low)
    if not isinstance(distribution, Deferred):
        log_mass = distribution.log_mass
    elif forms.is_open(high):
        log_mass = _log_tail(base, start, True)
    elif forms.is_open(low):
        log_mass = _log_tail(base, high, False)
    else:
        # The difference is taken in whichever tail is the smaller, where it keeps its digits.
        above, below = _log_tail(base, start, True), _log_tail(base, high, False)
        from_above = above + _log_complement(_log_tail(base, high, True) - above)
        from_below = below + _log_complement(_log_tail(base, start, False) - below)
        log_mass = np.where(above < below, from_above, from_below)
    score = log_density(base, x) - log_mass
    for limit, outside in ((low, np.less), (high, np.greater)):
        score = score if forms.is_open(limit) else np.where(outside(x, limit), -math.inf, score)
    return score


def _censored(distribution: Any, x: Any) -> Any:
    base, low, high = _limits(distribution)
    if x.kind != "constant" or is_symbolic([low, high]):
        raise PriorlyError("the values and the limits of Censored must be data")
    if not isinstance(distribution, Deferred):
        return lift(distribution.log_prob(x.detail))
    score = log_density(base, x)
    for at, upper in ((x.detail <= low, False), (x.detail >= high, True)):
        if at.any():
            edge = _before(base, x.detail) if upper else x.detail
            score = np.where(at, _log_tail(base, edge, upper), score)
    return score


def _flat(distribution: Any, x: Any) -> Any:
    return broadcast(0.0, common_shape(x, *map(lift, distribution.parameters.values())))


_RULES: dict[type, Any] = {
    dist.Mixture: _mixture,
    dist.Truncated: _truncated,
    dist.Censored: _censored,
    dist.Flat: _flat,
}


def partial_correlations(concentration: Any, shares: Any, size: int) -> Any:
    """Under LKJ, the log-density of each (r + 1)/2, for partial correlations r row by row."""
    a = lift(concentration)[..., None] + (size - 2 - np.tril_indices(size, -1)[1]) / 2
    return entrywise(densities.beta, shares, a, a)


RULES["log_density"] = log_density
