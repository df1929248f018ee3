"""The design's weighted cross-products, laid out as the sparse Cholesky factor wants them."""

import itertools

import numpy as np

from priorly.models.regression.likelihood import Likelihood, Linearised
from priorly.models.regression.parameters import Parameters
from priorly.numerics.arrays import Integers, Matrix, Vector
from priorly.numerics.sparse_cholesky import SparseCholesky


class CrossProducts:
    """Works out once where each product goes. A *slot* is one column of one grouping."""

    def __init__(self, parameters: Parameters, likelihood: Likelihood) -> None:
        self._likelihood = likelihood
        self._effects = likelihood.effects.astype(np.int64)
        size, count = parameters.n_latent, parameters.n_coefficients
        self._pairs = [(a, b) for a in range(len(self._effects)) for b in range(a + 1)]
        found = [
            _distinct_places(self._effects[a], self._effects[b], a == b, size)
            for a, b in self._pairs
        ]
        self._members = [members for _, members in found]
        block_keys = [np.empty(0, np.int64)]
        for block in parameters.blocks:
            first = np.arange(block.start, block.effects.stop, block.size)
            lower = zip(*np.tril_indices(block.size), strict=True)
            block_keys += [(first + i) * size + first + j for i, j in lower]
        all_keys = np.concatenate(block_keys + [keys for keys, _ in found])
        self.pattern = pattern = SparseCholesky(size, *np.divmod(all_keys, size), count)
        self._places = [pattern.locate(*np.divmod(keys, size)) for keys, _ in found]
        self.block_places = pattern.locate(*np.divmod(np.concatenate(block_keys), size))
        """Of each grouping's lower triangles, entry by entry, level by level."""
        coefficients = np.arange(parameters.n_effects, size)
        self.lower = np.tril_indices(count)
        self.gram_places = pattern.locate(*(coefficients[index] for index in self.lower))
        self.diagonal_places = pattern.locate(coefficients, coefficients)
        self._cross_places = pattern.locate(coefficients[:, None], np.arange(parameters.n_effects))

    def system(self, rows: Linearised) -> Vector:
        """The likelihood's part of Q, in the pattern's order, and then of b."""
        likelihood, outcomes = self._likelihood, self._likelihood.slot_outcomes
        width, n_outcomes = likelihood.columns.count, likelihood.n_outcomes
        values = np.zeros(self.pattern.length)
        gram = np.zeros((n_outcomes, width, n_outcomes, width))
        for c in range(n_outcomes):
            for d in range(c + 1):
                sign = 1 if c == d else -1
                gram[c, :, d] = sign * likelihood.columns.gram(sign * rows.weights(c, d))
        values[self.gram_places] = gram.reshape(n_outcomes * width, n_outcomes * width)[self.lower]
        for (a, b), members, places in zip(self._pairs, self._members, self._places, strict=True):
            weights = self._sloped(a, self._sloped(b, rows.weights(outcomes[a], outcomes[b])))
            values[places] += np.bincount(members, weights, places.size)
        for slot, outcome in itertools.product(range(len(outcomes)), range(n_outcomes)):
            weights = self._sloped(slot, rows.weights(outcomes[slot], outcome))
            for row, line in enumerate(likelihood.columns.lines, outcome * width):
                values[self._cross_places[row]] += self._by_effect(slot, weights * line)
        return np.append(values, self.pull_back(rows.pulls))

    def pull_back(self, pulls: Matrix) -> Vector:
        """The design's transpose times one vector for each outcome."""
        by_effect = np.zeros(self._likelihood.n_effects)
        for slot, outcome in enumerate(self._likelihood.slot_outcomes):
            by_effect += self._by_effect(slot, self._sloped(slot, pulls[outcome]))
        return np.append(by_effect, self._likelihood.columns.transposed_times(pulls))

    def _by_effect(self, slot: int, values: Vector) -> Vector:
        return np.bincount(self._effects[slot], values, self._likelihood.n_effects).astype(
            float, copy=False
        )

    def _sloped(self, slot: int, values: Vector) -> Vector:
        slopes = self._likelihood.slopes
        return values * slopes[slot] if slot < len(slopes) else values


def _distinct_places(a: Integers, b: Integers, same: bool, size: int) -> tuple[Integers, Integers]:
    """The places that two slots fill, as row * size + column, and which one each row adds to."""
    if same:
        return np.arange(a.min(), a.max() + 1) * (size + 1), a - a.min()
    return np.unique(np.maximum(a, b) * size + np.minimum(a, b), return_inverse=True)
