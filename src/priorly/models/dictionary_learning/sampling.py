"""Gibbs sampling of the rows' codes, given the atoms.

The greedy choice misses every weight that is small beside the noise. Taken as sure, it would make
the atoms seem rarer than they are, the noise larger, and the predictions tighter.
"""

import math
from typing import NamedTuple

import numpy as np

from priorly.models.dictionary_learning.pursuit import Dictionary
from priorly.numerics import random, vector
from priorly.numerics.arrays import Integers, Matrix, Vector, floats
from priorly.numerics.compile.jit import kernel

MOST_ROWS = 1500
_WARM_UP, _SWEEPS, _PREDICTING_SWEEPS = 20, 100, 16


class InclusionPosterior(NamedTuple):
    """Posterior means and SDs, of each atom's probability of use and then of the noise variance."""

    means: Vector
    sds: Vector
    slab_variances: Vector
    rows: int


def _start(atoms: Matrix, x: Matrix, weights: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    """The residuals, which cells are known, and each atom's squared length over those."""
    seen = floats(~np.isnan(x))
    return floats(np.nan_to_num(x - weights @ atoms)), seen, floats(seen @ atoms.T**2)


def sample_rates(
    dictionary: Dictionary, x: Matrix, start: Matrix, rng: np.random.Generator
) -> InclusionPosterior:
    """`start` has each row's weight on each atom."""
    (atoms, inclusion, slab_variances, noise), weights = dictionary, floats(start).copy()
    residuals, seen, sizes = _start(atoms, x, weights)
    # The atoms were fitted to these rows, which took some of the noise with them.
    cells = max(seen.sum() - atoms.size * (len(x) < MOST_ROWS), seen.sum() / 2)
    stream, draws = random.new_stream(rng), []
    for _ in range(_WARM_UP + _SWEEPS):
        prior = floats(np.array([inclusion / (1 - inclusion), slab_variances]))
        _sweep(floats(atoms), prior, noise, seen, sizes, residuals, weights, stream, stream)
        counts = np.count_nonzero(weights, axis=0)
        inclusion = rng.beta(counts + 0.1, len(x) - counts + 1).clip(1e-9, 1 - 1e-9)
        slab_variances = (
            np.square(weights).sum(axis=0) + 2 * dictionary.slab_variances
        ) / rng.chisquare(counts + 2)
        noise = (np.square(residuals).sum() + 6 * dictionary.noise) / rng.chisquare(cells + 6)
        draws.append(np.r_[inclusion, noise, slab_variances])
    rates, widths = np.split(np.array(draws[_WARM_UP:]), [len(atoms) + 1], axis=1)
    return InclusionPosterior(
        rates.mean(axis=0), rates.std(axis=0), np.median(widths, axis=0), len(x)
    )


def squared_errors(atoms: Matrix, rates: InclusionPosterior, x: Matrix, start: Matrix) -> Matrix:
    """The expected square of each cell's noiseless value less `start @ atoms`.

    Every row gets the same random numbers, so that none depends on the others.
    """
    weights, total, rng = floats(start).copy(), np.zeros(x.shape), np.random.default_rng(0)
    residuals, seen, sizes = _start(atoms, x, weights)
    inclusion, noise = rates.means[:-1], float(rates.means[-1])
    given = (
        floats(atoms),
        floats(np.array([inclusion / (1 - inclusion), rates.slab_variances])),
        noise,
        seen,
        sizes,
    )
    for _ in range(_PREDICTING_SWEEPS):
        first = random.new_stream(rng)
        _sweep(*given, residuals, weights, first, first.copy())
        total += np.square((weights - start) @ atoms)
    return total / _PREDICTING_SWEEPS


@kernel
def _sweep(
    atoms: Matrix, prior: Matrix, noise: float, seen: Matrix, sizes: Matrix,
    residuals: Matrix, weights: Matrix, first: Integers, stream: Integers,
) -> None:  # fmt: skip
    """`prior` has each atom's odds of use, then its variance. Each row's stream starts as `first`."""
    for row in range(weights.shape[0]):
        for at in range(stream.size):
            stream[at] = first[at]
        for k in range(atoms.shape[0]):
            old, new = weights[row, k], 0.0
            projection = (vector.dot(atoms[k], residuals[row]) + sizes[row, k] * old) / noise
            variance = 1.0 / (1.0 / prior[1, k] + sizes[row, k] / noise)
            odds = prior[0, k] * math.sqrt(variance / prior[1, k])
            odds *= math.exp(min(0.5 * projection * projection * variance, 100.0))
            if random.uniform(stream) * (1.0 + odds) < odds:
                new = projection * variance + math.sqrt(variance) * random.normal(stream)
            weights[row, k] = new
            for j in range(atoms.shape[1] if new != old else 0):
                residuals[row, j] += (old - new) * atoms[k, j] * seen[row, j]
