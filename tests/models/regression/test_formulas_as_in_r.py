"""Formulas against the columns that R's `model.matrix` gives, which are written out here."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import BSpline, CubicSpline

import priorly as pr


@pytest.fixture
def table(rng):
    numbers = {name: rng.uniform(0, 10, 120) for name in ("y", "x", "z")}
    labels = {"f": list("abc"), "g": list("pqrstu"), "k": [1, 2, 3], "b": [False, True]}
    return pd.DataFrame(numbers | {name: rng.choice(own, 120) for name, own in labels.items()})


def columns(right, table):
    design = pr.Regression(f"y ~ {right}").fit(table).design_
    (own,), (rows,) = design.predictors, design.new_rows(table).designs
    found = pd.DataFrame(rows[0], columns=own.coefficients.columns)
    return found, own.coefficients.has_intercept


CASES = {
    "b": (True, lambda t: {"b": t.b}),
    "b * x": (True, lambda t: {"b": t.b, "x": t.x, "b:x": t.b * t.x}),
    "0 + b": (False, lambda t: {"b[False]": ~t.b, "b[True]": t.b}),
    "b / x": (True, lambda t: {"b": t.b, "b[False]:x": ~t.b * t.x, "b[True]:x": t.b * t.x}),
    "x:b": (True, lambda t: {"x:b[False]": ~t.b * t.x, "x:b[True]": t.b * t.x}),
    "x %in% b": (True, lambda t: {"x:b[False]": ~t.b * t.x, "x:b[True]": t.b * t.x}),
    "0 + I(x > 4)": (False, lambda t: {"I(x>4)[False]": t.x <= 4, "I(x>4)[True]": t.x > 4}),
    "0 + I(1 * b)": (False, lambda t: {"I(1*b)": t.b}),
    "z + (x - 1)": (False, lambda t: {"z": t.z, "x": t.x}),
    "z * (0 + x)": (False, lambda t: {"z": t.z, "x": t.x, "z:x": t.z * t.x}),
    "(x - 1) + 1": (True, lambda t: {"x": t.x}),
    "sin(2 * pi * x)": (True, lambda t: {"sin(2*pi*x)": np.sin(2 * np.pi * t.x)}),
    "ifelse(x > 5, log(x - 5), 0)": (
        True,
        lambda t: {"ifelse(x>5, log(x-5), 0)": np.log((t.x - 5).where(t.x > 5, 1))},
    ),
    "ifelse(b, 'on', 'off')": (True, lambda t: {"ifelse(b, 'on', 'off')[on]": t.b}),
    "I(f %in% c('a', 'c'))": (True, lambda t: {"I(f %in% c('a', 'c'))": t.f != "b"}),
    "I(!k %in% c(1, 9) & x > 2 | b)": (
        True,
        lambda t: {"I(!k %in% c(1, 9)&x>2|b)": (t.k != 1) & (t.x > 2) | t.b},
    ),
    "cut(k, c(-Inf, 1, 2, 10))": (
        True,
        lambda t: {
            "cut(k, c(-Inf, 1, 2, 10))[(1,2]]": t.k == 2,
            "cut(k, c(-Inf, 1, 2, 10))[(2,10]]": t.k == 3,
        },
    ),
    "cut(k, 2)": (True, lambda t: {"cut(k, 2)[(2,3]]": t.k == 3}),
    "cut(k, c(1, 2, 3), right=FALSE, include.lowest=TRUE)": (
        True,
        lambda t: {"cut(k, c(1, 2, 3), right=FALSE, include.lowest=TRUE)[[2,3]]": t.k > 1},
    ),
    "factor(k, c(3, 1, 2), c('c', 'a', 'b'))": (
        True,
        lambda t: {
            "factor(k, c(3, 1, 2), c('c', 'a', 'b'))[a]": t.k == 1,
            "factor(k, c(3, 1, 2), c('c', 'a', 'b'))[b]": t.k == 2,
        },
    ),
}


@pytest.mark.parametrize("right", CASES)
def test_columns_are_those_of_r(table, right):
    intercept, expected = CASES[right]
    found, has_intercept = columns(right, table)
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected(table)).astype(float))
    assert has_intercept == intercept


@pytest.mark.parametrize("right", [*CASES, "cut(x, 12)", "bs(x, knots=c(3, 6))", "ns(x, knots=5)"])
def test_what_is_learned_is_kept_saved_and_streamed(table, right, tmp_path):
    fit = pr.Regression(f"y ~ {right}").fit(table)
    fit.save(tmp_path / "fit.priorly")
    loaded = pr.load(tmp_path / "fit.priorly")
    np.testing.assert_allclose(loaded.predict(table[:1]), fit.predict(table)[:1])
    streamed = pr.Regression(f"y ~ {right}").fit(dd.from_pandas(table, npartitions=3))
    pd.testing.assert_frame_equal(streamed.summary(), fit.summary(), atol=1e-6)


@pytest.mark.parametrize("kind", ["boolean", object])
def test_a_yes_no_column_with_gaps_has_both_levels(table, kind):
    table["b"] = table.b.astype(kind).mask(table.index == 0)
    assert list(pr.Regression("y ~ 0 + b").fit(table).summary().index[:2]) == [
        "b[False]",
        "b[True]",
    ]


def test_an_offset_written_twice_counts_once(table):
    twice = pr.Regression("y ~ x + offset(z) + offset(z)", inference="mle").fit(table)
    line = np.polyval(np.polyfit(table.x, table.y - table.z, 1), table.x)
    np.testing.assert_allclose(twice.predict(table), line + table.z)


def test_an_uncorrelated_factor_has_an_sd_for_each_column(table):
    fit = pr.Regression("y ~ (1 | g) + (f || g)", random_state=0).fit(table)
    assert list(fit.summary().index[1:-1]) == ["sd(Intercept|g)", "sd(f[b]|g)", "sd(f[c]|g)"]


def test_a_dot_leaves_out_a_constant_factor_and_keeps_its_rows(table):
    plain = table[["y", "x", "f"]]
    more = plain.assign(site="north", note=np.where(table.f == "a", "checked", None))
    expected = pr.Regression("y ~ .").fit(plain).summary()
    pd.testing.assert_frame_equal(pr.Regression("y ~ .").fit(more).summary(), expected)
    parts = dd.from_pandas(more.drop(columns="note"), npartitions=2)
    pd.testing.assert_frame_equal(pr.Regression("y ~ .").fit(parts).summary(), expected)
    with pytest.raises(pr.PriorlyError, match="single level"):
        pr.Regression("y ~ . + site").fit(more)


def test_a_column_named_pi_hides_the_constant(table):
    assert columns("I(2 * pi)", table.assign(pi=table.x))[0].iloc[:, 0].equals(2 * table.x)


def test_splines_use_the_knots_given(table):
    knots = [0, 3, 6, 10]
    found, _ = columns("bs(x, knots=c(6, 3), Boundary.knots=c(0, 10))", table)
    basis = BSpline.design_matrix(table.x, np.pad(knots, 3, mode="edge"), 3).toarray()
    np.testing.assert_allclose(found, basis[:, 1:], atol=1e-12)
    curve = CubicSpline([table.x.min(), 3, 6, table.x.max()], [0, 2, -1, 1], bc_type="natural")
    found, _ = columns("ns(x, knots=c(3, 6))", table)
    np.testing.assert_allclose(found @ [2, -1, 1], curve(table.x), atol=1e-12)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("cut(k, c(1, 2, 3))", "has no interval for 1 in row"),
        ("cut(x)", "give the breaks"),
        ("cut(x, 3, labels=c('a', 'b'))", "needs 3 distinct labels"),
        ("factor(f, levels=c('a', 'b'))", "does not list 'c'"),
        ("factor(k, labels=c('a', 'b', 'c'))", "needs levels="),
        ("I(f %in% c('a', 'd'))", "unknown level of f 'd'"),
        ("f %in% c('a')", r"write a condition as I\("),
        ("ifelse(x > 5, log(x - 6), 0)", r"log\(x-6\) is not a finite number"),
        ("ifelse(b, x, 'none')", "two numbers, or two labels"),
        ("ifelse(b, 1)", "a condition and two values"),
        ("ns(x, knots=c(3, 30))", "the knots must lie between"),
        ("ns(x, df=3, knots=5)", "df or knots, not both"),
        ("bs(x, knots=z)", "must be a number"),
    ],
)
def test_bad_arguments_are_named(table, right, message):
    with pytest.raises(pr.PriorlyError, match=message):
        pr.Regression(f"y ~ {right}").fit(table)


@pytest.mark.parametrize(
    "condition", ['I(g == "aa")', 'I(g %in% c("aa"))', 'ifelse(g != "aa", 0, 1)']
)
def test_a_condition_on_a_label_ignores_the_other_rows(rng, condition):
    g = pd.Categorical(np.repeat(["AA", "Aa", "aa"], 20))
    rows = pd.DataFrame({"g": g, "y": 10 * (g == "aa") + rng.normal(0, 0.1, 60)})
    for given in (rows, dd.from_pandas(rows, npartitions=3)):
        fit = pr.Regression(f"y ~ {condition}").fit(given)
        alone = [fit.predict({"g": [level]})[0] for level in g.categories]
        np.testing.assert_allclose(alone, [0, 0, 10], atol=0.1)
    plain = pr.Regression(f"y ~ {condition}").fit(rows[20:].assign(g=["b"] * 20 + ["aa"] * 20))
    np.testing.assert_allclose(plain.predict({"g": ["AA", "aa"]}), 10, atol=0.1)


def test_a_missing_value_in_a_branch_that_is_not_chosen_loses_no_row(table):
    rows = table.assign(room=table.x.where(table.f != "a"))
    rows.loc[rows.index[rows.f == "b"][0], "room"] = np.nan
    filled = rows.assign(room=rows.room.mask(rows.f == "a", 0))
    fit = pr.Regression("y ~ ifelse(f == 'a', 0, room)").fit(rows)
    assert fit.n_missing_ == 1
    np.testing.assert_allclose(fit.summary(), pr.Regression("y ~ room").fit(filled).summary())
    both = pr.Regression("y ~ is.na(room) + ifelse(is.na(room), 0, room)").fit(rows)
    filled = rows.assign(gap=rows.room.isna(), room=rows.room.fillna(0))
    plain = pr.Regression("y ~ gap + room").fit(filled)
    np.testing.assert_allclose(both.predictions(rows)["mean"], plain.predict(filled), atol=0.02)
    assert len(both.curve("room")) == 25
    assert both.diagnostics().examined


def test_a_number_can_be_compared_with_labels(table):
    rows = table.assign(engine=pd.Categorical(np.where(table.f == "a", "4", "rotary")))
    assert columns("I(engine == 4)", rows)[0].iloc[:, 0].tolist() == (table.f == "a").tolist()
