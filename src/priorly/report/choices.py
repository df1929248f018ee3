"""Figures for choosing among models or among variants."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from priorly.numerics.arrays import Matrix
from priorly.report.plots import FILL, INK, MUTED, literal, new_figure, smooth_density


def plot_comparison(table: pd.DataFrame, sensitivity: pd.DataFrame) -> Figure:
    order = np.argsort(table["probability"].to_numpy(), kind="stable")
    table, sensitivity, places = table.iloc[order], sensitivity.iloc[order], np.arange(len(table))
    figure, (left, right) = new_figure(1, 2, (5.2, 1.3 + 0.4 * len(table)))
    left.barh(places, table["probability"], 0.6, color=FILL)
    low, high = sensitivity.min(axis=1), sensitivity.max(axis=1)
    left.hlines(places, low, high, color=INK)
    for place, probability, end in zip(places, table["probability"], high, strict=True):
        left.annotate(f"  {probability:.3f}", (end, place), va="center", fontsize=8)
    left.set_yticks(places, [literal(name, 44) for name in table.index], color="black")
    left.set(xlim=(0, 1.15), xticks=np.linspace(0, 1, 6))
    widths = f"{sensitivity.columns.min():g} to {sensitivity.columns.max():g}"
    left.set_title(f"Probability\n(line: default priors {widths} times as wide)", fontsize=9)
    right.errorbar(table["loo_difference"], places, xerr=2 * table["loo_error"], fmt="o", color=INK)
    right.axvline(0, color=MUTED, linewidth=0.8, linestyle=":")
    right.set(yticks=places, yticklabels=[], ylim=left.get_ylim())
    right.set_title("Leave-one-out log score, less the best\n(± 2 standard errors)", fontsize=9)
    return figure


def plot_experiment(table: pd.DataFrame, draws: Matrix, kind: str, control: str) -> Figure:
    figure, (left, right) = new_figure(1, 2, (5.0, max(3.2, 0.3 * len(table))))
    others = table.drop(index=control)
    curves = []
    for at, (name, row) in enumerate(table.iterrows()):
        colour = MUTED if name == control else f"C{at % 10}"
        if row.high > row.low:
            grid, density = smooth_density(draws[:, at])
            density /= density.sum() * (grid[1] - grid[0])
            curves += left.plot(grid, density, color=colour)
            left.fill_between(grid, density, color=colour, alpha=0.2)
        else:
            curves.append(left.axvline(row["mean"], color=colour))
        if name != control:
            place = -others.index.get_loc(name)
            right.hlines(place, row.lift_low, row.lift_high, color=colour, linewidth=3, alpha=0.5)
            right.plot(row.lift, place, "o", color=colour)
    labels = [f"{literal(n, 24)}: {p:.1%}" for n, p in table["probability_best"].items()]
    left.legend(
        curves[:10],
        labels[:10],
        title="chance to be best",
        fontsize=8,
        title_fontsize=8,
        frameon=False,
    )
    left.set(yticks=[], ylim=(0, None))
    left.spines["left"].set_visible(False)
    left.set_title(f"Posterior of the {'mean ' * (kind != 'rate')}{kind}", fontsize=10)
    right.axvline(0, color=MUTED, linewidth=0.8, linestyle=":")
    right.set_yticks(-np.arange(len(others)), [literal(name, 24) for name in others.index])
    right.set_ylim(0.4 - len(others), 0.6)
    right.xaxis.set_major_formatter(PercentFormatter(1.0))
    right.set_title(f"Lift over {literal(control, 24)}, with 90% interval", fontsize=10)
    return figure
