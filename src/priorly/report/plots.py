"""Figures that any fit can use. They never touch Matplotlib's global state."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from priorly.numerics.arrays import Vector
from priorly.report.tables import format_number, printable

INK, FILL, MUTED = "#1f4e79", "#a9c7e4", "#6b7280"
COLOURS = (INK, "#c2571a", "#2f7d4f", "#7b4ea3", "#a3820d", "#b03060", "#1b9aaa", "#555555")
MOST_PANELS = 20
PANEL = (3.6, 2.5)


class NotebookFigure(Figure):
    """A figure that a notebook shows without pyplot having been started."""

    def _repr_png_(self) -> bytes:
        from io import BytesIO

        self.savefig(picture := BytesIO(), format="png")
        return picture.getvalue()


def new_figure(
    rows: int = 1, columns: int = 1, panel: tuple[float, float] = (6.5, 4.0)
) -> tuple[Figure, Any]:
    """A figure in the house style, and its axes as a flat array."""
    figure = NotebookFigure((panel[0] * columns, panel[1] * rows + 0.4), 110, layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False).ravel()
    for panel_axes in axes:
        panel_axes.spines[["top", "right"]].set_visible(False)
        panel_axes.tick_params(labelsize=8, colors=MUTED)
    return figure, axes


def literal(text: object, longest: int = 80) -> str:
    """Text from the data as Matplotlib must be given it, so that `$` starts no mathematics."""
    shown = printable(text)
    shown = shown if len(shown) <= longest else shown[: longest - 1] + "…"
    return shown.replace("$", r"\$")


def smooth_density(draws: Vector) -> tuple[Vector, Vector]:
    """A grid over nearly all the draws, and a smoothed histogram on it."""
    low, lower, upper, high = np.quantile(draws, [0.001, 0.25, 0.75, 0.999])
    counts, edges = np.histogram(draws, 200, (low, high))
    width = max(1.1 * (upper - lower) / 1.35 * draws.size**-0.2 / (edges[1] - edges[0]), 1.0)
    bell = np.exp(-0.5 * (np.arange(-99, 100) / width) ** 2)
    # Dividing by the bell's mass inside the grid keeps a density high at a hard bound.
    density = np.convolve(counts, bell, "same") / np.convolve(np.ones(200), bell, "same")
    return (edges[1:] + edges[:-1]) / 2, density


def plot_marginals(summary: pd.DataFrame, draws: Any, title: str) -> Figure:
    """A panel for each uncertain parameter: its density, with the central 90% shaded."""
    shown = summary[summary["sd"] > 0]
    if len(shown) > MOST_PANELS:
        clearest = (shown["mean"] / shown["sd"]).abs().nlargest(MOST_PANELS).index
        title += f" (the {MOST_PANELS} of {len(shown):,} parameters furthest from zero)"
        shown = shown[shown.index.isin(clearest)]
    columns = min(max(len(shown), 1), 3 if len(shown) in (5, 6, 9) else 4)
    figure, axes = new_figure(
        max(-(-len(shown) // columns), 1), columns, (max(2.7, 6 / columns), 1.8)
    )
    figure.suptitle(literal(title, 110), fontsize=11)
    for panel in axes[len(shown) :]:
        panel.set_axis_off()
    for panel, (name, row) in zip(axes, shown.iterrows(), strict=False):
        grid, density = smooth_density(draws(name))
        panel.plot(grid, density, color=INK, linewidth=1.2)
        panel.fill_between(grid, density, where=(grid >= row.q05) & (grid <= row.q95), color=FILL)
        if grid[0] < 0 < grid[-1]:
            panel.axvline(0, color=MUTED, linewidth=0.8, linestyle=":")
        mean, low, high = (format_number(row[key], row["sd"]) for key in ("mean", "q05", "q95"))
        panel.set_title(f"{literal(name, 36)}\n{mean}  (90%: {low} to {high})", fontsize=8.5)
        panel.set(yticks=[], ylim=(0, None))
        panel.spines["left"].set_visible(False)
        panel.locator_params(axis="x", nbins=4)
    return figure
