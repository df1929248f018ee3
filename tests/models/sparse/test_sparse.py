import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import priorly as pr
from priorly.cli.main import main
from priorly.models.sparse_regression.products import moments, times

Sparse = pr.SparseRegression
PRIORS = ["spike-and-slab", "ard", "horseshoe"]


def linked(rng, rows, columns, link=0.9):
    X = rng.normal(size=(rows, columns))
    for at in range(1, columns):
        X[:, at] = link * X[:, at - 1] + np.sqrt(1 - link**2) * X[:, at]
    return X


@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from("CF"), st.integers(0, 99))
def test_products_match_numpy(rows, columns, order, seed):
    rng = np.random.default_rng(seed)
    X = np.array(1e6 + rng.normal(size=(rows, columns)), order=order)
    values, weights = rng.normal(size=columns) * (rng.random(columns) < seed / 99), rng.random(rows)
    np.testing.assert_allclose(times(X, values), X @ values, atol=1e-6)
    centres, squares = moments(X, weights)
    np.testing.assert_allclose(centres, np.average(X, 0, weights))
    np.testing.assert_allclose(squares, weights @ (X - centres) ** 2, 1e-6, 1e-9)


def test_one_effect_is_located_as_by_enumeration(rng):
    X = linked(rng, 300, 6, 0.99)
    y = 0.4 * X[:, 2] + rng.normal(size=300)
    fit = Sparse(random_state=0).fit(X, y)
    Z, centred = stats.zscore(X), y - y.mean()
    noise, slab = fit.summary().loc["sigma", "q50"] ** 2, (Z[:, 2] @ centred / 300) ** 2
    laws = (stats.multivariate_normal(cov=noise * np.eye(300) + slab * np.outer(z, z)) for z in Z.T)
    expected = special.softmax([law.logpdf(centred) for law in laws])
    np.testing.assert_allclose(fit.inclusion_probabilities_, expected, atol=0.08)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("prior", PRIORS)
def test_few_effects_are_found_among_more_columns_than_rows(rng, prior, binary):
    rows, columns = (
        (300, 20) if binary and prior == "horseshoe" else (300, 400) if binary else (50, 70)
    )
    X = rng.normal(size=(rows, columns))
    eta = 2 * X[:, 3] - 2 * X[:, 17]
    y = eta + rng.logistic(size=rows) > 0 if binary else eta + 0.5 * rng.normal(size=rows)
    fit = Sparse(prior, random_state=0).fit(X, y)
    assert sorted(fit.credible_sets_) == [[3], [17]]
    np.testing.assert_allclose(fit.coef_[[3, 17]], [2, -2], atol=0.6 if binary else 0.25)
    assert np.delete(fit.inclusion_probabilities_, [3, 17]).mean() < 0.03


def test_the_horseshoe_matches_sampling_from_its_prior(rng):
    X = stats.zscore(rng.normal(size=(12, 3)))
    y = stats.zscore(X[:, 0] + rng.normal(size=12))
    taus = np.abs(rng.standard_cauchy((10**6, 1))) / 3
    draws = taus * rng.standard_cauchy((10**6, 3)) * rng.normal(size=(10**6, 3))
    weights = (12 - 2 * draws @ (X.T @ y) + np.vecdot(draws @ (X.T @ X), draws)) ** -5.5
    mean = np.average(draws, 0, weights)
    sd = np.sqrt(np.average((draws - mean) ** 2, 0, weights))
    summary = Sparse("horseshoe", random_state=0).fit(X, y).summary().iloc[1:4]
    np.testing.assert_array_less(np.abs(summary["mean"] - mean), 0.15 * sd)
    np.testing.assert_allclose(summary["sd"], sd, 0.1)


def test_credible_sets_hold_an_effect_as_often_as_they_say(rng):
    X, held = linked(rng, 300, 150, 0.97), []
    for _ in range(150):
        causal = rng.choice(150, 2, replace=False)
        fit = Sparse().fit(X, X[:, causal] @ rng.normal(0, 0.4, 2) + rng.normal(size=300))
        held += [bool(set(members) & set(causal)) for members in fit.credible_sets_]
    assert len(held) > 120
    assert np.mean(held) > 0.91


def test_the_number_of_effects_is_learned(rng):
    X, noise = rng.normal(size=(400, 200)), rng.normal(size=400)
    assert Sparse().fit(X, noise).credible_sets_ == []
    y = X[:, :25].sum(axis=1) + noise
    assert sorted(Sparse().fit(X, y).credible_sets_) == [[at] for at in range(25)]
    with pytest.warns(pr.CheckWarning, match="max_effects"):
        Sparse(max_effects=5).fit(X, y)


@pytest.mark.parametrize("prior", PRIORS[:2])
def test_identical_columns_share_one_set(rng, prior):
    X = rng.normal(size=(200, 20))
    X[:, 1] = X[:, 0]
    fit = Sparse(prior).fit(X, X[:, 0] + rng.normal(size=200))
    assert [sorted(members) for members in fit.credible_sets_] == [[0, 1]]
    np.testing.assert_allclose(fit.inclusion_probabilities_[:2], 0.5, atol=0.04)


def test_covariates_stay_in_and_match_least_squares(rng):
    X = pd.DataFrame(linked(rng, 400, 10, 0.6) + 50, columns=list("abcdefghij"))
    y = X.c + 0.02 * X.b + rng.normal(size=400)
    summary = Sparse(keep=["b", "d"], random_state=0).fit(X, y).summary()
    design = np.column_stack([np.ones(400), X[["b", "c", "d"]]])
    estimates, squares, *_ = np.linalg.lstsq(design, y)
    errors = np.sqrt(np.linalg.inv(design.T @ design).diagonal() * squares / 396)
    np.testing.assert_array_less(
        abs(summary["mean"].loc[[*"bcd"]] - estimates[1:]), 0.3 * errors[1:]
    )
    np.testing.assert_allclose(summary["sd"].loc[[*"bcd"]], errors[1:], 0.1)
    assert (summary.inclusion.loc[["b", "d"]] == 1).all()


def test_statistics_give_the_answer_of_the_rows(rng):
    X = linked(rng, 500, 40) * rng.uniform(1, 9, 40)
    y = 0.3 * X[:, 5] / X[:, 5].std() + rng.normal(size=500)
    X, y = X - X.mean(axis=0), y - y.mean()
    rows = Sparse(random_state=0).fit(X, y)
    sums = Sparse(random_state=0).fit_statistics(X.T @ X, X.T @ y, y @ y, 500)
    np.testing.assert_allclose(sums.coef_, rows.coef_, atol=1e-8)
    z = [(line := stats.linregress(x, y)).slope / line.stderr for x in X.T]
    scores = Sparse(random_state=0).fit_scores(z, np.corrcoef(X.T).round(4), 500)
    np.testing.assert_allclose(scores.coef_, rows.coef_ * X.std(axis=0) / y.std(), atol=0.01)
    assert 5 in scores.credible_sets_[0]


@pytest.mark.parametrize(
    ("z", "matrix", "n", "message"),
    [
        ([8, -8], [[1, 1], [1, 1]], 10**7, "contradicts"),
        ([20, 20], np.eye(2), 100, "would explain"),
        ([1, 1], [[1, 1.5], [1.5, 1]], 100, "semidefinite"),
        ([1, 1], [[1, 0.5], [0, 1]], 100, "symmetric"),
        ([1, 1, 1], np.eye(2), 100, "shape"),
    ],
)
def test_inconsistent_statistics_are_refused(z, matrix, n, message):
    with pytest.raises(pr.PriorlyError, match=message):
        Sparse().fit_scores(z, matrix, n)


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("fault", ["one row", "constant columns", "constant response"])
def test_degenerate_data_give_finite_answers(rng, prior, fault):
    X, y = rng.normal(size=(20, 3)), rng.normal(size=20)
    X, y = {"one row": (X[:1], y[:1]), "constant columns": (0 * X + 0.1, y)}.get(
        fault, (X, 0 * y + 3)
    )
    fit = Sparse(prior, random_state=0).fit(X, y)
    assert np.isfinite(fit.summary().to_numpy()).all()
    assert np.isfinite(fit.predictive(X).interval(0.9)).all()


def test_a_wide_matrix_is_not_copied(rng):
    X = rng.normal(size=(2000, 3000))
    y = X[:, 7] + rng.normal(size=2000)
    Sparse().fit(X[:50].copy(), y[:50])
    tracemalloc.start()
    fit = Sparse(keep=[0]).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.credible_sets_ == [[7]]
    assert peak < 0.2 * X.nbytes


def test_the_commands_fit_save_predict_and_suggest(rng, tmp_path, capsys):
    table = pd.DataFrame(rng.normal(size=(300, 12))).add_prefix("g")
    table["site"] = rng.choice(["north", "south"], 300)
    table["ill"] = np.where(2 * table.g4 + rng.logistic(size=300) > 0, "sick", "fit")
    data, model = str(tmp_path / "data.csv"), str(tmp_path / "model.priorly")
    table.to_csv(data, index=False)
    assert (
        main(["fit", data, "ill ~ .", "--sparse", "--keep", "site", "--json", "--save", model]) == 0
    )
    printed = json.loads(capsys.readouterr().out)
    assert printed["credible_sets"] == [["g4"]]
    assert printed["summary"]["site[south]"]["inclusion"] == 1
    assert main(["predict", model, data]) == 0
    assert "p(sick)" in capsys.readouterr().out
    assert main(["suggest", model, data, "--n", "3", "--json"]) == 0
    rows = [row["row"] - 1 for row in json.loads(capsys.readouterr().out)["suggestions"]]
    assert rows == pr.suggest(pr.load(model), table, 3).tolist()
    assert main(["fit", data, "ill ~ g0 + (1 | site)", "--sparse"]) == 2
