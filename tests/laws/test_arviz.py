"""What `to_arviz` exports is enough for ArviZ's own scores and plots."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import special, stats

import priorly as pr
from priorly import distributions as dist
from tests.laws.case import has, needs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:arviz")


@has("to_arviz")
def test_a_loaded_model_exports_the_same_draws(case, tmp_path):
    case.fitted.save(tmp_path / "model.priorly")
    found = pr.load(tmp_path / "model.priorly").to_arviz().posterior
    assert found.equals(case.fitted.to_arviz().posterior)
    assert found.attrs["method"] == case.fitted.diagnostics().method


@needs(
    lambda case: case.estimator.endswith(("Regression", "Conjugate")) or case.estimator == "Model"
)
def test_arviz_finds_the_same_leave_one_out_score(case):
    exported, own = case.fitted.to_arviz(), case.fitted.loo()
    ((name, observed),) = exported.observed_data.items()
    scores = az.loo(exported, pointwise=True)
    pointwise = scores.loo_i if az.__version__.startswith("0.") else scores.elpd_i
    assert pointwise.to_numpy() == pytest.approx(own.pointwise, abs=0.3)
    assert pointwise.to_numpy().mean() == pytest.approx(own.pointwise.mean(), abs=0.01)
    replicates = exported.posterior_predictive[name]
    assert replicates.shape[2:] == observed.shape
    assert abs(replicates.mean() - observed.mean()) < 0.2 * observed.std()


@pytest.fixture
def table(rng):
    x = rng.normal(size=40)
    return pd.DataFrame({"y": 1 + x + rng.normal(size=40), "chain": x, "draw": rng.normal(size=40)})


def test_any_name_is_exported_and_each_draw_scores_the_rows(table):
    exported = pr.Regression("y ~ chain + I(draw / 2)", random_state=0).fit(table).to_arviz()
    intercept, slope, other, sigma = (x.to_numpy()[..., None] for x in exported.posterior.values())
    assert "chain_" in exported.posterior
    means = intercept + slope * table.chain.to_numpy() + other * table.draw.to_numpy() / 2
    expected = stats.norm.logpdf(table.y, means, sigma)
    np.testing.assert_allclose(exported.log_likelihood["y"], expected, 1e-5)
    residuals = (exported.posterior_predictive["y"].to_numpy() - means) / sigma
    assert stats.kstest(residuals.ravel(), "norm").pvalue > 1e-4
    assert len(az.summary(exported)) == 4
    (az.plot_ppc if az.__version__.startswith("0.") else az.plot_ppc_dist)(exported)
    pyplot.close("all")


def test_weights_are_repeated_rows(table, capsys):
    model, weights = pr.Regression("y ~ chain", random_state=0), np.arange(40) % 3
    exported = model.fit(table, sample_weight=weights).to_arviz()
    np.testing.assert_array_equal(exported.observed_data["y"], table.y.repeat(weights))
    model.set_params(weight_kind="frequency")
    assert not hasattr(model.fit(table, sample_weight=weights / 2).to_arviz(), "log_likelihood")
    assert "not whole numbers" in capsys.readouterr().err


def test_a_model_exports_its_seen_values_and_sampler_statistics():
    def model(m, y):
        m.observe("y", dist.Normal(m.sample("draw", dist.Normal(0, 1)), 1), y)

    y = np.array([[0.5, np.nan], [1.0, 2.0]])
    exported = pr.Model(model, inference="nuts", random_state=0).fit(y).to_arviz()
    mean = exported.posterior["draw_"].to_numpy()
    expected = stats.norm.logpdf([0.5, 1.0, 2.0], mean[..., None])
    np.testing.assert_allclose(exported.log_likelihood["y"], expected)
    log_joint = expected.sum(axis=-1) + stats.norm.logpdf(mean)
    np.testing.assert_allclose(exported.sample_stats["lp"], log_joint)
    assert not exported.sample_stats["diverging"].any()


@pytest.mark.parametrize(
    ("model", "x", "options"),
    [
        (dist.Binomial, [3, 5, 1], {"trials": [10, 9, 8], "groups": list("aab")}),
        (dist.Poisson, [3, 5, 1], {"exposure": [1.0, 2.0, 0.5]}),
        (dist.Categorical, list("abac"), {}),
        (dist.Multinomial, [[3, 1, 0], [2, 2, 1]], {}),
        (dist.MultivariateNormal, np.random.default_rng(0).normal(size=(30, 2)), {}),
    ],
)
def test_each_conjugate_family_exports_its_rows(model, x, options):
    fit = pr.Conjugate(model).fit(x, **options)
    exported = fit.to_arviz()
    scores = exported.log_likelihood["x"].to_numpy().reshape(-1, len(x))
    # A row scores better under the posterior that has seen it than when it is left out.
    assert (special.logsumexp(scores, axis=0) - np.log(len(scores)) > fit.loo().pointwise).all()
    assert exported.posterior_predictive["x"].shape[2:] == np.shape(x)
