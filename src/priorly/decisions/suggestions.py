"""`suggest`: which rows to measure next."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from priorly.decisions.beliefs import ResponseMoments, count_rows, response_moments_of
from priorly.distributions.base import REAL
from priorly.errors import PriorlyError, unknown
from priorly.io.tables.columns import as_frame
from priorly.numerics.arrays import Integers, Matrix, Vector
from priorly.numerics.random import generator
from priorly.numerics.special import special
from priorly.numerics.threads import single_threaded_blas
from priorly.progress import Progress

CRITERIA = ("information", "variance", "improvement")
_MOST_ENTRIES = 2e8


def suggest(
    model: Any,
    candidates: Any,
    n: int = 1,
    by: str = "information",
    *,
    minimise: bool = False,
    best: float | None = None,
    random_state: Any = 0,
) -> Integers:
    """The positions of the `n` distinct candidates that are most worth measuring, best first.

    Each is chosen as if those before it had been measured, so a batch does not overlap.

    Args:
        model: Any fitted model with a `predictive`, or a pipeline that ends in one.
        candidates: Rows as the model's `predictive` takes them.
        n: How many to choose.
        by: `"information"` about the parameters, predictive `"variance"`, or the expected
            `"improvement"` on the best expected response.
        minimise: For improvement, whether lower is better.
        best: The value to improve on. By default it is the best expected response among the rows
            that a Gaussian process has seen, and for other models among the candidates.
        random_state: The seed, for a model that is known only by its predictive draws.

    Returns:
        The positions among `candidates`.

    Examples:
        >>> fit = pr.LinearRegression().fit([[0], [1], [2], [3]], [0.1, 0.9, 2.2, 2.9])
        >>> print(pr.suggest(fit, np.array([[1.5], [10], [2]]))[0])
        1
    """
    return rank(model, candidates, n, by, minimise, best, random_state)[0]


@single_threaded_blas()
def rank(
    model: Any, candidates: Any, n: int, by: str, minimise: bool, best: float | None, seed: Any
) -> tuple[Integers, Vector]:
    """The rows that `suggest` chooses, and each one's score given those before it."""
    if by not in CRITERIA:
        raise unknown("criterion", by, CRITERIA)
    if by != "improvement" and (minimise or best is not None):
        raise PriorlyError(f"minimise and best apply to improvement, not to {by}")
    if isinstance(candidates, Mapping) or hasattr(candidates, "columns"):
        candidates = as_frame(candidates)
    count = count_rows(candidates)
    if isinstance(n, bool) or not isinstance(n, numbers.Integral) or not 1 <= n <= count:
        raise PriorlyError(
            f"n must be a whole number from 1 to the {count:,} candidates, not {n!r}"
        )
    if n * count > _MOST_ENTRIES:
        most = int(_MOST_ENTRIES / count)
        raise PriorlyError(
            f"a batch from {count:,} candidates can hold at most {most:,}, not {n:,}"
        )
    belief = response_moments_of(model, candidates, generator(seed))
    if not np.isfinite(belief.variance).all():
        raise PriorlyError("the predictive has no finite variance, so candidates cannot be ranked")
    sign = -1.0 if minimise else 1.0
    bar = _bar(belief, sign, best) if by == "improvement" else 0.0
    variance, noise = belief.variance.copy(), np.maximum(belief.noise, 1e-12 * belief.variance)
    explained = np.empty((n - 1, *variance.shape))
    chosen, scores = np.zeros(n, np.int64), np.zeros(n)
    with Progress("Choosing", n) as progress:
        for step in range(n):
            worth = _worth(by, sign * belief.mean - bar, variance, noise)
            worth[chosen[:step]] = -math.inf
            row = chosen[step] = worth.argmax()
            scores[step] = worth[row]
            if step < n - 1:
                # What a measurement will explain does not depend on its value.
                earlier = explained[:step]
                shared = belief.covariance(int(row))
                shared = shared - np.einsum("srk,sk->rk", earlier, earlier[:, row])
                explained[step] = shared / np.sqrt(np.maximum(variance[row] + noise[row], 1e-300))
                variance = np.maximum(variance - explained[step] ** 2, 0.0)
                bar = max(bar, sign * belief.mean[row, 0])
            progress.advance()
    return chosen, np.exp(scores) if by == "improvement" else scores


def _bar(belief: ResponseMoments, sign: float, best: float | None) -> float:
    if belief.mean.shape[1] > 1:
        raise PriorlyError("improvement needs a single response, and this model has several")
    if best is not None:
        return sign * float(REAL.check(best, "best"))
    return float((sign * (belief.mean if belief.seen is None else belief.seen())).max())


def _worth(by: str, lead: Matrix, variance: Matrix, noise: Matrix) -> Vector:
    """Improvement comes as its log, which still ranks candidates where it underflows."""
    if by == "information":
        return 0.5 * np.log1p(variance / np.maximum(noise, 1e-300)).sum(axis=1)
    if by == "variance":
        return (variance + noise).sum(axis=1)
    sd = np.maximum(np.sqrt(variance[:, 0]), 1e-6 * np.abs(lead[:, 0]) + 1e-150)
    score = lead[:, 0] / sd
    below = np.abs(score)
    tail = 1 - below * math.sqrt(math.pi / 2) * special.erfcx(below / math.sqrt(2))
    log_tail = np.log(np.maximum(tail, 1e-300)) - 0.5 * (score**2 + math.log(2 * math.pi))
    ahead = np.log(score, out=np.full(score.size, -math.inf), where=score > 0)
    return np.log(sd) + np.logaddexp(log_tail, ahead)
