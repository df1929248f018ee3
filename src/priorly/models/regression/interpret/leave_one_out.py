"""Each row's predictive density under the fit to all the other rows, without refitting."""

import math

import numpy as np

from priorly import distributions as dist
from priorly.distributions.scatter import Scatter
from priorly.errors import PriorlyError
from priorly.inference.approximate.importance import leave_out
from priorly.inference.results import MOST_PARETO_K, Loo
from priorly.models.regression.data import Data
from priorly.models.regression.fit.exact import ExactPosterior, exact_posterior
from priorly.models.regression.fit.fitted import Fitted
from priorly.models.regression.predict.predictions import draw_predictions
from priorly.numerics.arrays import Array, Vector
from priorly.numerics.threads import map_threads, slices
from priorly.progress import Progress

_BLOCK_ENTRIES = 2**17
_INTEGRATED_DRAWS = 1000
_MOST_INFLUENCE = 0.2
_GRID = np.linspace(-1, 1, 21)
_LARGEST_INTEGRATED_GROUP = 100


def leave_one_out(fitted: Fitted) -> Loo:
    fitted.require_posterior("loo")
    fitted.require_counted_rows("loo")
    data = fitted.rows_for("loo")
    if data.weights is not None:
        data = data.take(data.weights > 0)
        if data.row_weights.min() < 1:
            raise PriorlyError("loo leaves out one whole row, so it needs weights of at least 1")
    with Progress("Leaving rows out") as progress:
        if isinstance(fitted.posterior, ExactPosterior):
            scores = _exact(fitted, fitted.posterior, data, progress)
            return Loo(scores, np.zeros(scores.size), "exact", data.weights)
        return Loo(
            *_Smoothed(fitted, data).run(progress),
            "Pareto-smoothed importance sampling",
            data.weights,
        )


def _exact(fitted: Fitted, posterior: ExactPosterior, data: Data, progress: Progress) -> Vector:
    linear, response = posterior.linear, data.response - data.rows.offset

    def score(rows: slice) -> Vector:
        means, variances = linear.project(posterior.design(data.rows.columns[rows]))
        spare = np.maximum(1 - variances / linear.sigmas**2, 1e-300)
        left_out = dist.Normal(0.0, linear.sigmas / np.sqrt(spare))
        with np.errstate(over="ignore"):
            row_weights = np.log(linear.weights) - left_out.log_prob(
                (response[rows, None] - means) / spare
            )
        total = np.logaddexp.reduce(row_weights, axis=1)
        # Without an outlier, sigma may lie off the end of the grid; a leverage near 1 loses digits.
        unsure = (row_weights[:, 0] - total > -12) & (linear.sigmas.size > 1) | (
            spare.min(axis=1) < 1e-7
        )
        return np.where(unsure, math.nan, -total)

    blocks = slices(
        response.size, _BLOCK_ENTRIES // (linear.sigmas.size + data.rows.columns.shape[1])
    )
    scores = np.concatenate(list(map_threads(score, blocks, progress)))
    for row in np.flatnonzero(~np.isfinite(scores)):
        rest = Scatter.of(
            data.rows.columns, response, data.row_weights - (np.arange(response.size) == row)
        )
        others = (
            exact_posterior(fitted.structure, fitted.priors, rest, 1, 0).linear
            if rest.count
            else None
        )
        scores[row] = linear.log_evidence - (others.log_evidence if others else 0.0)
    return scores


class _Smoothed:
    def __init__(self, fitted: Fitted, data: Data) -> None:
        self._fitted, self._data, self._predictor = fitted, data, draw_predictions(fitted)
        self._count = len(next(iter(fitted.draws.values())))

    def run(self, progress: Progress) -> tuple[Vector, Vector]:
        def score(rows: slice) -> tuple[Vector, Vector, Vector]:
            part = self._data.take(rows)
            eta = self._predictor.linear_predictor(part.rows)
            values = self._log_likelihood(part, eta, slice(None))
            return *leave_out(values), np.maximum(values, -1e100).var(axis=1)

        blocks = slices(self._data.response.size, _BLOCK_ENTRIES // self._count)
        progress.restart("Leaving rows out", len(blocks))
        parts = zip(*map_threads(score, blocks, progress), strict=True)
        scores, pareto_k, influence = (np.concatenate(part) for part in parts)
        terms, rows = self._fitted.structure.random_terms, self._data.rows.designs[0].terms
        usable = [
            at
            for at, (term, own) in enumerate(zip(terms, rows, strict=False))
            if "Intercept" in term.columns and term.independent and own.codes.shape[1] == 1
        ]
        if usable and self._fitted.family.suffixes == [""]:
            finest = max(usable, key=lambda at: len(terms[at].levels))
            # An estimate of k often misses the heavy tail of a row that is alone in its group.
            hard = np.flatnonzero(
                ~(pareto_k < MOST_PARETO_K) | (influence > _MOST_INFLUENCE)
            ).tolist()
            progress.restart("Integrating out group effects", len(hard))
            integrated = map_threads(lambda row: self._integrated(finest, row), hard, progress)
            for row, found in zip(hard, integrated, strict=True):
                if found[1] < max(pareto_k[row], MOST_PARETO_K):
                    scores[row], pareto_k[row] = found
        return scores, pareto_k

    def _log_likelihood(self, part: Data, eta: Array, draws: slice) -> Array:
        """`eta` has the rows on its last axis but one, and the draws on its last."""
        family = self._fitted.family
        auxiliary = family.auxiliary_draws(self._fitted.draws)
        auxiliary = None if auxiliary is None else auxiliary[draws]
        trials = None if part.trials is None else part.trials[:, None]
        return family.distribution(eta, auxiliary, trials).log_prob(part.response[:, None])

    def _integrated(self, index: int, row: int) -> tuple[float, float]:
        """A row that decides its group's intercept has wild weights until that is integrated out."""
        term = self._fitted.structure.random_terms[index]
        codes = self._data.rows.designs[0].terms[index].codes[:, 0]
        members = np.flatnonzero(codes == codes[row])
        if members.size > _LARGEST_INTEGRATED_GROUP:
            return math.nan, math.inf
        part, draws = (
            self._data.take(members),
            slice(None, None, -(-self._count // _INTEGRATED_DRAWS)),
        )
        effect, mean, sd = term.intercept_given_slopes(self._fitted.draws, codes[row], draws)
        rest = self._predictor.linear_predictor(part.rows)[:, draws] - effect

        def log_integral(weights: Vector) -> Vector:
            centre, reach = (mean + effect) / 2, 7 * sd + np.abs(mean - effect) / 2
            for _ in range(12):
                grid = centre + reach * _GRID[:, None]
                terms = self._log_likelihood(part, rest + grid[:, None, :], draws)
                values = np.einsum("r,grs->gs", weights, terms) - 0.5 * ((grid - mean) / sd) ** 2
                total, step = np.logaddexp.reduce(values, axis=0), reach * (_GRID[1] - _GRID[0])
                # The trapezoid rule is all but exact once no point holds over half the mass.
                coarse = values.max(axis=0) - total > math.log(0.5)
                if not coarse.any():
                    break
                peak = np.take_along_axis(grid, values.argmax(axis=0)[None, :], axis=0)[0]
                centre, reach = (
                    np.where(coarse, peak, centre),
                    np.where(coarse, 0.45 * reach, reach),
                )
            return total + np.log(step)

        given_rest = log_integral(part.row_weights) - log_integral(
            part.row_weights - (members == row)
        )
        scores, pareto_k = leave_out(given_rest[None, :])
        return scores[0], pareto_k[0]
