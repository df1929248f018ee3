"""Which conjugate pair the arguments of `Conjugate` ask for."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from priorly import distributions as dist
from priorly.distributions import families
from priorly.distributions.base import POSITIVE, REAL
from priorly.distributions.families import Family
from priorly.errors import PriorlyError, listing, unknown
from priorly.models.conjugate.batch import are_codes, encode, labels_of, widths

# Each likelihood's pair, and what `known` may hold for it.
_PAIRS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "Bernoulli": (families.BetaBernoulliFamily, ()),
    "Binomial": (families.BetaBinomialFamily, ("trials",)),
    "Categorical": (families.DirichletCategoricalFamily, ("categories",)),
    "Exponential": (families.GammaExponentialFamily, ()),
    "Multinomial": (families.DirichletMultinomialFamily, ()),
    "MultivariateNormal": (families.MultivariateNormalFamily, ()),
    "Normal": (families.NormalFamily, ("mean", "sd")),
    "Poisson": (families.GammaPoissonFamily, ()),
}


def likelihood_name(likelihood: Any) -> str:
    if isinstance(likelihood, Family):
        return type(likelihood).__name__
    return str(getattr(likelihood, "__name__", likelihood))


def choose_family(likelihood: Any, prior: Any, known: Any, x: Any) -> tuple[Family, Any]:
    """The pair, and for categorical data the categories in order."""
    if not isinstance(known, Mapping | None):
        raise PriorlyError(f"known must be a dict such as {{'sd': 1.0}}, not {known!r}")
    known = known or {}
    if isinstance(likelihood, type) and issubclass(likelihood, Family):
        likelihood = likelihood()
    name = likelihood_name(likelihood)
    if not isinstance(likelihood, Family) and name not in _PAIRS:
        raise unknown("likelihood", name, _PAIRS)
    kind, allowed = (None, ()) if isinstance(likelihood, Family) else _PAIRS[name]
    if not set(known) <= set(allowed) or len(known) > 1:
        choices = " or ".join(map(repr, allowed)) or "nothing"
        raise PriorlyError(f"for {name}, known may hold {choices}, not {listing(known)}")
    if kind is None:
        return likelihood, None
    if name == "Categorical":
        categories = _categories(known.get("categories"), prior, x)
        return kind(len(categories)), categories
    if any(np.ndim(value) for value in known.values()):
        raise PriorlyError(f"known {listing(known)} must be one number")
    if "sd" in known:
        return families.NormalMeanFamily(float(POSITIVE.check(known["sd"], "the known sd"))), None
    if "mean" in known:
        mean = float(REAL.check(known["mean"], "the known mean"))
        return families.NormalVarianceFamily(mean), None
    if name == "Normal" and isinstance(prior, dist.Normal | dist.InverseGamma):
        other = "sd" if isinstance(prior, dist.Normal) else "mean"
        raise PriorlyError(
            f"{prior!r} is a prior on one parameter: give the other as known={{{other!r}: ...}}, "
            "or use NormalInverseGamma for both"
        )
    return kind(), None


def _categories(given: Any, prior: Any, x: Any) -> Any:
    """The categories as given; or else the codes from 0 that a prior covers, or the labels that
    occur.
    """
    if given is not None:
        listed = np.array(list(given), object)
        if len(encode(listed, None)[1]) != len(listed):
            raise PriorlyError(f"the categories must be distinct, not {listing(listed)}")
        return listed
    width = max(widths(prior), default=0)
    if are_codes(x, width):
        return np.arange(width)
    seen = encode(labels_of(x, None, "categorical data"), None)[1]
    codes = all(not isinstance(label, str) and label in range(width) for label in seen.tolist())
    if width and codes:
        return np.arange(width)
    if len(seen) < 2 or width not in (0, len(seen)):
        raise PriorlyError(
            f"the data have the categories {listing(seen.tolist())}, and the prior needs "
            f"{width or 'at least 2'}; list them all in known={{'categories': [...]}}"
        )
    return seen
