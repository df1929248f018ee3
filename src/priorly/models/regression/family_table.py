"""The families by name, and the choice of one for a response."""

from dataclasses import replace
from typing import Any

import numpy as np

from priorly.errors import unknown
from priorly.io.tables.columns import Column, Labels
from priorly.models.regression import class_families, families
from priorly.models.regression.families import BINARY, Family
from priorly.models.regression.problem import Structure

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        families.Gaussian(),
        families.StudentT(),
        families.Bernoulli(),
        families.Binomial(),
        families.Poisson(),
        families.NegativeBinomial(),
        families.Gamma(),
        families.Beta(),
        class_families.Ordinal(),
        class_families.Categorical(),
    )
}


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


def with_classes(family: Family, structure: Structure, classes: Any) -> tuple[Family, Structure]:
    """Both as they must be for a response with these classes, if the family is one that has many."""
    if not family.has_classes:
        return family, structure
    names = [str(label) for label in classes]
    names = names if len(set(names)) == len(names) else [repr(label) for label in classes]
    family = family.for_classes(names)
    return family, replace(structure, outcomes=list(family.outcomes), classes=names)
