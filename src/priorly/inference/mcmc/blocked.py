"""Blocked Gibbs sampling of an exactly Gaussian latent model that is too dense to factor whole.

Blocks overlap, and each is a latent model of its own with a sparse factor. Given the rest, a
block's θ moves with its x integrated out, and then its x is drawn. What the blocks share, such as
an intercept, is in all of them, which removes the correlation that would make the chain slow.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from priorly.inference.latent import LatentModel
from priorly.inference.mcmc.chains import Plan, Sampled, advance_all, sample
from priorly.inference.mcmc.proposal import Proposal
from priorly.inference.mcmc.whitened_moves import Tuning, WhitenedChain
from priorly.inference.optimise.newton import from_values, maximise
from priorly.inference.results import CHAINS
from priorly.numerics.arrays import Integers, Matrix, Vector

_STAGES = (20, 40, 60)
_ROUNDS = 4
_PATIENCE = 3000
_MOVES = 2


class GibbsBlock(NamedTuple):
    """`places` are those of its x and then its θ in a whole position.

    `conditional()` makes one thread's model of the block, with a function that conditions that
    model, in place, on the rest of a whole position.
    """

    places: Integers
    conditional: Callable[[], tuple[LatentModel, Callable[[Vector], None]]]


class _Chain:
    def __init__(
        self, blocks: list[GibbsBlock], position: Vector, rng: np.random.Generator
    ) -> None:
        self.dimension, self._position = position.size, position.copy()
        self._parts = []
        for block in blocks:
            model, condition = block.conditional()
            self._parts.append(
                (block.places, model, condition, WhitenedChain(model, position[block.places], rng))
            )

    def tune(self, proposals: list[Proposal], adapting: bool) -> None:
        self._proposals = proposals
        for (_, model, _, chain), proposal in zip(self._parts, proposals, strict=True):
            chain.tune(
                model, Tuning(proposal, _MOVES, 0.0, 0.5 * adapting), np.zeros(model.n_hyper)
            )

    def advance(self, out: Matrix, thin: int) -> int:
        for iteration in range(len(out) * thin):
            for (places, model, condition, chain), proposal in zip(
                self._parts, self._proposals, strict=True
            ):
                condition(self._position)
                own = self._position[None, places]
                chain.jump(proposal.whiten(own[:, model.n_latent :])[0])
                chain.advance(own, 1)
                self._position[places] = own[0]
            out[iteration // thin] = self._position
        return 0


def sample_blocked(
    blocks: list[GibbsBlock], start: Vector, plan: Plan, rng: np.random.Generator
) -> Sampled:
    position, models = start.copy(), [block.conditional() for block in blocks]
    for _ in range(_ROUNDS):
        proposals = [
            _settle(block, *model, position, plan, rng)
            for block, model in zip(blocks, models, strict=True)
        ]
    chains = [_Chain(blocks, position, rng) for _ in range(CHAINS)]
    hypers = [
        block.places[model.n_latent :] for block, (model, _) in zip(blocks, models, strict=True)
    ]
    stages = plan.warm_up(_STAGES)
    plan.progress.restart("Warming up", CHAINS * sum(stages))
    for length in stages:
        for chain in chains:
            chain.tune(proposals, adapting=True)
        draws = np.empty((CHAINS, length, sum(map(len, hypers))))
        advance_all(chains, draws, plan.progress, report=lambda x: x[:, np.concatenate(hypers)])
        own = np.split(
            draws.reshape(CHAINS * length, -1), np.cumsum([len(h) for h in hypers])[:-1], axis=1
        )
        proposals = [
            proposal.refit(x, len(x) / 3) for proposal, x in zip(proposals, own, strict=True)
        ]
    for chain in chains:
        chain.tune(proposals, adapting=False)
    return sample(chains, "exact effects by blocks, sampled variances", plan, _PATIENCE)


def _settle(
    block: GibbsBlock,
    model: LatentModel,
    condition: Callable[[Vector], None],
    position: Vector,
    plan: Plan,
    rng: np.random.Generator,
) -> Proposal:
    """Move a block's θ to its mode given the rest, and draw its x there."""
    condition(position)
    local = from_values(lambda hypers: model.condition(hypers).log_marginals, 2e-3)
    mode = maximise(local, position[block.places[model.n_latent :]], plan.max_iter or 30, 0.1, 1.0)
    (latent,) = model.condition(
        mode.position[None, :], rng.standard_normal((1, model.n_latent))
    ).latents
    position[block.places] = np.append(latent, mode.position)
    return Proposal.around(mode.position, mode.covariance_root)
