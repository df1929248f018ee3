"""Every public name has an example in its docstring, and the example runs as shown."""

import doctest
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import priorly as pr
from priorly import names

MODULES = [getattr(pr, name) for name in names.MODULES]
PUBLIC = [
    *(getattr(pr, name) for name in (*names.ESTIMATORS, *names.FUNCTIONS)),
    *(getattr(module, name) for module in MODULES for name in module.__all__),
]
# Base classes and the parts of a kernel, which a user does not build.
WITHOUT_EXAMPLE = {"Distribution", "Kernel", "Parameter", "Product", "Stationary", "Sum", "Survey"}


@pytest.mark.filterwarnings("error::priorly.errors.CheckWarning")
@pytest.mark.parametrize(
    "public", [p for p in PUBLIC if p.__name__ not in WITHOUT_EXAMPLE], ids=lambda p: p.__name__
)
def test_example_runs(public, tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "examples/data", tmp_path / "examples/data")
    monkeypatch.chdir(tmp_path)
    given = {"pr": pr, "dist": pr.distributions, "np": np, "pd": pd}
    example = doctest.DocTestParser().get_doctest(public.__doc__, given, public.__name__, None, 0)
    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert result.attempted > 0
    assert result.failed == 0
