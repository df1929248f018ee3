"""A file that holds a bare matrix of numbers, such as a blur kernel or correlations."""

import io
import os
import re
from pathlib import Path

import numpy as np

from priorly.errors import PriorlyError
from priorly.io.tables.sources import as_utf8, read_bytes
from priorly.numerics.arrays import Matrix


def read_matrix(path: str | os.PathLike[str]) -> Matrix:
    """NumPy's `.npy`, or text (maybe gzipped) with a row a line and no header."""
    path = Path(path)
    try:
        if path.suffix.lower() == ".npy":
            return np.atleast_2d(np.load(path, allow_pickle=False)).astype(np.float64)
        text = as_utf8(read_bytes(path), None).decode()
        # Where something else parts the cells, a comma can only be a decimal mark.
        commas_are_decimal = "." not in text and re.search(r"\d[ \t;]+-?\d", text)
        text = text.replace(",", "." if commas_are_decimal else " ").replace(";", " ")
        if not text.strip():
            raise ValueError("it holds no numbers")
        return np.loadtxt(io.StringIO(text.replace('"', ""), newline=None), ndmin=2)
    except (OSError, EOFError, ValueError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("; use")[0]
        raise PriorlyError(f"cannot read {path} as a matrix of numbers alone: {cause}") from None
