import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import priorly as pr

ROWS = 3000
NAMES = [f"x{at}" for at in range(40)]
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, 41)), columns=["y", *NAMES])
TABLE["id"] = [f"row {at}" for at in range(ROWS)]


@pytest.mark.parametrize(
    ("right", "message"),
    [
        (" + ".join(["x1"] * 50_000), "longer than 200,000 characters"),
        ("(" * 5000 + "x1" + ")" * 5000, "nested more than 30"),
        ("log(" * 31 + "x1" + ")" * 31, "nested more than 30"),
        ("-" * 5000 + "x1", "nested more than 30"),
        ("*".join(NAMES), "more than 10,000 terms"),
        (f"({'+'.join(NAMES)})^30", "more than 10,000 terms"),
        ("id:C(x1)", "more than 20,000 columns"),
        ("poly(x1, 1000000000)", "up to 1,000"),
        ("__import__('os')", "unknown function"),
        ("x1.__class__", "unknown column"),
    ],
    ids=lambda text: text[:20],
)
def test_a_formula_past_a_limit_is_refused_before_memory_is_taken(right, message):
    tracemalloc.start()
    try:
        with pytest.raises(pr.PriorlyError, match=message):
            pr.Regression(f"y ~ {right}").fit(TABLE)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_formulas_just_inside_the_limits_work():
    for right in ("(" * 29 + "x1" + ")" * 29, "+".join(["x1"] * 5000)):
        assert list(pr.Regression(f"y ~ {right}").fit(TABLE).summary().index)[1] == "x1"


PIECES = [*"+-*/:^()~,.=<1`'", "x1", "x2", "log(", "C(", "I(", "poly(", "offset(", " ", "2"]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_any_text_is_a_fit_or_a_clear_error(right):
    try:
        verdict = pr.Regression(f"y ~ {right}").fit(TABLE.iloc[:30, :4]).diagnostics()
        outcome = " ".join([verdict.computation, *verdict.concerns])
    except pr.PriorlyError as error:
        outcome = str(error)
    assert outcome
    assert "\n" not in outcome
