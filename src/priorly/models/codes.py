"""What models share that write each row as codes times `components_`."""

from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from priorly.distributions.base import REAL
from priorly.errors import PriorlyError
from priorly.models.lazy import empty_answer
from priorly.models.sizing import SelfSizing
from priorly.models.sklearn_base import GappyArrays
from priorly.numerics.arrays import Matrix


class LinearCodes(SelfSizing, ClassNamePrefixFeaturesOutMixin, TransformerMixin, GappyArrays):
    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def empty_result(self, verb: str) -> Any:
        return empty_answer(verb, range(1, self.n_components_ + 1), self._noun)

    def inverse_transform(self, X: Any) -> Matrix:
        """The rows that these codes stand for, without noise."""
        self._require_fit()
        codes = REAL.check(X, "a code")
        if codes.ndim != 2 or codes.shape[1] != self.n_components_:
            raise PriorlyError(
                f"expected {self.n_components_} columns of codes, not shape {codes.shape}"
            )
        return codes @ self.components_ + getattr(self, "mean_", 0.0)

    def impute(self, X: Any) -> Matrix:
        """With each gap at its predictive mean; `predictive(X).interval(0.9)` gives its range."""
        filled = self._validate(X, copy=True)
        gaps = np.isnan(filled)
        filled[gaps] = self.inverse_transform(self.transform(X))[gaps]
        return filled

    def prediction_columns(self, frame: Any, mass: float) -> dict[str, Any]:
        codes = np.asarray(self.transform(self.as_input(frame)))
        return {f"{self._noun} {at + 1}": column for at, column in enumerate(codes.T)}

    def heading(self) -> list[str]:
        sizes = f"{self.n_rows_:,} rows, {self.n_features_in_:,} columns"
        return [self._call(), f"{sizes}; {self._size_line()}"]
