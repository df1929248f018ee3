"""Variational Bayes with a mean-field or full-rank Gaussian, checked by importance sampling."""

import math
from dataclasses import replace

import numpy as np

from priorly.inference.approximate.laplace import Approximated, Gaussian, correct_gaussian
from priorly.inference.mcmc.metric import fit_metric
from priorly.inference.target import Target
from priorly.numerics.arrays import Array, Matrix
from priorly.progress import Progress

METHODS = ("variational", "mean-field", "full-rank")
MOST_FULL_RANK = 500
"""Past this many dimensions, "variational" means mean-field."""
_MOST_ITERATIONS = 500
_TOLERANCE = 1e-3


def fit_variational(
    target: Target,
    guesses: Matrix,
    method: str,
    draws: int,
    max_iter: int | None,
    rng: np.random.Generator,
    progress: Progress,
) -> Approximated:
    """The Gaussian with the highest evidence bound, from rough draws; then its check.

    The bound is averaged over one fixed set of scores (Giordano, Ingram and Broderick 2024), so it
    is an ordinary function: steps can be tested, and there is no learning rate to tune.
    """
    size = target.dimension
    full = method == "full-rank" or (method == "variational" and size <= MOST_FULL_RANK)
    scores = rng.standard_normal((max(100, 4 * size) if full else 100, size))
    if size <= len(scores) // 2:
        scores = np.linalg.qr(scores)[0] * math.sqrt(len(scores))
    scores = np.vstack([scores, -scores]) / np.sqrt(np.square(scores).mean(axis=0))
    scales, directions, stretches = fit_metric(guesses, target.gradients(guesses)[1])

    def stretched(vectors: Array) -> Array:
        return vectors + (vectors @ directions.T * stretches) @ directions

    def bound(gaussian: Gaussian) -> tuple[float, Matrix]:
        values, gradients = target.gradients(gaussian.place(scores))
        value = values.mean() + gaussian.log_volume
        return (value if math.isfinite(value + gradients.sum()) else -math.inf), gradients

    def moved(q: Gaussian, gradients: Matrix, length: float) -> Gaussian:
        """Along the natural gradient. At the best fit the whitened curvature is the identity."""
        white = gradients @ q.root if full else gradients * q.root
        if not full:
            curvature = -(white * scores).mean(axis=0)
            shift = scales * stretched(stretched(scales * gradients.mean(axis=0)))
            return Gaussian(q.mean + length * shift, q.root * _growth(curvature, length))
        curvature = -white.T @ scores / len(scores)
        values, axes = np.linalg.eigh(curvature + curvature.T)
        root = q.root @ (axes * _growth(values / 2, length)) @ axes.T
        return Gaussian(q.mean + length * root @ (root.T @ gradients.mean(axis=0)), root)

    progress.restart("Fitting the approximation")
    root = scales[:, None] * stretched(np.eye(size)) if full else scales
    converged, length, iteration = False, 1.0, 0
    with np.errstate(all="ignore"):
        for shrink in 0.3 ** np.arange(12):
            q = Gaussian(np.median(guesses, axis=0), shrink * root)
            value, gradients = bound(q)
            if math.isfinite(value):
                break
        while math.isfinite(value) and not converged and iteration < (max_iter or _MOST_ITERATIONS):
            iteration += 1
            progress.advance()
            trial = moved(q, gradients, length)
            there, trial_gradients = bound(trial)
            converged = abs(there - value) < _TOLERANCE * length or length < 1e-9
            if there > value:
                q, value, gradients, length = trial, there, trial_gradients, min(1.5 * length, 1.0)
            else:
                length /= 2
    name = f"variational Bayes ({'full-rank' if full else 'mean-field'})"
    corrected = correct_gaussian(target, q, draws, rng)
    assert corrected is not None
    positions, verdict = corrected.positions, replace(corrected.diagnostics, method=name)
    if not converged:
        advice = "The approximation did not converge: raise max_iter, or use inference='auto'."
        verdict = replace(verdict, ok=False, advice=advice)
    return Approximated(positions, verdict, iteration)


def _growth(curvature: Array, length: float) -> Array:
    return np.maximum(curvature, 0.1) ** (-length / 2)
