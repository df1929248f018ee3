"""A label that a fit has not seen spoils at most its own row of `predictions`."""

import numpy as np
import pandas as pd
import pytest

import priorly as pr

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"f": [*"abc"] * 40, "x": RNG.normal(size=120), "side": [*"lr"] * 60})
FITS = {
    "regression": lambda: pr.Regression("x ~ f + (f | side)", random_state=0).fit(TABLE),
    "sparse": lambda: pr.SparseRegression(formula="x ~ f + side").fit(TABLE),
    "naive": lambda: pr.NaiveBayes().fit(TABLE[["f", "x"]], TABLE.side),
    "mixture": lambda: pr.Mixture(2, random_state=0).fit(TABLE),
    "markov": lambda: pr.HiddenMarkovModel(2, random_state=0).fit(TABLE),
    "network": lambda: pr.BayesianNetwork().fit(TABLE[["f", "side"]]),
}


@pytest.mark.parametrize("name", FITS)
def test_the_other_rows_are_predicted(name):
    found = FITS[name]().predictions(TABLE[:3].assign(f=["a", "new", "c"]))
    assert found.iloc[[0, 2]].notna().all(axis=None)
    assert found["problem"][1] == "" or "'new'" in found["problem"][1]
