"""Covariance functions for Gaussian processes. Add them with `+` and multiply them with `*`."""

from priorly.models.gaussian_process.kernels import (
    RBF,
    Kernel,
    Linear,
    Matern,
    Parameter,
    Periodic,
    Product,
    RationalQuadratic,
    Stationary,
    Sum,
    Survey,
)

__all__ = [
    "RBF",
    "Kernel",
    "Linear",
    "Matern",
    "Parameter",
    "Periodic",
    "Product",
    "RationalQuadratic",
    "Stationary",
    "Sum",
    "Survey",
]
