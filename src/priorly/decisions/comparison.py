"""Which of several models the data favour, and their average."""

import html
import inspect
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from priorly import distributions as dist
from priorly.distributions.base import NON_NEGATIVE
from priorly.errors import PriorlyError, listing
from priorly.inference.results import MOST_PARETO_K, Evidence
from priorly.numerics.arrays import Vector
from priorly.protocols import HasEvidence
from priorly.report.tables import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The default priors are tried this many times as wide.
_WIDTHS = (0.25, 4.0)
_LARGE_SHIFT = 0.25
_HEADINGS = {
    "probability": ("probability", "{:.4f}"),
    "prior": ("prior", "{:.3g}"),
    "log_evidence": ("log evidence", "{:.2f}"),
    "evidence_error": ("±", "{:.2f}"),
    "bayes_factor": ("Bayes factor", "{:.3g}"),
    "loo_difference": ("LOO difference", "{:.1f}"),
    "loo_error": ("±", "{:.1f}"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Models side by side, in the order given.

    Attributes:
        table: A row for each model. `bayes_factor` is against the most probable model, and
            `loo_difference` against the best leave-one-out score.
        sensitivity: The probabilities with the default priors narrower and wider, by factor.
        sensitive: Whether another model comes first at one of those widths.
        ok: Whether every fit passed its check, and every evidence is more than a bound.
        notes: What a reader should know before trusting the ranking.
    """

    models: dict[Any, Any]
    table: pd.DataFrame
    sensitivity: pd.DataFrame
    sensitive: bool
    ok: bool
    notes: list[str]

    @property
    def probabilities(self) -> pd.Series:
        return self.table["probability"]

    @property
    def best(self) -> Any:
        return self.probabilities.idxmax()

    @property
    def bayes_factors(self) -> pd.DataFrame:
        """The evidence of each row's model over that of each column's."""
        logs, names = self.table["log_evidence"].to_numpy(), self.table.index
        with np.errstate(over="ignore"):
            return pd.DataFrame(np.exp(logs[:, None] - logs), names, names)

    def predictive(self, *arguments: Any, **options: Any) -> dist.Mixture:
        """The models' predictives, averaged by their probabilities."""
        parts = [model.predictive(*arguments, **options) for model in self.models.values()]
        return dist.Mixture(parts, self.probabilities.to_numpy())

    def plot(self) -> "Figure":
        """The probabilities, with their range over prior widths, and the leave-one-out scores."""
        from priorly.report.choices import plot_comparison

        return plot_comparison(self.table, self.sensitivity)

    def __repr__(self) -> str:
        ranked = self.table.sort_values("probability", ascending=False, kind="stable")
        texts = ranked[list(_HEADINGS)].apply(lambda c: c.map(_HEADINGS[c.name][1].format))
        texts = texts.replace("nan", "").rename(index=printable).rename_axis(None)
        table = texts.to_string(header=[heading for heading, _ in _HEADINGS.values()])
        return "\n".join([table, "", *map(printable, self.notes)]).rstrip()

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


def compare(models: Mapping[Any, Any], prior: Any = None) -> Comparison:
    """Weigh fitted models by their evidence, and score them by leave-one-out prediction.

    Args:
        models: Fitted models by name, all of the same responses in the same rows.
        prior: Their prior probabilities or odds, in order or by name; equal by default.

    Returns:
        A `Comparison`, with `table`, `notes`, `predictive` and `plot`.

    Examples:
        >>> penguins = pr.read_table("examples/data/penguins.csv").dropna()
        >>> fits = {f: pr.Regression(f"body_mass_g ~ {f}").fit(penguins) for f in ["1", "sex"]}
        >>> pr.compare(fits).table["probability"].idxmax()
        'sex'
    """
    if not isinstance(models, Mapping) or len(models) < 2:
        raise PriorlyError("compare needs two or more fitted models by name: {'a': a, 'b': b}")
    names, shares = list(models), _prior_shares(prior, list(models))
    evidences = [_evidence(name, model) for name, model in models.items()]
    _check_same_data(models)
    _check_same_measure(models)
    logs = np.array([evidence.log_value for evidence in evidences])
    errors = np.array([evidence.std_error for evidence in evidences])
    probabilities = _probabilities(logs, shares)
    best = int(probabilities.argmax())
    notes = [
        f"{n!r} failed its check: {m.diagnostics().advice}"
        for n, m in models.items()
        if not m.diagnostics().ok
    ]
    notes += [
        f"The evidence of {n!r} is only a bound."
        for n, e in zip(names, evidences, strict=True)
        if e.is_bound
    ]
    ok = not notes
    for at, name in enumerate(names):
        if "maximised" in evidences[at].method:
            notes.append(
                f"{name!r} learned its prior from these data, which flatters its evidence."
            )
        error = math.hypot(errors[at], errors[best])
        if (
            at != best
            and error
            and probabilities[at] * math.exp(min(2 * error, 700)) > probabilities[best]
        ):
            notes.append(f"{names[best]!r} leads {name!r} by less than the evidence's own error.")
    with np.errstate(over="ignore"):
        factors = np.exp(logs - logs[best])
    table = pd.DataFrame(
        {
            "probability": probabilities,
            "prior": shares,
            "log_evidence": logs,
            "evidence_error": errors,
            "bayes_factor": factors,
            **_leave_one_out(models, notes),
        },
        pd.Index(names, name="model", tupleize_cols=False),
    )
    widths = {1.0: probabilities}
    for width in _WIDTHS:
        try:
            moved = [_widened(model, width) for model in models.values()]
            widths[width] = _probabilities(np.array(moved), shares)
        except PriorlyError as error:
            notes.append(f"Default priors {width:g} times as wide could not be tried: {error}.")
    sensitivity = pd.DataFrame(widths, table.index).sort_index(axis=1).rename_axis(columns="width")
    rivals = {w: names[found.argmax()] for w, found in widths.items() if found.argmax() != best}
    for width, rival in rivals.items():
        notes.append(
            f"The ranking hangs on the default priors: at {width:g} times their width, {rival!r} "
            "comes first. Set priors that you believe, or go by the leave-one-out scores."
        )
    low, high = sensitivity.iloc[best].min(), sensitivity.iloc[best].max()
    if not rivals and high - low > _LARGE_SHIFT:
        notes.append(
            f"With default priors {_WIDTHS[0]:g} to {_WIDTHS[1]:g} times as wide, the probability "
            f"of {names[best]!r} runs from {low:.2f} to {high:.2f}."
        )
    return Comparison(dict(models), table, sensitivity, bool(rivals), ok, notes)


def _prior_shares(prior: Any, names: list[Any]) -> Vector:
    if isinstance(prior, Mapping | pd.Series):
        if set(prior.keys()) != set(names):
            raise PriorlyError(
                f"prior must name the models {listing(names)}, not {listing(prior.keys())}"
            )
        prior = [prior[name] for name in names]
    odds = NON_NEGATIVE.check(np.ones(len(names)) if prior is None else prior, "each model's prior")
    if odds.shape != (len(names),) or not odds.any():
        raise PriorlyError(f"prior needs {len(names)} numbers, not all zero; it is {prior!r}")
    return odds / odds.sum()


def _evidence(name: Any, model: object) -> Evidence:
    if not isinstance(model, HasEvidence):
        raise PriorlyError(f"{name!r} is of type {type(model).__name__}, which has no evidence")
    try:
        return model.evidence()
    except PriorlyError as error:
        raise PriorlyError(f"{name!r}: {error}") from None


def _check_same_data(models: Mapping[Any, Any]) -> None:
    (first_name, first), *rest = models.items()
    for name, model in rest:
        # A fingerprint adds up over batches, so it also matches a stream with a single fit.
        stamps = [(m.n_rows_, m.fingerprint_) for m in (first, model) if hasattr(m, "fingerprint_")]
        if model.data_digest_ == first.data_digest_ or (
            len(stamps) == 2 and stamps[0] == stamps[1] and _streamed(first, model)
        ):
            continue
        counts = [getattr(m, "n_rows_", None) for m in (first, model)]
        cause = (
            "responses, weights or rows"
            if counts[0] == counts[1]
            else f"rows ({counts[0]:,} and {counts[1]:,}; drop rows with missing values first)"
        )
        raise PriorlyError(
            f"{first_name!r} and {name!r} were fitted to different {cause}, "
            "so their evidence cannot be compared"
        )


def _check_same_measure(models: Mapping[Any, Any]) -> None:
    """A density depends on the response's units and a probability does not, so neither can win."""
    by_kind = {model.has_discrete_response(): name for name, model in models.items()}
    if True in by_kind and False in by_kind:
        raise PriorlyError(
            f"{by_kind[True]!r} gives the responses probabilities and {by_kind[False]!r} gives them "
            "densities, so their evidence cannot be compared; compare models of counts or classes "
            "with one another, or judge each by its diagnostics().concerns"
        )


def _streamed(*models: Any) -> bool:
    return any(model.rows_ is None for model in models)


def _widened(model: Any, width: float) -> float:
    """Only a model with default priors of a set width takes `widen`."""
    options = {"widen": width} if "widen" in inspect.signature(model.evidence).parameters else {}
    return model.evidence(**options).log_value


def _probabilities(logs: Vector, shares: Vector) -> Vector:
    with np.errstate(divide="ignore"):
        joint = logs + np.log(shares)
    weights = np.exp(joint - joint.max())
    return weights / weights.sum()


def _leave_one_out(models: Mapping[Any, Any], notes: list[str]) -> dict[str, Any]:
    """Differences are taken row by row, so their errors are far below those of the scores."""
    scores = {}
    for name, model in models.items():
        try:
            scores[name] = model.loo()
        except (PriorlyError, AttributeError) as error:
            notes.append(f"{name!r} has no leave-one-out score: {error}.")
            continue
        if doubtful := np.count_nonzero(~(scores[name].pareto_k < MOST_PARETO_K)):
            notes.append(
                f"The leave-one-out score of {name!r} is doubtful: Pareto k is over "
                f"{MOST_PARETO_K} in {doubtful:,} of its rows."
            )
    figures = np.full((len(models), 3), math.nan)
    for at, name in enumerate(models):
        if name in scores:
            top, own = max(scores.values(), key=lambda loo: loo.log_score), scores[name]
            figures[at] = own.log_score, *own.total(own.pointwise - top.pointwise)
    return dict(zip(("loo", "loo_difference", "loo_error"), figures.T, strict=True))
