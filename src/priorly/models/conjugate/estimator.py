"""`Conjugate`: data from one distribution in, the exact posterior of its parameters out."""

import numbers
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from priorly import distributions as dist
from priorly.distributions import families
from priorly.errors import NeedsMemoryError, PriorlyError
from priorly.inference.results import Diagnostics
from priorly.io.streaming.levels import Levels
from priorly.io.tables.columns import as_labels
from priorly.models.conjugate import batch, choice, marginals
from priorly.models.conjugate.empirical import learn_prior
from priorly.models.conjugate.scan import WORD
from priorly.models.conjugate.shards import GroupedStatistics
from priorly.models.conjugate.verbs import ConjugateVerbs

_EXACT = Diagnostics(True, "exact (conjugate)")
# Larger data are not copied for `loo`, which would cost more than the fit.
_MOST_COPIED = 2**16
_NOTHING_LEFT = "every row is missing or has zero weight: nothing is left"


class _Batch(NamedTuple):
    """`shard` is None if no row counts. `fading` is what the rows age earlier ones by."""

    shard: GroupedStatistics | None
    rows: batch.Rows
    missing: int
    fading: float


class Conjugate(ConjugateVerbs):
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
    """

    _parts: ClassVar[Mapping[str, Any]] = {
        "Rows": batch.Rows,
        **{name: getattr(families, name) for name in families.__all__},
    }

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

    def _fit_partitions(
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

    def partial_fit(
        self,
        x: Any,
        groups: Any = None,
        *,
        sample_weight: Any = None,
        trials: Any = None,
        exposure: Any = None,
    ) -> Self:
        """Add rows, or one row. The result is that of one fit to all the rows so far."""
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
        self.statistics_, self.rows_ = batch.check_finite(old + new), None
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
        missing, fading, new, stamp = 0, 1.0, None, 0
        if weights is None and not np.ndim(size) and codes is None and state["forgetting_"] == 1:
            new, stamp = batch.scan_plain(family, values, start, None if size is None else size[()])
            sizes = None if size is None else np.broadcast_to(size, len(values))
            rows = batch.Rows(values, size=sizes)
        if new is None:
            rows, missing = batch.read_rows(family, values, weights, size, codes)
            if len(rows.x) == 0:
                return _Batch(None, rows, missing, fading)
            stamp = batch.fingerprint(family, rows, start)
            n_groups = 0 if labels is None else len(labels)
            new, fading = batch.summarise(family, rows, n_groups, state["forgetting_"])
        return _Batch(
            GroupedStatistics(batch.check_finite(new), labels, stamp), rows, missing, fading
        )

    def _absorb(
        self, state: dict[str, Any], x: Any, groups: Any, weights: Any, *sizes: Any
    ) -> Self:
        shard, rows, missing, fading = self._read_batch(state, x, groups, weights, *sizes)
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
                total = batch.check_finite(old * fading + shard.statistics)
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
        return self._accept(state["diagnostics_"], **state)
