import datetime
import errno
import json
import os
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import priorly as pr
from priorly import distributions as dist
from priorly.io.saving import archive
from priorly.io.saving.schema import check_shapes
from tests.io.forging import forge

TABLE = {"y": [1.0, 2.5, 2.0, 4.5, 3.0, 0.5], "x": [1, 2, 3, 4, 5, 6.0], "f": [*"abcabc"]}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "m.priorly"
    pr.Regression("y ~ log(x) + f", random_state=0).fit(TABLE).save(path)
    return path


def round_trip(saved, value):
    model = pr.load(saved)
    model.anything_ = value
    model.save(path := saved.with_name("other.priorly"))
    return pr.load(path).anything_


LEAVES = st.one_of(
    st.none(), st.booleans(), st.integers(), st.floats(), st.text(), st.binary(), st.dates()
)
KEYS = st.one_of(st.integers(), st.text(), st.tuples(st.booleans(), st.text()))


@given(
    st.recursive(
        LEAVES, lambda x: st.lists(x) | st.tuples(x, x) | st.dictionaries(KEYS, x), max_leaves=8
    )
)
def test_plain_values_keep_their_types(saved, value):
    assert repr(round_trip(saved, value)) == repr(value)


def test_arrays_tables_distributions_and_estimators_survive(saved):
    frame = pd.DataFrame(
        {
            "label": pd.Series([1, "1", True], dtype=object),
            "text": ["a b", None, "c"],
            "order": pd.Categorical(["lo", "hi", "lo"], ["lo", "hi"], ordered=True),
            "gaps": pd.array([1, None, 3], "Int64"),
            "when": pd.date_range("2024-01-01", periods=3, tz="Europe/Paris"),
        }
    ).set_axis(pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)], names=["g", "n"]))
    series = pd.Series([1.0, 2.0], pd.date_range("2024-01-31", periods=2, freq="ME"), name="s")
    plain = [
        np.asfortranarray(np.eye(2, 3, dtype=np.float32)),
        np.array([(1, 2), "a", None], object),
        np.array(["a", "bc"]),
        np.int32(3),
        np.datetime64("2024-01-01"),
        datetime.timedelta(1, 2),
        pd.period_range("2024-01", periods=2, freq="M"),
        dist.Bernoulli(logit=[0.5, 1.0]),
        pr.LinearRegression(draws=50),
    ]
    matrix = sparse.csc_array(np.triu(np.ones((3, 4))))
    back = round_trip(saved, [frame, series, matrix, pr.load(saved), plain])
    pd.testing.assert_frame_equal(back[0], frame)
    assert [type(label) for label in back[0]["label"]] == [int, str, bool]
    pd.testing.assert_series_equal(back[1], series)
    assert (type(back[2]), (back[2] != matrix).nnz) == (sparse.csc_array, 0)
    assert str(back[3]) == str(pr.load(saved))
    assert repr(back[4]) == repr(plain)


def test_code_is_refused_by_name(saved):
    with pytest.raises(pr.PriorlyError, match=r"cannot save Regression\.anything_.*no code"):
        round_trip(saved, [print])


def test_a_regression_is_saved_without_its_rows(tmp_path, rng):
    table = pd.DataFrame({"x": rng.normal(size=4000), "y": rng.normal(size=4000)})
    pr.Regression("y ~ x", random_state=rng).fit(table).save(tmp_path / "m")
    assert all(array.size < 4000 for array in archive.read_archive(tmp_path / "m")[2])


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file(saved, tmp_path, monkeypatch, fault):
    def fail(descriptor):
        raise fault

    (path := tmp_path / "m").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(pr.PriorlyError if isinstance(fault, OSError) else KeyboardInterrupt):
        pr.load(saved).save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@given(st.floats(0, 0.999), st.booleans())
def test_a_cut_or_flipped_file_is_refused_or_unharmed(saved, place, cut):
    data = bytearray(saved.read_bytes())
    at = int(place * len(data))
    data[at] ^= 0x55
    (path := saved.with_name("broken")).write_bytes(data[:at] if cut else data)
    try:
        found = str(pr.load(path))
    except pr.PriorlyError as error:
        found = str(error)
    assert found.startswith("cannot load") or (not cut and found == str(pr.load(saved)))


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": archive.FORMAT + 1}, "upgrade priorly"), ({"note": 1}, "was altered")],
)
def test_a_newer_or_edited_file_is_refused(saved, tmp_path, change, message):
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(tmp_path / "m", "w") as new:
        for name in old.namelist():
            data = old.read(name)
            new.writestr(name, json.dumps(json.loads(data) | change) if ".json" in name else data)
    with pytest.raises(pr.PriorlyError, match=message):
        pr.load(tmp_path / "m")


def test_the_unpacked_size_is_limited(saved, monkeypatch):
    monkeypatch.setattr(archive, "MOST_BYTES", 1000)
    with pytest.raises(pr.PriorlyError, match="may unpack to 1,000 bytes"):
        pr.load(saved)


@pytest.mark.parametrize(
    "change",
    [
        lambda tree, _: tree.update(estimator="this.s"),
        lambda tree, _: tree.update(estimator="load"),
        lambda tree, _: tree["state"].update(n_rows_={"record": "this.s", "fields": {}}),
        lambda tree, _: tree["state"].update(
            n_rows_={"kind": "eval", "of": ["__import__('this')"]}
        ),
        lambda tree, _: tree["state"].update(predict=1),
        lambda tree, _: tree["state"].update(n_rows_={"array": 0}),
        lambda tree, _: tree["state"].update(n_rows_=json.loads("[" * 200 + "]" * 200)),
        lambda tree, _: tree["annotations"].update(predict=1),
        lambda tree, _: tree["state"].pop("n_rows_"),
        lambda tree, _: tree.update(json.loads(json.dumps(tree).replace('"log"', '"exec"'))),
        lambda _, arrays: arrays.__setitem__(0, np.zeros(99)),
    ],
)
def test_a_forged_file_is_refused_and_imports_nothing(saved, tmp_path, change):
    with pytest.raises(pr.PriorlyError, match="cannot load"):
        pr.load(forge(saved, tmp_path / "m", change))
    assert "this" not in sys.modules


def test_declared_shapes():
    shapes = {"means": "k d", "owners": "n < k", "width": "d"}
    good = {"means": np.zeros((2, 3)), "owners": np.array([0, 1, 1]), "width": 3}
    check_shapes(good, shapes)
    for bad in (
        {"owners": np.array([2])},
        {"owners": np.array([-1])},
        {"width": 4},
        {"means": np.zeros(2)},
    ):
        with pytest.raises(ValueError, match=next(iter(bad))):
            check_shapes(good | bad, shapes)
