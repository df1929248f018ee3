"""From a regression's arrays and settings to its fitted state."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from priorly import distributions as dist
from priorly.distributions.scatter import Scatter
from priorly.errors import PriorlyError
from priorly.inference.mcmc.chains import Plan
from priorly.inference.methods import POINT_METHODS, infer
from priorly.inference.results import Diagnostics
from priorly.models.regression.data import Data
from priorly.models.regression.families.base import Family, ResponseScale
from priorly.models.regression.fit import exact
from priorly.models.regression.fit.answer import Answer
from priorly.models.regression.fit.engines import RegressionEngines, gaussian_summary
from priorly.models.regression.fit.expansion import Expander
from priorly.models.regression.fit.extensions import check_extensions
from priorly.models.regression.fit.fitted import Fitted, KeptData
from priorly.models.regression.fit.joint import Goal, Joint
from priorly.models.regression.fit.parameters import Parameters
from priorly.models.regression.fit.settings import Settings
from priorly.models.regression.priors import (
    GaussianSummary,
    Scales,
    left_at_default,
    resolve_priors,
)
from priorly.models.regression.structure import Structure
from priorly.models.regression.terms.base import Priors
from priorly.numerics.random import generator
from priorly.numerics.threads import single_threaded_blas
from priorly.progress import Progress


def fit_regression(
    structure: Structure,
    family: Family,
    data: Data,
    settings: Settings,
    scatter: Scatter | None = None,
) -> Fitted:
    """`scatter` is the data's, if it is known already."""
    settings.check()
    seed = int(generator(settings.random_state).integers(2**63))
    fitted = None
    plain = settings.inference == "auto" or (settings.inference == "mle" and not settings.priors)
    if family.conditionally_gaussian and not structure.random_terms and plain:
        scatter = scatter or gaussian_statistics(data, settings.forgetting)
        fitted = fit_exactly(structure, family, scatter, settings, seed)
    if fitted is None:
        settings.require_plain()
        fitted = fit_by_engine(structure, family, data, settings, seed)
    return replace(fitted, data=KeptData.of(data) if settings.forgetting == 1 else None)


def gaussian_statistics(data: Data, forgetting: float) -> Scatter:
    """The scatter of the columns and the response. Each later row multiplies a weight by
    `forgetting`.
    """
    weights = data.weights
    if forgetting != 1:
        later = data.row_weights.sum() - np.cumsum(data.row_weights)
        weights = forgetting**later * (1 - forgetting**data.row_weights) / (1 - forgetting)
    return Scatter.of(data.rows.columns, data.response - data.rows.offset, weights)


def fit_exactly(
    structure: Structure, family: Family, scatter: Scatter, settings: Settings, seed: int
) -> Fitted | None:
    """The closed-form posterior of a Gaussian linear model; None if the priors leave none."""
    response = ResponseScale.of_response(scatter.mean[-1], scatter.sd[-1])
    scales = Scales.of_scatters(structure, response, [scatter])
    priors = resolve_priors(settings.given_priors, structure, family, scales)
    if not exact.has_closed_form(structure, priors):
        return None
    defaults = left_at_default(settings.given_priors, structure, priors)
    return from_scatter(structure, family, priors, defaults, scatter, settings, seed)


def from_scatter(
    structure: Structure,
    family: Family,
    priors: Priors,
    defaults: list[str],
    scatter: Scatter,
    settings: Settings,
    seed: int,
) -> Fitted:
    """The exact fit, under priors that are already resolved."""
    if settings.inference == "mle":
        fitted = fitted_from(
            structure, family, {}, exact.least_squares(structure, scatter), settings, seed
        )
        return replace(fitted, scatter=scatter)
    method = "exact"
    if settings.empirical:
        priors = exact.learn_prior_scale(structure, priors, defaults, scatter)
        method = "exact, given the prior scale that maximises the evidence"
    posterior = exact.exact_posterior(structure, priors, scatter, settings.draws, seed)
    verdict = Diagnostics(True, method)
    return Fitted(
        structure, family.name, priors, defaults, posterior, verdict, 1, seed, scatter=scatter
    )


def fit_by_engine(
    structure: Structure,
    family: Family,
    data: Data,
    settings: Settings,
    seed: int,
    earlier: GaussianSummary | None = None,
) -> Fitted:
    with single_threaded_blas(), Progress("Fitting") as progress, np.errstate(all="ignore"):
        merged = data.merged()
        joint = build_joint(structure, family, merged, settings.priors, settings.inference, earlier)
        check_extensions(joint, merged)
        return _run_engine(joint, settings, seed, progress)


def _run_engine(joint: Joint, settings: Settings, seed: int, progress: Progress) -> Fitted:
    parameters, expander = joint.parameters, Expander(joint)
    plan = Plan(
        parameters.report, settings.draws, settings.max_iter, len(parameters.free), progress
    )
    engines = RegressionEngines(expander, settings.inference, plan, generator(seed))
    answer = infer(engines, settings.inference, capped=bool(settings.max_iter))
    fitted = fitted_from(
        parameters.structure, joint.family, parameters.priors, answer, settings, seed
    )
    if can_summarise(parameters, answer):
        return replace(fitted, summary=gaussian_summary(expander, answer.draws))
    return fitted


def can_summarise(parameters: Parameters, answer: Answer) -> bool:
    """Whether a Gaussian summary of the coefficients is a sound start for an update."""
    plain = not (parameters.layouts or parameters.has_bounded_coefficients)
    return plain and parameters.family.updatable and answer.errors is None and answer.diagnostics.ok


def fitted_from(
    structure: Structure,
    family: Family,
    priors: Priors,
    answer: Answer,
    settings: Settings,
    seed: int,
) -> Fitted:
    if settings.inference == "mle":
        priors, defaults = {n: p for n, p in priors.items() if isinstance(p, dist.PointMass)}, []
    else:
        defaults = left_at_default(settings.priors, structure, priors)
    return Fitted(
        structure,
        family.name,
        priors,
        defaults,
        posterior=answer.draws,
        diagnostics=answer.diagnostics,
        iterations=answer.iterations,
        seed=seed,
        errors=answer.errors,
    )


def goal_of(parameters: Parameters, method: str) -> Goal:
    if parameters.dimension == 0:
        raise PriorlyError("every parameter is fixed by a PointMass, so there is nothing to fit")
    return cast(Goal, method) if method in POINT_METHODS else "posterior"


def build_joint(
    structure: Structure,
    family: Family,
    data: Data,
    given: Any,
    method: str,
    earlier: GaussianSummary | None = None,
) -> Joint:
    scales = Scales.of_data(structure, family, data)
    priors = resolve_priors(given, structure, family, scales)
    parameters = Parameters(structure, family, priors, scales)
    return Joint(parameters, data, goal_of(parameters, method), earlier)
