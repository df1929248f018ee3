import json

import numpy as np
import pandas as pd
import pytest

import priorly as pr
from priorly.cli import streaming
from priorly.cli.main import main
from priorly.io.streaming import pieces

FORMULA = "y ~ x + z + f"


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 30_000)


@pytest.fixture
def rows(table):
    return table[["x", "z", "f", "y", "hit"]][::3].round(4).reset_index(drop=True)


@pytest.fixture
def run(capsys):
    def command(*words, status=0):
        found = main([str(word) for word in words])
        out, err = capsys.readouterr()
        assert found == status, err
        return json.loads(out) if "--json" in words and not status else err or out

    return command


def collected(scanned):
    return pd.concat(scanned.each(lambda own: own, ""), ignore_index=True)


WRITERS = {
    "plain": lambda t: t.to_csv(index=False).encode(),
    "european": lambda t: t.to_csv(index=False, sep=";", decimal=",").encode(),
    "windows": lambda t: t.to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig"),
    "titled": lambda t: b"A survey,,,,\n\n" + t.to_csv(index=False).encode() + b"\n\n",
    "utf-16": lambda t: t.to_csv(index=False, sep="\t").encode("utf-16"),
    "cp1252": lambda t: t.assign(f=t.f + " café crème").to_csv(index=False).encode("cp1252"),
    "lines in cells": lambda t: t.assign(f=t.f + '\n\n"a",\nb').to_csv(index=False).encode(),
}


@pytest.mark.parametrize("style", WRITERS)
def test_pieces_add_up_to_the_whole_file(rows, tmp_path, style):
    (path := tmp_path / "t.csv").write_bytes(WRITERS[style](rows))
    scanned = pr.scan_table(path)
    assert len(scanned.pieces) > 1 or style == "utf-16"
    pd.testing.assert_frame_equal(collected(scanned), pr.read_table(path))


def test_the_first_rows_settle_what_a_column_holds(tmp_path):
    codes = ["A1"] * 9000 + ["7"] * 20_000 + ["NA"] * 20_000
    pd.DataFrame({"code": codes, "n": 1}).to_csv(path := tmp_path / "t.csv", index=False)
    pd.testing.assert_frame_equal(collected(pr.scan_table(path)), pr.read_table(path))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1000,oops,a,0.5,no", "t.csv, line 1800: column 'z' has 'oops' among numbers"),
        ('1000,"1,5",a,0.5,no', "t.csv, line 1800: column 'z' has '1,5' among numbers whose"),
        ("1000,inf,a,0.5,no", "t.csv, line 1800: column 'z' is infinite"),
        ("1000,1,D,0.5,no", "t.csv, line 1800: column 'f' has 'D' beside 'd'"),
        ("1000,1,a", "t.csv: line 1800 has 3 cells"),
        ('1000,1,"a,0.5,no', "t.csv: a quote that opens in the row on line 1800 is never closed"),
    ],
)
def test_a_bad_row_is_named_by_file_and_line(rows, tmp_path, run, line, cause):
    lines = rows.to_csv(index=False).splitlines()
    lines.insert(1799, line)
    (tmp_path / "t.csv").write_text("\n".join(lines))
    assert cause in run("fit", tmp_path / "t.csv", FORMULA, "--stream", status=2)


def test_a_row_of_totals_is_never_taken_for_data(rows, tmp_path, run):
    (tmp_path / "t.csv").write_text(rows.to_csv(index=False) + f"1,1,Total,{rows.y.sum()},no\n")
    assert "seems to hold totals" in run("fit", tmp_path / "t.csv", "y ~ x", "--stream", status=2)


@pytest.mark.parametrize("kind", ["bare", "average", "first", "noted", "outlier"])
def test_a_streams_sums_are_checked_against_every_piece(rows, tmp_path, run, kind):
    header, body = rows.to_csv(index=False).split("\n", 1)
    sums, means = (f"{x.x},{x.z},LABEL,{x.y},\n" for x in (
        rows.sum(numeric_only=True), rows.mean(numeric_only=True)
    ))  # fmt: skip
    body = {
        "bare": body + sums.replace("LABEL", ""),
        "average": body + means.replace("LABEL", "Average"),
        "first": sums.replace("LABEL", "Total") + body,
        "noted": body + sums.replace("LABEL", "Total") + "Source: ONS,,,,\n",
        "outlier": body + "1,1,,500,\n",
    }[kind]
    (tmp_path / "t.csv").write_text(f"{header}\n{body}")
    said = run("fit", tmp_path / "t.csv", "y ~ x", "--stream", status=2 * (kind != "outlier"))
    assert ("seems to hold totals" in said) == (kind != "outlier")


def test_globs_and_parquet_folders_give_the_one_files_fit(rows, tmp_path, run):
    rows.to_csv(tmp_path / "whole.csv", index=False)
    rows.to_parquet(tmp_path / "hive", partition_cols=["f"], row_group_size=100)
    (tmp_path / "hive" / "_SUCCESS").touch()
    rows[:900].to_csv(tmp_path / "part-1.csv", index=False)
    rows[:0].to_csv(tmp_path / "part-0.csv", index=False)
    rows[900:].iloc[:, ::-1].to_csv(tmp_path / "part-2.csv.gz", index=False)
    expected = run("fit", tmp_path / "whole.csv", FORMULA, "--json")
    for source in ("hive", "part-*", "whole.csv"):
        for mode in ("--stream", "--no-stream"):
            found = run("fit", tmp_path / source, FORMULA, "--json", mode)
            assert (found["rows"], found["missing"]) == (expected["rows"], expected["missing"])
            np.testing.assert_allclose(
                *(pd.DataFrame(x["summary"]) for x in (found, expected)), 1e-9
            )
    assert "would overwrite" in run(
        "fit", tmp_path / "part-*", FORMULA, "--output", tmp_path / "part-1.csv", status=2
    )
    rows[:9].drop(columns="z").to_csv(tmp_path / "part-3.csv", index=False)
    for mode in ("--stream", "--no-stream"):
        assert "part-3.csv" in run("fit", tmp_path / "part-*", FORMULA, mode, status=2)
        assert "matches no file" in run("fit", tmp_path / "no-*", FORMULA, mode, status=2)


def test_each_command_writes_the_same_rows_streamed(rows, tmp_path, run):
    rows.assign(note=rows.f + "word " + rows.hit + "word").to_csv(
        data := tmp_path / "t.csv", index=False
    )
    run("fit", data, FORMULA, "--save", tmp_path / "fit")
    run("classify", "train", data, "--label", "hit", "--stream", "--save", tmp_path / "sorter")
    numbers = ["--column", "x", "--column", "y"]
    for command in (
        ["predict", tmp_path / "fit", data],
        ["classify", "predict", tmp_path / "sorter", data],
        ["reduce", data, *numbers, "--factors", 1],
        ["cluster", data, *numbers, "--clusters", 1],
        ["topics", data, "--column", "note", "--topics", 1],
    ):
        for mode in ("stream", "no-stream"):
            run(*command, f"--{mode}", "--output", tmp_path / f"{mode}.csv")
        found, expected = (pd.read_csv(tmp_path / f"{m}.csv") for m in ("stream", "no-stream"))
        pd.testing.assert_frame_equal(found, expected, check_like=True, atol=1e-4)


def test_a_large_file_streams_by_itself_or_else_is_read_whole(rows, tmp_path, run, monkeypatch):
    rows.to_csv(data := tmp_path / "t.csv", index=False)
    monkeypatch.setattr(streaming, "STREAMED_BYTES", 1000)
    assert "read at once" in run("fit", data, "hit ~ x + (1 | f)", "--seed", 0)
    monkeypatch.setattr(streaming, "MOST_BYTES_IN_MEMORY", 2000)
    assert "needs the data in memory" in run("fit", data, "hit ~ x + (1 | f)", status=2)
    assert run("fit", data, FORMULA, "--json", "--checkpoint", tmp_path / "kept")["rows"]
    assert not (tmp_path / "kept").exists()


def test_a_streamed_fit_has_effects_and_a_report(rows, tmp_path, run):
    rows.to_csv(data := tmp_path / "t.csv", index=False)
    command = ["fit", data, "y ~ x * f", "--effects", "--json", "--seed", 0]
    found, expected = (run(*command, mode)["effects"] for mode in ("--stream", "--no-stream"))
    np.testing.assert_allclose(pd.DataFrame(found), pd.DataFrame(expected), atol=0.02)
