"""Run chains on threads until they pass their check. Every sampler shares this."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from priorly.inference.mcmc.convergence import Convergence, measure
from priorly.inference.results import CHAINS, LEAST_ESS, MOST_RHAT, Diagnostics, judge_chains
from priorly.numerics.arrays import Array, Matrix
from priorly.numerics.threads import run_threads
from priorly.progress import Progress

DEFAULT_DRAWS = 2000
# At the pass mark a mean is off by 0.15 SD once in 400 times, so aim higher for the parameters
# that people read.
_WANTED_ESS = 2 * LEAST_ESS
# A heavy tail makes an SD's estimate noisy; it earns up to this many times the draws asked for.
_MOST_FOR_TAILS = 4
_WANTED_SD_ERROR = 0.04
_MOST_TAILS = 200
_MOST_KEPT_DRAWS = 8000
_MOST_KEPT_BYTES = 1e9
_BATCH_ENTRIES = 2**21
_BATCH_SECONDS = 0.1


class Chain(Protocol):
    dimension: int

    def advance(self, out: Matrix, thin: int) -> int:
        """Fill each row with the position `thin` iterations on. Gives the number of divergences."""


@dataclass(frozen=True)
class Plan:
    """How much to sample, and what is judged.

    `report` turns positions into the parameters as users see them, of which the last `headline`
    are those that a summary shows (all of them, if None). `max_iter` caps the warm-up, and then
    the sampling, of each chain.
    """

    report: Callable[[Matrix], Matrix]
    draws: int = DEFAULT_DRAWS
    max_iter: int | None = None
    headline: int | None = None
    progress: Progress = field(default_factory=lambda: Progress("Sampling"))

    def warm_up(self, stages: Sequence[int]) -> list[int]:
        """The lengths of the stages of a warm-up, cut short by `max_iter`."""
        ends = np.minimum(np.cumsum(stages), self.max_iter or math.inf)
        return [int(length) for length in np.diff(ends, prepend=0) if length]


class Sampled(NamedTuple):
    draws: Array  # (n_chains, n_draws, n_parameters), as reported
    diagnostics: Diagnostics
    iterations: int


def advance_all(
    chains: Sequence[Chain],
    out: Array,
    progress: Progress,
    thin: int = 1,
    report: Callable[[Matrix], Matrix] | None = None,
) -> int:
    """Fill `out` (n_chains, n_draws, width), in batches short enough that Ctrl-C is prompt."""
    stopped = threading.Event()
    divergences = [0] * len(chains)

    def work(index: int) -> None:
        chain, done, batch = chains[index], 0, 1
        room = np.empty((min(out.shape[1], _BATCH_ENTRIES // chain.dimension + 1), chain.dimension))
        while done < out.shape[1]:
            positions, filled = room[: out.shape[1] - done], 0
            while filled < len(positions):
                if stopped.is_set():
                    return
                rows, started = positions[filled : filled + batch], time.perf_counter()
                divergences[index] += chain.advance(rows, thin)
                pace = len(rows) / (time.perf_counter() - started + 1e-6)
                batch = int(min(_BATCH_SECONDS * pace, 100 * batch)) + 1
                filled += len(rows)
                progress.advance(len(rows))
            out[index, done : done + filled] = positions if report is None else report(positions)
            done += filled

    try:
        run_threads(work, range(len(chains)))
    finally:
        stopped.set()
    return sum(divergences)


def sample(chains: Sequence[Chain], method: str, plan: Plan, patience: int) -> Sampled:
    """Draw from warmed-up chains, and go on while that can mend the check.

    Without a `max_iter`, a chain runs at most `patience` iterations beyond the draws asked for.
    Long runs are thinned, so that memory and the cost of predicting stay bounded.
    """
    width = plan.report(np.zeros((1, chains[0].dimension))).shape[1]
    asked = 2 * math.ceil(plan.draws / (2 * CHAINS))
    room = min(_MOST_KEPT_DRAWS, _MOST_KEPT_BYTES / (8 * width)) / CHAINS
    capacity = max(asked, 2 * int(room / 2), 500)
    limit = plan.max_iter or asked + patience
    kept = np.empty((CHAINS, capacity, width))
    count, thin, iterations, divergences = 0, 1, 0, 0
    wanted = min(asked, limit)
    while True:
        while wanted > capacity * thin and count > capacity // 2:
            for chain in kept:
                chain[: count // 2] = chain[count % 2 + 1 : count : 2]
            count, thin = count // 2, 2 * thin
        more = max(min(capacity - count, (wanted - iterations) // thin), 1)
        plan.progress.restart("Sampling", CHAINS * more)
        block = kept[:, count : count + more]
        divergences += advance_all(chains, block, plan.progress, thin, plan.report)
        count, iterations = count + more, iterations + more * thin
        plan.progress.restart("Checking")
        last = bool(divergences) or iterations + thin > limit
        figures = measure(kept[:, :count, -(plan.headline or 0) :])
        # The many other parameters are measured only once the headline ones would pass.
        if figures.rhat.size < width and (last or _shortfall(figures, plan) <= 1):
            figures = measure(kept[:, :count])
        shortfall = _shortfall(figures, plan)
        if iterations < _MOST_FOR_TAILS * asked:
            shortfall = max(shortfall, _tail_shortfall(kept[:, :count], figures, plan))
        if shortfall <= 1 or last:
            verdict = judge_chains(method, figures.worst_ess, figures.worst_rhat, divergences)
            return Sampled(np.ascontiguousarray(kept[:, :count]), verdict, iterations)
        wanted = min(int(iterations * np.clip(1.15 * shortfall, 1.3, 3.0)), limit)


def _shortfall(figures: Convergence, plan: Plan) -> float:
    """About how many times longer the chains need to be."""
    headline = figures.bulk_ess[-(plan.headline or 0) :].min()
    wanted = min(_WANTED_ESS, plan.draws / 2)
    return max(
        LEAST_ESS / max(figures.worst_ess, 1.0),
        wanted / max(headline, 1.0),
        (figures.worst_rhat - 1) / (MOST_RHAT - 1 - 1e-9),
    )


def _tail_shortfall(draws: Array, figures: Convergence, plan: Plan) -> float:
    """The same, for the Monte Carlo error of the headline parameters' SDs."""
    count = min(plan.headline or _MOST_TAILS, _MOST_TAILS, figures.rhat.size)
    with np.errstate(all="ignore"):
        squares = np.square(draws[:, :, -count:] - draws[:, :, -count:].mean(axis=(0, 1)))
        errors = np.square(squares / squares.mean(axis=(0, 1)) - 1).mean(axis=(0, 1))
        errors /= 4 * figures.tail_ess[-count:]
    return (
        float(np.nan_to_num(errors).max())
        / _WANTED_SD_ERROR**2
        * min(plan.draws / DEFAULT_DRAWS, 1)
    )
