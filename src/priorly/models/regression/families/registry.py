"""The families by name, and the choice of one for a response."""

import re
from collections.abc import Sequence
from typing import Any, TypeVar

from priorly.distributions.base import COUNT
from priorly.errors import PriorlyError, unknown
from priorly.io.tables.columns import Column, Labels
from priorly.models.population import Moments
from priorly.models.regression.families.base import Family
from priorly.models.regression.families.binomial import Bernoulli, Binomial, binary_codes
from priorly.models.regression.families.categorical import Categorical
from priorly.models.regression.families.continuous import Beta, Gamma, Gaussian, StudentT
from priorly.models.regression.families.counts import NegativeBinomial, Poisson
from priorly.models.regression.families.ordinal import Ordinal
from priorly.models.regression.structure import Predictor, Structure
from priorly.numerics.compile.records import Callback

FAMILIES: dict[str, Family] = {}
_SPELLINGS = {
    "gaussian": "normal",
    "student-t": "student studentt t scat tfamily",
    "bernoulli": "logistic logit binary",
    "negative-binomial": "negativebinomial negbinomial negbinom negbin nbinom nbinom2 nb",
    "beta": "betar betafamily",
    "ordinal": "cumulative ordered ocat",
    "categorical": "multinom softmax",
}
_OTHER_NAMES = {other: name for name, others in _SPELLINGS.items() for other in others.split()}
Kind = TypeVar("Kind", bound=type[Family])


def register_family(kind: Kind) -> Kind:
    """A decorator that makes a family known by its name, to `family=` and to saved models."""
    _check_definition(kind)
    FAMILIES[kind.name] = kind()
    return kind


def _check_definition(kind: type[Family]) -> None:
    needed = ("name", "link", "kernel", "measures", "scale", "distribution")
    lacking = [name for name in needed if getattr(kind, name, None) is getattr(Family, name, None)]
    if kind.auxiliaries and kind.auxiliary_priors is Family.auxiliary_priors:
        lacking.append("auxiliary_priors")
    if lacking:
        raise PriorlyError(f"the family {kind.__name__} must define {', '.join(lacking)}")
    if not isinstance(kind.kernel, Callback):
        raise PriorlyError(f"the kernel of {kind.__name__} needs the decorator @FAMILY.implement")
    for name in ("further", "auxiliaries", "in_response_units"):
        if isinstance(value := getattr(kind, name), str):
            raise PriorlyError(f"{kind.__name__}.{name} must be a tuple, such as ({value!r},)")
    if kind.name in FAMILIES and type(FAMILIES[kind.name]).__module__.startswith("priorly."):
        raise PriorlyError(f"priorly already has a family {kind.name!r}; choose another name")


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
    """By its own name or R's, in any letter case."""
    key = re.sub(r"[ _.]", "-", str(name).lower().removesuffix("()"))
    key = key if key in FAMILIES else _OTHER_NAMES.get(key.replace("-", ""), key)
    if key not in FAMILIES:
        raise unknown("family", name, ["auto", *FAMILIES])
    return FAMILIES[key]


def family_for(values: Column, moments: Moments | None) -> Family:
    """The family that `"auto"` takes. `moments` are those of a response of numbers.

    Labels are classes, as are booleans and the usual codes for two classes. Counts that crowd against
    zero, where a Gaussian would predict negative values, are negative binomial.
    """
    if isinstance(values, Labels):
        return FAMILIES["categorical" if len(values.levels) > 2 else "bernoulli"]
    if values.dtype == bool or binary_codes(values):
        return FAMILIES["bernoulli"]
    low, high = values.min(), values.max()
    crowded = moments and low <= 1 and moments.mean < min(1.5 * moments.sd, 0.45 * high)
    return FAMILIES["negative-binomial" if crowded and COUNT.holds(values).all() else "gaussian"]


def model_of(
    family: Family, formulas: Sequence[Predictor], classes: Any
) -> tuple[Structure, Family]:
    """A model's predictors and its family, as both must be for a response with these classes."""
    names = [str(label) for label in classes] if family.has_classes else []
    if len(set(names)) < len(names):
        names = [repr(label) for label in classes]
    family = family.for_classes(names)
    return Structure(family.predictors(formulas), names), family
