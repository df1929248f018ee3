"""From a regression's arrays and settings to its fitted state."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from priorly import distributions as dist
from priorly.distributions.scatter import Scatter, column_moments
from priorly.errors import PriorlyError, unknown
from priorly.inference.chains import Plan
from priorly.inference.results import Diagnostics, Draws
from priorly.models.base import check_count
from priorly.models.regression import ladder, point
from priorly.models.regression.exact import (
    ExactPosterior,
    exact_posterior,
    has_closed_form,
    least_squares,
)
from priorly.models.regression.families import FAMILIES, Family, Scale
from priorly.models.regression.joint import Joint
from priorly.models.regression.parameters import Parameters
from priorly.models.regression.priors import Priors, Spread, resolve
from priorly.models.regression.problem import Data, Structure
from priorly.numerics.random import generator
from priorly.numerics.threads import single_threaded_blas
from priorly.progress import Progress

METHODS = ("auto", "mle", "map", "laplace", "nuts")
MOST_DRAWS = 1_000_000


class Settings(NamedTuple):
    """An estimator's arguments that bear on the fit."""

    priors: Any
    inference: str
    draws: int
    max_iter: int | None
    random_state: Any

    def check(self) -> None:
        if self.inference not in METHODS:
            raise unknown("inference", self.inference, METHODS)
        check_count(self.draws, "draws", 8, MOST_DRAWS)
        if self.max_iter is not None:
            check_count(self.max_iter, "max_iter")
        given = self.priors.values() if isinstance(self.priors, dict) else []
        if self.inference == "mle" and not all(isinstance(p, dist.PointMass) for p in given):
            raise PriorlyError("inference='mle' uses no priors but PointMass; use inference='map'")


@dataclass(frozen=True, eq=False)
class Fitted:
    """All that a fitted regression knows. `errors` are a point estimate's standard errors."""

    structure: Structure
    family_name: str
    priors: Priors
    posterior: Draws | ExactPosterior
    diagnostics: Diagnostics
    iterations: int
    seed: int
    errors: Draws | None = None

    @property
    def family(self) -> Family:
        return FAMILIES[self.family_name]

    @property
    def draws(self) -> Draws:
        return self.posterior if isinstance(self.posterior, Draws) else self.posterior.draws


def fit_regression(structure: Structure, family: Family, data: Data, settings: Settings) -> Fitted:
    settings.check()
    rng = generator(settings.random_state)
    seed = int(rng.integers(2**63))
    answer = None
    if (
        family.name == "gaussian"
        and not structure.groupings
        and settings.inference in ("auto", "mle")
    ):
        scatter = Scatter.of(data.rows.columns, data.response - data.rows.offset, data.weights)
        scale = Scale.of_response(scatter.mean[-1], scatter.sd[-1])
        priors = resolve(
            settings.priors, structure, family, scale, Spread.of_scatter(structure, scatter), []
        )
        if settings.inference == "auto" and has_closed_form(structure, priors):
            posterior = exact_posterior(structure, priors, scatter, settings.draws, seed)
            return Fitted(
                structure, family.name, priors, posterior, Diagnostics(True, "exact"), 1, seed
            )
        if settings.inference == "mle" and not settings.priors:
            answer = least_squares(structure, scatter)
    if answer is None:
        with single_threaded_blas(), Progress("Fitting") as progress, np.errstate(over="ignore"):
            joint = build_joint(
                structure, family, data.merged(), settings.priors, settings.inference
            )
            parameters = joint.parameters
            priors = parameters.priors
            if parameters.dimension == 0:
                raise PriorlyError(
                    "every parameter is fixed by a PointMass, so there is nothing to fit"
                )
            plan = Plan(
                parameters.report, settings.draws, settings.max_iter, len(parameters.free), progress
            )
            if joint.goal == "posterior":
                answer = ladder.climb(joint, settings.inference, plan, rng)
            else:
                answer = point.estimate(joint, plan)
    if settings.inference == "mle":
        priors = {
            name: prior for name, prior in priors.items() if isinstance(prior, dist.PointMass)
        }
    draws, diagnostics, iterations, errors = answer
    return Fitted(structure, family.name, priors, draws, diagnostics, iterations, seed, errors)


def build_joint(structure: Structure, family: Family, data: Data, given: Any, method: str) -> Joint:
    moments = [column_moments(group.values, data.weights) for group in data.rows.groups]
    scales = (
        family.scale(data),
        Spread.of_data(structure, data),
        [Spread(m, sd, sd) for m, sd in moments],
    )
    parameters = Parameters(structure, family, resolve(given, structure, family, *scales), *scales)
    return Joint(parameters, family, data, method if method in point.METHOD_NAMES else "posterior")
