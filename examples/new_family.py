"""A conjugate pair of one's own: a Gamma prior on the rate of gamma-distributed waits."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

import priorly as pr
from priorly import distributions as dist
from priorly.distributions.families import Family, Support


@dataclass(frozen=True)
class Erlang(Family):
    """Each row is the wait for `stages` events, which come at an unknown rate."""

    stages: int
    prior_type, parameter, support = dist.Gamma, "rate", Support("positive", low=1e-300)

    def update(self, prior, data):
        shape = prior.parameters["shape"] + self.stages * data.count
        return dist.Gamma(shape, prior.rate + data.total)

    def log_likelihood(self, rate, data):
        return self.stages * data.count * np.log(rate) - rate * data.total

    def log_base(self, x, size):
        return (self.stages - 1) * np.log(x) - math.lgamma(self.stages)

    def model(self, rate, size):
        return dist.Gamma(self.stages, rate)

    def marginal(self, belief, size):
        """There is no ready-made distribution for this one, so average over the rate."""
        levels = (np.arange(200) + 0.5) / 200
        return dist.Mixture([self.model(belief.quantile(level), size) for level in levels])


waits = [1.2, 2.9, 0.8, 1.7, 2.2]
fit = pr.Conjugate(Erlang(3), prior=dist.Gamma(2, 1)).fit(waits)
print(fit, fit.evidence(), fit.predictive().mean(), sep="\n")

rates = np.linspace(0.001, 10, 10_000)
joint = stats.gamma.pdf(np.c_[waits], 3, scale=1 / rates).prod(axis=0) * stats.gamma.pdf(rates, 2)
assert math.isclose(fit.evidence().log_value, math.log(np.trapezoid(joint, rates)))
