"""The prior of a random term as kernels: its log-density, its gradient and its precision matrix.

A term has an effect for each level and column, stored level by level. Their prior is normal with
mean zero and precision R(φ) ⊗ Σ⁻¹. Σ is the covariance of one level's columns, from SDs and partial
correlations. R is the sparse precision between the levels, and is the identity for a group term.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from priorly.errors import PriorlyError
from priorly.inference.transforms import covariance_factor, covariance_factor_backward
from priorly.numerics.arrays import (
    Array,
    Indices,
    Integers,
    Matrix,
    Vector,
    floats,
    indices,
    integers,
)
from priorly.numerics.compile.jit import inner, kernel
from priorly.numerics.compile.records import INTEGERS, MATRIX, VECTOR, Callback, Layout, Signature
from priorly.numerics.vector import LOG_2PI, add_scaled, copy, dot, fill

LEVEL_PRECISION = Signature(VECTOR, VECTOR, MATRIX)
"""(constants, φ, out). The first row of `out` gets R's diagonal, its entries at the pairs, and last
log det R. Each further row gets the derivatives of those by one entry of φ."""

_MOST_CHECKED_LEVELS = 1000
_MULTIPLY = Signature(INTEGERS, VECTOR, VECTOR, VECTOR, VECTOR)
_call_precision, _call_multiply = LEVEL_PRECISION.call, _MULTIPLY.call


class LevelPrecision(NamedTuple):
    """R, which is zero off its diagonal but for `pairs` (n_pairs, 2) of levels, each listed once.

    `kernel` implements `LEVEL_PRECISION`. Without one, R is fixed, and `constants` are what it would
    write in its first row.
    """

    pairs: Array
    constants: Vector
    kernel: Callback | None = None

    def checked(self, n_levels: int, parameters: Matrix) -> LevelPrecision:
        """With arrays in place of lists. Raises an error unless R is sound at one row of φ."""
        pairs = np.asarray(self.pairs).reshape(-1, 2).astype(np.int64)
        if pairs.size and not (pairs.min() >= 0 and pairs.max() < n_levels):
            raise PriorlyError(f"the pairs must number the levels from 0 to {n_levels - 1}")
        if (pairs[:, 0] == pairs[:, 1]).any() or len(np.unique(np.sort(pairs), axis=0)) < len(
            pairs
        ):
            raise PriorlyError("each pair must be of two levels, and be listed once")
        checked, count = (
            self._replace(pairs=pairs, constants=floats(self.constants)),
            n_levels + len(pairs),
        )
        row = checked.constants
        if self.kernel is not None:
            scratch = np.zeros((1 + parameters.size, count + 1))
            _entries(self.kernel.address, row, floats(parameters), scratch, np.empty((1, count)))
            row = scratch[0]
        elif parameters.size:
            raise PriorlyError("a term with parameters needs a kernel")
        elif row.shape != (count + 1,):
            raise PriorlyError(
                f"the constants must be {n_levels} diagonal entries, {len(pairs)} for the pairs "
                f"and log det R, not {row.size} numbers"
            )
        if n_levels <= _MOST_CHECKED_LEVELS:
            matrix = np.diag(row[:n_levels])
            matrix[pairs.max(axis=1), pairs.min(axis=1)] = row[n_levels:-1]
            values = np.linalg.eigvalsh(np.nan_to_num(matrix))
            if not values[0] > 1e-13 * values[-1]:
                raise PriorlyError("R is not positive definite; an intrinsic one needs an anchor")
            if not abs((exact := np.log(values).sum()) - row[-1]) < 1e-2:
                raise PriorlyError(f"log det R is {exact:.6g}, not {row[-1]:.6g}")
        return checked

    def entries(self, n_levels: int, parameters: Matrix) -> Matrix:
        """For each row of φ: R's diagonal, and then its entries at the pairs."""
        if self.kernel is None:
            return np.tile(self.constants[:-1], (len(parameters), 1))
        out = np.empty((len(parameters), n_levels + len(self.pairs)))
        scratch = np.zeros((1 + parameters.shape[1], out.shape[1] + 1))
        _entries(self.kernel.address, floats(self.constants), floats(parameters), scratch, out)
        return out


class TermPrior(NamedTuple):
    """One term, as the kernels below take it."""

    start: int  # of its effects among the values
    n_levels: int
    size: int  # its number of columns
    first_hyper: int  # of its SDs, partial correlations and φ among the values
    centred: int  # whether a position holds its effects, or those effects with Σ divided out
    multiply: int  # the address of `_multiply_levels`, or 0 where R is the identity
    kernel: int
    constants: Vector
    first: Indices  # the pairs
    second: Indices
    entries: Matrix  # as `LEVEL_PRECISION` writes them
    parameters: Vector  # the φ that `entries` are for


TERM_PRIOR = Layout(TermPrior)
_unpack = TERM_PRIOR.unpack


def level_fields(
    precision: LevelPrecision | None, n_levels: int, n_parameters: int
) -> tuple[Any, ...]:
    """The fields of `TermPrior` from `multiply` on. With a kernel, they serve one thread alone."""
    multiply = 0 if precision is None else _multiply_levels.address
    if precision is None:
        precision = LevelPrecision(np.empty((0, 2)), np.append(np.ones(n_levels), 0.0))
    pairs, constants, kernel = precision
    entries = np.zeros((1 + n_parameters, n_levels + len(pairs) + 1))
    if kernel is None:
        entries[0] = constants
    address = 0 if kernel is None else kernel.address
    first, second = indices(pairs[:, 0]), indices(pairs[:, 1])
    return (
        multiply,
        address,
        floats(constants),
        first,
        second,
        entries,
        np.full(n_parameters, np.nan),
    )


def precision_pattern(precision: LevelPrecision | None, n_levels: int, size: int) -> Integers:
    """The two effects (2, n_entries) of each entry that `add_precision` adds to, in its order."""
    pairs = np.empty((0, 2), np.int64) if precision is None else integers(precision.pairs)
    levels = np.hstack([np.tile(np.arange(n_levels), (2, 1)), pairs.T])
    both_ways = np.hstack([levels, pairs.T[::-1]])
    columns = zip(*np.tril_indices(size), strict=True)
    return np.hstack([(levels if i == j else both_ways) * size + [[i], [j]] for i, j in columns])


@kernel
def _entries(
    address: int, constants: Vector, parameters: Matrix, scratch: Matrix, out: Matrix
) -> None:
    for row in range(len(out)):
        _call_precision(address, (constants, parameters[row], scratch))
        copy(out[row], scratch[0])


@inner
def _refresh(packed: Integers, values: Vector) -> float:
    """Bring R up to date with φ. Gives half of log det (R ⊗ I)."""
    term = _unpack(packed)
    first = term.first_hyper + term.size * (term.size + 1) // 2
    changed = False
    for k in range(term.parameters.size):
        changed |= term.parameters[k] != values[first + k]
        term.parameters[k] = values[first + k]
    if changed:
        _call_precision(term.kernel, (term.constants, term.parameters, term.entries))
    return 0.5 * term.size * term.entries[0, term.entries.shape[1] - 1]


@_MULTIPLY.implement
def _multiply_levels(
    packed: Integers, values: Vector, standard: Vector, product: Vector, by_value: Vector
) -> float:
    """Write (R ⊗ I) `standard`, and add the log prior's gradient in φ. Gives half the log det."""
    term = _unpack(packed)
    half_log_determinant, size, levels = _refresh(packed, values), term.size, term.n_levels
    by_parameter = by_value[term.first_hyper + size * (size + 1) // 2 :]
    # The derivatives first, so that R's own product is the one left in place.
    for row in range(term.parameters.size, -1, -1):
        entries = term.entries[row]
        for at in range(levels * size):
            product[at] = entries[at // size] * standard[at]
        for pair in range(term.first.size):
            a, b = np.int64(term.first[pair]) * size, np.int64(term.second[pair]) * size
            for j in range(size):
                product[a + j] += entries[levels + pair] * standard[b + j]
                product[b + j] += entries[levels + pair] * standard[a + j]
        if row:
            by_parameter[row - 1] += 0.5 * (
                size * entries[entries.size - 1] - dot(standard, product)
            )
    return half_log_determinant


@inner
def _factor_covariance(packed: Integers, values: Vector, factor: Matrix, inverse: Matrix) -> float:
    """Write the Cholesky factor of Σ and its inverse. Gives the factor's log-determinant."""
    term = _unpack(packed)
    first, size = term.first_hyper, term.size
    covariance_factor(values[first : first + size], values[first + size :], factor)
    log_determinant = 0.0
    for i in range(size):
        log_determinant += math.log(factor[i, i])
        for j in range(i + 1):
            remainder = 1.0 if i == j else 0.0
            for k in range(j, i):
                remainder -= factor[i, k] * inverse[k, j]
            inverse[i, j] = remainder / factor[i, i]
    return log_determinant


@inner
def _multiply_columns(
    out: Vector, triangle: Matrix, size: int, given: Vector, transposed: bool
) -> None:
    """Each level's `size` entries times a lower triangle, or times its transpose."""
    fill(out, 0.0)
    if size == 1:
        add_scaled(out, triangle[0, 0], given)
        return
    for i in range(size):
        for j in range(i + 1):
            to, source = (out[j:], given[i:]) if transposed else (out[i:], given[j:])
            for at in range(0, out.size, size):
                to[at] += triangle[i, j] * source[at]


class Workspace(NamedTuple):
    """What one thread's evaluation of the density shares with its terms."""

    values: Vector
    by_value: Vector  # the gradient in the values
    standard: Vector  # the effects with Σ divided out
    product: Vector  # R times those; the same array as `standard` if every R is the identity
    scratch: Vector
    factor: Matrix
    inverse: Matrix
    by_factor: Matrix


WORKSPACE = Layout(Workspace)
unpack_workspace = WORKSPACE.unpack


@inner
def place_effects(packed: Integers, workspace: Integers, position: Vector) -> float:
    """Write a term's effects among the values, and its part of `standard` and `product`.

    Gives its log prior, less the standard normal constant and -standard · product / 2.
    """
    term, work = _unpack(packed), unpack_workspace(workspace)
    start, stop, size = term.start, term.start + term.n_levels * term.size, term.size
    effects, standard = work.values[start:stop], work.standard[start:stop]
    log_determinant = _factor_covariance(packed, work.values, work.factor, work.inverse)
    total = 0.0
    if term.centred:
        copy(effects, position[start:])
        _multiply_columns(standard, work.inverse, size, effects, False)
        total = -term.n_levels * log_determinant
    else:
        copy(standard, position[start:])
        _multiply_columns(effects, work.factor, size, standard, False)
    product = work.product[start:stop]
    if term.multiply:
        total += _call_multiply(
            term.multiply, (packed, work.values, standard, product, work.by_value)
        )
    elif work.product.ctypes.data != work.standard.ctypes.data:
        copy(product, standard)
    return total


@inner
def backpropagate_effects(packed: Integers, workspace: Integers, gradient: Vector) -> None:
    """Given the likelihood's gradient in the effects, write the posterior's in a term's position.

    It also adds to the gradient in the term's SDs and partial correlations.
    """
    term, work = _unpack(packed), unpack_workspace(workspace)
    start, stop, size = term.start, term.start + term.n_levels * term.size, term.size
    _factor_covariance(packed, work.values, work.factor, work.inverse)
    own, standard = gradient[start:stop], work.standard[start:]
    if term.centred:
        outer = work.scratch[start:stop]
        _multiply_columns(outer, work.inverse, size, work.product[start:], True)
        copy(own, work.by_value[start:])
        add_scaled(own, -1.0, outer)
    else:
        outer = work.by_value[start:stop]
        _multiply_columns(own, work.factor, size, outer, True)
        add_scaled(own, -1.0, work.product[start:])
    for i in range(size):
        for j in range(i + 1):
            total = -term.n_levels / work.factor[i, i] if term.centred and i == j else 0.0
            for at in range(0, outer.size, size):
                total += outer[at + i] * standard[at + j]
            work.by_factor[i, j] = total
    first = term.first_hyper
    sds, partials = work.values[first : first + size], work.values[first + size :]
    by_sds, by_partials = work.by_value[first:], work.by_value[first + size :]
    covariance_factor_backward(sds, partials, work.factor, work.by_factor, by_sds, by_partials)


@inner
def add_precision(
    packed: Integers, workspace: Integers, places: Integers, matrix: Vector
) -> tuple[float, int]:
    """Add R ⊗ Σ⁻¹ to a matrix, at the `places` of `precision_pattern`.

    Gives the log of the prior's normalising constant, and the number of places used.
    """
    term, work = _unpack(packed), unpack_workspace(workspace)
    size, levels, entries, used = term.size, term.n_levels, term.entries[0], 0
    log_determinant = _factor_covariance(packed, work.values, work.factor, work.inverse)
    constant = _refresh(packed, work.values) - levels * (log_determinant + 0.5 * size * LOG_2PI)
    for i in range(size):
        for j in range(i + 1):
            precision = 0.0
            for k in range(i, size):
                precision += work.inverse[k, i] * work.inverse[k, j]
            # Between two different columns, each pair of levels occurs both ways round.
            for way in range(1 if i == j else 2):
                run, own = entries[way * levels : entries.size - 1], places[used:]
                for at in range(run.size):
                    matrix[np.uint64(own[at])] += precision * run[at]
                used += run.size
    return constant, used
