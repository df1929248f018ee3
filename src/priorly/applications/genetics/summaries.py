"""Summary statistics, and an LD matrix brought into their order and onto their alleles."""

import os
from typing import Any

import numpy as np
import pandas as pd

from priorly.applications.genetics.phenotypes import as_table
from priorly.applications.genetics.plink import read_variants
from priorly.applications.genetics.scan import log_bayes_factors
from priorly.errors import PriorlyError, listing
from priorly.io.formats.matrices import read_matrix
from priorly.numerics.arrays import Array, Matrix
from priorly.numerics.special import special

# Each column's names in the common formats, in order of preference.
_LABELS = {
    "variant": ("variant", "snp", "rsid", "variant_id", "id", "markername", "rs"),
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
_OTHER_STRAND = str.maketrans("ACGT", "TGCA")


def read_statistics(source: Any, n: float | None) -> tuple[pd.DataFrame, float]:
    """A row for each variant, with its Bayes factor; and the size of the sample."""
    given, table = as_table(source), pd.DataFrame()
    for name, spellings in (_LABELS | _NUMBERS).items():
        if (own := given.find(*spellings)) is not None:
            table[name] = values = given.column(own, text=name in _LABELS)
            if name in _NUMBERS and (values.dtype.kind not in "iuf" or np.isinf(values).any()):
                raise PriorlyError(f"the column {own!r} must hold finite numbers")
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
