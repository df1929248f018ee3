"""One table gives one result, through every container and every format."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import priorly as pr
from tests.laws.case import needs

pytestmark = pytest.mark.filterwarnings("ignore::priorly.errors.CheckWarning")


def _arrow(table):
    return pa.Table.from_pandas(table, preserve_index=False).replace_schema_metadata()


def _decimals(table):
    """As a database exports it: exact decimals, and days without a time."""
    arrow = _arrow(table)
    kinds = {pa.float64(): pa.decimal128(38, 6), pa.timestamp("us"): pa.date32()}
    return arrow.cast(pa.schema([(f.name, kinds.get(f.type, f.type)) for f in arrow.schema]))


def _file(write):
    def through(table, folder):
        write(table, folder / "table.xlsx")
        return pr.read_table(folder / "table.xlsx")

    return through


CONTAINERS = {
    "nullable pandas": lambda t, _: t.convert_dtypes(),
    "Arrow-backed pandas": lambda t, _: _decimals(t).to_pandas(types_mapper=pd.ArrowDtype),
    "Arrow": lambda t, _: _arrow(t),
    "Arrow decimals": lambda t, _: _decimals(t),
    "Polars": lambda t, _: pl.from_arrow(_arrow(t)),
    "CSV": _file(lambda t, path: t.to_csv(path, index=False)),
    "German CSV": _file(lambda t, path: t.to_csv(path, index=False, sep=";", decimal=",")),
    "Excel": _file(lambda t, path: t.to_excel(path, index=False)),
    "Parquet": _file(lambda t, path: t.to_parquet(path)),
    "JSON Lines": _file(
        lambda t, path: t.to_json(path, orient="records", lines=True, date_format="iso")
    ),
}


def _as_table(rows):
    """Rounded, so that every format holds the same numbers."""
    if isinstance(rows, np.ndarray):
        rows = pd.DataFrame(rows).add_prefix("x")
    labels = rows.select_dtypes("category")
    return rows.astype({name: labels[name].cat.categories.dtype for name in labels}).round(4)


def _takes_a_table(case):
    rows = case.sample()[0]
    is_matrix = isinstance(rows, np.ndarray) and rows.ndim == 2 and rows.dtype.kind == "f"
    is_table = isinstance(rows, pd.DataFrame) and isinstance(rows.index, pd.RangeIndex)
    return case.estimator != "Model" and (is_matrix or is_table)


def _fitted(case, rows, others):
    return case.make().fit(rows, *others).summary().select_dtypes("number")


@needs(_takes_a_table)
def test_one_table_gives_one_fit(case, tmp_path):
    rows, *others = case.sample()
    table = _as_table(rows)
    expected = _fitted(case, table, others)
    for name, convert in CONTAINERS.items():
        found = _fitted(case, convert(table, tmp_path), others)
        np.testing.assert_allclose(found, expected, 1e-6, 1e-9, err_msg=name)


def _takes_floats(case):
    rows = case.sample()[0]
    return case.estimator != "Model" and isinstance(rows, np.ndarray) and rows.dtype == float


@needs(_takes_floats)
def test_a_masked_value_is_a_missing_one(case):
    rows, *others = case.sample()
    mask = np.zeros(rows.shape, bool)
    mask.flat[[3, 17]] = True
    masked = np.ma.array(np.where(mask, -999.0, rows), mask=mask)
    try:
        expected = _fitted(case, np.where(mask, np.nan, rows), others)
    except pr.PriorlyError:
        with pytest.raises(pr.PriorlyError):
            _fitted(case, masked, others)
    else:
        np.testing.assert_allclose(_fitted(case, masked, others), expected)


@pytest.mark.parametrize("name", [*CONTAINERS, "Dask"])
def test_every_type_of_column_gives_one_regression(name, rng, tmp_path):
    table = pd.DataFrame(
        {
            "x": rng.normal(size=60).round(3),
            "count": rng.integers(9, size=60),
            "region": rng.choice(["west", "east", "north"], 60),
            "smoker": rng.random(60) < 0.5,
            "day": np.datetime64("2024-01-01", "us") + rng.integers(99, size=60).astype("m8[D]"),
            "y": rng.normal(size=60).round(3),
        }
    )
    table.loc[[4, 9], "x"], table.loc[7, "region"] = np.nan, None
    if name == "Dask":
        rows = dd.from_pandas(CONTAINERS["Arrow-backed pandas"](table, None), npartitions=3)
    else:
        rows = CONTAINERS[name](table, tmp_path)
    expected, found = (pr.Regression("y ~ .", random_state=0).fit(x) for x in (table, rows))
    assert (found.n_rows_, found.n_missing_) == (57, 3)
    pd.testing.assert_frame_equal(found.summary(), expected.summary(), rtol=1e-6)
