import copy

import numpy as np
import pandas as pd
import pytest

import priorly as pr
from priorly.models.recommender.gibbs import Side

RNG = np.random.default_rng(0)
TRUTH = 3 + 0.6 * RNG.normal(size=(201, 2)) @ RNG.normal(size=(2, 100)) + 0.4 * RNG.normal(size=100)
PAIRS = RNG.integers([200, 100], size=(8000, 2))
RATINGS = TRUTH[*PAIRS.T] + 0.5 * RNG.normal(size=8000)


@pytest.fixture(scope="module")
def fit():
    return pr.Recommender(random_state=0).fit(PAIRS[:6000], RATINGS[:6000])


def test_rows_are_drawn_from_the_closed_form():
    rng, size = np.random.default_rng(1), 20_000
    others, y, weights = rng.normal(size=(4, 3)), rng.normal(size=4), np.array([1, 2, 0.5, 1])
    side = Side(np.repeat(np.arange(size), 4), np.tile(range(4), size), np.tile(y, size), size, 3)
    side.prior, side.line[0] = np.eye(3) + 0.5, 1.0
    for _ in range(30):
        side.draw_rows(others, weights, rng)
    X = np.column_stack([np.ones(4), others[:, 1:]])
    covariance = np.linalg.inv(X.T * weights @ X + side.prior)
    mean = covariance @ (X.T * weights @ (y - others[:, 0]) + side.prior.sum(axis=1))
    np.testing.assert_allclose(side.rows.mean(axis=0), mean, atol=0.02)
    np.testing.assert_allclose(np.cov(side.rows.T), covariance, atol=0.02)


def test_held_out_ratings_are_predicted_and_covered(fit):
    predictive, y = fit.predictive(PAIRS[6000:]), RATINGS[6000:]
    low, high = predictive.interval(0.9)
    assert np.std(predictive.mean() - y) < 0.58
    assert 0.87 < np.mean((low < y) & (y < high)) < 0.94
    assert fit.summary().loc["sigma", "mean"] == pytest.approx(0.5, abs=0.04)


def test_strangers_get_the_priors_answer(fit):
    predictive = fit.predictive([("a", "x"), ("b", "y")])
    assert predictive.mean()[0] == predictive.mean()[1] == pytest.approx(RATINGS.mean(), abs=0.3)
    assert predictive.std()[0] == pytest.approx(RATINGS.std(), rel=0.35)


def test_recommendations_are_unseen_and_good(fit):
    best, seen = fit.recommend(0, 5), PAIRS[:6000][PAIRS[:6000, 0] == 0, 1]
    assert not set(fit.recommend(0, 1000).index) & set(seen)
    assert TRUTH[0, best.index].mean() > np.quantile(TRUTH[0], 0.75)
    assert len({tuple(fit.recommend(0, 5, "thompson", seed).index) for seed in range(5)}) > 1


def test_a_folded_in_user_is_learned_and_others_stay(fit):
    more = copy.deepcopy(fit).fold_in("new", dict(enumerate(TRUTH[200, :15])))
    pairs = pd.DataFrame({"user": "new", "item": range(15, 100)})
    before, after = (np.std(model.predict(pairs) - TRUTH[200, 15:]) for model in (fit, more))
    assert after < 0.6 * before
    assert more.recommend("new", 100).index.min() == 15
    np.testing.assert_array_equal(more.predict(PAIRS[:9]), fit.predict(PAIRS[:9]))


def test_odd_input():
    same = pr.Recommender(random_state=0).fit([("a", "x")] * 20, [4] * 20)
    assert same.predict([("a", "x")])[0] == pytest.approx(4, abs=0.3)
    assert same.recommend("a").empty
    with pytest.raises(pr.PriorlyError, match="row 2 has no finite rating"):
        pr.Recommender().fit(PAIRS[:2], [1, np.nan])
