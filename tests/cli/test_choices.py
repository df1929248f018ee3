"""`priorly ab` and `priorly compare`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from priorly.cli.main import main

PENGUINS = Path(__file__).parents[2] / "examples" / "data" / "penguins.csv"


@pytest.fixture
def run(capsys):
    def run(*arguments, status=0):
        assert main([*map(str, arguments), "--json", "--seed", "0"]) == status
        out, errors = capsys.readouterr()
        return errors if status == 2 else json.loads(out)

    return run


@pytest.fixture
def table(tmp_path):
    def write(arm, y, **others):
        pd.DataFrame({"arm": arm, "y": y, **others}).to_csv(tmp_path / "t.csv", index=False)
        return "ab", tmp_path / "t.csv", "--variant", "arm", "--outcome", "y"

    return write


def test_rates_match_quadrature_from_counts_rows_or_totals(run, table, tmp_path):
    found = run("ab", "A=12/100", "B=20/100", "--plot", tmp_path / "ab.png")["variants"]
    a, b = stats.beta(13, 89), stats.beta(21, 81)
    better = integrate.quad(lambda x: b.pdf(x) * a.cdf(x), 0, 1)[0]
    shortfall = integrate.quad(lambda x: a.cdf(x) * b.sf(x), 0, 1)[0]
    assert found["B"]["probability_best"] == pytest.approx(better, abs=0.003)
    assert found["A"]["expected_loss"] == pytest.approx(shortfall, 0.01)
    below = integrate.quad(lambda x: a.pdf(x) * b.cdf(x * (1 + found["B"]["lift_low"])), 0, 1)[0]
    assert below == pytest.approx(0.05, abs=0.003)
    assert (tmp_path / "ab.png").stat().st_size > 5000
    rows = table(
        np.repeat(["A", "B"], 100), np.repeat(["Yes", "no", "yes", "no"], [12, 88, 20, 80])
    )
    assert run(*rows)["variants"] == found
    assert (
        run(*table(["B", "A", "A"], [20, 5, 7], n=[100, 40, 60]), "--size", "n")["variants"]
        == found
    )


def test_revenue_and_spread_out_counts_get_their_true_uncertainty(run, table, rng):
    arm = np.repeat(["new", "control"], 4000)
    revenue = (rng.random(8000) < 0.3) * rng.gamma(3, 10, 8000)
    for kind, y in [
        ("revenue", revenue),
        ("count", rng.negative_binomial(1, 0.2, 8000)),
        ("count", rng.poisson(2, 8000)),
    ]:
        found = run(*table(arm, y))
        new = found["variants"]["new"]
        assert (found["kind"], found["control"]) == (kind, "control")
        assert new["mean"] == pytest.approx(y[:4000].mean(), 0.01)
        assert new["high"] - new["low"] == pytest.approx(3.29 * stats.sem(y[:4000]), 0.05)


def test_one_huge_order_fails_the_check(run, table):
    found = run(*table(["a", "b"] * 30, [9000.5, *np.linspace(1, 9, 59)]), status=3)
    assert "skewed" in found["diagnostics"]["advice"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ab", "A=12/10", "B=1/10"], "12 hits in 10"),
        (["ab", "A=1/10"], "2 to 100"),
        (["ab", "A=1/10", "B=ten"], "cannot read"),
        (["ab", "1/10", "2/10", "--control", "C"], "unknown control"),
        (["ab", PENGUINS], "--variant"),
        (["compare", PENGUINS, "year ~ 1"], "two or more"),
        (["compare", PENGUINS, "body_mass_g ~ 1", "bill_depth_mm ~ 1"], "different responses"),
    ],
)
def test_bad_input_gets_one_line(run, arguments, message):
    assert message in run(*arguments, status=2)


def test_compare_fits_every_model_to_the_rows_that_all_can_use(run, tmp_path):
    formulas = ["body_mass_g ~ flipper_length_mm", "body_mass_g ~ flipper_length_mm + sex"]
    found = run("compare", PENGUINS, *formulas, "--plot", tmp_path / "models.png")
    assert (found["rows"], found["missing"], found["best"]) == (333, 11, formulas[1])
    assert found["models"][formulas[0]]["loo_difference"] < -20
