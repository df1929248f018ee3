import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import priorly as pr
from priorly import distributions as dist
from priorly.decisions.suggestions import rank

KNOWN = {"coefficients": dist.Normal(0, 1), "sigma": dist.PointMass(0.5)}


@given(st.integers(0, 999), st.integers(1, 6))
def test_a_batch_is_the_greedy_design_of_a_linear_model(seed, n):
    rng = np.random.default_rng(seed)
    X, candidates = rng.normal(size=(rng.integers(2, 9), 4)), rng.normal(size=(30, 4))
    fit = pr.LinearRegression(False, KNOWN).fit(X, rng.normal(size=len(X)))
    precision, expected = np.eye(4) + 4 * X.T @ X, []
    for _ in range(n):
        volumes = np.linalg.det(precision + 4 * candidates[:, :, None] * candidates[:, None])
        volumes[expected] = 0
        expected.append(volumes.argmax())
        precision += 4 * np.outer(candidates[expected[-1]], candidates[expected[-1]])
    assert pr.suggest(fit, candidates, n).tolist() == expected


@pytest.mark.parametrize("inducing", [None, 8])
def test_a_process_picks_what_refitting_would(rng, inducing):
    X, candidates = rng.uniform(size=(8, 2)), rng.uniform(size=(40, 2))
    values = {"amplitude": 1, "length_scale": 0.3, "sigma": 0.1}
    priors = {name: dist.PointMass(value) for name, value in values.items()}
    model = pr.GaussianProcessRegressor(None, priors, False, inducing)
    chosen = pr.suggest(model.fit(X, X[:, 0]), candidates, 4, "variance")
    for step, row in enumerate(chosen):
        seen = np.vstack([X, candidates[chosen[:step]]])
        model.set_params(inducing=None).fit(seen, seen[:, 0])
        assert model.predictive(candidates).var().argmax() == row


@pytest.mark.parametrize("sign", [1, -1])
def test_expected_improvement_matches_draws(rng, sign):
    X, candidates = rng.uniform(0, 6, (7, 1)), np.linspace(0, 6, 30)[:, None]
    fit = pr.GaussianProcessRegressor(hyperparameters="mode").fit(X, np.sin(X[:, 0]))
    draws = sign * fit.sample_functions(candidates, 100_000, 0)
    gains = np.maximum(draws - (sign * fit.predict(X)).max(), 0).mean(axis=0)
    (row,), (score,) = rank(fit, candidates, 1, "improvement", sign < 0, None, 0)
    assert [gains[row], score] == pytest.approx([gains.max()] * 2, rel=0.05)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kind", ["LogisticRegression", "GaussianProcessClassifier"])
def test_a_classifier_asks_near_a_boundary(rng, kind, classes):
    x = np.concatenate([rng.normal(6 * at, 0.7, 15) for at in range(classes)])
    fit = getattr(pr, kind)(random_state=0).fit(x[:, None], np.repeat(range(classes), 15))
    candidates = np.linspace(0, 6 * (classes - 1), 41)
    assert 1.5 < candidates[pr.suggest(fit, candidates[:, None])[0]] % 6 < 4.5


def test_information_about_a_class_is_close_to_the_mutual_information(rng):
    X = rng.normal(size=(60, 2))
    fit = pr.LogisticRegression(random_state=0).fit(X, X[:, 0] + rng.logistic(size=60) > 0)
    draws, candidates = fit.posterior_, rng.normal(size=(50, 2))
    chances = stats.logistic.cdf(draws["Intercept"] + candidates @ [draws["x0"], draws["x1"]])
    gains = stats.bernoulli.entropy(chances.mean(1)) - stats.bernoulli.entropy(chances).mean(1)
    (row,), (score,) = rank(fit, candidates, 1, "information", False, None, 0)
    assert [gains[row], score] == pytest.approx([gains.max()] * 2, rel=0.15)


def test_a_new_group_is_worth_more_than_a_known_one(rng):
    table = pd.DataFrame({"g": np.repeat(list("abcdef"), 8)})
    table["y"] = np.repeat(2 * rng.normal(size=6), 8) + rng.normal(size=48)
    fit = pr.Regression("y ~ (1 | g)", random_state=0).fit(table)
    assert pr.suggest(fit, {"g": ["a", "b", "new"]})[0] == 2


def test_any_model_with_a_predictive_will_do(rng):
    X = rng.normal(size=(12, 2))
    fit = pr.LinearRegression().fit(X, X[:, 0] + rng.normal(size=12))
    candidates = np.array([[0, 0], [30, 0], [29, 0], [0, 12.0]])

    class Plain:
        predictive = fit.predictive

    pipeline = make_pipeline(StandardScaler(), pr.LinearRegression()).fit(
        X, X[:, 0] + rng.normal(size=12)
    )
    for model in (fit, Plain(), pipeline):
        assert pr.suggest(model, candidates, 2).tolist() == [1, 3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"n": 6}, "5 candidates"), ({"by": "varience"}, "variance"), ({"best": 1}, "improvement")],
)
def test_bad_arguments_are_named(arguments, message):
    fit = pr.LinearRegression().fit(np.eye(5), np.arange(5))
    with pytest.raises(pr.PriorlyError, match=message):
        pr.suggest(fit, np.eye(5), **arguments)
