"""Every model at 100 rows, at its usual size and at ten times that, from Python and as a command.

`python -m benchmarks sweep:PCA` runs one; `sweep:compile` times each first use on an empty cache.
"""

import functools
import json
import os
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import priorly as pr
from benchmarks._inputs import JOBS
from benchmarks.harness import in_new_process


def measure(name, rows, folder):
    """In a new process: prints the seconds of each verb, after a small run has loaded the kernels."""
    warnings.simplefilter("ignore", pr.CheckWarning)
    job, saved = JOBS[name], Path(folder, "model")
    for size in (100, rows):
        model, data = job.make(), job.data(np.random.default_rng(size), size)
        steps = [
            functools.partial(model.fit, *data),
            functools.partial(job.ask, model, *data),
            functools.partial(model.save, saved),
            functools.partial(pr.load, saved),
            functools.partial(model.report, Path(folder, "page.html")),
        ]
        seconds = [_seconds(step) for step in steps]
    commands = job.files(Path(folder), *data) if job.files else _commands(job, Path(folder), data)
    print(json.dumps([seconds, model.diagnostics().ok, commands], default=str))


def _commands(job, folder, data):
    """The words that fit the rows as a CSV file, and those that predict them."""
    if not job.command:
        return None, None
    table = pd.DataFrame(data[0]).rename(columns=lambda x: x if isinstance(x, str) else f"x{x}")
    table = table.assign(y=data[1]) if len(data) > 1 else table
    table.to_csv(path := folder / "rows.csv", index=table.index.name is not None)
    verb, *words = job.command.split(";")
    predict = ["classify", "predict", "--column", "text"] if "classify" in verb else ["predict"]
    by_rows = verb != "forecast" and "--graph" not in words
    return [*verb.split(), path, *words], [*predict, folder / "saved", path] if by_rows else None


def _seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _command(*words):
    program = f"from priorly.cli.main import main; assert main({list(map(str, words))}) != 2"
    return f"{_seconds(lambda: in_new_process(program)):.1f}"


def _python(name, rows, folder, **options):
    call = f"from benchmarks.sweep import measure; measure({name!r}, {rows}, {folder!r})"
    printed, peak = in_new_process(call, **options)
    return *json.loads(printed), peak


def sweep(name, options):
    job = JOBS[name]
    for rows in (100, job.usual, 10 * job.usual):
        with tempfile.TemporaryDirectory() as folder:
            seconds, ok, commands, peak = _python(name, rows, folder)
            cells = [f"{x:.2g}" if x >= 0.001 else "0" for x in seconds]
            cells[0] += "" if ok else " (fails its check)"
            endings = ["--save", Path(folder, "saved")], ["--output", Path(folder, "out.csv")]
            pairs = zip(commands, endings, strict=True)
            commands = [_command(*words, *ending) if words else "" for words, ending in pairs]
            cells = [name * (rows == 100), f"{rows:,}", *cells, f"{peak:.2f}", *commands]
            yield f"| {' | '.join(cells)} |"


def compile_times(options):
    for name in JOBS:
        with tempfile.TemporaryDirectory() as folder:
            run = functools.partial(
                _python, name, 100, folder, env=os.environ | {"NUMBA_CACHE_DIR": folder}
            )
            yield f"| {name} | {max(_seconds(run) - _seconds(run), 0):.0f} s |"


WORKLOADS = {name.replace(", ", "-").split()[0]: functools.partial(sweep, name) for name in JOBS}
WORKLOADS["compile"] = compile_times
