import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from priorly.numerics.least_squares import PairedSystem


@given(st.integers(2, 70), st.integers(0, 150), st.integers(0, 2), st.integers(0, 99))
def test_a_paired_system_equals_dense_algebra(count, extra, hubs, seed):
    check(count, extra, hubs, seed)


def test_head_border_and_tail_together():
    pattern = check(150, 60, 2, 0).pattern
    assert 0 < pattern.border < pattern.size - pattern.head < pattern.size


def check(count, extra, hubs, seed):
    rng = np.random.default_rng(seed)
    pairs = [(k, k + 1) for k in range(count - 1)] * 2 + list(rng.integers(count, size=(extra, 2)))
    pairs += [(hub, k) for hub in range(hubs) for k in range(count)]
    pairs = np.array([pair for pair in pairs if pair[0] != pair[1]])
    free = rng.random((count, 3)) < 0.9
    slopes, residuals = rng.normal(size=(len(pairs), 4, 6)), rng.normal(size=(len(pairs), 4))
    dense = np.zeros((len(pairs), 4, count, 3))
    for row, (a, b) in enumerate(pairs):
        dense[row, :, a], dense[row, :, b] = slopes[row, :, :3], slopes[row, :, 3:]
    design = dense.reshape(-1, 3 * count)[:, free.ravel()]
    inverse = np.zeros((3 * count, 3 * count))
    inverse[np.ix_(free.ravel(), free.ravel())] = np.linalg.inv(design.T @ design)

    system = PairedSystem(pairs, free)
    factored = system.factor(slopes)
    assert factored.log_determinant == pytest.approx(np.linalg.slogdet(design.T @ design)[1])
    expected = np.linalg.lstsq(design, -residuals.ravel())[0]
    np.testing.assert_allclose(system.solve(factored, slopes, residuals)[free], expected, atol=1e-9)
    blocks, fitted = system.covariances(factored, slopes)
    np.testing.assert_allclose(
        blocks, np.einsum("iaib->iab", inverse.reshape(count, 3, count, 3)), atol=1e-9
    )
    flat = dense.reshape(len(pairs), 4, -1)
    np.testing.assert_allclose(fitted, flat @ inverse @ flat.mT, atol=1e-9)
    far = rng.integers(count, size=3)
    places = (3 * far[:, None] + np.arange(3)).ravel()
    joint = system.projected_covariance(factored, far[None], np.eye(9)[None])[0]
    np.testing.assert_allclose(joint, inverse[np.ix_(places, places)], atol=1e-9)
    return system
