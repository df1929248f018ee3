"""Predictive checks and calibration, for any model that can simulate and predict its data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from priorly.distributions.base import Distribution
from priorly.numerics.arrays import Array, Matrix, Vector

MASSES = (0.5, 0.8, 0.9, 0.95)
_RARE = 0.005
_SHOWN_SIMULATIONS = 40


class _Printed:
    """A result that prints as its table, and then its verdict."""

    def summary(self) -> pd.DataFrame:
        raise NotImplementedError

    @property
    def concern(self) -> str:
        """What is amiss, in plain words, or nothing."""
        raise NotImplementedError

    @property
    def ok(self) -> bool:
        return not self.concern

    def __repr__(self) -> str:
        table = self.summary().to_string(float_format="{:.4g}".format)
        return f"{table}\n\n{self.concern or 'Nothing is amiss.'}"


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck(_Printed):
    """The observed responses beside data sets (n_simulations, n_rows) from the prior or posterior."""

    source: str
    name: str
    observed: Vector
    simulated: Matrix
    discrete: bool

    def summary(self) -> pd.DataFrame:
        """Each statistic of the data, its range in the simulations, and the share that exceed it."""
        sets = np.vstack([self.observed, self.simulated])
        statistics = {"mean": sets.mean(axis=1)}
        if not self._is_binary:
            low, high = np.quantile(sets, [0.05, 0.95], axis=1)
            statistics |= {"SD": sets.std(axis=1), "5% point": low, "95% point": high}
            statistics |= {"minimum": sets.min(axis=1), "maximum": sets.max(axis=1)}
            statistics |= {"share of zeros": (sets == 0).mean(axis=1)} if self.discrete else {}
        rows = [
            [x[0], *np.quantile(x[1:], [0.05, 0.5, 0.95]), (1 + np.sign(x[1:] - x[0]).mean()) / 2]
            for x in statistics.values()
        ]
        columns = ["observed", "q05", "q50", "q95", "p_above"]
        return pd.DataFrame(rows, pd.Index(statistics, name="statistic"), columns)

    @property
    def _is_binary(self) -> bool:
        return self.discrete and max(self.observed.max(), self.simulated.max()) <= 1

    @property
    def concern(self) -> str:
        shares = self.summary()["p_above"]
        missed = shares.index[np.minimum(shares, 1 - shares) < _RARE]
        if missed.empty:
            return ""
        way_out = "wider priors" if self.source == "prior" else "another family or a transform"
        return (
            f"Data simulated from the {self.source} almost never match {self.name} in its "
            f"{', '.join(missed)}. Consider {way_out}."
        )

    def plot(self) -> Any:
        """The distribution of the data, over those of some simulations."""
        from priorly.report.plots import FILL, INK, PANEL, literal, new_figure

        figure, (axes,) = new_figure(panel=PANEL)
        shown = self.simulated[:_SHOWN_SIMULATIONS]
        if self._is_binary:
            axes.hist(self.simulated.mean(axis=1), 20, color=FILL, label="simulated")
            axes.axvline(self.observed.mean(), color=INK, label="observed")
            axes.set_xlabel(literal(f"mean of {self.name}", 40))
        else:
            levels = np.linspace(0, 1, 201)
            curves = np.quantile(
                np.vstack([shown, self.observed]), levels, 1, method="inverted_cdf"
            )
            axes.plot(curves[:, :-1], levels, color=FILL, linewidth=0.6)[0].set_label("simulated")
            axes.plot(curves[:, -1], levels, color=INK, label="observed")
            low = min(np.median(curves[2, :-1]), curves[0, -1])
            high = max(np.median(curves[-3, :-1]), curves[-1, -1])
            margin = 0.05 * (high - low) or 1.0
            axes.set(xlim=(low - margin, high + margin), ylabel="share at or below")
            axes.set_xlabel(literal(self.name, 40))
        axes.set_title(f"Simulated from the {self.source}", fontsize=10)
        axes.legend(frameon=False, fontsize=8)
        return figure


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(_Printed):
    """How often things happened (`observed`), against how often the model said (`expected`)."""

    table: pd.DataFrame
    subject: str

    @classmethod
    def of_intervals(cls, predictive: Distribution, y: Vector) -> "Calibration":
        """A count on the edge of an interval is inside by the share of its mass that is."""
        upper = predictive.cdf(y)
        lower = predictive.cdf(y - 1) if predictive.discrete else upper

        def below(level: float) -> Array:
            part = np.clip((level - lower) / np.maximum(upper - lower, 1e-300), 0, 1)
            return np.where(upper <= level, 1.0, part)

        rows = [[m, (below(0.5 + m / 2) - below(0.5 - m / 2)).mean(), y.size] for m in MASSES]
        return cls._of(rows, [f"{mass:.0%}" for mass in MASSES], "interval")

    @classmethod
    def of_probabilities(cls, probabilities: Vector, y: Vector) -> "Calibration":
        """Rows go into up to ten groups of like probability."""
        count = int(np.clip(y.size // 30, 1, 10))
        edges = np.unique(np.quantile(probabilities, np.arange(1, count) / count))
        bins = np.searchsorted(edges, probabilities)
        groups = [bins == at for at in np.unique(bins)]
        rows = [
            [probabilities[group].mean(), y[group].mean(), int(group.sum())] for group in groups
        ]
        names = [
            f"{probabilities[group].min():.3f} to {probabilities[group].max():.3f}"
            for group in groups
        ]
        return cls._of(rows, names, "probability")

    @classmethod
    def _of(cls, rows: list[list[Any]], names: list[str], subject: str) -> "Calibration":
        table = pd.DataFrame(rows, pd.Index(names, name=subject), ["expected", "observed", "rows"])
        error = np.sqrt(table["expected"] * (1 - table["expected"]) / table["rows"])
        return cls(table.assign(std_error=error), subject)

    def summary(self) -> pd.DataFrame:
        return self.table.copy()

    @property
    def concern(self) -> str:
        table = self.table
        allowed = np.maximum(3.3 * table["std_error"] + 1 / table["rows"], 0.03)
        excess = ((table["observed"] - table["expected"]).abs() - allowed).to_numpy()
        if excess.max() <= 0:
            return ""
        expected, observed = table.iloc[excess.argmax()][["expected", "observed"]]
        if self.subject == "interval":
            return f"The {expected:.0%} intervals hold {observed:.0%} of the responses."
        return (
            f"Where the model gives a probability near {expected:.0%}, the rate is {observed:.0%}."
        )

    def plot(self) -> Any:
        """Observed against expected, with two standard errors."""
        from priorly.report.plots import INK, MUTED, PANEL, new_figure

        figure, (axes,) = new_figure(panel=PANEL)
        expected, observed, errors = (self.table[n] for n in ("expected", "observed", "std_error"))
        axes.errorbar(expected, observed, 2 * errors, fmt="o", color=INK, markersize=4, linewidth=1)
        axes.axline((expected.mean(),) * 2, slope=1, color=MUTED, linewidth=0.8, linestyle=":")
        if self.subject == "interval":
            axes.set(xlabel="mass of the interval", ylabel="share of responses inside")
        else:
            axes.set(xlabel="predicted probability", ylabel="observed rate")
        axes.set_title("Calibration", fontsize=10)
        return figure
