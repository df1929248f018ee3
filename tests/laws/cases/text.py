import numpy as np
import pandas as pd

from tests.laws.case import Case

_WORDS = np.array([a + b + "x" for a in "bcd" for b in "aeiouyrlmn"])


def messages(rng):
    kinds = rng.integers(3, size=120)
    rates = 0.004 + 0.088 * np.repeat(np.eye(3), 10, axis=1)
    return [" ".join(rng.choice(_WORDS, rng.integers(30), p=rates[k])) for k in kinds], kinds


def rows(rng):
    y = rng.integers(2, size=150)
    x = np.where(rng.random(150) < 0.1, np.nan, y + rng.normal(size=150))
    return pd.DataFrame({"x": x, "hue": np.where(y ^ (rng.random(150) < 0.3), "red", "blue")}), y


def ratings(rng):
    users, items = rng.integers(20, size=300), rng.integers(15, size=300)
    y = 3 + rng.normal(size=20)[users] * rng.normal(size=15)[items] + 0.4 * rng.normal(size=300)
    return pd.DataFrame({"user": users, "item": _WORDS[items]}), y


def _predictive(model, X, y):
    return model.predictive(X), y


CASES = [
    Case(
        "NaiveBayes",
        "texts",
        messages,
        exempt={"updates_agree_with_one_fit": "earlier rows keep their scores for calibration"},
    ),
    Case(
        "NaiveBayes",
        "table",
        rows,
        {"calibrate": False},
        predictive=_predictive,
        in_units=lambda factor, X, y: ((X.assign(x=X.x * factor), y), 1.0),
        rescaled=lambda X, y: X.x.count(),
        shifted=lambda offset, X, y: ((X.assign(x=X.x + offset), y), 0.0),
    ),
    Case(
        "TopicModel",
        "texts",
        lambda rng: messages(rng)[:1],
        capped={"max_iter": 1},
        exempt={"updates_agree_with_one_fit": "earlier documents keep their topics"},
    ),
    Case(
        "Recommender",
        "pairs",
        ratings,
        {"rank": 3},
        answer=lambda model, pairs, y: model.predict(pairs),
        predictive=_predictive,
        in_units=lambda factor, pairs, y: ((pairs, y * factor), factor),
        shifted=lambda offset, pairs, y: ((pairs, y + offset), offset),
        capped={"max_iter": 1},
    ),
]
