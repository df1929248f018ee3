"""Predictive checks and calibration of a regression on some data."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from priorly.models.regression.data import Data
from priorly.models.regression.fit.fitted import Fitted
from priorly.models.regression.predict.predictions import (
    ClassPredictions,
    draw_predictions,
    predictions_of,
)
from priorly.models.regression.priors import draw_priors
from priorly.numerics.random import generator
from priorly.report.checks import Calibration, PredictiveCheck

_SIMULATIONS = 500


def predictive_check(
    source: Literal["prior", "posterior"], fitted: Fitted, data: Data, name: str, random_state: Any
) -> PredictiveCheck:
    """The responses, called `name`, beside data sets simulated from the priors or from the fit."""
    rng = generator(fitted.seed if random_state is None else random_state)
    predictions = predictions_of(fitted)
    if source == "prior":
        fitted.require_posterior("a prior check")
        draws = draw_priors(fitted.structure, fitted.priors, _SIMULATIONS, rng)
        predictions = draw_predictions(replace(fitted, posterior=draws))
    simulated = predictions.predictive(data.rows, data.trials).sample(_SIMULATIONS, rng)
    return PredictiveCheck(source, name, data.response, simulated, fitted.family.discrete)


def check_calibration(fitted: Fitted, data: Data) -> Calibration:
    """The coverage of predictive intervals, or for classes the reliability of their probabilities."""
    predictions = predictions_of(fitted)
    if isinstance(predictions, ClassPredictions):
        probabilities = predictions.probabilities(data.rows)
        seen = data.response[:, None] == np.arange(probabilities.shape[1])
        return Calibration.of_probabilities(probabilities.ravel(), seen.ravel().astype(float))
    predictive = predictions.predictive(data.rows, data.trials)
    if fitted.family.binary:
        return Calibration.of_probabilities(predictive.mean(), data.response)
    return Calibration.of_intervals(predictive, data.response)
