import json

import numpy as np
import pandas as pd
import pytest

from priorly.cli.main import main
from priorly.io.formats.texts import read_texts
from tests.laws.cases.text import messages, ratings

ENVELOPE = b"From a@example.org Mon Jan  1 10:00:00 2024\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts, kinds = messages(np.random.default_rng(0))
    table = pd.DataFrame({"kind": np.where(kinds == 0, "spam", "ham"), "text": texts})
    table.to_csv("texts.csv", index=False)
    return tmp_path


def run(capsys, line):
    capsys.readouterr()
    assert main([*line.split(), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_cost_of_a_false_alarm_sets_the_threshold(capsys):
    assert run(capsys, "classify train texts.csv --label kind --save m")["rows"] == 120
    found = run(
        capsys, "classify predict m texts.csv --column text --false-alarm-cost 999 --explain"
    )
    table = pd.DataFrame(found["predictions"])
    assert table.flagged.equals(table["p(spam)"] > 0.999)
    assert 0 < table.flagged.sum() < (table.predicted == "spam").sum()
    assert table.because[table.flagged].str.startswith("b").all()
    assert run(capsys, "classify update m texts.csv --label kind")["rows"] == 240


def test_mail_is_decoded_and_none_is_lost(folder, capsys):
    coded = b"Subject: =?utf-8?q?caf=C3=A9?=\nContent-Transfer-Encoding: base64\n\nbHVuY2g=\n\n"
    broken = b"Subject: \xff\nContent-Type: text/html; charset=nope\n\n<b>prize</b> \xfe\n\n"
    (folder / "ham.mbox").write_bytes((ENVELOPE + coded) * 2)
    (folder / "spam.mbox").write_bytes((ENVELOPE + broken) * 3)
    (folder / "new.eml").write_bytes(broken)
    assert read_texts(folder / "ham.mbox").text.tolist() == ["café\nlunch"] * 2
    assert "prize" in read_texts(folder / "new.eml").text[0]
    assert "could not be decoded" in capsys.readouterr().err
    assert run(capsys, "classify train ham.mbox spam.mbox --save m")["rows"] == 5
    assert run(capsys, "classify predict m new.eml")["predictions"][0]["predicted"] == "spam"
    assert run(capsys, "classify update m new.eml --as spam")["rows"] == 6
    assert main(["classify", "update", "m", "new.eml", "ham.mbox"]) == 2


def test_folders_name_the_classes_and_are_not_overwritten(folder, capsys):
    for name in ("a", "b"):
        (folder / "all" / name).mkdir(parents=True)
        (folder / "all" / name / "1.txt").write_text(f"{name}\n{name}")
    assert list(run(capsys, "classify train all")["summary"]) == ["share[a]", "share[b]"]
    assert main(["classify", "train", "all", "--save", "all/a/1.txt"]) == 2


def test_topics_report_shows_documents_as_text(folder, capsys):
    (folder / "lines.txt").write_text(
        "\n".join(["<b> " + "bax " * 60, *messages(np.random.default_rng(0))[0], "."])
    )
    found = run(
        capsys, "topics lines.txt --topics 3 --seed 0 --quote --report r.html --output o.csv"
    )
    assert found["rows"] == len(pd.read_csv("o.csv")) == 122
    assert "&lt;b&gt; bax" in (folder / "r.html").read_text()
    assert run(capsys, "topics texts.csv --column text --seed 0")["n_components"] == 3


def test_recommend_leaves_out_what_was_rated(capsys):
    pairs, y = ratings(np.random.default_rng(0))
    pairs.assign(rating=y, timestamp=1).to_csv("r.csv", index=False)
    found = run(capsys, "recommend r.csv --user 3 --top 99 --seed 0 --save m")["recommendations"]
    assert set(found) == set(pairs.item) - set(pairs.item[pairs.user == 3])
    assert run(capsys, "predict m r.csv")["unpredicted"] == 0


def test_a_table_without_a_header_does_not_lose_its_first_row(folder, capsys):
    (folder / "bare.tsv").write_text("ham\tsee you\nspam\twin now\nham\tlunch at noon\n")
    assert main(["classify", "train", "bare.tsv", "--label", "ham"]) != 0
    assert "the first row may be data" in capsys.readouterr().err
