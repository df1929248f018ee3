"""The exponential-family core: a prior and statistics give posterior, predictive and evidence."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from priorly.distributions.base import Distribution
from priorly.distributions.compound import Mixture
from priorly.distributions.discrete import PointMass
from priorly.distributions.statistics import Statistics, sum_rows
from priorly.errors import PriorlyError
from priorly.numerics.arrays import Array, Integers
from priorly.numerics.special import special

_LARGEST = float(np.finfo(float).max)


class Support(NamedTuple):
    """The values that the data may take: from `low` to `high`, both included."""

    description: str
    low: float = -_LARGEST
    high: float = _LARGEST
    whole: bool = False


@dataclass(frozen=True)
class Family:
    """A likelihood paired with its conjugate prior. Every method broadcasts over groups.

    A new pair sets `prior_type` and defines `update`, `log_likelihood`, `model` and `marginal`.
    Evidence, point masses and mixtures of priors then follow from those.
    """

    prior_type: ClassVar[Any]
    parameter: ClassVar[str] = "parameter"
    support: ClassVar[Support] = Support("a finite number")
    discrete: ClassVar[bool] = False
    # Whether a row is a vector, and which scatter `Statistics.of` is to keep.
    vector: ClassVar[bool] = False
    scatter: ClassVar[str | None] = None
    # The argument of `fit` that gives each row's size, if rows have one.
    size_name: ClassVar[str | None] = None

    def update(self, prior: Any, data: Statistics) -> Any:
        """The posterior, from a prior of `prior_type`."""
        raise NotImplementedError

    def log_likelihood(self, value: Any, data: Statistics) -> Any:
        """At a value of the parameter, leaving out `data.log_base`."""
        raise NotImplementedError

    def model(self, value: Any, size: Any) -> Distribution:
        """The distribution of one row at a value of the parameter."""
        raise NotImplementedError

    def marginal(self, belief: Any, size: Any) -> Distribution:
        """The distribution of one row when the parameter follows a `prior_type`."""
        raise NotImplementedError

    def statistic(self, x: Array) -> Array:
        """The function of each row that is summed."""
        return x

    def log_base(self, x: Array, size: Any) -> Any:
        """The part of each row's log-likelihood that no parameter touches."""
        return 0.0

    def estimate(self, data: Statistics) -> Any:
        """The maximum-likelihood value."""
        raise PriorlyError(f"{type(self).__name__} defines no maximum-likelihood estimate")

    def default_prior(self, data: Statistics, widen: float = 1.0) -> Any:
        raise PriorlyError(f"{type(self).__name__} has no default prior; give one")

    def from_free(self, free: Array, data: Statistics) -> Any:
        """A prior from unconstrained numbers, for empirical Bayes; zeros give a fair start.

        Every number is in the units of `data`, the pooled statistics, and the last is the log of
        the prior's strength. There are `n_free` of them.
        """
        raise PriorlyError(f"{type(self).__name__} cannot learn its prior; give one")

    def n_free(self, data: Statistics) -> int:
        return 2

    def anchor(self, belief: Any) -> Any:
        """A value of the parameter well inside a belief's support."""
        return belief.mean()

    def named(self, value: Any) -> dict[str, Any]:
        """The parts of a value of the parameter that a summary shows."""
        return {self.parameter: value}

    def marginals(self, belief: Any) -> dict[str, Any]:
        """The distribution of each of the `named` parts."""
        return {self.parameter: belief}

    def statistics(
        self,
        x: Array,
        weights: Array | None = None,
        groups: Integers | None = None,
        n_groups: int = 0,
        size: Array | None = None,
    ) -> Statistics:
        """Of rows that are known to be valid. `weights` and `groups` are as in `Statistics.of`."""
        found = Statistics.of(self.statistic(x), weights, groups, n_groups, self.scatter)

        def add_up(values: Array) -> Any:
            if weights is not None and weights.ndim == 2:
                return values @ weights
            return sum_rows(values, weights, groups, n_groups)

        base = self.log_base(x, 1.0 if size is None else size)
        return replace(
            found,
            count=found.count if size is None else add_up(size),
            log_base=add_up(base) if np.ndim(base) else base * found.count,
        )

    def check_prior(self, prior: Any) -> None:
        if isinstance(prior, Mixture):
            for part in prior.components:
                self.check_prior(part)
        elif isinstance(prior, PointMass):
            self.model(prior.value, 1.0)
        elif not isinstance(prior, self.prior_type):
            raise PriorlyError(
                f"the prior on {self.parameter} must be {self.prior_type.__name__}, PointMass or a "
                f"Mixture of them, not {prior!r}"
            )

    def posterior(self, prior: Any, data: Statistics) -> Any:
        if isinstance(prior, PointMass):
            return prior
        if not isinstance(prior, Mixture):
            return self.update(prior, data)
        parts = [self.posterior(part, data) for part in prior.components]
        return Mixture(parts, special.softmax(self._log_joint(prior, data), axis=-1))

    def log_evidence(self, prior: Any, data: Statistics) -> Any:
        """The log probability of each group's rows, in the order that they came."""
        if isinstance(prior, PointMass):
            return self.log_likelihood(prior.value, data) + data.log_base
        if isinstance(prior, Mixture):
            return np.logaddexp.reduce(self._log_joint(prior, data), axis=-1)
        # Bayes' rule, solved for its denominator, holds at any value of the parameter.
        posterior = self.update(prior, data)
        value = self.anchor(posterior)
        ratio = prior.log_prob(value) - posterior.log_prob(value)
        return self.log_likelihood(value, data) + data.log_base + ratio

    def predictive(self, belief: Any, size: Any = 1.0) -> Distribution:
        if isinstance(belief, PointMass):
            return self.model(belief.value, size)
        if isinstance(belief, Mixture):
            parts = [self.predictive(part, size) for part in belief.components]
            return Mixture(parts, belief.weights)
        return self.marginal(belief, size)

    def _log_joint(self, prior: Mixture, data: Statistics) -> Array:
        parts = np.broadcast_arrays(*(self.log_evidence(part, data) for part in prior.components))
        with np.errstate(divide="ignore"):
            return np.stack(parts, axis=-1) + np.log(prior.weights)
