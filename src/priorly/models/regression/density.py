"""The kernels of a regression's posterior density, and of its Gaussian expansion.

A *position* holds the group effects, then one unconstrained number for each free coefficient and
hyperparameter. It is decoded into *values*: the effects, the free coefficients, each grouping's
SDs and partial correlations (free or not), and the family's parameter.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from priorly.distributions.densities import PRIOR
from priorly.inference.target import TARGET, evaluate
from priorly.inference.transforms import (
    constrain_one,
    covariance_factor,
    covariance_factor_backward,
)
from priorly.numerics.arrays import IndexMatrix, Indices, Integers, Matrix, Vector
from priorly.numerics.compile.jit import inner
from priorly.numerics.compile.records import Layout
from priorly.numerics.vector import LOG_2PI, add_scaled, copy, dot, fill

_call_prior = PRIOR.call

# The columns of `Density.scalars`, which has a row for each free number. The prior is on
# LOCATION + SCALE * value; its parameters follow.
LOW, HIGH, LOCATION, SCALE, PARAMETERS = range(5)
# The columns of `Density.groupings`.
START, LEVELS, SIZE, HYPER, CENTRED = range(5)


class Density(NamedTuple):
    callback: int
    likelihood: Integers  # empty for the prior alone
    constant: float
    jacobian: float  # 1 for a density over positions, 0 for one over the reported parameters
    n_effects: int
    n_coefficients: int
    scalars: Matrix
    priors: Integers  # the address of each one's density, or 0 for none
    slots: Indices  # where each one goes among the values
    shear: Vector  # an intercept's prior is on its value plus shear · its outcome's coefficients
    earlier: Matrix  # rows [A, c]: the coefficients' log prior gains -|A coefficients - c|² / 2
    groupings: IndexMatrix
    values: Vector
    by_value: Vector
    slopes: Vector
    by_jacobian: Vector
    work: Vector  # twice the effects
    factor: Matrix
    inverse: Matrix
    by_factor: Matrix


class Expansion(NamedTuple):
    """The likelihood's part of Q and b is `data`, where the family's parameters have `log_extras`.

    As their logs move by δ, b gains `extra_pulls` δ, and all of it is scaled by the last one's
    exp(`power` δ). The constant gains `extra_slopes` δ, inside that scaling unless it is exact.
    """

    callback: int
    density: Integers
    first_hyper: int  # among the free numbers
    data: Vector  # Q, b, and last the likelihood's part of c
    log_extras: Vector
    power: float
    extra_pulls: Matrix
    extra_slopes: Vector
    constant: float
    prior_places: Integers
    prior_values: Vector
    block_places: Integers  # of each grouping's lower triangles, entry by entry, level by level


DENSITY, EXPANSION = Layout(Density), Layout(Expansion)
_unpack, _unpack_expansion = DENSITY.unpack, EXPANSION.unpack


@inner
def _decode(packed: Integers, first: int, free: Vector) -> float:
    """Constrain the free numbers from `first` on. Gives their log prior, and its derivatives."""
    density = _unpack(packed)
    values, by_value, scalars = density.values, density.by_value, density.scalars
    total = 0.0
    for k in range(first, density.slots.size):
        value, slope, log_slope, by_free = constrain_one(
            free[k - first], scalars[k, LOW], scalars[k, HIGH]
        )
        values[density.slots[k]] = value
        density.slopes[k], density.by_jacobian[k] = slope, density.jacobian * by_free
        total += density.jacobian * log_slope
    for k in range(first, density.slots.size):
        if density.priors[k]:
            width, own = density.shear.size, density.n_effects + k
            shear = density.shear[
                : width if width and k < density.n_coefficients and k % width == 0 else 0
            ]
            value = values[density.slots[k]] + dot(shear, values[own:])
            reported = scalars[k, LOCATION] + scalars[k, SCALE] * value
            total += _call_prior(
                density.priors[k], (reported, scalars[k, PARAMETERS:], density.work)
            )
            slope = density.work[0] * scalars[k, SCALE]
            by_value[density.slots[k]] += slope
            for j in range(shear.size):
                by_value[own + j] += slope * shear[j]
    return total


@inner
def _factor_grouping(packed: Integers, hyper: int, size: int) -> float:
    """The Cholesky factor of a grouping's covariance, its inverse, and its log-determinant."""
    density = _unpack(packed)
    factor, inverse = density.factor, density.inverse
    covariance_factor(density.values[hyper : hyper + size], density.values[hyper + size :], factor)
    log_determinant = 0.0
    for i in range(size):
        log_determinant += math.log(factor[i, i])
        for j in range(i + 1):
            remainder = 1.0 if i == j else 0.0
            for k in range(j, i):
                remainder -= factor[i, k] * inverse[k, j]
            inverse[i, j] = remainder / factor[i, i]
    return log_determinant


@inner
def _multiply(out: Vector, triangle: Matrix, size: int, given: Vector, transposed: bool) -> None:
    """Each level's `size` entries times a lower triangle, or times its transpose."""
    fill(out, 0.0)
    if size == 1:
        add_scaled(out, triangle[0, 0], given)
        return
    for i in range(size):
        for j in range(i + 1):
            to, source = (out[j:], given[i:]) if transposed else (out[i:], given[j:])
            for at in range(0, out.size, size):
                to[at] += triangle[i, j] * source[at]


@inner
def _grouping(groupings: IndexMatrix, index: int) -> tuple[Any, ...]:
    """Where its effects start and stop, its levels and columns, and where its SDs start."""
    row = groupings[index]
    start, levels, size = np.int64(row[START]), np.int64(row[LEVELS]), np.int64(row[SIZE])
    return start, start + levels * size, levels, size, np.int64(row[HYPER])


@TARGET.implement
def log_density(packed: Integers, position: Vector, gradient: Vector) -> float:
    density = _unpack(packed)
    values, by_value, n_effects = density.values, density.by_value, density.n_effects
    fill(by_value, 0.0)
    total = density.constant + _decode(packed, 0, position[n_effects:])
    for k in range(density.earlier.shape[0]):
        row = density.earlier[k, : density.n_coefficients]
        residual = dot(row, values[n_effects:]) - density.earlier[k, density.n_coefficients]
        total -= 0.5 * residual * residual
        add_scaled(by_value[n_effects : n_effects + row.size], -residual, row)
    standard = density.work[n_effects:]
    for index in range(density.groupings.shape[0]):
        start, stop, levels, size, hyper = _grouping(density.groupings, index)
        log_determinant = _factor_grouping(packed, hyper, size)
        if density.groupings[index, CENTRED]:
            copy(values[start:stop], position[start:])
            _multiply(standard[start:stop], density.inverse, size, position[start:], False)
            total -= levels * log_determinant
        else:
            copy(standard[start:stop], position[start:])
            _multiply(values[start:stop], density.factor, size, position[start:], False)
    total -= 0.5 * (dot(standard[:n_effects], standard) + n_effects * LOG_2PI)
    if density.likelihood.size:
        total += evaluate(
            density.likelihood, values, by_value[: by_value.size if gradient.size else 0]
        )
    if gradient.size == 0:
        return total

    for index in range(density.groupings.shape[0]):
        start, stop, levels, size, hyper = _grouping(density.groupings, index)
        _factor_grouping(packed, hyper, size)
        centred, own = density.groupings[index, CENTRED], gradient[start:stop]
        if centred:
            pull = density.work[start:stop]
            _multiply(pull, density.inverse, size, standard[start:], True)
            copy(own, by_value[start:])
            add_scaled(own, -1.0, pull)
        else:
            pull = by_value[start:stop]
            _multiply(own, density.factor, size, pull, True)
            add_scaled(own, -1.0, standard[start:])
        for i in range(size):
            for j in range(i + 1):
                product = -levels / density.factor[i, i] if centred and i == j else 0.0
                for at in range(0, pull.size, size):
                    product += pull[at + i] * standard[start + at + j]
                density.by_factor[i, j] = product
        sds, partials = values[hyper : hyper + size], values[hyper + size :]
        by_sds, by_partials = by_value[hyper:], by_value[hyper + size :]
        covariance_factor_backward(
            sds, partials, density.factor, density.by_factor, by_sds, by_partials
        )
    for k in range(density.slots.size):
        by_free = by_value[density.slots[k]] * density.slopes[k]
        gradient[n_effects + k] = by_free + density.by_jacobian[k]
    return total


@TARGET.implement
def expand(packed: Integers, hyper: Vector, system: Vector) -> float:
    expansion = _unpack_expansion(packed)
    density = _unpack(expansion.density)
    total = expansion.constant + _decode(expansion.density, expansion.first_hyper, hyper)
    extras = density.values[density.values.size - expansion.log_extras.size :]
    scale = 1.0
    if extras.size:
        last = extras.size - 1
        scale = math.exp(expansion.power * (math.log(extras[last]) - expansion.log_extras[last]))
    total += scale * expansion.data[system.size]
    for i in range(system.size):
        system[i] = scale * expansion.data[i]
    for k in range(extras.size):
        moved, pulls = math.log(extras[k]) - expansion.log_extras[k], expansion.extra_pulls[k]
        add_scaled(system[system.size - pulls.size :], scale * moved, pulls)
        total += (scale if pulls.size else 1.0) * moved * expansion.extra_slopes[k]
    for k in range(expansion.prior_places.size):
        system[expansion.prior_places[k]] += expansion.prior_values[k]
    places = expansion.block_places
    for index in range(density.groupings.shape[0]):
        _, _, levels, size, first = _grouping(density.groupings, index)
        total -= levels * (_factor_grouping(expansion.density, first, size) + 0.5 * size * LOG_2PI)
        for i in range(size):
            for j in range(i + 1):
                precision = 0.0
                for k in range(i, size):
                    precision += density.inverse[k, i] * density.inverse[k, j]
                for level in range(levels):
                    system[places[level]] += precision
                places = places[levels:]
    return total
