"""A row's predictive as a mixture of a few components, in place of one for each draw.

A response depends on the draws only through its row's linear predictor and the family's own
parameter, so a Gauss rule in each stands in for them. A row takes the smallest rule whose
neighbouring components overlap well, and keeps every draw if none does.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from priorly.distributions.base import Distribution, Scalar
from priorly.distributions.mixtures import Averaged
from priorly.distributions.predictive import Piecewise
from priorly.distributions.real import StudentT
from priorly.models.regression.families.base import Family
from priorly.models.regression.predict.gauss_rules import Rules, Sums, gauss_rule, gauss_rules
from priorly.numerics.arrays import Array, Matrix, Vector

# A rule's size, and the widest gap between neighbours that it allows: in the components' own SDs,
# and in the linear predictor under a curved link.
_TIERS = ((3, 0.7, 0.8), (6, 1.1, 1.4), (12, 1.4, 2.0), (24, 1.7, 2.2))
_NORMAL_TIER = (0, 0.35, 0.35)
_NORMAL_RULE = np.sqrt(3) * np.array([1.0, 0.0, -1.0]), np.array([1, 4, 1]) / 6
# The SD of the log of the family's parameter, and the size of the rule that serves up to it.
_AUXILIARY_SIZES = ((0.06, 2), (0.2, 3), (0.6, 5), (np.inf, 8))
_MOST_CORRELATION = 0.6
_LEAST_DRAWS = 100
_SLIGHT_WEIGHT = 0.002


class Condenser:
    """`table` has the draws of every term of the linear predictor, one term on each line."""

    def __init__(self, family: Family, table: Matrix, auxiliary: Array | None) -> None:
        self._family, self._table = family, table
        count = table.shape[1]
        self._draw_weights = np.full(count, 1 / count)
        self._scores = np.zeros(count)
        self._nodes, self._weights = np.zeros(1), np.ones(1)
        self._auxiliary = None if auxiliary is None else auxiliary[:1]
        self._applies = count >= _LEAST_DRAWS
        if auxiliary is not None and (family.has_classes or not (auxiliary > 0).all()):
            self._applies = False
        elif auxiliary is not None and self._applies:
            logs = np.log(auxiliary).reshape(count, -1).T
            self._scores, self._nodes, self._weights, values = self._rule(logs[-1])
            if auxiliary.ndim > 1:
                # The other parameter follows the last in a line, with a rule for what is left of it.
                slope = logs[0] @ self._scores / count
                _, _, weights, rests = self._rule(logs[0] - slope * self._scores)
                others = (slope * self._nodes[:, None] + rests).ravel()
                values = np.column_stack([others, values.repeat(weights.size)])
                self._nodes = self._nodes.repeat(weights.size)
                self._weights = np.outer(self._weights, weights).ravel()
            self._auxiliary = np.exp(values) if len(values) > 1 else auxiliary[:1]

    def _rule(self, logs: Vector) -> tuple[Vector, Vector, Vector, Vector]:
        """The draws' standard scores; and a rule's scores, weights and values."""
        if np.ptp(logs) <= 1e-9:
            return np.zeros(logs.size), np.zeros(1), np.ones(1), logs[:1]
        size = next(size for most, size in _AUXILIARY_SIZES if logs.std() <= most)
        rule = gauss_rule(logs, self._draw_weights, size)
        self._applies &= bool(rule.sound[0])
        nodes = rule.nodes[0]
        return (logs - rule.mean) / rule.sd, nodes, rule.weights[0], rule.mean + rule.sd * nodes

    @functools.cached_property
    def _moments(self) -> Matrix:
        """For each term: its mean, its covariance with the scores, and a root of the terms' own."""
        means, count = self._table.mean(axis=1), self._table.shape[1]
        centred = self._table - means[:, None]
        root: Any = np.linalg.qr(centred.T, mode="r")
        return np.column_stack([means, centred @ self._scores / count, root.T / np.sqrt(count)])

    def normal_rules(self, columns: Any, offset: Vector) -> Rules | None:
        """Rules as if each row's predictor were normal, for a table of slopes and then the intercept.

        That takes no pass over the draws, and serves a row whose spread is too small for skew to show.
        """
        if not self._applies or len(self._table) > self._table.shape[1] // 2:
            return None
        found = columns @ self._moments[:-1]
        found += self._moments[-1]
        sd = np.sqrt(np.einsum("ij,ij->i", found[:, 2:], found[:, 2:]))
        nodes, weights = (np.broadcast_to(part, (sd.size, 3)) for part in _NORMAL_RULE)
        return Rules(nodes, weights, found[:, 0] + offset, sd, found[:, 1] / (sd + 1e-300), 0 * sd)

    def mixtures(
        self,
        sums: Callable[[Array], Sums],
        trials: Vector,
        plain: Callable[[Array], Distribution],
        normal: Rules | None,
        excluded: Array,
    ) -> Distribution:
        """`sums` gives some rows' linear predictors, and `plain` their mixture over every draw.

        The rows under the mask `excluded` always get that.
        """
        left = np.flatnonzero(~excluded)
        pieces: list[tuple[Array, Distribution]] = []
        tiers = _TIERS if normal is None else (_NORMAL_TIER, *_TIERS)
        for size, most_gap, most_step in tiers if self._applies and left.size else ():
            if size == 0 and normal is not None:
                rules = normal
            else:
                rules = gauss_rules(self._table, sums(left), size, self._draw_weights, self._scores)
            good = self._suffices(rules, trials[left], most_gap, most_step)
            if good.any():
                kept = rules if good.all() else Rules(*(part[good] for part in rules))
                pieces.append((left[good], self._mixture(kept, trials[left[good]])))
            if not (left := left[~good]).size:
                break
        if (left := np.append(left, np.flatnonzero(excluded))).size:
            pieces.append((left, plain(left)))
        return Piecewise(trials.size, pieces, plain)

    def _distribution(self, eta: Matrix, auxiliary: Array | None, trials: Vector) -> Scalar:
        return self._family.distribution(eta, auxiliary, trials[:, None])

    def _suffices(self, rules: Rules, trials: Vector, most_gap: float, most_step: float) -> Array:
        sound = rules.sound & (np.abs(rules.slope) < _MOST_CORRELATION)
        eta = rules.mean[:, None] + rules.sd[:, None] * np.where(sound[:, None], rules.nodes, 0.0)
        typical = None if self._auxiliary is None else self._auxiliary[[self._weights.argmax()]]
        distribution = self._distribution(eta, typical, trials)
        # A Student-t distribution may have no SD, and its scale is what sets how narrow its peak is.
        means = distribution.mean()
        sds = (
            np.broadcast_to(distribution.scale, means.shape)
            if isinstance(distribution, StudentT)
            else distribution.std()
        )
        gaps = np.abs(means[:, :-1] - means[:, 1:])
        close = (gaps <= most_gap * (sds[:, 1:] + sds[:, :-1]) / 2) & (sds[:, 1:] < np.inf)
        if self._family.link != "identity":
            close &= eta[:, :-1] - eta[:, 1:] <= most_step
        slight = np.maximum(rules.weights[:, 1:], rules.weights[:, :-1]) < _SLIGHT_WEIGHT
        return sound & (close | slight).all(axis=1)

    def _mixture(self, rules: Rules, trials: Vector) -> Averaged:
        z, weights, auxiliary = rules.nodes, rules.weights, self._auxiliary
        if auxiliary is not None and len(auxiliary) > 1:
            # The linear predictor's mean and variance are each linear in the parameter's score.
            u, slope = self._nodes, rules.slope[:, None]
            tilt = rules.coskewness[:, None] - slope**2 * np.mean(self._scores**3)
            variances = np.maximum(1 - slope**2 + tilt * u, 0.1)
            variances *= (1 - slope**2) / (variances * self._weights).sum(axis=1, keepdims=True)
            z = (slope * u)[:, :, None] + np.sqrt(variances)[:, :, None] * z[:, None, :]
            weights = self._weights[:, None] * weights[:, None, :]
            z, weights = z.reshape(len(z), -1), weights.reshape(len(z), -1)
            auxiliary = np.repeat(auxiliary, rules.nodes.shape[1], axis=0)
        eta = rules.mean[:, None] + rules.sd[:, None] * z
        return Averaged(self._distribution(eta, auxiliary, trials), weights)
