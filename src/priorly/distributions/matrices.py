"""Distributions of matrices."""

from typing import Any

from priorly.distributions.base import POSITIVE, Parametric
from priorly.distributions.real import Beta


class LKJ(Parametric):
    """Correlation matrices R, with density proportional to det(R)^(concentration - 1)."""

    def __init__(self, concentration: Any = 1.0) -> None:
        super().__init__(concentration=(concentration, POSITIVE))

    def partial_correlation(self, size: int, column: int) -> Beta:
        """The law of (r + 1)/2 for a partial correlation r given `column` earlier variables.

        The partial correlations are independent (Lewandowski, Kurowicka and Joe 2009).
        """
        shape = self.concentration + (size - 2 - column) / 2
        return Beta(shape, shape)
