"""Draws of a few hyperparameters, by sequential Monte Carlo from their Laplace approximation."""

import math
from collections.abc import Callable

import numpy as np

from priorly.inference.approximate.importance import Weights
from priorly.inference.mcmc.proposal import Proposal
from priorly.inference.optimise.newton import Mode
from priorly.numerics.arrays import Matrix, Vector
from priorly.numerics.special import special

_MOST_STAGES = 30
_MOVES = 2


def temper(
    value: Callable[[Vector], float], mode: Mode, count: int, rng: np.random.Generator
) -> tuple[Matrix, bool]:
    """Equally weighted draws, and whether they reached the posterior.

    Each stage raises the power of posterior over proposal as far as leaves half of the effective
    draws, resamples, and makes Metropolis moves that would leave the draws' own normal fit alone.
    """
    # Wider, as far as the dimension allows: the evidence flattens out where the data stop mattering.
    proposal = Proposal.around(mode.position, mode.covariance_root * (1 + 1 / mode.position.size))

    def measure(positions: Matrix) -> tuple[Vector, Vector]:
        base = proposal.log_prob(positions)
        return base, np.maximum([value(position) for position in positions], -1e300) - base

    draws, power, step_size = proposal.sample(count, rng), 0.0, 0.8
    base, ratios = measure(draws)
    for _ in range(_MOST_STAGES):
        for step in (1 - power) * 0.8 ** np.arange(60):
            weights = Weights(special.softmax(step * ratios), 0.0)
            if weights.ess >= count / 2:
                break
        power, kept = power + step, weights.resample(rng)[0]
        draws, base, ratios = draws[kept], base[kept], ratios[kept]
        centre, trust = draws.mean(axis=0), count / (count + 4 * mode.position.size)
        scatter = (draws - centre).T @ (draws - centre) / count
        root = np.linalg.cholesky(
            trust * scatter + (1 - trust) * mode.covariance_root @ mode.covariance_root.T
        )
        for _ in range(_MOVES):
            white = np.linalg.solve(root, (draws - centre).T).T
            moved = math.sqrt(1 - step_size**2) * white + step_size * rng.standard_normal(
                white.shape
            )
            offers = centre + moved @ root.T
            new_base, new_ratios = measure(offers)
            gain = new_base - base + power * (new_ratios - ratios)
            gain += 0.5 * (np.vecdot(moved, moved) - np.vecdot(white, white))
            taken = gain > -rng.standard_exponential(count)
            draws[taken], base[taken], ratios[taken] = (
                part[taken] for part in (offers, new_base, new_ratios)
            )
            step_size = min(step_size * math.exp(taken.mean() - 0.4), 1.0)
        if power > 1 - 1e-9:
            return draws, True
    return draws, False
