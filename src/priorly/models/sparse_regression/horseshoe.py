"""The horseshoe (Carvalho, Polson and Scott, 2010), by collapsed Gibbs sampling.

coefficient ~ Normal(0, scale), scale ~ HalfCauchy(tau), tau ~ HalfCauchy(1 / columns).
"""

import math

import numpy as np

from priorly.inference.mcmc.chains import Plan, advance_all, sample
from priorly.inference.results import CHAINS
from priorly.models.sparse_regression.effects import Answer, single_effect
from priorly.models.sparse_regression.problem import Problem
from priorly.numerics import random, vector
from priorly.numerics.arrays import Integers, Matrix, Vector, floats
from priorly.numerics.compile.jit import inner, kernel
from priorly.progress import Progress

_WARM_UP = 300
_PATIENCE = 40_000
_WIDEST = 1e3


@inner
def _sweep(columns: Matrix, rest: Vector, state: Matrix, common: Vector, stream: Integers) -> None:
    """`state` has the rows coefficients, scales and sums of squares; `common` is tau and sigma."""
    tau, noise = common[0], common[1] ** 2
    for j in range(columns.shape[0]):
        old, scale, precision = state[0, j], state[1, j], state[2, j] / noise
        score = vector.dot(columns[j], rest) / noise + precision * old
        for attempt in range(2):
            if attempt == 0:
                offer, odds = tau * math.tan(0.5 * math.pi * random.uniform(stream)), 1.0
            else:
                offer = scale * math.exp(8.0 * (random.uniform(stream) - 0.5))
                odds = offer / scale * (tau**2 + scale**2) / (tau**2 + offer**2)
            before, after = 1 / (scale**-2 + precision), 1 / (offer**-2 + precision)
            odds *= math.sqrt(after / before) * scale / offer
            odds *= math.exp(min(0.5 * score**2 * (after - before), 500.0))
            if offer < _WIDEST and random.uniform(stream) < odds:
                scale = offer
        variance = 1 / (scale**-2 + precision)
        new = variance * score + math.sqrt(variance) * random.normal(stream)
        vector.add_scaled(rest, old - new, columns[j])
        state[0, j], state[1, j] = new, scale


@inner
def _rescale(
    columns: Matrix, rest: Vector, state: Matrix, common: Vector, room: Vector, stream: Integers
) -> None:
    """Move tau together with the coefficients that the data say little about, and their scales.

    Alone, it could move only by one part in the root of the number of columns. Which coefficients
    go with it is drawn, and the probability of that draw enters the acceptance.
    """
    count, noise = columns.shape[0], common[1] ** 2
    vector.fill(room, 0.0)
    for j in range(count):
        state[3, j] = random.uniform(stream) * (1 + state[1, j] ** 2 * state[2, j] / noise) < 1
        if state[3, j]:
            vector.add_scaled(room, state[0, j], columns[j])
    along, square = vector.dot(room, rest), vector.dot(room, room)
    factor, height = 1.0, 0.0
    for attempt in range(6):
        offer = factor * math.exp(0.7 * random.normal(stream)) if attempt else 1.0
        tau = common[0] * offer
        value = (offer - 1) * (along - 0.5 * (offer - 1) * square) / noise
        value += math.log(tau / (1 + (tau * count) ** 2))
        for j in range(count):
            scale = state[1, j]
            moved = 1 / (1 + (offer * scale) ** 2 * state[2, j] / noise)
            moved = moved if offer * scale < _WIDEST else 0.0
            value += vector.log(moved if state[3, j] else tau / (tau**2 + scale**2))
        if attempt == 0 or math.log(random.uniform(stream)) < value - height:
            factor, height = offer, value
    common[0] *= factor
    vector.add_scaled(rest, 1 - factor, room)
    for j in range(count):
        if state[3, j]:
            state[0, j] *= factor
            state[1, j] *= factor


@kernel
def _advance(
    columns: Matrix,
    vectors: Matrix,
    state: Matrix,
    common: Vector,
    stream: Integers,
    out: Matrix,
    thin: int,
) -> None:
    """`vectors` holds the residual and scratch. `common` ends with the misfit left and its freedom."""
    count, rest = columns.shape[0], vectors[0]
    for row in range(out.shape[0]):
        for _ in range(thin):
            _sweep(columns, rest, state, common, stream)
            _rescale(columns, rest, state, common, vectors[1], stream)
            if common[3] > 0:
                residual_squares = vector.dot(rest, rest) + common[2]
                common[1] = math.sqrt(
                    0.5 * residual_squares / random.gamma(0.5 * common[3], stream)
                )
        for j in range(count):
            out[row, j] = state[0, j]
            signal = state[1, j] ** 2 * state[2, j]
            state[4, j] += signal > common[1] ** 2 * common[4]
        common[5] += 1
        out[row, count], out[row, count + 1] = common[0], common[1]


class _Chain:
    def __init__(
        self, problem: Problem, columns: Matrix, response: Vector, rng: np.random.Generator
    ):
        count = len(columns)
        self.dimension, self._columns, self._stream = count + 2, columns, random.new_stream(rng)
        self._vectors, self.state = np.array([response, response]), np.zeros((5, count))
        self.state[1], self.state[2] = 1 / count, np.vecdot(columns, columns)
        left = max(problem.total - float(response @ response), 0.0) + problem.least_residual_squares
        # One more residual of a tenth of the response's SD keeps sigma from an exact fit.
        left += 0.01 * (problem.dof <= count)
        dof = 0.0 if problem.noise else max(problem.dof, 1.0)
        self.common = np.array([1 / count, 1.0, left, dof, 1 + 2 * math.log(count), 0.0])

    def advance(self, out: Matrix, thin: int) -> int:
        _advance(self._columns, self._vectors, self.state, self.common, self._stream, out, thin)
        return 0


def fit_horseshoe(
    problem: Problem, max_iter: int | None, count: int, rng: np.random.Generator
) -> Answer:
    """A column counts as included where its scale is over what noise gives the best of all columns."""
    usable = np.flatnonzero(problem.diagonal > 0)
    whole, response = problem.root()
    columns = floats(whole[usable])
    chains = [_Chain(problem, columns, response, rng) for _ in range(CHAINS)]
    width = usable.size + (1 if problem.noise else 2)
    with Progress("Sampling") as progress:
        plan = Plan(lambda positions: positions[:, :width], count, max_iter, 1, progress)
        warm = np.empty((CHAINS, 1, usable.size + 2))
        advance_all(chains, warm, progress, sum(plan.warm_up([_WARM_UP])))
        for chain in chains:
            chain.state[4], chain.common[5] = 0.0, 0.0
        sampled = sample(chains, "horseshoe by Gibbs sampling", plan, _PATIENCE)
    kept = sampled.draws.reshape(-1, width)
    some = kept[np.linspace(0, len(kept) - 1, count, dtype=int)]
    means, variances, inclusion = np.zeros((3, problem.diagonal.size))
    draws, own = np.zeros((count, means.size)), slice(usable.size)
    means[usable], variances[usable] = kept[:, own].mean(axis=0), kept[:, own].var(axis=0)
    inclusion[usable] = np.mean([chain.state[4] / chain.common[5] for chain in chains], axis=0)
    draws[:, usable] = some[:, own]
    sigmas = np.ones(count) if problem.noise else some[:, -1]
    residual_products, noise = problem.products - problem.gram(means), float(np.mean(sigmas**2))
    images = whole[inclusion > 0.4] * means[inclusion > 0.4, None] @ whole.T
    found = [
        single_effect(problem, residual_products + image, noise, None).probabilities
        for image in images
    ]
    verdict, steps = sampled.diagnostics, sampled.iterations
    return Answer(means, variances, inclusion, found, draws, sigmas, None, verdict, steps)
