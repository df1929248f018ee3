"""Summary statistics, and an LD matrix brought into their order and onto their alleles."""

import functools
import os
from typing import Any

import numpy as np
import pandas as pd

from priorly.applications.genetics.phenotypes import Table, as_table
from priorly.applications.genetics.plink import read_variants
from priorly.applications.genetics.scan import log_bayes_factors
from priorly.errors import PriorlyError, listing
from priorly.io.formats.matrices import read_matrix
from priorly.numerics.arrays import Array, Matrix
from priorly.numerics.special import special

# Each column's names in the common formats, in order of preference.
_IDS = ("variant", "snp", "rsid", "variant_id", "id", "markername", "markerid", "snpid", "rs")
_LABELS = {
    "chromosome": ("chromosome", "chr", "chrom", "#chrom"),
    "allele": ("allele", "effect_allele", "ea", "a1", "allele1"),
    "other_allele": (
        "other_allele",
        "nea",
        "non_effect_allele",
        "a2",
        "omitted",
        "allele0",
        "allele2",
    ),
}
_NUMBERS = {
    "position": ("position", "pos", "bp", "base_pair_location", "genpos", "ps"),
    "effect": ("effect", "beta", "b", "log_odds"),
    "odds_ratio": ("or", "odds_ratio"),
    "std_error": ("std_error", "se", "standard_error", "stderr", "log(or)_se"),
    "z": ("z", "zscore", "z_score", "z_stat", "t_stat"),
    "n": ("n", "obs_ct", "nmiss", "sample_size"),
}
# SAIGE's effects are those of Allele2, where METAL's and BOLT's are those of Allele1.
_SAIGE_COLUMNS = ("af_allele2", "ac_allele2", "markerid", "p.value")
_SAIGE_ALLELES = {"allele": ("allele2",), "other_allele": ("allele1",)}
_NO_ID = ("#NA", "NA", ".", "")
_OTHER_STRAND = str.maketrans("ACGT", "TGCA")


def _read_columns(given: Table) -> pd.DataFrame:
    """The columns that are understood, under our names, with a row for each variant."""
    spellings, table = _LABELS | _NUMBERS, pd.DataFrame()
    if given.find(*_SAIGE_COLUMNS) and given.find("allele1") and given.find("allele2"):
        spellings |= _SAIGE_ALLELES
    if tests := given.find("test"):
        # Beside a column TEST, STAT is PLINK 1.9's Wald statistic.
        spellings |= {"z": (*_NUMBERS["z"], "stat")}
    for name, choices in spellings.items():
        if (own := given.find(*choices)) is not None:
            table[name] = given.column(own, text=True) if name in _LABELS else _numbers(given, own)
    if "n" not in table and given.find("n_case") and given.find("n_ctrl"):
        table["n"] = _numbers(given, "n_case") + _numbers(given, "n_ctrl")
    if given.find(*_IDS):
        table["variant"] = _variant_ids(given, table)
    # PLINK follows each variant's additive test with a row for each covariate.
    if tests and (additive := given.column(tests, text=True).isin(["ADD"])).any():
        table = table[additive].reset_index(drop=True)
    return table


def _numbers(given: Table, name: str) -> pd.Series:
    values = given.column(name)
    if values.dtype.kind not in "iuf":
        raise PriorlyError(f"the column {name!r} must hold numbers")
    return values


def _variant_ids(given: Table, table: pd.DataFrame) -> pd.Series:
    """Each variant's id from the first column that has one, or else its place, as in 7:117559590."""
    columns = [given.column(name, text=True) for name in _IDS if given.find(name)]
    ids = functools.reduce(pd.Series.fillna, [own.mask(own.isin(_NO_ID)) for own in columns])
    if ids.hasnans and "chromosome" in table and "position" in table:
        ids = ids.fillna(
            table["chromosome"] + ":" + table["position"].convert_dtypes().astype("string")
        )
    return ids.fillna("row " + pd.Series(range(1, len(ids) + 1), ids.index).astype("string"))


def _without_failed_tests(table: pd.DataFrame) -> pd.DataFrame:
    """A test that did not converge has an infinite figure or an odds ratio of 0, and says nothing."""
    figures = [name for name in ("effect", "odds_ratio", "std_error", "z") if name in table]
    failed = table[figures].isin([np.inf, -np.inf]).any(axis=1)
    if "odds_ratio" in table:
        failed |= table["odds_ratio"].isin([0])
    return table.assign(**{name: table[name].mask(failed) for name in figures})


def read_statistics(source: Any, n: float | None) -> tuple[pd.DataFrame, float]:
    """A row for each variant, with its Bayes factor; and the size of the sample."""
    given = as_table(source)
    table = _without_failed_tests(_read_columns(given))
    for name in ("odds_ratio", "std_error"):
        if name in table and (table[name] <= 0).any():
            raise PriorlyError(f"each {name.replace('_', ' ')} must be positive")
    if "odds_ratio" in table and "effect" not in table:
        table["effect"] = np.log(table["odds_ratio"])
    if "z" not in table and "effect" in table and "std_error" in table:
        table["z"] = table["effect"] / table["std_error"]
    if "z" not in table or "variant" not in table:
        raise PriorlyError(
            "summary statistics need a column SNP, and either Z, or BETA or OR with SE; "
            f"the columns are {listing(given.names)}"
        )
    if n is None and "n" not in table:
        raise PriorlyError("give the size of the sample, with --n or a column N")
    n = float(table["n"].median() if n is None else n)
    if not 2 < n < np.inf:
        raise PriorlyError(f"n must be over 2, not {n:g}")
    z = table["z"].to_numpy(float, na_value=np.nan)
    if np.isnan(z).all():
        raise PriorlyError("no variant has a z-score")
    table["p_value"] = 2 * special.ndtr(-np.abs(z))
    plain = z * np.sqrt((n - 1) / (n - 2 + z**2))
    table["log10_bayes_factor"] = log_bayes_factors(plain, np.full(z.size, n)) / np.log(10)
    for name, default in (("chromosome", ""), ("position", np.arange(1, z.size + 1))):
        table[name] = table.get(name, default)
    first = ["variant", "chromosome", "position"]
    return table[[*first, *(c for c in table if c not in (*first, "n", "odds_ratio"))]], n


def _signs(table: pd.DataFrame, panel: pd.DataFrame) -> Array:
    """1 where both count the same allele, -1 where they count opposite ones, and else 0."""
    first, second = (panel[name].str.upper().to_numpy() for name in ("allele", "other_allele"))
    signs = np.zeros(len(table))
    for strand in (_OTHER_STRAND, {}):
        own, other = (
            table[name].fillna("").str.upper().str.translate(strand).to_numpy()
            if name in table
            else None
            for name in ("allele", "other_allele")
        )
        if other is None and strand:
            continue
        signs[(own == first) & (other is None or other == second)] = 1
        signs[(own == second) & (other is None or other == first)] = -1
    return signs


def align(table: pd.DataFrame, ld: Any, ld_variants: Any) -> tuple[Array, Matrix, list[str]]:
    """The rows of the table that can be fine-mapped, their correlations, and what was done."""
    matrix = read_matrix(ld) if isinstance(ld, str | os.PathLike) else np.asarray(ld)
    panel = None if ld_variants is None else read_variants(ld_variants)
    count = len(table if panel is None else panel)
    if matrix.shape != (count, count) or matrix.dtype.kind not in "iuf":
        way_out = "; name its variants with --ld-variants" * (panel is None)
        raise PriorlyError(
            f"the LD matrix must be {count:,} x {count:,} numbers, not of shape {matrix.shape}{way_out}"
        )
    places, signs = np.arange(count), np.ones(count)
    notes = ["The LD matrix is taken to follow the table's order and effect alleles"]
    if panel is not None:
        if "allele" not in table:
            raise PriorlyError("to match the LD matrix, the statistics need a column effect_allele")
        names = panel["variant"].drop_duplicates(keep=False)
        places = (
            pd.Series(names.index, names.to_numpy())
            .reindex(table["variant"], fill_value=-1)
            .to_numpy()
        )
        signs = _signs(table, panel.iloc[places]) * (places >= 0)
        signs[table["variant"].duplicated(keep=False)] = 0
        notes = [f"{(signs < 0).sum():,} variants count the other allele in the LD matrix"]
    rows = np.flatnonzero((signs != 0) & table["z"].notna() & ~np.isnan(matrix.diagonal()[places]))
    if not rows.size:
        raise PriorlyError(
            "no variant has the same id and alleles in the statistics and the LD matrix"
        )
    if rows.size < len(table):
        notes.append(
            f"{len(table) - rows.size:,} variants are not fine-mapped: they lack a z-score, or one "
            "match by id and alleles in the LD matrix"
        )
    matrix = matrix[np.ix_(places[rows], places[rows])] * signs[rows]
    matrix *= signs[rows, None]
    return rows, matrix, notes
