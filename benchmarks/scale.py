"""Data that do not fit in memory: one pass against plain reading, Dask-ML, and more workers."""

import json
import tempfile
from pathlib import Path

import numpy as np

import priorly as pr
from benchmarks.harness import Timed, compare, in_new_process, timed

WIDTH, PIECE = 20, 250_000
TRUTH = np.linspace(-0.5, 0.5, WIDTH)
NAMES = [f"x{at}" for at in range(WIDTH)]


def _piece(at, binary=False):
    import pandas as pd

    rng = np.random.default_rng(at)
    lines = rng.standard_normal((WIDTH + 1, PIECE))
    lines[-1] = TRUTH @ lines[:-1] + (rng.logistic(size=PIECE) if binary else lines[-1])
    if binary:
        lines[-1] = lines[-1] > 0
    return pd.DataFrame(lines.T, columns=[*NAMES, "y"], copy=False)


def _table(rows, binary=False):
    import dask.dataframe as dd

    return dd.from_map(_piece, range(rows // PIECE), binary=binary, meta=_piece(0)[:0])


def _worst_error(coefficients):
    return f"worst error {np.abs(np.ravel(coefficients) - TRUTH).max():.1e}"


_READ_AND_FIT = """
import json, time, dask, dask.dataframe as dd, priorly as pr
from benchmarks import scale
table = {table}
def seconds(work):
    start = time.perf_counter(); found = work(); return time.perf_counter() - start, found
def read():
    return dask.compute(*[dask.delayed(len)(part) for part in table.to_delayed()])
pr.Regression("y ~ .").fit(table.partitions[:2])
runs = [(seconds(read)[0], *seconds(lambda: pr.Regression("y ~ .").fit(table))) for _ in range(3)]
reading, fitting = (sorted(run[at] for run in runs)[1] for at in (0, 1))
print(json.dumps([reading, fitting, runs[0][2].summary()["mean"][scale.NAMES].tolist()]))
"""


def _against_reading(title, table):
    printed, peak = in_new_process(_READ_AND_FIT.format(table=table))
    reading, fitting, means = json.loads(printed)
    ours = Timed(fitting, f"{_worst_error(means)}, peak {peak:.2f} GB")
    return compare(title, "only reading", ours, Timed(reading, ""), str)


def generated(options):
    yield _against_reading("Linear, 100,000,000 x 20, generated", "scale._table(10**8)")


def parquet(options):
    with tempfile.TemporaryDirectory() as folder:
        _table(4 * 10**7).to_parquet(folder, write_index=False)
        yield _against_reading("Linear, 40,000,000 x 20, Parquet", f"dd.read_parquet({folder!r})")


def command(options):
    with tempfile.TemporaryDirectory() as folder:
        from pyarrow import Table, csv

        path = Path(folder) / "rows.csv"
        with open(path, "wb") as file:
            for at in range(40):
                table = Table.from_pandas(_piece(at).round(5))
                csv.write_csv(table, file, csv.WriteOptions(include_header=at == 0))
        programs = [
            f"from priorly.cli.main import main; main(['fit', {str(path)!r}, 'y ~ .'])",
            f"import dask.dataframe as dd; dd.read_csv({str(path)!r}).sum().compute()",
        ]
        runs = [timed(lambda _, p=p: in_new_process(p)[1], 1, False) for p in programs]
        title = f"`priorly fit`, a CSV of {path.stat().st_size / 1e9:.1f} GB"
        yield compare(title, "Dask, only summing it", *runs, lambda peak: f"peak {peak:.2f} GB")


def logistic(options):
    from dask_ml.linear_model import LogisticRegression

    values = _table(10**7, binary=True).to_dask_array(lengths=True)
    X, y = values[:, :-1].persist(), values[:, -1].persist()

    def judge(fit):
        verdict = fit.diagnostics()
        return f"{_worst_error(fit.coef_)}, ESS {verdict.ess:.0f}, Pareto k {verdict.pareto_k:.2f}"

    ours = timed(lambda seed: pr.LogisticRegression(random_state=seed).fit(X, y), 3)
    for solver in ("lbfgs", "newton"):
        theirs = timed(lambda _, s=solver: LogisticRegression(solver=s, C=1e6).fit(X, y), 1)
        title, peer = "Logistic, 10,000,000 x 20", f"Dask-ML, {solver}"
        yield compare(title, peer, ours, theirs, judge, lambda fit: _worst_error(fit.coef_))


def workers(options):
    from distributed import Client, LocalCluster

    for title, binary, rows in (("Linear", False, 2 * 10**7), ("Logistic", True, 5 * 10**6)):
        table, runs = _table(rows, binary), []
        for count in (2, 1):
            with (
                LocalCluster(
                    n_workers=count, threads_per_worker=1, dashboard_address="127.0.0.1:0"
                ) as cluster,
                Client(cluster),
            ):
                pr.Regression("y ~ .").fit(table.partitions[:4])
                runs.append(
                    timed(
                        lambda s, t=table: pr.Regression("y ~ .", random_state=s).fit(t), 1, False
                    )
                )
        yield compare(
            f"{title}, {rows:,} x 20, two workers",
            "one worker",
            *runs,
            lambda fit: _worst_error(fit.summary()["mean"][NAMES]),
        )


WORKLOADS = {own.__name__: own for own in (generated, parquet, command, logistic, workers)}
