"""Figures of one weighted column that come out the same from memory as from partitions."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from priorly.io.streaming.checkpoints import statistic
from priorly.io.streaming.partitions import Held, Source
from priorly.numerics.arrays import Array, Vector, floats

_SIGN = np.uint64(2**63)
_DIGIT_BITS = 16


@statistic("Moments", {"weight": "", "mean": "", "sd": ""})
class Moments(NamedTuple):
    """The total weight, the mean, and the SD, which is exactly zero if nothing varies."""

    weight: float
    mean: float
    sd: float

    @classmethod
    def of(cls, values: Vector, weights: Vector | None) -> "Moments":
        shifted = values - values[0]
        mean = np.average(shifted, weights=weights)
        sd = math.sqrt(np.average((shifted - mean) ** 2, weights=weights))
        total = values.size if weights is None else weights.sum()
        return cls(float(total), float(values[0] + mean), sd)

    def __add__(self, other: "Moments") -> "Moments":  # type: ignore[override]
        share, gap = other.weight / (self.weight + other.weight), other.mean - self.mean
        variance = (1 - share) * (self.sd**2 + share * gap**2) + share * other.sd**2
        return Moments(self.weight + other.weight, self.mean + share * gap, math.sqrt(variance))


@statistic("Histogram", {"values": "", "weights": "", "most": ""})
@dataclass(frozen=True, eq=False)
class Histogram:
    """The total weight at each distinct value, for the `most` smallest values."""

    values: Array
    weights: Vector
    most: int | None = None

    @classmethod
    def of(cls, values: Array, weights: Vector, most: int | None = None) -> "Histogram":
        distinct, members = np.unique(values, return_inverse=True)
        return cls(distinct[:most], floats(np.bincount(members, weights))[:most], most)

    def __add__(self, other: "Histogram") -> "Histogram":
        both = np.append(self.values, other.values), np.append(self.weights, other.weights)
        return Histogram.of(*both, self.most)


class Population:
    """`rows` gives values, and their positive weights. On partitions, each figure takes a pass."""

    def __init__(self, rows: Source) -> None:
        self._rows = rows

    def moments(self, function: Callable[[Vector], Vector] = np.asarray) -> Moments:
        return self._rows.reduce(lambda x, weights: Moments.of(function(x), weights), "Measuring")

    def distinct(self, most: int) -> Vector:
        """The smallest values."""
        return self._rows.reduce(lambda x, own: Histogram.of(x, own, most), "Measuring").values

    def quantiles(self, levels: Vector) -> Vector:
        """Exactly: the least value with at least each share of the weight at or below it."""
        if isinstance(self._rows, Held):
            x, weights = self._rows.arguments
            return np.quantile(x, levels, weights=weights, method="inverted_cdf")
        # Each pass finds the next 16 bits of each answer.
        found, below, total = np.zeros(len(levels), np.uint64), np.zeros(len(levels)), 0.0
        for shift in range(64 - _DIGIT_BITS, -1, -_DIGIT_BITS):

            def count(x: Vector, weights: Vector, shift: int = shift) -> Histogram:
                keys = _ordered_bits(x) >> np.uint64(shift)
                near = np.isin(keys >> np.uint64(_DIGIT_BITS), found)
                return Histogram.of(keys[near], weights[near])

            counts = self._rows.reduce(count, "Finding quantiles")
            total = total or counts.weights.sum()
            for at, level in enumerate(levels):
                own = counts.values >> np.uint64(_DIGIT_BITS) == found[at]
                reached = below[at] + np.cumsum(counts.weights[own])
                k = min(np.searchsorted(reached / total, level), reached.size - 1)
                found[at], below[at] = counts.values[own][k], reached[k - 1] if k else below[at]
        return np.where(found & _SIGN, found ^ _SIGN, ~found).view(np.float64)


def _ordered_bits(x: Vector) -> Array:
    """Integers in the same order as the numbers."""
    bits = (floats(x) + 0.0).view(np.uint64)
    return np.where(bits & _SIGN, ~bits, bits | _SIGN)
