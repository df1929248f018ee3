"""Which columns of a sparse regression matter."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from priorly.report.plots import FILL, INK, MUTED, literal, new_figure

_MOST_NAMED = 15


def plot_inclusion(summary: pd.DataFrame, sets: list[list[int]]) -> Figure:
    """`summary` has a row for the effect of one SD of each column, with its `inclusion`."""
    figure, (every, likely) = new_figure(1, 2, (4.6, 3.4))
    probabilities = summary["inclusion"].to_numpy()
    every.scatter(
        np.arange(probabilities.size), probabilities, 8, MUTED, linewidths=0, rasterized=True
    )
    for at, members in enumerate(sets):
        every.scatter(members, probabilities[members], 34, f"C{at % 10}", linewidths=0)
    every.set(xlabel="column", ylabel="inclusion probability", ylim=(-0.04, 1.04))
    every.locator_params(axis="x", integer=True)
    every.set_title(
        "Each colour is a credible set" if sets else "No effect is located", fontsize=10
    )
    top = summary.iloc[np.argsort(-probabilities, kind="stable")[:_MOST_NAMED]]
    top = top[top["inclusion"] >= min(0.05, probabilities.max())]
    places = -np.arange(len(top))
    likely.axvline(0, color=MUTED, linewidth=0.8, linestyle=":")
    likely.hlines(places, top["q05"], top["q95"], color=FILL, linewidth=5)
    likely.plot(top["mean"], places, "o", color=INK, markersize=4)
    labels = [
        f"{literal(name, 20)} ({probability:.2f})" for name, probability in top["inclusion"].items()
    ]
    likely.set_yticks(places, labels)
    likely.set(xlabel="effect of one SD, with its 90% interval", ylim=(0.4 - len(top), 0.6))
    likely.set_title("The likeliest columns", fontsize=10)
    return figure
