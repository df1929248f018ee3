"""`Conjugate`: data from one distribution in, the exact posterior of its parameters out."""

import numbers
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd

from priorly import distributions as dist
from priorly.distributions.base import POSITIVE
from priorly.distributions.families import DirichletMultinomialFamily, Family, Statistics
from priorly.errors import NeedsMemoryError, PriorlyError
from priorly.inference.results import CHAINS, NO_CHECKS, Diagnostics, Draws, Evidence, Loo
from priorly.io.saving.records import CONJUGATE_FAMILIES, STATISTICS
from priorly.io.saving.schema import SavedState
from priorly.io.streaming.levels import Levels
from priorly.io.tables.columns import as_labels
from priorly.models.base import digest_rows
from priorly.models.concerns import Findings
from priorly.models.conjugate import batch, choice, marginals
from priorly.models.conjugate.concerns import find_concerns
from priorly.models.conjugate.empirical import learn_prior
from priorly.models.conjugate.scan import WORD
from priorly.models.conjugate.shards import GroupedStatistics
from priorly.models.lazy import in_memory, streams
from priorly.models.merging import Mergeable
from priorly.models.privacy import are_identifiers
from priorly.numerics.arrays import Array
from priorly.numerics.random import generator
from priorly.report import export
from priorly.report.tables import format_summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DRAWS = 4000


_EXACT = Diagnostics(True, "exact (conjugate)")
# Larger data are not copied for `loo`, which would cost more than the fit.
_MOST_COPIED = 2**16
_NOTHING_LEFT = "every row is missing or has zero weight: nothing is left"


class _Batch(NamedTuple):
    """`shard` is None if no row counts. `discount` is what the rows age earlier ones by."""

    shard: GroupedStatistics | None
    rows: batch.Rows
    missing: int
    discount: float


class Conjugate(Mergeable):
    """The exact posterior of a distribution's parameters, for all the rows or for each group.

    Args:
        likelihood: `dist.Bernoulli`, `Binomial`, `Categorical`, `Multinomial`, `Poisson`,
            `Exponential`, `Normal` or `MultivariateNormal`; or a `Family` of your own.
        prior: The conjugate distribution, a `PointMass`, or a `Mixture` of them. `"empirical"`
            learns it from the groups, and None takes a weak one that is scaled to the data.
        known: What is given: `{"sd": s}` or `{"mean": m}` for Normal, `{"trials": n}` for
            Binomial, `{"categories": [...]}` for Categorical.
        forgetting: A row's weight is multiplied by this once for each row that follows it.

    Attributes:
        groups_: The groups' labels, in the order of the first axis of `posterior_`; or None.
        categories_: The labels of the categories or columns, in order; or None.
        n_rows_: The rows that were used.
        n_missing_: The rows that were left out for a missing value.

    Examples:
        >>> fit = pr.Conjugate(dist.Bernoulli, prior=dist.Beta(1, 1)).fit([1, 1, 1, 0])
        >>> fit.posterior_
        Beta(a=4, b=2)
        >>> round(fit.evidence().log_value, 3)
        -2.996
    """

    family_: Family
    statistics_: Statistics
    chosen_prior_: Any
    prior_draws_: list[Any] | None
    groups_: Array | None
    categories_: Array | None
    rows_: batch.Rows | None = None
    fingerprint_: int
    forgetting_: float
    n_rows_: int
    n_missing_: int

    def __init__(
        self,
        likelihood: Any,
        prior: Any = None,
        known: dict[str, Any] | None = None,
        forgetting: float = 1.0,
    ) -> None:
        self.likelihood = likelihood
        self.prior = prior
        self.known = known
        self.forgetting = forgetting

    @streams
    def fit(
        self,
        x: Any,
        groups: Any = None,
        *,
        sample_weight: Any = None,
        trials: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Fit to rows. `groups` labels each row, and gives each group a parameter of its own.

        `trials` goes with Binomial hits, and `exposure` (time, area) with Poisson counts.

        Args:
            x: The observed values.
            groups: The label of each row's group.
            sample_weight: How many times each row was seen.
            trials: For Binomial data, each row's number of trials.
            exposure: For Poisson data, each row's time or area.

        Returns:
            The model itself, fitted.
        """
        return self._absorb(
            self._empty_state(x, groups), x, groups, sample_weight, trials, exposure
        )

    def _empty_state(self, x: Any, groups: Any) -> dict[str, Any]:
        if not (isinstance(self.forgetting, numbers.Real) and 0 < float(self.forgetting) <= 1):
            raise PriorlyError(f"forgetting must be above 0 and at most 1, not {self.forgetting!r}")
        family, categories = choice.choose_family(self.likelihood, self.prior, self.known, x)
        if self._is_empirical and groups is None:
            raise PriorlyError("prior='empirical' learns from many groups: pass groups= to fit")
        if self.prior is not None and not self._is_empirical:
            family.check_prior(self.prior)
        if family.vector and isinstance(x, pd.DataFrame):
            categories = np.array(x.columns, object)
        return {
            "family_": family,
            "statistics_": None,
            "chosen_prior_": self.prior,
            "prior_draws_": None,
            "groups_": None,
            "categories_": categories,
            "forgetting_": float(self.forgetting),
        } | dict.fromkeys(["fingerprint_", "n_rows_", "n_missing_"], 0)

    def fit_partitions(
        self,
        x: Any,
        groups: Any = None,
        *,
        sample_weight: Any = None,
        trials: Any = None,
        exposure: Any = None,
    ) -> Self:
        if self.forgetting != 1:
            raise NeedsMemoryError("forgetting", "partial_fit takes a batch at a time")
        parts = self._partitions(x, groups, sample_weight, trials, exposure)
        example, stand_in = parts.meta, self._unfitted()
        if choice.likelihood_name(self.likelihood) == "Categorical" and not self.known:
            seen = parts.only(0).reduce(lambda own: Levels.of(as_labels(own)), "Finding categories")
            example = seen.labels().levels if seen else []
        state = self._empty_state(example, groups)

        def summarise(x: Any, groups: Any, weights: Any, *sizes: Any) -> Any:
            if weights is not None and not np.any(weights):
                return None
            found = stand_in._read_batch(state, x, groups, weights, *sizes)
            return found.shard, len(found.rows.x), found.missing

        shard, rows, missing = parts.reduce(summarise) or (None, 0, 0)
        if shard is None:
            raise PriorlyError(_NOTHING_LEFT)
        state |= self._from_shard(state, shard) | {"n_rows_": rows, "n_missing_": missing}
        return self._accept(state["diagnostics_"], **state)

    def _merged(self, other: Self) -> dict[str, Any]:
        if not np.array_equal(self.categories_, other.categories_):  # type: ignore[arg-type]
            raise PriorlyError("the two fits differ in their categories: list them in known=")
        own, theirs = (
            GroupedStatistics(m.statistics_, m.groups_, m.fingerprint_) for m in (self, other)
        )
        return self._from_shard(vars(self), own + theirs)

    def _from_shard(self, state: dict[str, Any], shard: GroupedStatistics) -> dict[str, Any]:
        family, prior, diagnostics = state["family_"], state["chosen_prior_"], _EXACT
        draws = None
        if self._is_empirical:
            prior, draws, diagnostics = learn_prior(family, shard.statistics)
        elif prior is not None:
            marginals.check_possible(family, prior, shard.statistics)
        return {
            "statistics_": shard.statistics,
            "groups_": shard.groups,
            "fingerprint_": shard.fingerprint,
            "chosen_prior_": prior,
            "prior_draws_": draws,
            "diagnostics_": diagnostics,
            "rows_": None,
        }

    @in_memory
    def partial_fit(
        self,
        x: Any,
        groups: Any = None,
        *,
        sample_weight: Any = None,
        trials: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Add rows, or one row. The result is that of one fit to all the rows so far.

        Args:
            x: The observed values.
            groups: The label of each row's group.
            sample_weight: How many times each row was seen.
            trials: For Binomial data, each row's number of trials.
            exposure: For Poisson data, each row's time or area.

        Returns:
            The model itself, updated.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(
                x, groups, sample_weight=sample_weight, trials=trials, exposure=exposure
            )
        if (groups is None) != (self.groups_ is None):
            had = "without" if self.groups_ is None else "with"
            raise PriorlyError(f"this model was fitted {had} groups, so an update must be too")
        plain = groups is None and sample_weight is None and exposure is None
        if plain and self._add_quickly(x, trials):
            return self
        state = {name: value for name, value in vars(self).items() if name.endswith("_")}
        del state["diagnostics_"]
        return self._absorb(state, x, groups, sample_weight, trials, exposure)

    def _add_quickly(self, x: Any, trials: Any) -> bool:
        """The update of a stream of valid numbers, in microseconds; False if it cannot be used."""
        family, old = self.family_, self.statistics_
        # A point mass, alone or mixed, can make data impossible, which takes the full check.
        if family.vector or isinstance(self.chosen_prior_, dist.PointMass | dist.Mixture):
            return False
        x = x if self.categories_ is None else batch.category_codes(x, self.categories_)
        values = batch.as_numbers(x, False)
        if self.forgetting_ != 1:
            if values.size > 1:
                return False
            old = old * self.forgetting_
        new, stamp = batch.scan_plain(family, values, self.n_rows_, self._trials(trials))
        if new is None:
            return False
        self.statistics_ = batch.check_finite(old + new)
        if self.diagnostics_.model_checks is not NO_CHECKS:
            self.diagnostics_ = replace(self.diagnostics_, model_checks=NO_CHECKS)
        self.rows_ = None
        self.fingerprint_ = (self.fingerprint_ + stamp) % WORD
        self.n_rows_ += values.size
        return True

    def _read_batch(
        self, state: dict[str, Any], x: Any, groups: Any, weights: Any, trials: Any, exposure: Any
    ) -> _Batch:
        family, old, start = state["family_"], state["statistics_"], state["n_rows_"]
        values = batch.read_values(family, x, state["categories_"], old, state["chosen_prior_"])
        size = self._size(family.size_name, trials, exposure)
        if size is None and family.size_name == "trials":
            raise PriorlyError("Binomial data need trials=, or known={'trials': n}")
        codes, labels = None, None
        if groups is not None:
            codes, labels = batch.encode(
                batch.labels_of(groups, len(values), "groups"), state["groups_"]
            )
        missing, discount, new, stamp = 0, 1.0, None, 0
        if weights is None and not np.ndim(size) and codes is None and state["forgetting_"] == 1:
            new, stamp = batch.scan_plain(family, values, start, None if size is None else size[()])
            sizes = None if size is None else np.broadcast_to(size, len(values))
            rows = batch.Rows(values, size=sizes)
        if new is None:
            rows, missing = batch.read_rows(family, values, weights, size, codes)
            if len(rows.x) == 0:
                return _Batch(None, rows, missing, discount)
            stamp = batch.fingerprint(family, rows, start)
            n_groups = 0 if labels is None else len(labels)
            new, discount = batch.summarise(family, rows, n_groups, state["forgetting_"])
        return _Batch(
            GroupedStatistics(batch.check_finite(new), labels, stamp), rows, missing, discount
        )

    def _absorb(
        self, state: dict[str, Any], x: Any, groups: Any, weights: Any, *sizes: Any
    ) -> Self:
        shard, rows, missing, discount = self._read_batch(state, x, groups, weights, *sizes)
        old, kept = state["statistics_"], None
        if shard is None:
            if old is None:
                raise PriorlyError(_NOTHING_LEFT)
            self.n_missing_ += missing
            return self
        if old is not None:
            labels = shard.groups
            old = old if labels is None else old.placed(slice(len(old.count)), len(labels))
            with np.errstate(over="ignore", invalid="ignore"):
                total = batch.check_finite(old * discount + shard.statistics)
            shard = GroupedStatistics(
                total, labels, (state["fingerprint_"] + shard.fingerprint) % WORD
            )
        elif state["forgetting_"] == 1:
            own = rows.x.copy() if rows.x.size <= _MOST_COPIED else rows.x
            kept = replace(rows, x=own, weights=None if weights is None else np.array(rows.weights))
        state = (
            state
            | self._from_shard(state, shard)
            | {
                "rows_": kept,
                "n_rows_": state["n_rows_"] + len(rows.x),
                "n_missing_": state["n_missing_"] + missing,
            }
        )
        self._accept(state["diagnostics_"], **state)
        return self if kept is None else self._check_later(Conjugate._findings)

    def _findings(self) -> Findings:
        """Only for counts and measurements: no data can contradict one rate of yes and no."""
        rows, family = self._kept_rows(), self.family_
        if (
            rows is None
            or family.vector
            or self.categories_ is not None
            or family.support.high == 1
        ):
            return Findings([], [])

        def predictive(some: batch.Rows) -> Any:
            labels = None if self.groups_ is None else self.groups_[some.groups]
            return self.predictive(
                labels, **({family.size_name: some.size} if family.size_name else {})
            )

        return find_concerns(rows, predictive)

    @classmethod
    def saved_state(cls) -> SavedState:
        return super().saved_state() + SavedState(
            {
                "family_": "",
                "statistics_": "",
                "chosen_prior_": "",
                "prior_draws_": "",
                "groups_": "",
                "categories_": "",
                "forgetting_": "",
                "fingerprint_": "",
                "n_rows_": "",
                "n_missing_": "",
            },
            [STATISTICS, *CONJUGATE_FAMILIES],
            transient=["rows_"],
        )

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

    @in_memory
    def predictive(self, groups: Any = None, *, trials: Any = None, exposure: Any = None) -> Any:
        """The distribution of a new row: in each of `groups`, or else in each of `groups_`.

        A group that the fit has not seen gets the prior's answer. For categories, the values are
        positions in `categories_`.

        Args:
            groups: The label of each row's group.
            trials: For Binomial data, each row's number of trials.
            exposure: For Poisson data, each row's time or area.

        Returns:
            A distribution, with `mean`, `interval`, `cdf`, `log_prob` and `sample`.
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

    def has_discrete_response(self) -> bool | None:
        return self.family_.support.whole

    def evidence(self, widen: float = 1.0) -> Evidence:
        """The log probability of the rows. `widen` multiplies the SD of a default prior.

        Args:
            widen: The factor on the SDs of the default priors.

        Returns:
            An `Evidence`, with `log_value`, `std_error` and `method`.
        """
        prior = self._prior(float(POSITIVE.check(widen, "widen")))
        if self.forgetting_ != 1:
            raise PriorlyError("a fit with forgetting has no evidence: its rows count unequally")
        value = float(np.sum(self.family_.log_evidence(prior, self.statistics_)))
        return Evidence(value, 0.0, "maximised over the prior" if self._is_empirical else "exact")

    def loo(self) -> Loo:
        """The exact leave-one-out log score, under `prior_`.

        Returns:
            A `Loo`, with `log_score`, `std_error`, and `pointwise` and `pareto_k` for each row.
        """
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
        """The fit as it prints, with only the first few of many groups.

        Args:
            most: The most rows of the summary to show.

        Returns:
            The text.
        """
        self._require_fit()
        if self.groups_ is None or len(self.groups_) <= most:
            return super().describe(most)
        table = format_summary(self._summary(slice(max(most // 3, 1)))[0], most)
        rest = f"... and {len(self.groups_) - max(most // 3, 1):,} more groups; summary() has them"
        return "\n".join([*self.heading(), "", table, rest, "", str(self.diagnostics_)])

    def _call(self) -> str:
        return (
            super()._call().replace(repr(self.likelihood), choice.likelihood_name(self.likelihood))
        )

    def heading(self) -> list[str]:
        counts = f"{self.n_rows_:,} row{'s' * (self.n_rows_ != 1)}"
        if self.n_missing_:
            counts += f" ({self.n_missing_:,} more left out for missing values)"
        counts += "" if self.groups_ is None else f", {len(self.groups_):,} groups"
        origin = "default " if self.prior is None else "learned " * self._is_empirical
        prior = " ".join(repr(self.prior_).split())
        return [f"{choice.likelihood_name(self.likelihood)}: {counts}", f"{origin}prior {prior}"]

    def plot(self) -> "Figure":
        """Each parameter's posterior; with groups, their intervals beside the raw estimates."""
        from priorly.report.closed_form import plot_closed_form, plot_shrinkage

        self._require_fit()
        title = self.heading()[0]
        if self.groups_ is None:
            table, parts = self._summary(slice(None))
            priors = marginals.marginals(self.family_, self.prior_, ())
            return plot_closed_form(table, list(parts.values()), list(priors.values()), title)
        count = len(self.groups_)
        chosen = np.unique(np.linspace(0, count - 1, 40).round().astype(int))
        title += f" ({chosen.size} shown)" * (chosen.size < count)
        return plot_shrinkage(self._summary(chosen)[0], title)

    def private_contents(self) -> list[str]:
        if self.groups_ is not None and are_identifiers(len(self.groups_), self.n_rows_):
            return ["the labels and values of groups that have a single row"]
        return []

    def to_arviz(self, random_state: Any = 0) -> Any:
        """Independent draws from the posterior, as ArviZ holds them.

        While the fit has its rows, their log-likelihoods and replicates are there too, as `x`.

        Args:
            random_state: The seed.
        """
        rng = generator(random_state)
        values, rows, observed = self._draw_parameter(rng), self._kept_rows(), {}
        if rows is not None:
            chosen = export.exported_rows(len(rows.x), rows.weights, len(values))
            if chosen is not None:
                observed["x"] = marginals.observed_draws(
                    self.family_, values, rows.take(chosen), rng
                )
        return export.to_arviz(self._named(values), self.diagnostics_, observed)

    def named_draws(self, random_state: Any = 0) -> Draws:
        return self._named(self._draw_parameter(generator(random_state)))

    def _draw_parameter(self, rng: np.random.Generator) -> Array:
        self._require_fit()
        posterior, groups = self._posterior(self.statistics_), np.shape(self.statistics_.count)
        if isinstance(posterior, dist.PointMass):
            posterior = dist.PointMass(np.broadcast_to(posterior.value, groups + posterior.shape))
        distributions = posterior if isinstance(posterior, list) else [posterior]
        values = np.concatenate(
            [
                distribution.sample(_DRAWS // len(distributions), rng)
                for distribution in distributions
            ]
        )
        return rng.permutation(values) if len(distributions) > 1 else values

    def _named(self, values: Array) -> Draws:
        parts = self.family_.named(values)
        known = self.categories_ if self.groups_ is None else self.groups_
        labels = {n: known.tolist() for n in parts if known is not None and parts[n].ndim == 2}
        return Draws(parts, CHAINS, labels)
