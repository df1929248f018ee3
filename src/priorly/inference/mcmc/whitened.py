"""Whitened MCMC: exact sampling of a latent model in the coordinates that its expansion suggests.

The chain runs on (θ, z) under the true density, so the expansion affects speed and never the
answer. Between the stages of the warm-up the expansion is taken again, averaged over the draws so
far, which centres z far better than an expansion at the mode can.
"""

import math
from collections.abc import Callable

import numpy as np

from priorly.inference.latent import LatentModel
from priorly.inference.mcmc.chains import Plan, Sampled, advance_all, sample
from priorly.inference.mcmc.proposal import Proposal
from priorly.inference.mcmc.whitened_moves import (
    AGE,
    HYPER_ACCEPTED,
    LOG_STEP,
    LOG_STRIDE,
    Tuning,
    WhitenedChain,
)
from priorly.inference.optimise.newton import Mode
from priorly.inference.results import CHAINS
from priorly.numerics.arrays import Array, Matrix

_STAGES = (15, 30, 60)
_SETTLING = 20
# After divergences, the next attempt aims for a higher acceptance and so takes smaller steps.
_ACCEPTANCES = (0.85, 0.96, 0.99)
# A little past a quarter turn, so that accepted moves offset the rejected ones' autocorrelation.
_TURN = 1.75
_PATIENCE = 12_000
_MOST_WARM_UP_ENTRIES = 5e7
# Below this many nanoseconds a move, a longer warm-up costs little, and so does starting again.
_CHEAP_MOVE = 8000
_FIRST_PATIENCE = 2500


def sample_whitened(
    model: LatentModel,
    mode: Mode,
    expand_over: Callable[[Matrix], LatentModel],
    plan: Plan,
    rng: np.random.Generator,
) -> Sampled:
    """`mode` is θ's under the expansion. `expand_over` expands again, averaging over positions."""
    proposal = Proposal.around(mode.position, mode.covariance_root)
    chains = [WhitenedChain(model, start, rng) for start in _starts(model, proposal, rng)]
    method = "exact effects, sampled variances" if model.exact else "whitened MCMC"
    tuning = Tuning(proposal, _hyper_updates(model, 0.7), _TURN, 0.0)
    cheap, caution = model.factor_cost + model.target.cost < _CHEAP_MOVE, 0
    for attempt in range(len(_ACCEPTANCES)):
        tuning = tuning._replace(acceptance=_ACCEPTANCES[caution])
        stages = [length * (1 + attempt + model.n_hyper // 6) for length in _STAGES]
        stages[-1] *= (2 + 4 * attempt) if cheap and model.n_hyper and not model.exact else 1
        stages = plan.warm_up(stages if model.exact else [*stages, _SETTLING * (1 + 4 * attempt)])
        plan.progress.restart("Warming up", CHAINS * sum(stages))
        for stage, length in enumerate(stages):
            _tune(chains, model, tuning)
            thin = math.ceil(CHAINS * length * chains[0].dimension / _MOST_WARM_UP_ENTRIES)
            draws = np.empty((CHAINS, max(length // thin, 1), chains[0].dimension))
            advance_all(chains, draws, plan.progress, thin)
            if stage < len(_STAGES):
                draws = draws[:, draws.shape[1] // 3 :] if stage == 0 else draws
                tuning = _refit(tuning, model, chains, draws)
                if not model.exact:
                    model = expand_over(draws.reshape(-1, chains[0].dimension))
        _tune(chains, model, tuning._replace(acceptance=0.0))
        # A proposal fitted to few draws may miss a tail, in which a chain then sticks.
        tentative = cheap and attempt == 0
        result = sample(chains, method, plan, _FIRST_PATIENCE if tentative else _PATIENCE)
        diverged = bool(result.diagnostics.divergences)
        if result.diagnostics.ok or plan.max_iter or not (diverged or tentative):
            break
        caution += diverged
    return result


def _starts(model: LatentModel, proposal: Proposal, rng: np.random.Generator) -> Matrix:
    """Draws from the expansion, pulled towards its centre where the true density shuns them."""
    white = rng.standard_normal((CHAINS, model.n_hyper))
    z = rng.standard_normal((CHAINS, model.n_latent))
    for _ in range(30):
        hypers = proposal.centre + proposal.scale * (white @ proposal.mixing.T)
        found = model.condition(np.vstack([hypers, proposal.centre]), np.vstack([z, 0 * z[0]]))
        positions = np.hstack([found.latents, np.vstack([hypers, proposal.centre])])
        values = found.log_marginals if model.exact else model.target.values(positions)
        poor = ~(values[:-1] > values[-1] - 2 * positions.shape[1] - 20)
        if not poor.any():
            break
        white[poor] /= 2
        z[poor] /= 2
    return positions[:-1]


def _hyper_updates(model: LatentModel, renewal: float) -> int:
    """Enough moves on θ to all but renew it, if each renews that share; fewer if they are dear."""
    if model.n_hyper == 0:
        return 0
    draw_cost = 60 * model.n_latent + 2000 + (0 if model.exact else 2 * model.target.cost)
    move_cost = model.factor_cost + (0 if model.exact else model.target.cost / 2)
    # A poor average acceptance hides places where it is far poorer.
    left = 0.1 if model.exact else 0.2 if renewal > 0.8 else 0.02
    wanted = math.log(left) / math.log(1 - np.clip(renewal, 0.01, 0.99))
    return max(math.ceil(min(wanted, 3 * draw_cost / move_cost + 1, 8) - 0.1), 1)


def _tune(chains: list[WhitenedChain], model: LatentModel, tuning: Tuning) -> None:
    whites = tuning.proposal.whiten(np.array([c.position[model.n_latent :] for c in chains]))
    pooled = np.mean([chain.state[[LOG_STEP, LOG_STRIDE]] for chain in chains], axis=0)
    for chain, white in zip(chains, whites, strict=True):
        chain.state[[LOG_STEP, LOG_STRIDE]] = pooled
        chain.tune(model, tuning, white)


def _refit(tuning: Tuning, model: LatentModel, chains: list[WhitenedChain], draws: Array) -> Tuning:
    if model.n_hyper == 0:
        return tuning
    moved = np.mean([chain.state[HYPER_ACCEPTED] / chain.state[AGE] for chain in chains])
    renewal = float(moved * np.mean([math.exp(chain.state[LOG_STRIDE]) for chain in chains]))
    hypers = draws[:, :, model.n_latent :].reshape(-1, model.n_hyper)
    proposal = tuning.proposal.refit(hypers, len(hypers) * max(renewal, 0.1))
    return tuning._replace(proposal=proposal, hyper_updates=_hyper_updates(model, renewal))
