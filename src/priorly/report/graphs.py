"""The figure of a directed graph without cycles."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from priorly.report.plots import literal, new_figure


def plot_layers(labels: Sequence[str], parents: list[list[int]], order: list[int]) -> Figure:
    """Causes to the left of their effects. `order` has each node after its parents."""
    depth, height = np.zeros(len(labels), int), np.zeros(len(labels))
    for at in order:
        depth[at] = 1 + depth[parents[at]].max(initial=-1)
    for level in range(depth.max() + 1):
        layer = np.flatnonzero(depth == level)
        parent_heights = [height[parents[at]].sum() / max(len(parents[at]), 1) for at in layer]
        height[layer[np.argsort(parent_heights, kind="stable")]] = (
            np.arange(layer.size) + 0.5
        ) / layer.size
    size = np.clip([1.5 * (depth.max() + 1), 0.6 * np.bincount(depth).max()], 3.5, 24)
    figure, (axes,) = new_figure(panel=(size[0], size[1]))
    axes.scatter(depth, height, 0)
    box = {"boxstyle": "round", "facecolor": "#e8f0fa", "edgecolor": "#4878a8"}
    texts = [
        axes.text(x, y, literal(label, 18), ha="center", va="center", fontsize=8, bbox=box)
        for x, y, label in zip(depth, height, labels, strict=True)
    ]
    for child, own in enumerate(parents):
        for parent in own:
            bend = 0.2 * (depth[child] - depth[parent] > 1)
            arrow = {"arrowstyle": "-|>", "color": "0.45", "connectionstyle": f"arc3,rad={bend}"}
            ends = {"xycoords": texts[child], "textcoords": texts[parent]}
            axes.annotate(
                "", (0, 0.5), (1, 0.5), arrowprops=arrow | {"shrinkB": 4}, zorder=1, **ends
            )
    axes.set(xlim=(-0.5, depth.max() + 0.5), ylim=(0, 1))
    axes.set_axis_off()
    return figure
