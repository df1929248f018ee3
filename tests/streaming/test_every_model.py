"""What must hold of every model that streams, on data from Dask's own readers."""

import inspect
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback

import priorly as pr
from priorly import distributions as dist
from priorly.io.streaming import partitions
from priorly.models import lazy

NUMBERS = ["x", "y", "positive"]
FITS = {
    "conjugate": lambda t: pr.Conjugate(dist.Poisson, "empirical").fit(t["count"], t["g"]),
    "categories": lambda t: pr.Conjugate(dist.Categorical).fit(t["f"], sample_weight=t["w"]),
    "exact": lambda t: pr.Regression("y ~ poly(x, 2) + f + h").fit(t, "w"),
    "grouped": lambda t: pr.Regression("grouped ~ z + (z | g) + (1 | f:h)", random_state=0).fit(t),
    "heavy": lambda t: pr.Regression("heavy ~ z + h", "student-t", random_state=0).fit(t),
    "arrays": lambda t: pr.PoissonRegression(random_state=0).fit(
        t[NUMBERS].values, t["count"].values
    ),
    "columns": lambda t: pr.LinearRegression().fit(t[NUMBERS], t["heavy"] * 2, t["w"]),
    "naive": lambda t: pr.NaiveBayes().fit(t[["x", "h", "note"]], t["hit"]),
    "gaussians": lambda t: pr.GaussianMixture(2, random_state=0).fit(t[["x", "z"]]),
    "mixture": lambda t: pr.Mixture(2, random_state=0).fit(t[["x", "h", "count"]]),
    "factors": lambda t: pr.PCA(1).fit(t[[*NUMBERS, "z"]]),
    "topics": lambda t: pr.TopicModel(2, random_state=0).fit(t["note"]),
}


@pytest.fixture(scope="module")
def stored(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    notes = table.hit.map({"yes": "alpha beta gamma ", "no": "delta omega sigma "}) * 3
    rows = table.assign(h=table.h.astype("category"), note=notes)
    dd.from_pandas(rows, npartitions=5).to_parquet(folder)
    return folder


@pytest.mark.parametrize("name", FITS)
def test_it_can_be_resumed_saved_and_sent_to_workers(name, stored, tmp_path, monkeypatch):
    run = partitions._Job.answer

    def as_on_a_worker(job, *arguments):
        import cloudpickle

        return pickle.loads(pickle.dumps(run(pickle.loads(cloudpickle.dumps(job)), *arguments)))

    monkeypatch.setattr(partitions._Job, "answer", as_on_a_worker)
    with pytest.raises(KeyboardInterrupt), pr.checkpoint(tmp_path / "kept"):  # noqa: PT012
        first = FITS[name](dd.read_parquet(stored))
        raise KeyboardInterrupt
    tasks = []
    with pr.checkpoint(tmp_path / "kept"), Callback(pretask=lambda key, *rest: tasks.append(key)):
        resumed = FITS[name](dd.read_parquet(stored))
    assert not tasks
    resumed.save(tmp_path / "model")
    pd.testing.assert_frame_equal(pr.load(tmp_path / "model").summary(), first.summary())
    whole = FITS[name](dd.read_parquet(stored).compute()).summary()
    assert (abs(first.summary()["mean"].to_numpy() - whole["mean"]) <= 0.25 * whole["sd"]).all()


@pytest.mark.parametrize("formula", ["grouped ~ x + f + (z | g)", "hit ~ poly(x, 2) + f"])
def test_what_reaches_the_driver_does_not_grow_with_the_rows(table, formula, monkeypatch):
    compute, sizes = partitions._compute, []

    def measured(*arguments):
        found = compute(*arguments)
        sizes[-1] += len(pickle.dumps(found))
        return found

    monkeypatch.setattr(partitions, "_compute", measured)
    rows = table.sample(frac=1, random_state=0)
    for copies in (1, 20):
        sizes.append(0)
        many = pd.concat([rows] * copies, ignore_index=True)
        many["x"] += np.random.default_rng(0).normal(0, 0.01, len(many))
        pr.Regression(formula, random_state=0).fit(dd.from_pandas(many, npartitions=3))
    assert sizes[1] < 1.5 * sizes[0]


ROW_METHODS = "fit partial_fit predict predict_proba predictive score score_samples transform"


@pytest.mark.parametrize("name", pr.names.ESTIMATORS)
def test_every_method_that_takes_rows_says_what_it_does_with_partitions(name):
    """One without a decorator from `models.lazy` would load a whole Dask array."""
    for method in ROW_METHODS.split():
        function = getattr(getattr(pr, name), method, None)
        if function is None or inspect.unwrap(function).__module__.startswith("sklearn"):
            continue
        sources = set()
        while function is not None:
            sources.add(function.__code__.co_filename)
            function = getattr(function, "__wrapped__", None)
        assert lazy.__file__ in sources, method
