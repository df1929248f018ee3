"""Entropy and its kin, of probability tables, of distributions, and from counts.

Results are in nats; `base=2` gives bits. From `counts=`, the result is a posterior distribution,
because the value worked out from observed shares is biased, and badly so when counts are sparse.
"""

import math
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from priorly import distributions as dist
from priorly.distributions.base import NON_NEGATIVE, POSITIVE, PROBABILITY, Distribution
from priorly.distributions.quadrature import nodes
from priorly.distributions.simplex import check_shares
from priorly.distributions.vectors import log_determinant
from priorly.errors import PriorlyError, listing
from priorly.numerics.arrays import Array
from priorly.numerics.random import generator
from priorly.numerics.special import special
from priorly.numerics.threads import slices

__all__ = ["conditional_entropy", "entropy", "kl_divergence", "mutual_information", "surprise"]

_DRAWS = 4000
_LEAST_DRAWS = 400
_CELL_DRAWS = 10**7


def surprise(belief: Any, outcome: Any = None, base: float = math.e) -> Any:
    """Minus the log of a probability; or of the probability that a belief gives to `outcome`.

    Args:
        belief: A distribution, or probabilities.
        outcome: The value that occurred.
        base: The base of the logarithm: 2 gives bits.

    Returns:
        A number, or one for each outcome.

    Examples:
        >>> print(pr.information.surprise(0.25, base=2))
        2.0
    """
    if outcome is None:
        probability = PROBABILITY.check(belief, "a probability")
    elif isinstance(belief, Distribution):
        return -belief.log_prob(outcome) / _unit(base)
    else:
        _table(belief)
        try:
            probability = np.asarray((belief if _labels(belief) else np.asarray(belief))[outcome])
        except (KeyError, IndexError):
            raise PriorlyError(f"the table has no outcome {outcome!r}") from None
    with np.errstate(divide="ignore"):
        return 0.0 - np.log(probability) / _unit(base)


def entropy(
    belief: Any = None, base: float = math.e, *, counts: Any = None, random_state: Any = 0
) -> Any:
    """Of a distribution, or of a table with any number of axes. `counts` must include the zeros.

    Args:
        belief: A distribution, or probabilities.
        base: The base of the logarithm: 2 gives bits.
        counts: Observed counts, in place of probabilities. The result is then a posterior distribution.
        random_state: The seed.

    Returns:
        A number, or from `counts` its posterior distribution.

    Examples:
        >>> print(pr.information.entropy([0.5, 0.5], base=2))
        1.0
    """
    if _from_counts(belief, counts):
        return _posterior(_counts(counts).ravel(), _entropies, base, random_state)
    if not isinstance(belief, Distribution):
        return special.entr(_table(belief)).sum() / _unit(base)
    if not hasattr(belief, "entropy"):
        values, weights = nodes(belief)
        return -(weights * np.where(weights > 0, belief.log_prob(values), 0)).sum(0) / _unit(base)
    return belief.entropy() / _unit(base)


def conditional_entropy(
    joint: Any = None,
    base: float = math.e,
    *,
    given: Any = 0,
    counts: Any = None,
    random_state: Any = 0,
) -> Any:
    """What is left unknown once `given` is known: an axis of a table, 0 for its rows.

    For a multivariate normal or Student-t, `given` is an index or a list of them.

    Args:
        joint: A table of probabilities, or a multivariate normal or Student-t.
        base: The base of the logarithm: 2 gives bits.
        given: What is known.
        counts: Observed counts, in place of probabilities. The result is then a posterior distribution.
        random_state: The seed.

    Returns:
        A number, or from `counts` its posterior distribution.

    Examples:
        >>> print(pr.information.conditional_entropy([[0.25, 0.25], [0.25, 0.25]], base=2))
        1.0
    """
    if hasattr(joint, "marginal"):
        return (joint.entropy() - joint.marginal(given).entropy()) / _unit(base)
    if given not in (0, 1):
        raise PriorlyError(f"given must be 0 for the rows or 1 for the columns, not {given!r}")

    def measure(tables: Array) -> Array:
        return _entropies(tables) - _entropies(tables.sum(axis=2 - given))

    return _of_joint(measure, joint, counts, base, random_state)


def mutual_information(
    joint: Any = None,
    base: float = math.e,
    *,
    given: Any = 0,
    counts: Any = None,
    random_state: Any = 0,
) -> Any:
    """What the rows of a table tell of its columns.

    For a multivariate normal or Student-t, what the entries `given` tell of the others.

    Args:
        joint: A table of probabilities, or a multivariate normal or Student-t.
        base: The base of the logarithm: 2 gives bits.
        given: For a multivariate distribution, the entries that are known.
        counts: Observed counts, in place of probabilities. The result is then a posterior distribution.
        random_state: The seed.

    Returns:
        A number, or from `counts` its posterior distribution.

    Examples:
        >>> print(pr.information.mutual_information([[0.5, 0], [0, 0.5]], base=2))
        1.0
    """
    if hasattr(joint, "marginal"):
        rest = np.delete(np.arange(joint.size), given)
        left = conditional_entropy(joint, base, given=given)
        return joint.marginal(rest).entropy() / _unit(base) - left

    def measure(tables: Array) -> Array:
        return _entropies(tables.sum(axis=1)) + _entropies(tables.sum(axis=2)) - _entropies(tables)

    return _of_joint(measure, joint, counts, base, random_state)


def kl_divergence(
    p: Any = None, q: Any = None, base: float = math.e, *, counts: Any = None, random_state: Any = 0
) -> Any:
    """The mean extra surprise of believing `q` when `p` is true. `counts` can stand for `p`.

    Args:
        p: The true distribution, or its probabilities.
        q: The distribution that is assumed, or its probabilities.
        base: The base of the logarithm: 2 gives bits.
        counts: Observed counts, in place of probabilities. The result is then a posterior distribution.
        random_state: The seed.

    Returns:
        A number, or from `counts` its posterior distribution.

    Examples:
        >>> print(pr.information.kl_divergence(dist.Normal(0, 1), dist.Normal(2, 1)))
        2.0
    """
    if q is None:
        raise PriorlyError("kl_divergence needs q, the belief to measure against")
    if isinstance(p, Distribution) and isinstance(q, Distribution):
        return _divergence(p, q) / _unit(base)
    observed = _from_counts(p, counts)
    first = _counts(counts) if observed else _table(p)
    second = _table(_aligned(q, counts if observed else p))
    if first.shape != second.shape:
        raise PriorlyError(f"the tables differ in shape: {first.shape} and {second.shape}")
    if not observed:
        return max(special.rel_entr(first, second).sum(), 0.0) / _unit(base)
    if not second.all():
        raise PriorlyError("q has a zero, and no counts can rule an outcome out: leave it out")

    def measure(tables: Array) -> Array:
        return special.rel_entr(tables, second.ravel()).sum(axis=1)

    return _posterior(first.ravel(), measure, base, random_state, second.ravel())


def _divergence(p: Any, q: Any) -> Any:
    if p.event_shape != q.event_shape:
        raise PriorlyError(f"the values differ in shape: {p.event_shape} and {q.event_shape}")
    if p.discrete != q.discrete:
        return math.inf
    kind = type(p) if type(p) is type(q) else None
    if kind is dist.MultivariateNormal:
        trace = np.square(np.linalg.inv(q.root) @ p.root).sum(axis=(-2, -1))
        shift = q.log_prob(q.mean()) - q.log_prob(p.mean())
        return shift + (trace - p.size + log_determinant(q.root) - log_determinant(p.root)) / 2
    if kind in (dist.Beta, dist.Dirichlet):
        a, b = (
            np.stack(np.broadcast_arrays(d.a, d.b), -1) if kind is dist.Beta else d.concentration
            for d in (p, q)
        )
        mean = a / a.sum(axis=-1, keepdims=True)
        gaps = special.digamma(a) - special.digamma(a.sum(axis=-1, keepdims=True)) - np.log(mean)
        ratio = dist.Dirichlet(a).log_prob(mean) - dist.Dirichlet(b).log_prob(mean)
        return ratio + ((a - b) * gaps).sum(axis=-1)
    if kind is dist.Gamma:
        a, b = p.parameters["shape"], q.parameters["shape"]
        ratio = p.log_prob(p.mean()) - q.log_prob(p.mean())
        return ratio + (a - b) * (special.digamma(a) - np.log(a))
    if p.event_shape:
        raise PriorlyError(
            f"there is no formula here for {type(p).__name__}; average over sample()"
        )
    padding = tuple(range(1, 1 + max(len(q.shape) - len(p.shape), 0)))
    values, weights = (np.expand_dims(array, padding) for array in nodes(p))
    own = p.log_prob(values)
    with np.errstate(invalid="ignore"):
        total = np.where(np.isfinite(own), weights * (own - q.log_prob(values)), 0.0).sum(axis=0)
    # The nodes stop short of the far tails, where q may still rule out what p allows.
    beyond = (p.quantile(0.0) < q.quantile(0.0)) | (p.quantile(1.0) > q.quantile(1.0))
    beyond = beyond & np.all(p.var() > 0)
    return np.where(beyond | np.isnan(total), math.inf, np.maximum(total, 0.0))[()]


def _unit(base: Any) -> float:
    if not POSITIVE.check(base, "base") > 1:
        raise PriorlyError(f"base must be above 1, not {base!r}")
    return math.log(base)


def _from_counts(belief: Any, counts: Any) -> bool:
    if (belief is None) == (counts is None):
        raise PriorlyError("give either probabilities or counts=, and not both")
    return counts is not None


def _labels(table: Any) -> list[list[Any]]:
    if isinstance(table, Mapping):
        return [list(table)]
    pandas = sys.modules.get("pandas")
    labelled = pandas and isinstance(table, pandas.Series | pandas.DataFrame)
    return [list(axis) for axis in table.axes] if labelled else []


def _aligned(table: Any, like: Any) -> Any:
    """Labelled tables are matched by label, never by position."""
    ours, theirs = _labels(table), _labels(like)
    if not ours or len(ours) != len(theirs):
        return table
    for own, other in zip(ours, theirs, strict=True):
        if set(own) != set(other):
            raise PriorlyError(f"only one table has {listing(set(own) ^ set(other))}")
    return table.loc[tuple(theirs)] if len(ours) > 1 else [table[label] for label in theirs[0]]


def _entries(table: Any) -> Any:
    if isinstance(table, dist.Categorical):
        return table.p
    return list(table.values()) if isinstance(table, Mapping) else table


def _table(table: Any) -> Array:
    try:
        values = PROBABILITY.check(_entries(table), "each probability")
        return check_shares(values.ravel(), "the probabilities").reshape(values.shape)
    except PriorlyError as error:
        raise PriorlyError(f"{error}; pass counts as counts=") from None


def _counts(counts: Any) -> Array:
    values = NON_NEGATIVE.check(_entries(counts), "each count")
    if values.size < 2:
        raise PriorlyError("counts need an entry for each possible outcome, and at least two")
    return values


def _entropies(tables: Array) -> Array:
    return special.entr(tables).reshape(len(tables), -1).sum(axis=1)


def _of_joint(
    measure: Callable[[Array], Array], joint: Any, counts: Any, base: float, random_state: Any
) -> Any:
    observed = _from_counts(joint, counts)
    table = _counts(counts) if observed else _table(joint)
    if table.ndim != 2:
        raise PriorlyError(f"a joint table has two axes, not shape {table.shape}")
    if not observed:
        return max(measure(table[None])[0], 0.0) / _unit(base)
    rows, columns = (table.sum(axis=axis) + 0.5 for axis in (1, 0))
    independent = np.outer(rows / rows.sum(), columns / columns.sum())
    return _posterior(table, measure, base, random_state, independent)


def _posterior(
    counts: Array,
    measure: Callable[[Array], Array],
    base: float,
    random_state: Any,
    centre: Array | None = None,
) -> dist.Empirical:
    """Draws of a quantity under Dirichlet priors about `centre`, with their strength integrated out.

    Any one strength all but fixes the answer when counts are sparse. Without a centre, strengths
    are weighted so that the prior mean of the entropy is uniform (Nemenman, Shafee and Bialek
    2002). With one, such as independence, the log of the strength is uniform.
    """
    unit, flat, total = _unit(base), counts.ravel(), counts.sum()
    shares = np.full(flat.size, 1 / flat.size) if centre is None else centre.ravel()
    strengths = np.geomspace(1e-2, 100 * (total + flat.size), 1500)
    (seen, share), repeats = np.unique(
        [flat[flat > 0], shares[flat > 0]], axis=1, return_counts=True
    )
    scores = special.betaln(strengths, total) if total else np.zeros(strengths.size)
    scores -= [repeats @ special.betaln(strength * share, seen) for strength in strengths]
    if centre is None:
        slope = special.polygamma(1, strengths + 1)
        slope -= special.polygamma(1, strengths / flat.size + 1) / flat.size
        scores += np.log(np.maximum(strengths * slope, 1e-300))
    rng = generator(random_state)
    count = int(np.clip(_CELL_DRAWS // flat.size, _LEAST_DRAWS, _DRAWS))
    chosen = rng.choice(strengths, count, p=special.softmax(scores))
    values = []
    for block in slices(count, 2**20 // flat.size):
        tables = dist.Dirichlet(flat + chosen[block, None] * shares).sample(random_state=rng)
        values.append(measure(tables.reshape(-1, *counts.shape)))
    return dist.Empirical(np.maximum(np.concatenate(values), 0.0) / unit)
