import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import priorly as pr
from priorly.io.tables import sources
from priorly.io.writing import write_csv

CLEAN = """id,città natale,net.pay,visits,smoker,joined
007,Köln,1234.5,3,yes,2024-01-15
012,"Paris, TX",56789.25,1200,no,2024-02-03
120,São Paulo,,0,yes,2023-12-28
345,Köln,-0.125,45,no,2024-03-04
"""
EXPECTED = pd.DataFrame(
    {
        "id": ["007", "012", "120", "345"],
        "città natale": ["Köln", "Paris, TX", "São Paulo", "Köln"],
        "net.pay": [1234.5, 56789.25, np.nan, -0.125],
        "visits": [3, 1200, 0, 45],
        "smoker": [True, False, True, False],
        "joined": np.array(["2024-01-15", "2024-02-03", "2023-12-28", "2024-03-04"], "M8[us]"),
    }
)
GERMAN = """id;città natale;net.pay;visits;smoker;joined
007;Köln;1.234,5;3;YES;15.01.2024
012;Paris, TX;56.789,25;1.200;No;03.02.2024
120;São Paulo;#N/A;0;yes;28.12.2023
345;Köln;-0,125;45;no;04.03.2024
"""
TYPED = """ id , città natale ,net.pay,visits,smoker,joined
007 , Köln ,"1,234.50",3,TRUE,1/15/2024

012, "Paris, TX","$56,789.25","1,200",false,2/3/2024
,,,,,
120,São Paulo,n/a,0,True,28 Dec 2023
345,Köln,−0.125,+45,FALSE,"March 4th, 2024"
"""
FORMS = {
    "clean": CLEAN.encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "tabs": GERMAN.replace(";", "\t").encode(),
    "german": GERMAN.encode(),
    "typed": TYPED.encode(),
    "title": f"Survey, spring\nby Ann\n\n{CLEAN}".encode(),
    "padded title": f"Survey;;;;;\nExported:;today;;;;\n;;;;;\n{GERMAN}".encode(),
    "totals": f"{CLEAN}Total,,58023.625,1248,,\n".encode(),
    "json lines": EXPECTED.to_json(orient="records", lines=True, date_format="iso").encode(),
}


def read(text, /, **options):
    return pr.read_table(io.BytesIO(text if isinstance(text, bytes) else text.encode()), **options)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_table(form):
    pd.testing.assert_frame_equal(read(FORMS[form]), EXPECTED)


def test_workbooks_and_parquet(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        EXPECTED.to_excel(book, sheet_name="data", index=False, startrow=3, startcol=1)
        book.sheets["data"]["A1"] = "A title"
        pd.DataFrame({"x": [1, "two", 3]}).to_excel(book, sheet_name="other", index=False)
    EXPECTED.to_parquet(tmp_path / "t.parquet")
    for name in ("t.xlsx", "t.parquet"):
        pd.testing.assert_frame_equal(pr.read_table(tmp_path / name), EXPECTED)
    with pytest.raises(pr.PriorlyError, match="row 3: column 'x' has 'two'"):
        pr.read_table(tmp_path / "t.xlsx", sheet="other")


@pytest.mark.parametrize(
    ("cells", "message", "way_out", "expected"),
    [
        (
            "1.5 2.5 oops",
            "'oops' among numbers.*missing=",
            {"missing": ["oops"]},
            [1.5, 2.5, np.nan],
        ),
        ("a a A", "'A' beside 'a'.*ignore_case=", {"ignore_case": True}, ["a", "a", "a"]),
        ("a a A", "text=", {"text": ["x"]}, ["a", "a", "A"]),
        ("1 2 1,234", "'1,234'.*decimal=", {"decimal": ","}, [1, 2, 1.234]),
        ("1 2 1.234", "'1.234'.*decimal=", {"decimal": ","}, [1, 2, 1234]),
        ("1.5 2.5 3,5", "'3,5'.*one way", {"text": "x"}, ["1.5", "2.5", "3,5"]),
        (
            "1/1/2024 2/2/2024 3/4/2024",
            "'3/4/2024'.*dates=",
            {"dates": "dmy"},
            pd.to_datetime(["2024-01-01", "2024-02-02", "2024-04-03"]).tolist(),
        ),
    ],
)
def test_doubt_names_the_column_the_line_and_a_way_out(cells, message, way_out, expected):
    text = "Title\nk;x\n\n" + "".join(f"{at};{cell}\n" for at, cell in enumerate(cells.split()))
    with pytest.raises(pr.PriorlyError, match=f"line 6: column 'x' has .*{message}"):
        read(text)
    np.testing.assert_equal(read(text, **way_out)["x"].tolist(), expected)
    assert read(text, columns=["K"])["K"].tolist() == [0, 1, 2]


def test_a_slip_far_down_a_large_file_is_found(rng):
    lines = [f"{x:.5f},{at}" for at, x in enumerate(rng.normal(size=30_000))]
    assert read("\n".join(["x,id", *lines, "1.5,007"]))["id"].iloc[-1] == "007"
    assert np.isnan(read("\n".join(["x,id", *lines, "n/a,1"]))["x"].iloc[-1])
    with pytest.raises(pr.PriorlyError, match="line 30002: column 'x' has 'high'"):
        read("\n".join(["x,id", *lines, "high,1"]))


def test_what_only_looks_doubtful():
    assert read("x\n1,5\n2,25\n")["x"].tolist() == [1.5, 2.25]
    assert read("x\n0\n1\n2\n3+\n")["x"].tolist() == ["0", "1", "2", "3+"]
    assert len(read("k,x\na,1\nb,2\nTotal,9\n")) == 3
    assert read("x\n-5\n10\n0\n")["x"].tolist() == [-5, 10, 0]
    assert read("x\nNone\nSome\n")["x"].tolist() == ["None", "Some"]
    assert read(",x\n0,a\n1,b\n").columns.tolist() == ["column 1", "x"]
    assert read("t\n2024-01-15T10:00:00+02:00\n15 Jan 2024 8:00 AM\n")["t"].nunique() == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"a,b\n1,2\n3,4\n5,6,7\n8,9\n", "line 4 has 3 cells"),
        (b"a,b\n1,2\n3,4\n5\n", "line 4 has 1 cells"),
        (b'a,b\n1,2\n3,4\n3,"x\n5,6\n', "line 4 is never closed"),
        (b"a,a\n1,2\n", "more than one column named 'a'"),
        (b"1.5,2\n3.5,4\n", "column names"),
        (b'{"a": 1}\n{"a": \n', "line 2"),
        (b"PK\x03\x04junk", "workbook"),
        (gzip.compress(b"a,b\n1,2\n", mtime=0)[:-6], "ended"),
    ],
)
def test_broken_files_are_named(content, message):
    with pytest.raises(pr.PriorlyError, match=message):
        read(content)


def test_a_file_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(sources, "MOST_UNPACKED_BYTES", 1000)
    with pytest.raises(pr.PriorlyError, match="unpacks to more than 1,000"):
        read(gzip.compress(b"a\n" + b"1\n" * 1000))


@given(
    st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=8),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), ("|", ".")]),
)
def test_what_pandas_writes_reads_back(values, marks):
    frame = pd.DataFrame({"x": [0.5, *values], "label": 'a "b", c;\nd', "n": 7})
    text = frame.to_csv(index=False, sep=marks[0], decimal=marks[1])
    pd.testing.assert_frame_equal(read(text), frame, check_exact=True)


def test_written_text_cannot_become_a_formula():
    texts = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", " =1", "-1.5", "a=b"]
    write_csv(pd.DataFrame({"=name": texts, "n": -1}), file := io.BytesIO())
    back = pd.read_csv(io.BytesIO(file.getvalue()))
    assert back["'=name"].tolist() == [*(f"'{text}" for text in texts[:6]), "-1.5", "a=b"]
    assert (back["n"] == -1).all()


@pytest.mark.parametrize("padding", [1, 40_000])
def test_a_stray_quote_does_not_merge_rows(tmp_path, padding):
    path, start = tmp_path / "texts.tsv", "kind\ttext\n" + "ham\tplain\n" * padding
    start += 'ham\t"two\nlines"\n'
    path.write_text(start + 'ham\t"three\nmore\nlines"\n')
    assert list(pr.read_table(path).text[-2:]) == ["two\nlines", "three\nmore\nlines"]
    path.write_text(start + 'ham\t"Keep it\nspam\twin\nham\tsay "hi there\n')
    with pytest.raises(pr.PriorlyError, match=f"lines {padding + 4} to {padding + 6} into one"):
        pr.read_table(path)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le"])
def test_an_accent_far_down_a_file(encoding):
    text = "k,x\n" + "plain,1\n" * 50_000 + "café,2\n"
    assert read(text.encode(encoding))["k"].iloc[-1] == "café"


def test_utf8_with_one_rare_character_is_not_taken_for_windows_text(tmp_path):
    rows = [f"{at}.5,−{at % 7}.0,ab" if at % 2 else f"{at}.5,{at % 7}.0,cd" for at in range(300)]
    (tmp_path / "t.csv").write_text("\n".join(["a,b,c", *rows]), "utf-8")
    assert pr.read_table(tmp_path / "t.csv")["b"].min() == -6
