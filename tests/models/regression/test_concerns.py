"""Each misfit raises its own concern, and a right model seldom raises any."""

import pickle

import numpy as np
import pandas as pd
import pytest

import priorly as pr
from priorly import distributions as dist
from priorly.models.regression.interpret import concerns

N = 400
RNG = np.random.default_rng(0)
X, NOISE, GROUP = RNG.uniform(-2, 2, N), RNG.normal(size=N), np.arange(N) // 20
WALK = np.concatenate([np.convolve(RNG.normal(size=24), np.ones(5), "valid") for _ in range(20)])
# The response, the right side, the family, and words of the one concern.
MISFITS = {
    "overdispersion": (RNG.poisson(20 * RNG.gamma(5, 0.2, N)), "x", "poisson", "negative-binomial"),
    "underdispersion": (RNG.binomial(12, 0.8, N), "x", "poisson", "cbind"),
    "zeros": (RNG.poisson(15, N) * (RNG.random(N) > 0.2), "x", "negative-binomial", "I(y > 0)"),
    "tails": (X + RNG.standard_t(2.5, N), "x", "gaussian", "student-t"),
    "spread": (X + NOISE * (2.2 + X), "x", "gaussian", "changes with x"),
    "curvature": (X**2 + NOISE, "x", "gaussian", "ns(x, df=4)"),
    "binary curvature": (RNG.logistic(size=N) < 2 * X**2 - 2, "x", "bernoulli", "ns(x, df=4)"),
    "autocorrelation": (X + WALK, "x + (1 | g)", "gaussian", "within each g"),
    "impossible": (RNG.beta(0.8, 0.8, N), "x", "gaussian", "family='beta'"),
    "aliased": (X + NOISE, "x + I(2 * x)", "gaussian", "'x', 'I(2*x)'"),
    "separation": (X > 0, "x", "bernoulli", "'x' hangs on its prior"),
}


@pytest.mark.parametrize("name", MISFITS)
def test_a_misfit_raises_its_concern_with_a_remedy(name):
    y, right, family, words = MISFITS[name]
    fit = pr.Regression(f"y ~ {right}", family, random_state=0).fit({"y": y, "x": X, "g": GROUP})
    found = fit.diagnostics()
    assert found.ok
    (concern,) = [own for own in found.concerns if words in own]
    assert concern in str(fit)


def test_a_prior_in_conflict_with_the_data_is_a_concern():
    fit = pr.Regression("y ~ x", priors={"x": dist.Normal(0, 0.05)}).fit({"x": X, "y": X + NOISE})
    assert any("'x' hangs on its prior" in own for own in fit.diagnostics().concerns)


def test_rows_left_out_are_a_concern_only_if_they_differ():
    def found(gaps):
        table = {"x": np.where(gaps, np.nan, X), "y": X + NOISE}
        return [
            c for c in pr.Regression("y ~ x").fit(table).diagnostics().concerns if "left out" in c
        ]

    assert "Most lack x" in found((X + NOISE > 1) & (np.arange(N) % 2 == 0))[0]
    assert not found(np.arange(N) % 7 == 0)
    assert "90% of the rows" in found(np.arange(N) % 10 > 0)[0]


def test_a_table_sorted_by_its_response_is_no_series():
    table = pd.DataFrame({"x": X, "y": 0.2 * X + NOISE}).sort_values("y")
    assert pr.Regression("y ~ x").fit(table).diagnostics().concerns == []


@pytest.mark.filterwarnings("ignore::priorly.errors.CheckWarning")
@pytest.mark.parametrize("size", [30, 300])
@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "poisson", "gamma"])
def test_a_right_model_seldom_raises_a_concern(rng, family, size):
    def raises():
        x, f, g = rng.normal(size=size), np.arange(size) % 2, np.arange(size) * 10 // size
        eta = 0.5 * x + 0.3 * f + 0.4 * rng.normal(size=10)[g]
        y = {
            "gaussian": eta + rng.normal(size=size),
            "bernoulli": eta > rng.logistic(size=size),
            "poisson": rng.poisson(np.exp(eta + 1)),
            "gamma": rng.gamma(3, np.exp(eta)),
        }[family]
        fit = pr.Regression("y ~ x + C(f) + (1 | g)", family, random_state=0)
        return bool(fit.fit({"x": x, "f": f, "g": g, "y": y}).diagnostics().concerns)

    assert sum(raises() for _ in range(40)) <= 2


def test_concerns_cost_nothing_until_asked_and_outlive_the_rows(monkeypatch, tmp_path):
    calls, find = [], concerns.find_concerns
    monkeypatch.setattr(concerns, "find_concerns", lambda *a: calls.append(a) or find(*a))
    fit = pr.Regression("y ~ x").fit({"x": X, "y": X**2 + NOISE})
    assert fit.diagnostics().ok
    fit.summary(), fit.predict({"x": [0.0]})
    assert not calls
    fit.save(tmp_path / "model")
    for other in (pr.load(tmp_path / "model"), pickle.loads(pickle.dumps(fit))):
        assert other.diagnostics().concerns == fit.diagnostics().concerns != []
    assert len(calls) == 1
    assert "curvature" not in fit.partial_fit({"x": X, "y": X}).diagnostics().examined


def test_other_models_give_both_parts():
    clumped = np.random.default_rng(1).negative_binomial(1, 0.1, N)
    counts = pr.Conjugate(dist.Poisson).fit(clumped)
    assert "overdispersion" in str(counts)
    assert "was not checked" in str(counts.partial_fit([3]))
    assert (
        pr.Conjugate(dist.Poisson)
        .fit(np.random.default_rng(1).poisson(9, N))
        .diagnostics()
        .examined
    )
    assert "ns(x0" in str(pr.LinearRegression().fit(X[:, None], X**2 + NOISE))
    process = pr.GaussianProcessRegressor(random_state=0)
    assert "changes with x0" in str(process.fit(X[:, None], np.sin(X) + 0.1 * NOISE * (2.2 + X)))
    assert process.fit(X[:, None], np.sin(X) + 0.1 * NOISE).diagnostics().concerns == []


def test_curvature_shows_in_a_small_table_and_few_values_become_a_factor(rng):
    x = np.arange(4.0, 15.0)
    (concern,) = (
        pr.Regression("y ~ x").fit({"x": x, "y": 9 - 0.13 * (x - 11) ** 2}).diagnostics().concerns
    )
    assert "ns(x, df=4)" in concern
    dose = np.tile([0.5, 1.0, 2.0], 20)
    fit = pr.Regression("y ~ dose").fit({"dose": dose, "y": 3 * (dose > 0.5) + rng.normal(size=60)})
    assert "C(dose)" in str(fit)
