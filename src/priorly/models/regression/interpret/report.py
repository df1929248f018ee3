"""The sections that a regression from a formula adds to its report."""

from dataclasses import replace

from priorly.models.regression.data import Data
from priorly.models.regression.fit.fitted import Fitted
from priorly.models.regression.interpret.checks import check_calibration, predictive_check
from priorly.models.regression.interpret.effects import Effects
from priorly.report.page import Section
from priorly.report.tables import notes_of

_MOST_CURVES = 12
_MOST_LEVELS = 20
_MOST_CLASSES = 8
_CURVE_ROWS = 500


def effect_sections(effects: Effects) -> list[Section]:
    from priorly.report.effects import plot_curves

    columns = [n for n in effects.columns if len(effects.levels(n) or ()) <= _MOST_LEVELS]
    if not (shown := columns[:_MOST_CURVES]):
        return []
    few, figures = replace(effects, most_rows=_CURVE_ROWS), []
    if len(effects.classes) <= _MOST_CLASSES:
        figures = [
            (plot_curves(few.curve(name, None, 20), effects.outcome), f"The response by {name}")
            for name in shown
        ]
    sloped = [name for name in shown if effects.has_effect(name)]
    table = effects.effects(sloped) if sloped else None
    text = [
        *([] if table is None else notes_of(table)),
        "p_positive is the probability of an increase. Bands are 90% intervals.",
        "These are associations unless the data come from an experiment.",
    ]
    if len(shown) < len(effects.columns):
        text.append(f"{len(shown)} of the {len(effects.columns)} predictors are shown.")
    return [Section("Effects", " ".join(text), table, figures)]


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
    sections = [Section("Calibration", stated, rates, [picture])]
    if fitted.family.has_classes and not fitted.family.needs_order:
        # The mean and SD of unordered classes' codes mean nothing.
        return sections
    return [Section("Predictive checks", simulated, check.summary(), figures), *sections]
