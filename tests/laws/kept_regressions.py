"""Regressions whose saved files are kept: each kind of formula term, family, prior and method.

Several formulas are here because their meaning could change. A saved model must keep the columns
that it was fitted with, whatever its text would mean to a new fit.
"""

import numpy as np
import pandas as pd

import priorly as pr
from priorly import distributions as dist

DRAWS = 500


def table(seed, rows=90):
    rng = np.random.default_rng(seed)
    x, z, group = rng.normal(size=rows), rng.gamma(3, 1, rows), rng.integers(5, size=rows)
    eta = 0.3 + 0.6 * x + 0.5 * np.sin(3.0 * group)
    y, trials = eta + rng.normal(size=rows), rng.integers(1, 9, rows)
    hits = rng.binomial(trials, 1 / (1 + np.exp(-eta)))
    grade = np.digitize(y, [-0.3, 0.9])
    words = np.array(["low", "mid", "high"])[grade]
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "pi": rng.normal(size=rows),
            "sigma": rng.normal(size=rows),
            "body mass": rng.gamma(9, 1, rows),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, rows), "D"),
            "year": rng.choice([2019, 2020, 2021], rows),
            "flag": rng.random(rows) < 0.4,
            "f": rng.choice(["a", "b", "c"], rows),
            "odd": rng.choice(["p:q", "r]", "x"], rows),
            "rank": pd.Categorical(rng.choice(["s", "m", "l"], rows), ["s", "m", "l"]),
            "g": [f"g{level}" for level in group],
            "h": rng.integers(3, size=rows),
            "y": y,
            "answer": np.where(rng.logistic(size=rows) < eta, "yes", "no"),
            "hits": hits,
            "misses": trials - hits,
            "trials": trials,
            "count": rng.poisson(z * np.exp(0.5 * eta) * rng.gamma(5, 0.2, rows)),
            "size": np.exp(y / 2),
            "share": 1 / (1 + np.exp(-y)),
            "word": words,
            "level": pd.Categorical(words, ["low", "mid", "high"], ordered=True),
        }
    )


def regression(formula, family="auto", **options):
    return pr.Regression(formula, family, draws=DRAWS, random_state=0, **options)


_DROPPED = " - ".join(["day", "word", "level", "answer", "g", "size", "share", "trials"])
MODELS = {
    "factors": regression('y ~ f + rank + C(year) + C(g, ref="g2") + factor(h)'),
    "interactions": regression("y ~ (x + z + f)^2 + rank * flag"),
    "nesting": regression("y ~ f / x + rank:odd"),
    "no-intercept": regression("y ~ 0 + f + x:odd"),
    "rest": regression(f"y ~ . - {_DROPPED}"),
    "arithmetic": regression('y ~ I(x**2) + I(z > 3) + I(f == "a") + I(-(x + 1) / 2 ^ z)'),
    "functions": regression("log(size) ~ log(z) + sqrt(z) + np.abs(x) + sin(x) + log1p(hits)"),
    "scaled": regression("y ~ scale(x) + center(z) + poly(pi, 3) + poly(sigma, 2, raw=True)"),
    "splines": regression("y ~ bs(x, df=5, degree=2) + f:ns(z, df=2)"),
    "names": regression("y ~ log(`body mass`) + `body mass`:odd + sigma + pi + day"),
    "booleans": regression("y ~ flag / x"),
    "boolean-alone": regression("y ~ 0 + flag + z:flag"),
    "bracketed-minus": regression("y ~ z + (x - 1)"),
    "offset-twice": regression("y ~ x + offset(z) + offset(z)"),
    "slopes": regression("y ~ x + (1 + x | g)"),
    "uncorrelated": regression("y ~ x + (x || g)"),
    "uncorrelated-factor": regression("y ~ x + (f || g)"),
    "nested-groups": regression("y ~ x + (1 | h / f)"),
    "crossed-groups": regression("y ~ x + (1 | g) + (0 + z | C(year))"),
    "student-t": regression("y ~ x + f", "student-t"),
    "bernoulli": regression("answer ~ x + f"),
    "boolean-response": regression("flag ~ x"),
    "binomial": regression("cbind(hits, misses) ~ x"),
    "binomial-trials": regression("cbind(hits, trials - hits) ~ x + (1 | g)"),
    "poisson": regression("count ~ x + offset(log(z))", "poisson"),
    "negative-binomial": regression("count ~ x + offset(log(z))", "negative-binomial"),
    "gamma": regression("size ~ x + f", "gamma"),
    "beta": regression("share ~ x + f", "beta"),
    "ordinal": regression('ordered(word, "low", "mid", "high") ~ x'),
    "ordinal-category": regression("level ~ x", "ordinal"),
    "categorical": regression("word ~ x + flag"),
    "categorical-groups": regression("word ~ x + (1 | h)"),
    "least-squares": regression("y ~ x + f", inference="mle"),
    "mle-groups": regression("count ~ x + (1 | g)", "poisson", inference="mle"),
    "map": regression("answer ~ x", inference="map"),
    "priors": regression("y ~ x + z", priors={"x": dist.PointMass(0.5), "z": dist.Laplace(0, 1)}),
    "bounded-priors": regression("answer ~ x", priors={"x": dist.HalfNormal(1)}),
    "empirical": regression("y ~ x + z + f", priors="empirical"),
    "forgetting": regression("y ~ x", forgetting=0.98),
    "sparse": pr.SparseRegression(formula="y ~ x * f + flag + poly(z, 2) + sigma", random_state=0),
}


def answers(model):
    """Predictions for other rows, of which the last is in groups that the fit has not seen."""
    rows = table(2, 6)
    if "|" in model.formula:
        rows.loc[5, ["g", "h"]] = "new", 7
    return model.predictions(rows).select_dtypes("number").to_numpy().tolist()


def updated(model):
    """The summary after more rows, or None where the model has no update."""
    try:
        return model.partial_fit(table(3)).summary().to_numpy().tolist()
    except (pr.PriorlyError, AttributeError):
        return None


def record(model):
    return {
        "printed": str(model),
        "names": list(model.summary().index),
        "summary": model.summary().to_numpy().tolist(),
        "predictions": answers(model),
        "updated": updated(model),
    }


def _partition(at):
    return table(10 + at, 200)[["y", "x", "z", "f", "rank", "g"]]


def streamed_table(read=_partition):
    import dask.dataframe as dd

    return dd.from_map(read, range(3), meta=_partition(0).iloc[:0])


STREAMED = {
    "grouped": pr.Regression("y ~ bs(x, df=4) + f + (1 | g)", random_state=0),
    "exact": pr.Regression("y ~ scale(z) * rank", random_state=0),
}
