"""No file that a model writes holds a marked row, name or text, unless saving it said so."""

import base64
import copy
import io
import re
import warnings
import zipfile

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import priorly as pr
from priorly import distributions as dist
from priorly.cli.main import main
from tests.laws.case import first_of_its_estimator, needs

NOTICE = "Share it as you would the data"
SENTENCE = "quokka owes zebu money"
NAMES = [f"Zq{a}{b}vik Xo{b}{a}sen" for a in "abcdefghij" for b in "klmnopqrstuv"]


def contents(folder):
    """The text of every file in a folder, and every array in the archives among them."""
    texts, arrays = [], []
    for path in folder.iterdir():
        if not zipfile.is_zipfile(path):
            texts.append(page := path.read_bytes().decode(errors="replace"))
            pictures = map(base64.b64decode, re.findall(r"svg\+xml;base64,([\w+/=]+)", page))
            texts += [picture.decode() for picture in pictures]
            continue
        with zipfile.ZipFile(path) as archive:
            texts.append(archive.read("model.json").decode())
            names = [name for name in archive.namelist() if name.endswith(".npy")]
            arrays += [np.load(io.BytesIO(archive.read(name))) for name in names]
    texts += [str(array.tolist()) for array in arrays if array.dtype.kind in "US"]
    return " ".join(texts).casefold(), [array for array in arrays if array.dtype.kind in "fiu"]


def written(model, folder):
    model.save(folder / "model.priorly")
    model.report(folder / "report.html")
    return contents(folder)


def measured_columns(data):
    """Each column of fractional numbers in the arguments of `fit`."""
    for part in data:
        values = part.select_dtypes(float) if isinstance(part, pd.DataFrame) else part
        if not isinstance(part, list) and np.asarray(values).dtype.kind == "f":
            yield from np.asarray(values).reshape(len(part), -1).T


def marked(data):
    """The data with a marked sentence, and marked digits in the last row's fractional numbers."""

    def mark(values):
        values = np.array(values)
        values[-1] = np.where(values[-1] % 1 > 0, values[-1] * (1 + 7.3e-7), values[-1])
        return values

    def mark_part(part):
        if isinstance(part, list):
            return (
                [*part[:-1], SENTENCE]
                if isinstance(part[-1], str) and " " in "".join(part)
                else part
            )
        if isinstance(part, pd.DataFrame):
            return part.assign(**{name: mark(part[name]) for name in part.select_dtypes(float)})
        return mark(part) if np.asarray(part).dtype.kind == "f" else part

    return tuple(map(mark_part, copy.deepcopy(data)))


def holds_column(arrays, column):
    """Whether an array holds the column's marked value, or the whole column in any units."""
    if column[-1] % 1 > 0 and any(np.isclose(own, column[-1], 1e-13, 0).any() for own in arrays):
        return True
    known = np.isfinite(column)
    by_row = [own.reshape(len(own), -1) for own in arrays if own.shape[:1] == column.shape]
    with np.errstate(all="ignore"):
        return any(
            abs(np.corrcoef(saved[known], column[known])[0, 1]) > 0.999
            for own in by_row
            for saved in own.T
        )


@needs(first_of_its_estimator)
@pytest.mark.filterwarnings("ignore::priorly.errors.CheckWarning")
def test_files_hold_no_marked_row_unless_saving_says_so(case, tmp_path, capsys):
    data = marked(case.sample())
    text, arrays = written(case.make().fit(*data), tmp_path)
    leaks = SENTENCE in text or any(holds_column(arrays, own) for own in measured_columns(data))
    said = NOTICE in capsys.readouterr().err
    assert said or not leaks
    assert said == bool(type(case.fitted).saved_state().rows)


@pytest.fixture
def staff(rng):
    team = rng.integers(2, size=120)
    numbers = {"age": rng.normal(30 + 20 * team, 3), "salary": rng.normal(4e4 + 3e4 * team, 3e3)}
    return pd.DataFrame({"name": NAMES, **numbers, "team": np.array(["red", "blue"])[team]})


def has_a_name(text):
    return any(word in text for name in NAMES for word in name.casefold().split())


@pytest.mark.parametrize("streamed", [False, True])
def test_a_column_of_names_is_left_out(staff, streamed, tmp_path, capsys):
    table = dd.from_pandas(staff, npartitions=2) if streamed else staff
    for model, plain in [
        (pr.Mixture(random_state=0), lambda rows: (rows,)),
        (pr.NaiveBayes(), lambda rows: (rows.drop(columns="team"), rows["team"])),
    ]:
        with_names = model.fit(*plain(table)).predict_proba(staff)
        assert not has_a_name(written(model, tmp_path)[0])
        assert model.posterior_
        messages = capsys.readouterr().err
        assert "left out as identifiers: 'name'" in messages
        assert NOTICE not in messages
        without = model.fit(*plain(table.drop(columns="name"))).predict_proba(staff)
        np.testing.assert_allclose(with_names, without, atol=1e-9)


def test_names_among_common_labels_count_as_missing(staff, tmp_path):
    staff["name"] = staff.name.where(staff.index < 30, staff.team)
    assert not has_a_name(written(pr.Mixture(random_state=0).fit(staff), tmp_path)[0])


def test_a_model_that_needs_the_names_says_so(staff, tmp_path, capsys):
    categories = staff[["name"]].astype("category")
    with warnings.catch_warnings(action="ignore", category=pr.CheckWarning):
        models = [
            pr.Mixture(2, {"name": dist.Categorical}, random_state=0).fit(staff),
            pr.NaiveBayes().fit(categories, staff.team),
            pr.Regression("age ~ name").fit(staff),
            pr.BayesianNetwork().fit(staff[["name", "team"]]),
            pr.Conjugate(dist.Normal).fit(staff.age, groups=staff.name),
        ]
    for model in models:
        model.save(tmp_path / "model.priorly")
        assert has_a_name(contents(tmp_path)[0])
        assert NOTICE in capsys.readouterr().err


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
@pytest.mark.parametrize("estimator", [pr.Mixture, pr.GaussianMixture])
def test_a_cluster_of_one_row_does_not_give_it_back(staff, estimator, covariance, tmp_path, capsys):
    rows = staff[["age", "salary"]].copy()
    rows.loc[119] = person = 97.0, 950_000.0
    estimator(covariance=covariance, random_state=0).fit(rows).save(tmp_path / "model.priorly")
    model = pr.load(tmp_path / "model.priorly")
    assert NOTICE not in capsys.readouterr().err
    assert "Withheld for having under 3 rows" in str(model)
    assert np.bincount(model.predict(rows))[-1] == 1
    assert model.score_samples(rows).argmin() == 119
    (block,), (data,) = model.clusters_.blocks, model.clusters_.totals.statistics
    means = block.centre + block.unit * data.mean
    assert not np.isclose(means, person, 0.3).any()
    # Nor is the row the difference between all the rows and the other clusters.
    np.testing.assert_allclose(block.centre, rows[:119].mean(), 1e-4)
    np.testing.assert_allclose(block.unit, rows[:119].std(ddof=0), 1e-3)
    teams = rows[:119].groupby(staff.team).mean()
    np.testing.assert_allclose(np.sort(means[:2], axis=0), np.sort(teams, axis=0), 1e-3)


def test_a_small_cluster_that_is_kept_is_announced(staff, tmp_path, capsys):
    model = pr.Mixture(random_state=0).fit(staff[["age", "salary"]])
    model.partial_fit({"age": [97.0], "salary": [950_000.0]}).save(tmp_path / "model.priorly")
    assert "one or two rows in cluster 2" in capsys.readouterr().err


def test_a_state_of_one_step_is_announced(rng, tmp_path, capsys):
    steps = np.where(np.arange(100) == 50, 500.0, rng.normal(size=100))
    pr.HiddenMarkovModel(2, random_state=0).fit(steps).save(tmp_path / "model.priorly")
    assert "a state to themselves" in capsys.readouterr().err


def test_short_texts_in_a_table_are_kept_as_words(staff, tmp_path):
    words = [name.split()[0].casefold() for name in NAMES[:12]]
    notes = [f"{first} {second} late" for first in words for second in words][:120]
    model = pr.NaiveBayes().fit(staff[["age"]].assign(note=notes), staff.team)
    text, _ = written(model, tmp_path)
    assert words[0] in text
    assert not any(note in text for note in notes)


@pytest.mark.parametrize("quote", [[], ["--quote"]])
def test_a_topic_report_quotes_only_when_asked(tmp_path, quote):
    texts = ["goal match team coach", "vote party seat poll"] * 20
    (source := tmp_path / "texts.txt").write_text("\n".join(f"{x} and {x}" for x in texts))
    (folder := tmp_path / "out").mkdir()
    files = ["--report", str(folder / "report.html"), "--save", str(folder / "model.priorly")]
    assert main(["topics", str(source), "--topics", "2", "--seed", "0", *files, *quote]) == 0
    assert ("coach and goal" in contents(folder)[0]) == bool(quote)


def test_a_name_with_two_rows_is_still_a_name(rng, tmp_path):
    table = pd.DataFrame({"who": NAMES * 2, "x": rng.normal(size=2 * len(NAMES))})
    text, _ = written(pr.Mixture(2, random_state=0).fit(table), tmp_path)
    assert NAMES[0].casefold() not in text
