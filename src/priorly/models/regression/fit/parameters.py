"""A regression's parameters in the scaled coordinates that engines use, and back again."""

import functools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from priorly.inference.results import Draws
from priorly.inference.transforms import (
    constrain,
    correlation_factors,
    partial_correlations,
    unconstrain,
)
from priorly.models.regression.families.base import Family
from priorly.models.regression.fit.scaling import CoefficientScaling
from priorly.models.regression.priors import Scales, prior_keys
from priorly.models.regression.structure import Structure
from priorly.models.regression.terms.base import Priors, ScaledParameter
from priorly.models.regression.terms.random import RandomTerm
from priorly.numerics.arrays import Array, Indices, Matrix, Vector

# An SD fixed at zero is this small instead, which keeps its precision finite.
_TINY_SD = 1e-10


class TermLayout(NamedTuple):
    """Where a random term's effects and its hyperparameters start among the values.

    The effects are measured in `unit` for each of its columns' `units`.
    """

    term: RandomTerm
    predictor: int
    start: int
    hyper: int
    unit: float
    units: Vector

    @property
    def size(self) -> int:
        return self.term.size

    @property
    def effects(self) -> slice:
        return slice(self.start, self.start + self.term.n_effects)

    @property
    def partials(self) -> slice:
        return slice(self.hyper + self.size, self.hyper + self.size * (self.size + 1) // 2)


class Parameters:
    """`numbers` are the values after the effects; `free` indexes those that are not fixed."""

    def __init__(
        self, structure: Structure, family: Family, priors: Priors, scales: Scales
    ) -> None:
        self.structure, self.family, self.priors, self.scales = structure, family, priors, scales
        self.unit = scales.response.unit
        self._guesses = dict(zip(family.auxiliaries, scales.response.auxiliaries, strict=False))
        self.n_effects = sum(term.n_effects for term in structure.random_terms)
        self.numbers: list[ScaledParameter] = []
        self.scalings: list[CoefficientScaling] = []
        for predictor, scale in zip(structure.predictors, scales.terms, strict=False):
            start = self.n_effects + len(self.numbers)
            self.scalings.append(CoefficientScaling(predictor.coefficients, priors, scale, start))
            self.numbers += self.scalings[-1].numbers
        self.n_coefficients = len(self.numbers)
        self.layouts = self._add_random_terms()
        for name in family.auxiliaries:
            unit = self.unit if name in family.in_response_units else 1.0
            self.numbers.append(ScaledParameter(name, priors[name], 0.0, unit))
        self.free = [at for at, number in enumerate(self.numbers) if not number.fixed]
        self.n_latent = self.n_effects + self.n_coefficients
        self.dimension = self.n_effects + len(self.free)
        self.bounds = [self.numbers[at].bounds for at in self.free]
        self.slots = self.n_effects + np.array(self.free, np.int64)
        self.template = np.zeros(self.n_effects + len(self.numbers))
        """Values with the fixed ones filled in."""
        for at, number in enumerate(self.numbers, self.n_effects):
            if number.fixed:
                self.template[at] = number.bounds[0] or _TINY_SD

    def _add_random_terms(self) -> list[TermLayout]:
        predictors, terms = self.structure.predictors, self.structure.random_terms
        owners = [at for at, predictor in enumerate(predictors) for _ in predictor.random_terms]
        # The term with most levels goes first, where the factor of the precision stays sparse.
        starts, start = {}, 0
        for at in sorted(range(len(terms)), key=lambda at: -len(terms[at].levels)):
            starts[at], start = start, start + terms[at].n_effects
        layouts = []
        for at, scale in enumerate(self.scales.terms[len(predictors) :]):
            hyper, units = self.n_effects + len(self.numbers), scale.columns.rms
            layouts.append(TermLayout(terms[at], owners[at], starts[at], hyper, scale.unit, units))
            self.numbers += terms[at].hyperparameters(self.priors, scale.unit / units)
        return layouts

    def with_terms(self, chosen: list[int]) -> "Parameters":
        """The parameters of a model with one predictor, in the same units, with only some of its
        random terms.
        """
        (predictor,), (fixed, *random) = self.structure.predictors, self.scales.terms
        kept = replace(predictor, random_terms=[predictor.random_terms[at] for at in chosen])
        scales = self.scales._replace(terms=[fixed, *(random[at] for at in chosen)])
        return Parameters(Structure([kept]), self.family, self.priors, scales)

    @functools.cached_property
    def shear(self) -> tuple[Vector, Indices]:
        """The scalings' shears side by side, and for each free number the width of its own."""
        shear, widths = np.zeros(len(self.free)), np.zeros(len(self.free), np.uint32)
        for scaling in self.scalings:
            if scaling.shear.size:
                first = scaling.span.start - self.n_effects
                shear[first : first + scaling.shear.size], widths[first] = (
                    scaling.shear,
                    scaling.shear.size,
                )
        return shear, widths

    @property
    def has_bounded_coefficients(self) -> bool:
        return bool(np.isfinite(self.bounds[: self.n_coefficients]).any())

    def start(self) -> Vector:
        """A position where the predictors do nothing and the hyperparameters are unremarkable."""
        values, guesses = self.template.copy(), self._guesses
        for slot, at in zip(self.slots, self.free, strict=True):
            low, high = self.numbers[at].bounds
            if at >= self.n_coefficients and low >= 0:
                guess = guesses.get(self.numbers[at].name, 0.6)
                values[slot] = guess if low < guess < high else low + min((high - low) / 2, 0.5)
        return self.encode(values[None, :], hypers_only=True)[0]

    def decode(
        self, positions: Matrix, centred: list[bool] | None = None, hypers_only: bool = False
    ) -> Matrix:
        """Positions to values. `centred` says of each grouping whether a position holds its
        effects or standard normals; `hypers_only` takes the coefficients as values already."""
        values = np.empty((len(positions), self.template.size))
        values[:, self.n_latent :] = self.template[self.n_latent :]
        values[:, : self.n_latent] = positions[:, : self.n_latent]
        for k in self._constrained(hypers_only):
            values[:, self.slots[k]], _ = constrain(
                positions[:, self.n_effects + k], *self.bounds[k]
            )
        for layout, is_centred in zip(self.layouts, centred or [], strict=False):
            if not is_centred:
                self._transform(values, layout, self._factors(values, layout))
        return values

    def encode(
        self, values: Matrix, centred: list[bool] | None = None, hypers_only: bool = False
    ) -> Matrix:
        values = values.copy()
        for layout, is_centred in zip(self.layouts, centred or [], strict=False):
            if not is_centred:
                self._transform(values, layout, np.linalg.inv(self._factors(values, layout)))
        positions = np.hstack([values[:, : self.n_effects], values[:, self.slots]])
        for k in self._constrained(hypers_only):
            inside = self.numbers[self.free[k]].inside(positions[:, self.n_effects + k])
            positions[:, self.n_effects + k] = unconstrain(inside, *self.bounds[k])
        return positions

    def with_bounds(self, positions: Matrix) -> Matrix:
        """True positions, from ones whose coefficients are values that may break their bounds."""
        return self.encode(self.decode(positions, hypers_only=True))

    def _constrained(self, hypers_only: bool) -> list[int]:
        first = self.n_coefficients if hypers_only else 0
        return [k for k in range(first, len(self.free)) if self.bounds[k] != (-math.inf, math.inf)]

    def _factors(self, values: Matrix, layout: TermLayout) -> Array:
        sds = values[:, layout.hyper : layout.hyper + layout.size, None]
        return sds * correlation_factors(values[:, layout.partials], layout.size)

    def _transform(self, values: Matrix, layout: TermLayout, matrices: Array) -> None:
        effects = values[:, layout.effects].reshape(len(values), -1, layout.size)
        values[:, layout.effects] = (effects @ matrices.mT).reshape(len(values), -1)

    def report(self, positions: Matrix, centred: list[bool] | None = None) -> Matrix:
        """The effects and the free parameters as users see them, in the order of a position."""
        values = self.decode(positions, centred)
        for layout in self.layouts:
            values[:, layout.effects] *= np.tile(
                layout.unit / layout.units, len(layout.term.levels)
            )
        values[:, self.n_effects :] *= [number.scale for number in self.numbers]
        for layout in (layout for layout in self.layouts if layout.size > 1):
            factors = correlation_factors(2 * values[:, layout.partials], layout.size)
            values[:, layout.partials] = (factors @ factors.mT)[
                :, *np.tril_indices(layout.size, -1)
            ]
        self._move_intercepts(values, 1)
        values[:, self.n_effects : self.dimension] = values[:, self.slots]
        return values[:, : self.dimension]

    def whitening(self, mean: Vector, root: Matrix) -> Matrix:
        """Rows [A, c] such that A values - c is standard normal, for coefficients that are
        reported as `mean + root @ z`. The model has no groups."""
        count = self.n_coefficients
        index = {name: at for at, name in enumerate(self.structure.coefficient_names)}
        free = [index[number.name] for number in self.numbers[:count]]
        points = np.vstack([mean[free], mean[free] + root[free].T])
        self._move_intercepts(points, -1)
        points /= [number.scale for number in self.numbers[:count]]
        return np.linalg.solve(
            (points[1:] - points[0]).T, np.column_stack([np.eye(count), points[0]])
        )

    def _move_intercepts(self, values: Matrix, sign: int) -> None:
        for scaling in self.scalings:
            scaling.move_intercept(values, sign)

    def values_of(self, draws: Draws, chosen: Array) -> Matrix:
        """The values behind some of a fit's draws: the inverse of `report` and `name`."""
        values = np.tile(self.template, (len(chosen), 1))
        for at in self.free:
            values[:, self.n_effects + at] = draws[self.numbers[at].name][chosen]
        self._move_intercepts(values, -1)
        values[:, self.slots] /= [self.numbers[at].scale for at in self.free]
        for layout in self.layouts:
            effects = layout.term.effects(draws, chosen) * layout.units / layout.unit
            values[:, layout.effects] = effects.reshape(len(chosen), -1)
            factors = np.linalg.cholesky(layout.term.correlations(draws)[chosen])
            values[:, layout.partials] = partial_correlations(factors)
        return values

    def name(self, reported: Matrix, chains: int = 1) -> Draws:
        """Reported draws by name, fixed parameters included."""
        free = enumerate(self.free, self.n_effects)
        found = {self.numbers[at].name: reported[:, k] for k, at in free}
        arrays = {
            name: found[name] if name in found else np.full(len(reported), self.priors[key].value)
            for name, key in prior_keys(self.structure, self.family).items()
        }
        arrays |= self.family.derived(arrays)
        labels = {}
        for layout in self.layouts:
            shown = layout.term.level_labels
            for column, name in enumerate(layout.term.effect_names):
                arrays[name] = reported[:, layout.effects][:, column :: layout.size]
                labels[name] = shown
        return Draws(arrays, chains, labels)
