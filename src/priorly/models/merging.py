"""Fits on separate shards, joined into the fit on all their rows."""

import copy
from typing import Any, Self

import numpy as np

from priorly.errors import PriorlyError
from priorly.io.saving.codec import same_values
from priorly.models.base import Estimator, digest_rows

# Arguments that do not bear on the posterior.
_FREE = ("random_state", "draws", "max_iter")


class Mergeable(Estimator):
    n_rows_: int

    def merge(self, other: Self) -> Self:
        """A new model, equal to one fit on the rows of both, which must share their prior.

        Args:
            other: A fit of the same model to other rows.

        Returns:
            A new fitted model.
        """
        if type(other) is not type(self):
            raise PriorlyError(f"a {type(self).__name__} cannot merge with {type(other).__name__}")
        self._require_fit()
        other._require_fit()
        theirs = other.get_params()
        for name, value in self.get_params().items():
            if name not in _FREE and not same_values(value, theirs[name], type(self)):
                raise PriorlyError(f"the two fits differ in {name}, so they cannot merge")
        if theirs.get("forgetting", 1) != 1:
            raise PriorlyError("fits with forgetting cannot merge: their rows have no common order")
        names = [list(getattr(model, "feature_names_in_", [])) for model in (self, other)]
        if names[0] != names[1] or _width(self) != _width(other):
            raise PriorlyError("the two fits differ in their columns, so they cannot merge")
        state = {name: value for name, value in vars(self).items() if name.endswith("_")}
        state |= dict.fromkeys(self.saved_state().transient)
        for name in state.keys() & {"n_rows_", "n_missing_"}:
            state[name] += getattr(other, name)
        if "data_digest_" in state:
            both = (state["data_digest_"] + other.data_digest_).encode()  # type: ignore[attr-defined]
            state["data_digest_"] = digest_rows(np.frombuffer(both, np.uint8))
        state |= self._merged(other)
        return copy.copy(self)._accept(state["diagnostics_"], **state)

    def _merged(self, other: Self) -> dict[str, Any]:
        """The state that changes, beside the counts of rows."""
        raise NotImplementedError


def _width(model: Any) -> int | None:
    return getattr(model, "n_features_in_", None)
