import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import priorly as pr
from priorly import distributions as dist
from priorly.io.streaming.dask_data import as_partitions
from priorly.models.population import Population
from priorly.models.regression.fit.equivalent_rows import Cells
from priorly.models.regression.formula.reading import read_first_table


def assert_same(streamed, whole, tolerance=1e-9):
    ours, theirs = streamed.summary(), whole.summary()
    assert list(ours.index) == list(theirs.index)
    scale = (theirs["mean"].abs() + theirs["sd"]).to_numpy()[:, None]
    np.testing.assert_allclose(ours[list(theirs)] / scale, theirs / scale, 0, tolerance)


def assert_close(streamed, whole):
    ours, theirs = streamed.summary(), whole.summary()
    assert streamed.diagnostics().ok
    assert list(ours.index) == list(theirs.index)
    assert ((ours["mean"] - theirs["mean"]).abs() < 0.2 * theirs["sd"]).all()
    np.testing.assert_allclose(ours["sd"], theirs["sd"], 0.15)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + z",
        "y ~ x * f + log(z)",
        "y ~ scale(x) + poly(z, 3) + C(f, ref='c') + C(g)",
        "y ~ bs(x, df=6) + ns(scale(z), df=3) + I(f == 'a') + offset(z / 10)",
        "scale(y) ~ 0 + f + center(x)",
    ],
)
@pytest.mark.parametrize("weights", [None, "w"])
def test_an_exact_fit_equals_the_fit_in_memory(table, cut, formula, weights):
    streamed = pr.Regression(formula).fit(cut(table), weights)
    whole = pr.Regression(formula).fit(table, weights)
    assert_same(streamed, whole)
    assert streamed.evidence().log_value == pytest.approx(whole.evidence().log_value, rel=1e-10)
    assert (streamed.n_rows_, streamed.n_missing_) == (whole.n_rows_, whole.n_missing_)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 300), max_size=20))
def test_the_partitioning_changes_nothing(table, cut, cuts):
    rows = table.iloc[::20]
    streamed = pr.Regression("y ~ x + z + f").fit(cut(rows, cuts))
    assert_same(streamed, pr.Regression("y ~ x + z + f").fit(rows))
    assert streamed.data_digest_ == pr.Regression("y ~ z").fit(cut(rows, [])).data_digest_


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.floats(-1e300, 1e300) | st.sampled_from([0.0, -0.0, 1.0]), min_size=1))
def test_streamed_quantiles_are_numpys(values):
    x = np.array(values)
    weights, levels = 1.0 + np.arange(x.size) % 3, np.array([0, 0.1, 0.5, 2 / 3, 1])
    found = Population(as_partitions(da.from_array(x, 4), weights)).quantiles(levels)
    assert (found == np.quantile(x, levels, weights=weights, method="inverted_cdf")).all()


def test_equivalent_rows_have_every_cross_product_of_the_real_ones(table):
    reader, observed = read_first_table(
        "grouped ~ x + z + (z + x | g) + (z | h)", "auto", table, "w"
    )
    real, structure = reader.data(observed), reader.model()[0]
    halves = (Cells.of(structure, real.take(slice(at, None, 2))) for at in (0, 1))
    few = (next(halves) + next(halves)).rows(structure)

    def products(data):
        groups = [
            (g.codes == np.arange(40)) * column[:, None]
            for g in data.rows.designs[0].terms
            for column in g.values.T
        ]
        full = np.column_stack([*groups, data.rows.columns, data.response])
        return full.T @ (full * data.weights[:, None])

    expected = products(real)
    sizes = np.sqrt(expected.diagonal()) + 1
    assert few.response.size < real.response.size / 2
    np.testing.assert_allclose((products(few) - expected) / np.outer(sizes, sizes), 0, atol=1e-11)


@pytest.mark.parametrize("formula", ["grouped ~ x + z + (z | g) + (1 | h)", "y ~ x + (1 | f/h)"])
def test_gaussian_groups(table, cut, formula):
    def fits(**options):
        return (
            pr.Regression(formula, random_state=0, **options).fit(t) for t in (cut(table), table)
        )

    streamed, whole = fits()
    assert_close(streamed, whole)
    assert streamed.posterior_.labels == whole.posterior_.labels
    assert streamed.evidence().log_value == pytest.approx(whole.evidence().log_value, abs=0.3)
    with pytest.raises(pr.PriorlyError, match="streamed"):
        streamed.loo()


def test_a_gaussian_model_with_other_priors_is_sampled_from_its_statistics(table, cut):
    model = pr.Regression("y ~ x + z", priors={"z": dist.Laplace(0, 0.01)}, random_state=0)
    assert_close(model._unfitted().fit(cut(table)), model.fit(table))


@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("hit", "auto"),
        ("I(y > 0)", "auto"),
        ("cbind(count, 3)", "auto"),
        ("count", "poisson"),
        ("count", "negative-binomial"),
        ("positive", "gamma"),
        ("heavy", "student-t"),
        ("share", "beta"),
        ("grade", "ordinal"),
        ("grade", "categorical"),
    ],
)
def test_every_family_agrees_with_its_fit_in_memory(table, cut, response, family):
    model = pr.Regression(f"{response} ~ x + z + f", family, random_state=0)
    streamed = model._unfitted().fit(cut(table))
    assert_close(streamed, model.fit(table))
    assert "importance sampling" in streamed.diagnostics().method
    for name, prior in model.priors_.items():
        assert streamed.priors_[name].std() == pytest.approx(prior.std(), rel=1e-9)


def test_point_estimates_are_scikit_learns(table, cut):
    from sklearn.linear_model import LogisticRegression

    rows = table.dropna().assign(x=table.x - 1000)
    lazy = cut(rows)
    ours = pr.LogisticRegression(inference="mle").fit(lazy[["x", "z"]], lazy["hit"])
    theirs = LogisticRegression(C=np.inf, tol=1e-12).fit(rows[["x", "z"]], rows["hit"])
    np.testing.assert_allclose(ours.coef_, theirs.coef_, 1e-6)
    assert list(ours.classes_) == ["no", "yes"]


def test_many_rows_need_few_weighed_draws_and_can_be_updated():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200_000, 3))
    y = (X @ [1.0, -0.5, 0.0] + rng.logistic(size=len(X)) > 0).astype(int)
    streamed = pr.LogisticRegression(random_state=0).fit(da.from_array(X, (50_000, 2)), y)
    assert streamed.diagnostics().method == "Laplace, checked by importance sampling"
    assert_close(streamed, pr.LogisticRegression(random_state=0).fit(X, y))
    before = streamed.summary()["sd"]
    np.testing.assert_allclose(streamed.partial_fit(X, y).summary()["sd"], before / 2**0.5, 0.1)


def test_a_posterior_far_from_gaussian_fails_its_check(cut):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(40, 25))).add_prefix("x").assign(y=[0, 1] * 20)
    with pytest.warns(pr.CheckWarning, match="in memory"):
        assert not pr.Regression("y ~ .", random_state=0).fit(cut(rows, [10])).diagnostics().ok


def test_a_capped_climb_is_no_success(table, cut):
    with pytest.warns(pr.CheckWarning, match="max_iter"):
        pr.Regression("count ~ x + z + f", "poisson", max_iter=1).fit(cut(table))


def test_auto_looks_at_every_partition(cut):
    rows = pd.DataFrame({"y": [0, 1, 0, 1, 1, 0, 0.5, 1], "x": range(8)})
    assert pr.Regression("y ~ x").fit(cut(rows, [4])).family_ == "gaussian"


def test_declared_categories_keep_their_order(table, cut):
    rows = table.assign(f=pd.Categorical(table.f, ["d", "unused", "a", "c", "b"]))
    assert_same(*(pr.Regression("y ~ f").fit(t) for t in (cut(rows), rows)))


def test_predictions_stay_lazy_and_go_to_parquet(table, cut, tmp_path):
    fit = pr.Regression("hit ~ x + z + f", random_state=0).fit(table)
    complete = table.dropna()
    broken = cut(complete).map_partitions(lambda _: 1 / 0, meta=complete[:0])
    assert isinstance(fit.predict(broken), dd.Series)
    np.testing.assert_array_equal(fit.predict(cut(complete)).compute(), fit.predict(complete))
    np.testing.assert_allclose(fit.predict_proba(cut(complete)), fit.predict_proba(complete))
    fit.predictions(cut(table)).to_parquet(tmp_path / "out")
    written, expected = pd.read_parquet(tmp_path / "out"), fit.predictions(table)
    np.testing.assert_allclose(written["p(yes)"], expected["p(yes)"])
    assert (written["problem"] != "").sum() == 50


def test_arrays_give_lazy_arrays():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(500, 3)), rng.integers(0, 3, 500) * (np.arange(500) > 120)
    y, lazy = X @ [1, 2, 3] + rng.normal(size=500), da.from_array(X, ((0, 100, 400), (2, 1)))
    streamed = pr.LinearRegression().fit(lazy, da.from_array(y, 77), weights)
    assert_same(streamed, pr.LinearRegression().fit(X, y, weights))
    found = streamed.predict(lazy)
    assert isinstance(found, da.Array)
    np.testing.assert_allclose(found.compute(), streamed.predict(X))


def test_two_shards_merge_into_the_fit_on_both(table):
    shards = table.iloc[::2], table.iloc[1::2]
    for priors in (None, {"x": dist.Normal(0, 0.01)}):
        a, b = (pr.Regression("y ~ x + z + f", priors=priors).fit(shard) for shard in shards)
        both = a.merge(b)
        assert_same(both, pr.Regression("y ~ x + z + f", priors=priors).fit(table))
        assert (both.n_rows_, a.n_rows_) == (5950, 3000 - a.n_missing_)


@pytest.mark.parametrize(
    ("one", "other", "cause"),
    [
        ({"formula": "y ~ x"}, {"formula": "y ~ z"}, "differ in formula"),
        ({"formula": "y ~ x"}, {"formula": "y ~ x", "priors": {"x": dist.Normal(0, 1)}}, "priors"),
        ({"formula": "y ~ scale(x)"}, None, "own shard"),
        ({"formula": "y ~ f"}, None, "different levels"),
        ({"formula": "hit ~ x"}, None, "only exact fits"),
    ],
)
def test_unlike_fits_do_not_merge(table, one, other, cause):
    a, b = pr.Regression(**one).fit(table[:3500]), pr.Regression(**other or one).fit(table[3500:])
    with pytest.raises(pr.PriorlyError, match=cause):
        a.merge(b)


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("hit ~ x + (1 | g)", {}, "bernoulli regression with groups needs the data in memory"),
        ("hit ~ x", {"inference": "nuts"}, "needs the data in memory"),
        ("y ~ x", {"forgetting": 0.9}, "needs the data in memory"),
        ("y ~ xx", {}, "did you mean 'x'"),
        ("y ~ I(f == 'e')", {}, "unknown level of f 'e'"),
        ("y ~ C(f, ref='e')", {}, "unknown level of f 'e'"),
        ("y ~ log(x - 994)", {}, r"partition \d, row \d+ of it: log\(x-994\) is not a finite"),
        ("y ~ x", {"family": "poisson"}, "partition 1, row 0 of it: for the poisson family"),
    ],
)
def test_what_cannot_be_streamed_says_why(table, cut, formula, options, cause):
    with pytest.raises(pr.PriorlyError, match=cause):
        pr.Regression(formula, **options).fit(cut(table))


def test_no_rows_at_all(table, cut):
    for formula in ("y ~ x", "y ~ scale(x)"):
        with pytest.raises(pr.PriorlyError, match="no rows are left"):
            pr.Regression(formula).fit(cut(table.assign(x=np.nan)))


@pytest.mark.parametrize("width", [1, 2, 6, 19])
def test_the_kernel_for_long_columns_gives_numpys_products(width):
    from priorly.distributions.scatter import Scatter

    rows = np.random.default_rng(0).normal(1e6, 1, (width + 1, 600_011 // width + 50_000)).T
    rows[:, 0] = 0.1 if width > 2 else rows[:, 0]
    found, centred = Scatter.of(rows[:, :-1], rows[:, -1]), rows - rows.mean(axis=0)
    np.testing.assert_allclose(found.root.T @ found.root, centred.T @ centred, 1e-9, 1e-6)
    assert (found.sd[0] == 0) == (width > 2)
