import formulaic
import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
from scipy.interpolate import CubicSpline

import priorly as pr
from priorly import distributions as dist


@pytest.fixture
def table(rng):
    columns = {name: rng.uniform(1, 3, 90) for name in ("y", "x", "z")}
    labels = {"f": list("abc"), "h": list("uv"), "g": list("pqrst")}
    return pd.DataFrame(columns | {name: rng.choice(levels, 90) for name, levels in labels.items()})


def names(formula, table):
    return list(pr.Regression(formula, random_state=0).fit(table).summary().index[:-1])


@pytest.mark.parametrize(
    "right",
    [
        "x + f", "0 + f", "f - 1 + h", "x * f", "f:h", "x:f", "f * h * x", "f / h", "f / x",
        "(x + z + f)**2", "f * h - f:h", "0 + x:f + h", "np.log(x) + I(z**2 - 1 / x)",
        "poly(x, 3) * h", "scale(x) + center(z)", "f + f:x + h:z",
    ],
)  # fmt: skip
def test_spans_the_same_space_as_formulaic(table, right):
    design = formulaic.model_matrix(right, table).to_numpy()
    fit = pr.Regression(f"y ~ {right}", inference="mle").fit(table)
    assert len(fit.summary()) - 1 == design.shape[1]
    np.testing.assert_allclose(fit.predict(table), design @ np.linalg.lstsq(design, table.y)[0])


def test_parameter_names(table):
    table = table.rename(columns={"z": "größe (cm)"}).assign(sigma=table.x**3, flag=table.x > 2)
    formula = "y ~ f + `größe (cm)` + sigma + flag + I(x ^ 2):h + C(g, ref='s')"
    assert names(formula, table) == [
        "Intercept", "f[b]", "f[c]", "größe (cm)", "`sigma`", "flag",
        *(f"C(g, ref='s')[{level}]" for level in "pqrt"), "I(x^2):h[u]", "I(x^2):h[v]",
    ]  # fmt: skip
    assert names("y ~ . - g - flag - sigma - f", table) == ["Intercept", "x", "größe (cm)", "h[v]"]
    assert names("y ~ (x | g) + (x || f/h)", table) == [
        "Intercept", "sd(Intercept|g)", "sd(x|g)", "cor(Intercept,x|g)",
        "sd(Intercept|f)", "sd(x|f)", "sd(Intercept|f:h)", "sd(x|f:h)",
    ]  # fmt: skip


@pytest.mark.parametrize(
    "basis", ["bs(x, df=6)", "ns(x, 4)", "poly(x, 2)", "scale(x) + I(scale(x)**2)"]
)
def test_bases_are_learned_once(table, basis):
    fit = pr.Regression(f"y ~ {basis}").fit(table)
    assert fit.predict({"x": [2.0]})[0] == pytest.approx(fit.predict({"x": [2.0, 100.0]})[0])


def test_splines_hold_the_curves_that_they_should(table):
    knots = np.quantile(table.x, [0, 1 / 3, 2 / 3, 1], method="inverted_cdf")
    natural = CubicSpline(knots, [0, 2, -1, 1], bc_type="natural")
    for basis, curve in [("ns(x, 3)", natural), ("bs(x, 5)", lambda x: x**3 - natural(x))]:
        fit = pr.Regression(f"y ~ {basis}", inference="mle").fit(table.assign(y=curve(table.x)))
        np.testing.assert_allclose(fit.predict({"x": [1.5, 2.5]}), curve(np.array([1.5, 2.5])))
        assert np.diff(fit.predict({"x": [5, 6, 7]}), 2) == pytest.approx(0, abs=1e-8)


def test_every_kind_of_table_gives_one_fit(table):
    expected = pr.Regression("y ~ x + f").fit(table).summary()
    shuffled = table.sample(frac=1, random_state=0)
    kinds = [polars.from_pandas(table), pyarrow.table(table), table.to_dict("list"), shuffled]
    for other in [
        *kinds,
        table.convert_dtypes(),
        table.astype(object),
        table.astype({"f": "category"}),
    ]:
        pd.testing.assert_frame_equal(pr.Regression("y ~ x + f").fit(other).summary(), expected)


def test_rows_with_gaps_are_left_out_and_counted(table):
    table.loc[[0, 1], "x"], table.loc[2, "f"], table.loc[3, "z"] = np.nan, None, np.nan
    fit = pr.Regression("y ~ x + f").fit(table)
    assert (fit.n_rows_, fit.n_missing_) == (87, 3)
    assert "3 more left out" in str(fit)
    pd.testing.assert_frame_equal(
        fit.summary(), pr.Regression("y ~ x + f").fit(table[3:]).summary()
    )


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ xx", {}, "unknown column 'xx'; did you mean 'x'"),
        ("y ~ x +", {}, "ends too soon"),
        ("y x", {}, "needs a response"),
        ("y ~ x $ z", {}, "cannot read the formula at '\\$ z'"),
        ("y ~ __import__(x)", {}, "unknown function"),
        ("y ~ x^2", {}, r"write a power as I\(x\^2\)"),
        ("y ~ x | g", {}, "in brackets"),
        ("y ~ log(f)", {}, "f must hold numbers"),
        ("y ~ log(x - 2)", {}, r"log\(x-2\) is not a finite number in row"),
        ("y ~ y + x", {}, "is the response"),
        ("y ~ 0", {}, "no intercept and no predictors"),
        ("y ~ (1|g) + (x|g)", {}, "twice"),
        ("y ~ x", {"family": "poisson"}, "poisson family, the response 'y' must be a whole number"),
        ("y ~ x", {"family": "bernoulli"}, "must be 0 or 1"),
        ("f ~ x", {"family": "bernoulli"}, "two classes, but the response 'f' has 3"),
        ("f ~ x", {"family": "gaussian"}, "needs numbers"),
        ("y ~ x", {"family": "binomial"}, "cbind"),
        ("y ~ x", {"family": "poison"}, "did you mean 'poisson'"),
        ("y ~ x", {"inference": "magic"}, "unknown inference"),
        ("y ~ x", {"priors": {"z": dist.Normal()}}, "unknown parameter in priors 'z'"),
        ("y ~ x", {"priors": {"sd": dist.HalfNormal()}}, "unknown parameter in priors 'sd'"),
        ("y ~ x", {"priors": {"sigma": dist.Uniform(-2, -1)}}, "sigma is positive"),
        ("y ~ x", {"priors": {"x": 3}}, "must be a continuous distribution"),
        ("y ~ x", {"priors": {"x": dist.Normal()}, "inference": "mle"}, "uses no priors"),
        ("y ~ (1|g)", {"forgetting": 0.9}, "needs the exact fit"),
    ],
)
def test_bad_input_gets_one_clear_line(table, formula, options, message):
    with pytest.raises(pr.PriorlyError, match=message) as caught:
        pr.Regression(formula, **options).fit(table)
    assert "\n" not in str(caught.value)


def test_infinities_and_new_levels_are_named(table):
    with pytest.raises(pr.PriorlyError, match="column 'x' is infinite in row 4"):
        pr.Regression("y ~ x").fit(table.assign(x=table.x.mask(table.index == 4, np.inf)))
    with pytest.raises(pr.PriorlyError, match="column 'f' has the level 'd'"):
        pr.Regression("y ~ f").fit(table).predict({"f": ["a", "d"]})
