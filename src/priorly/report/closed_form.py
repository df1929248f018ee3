"""Figures of posteriors that have a closed form."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from priorly.distributions.compound import Mixture
from priorly.report.plots import FILL, INK, MUTED, literal, new_figure
from priorly.report.tables import format_number

_MOST_PANELS = 12
_MOST_INTERVALS = 40


def plot_closed_form(
    summary: pd.DataFrame, parts: list[Any], priors: list[Any], title: str
) -> Figure:
    """A panel for each entry of `parts`: its density and central 90%, with the prior dashed."""
    if len(summary) > _MOST_PANELS:
        return plot_shrinkage(summary, title)
    columns = min(len(summary), 3 if len(summary) in (5, 6, 9) else 4)
    figure, axes = new_figure(-(-len(summary) // columns), columns, (max(2.9, 6 / columns), 2.4))
    figure.suptitle(literal(title), fontsize=11)
    for panel in axes[len(summary) :]:
        panel.set_axis_off()
    panels = zip(axes, summary.iterrows(), strict=False)
    for part, prior in zip(parts, priors, strict=True):
        first, last = part.interval(0.998 if np.all(np.isfinite(part.var())) else 0.94)
        grid = np.linspace(first, last, 300)
        curves = [
            np.reshape(a, (300, -1)) for a in (grid, *(_density(d, grid) for d in (part, prior)))
        ]
        for entry, (x, after, before) in enumerate(zip(*(c.T for c in curves), strict=True)):
            panel, (name, row) = next(panels)
            panel.plot(x, after, color=INK, linewidth=1.3, label="posterior")
            panel.fill_between(x, after, where=(x >= row.q05) & (x <= row.q95), color=FILL)
            panel.plot(x, before, color=MUTED, linewidth=1, linestyle="--", label="prior")
            top = np.max(after[np.isfinite(after)], initial=0.0) or 1.0
            for value, mass in _atoms(part, entry):
                panel.vlines(value, 0, top, color=INK, linewidth=2.5)
                panel.annotate(f" {mass:.1%}", (value, top), fontsize=8, va="top")
            mean, low, high = (format_number(row[key], row["sd"]) for key in ("mean", "q05", "q95"))
            panel.set_title(f"{literal(name, 36)}\n{mean}  (90%: {low} to {high})", fontsize=8.5)
            panel.set(yticks=[], ylim=(0, 1.08 * top))
            panel.spines["left"].set_visible(False)
            panel.locator_params(axis="x", nbins=4)
    axes[0].legend(fontsize=8, frameon=False)
    return figure


def _density(belief: Any, grid: Any) -> Any:
    """The density of the continuous part alone."""
    if isinstance(belief, Mixture):
        pairs = zip(belief.weights, belief.components, strict=True)
        return sum(weight * _density(part, grid) for weight, part in pairs)
    return np.zeros_like(grid) if belief.discrete else np.exp(belief.log_prob(grid))


def _atoms(belief: Any, entry: int) -> list[tuple[float, float]]:
    if isinstance(belief, Mixture):
        pairs = zip(belief.weights, belief.components, strict=True)
        return [(x, weight * mass) for weight, part in pairs for x, mass in _atoms(part, entry)]
    return [(np.ravel(belief.mean())[entry], 1.0)] if belief.discrete else []


def plot_shrinkage(summary: pd.DataFrame, title: str) -> Figure:
    """Each row's median and central 90%, beside what its own data alone would say."""
    kinds = list(
        summary.groupby(summary.index.str.replace(r"(?s)\[.*", "", regex=True), sort=False)
    )
    height = 1.2 + 0.17 * min(max(len(rows) for _, rows in kinds), _MOST_INTERVALS)
    figure, axes = new_figure(1, len(kinds), (6.5 if len(kinds) == 1 else 4.5, height))
    figure.suptitle(literal(title), fontsize=11)
    for panel, (kind, every) in zip(axes, kinds, strict=True):
        rows = every.nlargest(_MOST_INTERVALS, "q50").iloc[::-1]
        places = np.arange(len(rows))
        panel.hlines(places, rows.q05, rows.q95, color=FILL, linewidth=4)
        panel.plot(rows.q50, places, "o", color=INK, markersize=4, label="posterior, with 90%")
        if "mle" in rows:
            panel.plot(rows.mle, places, "x", color=MUTED, markersize=4, label="data alone")
        panel.set_yticks(places, [literal(name[len(kind) + 1 : -1], 28) for name in rows.index])
        cut = f" (the {len(rows)} largest of {len(every):,})" * (len(rows) < len(every))
        panel.set_xlabel(literal(kind) + cut, fontsize=9)
    figure.legend(
        *axes[0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=2,
        fontsize=8,
        frameon=False,
    )
    return figure
