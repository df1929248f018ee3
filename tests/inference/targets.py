"""Small compiled targets whose answers are known in closed form or by quadrature."""

import math

import numpy as np
from scipy import integrate

from priorly.inference.latent import LatentModel
from priorly.inference.target import TARGET, Target
from priorly.numerics.compile.intrinsics import vector_at
from priorly.numerics.sparse_cholesky import SparseCholesky


def target(callback, dimension, numbers):
    """`callback` finds the `numbers` with `_numbers`. The closure keeps them alive."""
    numbers = np.ascontiguousarray(numbers, float)
    return Target(
        dimension, lambda: np.array([callback.address, numbers.ctypes.data, numbers.size]), 200.0
    )


@TARGET.implement
def _gaussian(context, x, gradient):
    numbers, size, total = vector_at(context[1], context[2]), x.size, 0.0
    for i in range(size):
        slope = 0.0
        for j in range(size):
            slope -= numbers[size + i * size + j] * (x[j] - numbers[j])
        total += 0.5 * slope * (x[i] - numbers[i])
        if gradient.size:
            gradient[i] = slope
    return total


MEAN = np.array([1.0, -20.0, 300.0])
COVARIANCE = np.array([[1, 0.9, -0.3], [0.9, 1, 0], [-0.3, 0, 1]]) * np.outer(
    [0.1, 2, 30], [0.1, 2, 30]
)
GAUSSIAN = target(_gaussian, 3, np.append(MEAN, np.linalg.inv(COVARIANCE)))


@TARGET.implement
def _log_gamma(context, x, gradient):
    shape = vector_at(context[1], context[2])[0]
    if gradient.size:
        gradient[0] = shape - math.exp(x[0])
    return shape * x[0] - math.exp(x[0])


def log_gamma(shape):
    """The log of a Gamma(shape, 1) variable, less log Γ(shape)."""
    return target(_log_gamma, 1, [shape])


@TARGET.implement
def _cauchy(context, x, gradient):
    if gradient.size:
        gradient[0] = -2.0 * x[0] / (1.0 + x[0] ** 2)
    return -math.log1p(x[0] ** 2)


CAUCHY = target(_cauchy, 1, [0.0])


@TARGET.implement
def _two_peaks(context, x, gradient):
    left, right = math.exp(-0.5 * (x[0] + 6.0) ** 2), 3.0 * math.exp(-0.5 * (x[0] - 6.0) ** 2)
    if gradient.size:
        gradient[0] = -(left * (x[0] + 6.0) + right * (x[0] - 6.0)) / (left + right)
    return math.log(left + right)


TWO_PEAKS = target(_two_peaks, 1, [0.0])

# y ~ Normal(x, 1), x ~ Normal(0, exp θ) and θ ~ Normal(0, 1), over (x, θ).
Y = np.array([2.8, -0.8, 0.3, 1.7, -1.9, 0.1, 3.2, -2.4])


@TARGET.implement
def _hierarchy(context, position, gradient):
    y = vector_at(context[1], context[2])
    theta = position[y.size]
    precision, squares, total = math.exp(-2.0 * theta), 0.0, 0.0
    for i in range(y.size):
        squares += position[i] ** 2
        total -= 0.5 * (y[i] - position[i]) ** 2
        if gradient.size:
            gradient[i] = y[i] - position[i] * (1.0 + precision)
    if gradient.size:
        gradient[y.size] = precision * squares - y.size - theta
    return total - 0.5 * precision * squares - y.size * theta - 0.5 * theta**2


@TARGET.implement
def _expansion(context, hyper, system):
    """The numbers are the curvature that it gives the likelihood, y, and the diagonal's places."""
    numbers = vector_at(context[1], context[2])
    size = numbers.size // 2
    for i in range(system.size):
        system[i] = 0.0
    total = -size * hyper[0] - 0.5 * hyper[0] ** 2
    for i in range(size):
        system[int(numbers[1 + size + i])] = numbers[0] + math.exp(-2.0 * hyper[0])
        system[system.size - size + i] = numbers[1 + i]
        total -= 0.5 * numbers[1 + i] ** 2
    return total


def hierarchy(curvature=1.0):
    """The expansion is exact at a `curvature` of 1, and wrong on purpose at any other."""
    diagonal = np.arange(Y.size)
    pattern = SparseCholesky(Y.size, diagonal, diagonal)
    expansion = target(_expansion, 1, [curvature, *Y, *pattern.locate(diagonal, diagonal)])
    return LatentModel(
        target(_hierarchy, Y.size + 1, Y), expansion.context, pattern, curvature == 1
    )


def hierarchy_log_marginal(theta):
    """With x integrated out, and the constants that `_hierarchy` leaves out left out."""
    variance = 1 + np.exp(2 * theta)
    return 0.5 * (Y.size * np.log(2 * np.pi / variance) - Y @ Y / variance - theta**2)


def hierarchy_moments():
    """The posterior means and SDs of (x, θ), by quadrature over θ."""

    def expect(function):
        def weighted(theta):
            return function(theta) * np.exp(hierarchy_log_marginal(theta))

        return integrate.quad_vec(weighted, -8, 8, epsabs=0)[0]

    def moments(theta):
        shrinkage = 1 / (1 + np.exp(-2 * theta))
        first = np.append(shrinkage * Y, theta)
        return np.array([first, first**2 + np.append(np.full(Y.size, shrinkage), 0.0)])

    first, second = expect(moments) / expect(lambda theta: 1.0)
    return first, np.sqrt(second - first**2)
