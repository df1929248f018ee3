"""The forward-backward and Viterbi algorithms, and backward sampling, for a chain of discrete states.

`log_emissions` (n_steps, n_states) are each step's log-likelihoods. `bounds` are where the
sequences start, and last the number of steps. `first` and `transitions` need not sum to one.
"""

import math
from typing import NamedTuple

import numpy as np

from priorly.numerics.arrays import Array, Integers, Matrix, Vector, floats
from priorly.numerics.compile.jit import inline, kernel

# While every move is at least this likely, rescaling loses nothing. Otherwise logs are needed.
_RARE = 1e-60
# A smoothed probability is final, so one this small is zero. That keeps denormal numbers from its
# users.
_LOG_NOTHING = -230.0


class Passes(NamedTuple):
    probabilities: Matrix  # of each state at each step
    log_likelihood: float
    transitions: Matrix  # expected counts, when smoothing


def forward_backward(
    log_emissions: Matrix, first: Vector, transitions: Matrix, bounds: Integers, smooth: bool = True
) -> Passes:
    """Each state's probability at each step, smoothed or only filtered, and the log-likelihood."""
    _check(log_emissions, first, transitions, bounds)
    log_emissions, first, transitions = floats(log_emissions), floats(first), floats(transitions)
    probabilities, counts = np.empty(log_emissions.shape), np.zeros(transitions.shape)
    work = np.empty((1, first.size))
    if min(first.min(), transitions.min()) > _RARE:
        total = _lower(log_emissions, probabilities)
        np.exp(probabilities, out=probabilities)
        total += scaled_passes(
            probabilities, first, transitions, floats(transitions.T), bounds, smooth, counts, work
        )
        return Passes(probabilities, total, counts * transitions)
    total = _in_logs(
        log_emissions, *_logged(first, transitions), bounds, smooth, probabilities, counts, work
    )
    return Passes(np.exp(probabilities, out=probabilities), total, counts)


def best_path(
    log_emissions: Matrix, first: Vector, transitions: Matrix, bounds: Integers
) -> Integers:
    """The most probable sequence of states, by Viterbi's algorithm."""
    _check(log_emissions, first, transitions, bounds)
    path, sources = np.empty(len(log_emissions), np.int64), np.empty(log_emissions.shape, np.uint16)
    _viterbi(
        floats(log_emissions),
        *_logged(first, transitions),
        bounds,
        sources,
        path,
        np.empty((2, first.size)),
    )
    return path


def draw_paths(
    log_emissions: Matrix, first: Vector, transitions: Matrix, bounds: Integers, uniforms: Matrix
) -> Integers:
    """A path for each row of `uniforms` (n_paths, n_steps), drawn from the last step backward."""
    _check(log_emissions, first, transitions, bounds)
    paths, filtered = np.empty(uniforms.shape, np.int64), np.empty(log_emissions.shape)
    chain, work = _logged(first, transitions), np.empty((1, first.size))
    _in_logs(floats(log_emissions), *chain, bounds, False, filtered, np.empty((0, 0)), work)
    _draw(filtered, chain[1], bounds, uniforms, paths, work[0])
    return paths


def _check(log_emissions: Matrix, first: Vector, transitions: Matrix, bounds: Integers) -> None:
    if not (
        0 < first.size <= 2**16
        and (log_emissions.shape[1],) * 2 == transitions.shape == first.shape * 2
    ):
        raise IndexError("the chain's parts differ in their number of states")
    if bounds[0] != 0 or bounds[-1] != len(log_emissions) or (np.diff(bounds) < 0).any():
        raise IndexError("the sequences do not cover the steps")


def _logged(first: Vector, transitions: Matrix) -> tuple[Vector, Matrix, Array]:
    """Also, for each state, the range of states that can move to it: short in a sparse chain."""
    possible = transitions > 0
    spans = np.column_stack(
        [possible.argmax(axis=0), len(transitions) - possible[::-1].argmax(axis=0)]
    )
    with np.errstate(divide="ignore"):
        return floats(np.log(first)), floats(np.log(transitions)), spans


@kernel
def _lower(log_emissions: Matrix, out: Matrix) -> float:
    """Take out each step's peak. The floor keeps clear of denormal numbers."""
    total = 0.0
    for t in range(len(log_emissions)):
        peak = log_emissions[t, 0]
        for k in range(log_emissions.shape[1]):
            peak = max(peak, log_emissions[t, k])
        for k in range(log_emissions.shape[1]):
            out[t, k] = max(log_emissions[t, k] - peak, -400.0)
        total += peak
    return total


@kernel
def scaled_passes(
    probabilities: Matrix,
    first: Vector,
    transitions: Matrix,
    transposed: Matrix,
    bounds: Integers,
    smooth: bool,
    counts: Matrix,
    work: Matrix,
) -> float:
    """Turns likelihoods into probabilities in place. Smoothing needs only the filtered probabilities.

    For kernels, and for chains with no rare move. `transposed` is `transitions` transposed, and
    `counts` times `transitions` gives the expected moves.
    """
    size, total, product, ratio = first.size, 0.0, 1.0, work[0]
    for s in range(bounds.size - 1):
        for t in range(bounds[s], bounds[s + 1]):
            mass, now, before = 0.0, probabilities[t], probabilities[max(t - 1, 0)]
            for j in range(size):
                ahead = 0.0
                for i in range(size):
                    ahead += before[i] * transposed[j, i]
                ratio[j] = now[j] * (ahead if t > bounds[s] else first[j])
                mass += ratio[j]
            product, inverse = product * mass, 1 / mass
            for j in range(size):
                now[j] = ratio[j] * inverse
            if not 1e-200 < product < 1e200:
                total, product = total + math.log(product), 1.0
        for t in range(bounds[s + 1] - 2 if smooth else -1, bounds[s] - 1, -1):
            now, after = probabilities[t], probabilities[t + 1]
            for j in range(size):
                ahead = 0.0
                for i in range(size):
                    ahead += now[i] * transposed[j, i]
                ratio[j] = after[j] / ahead if after[j] > 1e-100 else 0.0
            for i in range(size):
                back, own = 0.0, now[i] if now[i] > 1e-150 else 0.0
                for j in range(size):
                    back += transitions[i, j] * ratio[j]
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
    log_emissions: Matrix,
    first: Vector,
    transitions: Matrix,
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
                    value = _log_add(value, out[t - 1, i] + transitions[i, j])
                out[t, j] = value + log_emissions[t, j]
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
                        ahead = _log_add(ahead, out[t, i] + transitions[i, j])
                    for i in range(spans[j, 0], spans[j, 1]):
                        pair = out[t, i] + transitions[i, j] - ahead + out[t + 1, j]
                        if pair > _LOG_NOTHING:
                            probability = math.exp(pair)
                            counts[i, j] += probability
                            smoothed[i] += probability
            for i in range(size):
                out[t, i] = math.log(smoothed[i]) if smoothed[i] > 0 else -math.inf
    return total


@kernel(ordered=True)
def _viterbi(
    log_emissions: Matrix,
    first: Vector,
    transitions: Matrix,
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
                    if before[i] + transitions[i, j] > best:
                        best, source = before[i] + transitions[i, j], i
                now[j], sources[t, j] = best + log_emissions[t, j], source
                state = j if now[j] > now[state] else state
        for t in range(bounds[s + 1] - 1, bounds[s] - 1, -1):
            path[t], state = state, int(sources[t, state])


@kernel(ordered=True)
def _draw(
    filtered: Matrix,
    transitions: Matrix,
    bounds: Integers,
    uniforms: Matrix,
    paths: Integers,
    shares: Vector,
) -> None:
    """`filtered` and `transitions` are logs."""
    for p in range(len(paths)):
        for s in range(bounds.size - 1):
            after = -1
            for t in range(bounds[s + 1] - 1, bounds[s] - 1, -1):
                peak, mass = -math.inf, 0.0
                for k in range(shares.size):
                    shares[k] = filtered[t, k] + (transitions[k, after] if after >= 0 else 0.0)
                    peak = max(peak, shares[k])
                for k in range(shares.size):
                    shares[k] = math.exp(shares[k] - peak)
                    mass += shares[k]
                mass *= uniforms[p, t]
                for k in range(shares.size):
                    after = k if shares[k] > 0 and mass >= 0 else after
                    mass -= shares[k]
                paths[p, t] = after
