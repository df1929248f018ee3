"""Decorators that say what an estimator's method does with Dask data or scanned files.

Every method that takes rows needs one: NumPy would otherwise quietly load all of a Dask array.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from priorly.errors import NeedsMemoryError
from priorly.io.streaming.dask_data import map_tables
from priorly.io.streaming.partitions import is_lazy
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
        return _by_rows(functools.partial(method, model), rows, method.__name__, empty)

    return _if_lazy(method, run)


def in_memory(method: Method) -> Method:
    """For a method that needs all its rows at once: partitioned data are refused."""

    def refuse(model: FittedModel, *arguments: Any, **options: Any) -> None:
        raise _refusal(model, method.__name__)

    return _if_lazy(method, refuse)


def _if_lazy(method: Method, instead: Callable[..., Any]) -> Method:
    @functools.wraps(method)
    def dispatch(self: FittedModel, *arguments: Any, **options: Any) -> Any:
        lazy = any(map(is_lazy, (*arguments, *options.values())))
        return (instead if lazy else method)(self, *arguments, **options)

    return cast(Method, dispatch)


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
