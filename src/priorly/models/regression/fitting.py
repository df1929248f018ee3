"""From a regression's arrays and settings to its fitted state."""

import numbers
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from priorly import distributions as dist
from priorly.distributions.scatter import Scatter, column_moments
from priorly.errors import PriorlyError, unknown
from priorly.inference.approximate import variational
from priorly.inference.mcmc.chains import DEFAULT_DRAWS, Plan
from priorly.inference.results import Diagnostics
from priorly.models.base import check_count
from priorly.models.regression import exact, ladder, point
from priorly.models.regression.expansion import Expander
from priorly.models.regression.families import Family, Scale
from priorly.models.regression.family_table import FAMILIES
from priorly.models.regression.fitted import Fitted, KeptData
from priorly.models.regression.joint import Joint
from priorly.models.regression.parameters import Parameters
from priorly.models.regression.priors import (
    GaussianSummary,
    Priors,
    Spread,
    left_at_default,
    resolve,
)
from priorly.models.regression.problem import Data, Structure
from priorly.numerics.random import generator
from priorly.numerics.threads import single_threaded_blas
from priorly.progress import Progress

METHODS = ("auto", "mle", "map", "laplace", *variational.METHODS, "nuts")
MOST_DRAWS = 1_000_000
_ONLY_EXACT = "{} needs the exact fit: the gaussian family, no groups, and normal priors"


class Settings(NamedTuple):
    """An estimator's arguments that bear on the fit."""

    priors: Any = None
    inference: str = "auto"
    draws: int = DEFAULT_DRAWS
    max_iter: int | None = None
    random_state: Any = None
    forgetting: float = 1.0

    def check(self) -> None:
        if self.inference not in METHODS:
            raise unknown("inference", self.inference, METHODS)
        check_count(self.draws, "draws", 8, MOST_DRAWS)
        if self.max_iter is not None:
            check_count(self.max_iter, "max_iter")
        if not (isinstance(self.forgetting, numbers.Real) and 0 < float(self.forgetting) <= 1):
            raise PriorlyError(f"forgetting must be above 0 and at most 1, not {self.forgetting!r}")
        given = self.given_priors.values() if isinstance(self.given_priors, Mapping) else []
        informed = self.empirical or not all(isinstance(p, dist.PointMass) for p in given)
        if self.inference == "mle" and informed:
            raise PriorlyError("inference='mle' uses no priors but PointMass; use inference='map'")

    def require_plain(self) -> None:
        """For a fit that is not the exact one."""
        if self.empirical or self.forgetting != 1:
            raise PriorlyError(
                _ONLY_EXACT.format("an empirical prior" if self.empirical else "forgetting")
            )

    @property
    def empirical(self) -> bool:
        """Whether the scale of the coefficients' priors is to be learned from the evidence."""
        asked = self.priors.get("coefficients") if isinstance(self.priors, Mapping) else self.priors
        return isinstance(asked, str) and asked == "empirical"

    @property
    def given_priors(self) -> Any:
        if not self.empirical:
            return self.priors
        named = self.priors.items() if isinstance(self.priors, Mapping) else []
        return {name: prior for name, prior in named if name != "coefficients"}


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
    if family.name == "gaussian" and not structure.groupings and plain:
        scatter = scatter or gaussian_statistics(data, settings.forgetting)
        fitted = fit_exactly(structure, scatter, settings, seed)
    if fitted is None:
        settings.require_plain()
        fitted = fit_by_engine(structure, family, data, settings, seed)
    return replace(fitted, data=KeptData.of(data) if settings.forgetting == 1 else None)


def gaussian_statistics(data: Data, forgetting: float) -> Scatter:
    """With `forgetting`, a row's weight is multiplied by it once for each row that follows."""
    weights = data.weights
    if forgetting != 1:
        later = data.shares.sum() - np.cumsum(data.shares)
        weights = forgetting**later * (1 - forgetting**data.shares) / (1 - forgetting)
    return Scatter.of(data.rows.columns, data.response - data.rows.offset, weights)


def fit_exactly(
    structure: Structure, scatter: Scatter, settings: Settings, seed: int
) -> Fitted | None:
    """None if the priors leave no closed form."""
    scales = (
        Scale.of_response(scatter.mean[-1], scatter.sd[-1]),
        Spread.of_scatter(structure, scatter),
    )
    priors = resolve(settings.given_priors, structure, FAMILIES["gaussian"], *scales, [])
    if not exact.has_closed_form(structure, priors):
        return None
    defaults = left_at_default(settings.given_priors, structure, priors)
    return from_scatter(structure, priors, defaults, scatter, settings, seed)


def from_scatter(
    structure: Structure,
    priors: Priors,
    defaults: list[str],
    scatter: Scatter,
    settings: Settings,
    seed: int,
) -> Fitted:
    if settings.inference == "mle":
        draws, verdict, _, errors = exact.least_squares(structure, scatter)
        return Fitted(structure, "gaussian", {}, [], draws, verdict, 1, seed, errors, scatter)
    verdict = Diagnostics(True, "exact")
    if settings.empirical:
        priors = exact.learn_prior_scale(structure, priors, defaults, scatter)
        verdict = Diagnostics(True, "exact, given the prior scale that maximises the evidence")
    posterior = exact.exact_posterior(structure, priors, scatter, settings.draws, seed)
    return Fitted(
        structure, "gaussian", priors, defaults, posterior, verdict, 1, seed, None, scatter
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
        joint = build_joint(
            structure, family, data.merged(), settings.priors, settings.inference, earlier
        )
        return _run_engine(joint, settings, seed, progress)


def _run_engine(joint: Joint, settings: Settings, seed: int, progress: Progress) -> Fitted:
    parameters, family, rng = joint.parameters, joint.family, generator(seed)
    plan = Plan(
        parameters.report, settings.draws, settings.max_iter, len(parameters.free), progress
    )
    expander, summary = Expander(joint), None
    if joint.goal != "posterior":
        answer = point.estimate(expander, plan)
    else:
        answer = ladder.climb(expander, settings.inference, plan, rng)
        plain = not (
            parameters.blocks or parameters.has_bounded_coefficients or family.name == "ordinal"
        )
        if answer.diagnostics.ok and plain:
            summary = GaussianSummary(*ladder.summarise(expander, answer.draws))
    return replace(fitted_from(parameters, answer, settings, seed), summary=summary)


def fitted_from(
    parameters: Parameters, answer: ladder.Answer, settings: Settings, seed: int
) -> Fitted:
    structure, priors = parameters.structure, parameters.priors
    defaults = left_at_default(settings.priors, structure, priors)
    if settings.inference == "mle":
        priors, defaults = {n: p for n, p in priors.items() if isinstance(p, dist.PointMass)}, []
    name = parameters.family.name
    return Fitted(structure, name, priors, defaults, *answer[:3], seed, answer.errors)


def goal_of(parameters: Parameters, method: str) -> str:
    """As `Joint` takes it."""
    if parameters.dimension == 0:
        raise PriorlyError("every parameter is fixed by a PointMass, so there is nothing to fit")
    return method if method in point.METHOD_NAMES else "posterior"


def build_joint(
    structure: Structure,
    family: Family,
    data: Data,
    given: Any,
    method: str,
    earlier: GaussianSummary | None = None,
) -> Joint:
    moments = [column_moments(group.values, data.weights) for group in data.rows.groups]
    scales = (
        family.scale_of(data),
        Spread.of_data(structure, data),
        [Spread(m, sd, sd) for m, sd in moments],
    )
    parameters = Parameters(structure, family, resolve(given, structure, family, *scales), *scales)
    return Joint(parameters, family, data, goal_of(parameters, method), earlier)
