"""One pass over the data that checks, sums and fingerprints it."""

from typing import Any

import numpy as np

from priorly.distributions.conjugacy import Support
from priorly.distributions.statistics import Statistics
from priorly.numerics.arrays import Array, Vector
from priorly.numerics.compile.jit import inline, kernel
from priorly.numerics.threads import map_threads, slices
from priorly.numerics.vector import log_gamma

WORD = 2**64
# Where the weights and the trials count from, in a fingerprint.
WEIGHTS_START, TRIALS_START = 2**60, 2**61
_BLOCK = 1024
_PIECE = 2**20
_GOLDEN, _MIXER = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)
NO_TABLE = np.zeros(0)


@inline
def _stamp(value: float, place: Any) -> Any:
    """Zero for a zero, so that weights of one and no weights give the same fingerprint."""
    bits = np.float64(value).view(np.uint64) + place
    bits = (bits ^ (bits >> np.uint64(32))) * _MIXER
    return np.uint64(0) if value == 0.0 else bits ^ (bits >> np.uint64(29))


@kernel
def _scan(
    x: Array, start: int, low: float, high: float, whole: bool, table: Vector, trials: float
) -> tuple[int, float, float, float, Any]:
    """Invalid values, total, scatter, the sum of the table's entries at x, and fingerprint.

    A table that is too short is continued as minus log x!.
    """
    invalid, total, scatter, looked_up, fingerprint = 0, 0.0, 0.0, 0.0, np.uint64(0)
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
        if trials != 1.0:
            place = np.uint64(start + done + TRIALS_START) * _GOLDEN
            for _ in range(block.size):
                fingerprint += _stamp(trials - 1.0, place)
                place += _GOLDEN
        shift = origin + first / block.size - total / max(done, 1)
        scatter += max(second - first * first / block.size, 0.0)
        scatter += done * block.size / (done + block.size) * shift * shift
        total += first + origin * block.size
        if table.size and invalid == 0:
            if min(high, origin + np.sqrt(second) + 1) < table.size:
                for i in range(block.size):
                    looked_up += table[np.uint32(block[i])]
            else:
                for i in range(block.size):
                    looked_up -= log_gamma(block[i] + 1.0)
    return invalid, total, scatter, looked_up, fingerprint


def scan(
    x: Array,
    start: int,
    support: Support,
    scatter_sum: bool = False,
    log_bases: Vector = NO_TABLE,
    trials: float = 1.0,
) -> tuple[Statistics | None, int]:
    """The statistics of a flat array, or None if a value is invalid, and its fingerprint.

    The fingerprint is a sum over the values, which count from `start`, so batches add up.
    """
    if x.size > _PIECE:

        def work(piece: slice) -> tuple[Any, int]:
            return scan(x[piece], start + piece.start, support, scatter_sum, log_bases, trials)

        parts, stamps = zip(*map_threads(work, slices(x.size, _PIECE)), strict=True)
        return (None, 0) if None in parts else (sum(parts[1:], parts[0]), sum(stamps) % WORD)
    # Read-only, so that each type of number needs one compiled kernel and not two.
    x = x.view()
    x.setflags(write=False)
    limits = float(support.low), float(support.high), support.whole
    invalid, total, scatter, log_base, stamp = _scan(x, start, *limits, log_bases, trials)
    if invalid:
        return None, 0
    return Statistics(x.size * trials, total, scatter if scatter_sum else None, log_base), stamp
