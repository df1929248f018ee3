"""Figures of ranked lists, such as each topic's words."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from priorly.numerics.arrays import Matrix
from priorly.report.plots import FILL, INK, MOST_PANELS, literal, new_figure

_COLUMNS = 4


def plot_rankings(lists: Mapping[Any, pd.Series], title: str) -> Any:
    """A panel of bars for each of the first few lists."""
    shown = list(lists.items())[:MOST_PANELS]
    columns = min(len(shown), _COLUMNS)
    figure, panels = new_figure(-(-len(shown) // columns), columns, (2.6 + 2 / columns, 2.3))
    for axes, (name, values) in zip(panels, shown, strict=False):
        axes.barh(range(len(values)), values.to_numpy(), color=FILL)
        axes.set_yticks(range(len(values)), [literal(label, 24) for label in values.index])
        axes.invert_yaxis()
        axes.locator_params("x", nbins=4)
        axes.set_title(literal(name, 30), fontsize=10)
    for axes in panels[len(shown) :]:
        axes.set_axis_off()
    rest = f"; the first {len(shown)} of {len(lists)}" * (len(lists) > len(shown))
    figure.suptitle(title + rest, fontsize=11)
    return figure


def plot_intervals(draws: Matrix, labels: Sequence[Any], title: str) -> Any:
    """The mean and central 90% of each column of draws, from the top down."""
    figure, (axes,) = new_figure(panel=(6.5, 1 + 0.22 * len(labels)))
    places = np.arange(len(labels))
    axes.hlines(places, *np.quantile(draws, [0.05, 0.95], axis=0), color=FILL, linewidth=4)
    axes.plot(draws.mean(axis=0), places, "o", color=INK, markersize=4)
    axes.set_yticks(places, [literal(label, 40) for label in labels])
    axes.invert_yaxis()
    axes.set_xlabel("mean and 90% interval", fontsize=9)
    axes.set_title(title, fontsize=10)
    return figure
