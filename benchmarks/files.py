"""Reading a table, predicting many rows, and predicting one from a loaded model."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import priorly as pr
from benchmarks.harness import Row, Timed, compare, in_new_process, timed

FORMULA = "y ~ x1 + x2 + x3 + f + (1 | g)"
MANY, PEER_ROWS = 1_000_000, 10_000


def simulated(rows, family, seed=0):
    effects, rng = np.random.default_rng(9).normal(0, 0.5, 50), np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["x1", "x2", "x3"])
    table["f"], table["g"] = rng.choice([*"abcd"], rows), rng.integers(50, size=rows)
    eta = 0.5 + 0.4 * table.x1 - 0.2 * table.x2 + 0.3 * (table.f == "b") + effects[table.g]
    draw = {
        "gaussian": lambda: eta + rng.normal(size=rows),
        "bernoulli": lambda: (rng.logistic(size=rows) < eta).astype(int),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "negative-binomial": lambda: rng.poisson(np.exp(eta) * rng.gamma(3, 1 / 3, rows)),
    }
    return table.assign(y=draw[family]())


def read(options):
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(size=(MANY, 20)).round(5)).add_prefix("x")
    mixed = numbers.assign(
        **{f"x{at}": rng.integers(1000, size=MANY) for at in range(4)},
        **{f"x{at}": rng.choice(["north", "south", "east", "west"], MANY) for at in range(4, 8)},
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, table in {"decimals": numbers, "12 decimal, 4 integer, 4 text": mixed}.items():
            import pyarrow as pa
            from pyarrow import csv

            plain = csv.WriteOptions(quoting_style="none")
            csv.write_csv(pa.Table.from_pandas(table), path, plain)
            ours = timed(lambda _: pr.read_table(path), options.repeats)
            theirs = timed(lambda _: pd.read_csv(path), options.repeats)
            yield compare(
                f"Read 1,000,000 x 20, {name}", "pandas", ours, theirs,
                lambda found, table=table: "equal" if found.equals(table) else "differs",
            )  # fmt: skip


def _predict(family):
    def workload(options):
        import bambi

        from benchmarks import _bambi

        table, new = simulated(2000, family), simulated(MANY, family, seed=1)
        fit = pr.Regression(FORMULA, family, random_state=0).fit(table)
        few = new[:PEER_ROWS]

        def ours(_):
            predictive = fit.predictive(new)
            return predictive.mean(), *predictive.interval(0.9)

        known = {name: law for name, law in fit.priors_.items() if name != "dispersion"}
        priors = _bambi.translate(known, family)
        model = bambi.Model(FORMULA, table, family.replace("-", ""), priors=priors)
        trace = model.fit(1000, 500, inference_method="nutpie", chains=2, progressbar=False)

        def theirs(_):
            found = model.predict(trace, kind="response", data=few, inplace=False)
            group = "predictions" if "predictions" in found else "posterior_predictive"
            return found[group]["y"].to_numpy().reshape(-1, PEER_ROWS)

        def covered(low, high):
            return f"{((few.y >= low[:PEER_ROWS]) & (few.y <= high[:PEER_ROWS])).mean():.1%} inside"

        fit.predictive(few).interval(0.9)
        mine, peer = timed(ours, 1, warm_up=False), timed(theirs, options.repeats)
        yield compare(
            f"Predict 1,000,000 rows, {family}", "Bambi", mine,
            Timed(peer.seconds * MANY / PEER_ROWS, peer.result),
            lambda found: covered(*found[1:]),
            lambda draws: covered(*np.quantile(draws, [0.05, 0.95], axis=0, method="inverted_cdf")),
        )  # fmt: skip

    return workload


def memory(options):
    program = (
        "import priorly as pr; from benchmarks.files import *\n"
        "fit = pr.Regression(FORMULA, 'poisson').fit(simulated(2000, 'poisson'))\n"
        "new = simulated(MANY, 'poisson'); fit.predictive(new[:9]).interval(0.9)\n"
        "print(open('/proc/self/statm').read().split()[1])\n"
        "p = fit.predictive(new); p.mean(), p.interval(0.9)"
    )
    pages, peak = in_new_process(program)
    used = peak - int(pages) * 4096 / 1e9
    yield Row(
        "Memory beyond the table, 1,000,000 rows", "target", f"{used:.2f} GB", "1 GB", 1 / used
    )


def one_row(options):
    with tempfile.TemporaryDirectory() as folder:
        for family in ("gaussian", "bernoulli", "poisson", "negative-binomial"):
            table = simulated(2000, family)
            pr.Regression(FORMULA, family, random_state=0).fit(table).save(Path(folder, "m"))
            fit, row = pr.load(Path(folder, "m")), table[:1]
            mean = timed(lambda _, fit=fit, row=row: fit.predict(row), 300).seconds
            both = timed(lambda _, fit=fit, row=row: fit.predictive(row).interval(0.9), 300).seconds
            ours = f"{mean * 1e3:.2f} ms; interval {both * 1e3:.2f} ms"
            yield Row(f"One row, {family}", "target", ours, "2 ms", 0.002 / max(mean, both))


WORKLOADS = {
    "read": read,
    **{
        family: _predict(family)
        for family in ("gaussian", "bernoulli", "poisson", "negative-binomial")
    },
    "memory": memory,
    "one-row": one_row,
}
