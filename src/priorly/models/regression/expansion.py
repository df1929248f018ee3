"""The second-order expansion of a regression in its effects and coefficients."""

import math

import numpy as np

from priorly import distributions as dist
from priorly.inference.latent import LatentModel
from priorly.models.regression.density import EXPANSION, Expansion, expand
from priorly.models.regression.joint import Joint
from priorly.models.regression.likelihood import Linearised
from priorly.models.regression.parameters import Number
from priorly.numerics.arrays import Integers, Matrix, Vector
from priorly.numerics.sparse_cholesky import SparseCholesky
from priorly.numerics.vector import LOG_2PI

PINNED_PRECISION = 1e24
# Averaging over more draws than this much arithmetic allows adds little.
_AVERAGING_NANOSECONDS = 1.5e6


class Expander:
    """Works out once where each cross-product of the design goes in the precision matrix."""

    def __init__(self, joint: Joint) -> None:
        self.joint = joint
        self.latest: LatentModel | None = None
        parameters, effects = joint.parameters, joint.likelihood.effects
        size, count = parameters.n_latent, parameters.n_coefficients
        self._pairs = [(a, b) for a in range(len(effects)) for b in range(a + 1)]
        distinct, self._members = [], []
        for a, b in self._pairs:
            keys = np.maximum(effects[a], effects[b]) * np.int64(size) + np.minimum(
                effects[a], effects[b]
            )
            found = _number(keys if a != b else effects[a].astype(np.int64), a == b, size)
            distinct.append(found[0])
            self._members.append(found[1])
        block_keys = [
            (first + i) * size + first + j
            for block in parameters.blocks
            for first in [np.arange(block.start, block.effects.stop, block.size)]
            for i in range(block.size)
            for j in range(i + 1)
        ]
        nothing = [np.empty(0, np.int64)]
        self.pattern = SparseCholesky(
            size, *np.divmod(np.concatenate(nothing + distinct + block_keys), size), count
        )
        self._places = [self.pattern.locate(*np.divmod(keys, size)) for keys in distinct]
        self._block_places = self.pattern.locate(
            *np.divmod(np.concatenate(nothing + block_keys), size)
        )
        coefficients = np.arange(parameters.n_effects, size)
        self._lower = np.tril_indices(count)
        self._gram_places = self.pattern.locate(*(coefficients[index] for index in self._lower))
        self._diagonal_places = self.pattern.locate(coefficients, coefficients)
        self._cross_places = self.pattern.locate(
            coefficients[:, None], np.arange(parameters.n_effects)
        )
        self._coefficients = parameters.numbers[:count]
        self.normal_priors = joint.goal == "mle" or all(
            isinstance(number.prior, dist.Normal) for number in self._coefficients
        )
        self.exact = joint.family.name == "gaussian" and self.normal_priors

    def over(self, positions: Matrix) -> LatentModel:
        """Averaged over as many of the positions as is cheap."""
        most = max(_AVERAGING_NANOSECONDS / self.joint.likelihood.cost, 16)
        most = 1 if self.exact else most
        chosen = np.linspace(0, len(positions) - 1, min(int(most), len(positions))).astype(int)
        return self.at(self.joint.parameters.decode(positions[chosen], hypers_only=True))

    def at(self, values: Matrix, pinned: Vector | None = None) -> LatentModel:
        """Averaged over rows of values. `pinned` holds the coefficients where it says."""
        joint, likelihood = self.joint, self.joint.likelihood
        rows = likelihood.linearise(values)
        constant = joint.constant
        data_constant = float(rows.eta @ (0.5 * rows.weights * rows.eta - rows.pulls))
        extra_at = power = log_extra_slope = 0.0
        if joint.family.extra:
            extra_at = math.exp(np.log(values[:, -1]).mean())
            power = -2.0 if joint.family.has_units else self._curvature_power(values[:1])
        if self.exact:
            total = float(likelihood.weights.sum())
            residuals = (likelihood.response - likelihood.offset) / extra_at
            # Raised by what rounding blurs, so that a perfect fit still leaves sigma above zero.
            data_constant = (
                -0.5 * (1 + 1e-13) * float(likelihood.weights @ residuals**2) - 1e-26 * total
            )
            log_extra_slope = -total
            constant -= total * (math.log(extra_at) + 0.5 * LOG_2PI)
        places, entries, prior_constant = self._prior(values, pinned)
        fields = (joint.parameters.n_coefficients, self._cross_products(rows), data_constant)
        scaling = (extra_at, power, log_extra_slope, constant + prior_constant)
        prior = joint.target(with_data=False)

        def context() -> Integers:
            priors = places, entries, self._block_places
            return EXPANSION.pack(
                Expansion(expand.address, prior.context(), *fields, *scaling, *priors)
            )

        self.latest = LatentModel(joint.target(), context, self.pattern, self.exact)
        return self.latest

    def _curvature_power(self, values: Matrix) -> float:
        """How the likelihood's curvature grows with the family's own parameter."""
        moved = values * np.append(np.ones(values.shape[1] - 1), 1.1)
        before, after = (self.joint.likelihood.linearise(v).weights.sum() for v in (values, moved))
        return math.log(after / before) / math.log(1.1) if before > 0 and after > 0 else 0.0

    def _cross_products(self, rows: Linearised) -> Vector:
        """The likelihood's part of Q, in the pattern's order, and then of b."""
        likelihood, length = self.joint.likelihood, self.pattern.length
        n_effects, slopes = likelihood.n_effects, likelihood.slopes

        def times(slot: int, values: Vector) -> Vector:
            return values * slopes[slot] if slot < len(slopes) else values

        system = np.zeros(length + self.pattern.size)
        gram, system[length + n_effects :] = likelihood.columns.cross_products(
            rows.weights, rows.pulls
        )
        system[self._gram_places] = gram[self._lower]
        for (a, b), members, places in zip(self._pairs, self._members, self._places, strict=True):
            system[places] += np.bincount(members, times(a, times(b, rows.weights)), places.size)
        for slot, effects in enumerate(likelihood.effects):
            members, weights = effects.astype(np.intp), times(slot, rows.weights)
            system[length : length + n_effects] += np.bincount(
                members, times(slot, rows.pulls), n_effects
            )
            for places, line in zip(self._cross_places, likelihood.columns.lines, strict=True):
                system[places] += np.bincount(members, weights * line, n_effects)
        return system

    def _prior(self, values: Matrix, pinned: Vector | None) -> tuple[Integers, Vector, float]:
        """The places and values of what the coefficients' priors add to Q and b, and to c."""
        parameters = self.joint.parameters
        linear = self.pattern.length + np.arange(parameters.n_effects, parameters.n_latent)
        places = np.append(self._diagonal_places, linear)
        if pinned is not None:
            return places, PINNED_PRECISION * np.append(np.ones(pinned.size), pinned), 0.0
        if self.joint.goal == "mle" or not linear.size:
            return places[:0], np.empty(0), 0.0
        shear = parameters.shear
        points = values[:, parameters.n_effects : parameters.n_latent].T.copy()
        points[0] += shear @ points[: shear.size]
        laws = [
            _as_normal(number, at) for number, at in zip(self._coefficients, points, strict=True)
        ]
        means, precisions = np.array(laws).T
        scales = np.array([number.scale for number in self._coefficients])
        constant = 0.5 * (np.log(precisions / scales**2) - LOG_2PI - precisions * means**2).sum()
        entries = np.append(precisions, precisions * means)
        if shear.size:
            first = np.eye(1, shear.size)[0]
            added = precisions[0] * (
                np.outer(first + shear, first + shear) - np.outer(first, first)
            )
            places = np.concatenate([places, self._gram_places, linear])
            entries = np.concatenate(
                [entries, added[self._lower], precisions[0] * means[0] * shear]
            )
        return places, entries, float(constant)


def _number(keys: Integers, on_diagonal: bool, size: int) -> tuple[Integers, Integers]:
    """The distinct places, as row * size + column, and which of them each key is."""
    if not on_diagonal:
        return np.unique(keys, return_inverse=True)
    low = keys.min()
    return np.arange(low, keys.max() + 1) * (size + 1), keys - low


def _as_normal(number: Number, points: Vector) -> tuple[float, float]:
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
            reach = np.maximum(np.abs(number.location + number.scale * points - mean), 10 * step)
            pulls = prior.log_prob(mean + reach - step) - prior.log_prob(mean + reach + step)
            precision = (pulls * reach).sum() / (2 * step * (reach**2).sum())
    return (mean - number.location) / number.scale, precision * number.scale**2
