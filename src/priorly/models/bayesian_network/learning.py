"""Learning from coded rows, in which -1 is a missing value: the graph by evidence, and the tables'
counts.

The prior is BDeu: `concentration` imaginary rows, spread evenly over each table.
"""

import functools
import math
from collections import deque
from typing import Any

import numpy as np

from priorly.errors import PriorlyError
from priorly.inference.optimise.ascent import AscentResult, ascend
from priorly.models.bayesian_network.queries import QueryEngine
from priorly.numerics.arrays import Array, Integers, Vector
from priorly.numerics.special import special
from priorly.numerics.threads import map_threads, slices
from priorly.progress import Progress

MOST_CELLS, MOST_SEARCHED = 10**6, 300
_PATIENCE = 30


def count(codes: Array, weights: Vector, sizes: Integers, family: list[int]) -> Array:
    """The counts of a variable's table, over the rows in which the whole family is known."""
    shape, columns = tuple(sizes[family].tolist()), codes.T[family]
    if math.prod(shape) > MOST_CELLS:
        raise PriorlyError(f"a table would have over {MOST_CELLS:,} cells; use fewer parents")
    cells = np.ravel_multi_index(tuple(columns), shape, mode="clip")
    known = weights * (columns.min(axis=0) >= 0)
    return np.bincount(cells, known, math.prod(shape)).reshape(shape)


def log_evidence(counts: Array, concentration: float) -> float:
    def rising(found: Array) -> float:
        prior = concentration / found.size
        return float((special.gammaln(prior + found[found > 0]) - math.lgamma(prior)).sum())

    return rising(counts) - rising(np.atleast_1d(counts.sum(axis=-1)))


def search(
    codes: Array, weights: Vector, sizes: Integers, concentration: float, most: int
) -> list[list[int]]:
    """Tabu search over adding, removing and reversing an arc."""
    n, codes = sizes.size, np.asfortranarray(codes)
    if n > MOST_SEARCHED:
        raise PriorlyError(f"with over {MOST_SEARCHED} columns, give the structure")

    @functools.cache
    def worth(child: int, parent: int, others: tuple[int, ...]) -> float:
        """Both sides of the comparison use the same rows, whatever is missing."""
        family = [parent, *others, child]
        if parent == child or len(others) >= most or math.prod(sizes[family].tolist()) > MOST_CELLS:
            return -math.inf
        counts = count(codes, weights, sizes, family)
        gain = log_evidence(counts, concentration) - log_evidence(counts.sum(axis=0), concentration)
        return round(gain, 6) - 1e-3

    def changes(child: int) -> list[float]:
        own = set(np.flatnonzero(arcs[:, child]).tolist())
        return [(1 - 2 * (p in own)) * worth(child, p, tuple(sorted(own - {p}))) for p in range(n)]

    arcs = np.zeros((n, n), bool)
    gains = np.array([changes(child) for child in range(n)]).T
    recent: deque[tuple[int, int]] = deque(maxlen=min(n // 2, 10))
    best, lead, stale = arcs.copy(), 0.0, 0
    with Progress("Searching graphs") as progress:
        for _ in range(20 * n + _PATIENCE):
            paths = arcs.astype(np.float32)
            for _ in range(n.bit_length()):
                paths = np.minimum(paths + paths @ paths, 1)
            toggles = np.where(paths.T > 0, -math.inf, gains)
            turns = np.where(arcs & (arcs @ paths == 0), gains + gains.T, -math.inf)
            moves = np.stack([toggles, turns]).round(5)
            for a, b in recent:
                moves[:, a, b] = moves[:, b, a] = -math.inf
            turn, a, b = map(int, np.unravel_index(moves.argmax(), moves.shape))
            if moves[turn, a, b] == -math.inf or stale > _PATIENCE:
                break
            arcs[a, b], arcs[b, a] = not arcs[a, b], turn
            gains[:, a], gains[:, b] = changes(a), changes(b)
            recent.append((a, b))
            lead, stale = lead + moves[turn, a, b], stale + 1
            if lead > 1e-4:
                best, lead, stale = arcs.copy(), 0.0, 0
            progress.advance()
    return [np.flatnonzero(column).tolist() for column in best.T]


def means(counts: list[Array], concentration: float) -> list[Array]:
    masses = [table + concentration / table.size for table in counts]
    return [table / table.sum(axis=-1, keepdims=True) for table in masses]


def complete(
    engine: QueryEngine,
    codes: Array,
    weights: Vector,
    before: list[Array],
    prior: float,
    max_iter: int,
) -> AscentResult[tuple[list[Array], float]]:
    """One step of EM. The state is the expected counts, with those from `before`, and the entropy
    of the missing values.
    """
    network, incomplete = engine.network, (codes < 0).any(axis=1)

    def added(rows: Vector) -> list[Array]:
        pairs = zip(before, network.families, strict=True)
        return [old + count(codes, rows, network.sizes, family) for old, family in pairs]

    sure = added(weights * ~incomplete)
    if not incomplete.any():
        return AscentResult((sure, 0.0), 0.0, True, 0)
    rows, own = codes[incomplete], weights[incomplete]
    ends = np.cumsum([table.size for table in sure])[:-1]
    firm = np.concatenate([(table + prior / table.size).ravel() for table in sure])

    def step(state: tuple[list[Array], float]) -> tuple[Any, float]:
        values = np.concatenate([table.ravel() for table in means(state[0], prior)])
        expected, score = np.zeros(values.size), 0.0
        chunks = slices(len(rows), 2000)
        found = map_threads(lambda at: engine.rows(rows[at], values, weights=own[at]), chunks)
        for at, beliefs in zip(chunks, found, strict=True):
            expected += beliefs.factors
            score += float(beliefs.log_probability @ own[at])
        parts = zip(sure, np.split(expected, ends), strict=True)
        counts, logs = [a + b.reshape(a.shape) for a, b in parts], np.log(values)
        return (counts, float(score - expected @ logs)), float(score + firm @ logs)

    with Progress("Filling gaps") as progress:
        return ascend(step, (added(weights), 0.0), 1e-6 * weights.sum(), max_iter, progress)
