"""Posterior predictive distributions from a regression's draws, with every unknown integrated out."""

import functools
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from priorly import distributions as dist
from priorly.distributions.base import Distribution
from priorly.distributions.mixtures import Averaged
from priorly.distributions.predictive import Predictive
from priorly.models.regression.data import Rows
from priorly.models.regression.families.classes import ClassFamily
from priorly.models.regression.fit.exact import ExactPosterior
from priorly.models.regression.fit.fitted import Fitted
from priorly.models.regression.predict.condensing import Condenser
from priorly.models.regression.predict.exact import ExactPredictions
from priorly.models.regression.predict.linear_predictor import PredictorDraws
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.threads import run_threads, slices
from priorly.progress import Progress

# A point estimate is repeated this often where new levels' effects must be integrated out.
_POINT_REPEATS = 500
_CONDENSED_WIDTH = 12
_MOST_LOG_COUNT = 30.0
_BLOCK_ENTRIES = 2**17


class DrawPredictions:
    """Each row's predictive is a mixture of the family's distribution over the draws."""

    def __init__(self, fitted: Fitted) -> None:
        self._family, structure = fitted.family, fitted.structure
        self.n_draws = len(next(iter(fitted.draws.values())))
        if self.n_draws == 1 and structure.random_terms:
            self.n_draws = _POINT_REPEATS
        draws = {
            name: np.broadcast_to(values, (self.n_draws, *values.shape[1:]))
            for name, values in fitted.draws.items()
        }
        self._predictors = [
            PredictorDraws(predictor, draws, fitted.seed + at)
            for at, predictor in enumerate(structure.predictors)
        ]
        self.auxiliary = self._family.auxiliary_draws(draws)

    def linear_predictor(self, rows: Rows) -> Array:
        """(n_rows, n_draws), stacked as the family takes them if it has several."""
        return self._family.stack([own.marginal(rows) for own in self._predictors])

    def first_predictor(self, rows: Rows) -> Matrix:
        """(n_rows, n_draws), of the main formula or the first class that has one."""
        return self._predictors[0].marginal(rows)

    def conditionals(self, rows: Rows, trials: Vector | None = None) -> Any:
        """The response's distribution in each row under each draw, (n_rows, n_draws)."""
        tries = 1.0 if trials is None else trials[:, None]
        return self._family.distribution(self.linear_predictor(rows), self.auxiliary, tries)

    def full_mixture(self, rows: Rows, trials: Vector | None = None) -> Distribution:
        """The mixture over every draw, which `predictive` condenses."""

        def block(part: slice) -> Distribution:
            some = None if trials is None else trials[part]
            return Averaged(self.conditionals(rows.take(part), some))

        width = self.n_draws * len(self._predictors)
        return Predictive(rows.size, width, block, NotImplemented, self._family.discrete)

    @functools.cached_property
    def _condenser(self) -> Condenser:
        return Condenser(self._family, self._predictors[0].table, self.auxiliary)

    def mean(self, rows: Rows, trials: Vector | None = None) -> Vector:
        return self.predictive(rows, trials).mean()

    def predictive(self, rows: Rows, trials: Vector | None = None) -> Predictive:
        tries = np.ones(rows.size) if trials is None else trials
        main, *further = self._predictors

        def block(part: slice) -> Distribution:
            some, their_tries = rows.take(part), tries[part]
            if further:
                return self.full_mixture(some, their_tries)
            grouped = bool(some.designs[0].terms)
            return self._condenser.mixtures(
                lambda chosen: main.sums(some.take(chosen)),
                their_tries,
                lambda chosen: self.full_mixture(some.take(chosen), their_tries[chosen]),
                None if grouped else self._condenser.normal_rules(some.columns, some.offset),
                main.needs_conditioning(some),
            )

        width = _CONDENSED_WIDTH + rows.columns.shape[1] // 4
        draw = functools.partial(self._sample, rows, tries)
        return Predictive(rows.size, width, block, draw, self._family.discrete)

    def _sample(self, rows: Rows, trials: Vector, rng: np.random.Generator, size: int) -> Matrix:
        """Joint draws of the rows' responses, (size, n_rows)."""
        chosen = np.resize(rng.permutation(self.n_draws), size)
        predictors = [own.joint(rows, chosen, rng) for own in self._predictors]
        if self._family.link == "log" and self._family.discrete:
            # A vague prior can give rates whose counts no integer would hold.
            predictors[0] = np.minimum(predictors[0], _MOST_LOG_COUNT)
        eta, auxiliary = (
            self._family.stack(predictors),
            None if self.auxiliary is None else self.auxiliary[chosen],
        )
        return self._family.distribution(eta, auxiliary, trials[:, None]).sample(random_state=rng).T

    def probabilities(self, rows: Rows) -> Matrix:
        """The predictive probability of each class, or of a miss and of a hit."""
        hit = self.mean(rows)
        return np.column_stack([1 - hit, hit])


class ClassPredictions(DrawPredictions):
    """Predictions for an ordinal or categorical response, whose mixture is one categorical
    distribution.
    """

    _family: ClassFamily

    def probabilities(self, rows: Rows) -> Matrix:
        out = np.empty((rows.size, len(self._family.classes)))

        def work(part: slice) -> None:
            eta = self.linear_predictor(rows.take(part))
            out[part] = self._family.probabilities(eta, self.auxiliary, average=True)[:, :, 0]

        blocks = slices(rows.size, _BLOCK_ENTRIES // (self.n_draws * len(self._predictors)))
        with Progress("Predicting", len(blocks)) as progress:
            run_threads(work, blocks, progress)
        return out / out.sum(axis=1, keepdims=True)

    def mean(self, rows: Rows, trials: Vector | None = None) -> Vector:
        return self.probabilities(rows) @ np.arange(len(self._family.classes))

    def predictive(self, rows: Rows, trials: Vector | None = None) -> Predictive:
        p = self.probabilities(rows)
        draw = functools.partial(self._sample, rows, np.ones(rows.size))
        return Predictive(len(p), p.shape[1], lambda part: dist.Categorical(p[part]), draw, True)


def draw_predictions(fitted: Fitted) -> DrawPredictions:
    """Predictions from the draws, even where the posterior has a closed form."""
    return ClassPredictions(fitted) if fitted.family.has_classes else DrawPredictions(fitted)


_CACHE: WeakKeyDictionary[Fitted, ExactPredictions | DrawPredictions] = WeakKeyDictionary()


def predictions_of(fitted: Fitted) -> ExactPredictions | DrawPredictions:
    """Kept beside the fit and not on the estimator, which predicting must leave unchanged."""
    if fitted not in _CACHE:
        posterior = fitted.posterior
        _CACHE[fitted] = (
            ExactPredictions(posterior)
            if isinstance(posterior, ExactPosterior)
            else draw_predictions(fitted)
        )
    return _CACHE[fitted]
