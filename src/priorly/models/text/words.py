"""The one tokeniser, and count matrices whose columns are words."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute
from scipy import sparse

from priorly.errors import PriorlyError
from priorly.numerics.threads import map_threads, slices

_PIECE_TEXTS = 100_000


def as_texts(values: Any) -> Any:
    """An Arrow array of texts, in which a missing text is an empty one."""
    if isinstance(values, str | bytes):
        raise PriorlyError("expected a list of texts, not one text: put it in a list")
    try:
        texts = pa.array(values, from_pandas=True)
        texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
        if texts.null_count < len(texts) and "string" not in str(texts.type):
            raise TypeError(f"these are of type {texts.type}")
        return texts.cast(pa.large_string()).fill_null("")
    except (pa.ArrowException, TypeError, UnicodeError) as error:
        raise PriorlyError(f"expected a list of texts: {error}") from None


def is_matrix(values: Any) -> bool:
    """Whether the input has columns, and so is no list of texts."""
    if isinstance(values, list | tuple):
        return bool(values) and np.ndim(values[0]) > 0
    return len(getattr(values, "shape", ())) == 2


def as_counts(values: Any) -> Any:
    try:
        counts = sparse.csr_array(values if sparse.issparse(values) else np.asarray(values, float))
    except (TypeError, ValueError) as error:
        raise PriorlyError(f"expected a matrix of counts: {error}") from None
    counts = counts.astype(float)
    if counts.ndim != 2 or not ((counts.data >= 0) & (counts.data < np.inf)).all():
        raise PriorlyError("counts must form a matrix, and be finite and not negative")
    counts.sum_duplicates()
    counts.eliminate_zeros()
    return counts


def count_words(values: Any) -> tuple[Any, list[str]]:
    """Counts (n_texts, n_words), and the words in sorted order.

    A word is a symbol, a punctuation mark, or a run of letters and digits in any script. Case is
    ignored and every digit is read as 0, so that all prices or telephone numbers look alike.
    """
    texts = as_texts(values)
    if not len(texts):
        return sparse.csr_array((0, 0)), []
    parts = [texts[rows] for rows in slices(len(texts), _PIECE_TEXTS)]
    pieces = list(map_threads(_count_piece, parts))
    words = sorted({word for _, own in pieces for word in own})
    counts = sparse.vstack([onto(found, own, words) for found, own in pieces], format="csr")
    counts.sort_indices()
    return counts, words


def _count_piece(texts: Any) -> tuple[Any, list[str]]:
    # Cutting at spaces is cheap, and leaves the dear work to be done once for each distinct chunk.
    counts, chunks = _count_matrix(compute.ascii_split_whitespace(texts))
    folded = [unicodedata.normalize("NFKC", chunk).casefold() for chunk in chunks.to_pylist()]
    chunks = pa.array(folded, pa.large_string())
    for pattern, replacement in ((r"\p{Nd}", "0"), (r"[\pZ\pC]+|([\pP\pS])", r" \1 ")):
        chunks = compute.replace_substring_regex(chunks, pattern, replacement)
    within, words = _count_matrix(compute.ascii_split_whitespace(chunks))
    kept = np.flatnonzero(compute.binary_length(words).to_numpy())
    return counts @ within[:, kept], words.take(kept).to_pylist()


def _count_matrix(lists: Any) -> tuple[Any, Any]:
    coded = lists.flatten().dictionary_encode()
    entries = np.ones(len(coded)), coded.indices.to_numpy().copy(), lists.offsets.to_numpy().copy()
    return sparse.csr_array(entries, (len(lists), len(coded.dictionary))), coded.dictionary


def onto(counts: Any, own: Sequence[Any], vocabulary: Sequence[Any]) -> Any:
    """The same counts with the columns of `vocabulary`. Words that it lacks are left out."""
    at = pd.Index(vocabulary, dtype=object).get_indexer(pd.Index(own, dtype=object))
    counts = counts if (at >= 0).all() else counts[:, np.flatnonzero(at >= 0)]
    entries = counts.data, at[at >= 0][counts.indices], counts.indptr
    return sparse.csr_array(entries, (counts.shape[0], len(vocabulary)))


def grown(vocabulary: Sequence[Any], words: Sequence[Any]) -> list[Any]:
    return list(dict.fromkeys([*vocabulary, *words]))
