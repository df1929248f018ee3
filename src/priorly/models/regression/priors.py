"""A prior for every parameter: the user's where given, otherwise weak and scaled to the data."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from priorly import distributions as dist
from priorly.distributions.base import Parametric, Scalar
from priorly.distributions.scatter import Scatter, column_moments
from priorly.errors import PriorlyError, unknown
from priorly.models.regression.families import Family, Scale
from priorly.models.regression.problem import Data, Grouping, Structure
from priorly.numerics.arrays import Matrix, Vector

WIDTH = 2.5
"""A default prior's SD, in units of the linear predictor for each SD of its column."""

Priors = dict[str, Any]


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


class GaussianSummary(NamedTuple):
    """The coefficients as `mean + root @ z`, for standard normal z."""

    mean: Vector
    root: Matrix

    @classmethod
    def of_draws(cls, structure: Structure, draws: Mapping[str, Vector]) -> "GaussianSummary":
        values = np.column_stack([draws[name] for name in structure.coefficients])
        free, mean = np.ptp(values, axis=0) > 0, values.mean(axis=0)
        root = np.zeros((mean.size, free.sum()))
        triangle: Any = np.linalg.qr((values - mean)[:, free], mode="r")
        root[free] = triangle.T / np.sqrt(len(values))
        return cls(mean, root)


class Spread(NamedTuple):
    """Of each column. `own_sd` is what is left of `sd` given the columns related to it."""

    mean: Vector
    sd: Vector
    own_sd: Vector

    @classmethod
    def of_data(cls, structure: Structure, data: Data) -> "Spread":
        if structure.related:
            return cls.of_scatter(
                structure, Scatter.of(data.rows.columns, data.response, data.weights)
            )
        mean, sd = column_moments(data.rows.columns, data.weights)
        return cls(mean, sd, sd)

    @classmethod
    def of_scatter(cls, structure: Structure, scatter: Scatter) -> "Spread":
        sd = scatter.sd[:-1]
        own_sd = sd.copy()
        for members in structure.related:
            varying = [member for member in members if sd[member] > 0]
            own_sd[varying] *= _unshared(scatter.root[:, varying])
        return cls(scatter.mean[:-1], sd, own_sd)

    @property
    def size(self) -> Vector:
        """The root mean square, or 1 for a column of zeros."""
        size = np.hypot(self.mean, self.sd)
        return np.where(size > 0, size, 1.0)

    @property
    def unit(self) -> Vector:
        return np.where(self.sd > 0, self.sd, self.size)


def _unshared(root: Matrix) -> Vector:
    """The share of each column's SD that the others do not explain.

    In `f * year` or `year + I(year**2)` the columns are nearly collinear by construction, and
    their coefficients are huge and cancel. A prior scaled to the plain SDs would crush them.
    """
    _, values, directions = np.linalg.svd(root / np.linalg.norm(root, axis=0), full_matrices=False)
    # Exact collinearity, such as a factor's columns summing to one, says nothing about size.
    seen = values > 1e-12 * values.max(initial=0.0)
    inflation = np.square(directions[seen] / values[seen, None]).sum(axis=0)
    return 1 / np.sqrt(np.maximum(inflation, 1.0))


def resolve(
    given: Any,
    structure: Structure,
    family: Family,
    scale: Scale,
    spread: Spread,
    group_spreads: list[Spread],
) -> Priors:
    """The prior of each parameter by name, and of each grouping's correlations as `cor(g)`."""
    priors: Priors = {}
    at = dict(zip(structure.columns, spread.mean.tolist(), strict=True))
    widths = WIDTH * _coefficient_sizes(structure, scale, spread)
    laws = [CentredNormal(scale.centre, WIDTH * scale.unit, at)] * structure.has_intercept
    laws_of_slopes = [dist.Normal(0.0, sd) for sd in widths]
    each = [*laws, *laws_of_slopes] * len(structure.outcomes)
    priors |= dict(zip(structure.coefficients, each, strict=True))
    groupings = structure.all_groupings
    for grouping, columns in zip(groupings, group_spreads * len(structure.outcomes), strict=True):
        sizes = scale.unit / columns.unit
        if "Intercept" in grouping.columns:
            # The intercepts lie where the slopes' columns are zero, which may be far from the data.
            sizes[0] = np.linalg.norm(sizes * columns.mean)
        priors |= {
            n: dist.Exponential(1 / s) for n, s in zip(grouping.sd_names, sizes, strict=True)
        }
        if grouping.cor_names:
            priors[correlation_key(grouping)] = dist.LKJ(2.0)
    priors |= dict(zip(family.extras, family.extra_priors(scale), strict=True))

    positive = {*(name for g in groupings for name in g.sd_names), *family.extras}
    sizes_by_key = {correlation_key(g): len(g.columns) for g in groupings}
    for name, prior in _assign(given, priors, structure):
        if name in sizes_by_key:
            _check_correlation_prior(name, prior, sizes_by_key[name])
        else:
            _check_prior(name, prior, name in positive, name in family.extras, structure)
        priors[name] = prior
    return priors


def left_at_default(given: Any, structure: Structure, priors: Priors) -> list[str]:
    """The slopes that the user gave no prior."""
    chosen = {name for name, _ in _assign(given, priors, structure)}
    return [name for name in structure.slopes if name not in chosen]


def _kinds(structure: Structure) -> dict[str, list[str]]:
    """The keys of `priors` that stand for several parameters."""
    groupings = structure.all_groupings
    kinds = {
        "coefficients": structure.slopes,
        "sd": [name for grouping in groupings for name in grouping.sd_names],
        "cor": [correlation_key(grouping) for grouping in groupings if grouping.cor_names],
    }
    if structure.outcomes != [""]:
        names = ["Intercept"] * structure.has_intercept + structure.columns
        kinds |= {name: [name + outcome for outcome in structure.outcomes] for name in names}
    return {kind: members for kind, members in kinds.items() if members}


def correlation_key(grouping: Grouping) -> str:
    return f"cor({','.join(grouping.columns)}{grouping.outcome}|{grouping.name})"


def _coefficient_sizes(structure: Structure, scale: Scale, spread: Spread) -> Vector:
    sizes = scale.unit / np.where(spread.sd > 0, spread.own_sd, spread.size)
    if structure.has_intercept:
        return sizes
    # With no intercept, some column must carry the level of the response, and a column of zeros
    # and ones, which stands in for an intercept, must also cancel the other columns' means.
    indicator = np.abs(spread.size**2 - spread.mean) < 1e-9
    level = np.hypot(scale.centre, scale.unit)
    reach = np.hypot(level, np.linalg.norm((sizes * spread.mean)[~indicator]))
    return np.maximum(sizes, np.where(indicator, reach, level / spread.size))


def _assign(given: Any, priors: Priors, structure: Structure) -> list[tuple[str, Any]]:
    """The user's priors by parameter, with those for whole kinds first so that a name wins."""
    if given is None:
        return []
    if not isinstance(given, Mapping):
        raise PriorlyError(f"priors must map names to distributions, not be {given!r}")
    by_spelling = {"".join(name.split()): name for name in priors}
    kinds, general, particular = _kinds(structure), [], []
    for key, prior in sorted(given.items(), key=lambda item: item[0] != "coefficients"):
        name = key if key in priors else by_spelling.get("".join(str(key).split()))
        if key in kinds:
            general += [(member, prior) for member in kinds[key]]
        elif name is not None:
            particular.append((name, prior))
        elif members := [n for n in priors if n.startswith(f"{key}[") and n.count("[") == 1]:
            particular = [
                (member, prior)
                for member in members
                if ":" not in member[len(key) :].partition("]")[2]
            ] + particular
        else:
            raise unknown("parameter in priors", key, [*kinds, *priors])
    return general + particular


def _check_prior(name: str, prior: Any, positive: bool, extra: bool, structure: Structure) -> None:
    fixed = isinstance(prior, dist.PointMass)
    if not isinstance(prior, Scalar) or prior.shape or (prior.discrete and not fixed):
        raise PriorlyError(
            f"the prior on {name} must be a continuous distribution of one number, "
            f"or a PointMass, not {prior!r}"
        )
    if positive and (prior.support[0] < 0 or (extra and prior.support[1] == 0)):
        raise PriorlyError(
            f"{name} is positive, so its prior cannot be {prior!r}; "
            "try HalfNormal, HalfCauchy, Exponential, Gamma or LogNormal"
        )
    if isinstance(prior, CentredNormal) and (
        name.partition("@")[0] != "Intercept" or prior.at.keys() - structure.columns
    ):
        raise PriorlyError(f"the prior on {name} is the intercept's prior from another model")


def _check_correlation_prior(name: str, prior: Any, size: int) -> None:
    if isinstance(prior, Parametric) and all(np.ndim(v) == 0 for v in prior.parameters.values()):
        if isinstance(prior, dist.LKJ):
            return
        if isinstance(prior, dist.PointMass) and -1 / (size - 1) < prior.value < 1:
            return
    raise PriorlyError(
        f"the prior on {name} must be LKJ, or a PointMass on a possible correlation, not {prior!r}"
    )
