"""One pass over the data that checks, sums and fingerprints it."""

import functools
from typing import Any

import numpy as np

from priorly.distributions.conjugacy import Support
from priorly.distributions.statistics import Statistics
from priorly.numerics.arrays import Array, Vector
from priorly.numerics.jit import inline, kernel
from priorly.numerics.threads import map_threads, slices
from priorly.numerics.vector import log_gamma

WORD = 2**64
_BLOCK = 1024
_PIECE = 2**20
_GOLDEN, _MIXER = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)
_TABLE = np.log(np.maximum(np.arange(4096.0), 1.0)).cumsum()
_NO_TABLE = _TABLE[:0].copy()


@inline
def _stamp(value: float, place: Any) -> Any:
    """Zero for a zero, so that weights of one and no weights give the same fingerprint."""
    bits = np.float64(value).view(np.uint64) + place
    bits = (bits ^ (bits >> np.uint64(32))) * _MIXER
    return np.uint64(0) if value == 0.0 else bits ^ (bits >> np.uint64(29))


@kernel
def _scan(
    x: Array, start: int, low: float, high: float, whole: bool, factorials: Vector
) -> tuple[int, float, float, float, Any]:
    """Invalid values, total, scatter, the sum of log x! if there is a table, and fingerprint."""
    invalid, total, scatter, log_factorials, fingerprint = 0, 0.0, 0.0, 0.0, np.uint64(0)
    for done in range(0, x.size, _BLOCK):
        block = x[done : done + _BLOCK]
        origin, first, second = np.float64(block[0]), 0.0, 0.0
        place = np.uint64(start + done) * _GOLDEN
        for i in range(block.size):
            value = np.float64(block[i])
            valid = (value >= low) & (value <= high) & ((np.floor(value) == value) | (not whole))
            invalid += not valid
            first += value - origin
            second += (value - origin) * (value - origin)
            fingerprint += _stamp(value, place)
            place += _GOLDEN
        shift = origin + first / block.size - total / max(done, 1)
        scatter += max(second - first * first / block.size, 0.0)
        scatter += done * block.size / (done + block.size) * shift * shift
        total += first + origin * block.size
        if factorials.size and invalid == 0:
            if origin + np.sqrt(second) < factorials.size - 1:
                for i in range(block.size):
                    log_factorials += factorials[np.uint32(block[i])]
            else:
                for i in range(block.size):
                    log_factorials += log_gamma(block[i] + 1.0)
    return invalid, total, scatter, log_factorials, fingerprint


def scan(
    x: Array, start: int, support: Support, spread: bool = False, factorials: bool = False
) -> tuple[Statistics | None, int]:
    """The statistics of a flat array, or None if a value is invalid, and its fingerprint.

    The fingerprint is a sum over the values, which count from `start`, so batches add up.
    """
    if x.size > _PIECE:
        work = functools.partial(_scan_piece, x, start, support, spread, factorials)
        first, *rest = found = list(map_threads(work, slices(x.size, _PIECE // 2)))
        if any(part is None for part, _ in found):
            return None, 0
        return sum((part for part, _ in rest), first[0]), sum(stamp for _, stamp in found) % WORD
    # Read-only, so that each type of number needs one compiled kernel and not two.
    x = x.view()
    x.setflags(write=False)
    table = _TABLE if factorials else _NO_TABLE
    _, low, high, whole = support
    invalid, total, scatter, logs, stamp = _scan(x, start, float(low), float(high), whole, table)
    if invalid:
        return None, 0
    return Statistics(float(x.size), total, scatter if spread else None, -logs), stamp


def _scan_piece(
    x: Array, start: int, support: Support, spread: bool, factorials: bool, piece: slice
) -> tuple[Any, int]:
    return scan(x[piece], start + piece.start, support, spread, factorials)
