"""What a verb does when it is given Dask data or scanned files instead of rows in memory."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from priorly.errors import NeedsMemoryError
from priorly.io.streaming.dask_data import map_tables
from priorly.io.streaming.partitions import is_lazy

ROW_VERBS = ("predict", "predict_proba", "score_samples", "transform")
VERBS = (*ROW_VERBS, "fit", "partial_fit", "predictive", "score")


def aware(method: Callable[..., Any], verb: str) -> Callable[..., Any]:
    """Without this, NumPy would quietly load all of a Dask array."""

    @functools.wraps(method)
    def dispatch(self: Any, *arguments: Any, **options: Any) -> Any:
        if not any(map(is_lazy, (*arguments, *options.values()))):
            return method(self, *arguments, **options)
        if verb == "fit":
            return self._fit_partitions(*arguments, **options)
        if verb in ROW_VERBS and len(arguments) + len(options) == 1:
            self._require_fit()
            rows, blank = (*arguments, *options.values())[0], self._blank(verb)
            if blank is not None:
                return _by_rows(functools.partial(method, self), rows, verb, blank)
        ways = {"partial_fit": "fit streams", "predictive": "predictions gives lazy intervals"}
        raise NeedsMemoryError(f"{verb} of a {type(self).__name__}", ways.get(verb, ""))

    return dispatch


def _by_rows(function: Callable[[Any], Any], rows: Any, verb: str, blank: Any) -> Any:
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
        token=verb,
    )


def _as_pandas(function: Callable[[Any], Any], blank: Any, table: Any) -> Any:
    names = {"name": blank.name} if blank.ndim == 1 else {"columns": blank.columns}
    return type(blank)(np.asarray(function(table)), table.index, **names).astype(blank.dtypes)


def blank_answer(verb: str, labels: Any = None, noun: str = "") -> Any:
    """For `Estimator._blank`. `labels` are the model's classes, or number its clusters or factors."""
    if verb in ("predict_proba", "transform"):
        names = [f"{noun} {label}" if noun else f"p({label})" for label in labels]
        return pd.DataFrame(columns=names, dtype=float)
    kind = np.dtype(float) if labels is None or verb != "predict" else np.asarray(labels).dtype
    name = "predicted" if verb == "predict" else "log_density"
    return pd.Series(dtype=object if kind.kind in "US" else kind, name=name)
