"""The evidence for each variant along a genome."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from priorly.report.plots import FILL, INK, MUTED, literal, new_figure

_SET_COLOURS = ("#d55e00", "#009e73", "#cc79a7", "#e69f00", "#7b3294")


def plot_manhattan(variants: pd.DataFrame) -> Figure:
    """Needs `chromosome`, `position`, `log10_bayes_factor`, `inclusion` and `credible_set`."""
    figure, (upper, lower) = new_figure(2, 1, (10.0, 2.3))
    places = variants["position"].to_numpy(float, na_value=np.nan).copy()
    factors, inclusion = variants["log10_bayes_factor"].to_numpy(), variants["inclusion"].to_numpy()
    groups = variants.groupby(variants["chromosome"].fillna(""), sort=False).indices
    start, middles, gap = 0.0, [], 0.1 * np.nanmax(places)
    for at, own in enumerate(groups.values()):
        if len(groups) > 1:
            places[own] += start - np.nanmin(places[own])
            middles.append((start + np.nanmax(places[own])) / 2)
            start = np.nanmax(places[own]) + gap
        colour = FILL if at % 2 else INK
        upper.plot(places[own], factors[own], ".", color=colour, markersize=3, rasterized=True)
    lower.plot(places, inclusion, ".", color=MUTED, markersize=3, rasterized=True)
    for number, own in variants.groupby("credible_set").indices.items():
        colour = _SET_COLOURS[(number - 1) % len(_SET_COLOURS)]
        upper.plot(places[own], factors[own], "o", color=colour, markersize=4)
        lower.plot(places[own], inclusion[own], "o", color=colour, markersize=4)
        lead = own[inclusion[own].argmax()]
        lower.annotate(
            str(number), (places[lead], inclusion[lead]), (4, 3), textcoords="offset points",
            color=colour, fontsize=8,
        )  # fmt: skip
    lower.sharex(upper)
    if middles:
        lower.set_xticks(middles, [literal(name, 8) for name in groups])
    upper.margins(x=0.01)
    upper.set(ylabel="log10 Bayes factor")
    lower.set(xlabel="chromosome" if middles else "position", ylim=(-0.04, 1.1))
    lower.set_ylabel("inclusion probability")
    if variants["credible_set"].notna().any():
        upper.set_title("Credible sets are coloured and numbered", fontsize=10)
    return figure
