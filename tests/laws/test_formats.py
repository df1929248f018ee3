"""Saved files are a format: what was released still opens, and what is written changes on purpose."""

import copy
import json
import shutil

import numpy as np
import pandas as pd
import pytest

import priorly as pr
from priorly.io.saving.archive import FORMAT
from priorly.io.saving.schema import Field, Record
from priorly.io.streaming.checkpoints import Journal
from tests.io.forging import forge
from tests.laws import kept_regressions
from tests.laws.keep import FOLDER, SCHEMA, schema

REGRESSIONS = sorted((FOLDER / "regressions").glob("*.priorly"))


def test_each_regression_has_a_released_file():
    assert {f"{label}.1" for label in kept_regressions.MODELS} <= {p.stem for p in REGRESSIONS}


@pytest.mark.parametrize("path", REGRESSIONS, ids=lambda path: path.stem)
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_kept_regression_summarises_predicts_and_updates_as_it_did(path, saved_again, tmp_path):
    model, expected = pr.load(path), json.loads(path.with_suffix(".json").read_text())
    if saved_again:
        model.save(tmp_path / "again")
        model = pr.load(tmp_path / "again")
    exact = model.diagnostics().ess is None
    found = kept_regressions.record(model)
    assert found["names"] == expected["names"]
    assert found["printed"].split("\n")[0] == expected["printed"].split("\n")[0]
    np.testing.assert_allclose(found["summary"], expected["summary"], 1e-7, 1e-12)
    np.testing.assert_allclose(found["predictions"], expected["predictions"], 1e-5, 1e-7)
    assert (found["updated"] is None) == (expected["updated"] is None)
    if expected["updated"] is not None:
        after, before = np.array(found["updated"]), np.array(expected["updated"])
        # An update by sampling draws afresh, so it agrees only within Monte Carlo error.
        allowed = (1e-6 if exact else 0.25) * before[:, 1:2] + 1e-12
        assert (np.abs(after - before)[:, :2] <= allowed).all()


def test_a_loaded_formula_is_never_parsed_again(tmp_path):
    def garble(tree, arrays):
        tree["arguments"]["formula"] = tree["state"]["design_"]["fields"]["formula"] = "no formula"

    model = pr.load(FOLDER / "regressions" / "interactions.1.priorly")
    model.save(tmp_path / "m")
    garbled = pr.load(forge(tmp_path / "m", tmp_path / "garbled", garble))
    assert kept_regressions.answers(garbled) == kept_regressions.answers(model)
    assert kept_regressions.updated(garbled) == kept_regressions.updated(model)


@pytest.mark.parametrize("folder", sorted((FOLDER / "checkpoints").iterdir()), ids=lambda p: p.name)
def test_a_kept_checkpoint_resumes_without_reading_a_row(folder, tmp_path, monkeypatch):
    def unreadable(at):
        raise AssertionError("a partition was read again")

    entries = list(folder.glob("*.pass"))
    for entry in entries:
        shutil.copy(entry, tmp_path)
    start = Journal.__init__

    def start_as_kept(journal, *arguments):
        # Dask's name for the same data differs from one of its versions to the next.
        start(journal, *arguments)
        journal._fit = entries[0].name.partition("-")[0]

    monkeypatch.setattr(Journal, "__init__", start_as_kept)
    model = copy.deepcopy(kept_regressions.STREAMED[folder.stem])
    with pr.checkpoint(tmp_path):
        found = model.fit(kept_regressions.streamed_table(unreadable)).summary()
    expected = pd.read_json(folder / "summary.json", orient="split")
    assert list(found.index) == list(expected.index)
    exact = model.diagnostics().ess is None
    # Default priors are set on resuming, so only today's fit of the rows can match to rounding.
    today = model.fit(kept_regressions.streamed_table().compute()).summary() if exact else expected
    for other, allowed in [(today, 1e-6 if exact else 0.15), (expected, 1e-3 if exact else 0.15)]:
        assert ((found["mean"] - other["mean"]).abs() <= allowed * other["sd"]).all()


def test_the_format_is_the_one_on_record():
    """If this fails, files have changed: see "Saving" in docs/extending.md."""
    assert schema() == json.loads(SCHEMA.read_text())
    assert SCHEMA.name == f"format-{FORMAT}.json"


def test_every_fitted_attribute_is_declared(case):
    state = case.fitted.saved_state()
    assert [name for name in vars(case.fitted) if state.is_annotation(name)] == []


def test_a_field_keeps_its_saved_name_when_its_attribute_is_renamed():
    class Renamed:
        def __init__(self, centre):
            self.centre = centre

    record = Record("Cluster", Renamed, {"mean": Field("d", attribute="centre")})
    assert record.save(Renamed([1.0])) == {"mean": [1.0]}
    assert record.load({"mean": [2.0]}).centre == [2.0]
    with pytest.raises(ValueError, match="lacks"):
        record.load({"centre": [2.0]})
