"""Concerns about a model of one response, in plain words, from its residuals."""

import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from priorly.inference.residuals import Residuals, is_rare, level_basis, polynomial_basis
from priorly.io.tables.columns import Column, Labels
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.report.tables import printable

FITTED = "the fitted values"
LEAST_ROWS, MOST_COLUMNS = 10, 50
_MOST_LEVELS = 30


class Findings(NamedTuple):
    """The aspects that were examined, and the concerns that they raised."""

    examined: list[str]
    concerns: list[str]

    def add(self, aspect: str, concern: str | None) -> None:
        self.examined.append(aspect)
        if concern:
            self.concerns.append(printable(concern))


def dispersion_concern(residuals: Residuals, too_wide: str, too_narrow: str | None) -> str | None:
    ratio = residuals.variance()
    if ratio is None or (ratio < 1 and too_narrow is None):
        return None
    if ratio > 1:
        return (
            f"The counts vary more than the model allows (overdispersion: the residuals' variance is "
            f"{ratio:.1f}, not 1), so its intervals are too narrow. {too_wide}"
        )
    return (
        f"The counts vary less than the model expects (underdispersion: the residuals' variance is "
        f"{ratio:.2f}, not 1), so its intervals are too wide. {too_narrow}"
    )


def zeros_concern(y: Vector, probabilities: Matrix, remedy: str) -> str | None:
    """`probabilities` (n_rows, n_draws) are those of a zero."""
    seen, expected = np.count_nonzero(y == 0), probabilities.sum(axis=0)
    # The 1 keeps a small expected count from passing for a normal one.
    z = (seen - expected) / (np.sqrt((probabilities * (1 - probabilities)).sum(axis=0)) + 1)
    typical = float(np.median(expected))
    if not (is_rare(z) and abs(seen - typical) > max(0.1 * typical, 0.01 * y.size)):
        return None
    share = f"{seen / y.size:.0%} of the responses are zero"
    return f"{share}, where the model expects {typical / y.size:.0%}. {remedy}"


def tails_concern(residuals: Residuals, remedy: str) -> str | None:
    if (found := residuals.heavy_tails()) is None:
        return None
    count, expected, distance = found
    rows = "1 residual lies" if count == 1 else f"{count} residuals lie"
    return (
        f"The tails are heavier than the model's: {rows} over {distance:g} SDs out, "
        f"where it expects {expected:.2g}. {remedy}"
    )


def skew_concern(residuals: Residuals, remedy: str) -> str | None:
    if (skew := residuals.skewness()) is None:
        return None
    side = "right" if skew > 0 else "left"
    return (
        f"The residuals are skewed to the {side}, so predictive intervals are misplaced. {remedy}"
    )


def spread_concern(name: str, remedy: str) -> str:
    return (
        f"The spread of the residuals changes with {name}, so some intervals are too wide and "
        f"others too narrow. {remedy}"
    )


def measurement_findings(
    residuals: Residuals, columns: Mapping[str, Column], remedy: str
) -> Findings:
    """The checks that suit any response with normal noise of one size."""
    findings = Findings([], [])
    findings.add("heavy tails", tails_concern(residuals, "Look for errors in those rows."))
    findings.add("skew", skew_concern(residuals, remedy))
    if columns:
        name = residuals.spread(bases(dict(itertools.islice(columns.items(), MOST_COLUMNS)), None))
        findings.add("changing spread", name and spread_concern(name, remedy))
    return findings


def autocorrelation_concern(
    residuals: Residuals, follows: Array, within: str, remedy: str
) -> str | None:
    if (rho := residuals.autocorrelation(follows)) is None:
        return None
    return (
        f"Residuals of neighbouring rows{within} are alike (autocorrelation {rho:.2f}), "
        f"so intervals are too narrow. {remedy}"
    )


def bases(columns: Mapping[str, Column], fitted: Matrix | None) -> dict[str, Array]:
    """For the test of spread along each column, and along the `fitted` values (n_draws, n_rows)."""
    found = {}
    for name, values in columns.items():
        if not isinstance(values, Labels):
            found[name] = polynomial_basis(values, 2)
        elif len(values.levels) <= min(_MOST_LEVELS, math.sqrt(values.codes.size)):
            found[name] = level_basis(values.codes)
    if fitted is not None:
        each = [polynomial_basis(own, 2) for own in fitted]
        size = min(own.shape[1] for own in each)
        found[FITTED] = np.stack([own[:, :size] for own in each])
    return found


def is_sorted_by(y: Vector) -> bool:
    """Whether the rows were put in the order of their response, all together or in runs."""
    steps = np.diff(y)
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(min(rises, falls) <= 0.3 * (rises + falls))
