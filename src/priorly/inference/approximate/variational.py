"""Gaussian approximations to a target: variational Bayes, and the importance check of any such."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from priorly.inference.approximate.importance import weigh
from priorly.inference.mcmc.metric import fit_metric
from priorly.inference.results import Diagnostics, judge_weights
from priorly.inference.target import Target
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.progress import Progress

METHODS = ("variational", "mean-field", "full-rank")
MOST_FULL_RANK = 500
"""Past this many dimensions, "variational" means mean-field."""
_MOST_ITERATIONS = 500
_TOLERANCE = 1e-3


class Gaussian(NamedTuple):
    """`root` is a square root of the covariance, or the SDs of independent entries."""

    mean: Vector
    root: Array

    def place(self, scores: Matrix) -> Matrix:
        return self.mean + (scores @ self.root.T if self.root.ndim == 2 else scores * self.root)

    @property
    def log_volume(self) -> float:
        return np.linalg.slogdet(self.root)[1] if self.root.ndim == 2 else np.log(self.root).sum()


class Approximated(NamedTuple):
    positions: Matrix
    diagnostics: Diagnostics
    iterations: int = 0


def correct(
    target: Target, gaussian: Gaussian, method: str, draws: int, rng: np.random.Generator
) -> Approximated:
    """Draws resampled by importance, or the Gaussian's own if the weights fail their check."""
    scores = rng.standard_normal((max(draws, 2000), target.dimension))
    # A little wider, a Gaussian that is all but exact gives bounded weights, with no tail to misjudge.
    positions = gaussian.place(scores * (1 + 0.3 / target.dimension))
    weights = weigh(target.values(positions) + 0.5 * np.square(scores).sum(axis=1))
    chosen, ess = weights.resample(rng)
    verdict = judge_weights(method, ess, weights.pareto_k)
    return Approximated(positions[chosen] if verdict.ok else gaussian.place(scores), verdict)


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
        values, pulls = target.gradients(gaussian.place(scores))
        value = values.mean() + gaussian.log_volume
        return (value if math.isfinite(value + pulls.sum()) else -math.inf), pulls

    def moved(q: Gaussian, pulls: Matrix, length: float) -> Gaussian:
        """Along the natural gradient. At the best fit the whitened curvature is the identity."""
        white = pulls @ q.root if full else pulls * q.root
        if not full:
            curvature = -(white * scores).mean(axis=0)
            shift = scales * stretched(stretched(scales * pulls.mean(axis=0)))
            return Gaussian(q.mean + length * shift, q.root * _growth(curvature, length))
        curvature = -white.T @ scores / len(scores)
        values, axes = np.linalg.eigh(curvature + curvature.T)
        root = q.root @ (axes * _growth(values / 2, length)) @ axes.T
        return Gaussian(q.mean + length * root @ (root.T @ pulls.mean(axis=0)), root)

    progress.restart("Fitting the approximation")
    root = scales[:, None] * stretched(np.eye(size)) if full else scales
    converged, length, iteration = False, 1.0, 0
    with np.errstate(all="ignore"):
        for shrink in 0.3 ** np.arange(12):
            q = Gaussian(np.median(guesses, axis=0), shrink * root)
            value, pulls = bound(q)
            if math.isfinite(value):
                break
        while math.isfinite(value) and not converged and iteration < (max_iter or _MOST_ITERATIONS):
            iteration += 1
            progress.advance()
            trial = moved(q, pulls, length)
            there, its_pulls = bound(trial)
            converged = abs(there - value) < _TOLERANCE * length or length < 1e-9
            if there > value:
                q, value, pulls, length = trial, there, its_pulls, min(1.5 * length, 1.0)
            else:
                length /= 2
    name = f"variational Bayes ({'full-rank' if full else 'mean-field'})"
    positions, verdict, _ = correct(target, q, name, draws, rng)
    if not converged:
        advice = "The approximation did not converge: raise max_iter, or use inference='auto'."
        verdict = replace(verdict, ok=False, advice=advice)
    return Approximated(positions, verdict, iteration)


def _growth(curvature: Array, length: float) -> Array:
    return np.maximum(curvature, 0.1) ** (-length / 2)
