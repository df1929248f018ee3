"""A model's predictions as a table, with a row for each row of the input."""

from typing import Any

import numpy as np
import pandas as pd

from priorly.errors import PriorlyError
from priorly.io.streaming.dask_data import as_partitions, map_tables
from priorly.io.streaming.partitions import Partitions
from priorly.protocols import Classifier, HasPredictive, PointPredictor, TableModel, Transformer


def prediction_table(model: TableModel, frame: pd.DataFrame, mass: float) -> pd.DataFrame:
    """A row that cannot be predicted stays, empty but for its `problem`."""
    faults = model.row_problems(frame)
    good = faults == ""
    table = pd.DataFrame()
    if good.any():
        columns = model.prediction_columns(frame if good.all() else frame[good], mass)
        table = pd.DataFrame(columns, np.flatnonzero(good), copy=False)
    if not good.all():
        exact = {name: object for name, kind in table.dtypes.items() if kind.kind in "biu"}
        table = table.astype(exact).reindex(range(len(frame)))
    return table.assign(problem=faults).set_axis(frame.index)


def empty_prediction_table(model: TableModel, parts: Partitions, mass: float) -> pd.DataFrame:
    """The table without rows, in types that allow gaps. `parts` give tables."""

    def columns(frame: pd.DataFrame) -> Any:
        good = frame[model.row_problems(frame) == ""].head()
        if good.empty:
            return None
        found = prediction_table(model, good, mass)
        exact = found.select_dtypes(exclude="floating").convert_dtypes()
        return found.astype(exact.dtypes)[:0]

    blank = parts.first(columns, "Starting")
    if blank is None:
        fault = parts.first(lambda frame: model.row_problems(frame)[0], "Starting")
        raise PriorlyError(f"no row can be predicted: {fault or 'there are none'}")
    return blank


def lazy_prediction_table(model: TableModel, table: Any, mass: float) -> Any:
    blank = empty_prediction_table(model, as_partitions(table), mass)

    def predict(frame: pd.DataFrame) -> pd.DataFrame:
        found = prediction_table(model, frame, mass)
        return found.reindex(columns=blank.columns).astype(blank.dtypes)

    return map_tables(predict, table, blank)


def default_columns(model: object, rows: Any, mass: float) -> dict[str, Any]:
    """Class probabilities, or else a mean and interval, or else whatever the model gives."""
    if isinstance(model, Classifier):
        probabilities = model.predict_proba(rows)
        columns = {f"p({label})": probabilities[:, at] for at, label in enumerate(model.classes_)}
        return {"predicted": np.asarray(model.classes_)[probabilities.argmax(axis=1)], **columns}
    if isinstance(model, HasPredictive):
        predictive = model.predictive(rows)
        low, high = predictive.interval(mass)
        return {"mean": predictive.mean(), "low": low, "high": high}
    if isinstance(model, PointPredictor):
        name, values = "predicted", np.asarray(model.predict(rows))
    elif isinstance(model, Transformer):
        name, values = "component", np.asarray(model.transform(rows))
    else:
        raise PriorlyError(f"a {type(model).__name__} makes no predictions for the rows of a table")
    if values.ndim == 1:
        return {name: values}
    return {f"{name} {at + 1}": column for at, column in enumerate(values.T)}
