"""Each value arrives as what it is, whatever else the file or the container holds."""

import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

import priorly as pr
from priorly.io.tables.columns import as_frame, as_labels, select
from priorly.io.tables.labels import Lookup


def read(text, /, **options):
    return pr.read_table(io.BytesIO(text.encode()), **options)


def column(cells, **options):
    return read("k\tx\n" + "".join(f"a\t{cell}\n" for cell in cells), **options)["x"].tolist()


def write_cells(path, columns):
    if path.suffix == ".xlsx":
        pd.DataFrame(columns).to_excel(path, index=False)
    else:
        path.write_text("\n".join(map(json.dumps, pd.DataFrame(columns).to_dict("records"))))
    return path


@pytest.mark.parametrize("name", ["t.xlsx", "t.jsonl"])
def test_stored_numbers_are_never_parsed_again(tmp_path, name):
    columns = {
        "stored": [1.125, 2.375, 3.125],
        "text": ["1,5", "2,5", "3,5"],
        "mixed": [1.125, "1,5", "n/a"],
        "version": ["NA", "1.1", "1.10"],
    }
    for options in ({}, {"decimal": ","}):
        table = pr.read_table(write_cells(tmp_path / name, columns), **options)
        assert table["stored"].tolist() == [1.125, 2.375, 3.125]
        assert table["text"].tolist() == [1.5, 2.5, 3.5]
        np.testing.assert_equal(table["mixed"].tolist(), [1.125, 1.5, np.nan])
        assert table["version"].tolist() == columns["version"]


def test_parquet_keeps_its_strings_and_a_date_index(tmp_path):
    days = pd.date_range("2024-01-01", periods=3)
    table = pd.DataFrame({"a": ["NA", "1.1", "1.10"], "b": ["yes", "no", "no"]}, days)
    table.to_parquet(tmp_path / "t.parquet")
    scanned = pd.concat(pr.scan_table(tmp_path / "t.parquet").each(lambda own: own, ""))
    for found in (pr.read_table(tmp_path / "t.parquet"), scanned):
        assert found.to_dict("list") == table.reset_index().to_dict("list")


def test_long_ids_beside_a_null_stay_apart(tmp_path):
    ids = [2**60 + 1, 2**60 + 2, None, 2**60 + 3]
    parquet.write_table(table := pa.table({"id": ids}), tmp_path / "t.parquet")
    backed = table.to_pandas(types_mapper=pd.ArrowDtype)
    masked = {"id": np.ma.array([x or 0 for x in ids], mask=[0, 0, 1, 0])}
    for rows in (
        table,
        pl.from_arrow(table),
        backed,
        masked,
        {"id": ids},
        pr.read_table(tmp_path / "t.parquet"),
    ):
        labels = as_labels(select(as_frame(rows), ["id"])["id"])
        assert [labels.levels[code] if code >= 0 else None for code in labels.codes] == ids


def test_categories_are_sorted_unless_the_user_ordered_them(tmp_path):
    values = ["b", "c", "a"]
    polars = pl.DataFrame({"f": values}, {"f": pl.Categorical})
    polars.write_parquet(tmp_path / "polars.parquet")
    chosen = pd.DataFrame({"f": pd.Categorical(values, ["c", "a", "b"])})
    chosen.to_parquet(tmp_path / "pandas.parquet")
    for rows, levels in [
        (polars, "abc"),
        (pr.read_table(tmp_path / "polars.parquet"), "abc"),
        (pa.table({"f": pa.array(values).dictionary_encode()}), "abc"),
        (pl.DataFrame({"f": values}, {"f": pl.Enum(["c", "a", "b"])}), "cab"),
        (pr.read_table(tmp_path / "pandas.parquet"), "cab"),
    ]:
        assert select(as_frame(rows), ["f"])["f"].levels == list(levels)


def test_a_level_that_nobody_chose_keeps_its_place(rng):
    scale = ["low", "middle", "high", "top"]
    answers = pd.Categorical(rng.choice(["low", "high", "top"], 200), scale, ordered=True)
    table = pd.DataFrame({"y": answers, "x": rng.normal(size=200)})
    fit = pr.Regression("y ~ x", "ordinal", random_state=0).fit(table)
    assert fit.classes_.tolist() == scale
    assert fit.predict_proba({"x": 0.0})[0, 1] < 0.03


def test_a_dict_of_scalars_is_one_row():
    fit = pr.Regression("y ~ x + f").fit({"y": [1, 2, 4, 5], "x": [0, 1, 2, 4], "f": [*"abab"]})
    assert fit.predict({"x": 3, "f": "b"}) == fit.predict({"x": [3], "f": ["b"]})


def test_missing_values_are_matched_by_value(tmp_path):
    expected = [np.nan, np.nan, 1.5]
    np.testing.assert_equal(column(["-999.0", "-999", "1.5"], missing=["-999"]), expected)
    np.testing.assert_equal(column(["-999,00", "-999", "1,5"], missing=["-999.0"]), expected)
    pd.DataFrame({"x": [-999, -999, 1.5]}).to_parquet(tmp_path / "t.parquet")
    found = pr.read_table(tmp_path / "t.parquet", missing=["-999"])
    np.testing.assert_equal(found["x"].tolist(), expected)


def test_a_model_keeps_the_missing_values_of_its_table(tmp_path):
    table = read("y,x\n1,0\n2,1\n4,2\n5,4\n3,-999\n", missing=["-999"])
    pr.Regression("y ~ x").fit(table).save(tmp_path / "m")
    fit, later = pr.load(tmp_path / "m"), pd.DataFrame({"y": [1, 2], "x": [-999.0, 1]})
    assert fit.predictions(later)["mean"].isna().tolist() == [True, False]
    assert fit.partial_fit(later).partial_fit(later).n_rows_ == 6
    assert fit.fit(pd.concat([later, later + 1])).n_rows_ == 4


def test_versions_are_different_labels():
    assert Lookup(["1.1", "1.20"]).get("1.10") == -1
    assert Lookup([1.1, 2]).get("1.10") == 0


def test_na_among_codes_is_a_question():
    regions = ["EU", "NA", "APAC"]
    with pytest.raises(pr.PriorlyError, match=r"line 3: column 'x' has 'NA' beside codes.*text="):
        column(regions)
    assert column(regions, text=["x"]) == regions
    assert pd.isna(column(regions, missing=["NA"])[1])
    assert pd.isna(column(["north", "NA", "south"])[1])


def test_percentages_and_debts():
    assert column(["12%", "7.5 %", "0", "-0.1%"]) == [0.12, 0.075, 0, -0.001]
    assert column(["(30.80)", "($1,200.00)", "$(2.50)", "4"]) == [-30.8, -1200, -2.5, 4]
    assert column(["(1)", "(2)"]) == ["(1)", "(2)"]
    with pytest.raises(pr.PriorlyError, match="'15' among percentages"):
        column(["12%", "15"])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2024-03-31 00:00:00+01:00", "2024-04-01 00:00:00+02:00"],) * 2,
        (
            ["2024-03-09T12:00:00+05:30", "2024-03-09T12:00:00-08:00"],
            ["2024-03-09 06:30", "2024-03-09 20:00"],
        ),
        (
            ["2024-01-05 10:00:00+01", "2024-01-05 11:30:00-05"],
            ["2024-01-05 09:00", "2024-01-05 16:30"],
        ),
        (
            ["2024-10-27T02:30+02:00", "2024-10-27T02:00+01:00"],
            ["2024-10-27 00:30", "2024-10-27 01:00"],
        ),
        (["14 Mar 2024 1:05 PM", "15 Mar 2024"], ["2024-03-14 13:05", "2024-03-15"]),
        (
            ["14/03/60", "14/03/68", "14/03/79 10:00", "14/03/24"],
            ["1960-03-14", "1968-03-14", "1979-03-14 10:00", "2024-03-14"],
        ),
    ],
)
def test_dates(cells, expected):
    assert column(cells) == [pd.Timestamp(text) for text in expected]


DATA = "k,x,y\na,1,10.5\nb,2,20\nc,4,31\n"


@pytest.mark.parametrize(
    ("below", "left_out"),
    [
        ("Total,7,61.5\nAverage,2.33,20.5\n", 2),
        ("Mean:,2.3,20.5\nTotal,7,\n", 2),
        (",7,61.5\n", 1),
        (",,61.5\n", 1),
        ("sum,7,61.5\n", 1),
        ("sum,7,12\n", 0),
        (",7,12\n", 0),
        ("d,7,61.5\n", 0),
        ("Total,7,61.5\n,,\nSource: ONS 2024,,\n", 2),
        (",7,61.5\nSource: ONS,,\n", 2),
        ("Total,7,61.5\nSource: ONS\nProvisional\n", 3),
        ("d,,\n", 0),
    ],
)
def test_rows_of_totals(below, left_out, capsys):
    assert len(read(DATA + below)) == 3 + below.replace("\n,,\n", "\n").count("\n") - left_out
    assert capsys.readouterr().err.count("left out a row of totals") == left_out


@pytest.mark.parametrize(
    ("rows", "kept"),
    [
        ("a,10|b,20|N Total,30|c,5|d,7|S Total,12|Grand Total,42", [10, 20, 5, 7]),
        ("a,1|b,2|Subtotal,3|c,5|Subtotal,5|N Total,8|d,7|S Total,7|Total,15", [1, 2, 5, 7]),
        ("a,10|Total Wine,4|Total,14|c,5|d,7|Total,12|Total,26", [10, 4, 5, 7]),
        ("a,10|Total Wine,10|Total,20", [10, 10]),
        ("Total,100|a,10|b,30|c,60", [10, 30, 60]),
        ("Total,90|a,10|b,30|c,60", [90, 10, 30, 60]),
    ],
)
def test_totals_above_and_among_the_rows(rows, kept, capsys):
    assert read("k,n\n" + rows.replace("|", "\n"))["n"].tolist() == kept
    assert capsys.readouterr().err.count("left out") == rows.count("|") + 1 - len(kept)


def test_years_of_birth_keep_together():
    assert [day.year for day in column(["14/03/45", "14/03/52", "14/03/01"])] == [1945, 1952, 2001]


@pytest.mark.parametrize("mark", ",;")
def test_one_column_of_texts_may_hold_separators(mark):
    texts = ["plain", f"yes{mark} really", "no", f"a{mark} b{mark} c", "fine", "so"]
    assert read("\n".join(["text", *texts]))["text"].tolist() == texts
    with pytest.raises(pr.PriorlyError, match="line 5 has 1 cells"):
        read(f"Title\na{mark}b\n1{mark}2\n3{mark}4\n5\n")


def test_separators_that_need_care():
    assert read("a, cm;b, kg\n1,5;2,5\n3,5;4,5\n")["b, kg"].tolist() == [2.5, 4.5]
    aligned = read(' a     b\n 1 "x  y"\n10     z\n', separator=" ")
    assert aligned.to_dict("list") == {"a": [1, 10], "b": ["x  y", "z"]}
    with pytest.raises(pr.PriorlyError, match="line 2 is never closed"):
        read('a,b\n1,"cut sho')


def test_no_row_is_lost():
    np.testing.assert_equal(read("x\n1\n\n3\n\n")["x"].tolist(), [1, np.nan, 3])
    assert len(read(pd.DataFrame({"x": [1, np.nan, np.nan]}).to_csv(index=False))) == 3
    assert read("a,b,\nx,y,z\nu,v,w\nr,s,t\n")["a"].tolist() == ["x", "u", "r"]
    assert read("a,\nx,y\nx,v\nr,y\n")["a"].tolist() == ["x", "x", "r"]
    assert len(read("x\n0\n1\n0\n1\n")) == 4
    for text in ("1,2\n3,4\n5,6\n", "Ann,34\nBo,51\n", "7\n8\n9\n", "2019,a\n2020,b\n"):
        with pytest.raises(pr.PriorlyError, match="line 1 holds numbers"):
            read(text)
    for names in ("land,2019,2020", "land,0,1", "land,2020,b"):
        assert list(read(f"{names}\nPeru,3,4\nChad,5,6\n")) == names.split(",")


@pytest.mark.parametrize(
    "text",
    [
        "a,b,\n1,2\n3,4\n",
        "a,b\n1,2,\n3,4,\n",
        "sep=;\na;b\n1;2\n3;4\n",
        "a,b\r1,2\r  \r3,4",
        '"a","b"\n"1", "2"\n,\n3,4\n',
    ],
)
def test_untidy_lines(text):
    assert read(text).to_dict("list") == {"a": [1, 3], "b": [2, 4]}


@pytest.mark.parametrize("mark", " \t,;")
def test_the_row_names_of_r(mark):
    table = read('"x"|"g"\n"Mazda RX4"|21|"a b"\n"Fiat"|22.5|"c"\n'.replace("|", mark))
    assert table.to_dict("list") == {
        "column 1": ["Mazda RX4", "Fiat"], "x": [21, 22.5], "g": ["a b", "c"],
    }  # fmt: skip


def test_spaces_between_cells_without_quotes():
    with pytest.raises(pr.PriorlyError, match="separator="):
        read("x y\n1 2.5\n3 4\n")
    assert read("x y\n1 7 2.5\n2 8 4\n", separator=" ")["y"].tolist() == [2.5, 4]
    assert read("net pay\n1 234\n2 500\n")["net pay"].tolist() == [1234, 2500]
    assert read("start date\n14 Mar 2024\n15 Mar 2024\n").shape == (2, 1)


@pytest.mark.parametrize("cell", [r'"5\" disk"', r'"5\""', r'"a \"b\" c"'])
@pytest.mark.parametrize("mark", " \t,")
def test_a_quote_after_a_backslash_is_refused(cell, mark):
    with pytest.raises(pr.PriorlyError, match="line 2 has"):
        read(f'"a"|"b"\n{cell}|1\n"b"|2\n'.replace("|", mark))
    assert read('a,b\n"C:\\",1\n')["a"].tolist() == ["C:\\"]


def test_a_table_of_text_with_no_header():
    rows = "Ann,Paris,red\nBob,Rome,red\nCy,Paris,blue\nDi,Rome,blue\n"
    with pytest.raises(pr.PriorlyError, match="line 1 holds values that recur"):
        read(rows)
    assert len(read("name,city,red\n" + rows)) == 4
    assert len(read("c\na\nb\nc\n")) == 3


def test_a_hidden_sheet_yields_to_a_visible_one(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx", engine="openpyxl") as writer:
        for name in ("lookup", "data"):
            pd.DataFrame({name: [1, 2]}).to_excel(writer, sheet_name=name, index=False)
        writer.book["lookup"].sheet_state = "hidden"
    assert list(pr.read_table(tmp_path / "t.xlsx")) == ["data"]
    assert list(pr.read_table(tmp_path / "t.xlsx", sheet="lookup")) == ["lookup"]
