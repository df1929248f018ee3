"""Louis's (1982) correction of a hidden Markov model's posterior variances for the unknown path."""

import numpy as np

from priorly.inference.approximate.missing_information import (
    dirichlet_jacobians,
    variance_inflation,
)
from priorly.inference.forward_backward import forward_backward
from priorly.models.hidden_markov.engine import HiddenChain
from priorly.models.mixture.engine import Rows, log_joint
from priorly.models.mixture.missing_information import plan, score, uninflated
from priorly.numerics.arrays import Array, Integers, Matrix

MOST_PARAMETERS = 400
_MOST_STEPS, _MOST_SCORES = 4000, 2_000_000


def chain_inflation(chain: HiddenChain, rows: Rows, bounds: Integers) -> tuple[Matrix, Matrix]:
    """The factors on the variance of each component's marginals, and of each transition.

    A long run is judged by its first steps.
    """
    from scipy.linalg import block_diag

    (size, width), blocks, totals = chain.shares.shape, chain.blocks, chain.totals
    count, allowed = size * width, chain.prior[:-1] > 0
    correlated, total = plan(blocks, count, int(allowed.sum()), MOST_PARAMETERS)
    if total > MOST_PARAMETERS or rows.weights.size < 2:
        return uninflated(blocks, totals)[:, 1:], np.ones((size, size))
    steps = min(rows.weights.size, _MOST_STEPS, _MOST_SCORES // (count * total))
    rows, bounds = rows.take(slice(steps)), np.append(bounds[bounds < steps], steps)
    responsibilities, pairs, linked = _pairs(chain, rows, bounds)
    growth = (totals.counts + 1) / (responsibilities.sum(axis=0) + 1)
    values, jacobians, squares = score(blocks, totals, rows, responsibilities.T, growth, correlated)

    # A state's share is no parameter of a chain: the moves take its place.
    values, jacobians, squares = values[..., 1:], jacobians[..., 1:], squares[:, 1:, 1:]
    emitted = np.einsum("kj,ktp->tkjp", np.eye(count), values).reshape(steps, count, -1)
    masses, owners = (chain.transitions + chain.prior)[:-1], np.arange(count) // width
    rates = growth.reshape(size, width).mean(axis=1)
    moved = _choices(masses, rates)[owners][:, owners][..., allowed.ravel()]
    shared = _choices(chain.shares + 1, rates).reshape(count, count)
    transitions = np.dstack([moved, np.tile(shared, (count, 1, 1))])
    missing = _covariance(
        responsibilities, pairs, linked, emitted, block_diag(*squares), transitions
    )

    lines = [dirichlet_jacobians(own[kept]) for own, kept in zip(masses, allowed, strict=True)]
    found = variance_inflation(missing, block_diag(*jacobians, *lines, np.zeros((0, count))))
    factors = np.ones((size, size))
    own, factors[allowed] = np.split(found, [found.size - allowed.sum()])
    return own.reshape(count, -1), factors


def _choices(masses: Matrix, growth: Array) -> Array:
    """The gradient of each choice within each row of Dirichlet distributions, in all of their cells."""
    residuals = np.eye(masses.shape[1]) - (masses / masses.sum(axis=1, keepdims=True))[:, None]
    residuals *= np.sqrt(growth[:, None] / np.where(masses > 0, masses, np.inf))[:, None]
    return np.einsum("ik,ijl->ijkl", np.eye(len(masses)), residuals).reshape(*masses.shape, -1)


def _pairs(chain: HiddenChain, rows: Rows, bounds: Integers) -> tuple[Matrix, Array, Array]:
    """The probability of each component at each step; of each pair at neighbouring steps; and whether
    those steps are of one sequence."""
    shares, count = chain.means(chain.shares, 1.0).ravel(), chain.shares.size
    owners = np.arange(count) // chain.shares.shape[1]
    probabilities = chain.means(chain.transitions, chain.prior)[:, owners] * shares
    first, transitions = probabilities[-1], probabilities[owners]
    logs = log_joint(chain.blocks, chain.totals, np.ones(count), rows).T
    filtered, responsibilities = (
        forward_backward(logs, first, transitions, bounds, s).probabilities for s in (False, True)
    )
    linked = ~np.isin(np.arange(1, len(logs)), bounds)
    back = np.where(
        linked[:, None, None], filtered[:-1, :, None] * transitions, responsibilities[:-1, :, None]
    )
    return (
        responsibilities,
        back / (back.sum(axis=1, keepdims=True) + 1e-300) * responsibilities[1:, None],
        linked,
    )


def _covariance(
    responsibilities: Matrix,
    pairs: Array,
    linked: Array,
    emitted: Array,
    squares: Matrix,
    transitions: Array,
) -> Matrix:
    """The covariance of the sum of `emitted` (step, component, :) and `transitions` (from, to, :),
    side by side, over
    the paths. `squares` is the expected outer product of the first, summed over the steps.
    """
    counted, last = pairs * linked[:, None, None], emitted.shape[2]
    arrived = np.zeros((*responsibilities.shape, transitions.shape[2]))
    arrived[1:] = (counted.transpose(2, 0, 1) @ transitions.swapaxes(0, 1)).swapaxes(0, 1)
    # Each step's term, times the probability of the component that it ends in, or that it starts from.
    into = np.dstack([responsibilities[:, :, None] * emitted, arrived])
    out = np.dstack([pairs @ emitted[1:], (counted.swapaxes(0, 1) @ transitions).swapaxes(0, 1)])
    means, size = into.sum(axis=1), into.shape[2]
    total = -means.T @ means
    total[:last, :last] += squares
    total[last:, last:] += np.einsum(
        "ij,ijp,ijq->pq", counted.sum(axis=0), transitions, transitions, optimize=True
    )
    # The expected sum of the centred terms so far, given the present component.
    sums = into / (responsibilities[:, :, None] + 1e-300) - means[:, None]
    back = pairs.mT / (responsibilities[1:, :, None] + 1e-300)
    for step in range(len(back)):
        sums[step + 1] += back[step] @ sums[step]
    cross = sums[:-1].reshape(-1, size).T @ out.reshape(-1, size)
    cross[:last, last:] += emitted.reshape(-1, last).T @ arrived.reshape(-1, size - last)
    return total + cross + cross.T
