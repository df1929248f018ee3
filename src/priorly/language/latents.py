"""How a parameter with a given prior is made from free numbers, which engines move on the line."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from priorly import distributions as dist
from priorly.distributions.base import Deferred, is_symbolic
from priorly.errors import PriorlyError
from priorly.language import forms, scores
from priorly.language.functions import UFUNCS, cholesky, whiten
from priorly.language.graph import Shape, Traced, broadcast, lift, rearrange

_SHIFTED = (dist.Normal, dist.StudentT, dist.Laplace, dist.Cauchy, dist.LogNormal)


class Latent(NamedTuple):
    """`prior` and `jacobians` are summed into the log-density.

    A parameter whose prior has an unknown scale can be sampled in two sets of coordinates: as it
    is, or in units of that prior. `coordinates` holds it in both, in that order.
    """

    free: Traced
    value: Any
    prior: Any
    jacobians: list[Any]
    coordinates: tuple[Any, Any] | None = None


def constrain(free: Any, low: Any, high: Any) -> tuple[Any, list[Any]]:
    """An increasing map into (low, high), and terms that sum to the log of its slope."""
    for limit in (low, high):
        if not (is_symbolic(limit) or forms.is_open(limit) or np.isfinite(limit).all()):
            raise PriorlyError("a limit must be finite for all the entries, or for none")
    if forms.is_open(high):
        if forms.is_open(low):
            return free, []
        grown = np.exp(free)
        return (grown if not is_symbolic(low) and not np.any(low) else low + grown), [free]
    if forms.is_open(low):
        return high - np.exp(-free), [-free]
    share, width = UFUNCS["expit"](free), high - low
    return low + width * share, [np.log(width * share * UFUNCS["expit"](-free))]


def make_latent(
    prior: Any, shape: Shape, ordered: bool, centred: bool, new: Callable[[Shape], Any]
) -> Latent:
    """`new(shape)` gives fresh free numbers."""
    kind, given = forms.parts(prior)
    pieces = given["components"] if kind is dist.Mixture else [prior]
    if any(map(forms.is_discrete, pieces)) or kind is dist.Censored:
        raise PriorlyError(
            "a discrete unknown cannot be sampled: sum it out by observing the data through a "
            "Mixture, or with m.factor"
        )
    if ordered and (not shape or forms.shapes(prior)[1]):
        raise PriorlyError("ordered=True needs a distribution of one number, and a shape")
    if kind is dist.Dirichlet:
        return _simplex(lift(given["concentration"]), new((*shape[:-1], shape[-1] - 1)))
    if kind is dist.LKJ:
        size = shape[-1]
        return _correlation(given["concentration"], size, new((*shape[:-2], math.comb(size, 2))))
    if kind is dist.Mixture and any(forms.is_a(part, dist.Dirichlet) for part in pieces):
        raise PriorlyError("a Mixture of Dirichlet distributions is not supported as a prior")
    free = new(shape)
    if isinstance(prior, Deferred) and not ordered and is_symbolic([*given.values()][-1]):
        if kind in _SHIFTED:
            return _shifted(prior, free, centred)
        if kind is dist.MultivariateNormal:
            return _correlated(prior, free, centred)
    line, jacobians = free, []
    if ordered and shape[-1] > 1:
        line = np.concatenate([free[..., :1], np.exp(free[..., 1:])], axis=-1).cumsum(-1)
        # Sorting k values of one distribution makes each arrangement k! times as likely.
        jacobians = [free[..., 1:], broadcast(math.lgamma(shape[-1] + 1), shape[:-1])]
    low, high = (lift(x) if is_symbolic(x) else np.asarray(x, float) for x in forms.bounds(prior))
    if ordered and any(np.shape(limit)[-1:] not in ((), (1,)) for limit in (low, high)):
        raise PriorlyError("ordered=True needs the same limits for all the entries")
    value, slopes = constrain(line, low, high)
    return Latent(free, value, scores.log_density(prior, value), jacobians + slopes)


def _shifted(prior: Deferred, free: Any, centred: bool) -> Latent:
    *others, location, scale = map(lift, prior.parameters.values())
    logged = prior.kind is dist.LogNormal
    kind: Any = dist.Normal if logged else prior.kind
    line = free if centred else location + scale * free
    value = np.exp(line) if logged else line
    if centred:
        both = free, (free - location) / scale
        return Latent(free, value, scores.log_density(prior, value), [free] * logged, both)
    return Latent(free, value, kind(*others, 0.0, lift(1.0)).log_prob(free), [], (line, free))


def _correlated(prior: Deferred, free: Any, centred: bool) -> Latent:
    mean, root = lift(prior.parameters["mean"]), cholesky(prior.parameters["cov"])
    if centred:
        return Latent(free, free, prior.log_prob(free), [], (free, whiten(root, free - mean)))
    value = mean + (free @ root.T if root.ndim == 2 else (root * free[..., None, :]).sum(-1))
    return Latent(free, value, dist.Normal().log_prob(free), [], (value, free))


def _simplex(concentration: Traced, free: Any) -> Latent:
    logits = np.concatenate([free, np.zeros((*free.shape[:-1], 1))], axis=-1)
    logs = logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)
    return Latent(free, np.exp(logs), scores.dirichlet_of_logs(logs, concentration), [logs])


def _correlation(concentration: Any, size: int, free: Any) -> Latent:
    shares, jacobians = constrain(free, 0.0, 1.0)
    slots = np.zeros((size, size), int)
    slots[np.tril_indices(size, -1)] = 1 + np.arange(free.shape[-1])
    padded = np.concatenate([np.zeros((*free.shape[:-1], 1)), 2 * shares - 1], axis=-1)
    partials: Any = rearrange(padded, lambda at: at[..., slots])
    spent = 0.5 * np.log1p(-np.square(partials))
    root = (partials + np.eye(size)) * np.exp(spent.cumsum(-1) - spent)
    value = np.where(np.eye(size), 1.0, root @ root.mT)
    return Latent(free, value, scores.partial_correlations(concentration, shares, size), jacobians)
