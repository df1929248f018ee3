"""`GaussianProcessClassifier`."""

from statistics import NormalDist
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from priorly import distributions as dist
from priorly.decisions.beliefs import ResponseMoments
from priorly.distributions.predictive import Predictive
from priorly.errors import PriorlyError
from priorly.inference.results import Evidence, Loo
from priorly.io.saving.schema import SavedState
from priorly.models.base import check_count, check_weights, digest_rows
from priorly.models.gaussian_process.base import GaussianProcess, merge, standardise
from priorly.models.gaussian_process.conditioning import Sites
from priorly.models.gaussian_process.kernels import Survey
from priorly.models.gaussian_process.likelihoods import Labels
from priorly.models.lazy import in_memory
from priorly.models.sklearn_base import own_errors
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.random import generator
from priorly.numerics.special import special

MOST_CLASSES = 50


class GaussianProcessClassifier(ClassifierMixin, GaussianProcess):
    """The probability of a class is the normal cdf of a smooth function of the columns.

    With more than two classes, each has a function that tells it from the rest, and the
    probabilities are scaled to add up to 1. The arguments are those of `GaussianProcessRegressor`,
    but `inducing="auto"` takes up to 1,000 points beyond 2,000 distinct rows.
    """

    _most_inducing, _exact_points = 1000, 2000
    classes_: Array
    codes_: Array
    owners_: Array
    weights_: Vector

    @classmethod
    def saved_state(cls) -> SavedState:
        return super().saved_state() + SavedState(dict(classes_="", codes_="m"))

    @in_memory
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        (X, y), state = self._validate_for_fit(X, y, dtype=np.float64)
        with own_errors():
            check_classification_targets(y)
        given = check_weights(sample_weight, len(y))
        weights = np.ones(len(y)) if given is None else given
        kept = weights > 0
        classes, codes = np.unique(y[kept], return_inverse=True)
        if classes.size < 2:
            raise PriorlyError(f"y has only one class, {classes.tolist()[0]!r}; two are needed")
        check_count(classes.size, "the number of classes", 2, MOST_CLASSES)
        pairs, owners, counts = merge(np.column_stack([X[kept], codes]), weights[kept])
        centres, scales = standardise(pairs[:, :-1], counts)
        points = np.column_stack([pairs[:, :-1] - centres, np.zeros(len(pairs))])
        fits, modelled = [], range(classes.size == 2, classes.size)
        for code in modelled:
            signs = np.where(pairs[:, -1] == code, 1.0, -1.0)
            survey = Survey(self._names(state), scales, points, signs)
            fits.append(self._learn(Labels(points, signs, counts), survey, [""], np.ones(1)))
        prefixes = [f"{classes[code]}: " * (classes.size > 2) for code in modelled]
        state |= {"centres_": centres, "scales_": scales, "classes_": classes, "n_rows_": len(y)}
        state |= {"owners_": owners, "weights_": weights[kept], "codes_": pairs[:, -1].astype(int)}
        return self._accept_processes(
            fits, prefixes, data_digest_=digest_rows(codes, given), **state
        )

    def _shares(self, chances: list[Array]) -> Array:
        """Class probabilities on a new last axis, from each function's own."""
        both = [1 - chances[0], chances[0]] if len(chances) == 1 else chances
        stacked = np.maximum(np.stack(both, axis=-1), 1e-16)
        return stacked / stacked.sum(axis=-1, keepdims=True)

    def _probabilities(self, points: Matrix) -> Matrix:
        return self._shares(
            [_chance(one.marginals(points)).mean(axis=1) for one in self.processes_]
        )

    @in_memory
    def predict_proba(self, X: Any) -> Matrix:
        """The predictive probability of each class."""
        return self._probabilities(self._points(X))

    @in_memory
    def predict(self, X: Any) -> Array:
        """The likeliest class of each row."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _draw(self, points: Matrix, count: int, rng: np.random.Generator) -> Array:
        functions = [one.draw(points, count, rng)[0] for one in self.processes_]
        return self._shares([special.ndtr(values) for values in functions])

    def sample_functions(self, X: Any, n: int = 1, random_state: Any = None) -> Array:
        """`n` joint draws of the class probabilities, (n, n_rows, n_classes)."""
        return self._draw(self._points(X), check_count(n, "n"), generator(random_state))

    @in_memory
    def predictive(self, X: Any) -> Predictive:
        """The distribution of each row's class, as its position in `classes_`."""
        points = self._points(X)
        chances = self._probabilities(points)

        def block(rows: slice) -> dist.Distribution:
            some = chances[rows]
            return dist.Bernoulli(some[:, 1]) if some.shape[1] == 2 else dist.Categorical(some)

        def draw(rng: np.random.Generator, count: int) -> Matrix:
            return dist.Categorical(self._draw(points, count, rng)).sample(random_state=rng)

        return Predictive(len(points), chances.shape[1], block, draw, discrete=True)

    def evidence(self) -> Evidence:
        """The log probability of the labels, for two classes."""
        self._require_fit()
        if len(self.processes_) > 1:
            raise PriorlyError(
                "classes told from the rest one by one have no joint evidence; use loo"
            )
        return self._evidence(self.processes_[0])

    def loo(self) -> Loo:
        """The leave-one-out log score of each row that has weight."""
        self._require_fit()
        chances = []
        for one in self.processes_:
            assert isinstance(one.data, Labels)
            chances.append(_chance(one.data.without_one(*one.cavities())))
        scores = np.log(self._shares(chances)[np.arange(self.codes_.size), self.codes_])
        method = "expectation propagation, given the hyperparameters"
        return Loo(scores[self.owners_], np.zeros(self.owners_.size), method, self.weights_)

    def response_moments(self, candidates: Any) -> ResponseMoments:
        points = self._points(candidates)
        beliefs = [one.marginals(points) for one in self.processes_]
        means, variances = (
            np.column_stack(each) for each in zip(*map(_pooled, beliefs), strict=True)
        )
        scores = means / np.sqrt(1 + variances)
        chances = special.ndtr(scores)
        # The mean of p (1 - p) under a normal belief is twice Owen's T.
        noise = 2 * special.owens_t(scores, 1 / np.sqrt(1 + 2 * variances))
        spread = np.maximum(chances * (1 - chances) - noise, 0.0)
        slopes = np.sqrt(spread / np.maximum(variances, 1e-300))

        def covariance(row: int) -> Matrix:
            pairs = zip(self.processes_, beliefs, strict=True)
            latent = np.column_stack(
                [one.covariance_with(points, b.means, row) for one, b in pairs]
            )
            return latent * slopes * slopes[row]

        return ResponseMoments(chances, spread, np.maximum(noise, 1e-12), covariance)

    def _curves(self, inputs: Matrix) -> dict[str, tuple[Vector, Vector, Vector]]:
        curves = {}
        for label, one in zip(self.classes_[-len(self.processes_) :], self.processes_, strict=True):
            beliefs = one.marginals(self._centred(inputs))
            mean, variance = _pooled(beliefs)
            reach = NormalDist().inv_cdf(0.95) * np.sqrt(variance)
            limits = special.ndtr(mean - reach), special.ndtr(mean + reach)
            curves[f"p({label})"] = _chance(beliefs).mean(axis=1), *limits
        return curves

    def _observed(self) -> list[tuple[Matrix, Vector]]:
        inputs = self.processes_[0].data.points[:, :-1] + self.centres_
        codes = range(self.classes_.size)[-len(self.processes_) :]
        return [(inputs, (self.codes_ == code).astype(float)) for code in codes]


def _chance(beliefs: Sites) -> Array:
    return special.ndtr(beliefs.means / np.sqrt(1 + beliefs.variances))


def _pooled(beliefs: Sites) -> Sites:
    """One normal for each point, with the moments of the components' mixture."""
    spread = beliefs.variances.mean(axis=1) + beliefs.means.var(axis=1)
    return Sites(beliefs.means.mean(axis=1), spread)
