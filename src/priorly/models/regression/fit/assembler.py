"""The one assembler of the posterior precision, blockdiag(Qₜ(θ)) + ZᵀWZ, as a sparse matrix."""

import itertools
from typing import NamedTuple

import numpy as np

from priorly.models.regression.families.base import Curvature
from priorly.models.regression.fit.joint import Joint
from priorly.models.regression.fit.likelihood import Quadratic
from priorly.models.regression.terms.precision import precision_pattern
from priorly.numerics.arrays import Integers, Matrix, Vector
from priorly.numerics.sparse_cholesky import LAPACK_FROM, SparseCholesky

# A factorisation that takes under this many nanoseconds is not worth a search for a better order.
_CHEAP_FACTOR = 2e5
# Groupings that meet more often than this fill in under any order, and the search would be slow.
_MOST_LINKS_PER_EFFECT = 3


class _Slot(NamedTuple):
    predictor: int
    effects: Integers
    multipliers: Vector | None

    def times(self, values: Vector) -> Vector:
        return values if self.multipliers is None else values * self.multipliers


class Assembler:
    """Works out once where each entry of the precision goes, under a fill-reducing order.

    Attributes:
        pattern: The pattern of the Cholesky factor: the random effects, then the coefficients.
        term_places: Where each random term's prior precision goes, as `add_precision` takes them.
        gram_places: Where the entries `lower` of the coefficients' own block go.
        diagonal_places: Where the diagonal of that block goes.
    """

    def __init__(self, joint: Joint) -> None:
        parameters, self._designs = joint.parameters, joint.likelihood.designs
        self._n_effects, size = parameters.n_effects, parameters.n_latent
        self._slots = [
            _Slot(
                at,
                effects.astype(np.int64),
                own.multipliers[k] if k < len(own.multipliers) else None,
            )
            for at, own in enumerate(self._designs)
            for k, effects in enumerate(own.effects)
        ]
        self._pairs = [
            (a, b)
            for at, a in enumerate(self._slots)
            for b in self._slots[: at + 1]
            if a.predictor == b.predictor or joint.family.coupled
        ]
        found = [_distinct_entries(a, b, size) for a, b in self._pairs]
        self._members = [members for _, members in found]
        prior = [np.empty((2, 0), np.int64)]
        for layout, precision in zip(parameters.layouts, joint.level_precisions, strict=True):
            prior.append(
                layout.start + precision_pattern(precision, len(layout.term.levels), layout.size)
            )
        entries = np.hstack(prior + [own for own, _ in found])
        self.pattern = pattern = _choose_order(joint, *entries)
        self._places = [pattern.locate(*own) for own, _ in found]
        self.term_places = pattern.locate(*np.hstack(prior))
        coefficients = np.arange(self._n_effects, size)
        self.lower = np.tril_indices(coefficients.size)
        self.gram_places = pattern.locate(*(coefficients[index] for index in self.lower))
        self.diagonal_places = pattern.locate(coefficients, coefficients)
        self._cross_places = pattern.locate(coefficients[:, None], np.arange(self._n_effects))

    def system(self, rows: Quadratic) -> Vector:
        """The likelihood's part of Q, which is ZᵀWZ in the pattern's order, and then its part of b."""
        values, curvature = np.zeros(self.pattern.length), rows.curvature
        values[self.gram_places] = self._gram(curvature)[self.lower]
        for (a, b), members, places in zip(self._pairs, self._members, self._places, strict=True):
            if (weights := curvature.between(a.predictor, b.predictor)) is not None:
                products = a.times(b.times(weights))
                if a is not b and (same := a.effects == b.effects).any():
                    # Both mirror images of such an entry fall on the diagonal.
                    products = np.where(same, 2 * products, products)
                values[places] += np.bincount(members, products, places.size)
        for slot, (at, design) in itertools.product(self._slots, enumerate(self._designs)):
            if (weights := curvature.between(slot.predictor, at)) is not None:
                weights, first = slot.times(weights), design.coefficients.start - self._n_effects
                for row, line in enumerate(design.columns.lines, first):
                    values[self._cross_places[row]] += self._by_effect(slot, weights * line)
        return np.append(values, self.transposed_times(rows.gradient_at_zero))

    def _gram(self, curvature: Curvature) -> Matrix:
        """The lower blocks of XᵀWX, for the columns of all the predictors."""
        first = self._n_effects
        spans = [
            slice(d.coefficients.start - first, d.coefficients.stop - first) for d in self._designs
        ]
        gram = np.zeros((self.diagonal_places.size,) * 2)
        for a, design in enumerate(self._designs):
            gram[spans[a], spans[a]] = design.columns.gram(curvature.diagonal[a])
            for b, other in enumerate(self._designs[:a]):
                if (weights := curvature.between(a, b)) is not None:
                    gram[spans[a], spans[b]] = design.columns.cross_gram(other.columns, weights)
        return gram

    def transposed_times(self, vectors: Matrix) -> Vector:
        """Zᵀ times one vector for each predictor."""
        by_effect = np.zeros(self._n_effects)
        for slot in self._slots:
            by_effect += self._by_effect(slot, slot.times(vectors[slot.predictor]))
        pairs = zip(self._designs, vectors, strict=True)
        return np.concatenate(
            [by_effect, *(d.columns.transposed_times(v[None])[0] for d, v in pairs)]
        )

    def _by_effect(self, slot: _Slot, values: Vector) -> Vector:
        return np.bincount(slot.effects, values, self._n_effects).astype(float, copy=False)


def _distinct_entries(a: _Slot, b: _Slot, size: int) -> tuple[Integers, Integers]:
    """The entries (2, n_entries) that two slots fill, and which of them each row adds to."""
    if a is b:
        low = a.effects.min()
        return np.tile(np.arange(low, a.effects.max() + 1), (2, 1)), a.effects - low
    keys = np.maximum(a.effects, b.effects) * size + np.minimum(a.effects, b.effects)
    distinct, members = np.unique(keys, return_inverse=True)
    return np.array(np.divmod(distinct, size)), members


def _choose_order(joint: Joint, rows: Integers, columns: Integers) -> SparseCholesky:
    """The minimum degree order, unless the order of the values, largest term first, is as good."""
    parameters = joint.parameters
    matrix = parameters.n_latent, rows, columns, parameters.n_coefficients
    if any(joint.level_precisions):
        return SparseCholesky.reordered(*matrix)
    given = SparseCholesky(*matrix)
    links = np.count_nonzero(rows != columns)
    little_fill = given.cost < _CHEAP_FACTOR or given.size - given.head < LAPACK_FROM
    if little_fill or links > _MOST_LINKS_PER_EFFECT * parameters.n_effects:
        return given
    return min(given, SparseCholesky.reordered(*matrix), key=lambda pattern: pattern.cost)
