"""Run the engine for a prior, on a continuous response or on a binary one."""

import dataclasses
from typing import NamedTuple

import numpy as np

from priorly.inference.optimise.ascent import judge_ascent
from priorly.models.sparse_regression import effects
from priorly.models.sparse_regression.effects import Answer
from priorly.models.sparse_regression.horseshoe import fit_horseshoe
from priorly.models.sparse_regression.problem import Columns, Problem, RowProblem
from priorly.models.sparse_regression.relevance import Relevance
from priorly.models.sparse_regression.sampling import sample_coefficients
from priorly.numerics.arrays import Vector
from priorly.numerics.special import special

PRIORS = ("spike-and-slab", "ard", "horseshoe")
DRAWS = 1000
_STEPS = 2000
_MOST_EXPANSIONS = 100


class Settings(NamedTuple):
    prior: str
    max_effects: int
    max_iter: int | None


def solve(
    problem: Problem,
    settings: Settings,
    rng: np.random.Generator,
    start: list[effects.Effect] | None = None,
) -> Answer:
    steps, most = settings.max_iter or _STEPS, settings.max_effects
    if settings.prior == "horseshoe" and problem.diagonal.any():
        return fit_horseshoe(problem, settings.max_iter, DRAWS, rng)
    if settings.prior == "ard":
        return Relevance(problem, most).fit(steps, DRAWS, rng)
    ascent_result = effects.search(problem, start or [], most, steps)
    found, images, noise = ascent_result.state
    residual_products = problem.products - sum(images)
    spare = effects.spare_effect(problem, residual_products, noise)
    # Past the price of a weak effect, which a full model may lack without harm.
    wanting = effects.single_effect(problem, residual_products, noise, None).log_factor > 3
    crowded = f"All {most} effects are in use (raise max_effects)" * (
        len(found) >= most and wanting
    )
    verdict = judge_ascent("variational sum of single effects", ascent_result.converged, crowded)
    means, variances, draws = sample_coefficients(problem, found, spare, noise, DRAWS, rng)
    inclusion = 1 - np.prod([np.maximum(1 - e.probabilities, 0.0) for e in (*found, spare)], axis=0)
    return Answer(
        means,
        variances,
        inclusion,
        [effect.probabilities for effect in found],
        draws,
        effects.draw_sigmas(problem, noise, DRAWS, rng),
        ascent_result.bound,
        verdict,
        ascent_result.iterations,
    )


def solve_binary(
    columns: Columns, hits: Vector, settings: Settings, rng: np.random.Generator
) -> tuple[RowProblem, Answer]:
    """Expand the logistic likelihood to second order about the single effects' own fit."""
    share = np.average(hits, weights=columns.weights)
    log_odds = np.full(hits.size, special.logit(share))
    found: list[effects.Effect] = []
    for step in range(settings.max_iter or _MOST_EXPANSIONS):
        probabilities = special.expit(log_odds)
        curvatures = np.maximum(probabilities * (1 - probabilities), 1e-6)
        problem = RowProblem(
            columns, log_odds + (hits - probabilities) / curvatures, curvatures * columns.weights
        )
        state = effects.restart(problem, found)
        found = effects.coordinate_ascent(problem, state, settings.max_effects, 2).state.effects
        means = effects.total_mean(found, problem.diagonal.size)
        move = columns.times(means) + columns.covariates @ problem.covariate_means(means) - log_odds
        if settled := bool(problem.weights @ move**2 < 1e-2):
            break
        # Shorter steps end the cycle of an effect that comes and goes.
        log_odds = log_odds + move * 0.85 ** max(step - 15, 0)
        if settled := step > 40 and bool(problem.weights @ move**2 < 4):
            break
    answer = solve(problem, settings, rng, found)
    verdict = answer.diagnostics if settled else judge_ascent(answer.diagnostics.method, False)
    method = f"{verdict.method}, on a quadratic expansion of the likelihood"
    verdict = dataclasses.replace(verdict, method=method)
    return problem, answer._replace(diagnostics=verdict, bound=None)
