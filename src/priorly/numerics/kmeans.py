"""A quick k-means, to give latent-variable models somewhere to start."""

import math

import numpy as np

from priorly.numerics.arrays import Integers, Matrix, Vector

_MOST_ROWS = 5000


def k_means(
    points: Matrix, weights: Vector, count: int, rng: np.random.Generator, steps: int = 5
) -> Integers:
    """A label below `count` for each point, after greedy k-means++ seeding and a few steps."""
    most = max(_MOST_ROWS, 50 * count)
    chosen = rng.choice(len(points), most, replace=False) if len(points) > most else slice(None)
    some, shares = points[chosen], weights[chosen] + 1e-300
    norms = np.einsum("ij,ij->i", some, some)
    nearest, picks = np.full(len(some), 4 * norms.max() + 1), []
    for _ in range(count):
        mass = np.cumsum(shares * (nearest + 1e-12))
        tried = np.searchsorted(mass, mass[-1] * rng.random(2 + int(2 * math.log(count))))
        distances = np.clip(norms + norms[tried, None] - 2 * some[tried] @ some.T, 0, nearest)
        best = (distances @ shares).argmin()
        nearest = distances[best]
        picks.append(tried[best])
    centres = some[picks]
    for _ in range(steps):
        members = (_closest(some, centres) == np.arange(count)[:, None]) * shares
        totals = members.sum(axis=1, keepdims=True)
        centres = np.where(totals > 0, members @ some / np.maximum(totals, 1e-300), centres)
    return _closest(points, centres)


def _closest(points: Matrix, centres: Matrix) -> Integers:
    return (points @ centres.T - 0.5 * np.einsum("ij,ij->i", centres, centres)).argmax(axis=1)
