"""Names for the array types that kernels take."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# The names say how many axes an array has, which `records` reads in order to unpack it.
Vector: TypeAlias = NDArray[np.float64]
Matrix: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Records: TypeAlias = NDArray[np.int64]
# Unsigned, so that Numba adds no test for a negative index.
Indices: TypeAlias = NDArray[np.uint32]
IndexMatrix: TypeAlias = NDArray[np.uint32]
Array: TypeAlias = NDArray[Any]


def floats(values: Any) -> Array:
    """The values as a contiguous, writable float64 array: the one type that kernels compile for."""
    return np.require(values, np.float64, ["C", "W", "E"])


def indices(values: Any) -> Indices:
    return np.require(values, np.uint32, ["C", "W", "E"])


def integers(values: Any) -> Integers:
    return np.require(values, np.int64, ["C", "W", "E"])
