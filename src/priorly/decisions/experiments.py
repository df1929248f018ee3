"""A/B tests: which variant has the highest mean, by how much, and at what risk."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from priorly import distributions as dist
from priorly.distributions.base import COUNT, POSITIVE, REAL
from priorly.distributions.families import (
    BetaBinomialFamily,
    Family,
    GammaPoissonFamily,
    Statistics,
)
from priorly.errors import PriorlyError, listing, unknown
from priorly.inference.results import Diagnostics
from priorly.numerics.arrays import Integers, Matrix, Vector
from priorly.numerics.random import generator
from priorly.report.tables import format_number, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KINDS = ("rate", "count", "revenue")
MASS = 0.9
_DRAWS = 200_000
_MOST_VARIANTS = 100
_TAILS = [(1 - MASS) / 2, 0.5, (1 + MASS) / 2]


@dataclass(frozen=True, eq=False)
class Experiment:
    """`table` has a row for each variant, and `draws` a column of its mean.

    `lift` is the median relative change from the control. `expected_loss` is how far the mean
    falls short of the best variant's, on average.
    """

    kind: str
    control: str
    table: pd.DataFrame
    draws: Matrix
    diagnostics: Diagnostics

    @classmethod
    def of(
        cls,
        kind: str,
        names: list[str],
        sizes: Vector,
        draws: Matrix,
        control: Any,
        check: Diagnostics,
    ) -> "Experiment":
        control = names[0] if control is None else control
        if control not in names:
            raise unknown("control", control, names)
        baseline = draws[:, [names.index(control)]]
        with np.errstate(divide="ignore", invalid="ignore"):
            lifts = np.quantile((draws - baseline) / np.abs(baseline), _TAILS, axis=0)
        low, _, high = np.quantile(draws, _TAILS, axis=0)
        columns = {
            "n": sizes,
            "mean": draws.mean(axis=0),
            "low": low,
            "high": high,
            "probability_best": np.bincount(draws.argmax(axis=1), minlength=len(names))
            / len(draws),
            "lift": lifts[1],
            "lift_low": lifts[0],
            "lift_high": lifts[2],
            "expected_loss": (draws.max(axis=1, keepdims=True) - draws).mean(axis=0),
        }
        return cls(kind, control, pd.DataFrame(columns, names), draws, check)

    @property
    def choice(self) -> str:
        return self.table["expected_loss"].idxmin()

    def plot(self) -> "Figure":
        from priorly.report.choices import plot_experiment

        return plot_experiment(self.table, self.draws, self.kind, self.control)

    def __str__(self) -> str:
        lines = {}
        for name, row in self.table.iterrows():
            mean, low, high = (
                format_number(row[k], (row.high - row.low) / 3) for k in ("mean", "low", "high")
            )
            lift = f"{row.lift:+.1%} ({row.lift_low:+.1%} to {row.lift_high:+.1%})"
            lines[printable(name)] = {
                "n": f"{row.n:,.10g}",
                f"{self.kind} ({MASS:.0%})": f"{mean} ({low} to {high})",
                "P(best)": f"{row.probability_best:.3f}",
                f"lift ({MASS:.0%})": "control" if name == self.control else lift,
                "expected loss": f"{row.expected_loss:.2g}",
            }
        chosen = self.table.loc[self.choice]
        verdict = (
            f"{printable(self.choice)} has the least expected loss, and is best with probability "
            f"{chosen.probability_best:.3f}."
        )
        table = pd.DataFrame.from_dict(lines, orient="index").to_string()
        return "\n".join([table, "", verdict, printable(self.diagnostics)])


def from_totals(
    kind: str, names: list[str], totals: Any, sizes: Any, prior: Any, control: Any, seed: Any
) -> Experiment:
    """An A/B test from each variant's hits and trials, or its events and exposure."""
    _check_variants(names)
    totals = COUNT.check(totals, "each variant's total")
    sizes = POSITIVE.check(sizes, "each variant's size")
    if kind == "rate" and (over := totals > COUNT.check(sizes, "each variant's trials")).any():
        raise PriorlyError(
            f"{names[over.argmax()]!r} has {totals[over][0]:g} hits in {sizes[over][0]:g} trials; "
            "for events that can repeat, use --kind count"
        )
    draws = _posterior(kind, totals, sizes, prior).sample(_DRAWS, seed)
    method = "beta-binomial" if kind == "rate" else "gamma-Poisson"
    return Experiment.of(kind, names, sizes, draws, control, Diagnostics(True, method))


def from_rows(
    kind: str,
    names: list[str],
    codes: Integers,
    values: Vector,
    prior: Any,
    control: Any,
    seed: Any,
) -> Experiment:
    """An A/B test from one outcome for each unit, such as a visitor."""
    _check_variants(names)
    values = (REAL if kind == "revenue" else COUNT).check(values, f"each value of a {kind}")
    each = Statistics.of(values, None, codes, len(names), "diagonal")
    if kind == "rate" and values.max() > 1:
        raise PriorlyError(f"each value of a rate must be 0 or 1, not {values.max():g}")
    if kind == "rate" or (kind == "count" and not _overdispersed(each)):
        return from_totals(kind, names, each.total, each.count, prior, control, seed)
    if kind == "count" and prior is not None:
        raise PriorlyError(
            "these counts vary more than Poisson counts do, so a Gamma prior cannot apply"
        )
    # Where most units give nothing, the mean is the share that give times the mean that they give.
    split = prior is not None or bool(np.mean(values == 0) > 0.5)
    amounts, owners = (values[values != 0], codes[values != 0]) if split else (values, codes)
    given = Statistics.of(amounts, None, owners, len(names), "diagonal")
    if (few := given.count < 3).any():
        found = f"{given.count[few][0]:g} values" + " that are not zero" * split
        raise PriorlyError(f"{names[few.argmax()]!r} has {found}, and a mean needs 3")
    rng, sd = generator(seed), np.sqrt(given.scatter / (given.count - 1))
    draws = given.mean + sd / np.sqrt(given.count) * rng.standard_t(
        given.count - 1, (_DRAWS, len(names))
    )
    if split:
        draws *= _posterior("rate", given.count, each.count, prior).sample(_DRAWS, rng)
    scores = (amounts - given.mean[owners]) / np.where(sd > 0, sd, 1.0)[owners]
    # Cochran's rule for when a mean is near enough to normal.
    needed = 25 * (np.bincount(owners, scores**3) / given.count) ** 2
    skewed = [name for name, short in zip(names, given.count < needed, strict=True) if short]
    advice = (
        f"The amounts in {listing(skewed)} are too skewed for so few: gather more, or cap them."
    )
    method = "beta share of non-zero values times their " * split + "Student-t mean"
    check = Diagnostics(not skewed, method, advice=advice if skewed else "")
    return Experiment.of(kind, names, each.count, draws, control, check)


def _posterior(kind: str, totals: Vector, sizes: Vector, prior: Any) -> dist.Distribution:
    family: Family = BetaBinomialFamily() if kind == "rate" else GammaPoissonFamily()
    data = Statistics(sizes, totals)
    if prior is not None and not isinstance(prior, family.prior_type):
        raise PriorlyError(f"the prior must be {family.prior_type.__name__}, not {prior!r}")
    return family.update(prior or family.default_prior(data), data)


def _overdispersed(each: Statistics) -> bool:
    """Whether counts vary clearly more than Poisson's law allows, as most users' counts do."""
    seen = each[(each.total > 0) & (each.count > 1)]
    dof = (seen.count - 1).sum()
    return bool((seen.scatter / seen.mean).sum() > dof + 2 * np.sqrt(2 * dof))


def _check_variants(names: list[str]) -> None:
    if not 2 <= len(names) <= _MOST_VARIANTS or len(set(names)) < len(names):
        raise PriorlyError(
            f"a test needs 2 to {_MOST_VARIANTS} distinct variants, not {listing(names) or 'none'}"
        )
