import numpy as np
import pandas as pd

from tests.laws.case import Case

_FROZEN = {"updates_agree_with_one_fit": "earlier rows keep their codes; see its own tests"}


def blobs(rng):
    X = rng.normal(size=(150, 3)) + 7 * np.eye(3)[rng.choice(3, 150, p=[0.6, 0.3, 0.1])]
    X[rng.random(X.shape) < 0.03] = np.nan
    return (X,)


def mixed(rng):
    kind = rng.random(150) < 0.7
    columns = {
        "x": np.where(rng.random(150) < 0.1, np.nan, 8 * kind + rng.normal(size=150)),
        "visits": rng.poisson(1 + 6 * kind),
        "colour": np.where(kind ^ (rng.random(150) < 0.1), "red", "blue"),
    }
    return (pd.DataFrame(columns),)


def low_rank(rng):
    return (
        rng.normal(size=(150, 2)) * [3, 1.5] @ rng.normal(size=(2, 8)) + rng.normal(size=(150, 8)),
    )


def sparse_rows(rng):
    codes = rng.normal(size=(300, 5)) * (rng.random((300, 5)) < 0.3)
    return (codes @ rng.normal(size=(5, 12)) + 0.05 * rng.normal(size=(300, 12)),)


def edges(rng):
    first = rng.integers(60, size=500)
    inside = np.where(first < 40, rng.integers(40, size=500), rng.integers(40, 60, 500))
    return (
        np.column_stack(
            [first, np.where(rng.random(500) < 0.9, inside, rng.integers(60, size=500))]
        ),
    )


CASES = [
    Case(
        "GaussianMixture",
        covariance,
        blobs,
        {"covariance": covariance},
        answer=lambda model, X: model.predictive(X, 0).mean(),
        predictive=lambda model, X: (model.predictive(X, 0), np.nan_to_num(X[:, 0])),
        in_units=lambda factor, X: ((X * [factor, 1, 1 / factor],), factor),
        rescaled=lambda X: np.isfinite(X).sum(axis=0) @ [1, 0, -1],
        shifted=lambda offset, X: ((X + offset,), offset),
        capped={"max_iter": 1},
        exempt=_FROZEN,
    )
    for covariance in ("full", "diagonal")
] + [
    Case(
        "Mixture",
        "table",
        mixed,
        answer=lambda model, rows: model.predictive(rows, "visits").mean(),
        predictive=lambda model, rows: (model.predictive(rows, "visits"), rows.visits),
        in_units=lambda factor, rows: ((rows.assign(x=rows.x * factor),), 1.0),
        rescaled=lambda rows: rows.x.count(),
        shifted=lambda offset, rows: ((rows.assign(x=rows.x + offset),), 0.0),
        capped={"max_iter": 1},
        exempt=_FROZEN,
    ),
    *(
        Case(
            name,
            "arrays",
            low_rank,
            in_units=lambda factor, X: ((X * factor,), 1.0),
            rescaled=np.size,
            shifted=lambda offset, X: ((X + offset,), 0.0),
            capped={"max_iter": 1},
            exempt={"updates_agree_with_one_fit": "its scaling is frozen; see its own tests"},
        )
        for name in ("PCA", "FactorAnalysis")
    ),
    Case(
        "DictionaryLearning",
        "arrays",
        sparse_rows,
        answer=lambda model, X: model.predictive(X).mean(),
        in_units=lambda factor, X: ((X * factor,), factor),
        capped={"max_iter": 1},
        exempt=_FROZEN,
    ),
    Case(
        "BlockModel",
        "edges",
        edges,
        answer=lambda model, pairs: model.link_probability(pairs),
        capped={"max_iter": 1},
        exempt={"updates_agree_with_one_fit": "its nodes come in another order; see its own tests"},
    ),
]
