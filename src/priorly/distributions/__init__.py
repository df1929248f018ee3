"""Immutable distributions, sufficient statistics and conjugate updates."""

from priorly.distributions.base import Distribution
from priorly.distributions.discrete import Bernoulli, Binomial, NegativeBinomial, PointMass, Poisson
from priorly.distributions.matrices import LKJ
from priorly.distributions.positive import (
    Exponential,
    Gamma,
    HalfCauchy,
    HalfNormal,
    InverseGamma,
    LogNormal,
)
from priorly.distributions.real import Beta, Cauchy, Laplace, Normal, StudentT, Uniform

__all__ = [
    "LKJ",
    "Bernoulli",
    "Beta",
    "Binomial",
    "Cauchy",
    "Distribution",
    "Exponential",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "InverseGamma",
    "Laplace",
    "LogNormal",
    "NegativeBinomial",
    "Normal",
    "PointMass",
    "Poisson",
    "StudentT",
    "Uniform",
]
