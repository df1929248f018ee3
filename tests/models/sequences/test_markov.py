import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import nbinom

import priorly as pr
from priorly.inference.forward_backward import best_path, draw_paths, forward_backward


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([1, 1000]))
def test_passes_equal_enumeration(seed, constrained, contrast):
    rng, bounds = np.random.default_rng(seed), np.array([0, 5])
    logs, first, moves = contrast * rng.normal(size=(5, 3)), rng.random(3), rng.random((3, 3))
    moves = np.triu(moves) if constrained else moves
    paths = np.array(list(itertools.product(range(3), repeat=5)))
    with np.errstate(divide="ignore"):
        scores = np.log(first[paths[:, 0]] * moves[paths[:, :-1], paths[:, 1:]].prod(axis=1))
    scores += logs[np.arange(5), paths].sum(axis=1)
    total, hot = np.logaddexp.reduce(scores), np.eye(3)[paths]
    weights, found = np.exp(scores - total), forward_backward(logs, first, moves, bounds)
    assert found.log_likelihood == pytest.approx(total)
    np.testing.assert_allclose(found.probabilities, np.einsum("p,ptk->tk", weights, hot), atol=1e-9)
    pairs = np.einsum("p,pti,ptj->ij", weights, hot[:, :-1], hot[:, 1:])
    np.testing.assert_allclose(found.transitions, pairs, atol=1e-9)
    assert (best_path(logs, first, moves, bounds) == paths[scores.argmax()]).all()
    drawn = draw_paths(logs, first, moves, bounds, rng.random((5000, 5)))
    np.testing.assert_allclose(np.eye(3)[drawn].mean(axis=0), found.probabilities, atol=0.04)


def cycle(count, size=3, seed=0):
    rng = np.random.default_rng(seed)
    return np.cumsum(rng.random(count) < 0.05) % size, rng


@pytest.mark.parametrize("options", [{}, {"inference": "mle"}, {"covariance": "diagonal"}])
def test_states_are_found_through_gaps(options):
    path, rng = cycle(1500)
    X = 2.5 * np.eye(3)[path, :2] + rng.normal(size=(1500, 2))
    X[rng.random(X.shape) < 0.1] = np.nan
    fit = pr.HiddenMarkovModel(random_state=0, **options).fit(X)
    assert fit.n_states_ == 3
    assert pd.crosstab(path, fit.predict(X)).max().sum() > 0.96 * 1500
    np.testing.assert_allclose(fit.transitions_.diagonal(), 0.95, atol=0.03)
    online = fit.filter(X[700:], after=fit.filter(X[:700])[-1])
    np.testing.assert_allclose(online, fit.filter(X)[700:], atol=1e-12)


def test_counts_and_labels_update_and_forecast():
    path, rng = cycle(2000, 2)
    mood = np.where(path ^ (rng.random(2000) < 0.2), "up", "down")
    table = pd.DataFrame({"calls": rng.poisson(1 + 5 * path), "mood": mood})
    whole = pr.HiddenMarkovModel(2, random_state=0).fit(table, [1000, 1000])
    parts = pr.HiddenMarkovModel(2, random_state=0).fit(table[:1000]).partial_fit(table[1000:])
    assert parts.evidence().log_value == pytest.approx(whole.evidence().log_value, abs=1)
    ahead = whole.forecast(table, 200, "calls").mean()
    assert ahead[0] == pytest.approx(1 + 5 * path[-1], abs=1)
    assert ahead[-1] == pytest.approx(table.calls.mean(), abs=0.2)


def test_one_state_has_the_evidence_of_the_conjugate_model():
    prior, counts = pr.distributions.Gamma(2, 1), np.random.default_rng(0).poisson(3, 50)
    fit = pr.HiddenMarkovModel(1, {"x0": (pr.distributions.Poisson, prior)}).fit(counts)
    shapes, rates = 2 + np.cumsum(counts) - counts, 1 + np.arange(50)
    expected = nbinom.logpmf(counts, shapes, rates / (rates + 1)).sum()
    assert fit.evidence().log_value == pytest.approx(expected)


def test_left_to_right_with_mixtures_keeps_its_order():
    rng, path = np.random.default_rng(0), np.tile(np.repeat([0, 1, 2], [5, 15, 10]), 20)
    x = 10 * (path == 1) + rng.choice([-2, 2], 600) + 0.3 * rng.normal(size=600)
    fit = pr.HiddenMarkovModel(3, n_components=2, transitions="left-to-right", random_state=0)
    assert (fit.fit(x, [30] * 20).predict(x, [30] * 20) == path).all()
    assert (fit.sample_paths(x, 3, [30] * 20) == path).all()
    assert not np.tril(fit.transitions_, -1).any()
    assert fit.score(x, [30] * 20) > -1.3 * 600
    with pytest.raises(pr.PriorlyError, match="add up to 30"):
        fit.predict(x, [30])


def test_a_given_start_names_the_states(rng):
    states = np.tile(np.repeat([1, 0], [40, 10]), 4)
    X = rng.normal(size=200) + 6 * states
    fit = pr.HiddenMarkovModel(2).fit(X, start=np.roll(states, 3))
    np.testing.assert_array_equal(fit.predict(X), states)
    np.testing.assert_array_equal(fit.log_emissions(X).argmax(axis=1), states)
    with pytest.raises(pr.PriorlyError, match="from 0 to 1"):
        fit.fit(X, start=states + 1)
