"""A trait and its covariates, matched to the genotyped samples by id."""

import io
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from priorly.errors import PriorlyError, listing, unknown
from priorly.io.formats.lines import read_lines
from priorly.io.tables.columns import as_frame
from priorly.io.tables.reader import TableFile
from priorly.numerics.arrays import Array, Matrix, Vector

_FAMILIES = ("auto", "gaussian", "bernoulli")
_ID_NAMES = ("iid", "#iid", "id", "sample", "sample_id", "eid")
_FAMILY_NAMES = ("fid", "#fid")
_CASE_LABELS = ("case", "cases", "affected", "yes", "y", "true")
_MISSING_CODE = -9
_CATALOG_MISSING = "#NA"
_LEAST_SPARE_SAMPLES = 10


class Study(NamedTuple):
    """`rows` are places in the .fam file. `basis` is orthonormal, and spans the covariates."""

    rows: Array
    trait: Vector
    basis: Matrix
    binary: bool
    notes: list[str]


def _open(source: Any, opening: dict[str, Any]) -> TableFile:
    if opening.get("separator") == " ":
        return _open_spaced(source, opening)
    try:
        file = TableFile.open(source, **opening)
    except PriorlyError as error:
        try:
            return _open_spaced(source, opening)
        except PriorlyError:
            raise error from None
    return file if len(file.names) > 1 else _open_spaced(source, opening)


def _open_spaced(source: Any, opening: dict[str, Any]) -> TableFile:
    """Cells parted by any run of spaces, as PLINK aligns its columns."""
    lines = read_lines(source, opening.get("encoding"))
    text = io.StringIO("\n".join(" ".join(line.split()) for line in lines))
    spaced = {"separator": opening.get("separator") or " ", "encoding": None}
    return TableFile.open(text, **(opening | spaced))


def as_table(source: Any) -> "Table":
    return source if isinstance(source, Table) else Table(source)


class Table:
    """A file or a frame. Names match in any letter case; a file's cells may be parted by spaces."""

    def __init__(self, source: Any, opening: Mapping[str, Any] | None = None, **rules: Any) -> None:
        """`opening` has arguments for `TableFile`, and `rules` for its `frame`."""
        self._file = self._frame = None
        self._rules = rules
        if isinstance(source, str | os.PathLike):
            self._file = _open(source, dict(opening or {}))
            self.names = self._file.names
        else:
            frame = as_frame(source)
            self._frame = frame.reset_index(drop=frame.index.name in (None, *frame)).rename(
                columns=str
            )
            self.names = list(self._frame.columns)

    def find(self, *names: str) -> str | None:
        """The first of these that the table has, as the table spells it."""
        spelled = {name.casefold(): name for name in self.names}
        found = (name if name in self.names else spelled.get(name.casefold()) for name in names)
        return next(filter(None, found), None)

    def column(self, name: str, text: bool = False) -> pd.Series:
        if (own := self.find(name)) is None:
            raise unknown("column", name, self.names)
        if self._file is not None:
            texts = [*self._rules.get("text", ()), *[own] * text]
            missing = [*self._rules.get("missing", ()), _CATALOG_MISSING]
            rules: dict[str, Any] = self._rules | {"text": texts, "missing": missing}
            values = self._file.frame([own], **rules)[own]
        else:
            assert self._frame is not None
            values = self._frame[own]
        return values.convert_dtypes().astype("string").str.strip() if text else values


def _match(samples: pd.DataFrame, table: Table, id_column: str | None) -> Array:
    """The table's row for each sample, or -1."""
    name = id_column or table.find(*_ID_NAMES) or table.names[0]
    theirs, ours = table.column(name, text=True), samples["id"]
    if ours.duplicated().any():
        if (family := table.find(*_FAMILY_NAMES)) is None:
            twice = ours[ours.duplicated()].iloc[0]
            raise PriorlyError(f"the id {twice!r} is in several families; add a column FID")
        theirs, ours = (
            table.column(family, text=True) + " " + theirs,
            samples["family"] + " " + ours,
        )
    shared = theirs[theirs.isin(ours).fillna(False)]
    for ids, where in ((ours, "the .fam file"), (shared, "the phenotypes")):
        if ids.duplicated().any():
            raise PriorlyError(
                f"{where}: more than one row for {listing(ids[ids.duplicated()], 3)}"
            )
    strays = theirs.drop(shared.index).dropna()
    bare = ours[~ours.isin(shared)].str.lstrip("0")
    if (cut := strays[strays.str.lstrip("0").isin(bare)]).size:
        raise PriorlyError(
            f"ids such as {cut.iloc[0]!r} match the .fam file's only without leading zeros; "
            "keep the id column as text"
        )
    if shared.empty:
        raise PriorlyError(
            f"no id in column {name!r} ({listing(strays, 2)}) is in the .fam file "
            f"({listing(ours, 2)}); name the column of ids with --id-column"
        )
    return pd.Series(shared.index, shared.to_numpy()).reindex(ours, fill_value=-1).to_numpy()


def _without_code(values: pd.Series, name: str, notes: list[str]) -> pd.Series:
    """PLINK writes -9 for a missing value. Among other values near or below it, it is a value."""
    if values.dtype.kind not in "iuf":
        return values.mask(values.astype("string").isin([str(_MISSING_CODE)]))
    values = values.astype(float)
    if np.isinf(values).any():
        raise PriorlyError(f"{name!r} has an infinite value")
    coded = values == _MISSING_CODE
    if not coded.any():
        return values
    real = values[~coded].min() <= _MISSING_CODE + 1
    notes.append(
        f"{name}: -9 is taken as {'a value' if real else 'missing'} in {coded.sum():,} rows"
    )
    return values if real else values.mask(coded)


def _read_trait(values: pd.Series, name: str, family: str) -> tuple[Vector, str | None]:
    """Numbers, with NaN where missing; and for a binary trait, the label of its cases."""
    numeric = values.dtype.kind in "iuf"
    values = values if numeric else values.astype("string")
    levels = sorted(values.dropna().unique().tolist())
    if len(levels) < 2:
        raise PriorlyError(f"the trait {name!r} " + ("never varies" if levels else "has no values"))
    if levels == [0, 1, 2] and family == "auto":
        raise PriorlyError(
            f"{name!r} holds 0, 1 and 2: give --family bernoulli if, as in PLINK, they mean "
            "missing, control and case, or --family gaussian if they are amounts"
        )
    if levels == [0, 1, 2] and family == "bernoulli":
        values, levels = values.mask(values == 0), [1, 2]
    if numeric and (family == "gaussian" or (family == "auto" and len(levels) > 2)):
        return values.to_numpy(float), None
    if len(levels) > 2 or family == "gaussian":
        wanted = "two classes" if numeric else "numbers" + " or two classes" * (family == "auto")
        raise PriorlyError(f"the trait {name!r} must hold {wanted}, not {listing(levels, 4)}")
    case = next((x for x in levels if str(x).casefold() in _CASE_LABELS), levels[1])
    cases = np.where(values.isna(), np.nan, values.isin([case]))
    return cases, f"{case:g}" if numeric else case


def _basis(covariates: pd.DataFrame) -> Matrix:
    count = len(covariates)
    columns = [np.ones((count, 1))]
    for name, values in covariates.items():
        if values.dtype.kind == "M":
            values = (values - values.min()).dt.total_seconds()
        if values.dtype.kind in "iuf":
            columns.append((values - values.mean()).to_numpy(float)[:, None])
        elif values.nunique() > count / 2:
            raise PriorlyError(f"the covariate {name!r} has {values.nunique():,} different labels")
        else:
            columns.append(pd.get_dummies(values).to_numpy(float))
    matrix = np.hstack(columns)
    axes, sizes, _ = np.linalg.svd(
        matrix / (np.linalg.norm(matrix, axis=0) + 1e-300), full_matrices=False
    )
    return axes[:, sizes > 1e-8]


def assemble(
    samples: pd.DataFrame,
    phenotypes: Any,
    trait: str | None,
    covariates: Sequence[str],
    id_column: str | None,
    family: str,
) -> Study:
    """Without a table, the trait is the .fam file's. That file can also supply `sex`."""
    if family not in _FAMILIES:
        raise unknown("family", family, _FAMILIES)
    notes: list[str] = []
    own = samples[["sex", "phenotype"]].apply(pd.to_numeric, errors="coerce")
    own["sex"] = own["sex"].where(own["sex"].isin([1, 2]))
    if phenotypes is None:
        table, rows, trait = Table(own), np.arange(len(own)), trait or "phenotype"
        if family == "auto" and set(own["phenotype"].dropna()) <= {_MISSING_CODE, 0, 1, 2}:
            family = "bernoulli"
    else:
        table = as_table(phenotypes)
        rows = _match(samples, table, id_column)
        if trait is None:
            taken = {
                table.find(n) for n in (*_ID_NAMES, *_FAMILY_NAMES, id_column or "", *covariates)
            }
            if len(others := [name for name in table.names[1:] if name not in taken]) != 1:
                raise PriorlyError(
                    f"name the trait with --trait; the columns are {listing(others)}"
                )
            (trait,) = others
        if absent := np.count_nonzero(rows < 0):
            notes.append(f"{absent:,} genotyped samples are left out: not in the phenotypes")
        if strays := len(table.column(trait)) - np.count_nonzero(rows >= 0):
            notes.append(f"{strays:,} rows of phenotypes are left out: not in the .fam file")

    def matched(name: str) -> pd.Series:
        if name.casefold() == "sex" and table.find(name) is None:
            return own["sex"]
        return _without_code(table.column(name).reindex(rows).reset_index(drop=True), name, notes)

    values, case = _read_trait(matched(trait), trait, family)
    others_frame = pd.DataFrame({name: matched(name) for name in covariates}, samples.index)
    used = np.flatnonzero(~np.isnan(values) & others_frame.notna().all(axis=1).to_numpy())
    if incomplete := np.count_nonzero(rows >= 0) - used.size:
        notes.append(f"{incomplete:,} samples are left out: the trait or a covariate is missing")
    basis, values = _basis(others_frame.iloc[used]) if used.size else np.empty((0, 1)), values[used]
    if used.size < basis.shape[1] + _LEAST_SPARE_SAMPLES:
        raise PriorlyError(f"only {used.size} samples have the trait and every covariate")
    for name, labels in (
        others_frame.iloc[used].select_dtypes(exclude=["number", "datetime"]).items()
    ):
        if lone := labels.drop_duplicates(keep=False).tolist():
            notes.append(f"{name}: only one sample has {listing(lone, 4)}, and so tells nothing")
    centred = values - values.mean()
    if np.linalg.norm(centred - basis @ (basis.T @ centred)) <= 1e-7 * np.linalg.norm(centred):
        raise PriorlyError(f"the trait {trait!r} does not vary once the covariates are known")
    kind = "continuous" if case is None else f"binary, with {values.sum():,.0f} cases ({case})"
    given = f", given {', '.join(covariates)}" * bool(covariates)
    heading = f"{trait}: {kind}{given}; {used.size:,} samples"
    return Study(used, values, basis, case is not None, [heading, *notes])
