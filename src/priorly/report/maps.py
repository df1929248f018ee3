"""The figure of a map with its uncertainty."""

import numpy as np
from matplotlib.collections import EllipseCollection, LineCollection
from matplotlib.figure import Figure

from priorly.numerics.arrays import Array, Matrix
from priorly.report.plots import INK, MUTED, new_figure

_SHOWN_POSES, _SHOWN_LANDMARKS = 40, 300
_RADIUS_95 = 2.4477


def plot_map(
    places: Matrix, covariances: Array, landmark: Array, path: Array, closures: Array, false: Array
) -> Figure:
    """The last three are pairs of rows of `places`. Ellipses are drawn at evenly spaced poses."""
    figure, (axes,) = new_figure(panel=(6.5, 5.5))
    for pairs, label, colour, width in [
        (false, "judged false", "#d1495b", 0.4),
        (closures, "loop closures", "#66a182", 0.6),
        (path, "path", INK, 0.8),
    ]:
        if len(pairs):
            axes.add_collection(LineCollection(places[pairs], color=colour, lw=width, label=label))
    if landmark.any():
        axes.scatter(*places[landmark].T, s=8, c="#c77700", marker="^", label="landmarks", zorder=3)
    for nodes, most, colour in [
        (~landmark, _SHOWN_POSES, MUTED),
        (landmark, _SHOWN_LANDMARKS, "#c77700"),
    ]:
        shown = np.flatnonzero(nodes)[:: -(np.count_nonzero(nodes) // most + 1)]
        variances, directions = np.linalg.eigh(covariances[shown])
        widths, heights = 2 * _RADIUS_95 * np.sqrt(abs(variances)).T
        angles = np.degrees(np.arctan2(directions[:, 1, 0], directions[:, 0, 0]))
        ellipses = EllipseCollection(
            widths,
            heights,
            angles,
            units="xy",
            offsets=places[shown],
            offset_transform=axes.transData,
        )
        ellipses.set(facecolor=(colour, 0.06), edgecolor=(colour, 0.6), linewidth=0.5, zorder=1)
        axes.add_collection(ellipses, autolim=False)
        reach = _RADIUS_95 * np.sqrt(covariances[shown].diagonal(0, 1, 2))
        axes.update_datalim(np.vstack([places[shown] - reach, places[shown] + reach]))
    axes.set(aspect="equal", xlabel="x", ylabel="y", title="The map, with 95% ellipses")
    axes.autoscale_view()
    figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize=8)
    return figure
