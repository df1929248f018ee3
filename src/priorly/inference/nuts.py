"""The No-U-Turn sampler for any target: its warm-up, and its retries after divergences."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from priorly.errors import PriorlyError
from priorly.inference.chains import Plan, Sampled, advance_all, sample
from priorly.inference.metric import fit_metric
from priorly.inference.nuts_moves import MEAN_LOG_STEP, NutsChain
from priorly.inference.results import CHAINS
from priorly.inference.target import Target
from priorly.numerics.arrays import Matrix

_STAGES = (15, 25, 50, 100, 50)
_ACCEPTANCES = (0.8, 0.95, 0.99)
_PATIENCE = 6000
_MOST_WARM_UP_ENTRIES = 2e7


class Parameterisation(NamedTuple):
    """One set of coordinates for a posterior, with rough draws in them to start from."""

    target: Target
    guesses: Matrix
    report: Callable[[Matrix], Matrix]


def sample_nuts(
    parameterisations: Iterable[Parameterisation], plan: Plan, rng: np.random.Generator
) -> Sampled:
    """Try each parameterisation, then each with smaller steps, until one passes its check."""
    choices = list(parameterisations)
    best = None
    for attempt, acceptance in enumerate(_ACCEPTANCES):
        diverging = []
        for choice in choices:
            result = _run(choice, acceptance, 1 + attempt, replace(plan, report=choice.report), rng)
            if result.diagnostics.ok or plan.max_iter:
                return result
            best = min(best or result, result, key=Sampled.badness)
            if result.diagnostics.divergences:
                diverging.append(choice)
        choices = diverging
    assert best is not None
    return best


def _run(
    choice: Parameterisation, acceptance: float, effort: int, plan: Plan, rng: np.random.Generator
) -> Sampled:
    target = choice.target
    values, gradients = target.gradients(choice.guesses)
    values = np.where(np.isfinite(values + gradients.sum(axis=1)), values, -math.inf)
    # The worse half of the guesses may lie where the density is a cliff.
    better = np.isfinite(values) & (values >= np.sort(values)[values.size // 2])
    if not better.any():
        raise PriorlyError(
            "the model gives zero probability to every starting point that was tried"
        )
    metric = fit_metric(choice.guesses[better], gradients[better])
    starts = np.resize(choice.guesses[better], (CHAINS, target.dimension))
    chains = [NutsChain(target, start, rng) for start in starts]
    step = target.dimension**-0.25
    stages = plan.warm_up([effort * length for length in _STAGES])
    plan.progress.restart("Warming up NUTS", CHAINS * sum(stages))
    for stage, length in enumerate(stages):
        for chain in chains:
            chain.tune(metric, step, acceptance)
        thin = math.ceil(CHAINS * length * target.dimension / _MOST_WARM_UP_ENTRIES)
        draws = np.empty((CHAINS, max(length // thin, 1), target.dimension))
        advance_all(chains, draws, plan.progress, thin)
        step = math.exp(np.mean([chain.state[MEAN_LOG_STEP] for chain in chains]))
        if stage < len(stages) - 1:
            positions = draws[:, draws.shape[1] // 5 :].reshape(-1, target.dimension)
            metric = fit_metric(positions, target.gradients(positions)[1])
    for chain in chains:
        chain.tune(metric, step, 0.0)
    return sample(chains, "NUTS", plan, _PATIENCE)
