"""Each group's predictive density under the fit to all the other groups, without refitting.

The effects that belong to one group alone are integrated out in each draw, by importance sampling
from their Laplace approximation. Pareto-smoothed importance sampling then leaves the group out.
"""

import numpy as np

from priorly.errors import PriorlyError
from priorly.inference.approximate.importance import leave_out
from priorly.inference.results import Loo
from priorly.models.regression.data import Data
from priorly.models.regression.fit.fitted import Fitted
from priorly.models.regression.predict.linear_predictor import PredictorDraws
from priorly.numerics.arrays import Array, Matrix, Vector
from priorly.numerics.threads import map_threads
from priorly.progress import Progress

_MOST_DRAWS, _POINTS, _MOST_NEWTON_STEPS = 2000, 8, 30
_MOST_ENTRIES = 5e7
_STEP = 1e-3


def leave_group_out(fitted: Fitted, members: Array) -> Loo:
    """`members` numbers the group of each of the fit's rows."""
    fitted.require_posterior("loo")
    fitted.require_counted_rows("loo")
    data = fitted.rows_for("loo")
    scorer = _GroupScorer(fitted, data, members)
    order = np.argsort(members, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(members[order])) + 1)
    with Progress("Leaving groups out", len(groups)) as progress:
        logs = np.array(list(map_threads(scorer.log_likelihood, groups, progress)))
    return Loo(*leave_out(logs), "Pareto-smoothed importance sampling, by group")


class _GroupScorer:
    def __init__(self, fitted: Fitted, data: Data, members: Array) -> None:
        self._data, self._family, self._seed = data, fitted.family, fitted.seed
        stride = max(len(next(iter(fitted.draws.values()))) // _MOST_DRAWS, 1)
        draws = {name: values[::stride] for name, values in fitted.draws.items()}
        self._auxiliary = self._family.auxiliary_draws(draws)
        predictors = fitted.structure.predictors
        self._predictors = [PredictorDraws(own, draws, fitted.seed) for own in predictors]
        self._nested = []
        for predictor in predictors:
            own_rows = data.rows.designs[predictor.design].terms
            for at, (term, rows) in enumerate(zip(predictor.random_terms, own_rows, strict=True)):
                pairs = np.unique(np.column_stack([rows.codes, members]), axis=0)
                if term.independent and rows.codes.shape[1] == 1 and len(pairs) <= len(term.levels):
                    self._nested.append((at, term.effects(draws), term.covariance_roots(draws)))
        if self._nested and len(predictors) > 1:
            raise PriorlyError("loo by group needs a family with one linear predictor")

    def _log_densities(self, part: Data, eta: Array) -> Array:
        trials = None if part.trials is None else part.trials[:, None]
        responses = self._family.distribution(eta, self._auxiliary, trials)
        return part.row_weights[:, None] * responses.log_prob(part.response[:, None])

    def log_likelihood(self, rows: Array) -> Vector:
        """Of one group's rows together, in each draw."""
        part = self._data.take(rows)
        eta = self._family.stack([own.marginal(part.rows) for own in self._predictors])
        if not self._nested:
            return self._log_densities(part, eta).sum(axis=0)
        designs = []
        for at, effects, roots in self._nested:
            codes, values, _ = part.rows.designs[0].terms[at]
            eta = eta - np.einsum("ri,sri->rs", values, effects[:, codes[:, 0]])
            levels = codes == np.unique(codes)
            if levels.size * roots[:, 0].size > _MOST_ENTRIES:
                raise PriorlyError(
                    "these groups hold too many levels of their own for loo by group"
                )
            spread = np.einsum("rl,ri,sij->srlj", levels, values, roots, optimize=True)
            designs.append(spread.reshape(len(roots), rows.size, -1))
        return self._integrate(part, eta, np.concatenate(designs, axis=2), int(rows[0]))

    def _integrate(self, part: Data, rest: Matrix, design: Array, seed: int) -> Vector:
        """Over standard normal z, where the linear predictor is `rest` plus `design` times z."""

        def eta(z: Matrix) -> Matrix:
            return rest + np.einsum("srk,sk->rs", design, z)

        def log_joint(z: Matrix) -> Vector:
            return self._log_densities(part, eta(z)).sum(axis=0) - 0.5 * np.square(z).sum(axis=1)

        z = np.zeros((len(design), design.shape[2]))
        value, step = log_joint(z), _STEP * (np.linalg.norm(design, axis=2).mean() or 1.0)
        lengths = np.ones(len(z))
        for _ in range(_MOST_NEWTON_STEPS):
            below, at, above = (self._log_densities(part, eta(z) + h) for h in (-step, 0.0, step))
            curvature = np.maximum(2 * at - below - above, 0.0) / step**2
            gradient = np.einsum("srk,rs->sk", design, (above - below) / (2 * step)) - z
            precision = np.eye(z.shape[1]) + design.mT * curvature.T[:, None] @ design
            move = np.linalg.solve(precision, gradient[:, :, None])[:, :, 0]
            if (move * gradient).sum(axis=1).max() < 1e-3:
                break
            tried = z + lengths[:, None] * move
            better = (found := log_joint(tried)) > value
            z[better], value[better] = tried[better], found[better]
            lengths = np.where(better, np.minimum(2 * lengths, 1.0), lengths / 4)
        root = np.linalg.cholesky(precision)
        noise = np.random.default_rng([self._seed, seed]).standard_normal((_POINTS, *z.shape))
        moves = np.einsum("sjk,psj->psk", np.linalg.inv(root), noise)
        ratios = [
            log_joint(z + sign * own) + 0.5 * np.square(scores).sum(axis=1)
            for own, scores in zip(moves, noise, strict=True)
            for sign in (1, -1)
        ]
        log_volume = np.log(root.diagonal(axis1=1, axis2=2)).sum(axis=1)
        return np.logaddexp.reduce(ratios) - np.log(len(ratios)) - log_volume
