"""Centred cross-products of a few long columns, for which BLAS spends most of its time packing."""

import numpy as np

from priorly.numerics.arrays import Matrix, Vector
from priorly.numerics.compile.jit import inner, kernel

BLOCK_ROWS = 512
_TILE = 3


def centred_products(lines: Matrix, last: Vector, rows: slice) -> tuple[Vector, Matrix, Matrix]:
    """Each block's size and means, and the products about those means, summed over the blocks.

    The columns are the rows of `lines`, and then `last`.
    """
    width, count = len(lines) + 1, rows.stop - rows.start
    padded, blocks = -(-width // _TILE) * _TILE, -(-count // BLOCK_ROWS)
    means, products = np.empty((blocks, width)), np.zeros((padded, padded))
    # The odd length keeps the lines from sharing a set of the cache.
    scratch = np.zeros((padded, BLOCK_ROWS + 8))
    lines, last = lines.view(), last.view()
    lines.flags.writeable = last.flags.writeable = False
    _accumulate(lines, last, rows.start, rows.stop, scratch, means, products)
    sizes = np.minimum(count - BLOCK_ROWS * np.arange(blocks), BLOCK_ROWS).astype(np.float64)
    lower = np.tril(products[:width, :width])
    return sizes, means, lower + np.tril(lower, -1).T


@inner
def _centre(values: Vector, out: Vector) -> float:
    # Measured from one of the values, a constant column is exactly zero.
    origin, total = values[0], 0.0
    for i in range(values.size):
        out[i] = values[i] - origin
    for i in range(values.size):
        total += out[i]
    shift = total / values.size
    for i in range(values.size):
        out[i] -= shift
    return origin + shift


@kernel
def _accumulate(
    lines: Matrix, last: Vector, first: int, stop: int, scratch: Matrix, means: Matrix, out: Matrix
) -> None:
    for block in range(means.shape[0]):
        start = first + block * BLOCK_ROWS
        end = min(start + BLOCK_ROWS, stop)
        for j in range(lines.shape[0]):
            means[block, j] = _centre(lines[j, start:end], scratch[j])
        means[block, lines.shape[0]] = _centre(last[start:end], scratch[lines.shape[0]])
        for j in range(0, out.shape[0], _TILE):
            a, b, c = scratch[j], scratch[j + 1], scratch[j + 2]
            for k in range(0, j + 1, _TILE):
                x, y, z = scratch[k], scratch[k + 1], scratch[k + 2]
                ax = ay = az = bx = by = bz = cx = cy = cz = 0.0
                for i in range(end - start):
                    ax, ay, az = ax + a[i] * x[i], ay + a[i] * y[i], az + a[i] * z[i]
                    bx, by, bz = bx + b[i] * x[i], by + b[i] * y[i], bz + b[i] * z[i]
                    cx, cy, cz = cx + c[i] * x[i], cy + c[i] * y[i], cz + c[i] * z[i]
                for at, value in enumerate((ax, ay, az, bx, by, bz, cx, cy, cz)):
                    out[j + at // _TILE, k + at % _TILE] += value
