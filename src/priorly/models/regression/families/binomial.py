"""The Bernoulli and binomial families."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from priorly import distributions as dist
from priorly.distributions import densities
from priorly.distributions.base import Domain, Scalar
from priorly.errors import PriorlyError, listing
from priorly.io.tables.columns import Column, Labels
from priorly.models.population import Moments, Population
from priorly.models.regression.data import Data
from priorly.models.regression.families.base import FAMILY, Family, LogitLink, ResponseScale
from priorly.numerics.arrays import Array, Vector
from priorly.numerics.vector import log

BINARY = Domain("0 or 1", lambda y: (y == 0) | (y == 1))


def binary_codes(values: Array) -> list[int] | None:
    """The two numbers of a column that codes two classes in a usual way."""
    ends = [values.min(), values.max()]
    usual = ends in ([0, 1], [1, 2], [-1, 1]) and np.isin(values, ends).all()
    return [int(end) for end in ends] if usual else None


@FAMILY.implement
def _binomial(
    eta: Vector,
    y: Vector,
    w: Vector,
    auxiliary: Vector,
    gradient: Vector,
    curvature: Vector,
    by_auxiliary: Vector,
) -> float:
    """`y` is the share of hits. One logarithm of a product serves all the rows of weight 1."""
    total, product, heavy = 0.0, 1.0, 0
    for i in range(eta.size):
        linear, curvature[i] = densities.logit_terms(y[i], eta[i])
        product *= 1.0 + curvature[i]
        total += w[i] * linear
        heavy = i + 1 if w[i] != 1.0 else heavy
    for i in range(heavy):
        total -= (w[i] - 1.0) * log(1.0 + curvature[i])
    for i in range(gradient.size):
        first, second = densities.logit_derivatives(y[i], eta[i], curvature[i])
        gradient[i], curvature[i] = w[i] * first, w[i] * second
    return total - math.log(product)


class Bernoulli(LogitLink):
    name, kernel = "bernoulli", _binomial
    binary = True

    def describe_link(self, response: str, classes: Sequence[Any]) -> str:
        return f"log odds of {response} = {classes[1]}"

    def read(self, values: Column, subject: str) -> tuple[Vector, list[Any] | None]:
        if not isinstance(values, Labels):
            if values.dtype != bool and (codes := binary_codes(values)):
                return (values == codes[1]).astype(np.float64), codes
            classes = [False, True] if values.dtype == bool else [0, 1]
            return BINARY.check(values, f"for the bernoulli family, {subject}").copy(), classes
        if len(values.levels) != 2:
            raise PriorlyError(
                f"the bernoulli family needs two classes, but {subject} has "
                f"{len(values.levels)}: {listing(values.levels)}"
            )
        return values.codes.astype(np.float64), values.levels

    def measures(self, data: Data) -> list[Vector]:
        return [data.rows.offset]

    def scale(self, moments: Sequence[Moments], first: Population) -> ResponseScale:
        return ResponseScale(-moments[0].mean, 1.0)

    def distribution(self, eta: Array, auxiliary: Any, trials: Any) -> Scalar:
        return dist.Bernoulli(logit=eta)


class Binomial(Bernoulli):
    name = "binomial"
    binary, takes_trials = False, True

    def describe_link(self, response: str, classes: Sequence[Any]) -> str:
        return Family.describe_link(self, response, classes)

    def for_single_trials(self) -> Family:
        return Bernoulli()

    def kernel_rows(self, data: Data) -> tuple[Vector, Vector]:
        trials = np.ones(1) if data.trials is None else data.trials
        return data.response / np.maximum(trials, 1.0), data.row_weights * trials

    def log_constant(self, data: Data) -> float:
        ways = dist.Binomial(data.trials, 0.5).log_prob(data.response)
        return float(data.row_weights @ (ways + math.log(2) * np.asarray(data.trials)))

    def distribution(self, eta: Array, auxiliary: Any, trials: Any) -> Scalar:
        return dist.Binomial(trials, logit=eta)
