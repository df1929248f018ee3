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
from priorly.models.gaussian_process.likelihoods import BinaryLabels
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

    Args:
        kernel: From `priorly.kernels`; by default Matérn 5/2.
        priors: A `LogNormal`, or a `PointMass` to fix it, by a hyperparameter's name.
        fit_intercept: Whether there is an intercept.
        inducing: The most inducing points, None for an exact fit, or `"auto"`.
        hyperparameters: `"average"` over them, use their `"mode"`, or `"auto"`.
        max_iter: A cap on the steps of each search.
        random_state: The seed.

    Examples:
        >>> x = np.linspace(-3, 3, 60)
        >>> fit = pr.GaussianProcessClassifier(random_state=0).fit(x[:, None], abs(x) < 1)
        >>> fit.predict([[0], [2.5]])
        array([ True, False])
    """

    _most_inducing, _exact_points = 1000, 2000
    classes_: Array
    codes_: Array
    point_indices_: Array
    weights_: Vector

    @classmethod
    def saved_state(cls) -> SavedState:
        return super().saved_state() + SavedState({"classes_": "", "codes_": "m"})

    @in_memory
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit by expectation propagation, and learn the hyperparameters from the evidence.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.
            y: The response of each row.
            sample_weight: How many times each row was seen.

        Returns:
            The model itself, fitted.
        """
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
            fits.append(self._learn(BinaryLabels(points, signs, counts), survey, [""], np.ones(1)))
        prefixes = [f"{classes[code]}: " * (classes.size > 2) for code in modelled]
        state |= {"centres_": centres, "scales_": scales, "classes_": classes, "n_rows_": len(y)}
        state |= {
            "point_indices_": owners,
            "weights_": weights[kept],
            "codes_": pairs[:, -1].astype(int),
        }
        return self._accept_processes(
            fits, prefixes, data_digest_=digest_rows(codes, given), **state
        )

    def _shares(self, probabilities: list[Array]) -> Array:
        """Class probabilities on a new last axis, from each function's own."""
        both = (
            [1 - probabilities[0], probabilities[0]] if len(probabilities) == 1 else probabilities
        )
        stacked = np.maximum(np.stack(both, axis=-1), 1e-16)
        return stacked / stacked.sum(axis=-1, keepdims=True)

    def _probabilities(self, points: Matrix) -> Matrix:
        return self._shares(
            [_probability(one.marginals(points)).mean(axis=1) for one in self.processes_]
        )

    @in_memory
    def predict_proba(self, X: Any) -> Matrix:
        """The predictive probability of each class.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.

        Returns:
            An array with a row of probabilities for each row.
        """
        return self._probabilities(self._points(X))

    @in_memory
    def predict(self, X: Any) -> Array:
        """The likeliest class of each row.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.

        Returns:
            One entry for each row.
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _draw(self, points: Matrix, count: int, rng: np.random.Generator) -> Array:
        functions = [one.draw(points, count, rng)[0] for one in self.processes_]
        return self._shares([special.ndtr(values) for values in functions])

    def sample_functions(self, X: Any, n: int = 1, random_state: Any = None) -> Array:
        """`n` joint draws of the class probabilities, (n, n_rows, n_classes).

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.
            n: How many to give.
            random_state: The seed.
        """
        return self._draw(self._points(X), check_count(n, "n"), generator(random_state))

    @in_memory
    def predictive(self, X: Any) -> Predictive:
        """The distribution of each row's class, as its position in `classes_`.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.

        Returns:
            A distribution, with `mean`, `interval`, `cdf`, `log_prob` and `sample`.
        """
        points = self._points(X)
        probabilities = self._probabilities(points)

        def block(rows: slice) -> dist.Distribution:
            some = probabilities[rows]
            return dist.Bernoulli(some[:, 1]) if some.shape[1] == 2 else dist.Categorical(some)

        def draw(rng: np.random.Generator, count: int) -> Matrix:
            return dist.Categorical(self._draw(points, count, rng)).sample(random_state=rng)

        return Predictive(len(points), probabilities.shape[1], block, draw, discrete=True)

    def has_discrete_response(self) -> bool | None:
        return True

    def evidence(self) -> Evidence:
        """The log probability of the labels, for two classes.

        Returns:
            An `Evidence`, with `log_value`, `std_error` and `method`.
        """
        self._require_fit()
        if len(self.processes_) > 1:
            raise PriorlyError(
                "classes told from the rest one by one have no joint evidence; use loo"
            )
        return self._evidence(self.processes_[0])

    def loo(self) -> Loo:
        """The leave-one-out log score of each row that has weight.

        Returns:
            A `Loo`, with `log_score`, `std_error`, and `pointwise` and `pareto_k` for each row.
        """
        self._require_fit()
        probabilities = []
        for one in self.processes_:
            assert isinstance(one.data, BinaryLabels)
            probabilities.append(_probability(one.data.without_one(*one.cavities())))
        scores = np.log(self._shares(probabilities)[np.arange(self.codes_.size), self.codes_])
        method = "expectation propagation, given the hyperparameters"
        return Loo(
            scores[self.point_indices_], np.zeros(self.point_indices_.size), method, self.weights_
        )

    def response_moments(self, candidates: Any) -> ResponseMoments:
        points = self._points(candidates)
        marginals = [one.marginals(points) for one in self.processes_]
        means, variances = (
            np.column_stack(each) for each in zip(*map(_pooled, marginals), strict=True)
        )
        scores = means / np.sqrt(1 + variances)
        probabilities = special.ndtr(scores)
        # The mean of p (1 - p) under a normal belief is twice Owen's T.
        noise = 2 * special.owens_t(scores, 1 / np.sqrt(1 + 2 * variances))
        variance = np.maximum(probabilities * (1 - probabilities) - noise, 0.0)
        slopes = np.sqrt(variance / np.maximum(variances, 1e-300))

        def covariance(row: int) -> Matrix:
            pairs = zip(self.processes_, marginals, strict=True)
            latent = np.column_stack(
                [one.covariance_with(points, b.means, row) for one, b in pairs]
            )
            return latent * slopes * slopes[row]

        return ResponseMoments(probabilities, variance, np.maximum(noise, 1e-12), covariance)

    def _curves(self, inputs: Matrix) -> dict[str, tuple[Vector, Vector, Vector]]:
        curves = {}
        for label, one in zip(self.classes_[-len(self.processes_) :], self.processes_, strict=True):
            marginals = one.marginals(self._centred(inputs))
            mean, variance = _pooled(marginals)
            reach = NormalDist().inv_cdf(0.95) * np.sqrt(variance)
            limits = special.ndtr(mean - reach), special.ndtr(mean + reach)
            curves[f"p({label})"] = _probability(marginals).mean(axis=1), *limits
        return curves

    def _observed(self) -> list[tuple[Matrix, Vector]]:
        inputs = self.processes_[0].data.points[:, :-1] + self.centres_
        codes = range(self.classes_.size)[-len(self.processes_) :]
        return [(inputs, (self.codes_ == code).astype(float)) for code in codes]


def _probability(marginals: Sites) -> Array:
    return special.ndtr(marginals.means / np.sqrt(1 + marginals.variances))


def _pooled(marginals: Sites) -> Sites:
    """One normal for each point, with the moments of the components' mixture."""
    variance = marginals.variances.mean(axis=1) + marginals.means.var(axis=1)
    return Sites(marginals.means.mean(axis=1), variance)
