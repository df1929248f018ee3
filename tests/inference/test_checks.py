import arviz
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from priorly.inference.approximate.importance import weigh
from priorly.inference.mcmc.convergence import measure


@given(
    st.floats(-0.6, 0.98), st.integers(10, 300), st.floats(0, 1), st.booleans(), st.integers(0, 99)
)
def test_ess_and_rhat_equal_arvizs(memory, half, offset, sticky, seed):
    rng = np.random.default_rng(seed)
    draws = signal.lfilter([1], [1, -memory], rng.standard_t(3, size=(4, 2 * half)))
    draws[0] += offset
    if sticky:
        draws[:, 1::3] = draws[:, :-1:3][:, : draws[:, 1::3].shape[1]]
    found = measure(draws[:, :, None])
    expected = [
        arviz.ess(draws),
        arviz.ess(draws, method="tail", prob=(0.05, 0.95)),
        arviz.rhat(draws),
    ]
    np.testing.assert_allclose(np.ravel(found), np.ravel(expected), 1e-4)


def test_a_stuck_or_broken_parameter_gets_no_credit(rng):
    draws = rng.normal(size=(4, 100, 2))
    draws[:, :, 0], draws[1, 5, 1] = 3.0, np.nan
    found = measure(draws)
    assert (found.bulk_ess == 0).all()
    assert np.isinf(found.rhat).all()


@pytest.mark.parametrize("shape", [0.2, 0.9])
def test_pareto_k_finds_the_tail_of_the_weights(rng, shape):
    found = [weigh(shape * rng.exponential(size=4000)).pareto_k for _ in range(20)]
    assert np.mean(found) == pytest.approx(shape, abs=0.08)


def test_equal_weights_pass_and_impossible_ones_fail():
    assert weigh(np.zeros(1000)).pareto_k == 0
    assert weigh(np.full(1000, -np.inf)).pareto_k == np.inf
