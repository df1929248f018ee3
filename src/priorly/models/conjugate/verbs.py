"""What a conjugate model answers, once it has its statistics."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from priorly import distributions as dist
from priorly.distributions.base import POSITIVE
from priorly.distributions.families import DirichletMultinomialFamily, Family, Statistics
from priorly.errors import PriorlyError
from priorly.inference.results import CHAINS, Draws, Evidence, Loo
from priorly.models.base import digest_rows
from priorly.models.conjugate import batch, choice, marginals
from priorly.models.merging import Mergeable
from priorly.numerics.arrays import Array
from priorly.numerics.random import generator
from priorly.report import export
from priorly.report.tables import format_summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DRAWS = 4000


class ConjugateVerbs(Mergeable):
    likelihood: Any
    prior: Any
    known: dict[str, Any] | None
    family_: Family
    statistics_: Statistics
    chosen_prior_: Any
    prior_draws_: list[Any] | None
    groups_: Array | None
    categories_: Array | None
    rows_: batch.Rows | None = None
    _unsaved = ("rows_",)
    fingerprint_: int
    forgetting_: float
    n_rows_: int
    n_missing_: int

    @property
    def _is_empirical(self) -> bool:
        return isinstance(self.prior, str) and self.prior == "empirical"

    def _size(self, name: str | None, trials: Any, exposure: Any) -> Any:
        return batch.check_size(name, self._trials(trials), exposure)

    def _trials(self, given: Any) -> Any:
        return self.known.get("trials") if given is None and self.known else given

    def _prior(self, widen: float = 1.0) -> Any:
        self._require_fit()
        if self.chosen_prior_ is None:
            return self.family_.default_prior(self.statistics_, widen)
        return self.chosen_prior_

    @property
    def prior_(self) -> Any:
        """The prior in use: as given, as learned, or the default."""
        return self._prior()

    @property
    def posterior_(self) -> Any:
        """A distribution; with groups, an array of them in the order of `groups_`."""
        self._require_fit()
        found = self._posterior(self.statistics_)
        return marginals.average(found) if isinstance(found, list) else found

    def _posterior(self, data: Statistics) -> Any:
        if self.prior_draws_ is None:
            return self.family_.posterior(self._prior(), data)
        # The draws have met every group's data already, so their weights stay equal.
        return [self.family_.update(one, data) for one in self.prior_draws_]

    @property
    def mle_(self) -> Any:
        """The maximum-likelihood value, which ignores the prior; NaN for a group with no rows."""
        self._require_fit()
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.family_.estimate(self.statistics_)

    @property
    def map_(self) -> Any:
        """The posterior's mode, under `prior_`."""
        prior = self._prior()
        return self.family_.posterior(prior, self.statistics_).mode()

    @property
    def data_digest_(self) -> str:
        self._require_fit()
        if (rows := self._kept_rows()) is None:
            return f"{self.n_rows_}:{self.fingerprint_:016x}"
        trials = rows.size if self.family_.size_name == "trials" else None
        return digest_rows(rows.x, trials, rows.weights, rows.left_out)

    def _kept_rows(self) -> batch.Rows | None:
        """None after an update, or if the caller has since changed the array that was fitted."""
        try:
            same = (
                self.rows_ and batch.fingerprint(self.family_, self.rows_, 0) == self.fingerprint_
            )
        except PriorlyError:
            return None
        return self.rows_ if same else None

    def predictive(self, groups: Any = None, *, trials: Any = None, exposure: Any = None) -> Any:
        """The distribution of a new row: in each of `groups`, or else in each of `groups_`.

        A group that the fit has not seen gets the prior's answer. For categories, the values are
        positions in `categories_`.
        """
        self._require_fit()
        family, data = self.family_, self.statistics_
        if groups is not None:
            if self.groups_ is None:
                raise PriorlyError("this model was fitted without groups, so predictive takes none")
            places = batch.find(self.groups_, batch.labels_of(groups, None, "groups"))
            data = data[places] * (places >= 0).astype(float)
        name = "trials" if type(family) is DirichletMultinomialFamily else family.size_name
        size = self._size(name, trials, exposure)
        size = np.broadcast_arrays(1.0 if size is None else size, data.count)[0]
        if isinstance(found := self._posterior(data), list):
            return marginals.average([family.predictive(one, size) for one in found])
        return family.predictive(found, size)

    def evidence(self, widen: float = 1.0) -> Evidence:
        """The log probability of the rows. `widen` multiplies the SD of a default prior."""
        prior = self._prior(float(POSITIVE.check(widen, "widen")))
        if self.forgetting_ != 1:
            raise PriorlyError("a fit with forgetting has no evidence: its rows count unequally")
        value = float(np.sum(self.family_.log_evidence(prior, self.statistics_)))
        return Evidence(value, 0.0, "maximised over the prior" if self._is_empirical else "exact")

    def loo(self) -> Loo:
        """The exact leave-one-out log score, under `prior_`."""
        prior, rows = self._prior(), self._kept_rows()
        if rows is None:
            raise PriorlyError(
                "loo needs the rows of a single fit, and they are gone: after partial_fit, with "
                "forgetting, or because the fitted array was changed"
            )
        scores = marginals.leave_one_out(self.family_, prior, self.statistics_, rows)
        return Loo(scores, np.zeros(scores.size), "exact", rows.weights)

    def summary(self) -> pd.DataFrame:
        """One row for each parameter in each group, with the ML estimate in `mle`."""
        return self._summary(slice(None))[0]

    def _summary(self, chosen: Any) -> tuple[pd.DataFrame, dict[str, Any]]:
        """The table for some of the groups, and the distributions of its rows."""
        self._require_fit()
        data, groups = self.statistics_, None
        if self.groups_ is not None:
            data, groups = data[chosen], self.groups_[chosen]
        return marginals.summarise(
            self.family_, self._posterior(data), data, groups, self.categories_
        )

    def describe(self, most: int = 60) -> str:
        self._require_fit()
        if self.groups_ is None or len(self.groups_) <= most:
            return super().describe(most)
        table = format_summary(self._summary(slice(max(most // 3, 1)))[0], most)
        rest = f"... and {len(self.groups_) - max(most // 3, 1):,} more groups; summary() has them"
        return "\n".join([*self._heading(), "", table, rest, "", str(self.diagnostics_)])

    def _call(self) -> str:
        return (
            super()._call().replace(repr(self.likelihood), choice.likelihood_name(self.likelihood))
        )

    def _heading(self) -> list[str]:
        counts = f"{self.n_rows_:,} row{'s' * (self.n_rows_ != 1)}"
        if self.n_missing_:
            counts += f" ({self.n_missing_:,} more left out for missing values)"
        counts += "" if self.groups_ is None else f", {len(self.groups_):,} groups"
        origin = "default " if self.prior is None else "learned " * self._is_empirical
        prior = " ".join(repr(self.prior_).split())
        return [f"{choice.likelihood_name(self.likelihood)}: {counts}", f"{origin}prior {prior}"]

    def plot(self) -> "Figure":
        """Each parameter's posterior; with groups, their intervals beside the raw estimates."""
        from priorly.report.closed_form import plot_beliefs, plot_shrinkage

        self._require_fit()
        title = self._heading()[0]
        if self.groups_ is None:
            table, parts = self._summary(slice(None))
            priors = marginals.marginals(self.family_, self.prior_, ())
            return plot_beliefs(table, list(parts.values()), list(priors.values()), title)
        count = len(self.groups_)
        chosen = np.unique(np.linspace(0, count - 1, 40).round().astype(int))
        title += f" ({chosen.size} shown)" * (chosen.size < count)
        return plot_shrinkage(self._summary(chosen)[0], title)

    def to_arviz(self, random_state: Any = 0) -> Any:
        """Independent draws from the posterior, as ArviZ holds them."""
        return export.to_arviz(self._draws(random_state))

    def _draws(self, random_state: Any = 0) -> Draws:
        self._require_fit()
        posterior, groups = self._posterior(self.statistics_), np.shape(self.statistics_.count)
        if isinstance(posterior, dist.PointMass):
            posterior = dist.PointMass(np.broadcast_to(posterior.value, groups + posterior.shape))
        rng, laws = (
            generator(random_state),
            posterior if isinstance(posterior, list) else [posterior],
        )
        values = np.concatenate([law.sample(_DRAWS // len(laws), rng) for law in laws])
        parts = self.family_.named(rng.permutation(values) if len(laws) > 1 else values)
        known = self.categories_ if self.groups_ is None else self.groups_
        labels = {n: known.tolist() for n in parts if known is not None and parts[n].ndim == 2}
        return Draws(parts, CHAINS, labels)
