"""Checks on the terms and families that users write, made before a kernel can act on a mistake."""

import numpy as np

from priorly.errors import PriorlyError
from priorly.models.regression.data import Data
from priorly.models.regression.fit.joint import Joint
from priorly.models.regression.predict.linear_predictor import PredictorDraws
from priorly.numerics.arrays import Matrix

_STEP, _TOLERANCE = 1e-5, 1e-4


def is_built_in(value: object) -> bool:
    return type(value).__module__.startswith("priorly.")


def check_extensions(joint: Joint, data: Data) -> None:
    """At a point near the priors' centre, the density and its gradient agree with their definitions."""
    parameters, family = joint.parameters, joint.family
    own = [x for x in (family, *parameters.structure.random_terms) if not is_built_in(x)]
    if not own:
        return
    position, direction = np.random.default_rng(0).normal(0, 0.1, (2, 1, parameters.dimension))
    if not is_built_in(family):
        _check_likelihood(joint, data, position)
    target = joint.target()
    (value,), (gradient,) = target.gradients(position)
    above, below = target.values(position + np.array([[_STEP], [-_STEP]]) * direction)
    size = np.abs(gradient) @ np.abs(direction[0]) + 1e-6 * abs(value)
    if abs((above - below) / (2 * _STEP) - gradient @ direction[0]) > _TOLERANCE * size:
        names = " or ".join(type(x).__name__ for x in own)
        raise PriorlyError(
            f"the derivatives that the kernel of {names} writes do not match its values"
        )


def _check_likelihood(joint: Joint, data: Data, position: Matrix) -> None:
    parameters, family = joint.parameters, joint.family
    draws = parameters.name(parameters.report(position))
    etas = [
        PredictorDraws(own, draws, 0).marginal(data.rows) for own in parameters.structure.predictors
    ]
    trials = 1.0 if data.trials is None else data.trials[:, None]
    responses = family.distribution(family.stack(etas), family.auxiliary_draws(draws), trials)
    expected = data.row_weights @ responses.log_prob(data.response[:, None])[:, 0]
    (found,) = joint.likelihood.at(parameters.decode(position)) + family.log_constant(data)
    found -= joint.likelihood.weights.sum() * np.log(parameters.unit)
    if not abs(found - expected) <= 1e-6 * (abs(expected) + data.row_weights.sum()):
        raise PriorlyError(
            f"the {family.name} family's kernel and log_constant give a log-likelihood of {found:.6g} "
            f"where its distribution gives {expected:.6g}. A kernel sees the response divided by the "
            "scale's unit, so in_response_units must list each parameter that scales with it"
        )
