"""`python -m tests.laws.keep` saves a small model of each case that has no file in `saved/` yet.

The files are what later releases must open, so none is ever rewritten.
"""

import inspect
import json
import warnings
from pathlib import Path

import numpy as np

import priorly as pr
from priorly.io.archive import FORMAT
from tests.laws.case import all_cases, take

FOLDER = Path(__file__).with_name("saved")
_FEW_DRAWS = 100


def record(case, model):
    """What is kept beside a file: the answers for a few of the case's rows."""
    return case.ask(model, take(case.sample(), np.arange(5)))


def main():
    warnings.simplefilter("ignore", pr.CheckWarning)
    for case in all_cases():
        if any(FOLDER.glob(f"{case}.{FORMAT}.*")):
            continue
        model = case.make()
        if "draws" in inspect.signature(type(model)).parameters:
            model.set_params(draws=_FEW_DRAWS)
        path = FOLDER / f"{case}.{FORMAT}.priorly"
        model.fit(*case.sample()).save(path)
        path.with_suffix(".json").write_text(json.dumps(record(case, model).tolist()) + "\n")
        print(f"{path.name}: {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
