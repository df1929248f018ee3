"""The figure of words as spectra through time."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from priorly.numerics.arrays import Matrix, Vector
from priorly.report.plots import MOST_PANELS, literal, new_figure


def plot_spectra(
    names: Sequence[object], seconds: Matrix, spectra: Sequence[tuple[Vector, Matrix]]
) -> Figure:
    """For each name: how long its states last, and their decibels (n_states, n_bands) by hertz."""
    shown = min(len(names), MOST_PANELS)
    columns = min(shown, 5)
    figure, panels = new_figure(-(-shown // columns), columns, (1.6 + 1.5 / columns, 1.7))
    top = max(levels.max() for _, levels in spectra)
    for axes, name, lengths, (hertz, levels) in zip(panels, names, seconds, spectra, strict=False):
        times = np.append(0, lengths.cumsum())
        edges = np.r_[hertz[0], (hertz[1:] + hertz[:-1]) / 2, hertz[-1]] / 1000
        mesh = axes.pcolormesh(times, edges, levels.T - top, vmin=-45, vmax=0, cmap="Blues")
        axes.set_title(literal(name, 20), fontsize=10)
    for axes in panels[shown:]:
        axes.set_axis_off()
    figure.supxlabel("seconds", fontsize=9)
    figure.supylabel("kHz", fontsize=9)
    figure.colorbar(mesh, ax=list(panels), label="dB", aspect=30)
    return figure
