"""The way in for rows: decorators that give a method its data in the standard containers, and say
what it does with Dask data or scanned files.

Every method that takes rows needs one: NumPy would otherwise quietly load all of a Dask array, and
read the values under a mask.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from priorly.errors import NeedsMemoryError
from priorly.io.streaming.dask_data import map_tables
from priorly.io.streaming.partitions import Partitions, is_lazy
from priorly.io.tables.missing import admit, spellings_in
from priorly.io.tables.numbers import PERCENT_KEY
from priorly.protocols import FittedModel

Method = TypeVar("Method", bound=Callable[..., Any])
_OTHER_WAYS = {"partial_fit": "fit streams", "predictive": "predictions gives lazy intervals"}


def streams(fit: Method) -> Method:
    """For `fit`: partitioned data go to the model's `fit_partitions`."""
    return _if_lazy(fit, lambda model, *data, **options: model.fit_partitions(*data, **options))


def by_partition(method: Method) -> Method:
    """For a method with an answer for each row: it runs lazily, if `empty_result` allows."""

    def run(model: FittedModel, *arguments: Any, **options: Any) -> Any:
        rows, *others = (*arguments, *options.values())
        model.diagnostics()  # Raises unless it is fitted.
        empty = None if others else model.empty_result(method.__name__)
        if empty is None:
            raise _refusal(model, method.__name__)
        return _by_rows(functools.partial(decorated, model), rows, method.__name__, empty)

    decorated = _if_lazy(method, run)
    return decorated


def in_memory(method: Method, convert: bool = True) -> Method:
    """For a method that needs all its rows at once: partitioned data are refused."""

    def refuse(model: FittedModel, *arguments: Any, **options: Any) -> None:
        raise _refusal(model, method.__name__)

    return _if_lazy(method, refuse, convert)


def in_memory_as_given(method: Method) -> Method:
    """The same, where the data go to the user's own function, which expects its own containers."""
    return in_memory(method, convert=False)


def _if_lazy(method: Method, instead: Callable[..., Any], convert: bool = True) -> Method:
    @functools.wraps(method)
    def dispatch(self: FittedModel, /, *arguments: Any, **options: Any) -> Any:
        missing = [] if method.__name__ == "fit" else getattr(self, "missing_spellings_", [])
        if convert:
            arguments = tuple(admit(value, missing) for value in arguments)
            options = {name: admit(value, missing) for name, value in options.items()}
        data = (*arguments, *options.values())
        result = (instead if any(map(is_lazy, data)) else method)(self, *arguments, **options)
        if data and method.__name__ in ("fit", "partial_fit"):
            _note_how_read(self, data, missing)
        return result

    return cast(Method, dispatch)


def _note_how_read(model: FittedModel, data: tuple[Any, ...], missing: list[str]) -> None:
    """Keep what later tables must agree with: missing values, dates and percentages."""
    missing = [*missing, *(text for value in data for text in spellings_in(value))]
    if missing:
        vars(model)["missing_spellings_"] = list(dict.fromkeys(missing))
    table = data[0].meta if isinstance(data[0], Partitions) else data[0]
    kinds = table.dtypes.items() if isinstance(table, pd.DataFrame) else ()
    dated = [str(name) for name, kind in kinds if kind.kind == "M"]
    percentages = table.attrs.get(PERCENT_KEY, ()) if isinstance(table, pd.DataFrame) else ()
    for key, names in (("date_columns_", dated), ("percent_columns_", percentages)):
        if names and (needs := model.input_columns(learning=False)):
            vars(model)[key] = [name for name in names if name in needs.columns]


def _refusal(model: FittedModel, method: str) -> NeedsMemoryError:
    subject = f"a {type(model).__name__}"
    if method == "fit":
        return NeedsMemoryError(subject)
    return NeedsMemoryError(f"{method} of {subject}", _OTHER_WAYS.get(method, ""))


def _by_rows(function: Callable[[Any], Any], rows: Any, method: str, blank: Any) -> Any:
    """`blank` is a pandas series or table without rows, in the form of the answer."""
    if not hasattr(rows, "chunks"):
        return map_tables(functools.partial(_as_pandas, function, blank), rows, blank)
    empty = blank.to_numpy()
    rows = rows.rechunk(dict.fromkeys(range(1, rows.ndim), -1))
    return rows.map_blocks(
        lambda block: np.asarray(function(block), empty.dtype) if block.shape[0] else empty,
        chunks=(rows.chunks[0], *((width,) for width in empty.shape[1:])),
        drop_axis=range(empty.ndim, rows.ndim),
        new_axis=list(range(rows.ndim, empty.ndim)) or None,
        meta=empty,
        token=method,
    )


def _as_pandas(function: Callable[[Any], Any], blank: Any, table: Any) -> Any:
    names = {"name": blank.name} if blank.ndim == 1 else {"columns": blank.columns}
    return type(blank)(np.asarray(function(table)), table.index, **names).astype(blank.dtypes)


def empty_answer(method: str, labels: Any = None, noun: str = "") -> Any:
    """For `Estimator.empty_result`. `labels` are the classes, or number the clusters or factors."""
    if method in ("predict_proba", "transform"):
        names = [f"{noun} {label}" if noun else f"p({label})" for label in labels]
        return pd.DataFrame(columns=names, dtype=float)
    kind = np.dtype(float) if labels is None or method != "predict" else np.asarray(labels).dtype
    name = "predicted" if method == "predict" else "log_density"
    return pd.Series(dtype=object if kind.kind in "US" else kind, name=name)
