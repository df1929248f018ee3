"""The result of simulation-based calibration: a verdict, a table and a figure."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from priorly.errors import listing
from priorly.inference.calibration import Trial, coverage, run_trials, uniformity
from priorly.numerics.arrays import Array
from priorly.numerics.special import special
from priorly.report.tables import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PANELS, _MOST_PRINTED, _BINS = 12, 40, 10


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """Where the truth fell within each simulation's posterior.

    Attributes:
        ranks: A row for each simulation and a column for each quantity, from 0 to 1.
        passed: Whether each fit passed its own check.
        false_alarm: The greatest probability that a correct posterior fails, over all the quantities.
    """

    ranks: pd.DataFrame
    passed: Array
    false_alarm: float

    @classmethod
    def of(
        cls,
        trial: Callable[[np.random.Generator], Trial],
        simulations: int,
        false_alarm: float,
        rng: np.random.Generator,
    ) -> "Calibration":
        names, ranks, passed = run_trials(trial, simulations, rng)
        return cls(pd.DataFrame(ranks, columns=names), passed, false_alarm)

    def summary(self) -> pd.DataFrame:
        """Each quantity's `coverage` by 90% intervals, `p_value`, and `fault` if it failed.

        The p-values allow for the number of quantities, so each is set against `false_alarm`.
        """
        ranks = self.ranks.to_numpy()
        probabilities, faults = uniformity(ranks)
        probabilities = np.minimum(probabilities * probabilities.size, 1.0)
        columns = {
            "coverage": [coverage(column[:, None])[0] for column in ranks.T],
            "p_value": probabilities,
            "fault": np.where(probabilities >= self.false_alarm, "", faults),
        }
        return pd.DataFrame(columns, self.ranks.columns.rename("quantity"))

    @property
    def ok(self) -> bool:
        """Whether every quantity's ranks pass as uniform."""
        return not self.summary()["fault"].any()

    def plot(self) -> "Figure":
        """A histogram of ranks for each quantity, the worst first. Chance explains the band."""
        from priorly.report.plots import FILL, INK, literal, new_figure

        shown, count = self._worst(_MOST_PANELS), len(self.ranks)
        columns = min(len(shown), 4)
        figure, axes = new_figure(-(-len(shown) // columns), columns, (max(2.7, 6 / columns), 2.0))
        figure.suptitle(f"Ranks of the truth in {count:,} posteriors", fontsize=11)
        below = special.bdtr(np.arange(count + 1), count, 1 / _BINS)
        for panel in axes[len(shown) :]:
            panel.set_axis_off()
        for panel, (name, row) in zip(axes, shown.iterrows(), strict=False):
            panel.axhspan(*np.searchsorted(below, [0.005, 0.995]), color=FILL, linewidth=0)
            colour = "#b3261e" if row.fault else INK
            panel.hist(self.ranks[name], _BINS, range=(0, 1), histtype="step", color=colour, lw=1.6)
            verdict = f"{row.coverage:.0%} covered" + f", {row.fault}" * bool(row.fault)
            panel.set_title(f"{literal(name, 36)}\n{verdict}", fontsize=8.5)
            panel.set_xlim(0, 1)
        return figure

    def _worst(self, most: int) -> pd.DataFrame:
        return self.summary().sort_values("p_value", kind="stable")[:most]

    def __str__(self) -> str:
        table, share = self.summary(), coverage(self.ranks.to_numpy())
        shown = table[table.index.isin(self._worst(_MOST_PRINTED).index)].rename(printable)
        formats = {"coverage": "{:.0%}".format, "p_value": "{:.2g}".format}
        lines = [shown.to_string(formatters=formats, index_names=False)]
        if rest := len(table) - len(shown):
            lines.append(f"... {rest:,} more rows; summary() has them all")
        failed = list(table.index[table["fault"] != ""])
        verdict = f"NOT CALIBRATED in {listing(failed)}" if failed else "No fault found"
        return "\n".join(lines) + (
            f"\n\n{verdict}, at a false-alarm rate of {self.false_alarm:g}. "
            f"90% intervals cover {share[0]:.1%} ± {share[1]:.1%}; "
            f"{self.passed.sum():,} of {self.passed.size:,} fits passed their own check."
        )

    __repr__ = __str__
