"""Values and weights that stand for a distribution of a number in an expectation."""

from typing import Any

import numpy as np

from priorly.numerics.arrays import Array
from priorly.numerics.special import special

_SCORES = np.linspace(-8, 8, 4001)
_MOST_COUNTS = 20_000


def nodes(distribution: Any) -> tuple[Array, Array]:
    """Along a new first axis: every count that matters, or else quantiles at even normal scores."""
    padding = (1,) * len(distribution.shape)
    if hasattr(distribution, "nodes"):
        return distribution.nodes()
    if distribution.discrete:
        low, high = distribution.interval(1 - 1e-15)
        if (width := np.max(high - low)) < _MOST_COUNTS:
            values = low + np.arange(width + 1).reshape(-1, *padding)
            return values, np.exp(distribution.log_prob(values))
    values = distribution.quantile(special.ndtr(_SCORES).reshape(-1, *padding))
    weights = np.exp(-0.5 * _SCORES**2).reshape(-1, *padding)
    return values, np.broadcast_to(weights / weights.sum(), values.shape)


def expectation(distribution: Any, function: Any) -> Any:
    values, weights = nodes(distribution)
    return (weights * np.where(weights > 0, function(values), 0.0)).sum(axis=0)
