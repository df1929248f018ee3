"""One chain of whitened MCMC: moves on θ with z held, then a move on z with θ held."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from priorly.inference.latent import LatentModel, factor_at, place, whiten
from priorly.inference.mcmc.proposal import DOF, Proposal, realise
from priorly.inference.target import DIVERGENT_ENERGY, evaluate
from priorly.numerics.arrays import Integers, Matrix, Vector
from priorly.numerics.compile.jit import inner, kernel
from priorly.numerics.compile.records import Layout
from priorly.numerics.random import fill_normal, gamma, new_stream, normal, uniform
from priorly.numerics.sparse_cholesky import solve
from priorly.numerics.vector import copy, dot

MOST_STEPS = 128

# The entries of a chain's `state`. Those before `_STARTED` outlast a change of model.
LOG_STEP, LOG_STRIDE, _STARTED, _SLOT, _LOG_DENSITY, _LOG_DETERMINANT, _LOG_PROPOSAL = range(7)
AGE, HYPER_ACCEPTED, LATENT_ACCEPTED = range(7, 10)


class Tuning(NamedTuple):
    """`acceptance` is the aim for moves on z while the chain adapts, and zero once it stops."""

    proposal: Proposal
    hyper_updates: int
    turn: float
    acceptance: float


class _Chain(NamedTuple):
    target: Integers
    expansion: Integers
    pattern: Integers
    stream: Integers
    exact: int
    hyper_updates: int
    turn: float
    acceptance: float
    proposal: Matrix
    state: Vector
    systems: Matrix  # for the current θ and for a proposed one, by turns
    position: Vector
    candidate: Vector
    gradient: Vector
    white: Vector
    proposed_white: Vector
    z: Vector
    moved_z: Vector
    momentum: Vector


_LAYOUT = Layout(_Chain)
_unpack = _LAYOUT.unpack


class WhitenedChain:
    def __init__(self, model: LatentModel, position: Vector, rng: np.random.Generator) -> None:
        self.dimension = position.size
        self.position = position.copy()
        self.state = np.zeros(LATENT_ACCEPTED + 1)
        self._stream = new_stream(rng)
        self._target, self._pattern = model.target.context(), model.pattern.pack()
        self._systems = np.empty((2, model.new_system().size))

    def tune(self, model: LatentModel, tuning: Tuning, white: Vector) -> None:
        """Go on from the same position under a new expansion and proposal; `white` is θ's w."""
        self.state[_STARTED:] = 0.0
        chain = _Chain(
            self._target,
            model.expansion(),
            self._pattern,
            self._stream,
            model.exact,
            tuning.hyper_updates,
            tuning.turn,
            tuning.acceptance,
            tuning.proposal.table,
            self.state,
            self._systems,
            self.position,
            *np.empty((2, self.dimension)),
            *np.array([white, white]),
            *np.empty((3, model.n_latent)),
        )
        self._packed, self._white = _LAYOUT.pack(chain), chain.white

    def jump(self, white: Vector) -> None:
        """Go on from the θ of this w, under an exact model whose data have changed."""
        self._white[:] = white
        self.state[_STARTED] = 0.0

    def advance(self, out: Matrix, thin: int) -> int:
        return _advance(self._packed, out, thin)


@inner
def _acceptance(log_ratio: float) -> float:
    """The Metropolis acceptance probability. A NaN means that the move left the support."""
    return 1.0 if log_ratio >= 0.0 else math.exp(log_ratio) if log_ratio < 0.0 else 0.0


@inner
def _move_hyper(packed: Integers, stride: float) -> float:
    """A Metropolis move whose proposal leaves the fitted t distribution unchanged. Gives its
    probability.

    At stride 1 it all but forgets where it was; shorter strides suit many hyperparameters. At
    stride 0 it fills in the chain's state for the position that it already has.
    """
    chain = _unpack(packed)
    state, size, white = chain.state, chain.z.size, chain.proposed_white
    radius = dot(chain.white, chain.white)
    t_scale = math.sqrt((DOF + radius) / (2.0 * gamma(0.5 * (DOF + white.size), chain.stream)))
    for i in range(white.size):
        white[i] = math.sqrt(1.0 - stride * stride) * chain.white[i]
        white[i] += stride * t_scale * normal(chain.stream)
    hyper = chain.candidate[size:]
    log_proposal = realise(chain.proposal, white, hyper)
    system = chain.systems[1 - int(state[_SLOT])]
    log_density, log_determinant = factor_at(chain.expansion, chain.pattern, hyper, system, size)
    if stride == 0.0:
        copy(chain.z, chain.position)
        whiten(chain.pattern, system, chain.z)
    if not chain.exact:
        place(chain.pattern, system, chain.z, chain.candidate)
        log_density = evaluate(chain.target, chain.candidate, hyper[:0]) - log_determinant
    probability = _acceptance(
        log_density - log_proposal - state[_LOG_DENSITY] + state[_LOG_PROPOSAL]
    )
    if uniform(chain.stream) < probability or stride == 0.0:
        copy(chain.white, white)
        copy(chain.position, chain.candidate)
        state[_SLOT] = 1.0 - state[_SLOT]
        state[_LOG_DENSITY], state[_LOG_DETERMINANT] = log_density, log_determinant
        state[_LOG_PROPOSAL] = log_proposal
    return probability


@inner
def _move_latent(packed: Integers) -> float:
    """Hamiltonian dynamics that rotate the Gaussian part exactly. Gives minus the energy error."""
    chain = _unpack(packed)
    state, z, momentum, gradient = chain.state, chain.moved_z, chain.momentum, chain.gradient
    system = chain.systems[int(state[_SLOT])]
    fill_normal(momentum, chain.stream)
    if chain.exact:
        place(chain.pattern, system, momentum, chain.position)
        return 0.0
    turn = chain.turn * (0.85 + 0.3 * uniform(chain.stream))
    step = math.exp(state[LOG_STEP])
    steps = int(turn / step + uniform(chain.stream))
    steps = 1 if steps < 1 else MOST_STEPS if steps > MOST_STEPS else steps
    step = step if steps == MOST_STEPS else turn / steps
    copy(z, chain.z)
    copy(chain.candidate, chain.position)
    before = state[_LOG_DENSITY] - 0.5 * dot(momentum, momentum)
    log_density = 0.0
    for done in range(steps + 1):
        angle = 0.5 * step if done == 0 or done == steps else step
        cosine, sine = math.cos(angle), math.sin(angle)
        for i in range(z.size):
            z[i], momentum[i] = (
                cosine * z[i] + sine * momentum[i],
                cosine * momentum[i] - sine * z[i],
            )
        place(chain.pattern, system, z, chain.candidate)
        wanted = gradient[: 0 if done == steps else gradient.size]
        log_density = evaluate(chain.target, chain.candidate, wanted) - state[_LOG_DETERMINANT]
        if done < steps:
            # The kick is what the true density adds to a standard normal's pull of -z.
            solve(chain.pattern, system, gradient)
            for i in range(z.size):
                momentum[i] += step * (gradient[i] + z[i])
    log_ratio = log_density - 0.5 * dot(momentum, momentum) - before
    if uniform(chain.stream) < _acceptance(log_ratio):
        copy(chain.z, z)
        copy(chain.position, chain.candidate)
        state[_LOG_DENSITY] = log_density
    return log_ratio


@kernel
def _advance(packed: Integers, out: Matrix, thin: int) -> int:
    chain = _unpack(packed)
    state = chain.state
    divergences = 0
    for iteration in range(out.shape[0] * thin):
        state[AGE] += 1.0
        rate = 2.0 / (state[AGE] + 3.0) ** 0.6 if chain.acceptance else 0.0
        for move in range(int(state[_STARTED]) - 1, chain.hyper_updates):
            probability = _move_hyper(packed, math.exp(state[LOG_STRIDE]) if move >= 0 else 0.0)
            if move >= 0:
                state[HYPER_ACCEPTED] += probability / chain.hyper_updates
                state[LOG_STRIDE] += rate * (probability - 0.3)
                state[LOG_STRIDE] = state[LOG_STRIDE] if state[LOG_STRIDE] < 0.0 else 0.0
        state[_STARTED] = 1.0
        log_ratio = _move_latent(packed)
        divergences += not log_ratio > -DIVERGENT_ENERGY
        state[LATENT_ACCEPTED] += _acceptance(log_ratio)
        state[LOG_STEP] += rate * (_acceptance(log_ratio) - chain.acceptance)
        state[LOG_STEP] = state[LOG_STEP] if state[LOG_STEP] < 0.7 else 0.7
        copy(out[iteration // thin], chain.position)
    return divergences
