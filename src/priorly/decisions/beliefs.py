"""The posterior moments of the expected response at some candidate rows, which `suggest` ranks by."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from priorly.distributions import Categorical
from priorly.errors import PriorlyError
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.threads import map_threads, slices
from priorly.protocols import HasPredictive, HasResponseMoments

_MOST_DRAWS = 500
_MOST_ENTRIES = 5e7
_JOINT_DRAWS = 20_000


class ResponseMoments(NamedTuple):
    """The posterior of the expected response; `mean` and `variance` are (n_rows, n_outputs).

    `noise` is the variance of a response about that, and `covariance(row)` is with one of the rows.
    `seen()` gives the expected response at the rows already measured, if the model holds them.
    """

    mean: Matrix
    variance: Matrix
    noise: Matrix
    covariance: Callable[[int], Matrix]
    seen: Callable[[], Vector] | None = None


def response_moments_of(model: Any, candidates: Any, rng: np.random.Generator) -> ResponseMoments:
    if isinstance(model, HasResponseMoments):
        return model.response_moments(candidates)
    if hasattr(model, "steps") and len(model.steps) > 0:
        rows = model[:-1].transform(candidates) if len(model.steps) > 1 else candidates
        return response_moments_of(model[-1], rows, rng)
    if not isinstance(model, HasPredictive):
        raise PriorlyError(f"a {type(model).__name__} has no predictive to choose rows by")
    return _of_joint_draws(model, candidates, rng)


def count_rows(rows: Any) -> int:
    return rows.shape[0] if hasattr(rows, "shape") else len(rows)


def take_rows(rows: Any, chosen: Any) -> Any:
    if hasattr(rows, "iloc"):
        return rows.iloc[chosen]
    if isinstance(rows, list):
        return rows[chosen] if isinstance(chosen, slice) else [rows[at] for at in chosen]
    return rows[chosen]


def from_factors(mean: Matrix, factors: Array, noise: Matrix) -> ResponseMoments:
    """Each output's covariance is the product of `factors` (n_rows, n_outputs, rank) with itself."""
    variance = np.vecdot(factors, factors).astype(float)
    return ResponseMoments(
        mean, variance, noise, lambda row: np.vecdot(factors, factors[row]).astype(float)
    )


def from_conditionals(count: int, distributions: Callable[[slice], Any]) -> ResponseMoments:
    """Moments from `distributions(rows)`, the response's distribution in each row and draw."""
    draws = int(np.clip(_MOST_ENTRIES / count, 100, _MOST_DRAWS))

    def block(rows: slice) -> tuple[Array, ...]:
        distribution = distributions(rows)
        kept = slice(None, None, -(-distribution.shape[1] // draws))
        if isinstance(distribution, Categorical):
            means = np.moveaxis(distribution.p[:, kept], 2, 1)
            noise = (means * (1 - means)).mean(axis=2)
        else:
            means, noise = (
                distribution.mean()[:, None, kept],
                distribution.var()[:, None, kept].mean(axis=2),
            )
        centre = means.mean(axis=2)
        return centre, (means - centre[..., None]) / np.sqrt(means.shape[2]), noise

    parts = zip(*map_threads(block, slices(count, 256)), strict=True)
    return from_factors(*(np.concatenate(part) for part in parts))


def _of_joint_draws(
    model: HasPredictive, candidates: Any, rng: np.random.Generator
) -> ResponseMoments:
    """Moments from predictive draws: two responses at one row share the unknowns, but not their
    noise.
    """
    count = count_rows(candidates)
    draws = int(min(_MOST_ENTRIES / (2 * count), _JOINT_DRAWS))
    if draws < 2000:
        raise PriorlyError(
            f"a {type(model).__name__} can rank at most {int(_MOST_ENTRIES / 4000):,} candidates, "
            f"not {count:,}; pass a sample of them"
        )
    predictive = model.predictive(take_rows(candidates, np.tile(np.arange(count), 2)))
    if np.shape(predictive.mean())[:1] != (2 * count,):
        raise PriorlyError(f"a {type(model).__name__} does not predict one response for each row")
    mean, total = (np.reshape(x, (2, count, -1))[0] for x in (predictive.mean(), predictive.var()))
    pairs = np.reshape(predictive.sample(draws, random_state=rng), (draws, 2, count, -1)) - mean
    shared, apart = pairs.mean(axis=1), np.square(pairs[:, 0] - pairs[:, 1]).mean(axis=0) / 2
    noise = np.minimum(apart, total)

    def covariance(row: int) -> Matrix:
        found = np.einsum("srk,sk->rk", shared, shared[:, row]) / draws
        found[row] = total[row] - noise[row]
        return found

    return ResponseMoments(mean, total - noise, noise, covariance)
