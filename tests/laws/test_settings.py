"""Every estimator fits alike from threads, under joblib, after a fork, and from a read-only install."""

import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest

import priorly
from tests.laws.case import all_cases

PLACES = list({case.estimator: at for at, case in reversed(list(enumerate(all_cases())))}.values())


def answer(at):
    case = all_cases()[at]
    return case.ask(case.make().fit(*case.sample()), case.sample())


def assert_usual(answers):
    for at, found in zip(PLACES, answers, strict=True):
        case = all_cases()[at]
        np.testing.assert_array_equal(found, case.ask(case.fitted, case.sample()), str(case))


def test_from_several_threads():
    with ThreadPoolExecutor(4) as pool:
        assert_usual(pool.map(answer, PLACES))


def test_under_joblib():
    assert_usual(joblib.Parallel(2)(map(joblib.delayed(answer), PLACES)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_after_a_fork_from_a_process_whose_threads_have_worked():
    X = np.random.default_rng(0).normal(size=(60_000, 8))
    priorly.LogisticRegression().fit(X, X[:, 0] > X[::-1, 1])
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_usual(pool.map_async(answer, PLACES).get(300))


def test_a_read_only_install_compiles_once_into_the_users_cache(tmp_path):
    package = tmp_path / "site" / "priorly"
    shutil.copytree(Path(priorly.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    # A file in the cache folder's place stops even root from writing there.
    for folder in [package, *(path for path in package.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()
    program = "import priorly as pr; print(pr.__file__, pr.Conjugate('Poisson').fit([1, 2]).mle_)"
    settings = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}

    def run(cache):
        own = {"PYTHONPATH": str(package.parent), "XDG_CACHE_HOME": str(cache)}
        command = [sys.executable, "-c", program]
        done = subprocess.run(command, env=settings | own, capture_output=True, text=True)
        assert done.stdout.split() == [str(package / "__init__.py"), "1.5"], done.stderr
        return "compiling" in done.stderr

    assert [run(tmp_path / "cache"), run(tmp_path / "cache")] == [True, False]
    assert run(package / "__pycache__" / "nowhere")
