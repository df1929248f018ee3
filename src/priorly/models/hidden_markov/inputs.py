"""Checks on sequences, their lengths, and the moves that a chain may make."""

from typing import Any

import numpy as np
import pandas as pd

from priorly.errors import PriorlyError, unknown
from priorly.io.tables.columns import as_frame
from priorly.numerics.arrays import Integers, Matrix


def sequence_frame(X: Any, columns: list[str] | None = None) -> pd.DataFrame:
    """An array's columns go by place, and a table's by name."""
    if isinstance(X, pd.Series):
        X = X.to_numpy() if X.name is None else X.to_frame()
    if isinstance(X, np.ndarray | list | tuple):
        try:
            frame = pd.DataFrame(X).infer_objects()
        except ValueError:
            raise PriorlyError(
                "X must have a row for each step; join sequences with lengths"
            ) from None
        if columns is not None and frame.shape[1] != len(columns):
            raise PriorlyError(f"X has {frame.shape[1]} columns, but the fit had {len(columns)}")
        frame.columns = columns or [f"x{at}" for at in range(frame.shape[1])]
    else:
        frame = as_frame(X).rename(columns=str)
    if frame.empty:
        raise PriorlyError("X has no rows, or no columns")
    return frame


def sequence_bounds(lengths: Any, rows: Any) -> Integers:
    given = np.atleast_1d(len(rows) if lengths is None else lengths)
    if given.ndim > 1 or given.dtype.kind not in "iu" or (given < 1).any():
        raise PriorlyError("lengths must be a list of whole numbers from 1 up")
    if (total := sum(given.tolist())) != len(rows):
        raise PriorlyError(f"lengths add up to {total:,}, but there are {len(rows):,} rows")
    return np.append(0, given.astype(np.int64).cumsum())


def first_states(start: Any, rows: Any, size: int | None) -> tuple[Integers, int]:
    states = np.asarray(start)
    if size is None:
        raise PriorlyError("start needs a number for n_states")
    if (
        states.shape != (len(rows),)
        or states.dtype.kind not in "iu"
        or not ((states >= 0) & (states < size)).all()
    ):
        raise PriorlyError(
            f"start must give each of the {len(rows):,} rows a state from 0 to {size - 1}"
        )
    return states.astype(np.int64), size


def allowed_transitions(transitions: Any, size: int | None) -> Matrix | None:
    """Ones and zeros, with a last row for where a sequence may start."""
    if transitions is None:
        return None
    if isinstance(transitions, str):
        if transitions != "left-to-right":
            raise unknown("transitions", transitions, ["left-to-right"])
        if size is None:
            raise PriorlyError("transitions='left-to-right' needs a number for n_states")
        return np.vstack([np.eye(size) + np.eye(size, k=1), np.eye(1, size)])
    mask = np.atleast_1d(np.asarray(transitions, object))
    size = size or len(mask)
    if mask.shape != (size, size) or not ((mask == 0) | (mask == 1)).all():
        raise PriorlyError(f"transitions must be a {size} x {size} array of true and false")
    if not (mask == 1).any(axis=1).all():
        raise PriorlyError("transitions must allow each state some move, if only to itself")
    return np.vstack([mask == 1, np.ones(size)])
