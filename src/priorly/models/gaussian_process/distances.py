"""Compiled loops for covariances that depend on a distance."""

import math

import numpy as np

from priorly.numerics import vector
from priorly.numerics.arrays import Matrix, Vector, floats
from priorly.numerics.compile.jit import kernel


def squared_distances(a: Matrix, b: Matrix) -> Matrix:
    out = np.empty((len(a), len(b)))
    _squares(floats(a), floats(b.T), out)
    return out


@kernel
def _squares(rows: Matrix, columns: Matrix, out: Matrix) -> None:
    # From differences: a matrix product would lose the small distances that matter most.
    for i in range(rows.shape[0]):
        line = out[i]
        vector.fill(line, 0.0)
        for axis in range(rows.shape[1]):
            here, others = rows[i, axis], columns[axis]
            for j in range(line.size):
                line[j] += (here - others[j]) ** 2


@kernel
def matern(smoothness: float, squares: Vector, slopes: Vector) -> None:
    """Replace squared distances by covariances, and write -2 times the derivatives in `slopes`."""
    if smoothness == 0.5:
        for i in range(squares.size):
            r = math.sqrt(squares[i])
            squares[i] = vector.exp(-r)
            slopes[i] = squares[i] / r if r > 1e-8 else 0.0
    elif smoothness == 1.5:
        for i in range(squares.size):
            r = math.sqrt(3.0 * squares[i])
            decay = vector.exp(-r) if r < 200.0 else 0.0
            squares[i], slopes[i] = (1.0 + r) * decay, 3.0 * decay
    elif smoothness == 2.5:
        for i in range(squares.size):
            r = math.sqrt(5.0 * squares[i])
            # Cutting the far tail keeps slow subnormal numbers out of the factorisation.
            decay = vector.exp(-r) if r < 200.0 else 0.0
            squares[i] = (1.0 + r + r * r * (1 / 3)) * decay
            slopes[i] = (5 / 3) * (1.0 + r) * decay
    else:
        for i in range(squares.size):
            squares[i] = slopes[i] = vector.exp(-0.5 * squares[i]) if squares[i] < 400.0 else 0.0
