"""The base of estimators on arrays, which work wherever scikit-learn's own do."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn import exceptions
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from priorly.errors import NotFittedError, PriorlyError
from priorly.models.base import Estimator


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

    def __repr__(self) -> str:
        """Only the call, so that a pipeline prints as usual. `print` shows the fit."""
        return self._call()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/plain": str(self), "text/html": self._repr_html_()}

    def _validate_for_fit(self, *arrays: Any, **rules: Any) -> tuple[Any, dict[str, Any]]:
        """The checked arrays, and the state that describes their columns, for `_accept`."""
        stand_in = type(self)(**self.get_params())
        with own_errors():
            checked = validate_data(stand_in, *arrays, **_RULES | rules)
        return checked, {
            name: value for name, value in vars(stand_in).items() if name.endswith("_")
        }

    def _validate(self, X: Any, **rules: Any) -> Any:
        self._require_fit()
        with own_errors():
            return validate_data(self, X, reset=False, **_RULES | rules)


_RULES: dict[str, Any] = {"dtype": (np.float64, np.float32)}
