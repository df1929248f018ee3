"""`pr.Model` against closed forms and quadrature."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import priorly as pr
from priorly import distributions as dist

Y = np.array([0.3, 1.9, 1.2, -0.4, 0.8, 2.2])


def fit(function, inference="auto", **data):
    return pr.Model(function, inference, random_state=0).fit(**data)


def assert_matches(draws, mean, sd):
    np.testing.assert_array_less(abs(draws.mean(axis=0) - mean), 0.15 * sd)
    np.testing.assert_allclose(draws.std(axis=0), sd, 0.1)


def moments(grid, log_weights):
    weights = special.softmax(log_weights)
    return weights @ grid, np.sqrt(weights @ (grid - weights @ grid) ** 2)


def level(m, y, weights=None):
    mean = m.sample("mean", dist.Normal(0, 1))
    m.track("double", 2 * mean)
    m.observe("y", dist.Normal(mean, 1), y, weights=weights)


def schools(m, effect, error):
    mean = m.sample("mean", dist.Normal(0, 5))
    spread = m.sample("spread", dist.HalfCauchy(5))
    true = m.sample("true", dist.Normal(mean, spread), shape=len(error))
    m.observe("effect", dist.Normal(true, error), effect)


@pytest.mark.parametrize("inference", ["auto", "laplace", "variational", "mean-field", "nuts"])
def test_every_method_finds_a_normal_mean_and_its_evidence(inference):
    model = fit(level, inference, y=Y)
    assert_matches(model.posterior_["double"], 2 * Y.sum() / 7, 2 / np.sqrt(7))
    exact = stats.multivariate_normal(np.zeros(6), np.eye(6) + 1).logpdf(Y)
    assert model.evidence().log_value == pytest.approx(exact, abs=0.06)


def test_map_is_the_mode_of_the_parameter_as_reported():
    def coin(m):
        m.observe(
            "hits", dist.Bernoulli(logit=special.logit(m.sample("p", dist.Beta(2, 2)))), [1] * 6
        )

    row = fit(coin, "map").summary().loc["p"]
    assert [row["mean"], row["sd"]] == pytest.approx([7 / 8, np.sqrt(7 / 512)], 1e-3)


def test_loo_predictive_and_prior_simulation_are_exact():
    model = fit(level, y=Y)
    exact = stats.norm((Y.sum() - Y) / 6, np.sqrt(7 / 6)).logpdf(Y)
    np.testing.assert_allclose(model.loo().pointwise, exact, atol=0.03)
    assert model.predictive().std() == pytest.approx(np.sqrt(8 / 7), 0.02)
    simulated = pr.Model(level, random_state=0).simulate(2000, y=Y)["y"]
    np.testing.assert_allclose(np.cov(simulated.T), np.eye(6) + 1, atol=0.2)


@pytest.mark.parametrize("precision", [1, 30])
def test_groups_pass_as_written_whether_the_data_are_weak_or_strong(precision):
    effect = np.array([21.0, 4, -9, 12, 0, 3, 15, -2])
    error = np.array([14.0, 9, 12, 15, 10, 11, 9, 16]) / precision
    spreads = np.linspace(0.01, 80, 800)
    scores = [
        stats.multivariate_normal(np.zeros(8), 25 + np.diag(error**2 + s**2)).logpdf(effect)
        for s in spreads
    ] + stats.halfcauchy(scale=5).logpdf(spreads)
    model = fit(schools, effect=effect, error=error)
    assert_matches(model.posterior_["spread"], *moments(spreads, scores))
    assert model.training_[2] == ({"true"} if precision == 1 else set())
    exact = special.logsumexp(scores) + np.log(spreads[1] - spreads[0])
    assert model.evidence().log_value == pytest.approx(exact, abs=0.1)


def test_constrained_parameters_have_their_priors_and_no_evidence():
    def priors(m):
        m.sample("shares", dist.Dirichlet([1, 2, 5]))
        m.sample("sorted", dist.Beta(1, 1), shape=3, ordered=True)
        m.sample("cor", dist.LKJ(2, size=3))
        m.sample("below", dist.Truncated(dist.Normal(), high=0))
        m.sample("inside", dist.Truncated(dist.Normal(), m.sample("edge", dist.Beta(2, 2)), 2))

    model = fit(priors)
    draws, shares = model.posterior_, stats.dirichlet([1, 2, 5])
    assert_matches(draws["shares"], shares.mean(), np.sqrt(shares.var()))
    ranks = stats.beta([1, 2, 3], [3, 2, 1])
    assert_matches(draws["sorted"], ranks.mean(), ranks.std())
    assert_matches(draws["cor"][:, *np.tril_indices(3, -1)], 0, np.sqrt(1 / 6))
    assert_matches(draws["below"], -stats.halfnorm.mean(), stats.halfnorm.std())
    assert_matches(draws["edge"], 0.5, np.sqrt(0.05))
    assert model.evidence().log_value == pytest.approx(0, abs=0.08)


def test_gaps_are_integrated_out_or_inferred_and_weights_repeat_rows():
    gappy = np.append(Y, np.nan)
    model = fit(level, y=pd.Series(gappy))
    assert_matches(model.posterior_["mean"], Y.sum() / 7, 7**-0.5)
    assert model.n_rows_ == model.loo().pointwise.size == 6
    assert_matches(fit(level, y=Y, weights=4).posterior_["mean"], 4 * Y.sum() / 25, 0.2)

    def imputing(m, y):
        mean = m.sample("mean", dist.Normal(0, 1))
        m.track("last", m.observe("y", dist.Normal(mean, 1), y, impute=True)[-1])

    assert_matches(fit(imputing, y=gappy).posterior_["last"], Y.sum() / 7, np.sqrt(8 / 7))


def test_scopes_share_parameters_and_a_transfer_equals_one_fit():
    def wait(m, rate, y):
        m.observe("y", dist.Exponential(rate), y)

    def both(m, first, second):
        rate = m.sample("rate", dist.Gamma(2, 1))
        for name, y in (("a", first), ("b", second)):
            with m.scope(name):
                wait(m, rate, y)

    waits = np.random.default_rng(0).exponential(2, (3, 20))
    earlier = fit(both, first=waits[0], second=waits[1])
    assert list(earlier.predictive()) == ["a.y", "b.y"]
    later = fit(lambda m, y: wait(m, m.transfer(earlier, "rate"), y), y=waits[2])
    exact = stats.gamma(62, scale=1 / (1 + waits.sum()))
    assert_matches(later.posterior_["rate"], exact.mean(), exact.std())
    assert list(later.summary().index) == ["rate"]
    assert later.predictive().mean() == pytest.approx((1 + waits.sum()) / 61, 0.03)


def test_each_row_of_a_mixture_has_its_own_label():
    def blend(m, y):
        share = m.sample("share", dist.Beta(1, 1))
        parts = [dist.Normal(-9, 1), dist.Normal(9, 1)]
        m.observe("y", dist.Mixture(parts, [share, 1 - share]), y)

    model = fit(blend, y=[-9] * 3 + [9] * 7)
    assert_matches(model.posterior_["share"], 1 / 3, stats.beta(4, 8).std())
    low, high = model.predictive(y=np.zeros(2)).quantile([[1 / 6], [2 / 3]])
    np.testing.assert_allclose([low, high], [[-9, -9], [9, 9]], atol=0.1)
    counts = (model.predictive(y=np.zeros(10)).sample(2000, 0) < 0).sum(axis=1)
    assert_matches(counts, 10 / 3, stats.betabinom(10, 4, 8).std())


def two_modes(m):
    x = m.sample("x", dist.Normal(0, 30))
    m.factor("f", np.logaddexp(-2 * (x - 10) ** 2, -2 * (x - 40) ** 2))


def funnel(m):
    v, x = m.sample("v", dist.Normal(0, 5)), m.sample("x", dist.Flat(), shape=4)
    m.factor("f", -0.5 * x**2 * np.exp(-2 * v) - v)


def improper(m):
    m.sample("x", dist.Flat())


@pytest.mark.parametrize(
    ("function", "inference", "advice"),
    [
        (two_modes, "auto", "separate modes"),
        (two_modes, "laplace", "separate modes"),
        (two_modes, "variational", "separate modes"),
        (funnel, "auto", "diverged|disagree"),
        (funnel, "variational", "inference='auto'"),
        (improper, "auto", "diverged|disagree"),
    ],
)
def test_what_the_engine_cannot_handle_is_reported(function, inference, advice, monkeypatch):
    monkeypatch.setattr("priorly.inference.mcmc.nuts._MOST_NANOSECONDS", 1e9)
    with pytest.warns(pr.CheckWarning, match=advice):
        assert not fit(function, inference).diagnostics().ok


def test_a_saved_fit_predicts_once_it_has_its_function(tmp_path):
    model = fit(level, y=Y)
    model.save(tmp_path / "level.priorly")
    loaded = pr.load(tmp_path / "level.priorly")
    assert str(loaded) == str(model)
    with pytest.raises(pr.PriorlyError, match="holds no code"):
        loaded.predictive()
    with pytest.raises(pr.PriorlyError, match="fit again"):
        loaded.loo()
    assert loaded.set_params(function=level).predictive().mean() == model.predictive().mean()
    assert model.to_arviz().posterior["mean"].shape == (4, 1000)


def test_compare_ranks_functions_by_their_evidence():
    def narrow(m, y):
        m.observe("y", dist.Normal(m.sample("mean", dist.Normal(0, 0.1)), 1), y)

    table = pr.compare({"wide": fit(level, y=Y), "narrow": fit(narrow, y=Y)}).table
    odds = [stats.multivariate_normal(np.zeros(6), np.eye(6) + v).pdf(Y) for v in (1, 0.01)]
    assert table.loc["wide", "probability"] == pytest.approx(odds[0] / sum(odds), abs=0.02)
    with pytest.raises(pr.PriorlyError, match="normalised priors"):
        fit(lambda m: m.observe("y", dist.Normal(m.sample("x", dist.Flat())), Y)).evidence()


def test_full_rank_sees_a_correlation_that_mean_field_reports_missing():
    cov = np.array([[4, 0.0599], [0.0599, 0.0009]])

    def ridge(m):
        m.sample("x", dist.MultivariateNormal([5, -1], cov))

    assert_matches(fit(ridge, "full-rank").posterior_["x"], [5, -1], np.sqrt(cov.diagonal()))
    with pytest.warns(pr.CheckWarning):
        draws = fit(ridge, "mean-field").posterior_["x"]
    assert_matches(draws, [5, -1], np.linalg.inv(cov).diagonal() ** -0.5)


@pytest.mark.parametrize("inference", ["variational", "mean-field"])
def test_variational_regression_matches_quadrature(inference):
    table, prior = pd.DataFrame({"y": [1] * 21 + [0] * 9}), {"Intercept": dist.Normal(0, 2)}
    model = pr.Regression("y ~ 1", "bernoulli", prior, inference, random_state=0).fit(table)
    grid = np.linspace(-4, 6, 2000)
    exact = moments(grid, 21 * grid - 30 * np.logaddexp(0, grid) - grid**2 / 8)
    assert_matches(model.posterior_["Intercept"], *exact)
    assert "variational" in model.diagnostics().method


def test_chains_stay_out_of_the_spike_where_latent_states_match_the_data():
    def walk(m, y):
        steps = m.sample("steps", dist.Normal(0, m.sample("drift", dist.HalfNormal(50))), y.size)
        m.observe("y", dist.Normal(steps.cumsum(), m.sample("noise", dist.HalfNormal(200))), y)

    rng, times = np.random.default_rng(0), np.arange(1, 41)
    y = rng.normal(rng.normal(0, 30, 40).cumsum(), 100)
    values, axes = np.linalg.eigh(np.minimum.outer(times, times))
    drift, noise = np.linspace(0.1, 200, 200)[:, None, None], np.linspace(20, 250, 200)[:, None]
    scores = stats.norm.logpdf(y @ axes, 0, np.sqrt(drift**2 * values + noise**2)).sum(-1)
    scores = special.logsumexp(scores - (drift**2 / 5000 + noise**2 / 80000)[..., 0], axis=0)
    assert_matches(fit(walk, y=y).posterior_["noise"], *moments(noise[:, 0], scores))
