"""The kernels of a regression's posterior density, and of its Gaussian expansion.

A *position* holds the random effects, then one unconstrained number for each free coefficient and
hyperparameter. It is decoded into *values*: the effects, the free coefficients, each random term's
hyperparameters (free or not), and the family's auxiliary parameters.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from priorly.distributions.densities import PRIOR
from priorly.inference.target import TARGET, evaluate
from priorly.inference.transforms import constrain_one
from priorly.models.regression.terms.precision import (
    add_precision,
    backpropagate_effects,
    place_effects,
    unpack_workspace,
)
from priorly.numerics.arrays import Indices, Integers, Matrix, Records, Vector
from priorly.numerics.compile.jit import inner
from priorly.numerics.compile.records import Layout
from priorly.numerics.vector import LOG_2PI, add_scaled, dot, fill

_call_prior = PRIOR.call

# The columns of `Density.scalars`, which has a row for each free number. The prior is on
# LOCATION + SCALE * value; its parameters follow.
LOW, HIGH, LOCATION, SCALE, PARAMETERS = range(5)


class Density(NamedTuple):
    callback: int
    likelihood: Integers  # empty for the prior alone
    workspace: Integers
    terms: Records
    constant: float
    jacobian: float  # 1 for a density over positions, 0 for one over the reported parameters
    n_effects: int
    n_coefficients: int
    scalars: Matrix
    priors: Integers  # the address of each one's density, or 0 for none
    slots: Indices  # where each one goes among the values
    shear: Vector  # an intercept's prior is on its value plus shear · its predictor's coefficients
    shear_widths: Indices  # how many entries of `shear` that takes; 0 for all other numbers
    earlier: Matrix  # rows [A, c]: the coefficients' log prior gains -|A coefficients - c|² / 2
    slopes: Vector
    by_jacobian: Vector


class Expansion(NamedTuple):
    """The likelihood's part of Q and b is `data`, where the family's parameters have `log_auxiliaries`.

    As their logs move by δ, b gains `auxiliary_gradients` δ, and all of it is scaled by the last one's
    exp(`power` δ). The constant gains `auxiliary_slopes` δ, inside that scaling unless it is exact.
    """

    callback: int
    density: Integers
    first_hyper: int  # among the free numbers
    data: Vector  # Q, b, and last the likelihood's part of c
    log_auxiliaries: Vector
    power: float
    auxiliary_gradients: Matrix
    auxiliary_slopes: Vector
    constant: float
    prior_places: Integers
    prior_values: Vector
    term_places: Integers  # of each random term's `precision_pattern` in turn


DENSITY, EXPANSION = Layout(Density), Layout(Expansion)
_unpack, _unpack_expansion = DENSITY.unpack, EXPANSION.unpack


@inner
def _decode(packed: Integers, first: int, free: Vector) -> float:
    """Constrain the free numbers from `first` on. Gives their log prior, and its derivatives."""
    density = _unpack(packed)
    work = unpack_workspace(density.workspace)
    values, by_value, scalars = work.values, work.by_value, density.scalars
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
            shear, own = density.shear[k : k + density.shear_widths[k]], density.n_effects + k
            value = values[density.slots[k]] + dot(shear, values[own:])
            reported = scalars[k, LOCATION] + scalars[k, SCALE] * value
            total += _call_prior(
                density.priors[k], (reported, scalars[k, PARAMETERS:], work.scratch)
            )
            slope = work.scratch[0] * scalars[k, SCALE]
            by_value[density.slots[k]] += slope
            for j in range(shear.size):
                by_value[own + j] += slope * shear[j]
    return total


@TARGET.implement
def log_density(packed: Integers, position: Vector, gradient: Vector) -> float:
    density = _unpack(packed)
    work = unpack_workspace(density.workspace)
    values, by_value, n_effects = work.values, work.by_value, density.n_effects
    fill(by_value, 0.0)
    total = density.constant + _decode(packed, 0, position[n_effects:])
    for k in range(density.earlier.shape[0]):
        row = density.earlier[k, : density.n_coefficients]
        residual = dot(row, values[n_effects:]) - density.earlier[k, density.n_coefficients]
        total -= 0.5 * residual * residual
        add_scaled(by_value[n_effects : n_effects + row.size], -residual, row)
    for term in range(len(density.terms)):
        total += place_effects(density.terms[term], density.workspace, position)
    total -= 0.5 * (dot(work.standard, work.product) + n_effects * LOG_2PI)
    if density.likelihood.size:
        wanted = by_value[: by_value.size if gradient.size else 0]
        total += evaluate(density.likelihood, values, wanted)
    if gradient.size == 0:
        return total
    for term in range(len(density.terms)):
        backpropagate_effects(density.terms[term], density.workspace, gradient)
    for k in range(density.slots.size):
        by_free = by_value[density.slots[k]] * density.slopes[k]
        gradient[n_effects + k] = by_free + density.by_jacobian[k]
    return total


@TARGET.implement
def expand(packed: Integers, hyper: Vector, system: Vector) -> float:
    """Write Q(θ) and then b(θ), and give c(θ). Q is the terms' prior precisions plus ZᵀWZ."""
    expansion = _unpack_expansion(packed)
    density = _unpack(expansion.density)
    total = expansion.constant + _decode(expansion.density, expansion.first_hyper, hyper)
    values = unpack_workspace(density.workspace).values
    auxiliaries = values[values.size - expansion.log_auxiliaries.size :]
    scale = 1.0
    if auxiliaries.size:
        last = auxiliaries.size - 1
        scale = math.exp(
            expansion.power * (math.log(auxiliaries[last]) - expansion.log_auxiliaries[last])
        )
    total += scale * expansion.data[system.size]
    for i in range(system.size):
        system[i] = scale * expansion.data[i]
    for k in range(auxiliaries.size):
        moved, gradient = (
            math.log(auxiliaries[k]) - expansion.log_auxiliaries[k],
            expansion.auxiliary_gradients[k],
        )
        add_scaled(system[system.size - gradient.size :], scale * moved, gradient)
        total += (scale if gradient.size else 1.0) * moved * expansion.auxiliary_slopes[k]
    for k in range(expansion.prior_places.size):
        system[expansion.prior_places[k]] += expansion.prior_values[k]
    places = expansion.term_places
    for term in range(len(density.terms)):
        constant, used = add_precision(density.terms[term], density.workspace, places, system)
        total, places = total + constant, places[used:]
    return total
