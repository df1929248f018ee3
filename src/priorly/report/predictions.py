"""A model's predictions as a table, with a row for each row of the input."""

from typing import Any

import numpy as np
import pandas as pd

from priorly.errors import PriorlyError
from priorly.io.streaming.dask_data import as_partitions, map_tables
from priorly.io.streaming.partitions import Partitions


def prediction_table(model: Any, frame: pd.DataFrame, mass: float) -> pd.DataFrame:
    """A row that cannot be predicted stays, empty but for its `problem`."""
    faults = model._faults(frame)
    good = faults == ""
    table = pd.DataFrame()
    if good.any():
        columns = model._predictions(frame if good.all() else frame[good], mass)
        table = pd.DataFrame(columns, np.flatnonzero(good), copy=False)
    if not good.all():
        exact = {name: object for name, kind in table.dtypes.items() if kind.kind in "biu"}
        table = table.astype(exact).reindex(range(len(frame)))
    return table.assign(problem=faults).set_axis(frame.index)


def prediction_columns(model: Any, parts: Partitions, mass: float) -> pd.DataFrame:
    """The table without rows, in types that allow gaps. `parts` give tables."""

    def columns(frame: pd.DataFrame) -> Any:
        good = frame[model._faults(frame) == ""].head()
        if good.empty:
            return None
        found = prediction_table(model, good, mass)
        exact = found.select_dtypes(exclude="floating").convert_dtypes()
        return found.astype(exact.dtypes)[:0]

    blank = parts.first(columns, "Starting")
    if blank is None:
        fault = parts.first(lambda frame: model._faults(frame)[0], "Starting")
        raise PriorlyError(f"no row can be predicted: {fault or 'there are none'}")
    return blank


def lazy_prediction_table(model: Any, table: Any, mass: float) -> Any:
    blank = prediction_columns(model, as_partitions(table), mass)

    def predict(frame: pd.DataFrame) -> pd.DataFrame:
        found = prediction_table(model, frame, mass)
        return found.reindex(columns=blank.columns).astype(blank.dtypes)

    return map_tables(predict, table, blank)


def from_verbs(model: Any, rows: Any, mass: float) -> dict[str, Any]:
    """Class probabilities, or else a mean and interval, or else whatever the model gives."""
    if hasattr(model, "classes_") and hasattr(model, "predict_proba"):
        chances = model.predict_proba(rows)
        columns = {f"p({label})": chances[:, at] for at, label in enumerate(model.classes_)}
        return {"predicted": np.asarray(model.classes_)[chances.argmax(axis=1)], **columns}
    if hasattr(model, "predictive"):
        predictive = model.predictive(rows)
        low, high = predictive.interval(mass)
        return {"mean": predictive.mean(), "low": low, "high": high}
    for verb, name in (("predict", "predicted"), ("transform", "component")):
        if hasattr(model, verb):
            values = np.asarray(getattr(model, verb)(rows))
            if values.ndim == 1:
                return {name: values}
            return {f"{name} {at + 1}": column for at, column in enumerate(values.T)}
    raise PriorlyError(f"a {type(model).__name__} makes no predictions for the rows of a table")
