"""A fitted regression after more rows, without the old ones."""

from dataclasses import replace

import numpy as np

from priorly import distributions as dist
from priorly.errors import PriorlyError
from priorly.inference.results import Draws
from priorly.models.regression.fitted import Fitted, GaussianSummary
from priorly.models.regression.fitting import (
    Settings,
    fit_regression,
    from_scatter,
    gaussian_statistics,
)
from priorly.models.regression.problem import Data, Structure

_APPROXIMATE = (
    "Approximate: the earlier rows entered through a Gaussian summary of their posterior."
)


def check_updatable(fitted: Fitted) -> None:
    if fitted.scatter is not None or fitted.summary is not None:
        return
    if fitted.structure.groupings:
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
        raise PriorlyError("inference has been changed since the first fit; call fit instead")
    earlier = fitted.scatter.discounted(settings.forgetting ** data.shares.sum())
    scatter = earlier + gaussian_statistics(data, settings.forgetting)
    return from_scatter(
        fitted.structure, fitted.priors, fitted.defaults, scatter, settings, fitted.seed
    )


def _from_summary(fitted: Fitted, data: Data, settings: Settings) -> Fitted:
    """In the summary's own coordinates the prior is standard normal: one more plain regression."""
    assert fitted.summary is not None
    (mean, root), structure, extra = fitted.summary, fitted.structure, fitted.family.extra
    both = np.column_stack([mean, root])
    products = (
        data.rows.columns @ both[structure.has_intercept :] + both[0] * structure.has_intercept
    )
    rows = data.rows._replace(columns=products[:, 1:], offset=data.rows.offset + products[:, 0])
    names = [f"z{at}" for at in range(root.shape[1])]
    priors: dict[str, dist.Distribution] = dict.fromkeys(names, dist.Normal(0.0, 1.0))
    if extra and isinstance(fitted.priors[extra], dist.PointMass):
        priors[extra] = fitted.priors[extra]
    elif extra:
        logs = np.log(fitted.draws[extra])
        priors[extra] = dist.LogNormal(logs.mean(), logs.std())
    # A stream of updates must not reuse one seed, or their Monte Carlo errors would add in step.
    settings = settings._replace(priors=priors, random_state=fitted.seed)
    inner = fit_regression(
        Structure(names, False), fitted.family, data._replace(rows=rows), settings
    )
    if inner.summary is None:
        raise PriorlyError(f"the update was not kept. {inner.diagnostics}")
    coefficients = mean[:, None] + root @ np.array([inner.draws[name] for name in names])
    arrays = dict(zip(structure.coefficients, coefficients, strict=True))
    arrays |= {extra: inner.draws[extra]} if extra else {}
    method = f"approximate update by {inner.diagnostics.method}"
    return replace(
        fitted,
        posterior=Draws(arrays, inner.draws.chains),
        diagnostics=replace(inner.diagnostics, method=method, advice=_APPROXIMATE),
        iterations=inner.iterations,
        seed=inner.seed,
        summary=GaussianSummary(mean + root @ inner.summary.mean, root @ inner.summary.root),
        data=None,
    )
