"""A regression's parameters in the scaled coordinates that engines use, and back again."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from priorly import distributions as dist
from priorly.distributions.base import Scalar
from priorly.errors import PriorlyError
from priorly.inference.results import Draws
from priorly.inference.transforms import (
    constrain,
    correlation_factors,
    partial_correlations,
    unconstrain,
)
from priorly.models.regression.families import Family, Scale
from priorly.models.regression.priors import CentredNormal, Priors, Spread, correlation_key
from priorly.models.regression.problem import Grouping, Structure
from priorly.numerics.arrays import Array, Matrix, Vector

# A group SD fixed at zero is this small instead, which keeps its precision finite.
_TINY_SD = 1e-10


class Number(NamedTuple):
    """A scalar parameter, whose prior is on `location + scale * value`."""

    name: str
    prior: Scalar
    location: float
    scale: float

    @property
    def fixed(self) -> bool:
        return isinstance(self.prior, dist.PointMass)

    @property
    def bounds(self) -> tuple[float, float]:
        low, high = self.prior.support
        return float(low - self.location) / self.scale, float(high - self.location) / self.scale

    def inside(self, values: Array) -> Array:
        """Values moved, if need be, to lie strictly within the bounds."""
        low, high = self.bounds
        values = np.where(values > low, values, 2 * low - values)
        values = np.where(values < high, values, 2 * high - values)
        margin = 1e-9 * min(high - low, 1.0)
        return np.clip(values, low + margin, high - margin)


class Block(NamedTuple):
    """A grouping: where its effects and its SDs start among the values, and each column's unit."""

    grouping: Grouping
    start: int
    hyper: int
    units: Vector

    @property
    def size(self) -> int:
        return len(self.grouping.columns)

    @property
    def effects(self) -> slice:
        return slice(self.start, self.start + self.size * len(self.grouping.levels))

    @property
    def partials(self) -> slice:
        return slice(self.hyper + self.size, self.hyper + self.size * (self.size + 1) // 2)


class Parameters:
    """`numbers` are the values after the effects; `free` indexes those that are not fixed.

    Columns are measured from `centres` in `units`, and the linear predictor from `shift` in `unit`.
    """

    def __init__(
        self,
        structure: Structure,
        family: Family,
        priors: Priors,
        scale: Scale,
        spread: Spread,
        group_spreads: list[Spread],
    ) -> None:
        self.structure, self.priors, self.unit = structure, priors, scale.unit
        self.family, self._guesses = family, dict(zip(family.extras, scale.extras, strict=False))
        self._scales = scale, spread, group_spreads
        self.numbers = self._all_coefficients(scale, spread)
        self.n_coefficients = len(self.numbers)
        self.n_effects = sum(len(g.levels) * len(g.columns) for g in structure.all_groupings)
        self.blocks: list[Block] = []
        # The grouping with most levels goes first, where the factor of the precision stays sparse.
        groupings, group_spreads = structure.all_groupings, group_spreads * len(structure.outcomes)
        order = sorted(range(len(groupings)), key=lambda at: -len(groupings[at].levels))
        starts = np.cumsum(
            [0] + [len(groupings[i].levels) * len(groupings[i].columns) for i in order]
        )
        for at, (grouping, columns) in enumerate(zip(groupings, group_spreads, strict=True)):
            hyper = self.n_effects + len(self.numbers)
            self.blocks.append(Block(grouping, int(starts[order.index(at)]), hyper, columns.size))
            self.numbers += _variances(grouping, priors, scale.unit / columns.size)
        for name in family.extras:
            self.numbers.append(
                Number(name, priors[name], 0.0, scale.unit if name == "sigma" else 1.0)
            )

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

    def with_groupings(self, chosen: list[int]) -> "Parameters":
        structure = replace(
            self.structure, groupings=[self.structure.groupings[at] for at in chosen]
        )
        scale, spread, groups = self._scales
        return Parameters(
            structure, self.family, self.priors, scale, spread, [groups[at] for at in chosen]
        )

    def _all_coefficients(self, scale: Scale, spread: Spread) -> list[Number]:
        numbers, layouts = [], set()
        for outcome in self.structure.outcomes:
            numbers += self._coefficients(scale, spread, outcome)
            parts = (
                self.centres,
                self.chosen,
                self.known,
                self.shear,
                [self.free_intercept, self.shift],
            )
            layouts.add(np.concatenate(parts).tobytes())
        if len(layouts) > 1:
            raise PriorlyError(
                "every class must have the same kind of prior on the intercept, "
                "and the same coefficients fixed"
            )
        return numbers

    def _coefficients(self, scale: Scale, spread: Spread, outcome: str) -> list[Number]:
        names, priors = self.structure.columns, self.priors
        intercept = priors.get("Intercept" + outcome)
        self.free_intercept = intercept is not None and not isinstance(intercept, dist.PointMass)
        centred = intercept is not None and bool(np.isinf(intercept.support).all())
        self.centres = spread.mean if centred else np.zeros(len(names))
        self.units = spread.unit if centred else spread.size
        numbers = [
            Number(name + outcome, priors[name + outcome], 0.0, scale.unit / unit)
            for name, unit in zip(names, self.units.tolist(), strict=True)
        ]
        self.chosen = np.flatnonzero([not number.fixed for number in numbers])
        self.known = np.array([n.prior.value if n.fixed else 0.0 for n in numbers])
        """The fixed coefficients, with zero for the others."""
        self.shift = scale.centre if centred else 0.0
        self.shear = np.empty(0)
        numbers = [numbers[at] for at in self.chosen]
        if intercept is None or not self.free_intercept:
            self.shift = 0.0 if intercept is None else float(intercept.value)
            return numbers
        at = intercept.at if isinstance(intercept, CentredNormal) else {}
        away = np.array([at.get(name, 0.0) for name in names]) - self.centres
        if away.any():
            self.shear = np.append(0.0, (away / self.units)[self.chosen])
        return [
            Number("Intercept" + outcome, intercept, self.shift + away @ self.known, scale.unit),
            *numbers,
        ]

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
        for block, is_centred in zip(self.blocks, centred or [], strict=False):
            if not is_centred:
                self._transform(values, block, self._factors(values, block))
        return values

    def encode(
        self, values: Matrix, centred: list[bool] | None = None, hypers_only: bool = False
    ) -> Matrix:
        values = values.copy()
        for block, is_centred in zip(self.blocks, centred or [], strict=False):
            if not is_centred:
                self._transform(values, block, np.linalg.inv(self._factors(values, block)))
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

    def _factors(self, values: Matrix, block: Block) -> Array:
        sds = values[:, block.hyper : block.hyper + block.size, None]
        return sds * correlation_factors(values[:, block.partials], block.size)

    def _transform(self, values: Matrix, block: Block, matrices: Array) -> None:
        effects = values[:, block.effects].reshape(len(values), -1, block.size)
        values[:, block.effects] = (effects @ matrices.mT).reshape(len(values), -1)

    def report(self, positions: Matrix, centred: list[bool] | None = None) -> Matrix:
        """The effects and the free parameters as users see them, in the order of a position."""
        values = self.decode(positions, centred)
        for block in self.blocks:
            values[:, block.effects] *= np.tile(self.unit / block.units, len(block.grouping.levels))
        values[:, self.n_effects :] *= [number.scale for number in self.numbers]
        for block in (block for block in self.blocks if block.size > 1):
            factors = correlation_factors(2 * values[:, block.partials], block.size)
            values[:, block.partials] = (factors @ factors.mT)[:, *np.tril_indices(block.size, -1)]
        self._move_intercepts(values, 1)
        values[:, self.n_effects : self.dimension] = values[:, self.slots]
        return values[:, : self.dimension]

    def whitening(self, mean: Vector, root: Matrix) -> Matrix:
        """Rows [A, c] such that A values - c is standard normal, for coefficients that are
        reported as `mean + root @ z`. The model has no groups."""
        count = self.n_coefficients
        index = {name: at for at, name in enumerate(self.structure.coefficients)}
        free = [index[number.name] for number in self.numbers[:count]]
        points = np.vstack([mean[free], mean[free] + root[free].T])
        self._move_intercepts(points, -1)
        points /= [number.scale for number in self.numbers[:count]]
        return np.linalg.solve(
            (points[1:] - points[0]).T, np.column_stack([np.eye(count), points[0]])
        )

    def _move_intercepts(self, values: Matrix, sign: int) -> None:
        """From the centres to zero, or back, for coefficients in their reported units."""
        width = self.chosen.size + 1
        for first in range(self.n_effects, self.n_latent, width) if self.free_intercept else []:
            moved = np.einsum(
                "ij,j->i", values[:, first + 1 : first + width], self.centres[self.chosen]
            )
            values[:, first] += sign * (self.shift - self.centres @ self.known - moved)

    def values_of(self, draws: Draws, chosen: Array) -> Matrix:
        """The values behind some of a fit's draws: the inverse of `report` and `name`."""
        values = np.tile(self.template, (len(chosen), 1))
        for at in self.free:
            values[:, self.n_effects + at] = draws[self.numbers[at].name][chosen]
        self._move_intercepts(values, -1)
        values[:, self.slots] /= [self.numbers[at].scale for at in self.free]
        for block in self.blocks:
            effects = np.stack(
                [draws[name][chosen] for name in block.grouping.effect_names], axis=2
            )
            values[:, block.effects] = (effects * block.units / self.unit).reshape(len(chosen), -1)
            factors = np.linalg.cholesky(block.grouping.correlations(draws)[chosen])
            values[:, block.partials] = partial_correlations(factors)
        return values

    def name(self, reported: Matrix, chains: int = 1) -> Draws:
        """Reported draws by name, fixed parameters included."""
        found = {
            self.numbers[at].name: reported[:, k] for k, at in enumerate(self.free, self.n_effects)
        }
        keys = dict.fromkeys(self.structure.coefficients)
        for grouping in self.structure.all_groupings:
            keys |= dict.fromkeys(grouping.sd_names)
            keys |= dict.fromkeys(grouping.cor_names, correlation_key(grouping))
        keys |= {number.name: None for number in self.numbers if number.name not in keys}
        arrays = {
            name: found[name]
            if name in found
            else np.full(len(reported), self.priors[key or name].value)
            for name, key in keys.items()
        }
        arrays |= self.family.derived(arrays)
        labels = {}
        for block in self.blocks:
            levels = block.grouping.levels
            shown = [":".join(map(str, x)) if isinstance(x, tuple) else x for x in levels]
            for column, name in enumerate(block.grouping.effect_names):
                arrays[name] = reported[:, block.effects][:, column :: block.size]
                labels[name] = shown
        return Draws(arrays, chains, labels)


def _variances(grouping: Grouping, priors: Priors, scales: Vector) -> list[Number]:
    """A grouping's SDs, then its partial correlations r, whose priors are on (r + 1) / 2."""
    sds = zip(grouping.sd_names, scales.tolist(), strict=True)
    numbers = [Number(name, priors[name], 0.0, scale) for name, scale in sds]
    if not grouping.cor_names:
        return numbers
    prior, size = priors[correlation_key(grouping)], len(grouping.columns)
    laws: list[Scalar]
    if isinstance(prior, dist.LKJ):
        laws = [prior.partial_correlation(size, j) for i in range(size) for j in range(i)]
    else:
        matrix = np.full((size, size), prior.value) + (1 - prior.value) * np.eye(size)
        laws = [
            dist.PointMass((r + 1) / 2) for r in partial_correlations(np.linalg.cholesky(matrix))
        ]
    return numbers + [
        Number(n, law, 0.5, 0.5) for n, law in zip(grouping.cor_names, laws, strict=True)
    ]
