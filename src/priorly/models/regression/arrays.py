"""The same regressions on arrays, dense or sparse, for scikit-learn's pipelines."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets

from priorly.distributions.base import NON_NEGATIVE, REAL
from priorly.distributions.predictive import Predictive
from priorly.errors import PriorlyError, unknown
from priorly.inference.mcmc.chains import DEFAULT_DRAWS
from priorly.io.saving.schema import require
from priorly.io.streaming.partitions import Partitions
from priorly.models.base import check_weights
from priorly.models.lazy import by_partition, in_memory, streams
from priorly.models.regression.base import BaseRegression
from priorly.models.regression.data import Data, Rows
from priorly.models.regression.families.base import Family
from priorly.models.regression.families.classes import MOST_CLASSES
from priorly.models.regression.families.registry import FAMILIES, model_of
from priorly.models.regression.fit.exact import ExactPosterior
from priorly.models.regression.fit.fitting import fit_regression
from priorly.models.regression.fit.streaming import check_streamable, fit_streamed
from priorly.models.regression.structure import RESERVED_NAMES, Predictor, Structure
from priorly.models.regression.terms.coefficients import Coefficients
from priorly.models.sizing import column_names
from priorly.models.sklearn_base import ArrayEstimator, own_errors
from priorly.numerics.arrays import Array, Matrix, Vector


class ArrayRegression(BaseRegression, ArrayEstimator):
    """The arguments are those of `Regression`. Columns are named `x0`, `x1`, ... or as in a table."""

    _family_name: str

    def __init__(
        self,
        fit_intercept: bool = True,
        priors: dict[str, Any] | None = None,
        inference: str = "auto",
        draws: int = DEFAULT_DRAWS,
        max_iter: int | None = None,
        random_state: Any = None,
        forgetting: float = 1.0,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.priors = priors
        self.inference = inference
        self.draws = draws
        self.max_iter = max_iter
        self.random_state = random_state
        self.forgetting = forgetting

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _encode(self, y: Array, classes: Any) -> tuple[Vector, dict[str, Any]]:
        """The response as numbers, and any state that describes it."""
        return REAL.check(y, "y"), {}

    @streams
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit by the fastest method that passes its check.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.
            y: The response of each row.
            sample_weight: How many times each row was seen.

        Returns:
            The model itself, fitted.
        """
        return self._fit_first(X, y, sample_weight)

    @in_memory
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from more rows: exactly for an exact fit, otherwise from a Gaussian summary.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.
            y: The response of each row.
            sample_weight: How many times each row was seen.

        Returns:
            The model itself, updated.
        """
        return self._fit_more(X, y, sample_weight)

    def _fit_more(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        if not self.__sklearn_is_fitted__():
            return self._fit_first(X, y, sample_weight, classes)
        X, y = self._validate(X, y=y, accept_sparse="csr")
        response, _ = self._encode(y, getattr(self, "classes_", None))
        return self._accept_update(
            Data(Rows.of_matrix(X), response, None, check_weights(sample_weight, len(y)))
        )

    def _fit_first(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        (X, y), state = self._validate_for_fit(X, y, accept_sparse="csr")
        response, labels = self._encode(y, classes)
        data = Data(Rows.of_matrix(X), response, None, check_weights(sample_weight, response.size))
        fitted = fit_regression(*self._model(state | labels), data, self._settings())
        return self._accept_fit(fitted, data, **state, **labels)

    def _model(self, state: dict[str, Any]) -> tuple[Structure, Family]:
        columns = [f"`{name}`" if name in RESERVED_NAMES else name for name in column_names(state)]
        classes = state.get("classes_", ())
        family = FAMILIES["categorical" if len(classes) > 2 else self._family_name]
        return model_of(
            family, [Predictor(Coefficients(columns, bool(self.fit_intercept)))], classes
        )

    def fit_partitions(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        check_streamable(FAMILIES[self._family_name], False, self._settings())
        parts, stand_in = self._partitions(X, y, sample_weight), self._unfitted()
        state = self._columns_of(parts, accept_sparse="csr") | self._classes_of(parts.only(1))

        def arrays(X: Any, y: Any, sample_weight: Any) -> tuple[Data | None, int]:
            (X, y), _ = stand_in._validate_for_fit(X, y, accept_sparse="csr")
            response, _ = stand_in._encode(y, state.get("classes_"))
            weights = check_weights(sample_weight, response.size, partition=True)
            data = Data(Rows.of_matrix(X), response, None, weights)
            return data if weights is None or weights.any() else None, 0

        found = fit_streamed(*self._model(state), parts.map(arrays), self._settings())
        return self._accept_streamed(found, **state)

    def _classes_of(self, responses: Partitions) -> dict[str, Any]:
        return {}

    def check_state(self) -> None:
        super().check_state()
        structure = self.fitted_.structure
        agrees = not structure.random_terms and all(
            own.design == 0 and len(own.coefficients.columns) == self.n_features_in_
            for own in structure.predictors
        )
        require(
            agrees and (self.family_ == self._family_name or self._fit.family.has_classes),
            "its fit is of another model",
        )

    def _means(self) -> Matrix:
        """The posterior means of the intercept and then the coefficients; of many classes, the
        first has zeros.
        """
        posterior, structure = self._fit.posterior, self._fit.structure
        if isinstance(posterior, ExactPosterior):
            means = posterior.mean()[:-1]
        else:
            means = np.array([posterior[name].mean() for name in structure.coefficient_names])
        by_outcome = means.reshape(len(structure.predictors), -1)
        several = len(by_outcome) > 1
        return np.pad(by_outcome, ((int(several), 0), (int(not structure.fixed.has_intercept), 0)))

    @property
    def coef_(self) -> Array:
        """The posterior means of the coefficients."""
        return self._means()[0, 1:]

    @property
    def intercept_(self) -> Any:
        return self._means()[0, 0]

    def _new_rows(self, table: Any) -> tuple[Rows, None]:
        return Rows.of_matrix(self._validate(table, accept_sparse="csr")), None

    @in_memory
    def predictive(self, X: Any) -> Predictive:
        """The distribution of the response in each row, with every unknown integrated out.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.

        Returns:
            A distribution, with `mean`, `interval`, `cdf`, `log_prob` and `sample`.
        """
        return self._predictions.predictive(*self._new_rows(X))

    @by_partition
    def predict(self, X: Any) -> Array:
        """The predictive mean of each row.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.

        Returns:
            One entry for each row.
        """
        return self._predictions.mean(*self._new_rows(X))

    def heading(self) -> list[str]:
        return [self._call(), f"{self.n_rows_:,} rows, {self.n_features_in_:,} columns"]


class LinearRegression(RegressorMixin, ArrayRegression):
    """Gaussian regression. Under normal priors, the default, the posterior is exact.

    Args:
        fit_intercept: Whether there is an intercept.
        priors: Distributions by parameter name, as for `Regression`.
        inference: The method, as for `Regression`.
        draws: The least number of posterior draws.
        max_iter: A cap on the steps of each search.
        random_state: The seed.
        forgetting: What each row multiplies all earlier rows' weights by.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2000, 2))
        >>> y = X @ [2, -1] + rng.normal(0, 0.1, 2000)
        >>> pr.LinearRegression().fit(X, y).coef_.round(1)
        array([ 2., -1.])
    """

    _family_name = "gaussian"


class PoissonRegression(RegressorMixin, ArrayRegression):
    """Poisson regression with a log link. Like scikit-learn's, it takes fractional counts.

    Args:
        fit_intercept: Whether there is an intercept.
        priors: Distributions by parameter name, as for `Regression`.
        inference: The method, as for `Regression`.
        draws: The least number of posterior draws.
        max_iter: A cap on the steps of each search.
        random_state: The seed.
        forgetting: What each row multiplies all earlier rows' weights by.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2000, 2))
        >>> y = rng.poisson(np.exp(2 + X @ [0.5, -0.2]))
        >>> pr.PoissonRegression(random_state=0).fit(X, y).coef_.round(1)
        array([ 0.5, -0.2])
    """

    _family_name = "poisson"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags

    def _encode(self, y: Array, classes: Any) -> tuple[Vector, dict[str, Any]]:
        return NON_NEGATIVE.check(y, "y"), {}


class LogisticRegression(ClassifierMixin, ArrayRegression):
    """Logistic regression for any number of classes, as log odds against the first of `classes_`.

    Args:
        fit_intercept: Whether there is an intercept.
        priors: Distributions by parameter name, as for `Regression`.
        inference: The method, as for `Regression`.
        draws: The least number of posterior draws.
        max_iter: A cap on the steps of each search.
        random_state: The seed.
        forgetting: What each row multiplies all earlier rows' weights by.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(2000, 2))
        >>> y = np.where(3 * X[:, 0] + rng.logistic(size=2000) > 0, "yes", "no")
        >>> pr.LogisticRegression(random_state=0).fit(X, y).predict([[2, 0], [-2, 0]]).tolist()
        ['yes', 'no']
    """

    _family_name = "bernoulli"
    classes_: Array

    def _encode(self, y: Array, classes: Any) -> tuple[Vector, dict[str, Any]]:
        if classes is None:
            with own_errors():
                check_classification_targets(y)
        classes = np.unique(y if classes is None else classes)
        if classes.size > MOST_CLASSES:
            raise PriorlyError(f"y has {classes.size:,} classes, over the limit of {MOST_CLASSES}")
        if classes.size < 2:
            raise PriorlyError(f"y has only one class, {classes.tolist()[0]!r}; two are needed")
        codes = (y == classes[1]) * 1.0 if classes.size == 2 else None
        strange = ~np.isin(y, classes) if codes is None else (codes == 0) & (y != classes[0])
        if strange.any():
            raise unknown("class", y[strange].tolist()[0], classes.tolist())
        codes = np.searchsorted(classes, y).astype(np.float64) if codes is None else codes
        return codes, {"classes_": classes}

    def _classes_of(self, responses: Partitions) -> dict[str, Any]:
        def distinct(y: Any) -> list[Array]:
            found = pd.unique(np.asarray(y).ravel())
            with own_errors():
                check_classification_targets(found[: MOST_CLASSES + 1].repeat(3))
            return [found[: MOST_CLASSES + 1]]

        seen = np.concatenate(responses.reduce(distinct, "Finding classes"))
        return self._encode(seen.repeat(3), None)[1]

    @in_memory
    def partial_fit(  # type: ignore[override]
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn from more rows, approximately. `classes` is needed if the first rows lack one.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.
            y: The response of each row.
            classes: Every class, if the first rows lack one.
            sample_weight: How many times each row was seen.

        Returns:
            The model itself, updated.
        """
        if classes is not None and set(classes) != set(getattr(self, "classes_", classes)):
            raise PriorlyError(f"classes={classes!r} is not the same as on the first call")
        return self._fit_more(X, y, sample_weight, classes)

    @property
    def coef_(self) -> Array:
        return self._means()[:, 1:]

    @property
    def intercept_(self) -> Any:
        return self._means()[:, 0]

    @by_partition
    def predict_proba(self, X: Any) -> Matrix:
        """The predictive probability of each class.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.

        Returns:
            An array with a row of probabilities for each row.
        """
        return self._probabilities(self._new_rows(X)[0])

    @by_partition
    def predict(self, X: Any) -> Array:
        """The likeliest class of each row.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.

        Returns:
            One entry for each row.
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]
