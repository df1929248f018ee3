"""The second-order expansion of a regression in its effects and coefficients."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from priorly import distributions as dist
from priorly.inference.latent import LatentModel
from priorly.models.regression.fit.assembler import Assembler
from priorly.models.regression.fit.density import EXPANSION, Expansion, expand
from priorly.models.regression.fit.joint import Joint
from priorly.models.regression.fit.likelihood import Quadratic
from priorly.models.regression.terms.base import ScaledParameter
from priorly.numerics.arrays import Integers, Matrix, Vector
from priorly.numerics.vector import LOG_2PI

PINNED_PRECISION = 1e24
# Averaging over more draws than this much arithmetic allows adds little.
_AVERAGING_NANOSECONDS = 1.5e6
_AUXILIARY_STEP = 0.01


class Expander:
    """Expands one model, again and again. `latest` is its last expansion."""

    def __init__(self, joint: Joint) -> None:
        self.joint = joint
        self.latest: LatentModel | None = None
        self.latest_terms: dict[str, Any] = {}
        self._assembler = Assembler(joint)
        self.pattern = self._assembler.pattern
        self._coefficients = joint.parameters.numbers[: joint.parameters.n_coefficients]
        self.normal_priors = (
            joint.goal == "mle"
            or bool(joint.earlier.size)
            or all(isinstance(number.prior, dist.Normal) for number in self._coefficients)
        )
        self.exact = joint.family.conditionally_gaussian and self.normal_priors

    def over(self, positions: Matrix) -> LatentModel:
        """Averaged over as many of the positions as is cheap."""
        most = 1 if self.exact else max(_AVERAGING_NANOSECONDS / self.joint.likelihood.cost, 16)
        chosen = np.linspace(0, len(positions) - 1, min(int(most), len(positions))).astype(int)
        return self.at(self.joint.parameters.decode(positions[chosen], hypers_only=True))

    def at(self, values: Matrix, pinned: Vector | None = None) -> LatentModel:
        """Averaged over rows of values. `pinned` holds the coefficients where it says."""
        joint = self.joint
        rows = joint.likelihood.expand(values)
        terms = self._exact_terms(values[0, -1]) if self.exact else self._near_terms(values, rows)
        places, entries, prior_constant = self._prior(values, pinned)
        terms["constant"] += joint.constant + prior_constant
        terms["data"] = np.append(self._assembler.system(rows), terms.pop("data_constant"))
        terms |= {
            "prior_places": places,
            "prior_values": entries,
            "first_hyper": len(self._coefficients),
        }
        self.latest_terms = terms | {"term_places": self._assembler.term_places}
        self.latest = LatentModel(
            joint.target(), self.context_of(self.latest_terms), self.pattern, self.exact
        )
        return self.latest

    def context_of(self, terms: dict[str, Any]) -> Callable[[], Integers]:
        prior = self.joint.target(with_data=False)
        return lambda: EXPANSION.pack(Expansion(expand.address, prior.context(), **terms))

    def _exact_terms(self, sigma: float) -> dict[str, Any]:
        likelihood = self.joint.likelihood
        count = float(likelihood.weights.sum())
        squares = float(
            likelihood.weights @ (likelihood.response - likelihood.designs[0].offset) ** 2
        )
        return {
            # Raised by what rounding blurs, so that a perfect fit still leaves sigma above zero.
            "data_constant": -0.5 * ((1 + 1e-13) * squares + 1e-26 * count) / sigma**2,
            "log_auxiliaries": np.array([math.log(sigma)]),
            "power": -2.0,
            "auxiliary_gradients": np.empty((1, 0)),
            "auxiliary_slopes": np.array([-count]),
            "constant": -count * (math.log(sigma) + 0.5 * LOG_2PI),
        }

    def _near_terms(self, values: Matrix, rows: Quadratic) -> dict[str, Any]:
        """The family's own parameters scale the curvature and shift the pulls, to first order."""
        likelihood = self.joint.likelihood
        first = values.shape[1] - likelihood.n_auxiliaries
        power, gradients, slopes = 0.0, np.empty((likelihood.n_auxiliaries, self.pattern.size)), []
        for k in range(likelihood.n_auxiliaries):
            moved = values.copy()
            moved[:, first + k] *= math.exp(_AUXILIARY_STEP)
            other = likelihood.expand(moved)
            before, after = rows.curvature.diagonal.sum(), other.curvature.diagonal.sum()
            if (
                k == likelihood.n_auxiliaries - 1
                and before > 0
                and self.joint.family.scales_curvature
            ):
                power = math.log(after / before) / _AUXILIARY_STEP
            change = (
                other.gradient * math.exp(-power * _AUXILIARY_STEP) - rows.gradient
            ) / _AUXILIARY_STEP
            gradients[k] = self._assembler.transposed_times(change)
            slopes.append(-np.vdot(change, rows.eta))
        return {
            "data_constant": -0.5 * float(np.vdot(rows.eta, rows.gradient_at_zero + rows.gradient)),
            "log_auxiliaries": np.log(values[:, first:]).mean(axis=0),
            "power": power,
            "auxiliary_gradients": gradients,
            "auxiliary_slopes": np.array(slopes, float),
            "constant": 0.0,
        }

    def _prior(self, values: Matrix, pinned: Vector | None) -> tuple[Integers, Vector, float]:
        """The places and values of what the coefficients' priors add to Q and b, and to c."""
        parameters, assembler = self.joint.parameters, self._assembler
        linear = self.pattern.length + np.arange(parameters.n_effects, parameters.n_latent)
        places = np.append(assembler.diagonal_places, linear)
        if pinned is not None:
            return places, PINNED_PRECISION * np.append(np.ones(pinned.size), pinned), 0.0
        if self.joint.earlier.size:
            square = self.joint.earlier.T @ self.joint.earlier
            entries = np.append(square[assembler.lower], square[-1, :-1])
            return np.append(assembler.gram_places, linear), entries, -0.5 * square[-1, -1]
        if self.joint.goal == "mle" or not linear.size:
            return places[:0], np.empty(0), 0.0
        (shear, widths), points = (
            parameters.shear,
            values[:, parameters.n_effects : parameters.n_latent].T,
        )
        if widths.any():
            # Each row of this gives the number that one prior is on.
            subjects = np.eye(linear.size)
            for first in np.flatnonzero(widths):
                own = slice(first, first + widths[first])
                subjects[first, own] += shear[own]
            points = subjects @ points
        distributions = [
            _as_normal(number, at) for number, at in zip(self._coefficients, points, strict=True)
        ]
        means, precisions = np.array(distributions).T
        scales = np.array([number.scale for number in self._coefficients])
        constant = 0.5 * (np.log(precisions / scales**2) - LOG_2PI - precisions * means**2).sum()
        entries = np.append(precisions, precisions * means)
        if widths.any():
            places = np.append(assembler.gram_places, linear)
            matrix = subjects.T * precisions @ subjects
            entries = np.append(matrix[assembler.lower], precisions * means @ subjects)
        return places, entries, float(constant)


def _as_normal(number: ScaledParameter, points: Vector) -> tuple[float, float]:
    """The mean and precision, for the scaled value, of a normal that acts as the prior does there."""
    prior = number.prior
    if isinstance(prior, dist.Normal):
        mean, precision = prior.mean(), prior.sd**-2
    else:
        low, mean, high = prior.quantile([0.16, 0.5, 0.84])
        precision = (2 / (high - low)) ** 2
        if np.isinf(prior.support).all():
            # A heavy tail pulls less the further out the value lies.
            step = 0.01 * (high - low)
            distance = np.maximum(np.abs(number.location + number.scale * points - mean), 10 * step)
            gradients = prior.log_prob(mean + distance - step) - prior.log_prob(
                mean + distance + step
            )
            precision = (gradients * distance).sum() / (2 * step * (distance**2).sum())
    return (mean - number.location) / number.scale, precision * number.scale**2
