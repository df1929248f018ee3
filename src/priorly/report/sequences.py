"""Figures of sequences."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from priorly.numerics.arrays import Matrix
from priorly.report.plots import literal, new_figure
from priorly.report.structure import draw_table


def plot_states(transitions: Matrix, series: Any = None, path: Any = None) -> Figure:
    """A pandas series coloured by its hidden state, if there is one, and the transitions."""
    figure, axes = new_figure(1, 1 if series is None else 2, (5.5, 3.8))
    states = range(len(transitions))
    draw_table(axes[-1], transitions, states, states, "Transition probabilities")
    axes[-1].images[0].set(cmap="Blues", clim=(0, 1))
    axes[-1].set(xlabel="to state", ylabel="from state")
    if series is not None:
        values = series.to_numpy(float if series.dtype.kind in "fiu" else object, na_value=np.nan)
        values = np.array([literal(x, 12) for x in values]) if values.dtype == object else values
        axes[0].plot(values, color="0.8", linewidth=0.6, zorder=1)
        for state in np.unique(path):
            steps, colour = np.flatnonzero(path == state), colormaps["tab10"](state % 10)
            axes[0].scatter(steps, values[steps], 9, color=colour, label=str(state))
        axes[0].legend(title="state", ncols=5, fontsize=8)
        axes[0].set(xlabel="step", ylabel=literal(series.name))
        axes[0].set_title("The likeliest path", fontsize=10)
    return figure


def plot_fan(signal: Any, values: Any, times: Any = None, distribution: Any = None) -> Figure:
    """The values with their smoothed `signal`, a pandas series, and any forecast `distribution`."""
    figure, (axes,) = new_figure(panel=(8.0, 4.0))
    axes.plot(signal.index, values, ".", color="0.3", markersize=3, label="observed")
    axes.plot(signal.index, signal.to_numpy(), color="C0", linewidth=0.9, label="smoothed")
    if distribution is not None:
        for mass, alpha in ((0.95, 0.15), (0.8, 0.25), (0.5, 0.4)):
            style = {"color": "C1", "alpha": alpha, "linewidth": 0 if len(times) > 1 else 6}
            axes.fill_between(times, *distribution.interval(mass), label=f"{mass:.0%}", **style)
        axes.plot(times, distribution.mean(), color="C1", linewidth=1.2, label="forecast")
    axes.legend(fontsize=8, ncols=3)
    return figure
