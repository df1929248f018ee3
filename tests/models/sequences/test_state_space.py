import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import block_diag
from scipy.stats import halfnorm, multivariate_normal

import priorly as pr
from priorly.cli.main import main
from priorly.models.state_space.calendar import Calendar
from priorly.models.state_space.components import Components


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_smoother_equals_a_dense_solve(seed):
    rng, n = np.random.default_rng(seed), 7
    T, Z, root = 0.6 * rng.normal(size=(3, 3)), rng.normal(size=(n, 2, 3)), rng.normal(size=(3, 2))
    noise, mean, y = rng.random(2) + 0.1, rng.normal(size=3), rng.normal(size=(n, 2))
    y[2], y[4, 0] = np.nan, np.nan
    found = pr.StateSpaceModel.system(T, Z, root @ root.T, noise, mean, np.eye(3)).smooth(y)
    spread, seen = np.linalg.inv(np.eye(3 * n) - np.kron(np.eye(n, k=-1), T)), ~np.isnan(y.ravel())
    centre = spread[:, :3] @ mean
    cov = spread @ block_diag(np.eye(3), *[root @ root.T] * (n - 1)) @ spread.T
    design, values = block_diag(*Z)[seen], y.ravel()[seen]
    total = design @ cov @ design.T + np.diag(np.tile(noise, n)[seen])
    gain = cov @ design.T @ np.linalg.inv(total)
    assert found.log_likelihood == pytest.approx(
        multivariate_normal(design @ centre, total).logpdf(values)
    )
    np.testing.assert_allclose(
        found.mean.ravel(), centre + gain @ (values - design @ centre), atol=1e-7
    )
    after = (cov - gain @ design @ cov).reshape(n, 3, n, 3)
    np.testing.assert_allclose(found.cov, np.einsum("titj->tij", after), atol=1e-7)


def test_posterior_and_evidence_equal_quadrature():
    rng = np.random.default_rng(0)
    y = rng.normal(size=40).cumsum() + rng.normal(size=40)
    fit = pr.StateSpaceModel(trend=False, random_state=0).fit(y)
    grid, steps = np.arange(0.04, 3.5, 0.08), np.minimum.outer(np.arange(40), np.arange(40))
    noise, level = (axis.ravel() for axis in np.meshgrid(grid, grid))
    covs = (
        9 * y.var() + np.multiply.outer(level**2, steps) + np.multiply.outer(noise**2, np.eye(40))
    )
    logs = np.linalg.slogdet(2 * np.pi * covs)[1] + np.linalg.inv(covs) @ (y - y.mean()) @ (
        y - y.mean()
    )
    prior = halfnorm(scale=np.sqrt(np.mean(np.diff(y) ** 2)))
    mass = np.exp(-logs / 2) * prior.pdf(noise) * prior.pdf(level) * 0.08**2
    assert fit.evidence().log_value == pytest.approx(np.log(mass.sum()), abs=0.08)
    np.testing.assert_allclose(fit.summary()["mean"], [noise, level] @ mass / mass.sum(), atol=0.04)


def test_autoregression_starts_stationary():
    parts = Components(False, False, [], 3, [], 1.0)
    T, _, shocks, _, _, cov = parts.system(np.array([0, 0.3, 1, -0.5, 0.4]), None)
    np.testing.assert_allclose(T @ cov @ T.T + shocks, cov, atol=1e-10)


def test_regressors_autoregression_and_new_steps():
    rng, y = np.random.default_rng(1), np.zeros(300)
    for t in range(1, 300):
        y[t] = 0.7 * y[t - 1] + rng.normal()
    X = pd.DataFrame({"price": 10 * rng.normal(size=300)})
    y += 0.3 * X.price.to_numpy() + 0.5 * rng.normal(size=300)
    fit = pr.StateSpaceModel(False, False, autoregression=1, random_state=0).fit(y[:200], X[:200])
    summary = fit.partial_fit(y[200:], X[200:]).summary()
    assert (
        abs(summary["mean"][["ar1", "price"]] - [0.7, 0.3]) < 3 * summary.sd[["ar1", "price"]]
    ).all()
    assert fit.forecast(1, X[:1] * 0 + 100).loc[300, "mean"] == pytest.approx(30, abs=4)
    with pytest.raises(pr.PriorlyError, match="price"):
        fit.forecast(1)


@pytest.mark.parametrize("spacing", ["MS", "ME", "QS", "YE", "W", "28D", "B", "D", "h", "15min"])
def test_spacing_is_found_through_gaps(spacing):
    times = pd.date_range("2019-12-30", periods=40, freq=spacing)
    assert list(Calendar.of(times[:30].delete([3, 4, 17])[::-1]).times(0, 40)) == list(times)


def test_the_command_finds_the_season_in_unsorted_rows(tmp_path, capsys):
    rng, t = np.random.default_rng(0), np.arange(84)
    truth = 100 + t + 20 * np.sin(2 * np.pi * t / 12)
    months = pd.date_range("2015-01", periods=84, freq="MS").strftime("%Y-%m")
    table = pd.DataFrame({"month": months, "sales": truth + rng.normal(size=84)})[:72].drop(5)
    table.sample(frac=1, random_state=0).to_csv(path := tmp_path / "sales.csv", index=False)
    assert main(["forecast", str(path), "--json", "--seed", "0"]) == 0
    found = pd.DataFrame(json.loads(capsys.readouterr().out)["forecast"]).T
    assert found.index[0] == "2021-01-01"
    np.testing.assert_allclose(found["mean"], truth[72:], atol=3)
    pd.concat([table, table[:1]]).to_csv(path, index=False)
    assert main(["forecast", str(path)]) == 2
    assert "repeated" in capsys.readouterr().err


def test_daily_readings_stay_daily_when_the_clocks_change():
    times = pd.date_range("2020-03-10 09:00", periods=40, tz="Europe/Paris")
    assert Calendar.of(times).places(times).tolist() == list(range(40))


def test_months_kept_as_day_numbers_are_refused():
    days = (pd.date_range("2019-01", periods=24, freq="MS") - pd.Timestamp("1899-12-30")).days
    with pytest.raises(pr.PriorlyError, match="format them as dates"):
        pr.StateSpaceModel().fit(pd.Series(np.arange(24.0), days))
