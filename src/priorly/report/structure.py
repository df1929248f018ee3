"""Figures of hidden structure: points by group, and tables of signed values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps

from priorly.numerics.arrays import Array, Matrix
from priorly.report.plots import literal

MOST_LABELS = 30


def draw_groups(axes: Any, points: Matrix, labels: Array, title: str) -> None:
    """The points on their first two principal axes, coloured by label."""
    centred = points - points.mean(axis=0)
    flat = np.pad(centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T, ((0, 0), (0, 1)))
    axes.scatter(
        flat[:, 0], flat[:, 1], 9, colormaps["tab10"](labels % 10), alpha=0.7, linewidths=0
    )
    for label in np.unique(labels)[:MOST_LABELS]:
        middle = np.median(flat[labels == label, :2], axis=0)
        box = {"boxstyle": "circle", "facecolor": "white", "alpha": 0.8}
        axes.annotate(str(label), middle, ha="center", va="center", fontsize=9, bbox=box)
    axes.set(xticks=[], yticks=[], xlabel="first principal axis", ylabel="second principal axis")
    axes.set_title(title, fontsize=10)


def draw_table(
    axes: Any, values: Matrix, rows: Sequence[Any], columns: Sequence[Any], title: str
) -> None:
    """Red above zero and blue below. Of many rows, those with the largest values are shown."""
    if len(rows) > MOST_LABELS:
        kept = np.sort(np.argsort(-np.abs(values).max(axis=1, initial=0))[:MOST_LABELS])
        title += f" ({MOST_LABELS} of {len(rows):,} rows)"
        values, rows = values[kept], [rows[at] for at in kept]
    values = values if values.size else np.zeros((len(rows), 1))
    reach = np.abs(values).max() or 1.0
    image = axes.imshow(values, "RdBu_r", aspect="auto", vmin=-reach, vmax=reach)
    axes.figure.colorbar(image, ax=axes, shrink=0.8).ax.tick_params(labelsize=8)
    axes.set_yticks(range(len(rows)), [literal(name, 28) for name in rows])
    ticks = range(0, len(columns), len(columns) // MOST_LABELS + 1)
    axes.set_xticks(ticks, [literal(columns[at], 12) for at in ticks])
    axes.set_title(title, fontsize=10)
