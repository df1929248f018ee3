"""A fitted function of several columns, drawn along one column at a time."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.figure import Figure

from priorly.numerics.arrays import Matrix, Vector
from priorly.report.plots import COLOURS, MUTED, literal, new_figure

_MOST_PANELS = 8
_MOST_DOTS = 3000

Curves = Callable[[Matrix], dict[str, tuple[Vector, Vector, Vector]]]


def plot_slices(
    curves: Curves, observed: Sequence[tuple[Matrix, Vector]], names: Sequence[str]
) -> Figure:
    """`curves(rows)` gives each curve's mean and limits, and `observed` each one's data."""
    inputs = np.vstack([rows for rows, _ in observed])
    middle, low, high = np.median(inputs, axis=0), inputs.min(axis=0), inputs.max(axis=0)

    def along(column: int, count: int) -> Matrix:
        rows = np.tile(middle, (count, 1))
        rows[:, column] = np.linspace(low[column], high[column], count)
        return rows

    shown = list(range(len(names)))
    if len(names) > _MOST_PANELS:
        probes = curves(np.vstack([along(column, 5) for column in shown])).values()
        reach = sum(np.ptp(mean.reshape(-1, 5), axis=1) for mean, _, _ in probes)
        shown = sorted(np.argsort(-np.asarray(reach))[:_MOST_PANELS].tolist())
    alone, across = len(names) == 1, min(len(shown), 3 if len(shown) in (5, 6) else 4)
    figure, axes = new_figure(-(-len(shown) // across), across, (6.5, 3.6) if alone else (3.0, 2.4))
    held = "" if alone else ", other columns at their medians"
    figure.suptitle(f"The function and its 90% band{held}", fontsize=10)
    for panel in axes[len(shown) :]:
        panel.set_axis_off()
    for panel, column in zip(axes, shown, strict=False):
        rows = along(column, 600 if alone else 80)
        found = curves(rows)
        for at, (label, (mean, lower, upper)) in enumerate(found.items()):
            colour, (places, heights) = COLOURS[at % len(COLOURS)], observed[at]
            dots = slice(None, None, -(-len(heights) // _MOST_DOTS))
            ink, strength = colour if len(found) > 1 else MUTED, 0.6 if alone else 0.2
            panel.scatter(places[dots, column], heights[dots], 6, ink, alpha=strength, linewidths=0)
            panel.fill_between(rows[:, column], lower, upper, color=colour, alpha=0.25, linewidth=0)
            panel.plot(rows[:, column], mean, color=colour, linewidth=1.2, label=literal(label, 24))
        panel.set_xlabel(literal(names[column], 36))
        panel.locator_params(axis="x", nbins=5)
    if len(found) > 1:
        axes[0].legend(fontsize=8, frameon=False)
    else:
        axes[0].set_ylabel(literal(label, 32))
    return figure
