import numpy as np
import pandas as pd

from tests.laws.case import Case


def table(rng):
    rows = 120
    x, group = rng.normal(size=rows), rng.integers(10, size=rows)
    eta = 0.3 + 0.6 * x + 0.7 * rng.normal(size=10)[group]
    columns = {
        "x": x,
        "f": rng.choice(["a", "b", "c"], rows),
        "g": [f"g{level}" for level in group],
        "y": eta + rng.normal(size=rows),
        "hit": (rng.logistic(size=rows) < eta).astype(int),
        "count": rng.poisson(np.exp(eta) * rng.gamma(3, 1 / 3, rows)),
    }
    shares = {"share": 1 / (1 + np.exp(-columns["y"])), "size": np.exp(columns["y"] / 2)}
    return (
        pd.DataFrame(columns | shares | {"grade": np.digitize(columns["y"], [-0.5, 0.3, 1.2])}),
    )


def shifted(offset, rows):
    return (rows.assign(x=rows.x + offset),), 0.0


def case(label, formula, family, **options):
    response = formula.split()[0]

    def in_units(factor, rows):
        own = factor if family in ("gaussian", "student-t") else 1.0
        return (rows.assign(x=rows.x / factor, y=rows.y * own),), own

    return Case(
        "Regression",
        label,
        table,
        {"formula": formula, "family": family, **options},
        answer=lambda model, rows: model.predictive(rows).mean(),
        predictive=lambda model, rows: (model.predictive(rows), rows[response]),
        in_units=in_units,
        rescaled=lambda rows: len(rows) * (family in ("gaussian", "student-t")),
        shifted=None if label in ("exact", "grouped") else shifted,
        capped=None if label == "exact" else {"max_iter": 1},
        exempt={"updates_agree_with_one_fit": "it has no sound update"}
        if "|" in formula or family == "ordinal"
        else {},
    )


CASES = [
    case("exact", "y ~ x * f + I(x**2)", "gaussian"),
    case("grouped", "y ~ x + (x | g)", "gaussian"),
    case("bernoulli", "hit ~ x + f + (1 | g)", "bernoulli"),
    case("counts", "count ~ x + f", "negative-binomial"),
    case("nuts", "count ~ x + (1 | g)", "poisson", inference="nuts"),
    case("student-t", "y ~ x", "student-t"),
    case("gamma", "size ~ x", "gamma"),
    case("beta", "share ~ x", "beta"),
    case("ordinal", "grade ~ x + (1 | g)", "ordinal"),
    case("categorical", "grade ~ x", "categorical"),
]
