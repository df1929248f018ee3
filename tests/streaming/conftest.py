import itertools

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def table():
    """Sorted by its factor and groups, so that no partition sees every level."""
    rng, n = np.random.default_rng(0), 6000
    frame = pd.DataFrame(
        {
            "x": rng.normal(1000, 2, n),
            "z": rng.gamma(2, 1, n),
            "f": rng.choice(["c", "a", "b", "d"], n),
            "g": rng.integers(0, 40, n),
            "h": rng.choice(list("uvwxyz"), n),
            "w": rng.integers(0, 4, n),
        }
    )
    eta = 0.2 * (frame.x - 1000) - 0.3 * frame.z + 0.5 * (frame.f == "b")
    effects = rng.normal(size=(2, 40))[:, frame.g]
    frame["y"] = eta + rng.normal(size=n)
    frame["grouped"] = frame.y + effects[0] + 0.3 * effects[1] * frame.z
    frame["hit"] = np.where(eta + rng.logistic(size=n) > 0, "yes", "no")
    frame["count"] = rng.poisson(np.exp(eta + 1) * rng.gamma(3, 1 / 3, n))
    frame["positive"] = np.exp(eta) * rng.gamma(4, 1 / 4, n)
    frame["heavy"] = eta + rng.standard_t(4, n)
    frame["share"] = rng.beta(8 / (1 + np.exp(-eta)), 8 / (1 + np.exp(eta)))
    frame["grade"] = np.digitize(eta + rng.logistic(size=n), [-1.5, 0, 1])
    frame.loc[rng.choice(n, 50, replace=False), "z"] = np.nan
    return frame.sort_values(["f", "g"], ascending=False, ignore_index=True)


@pytest.fixture(scope="session")
def cut():
    """A pandas table as a Dask one, cut at some rows. Equal neighbours leave an empty partition."""
    import dask.dataframe as dd

    def at(frame, cuts=(0, 1, 1, 700, 2500, 2500, 4000)):
        ends = [0, *sorted(cuts), len(frame)]
        pieces = [frame.iloc[a:b] for a, b in itertools.pairwise(ends)]
        return dd.from_map(lambda at: pieces[at], range(len(pieces)), meta=frame.iloc[:0])

    return at
