"""Variational Bayes, or EM, for a hidden chain whose states emit from a mixture's blocks.

As for mixtures, the bound is the evidence of the soft counts plus the entropy of the paths.
"""

import functools
import math
import operator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from priorly.errors import PriorlyError
from priorly.inference.forward_backward import forward_backward
from priorly.inference.optimise.ascent import Climb, ascend
from priorly.models.mixture.blocks import Block
from priorly.models.mixture.engine import Rows, Tally, log_joint
from priorly.numerics.arrays import Array, Integers, Matrix
from priorly.numerics.special import special
from priorly.numerics.threads import map_threads
from priorly.progress import Progress

# Past this many numbers, each chunk's workings are made twice instead of being kept.
_MOST_KEPT = 3e7


@dataclass(frozen=True, eq=False)
class Chain:
    """`moves` and their `prior` have a row for each state, and last one for a sequence's start.

    A prior of zero forbids a move. `tally` has each state's components side by side.
    `penalty` is None, or for maximum likelihood what the parameters cost.
    """

    blocks: list[Block]
    tally: Tally
    prior: Matrix
    moves: Matrix
    entropy: float = 0.0
    penalty: float | None = None

    @property
    def size(self) -> int:
        return self.moves.shape[1]

    @property
    def shares(self) -> Matrix:
        """The rows in each component of each state."""
        return self.tally.counts.reshape(self.size, -1)

    def means(self, counts: Matrix, prior: Any) -> Matrix:
        masses = counts + prior * (1.0 if self.penalty is None else 1e-10)
        return masses / masses.sum(axis=1, keepdims=True)

    def expected_logs(self, counts: Matrix, prior: Any) -> Matrix:
        """Finite even where a move is forbidden."""
        if self.penalty is not None:
            return np.log(self.means(counts, prior) + 1e-300)
        masses = counts + prior
        totals = special.digamma(masses.sum(axis=1, keepdims=True))
        return special.digamma(np.where(masses > 0, masses, 1.0)) - totals

    def _log_evidence(self, counts: Matrix, prior: Matrix) -> float:
        if self.penalty is not None:
            return float(np.vdot(counts, self.expected_logs(counts, prior)))

        def rising(start: Array, steps: Array) -> float:
            return float((special.gammaln(start + steps) - special.gammaln(start)).sum())

        whole = rising(prior.sum(axis=1), counts.sum(axis=1))
        return rising(prior[prior > 0], counts[prior > 0]) - whole

    @functools.cached_property
    def bound(self) -> float:
        parts = zip(self.blocks, self.tally.statistics, strict=True)
        total = sum(
            block.log_evidence(data).sum() + block.log_hyperprior() for block, data in parts
        )
        total += self._log_evidence(self.shares, np.ones(self.shares.shape))
        total += self._log_evidence(self.moves, self.prior)
        return float(total + self.entropy - (self.penalty or 0.0))

    def log_emissions(self, rows: Rows) -> Matrix:
        """Each state's predictive log-density, (n_steps, n_states)."""
        logs = log_joint(self.blocks, self.tally, self.means(self.shares, 1.0).ravel(), rows)
        if not np.isfinite(logs.max(axis=0)).all():
            raise PriorlyError("a row is too far from every state to have a probability")
        return np.ascontiguousarray(by_state(logs, self.size).T)

    def keep(self, states: Integers) -> "Chain":
        components = np.arange(self.tally.counts.size).reshape(self.size, -1)[states].ravel()
        cells = np.ix_(np.append(states, self.size), states)
        parts = {"prior": self.prior[cells], "moves": self.moves[cells]}
        return replace(self, tally=self.tally[components], **parts)


def by_state(logs: Matrix, size: int) -> Matrix:
    """From (n_components, n_steps) to (n_states, n_steps)."""
    if len(logs) == size:
        return logs
    return np.logaddexp.reduce(logs.reshape(size, -1, logs.shape[1]), axis=1)


def step(state: Chain, rows: Rows, bounds: Integers, memory: Chain | None = None) -> Chain:
    """`memory` holds the counts of sequences that are no longer at hand."""
    parts = zip(state.blocks, state.tally.statistics, strict=True)
    expectations = [block.expectation(data) for block, data in parts]
    log_shares = state.expected_logs(state.shares, 1.0).reshape(-1, 1)
    log_moves, width = state.expected_logs(state.moves, state.prior), state.shares.shape[1]
    # Each chunk is visited twice, so longer ones than a mixture's repay their overhead.
    chunks, logs = rows.chunks(-(-log_shares.size // 4)), np.empty((rows.weights.size, state.size))
    keeping = log_shares.size * sum(part.size for part in rows.parts) < _MOST_KEPT

    def expect(chunk: slice) -> tuple[Matrix, list[Any]]:
        found = [own(part[chunk]) for own, part in zip(expectations, rows.parts, strict=True)]
        return functools.reduce(np.add, [own for own, _ in found]), [own for _, own in found]

    def emit(chunk: slice) -> Any:
        found = expect(chunk)
        logs[chunk] = (found[0] if width == 1 else by_state(found[0] + log_shares, state.size)).T
        return found if keeping else None

    kept = list(map_threads(emit, chunks))
    chances = np.exp(log_moves) * (state.prior > 0)
    passes = forward_backward(logs, chances[-1], chances[:-1], bounds)
    moves = np.vstack([passes.moves, passes.chances[bounds[:-1]].sum(axis=0)])

    def collect(at: int) -> tuple[Tally, float]:
        values, collectors = kept[at] or expect(chunks[at])
        members = np.ascontiguousarray(passes.chances[chunks[at]].T)
        if width > 1:
            within = np.exp(values + log_shares - logs[chunks[at]].T.repeat(width, axis=0))
            members = members.repeat(width, axis=0) * within
        found = [own(members) for own in collectors]
        tally = Tally(members.sum(axis=1), [data for data, _ in found])
        explained = float(np.vdot(members, values) + tally.counts @ log_shares[:, 0])
        return tally, sum(more for _, more in found) - explained

    tallies, entropies = zip(*map_threads(collect, range(len(chunks))), strict=True)
    tally = functools.reduce(operator.add, tallies)
    entropy = passes.log_likelihood - float(np.vdot(moves, log_moves)) + math.fsum(entropies)
    if memory is not None:
        tally, moves, entropy = tally + memory.tally, moves + memory.moves, entropy + memory.entropy
    blocks = [b.refit_prior(data) for b, data in zip(state.blocks, tally.statistics, strict=True)]
    return replace(state, blocks=blocks, tally=tally, moves=moves, entropy=entropy)


def climb(
    state: Chain,
    rows: Rows,
    bounds: Integers,
    max_iter: int,
    progress: Progress,
    memory: Chain | None = None,
    tolerance: float = 1e-6,
) -> Climb[Chain]:
    """`tolerance` is for each step of the sequences."""

    def advance(current: Chain) -> tuple[Chain, float]:
        following = step(current, rows, bounds, memory)
        return following, following.bound

    return ascend(advance, state, tolerance * rows.weights.size, max_iter, progress)
