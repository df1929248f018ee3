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
from priorly.inference.optimise.ascent import AscentResult, ascend
from priorly.models.mixture.blocks import ColumnBlock
from priorly.models.mixture.engine import ClusterStatistics, Rows, log_joint
from priorly.numerics.arrays import Array, Integers, Matrix
from priorly.numerics.special import special
from priorly.numerics.threads import map_threads
from priorly.progress import Progress

# Past this many numbers, each chunk's workings are made twice instead of being kept.
_MOST_KEPT = 3e7


@dataclass(frozen=True, eq=False)
class HiddenChain:
    """`transitions` and their `prior` have a row for each state, and last one for a sequence's start.

    A prior of zero forbids a move. `totals` has each state's components side by side.
    `penalty` is None, or for maximum likelihood what the parameters cost.
    """

    blocks: list[ColumnBlock]
    totals: ClusterStatistics
    prior: Matrix
    transitions: Matrix
    entropy: float = 0.0
    penalty: float | None = None

    @property
    def size(self) -> int:
        return self.transitions.shape[1]

    @property
    def shares(self) -> Matrix:
        """The rows in each component of each state."""
        return self.totals.counts.reshape(self.size, -1)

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
        parts = zip(self.blocks, self.totals.statistics, strict=True)
        total = sum(
            block.log_evidence(data).sum() + block.log_hyperprior() for block, data in parts
        )
        total += self._log_evidence(self.shares, np.ones(self.shares.shape))
        total += self._log_evidence(self.transitions, self.prior)
        return float(total + self.entropy - (self.penalty or 0.0))

    def log_emissions(self, rows: Rows) -> Matrix:
        """Each state's predictive log-density, (n_steps, n_states)."""
        logs = log_joint(self.blocks, self.totals, self.means(self.shares, 1.0).ravel(), rows)
        if not np.isfinite(logs.max(axis=0)).all():
            raise PriorlyError("a row is too far from every state to have a probability")
        return np.ascontiguousarray(by_state(logs, self.size).T)

    def keep(self, states: Integers) -> "HiddenChain":
        components = np.arange(self.totals.counts.size).reshape(self.size, -1)[states].ravel()
        cells = np.ix_(np.append(states, self.size), states)
        parts = {"prior": self.prior[cells], "transitions": self.transitions[cells]}
        return replace(self, totals=self.totals[components], **parts)


def by_state(logs: Matrix, size: int) -> Matrix:
    """Sum the components of each state: from (n_components, n_steps) to (n_states, n_steps)."""
    if len(logs) == size:
        return logs
    return np.logaddexp.reduce(logs.reshape(size, -1, logs.shape[1]), axis=1)


def step(
    state: HiddenChain, rows: Rows, bounds: Integers, earlier: HiddenChain | None = None
) -> HiddenChain:
    """One forward-backward pass and update. `earlier` holds the counts of sequences no longer at
    hand.
    """
    parts = zip(state.blocks, state.totals.statistics, strict=True)
    expectations = [block.expectation(data) for block, data in parts]
    log_shares = state.expected_logs(state.shares, 1.0).reshape(-1, 1)
    log_transitions, width = (
        state.expected_logs(state.transitions, state.prior),
        state.shares.shape[1],
    )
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
    probabilities = np.exp(log_transitions) * (state.prior > 0)
    passes = forward_backward(logs, probabilities[-1], probabilities[:-1], bounds)
    transitions = np.vstack([passes.transitions, passes.probabilities[bounds[:-1]].sum(axis=0)])

    def collect(at: int) -> tuple[ClusterStatistics, float]:
        values, collectors = kept[at] or expect(chunks[at])
        responsibilities = np.ascontiguousarray(passes.probabilities[chunks[at]].T)
        if width > 1:
            within = np.exp(values + log_shares - logs[chunks[at]].T.repeat(width, axis=0))
            responsibilities = responsibilities.repeat(width, axis=0) * within
        found = [own(responsibilities) for own in collectors]
        totals = ClusterStatistics(responsibilities.sum(axis=1), [data for data, _ in found])
        explained = float(np.vdot(responsibilities, values) + totals.counts @ log_shares[:, 0])
        return totals, sum(more for _, more in found) - explained

    all_totals, entropies = zip(*map_threads(collect, range(len(chunks))), strict=True)
    totals = functools.reduce(operator.add, all_totals)
    entropy = (
        passes.log_likelihood - float(np.vdot(transitions, log_transitions)) + math.fsum(entropies)
    )
    if earlier is not None:
        totals, transitions, entropy = (
            totals + earlier.totals,
            transitions + earlier.transitions,
            entropy + earlier.entropy,
        )
    blocks = [b.refit_prior(data) for b, data in zip(state.blocks, totals.statistics, strict=True)]
    return replace(state, blocks=blocks, totals=totals, transitions=transitions, entropy=entropy)


def maximise_bound(
    state: HiddenChain,
    rows: Rows,
    bounds: Integers,
    max_iter: int,
    progress: Progress,
    earlier: HiddenChain | None = None,
    tolerance: float = 1e-6,
) -> AscentResult[HiddenChain]:
    """Coordinate ascent on the bound (variational Baum-Welch). `tolerance` is for each step of the
    sequences.
    """

    def advance(current: HiddenChain) -> tuple[HiddenChain, float]:
        following = step(current, rows, bounds, earlier)
        return following, following.bound

    return ascend(advance, state, tolerance * rows.weights.size, max_iter, progress)
