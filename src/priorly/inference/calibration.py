"""Simulation-based calibration (Talts, Betancourt, Simpson, Vehtari and Gelman, 2018).

If the truth is drawn from the prior and the data from the truth, then the truth's rank within a
correct posterior is uniform.
"""

import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from priorly.errors import CheckWarning
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.special import special
from priorly.progress import Progress

MASS = 0.9


class Trial(NamedTuple):
    """The rank of each true value, from 0 to 1, and whether the fit passed its own check."""

    ranks: Mapping[str, float]
    passed: bool


def rank_among(draws: Array, truth: Any, rng: np.random.Generator) -> Array:
    """Ties are broken at random, so the rank is exactly uniform however few the draws."""
    below, level = (draws < truth).sum(axis=0), (draws == truth).sum(axis=0)
    return (below + (level + 1) * rng.random(np.shape(below))) / (len(draws) + 1)


def rank_under(distribution: Any, truth: Any, rng: np.random.Generator) -> Array:
    """The same for a distribution. A discrete one is of whole numbers."""
    upper = distribution.cdf(truth)
    if not distribution.discrete:
        return np.asarray(upper)
    return upper - rng.random(np.shape(upper)) * (upper - distribution.cdf(np.asarray(truth) - 1))


def run_trials(
    trial: Callable[[np.random.Generator], Trial], count: int, rng: np.random.Generator
) -> tuple[list[str], Matrix, Array]:
    """The names, the ranks (count, n_names), and which fits passed. Failed fits count too."""
    trials = []
    with Progress("Calibrating", count) as progress, warnings.catch_warnings():
        warnings.simplefilter("ignore", CheckWarning)
        for seed in rng.integers(2**63, size=count):
            trials.append(trial(np.random.default_rng(seed)))
            progress.advance()
    names = list(trials[0].ranks)
    ranks = np.array([[one.ranks[name] for name in names] for one in trials], float)
    return names, ranks, np.array([one.passed for one in trials])


def coverage(ranks: Matrix) -> tuple[float, float]:
    """The share of truths inside their central 90% interval, and its standard error.

    The ranks of one simulation may depend on each other, so each simulation counts once.
    """
    inside = (np.abs(ranks - 0.5) < MASS / 2).mean(axis=1)
    least = math.sqrt(MASS * (1 - MASS) / ranks.size)
    return float(inside.mean()), max(float(inside.std(ddof=1)) / math.sqrt(len(ranks)), least)


def uniformity(ranks: Matrix) -> tuple[Vector, list[str]]:
    """For each column, a p-value for uniform ranks, and the way in which they stray most.

    The ranks' normal scores have an exact test of their mean and one of their size, and
    Kolmogorov's test looks for any other shape. Bonferroni's rule joins the three.
    """
    count, scores = len(ranks), special.ndtri(np.clip(ranks, 1e-12, 1 - 1e-12))
    shift, size = scores.sum(axis=0) / math.sqrt(count), np.square(scores).sum(axis=0)
    excess = np.arange(1, count + 1)[:, None] / count - np.sort(ranks, axis=0)
    distance = np.maximum(excess.max(axis=0), 1 / count - excess.min(axis=0))
    tails = {
        "too low": special.ndtr(-shift),
        "too high": special.ndtr(shift),
        "too narrow": special.chdtrc(count, size),
        "too wide": special.chdtr(count, size),
        "the wrong shape": special.smirnov(count, distance),
    }
    table = np.array(list(tails.values()))
    # Any fault changes the shape, so a plainer name comes first where it is clearly deserved.
    worst = np.where(table[:-1].min(axis=0) < 1e-3, table[:-1].argmin(axis=0), table.argmin(axis=0))
    return np.minimum(6 * table.min(axis=0), 1.0), [[*tails][at] for at in worst]
