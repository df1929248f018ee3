"""The conjugate pairs, and the parts from which a user can make another."""

from priorly.distributions.conjugacy import Family, Support
from priorly.distributions.count_families import (
    BetaBernoulliFamily,
    BetaBinomialFamily,
    DirichletCategoricalFamily,
    DirichletMultinomialFamily,
    GammaExponentialFamily,
    GammaPoissonFamily,
)
from priorly.distributions.gaussian_families import (
    MultivariateNormalFamily,
    NormalFamily,
    NormalMeanFamily,
    NormalVarianceFamily,
)
from priorly.distributions.statistics import Statistics

__all__ = [
    "BetaBernoulliFamily",
    "BetaBinomialFamily",
    "DirichletCategoricalFamily",
    "DirichletMultinomialFamily",
    "Family",
    "GammaExponentialFamily",
    "GammaPoissonFamily",
    "MultivariateNormalFamily",
    "NormalFamily",
    "NormalMeanFamily",
    "NormalVarianceFamily",
    "Statistics",
    "Support",
]
