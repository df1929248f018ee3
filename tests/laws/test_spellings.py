"""Two ways to write one model, or one set of people, agree in every derived figure."""

import numpy as np
import pandas as pd
import pytest

import priorly as pr

RNG = np.random.default_rng(0)
CELLS = pd.MultiIndex.from_product(
    [range(4), [*"abc"], [0, 1], [1.0, 2.0, 5.0]], names=["block", "arm", "old", "dose"]
).to_frame(index=False)
CELLS["plot"], CELLS["n"] = np.arange(72) // 6, RNG.integers(2, 12, 72) * (1 + 4 * CELLS.old)
ETA = 0.3 * CELLS.dose - 1.5 * CELLS.old + 0.6 * RNG.normal(size=12)[CELLS["plot"]]
CELLS["hits"] = RNG.binomial(CELLS.n, 1 / (1 + np.exp(-ETA)))
COUNTED = pd.concat(
    [CELLS.assign(y=1, w=CELLS.hits), CELLS.assign(y=0, w=CELLS.n - CELLS.hits)], ignore_index=True
)
PEOPLE = COUNTED.loc[COUNTED.index.repeat(COUNTED.w)].reset_index(drop=True)
RIGHT = "arm + old + dose + (1 | plot)"
SPELLINGS = {
    "totals": (f"cbind(hits, n - hits) ~ {RIGHT}", CELLS, None),
    "weights": (f"y ~ {RIGHT}", COUNTED, "w"),
    "shuffled": (f"y ~ {RIGHT}", PEOPLE.sample(frac=1, random_state=0), None),
    "coded 1 and 2": (f"y ~ {RIGHT}", PEOPLE.assign(y=PEOPLE.y + 1), None),
    "crossed labels": ("y ~ arm + old + dose + (1 | block:arm)", PEOPLE, None),
    "another reference": ("y ~ C(arm, ref='c') + C(old) + dose + (1 | plot)", PEOPLE, None),
    "scaled": ("y ~ arm + old + scale(dose) + (1 | plot)", PEOPLE, None),
    "no intercept": ("y ~ 0 + arm + old + I(dose / 10) + (1 | plot)", PEOPLE, None),
}


def figures(formula, table, weights):
    fit = pr.Regression(formula, draws=4000, random_state=0).fit(table, weights)
    found = [fit.curve("arm").sort_index(), fit.curve("dose", at=[1, 4], by="old")]
    for groups in ("population", "observed", "typical"):
        found.append(fit.effects(["old", "dose"], groups=groups))
    found.append(fit.effects("old", by="arm", scale="odds-ratio"))
    return np.vstack([own[["mean", "sd"]] for own in found]).T


@pytest.fixture(scope="module")
def plain():
    return figures(f"y ~ {RIGHT}", PEOPLE, None)


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings_agree(plain, name):
    means, sds = figures(*SPELLINGS[name])
    assert (abs(means - plain[0]) < 0.15 * plain[1]).all()
    np.testing.assert_allclose(sds, plain[1], 0.1)
