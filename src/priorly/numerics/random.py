"""Random streams: NumPy generators in Python, and a one-word state inside kernels."""

import math
from typing import Any

import numpy as np

from priorly.errors import PriorlyError
from priorly.numerics import vector
from priorly.numerics.arrays import Integers, Vector
from priorly.numerics.compile.jit import inline, inner

_STEP = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MIX = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MIX = np.uint64(0x94D049BB133111EB)
_CACHE_LINE_WORDS = 16


def generator(random_state: Any) -> np.random.Generator:
    """A generator from anything that `random_state` may be."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**32, size=4, dtype=np.uint32)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise PriorlyError(
            f"random_state must be None, a whole number from 0 up or a generator, "
            f"not {random_state!r}"
        ) from None


def new_stream(rng: np.random.Generator) -> Integers:
    """The state of a stream for one thread, padded so that no two share a cache line."""
    return np.full(_CACHE_LINE_WORDS, rng.integers(2**63), np.int64)


@inline
def uniform(stream: Integers) -> float:
    """Strictly between 0 and 1, from the SplitMix64 generator."""
    bits = np.uint64(stream[0]) + _STEP
    stream[0] = bits
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST_MIX
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND_MIX
    bits ^= bits >> np.uint64(31)
    return (float(np.int64(bits >> np.uint64(12))) + 0.5) * 2.0**-52


@inner
def _point_in_disc(stream: Integers) -> tuple[float, float]:
    while True:
        a = 2.0 * uniform(stream) - 1.0
        b = 2.0 * uniform(stream) - 1.0
        if a * a + b * b < 1.0:
            return a, b


@inline
def _polar_scale(a: float, b: float) -> float:
    """Marsaglia's polar method: this scales a point in the disc to two standard normals."""
    square = a * a + b * b
    return math.sqrt(-2.0 * vector.log(square) / square)


@inner
def normal(stream: Integers) -> float:
    a, b = _point_in_disc(stream)
    return a * _polar_scale(a, b)


@inner
def fill_normal(out: Vector, stream: Integers) -> None:
    half = out.size // 2
    first, second = out[:half], out[half:]
    for i in range(half):
        first[i], second[i] = _point_in_disc(stream)
    for i in range(half):
        scale = _polar_scale(first[i], second[i])
        first[i] *= scale
        second[i] *= scale
    if second.size > half:
        second[half] = normal(stream)


@inner
def gamma(shape: float, stream: Integers) -> float:
    """A gamma draw with rate 1, by Marsaglia and Tsang's method."""
    boost = uniform(stream) ** (1.0 / shape) if shape < 1.0 else 1.0
    d = shape + (2 / 3 if shape < 1.0 else -1 / 3)
    while True:
        z = normal(stream)
        root = 1.0 + z / math.sqrt(9.0 * d)
        v = root * root * root
        if v > 0.0 and math.log(uniform(stream)) < 0.5 * z * z + d * (1.0 - v + math.log(v)):
            return boost * d * v
