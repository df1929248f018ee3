"""Immutable distributions, sufficient statistics and conjugate updates."""

from priorly.distributions.base import Distribution
from priorly.distributions.compound import Empirical, Mixture
from priorly.distributions.discrete import (
    Bernoulli,
    BetaBinomial,
    Binomial,
    NegativeBinomial,
    PointMass,
    Poisson,
)
from priorly.distributions.gaussian_priors import NormalInverseGamma, NormalInverseWishart
from priorly.distributions.matrices import LKJ, InverseWishart, Wishart
from priorly.distributions.positive import (
    Exponential,
    Gamma,
    HalfCauchy,
    HalfNormal,
    InverseGamma,
    LogNormal,
    Lomax,
)
from priorly.distributions.real import Beta, Cauchy, Laplace, Normal, StudentT, Uniform
from priorly.distributions.simplex import Categorical, Dirichlet, DirichletMultinomial, Multinomial
from priorly.distributions.truncated import Censored, Flat, Truncated
from priorly.distributions.vectors import MultivariateNormal, MultivariateStudentT

__all__ = [
    "LKJ",
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Categorical",
    "Cauchy",
    "Censored",
    "Dirichlet",
    "DirichletMultinomial",
    "Distribution",
    "Empirical",
    "Exponential",
    "Flat",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "InverseGamma",
    "InverseWishart",
    "Laplace",
    "LogNormal",
    "Lomax",
    "Mixture",
    "Multinomial",
    "MultivariateNormal",
    "MultivariateStudentT",
    "NegativeBinomial",
    "Normal",
    "NormalInverseGamma",
    "NormalInverseWishart",
    "PointMass",
    "Poisson",
    "StudentT",
    "Truncated",
    "Uniform",
    "Wishart",
]
