"""Numbers as people spell them. Each function takes an Arrow array of text."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from priorly.io.tables.grid import SAMPLE_ROWS
from priorly.numerics.arrays import Array

IDENTIFIER = r"^(0[0-9]+|[0-9]{19,})$"
PERCENT_KEY = "priorly.percentages"
"""Where in a table's `attrs` the reader notes the columns that were written as percentages."""
_SPACERS = " '’\u00a0\u202f\u2009"
_CURRENCY = r"^([(+-]?)[$€£¥][ \x{a0}]*|[ \x{a0}]?[$€£¥]$"
_THOUSANDS = {".": ",", ",": "."}


def _pattern(decimal: str, thousands: str) -> str:
    western = rf"[1-9][0-9]{{0,2}}([{thousands}{_SPACERS}][0-9]{{3}})+"
    indian = r"[1-9][0-9]?(,[0-9]{2})+,[0-9]{3}" if thousands == "," else western
    digits = rf"({western}|{indian}|[0-9]+)(\{decimal}[0-9]*)?|\{decimal}[0-9]+"
    return rf"(?i)^[+-]?(({digits})(e[+-]?[0-9]+|[{_SPACERS}]?%)?|inf|infinity)$"


def matches(texts: Any, pattern: str) -> Array:
    return pc.match_substring_regex(texts, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def bare(texts: Any) -> Any:
    """Without the currency sign if there is just one, and with a plain minus for − or brackets."""
    texts = pc.replace_substring(texts, "−", "-")
    if sum(bool(pc.any(pc.match_substring(texts, sign)).as_py()) for sign in "$€£¥") == 1:
        texts = pc.replace_substring_regex(texts, _CURRENCY, r"\1")
    # (1), (2) and (3) alone are more likely labels than debts.
    if matches(texts, r"^\([0-9]+\)$").all():
        return texts
    return pc.replace_substring_regex(texts, r"^\(([0-9.,].*)\)$", r"-\1")


def readable(texts: Any) -> dict[str, Array]:
    """For each decimal mark, which of the bare texts it reads as a number."""
    return {mark: matches(texts, _pattern(mark, other)) for mark, other in _THOUSANDS.items()}


def proven_marks(texts: Any) -> set[str]:
    """The marks that alone can read some cell, if most cells with a digit are numbers."""
    point, comma = readable(bare(pc.utf8_trim_whitespace(texts))).values()
    if 2 * (point | comma).sum() < matches(texts, "[0-9]").sum():
        return set()
    return {mark for mark, own in ((".", point & ~comma), (",", comma & ~point)) if own.any()}


def parse(texts: Any, mark: str, stored: Array) -> Array:
    """Bare texts that `mark` can read. Those under the mask `stored` always have a decimal point."""
    digits = pc.replace_substring_regex(texts, f"[{_THOUSANDS[mark]}{_SPACERS}]|^\\+", "")
    digits = pc.replace_substring(pc.replace_substring(digits, ",", "."), "%", "e-2")
    digits = pc.if_else(stored, texts, digits)
    is_whole = matches(digits, "^-?[0-9]{1,18}$").all()
    return digits.cast(pa.int64() if is_whole else pa.float64()).to_numpy()


def parse_plain(texts: Any, decimal: str | None) -> Any:
    """The quick way for numbers as a program writes them: an Arrow array, or None for any others."""
    sample = texts[:SAMPLE_ROWS]
    try:
        if matches(sample, r"^(-?[0-9]{1,18})?$").all():
            known = _empty_as_null(texts)
            whole = known.cast(pa.int64())
            # Arrow also reads 007 and 0x1F, and up to 19 digits.
            is_plain = pc.all(pc.equal(whole.cast(pa.string()), known)).as_py()
            return whole if is_plain and pc.max(whole).as_py() < 10**18 else None
        # No thousands are written as 0.123, 1.23 or 1.2345.
        if decimal != "," and matches(sample, r"^-?(0\.\d+|\d+\.(\d\d?|\d{4,}))$").any():
            return _empty_as_null(texts).cast(pa.float64())
    except pa.ArrowInvalid:
        pass
    return None


def _empty_as_null(texts: Any) -> Any:
    empty = pc.equal(texts, "")
    return pc.if_else(empty, None, texts) if pc.any(empty).as_py() else texts
