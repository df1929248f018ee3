"""A Gaussian approximation, corrected and checked by Pareto-smoothed importance sampling."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from priorly.inference.approximate.importance import weigh
from priorly.inference.results import Diagnostics, judge_weights
from priorly.inference.target import Target
from priorly.numerics.arrays import Array, Matrix, Vector

LAPLACE = "Laplace"
# Weights with this relative SD could move no mean by more than this many posterior SDs.
_EVEN_WEIGHTS = 0.05
_LEAST_GAUSSIAN_DRAWS = 2000


class Batch(NamedTuple):
    """Draws from an approximation.

    Attributes:
        log_ratios: Gives the log of target over proposal at each position, up to a constant.
        fallback: The draws to keep if the weights fail their check, if not `positions`.
        inflation: The variance that a deliberately wide proposal adds to the log ratios.
    """

    positions: Matrix
    log_ratios: Callable[[], Vector]
    fallback: Matrix | None = None
    inflation: float = 0.0


class Gaussian(NamedTuple):
    """`root` is a square root of the covariance, or the SDs of independent entries."""

    mean: Vector
    root: Array

    def place(self, scores: Matrix) -> Matrix:
        return self.mean + (scores @ self.root.T if self.root.ndim == 2 else scores * self.root)

    @property
    def log_volume(self) -> float:
        return np.linalg.slogdet(self.root)[1] if self.root.ndim == 2 else np.log(self.root).sum()


class Approximated(NamedTuple):
    positions: Matrix
    diagnostics: Diagnostics
    iterations: int = 0


def correct(
    propose: Callable[[int], Batch],
    draws: int,
    rng: np.random.Generator,
    pilot: int | None = None,
    has_sampler: bool = False,
) -> Approximated | None:
    """Resample draws by importance (Vehtari, Simpson, Gelman, Yao and Gabry, 2024).

    The answer passes if Pareto k is under 0.7 and the ESS is at least 400. If it fails, the
    approximation's own draws are kept.

    Args:
        propose: Makes about so many draws.
        draws: How many are wanted.
        pilot: How many to weigh first. If those pass, with weights so even that resampling could
            change nothing, the rest are not weighed.
        has_sampler: A sampler can take over, so give None unless the weights are nearly even.
    """
    first = propose(min(pilot or draws, draws))
    positions, ratios = first.positions, first.log_ratios()
    # Uneven weights matter more, the fewer the dimensions that they are spread over: with few, they
    # mean a tail that the Gaussian misses.
    allowed = min(0.05 + 0.01 * positions.shape[1], 0.5) + first.inflation
    fallback = first.fallback
    if len(positions) < draws:
        if has_sampler and not ratios.var() < 2 * allowed:
            return None
        rest = propose(draws - len(positions))
        positions, fallback = np.vstack([positions, rest.positions]), None
        weights = weigh(ratios)
        method = f"{LAPLACE}, checked by importance sampling"
        verdict = judge_weights(method, weights.ess, weights.pareto_k)
        if verdict.ok and ratios.size / weights.ess - 1 < _EVEN_WEIGHTS**2:
            return Approximated(rng.permutation(positions), verdict)
        ratios = np.append(ratios, rest.log_ratios())
    weights = weigh(ratios)
    chosen, ess = weights.resample(rng)
    verdict = judge_weights(f"{LAPLACE}, corrected by importance sampling", ess, weights.pareto_k)
    if has_sampler and not (verdict.ok and weights.ess > chosen.size * math.exp(-allowed)):
        return None
    if verdict.ok:
        return Approximated(positions[chosen], verdict)
    kept = rng.permutation(positions) if fallback is None else fallback
    return Approximated(kept, replace(verdict, method=LAPLACE))


def correct_gaussian(
    target: Target,
    gaussian: Gaussian,
    draws: int,
    rng: np.random.Generator,
    has_sampler: bool = False,
) -> Approximated | None:
    """`correct`, for a Gaussian in a target's own coordinates."""
    # A little wider, a Gaussian that is all but exact gives bounded weights, with no tail to misjudge.
    width = 1 + 0.3 / target.dimension
    inflation = target.dimension * math.log(width**2 / math.sqrt(2 * width**2 - 1))

    def propose(count: int) -> Batch:
        scores = rng.standard_normal((count, target.dimension))
        positions = gaussian.place(scores * width)
        ratios = target.values(positions) + 0.5 * np.square(scores).sum(axis=1)
        return Batch(positions, lambda: ratios, gaussian.place(scores), inflation)

    return correct(propose, max(draws, _LEAST_GAUSSIAN_DRAWS), rng, has_sampler=has_sampler)
