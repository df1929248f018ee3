"""`python -m tests.laws.keep` saves each small model that `saved/` lacks, and records today's format.

The models are what later releases must open, so none is ever rewritten. When a format is released,
`--all` adds a file in that format for every model.
"""

import contextlib
import copy
import importlib
import inspect
import json
import pkgutil
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import priorly as pr
import priorly.models
from priorly.io.saving.archive import FORMAT
from priorly.io.saving.codec import records_of
from priorly.io.streaming import checkpoints
from priorly.names import ESTIMATORS
from tests.laws import kept_regressions
from tests.laws.case import all_cases, take

FOLDER = Path(__file__).with_name("saved")
SCHEMA = FOLDER / f"format-{FORMAT}.json"
_FEW_DRAWS = 100


def record(case, model):
    """What is kept beside a file: the answers for a few of the case's rows."""
    return case.ask(model, take(case.sample(), np.arange(5)))


def as_json(table):
    return table.to_json(orient="split", double_precision=12, default_handler=str) + "\n"


def assert_same_table(table, path):
    found, expected = json.loads(as_json(table)), json.loads(path.read_text())
    for axis in ("index", "columns"):
        assert found[axis] == expected[axis]
    pd.testing.assert_frame_equal(
        *(pd.DataFrame(own["data"]) for own in (found, expected)), rtol=1e-6, atol=1e-9
    )


def schema():
    """Every name that a file may hold, with the shape of each field. `?` marks an optional one."""

    def spell(fields):
        return {name + "?" * own.optional: own.shape for name, own in fields.items()}

    # A streamed statistic is declared when its module is imported.
    for module in pkgutil.walk_packages(pr.models.__path__, "priorly.models."):
        importlib.import_module(module.name)
    found, records = {}, list(checkpoints.STATISTIC_RECORDS)
    for name in ESTIMATORS:
        kind = getattr(pr, name)
        arguments = [f"{argument}=" for argument in inspect.signature(kind).parameters]
        found[name] = dict.fromkeys(arguments, "") | spell(kind.saved_state().fields)
        records += records_of(kind).values()
    for record in records:
        if record.kind.__module__.startswith("priorly"):
            known = found.setdefault(f"record {record.name}", spell(record.fields))
            assert known == spell(record.fields), f"two classes are saved as {record.name}"
    return dict(sorted(found.items()))


def _is_kept(folder, label):
    return any(folder.glob(f"{label}.{FORMAT if '--all' in sys.argv else '[0-9]'}*"))


def _write(path, value):
    path.write_text(json.dumps(value) + "\n")


def _keep_cases():
    for case in all_cases():
        path = FOLDER / f"{case}.{FORMAT}.priorly"
        if not _is_kept(FOLDER, case):
            model = case.make()
            if "draws" in inspect.signature(type(model)).parameters:
                model.set_params(draws=_FEW_DRAWS)
            model.fit(*case.sample()).save(path)
            _write(path.with_suffix(".json"), record(case, model).tolist())
            summary = FOLDER / "summaries" / path.with_suffix(".json").name
            summary.write_text(as_json(pr.load(path).summary()))


def _keep_regressions():
    for label, model in kept_regressions.MODELS.items():
        if not _is_kept(FOLDER / "regressions", label):
            path = FOLDER / "regressions" / f"{label}.{FORMAT}.priorly"
            copy.deepcopy(model).fit(kept_regressions.table(1)).save(path)
            _write(path.with_suffix(".json"), kept_regressions.record(pr.load(path)))


def _keep_checkpoints():
    for label, model in kept_regressions.STREAMED.items():
        if not _is_kept(FOLDER / "checkpoints", label):
            folder = FOLDER / "checkpoints" / f"{label}.{FORMAT}"
            # Only a context that ends in an error keeps its entries.
            with contextlib.suppress(InterruptedError), pr.checkpoint(folder):
                fit = copy.deepcopy(model).fit(kept_regressions.streamed_table())
                raise InterruptedError
            (folder / "summary.json").write_text(as_json(fit.summary()))


if __name__ == "__main__":
    warnings.simplefilter("ignore", pr.CheckWarning)
    _keep_cases()
    _keep_regressions()
    _keep_checkpoints()
    lines = (f"{json.dumps(name)}: {json.dumps(fields)}" for name, fields in schema().items())
    SCHEMA.write_text("{\n" + ",\n".join(lines) + "\n}\n")
