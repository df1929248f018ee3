"""Effects against closed forms and quadrature, and their coverage in designed experiments."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import priorly as pr
from priorly import distributions as dist
from priorly.models.regression.families.means import logit_normal_mean

FIGURES = ["mean", "sd", "q05", "q50", "q95"]


def fitted(formula, table, *arguments, weights=None, **options):
    return pr.Regression(formula, *arguments, random_state=0, **options).fit(table, weights)


def assert_summarises(row, draws, tolerance=1e-6):
    expected = [draws.mean(), draws.std(ddof=1), *np.quantile(draws, [0.05, 0.5, 0.95])]
    np.testing.assert_allclose(
        row[FIGURES].astype(float), expected, tolerance, tolerance * draws.std()
    )


def split_plot(rng, effect=0.0):
    """Three varieties on whole plots in five blocks, with four doses within each plot."""
    table = pd.MultiIndex.from_product(
        [range(5), [*"ABC"], range(4)], names=["block", "variety", "dose"]
    ).to_frame(index=False)
    table["plot"] = np.arange(60) // 4
    noise = 1.5 * rng.normal(size=15)[table["plot"]] + rng.normal(size=60)
    return table.assign(y=effect * (table.variety == "B") + 0.3 * table.dose + noise)


@pytest.fixture(scope="module")
def trial():
    rng = np.random.default_rng(0)
    g, x, sex = np.arange(400) % 20, rng.normal(size=400), rng.choice([*"FM"], 400)
    eta = 0.6 * x + 0.5 * (g % 2) + rng.normal(size=20)[g] + 0.4 * rng.normal(size=20)[g] * x
    noise = rng.logistic(size=400)
    responses = {"y": eta + rng.normal(size=400), "hit": eta > noise, "n": rng.poisson(np.exp(eta))}
    responses["grade"] = np.digitize(eta + noise, [-0.5, 1.0])
    return pd.DataFrame({"g": g, "x": x, "sex": sex, "treat": g % 2, **responses})


@pytest.mark.parametrize("sd", [0.0, 0.3, 1.5, 6.0])
def test_the_mean_of_a_logit_normal_matches_quadrature(sd):
    centres = np.array([-9.0, -2.0, 0.3, 4.0])
    exact = [
        integrate.quad(lambda z, m=m: special.expit(m + sd * z) * stats.norm.pdf(z), -12, 12)[0]
        for m in centres
    ]
    found = logit_normal_mean(centres[None], np.full((1, 4), sd**2))[0]
    np.testing.assert_allclose(found, exact, rtol=2e-3, atol=1e-4 * (sd > 1))


@pytest.mark.parametrize("term", ["(1 | plot)", "(1 | block:variety)"])
@pytest.mark.parametrize("groups", ["population", "observed", "typical"])
def test_setting_a_column_moves_no_row_to_another_group(rng, term, groups):
    fit = fitted(f"y ~ variety + dose + {term}", split_plot(rng))
    row = fit.effects(groups=groups).loc["variety: B vs A"]
    assert_summarises(row, fit.posterior_["variety[B]"])


def test_a_slope_is_the_populations_unless_asked_otherwise(trial):
    fit = fitted("y ~ x + (x | g)", trial)
    draws, population = fit.posterior_, fit.effects()
    assert_summarises(population.iloc[0], draws["x"])
    assert_summarises(
        fit.effects(groups="observed").iloc[0], draws["x"] + draws["x|g"].mean(axis=1)
    )
    assert "over the population of g" in repr(population)
    third = (
        draws["Intercept"]
        + draws["Intercept|g"][:, 3]
        + trial.x.mean() * (draws["x"] + draws["x|g"][:, 3])
    )
    assert_summarises(fit.curve("g", at=3).iloc[0], third)


@pytest.mark.parametrize(
    ("response", "family", "mean"),
    [
        ("hit", "bernoulli", lambda eta, draws: special.expit(eta)),
        ("n", "poisson", lambda eta, draws: np.exp(eta)),
        ("grade", "ordinal", lambda eta, draws: special.expit(eta - draws["gap[1]"])),
    ],
)
def test_population_averages_integrate_intercepts_and_slopes(trial, response, family, mean):
    fit, rows = fitted(f"{response} ~ x + treat + (x | g)", trial, family), trial[:6]
    draws, options = fit.posterior_, {"table": rows, "of": 2 if family == "ordinal" else None}
    a, b, rho = (draws[n] for n in ("sd(Intercept|g)", "sd(x|g)", "cor(Intercept,x|g)"))
    points, weights = np.polynomial.hermite_e.hermegauss(80)

    def average(x, treat):
        x = x.to_numpy()[:, None]
        eta = draws["Intercept"] + x * draws["x"] + np.reshape(treat, (-1, 1)) * draws["treat"]
        sd = np.sqrt(a**2 + 2 * rho * a * b * x + (b * x) ** 2)
        each = sum(w * mean(eta + sd * z, draws) for z, w in zip(points, weights, strict=True))
        return each.mean(axis=0) / weights.sum()

    found = fit.effects(**options)
    assert_summarises(found.loc["treat: 1 vs 0"], average(rows.x, 1) - average(rows.x, 0), 2e-3)
    slope = (average(rows.x + 1e-5, rows.treat) - average(rows.x - 1e-5, rows.treat)) / 2e-5
    assert_summarises(found.loc["x, per unit"], slope, 2e-3)


def test_ratios_are_the_exponentiated_coefficients_where_they_should_be(trial):
    fit = fitted("n ~ x + treat + (1 | g)", trial, "poisson")
    ratios = fit.effects(scale="ratio", mass=0.95)
    expected = fit.summary(exp=True, mass=0.95).loc[["x", "treat"]]
    assert list(expected) == ["mean", "sd", "q025", "q50", "q975"]
    np.testing.assert_allclose(ratios[list(expected)], expected, 1e-5)
    odds = fitted("hit ~ treat", trial)
    assert_summarises(odds.effects(scale="odds-ratio").iloc[0], np.exp(odds.posterior_["treat"]))
    with pytest.raises(pr.PriorlyError, match="odds need a probability"):
        fit.effects(scale="odds-ratio")


def test_subgroups_weights_and_mean_draws_agree(trial):
    fit = fitted("hit ~ x * sex + treat", trial)
    shares = np.arange(400) % 3
    found = fit.effects("treat", by="sex", weights=shares)
    changes = fit.mean_draws(trial.assign(treat=1)) - fit.mean_draws(trial.assign(treat=0))
    for sex in "FM":
        own = np.average(changes, axis=1, weights=shares * (trial.sex == sex))
        assert_summarises(found.loc["treat: 1 vs 0", sex], own)


def test_several_slopes_at_once_equal_each_alone(trial):
    fit = fitted("grade ~ poly(x, 2) * y + n + log(g + 1)", trial, "categorical")
    together = fit.effects(by="sex")
    alone = pd.concat([fit.effects(name, by="sex") for name in ("x", "y", "n", "g")])
    np.testing.assert_allclose(together[FIGURES], alone[FIGURES], atol=1e-7)
    assert together.index.names == ["effect", "sex", "class"]
    np.testing.assert_allclose(together["mean"].groupby(["effect", "sex"]).sum(), 0, atol=1e-9)


def test_a_columns_kind_comes_from_the_fit(trial, tmp_path):
    fitted("n ~ treat + g", trial, "poisson").save(tmp_path / "model")
    fit = pr.load(tmp_path / "model")
    for rows in (trial[trial.treat == 1], trial[trial.g < 2]):
        assert list(fit.effects(table=rows).index) == ["treat: 1 vs 0", "g, per unit"]


@pytest.mark.parametrize("term", ["x", "scale(x)", "I(1 + x)"])
def test_a_line_on_values_of_every_size_has_its_coefficient_as_slope(rng, term):
    x = np.exp(-np.arange(40.0))
    fit = fitted(f"y ~ {term}", {"x": x, "y": 2 * x + 0.01 * rng.normal(size=40)})
    assert fit.effects()["mean"].item() == pytest.approx(2, 0.02)


def test_an_empty_cell_is_named_and_gives_no_figure(trial):
    rows = trial.assign(arm=np.array([*"abc"])[trial.g % 3]).query("arm != 'c' or sex == 'F'")
    fit = fitted("n ~ arm * sex", rows, "negative-binomial")
    found = fit.effects()
    assert found["mean"].isna().tolist() == [False, True, True]
    assert "arm = c with sex = M" in repr(found)
    assert fit.effects("sex", by="arm")["mean"].isna().tolist() == [False, False, True]
    believed = fitted("n ~ arm * sex", rows, "poisson", {"coefficients": dist.Normal(0, 1)})
    assert believed.effects()["mean"].notna().all()


def test_aliased_slopes_give_no_figure(trial):
    found = fitted("y ~ x + double + treat", trial.assign(double=2 * trial.x)).effects()
    assert found["mean"].isna().tolist() == [True, True, False]


def test_a_prediction_needs_no_column_of_groups(trial):
    fit = fitted("hit ~ x + (1 | g)", trial)
    new = fit.predict_proba({"x": [0.5], "g": [-1]})
    np.testing.assert_allclose(fit.predict_proba({"x": [0.5]}), new)
    np.testing.assert_allclose(fit.mean_draws({"x": [0.5]}).mean(), new[0, 1], atol=0.01)
    with pytest.raises(pr.PriorlyError, match="did you mean 'G'"):
        fit.predict({"x": [0.5], "G": [1]})


def test_a_sample_of_many_rows_gives_their_average(rng):
    x, weights = rng.normal(size=20_000), rng.geometric(0.3, 20_000)
    table = pd.DataFrame(
        {"x": x, "w": weights + 300 * (x > 3), "hit": x > rng.logistic(size=x.size)}
    )
    fit = fitted("hit ~ x", table, weights="w")
    p = fit.predict_proba(table)[:, 1]
    expected = np.average(p * (1 - p), weights=table.w) * fit.posterior_["x"].mean()
    assert fit.effects()["mean"].item() == pytest.approx(expected, 0.01)


def test_leaving_a_group_out_equals_refitting_without_it(trial):
    rows = trial.iloc[:160]
    priors = fitted("y ~ x + (x | g)", rows).priors_
    found = fitted("y ~ x + (x | g)", rows, priors=priors).loo(by="g")
    for g in (0, 7):
        draws, own = (
            fitted("y ~ x + (x | g)", rows[rows.g != g], priors=priors).posterior_,
            rows[rows.g == g],
        )
        design, logs = np.column_stack([np.ones(len(own)), own.x]), []
        for s in range(0, len(draws["x"]), 2):
            sds, rho = (
                np.array([draws["sd(Intercept|g)"][s], draws["sd(x|g)"][s]]),
                draws["cor(Intercept,x|g)"][s],
            )
            covariance = design @ (np.outer(sds, sds) * [[1, rho], [rho, 1]]) @ design.T
            covariance += draws["sigma"][s] ** 2 * np.eye(len(own))
            mean = design @ [draws["Intercept"][s], draws["x"][s]]
            logs.append(stats.multivariate_normal.logpdf(own.y, mean, covariance))
        assert found.pointwise[g] == pytest.approx(
            special.logsumexp(logs) - np.log(len(logs)), abs=0.1
        )


def test_nested_groups_are_averaged_within_the_one_that_is_named(rng):
    fit = fitted("y ~ dose + (1 | block/variety)", split_plot(rng))
    draws, found = fit.posterior_, fit.curve("block", at=2)
    assert_summarises(
        found.iloc[0], draws["Intercept"] + 1.5 * draws["dose"] + draws["Intercept|block"][:, 2]
    )
    assert "each block, so for these groups alone, over the population of block:variety" in repr(
        found
    )


def test_a_ratio_for_a_logged_response_is_of_geometric_means(trial):
    fit = fitted("log(n + 1) ~ x + treat", trial)
    for (_, row), name in zip(fit.effects(scale="ratio").iterrows(), ("x", "treat"), strict=True):
        assert_summarises(row, np.exp(fit.posterior_[name]))


def test_few_groups_and_a_log_link_give_a_mean_inside_the_interval(trial):
    found = fitted("n ~ x + (1 | treat)", trial, "poisson").curve("x", at=0.0)
    assert found["q05"].item() < found["mean"].item() < found["q95"].item()
    assert "winsorised" in repr(found)


def test_a_predictor_without_a_slope_is_named(trial):
    assert "'x' has no slope" in repr(fitted("y ~ cut(x, 3) + treat", trial).effects())


def holds(row, truth):
    return row["q05"] < truth < row["q95"]


@pytest.mark.filterwarnings("ignore::priorly.errors.CheckWarning")
def test_intervals_cover_in_split_plots(rng):
    fits = (
        fitted("y ~ variety + dose + (1 | block:variety)", split_plot(rng, 1.0)) for _ in range(150)
    )
    assert 0.84 < np.mean([holds(fit.effects("variety").iloc[0], 1.0) for fit in fits]) < 0.96


@pytest.mark.filterwarnings("ignore::priorly.errors.CheckWarning")
def test_intervals_cover_in_cluster_trials(rng):
    cluster = np.arange(240) // 15
    points, weights = np.polynomial.hermite_e.hermegauss(40)
    truth = np.average(special.expit(0.8 + points) - special.expit(points), weights=weights)

    def covers():
        eta = 0.8 * (cluster % 2) + rng.normal(size=16)[cluster]
        table = {"cluster": cluster, "treat": cluster % 2, "hit": eta > rng.logistic(size=240)}
        return holds(fitted("hit ~ treat + (1 | cluster)", table).effects().iloc[0], truth)

    assert 0.83 < np.mean([covers() for _ in range(120)]) < 0.97


def test_pictures_show_each_subgroup_and_the_data(trial):
    fit = fitted("y ~ x * sex + (1 | g)", trial)
    (axes,) = fit.plot_curve("x", by="sex").axes
    assert [line.get_label() for line in axes.lines] == ["F", "M"]
    assert sum(len(own.get_offsets()) for own in axes.collections[::2]) == 400
    (line, _) = fit.plot_groups().axes[0].lines
    means = fit.posterior_["Intercept|g"].mean(axis=0)
    np.testing.assert_allclose(line.get_xdata(), np.sort(means)[::-1])
    assert len(fitted("grade ~ x", trial, "categorical").plot_residuals().axes) == 3
    labels = [axes.get_xlabel() for axes in fit.plot_residuals().axes]
    assert labels == ["normal quantile", "linear predictor", "x", "sex"]
