"""Importance weights, smoothed and checked by the Pareto shape of their tail.

The method is that of Vehtari, Simpson, Gelman, Yao and Gabry, "Pareto smoothed importance
sampling" (2024), with Zhang and Stephens' (2009) estimate of the shape.
"""

import math
from typing import NamedTuple

import numpy as np

from priorly.numerics.arrays import Integers, Matrix, Vector


class Weights(NamedTuple):
    """Normalised weights, with what they say about the approximation behind them."""

    weights: Vector
    pareto_k: float

    @property
    def ess(self) -> float:
        return float(1 / (self.weights @ self.weights))

    def resample(self, rng: np.random.Generator) -> tuple[Integers, float]:
        """Which draws to keep so that all count alike, in random order, and their effective size."""
        count = self.weights.size
        points = (np.arange(count) + rng.random()) / count
        chosen = np.minimum(np.searchsorted(np.cumsum(self.weights), points), count - 1)
        ess = count**2 / np.square(np.bincount(chosen)).sum()
        return rng.permutation(chosen), min(float(ess), self.ess)


def weigh(log_ratios: Vector) -> Weights:
    """Pareto-smoothed weights from log ratios of target to proposal. A NaN counts as zero density."""
    log_ratios = np.nan_to_num(log_ratios, nan=-math.inf, neginf=-math.inf, posinf=-math.inf)
    if not np.isfinite(log_ratios.max()):
        return Weights(np.full(log_ratios.size, 1 / log_ratios.size), math.inf)
    weights, pareto_k = smooth(log_ratios[None, :])
    return Weights(weights[0], float(pareto_k[0]))


def smooth(log_ratios: Matrix) -> tuple[Matrix, Vector]:
    """Normalised weights and Pareto k for each row of log ratios (n_problems, n_draws)."""
    count = log_ratios.shape[1]
    length = math.ceil(min(count / 5, 3 * math.sqrt(count)))
    weights = np.exp(log_ratios - log_ratios.max(axis=1, keepdims=True))
    pareto_k = np.full(len(weights), math.inf)
    if length >= 5:
        largest = np.argpartition(weights, -length - 1, axis=1)[:, -length - 1 :]
        order = np.argsort(np.take_along_axis(weights, largest, axis=1), axis=1)
        largest = np.take_along_axis(largest, order, axis=1)
        tail = np.take_along_axis(weights, largest, axis=1)
        cutoff, excess = tail[:, :1], tail[:, 1:] - tail[:, :1]
        with np.errstate(all="ignore"):
            shape, scale = _fit_pareto(excess)
            levels = (np.arange(length) + 0.5) / length
            fitted = cutoff + scale * np.expm1(-shape * np.log1p(-levels)) / shape
        # Weights that are equal but for rounding have no tail, whatever shape their noise has.
        flat = cutoff > 1 - 1e-6
        usable = np.isfinite(fitted).all(axis=1, keepdims=True) & ~flat
        smoothed = np.where(usable, np.minimum(fitted, 1.0), tail[:, 1:])
        np.put_along_axis(weights, largest[:, 1:], smoothed, axis=1)
        pareto_k = np.select([flat, usable], [0.0, shape], math.inf)[:, 0]
    return weights / weights.sum(axis=1, keepdims=True), pareto_k


def _fit_pareto(excess: Matrix) -> tuple[Matrix, Matrix]:
    """The shape and scale, as columns, of a generalised Pareto distribution for each sorted row."""
    length = excess.shape[1]
    points = 30 + int(math.sqrt(length))
    # Tied weights can leave the first quartile at zero.
    quartile = np.maximum(excess[:, [int(length / 4 + 0.5) - 1]], 1e-6 * excess[:, [length // 2]])
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-grid[:, :, None] * excess[:, None, :]).mean(axis=2)
    profile = length * (np.log(-grid / shapes) - shapes - 1)
    grid_weights = np.exp(profile - profile.max(axis=1, keepdims=True))
    best = (grid * grid_weights).sum(axis=1, keepdims=True) / grid_weights.sum(
        axis=1, keepdims=True
    )
    shape = np.log1p(-best * excess).mean(axis=1, keepdims=True)
    return (length * shape + 5) / (length + 10), -shape / best


def leave_out(log_likelihoods: Matrix) -> tuple[Vector, Vector]:
    """Each row's leave-one-out log score and Pareto k, from (n_rows, n_draws) log-likelihoods."""
    log_likelihoods = np.maximum(log_likelihoods, -1e300)
    weights, pareto_k = smooth(-log_likelihoods)
    peak = log_likelihoods.max(axis=1)
    with np.errstate(divide="ignore"):
        scores = np.log(np.einsum("ij,ij->i", weights, np.exp(log_likelihoods - peak[:, None])))
    return peak + scores, pareto_k
