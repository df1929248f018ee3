"""Predictions of an ordinal or categorical response, which is coded from 0 up."""

from dataclasses import replace
from typing import Any

import numpy as np

from priorly import distributions as dist
from priorly.distributions.predictive import Predictive
from priorly.inference.results import Draws
from priorly.models.regression.exact import ExactPosterior
from priorly.models.regression.fitted import Fitted
from priorly.models.regression.prediction import DrawPredictor, ExactPredictor
from priorly.models.regression.problem import Rows
from priorly.numerics.arrays import Array, Matrix, Vector, floats
from priorly.numerics.compile.jit import kernel
from priorly.numerics.threads import run_threads, slices
from priorly.numerics.vector import dot, exp, fill, logistic
from priorly.progress import Progress

_BLOCK_ENTRIES = 2**17


class ClassPredictor:
    def __init__(self, fitted: Fitted) -> None:
        self._family = fitted.family
        self._parts = [
            DrawPredictor(_one_outcome(fitted, k)) for k in range(len(self._family.outcomes))
        ]
        self._n_classes, self._count = len(fitted.structure.classes), self._parts[0].n_draws
        cuts = self._family.extra_draws(fitted.draws)
        self._cuts = None if cuts is None else np.broadcast_to(cuts, (self._count, cuts.shape[1]))

    def _joined(self, predictors: list[Matrix]) -> Array:
        return np.stack(predictors, axis=-1) if self._cuts is None else predictors[0]

    def linear_predictor(self, rows: Rows) -> Array:
        """(n_rows, n_draws), with a categorical response's outcomes on one more axis."""
        return self._joined([part.linear_predictor(rows) for part in self._parts])

    def laws(self, rows: Rows, trials: Vector | None = None) -> Any:
        return self._family.distribution(self.linear_predictor(rows), self._cuts, None)

    def chances(self, rows: Rows) -> Matrix:
        """The predictive probability of each class in each row."""
        out = np.empty((rows.offset.size, self._n_classes))
        cuts = None if self._cuts is None else floats(self._cuts.T)

        def work(part: slice) -> None:
            eta = np.array(
                [predictor.linear_predictor(rows.take(part)) for predictor in self._parts]
            )
            if cuts is None:
                _average_softmax(eta, np.empty((self._n_classes + 1, self._count)), out[part])
            else:
                _average_ordinal(eta[0], cuts, -np.expm1(-np.diff(cuts, axis=0)), out[part])

        blocks = slices(len(out), _BLOCK_ENTRIES // (self._count * len(self._parts)))
        with Progress("Predicting", len(blocks)) as progress:
            run_threads(work, blocks, progress)
        return out / out.sum(axis=1, keepdims=True)

    def mean(self, rows: Rows, trials: Vector | None = None) -> Vector:
        return self.chances(rows) @ np.arange(self._n_classes)

    def predictive(self, rows: Rows, trials: Vector | None = None) -> Predictive:
        chances = self.chances(rows)

        def draw(rng: np.random.Generator, size: int) -> Matrix:
            chosen = np.resize(rng.permutation(self._count), size)
            eta = self._joined(
                [part.draw_linear_predictor(rows, chosen, rng) for part in self._parts]
            )
            cuts = None if self._cuts is None else self._cuts[chosen]
            return self._family.distribution(eta, cuts, None).sample(random_state=rng).T

        return Predictive(
            len(chances), self._n_classes, lambda part: dist.Categorical(chances[part]), draw, True
        )


def _one_outcome(fitted: Fitted, index: int) -> Fitted:
    """One linear predictor's share of a fit, as if it were a logistic regression."""
    structure, draws = fitted.structure, fitted.draws
    own, plain = (replace(structure, outcomes=[name]) for name in (structure.outcomes[index], ""))
    pairs = zip(plain.names, own.names, strict=True)
    renamed = Draws({name: draws[source] for name, source in pairs})
    return replace(
        fitted,
        structure=plain,
        family_name="bernoulli",
        posterior=renamed,
        seed=fitted.seed + index,
    )


def draw_predictor(fitted: Fitted) -> DrawPredictor | ClassPredictor:
    return ClassPredictor(fitted) if fitted.family.has_classes else DrawPredictor(fitted)


Predictor = ExactPredictor | DrawPredictor | ClassPredictor


def predictor_for(fitted: Fitted) -> Predictor:
    posterior = fitted.posterior
    return (
        ExactPredictor(posterior)
        if isinstance(posterior, ExactPosterior)
        else draw_predictor(fitted)
    )


@kernel
def _average_softmax(eta: Array, scratch: Matrix, out: Matrix) -> None:
    """`eta` is (n_classes - 1, n_rows, n_draws). The sums over the draws are left unscaled."""
    peak, mass = scratch[0], scratch[out.shape[1]]
    for row in range(out.shape[0]):
        fill(peak, 0.0)
        for k in range(eta.shape[0]):
            for s in range(peak.size):
                peak[s] = eta[k, row, s] if eta[k, row, s] > peak[s] else peak[s]
        fill(mass, 0.0)
        for k in range(eta.shape[0]):
            for s in range(peak.size):
                scratch[k + 1, s] = exp(eta[k, row, s] - peak[s])
                mass[s] += scratch[k + 1, s]
        for s in range(peak.size):
            peak[s] = exp(-peak[s])
            mass[s] = 1.0 / (mass[s] + peak[s])
        for k in range(out.shape[1]):
            out[row, k] = dot(mass, scratch[k])


@kernel
def _average_ordinal(eta: Matrix, cuts: Matrix, widths: Array, out: Matrix) -> None:
    top = out.shape[1] - 1
    for row in range(out.shape[0]):
        own, lowest, highest = eta[row], 0.0, 0.0
        for s in range(own.size):
            lowest += logistic(cuts[0, s] - own[s])
            highest += logistic(own[s] - cuts[top - 1, s])
        out[row, 0], out[row, top] = lowest, highest
        for k in range(top - 1):
            total = 0.0
            for s in range(own.size):
                total += (
                    widths[k, s] * logistic(own[s] - cuts[k, s]) * logistic(cuts[k + 1, s] - own[s])
                )
            out[row, k + 1] = total
