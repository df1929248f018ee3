"""What every estimator shares: its arguments, its printed form, and its verdict on itself."""

import hashlib
import html
import inspect
import numbers
import warnings
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from priorly.errors import CheckWarning, NotFittedError, PriorlyError, unknown
from priorly.inference.results import Diagnostics
from priorly.numerics.arrays import Vector, floats
from priorly.report.tables import format_summary, printable

if TYPE_CHECKING:
    import pandas as pd


class Estimator:
    """Follows scikit-learn's conventions without importing it, which would take a second.

    `fit` works everything out first and ends with `_accept`, so a failed fit changes nothing.
    """

    _not_fitted_error: type[Exception] = NotFittedError
    diagnostics_: Diagnostics

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        known = self.get_params()
        for name, value in params.items():
            if name not in known:
                raise unknown(f"argument of {type(self).__name__}", name, known)
            setattr(self, name, value)
        return self

    def summary(self) -> "pd.DataFrame":
        """One row for each parameter: `mean`, `sd`, `q05`, `q50` and `q95`."""
        raise NotImplementedError

    def diagnostics(self) -> Diagnostics:
        """Which method ran, whether its answer can be trusted, and what to do if not."""
        self._require_fit()
        return self.diagnostics_

    def __sklearn_is_fitted__(self) -> bool:
        return "diagnostics_" in vars(self)

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise self._not_fitted_error(f"this {type(self).__name__} is not fitted yet: call fit")

    def _accept(self, diagnostics: Diagnostics, /, **state: Any) -> Self:
        """Replace all learned state, then warn if the answer failed its check."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        vars(self).update(state | {"diagnostics_": diagnostics})
        if not diagnostics.ok:
            warnings.warn(str(diagnostics), CheckWarning, stacklevel=3)
        return self

    def _heading(self) -> list[str]:
        """Lines that say what was fitted to what."""
        return [self._call()]

    def _call(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        shown = {name: repr(value) for name, value in self.get_params().items()}
        changed = [f"{k}={text}" for k, text in shown.items() if text != repr(defaults[k].default)]
        return f"{type(self).__name__}({', '.join(changed)})"

    def describe(self, most: int = 60) -> str:
        """The fit as it prints: a heading, up to `most` rows of the summary, and the verdict."""
        table = format_summary(self.summary(), most)
        return "\n".join([*map(printable, self._heading()), "", table, "", str(self.diagnostics_)])

    def __str__(self) -> str:
        return self.describe() if self.__sklearn_is_fitted__() else self._call()

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"


def check_count(value: Any, name: str, least: int = 1, most: float = np.inf) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Integral)
        or not least <= int(value) <= most
    ):
        limits = f"from {least:,} " + ("up" if most == np.inf else f"to {most:,}")
        raise PriorlyError(f"{name} must be a whole number {limits}, not {value!r}")
    return int(value)


def check_weights(sample_weight: Any, n_rows: int) -> Vector | None:
    """A weight says how many times its row was seen."""
    if sample_weight is None:
        return None
    try:
        weights = floats(np.asarray(sample_weight))
    except (TypeError, ValueError):
        raise PriorlyError("sample_weight must hold numbers") from None
    weights = np.full(n_rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (n_rows,):
        raise PriorlyError(f"sample_weight has shape {weights.shape}, but there are {n_rows} rows")
    bad = ~((weights >= 0) & (weights < np.inf))
    if bad.any():
        raise PriorlyError(f"sample_weight must be finite and not negative, not {weights[bad][0]}")
    if not weights.any():
        raise PriorlyError("every sample_weight is zero, so there is nothing to fit")
    return weights


def digest_rows(*arrays: Any) -> str:
    """A fingerprint of numeric arrays, by which fits to the same rows know each other.

    An array that is None is passed over.
    """
    digest = hashlib.sha256()
    for array in arrays:
        if array is not None:
            digest.update((np.ascontiguousarray(array, np.float64) + 0.0).data)
    return digest.hexdigest()[:32]
