"""Sparse coding under a spike and slab: atoms join a row while they raise its evidence."""

import math
from typing import NamedTuple

import numpy as np

from priorly.numerics.arrays import Array, Integers, Matrix, Vector, floats
from priorly.numerics.compile.jit import inner, kernel
from priorly.numerics.threads import run_threads, slices
from priorly.numerics.vector import LOG_2PI, add_scaled, copy, log

MOST_ATOMS_IN_A_ROW = 24
_CHUNK_ROWS = 512


class Dictionary(NamedTuple):
    """Rows of unit `atoms`, each with its probability of `inclusion` and the variance of its weight."""

    atoms: Matrix
    inclusion: Vector
    slab_variances: Vector
    noise: float

    def keep(self, atoms: Array) -> "Dictionary":
        return Dictionary(
            self.atoms[atoms], self.inclusion[atoms], self.slab_variances[atoms], self.noise
        )


class Codes(NamedTuple):
    """For each row, padded with -1 and zeros: its atoms, their weights' mean and covariance, and
    what losing each would cost its `scores`, the log probability of the row and its atoms."""

    atoms: Array
    means: Matrix
    covariances: Array
    losses: Matrix
    scores: Vector

    def dense(self, count: int) -> Matrix:
        out = np.zeros((len(self.atoms), count + 1))
        np.put_along_axis(out, self.atoms, self.means, axis=1)
        return out[:, :count]


def encode(
    dictionary: Dictionary, x: Matrix, seen: Matrix | None, depth: int, losses: bool = False
) -> Codes:
    """`x` has zeros where `seen` does; None says that every cell is known."""
    atoms, inclusion, slab_variances, noise = dictionary
    count, rows = len(atoms), len(x)
    codes = Codes(
        np.full((rows, depth), -1),
        np.zeros((rows, depth)),
        np.zeros((rows, depth, depth)),
        np.zeros((rows, depth)),
        np.zeros(rows),
    )
    scaled = floats(atoms.T / math.sqrt(noise))
    gram, prior = (
        scaled.T @ scaled,
        np.array(
            [1 / slab_variances, np.log(inclusion / (1 - inclusion)) - 0.5 * np.log(slab_variances)]
        ),
    )

    def work(part: slice) -> None:
        masks = np.empty((0, 0)) if seen is None else floats(seen[part])
        sizes = gram.diagonal()[None, :].copy() if seen is None else masks @ scaled**2
        given = x[part] @ scaled / math.sqrt(noise), sizes, masks, scaled, gram, prior
        scratch = (
            np.empty((depth + 3, count)),
            np.empty(depth, np.int64),
            np.empty((depth + 2, depth)),
        )
        _encode_rows(*given, losses, *scratch, *(field[part] for field in codes))

    run_threads(work, slices(rows, _CHUNK_ROWS))
    known = x.shape[1] if seen is None else seen.sum(axis=1)
    empty = -0.5 * (known * (LOG_2PI + math.log(noise)) + np.einsum("ij,ij->i", x, x) / noise)
    return codes._replace(scores=codes.scores + empty + np.log1p(-inclusion).sum())


@inner
def _pursue(
    products: Vector, sizes: Vector, mask: Vector, scaled: Matrix, gram: Matrix, prior: Matrix,
    banned: int, lines: Matrix, chosen: Integers, small: Matrix,
) -> tuple[int, float]:  # fmt: skip
    """Forward selection, growing a Cholesky factor in `lines`. Gives how many atoms, and their gain."""
    depth = chosen.size
    projection, size, gains = lines[depth], lines[depth + 1], lines[depth + 2]
    copy(projection, products)
    for k in range(size.size):
        size[k] = sizes[k] + prior[0, k]
    total = 0.0
    for used in range(depth):
        for k in range(size.size):
            gains[k] = 0.5 * (projection[k] * projection[k] / size[k] - log(size[k])) + prior[1, k]
        for earlier in range(used):
            gains[chosen[earlier]] = 0.0
        best, gain = -1, 0.0
        for k in range(size.size):
            if gains[k] > gain and k != banned:
                best, gain = k, gains[k]
        if best < 0:
            return used, total
        line, root = lines[used], math.sqrt(size[best])
        copy(line, gram[best])
        for j in range(mask.size):
            if mask[j] == 0.0:
                add_scaled(line, -scaled[j, best], scaled[j])
        for earlier in range(used):
            add_scaled(line, -lines[earlier, best], lines[earlier])
            small[used, earlier] = lines[earlier, best]
        chosen[used], small[used, used], small[depth, used] = best, root, projection[best] / root
        total += gain
        for k in range(size.size):
            line[k] /= root
            size[k] -= line[k] * line[k]
            projection[k] -= line[k] * small[depth, used]
    return depth, total


@kernel
def _encode_rows(
    products: Matrix, sizes: Matrix, masks: Matrix, scaled: Matrix, gram: Matrix, prior: Matrix,
    want_losses: bool, lines: Matrix, chosen: Integers, small: Matrix,
    atoms: Array, means: Matrix, covariances: Array, losses: Matrix, scores: Vector,
) -> None:  # fmt: skip
    depth = chosen.size
    for row in range(products.shape[0]):
        mask = masks[row] if masks.size else scores[:0]
        given = products[row], sizes[row if masks.size else 0], mask, scaled, gram, prior
        used, scores[row] = _pursue(*given, -1, lines, chosen, small)
        # The factor is inverted in place, a row at a time.
        inverse = small[depth + 1]
        for i in range(used):
            for j in range(i + 1):
                inverse[j] = 1.0 if i == j else 0.0
                for k in range(j, i):
                    inverse[j] -= small[i, k] * small[k, j]
                inverse[j] /= small[i, i]
            copy(small[i, : i + 1], inverse)
            atoms[row, i] = chosen[i]
            add_scaled(means[row, : i + 1], small[depth, i], inverse)
            for j in range(i + 1):
                add_scaled(covariances[row, j, : i + 1], inverse[j], inverse)
        for i in range(used if want_losses else 0):
            losses[row, i] = scores[row] - _pursue(*given, atoms[row, i], lines, chosen, small)[1]


@kernel
def add_moments(
    atoms: Array, means: Matrix, covariances: Array, seen: Matrix, whole: Matrix, lacking: Array
) -> None:
    """Sum the weights' second moments into `whole`, and into `lacking` for each column a row lacks."""
    for row in range(atoms.shape[0]):
        for i in range(atoms.shape[1]):
            for j in range(atoms.shape[1] if atoms[row, i] >= 0 else 0):
                a, b = atoms[row, i], atoms[row, j]
                if b < 0:
                    break
                moment = means[row, i] * means[row, j] + covariances[row, i, j]
                whole[a, b] += moment
                for column in range(seen.shape[1]):
                    lacking[a, b, column] += moment * (1.0 - seen[row, column])
