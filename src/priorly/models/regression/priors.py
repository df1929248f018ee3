"""A prior for every parameter: the user's where given, otherwise weak and scaled to the data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from priorly.distributions.scatter import Scatter
from priorly.errors import PriorlyError, unknown
from priorly.inference.results import Draws
from priorly.models.regression.data import Data
from priorly.models.regression.families.base import Family, ResponseScale
from priorly.models.regression.structure import Structure
from priorly.models.regression.terms.base import (
    ColumnMoments,
    Priors,
    Term,
    TermScale,
    check_scalar_prior,
    cut_at_zero,
)
from priorly.numerics.arrays import Array, Matrix, Vector


class Scales(NamedTuple):
    """What default priors know of the data: the response's scale, and each of `Structure.terms`'."""

    response: ResponseScale
    terms: list[TermScale]

    @classmethod
    def of_data(cls, structure: Structure, family: Family, data: Data) -> "Scales":
        # The classes of a categorical response share one design.
        by_design = {predictor.design: predictor for predictor in structure.predictors}
        fixed, random = {}, {}
        for at, predictor in by_design.items():
            rows = data.rows.designs[at]
            fixed[at] = predictor.coefficients.moments(rows.columns, data.weights)
            pairs = zip(predictor.random_terms, rows.terms, strict=True)
            random[at] = [term.moments(own, data.weights) for term, own in pairs]
        return cls._of(structure, family.scale_of(data), fixed, random)

    @classmethod
    def of_scatters(
        cls, structure: Structure, response: ResponseScale, scatters: Sequence[Scatter]
    ) -> "Scales":
        """For a model without random terms. Each design has a scatter of its columns and one more."""
        by_design = {predictor.design: predictor.coefficients for predictor in structure.predictors}
        fixed = {at: term.moments_of_scatter(scatters[at]) for at, term in by_design.items()}
        return cls._of(structure, response, fixed, {})

    @classmethod
    def _of(
        cls,
        structure: Structure,
        response: ResponseScale,
        fixed: Mapping[int, ColumnMoments],
        random: Mapping[int, list[ColumnMoments]],
    ) -> "Scales":
        designs = [
            (response.of_predictor(at), p.design) for at, p in enumerate(structure.predictors)
        ]
        terms = [TermScale(*scale, fixed[design]) for scale, design in designs]
        terms += [TermScale(*scale, own) for scale, at in designs for own in random.get(at, [])]
        return cls(response, terms)


class GaussianSummary(NamedTuple):
    """The coefficients as `mean + root @ z`, for standard normal z."""

    mean: Vector
    root: Matrix

    @classmethod
    def of_draws(cls, structure: Structure, draws: Mapping[str, Vector]) -> "GaussianSummary":
        values = np.column_stack([draws[name] for name in structure.coefficient_names])
        free, mean = np.ptp(values, axis=0) > 0, values.mean(axis=0)
        root = np.zeros((mean.size, free.sum()))
        triangle: Any = np.linalg.qr((values - mean)[:, free], mode="r")
        root[free] = triangle.T / np.sqrt(len(values))
        return cls(mean, root)


def resolve_priors(given: Any, structure: Structure, family: Family, scales: Scales) -> Priors:
    """The prior of each parameter by name, and of each term's correlations together."""
    priors: Priors = {}
    owners: dict[str, Term] = {}
    for term, scale in zip(structure.terms, scales.terms, strict=True):
        defaults = term.default_priors(scale)
        priors |= defaults
        owners |= dict.fromkeys(defaults, term)
    priors |= zip(family.auxiliaries, family.auxiliary_priors(scales.response), strict=True)
    positive = {*family.auxiliaries, *_kinds(structure).get("sd", ())}
    for key, asked in _assign(given, priors, structure):
        prior = cut_at_zero(asked) if key in positive else asked
        if key in owners:
            owners[key].check_prior(key, prior)
        else:
            check_scalar_prior(key, prior, positive=True, nonzero=True)
        priors[key] = prior
    return priors


def left_at_default(given: Any, structure: Structure, priors: Priors) -> list[str]:
    """The slopes that the user gave no prior."""
    chosen = {name for name, _ in _assign(given, priors, structure)}
    return [name for name in structure.slope_names if name not in chosen]


def prior_keys(structure: Structure, family: Family) -> dict[str, str]:
    """Each scalar parameter, in the order of a summary, with the key of its prior."""
    keys = {name: name for name in structure.coefficient_names}
    for term in structure.random_terms:
        keys |= term.prior_keys
    return keys | {name: name for name in family.auxiliaries}


def draw_priors(
    structure: Structure, priors: Priors, count: int, rng: np.random.Generator
) -> Draws:
    """Draws of every parameter from its prior, in the form that a fit has them."""
    draws: dict[str, Array] = {}
    for term in structure.terms:
        draws |= term.draw_prior(priors, count, rng)
    joint = {term.correlation_key for term in structure.random_terms}
    auxiliaries = [name for name in priors if name not in draws and name not in joint]
    return Draws(draws | {name: priors[name].sample(count, rng) for name in auxiliaries})


def _kinds(structure: Structure) -> dict[str, list[str]]:
    """The keys of `priors` that stand for several parameters."""
    kinds: dict[str, list[str]] = {}
    for term in structure.terms:
        for kind, members in term.prior_kinds().items():
            kinds.setdefault(kind, []).extend(members)
    if structure.fixed.suffix:
        # Where every predictor has a suffix, a bare name stands for them all.
        for name in replace(structure.fixed, suffix="").names:
            kinds[name] = [name + predictor.suffix for predictor in structure.predictors]
    return {kind: members for kind, members in kinds.items() if members}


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
