"""What every estimator shares: its arguments, its printed form, and its verdict on itself."""

import copy
import functools
import hashlib
import html
import inspect
import numbers
import os
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from priorly.errors import CheckWarning, NeedsMemoryError, NotFittedError, PriorlyError, unknown
from priorly.inference.results import NO_CHECKS, Diagnostics, Draws, ModelChecks
from priorly.io.saving.records import DIAGNOSTICS, DRAWS, EVIDENCE, LOO, MODEL_CHECKS, SCATTER
from priorly.io.saving.schema import OPTIONAL, SavedState
from priorly.io.streaming.checkpoints import Journal
from priorly.io.streaming.dask_data import as_partitions
from priorly.io.streaming.partitions import Partitions, is_lazy
from priorly.io.tables.columns import as_frame
from priorly.io.tables.missing import admit
from priorly.models.privacy import are_identifiers
from priorly.numerics.arrays import Array, Vector, floats
from priorly.progress import notice
from priorly.protocols import InputColumns
from priorly.report.tables import format_summary, printable

if TYPE_CHECKING:
    import pandas as pd

    from priorly.report.page import Section


class Estimator:
    """Follows scikit-learn's conventions without importing it, which would take a second.

    `fit` works everything out first and ends with `_accept`, so a failed fit changes nothing.
    """

    _not_fitted_error: type[Exception] = NotFittedError
    diagnostics_: Diagnostics

    @classmethod
    def saved_state(cls) -> SavedState:
        return SavedState(
            {"diagnostics_": ""}
            | dict.fromkeys(["missing_spellings_", "date_columns_", "percent_columns_"], OPTIONAL),
            [DIAGNOSTICS, MODEL_CHECKS, DRAWS, EVIDENCE, LOO, SCATTER],
        )

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments that the model was made with.

        Args:
            deep: Not used; scikit-learn passes it.

        Returns:
            The constructor's arguments, by name.
        """
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        """Change some arguments, for the next fit.

        Args:
            params: New values of the constructor's arguments.

        Returns:
            The model itself.
        """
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
        """Whether the computation can be trusted, and whether the model suits the data.

        Returns:
            A `Diagnostics`, with `ok`, `method` and `advice` for the first, and `concerns` and
            `examined` for the second.
        """
        self._require_fit()
        return self.diagnostics_

    def probability(self, statement: str) -> float:
        """The posterior probability of a statement such as `"x > 0"` or `"0 < a - b < 1"`.

        Args:
            statement: A comparison of parameters and numbers.

        Returns:
            A number from 0 to 1.
        """
        from priorly.report.statements import probability

        return probability(statement, self.named_draws())

    def predictions(self, table: Any, mass: float = 0.9) -> Any:
        """A table with a row for each row: its mean and interval, or its class probabilities.

        A row that cannot be predicted says why under `problem`. A Dask table gives a lazy one.

        Args:
            table: The rows, as a table.
            mass: The probability that the central interval holds.

        Returns:
            A table with the index of `table`.
        """
        from priorly.report.predictions import lazy_prediction_table, prediction_table

        self._require_fit()
        if not 0 < mass < 1:
            raise PriorlyError(f"mass must be between 0 and 1, such as 0.9, not {mass!r}")
        if is_lazy(table):
            return lazy_prediction_table(self, table, mass)
        return prediction_table(self, self._later_table(table), mass)

    def _later_table(self, table: Any) -> "pd.DataFrame":
        """As pandas, without the values that were missing ones in the fit."""
        return admit(as_frame(table), getattr(self, "missing_spellings_", ()))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file for `priorly.load`. If the write fails, an older file stays whole.

        Args:
            path: The file.
        """
        from priorly.io.saving.codec import save

        self._require_fit()
        save(self, path)
        if contents := self.private_contents():
            notice(f"{path} holds {'; and '.join(contents)}. Share it as you would the data.")

    def private_contents(self) -> list[str]:
        """What a saved file holds of single rows, because the model cannot work without it."""
        if rows := self.saved_state().rows:
            return [rows]
        columns, n_rows = self.input_columns(False), getattr(self, "n_rows_", 0)
        levels = columns.levels if columns is not None and n_rows else {}
        return [
            f"labels of {name!r} that belong to single rows"
            for name, own in levels.items()
            if are_identifiers(len(own), n_rows)
        ]

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page about the fit.

        Args:
            path: The file.
        """
        from priorly.report.page import write_page

        diagnostics = self.diagnostics()
        write_page(path, self.heading(), diagnostics, self.report_sections())

    def fit_partitions(self, *arguments: Any, **options: Any) -> Self:
        """`fit`, with the same arguments, of which some are Dask's or scanned files."""
        raise NeedsMemoryError(f"a {type(self).__name__}")

    def _unfitted(self) -> Self:
        return type(self)(**self.get_params())

    def _partitions(self, *arguments: Any) -> Partitions:
        parts = as_partitions(*arguments)
        return replace(parts, journal=Journal(self, parts.token))

    def empty_result(self, method: str) -> Any:
        """What a method gives for no rows, as a pandas series or table; None if it cannot be lazy."""
        return None

    def named_draws(self) -> Draws:
        """Posterior draws by name, for `probability`."""
        self._require_fit()
        draws = getattr(self, "posterior_", None)
        if not isinstance(draws, Draws):
            raise PriorlyError(f"a {type(self).__name__} has no draws by name; use its posterior_")
        return draws

    def report_sections(self) -> list["Section"]:
        """The body of the report."""
        from priorly.report.page import standard_sections

        return standard_sections(self)

    def has_discrete_response(self) -> bool | None:
        """Whether the evidence is a probability or a density; None if the model cannot say."""
        return None

    def check_state(self) -> None:
        """Raise an error if state from a file could send a kernel out of bounds."""

    def facts(self) -> dict[str, Any]:
        """What a command's JSON holds beside the summary and the diagnostics."""
        return {"rows": self.n_rows_} if hasattr(self, "n_rows_") else {}

    def input_columns(self, learning: bool) -> InputColumns | None:
        """The columns that predicting, or else learning, takes from a file. None means all."""
        names = getattr(self, "feature_names_in_", None)
        return None if names is None or learning else InputColumns(list(names))

    def row_problems(self, frame: Any) -> Array:
        """Why each row of a table cannot be predicted, or "" where it can."""
        return np.full(len(frame), "", object)

    def as_input(self, frame: Any) -> Any:
        return frame

    def prediction_columns(self, frame: Any, mass: float) -> dict[str, Any]:
        """The columns that `priorly predict` adds to a table."""
        from priorly.report.predictions import default_columns

        return default_columns(self, frame, mass)

    def update_from_table(self, frame: Any, weights: str | None) -> None:
        """`partial_fit` on a table, for `priorly update`."""
        raise PriorlyError(f"a {type(self).__name__} is updated from Python, with partial_fit")

    def attach_table(self, frame: Any) -> None:
        """Take rows for the report's checks, for `priorly show`."""
        raise PriorlyError(f"a {type(self).__name__} is shown without a table")

    def __sklearn_is_fitted__(self) -> bool:
        return "diagnostics_" in vars(self)

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise self._not_fitted_error(f"this {type(self).__name__} is not fitted yet: call fit")

    def _accept(self, diagnostics: Diagnostics, /, **state: Any) -> Self:
        """Replace all learned state, then warn if the answer failed its check."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        # Whatever was found of an earlier fit does not hold for this one.
        vars(self).update(state | {"diagnostics_": replace(diagnostics, model_checks=NO_CHECKS)})
        if not diagnostics.ok:
            warnings.warn(diagnostics.computation, CheckWarning, stacklevel=4)
        return self

    def _check_later(self, find: Callable[[Self], tuple[list[str], list[str]]]) -> Self:
        """Have `find` check the model, as it is now, if its concerns are ever asked for."""
        checks = ModelChecks(functools.partial(find, copy.copy(self)))
        self.diagnostics_ = replace(self.diagnostics_, model_checks=checks)
        return self

    def heading(self) -> list[str]:
        """Lines that say what was fitted to what."""
        return [self._call()]

    def _call(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        shown = {name: repr(value) for name, value in self.get_params().items()}
        changed = [f"{k}={text}" for k, text in shown.items() if text != repr(defaults[k].default)]
        return f"{type(self).__name__}({', '.join(changed)})"

    def describe(self, most: int = 60) -> str:
        """The fit as it prints: a heading, up to `most` rows of the summary, and the verdict.

        Args:
            most: The most rows of the summary to show.

        Returns:
            The text.
        """
        table = [format_summary(self.summary(), most), ""] if most else []
        return "\n".join([*map(printable, self.heading()), "", *table, str(self.diagnostics_)])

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


def check_weights(sample_weight: Any, n_rows: int, partition: bool = False) -> Vector | None:
    """A weight says how many times its row was seen. In a `partition`, all may be zero."""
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
    if not (partition or weights.any()):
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


def stamp_rows(*arrays: Any) -> int:
    """A fingerprint that adds up over partitions, to the same total however the rows are cut."""
    words = (floats(array).view(np.uint64) for array in arrays if array is not None)
    # Wrapping sums and products of the bits, which need no scratch memory.
    return sum((int(x.sum()) + int(x @ x)) * (2 * at + 1) for at, x in enumerate(words))
