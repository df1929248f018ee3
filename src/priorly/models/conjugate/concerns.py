"""Whether the rows of a conjugate model vary as its likelihood says."""

from collections.abc import Callable
from typing import Any

import numpy as np

from priorly.inference.residuals import Residuals, quantile_residuals
from priorly.models.concerns import LEAST_ROWS, Findings, dispersion_concern, measurement_findings
from priorly.models.conjugate.batch import Rows

_MOST_ROWS = 2000
_GROUP_THEM = "Give each row a group of its own, with prior='empirical', or use pr.Regression."


def find_concerns(rows: Rows, predictive: Callable[[Rows], Any]) -> Findings:
    """Each row is set against a predictive that it helped to fit, which makes the checks cautious."""
    if len(rows.x) < LEAST_ROWS or rows.weights is not None:
        return Findings([], [])
    rng = np.random.default_rng(0)
    some = rows.take(rng.choice(len(rows.x), min(len(rows.x), _MOST_ROWS), replace=False))
    distribution = predictive(some)
    residuals = Residuals(quantile_residuals(distribution, some.x, rng)[None])
    if not distribution.discrete:
        return measurement_findings(residuals, {}, "Transform the values, as with a logarithm.")
    findings = Findings([], [])
    findings.add("dispersion", dispersion_concern(residuals, _GROUP_THEM, None))
    return findings
