"""The figure of probabilities between two lists of words."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from priorly.numerics.arrays import Matrix
from priorly.report.plots import literal, new_figure


def plot_links(
    rows: Sequence[str], columns: Sequence[str], probabilities: Matrix, meaning: str
) -> Figure:
    width, height = np.clip([0.28 * len(columns) + 2.2, 0.28 * len(rows) + 0.8], 3, 16)
    figure, (axes,) = new_figure(panel=(width, height))
    picture = axes.imshow(probabilities, "Blues", vmin=0, vmax=1)
    axes.set_xticks(
        range(len(columns)),
        [literal(word, 18) for word in columns],
        rotation=60,
        ha="right",
        rotation_mode="anchor",
    )
    axes.set_yticks(range(len(rows)), [literal(word, 18) for word in rows])
    axes.tick_params(labelsize=9, labelcolor="black")
    figure.colorbar(picture, label=meaning, shrink=0.8)
    return figure
