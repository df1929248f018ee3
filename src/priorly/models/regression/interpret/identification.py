"""The combinations of coefficients that the data say next to nothing about.

They are the directions in which the posterior keeps most of the default prior's variance, as it
does for aliased columns and for the empty cells of an interaction.
"""

from typing import NamedTuple

import numpy as np

from priorly.models.regression.data import Rows
from priorly.models.regression.fit.fitted import Fitted
from priorly.numerics.arrays import Array, Matrix

# Separation alone leaves about 0.4 of the prior's variance.
_KEPT_VARIANCE = 0.75
_LEAST_LOADING = 0.1


class _Block(NamedTuple):
    """One predictor's coefficients, the intercept last: their posterior covariance, and their
    covariance with each uninformed direction."""

    design: int
    covariance: Matrix
    loadings: Matrix


class Uninformed:
    """`names` are the coefficients that take part in an uninformed direction."""

    def __init__(self, fitted: Fitted) -> None:
        self.names: list[str] = []
        self._blocks: list[_Block] = []
        defaults, draws = set(fitted.defaults), fitted.draws
        for predictor in fitted.structure.predictors:
            term = predictor.coefficients
            if not (weak := [name for name in term.slope_names if name in defaults]):
                continue
            scaled = np.column_stack([draws[name] / fitted.priors[name].sd for name in weak])
            scaled -= scaled.mean(axis=0)
            variances, directions = np.linalg.eigh(scaled.T @ scaled / len(scaled))
            if not (found := variances > _KEPT_VARIANCE).any():
                continue
            involved = np.linalg.norm(directions[:, found], axis=1) > _LEAST_LOADING
            self.names += [name for name, own in zip(weak, involved, strict=True) if own]
            intercept = draws[term.intercept_name] if term.has_intercept else np.zeros(len(scaled))
            values = np.column_stack([*(draws[name] for name in term.slope_names), intercept])
            values -= values.mean(axis=0)
            scores = scaled @ (directions[:, found] / np.sqrt(variances[found]))
            self._blocks.append(
                _Block(
                    predictor.design, values.T @ values, values.T @ scores / np.sqrt(len(values))
                )
            )

    def in_rows(self, rows: Rows, intercept: float = 1.0) -> Array:
        """Which rows owe over half of their linear predictor's variance to those directions."""
        found = np.zeros(rows.size, bool)
        for design, covariance, loadings in self._blocks:
            x = np.column_stack([rows.designs[design].columns, np.full(rows.size, intercept)])
            found |= np.square(x @ loadings).sum(axis=1) > 0.5 * (x @ covariance * x).sum(axis=1)
        return found
