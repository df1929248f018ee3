"""Cutting a plane of pixels into patches, and averaging estimates of them back into one."""

import numpy as np

from priorly.applications.images.prior import SIDE, SIZE
from priorly.numerics.arrays import Array
from priorly.numerics.compile.jit import kernel


def corners(shape: tuple[int, ...], stride: int, shift: int = 0) -> Array:
    """The (row, column) of patches that cover a plane. Each row of patches is staggered."""
    last_row, last_column = shape[0] - SIDE, shape[1] - SIDE
    rows = np.unique(
        np.arange(shift % stride - stride, last_row + stride, stride).clip(0, last_row)
    )
    stagger = (np.arange(rows.size) * (stride // 2) + shift // 2) % stride
    columns = (np.arange(-stride, last_column + stride, stride) + stagger[:, None]).clip(
        0, last_column
    )
    new = np.diff(columns, prepend=-1) > 0
    return np.column_stack([np.repeat(rows, new.sum(axis=1)), columns[new]]).astype(np.uint32)


def neighbourhoods(places: Array, side: int) -> list[Array]:
    """The places, grouped by the square of about this side that holds them."""
    extent = places.max(axis=0) + 1
    counts = np.maximum(np.rint(extent / side), 1).astype(int)
    squares = (places * counts // extent) @ [counts[1], 1]
    order = np.argsort(squares, kind="stable")
    return np.split(places[order], np.flatnonzero(np.diff(squares[order])) + 1)


@kernel
def _cut(plane: Array, places: Array, out: Array) -> None:
    for i in range(places.shape[0]):
        row, column = places[i, 0], places[i, 1]
        for a in range(SIDE):
            for b in range(SIDE):
                out[i, SIDE * a + b] = plane[row + np.uint32(a), column + np.uint32(b)]


def cut(plane: Array, places: Array) -> Array:
    """The patches with these corners, one in each row."""
    out = np.empty((len(places), SIZE), np.float32)
    _cut(np.require(plane, np.float32, ["C", "W"]), places, out)
    return out


@kernel
def _paste(
    patches: Array, weights: Array, window: Array, places: Array, sums: Array, masses: Array
) -> None:
    for i in range(places.shape[0]):
        row, column, weight = places[i, 0], places[i, 1], weights[i]
        for a in range(SIDE):
            for b in range(SIDE):
                at, own = (row + np.uint32(a), column + np.uint32(b)), weight * window[a, b]
                sums[at] += own * patches[i, SIDE * a + b]
                masses[at] += own


# A pixel is known better by a patch that surrounds it than by one that it borders.
_WINDOW = np.outer(*[np.kaiser(SIDE, 2.0)] * 2).astype(np.float32)


def touching(places: Array, wanted: Array | None) -> Array:
    """The places whose patches hold a wanted pixel."""
    return places if wanted is None else places[cut(wanted, places).any(axis=1)]


class PatchAverage:
    """A weighted average of overlapping patches."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._sums, self._masses = np.zeros((2, *shape), np.float32)

    def paste(self, patches: Array, places: Array, weights: Array) -> None:
        _paste(patches, weights, _WINDOW, places, self._sums, self._masses)

    def plane(self, beneath: Array | None = None) -> Array:
        """`beneath` shows where no patch was pasted."""
        out = np.zeros_like(self._sums) if beneath is None else beneath.astype(np.float32)
        return np.divide(self._sums, self._masses, out=out, where=self._masses > 0)
