"""The intercept and the coefficients of a predictor's columns, each with a prior of its own."""

import itertools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from priorly import distributions as dist
from priorly.distributions.scatter import Scatter
from priorly.errors import PriorlyError
from priorly.models.regression.terms.base import (
    INDICATOR_SD,
    ColumnMoments,
    Priors,
    Term,
    TermScale,
    are_indicators,
    check_scalar_prior,
)
from priorly.numerics.arrays import Array, Matrix, Vector

WIDTH = 2.5
"""A default prior's SD, in units of the linear predictor for each SD of its column."""

_MOST_FACTORS = 6


class CentredNormal(dist.Normal):
    """A normal prior on the linear predictor where the columns take the values in `at`.

    It is the default for the intercept, which may itself lie far outside the data.
    """

    at: dict[str, float]

    def __init__(self, mean: float, sd: float, at: Mapping[str, float]) -> None:
        super().__init__(mean, sd)
        self.__dict__["at"] = dict(at)

    def __repr__(self) -> str:
        return f"{super().__repr__().removeprefix('Centred')} at the columns' means"


@dataclass(frozen=True, eq=False)
class Coefficients(Term):
    """`related` lists the sets of columns that are built from the same variables."""

    columns: list[str]
    has_intercept: bool
    related: list[list[int]] = field(default_factory=list)
    suffix: str = ""

    @property
    def intercept_name(self) -> str:
        return "Intercept" + self.suffix

    @property
    def slope_names(self) -> list[str]:
        return [name + self.suffix for name in self.columns]

    @property
    def names(self) -> list[str]:
        return [self.intercept_name, *self.slope_names] if self.has_intercept else self.slope_names

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return dict.fromkeys(self.names, ())

    def moments(self, columns: Any, weights: Vector | None) -> ColumnMoments:
        if self.related:
            return self.moments_of_scatter(Scatter.of(columns, np.zeros(columns.shape[0]), weights))
        return ColumnMoments.of(columns, weights)

    def moments_of_scatter(self, scatter: Scatter) -> ColumnMoments:
        """`scatter` is of the columns and one more."""
        mean, sd = scatter.mean[:-1], scatter.sd[:-1]
        indicators = are_indicators(mean, sd)
        units, among_indicators = sd.copy(), sd.copy()
        for members in self.related:
            varying = [member for member in members if sd[member] > 0]
            units[varying] /= np.sqrt(_variance_inflation(scatter.root[:, varying]))
            levels = [member for member in members if indicators[member]]
            among_indicators[levels] /= np.sqrt(_variance_inflation(scatter.root[:, levels]))
        self._discount_rarity(units, mean, np.where(indicators, among_indicators, 0.0))
        return ColumnMoments(mean, sd, units)

    def _discount_rarity(self, units: Vector, means: Vector, level_sds: Vector) -> None:
        """Give back to each column's unit what the rarity of a level took from it.

        That goes for the level's own column, its slopes such as `x:f[b]`, and the slope `x` of a
        rare first level. `level_sds` are zero for the columns that are no indicators.
        """
        places = {frozenset(name.split(":")): at for at, name in enumerate(self.columns)}
        # For a slope and a factor, the share of the rows that have a slope of their own.
        shares: dict[tuple[int, str], float] = defaultdict(float)
        for parts, at in places.items():
            sizes = range(len(parts), 0, -1) if len(parts) <= _MOST_FACTORS else [len(parts)]
            subsets = (
                frozenset(own) for n in sizes for own in itertools.combinations(sorted(parts), n)
            )
            level = next((own for own in subsets if own in places and level_sds[places[own]]), None)
            if level is not None:
                units[at] *= INDICATOR_SD / level_sds[places[level]]
                if len(level) == 1 and (slope := places.get(parts - level)) is not None:
                    shares[slope, min(level).partition("[")[0]] += means[places[level]]
        for (slope, _), share in shares.items():
            if 0.5 < share < 1 - 1e-9:
                units[slope] *= np.sqrt(0.5 / (1 - share))

    def default_priors(self, scale: TermScale) -> Priors:
        priors: Priors = {}
        if self.has_intercept:
            means = dict(zip(self.columns, scale.columns.mean.tolist(), strict=True))
            priors[self.intercept_name] = CentredNormal(scale.centre, WIDTH * scale.unit, means)
        sds = WIDTH * self._plausible_sizes(scale)
        return priors | {
            n: dist.Normal(0.0, sd) for n, sd in zip(self.slope_names, sds, strict=True)
        }

    def _plausible_sizes(self, scale: TermScale) -> Vector:
        columns = scale.columns
        sizes = scale.unit / np.where(columns.sd > 0, columns.prior_unit, columns.rms)
        if self.has_intercept:
            return sizes
        # With no intercept, some column must carry the level of the response, and a column of zeros
        # and ones, which stands in for an intercept, must also cancel the other columns' means.
        indicator = np.abs(columns.rms**2 - columns.mean) < 1e-9
        level = np.hypot(scale.centre, scale.unit)
        reach = np.hypot(level, np.linalg.norm((sizes * columns.mean)[~indicator]))
        return np.maximum(sizes, np.where(indicator, reach, level / columns.rms))

    def prior_kinds(self) -> dict[str, list[str]]:
        return {"coefficients": self.slope_names}

    def check_prior(self, key: str, prior: Any) -> None:
        check_scalar_prior(key, prior)
        if isinstance(prior, CentredNormal) and (
            key != self.intercept_name or prior.at.keys() - self.columns
        ):
            raise PriorlyError(f"the prior on {key} is the intercept's prior from another model")

    def prior_origin(self, priors: Priors) -> Vector:
        """The values of the columns at which the intercept's prior applies."""
        prior = priors[self.intercept_name]
        at = prior.at if isinstance(prior, CentredNormal) else {}
        return np.array([at.get(name, 0.0) for name in self.columns])

    def draw_prior(self, priors: Priors, count: int, rng: np.random.Generator) -> dict[str, Array]:
        draws = {name: priors[name].sample(count, rng) for name in self.names}
        if self.has_intercept:
            slopes = zip(self.slope_names, self.prior_origin(priors), strict=True)
            draws[self.intercept_name] -= sum(draws[name] * origin for name, origin in slopes)
        return draws


def _variance_inflation(root: Matrix) -> Vector:
    """Each column's variance inflation factor, from a square root of their cross-products.

    In `f * year` or `year + I(year**2)` the columns are nearly collinear by construction, and
    their coefficients are huge and cancel. A prior scaled to the plain SDs would crush them.
    """
    _, values, directions = np.linalg.svd(root / np.linalg.norm(root, axis=0), full_matrices=False)
    # Exact collinearity, such as a factor's columns summing to one, says nothing about size.
    seen = values > 1e-12 * values.max(initial=0.0)
    return np.maximum(np.square(directions[seen] / values[seen, None]).sum(axis=0), 1.0)
