"""What models share that write each row as codes times `components_`."""

from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from priorly.distributions.base import REAL
from priorly.errors import PriorlyError
from priorly.models.lazy import empty_answer
from priorly.models.sizing import SelfSizing
from priorly.models.sklearn_base import IncompleteArrayEstimator
from priorly.numerics.arrays import Matrix


class LinearCodes(
    SelfSizing, ClassNamePrefixFeaturesOutMixin, TransformerMixin, IncompleteArrayEstimator
):
    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def empty_result(self, method: str) -> Any:
        return empty_answer(method, range(1, self.n_components_ + 1), self._noun)

    def inverse_transform(self, X: Any) -> Matrix:
        """The rows that these codes stand for, without noise.

        Args:
            X: The codes, (n_rows, n_components).

        Returns:
            An array (n_rows, n_columns).
        """
        self._require_fit()
        codes = REAL.check(X, "a code")
        if codes.ndim != 2 or codes.shape[1] != self.n_components_:
            raise PriorlyError(
                f"expected {self.n_components_} columns of codes, not shape {codes.shape}"
            )
        return codes @ self.components_ + getattr(self, "mean_", 0.0)

    def impute(self, X: Any) -> Matrix:
        """Fill each missing value with its predictive mean; `predictive(X).interval(0.9)` gives its
        range.

        Args:
            X: The rows, as an array (n_rows, n_columns) or a table.

        Returns:
            A copy of the rows, with no missing value.
        """
        filled = self._validate(X, copy=True)
        missing = np.isnan(filled)
        filled[missing] = self.inverse_transform(self.transform(X))[missing]
        return filled

    def prediction_columns(self, frame: Any, mass: float) -> dict[str, Any]:
        codes = np.asarray(self.transform(self.as_input(frame)))
        return {f"{self._noun} {at + 1}": column for at, column in enumerate(codes.T)}

    def heading(self) -> list[str]:
        sizes = f"{self.n_rows_:,} rows, {self.n_features_in_:,} columns"
        return [self._call(), f"{sizes}; {self._size_line()}"]
