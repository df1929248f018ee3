"""The No-U-Turn sampler for any target: its warm-up, its retries, and the bound on its work."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from priorly.errors import PriorlyError
from priorly.inference.mcmc.chains import Plan, Sampled, advance_all, sample
from priorly.inference.mcmc.metric import fit_metric
from priorly.inference.mcmc.nuts_moves import MEAN_LOG_STEP, MOST_DEPTH, STEPS, NutsChain
from priorly.inference.results import CHAINS
from priorly.inference.target import Target
from priorly.numerics.arrays import Matrix

# Each stage's length and greatest depth. Long trajectories under a poor metric teach little.
_STAGES = (15, 25, 50, 100, 50)
_DEPTHS = (5, 6, 7, 8, MOST_DEPTH)
_ACCEPTANCES = (0.8, 0.95, 0.99, 0.998)
_PATIENCE = 12_000
_MOST_WARM_UP_ENTRIES = 2e7
# Work is counted in gradients and never timed, so that a seed fixes the result.
_MOST_NANOSECONDS = 2e10
_LEAST_GRADIENTS = 500_000
_FEWEST_DRAWS = 50
_PROBE = 200
_FEW_DIVERGENCES = 0.005


class Parameterisation(NamedTuple):
    """One set of coordinates for a posterior, with rough draws in them to fit a metric to.

    The chains begin at `starts`, or else at the better guesses.
    """

    target: Target
    guesses: Matrix
    report: Callable[[Matrix], Matrix]
    starts: Matrix | None = None


class _Run(NamedTuple):
    sampled: Sampled
    gradients: float
    later: Parameterisation  # with what the warm-up learned


def sample_nuts(
    parameterisations: Iterable[Parameterisation], plan: Plan, rng: np.random.Generator
) -> Sampled:
    return try_nuts(parameterisations, plan, rng)[0]


def try_nuts(
    parameterisations: Iterable[Parameterisation], plan: Plan, rng: np.random.Generator
) -> tuple[Sampled, int]:
    """Go on with whatever has diverged least, by smaller steps, until a run passes its check.

    Gives the best result and which parameterisation it is in. All the tries share one allowance of
    gradients; a `max_iter` replaces it, and allows one try.
    """
    choices = list(parameterisations)
    target = choices[0].target
    overhead = 400 + target.dimension * (20 + min(target.dimension, 64))
    left = max(_MOST_NANOSECONDS / (target.cost + overhead), _LEAST_GRADIENTS)
    # Each entry is the share of draws that diverged last time, a choice, and its next acceptance.
    waiting = [(_FEW_DIVERGENCES * bool(index), index, 0) for index in range(len(choices))]
    best = None
    while waiting and left > 0:
        _, index, caution = waiting.pop(waiting.index(min(waiting)))
        own = replace(plan, report=choices[index].report)
        run = _run(choices[index], caution, left / 2 if waiting else left, own, rng)
        verdict = run.sampled.diagnostics
        if verdict.ok or plan.max_iter:
            return run.sampled, index
        rate = (verdict.divergences or 0) / (CHAINS * run.sampled.iterations)
        badness = run.sampled.iterations <= _PROBE, rate, verdict.rhat or 0.0
        if best is None or badness < best[0]:
            best = badness, run.sampled, index
        left, choices[index] = left - run.gradients, run.later
        if rate and caution + 1 < len(_ACCEPTANCES):
            waiting.append((rate, index, caution + 1 + (caution == 0 and rate > _FEW_DIVERGENCES)))
    assert best is not None
    return best[1:]


def _run(
    choice: Parameterisation, caution: int, allowance: float, plan: Plan, rng: np.random.Generator
) -> _Run:
    target, acceptance, effort = choice.target, _ACCEPTANCES[caution], 1 + (caution > 1)
    values, gradients = target.gradients(choice.guesses)
    with np.errstate(all="ignore"):
        values = np.where(np.isfinite(values + gradients.sum(axis=1)), values, -math.inf)
    # The worse half of the guesses may lie where the density is a cliff.
    better = np.isfinite(values) & (values >= np.sort(values)[values.size // 2])
    if not better.any():
        raise PriorlyError(
            "the model gives zero probability to every starting point that was tried"
        )
    guesses = choice.guesses[better]
    metric = fit_metric(guesses, gradients[better])
    starts = np.resize(
        guesses if choice.starts is None else choice.starts, (CHAINS, target.dimension)
    )
    chains = [NutsChain(target, start, rng) for start in starts]
    step, spent, gradients_per_draw = target.dimension**-0.25, 0.0, 1.0
    stages = plan.warm_up([effort * length for length in _STAGES])
    plan.progress.restart("Warming up NUTS", CHAINS * sum(stages))
    for stage, (length, depth) in enumerate(zip(stages, _DEPTHS, strict=False)):
        for chain in chains:
            chain.tune(metric, step, acceptance, depth)
        thin = math.ceil(CHAINS * length * target.dimension / _MOST_WARM_UP_ENTRIES)
        draws = np.empty((CHAINS, max(length // thin, 1), target.dimension))
        divergences = advance_all(chains, draws, plan.progress, thin)
        step = math.exp(np.mean([chain.state[MEAN_LOG_STEP] for chain in chains]))
        gradients_per_draw = sum(chain.state[STEPS] for chain in chains) / length
        spent += gradients_per_draw * length
        if stage < len(stages) - 1:
            settled = draws[:, draws.shape[1] // 5 :]
            settled_gradients = target.gradients(settled.reshape(-1, target.dimension))[1]
            # Measured from its own mean, a chain in a far mode does not stretch the metric.
            offsets = settled - settled.mean(axis=1, keepdims=True)
            with np.errstate(all="ignore"):
                metric = fit_metric(offsets.reshape(settled_gradients.shape), settled_gradients)
    for chain in chains:
        chain.tune(metric, step, 0.0, MOST_DEPTH)
    # A run that is going well may always have the draws that were asked for.
    asked = (
        plan.draws // CHAINS + 2
        if gradients_per_draw < CHAINS * 2 ** (MOST_DEPTH - 3)
        else _FEWEST_DRAWS
    )
    affordable = max(int((allowance - spent) / gradients_per_draw), asked)
    sampled = None
    if divergences and plan.max_iter is None and caution + 1 < len(_ACCEPTANCES):
        # A run that is going to diverge is cheaper to find out in a short probe.
        sampled = sample(chains, "NUTS", replace(plan, max_iter=min(_PROBE, affordable)), 0)
    if sampled is None or not sampled.diagnostics.divergences:
        if plan.max_iter is None and affordable < plan.draws / CHAINS + _PATIENCE:
            plan = replace(plan, max_iter=affordable)
        sampled = sample(chains, "NUTS", plan, _PATIENCE)
    spent += sum(chain.state[STEPS] for chain in chains)
    return _Run(sampled, spent, choice._replace(starts=draws[:, -1]))
