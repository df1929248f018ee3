"""The base of estimators on arrays, which work wherever scikit-learn's own do."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn import exceptions
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from priorly.errors import NotFittedError, PriorlyError, listing
from priorly.io.saving.schema import OPTIONAL, SavedState
from priorly.io.streaming.partitions import Partitions
from priorly.io.tables.containers import standard
from priorly.models.base import Estimator
from priorly.numerics.arrays import Array


class ArrayNotFittedError(NotFittedError, exceptions.NotFittedError):
    """What both libraries' users expect to catch."""


@contextmanager
def own_errors() -> Iterator[None]:
    """Raise scikit-learn's complaints about input as ours, in the same words."""
    try:
        yield
    except PriorlyError:
        raise
    except ValueError as error:
        raise PriorlyError(str(error)) from None


class ArrayEstimator(Estimator, BaseEstimator):
    _not_fitted_error = ArrayNotFittedError
    _rules: ClassVar[dict[str, Any]] = {"dtype": (np.float64, np.float32)}

    @classmethod
    def saved_state(cls) -> SavedState:
        return super().saved_state() + SavedState(
            {"n_features_in_": "d", "feature_names_in_": OPTIONAL}
        )

    def __repr__(self) -> str:
        """Only the call, so that a pipeline prints as usual. `print` shows the fit."""
        return self._call()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/plain": str(self), "text/html": self._repr_html_()}

    def row_problems(self, frame: Any) -> Array:
        faults = super().row_problems(frame)
        gaps_are_fine = self.__sklearn_tags__().input_tags.allow_nan
        for name, column in frame.items():
            numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
            bad = ~np.isfinite(numbers) & (column.notna().to_numpy() | (not gaps_are_fine))
            faults[bad] = f"column {name!r} has no number"
        return faults

    def prediction_columns(self, frame: Any, mass: float) -> dict[str, Any]:
        return super().prediction_columns(self.as_input(frame), mass)

    def as_input(self, frame: Any) -> Any:
        numbers = frame.astype(float)
        return numbers if hasattr(self, "feature_names_in_") else numbers.to_numpy()

    def update_from_table(self, frame: Any, weights: str | None) -> None:
        """The response, if the model takes one, is the one column that is not a feature."""
        options = {} if weights is None else {"sample_weight": frame.pop(weights)}
        features = list(getattr(self, "feature_names_in_", frame.columns[: self.n_features_in_]))
        others = [name for name in frame.columns if name not in features]
        supervised = self.__sklearn_tags__().target_tags.required
        if set(features) - set(frame.columns) or (supervised and len(others) != 1):
            raise PriorlyError(
                f"the table needs the columns {listing(features)}"
                + ", and one more for the response" * supervised
            )
        with own_errors():
            responses = [frame[others[0]]] if supervised else []
            self.partial_fit(self.as_input(frame[features]), *responses, **options)

    def _validate_for_fit(self, *arrays: Any, **rules: Any) -> tuple[Any, dict[str, Any]]:
        """The checked arrays, and the state that describes their columns, for `_accept`."""
        stand_in = self._unfitted()
        with own_errors():
            checked = validate_data(stand_in, *arrays, **self._rules | rules)
        return checked, {
            name: value for name, value in vars(stand_in).items() if name.endswith("_")
        }

    def _columns_of(self, parts: Partitions, **rules: Any) -> dict[str, Any]:
        """That state, where the first of each partition's arguments is X."""
        stand_in = self._unfitted()

        def describe(X: Any, *others: Any) -> dict[str, Any]:
            return stand_in._validate_for_fit(X, **rules)[1]

        if (state := parts.first(describe, "Starting")) is None:
            raise PriorlyError("there are no rows")
        return state

    def _validate(self, X: Any, **rules: Any) -> Any:
        self._require_fit()
        with own_errors():
            return validate_data(self, standard(X), reset=False, **self._rules | rules)


class IncompleteArrayEstimator(ArrayEstimator):
    """The base for models that take NaN as a missing value."""

    _rules: ClassVar[dict[str, Any]] = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
