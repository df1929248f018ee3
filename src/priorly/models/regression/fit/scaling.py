"""One predictor's coefficients in the centred and scaled coordinates that engines use."""

from typing import Any

import numpy as np

from priorly import distributions as dist
from priorly.models.regression.data import PredictorRows
from priorly.models.regression.fit.columns import DenseColumns, SparseColumns
from priorly.models.regression.terms.base import Priors, ScaledParameter, TermScale
from priorly.models.regression.terms.coefficients import Coefficients
from priorly.numerics.arrays import Matrix, Vector, floats


class CoefficientScaling:
    """Columns are measured from `centres` in `units`, and the predictor from `shift` in `unit`.

    Attributes:
        numbers: The coefficients that no PointMass fixes, the intercept first.
        span: Where those stand among the values, from `start` on.
        chosen: Their columns.
        known: The fixed coefficient of each column, or zero.
        shear: The intercept's prior is on its value plus `shear` times the numbers. Empty if zero.
    """

    def __init__(self, term: Coefficients, priors: Priors, scale: TermScale, start: int) -> None:
        intercept = priors[term.intercept_name] if term.has_intercept else None
        self.free_intercept = intercept is not None and not isinstance(intercept, dist.PointMass)
        centred = intercept is not None and bool(np.isinf(intercept.support).all())
        self.centres = scale.columns.mean if centred else np.zeros(len(term.columns))
        self.units = scale.columns.unit if centred else scale.columns.rms
        self.unit, self.shift = scale.unit, scale.centre if centred else 0.0
        slopes = [
            ScaledParameter(name, priors[name], 0.0, scale.unit / unit)
            for name, unit in zip(term.slope_names, self.units.tolist(), strict=True)
        ]
        self.chosen = np.flatnonzero([not slope.fixed for slope in slopes])
        self.known = np.array([slope.prior.value if slope.fixed else 0.0 for slope in slopes])
        self.numbers, self.shear = [slopes[at] for at in self.chosen], np.empty(0)
        if intercept is not None and self.free_intercept:
            away = term.prior_origin(priors) - self.centres
            if away.any():
                self.shear = np.append(0.0, (away / self.units)[self.chosen])
            location = self.shift + away @ self.known
            self.numbers.insert(
                0, ScaledParameter(term.intercept_name, intercept, location, self.unit)
            )
        elif intercept is not None:
            self.shift = float(intercept.value)
        self.span = slice(start, start + len(self.numbers))

    @property
    def columns_key(self) -> bytes:
        """Equal for two predictors that make the same scaled columns of one matrix."""
        parts = self.centres, self.units, self.chosen, [self.free_intercept]
        return np.concatenate(parts).tobytes()

    def columns(self, given: Any) -> DenseColumns | SparseColumns:
        kind = DenseColumns if isinstance(given, np.ndarray) else SparseColumns
        chosen = self.chosen
        return kind(given, chosen, self.centres[chosen], self.units[chosen], self.free_intercept)

    def offset(self, rows: PredictorRows) -> Vector:
        """All of the scaled predictor that is known."""
        offset = rows.offset + self.shift
        if self.known.any():
            offset = offset + rows.columns @ self.known - self.centres @ self.known
        return floats(offset / self.unit)

    def move_intercept(self, values: Matrix, sign: int) -> None:
        """Move the intercept from the centres to zero (+1), or back (-1), for coefficients in their
        reported units.
        """
        if self.free_intercept:
            first = self.span.start
            slopes = values[:, first + 1 : self.span.stop]
            moved = np.einsum("ij,j->i", slopes, self.centres[self.chosen])
            values[:, first] += sign * (self.shift - self.centres @ self.known - moved)
