import os
import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import priorly as pr
from priorly.cli.main import main

READS, BUDGET = [], [np.inf]


def piece(at):
    if len(READS) >= BUDGET[0]:
        raise KeyboardInterrupt
    READS.append(at)
    rng = np.random.default_rng(at)
    x, f = rng.normal(size=300), rng.choice(list("abc"), 300)
    y = x + (f == "a") + rng.logistic(size=300)
    return pd.DataFrame({"x": x, "f": f, "y": y, "hit": y > 0, "g": rng.integers(0, 9, 300)})


def lazy_table():
    BUDGET[0] = np.inf
    return dd.from_map(piece, range(20), meta=piece(0)[:0])


MODELS = [
    lambda seed: pr.Regression("hit ~ bs(x) + f", random_state=seed),
    lambda seed: pr.Regression("y ~ x + (1 | g)", random_state=seed),
    lambda seed: pr.Mixture(2, random_state=seed),
]


@pytest.fixture
def in_turn():
    """So that no task of a stopped fit is still running when reads are counted."""
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.usefixtures("in_turn")
@pytest.mark.parametrize("make", MODELS)
def test_a_stopped_fit_resumes_to_the_same_result_without_reading_again(make, tmp_path):
    folder, table = tmp_path / "progress", lazy_table()
    READS.clear()
    expected, needed = make(0).fit(table).summary(), len(READS)
    READS.clear()
    BUDGET[0] = needed - 7
    with pytest.raises(KeyboardInterrupt), pr.checkpoint(folder):
        make(0).fit(table)
    READS.clear()
    BUDGET[0] = np.inf
    with pr.checkpoint(folder):
        resumed = make(0).fit(table)
    assert len(READS) <= 20
    pd.testing.assert_frame_equal(resumed.summary(), expected, check_exact=True)
    assert not folder.exists()


def test_a_checkpoint_serves_only_its_own_data_and_model_and_spares_other_files(tmp_path):
    (tmp_path / "mine.txt").write_text("kept")
    X = np.random.default_rng(0).normal(size=(100, 2))
    with pytest.raises(KeyboardInterrupt), pr.checkpoint(tmp_path):  # noqa: PT012
        pr.LinearRegression().fit(da.from_array(X, 20), X[:, 0] + X[:, 1] ** 2)
        raise KeyboardInterrupt
    with pr.checkpoint(tmp_path):
        other = pr.LinearRegression().fit(da.from_array(X, 20), X[:, 1] + X[:, 0] ** 2)
    np.testing.assert_allclose(
        other.coef_, pr.LinearRegression().fit(X, X[:, 1] + X[:, 0] ** 2).coef_
    )
    assert (tmp_path / "mine.txt").read_text() == "kept"


def test_a_resumed_fit_keeps_the_seed_that_it_drew(tmp_path):
    table = lazy_table()
    with pytest.raises(KeyboardInterrupt), pr.checkpoint(tmp_path / "a"):  # noqa: PT012
        first = pr.Regression("hit ~ x").fit(table)
        raise KeyboardInterrupt
    READS.clear()
    with pr.checkpoint(tmp_path / "a"):
        again = pr.Regression("hit ~ x").fit(table)
    assert not READS
    assert again.summary().equals(first.summary())


@pytest.fixture(scope="module")
def cluster():
    from distributed import LocalCluster

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, processes=True, silence_logs=50, **options) as running:
        yield running


def test_a_worker_killed_in_mid_fit_changes_nothing(cluster, tmp_path):
    from distributed import Client

    marker, driver = tmp_path / "killed", os.getpid()

    def deadly(at):
        rng = np.random.default_rng(at)
        if at == 13 and os.getpid() != driver and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), 9)
        x = rng.normal(size=2000)
        return pd.DataFrame({"x": x, "y": rng.poisson(np.exp(x / 2))})

    table = dd.from_map(deadly, range(40), meta=deadly(0)[:0])
    model = pr.Regression("y ~ x", "poisson", random_state=0)
    expected = model.fit(table).summary()
    with Client(cluster):
        found = model.fit(table).summary()
    assert marker.exists()
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


def test_a_command_uses_a_scheduler_and_gets_its_errors(cluster, tmp_path, capsys):
    from distributed import Client

    BUDGET[0] = np.inf
    for at in range(3):
        piece(at).to_csv(tmp_path / f"{at}.csv", index=False)
    command = ["fit", str(tmp_path), "y ~ x + f", "--scheduler", cluster.scheduler_address]
    with Client(cluster, set_as_default=False) as client:
        before = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
        done = subprocess.run(
            [
                sys.executable,
                "-c",
                "import sys, priorly.cli.main as m; sys.exit(m.main())",
                *command,
            ],
            capture_output=True,
            text=True,
        )
        assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > before
    assert main(command[:3]) == 0
    # The last line differs, since a streamed fit has no rows to check the model on.
    assert done.returncode == 0
    assert done.stdout.splitlines()[:-1] == capsys.readouterr().out.splitlines()[:-1]
    with open(tmp_path / "2.csv", "a") as file:
        file.write("inf,a,1.0,True,1\n")
    assert main(command) == 2
    assert "2.csv, line 302: column 'x' is infinite" in capsys.readouterr().err
