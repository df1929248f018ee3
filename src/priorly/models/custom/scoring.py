"""How well a fitted function explains its data: the evidence, and the leave-one-out score."""

from collections.abc import Callable
from typing import Any

import numpy as np

from priorly.errors import PriorlyError, listing
from priorly.inference.approximate.bridge import bridge_evidence
from priorly.inference.approximate.importance import leave_out
from priorly.inference.mcmc.proposal import Proposal
from priorly.inference.results import Evidence, Loo
from priorly.language.graph import flatten_all
from priorly.language.tracer import Trace
from priorly.numerics.arrays import Matrix, Vector
from priorly.numerics.threads import map_threads, slices
from priorly.progress import Progress
from priorly.report.export import ObservedDraws, exported_rows

_BLOCK_ENTRIES = 2**24


def evidence(trace: Trace, positions: Matrix, chains: int) -> Evidence:
    """The first half of each chain shapes the proposal, and the second half is bridged to it."""
    if trace.unnormalised:
        raise PriorlyError(
            f"the evidence needs normalised priors, and that of {listing(trace.unnormalised)} is "
            "flat, or ordered with unlike entries"
        )
    by_chain = positions.reshape(chains, -1, trace.dimension)
    half = by_chain.shape[1] // 2
    first, second = (
        part.reshape(-1, trace.dimension) for part in (by_chain[:, :half], by_chain[:, half:])
    )
    target, proposal, rng = trace.target(), Proposal.of_draws(first), np.random.default_rng(0)

    def log_ratios(points: Matrix) -> Vector:
        return target.values(points) - proposal.log_prob(points)

    return bridge_evidence(
        lambda chosen: log_ratios(second[chosen]),
        lambda count: log_ratios(proposal.sample(count, rng)),
        len(second),
        chains,
    )


def leave_one_out(trace: Trace, positions: Matrix) -> Loo:
    """Each observed value is a row, in the order of the `observe` statements."""
    observed = trace.observations.values()
    if not observed:
        raise PriorlyError("leave-one-out needs data given through m.observe")
    scores = flatten_all([o.scores if o.seen.all() else o.scores[o.seen] for o in observed])
    weights = None
    if any(o.weights is not None for o in observed):
        weights = np.concatenate(
            [(o.seen if o.weights is None else o.weights)[o.seen] for o in observed]
        )
    found: list[tuple[Vector, Vector]] = []
    with Progress("Leaving out each row", scores.size) as progress:
        for rows in slices(scores.size, _BLOCK_ENTRIES // len(positions)):
            block = trace.evaluator([scores[rows]])(positions).T
            parts = (np.ascontiguousarray(block[part]) for part in slices(len(block), 128))
            found += map_threads(leave_out, parts)
            progress.advance(len(block))
    pointwise, pareto_k = map(np.concatenate, zip(*found, strict=True))
    return Loo(pointwise, pareto_k, "Pareto-smoothed importance sampling", weights)


def observed_draws(
    trace: Trace,
    positions: Matrix,
    distributions: Callable[[int], dict[str, Any]],
    rng: np.random.Generator,
) -> dict[str, ObservedDraws]:
    """The seen values of each `observe`, in a row. `distributions(draw)` gives theirs by name."""
    found, places = {}, {}
    for name, (data, scores, seen, weights, _) in trace.observations.items():
        counts = np.ravel(seen if weights is None else seen * weights).astype(float)
        if (rows := exported_rows(counts.size, counts, len(positions))) is None:
            return {}
        places[name] = rows
        values = data.reshape(counts.size, *data.shape[seen.ndim :])[rows]
        log_likelihood = trace.evaluator([scores])(positions)[:, rows]
        found[name] = ObservedDraws(
            values, log_likelihood, np.empty((len(positions), *values.shape))
        )
    with Progress("Simulating", len(positions)) as progress:
        for draw in range(len(positions) if found else 0):
            for name, distribution in distributions(draw).items():
                replicate = np.reshape(
                    distribution.sample(None, rng), (-1, *found[name].values.shape[1:])
                )
                found[name].replicates[draw] = replicate[places[name]]
            progress.advance()
    return found
