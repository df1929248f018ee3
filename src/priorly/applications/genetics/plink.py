"""PLINK 1 files. Genotypes stay on the disk, and are read a block of variants at a time."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from priorly.errors import PriorlyError, require
from priorly.numerics.arrays import Array, Vector
from priorly.numerics.compile.jit import kernel
from priorly.numerics.threads import slices

_SUFFIXES = (".bed", ".bim", ".fam")
_MAGIC = bytes([0x6C, 0x1B, 0x01])
_BLOCK_ENTRIES = 2**23
_BIM = ["chromosome", "variant", "centimorgans", "position", "allele", "other_allele"]
_FAM = ["family", "id", "father", "mother", "sex", "phenotype"]
_NOT_AUTOSOMES = {"x", "y", "xy", "mt", "m", "par1", "par2"}
# PLINK's numbers for X, Y, XY and MT in humans.
_HUMAN_CODES = {"23", "24", "25", "26"}


def autosomes(chromosomes: Iterable[str]) -> list[str]:
    """23 to 26 are autosomes only in a species that has higher numbers, or an X by name as well."""
    codes = {name: name.casefold().removeprefix("chr") for name in chromosomes}
    other_species = any(
        code == "x" or (code.isdecimal() and int(code) > 26) for code in codes.values()
    )
    excluded = _NOT_AUTOSOMES if other_species else _NOT_AUTOSOMES | _HUMAN_CODES
    return [name for name, code in codes.items() if code not in excluded]


def fileset(source: str | os.PathLike[str]) -> list[Path]:
    """The three files, from their common prefix or from the name of any."""
    path = Path(source)
    prefix = path.with_suffix("") if path.suffix in _SUFFIXES else path
    return [Path(f"{prefix}{suffix}") for suffix in _SUFFIXES]


def _read_fields(path: str | os.PathLike[str], names: list[str]) -> pd.DataFrame:
    try:
        with open(path, "rb") as file:
            table = pd.read_csv(
                file, sep=r"\s+", header=None, dtype=str, na_filter=False, quoting=3
            )
    except (OSError, ValueError) as error:
        raise PriorlyError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    short = np.flatnonzero(table.iloc[:, -1].fillna("") == "")
    if table.shape[1] != len(names) or short.size:
        line = short[0] + 1 if short.size else 1
        raise PriorlyError(f"{path}, row {line}: a PLINK file has {len(names)} fields in each row")
    return table.set_axis(names, axis=1)


def read_variants(path: str | os.PathLike[str]) -> pd.DataFrame:
    """A .bim file. `allele` is the one that is counted, PLINK's A1."""
    table = _read_fields(path, _BIM)
    positions = pd.to_numeric(table["position"], errors="coerce")
    if positions.isna().any():
        raise PriorlyError(
            f"{path}, row {positions.isna().argmax() + 1}: the position is no number"
        )
    table["position"] = positions.astype(np.int64)
    return table[["variant", "chromosome", "position", "allele", "other_allele"]]


class GenotypeBlock(NamedTuple):
    """Allele counts less their mean, (n_variants, n_samples), with zero for a missing call."""

    values: Array
    frequencies: Vector
    called: Vector
    squares: Vector

    def minor_counts(self) -> Vector:
        return 2 * self.called * np.minimum(self.frequencies, 1 - self.frequencies)


@kernel
def _centre(calls: Array, out: Array, facts: Array) -> None:
    for j in range(calls.shape[0]):
        called = total = squares = 0
        for i in range(calls.shape[1]):
            count = max(calls[j, i], 0)
            called += calls[j, i] >= 0
            total += count
            squares += count * count
        mean = total / max(called, 1)
        facts[0, j], facts[1, j], facts[2, j] = mean / 2, called, squares - total * mean
        for i in range(calls.shape[1]):
            out[j, i] = np.float32(calls[j, i]) - np.float32(mean) if calls[j, i] >= 0 else 0


class Genotypes:
    """`rows` are the samples in use, by their place in the .fam file."""

    def __init__(self, source: str | os.PathLike[str]) -> None:
        bed, bim, fam = fileset(source)
        reader = require("bed_reader", "genetics")
        try:
            with open(bed, "rb") as file:
                start, size = file.read(3), os.fstat(file.fileno()).st_size
        except OSError as error:
            raise PriorlyError(
                f"cannot read {bed}: {error.strerror}; summary statistics need an LD matrix"
                if Path(source).is_file() and Path(source).suffix not in _SUFFIXES
                else f"cannot read {bed}: {error.strerror}"
            ) from None
        if start != _MAGIC:
            raise PriorlyError(f"{bed} is not a PLINK 1 genotype file in variant-major order")
        self.variants, self.samples = read_variants(bim), _read_fields(fam, _FAM)
        counts = len(self.samples), len(self.variants)
        if size != (wanted := 3 + -(-counts[0] // 4) * counts[1]):
            raise PriorlyError(
                f"{bed} has {size:,} bytes, but {counts[0]:,} samples and {counts[1]:,} variants "
                f"need {wanted:,}: a file is truncated, or from another set"
            )
        self._bed = reader.open_bed(bed.resolve(), *counts, num_threads=1)
        self.rows: Array = np.arange(counts[0])

    def read(self, variants: Array) -> GenotypeBlock:
        calls = self._bed.read(np.s_[self.rows, variants], "int8", order="F").T
        values, facts = np.empty(calls.shape, np.float32), np.empty((3, len(calls)))
        _centre(calls, values, facts)
        return GenotypeBlock(values, *facts)

    def blocks(self, variants: Array) -> list[Array]:
        """The variants, in pieces that are small enough to read."""
        return [variants[part] for part in slices(variants.size, _BLOCK_ENTRIES // self.rows.size)]

    def chromosomes(self) -> dict[str, Array]:
        """The variants of each, in order of position."""
        positions = self.variants["position"].to_numpy()
        groups = self.variants.groupby("chromosome", sort=False).indices
        return {
            name: own[np.argsort(positions[own], kind="stable")] for name, own in groups.items()
        }
