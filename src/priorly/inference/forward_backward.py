"""Filtering, smoothing, the best path and path draws for a chain of discrete states.

`logs` (n_steps, n_states) are each step's log-likelihoods. `bounds` are where the sequences start,
and last the number of steps. `first` and `moves` need not sum to one.
"""

import math
from typing import NamedTuple

import numpy as np

from priorly.numerics.arrays import Array, Integers, Matrix, Vector, floats
from priorly.numerics.compile.jit import inline, kernel

# While every move is at least this likely, rescaling loses nothing. Otherwise logs are needed.
_RARE = 1e-60
# A smoothed chance is final, so one this small is zero. That keeps denormal numbers from its users.
_LOG_NOTHING = -230.0


class Passes(NamedTuple):
    chances: Matrix  # of each state at each step
    log_likelihood: float
    moves: Matrix  # expected counts, when smoothing


def forward_backward(
    logs: Matrix, first: Vector, moves: Matrix, bounds: Integers, smooth: bool = True
) -> Passes:
    _check(logs, first, moves, bounds)
    logs, first, moves = floats(logs), floats(first), floats(moves)
    chances, counts = np.empty(logs.shape), np.zeros(moves.shape)
    work = np.empty((1, first.size))
    if min(first.min(), moves.min()) > _RARE:
        total = _lower(logs, chances)
        np.exp(chances, out=chances)
        total += scaled_passes(chances, first, moves, floats(moves.T), bounds, smooth, counts, work)
        return Passes(chances, total, counts * moves)
    total = _in_logs(logs, *_logged(first, moves), bounds, smooth, chances, counts, work)
    return Passes(np.exp(chances, out=chances), total, counts)


def best_path(logs: Matrix, first: Vector, moves: Matrix, bounds: Integers) -> Integers:
    _check(logs, first, moves, bounds)
    path, sources = np.empty(len(logs), np.int64), np.empty(logs.shape, np.uint16)
    _viterbi(floats(logs), *_logged(first, moves), bounds, sources, path, np.empty((2, first.size)))
    return path


def draw_paths(
    logs: Matrix, first: Vector, moves: Matrix, bounds: Integers, uniforms: Matrix
) -> Integers:
    """A path for each row of `uniforms` (n_paths, n_steps), drawn from the last step backward."""
    _check(logs, first, moves, bounds)
    paths, filtered = np.empty(uniforms.shape, np.int64), np.empty(logs.shape)
    chain, work = _logged(first, moves), np.empty((1, first.size))
    _in_logs(floats(logs), *chain, bounds, False, filtered, np.empty((0, 0)), work)
    _draw(filtered, chain[1], bounds, uniforms, paths, work[0])
    return paths


def _check(logs: Matrix, first: Vector, moves: Matrix, bounds: Integers) -> None:
    if not (0 < first.size <= 2**16 and (logs.shape[1],) * 2 == moves.shape == first.shape * 2):
        raise IndexError("the chain's parts differ in their number of states")
    if bounds[0] != 0 or bounds[-1] != len(logs) or (np.diff(bounds) < 0).any():
        raise IndexError("the sequences do not cover the steps")


def _logged(first: Vector, moves: Matrix) -> tuple[Vector, Matrix, Array]:
    """Also, for each state, the range of states that can move to it: short in a sparse chain."""
    possible = moves > 0
    spans = np.column_stack([possible.argmax(axis=0), len(moves) - possible[::-1].argmax(axis=0)])
    with np.errstate(divide="ignore"):
        return floats(np.log(first)), floats(np.log(moves)), spans


@kernel
def _lower(logs: Matrix, out: Matrix) -> float:
    """Take out each step's peak. The floor keeps clear of denormal numbers."""
    total = 0.0
    for t in range(len(logs)):
        peak = logs[t, 0]
        for k in range(logs.shape[1]):
            peak = max(peak, logs[t, k])
        for k in range(logs.shape[1]):
            out[t, k] = max(logs[t, k] - peak, -400.0)
        total += peak
    return total


@kernel
def scaled_passes(
    chances: Matrix,
    first: Vector,
    moves: Matrix,
    arrivals: Matrix,
    bounds: Integers,
    smooth: bool,
    counts: Matrix,
    work: Matrix,
) -> float:
    """Turns likelihoods into chances in place. Smoothing needs only the filtered chances.

    For kernels, and for chains with no rare move. `arrivals` is `moves` transposed, and `counts` times
    `moves` gives the expected moves.
    """
    size, total, product, ratio = first.size, 0.0, 1.0, work[0]
    for s in range(bounds.size - 1):
        for t in range(bounds[s], bounds[s + 1]):
            mass, now, before = 0.0, chances[t], chances[max(t - 1, 0)]
            for j in range(size):
                ahead = 0.0
                for i in range(size):
                    ahead += before[i] * arrivals[j, i]
                ratio[j] = now[j] * (ahead if t > bounds[s] else first[j])
                mass += ratio[j]
            product, inverse = product * mass, 1 / mass
            for j in range(size):
                now[j] = ratio[j] * inverse
            if not 1e-200 < product < 1e200:
                total, product = total + math.log(product), 1.0
        for t in range(bounds[s + 1] - 2 if smooth else -1, bounds[s] - 1, -1):
            now, after = chances[t], chances[t + 1]
            for j in range(size):
                ahead = 0.0
                for i in range(size):
                    ahead += now[i] * arrivals[j, i]
                ratio[j] = after[j] / ahead if after[j] > 1e-100 else 0.0
            for i in range(size):
                back, own = 0.0, now[i] if now[i] > 1e-150 else 0.0
                for j in range(size):
                    back += moves[i, j] * ratio[j]
                for j in range(size):
                    counts[i, j] += own * ratio[j]
                now[i] = own * back
    return total + math.log(product)


@inline
def _log_add(a: float, b: float) -> float:
    high, low = max(a, b), min(a, b)
    return high + math.log1p(math.exp(low - high)) if low > high - 40 else high


@kernel(ordered=True)
def _in_logs(
    logs: Matrix,
    first: Vector,
    moves: Matrix,
    spans: Array,
    bounds: Integers,
    smooth: bool,
    out: Matrix,
    counts: Matrix,
    work: Matrix,
) -> float:
    size, total, smoothed = first.size, 0.0, work[0]
    for s in range(bounds.size - 1):
        for t in range(bounds[s], bounds[s + 1]):
            mass = -math.inf
            for j in range(size):
                value = -math.inf if t > bounds[s] else first[j]
                for i in range(spans[j, 0], spans[j, 1] if t > bounds[s] else 0):
                    value = _log_add(value, out[t - 1, i] + moves[i, j])
                out[t, j] = value + logs[t, j]
                mass = _log_add(mass, out[t, j])
            for j in range(size):
                out[t, j] -= mass
            total += mass
        for t in range(bounds[s + 1] - 2 if smooth else -1, bounds[s] - 1, -1):
            for i in range(size):
                smoothed[i] = 0.0
            for j in range(size):
                if out[t + 1, j] > _LOG_NOTHING:
                    ahead = -math.inf
                    for i in range(spans[j, 0], spans[j, 1]):
                        ahead = _log_add(ahead, out[t, i] + moves[i, j])
                    for i in range(spans[j, 0], spans[j, 1]):
                        pair = out[t, i] + moves[i, j] - ahead + out[t + 1, j]
                        if pair > _LOG_NOTHING:
                            chance = math.exp(pair)
                            counts[i, j] += chance
                            smoothed[i] += chance
            for i in range(size):
                out[t, i] = math.log(smoothed[i]) if smoothed[i] > 0 else -math.inf
    return total


@kernel(ordered=True)
def _viterbi(
    logs: Matrix,
    first: Vector,
    moves: Matrix,
    spans: Array,
    bounds: Integers,
    sources: Array,
    path: Integers,
    scores: Matrix,
) -> None:
    for s in range(bounds.size - 1):
        state = 0
        for t in range(bounds[s], bounds[s + 1]):
            now, before, state = scores[t % 2], scores[1 - t % 2], 0
            for j in range(first.size):
                best, source = -math.inf if t > bounds[s] else first[j], 0
                for i in range(spans[j, 0], spans[j, 1] if t > bounds[s] else 0):
                    if before[i] + moves[i, j] > best:
                        best, source = before[i] + moves[i, j], i
                now[j], sources[t, j] = best + logs[t, j], source
                state = j if now[j] > now[state] else state
        for t in range(bounds[s + 1] - 1, bounds[s] - 1, -1):
            path[t], state = state, int(sources[t, state])


@kernel(ordered=True)
def _draw(
    filtered: Matrix,
    moves: Matrix,
    bounds: Integers,
    uniforms: Matrix,
    paths: Integers,
    shares: Vector,
) -> None:
    """`filtered` and `moves` are logs."""
    for p in range(len(paths)):
        for s in range(bounds.size - 1):
            after = -1
            for t in range(bounds[s + 1] - 1, bounds[s] - 1, -1):
                peak, mass = -math.inf, 0.0
                for k in range(shares.size):
                    shares[k] = filtered[t, k] + (moves[k, after] if after >= 0 else 0.0)
                    peak = max(peak, shares[k])
                for k in range(shares.size):
                    shares[k] = math.exp(shares[k] - peak)
                    mass += shares[k]
                mass *= uniforms[p, t]
                for k in range(shares.size):
                    after = k if shares[k] > 0 and mass >= 0 else after
                    mass -= shares[k]
                paths[p, t] = after
