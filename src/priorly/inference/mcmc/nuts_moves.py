"""One chain of the No-U-Turn sampler (Hoffman and Gelman, 2014).

Draws from a trajectory are multinomial (Betancourt, 2017), and the step adapts by dual averaging.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from priorly.inference.mcmc.metric import Metric, stretch
from priorly.inference.target import DIVERGENT_ENERGY, Target, evaluate
from priorly.numerics.arrays import Integers, Matrix, Vector
from priorly.numerics.compile.jit import inner, kernel
from priorly.numerics.compile.records import Layout
from priorly.numerics.random import fill_normal, new_stream, uniform
from priorly.numerics.vector import add_scaled, copy, dot

MOST_DEPTH = 10

# The entries of a chain's `state`.
_LOG_STEP, MEAN_LOG_STEP, _ANCHOR, _AGE, _SHORTFALL, _LOG_DENSITY, STEPS = range(7)
# A point is a position and its whitened gradient; an end of the trajectory adds a momentum.
_CURRENT, _CANDIDATE, _ENDS = 0, 2, 4
# A subtree is its summed momentum, then the momenta at its first and last points.
_SUBTREE = 3


class _Chain(NamedTuple):
    target: Integers
    stream: Integers
    acceptance: float
    depth: int
    scales: Vector
    directions: Matrix
    stretches: Vector
    state: Vector
    points: Matrix
    subtrees: Matrix
    scratch: Vector


_LAYOUT = Layout(_Chain)
_unpack = _LAYOUT.unpack


class NutsChain:
    def __init__(self, target: Target, position: Vector, rng: np.random.Generator) -> None:
        self.dimension = position.size
        self.state = np.zeros(STEPS + 1)
        self._target = target.context()
        self._stream = new_stream(rng)
        self._points = np.tile(position, (_ENDS + 6, 1))
        self._subtrees = np.empty((_SUBTREE * (MOST_DEPTH + 2), self.dimension))

    def tune(self, metric: Metric, step: float, acceptance: float, depth: int) -> None:
        """Adapt the step from here towards `acceptance`, or keep it if that is zero."""
        self.state[:] = 0.0
        self.state[[_LOG_STEP, MEAN_LOG_STEP, _ANCHOR]] = math.log(step)
        work = self.state, self._points, self._subtrees, np.empty(self.dimension)
        self._packed = _LAYOUT.pack(
            _Chain(self._target, self._stream, acceptance, depth, *metric, *work)
        )

    def advance(self, out: Matrix, thin: int) -> int:
        return _advance(self._packed, out, thin)


@inner
def _whitened_gradient(packed: Integers, position: Vector, gradient: Vector) -> float:
    chain = _unpack(packed)
    log_density = evaluate(chain.target, position, gradient)
    for i in range(gradient.size):
        gradient[i] *= chain.scales[i]
    stretch(chain.directions, chain.stretches, gradient)
    return log_density


@inner
def _leapfrog(packed: Integers, end: int, step: float) -> float:
    chain = _unpack(packed)
    position, gradient, momentum = chain.points[end], chain.points[end + 1], chain.points[end + 2]
    add_scaled(momentum, 0.5 * step, gradient)
    copy(chain.scratch, momentum)
    stretch(chain.directions, chain.stretches, chain.scratch)
    for i in range(position.size):
        position[i] += step * chain.scales[i] * chain.scratch[i]
    log_density = _whitened_gradient(packed, position, gradient)
    add_scaled(momentum, 0.5 * step, gradient)
    return log_density


@inner
def _merge(subtrees: Matrix, at: int) -> bool:
    """Join the subtree at `at` with the next. True if the whole turns back, or does at the seam."""
    total, first, last = subtrees[at], subtrees[at + 1], subtrees[at + 2]
    more, next_first, next_last = subtrees[at + 3], subtrees[at + 4], subtrees[at + 5]
    a = b = c = d = e = f = 0.0
    for i in range(total.size):
        whole, left, right = total[i] + more[i], total[i] + next_first[i], last[i] + more[i]
        a += whole * first[i]
        b += whole * next_last[i]
        c += left * first[i]
        d += left * next_first[i]
        e += right * last[i]
        f += right * next_last[i]
    add_scaled(total, 1.0, more)
    copy(last, next_last)
    return (a <= 0.0) | (b <= 0.0) | (c <= 0.0) | (d <= 0.0) | (e <= 0.0) | (f <= 0.0)


@inner
def _copy_point(points: Matrix, to: int, source: int) -> None:
    copy(points[to], points[source])
    copy(points[to + 1], points[source + 1])


@inner
def _start_subtree(subtrees: Matrix, at: int, momentum: Vector) -> None:
    for row in range(at, at + _SUBTREE):
        copy(subtrees[row], momentum)


@inner
def _log_sum(a: float, b: float) -> float:
    return (a if a > b else b) + math.log1p(math.exp(-abs(a - b)))


@inner
def _transition(packed: Integers) -> tuple[float, bool]:
    """One draw. Gives the mean probability of acceptance along the way, and whether it diverged."""
    chain = _unpack(packed)
    points, subtrees, state, stream = chain.points, chain.subtrees, chain.state, chain.stream
    fill_normal(chain.scratch, stream)
    for end in (_ENDS, _ENDS + 3):
        _copy_point(points, end, _CURRENT)
        copy(points[end + 2], chain.scratch)
    _start_subtree(subtrees, 0, chain.scratch)
    start = state[_LOG_DENSITY] - 0.5 * dot(chain.scratch, chain.scratch)
    log_weight, probabilities, steps, candidate_density = 0.0, 0.0, 0, 0.0
    for depth in range(chain.depth):
        forward = uniform(stream) < 0.5
        end, other = (_ENDS, _ENDS + 3) if forward else (_ENDS + 3, _ENDS)
        step = math.exp(state[_LOG_STEP]) * (1.0 if forward else -1.0)
        copy(subtrees[1], points[other + 2])
        copy(subtrees[2], points[end + 2])
        new_weight, top = -math.inf, 0
        for leaf in range(1 << depth):
            log_density = _leapfrog(packed, end, step)
            gain = log_density - 0.5 * dot(points[end + 2], points[end + 2]) - start
            steps += 1
            state[STEPS] += 1.0
            if not -DIVERGENT_ENERGY < gain < math.inf:
                return probabilities / steps, True
            probabilities += math.exp(gain) if gain < 0.0 else 1.0
            new_weight = _log_sum(new_weight, gain)
            if uniform(stream) < math.exp(gain - new_weight):
                _copy_point(points, _CANDIDATE, end)
                candidate_density = log_density
            top += _SUBTREE
            _start_subtree(subtrees, top, points[end + 2])
            # Subtrees of equal size merge, as the digits of a binary counter carry.
            carry = leaf
            while carry & 1:
                top -= _SUBTREE
                if _merge(subtrees, top):
                    return probabilities / steps, False
                carry >>= 1
        if uniform(stream) < math.exp(new_weight - log_weight):
            _copy_point(points, _CURRENT, _CANDIDATE)
            state[_LOG_DENSITY] = candidate_density
        log_weight = _log_sum(log_weight, new_weight)
        if _merge(subtrees, 0):
            break
    return probabilities / steps, False


@kernel
def _advance(packed: Integers, out: Matrix, thin: int) -> int:
    chain = _unpack(packed)
    state, points = chain.state, chain.points
    if state[_AGE] == 0.0:
        state[_LOG_DENSITY] = _whitened_gradient(packed, points[_CURRENT], points[_CURRENT + 1])
    divergences = 0
    for iteration in range(out.shape[0] * thin):
        probability, diverged = _transition(packed)
        divergences += diverged
        state[_AGE] += 1.0
        if chain.acceptance:
            age = state[_AGE]
            state[_SHORTFALL] += (chain.acceptance - probability - state[_SHORTFALL]) / (age + 10.0)
            state[_LOG_STEP] = state[_ANCHOR] - math.sqrt(age) / 0.1 * state[_SHORTFALL]
            state[MEAN_LOG_STEP] += (state[_LOG_STEP] - state[MEAN_LOG_STEP]) / age**0.75
        copy(out[iteration // thin], points[_CURRENT])
    return divergences
