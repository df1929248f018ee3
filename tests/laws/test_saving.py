"""Laws of saving and reporting, for every public estimator."""

import contextlib
import copy
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import priorly as pr
from priorly.io.saving.archive import read_archive, write_archive
from tests.laws.case import all_cases, first_of_its_estimator, has, needs, take
from tests.laws.keep import FOLDER, assert_same_table, record

MOST_KEPT_BYTES = 400_000


def reloaded(model, folder):
    model.save(folder / "model.priorly")
    return pr.load(folder / "model.priorly")


def test_a_loaded_model_is_the_same_model(case, tmp_path):
    loaded = reloaded(case.fitted, tmp_path)
    assert type(loaded) is type(case.fitted)
    assert str(loaded) == str(case.fitted)
    assert repr(loaded.get_params()) == repr(case.fitted.get_params())
    pd.testing.assert_frame_equal(loaded.summary(), case.fitted.summary(), check_exact=True)


@has("partial_fit")
def test_a_loaded_model_goes_on_learning(case, tmp_path):
    data = case.sample()
    more = take(data, np.arange(len(data[0]) // 2))
    outcomes = []
    for model in (copy.deepcopy(case.fitted), reloaded(case.fitted, tmp_path)):
        try:
            outcomes.append(case.ask(model.partial_fit(*more), data))
        except pr.PriorlyError as error:
            outcomes.append(str(error))
    np.testing.assert_array_equal(*outcomes)


def test_files_of_earlier_releases_open(case, tmp_path):
    assert any(FOLDER.glob(f"{case}.*.priorly")), "run: python -m tests.laws.keep"
    for path in FOLDER.glob(f"{case}.*.priorly"):
        assert path.stat().st_size < MOST_KEPT_BYTES
        model, expected = pr.load(path), np.array(json.loads(path.with_suffix(".json").read_text()))
        assert model.diagnostics().method in str(model)
        np.testing.assert_allclose(record(case, model), expected, 1e-3, 1e-3 * expected.std())
        assert_same_table(model.summary(), FOLDER / "summaries" / path.with_suffix(".json").name)
        again = reloaded(model, tmp_path)
        assert str(again) == str(model)
        np.testing.assert_array_equal(record(case, again), record(case, model))
        if hasattr(model, "partial_fit") and "updates_agree_with_one_fit" not in case.exempt:
            data = case.sample()
            # The kept fits have too few draws to pass their check, and some then have no update.
            with contextlib.suppress(pr.PriorlyError, pr.CheckWarning):
                assert np.isfinite(case.ask(model.partial_fit(*data), data)).all()


def test_no_kept_file_has_lost_its_case():
    kept = {path.name.rsplit(".", 2)[0] for path in FOLDER.glob("*.priorly")}
    assert kept <= {str(case) for case in all_cases()}


@needs(first_of_its_estimator)
def test_report_is_a_page_with_the_estimates(case, tmp_path):
    case.fitted.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Computation passed its checks" in page
    assert page.count('<th scope="row">') >= min(len(case.fitted.summary()), 200)


def forgeries(arrays):
    """One array at a time cut short, or with wild entries if they might be indices."""
    for at in sorted({*np.linspace(0, len(arrays) - 1, 12).astype(int)} if arrays else ()):
        for axis in range(arrays[at].ndim):
            yield at, arrays[at][(slice(None),) * axis + (slice(1),)]
    for at, array in enumerate(arrays):
        if array.dtype.kind in "iu":
            yield at, np.full_like(array, np.iinfo(array.dtype).max // 2)


def in_a_new_process(folder):
    for case in all_cases():
        print(case, flush=True)
        data, path = case.sample(), Path(folder, str(case))
        np.save(f"{path}.npy", case.ask(pr.load(path), data))
        _, tree, arrays = read_archive(path)
        for at, forged in forgeries(arrays):
            write_archive(path, tree, [*arrays[:at], forged, *arrays[at + 1 :]])
            # Any error will do; what must not happen is a crash.
            with contextlib.suppress(Exception):
                record(case, pr.load(path))


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere")
    for case in all_cases():
        case.fitted.save(folder / str(case))
    program = f"from tests.laws.test_saving import in_a_new_process as run; run({str(folder)!r})"
    root = Path(__file__).parents[2]
    return folder, subprocess.run(
        [sys.executable, "-c", program], cwd=root, capture_output=True, text=True
    )


def test_a_new_process_answers_identically_and_survives_forged_arrays(elsewhere):
    folder, done = elsewhere
    assert done.returncode == 0, f"at {done.stdout.splitlines()[-1:]}: {done.stderr}"
    for case in all_cases():
        expected = case.ask(case.fitted, case.sample())
        np.testing.assert_array_equal(np.load(folder / f"{case}.npy"), expected, str(case))
