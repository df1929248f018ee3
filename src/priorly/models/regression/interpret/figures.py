"""What a regression's pictures show. `report.effects` draws them."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from priorly.errors import PriorlyError
from priorly.io.tables.columns import Labels
from priorly.models.regression.fit.fitted import Fitted
from priorly.models.regression.formula.reading import TableReader
from priorly.models.regression.interpret.effects import Effects
from priorly.models.regression.interpret.residual_checks import CheckedRows, SampledResiduals
from priorly.report.tables import summarise_draws

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_DOTS, _BINS = 3000, 10


def curve_figure(effects: Effects, reader: TableReader, column: str, at: Any) -> "Figure":
    from priorly.report.effects import plot_curves

    curve = effects.curve(column, at, 40)
    return plot_curves(curve, effects.outcome, _data_beside(effects, reader, column))


def _data_beside(effects: Effects, reader: TableReader, column: str) -> pd.DataFrame | None:
    """The responses on the curve's scale. Classes are shown as their shares, in bins of the column."""
    frame, family, by = effects.frame, reader.family, list(effects.question.by)
    needed = [*reader.design.response.columns(), *reader.design.predictor_columns]
    if not all(name in frame for name in needed):
        return None
    observed = reader.observe(frame, effects.weights)
    data, table = (
        reader.data(observed),
        frame.loc[observed.kept, list(dict.fromkeys([column, *by]))],
    )
    y = data.response if data.trials is None else data.response / np.maximum(data.trials, 1)
    if not (family.binary or family.has_classes):
        # The curve averages over the rows' offsets, so each response is moved to that average.
        offset, weights = data.rows.offset, data.row_weights
        if family.link == "log":
            y = y * np.average(np.exp(offset), weights=weights) / np.exp(offset)
        elif family.link == "identity":
            y = y + np.average(offset, weights=weights) - offset
        return table.assign(**{"": y}).iloc[:: -(-len(table) // _MOST_DOTS)]
    if effects.levels(column) is None and not isinstance(effects.values(column), Labels):
        bins = pd.qcut(table[column], _BINS, duplicates="drop")
        table[column] = table[column].groupby(bins, observed=True).transform("mean")
    index = 1 if family.binary else effects.class_index
    shown = range(len(effects.classes)) if index is None else [index]
    keys, parts = [table[name] for name in table], []
    totals = pd.Series(data.row_weights, table.index).groupby(keys, observed=True).sum()
    for at in shown:
        hits = (
            pd.Series(data.row_weights * (y == at), table.index).groupby(keys, observed=True).sum()
        )
        own = hits.index.to_frame(index=False).assign(**{"class": effects.classes[at]})
        parts.append(own.assign(**{"": (hits / totals).to_numpy()}))
    return pd.concat(parts, ignore_index=True)


def groups_figure(fitted: Fitted) -> "Figure":
    from priorly.report.effects import plot_group_effects

    draws, terms = fitted.draws, fitted.structure.random_terms
    names = [name for term in terms if term.independent for name in term.effect_names]
    if not names:
        raise PriorlyError("the model has no group terms; add one such as (1 | g)")
    return plot_group_effects(
        {name: summarise_draws(draws, [name]).set_axis(draws.labels[name]) for name in names}
    )


def residuals_figure(fitted: Fitted, rows: CheckedRows) -> "Figure":
    """The residuals are those of one posterior draw, so a right model gives exactly normal ones."""
    from priorly.report.effects import plot_residuals

    found = SampledResiduals(fitted, rows)
    along = {"linear predictor": found.predictor[0], **found.columns}
    return plot_residuals(found.residuals.scores[0], along, rows.dates)
