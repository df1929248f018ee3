"""What regressions share, whether they were given a formula or arrays."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from priorly import distributions as dist
from priorly.distributions.base import POSITIVE
from priorly.inference.results import Draws, Evidence, Loo
from priorly.io.saving.schema import OPTIONAL, Fields, SavedState
from priorly.models.base import digest_rows
from priorly.models.concerns import Findings
from priorly.models.lazy import empty_answer
from priorly.models.merging import Mergeable
from priorly.models.regression.data import Data, Rows
from priorly.models.regression.fit.exact import ExactPosterior
from priorly.models.regression.fit.fitted import Fitted
from priorly.models.regression.fit.settings import Settings
from priorly.models.regression.fit.streaming import Streamed
from priorly.models.regression.fit.updating import merge, update
from priorly.models.regression.formula.records import design_records
from priorly.models.regression.interpret.concerns import find_concerns
from priorly.models.regression.interpret.evidence import evidence
from priorly.models.regression.interpret.leave_one_out import leave_one_out
from priorly.models.regression.interpret.pointwise import observed_draws
from priorly.models.regression.interpret.residual_checks import CheckedRows
from priorly.models.regression.interpret.summary import summarise_fit
from priorly.models.regression.predict.exact import ExactPredictions
from priorly.models.regression.predict.predictions import DrawPredictions, predictions_of
from priorly.models.regression.records import FIT_RECORDS, check_fitted
from priorly.models.regression.terms.base import Priors
from priorly.numerics.arrays import Matrix, Vector
from priorly.report import export

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from priorly.decisions.beliefs import ResponseMoments


class BaseRegression(Mergeable):
    fitted_: Fitted
    n_rows_: int
    data_digest_: str

    @classmethod
    def saved_state(cls) -> SavedState:
        fields: Fields = {"fitted_": "", "n_rows_": "", "data_digest_": "", "classes_": OPTIONAL}
        return super().saved_state() + SavedState(fields, [*FIT_RECORDS, *design_records()])

    def _settings(self) -> Settings:
        return Settings(*(getattr(self, name) for name in Settings._fields))

    def _accept_fit(self, fitted: Fitted, data: Data, left_out: Any = None, **state: Any) -> Self:
        """`left_out` holds the positions of any rows of the table that are not in `data`."""
        digest = digest_rows(data.response, data.trials, data.weights, left_out)
        counted = {"n_rows_": data.response.size, "data_digest_": digest}
        return self._accept_fitted(fitted, **counted, **state)

    def _accept_fitted(self, fitted: Fitted, **state: Any) -> Self:
        self._accept(fitted.diagnostics, fitted_=fitted, **state)
        return self._check_later(type(self)._findings)

    def _findings(self) -> Findings:
        data = self._fit.own_rows
        rows = None if data is None else CheckedRows.of_arrays(self._fit, data)
        return find_concerns(self._fit, rows)

    def _accept_streamed(self, found: Streamed, **state: Any) -> Self:
        counted = {"n_rows_": found.n_rows, "data_digest_": found.digest}
        return self._accept_fitted(found.fitted, **counted, **state)

    def _merged(self, other: Self) -> dict[str, Any]:
        return {"fitted_": merge(self._fit, other._fit, self._settings())}

    def empty_result(self, method: str) -> Any:
        classes = getattr(self, "classes_", None)
        if classes is None and method == "predict_proba":
            return empty_answer(method, ["miss", "hit"]) if self._fit.family.takes_trials else None
        return empty_answer(method, classes)

    def _accept_update(self, data: Data, **changes: Any) -> Self:
        fitted = update(self._fit, data, self._settings())
        earlier = np.frombuffer(self.data_digest_.encode(), np.uint8)
        state = {name: value for name, value in vars(self).items() if name.endswith("_")}
        del state["fitted_"], state["diagnostics_"]
        state |= changes | {"n_rows_": self.n_rows_ + data.response.size}
        state["data_digest_"] = digest_rows(earlier, data.response, data.trials, data.weights)
        return self._accept_fitted(fitted, **state)

    def check_state(self) -> None:
        check_fitted(self.fitted_)

    def named_draws(self) -> Draws:
        return self._fit.draws

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"family": self.family_}

    @property
    def _fit(self) -> Fitted:
        self._require_fit()
        return self.fitted_

    @property
    def _predictions(self) -> ExactPredictions | DrawPredictions:
        return predictions_of(self._fit)

    def _probabilities(self, rows: Rows) -> Matrix:
        predictions = self._predictions
        assert isinstance(predictions, DrawPredictions)
        return predictions.probabilities(rows)

    def _new_rows(self, table: Any) -> tuple[Rows, Vector | None]:
        """The predictors of rows to predict for, and their trials if the model has any."""
        raise NotImplementedError

    def response_moments(self, candidates: Any) -> "ResponseMoments":
        """The posterior moments of the expected response, exactly or from the draws."""
        from priorly.decisions.beliefs import from_conditionals, from_factors

        (rows, _), predictor = self._new_rows(candidates), self._predictions
        if not isinstance(predictor, ExactPredictions):
            return from_conditionals(
                rows.size, lambda part: predictor.conditionals(rows.take(part))
            )
        factors, noise = predictor.factors(rows)
        means = predictor.mean(rows)[:, None]
        return from_factors(means, factors[:, None, :], np.full_like(means, noise))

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

    def summary(self, groups: bool = False, mass: float = 0.9, exp: bool = False) -> pd.DataFrame:
        """One row for each parameter, and with `groups` for each group effect too.

        For a point estimate, `sd` is its standard error, and the quantiles are Wald limits.

        Args:
            groups: Whether to add a row for each group effect.
            mass: The probability between the outer quantiles: 0.95 gives `q025` and `q975`.
            exp: Whether to exponentiate the coefficients, into odds ratios or rate ratios.

        Returns:
            A pandas table.
        """
        return summarise_fit(self._fit, groups, mass, exp)

    def has_discrete_response(self) -> bool | None:
        return self._fit.family.discrete

    def evidence(self, widen: float = 1.0) -> Evidence:
        """The log probability of the responses, exactly or by bridge sampling.

        `widen` multiplies the SDs of the coefficients' default priors, on which the evidence
        depends far more than the posterior does.

        Args:
            widen: The factor on the SDs of the default priors.

        Returns:
            An `Evidence`, with `log_value`, `std_error` and `method`.
        """
        return evidence(self._fit, float(POSITIVE.check(widen, "widen")))

    def loo(self) -> Loo:
        """The leave-one-out log score, with each row's share and Pareto k.

        Returns:
            A `Loo`, with `log_score`, `std_error`, and `pointwise` and `pareto_k` for each row.
        """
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

        return plot_marginals(summary, draws, self.heading()[0])

    def to_arviz(self) -> Any:
        """The draws, with each row's log-likelihood, response and replicates, as ArviZ holds them.

        A fit that no longer has its rows, such as a loaded one, gives the parameters alone.
        """
        design = getattr(self, "design_", None)
        observed = observed_draws(self._fit, "y" if design is None else design.response.text)
        return export.to_arviz(self._fit.draws, self.diagnostics_, observed)
