"""Predictions from a fitted regression, with every unknown integrated out."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from priorly import distributions as dist
from priorly.distributions.base import Distribution, Scalar
from priorly.distributions.mixtures import Averaged
from priorly.distributions.predictive import Piecewise, Predictive
from priorly.inference.linear import LinearPosterior
from priorly.models.regression.condensing import Condenser
from priorly.models.regression.exact import ExactPosterior
from priorly.models.regression.fitted import Fitted
from priorly.models.regression.gauss import Sums, gauss_rule
from priorly.models.regression.problem import Grouping, Rows
from priorly.numerics.arrays import Array, Matrix, Vector, floats
from priorly.numerics.special import special
from priorly.numerics.threads import slices

# A point estimate is repeated this often where new groups' effects must be integrated out.
_POINT_REPEATS = 500
# The SD of log sigma, and the size of a Gauss rule that then stands in for its grid.
_SIGMA_SIZES = ((0.004, 3), (0.02, 5), (0.06, 9))
_CONDENSED_WIDTH = 12
_MOST_LOG_COUNT = 30.0


class ExactPredictor:
    def __init__(self, posterior: ExactPosterior) -> None:
        self._posterior = posterior

    @functools.cached_property
    def _condensed(self) -> LinearPosterior:
        linear = self._posterior.linear
        logs = np.log(linear.sigmas)
        spread = np.sqrt(linear.weights @ (logs - linear.weights @ logs) ** 2)
        size = next((size for most, size in _SIGMA_SIZES if spread <= most), logs.size)
        if size >= logs.size or not (rule := gauss_rule(logs, linear.weights, size)).sound[0]:
            return linear
        sigmas = np.exp(rule.mean + rule.sd * rule.nodes[0])
        return dataclasses.replace(linear, sigmas=sigmas, weights=rule.weights[0])

    def _mixture(self, linear: LinearPosterior, rows: Rows) -> Averaged:
        means, variances = linear.project(self._posterior.design(rows.columns))
        noisy = dist.Normal(means + rows.offset[:, None], np.sqrt(variances + linear.sigmas**2))
        return Averaged(noisy, linear.weights)

    def factors(self, rows: Rows) -> tuple[Matrix, float]:
        """A square root of the covariance of the rows' means, and the noise variance."""
        linear = self._posterior.linear
        squares = linear.sigmas**2
        left = (squares / (linear.gains[:, None] ** 2 + squares)) @ linear.weights
        factors = self._posterior.design(rows.columns) * linear.prior_sd
        factors += ((factors @ linear.directions.T) * (np.sqrt(left) - 1)) @ linear.directions
        return factors, float(squares @ linear.weights)

    def mean(self, rows: Rows, trials: Vector | None = None) -> Vector:
        coefficients, origin = self._posterior.linear.mean(), self._posterior.origin
        if origin is None:
            return rows.columns @ coefficients + rows.offset
        return (
            rows.columns @ coefficients[1:]
            + (coefficients[0] - origin @ coefficients[1:])
            + rows.offset
        )

    def predictive(self, rows: Rows, trials: Vector | None = None) -> Predictive:
        design, linear = self._posterior.design, self._posterior.linear

        def block(part: slice) -> Distribution:
            some = rows.take(part)
            mixture = self._mixture(self._condensed, some)
            if self._condensed is linear:
                return mixture
            whole = [(np.arange(some.offset.size), mixture)]
            return Piecewise(
                some.offset.size, whole, lambda far: self._mixture(linear, some.take(far))
            )

        def draw(rng: np.random.Generator, count: int) -> Matrix:
            coefficients, sigmas = linear.draw(count, rng)
            out = sigmas[:, None] * rng.standard_normal((count, rows.offset.size)) + rows.offset
            for part in slices(rows.offset.size, 4096):
                out[:, part] += coefficients @ design(rows.columns[part]).T
            return out

        width = self._condensed.sigmas.size + rows.columns.shape[1] // 2
        return Predictive(rows.offset.size, width, block, draw)


class DrawPredictor:
    def __init__(self, fitted: Fitted) -> None:
        self._fitted, self._family, structure = fitted, fitted.family, fitted.structure
        self.n_draws = len(next(iter(fitted.draws.values())))
        if self.n_draws == 1 and structure.groupings:
            self.n_draws = _POINT_REPEATS
        self._intercept = self._draws("Intercept") if structure.has_intercept else 0.0
        self._slopes = np.array([self._draws(name) for name in structure.columns]).reshape(
            -1, self.n_draws
        )
        self._extra = self._family.extra_draws(
            {name: self._draws(name) for name in self._family.extras}
        )

    def _draws(self, name: str) -> Array:
        values = self._fitted.draws[name]
        return np.broadcast_to(values, (self.n_draws, *values.shape[1:]))

    @functools.cached_property
    def _roots(self) -> list[Array]:
        """For each grouping, a square root of its covariance in each draw."""
        return [self._root(grouping) for grouping in self._fitted.structure.groupings]

    def _root(self, grouping: Grouping) -> Array:
        values, vectors = np.linalg.eigh(grouping.correlations(self._fitted.draws))
        sds = np.column_stack([self._draws(name) for name in grouping.sd_names])
        return sds[:, :, None] * vectors * np.sqrt(np.maximum(values, 0.0))[:, None, :]

    @functools.cached_property
    def _new_effects(self) -> list[Matrix]:
        """One new level's effects (n_columns, n_draws), the same for every call and label.

        They come from evenly spaced normal scores, which cuts the Monte Carlo error.
        """
        rng = np.random.default_rng(self._fitted.seed)
        scores = special.ndtri((np.arange(self.n_draws) + 0.5) / self.n_draws)
        scores /= scores.std() or 1.0
        noises = (rng.permuted(np.tile(scores, (root.shape[1], 1)), axis=1) for root in self._roots)
        return [
            np.einsum("sij,js->is", r, noise) for r, noise in zip(self._roots, noises, strict=True)
        ]

    def _known_part(self, rows: Rows, draws: Any = slice(None)) -> Matrix:
        """The linear predictor (n_rows, n_draws), with nothing for levels that the fit has not seen."""
        eta = rows.columns @ self._slopes[:, draws] + rows.offset[:, None]
        eta += np.broadcast_to(self._intercept, self.n_draws)[draws]
        for start, count, codes, values in self._effect_lines(rows):
            known = codes < count
            effects = self._table[start + np.where(known, codes, 0)][:, draws]
            effects *= (values * known)[:, None]
            eta += effects
        return eta

    def _effect_lines(self, rows: Rows) -> Iterator[tuple[int, int, Array, Vector]]:
        """For each group effect: its first line in the table, its levels, and the rows' part in it."""
        start = len(self._slopes) + 1
        for grouping, group in zip(self._fitted.structure.groupings, rows.groups, strict=True):
            for values in group.values.T:
                yield start, len(grouping.levels), group.codes, values
                start += len(grouping.levels) + 1

    def linear_predictor(self, rows: Rows) -> Matrix:
        eta = self._known_part(rows)
        for at, (grouping, group) in enumerate(
            zip(self._fitted.structure.groupings, rows.groups, strict=True)
        ):
            new = group.codes >= len(grouping.levels)
            if new.any():
                eta[new] += group.values[new] @ self._new_effects[at]
        return eta

    def draw_linear_predictor(self, rows: Rows, chosen: Array, rng: np.random.Generator) -> Matrix:
        """Under the `chosen` draws, with fresh effects for each level that the fit has not seen."""
        count, size = rows.offset.size, chosen.size
        eta = np.empty((count, size))
        for part in slices(count, 2**20 // max(self.n_draws, size)):
            eta[part] = self._known_part(rows.take(part), chosen)
        for at, (grouping, group) in enumerate(
            zip(self._fitted.structure.groupings, rows.groups, strict=True)
        ):
            new = np.flatnonzero(group.codes >= len(grouping.levels))
            if new.size:
                levels = group.codes[new] - len(grouping.levels)
                noise = rng.standard_normal((levels.max() + 1, size, len(grouping.columns)))
                effects = np.einsum("sij,lsj->lsi", self._roots[at][chosen], noise)
                eta[new] += np.einsum("rsi,ri->rs", effects[levels], group.values[new])
        return eta

    def laws(self, rows: Rows, trials: Vector | None = None) -> Scalar:
        """The response's distribution in each row under each draw, (n_rows, n_draws)."""
        tries = 1.0 if trials is None else trials[:, None]
        return self._family.distribution(self.linear_predictor(rows), self._extra, tries)

    def plain(self, rows: Rows, trials: Vector | None = None) -> Distribution:
        """The mixture over every draw, which `predictive` condenses."""

        def block(part: slice) -> Distribution:
            return Averaged(self.laws(rows.take(part), None if trials is None else trials[part]))

        return Predictive(
            rows.offset.size, self.n_draws, block, NotImplemented, self._family.discrete
        )

    @functools.cached_property
    def _condenser(self) -> Condenser:
        return Condenser(self._family, self._table, self._extra)

    @functools.cached_property
    def _table(self) -> Matrix:
        """Draws of the slopes, the intercept, then each group effect's levels and a new one."""
        lines = [self._slopes, np.broadcast_to(self._intercept, (1, self.n_draws))]
        for grouping, new in zip(self._fitted.structure.groupings, self._new_effects, strict=True):
            for name, effect in zip(grouping.effect_names, new, strict=True):
                lines += [self._draws(name).T, effect[None, :]]
        table = np.empty((sum(map(len, lines)), self.n_draws))
        return np.concatenate(lines, out=table)

    def _sums(self, rows: Rows) -> Sums:
        count, first = rows.columns.shape
        lines, factors = [np.full(count, first)], [np.ones(count)]
        for start, levels, codes, values in self._effect_lines(rows):
            lines.append(start + np.minimum(codes, levels))
            factors.append(values)
        offset = floats(rows.offset)
        if isinstance(rows.columns, np.ndarray):
            picks = np.column_stack([np.broadcast_to(np.arange(first), (count, first)), *lines])
            entries = np.column_stack([rows.columns, *factors]).ravel()
            return Sums(
                np.arange(count + 1) * picks.shape[1], picks.ravel(), floats(entries), offset
            )
        sparse = rows.columns.tocsr()
        ends = np.repeat(sparse.indptr[1:], len(lines))
        return Sums(
            sparse.indptr + np.arange(count + 1) * len(lines),
            np.insert(sparse.indices.astype(np.int64), ends, np.column_stack(lines).ravel()),
            np.insert(floats(sparse.data), ends, np.column_stack(factors).ravel()),
            offset,
        )

    def mean(self, rows: Rows, trials: Vector | None = None) -> Vector:
        return self.predictive(rows, trials).mean()

    def predictive(self, rows: Rows, trials: Vector | None = None) -> Predictive:
        count = rows.offset.size
        tries = np.ones(count) if trials is None else trials

        def block(part: slice) -> Distribution:
            some, their_tries = rows.take(part), tries[part]
            return self._condenser.mixtures(
                lambda chosen: self._sums(some.take(chosen)),
                their_tries,
                lambda chosen: self.plain(some.take(chosen), their_tries[chosen]),
                None if some.groups else self._condenser.normal_rules(some.columns, some.offset),
            )

        def draw(rng: np.random.Generator, size: int) -> Matrix:
            chosen = np.resize(rng.permutation(self.n_draws), size)
            eta = self.draw_linear_predictor(rows, chosen, rng)
            extra = None if self._extra is None else self._extra[chosen]
            if self._family.link == "log" and self._family.discrete:
                # A vague prior can give rates whose counts no integer would hold.
                eta = np.minimum(eta, _MOST_LOG_COUNT)
            return self._family.distribution(eta, extra, tries[:, None]).sample(random_state=rng).T

        width = _CONDENSED_WIDTH + rows.columns.shape[1] // 4
        return Predictive(count, width, block, draw, self._family.discrete)
