"""The mean response of some rows under each draw, with each group effect kept, set to zero or
averaged over its distribution."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import numpy as np

from priorly.models.regression.data import Rows
from priorly.models.regression.fit.fitted import Fitted
from priorly.models.regression.predict.linear_predictor import PredictorDraws
from priorly.models.regression.structure import Predictor
from priorly.numerics.arrays import Array, Matrix
from priorly.numerics.threads import map_threads, slices

_BLOCK_ENTRIES = 2**16
_STEP = 1e-4


class MeanResponse:
    """The terms named in `removed` lose their own effects.

    They are averaged over their distribution if `integrate`, and otherwise zero. Every `stride`th
    draw is used.
    """

    def __init__(
        self, fitted: Fitted, removed: Collection[str], integrate: bool, stride: int = 1
    ) -> None:
        draws = {name: values[::stride] for name, values in fitted.draws.items()}
        self._family, self._seed = fitted.family, fitted.seed
        self._auxiliary = self._family.auxiliary_draws(draws)
        self._predictors = [
            _Predictor(own, draws, removed, fitted.seed + at)
            for at, own in enumerate(fitted.structure.predictors)
        ]
        self.n_draws = self._predictors[0].kept.n_draws
        self._identity = self._family.link == "identity" and not self._family.further
        some_removed = any(own.covariances for own in self._predictors)
        self._integrates = integrate and some_removed and not self._identity

    def _blocks(self, rows: Rows) -> list[slice]:
        return slices(rows.size, _BLOCK_ENTRIES // self.n_draws)

    def _means(self, rows: Rows, etas: list[Matrix]) -> Array:
        variances = [own.variance(rows) for own in self._predictors] if self._integrates else None
        return self._family.mean(etas, variances, self._auxiliary)

    def of_rows(self, rows: Rows) -> Array:
        """(n_rows, n_outcomes, n_draws). Rows that share a new level share its drawn effect."""
        rng, every = np.random.default_rng(self._seed), np.arange(self.n_draws)
        etas = [own.kept.joint(own.kept_rows(rows), every, rng) for own in self._predictors]

        def block(part: slice) -> Array:
            return self._means(rows.take(part), [eta[part] for eta in etas])

        return np.concatenate(list(map_threads(block, self._blocks(rows))))

    def coefficients(self, predictor: int) -> Matrix:
        """The draws of a predictor's slopes and then of its intercept, a line for each."""
        return self._predictors[predictor].kept.table

    def gradient_totals(self, rows: Rows, weights: Matrix, predictor: int) -> Array:
        """As `totals`, of the means' derivatives by one linear predictor."""
        if self._identity:
            return np.broadcast_to(
                weights.sum(axis=1)[:, None, None], (len(weights), 1, self.n_draws)
            )

        def gradients(some: Rows, etas: list[Matrix]) -> Array:
            above, below = (
                self._means(some, [eta + step * (at == predictor) for at, eta in enumerate(etas)])
                for step in (_STEP, -_STEP)
            )
            return above - below

        return self._sum(gradients, rows, weights) / (2 * _STEP)

    def totals(self, rows: Rows, weights: Matrix) -> Array:
        """(n_sums, n_outcomes, n_draws): the rows' means, summed with each line of `weights`."""
        first = self._predictors[0]
        if self._identity and not first.kept_terms:
            # The mean is linear in the design, so the design can be summed first.
            table, count = first.kept.table, rows.columns.shape[1]
            slopes = (weights @ rows.columns) @ table[:count] + (weights @ rows.offset)[:, None]
            return (slopes + np.outer(weights.sum(axis=1), table[count]))[:, None]
        return self._sum(self._means, rows, weights)

    def _sum(
        self, function: Callable[[Rows, list[Matrix]], Array], rows: Rows, weights: Matrix
    ) -> Array:
        def block(part: slice) -> Array:
            some = rows.take(part)
            etas = [own.kept.marginal(own.kept_rows(some)) for own in self._predictors]
            return np.tensordot(weights[:, part], function(some, etas), 1)

        return sum(map_threads(block, self._blocks(rows)), np.zeros(1))


class _Predictor:
    """A linear predictor's kept terms, and the covariance in each draw of each removed one."""

    def __init__(
        self, predictor: Predictor, draws: Mapping[str, Array], removed: Collection[str], seed: int
    ) -> None:
        terms, self._design = predictor.random_terms, predictor.design
        self.kept_terms = [at for at, term in enumerate(terms) if term.name not in removed]
        reduced = replace(predictor, random_terms=[terms[at] for at in self.kept_terms], design=0)
        self.kept = PredictorDraws(reduced, draws, seed)
        self.covariances = {}
        for at, term in enumerate(terms):
            if term.name in removed:
                roots = term.covariance_roots(draws)
                self.covariances[at] = (roots @ roots.mT).reshape(len(roots), -1).T.copy()

    def kept_rows(self, rows: Rows) -> Rows:
        design = rows.designs[self._design]
        return Rows([design._replace(terms=[design.terms[at] for at in self.kept_terms])])

    def variance(self, rows: Rows) -> Matrix:
        """Of what the removed terms add to each row, (n_rows, n_draws)."""
        if not self.covariances:
            return np.zeros((rows.size, self.kept.n_draws))
        products = []
        for at in self.covariances:
            own = rows.designs[self._design].terms[at]
            values = own.values.reshape(*own.codes.shape, -1)
            products.append(np.einsum("rmi,rmj->rij", values, values).reshape(rows.size, -1))
        return np.maximum(np.hstack(products) @ np.vstack(list(self.covariances.values())), 0.0)
