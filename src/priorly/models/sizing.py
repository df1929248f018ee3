"""What models that find their own size share."""

from typing import Any

import pandas as pd

from priorly.errors import PriorlyError
from priorly.io.saving.schema import SavedState
from priorly.models.base import Estimator, check_count


class SelfSizing(Estimator):
    """`n_components` is a number or "auto". `size_probabilities_` maps each size tried to its
    probability.
    """

    n_components: int | str
    max_iter: int
    n_components_: int
    size_probabilities_: dict[int, float]
    _noun = "component"

    @classmethod
    def saved_state(cls) -> SavedState:
        return super().saved_state() + SavedState(
            {"n_components_": "", "size_probabilities_": "", "n_rows_": ""}
        )

    def _wanted(self, most: int) -> int | None:
        check_count(self.max_iter, "max_iter")
        if not isinstance(self.n_components, str):
            return check_count(self.n_components, "n_components", 1, most)
        if self.n_components != "auto":
            raise PriorlyError(
                f"n_components must be a number or 'auto', not {self.n_components!r}"
            )
        return None

    @property
    def n_components_probabilities_(self) -> pd.Series:
        """How sure the fit is of its size. From bounds on the evidence, unless the method samples."""
        self._require_fit()
        return pd.Series(self.size_probabilities_, name="probability").rename_axis("n_components")

    def _size_line(self) -> str:
        count = self.n_components_
        text = f"{count} {self._noun}{'s' * (count != 1)}"
        if self.n_components != "auto":
            return text
        probabilities = self.n_components_probabilities_.nlargest(3)
        shown = ", ".join(f"P({size}) = {p:.2f}" for size, p in probabilities.items() if p >= 0.005)
        return f"{text}, chosen from the data: {shown}"

    def facts(self) -> dict[str, Any]:
        sizes = {
            "n_components": self.n_components_,
            "n_components_probabilities": self.size_probabilities_,
        }
        return super().facts() | sizes


def column_names(model: Any) -> list[str]:
    """The column names of an estimator on arrays, from its fitted state."""
    return list(model.get("feature_names_in_", [f"x{at}" for at in range(model["n_features_in_"])]))
