"""Gibbs sampling of the single effects, among the columns that a first fit makes likely.

That fit holds each effect's prior variance fixed, takes the effects as independent, and has none
that is too weak to be sure of, so its coefficients are too certain. Here a few more effects may
come and go, and each has a Cauchy prior.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse

from priorly.models.sparse_regression import effects
from priorly.models.sparse_regression.effects import Effect
from priorly.models.sparse_regression.problem import Problem
from priorly.numerics import random, vector
from priorly.numerics.arrays import Integers, Matrix, Vector, floats
from priorly.numerics.compile.jit import kernel

_MOST_LIKELY, _RUNNERS_UP, _SPARE_EFFECTS, _WARM_UP = 400, 48, 4, 50
_SCALE = 0.3  # of the Cauchy prior, in SDs of the noise


def sample_coefficients(
    problem: Problem,
    found: list[Effect],
    spare: Effect,
    noise: float,
    count: int,
    rng: np.random.Generator,
) -> tuple[Vector, Vector, Any]:
    """Each coefficient's mean and variance, and sparse draws."""
    best = np.max([0 * spare.probabilities, *(effect.probabilities for effect in found)], axis=0)
    likely = np.argsort(-best.round(9), kind="stable")[: min((best > 1e-3).sum(), _MOST_LIKELY)]
    columns = np.union1d(
        likely, np.argsort(-spare.probabilities.round(12), kind="stable")[:_RUNNERS_UP]
    )
    columns = columns[problem.diagonal[columns] > 0]
    # What lies mostly on other columns stays as the first fit has it.
    inside = [effect.probabilities[columns].sum() > 0.9 for effect in found]
    moving = [effect for effect, near in zip(found, inside, strict=True) if near]
    fixed = [effect for effect, near in zip(found, inside, strict=True) if not near]
    elsewhere = spare.probabilities.copy()
    elsewhere[columns] = 0.0
    rest = [*fixed, spare._replace(probabilities=elsewhere)]
    means, variances, draws = effects.combine(rest, count, rng)
    if not columns.size:
        return means, variances, draws

    lengths = np.sqrt(problem.diagonal[columns])
    gram = floats(problem.correlations(columns) * np.outer(lengths, lengths))
    residual_products = problem.products[columns]
    if fixed:
        residual_products = (
            residual_products - problem.gram(effects.total_mean(fixed, means.size))[columns]
        )
    places = np.zeros((count + _WARM_UP, len(moving) + _SPARE_EFFECTS), np.int64)
    values = np.zeros(places.shape)
    for at, effect in enumerate(moving):
        place = effect.probabilities[columns].argmax()
        slot = np.append(np.flatnonzero(places[0, :at] == place), at)[0]
        places[0, slot] = place
        values[0, slot] += effect.means[columns[place]]
    residual_products = floats((residual_products - values[0] @ gram[places[0]]) / noise)
    moments, usable = np.zeros((2, columns.size)), float(np.count_nonzero(problem.diagonal))
    given = (
        gram / noise,
        floats(gram.diagonal() / noise),
        residual_products,
        _SCALE**2 * noise,
        usable,
    )
    _sweeps(*given, places, values, moments, np.empty((3, columns.size)), random.new_stream(rng))
    first, second = moments / count
    means[columns] += first
    variances[columns] += np.maximum(second - first**2, 0.0)
    cells = np.repeat(np.arange(count), places.shape[1]), columns[places[_WARM_UP:].ravel()]
    return (
        means,
        variances,
        draws + sparse.csr_array((values[_WARM_UP:].ravel(), cells), draws.shape),
    )


@kernel
def _sweeps(
    gram: Matrix, precisions: Vector, residual_products: Vector, scale: float, usable: float,
    places: Integers, values: Matrix, moments: Matrix, scratch: Matrix, stream: Integers,
) -> None:  # fmt: skip
    """From the first row of `places` and `values`, fill the others. A value of 0 is no effect, and
    no two effects share a column.

    `moments` gets the sums of each coefficient's conditional mean and mean square.
    """
    slots, size = places.shape[1], residual_products.size
    variances, logs, probabilities = scratch[0], scratch[1], scratch[2]
    for sweep in range(1, places.shape[0]):
        vector.copy(values[sweep], values[sweep - 1])
        for slot in range(slots):
            old, others = values[sweep, slot], 0
            vector.add_scaled(residual_products, old, gram[places[sweep - 1, slot]])
            values[sweep, slot] = 0.0
            # A Cauchy distribution is a normal one whose variance is inverse gamma.
            slab = 0.5 * (scale + old * old) / random.gamma(1.0 if old else 0.5, stream)
            slab = min(slab, effects.WIDEST_SLAB)
            for j in range(size):
                variances[j] = 1.0 / (1.0 / slab + precisions[j])
                logs[j] = 0.5 * residual_products[j] * residual_products[j] * variances[j]
            for other in range(slots):
                if values[sweep, other] != 0.0:
                    logs[places[sweep - (other > slot), other]] = -math.inf
                    others += 1
            peak = 0.0
            for j in range(size):
                peak = max(peak, logs[j])
            for j in range(size):
                probabilities[j] = vector.exp(max(logs[j] - peak, -200.0)) * math.sqrt(
                    variances[j] / slab
                )
            total = 0.0
            for j in range(size):
                total += probabilities[j]
            # Every number of effects is as likely as any other.
            total += usable * (slots - others) / (others + 1) * math.exp(-peak)
            for j in range(size if sweep >= _WARM_UP else 0):
                mean = residual_products[j] * variances[j]
                moments[0, j] += probabilities[j] / total * mean
                moments[1, j] += probabilities[j] / total * (mean * mean + variances[j])
            point, place, new = total * random.uniform(stream), 0, 0.0
            while place < size - 1 and point > probabilities[place]:
                point -= probabilities[place]
                place += 1
            if point <= probabilities[place]:
                new = residual_products[place] * variances[place]
                new += math.sqrt(variances[place]) * random.normal(stream)
            places[sweep, slot], values[sweep, slot] = place, new
            vector.add_scaled(residual_products, -new, gram[place])
