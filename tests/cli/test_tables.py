"""Commands read each column in the way that they use it."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import priorly as pr
from priorly.cli.main import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(*words, status=0):
        found = main(list(words))
        out, err = capsys.readouterr()
        assert found == status, err
        return json.loads(out) if "--json" in words and not status else err or out

    return command


@pytest.fixture
def rows(rng):
    version = np.tile(["1.1", "1.10", "1.2"], 40)
    y = rng.normal(size=120) + 3 * (version == "1.10")
    return pd.DataFrame({"y": y, "x": rng.normal(size=120), "version": version})


def test_labels_are_read_as_typed(run, rows):
    rows.assign(hit=rows.y > 1.5).to_csv("t.csv", index=False)
    found = run("ab", "t.csv", "--variant", "version", "--outcome", "hit", "--json")
    assert (list(found["variants"]), found["choice"]) == (["1.1", "1.10", "1.2"], "1.10")
    for formula in ("y ~ C(version)", "y ~ (1 | version)"):
        run("fit", "t.csv", formula, "--save", "m", "--seed", "0")
        means = [row["mean"] for row in run("predict", "m", "t.csv", "--json")["predictions"][:3]]
        np.testing.assert_allclose(means, [0, 3, 0], atol=0.5)


@pytest.mark.parametrize("mode", ["--stream", "--no-stream"])
def test_a_word_among_labels_or_in_a_dropped_column_is_no_slip(run, rows, mode):
    cylinders = np.where(np.arange(120) < 5, "rotary", np.tile(["4", "6"], 60))
    rows.assign(cylinders=cylinders).to_csv("t.csv", index=False)
    assert "among numbers" in run("fit", "t.csv", "y ~ cylinders", mode, status=2)
    assert "rotary" in run("fit", "t.csv", "y ~ C(cylinders)", mode)
    assert run("fit", "t.csv", "y ~ . - cylinders", "--json", mode)["rows"] == 120


@pytest.mark.parametrize("mode", ["--stream", "--no-stream"])
def test_a_model_keeps_its_missing_values(run, rows, mode):
    rows.assign(x=rows.x.mask(rows.index < 2, -999.0)).to_csv("t.csv", index=False)
    assert (
        run("fit", "t.csv", "y ~ x", "--missing=-999", "--save", "m", "--json", mode)["rows"] == 118
    )
    assert run("predict", "m", "t.csv", "--json")["unpredicted"] == 2
    assert run("update", "m", "t.csv", "--save", "m2", "--json")["rows"] == 236
    assert run("predict", "m2", "t.csv", "--json")["unpredicted"] == 2


def test_weights_are_numbers_and_no_predictor(run, rows):
    rows.assign(n=2).to_csv("t.csv", index=False)
    for formula, name in (("y ~ . - n", "n"), ("y ~ .", "N")):
        found = run("fit", "t.csv", formula, "--weights", name, "--json")
        assert list(found["summary"]) == ["Intercept", "x", "version", "sigma"]


def test_a_spreadsheets_day_numbers_are_not_taken_for_dates(run, rows):
    rows.assign(day=pd.date_range("2024-01-01", periods=120)).to_csv("t.csv", index=False)
    rows.assign(day=45292 + rows.index).to_csv("serial.csv", index=False)
    run("fit", "t.csv", "y ~ day", "--save", "m")
    run("update", "m", "t.csv", "--save", "m2")
    for command in ("predict", "update"):
        assert "held dates in the fit" in run(command, "m2", "serial.csv", status=2)


def test_a_far_timestamp_in_an_unused_column(run, rows):
    far = pa.array(np.full(120, 2**62), pa.timestamp("us"))
    parquet.write_table(pa.Table.from_pandas(rows).append_column("until", far), "t.parquet")
    assert run("fit", "t.parquet", "y ~ x", "--save", "m", "--json")["rows"] == 120
    assert run("predict", "m", "t.parquet").count("\n") == 121


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_classes_that_differ_in_letter_case(run, name):
    table = pd.DataFrame({"kind": ["spam", "ham", "spam", "Spam", "ham"] * 8})
    table["text"] = np.where(table.kind == "ham", "see you at lunch", "win a prize now")
    table.to_csv(name, index=False) if name == "t.csv" else table.to_parquet(name)
    command = "classify", "train", name, "--label", "kind"
    assert "'Spam' beside 'spam'" in run(*command, status=2)
    run(*command, "--ignore-case", "--save", "m")
    assert pr.load("m").classes_.tolist() == ["ham", "spam"]


def test_an_id_column_is_refused_as_the_label(run):
    ids = np.arange(30_000)
    table = pd.DataFrame({"id": ids, "pair": ids // 2, "text": [f"word{at} b c d" for at in ids]})
    table.to_csv("t.csv", index=False)
    for label in ("id", "pair"):
        message = run("classify", "train", "t.csv", "--label", label, "--column", "text", status=2)
        assert "identifier" in message


@pytest.mark.parametrize(("start", "step"), [("00:00", "17h"), ("09:00", "D"), ("00:00", "D")])
def test_a_time_is_one_instant_whatever_the_other_rows_and_the_file(run, rng, start, step):
    t = pd.date_range(f"2024-03-01 {start}", periods=60, freq=step, tz="America/New_York")
    hours = (t - t[0]) / pd.Timedelta(hours=1)
    table = pd.DataFrame({"t": t, "y": hours + rng.normal(0, 0.01, 60)})
    table.to_csv("t.csv", index=False)
    table.to_parquet("t.parquet")
    for fitted in (["t.csv"], ["t.csv", "--stream"], ["t.parquet"]):
        run("fit", fitted[0], "y ~ t", "--save", "m", *fitted[1:])
        for part in (slice(1), slice(2), slice(40, 60), slice(60)):
            table[part].to_csv("new.csv", index=False)
            found = run("predict", "m", "new.csv", "--json")["predictions"]
            np.testing.assert_allclose([row["mean"] for row in found], hours[part], atol=0.05)


@pytest.mark.parametrize("zone", ["Europe/Paris", "America/New_York", "Asia/Kolkata"])
def test_local_midnights_are_a_daily_series(run, rng, zone):
    t = pd.date_range("2024-03-01", periods=40, tz=zone)
    pd.DataFrame({"t": t, "y": rng.normal(size=40)}).to_csv("t.csv", index=False)
    found = run("forecast", "t.csv", "--steps", "2", "--json")["forecast"]
    assert list(found) == ["2024-04-10", "2024-04-11"]
    model = pr.StateSpaceModel(random_state=0).fit(pr.read_table("t.csv").set_index("t")["y"])
    assert model.forecast(1).index[0] == pd.Timestamp("2024-04-10")


def test_one_more_hour_joins_a_series_at_its_instant(run, rng):
    t = pd.date_range("2024-03-09", periods=41, freq="h", tz="America/New_York")
    table = pd.DataFrame({"t": t, "y": rng.normal(size=41)})
    table[:40].to_csv("old.csv", index=False)
    table[40:].to_csv("new.csv", index=False)
    old, new = (pr.read_table(name).set_index("t")["y"] for name in ("old.csv", "new.csv"))
    model = pr.StateSpaceModel(seasons=[], random_state=0).fit(old).partial_fit(new)
    assert model.forecast(1).index[0] == t[-1].tz_convert(None) + pd.Timedelta(hours=1)


@pytest.mark.parametrize("mode", ["--stream", "--no-stream"])
def test_a_model_of_percentages_refuses_a_bare_number(run, rng, mode):
    x = np.arange(1, 41)
    table = pd.DataFrame({"x": [f"{own}%" for own in x], "y": x + rng.normal(0, 0.1, 40)})
    table.to_csv("t.csv", index=False)
    run("fit", "t.csv", "y ~ x", "--save", "m", mode)
    for cell, expected in (("20%", 20), ("0.2", 20), ("100%", 100)):
        pd.DataFrame({"x": [cell]}).to_csv("new.csv", index=False)
        found = run("predict", "m", "new.csv", "--json")["predictions"]
        assert found[0]["mean"] == pytest.approx(expected, abs=0.5)
    pd.DataFrame({"x": [20], "y": [20]}).to_csv("new.csv", index=False)
    assert "held percentages" in run("predict", "m", "new.csv", mode, status=2)
    assert "held percentages" in run("update", "m", "new.csv", "--save", "n", status=2)
