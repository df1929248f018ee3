"""What commands, reports, decisions, saving and streaming ask of a model.

`models.base.Estimator` gives every model a default for each method of the first five protocols. The
rest are abilities that only some models have, and that callers test with `isinstance`.
"""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, runtime_checkable

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from priorly.decisions.beliefs import ResponseMoments
    from priorly.inference.results import Diagnostics, Draws, Evidence
    from priorly.io.saving.schema import SavedState
    from priorly.numerics.arrays import Array, Matrix
    from priorly.report.page import Section


class InputColumns(NamedTuple):
    """The columns that a fitted model reads from a table, and the labels that it knows in them."""

    columns: Sequence[str]
    optional: Sequence[str] = ()
    levels: Mapping[str, Sequence[Any]] = {}


class Saveable(Protocol):
    """For `save`, `load` and checkpoints."""

    @classmethod
    def saved_state(cls) -> "SavedState":
        """The fitted attributes that a file holds."""

    def check_state(self) -> None:
        """Raise an error if state from a file could send a kernel out of bounds."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments."""

    def __sklearn_is_fitted__(self) -> bool: ...


class Reportable(Protocol):
    """For printing a fit, its JSON and its report."""

    def heading(self) -> list[str]:
        """Lines that say what was fitted to what."""

    def facts(self) -> dict[str, Any]:
        """What a command's JSON holds beside the summary and the diagnostics."""

    def report_sections(self) -> list["Section"]:
        """The body of the report."""

    def named_draws(self) -> "Draws":
        """Posterior draws by name, for `probability`."""

    def summary(self) -> "pd.DataFrame": ...

    def diagnostics(self) -> "Diagnostics": ...

    def describe(self, most: int = 60) -> str: ...

    def probability(self, statement: str) -> float: ...

    def report(self, path: str | os.PathLike[str]) -> None: ...

    def save(self, path: str | os.PathLike[str]) -> None: ...


class TableModel(Protocol):
    """For the commands that give a fitted model a table: `predict`, `suggest`, `update` and `show`."""

    def input_columns(self, learning: bool) -> InputColumns | None:
        """The columns that predicting, or else learning, takes from a file. None means all."""

    def row_problems(self, frame: "pd.DataFrame") -> "Array":
        """Why each row of a table cannot be predicted, or "" where it can."""

    def as_input(self, frame: "pd.DataFrame") -> Any:
        """The table in the form that the model's own methods take."""

    def prediction_columns(self, frame: "pd.DataFrame", mass: float) -> dict[str, Any]:
        """The columns that `priorly predict` adds to a table."""

    def update_from_table(self, frame: "pd.DataFrame", weights: str | None) -> None:
        """`partial_fit` on a table, with the name of any column of weights."""

    def attach_table(self, frame: "pd.DataFrame") -> None:
        """Take rows for the effects and checks of a model that kept none."""


class Streamable(Protocol):
    """For Dask data and scanned files."""

    def fit_partitions(self, *arguments: Any, **options: Any) -> Self:
        """`fit`, with the same arguments, of which some are in partitions."""

    def empty_result(self, method: str) -> "pd.Series | pd.DataFrame | None":
        """What a method such as `predict` gives for no rows; None if it cannot run by partition."""


class FittedModel(Saveable, Reportable, TableModel, Streamable, Protocol):
    """All of the above, as every estimator has it."""


@runtime_checkable
class Plottable(Protocol):
    def plot(self) -> "Figure": ...


@runtime_checkable
class HasPriors(Protocol):
    @property
    def priors_(self) -> Mapping[str, Any]: ...


@runtime_checkable
class HasPredictive(Protocol):
    def predictive(self, *rows: Any) -> Any: ...


@runtime_checkable
class Classifier(Protocol):
    classes_: "Array"

    def predict_proba(self, rows: Any, /) -> "Matrix": ...


@runtime_checkable
class PointPredictor(Protocol):
    def predict(self, rows: Any, /) -> "Array": ...


@runtime_checkable
class Transformer(Protocol):
    def transform(self, rows: Any, /) -> "Array": ...


@runtime_checkable
class Updatable(Protocol):
    def partial_fit(self, *data: Any) -> Self: ...


@runtime_checkable
class HasEvidence(Protocol):
    def evidence(self) -> "Evidence": ...

    def has_discrete_response(self) -> bool | None:
        """Whether the evidence is a probability or a density; None if the model cannot say."""


@runtime_checkable
class HasEffects(Protocol):
    def effects(self) -> "pd.DataFrame": ...


@runtime_checkable
class HasResponseMoments(Protocol):
    def response_moments(self, candidates: Any, /) -> "ResponseMoments":
        """The posterior mean and covariance of the expected response at some rows, for `suggest`."""


HOOKS = (
    "as_input",
    "attach_table",
    "check_state",
    "empty_result",
    "facts",
    "fit_partitions",
    "has_discrete_response",
    "heading",
    "input_columns",
    "named_draws",
    "prediction_columns",
    "report_sections",
    "response_moments",
    "row_problems",
    "saved_state",
    "update_from_table",
)
"""The methods above that serve the package, and that the reference leaves out."""
