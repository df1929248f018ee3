"""Tempering for naive Bayes, which counts the same evidence many times over."""

from typing import NamedTuple

import numpy as np
from scipy import optimize

from priorly.numerics.arrays import Integers, Matrix, Vector
from priorly.numerics.special import special

MOST_ROWS = 20_000


class HeldOut(NamedTuple):
    """Rows' log-likelihoods by class, each found with the row left out of the model."""

    scores: Matrix
    tokens: Vector
    classes: Integers
    weights: Vector

    def then(self, later: "HeldOut") -> "HeldOut":
        return HeldOut(*(np.concatenate(x)[-MOST_ROWS:] for x in zip(self, later, strict=True)))


def scale(calibration: Vector, tokens: Vector) -> Vector:
    """`calibration` holds a log factor, a power of the length, and then an offset for each class."""
    return np.exp(calibration[0] - calibration[1] * np.log(np.maximum(tokens, 1.0)))


def calibrate(rows: HeldOut, log_prior: Vector, start: Vector) -> tuple[Vector, bool]:
    """The posterior mode under priors centred on no change, and whether it was reached."""
    scores = (rows.scores - rows.scores.max(axis=1, keepdims=True)).T.copy()
    truth = np.arange(log_prior.size)[:, None] == rows.classes
    lengths, total = np.log(np.maximum(rows.tokens, 1.0)), rows.weights.sum()
    precision = np.r_[1.0, 4.0, np.ones(log_prior.size)]

    def loss(x: Vector) -> tuple[float, Vector]:
        tempered = scores * scale(x, rows.tokens)
        logs = special.log_softmax(tempered + (log_prior + x[2:])[:, None], axis=0)
        errors = (np.exp(logs) - truth) * rows.weights
        gradient = (errors * tempered).sum(axis=0)
        slope = (
            np.r_[gradient.sum(), -(gradient * lengths).sum(), errors.sum(axis=1)] + precision * x
        )
        value = precision @ x**2 / 2 - (logs * truth * rows.weights).sum()
        return value / total, slope / total

    limits = [(-20, 5), (-1, 2), *[(-30, 30)] * log_prior.size]
    options = {"ftol": 1e-15, "gtol": 1e-9, "maxiter": 500}
    best = optimize.minimize(loss, start, jac=True, bounds=limits, options=options)
    return best.x, bool(best.status != 1 and np.isfinite(best.fun))
