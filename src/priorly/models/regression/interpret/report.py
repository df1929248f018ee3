"""The sections that a regression from a formula adds to its report."""

import functools
from collections.abc import Sequence
from typing import Any

from priorly.models.regression.data import Data
from priorly.models.regression.fit.fitted import Fitted
from priorly.models.regression.formula.design import Design
from priorly.models.regression.interpret.checks import check_calibration, predictive_check
from priorly.models.regression.interpret.effects import class_index, effects_on, mean_name
from priorly.models.regression.interpret.kept_table import MOST_ROWS, KeptTable
from priorly.report.page import Section

_MOST_CURVES = 12
_MOST_LEVELS = 20
_CURVE_ROWS = 500


def effect_sections(
    design: Design, fitted: Fitted, kept: KeptTable, classes: Sequence[Any]
) -> list[Section]:
    from priorly.report.plots import plot_curve

    if fitted.errors is not None:
        return []
    of, name = class_index(fitted.family, classes, None), mean_name(design, fitted.family, classes)
    effects, few = (effects_on(design, fitted, kept, of, most) for most in (MOST_ROWS, _CURVE_ROWS))
    columns = [n for n in effects.columns if len(effects.levels(n) or ()) <= _MOST_LEVELS]
    shown = [n for n in columns[:_MOST_CURVES] if effects.has_effect(n)]
    if not shown:
        return []
    curve = functools.partial(few.curve, at=None, points=20)
    figures = [(plot_curve(curve(n), name), f"The response by {n}") for n in shown]
    text = (
        f"The change in {name}, averaged over the rows with all else held as it is; "
        "p_positive is the probability that it is above zero. Bands are 90% intervals. "
        "These are associations unless the data come from an experiment."
    )
    if len(shown) < len(effects.columns):
        text += f" {len(shown)} of the {len(effects.columns)} predictors are shown."
    return [Section("Effects", text, effects.effects(shown), figures)]


def check_sections(fitted: Fitted, data: Data, response: str) -> list[Section]:
    check = predictive_check("posterior", fitted, data, response, None)
    calibration = check_calibration(fitted, data)
    figures = [(check.plot(), "The data beside simulations from the fit")]
    if fitted.errors is None:
        figures.append(
            (
                predictive_check("prior", fitted, data, response, None).plot(),
                "The data beside simulations from the priors",
            )
        )
    simulated = (
        "Data simulated from the fit should look like the real data: p_above, the share of "
        "simulations above the observed figure, should not be near 0 or 1."
    )
    stated = "Stated probabilities against observed rates, on the rows that were given."
    rates, picture = calibration.summary(), (calibration.plot(), "Rates against predictions")
    return [
        Section("Predictive checks", simulated, check.summary(), figures),
        Section("Calibration", stated, rates, [picture]),
    ]
