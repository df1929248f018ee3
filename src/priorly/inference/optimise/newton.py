"""Newton's method for a maximum, and the finite differences that can feed it."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from priorly.inference.target import Target
from priorly.numerics.arrays import Matrix, Vector


class Local(NamedTuple):
    """A function near a point: its value, its gradient, and as `curvature` minus its Hessian."""

    value: float
    gradient: Vector
    curvature: Matrix


class Mode(NamedTuple):
    """A maximum. `covariance_root` times its transpose is the inverse of minus the Hessian there."""

    position: Vector
    value: float
    covariance_root: Matrix
    converged: bool
    iterations: int


def maximise(
    local: Callable[[Vector], Local],
    start: Vector,
    max_iter: int = 100,
    tolerance: float = 1e-9,
    longest_step: float = math.inf,
) -> Mode:
    """Newton's method with step halving, until a full step would gain less than `tolerance`."""
    position, here = start, local(start)
    for iteration in range(max_iter + 1):
        if not _is_finite(here):
            return Mode(position, here.value, np.eye(start.size), False, iteration)
        covariance_root, concave = _inverse_root(here.curvature)
        step = covariance_root @ (covariance_root.T @ here.gradient)
        settled = bool(0.5 * here.gradient @ step < tolerance)
        if settled or iteration == max_iter:
            break
        step /= max(np.abs(step).max() / longest_step, 1.0)
        for _ in range(30):
            there = local(position + step)
            # Near the top, rounding can hide a real gain.
            if _is_finite(there) and there.value >= here.value - 1e-13 * abs(here.value):
                break
            step /= 2
        else:
            break
        position, here = position + step, there
    return Mode(position, here.value, covariance_root, settled and concave, iteration)


def _is_finite(local: Local) -> bool:
    return math.isfinite(local.value + local.gradient.sum() + local.curvature.sum())


def _inverse_root(curvature: Matrix) -> tuple[Matrix, bool]:
    """Where the function curves upward, the size of the curvature still gives a step uphill."""
    scale = np.sqrt(np.maximum(np.abs(curvature.diagonal()), 1e-12))
    values, vectors = np.linalg.eigh(curvature / np.outer(scale, scale))
    root = vectors / np.sqrt(np.maximum(np.abs(values), 1e-13)) / scale[:, None]
    return root, bool(values.min(initial=1.0) > -1e-6)


@functools.cache
def _stencil(size: int) -> tuple[Matrix, tuple[np.ndarray, ...]]:
    axes, pairs = np.eye(size), np.tril_indices(size, -1)
    return np.vstack([np.zeros(size), axes, -axes, axes[pairs[0]] + axes[pairs[1]]]), pairs


def from_values(values_at: Callable[[Matrix], Vector], step: float) -> Callable[[Vector], Local]:
    """The gradient and Hessian by finite differences, for a function that takes many points at once."""

    def local(position: Vector) -> Local:
        size = position.size
        offsets, (rows, columns) = _stencil(size)
        values = values_at(position + step * offsets)
        with np.errstate(invalid="ignore"):
            rises = values[1:] - values[0]
            up, down, both = rises[:size], rises[size : 2 * size], rises[2 * size :]
            second = np.diag(up + down)
            second[rows, columns] = second[columns, rows] = both - up[rows] - up[columns]
            return Local(float(values[0]), (up - down) / (2 * step), -second / step**2)

    return local


def from_gradients(target: Target, step: float = 1e-5) -> Callable[[Vector], Local]:
    """A target's Hessian by central differences of its gradient."""

    def local(position: Vector) -> Local:
        axes = step * np.eye(position.size)
        values, gradients = target.gradients(
            np.vstack([position, position + axes, position - axes])
        )
        up, down = np.split(gradients[1:], 2)
        with np.errstate(invalid="ignore"):
            second = (up - down) / (2 * step)
            return Local(float(values[0]), gradients[0], -(second + second.T) / 2)

    return local
