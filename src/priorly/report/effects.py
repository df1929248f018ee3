"""Pictures of a regression: curves over the data, group effects in order, and residuals."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from priorly.errors import PriorlyError
from priorly.io.tables.columns import Column, Labels
from priorly.numerics.arrays import Vector
from priorly.numerics.special import special
from priorly.report.plots import COLOURS, FILL, INK, MUTED, PANEL, literal, new_figure

_MOST_LINES, _MOST_LABELS, _MOST_PANELS = 12, 40, 9


def plot_curves(curve: pd.DataFrame, response: str, data: pd.DataFrame | None = None) -> Figure:
    """A curve's table: bands along numbers and bars for levels, with a colour for each subgroup.

    `data` has the columns that index the curve, and the responses as its last.
    """
    column, *others = curve.index.names
    lines = list(curve.groupby(level=others, sort=False)) if others else [((), curve)]
    if len(lines) > _MOST_LINES:
        raise PriorlyError(f"{len(lines)} curves are too many to draw; the most is {_MOST_LINES}")
    figure, (axes,) = new_figure(panel=(5.6, 3.2) if others else PANEL)
    values = curve.index.get_level_values(0).unique()
    along_numbers = values.dtype.kind in "fM" or (values.dtype.kind == "i" and len(values) > 8)
    rng = np.random.default_rng(0)
    for at, (group, line) in enumerate(lines):
        # pandas 2 gives a lone level without its tuple.
        key = group if isinstance(group, tuple) else (group,)
        colour, label = COLOURS[at % len(COLOURS)], literal(", ".join(map(str, key)), 24)
        x, (mean, _, low, _, high) = line.index.get_level_values(0), line.to_numpy().T[:5]
        rows = None if data is None else data[(data[others] == key).all(axis=1)]
        dots = {"color": colour if others else MUTED, "linewidths": 0, "s": 8}
        dots["alpha"] = (
            0.5 if rows is None else float(np.clip(8 / np.sqrt(len(rows) + 1), 0.1, 0.6))
        )
        if along_numbers:
            if rows is not None:
                axes.scatter(rows[column], rows.iloc[:, -1], **dots)
            axes.fill_between(x, low, high, color=colour, alpha=0.25, linewidth=0)
            axes.plot(x, mean, color=colour, label=label)
            continue
        shift = 0.7 * ((len(lines) - 1) / 2 - at) / len(lines)
        if rows is not None:
            rows = rows[rows[column].isin(values)]
            jitter = rng.uniform(-0.2, 0.2, len(rows)) / len(lines)
            axes.scatter(
                rows.iloc[:, -1], shift + jitter - values.get_indexer(rows[column]), **dots
            )
        places = shift - values.get_indexer(x)
        axes.hlines(
            places, low, high, color=colour, alpha=0.45, linewidth=max(5 - len(lines) / 2, 2)
        )
        axes.plot(mean, places, "o", color=colour, markersize=4, label=label)
    if along_numbers:
        axes.set(xlabel=literal(column, 40), ylabel=literal(response, 32))
        axes.tick_params(axis="x", rotation=45 * (values.dtype.kind == "M"))
    else:
        axes.locator_params(axis="x", nbins=5)
        _label_levels(axes, list(values))
        axes.set(xlabel=literal(response, 40), ylabel=literal(column, 40))
        figure.set_figheight(
            max(figure.get_figheight(), 0.16 * min(len(curve), _MOST_LABELS) + 0.8)
        )
    if others:
        title = literal(", ".join(others), 24)
        figure.legend(
            title=title, loc="outside right upper", frameon=False, fontsize=8, title_fontsize=8
        )
    return figure


def _label_levels(axes: Any, levels: list[Any]) -> None:
    """Down the vertical axis, as many as can be read."""
    shown = range(0, len(levels), -(-len(levels) // _MOST_LABELS))
    axes.set_yticks([-at for at in shown], [literal(levels[at], 18) for at in shown])
    axes.set_ylim(0.4 - len(levels), 0.6)


def plot_group_effects(tables: Mapping[str, pd.DataFrame]) -> Figure:
    """A panel for each summary table, with its levels from the highest mean to the lowest."""
    shown = list(tables.items())[:_MOST_PANELS]
    across, tallest = min(len(shown), 3), min(max(len(own) for _, own in shown), _MOST_LABELS)
    figure, panels = new_figure(-(-len(shown) // across), across, (3.4, 0.15 * tallest + 1.0))
    figure.suptitle("Group effects, with 90% intervals", fontsize=10)
    for axes in panels[len(shown) :]:
        axes.set_axis_off()
    for axes, (name, table) in zip(panels, shown, strict=False):
        ordered, places = table.sort_values("mean", ascending=False), -np.arange(len(table))
        few = len(table) <= _MOST_LABELS
        axes.hlines(places, ordered["q05"], ordered["q95"], color=FILL, linewidth=3 if few else 1)
        axes.plot(ordered["mean"], places, "o", color=INK, markersize=3 if few else 1)
        axes.axvline(0, color=MUTED, linewidth=0.8, linestyle=":")
        axes.set_xlabel(literal(name, 40))
        if few:
            _label_levels(axes, list(ordered.index))
        else:
            axes.set(yticks=[], ylabel=f"{len(table):,} levels, in order")
    return figure


def plot_residuals(scores: Vector, along: Mapping[str, Column], dates: str | None) -> Figure:
    """A normal quantile plot, and the residuals along each variable; that of `dates` is in days."""
    shown = list(along.items())[: _MOST_PANELS - 1]
    count, across = len(shown) + 1, 2 if len(shown) in (1, 3) else 3
    figure, (first, *panels) = new_figure(-(-count // across), across, (3.0, 2.3))
    figure.suptitle("Quantile residuals. Their local mean ± SD should be 0 ± 1.", fontsize=10)
    dots = {"s": 6, "color": MUTED, "linewidths": 0, "alpha": min(8 / np.sqrt(scores.size), 0.7)}
    first.scatter(
        special.ndtri((np.arange(scores.size) + 0.5) / scores.size), np.sort(scores), 6, INK
    )
    first.axline((0, 0), slope=1, color=MUTED, linewidth=0.8, linestyle=":")
    first.set(xlabel="normal quantile", ylabel="residual")
    for axes in panels[len(shown) :]:
        axes.set_axis_off()
    for axes, (name, values) in zip(panels, shown, strict=False):
        if isinstance(values, Labels):
            x = bins = values.codes
            axes.scatter(x + np.random.default_rng(0).uniform(-0.2, 0.2, x.size), scores, **dots)
            ticks = range(0, len(values.levels), -(-len(values.levels) // 8))
            axes.set_xticks(ticks, [literal(values.levels[at], 10) for at in ticks], rotation=30)
        else:
            x, cuts = np.asarray(values, np.float64), int(np.clip(scores.size // 15, 2, 12))
            bins = np.searchsorted(np.unique(np.quantile(x, np.arange(1, cuts) / cuts)), x)
            axes.scatter(x, scores, **dots)
            axes.locator_params(axis="x", nbins=5)
            if name == dates:
                axes.xaxis_date()
                axes.tick_params(axis="x", rotation=45)
        local = pd.DataFrame({"x": x, "r": scores}).groupby(bins)
        centres, means, sds = local["x"].mean(), local["r"].mean(), local["r"].std()
        axes.errorbar(centres, means, sds, fmt="o", color=INK, markersize=3, linewidth=1)
        axes.axhline(0, color=MUTED, linewidth=0.8, linestyle=":")
        axes.set_xlabel(literal(name, 36))
    return figure
