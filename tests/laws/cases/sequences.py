import numpy as np
import pandas as pd

from tests.laws.case import Case


def weather(rng, gaps=0.0):
    rain = rng.random(400) < 0.3
    wet = rain ^ (rng.random(400) < 0.1)
    slip = wet & (rng.random(400) < 0.6)
    table = pd.DataFrame({"rain": rain, "wet": wet, "slip": slip}).map(
        lambda x: "yes" if x else "no"
    )
    return (table.mask(rng.random(table.shape) < gaps),)


def regimes(rng):
    X = rng.normal(size=(200, 2)) + 4 * (np.cumsum(rng.random(200) < 0.1) % 2)[:, None]
    X[rng.random(X.shape) < 0.03] = np.nan
    return (X,)


CASES = [
    Case(
        "StateSpaceModel",
        "level",
        lambda rng: (rng.normal(size=80).cumsum() + rng.normal(size=80),),
        answer=lambda model, y: model.predictive(3).cdf(y[:, None]),
        predictive=lambda model, y: (model.predictive(len(y)), y),
        in_units=lambda factor, y: ((y * factor,), 1.0),
        rescaled=len,
        shifted=lambda offset, y: ((y + offset,), 0.0),
        in_order=True,
        capped={"max_iter": 50},
        exempt={"updates_agree_with_one_fit": "alternate rows are another series; see its tests"},
    ),
    Case(
        "HiddenMarkovModel",
        "gaussian",
        regimes,
        # Each row as a sequence of its own, since the laws shuffle them.
        answer=lambda model, X: model.predict_proba(X, [1] * len(X)),
        predictive=lambda model, X: (model.predictive(X), np.nan_to_num(X[:, 0])),
        in_units=lambda factor, X: ((X * factor,), 1.0),
        rescaled=lambda X: np.isfinite(X).sum(),
        shifted=lambda offset, X: ((X + offset,), 0.0),
        in_order=True,
        capped={"max_iter": 1},
        exempt={"updates_agree_with_one_fit": "alternate rows are another chain; see its tests"},
    ),
    Case(
        "BayesianNetwork",
        "given-graph",
        weather,
        {"structure": {"wet": ["rain"], "slip": ["wet"]}},
        answer=lambda model, rows: model.predict_proba(rows, "wet"),
    ),
    Case(
        "BayesianNetwork",
        "gaps",
        lambda rng: weather(rng, 0.1),
        answer=lambda model, rows: model.score_samples(rows),
        capped={"max_iter": 1},
        exempt={"updates_agree_with_one_fit": "the graph and earlier rows' gaps stay as they were"},
    ),
]
