"""A fitted regression after more rows, without the old ones."""

from dataclasses import replace

import numpy as np

from priorly import distributions as dist
from priorly.errors import PriorlyError, listing
from priorly.models.regression.data import Data
from priorly.models.regression.fit.fitted import Fitted
from priorly.models.regression.fit.fitting import (
    fit_by_engine,
    fit_exactly,
    from_scatter,
    gaussian_statistics,
)
from priorly.models.regression.fit.settings import Settings

_CHANGED = "inference has been changed since the first fit; call fit instead"
_APPROXIMATE = (
    "Approximate: the earlier rows entered through a Gaussian summary of their posterior."
)


def check_updatable(fitted: Fitted) -> None:
    fitted.require_counted_rows("partial_fit")
    if fitted.scatter is not None or fitted.summary is not None:
        return
    if not fitted.family.updatable:
        own = listing(fitted.family.auxiliaries, 3)
        cause = f"a Gaussian summary of the coefficients leaves out how they depend on {own}"
    elif fitted.structure.random_terms:
        cause = "a Gaussian summary misstates how group effects depend on their SD"
    elif fitted.errors is not None:
        cause = "a point estimate has no posterior to start from"
    elif not fitted.diagnostics.ok:
        cause = "the fit failed its check"
    else:
        cause = "a Gaussian summary would ignore the bounds of the priors"
    raise PriorlyError(f"this fit has no sound update, because {cause}; fit all the rows together")


def update(fitted: Fitted, data: Data, settings: Settings) -> Fitted:
    settings.check()
    check_updatable(fitted)
    if fitted.scatter is None:
        return _from_summary(fitted, data, settings)
    if settings.inference != ("auto" if fitted.errors is None else "mle"):
        raise PriorlyError(_CHANGED)
    earlier = fitted.scatter.discounted(settings.forgetting ** data.row_weights.sum())
    scatter = earlier + gaussian_statistics(data, settings.forgetting)
    return from_scatter(
        fitted.structure,
        fitted.family,
        fitted.priors,
        fitted.defaults,
        scatter,
        settings,
        fitted.seed,
    )


def merge(fitted: Fitted, other: Fitted, settings: Settings) -> Fitted:
    """Default priors are scaled afresh, to the rows of both."""
    fitted.require_counted_rows("merge")
    other.require_counted_rows("merge")
    if fitted.scatter is None or other.scatter is None:
        raise PriorlyError("only exact fits merge: the gaussian family, no groups, normal priors")
    if fitted.structure.coefficient_names != other.structure.coefficient_names:
        odd = set(fitted.structure.coefficient_names) ^ set(other.structure.coefficient_names)
        raise PriorlyError(f"the two fits differ in their columns: {listing(sorted(odd))}")
    merged = fit_exactly(
        fitted.structure, fitted.family, fitted.scatter + other.scatter, settings, fitted.seed
    )
    if merged is None:
        raise PriorlyError("the priors have been changed since the fits; call fit instead")
    return merged


def _from_summary(fitted: Fitted, data: Data, settings: Settings) -> Fitted:
    if settings.inference in ("mle", "map"):
        raise PriorlyError(_CHANGED)
    priors = dict(fitted.priors)
    for name in fitted.family.auxiliaries:
        if not isinstance(priors[name], dist.PointMass):
            logs = np.log(fitted.draws[name])
            priors[name] = dist.LogNormal(logs.mean(), logs.std())
    # A stream of updates must not reuse one seed, or their Monte Carlo errors would add in step.
    seed = int(np.random.default_rng([fitted.seed, 1]).integers(2**63))
    given = fitted.structure, fitted.family, data, settings._replace(priors=priors)
    later = fit_by_engine(*given, seed, fitted.summary)
    if later.summary is None:
        raise PriorlyError(f"the update was not kept. {later.diagnostics.computation}")
    method = f"approximate update by {later.diagnostics.method}"
    diagnostics = replace(later.diagnostics, method=method, advice=_APPROXIMATE)
    return replace(later, priors=fitted.priors, defaults=fitted.defaults, diagnostics=diagnostics)
