"""Random terms: normal effects for each level and column, whose SDs and correlations are inferred.

`RandomTerm` itself is a group term, with independent levels. Another kind of term subclasses it and
says how the levels depend on one another; docs/extending.md has an example.
"""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from priorly import distributions as dist
from priorly.distributions.base import Scalar
from priorly.errors import PriorlyError
from priorly.io.saving.schema import Fields
from priorly.io.tables.columns import Labels
from priorly.io.tables.labels import Lookup, loose
from priorly.models.regression.data import TermRows
from priorly.models.regression.formula.syntax import Node
from priorly.models.regression.formula.variables import Variables
from priorly.models.regression.terms.base import (
    ColumnMoments,
    Priors,
    ScaledParameter,
    Term,
    TermScale,
    check_scalar_prior,
)
from priorly.models.regression.terms.correlations import (
    check_correlation_prior,
    draw_correlation_roots,
    partial_correlation_priors,
)
from priorly.models.regression.terms.levels import condition, correlate
from priorly.models.regression.terms.precision import LevelPrecision
from priorly.numerics.arrays import Array, Integers, Matrix, Vector


class Slot(NamedTuple):
    """One non-zero of each row of a term's design: which effect, and its multiplier (None for 1)."""

    effects: Integers
    multipliers: Vector | None


@dataclass(frozen=True, eq=False)
class RandomTerm(Term):
    """The effects of `columns` vary over `levels`, with prior precision R(φ) ⊗ Σ⁻¹."""

    name: str
    columns: list[str]
    levels: list[Any]
    suffix: str = ""

    saved_fields: ClassVar[Fields] = {"name": "", "columns": "", "levels": "", "suffix": ""}
    parameters: ClassVar[Mapping[str, Scalar]] = {}
    """φ: the name and default prior of each parameter of R. Other priors must keep to its support."""

    def level_precision(self) -> LevelPrecision | None:
        """R, for `levels` in whatever order they stand; None if they are independent."""
        return None

    @classmethod
    def learn(cls, call: Node, variables: Variables) -> Self:
        """The term that a formula's call stands for: an effect for each value of its arguments."""
        if not call.parts or any(call.keywords):
            raise PriorlyError(f"{call.text} takes one or more columns, and no other arguments")
        return cls(call.text, ["Intercept"], variables.groups(call.parts).levels)

    def rows(self, by: tuple[Node, ...], values: Matrix, variables: Variables) -> TermRows:
        """The design on a table, where `by` label the levels and `values` hold the columns.

        Each label that the fit has not seen is a new level, and so is each missing one.
        """
        labels = variables.groups(by)
        if not self.independent:
            variables.refuse(labels.codes < 0, lambda _: f"{self.name} has a missing value")
            labels = self._without_strays(labels, variables)
        codes, new_levels = labels.recode(self._lookup), []
        if (new := codes < 0).any():
            count = len(labels.levels)
            own = np.where(labels.codes < 0, count + np.arange(codes.size), labels.codes)
            distinct, members = np.unique(own[new], return_inverse=True)
            codes[new] = len(self.levels) + members
            new_levels = [labels.levels[code] if code < count else None for code in distinct]
        return TermRows(codes[:, None], values, new_levels)

    def _without_strays(self, labels: Labels, variables: Variables) -> Labels:
        """Levels that are numbers, such as times, can be joined by finite numbers alone."""
        if not all(isinstance(level, int | float) for level in self.levels):
            return labels
        values = [loose(level) for level in labels.levels]
        usable = [isinstance(value, int | float) and math.isfinite(value) for value in values]
        variables.refuse(
            ~np.array([*usable, True])[labels.codes],
            lambda at: (
                f"{self.name} needs finite numbers, but has {labels.levels[labels.codes[at]]!r}"
            ),
        )
        levels = [value if ok else self.levels[0] for value, ok in zip(values, usable, strict=True)]
        return replace(labels, levels=levels)

    @functools.cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.levels)

    @functools.cached_property
    def checked_precision(self) -> LevelPrecision | None:
        if (precision := self.level_precision()) is None:
            return None
        typical = np.array([[float(prior.quantile(0.5)) for prior in self.parameters.values()]])
        try:
            return precision.checked(len(self.levels), typical)
        except PriorlyError as error:
            raise PriorlyError(f"in the level_precision of {self.name}, {error}") from None

    @functools.cached_property
    def independent(self) -> bool:
        return self.level_precision() is None

    @property
    def size(self) -> int:
        return len(self.columns)

    @property
    def n_effects(self) -> int:
        return len(self.levels) * self.size

    def slots(self, rows: TermRows) -> Iterator[Slot]:
        """The sparse design, for fitting and predicting alike. Effects count level by level."""
        single = rows.codes.shape[1] == 1
        for at, values in enumerate(rows.values.T):
            member, column = divmod(at, self.size)
            ones = single and self.columns[column] == "Intercept"
            yield Slot(rows.codes[:, member] * self.size + column, None if ones else values)

    def moments(self, rows: TermRows, weights: Vector | None) -> ColumnMoments:
        by_member = rows.values.reshape(len(rows.values), -1, self.size)
        single = by_member.shape[1] == 1
        return ColumnMoments.of(rows.values if single else by_member.sum(axis=1), weights)

    @property
    def effect_names(self) -> list[str]:
        return [f"{column}{self.suffix}|{self.name}" for column in self.columns]

    @property
    def sd_names(self) -> list[str]:
        return [f"sd({name})" for name in self.effect_names]

    @property
    def correlation_names(self) -> list[str]:
        """The correlations' names, in the order of a lower triangle, row by row."""
        pairs = ((a, b) for at, b in enumerate(self.columns) for a in self.columns[:at])
        return [f"cor({a},{b}{self.suffix}|{self.name})" for a, b in pairs]

    @property
    def correlation_key(self) -> str:
        """The key in `priors` of all the correlations together."""
        return f"cor({','.join(self.columns)}{self.suffix}|{self.name})"

    @property
    def parameter_names(self) -> list[str]:
        return [f"{name}({self.name}{self.suffix})" for name in self.parameters]

    @property
    def prior_keys(self) -> dict[str, str]:
        """Each hyperparameter's name, with the key of its prior."""
        keys = {name: name for name in self.sd_names}
        keys |= dict.fromkeys(self.correlation_names, self.correlation_key)
        return keys | {name: name for name in self.parameter_names}

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        """The range of each hyperparameter."""
        bounds = dict.fromkeys(self.sd_names, (0.0, math.inf))
        bounds |= dict.fromkeys(self.correlation_names, (-1.0, 1.0))
        defaults = zip(self.parameter_names, self.parameters.values(), strict=True)
        return bounds | {name: prior.support for name, prior in defaults}

    @property
    def level_labels(self) -> list[Any]:
        return [":".join(map(str, x)) if isinstance(x, tuple) else x for x in self.levels]

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        effects: dict[str, tuple[int, ...]] = dict.fromkeys(self.effect_names, (len(self.levels),))
        return effects | dict.fromkeys(self.prior_keys, ())

    def default_priors(self, scale: TermScale) -> Priors:
        columns = scale.columns
        sizes = scale.unit / np.where(columns.sd > 0, columns.prior_unit, columns.rms)
        if "Intercept" in self.columns:
            # The intercepts lie where the slopes' columns are zero, which may be far from the data.
            sizes[0] = np.linalg.norm(sizes * columns.mean)
        priors: Priors = {
            name: dist.Exponential(1 / size)
            for name, size in zip(self.sd_names, sizes, strict=True)
        }
        if self.size > 1:
            priors[self.correlation_key] = dist.LKJ(2.0)
        return priors | dict(zip(self.parameter_names, self.parameters.values(), strict=True))

    def prior_kinds(self) -> dict[str, list[str]]:
        return {"sd": self.sd_names, "cor": [self.correlation_key] if self.size > 1 else []}

    def check_prior(self, key: str, prior: Any) -> None:
        if key == self.correlation_key:
            check_correlation_prior(key, prior, self.size)
            return
        check_scalar_prior(key, prior, positive=key in self.sd_names)
        low, high = self.bounds[key]
        if prior.support[0] < low or prior.support[1] > high:
            raise PriorlyError(f"{key} lies from {low} to {high}, so its prior cannot be {prior!r}")

    def hyperparameters(self, priors: Priors, sd_scales: Vector) -> list[ScaledParameter]:
        """The SDs, the partial correlations, and then φ."""
        sds = zip(self.sd_names, sd_scales.tolist(), strict=True)
        found = [ScaledParameter(name, priors[name], 0.0, scale) for name, scale in sds]
        if self.size > 1:
            partials = partial_correlation_priors(priors[self.correlation_key], self.size)
            named = zip(self.correlation_names, partials, strict=True)
            found += [ScaledParameter(name, prior, 0.5, 0.5) for name, prior in named]
        return found + [ScaledParameter(name, priors[name]) for name in self.parameter_names]

    def draw_prior(self, priors: Priors, count: int, rng: np.random.Generator) -> dict[str, Array]:
        scalars = *self.sd_names, *self.parameter_names
        draws = {name: priors[name].sample(count, rng) for name in scalars}
        root = draw_correlation_roots(priors.get(self.correlation_key), self.size, count, rng)
        correlations = (root @ root.mT)[:, *np.tril_indices(self.size, -1)]
        draws |= zip(self.correlation_names, correlations.T, strict=True)
        standard = rng.standard_normal((count, self.size, len(self.levels)))
        if (precision := self.level_precision()) is not None:
            entries = precision.entries(len(self.levels), self._parameter_draws(draws))
            correlate(precision.pairs, entries, standard)
        effects = root @ standard
        for at, name in enumerate(self.effect_names):
            draws[name] = draws[self.sd_names[at]][:, None] * effects[:, at]
        return draws

    def _parameter_draws(self, draws: Mapping[str, Array]) -> Matrix:
        none = np.empty((len(draws[self.sd_names[0]]), 0))
        return np.column_stack([none, *(draws[name] for name in self.parameter_names)])

    def effects(self, draws: Mapping[str, Array], chosen: Any = slice(None)) -> Array:
        """The effects in the `chosen` draws, (n_draws, n_levels, n_columns)."""
        return np.stack([draws[name][chosen] for name in self.effect_names], axis=2)

    def correlations(self, draws: Mapping[str, Array]) -> Array:
        """The columns' correlation matrix in each draw."""
        matrices = np.tile(np.eye(self.size), (len(draws[self.sd_names[0]]), 1, 1))
        places = zip(self.correlation_names, *np.tril_indices(self.size, -1), strict=True)
        for name, row, column in places:
            matrices[:, row, column] = matrices[:, column, row] = draws[name]
        return matrices

    def covariance_roots(self, draws: Mapping[str, Array]) -> Array:
        """A square root of Σ in each draw."""
        values, vectors = np.linalg.eigh(self.correlations(draws))
        sds = np.column_stack([draws[name] for name in self.sd_names])
        return sds[:, :, None] * vectors * np.sqrt(np.maximum(values, 0.0))[:, None, :]

    def new_effects(
        self, draws: Mapping[str, Array], chosen: Any, levels: Sequence[Any], noise: Array
    ) -> Array:
        """The effects of new levels given the known ones, in the `chosen` draws.

        `noise` and the result are (n_draws, n_new_levels, n_columns). The noise is independent
        between levels, and has covariance Σ within each. By default R is extended to the new levels.
        """
        precision = None if self.independent else self._extended(levels).level_precision()
        if precision is None:
            return noise
        parameters = self._parameter_draws(draws)[chosen]
        return condition(precision, parameters, self.effects(draws, chosen), noise)

    def _extended(self, levels: Sequence[Any]) -> Self:
        return replace(self, levels=[*self.levels, *levels])

    def intercept_given_slopes(
        self, draws: Mapping[str, Array], level: int, chosen: slice
    ) -> tuple[Vector, Vector, Vector]:
        """An independent level's intercept in each draw, and its prior mean and SD given its slopes."""
        effects = np.column_stack([draws[name][chosen, level] for name in self.effect_names])
        sds = np.maximum(np.column_stack([draws[name][chosen] for name in self.sd_names]), 1e-100)
        precision = np.linalg.inv(self.correlations(draws)[chosen])[:, 0]
        shift = (precision * effects / sds).sum(axis=1) / precision[:, 0] * sds[:, 0]
        return effects[:, 0], effects[:, 0] - shift, sds[:, 0] / np.sqrt(precision[:, 0])
