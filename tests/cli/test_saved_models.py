import io
import json
import sys

import numpy as np
import pandas as pd
import pytest

import priorly as pr
from priorly.cli.main import main


@pytest.fixture
def table(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame({"x": rng.normal(size=60).round(4), "f": ["007", "12", "30"] * 20})
    frame["y"] = (frame.x + rng.normal(size=60)).round(4)
    frame["ok"] = np.where(frame.y > 0, "yes", "no")
    # A column that would stop any command that read it.
    frame["notes"] = ["Male", "male"] * 30
    frame.to_csv("d.csv", index=False)
    return frame


def run(capsys, *arguments, status=0):
    capsys.readouterr()
    assert main(arguments) == status
    return capsys.readouterr()


def test_predict_keeps_every_row_in_order(table, capsys, tmp_path):
    run(capsys, "fit", "d.csv", "y ~ x + f", "--save", "m")
    lines = ["X;f;mean", "0,5;12;=1+1", "oops;12;a", ";30;b", "1;99;c", "-1,25;30;d"]
    (tmp_path / "new.csv").write_text("\n".join(lines))
    printed = run(capsys, "predict", "m", "new.csv", "--interval", "0.8")
    found = pd.read_csv(io.StringIO(printed.out))
    assert found["mean"].tolist() == ["'=1+1", "a", "b", "c", "d"]
    assert found["problem"].notna().tolist() == [False, True, True, True, False]
    assert "3 of 5 rows have no prediction; line 3" in printed.err
    expected = pr.load("m").predictive({"x": [0.5, -1.25], "f": ["12", "30"]})
    np.testing.assert_allclose(
        found.loc[[0, 4], ["mean_", "low", "high"]].T, [expected.mean(), *expected.interval(0.8)]
    )


def test_class_probabilities_from_standard_input(table, capsys, monkeypatch):
    run(capsys, "fit", "d.csv", "ok ~ x", "--save", "m")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"x\n2\nNA\n")))
    first, second = json.loads(run(capsys, "predict", "m", "-", "--json").out)["predictions"]
    assert first["p(True)"] == pr.load("m").predict_proba({"x": [2]})[0, 1]
    assert (first["predicted"], second["predicted"]) == (True, None)


def test_update_equals_one_fit_and_show_repeats_it(table, capsys, tmp_path):
    table[:30].to_csv("a.csv", index=False)
    table[30:][table.f[30:] != "007"].to_csv("b.csv", index=False)
    run(capsys, "fit", "a.csv", "y ~ x + f", "--save", "a")
    updated = run(capsys, "update", "a", "b.csv", "--save", "b").out
    assert run(capsys, "show", "b").out == updated
    rows = table[(table.index < 30) | (table.f != "007")]
    whole = pr.Regression("y ~ x + f", priors=pr.load("a").priors_).fit(rows)
    pd.testing.assert_frame_equal(pr.load("b").summary(), whole.summary())
    options = ["--json", "--effects", "--probability", "x > 0", "--output", "s.csv"]
    shown = json.loads(run(capsys, "show", "b", "d.csv", *options).out)
    assert shown["probabilities"] == {"x > 0": 1.0}
    assert shown["effects"]["x, per unit"]["mean"] == pytest.approx(
        shown["summary"]["x"]["mean"], 0.02
    )
    assert pd.read_csv("s.csv")["parameter"].tolist() == list(shown["summary"])


def test_the_ways_out_of_two_spellings(table, capsys):
    assert "notes[male]" in run(capsys, "fit", "d.csv", "y ~ notes", "--text", "notes").out
    assert "single level" in run(capsys, "fit", "d.csv", "y ~ notes", "--ignore-case", status=2).err


def test_models_on_arrays_predict_and_update_too(table, capsys):
    table[["x", "y"]].to_csv("xy.csv", index=False)
    (model := pr.LinearRegression().fit(table[["x"]], table.y)).save("m")
    found = pd.read_csv(io.StringIO(run(capsys, "predict", "m", "d.csv").out))
    np.testing.assert_allclose(found["mean"], model.predict(table[["x"]]))
    assert json.loads(run(capsys, "update", "m", "xy.csv", "--json").out)["rows"] == 120


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "d.csv", "y ~ notes"], "line 3: column 'notes' has 'male' beside 'Male'"),
        (["fit", "d.csv", "y ~ x", "--save", "d.csv"], "would overwrite"),
        (["update", "m", "d.csv", "--save", "m"], "would overwrite"),
        (["predict", "m", "d.csv", "--output", "d.csv"], "would overwrite"),
        (["predict", "d.csv", "m"], "not a saved model"),
        (["predict", "m", "d.csv", "--interval", "90"], "between 0 and 1"),
        (["show", "m", "--effects"], "needs a table"),
        (["show", "nowhere"], "No such file"),
    ],
)
def test_bad_input_is_one_line(table, capsys, arguments, message):
    run(capsys, "fit", "d.csv", "y ~ x", "--save", "m")
    (line,) = run(capsys, *arguments, status=2).err.splitlines()
    assert message in line
