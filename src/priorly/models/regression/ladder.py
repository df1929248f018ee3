"""The ladder of methods for a regression with no closed form: the first that passes its check."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from priorly.errors import PriorlyError
from priorly.inference.approximate import variational
from priorly.inference.mcmc.blocked import sample_blocked
from priorly.inference.mcmc.chains import Plan, Sampled
from priorly.inference.mcmc.nuts import Parameterisation, sample_nuts
from priorly.inference.mcmc.whitened import sample_whitened
from priorly.inference.results import CHAINS, Diagnostics, Draws
from priorly.models.regression import laplace
from priorly.models.regression.crossed import crossed_blocks
from priorly.models.regression.expansion import Expander
from priorly.models.regression.joint import Joint
from priorly.numerics.arrays import Matrix, Vector

# Past this, a factorisation for each move costs more than the gradients that it saves NUTS.
_MOST_FACTOR_NANOSECONDS = 1e9
_GUESSES = 64
NOT_CONVERGED = "The search for the mode stopped before it converged: raise max_iter."


class Answer(NamedTuple):
    """`errors` are the standard errors of a point estimate, which is a single draw."""

    draws: Draws
    diagnostics: Diagnostics
    iterations: int
    errors: Draws | None = None


def climb(expander: Expander, method: str, plan: Plan, rng: np.random.Generator) -> Answer:
    """`method` is "auto", "laplace", "nuts" or a variational one."""
    joint, parameters = expander.joint, expander.joint.parameters
    if method == "auto" and (blocks := crossed_blocks(expander)):
        sampled = sample_blocked(blocks, parameters.start(), plan, rng)
        if sampled.diagnostics.ok or plan.max_iter:
            return _named(joint, sampled)
    if (
        expander.pattern.cost > _MOST_FACTOR_NANOSECONDS
        and parameters.blocks
        and method != "laplace"
    ):
        guesses = parameters.start() + 0.1 * rng.standard_normal((_GUESSES, parameters.dimension))
        return _from_guesses(joint, method, parameters.decode(guesses, hypers_only=True), plan, rng)

    rough = method != "laplace" and bool(parameters.blocks)
    mode = laplace.find_mode(expander, plan, tolerance=0.5 if rough or joint.thinned else 0.01)
    bounded = parameters.has_bounded_coefficients
    if method == "laplace" and bounded:
        raise PriorlyError("inference='laplace' needs unbounded priors on the coefficients")
    if method == "laplace" or (method == "auto" and mode.converged and not (bounded or rough)):
        corrected = laplace.correct(expander, mode, plan, rng, insist=method == "laplace")
        if corrected is not None:
            positions, verdict = corrected
            if not mode.converged:
                verdict = replace(verdict, ok=False, advice=NOT_CONVERGED)
            return Answer(parameters.name(parameters.report(positions)), verdict, mode.iterations)

    tried = []
    if method == "auto" and not bounded and np.isfinite(mode.hyper.value):
        tried.append(sample_whitened(mode.model, mode.hyper, expander.over, plan, rng))
    if not tried or not (tried[0].diagnostics.ok or plan.max_iter):
        guesses = laplace.draw(mode, _GUESSES, rng)[0]
        jittered = mode.position + 0.01 * rng.standard_normal(guesses.shape)
        guesses = np.where(np.isfinite(guesses).all(axis=1, keepdims=True), guesses, jittered)
        guesses = parameters.decode(guesses, hypers_only=True)
        if not tried:
            return _from_guesses(joint, method, guesses, plan, rng)
        tried.append(_nuts(joint, guesses, plan, rng))
    return _named(joint, min(tried, key=Sampled.badness))


def summarise(expander: Expander, draws: Draws) -> tuple[Vector, Matrix]:
    """The mean, and a root of the covariance, of the coefficients of a model without groups.

    They come from the expansion averaged over the draws, which has far less Monte Carlo error than
    the draws' own moments: over many updates that error would pile up.
    """
    parameters = expander.joint.parameters
    size, some = parameters.n_latent, np.arange(len(next(iter(draws.values()))))[::8]
    positions = parameters.encode(parameters.values_of(draws, some))
    # With many rows the posterior is narrow, and averaging adds nothing to the last expansion.
    model = (
        expander.latest if expander.joint.thinned and expander.latest else expander.over(positions)
    )
    hyper = positions[:, size:].mean(axis=0)
    centre = model.condition(hyper[None, :], np.zeros((1, size))).latents[0]
    points = centre + np.vstack([np.zeros(size), model.trailing_spread(hyper, size).T])
    named = parameters.name(parameters.report(np.hstack([points, np.tile(hyper, (size + 1, 1))])))
    reported = np.array([named[name] for name in parameters.structure.coefficients])
    return reported[:, 0], reported[:, 1:] - reported[:, :1]


def _from_guesses(
    joint: Joint, method: str, guesses: Matrix, plan: Plan, rng: np.random.Generator
) -> Answer:
    if method not in variational.METHODS:
        return _named(joint, _nuts(joint, guesses, plan, rng))
    parameters, centred = joint.parameters, _well_measured(joint, np.median(guesses, axis=0))
    target, start = joint.target(centred), parameters.encode(guesses, centred)
    positions, verdict, iterations = variational.fit_variational(
        target, start, method, plan.draws, plan.max_iter, rng, plan.progress
    )
    draws = parameters.name(parameters.report(positions, centred=centred))
    return Answer(draws, verdict, iterations)


def _nuts(joint: Joint, guesses: Matrix, plan: Plan, rng: np.random.Generator) -> Sampled:
    """`guesses` are rough draws of the values."""
    parameters = joint.parameters
    first = _well_measured(joint, np.median(guesses, axis=0))
    choices = [first, [not centred for centred in first]] if first else [first]
    parameterisations = [
        Parameterisation(
            joint.target(centred),
            parameters.encode(guesses, centred),
            functools.partial(parameters.report, centred=centred),
        )
        for centred in choices
    ]
    return sample_nuts(parameterisations, plan, rng)


def _well_measured(joint: Joint, values: Vector) -> list[bool]:
    """Whether the data pin down each grouping's effects, which makes them best sampled as they are."""
    likelihood = joint.likelihood
    weights = likelihood.linearise(values[None, :]).diagonal.mean(axis=0)
    verdicts = []
    for block in joint.parameters.blocks:
        information = weights.sum() / len(block.grouping.levels)
        smallest = values[block.hyper : block.hyper + block.size].min()
        verdicts.append(bool(information * smallest**2 > 10 and len(block.grouping.levels) > 2))
    return verdicts


def _named(joint: Joint, sampled: Sampled) -> Answer:
    draws = joint.parameters.name(sampled.draws.reshape(-1, sampled.draws.shape[2]), CHAINS)
    return Answer(draws, sampled.diagnostics, sampled.iterations)
