"""The verbs that a regression has, whether it was given a formula or arrays."""

from statistics import NormalDist
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from priorly import distributions as dist
from priorly.distributions.base import POSITIVE
from priorly.inference.results import Draws, Evidence, Loo
from priorly.models.base import digest_rows
from priorly.models.lazy import blank_answer
from priorly.models.merging import Mergeable
from priorly.models.regression.class_prediction import ClassPredictor, Predictor, predictor_for
from priorly.models.regression.evidence import evidence
from priorly.models.regression.exact import ExactPosterior
from priorly.models.regression.fitted import Fitted
from priorly.models.regression.fitting import Settings
from priorly.models.regression.integrity import PARTS, check_fitted
from priorly.models.regression.leave_one_out import leave_one_out
from priorly.models.regression.prediction import ExactPredictor
from priorly.models.regression.priors import Priors, correlation_key
from priorly.models.regression.problem import Data, Rows
from priorly.models.regression.streaming import Streamed
from priorly.models.regression.updating import merge, update
from priorly.numerics.arrays import Matrix, Vector
from priorly.report import export
from priorly.report.tables import LEVELS, describe, summarise_draws, summary_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from priorly.decisions.beliefs import Belief


class RegressionVerbs(Mergeable):
    fitted_: Fitted
    n_rows_: int
    data_digest_: str
    _parts = PARTS

    def _settings(self) -> Settings:
        return Settings(*(getattr(self, name) for name in Settings._fields))

    def _accept_fit(self, fitted: Fitted, data: Data, left_out: Any = None, **state: Any) -> Self:
        """`left_out` holds the positions of any rows of the table that are not in `data`."""
        digest = digest_rows(data.response, data.trials, data.weights, left_out)
        counted = {"n_rows_": data.response.size, "data_digest_": digest}
        return self._accept(fitted.diagnostics, fitted_=fitted, **counted, **state)

    def _accept_streamed(self, found: Streamed, **state: Any) -> Self:
        counted = {"n_rows_": found.n_rows, "data_digest_": found.digest}
        return self._accept(found.fitted.diagnostics, fitted_=found.fitted, **counted, **state)

    def _merged(self, other: Self) -> dict[str, Any]:
        return {"fitted_": merge(self._fit, other._fit, self._settings())}

    def _blank(self, verb: str) -> Any:
        classes = getattr(self, "classes_", None)
        if classes is None and verb == "predict_proba":
            return blank_answer(verb, ["miss", "hit"]) if self.family_ == "binomial" else None
        return blank_answer(verb, classes)

    def _accept_update(self, data: Data, **changes: Any) -> Self:
        fitted = update(self._fit, data, self._settings())
        earlier = np.frombuffer(self.data_digest_.encode(), np.uint8)
        state = {name: value for name, value in vars(self).items() if name.endswith("_")}
        state |= changes | {"fitted_": fitted, "n_rows_": self.n_rows_ + data.response.size}
        state["data_digest_"] = digest_rows(earlier, data.response, data.trials, data.weights)
        return self._accept(fitted.diagnostics, **state)

    def _check_loaded(self) -> None:
        check_fitted(self.fitted_)

    def _draws(self) -> Draws:
        return self._fit.draws

    def _facts(self) -> dict[str, Any]:
        return super()._facts() | {"family": self.family_}

    @property
    def _fit(self) -> Fitted:
        self._require_fit()
        return self.fitted_

    @property
    def _predictor(self) -> Predictor:
        return _cached_predictor(self._fit)

    def _new_rows(self, table: Any) -> tuple[Rows, Vector | None]:
        """The predictors of rows to predict for, and their trials if the model has any."""
        raise NotImplementedError

    def _belief(self, candidates: Any) -> "Belief":
        """For `suggest`: exactly, or from the draws."""
        from priorly.decisions.beliefs import from_factors, from_laws

        (rows, _), predictor = self._new_rows(candidates), self._predictor
        if not isinstance(predictor, ExactPredictor):
            return from_laws(rows.offset.size, lambda part: predictor.laws(rows.take(part)))
        factors, noise = predictor.factors(rows)
        means = predictor.mean(rows)[:, None]
        return from_factors(means, factors[:, None, :], np.full_like(means, noise))

    def _chances(self, rows: Rows) -> Matrix:
        """The predictive probability of each class, or of a miss and of a hit."""
        predictor = self._predictor
        if isinstance(predictor, ClassPredictor):
            return predictor.chances(rows)
        chance = predictor.mean(rows)
        return np.column_stack([1 - chance, chance])

    @property
    def posterior_(self) -> Draws | ExactPosterior:
        """Draws by name; for an exact fit, a distribution that gives draws by name too."""
        return self._fit.posterior

    @property
    def priors_(self) -> Priors:
        """The prior on each parameter, defaults included. It can be passed back as `priors`."""
        return dict(self._fit.priors)

    @property
    def family_(self) -> str:
        return self._fit.family_name

    @property
    def n_iter_(self) -> int:
        return self._fit.iterations

    def summary(self, groups: bool = False) -> pd.DataFrame:
        """One row for each parameter, and with `groups` for each group effect too.

        For a point estimate, `sd` is its standard error, and the quantiles are Wald limits.
        """
        fitted = self._fit
        posterior = fitted.posterior
        if isinstance(posterior, ExactPosterior):
            return summary_table(posterior.names, describe(posterior))
        names = [name for name in posterior if groups or name not in posterior.labels]
        table = summarise_draws(posterior, names)
        if fitted.errors is None:
            return table
        errors = summarise_draws(fitted.errors, names)["mean"].to_numpy()
        errors = np.where([self._is_fixed(name) for name in table.index], 0.0, errors)
        scores = [NormalDist().inv_cdf(level) for level in LEVELS]
        limits = table[["mean"]].to_numpy() + errors[:, None] * scores
        limits[:, 1] = table["mean"]
        groupings = fitted.structure.all_groupings
        positive = table.index.isin(
            [*fitted.family.extras, *(n for g in groupings for n in g.sd_names)]
        )
        bounded = table.index.isin([name for grouping in groupings for name in grouping.cor_names])
        limits[positive], limits[bounded] = limits[positive].clip(0), limits[bounded].clip(-1, 1)
        return summary_table(list(table.index), np.column_stack([table["mean"], errors, limits]))

    def _is_fixed(self, name: str) -> bool:
        keys = {
            n: correlation_key(g) for g in self._fit.structure.all_groupings for n in g.cor_names
        }
        return isinstance(self._fit.priors.get(keys.get(name, name)), dist.PointMass)

    def evidence(self, widen: float = 1.0) -> Evidence:
        """The log probability of the responses, exactly or by bridge sampling.

        `widen` multiplies the SDs of the coefficients' default priors, on which the evidence
        depends far more than the posterior does.
        """
        return evidence(self._fit, float(POSITIVE.check(widen, "widen")))

    def loo(self) -> Loo:
        """The leave-one-out log score, with each row's share and Pareto k."""
        return leave_one_out(self._fit)

    def plot(self) -> "Figure":
        """The posterior of each parameter, with its central 90% shaded."""
        from priorly.report.plots import plot_marginals

        summary = self.summary()

        def draws(name: str) -> Vector:
            if self._fit.errors is None:
                return self._fit.draws[name]
            return dist.Normal(*summary.loc[name, ["mean", "sd"]]).quantile(
                np.arange(1, 2000) / 2000
            )

        return plot_marginals(summary, draws, self._heading()[0])

    def to_arviz(self) -> Any:
        """The draws, chain by chain, as ArviZ holds them."""
        return export.to_arviz(self._fit.draws)


def _cached_predictor(fitted: Fitted) -> Predictor:
    """Kept beside the fit and not on the estimator, which predicting must leave unchanged."""
    if "predictor" not in vars(fitted):
        vars(fitted)["predictor"] = predictor_for(fitted)
    return vars(fitted)["predictor"]
