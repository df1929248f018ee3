"""Sufficient statistics: weighted, centred, mergeable with `+`, and one set for each group."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from priorly.numerics.arrays import Array, Integers

_TINY = float(np.finfo(float).tiny)


@dataclass(slots=True, eq=False)
class Statistics:
    """What a conjugate update needs of the data. Nothing changes one once it is made.

    Every field leads with the axes of the groups, if there are any.

    Attributes:
        count: The total weight of the rows; or of their trials or exposure, where rows have one.
        total: The weighted sum of the values, which may be vectors.
        scatter: The weighted sum of squares about the mean: for vectors, a matrix or only its
            diagonal. None where it is not kept.
        log_base: The part of the log-likelihood that no parameter touches.
    """

    count: Any
    total: Any
    scatter: Any = None
    log_base: Any = 0.0

    @classmethod
    def of(
        cls,
        values: Array,
        weights: Array | None = None,
        groups: Integers | None = None,
        n_groups: int = 0,
        scatter: str | None = None,
    ) -> "Statistics":
        """Of `values` (n_rows,) or (n_rows, size). `scatter` is None, "diagonal" or "full".

        Groups come from `groups`, codes below `n_groups`; or from `weights` (n_rows, n_groups),
        which share each row among them as a mixture's responsibilities do.
        """
        if weights is not None and weights.ndim == 2:
            if scatter is None:
                count = weights.sum(axis=0)
                return cls(count, weights.T @ values, None, np.zeros_like(count))
            parts = [cls.of(values, share, scatter=scatter)._fields() for share in weights.T]
            return cls(*(np.array(field) for field in zip(*parts, strict=True)))
        count = sum_rows(np.ones(len(values)), weights, groups, n_groups)
        plain = cls(count, sum_rows(values, weights, groups, n_groups), None, 0 * count)
        if scatter is None:
            return plain
        centred = values - (plain.mean if groups is None else plain.mean[groups])
        if scatter == "diagonal" or values.ndim == 1:
            squares = sum_rows(centred**2, weights, groups, n_groups)
        elif groups is None:
            squares = centred.T @ (centred if weights is None else centred * weights[:, None])
        else:
            rows = [sum_rows(centred * c[:, None], weights, groups, n_groups) for c in centred.T]
            squares = np.stack(rows, axis=1)
        return cls(count, plain.total, squares, plain.log_base)

    @property
    def mean(self) -> Any:
        """Zero for a group with no rows."""
        return self.total / self._align(self.count + _TINY, self.total)

    def __add__(self, other: "Statistics") -> "Statistics":
        count, scatter = self.count + other.count, None
        if self.scatter is not None:
            # Raw sums of squares would cancel when the mean dwarfs the spread.
            shift = other.mean - self.mean
            weight = self.count * other.count / (count + _TINY)
            if getattr(self.scatter, "ndim", 0) > getattr(self.total, "ndim", 0):
                between = weight * np.ones(shift.shape[:-1])
                between = between[..., None, None] * (shift[..., :, None] * shift[..., None, :])
            else:
                between = self._align(weight, shift) * shift * shift
            scatter = self.scatter + other.scatter + between
        return Statistics(count, self.total + other.total, scatter, self.log_base + other.log_base)

    def __mul__(self, factor: Any) -> "Statistics":
        """The statistics with every row's weight multiplied by a number, or by one for each group."""
        return Statistics(
            *(None if f is None else f * self._align(factor, f) for f in self._fields())
        )

    def __getitem__(self, groups: Any) -> "Statistics":
        return Statistics(*(None if f is None else np.asarray(f)[groups] for f in self._fields()))

    def placed(self, at: Any, n_groups: int) -> "Statistics":
        """The same statistics as the groups `at` among `n_groups`, the rest of which have no rows."""

        def place(field: Array) -> Array:
            out = np.zeros((n_groups, *field.shape[1:]))
            out[at] = field
            return out

        return Statistics(*(None if f is None else place(f) for f in self._fields()))

    def _fields(self) -> tuple[Any, Any, Any, Any]:
        return self.count, self.total, self.scatter, self.log_base

    def _align(self, per_group: Any, field: Any) -> Any:
        if isinstance(per_group, float):
            return per_group
        return np.asarray(per_group)[(..., *(None,) * (np.ndim(field) - np.ndim(per_group)))]


def sum_rows(values: Array, weights: Array | None, groups: Integers | None, n_groups: int) -> Any:
    """The weighted sum of the rows of a vector or a matrix, in all or in each group."""
    if groups is None:
        return np.einsum("i...->...", values) if weights is None else weights @ values
    if values.ndim == 2:
        return np.stack([sum_rows(column, weights, groups, n_groups) for column in values.T], -1)
    return np.bincount(groups, values if weights is None else values * weights, n_groups)
