"""The families by name, and the choice of one for a response."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from priorly.errors import unknown
from priorly.io.tables.columns import Column, Labels
from priorly.models.regression.families.base import Family
from priorly.models.regression.families.binomial import BINARY, Bernoulli, Binomial
from priorly.models.regression.families.categorical import Categorical
from priorly.models.regression.families.continuous import Beta, Gamma, Gaussian, StudentT
from priorly.models.regression.families.counts import NegativeBinomial, Poisson
from priorly.models.regression.families.ordinal import Ordinal
from priorly.models.regression.structure import Predictor, Structure

FAMILIES: dict[str, Family] = {}
Kind = TypeVar("Kind", bound=type[Family])


def register_family(kind: Kind) -> Kind:
    """A decorator that makes a family known by its name, to `family=` and to saved models."""
    FAMILIES[kind.name] = kind()
    return kind


for _kind in (
    Gaussian,
    StudentT,
    Bernoulli,
    Binomial,
    Poisson,
    NegativeBinomial,
    Gamma,
    Beta,
    Ordinal,
    Categorical,
):
    register_family(_kind)


def family_named(name: Any) -> Family:
    key = str(name).lower().replace("_", "-")
    if key not in FAMILIES:
        raise unknown("family", name, ["auto", *FAMILIES])
    return FAMILIES[key]


def family_for(values: Column) -> Family:
    """Labels are classes, as are booleans and both of 0 and 1; other numbers are Gaussian."""
    if isinstance(values, Labels):
        return FAMILIES["categorical" if len(values.levels) > 2 else "bernoulli"]
    binary = values.dtype == bool or (BINARY.holds(values).all() and np.ptp(values))
    return FAMILIES["bernoulli" if binary else "gaussian"]


def model_of(
    family: Family, formulas: Sequence[Predictor], classes: Any
) -> tuple[Structure, Family]:
    """A model's predictors and its family, as both must be for a response with these classes."""
    names = [str(label) for label in classes] if family.has_classes else []
    if len(set(names)) < len(names):
        names = [repr(label) for label in classes]
    family = family.for_classes(names)
    return Structure(family.predictors(formulas), names), family
