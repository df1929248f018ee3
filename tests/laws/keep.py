"""`python -m tests.laws.keep` saves, in today's format, each small model that `saved/` lacks.

The files are what later releases must open, so none is ever rewritten.
"""

import contextlib
import copy
import inspect
import json
import warnings
from pathlib import Path

import numpy as np

import priorly as pr
from priorly.io.saving.archive import FORMAT
from tests.laws import kept_regressions
from tests.laws.case import all_cases, take

FOLDER = Path(__file__).with_name("saved")
_FEW_DRAWS = 100


def record(case, model):
    """What is kept beside a file: the answers for a few of the case's rows."""
    return case.ask(model, take(case.sample(), np.arange(5)))


def as_json(table):
    return table.to_json(orient="split", double_precision=12, default_handler=str) + "\n"


def _write(path, value):
    path.write_text(json.dumps(value) + "\n")


def _keep_cases():
    for case in all_cases():
        path = FOLDER / f"{case}.{FORMAT}.priorly"
        if not path.exists():
            model = case.make()
            if "draws" in inspect.signature(type(model)).parameters:
                model.set_params(draws=_FEW_DRAWS)
            model.fit(*case.sample()).save(path)
            _write(path.with_suffix(".json"), record(case, model).tolist())
        if not (summary := FOLDER / "summaries" / path.with_suffix(".json").name).exists():
            summary.write_text(as_json(pr.load(path).summary()))


def _keep_regressions():
    for label, model in kept_regressions.MODELS.items():
        if not (path := FOLDER / "regressions" / f"{label}.{FORMAT}.priorly").exists():
            copy.deepcopy(model).fit(kept_regressions.table(1)).save(path)
            _write(path.with_suffix(".json"), kept_regressions.record(pr.load(path)))


def _keep_checkpoints():
    for label, model in kept_regressions.STREAMED.items():
        if not (folder := FOLDER / "checkpoints" / f"{label}.{FORMAT}").exists():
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
