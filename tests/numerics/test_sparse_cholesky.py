import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from priorly.numerics import sparse_cholesky
from priorly.numerics.compile.jit import kernel
from priorly.numerics.sparse_cholesky import SparseCholesky
from priorly.numerics.sparse_inverse import selected_inverse


@kernel
def factor_and_solve(pattern, values, forward, backward):
    log_determinant = sparse_cholesky.factor(pattern, values)
    sparse_cholesky.solve(pattern, values, forward)
    sparse_cholesky.solve_transposed(pattern, values, backward)
    return log_determinant


def run(matrix, border, x):
    rows, columns = np.nonzero(np.tril(matrix))
    pattern = SparseCholesky(len(matrix), rows, columns, border)
    values = np.zeros(pattern.length)
    values[pattern.locate(rows, columns)] = matrix[rows, columns]
    forward, backward = x.copy(), x.copy()
    return factor_and_solve(pattern.pack(), values, forward, backward), forward, backward


@given(st.integers(1, 150), st.floats(0, 0.08), st.integers(0, 4), st.integers(0, 99))
@example(400, 0.02, 3, 0)
def test_equals_the_dense_factor(size, density, border, seed):
    rng = np.random.default_rng(seed)
    border = min(border, size)
    chance = np.where(np.arange(size) >= size - 2 * border, 0.7, density)[:, None]
    lower = np.tril(rng.normal(size=(size, size)) * (rng.random((size, size)) < chance), -1)
    matrix = lower + lower.T
    matrix += np.diag(np.abs(matrix).sum(axis=0) + 0.5)
    x = rng.normal(size=size)
    log_determinant, forward, backward = run(matrix, border, x)
    dense = np.linalg.cholesky(matrix)
    np.testing.assert_allclose(log_determinant, np.log(dense.diagonal()).sum(), atol=1e-10)
    np.testing.assert_allclose(dense @ forward, x, atol=1e-11)
    np.testing.assert_allclose(dense.T @ backward, x, atol=1e-11)


def test_an_indefinite_matrix_gives_nan():
    for size in (2, 120):
        assert np.isnan(run(2 * np.ones((size, size)) - np.eye(size), 0, np.ones(size))[0])


def test_a_fill_reducing_order_makes_a_shuffled_lattice_cheap_and_changes_no_answer(rng):
    def lattice(side):
        grid = rng.permutation(side * side).reshape(side, side)
        return np.append(grid[1:], grid[:, 1:]), np.append(grid[:-1], grid[:, :-1])

    edges = lattice(100)
    assert SparseCholesky.reordered(10_000, *edges).cost < SparseCholesky(10_000, *edges).cost / 200
    edges, diagonal = lattice(12), np.arange(144)
    pattern, dense = SparseCholesky.reordered(144, *edges), 5.0 * np.eye(144)
    dense[edges] = dense[edges[::-1]] = rng.uniform(-1, 1, edges[0].size)
    values = np.zeros(pattern.length)
    values[pattern.locate(*edges)], values[pattern.locate(diagonal, diagonal)] = dense[edges], 5.0
    assert 2 * pattern.factor(values) == pytest.approx(np.linalg.slogdet(dense)[1])
    inverse = np.eye(144)
    pattern.solve(values, inverse)
    np.testing.assert_allclose(inverse, np.linalg.inv(dense), atol=1e-12)
    np.testing.assert_allclose(
        selected_inverse(pattern, values)[pattern.locate(*edges)], inverse[edges]
    )
