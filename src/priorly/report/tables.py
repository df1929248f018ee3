"""The summary table that every fit has, and its plain-text form."""

import html
import math
import numbers
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from priorly.distributions.base import Distribution
from priorly.errors import PriorlyError
from priorly.inference.results import Draws
from priorly.numerics.arrays import Array
from priorly.numerics.threads import slices

COLUMNS = ("mean", "sd", "q05", "q50", "q95")
LEVELS = np.array([0.05, 0.5, 0.95])
_MOST_PRINTED_ROWS = 60


def interval_levels(mass: float) -> Array:
    """The probabilities below the two ends of a central interval, and the median's between them."""
    if not (isinstance(mass, numbers.Real) and 0 < mass < 1):
        raise PriorlyError(f"mass must be between 0 and 1, such as 0.9, not {mass!r}")
    return np.round([0.5 - mass / 2, 0.5, 0.5 + mass / 2], 12)


def summary_table(names: Sequence[str], figures: Array, mass: float = 0.9) -> pd.DataFrame:
    """`figures` has a row for each name: the mean, the SD and three quantiles, named as in `q025`."""
    digits = (f"{level:.12f}"[2:].rstrip("0").ljust(2, "0") for level in interval_levels(mass))
    columns = ["mean", "sd", *(f"q{own}" for own in digits)]
    index = pd.Index(names, name="parameter")
    return pd.DataFrame(np.reshape(figures, (len(names), len(columns))), index, columns)


class NotedTable(pd.DataFrame):
    """A table that prints with the sentences in `attrs["notes"]`, which say what its figures are."""

    @classmethod
    def of(cls, table: pd.DataFrame, notes: Sequence[str]) -> "NotedTable":
        noted = cls(table)
        noted.attrs["notes"] = list(notes)
        return noted

    def __repr__(self) -> str:
        return "\n".join([repr(pd.DataFrame(self)), *map(printable, notes_of(self))])

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in notes_of(self))
        return pd.DataFrame(self).to_html() + notes


def notes_of(table: pd.DataFrame) -> list[str]:
    return table.attrs.get("notes", [])


def flattened(table: pd.DataFrame) -> pd.DataFrame:
    """With an index of several levels as one label for each row, such as `x, per unit | sex = F`."""
    if table.index.nlevels == 1:
        return table
    first, *rest = table.index.names
    labels = [
        f"{label} | {', '.join(f'{name} = {x}' for name, x in zip(rest, others, strict=True))}"
        for label, *others in table.index
    ]
    return table.set_axis(pd.Index(labels, name=first))


def describe(distribution: Distribution, mass: float = 0.9) -> Array:
    """The summary's figures for each entry of a distribution."""
    quantiles = [distribution.quantile(level) for level in interval_levels(mass)]
    figures = [distribution.mean(), distribution.std(), *quantiles]
    return np.column_stack([np.ravel(figure) for figure in figures])


def summarise_draws(draws: Draws, names: Iterable[str], mass: float = 0.9) -> pd.DataFrame:
    rows, figures, levels = [], [], interval_levels(mass)
    for name in names:
        values = draws[name].reshape(len(draws[name]), -1)
        rows += draws.entry_names(name)
        for entries in slices(values.shape[1], 1000):
            block = values[:, entries].T.copy()
            # Measured from one draw, a fixed parameter has exactly its value and no spread.
            origin = block[:, :1].copy()
            block -= origin
            sd = block.std(axis=1, ddof=min(len(values) - 1, 1))
            centres = np.column_stack([block.mean(axis=1), *np.quantile(block, levels, axis=1)])
            figures.append(np.insert(centres + origin, 1, sd, axis=1))
    return summary_table(rows, np.vstack(figures), mass)


def format_summary(summary: pd.DataFrame, most: int = _MOST_PRINTED_ROWS) -> str:
    """Each row gets the digits that its own uncertainty deserves."""
    rest = len(summary) - most
    shown = summary if rest <= 0 else summary.iloc[np.r_[: most - 10, -10:0]]
    columns = ["mean", "sd", *shown.filter(regex=r"^q\d+$")]
    lines = [["", *columns]]
    for name, figures in zip(shown.index, shown[columns].to_numpy(), strict=True):
        lines.append([printable(name), *(format_number(x, figures[1]) for x in figures)])
    widths = [max(len(line[at]) for line in lines) for at in range(len(lines[0]))]
    text = [
        "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])])
        for line in lines
    ]
    if rest > 0:
        text.insert(-10, f"... {rest:,} more rows; summary() has them all")
    return "\n".join(text)


def format_number(value: float, sd: float) -> str:
    """`value`, to the place of the second significant digit of `sd`."""
    if math.isnan(value) and math.isnan(sd):
        return "-"
    if not (math.isfinite(value) and 0 < sd < math.inf) or value == 0:
        return f"{value:.6g}"
    place, size = math.floor(math.log10(sd)) - 1, math.floor(math.log10(abs(value)))
    if place < -6 or size > 8:
        return f"{value:.{min(max(size - place, 1), 14)}e}"
    return f"{value:z.{max(-place, 0)}f}"


def printable(text: object) -> str:
    """Text from the data, with nothing in it that a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))
