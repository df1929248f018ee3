"""What a column of text holds: numbers, truths, dates or labels. Doubt is never settled by a guess."""

import unicodedata
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from priorly.io.tables import dates
from priorly.io.tables.grid import SAMPLE_ROWS
from priorly.io.tables.labels import TRUTHS, fold
from priorly.numerics.arrays import Array

MISSING = (
    *("", "NA", "na", "N/A", "n/a", "N/a", "#N/A", "#n/a", "#NA", "<NA>", "n.a.", "N.A."),
    *("NaN", "nan", "NAN", "NULL", "null", "Null", "NaT"),
)
_SPACERS = " '’\u00a0\u202f\u2009"
_IDENTIFIER = r"^(0[0-9]+|[0-9]{19,})$"
_CURRENCY = r"^([+-]?)[$€£¥] ?|[ \x{a0}]?[$€£¥]$"
_FEW_LEVELS = 10
_MANY_CELLS = 1000
_PROSE_LENGTH = 30


def _number_pattern(decimal: str, thousands: str) -> str:
    western = rf"[1-9][0-9]{{0,2}}([{thousands}{_SPACERS}][0-9]{{3}})+"
    indian = r"[1-9][0-9]?(,[0-9]{2})+,[0-9]{3}" if thousands == "," else western
    digits = rf"({western}|{indian}|[0-9]+)(\{decimal}[0-9]*)?|\{decimal}[0-9]+"
    return rf"(?i)^[+-]?(({digits})(e[+-]?[0-9]+)?|inf|infinity)$"


_OTHER = {".": ",", ",": "."}
_NUMBERS = {mark: _number_pattern(mark, other) for mark, other in _OTHER.items()}


class AmbiguityError(Exception):
    """A cell that could be read in two ways, with the fault and the way out."""

    def __init__(self, row: int, fault: str, way_out: str) -> None:
        self.row, self.fault, self.way_out = row, fault, way_out


class Rules(NamedTuple):
    """`marks()` gives the decimal marks that the file's other cells prove.

    With `lenient`, a stray word or spelling stays in its cell, for a model to judge row by row.
    `kind` is what earlier rows of the column held, if any were read apart from these: "numbers",
    "truths", "dates" or "labels". `spellings` are then their labels, by folded form.
    """

    separator: str
    marks: Callable[[], set[str]]
    decimal: str | None
    dates: str | None
    missing: Collection[str]
    ignore_case: bool
    lenient: bool
    kind: str | None = None
    spellings: Mapping[str, str] = {}


def _matches(texts: Any, pattern: str) -> Array:
    return pc.match_substring_regex(texts, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def _bare(texts: Any) -> Any:
    """With plain minus signs, and without the currency sign if there is just one."""
    texts = pc.replace_substring(texts, "−", "-")
    signs = sum(bool(pc.any(pc.match_substring(texts, sign)).as_py()) for sign in "$€£¥")
    return pc.replace_substring_regex(texts, _CURRENCY, r"\1") if signs == 1 else texts


def proven_marks(column: Any) -> set[str]:
    """The decimal mark of a column of numbers that only one mark can read."""
    texts = _bare(pc.utf8_trim_whitespace(column))
    point, comma = (_matches(texts, pattern) for pattern in _NUMBERS.values())
    if 2 * (point | comma).sum() < (~pc.is_in(texts, pa.array(MISSING)).to_numpy(False)).sum():
        return set()
    return {mark for mark, own in ((".", point & ~comma), (",", comma & ~point)) if own.any()}


def are_plain_decimals(column: Any) -> bool:
    """Whether a sample of a column shows that all of it may be parsed as floats straight away."""
    plain = _matches(column, r"^(-?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?)?$").all()
    return bool(plain) and proven_marks(column) == {"."}


def typed(column: Any, rules: Rules, as_text: bool = False) -> Any:
    """An Arrow column of text as the values of a pandas column."""
    plain = not (as_text or rules.missing) and rules.kind in (None, "numbers")
    if plain and (whole := _plain_integers(column)) is not None:
        return whole
    if plain and rules.decimal != "," and (decimals := _plain_decimals(column)) is not None:
        return decimals
    encoded = pc.dictionary_encode(column.fill_null(""))
    encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    texts = pc.utf8_trim_whitespace(encoded.dictionary)
    missing = pa.array(["", *rules.missing, *(() if as_text else MISSING)], texts.type)
    known = ~pc.is_in(texts, missing).to_numpy(zero_copy_only=False)
    codes = encoded.indices.to_numpy()
    codes = codes if known.all() else np.where(known, np.cumsum(known) - 1, -1)[codes]
    texts = texts.filter(known)
    if as_text:
        return _spread(texts.to_pandas(), codes)
    if len(texts) == 0 and rules.kind != "labels":
        return np.full(codes.size, np.nan)
    return _spread(_Distinct(texts, codes, rules).values(), codes)


def _plain_decimals(column: Any) -> Array | None:
    """As a large file's reader takes them, for a column that was kept as text."""
    if len(column) < _MANY_CELLS or not are_plain_decimals(column[:SAMPLE_ROWS]):
        return None
    try:
        numbers = pc.if_else(pc.equal(column, ""), None, column).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return np.require(numbers.to_numpy(zero_copy_only=False), requirements="W")


def _plain_integers(column: Any) -> Array | None:
    if len(column) == 0 or column.null_count or not column[0].as_py().lstrip("-").isdigit():
        return None
    try:
        numbers = column.cast(pa.int64())
    except pa.ArrowInvalid:
        return None
    values = np.require(numbers.to_numpy(), requirements="W")
    low, high = int(values.min()), int(values.max())
    if max(-low, high) >= 10**18:
        return None
    # Any character beyond those that the numbers need is a leading zero, or a hexadecimal's x.
    sizes = np.abs(values) if low < 0 else values
    powers = (10**k for k in range(1, len(str(max(-low, high)))))
    needed = values.size + sum(np.count_nonzero(sizes >= power) for power in powers)
    needed += np.count_nonzero(values < 0)
    return values if pc.sum(pc.binary_length(column)).as_py() == needed else None


def _spread(values: Any, codes: Array) -> Any:
    """Distinct values to their rows. Missing values make floats of integers, unless that would
    round them.
    """
    series = pd.Series(values)
    if missing := bool((codes < 0).any()):
        if series.dtype == bool:
            series = series.astype("boolean")
        elif series.dtype.kind == "i" and series.abs().max() > 2**53:
            series = series.astype("Int64")
    if isinstance(series.dtype, np.dtype):
        return pd.api.extensions.take(series.to_numpy(), codes, allow_fill=missing)
    return series.array.take(codes, allow_fill=missing)


class _Distinct:
    """The distinct texts of a column, in order of appearance, and the code of each row."""

    def __init__(self, texts: Any, codes: Array, rules: Rules) -> None:
        self.texts, self.codes, self.rules = texts, codes, rules
        self.counts = np.bincount(np.add(codes, 1, dtype=np.intp), minlength=len(texts) + 1)[1:]

    def values(self) -> Any:
        readers = {"truths": self._truths, "numbers": self._numbers, "dates": self._dates}
        kind = self.rules.kind
        for name, read in readers.items():
            if kind in (None, name) and (values := read()) is not None:
                return values
        if kind in readers and not self.rules.lenient:
            way_out = "correct it, name it with --missing, or make the column labels with --text"
            raise self._ambiguity(~self._look_like(kind), f"among {kind}", way_out)
        return self._labels()

    def _look_like(self, kind: str) -> Array:
        if kind == "numbers":
            numeric = _matches(_bare(self.texts), "|".join(f"({x})" for x in _NUMBERS.values()))
            return numeric & ~_matches(self.texts, _IDENTIFIER)
        return _matches(
            self.texts, dates.PATTERN if kind == "dates" else f"(?i)^({'|'.join(TRUTHS)})$"
        )

    def _truths(self) -> Any:
        lower = pc.utf8_lower(self.texts)
        if pc.all(pc.is_in(lower, pa.array(list(TRUTHS), lower.type))).as_py():
            return np.array([TRUTHS[text] for text in lower.to_pylist()])
        return None

    def _ambiguity(self, among: Array, fault: str, way_out: str) -> AmbiguityError:
        at = int(among.argmax())
        shown = repr(self.texts[at].as_py()[:60])
        return AmbiguityError(int((self.codes == at).argmax()), f"{shown} {fault}", way_out)

    def _numbers(self) -> Any:
        texts = _bare(self.texts)
        fits = {mark: _matches(texts, pattern) for mark, pattern in _NUMBERS.items()}
        either = fits["."] | fits[","]
        if _matches(texts, _IDENTIFIER).any() and not _matches(texts, "[.,]")[either].any():
            return None
        if not either.all() and not self._are_strays(either):
            return None
        mark = self._decimal_mark(fits)
        good = fits[mark]
        if not good.all() and not self.rules.lenient:
            if either.all():
                fault = f"among numbers whose decimal mark is {mark!r}"
                raise self._ambiguity(~good, fault, "write all the numbers in one way")
            way_out = "correct it, name it with --missing, or make the column labels with --text"
            raise self._ambiguity(~either, "among numbers", way_out)
        digits = pc.replace_substring_regex(
            texts.filter(good), f"[{_OTHER[mark]}{_SPACERS}]|^\\+", ""
        )
        whole = _matches(digits, "^-?[0-9]{1,18}$").all()
        numbers = pc.replace_substring(digits, ",", ".").cast(pa.int64() if whole else pa.float64())
        return self._beside_strays(numbers.to_numpy(), good)

    def _beside_strays(self, values: Array, good: Array) -> Array:
        if good.all():
            return values
        mixed = np.array(self.texts.to_pylist(), object)
        mixed[good] = values.tolist()
        return mixed

    def _are_strays(self, numeric: Array) -> bool:
        """Whether the other cells are slips in a column of numbers, or levels as in 1, 2, 3+."""
        share = self.counts[numeric].sum() / self.counts.sum()
        if numeric.sum() > _FEW_LEVELS and max(share, numeric.mean()) >= 0.5:
            return True
        percent = _matches(self.texts, r"^[+-]?[0-9.,]+\s?%$")
        if percent.sum() > _FEW_LEVELS and not self.rules.lenient:
            way_out = "write it as a plain number, or make the column labels with --text"
            raise self._ambiguity(percent, "as a percentage or a fraction", way_out)
        words = not _matches(self.texts, "[0-9]")[~numeric].all()
        decimals = _matches(self.texts, "[.,]")[numeric].any()
        return bool(share >= 0.98 or (share >= 0.5 and (words or decimals)))

    def _decimal_mark(self, fits: dict[str, Array]) -> str:
        if self.rules.decimal is not None:
            return self.rules.decimal
        point, comma = (self.counts[fit].sum() for fit in fits.values())
        if point != comma or (fits["."] != fits[","]).any():
            return "." if point >= comma else ","
        marked = _matches(self.texts, "[.,]") & fits["."]
        if not marked.any():
            return "."
        proven = self.rules.marks()
        has_comma = _matches(self.texts, ",")[marked].any()
        if not (has_comma or "," in proven or self.rules.separator == ";"):
            return "."
        if len(proven) == 1:
            return min(proven)
        fault = "with a mark that may be for decimals or for thousands"
        raise self._ambiguity(marked, fault, "give the decimal mark: --decimal . or --decimal ,")

    def _dates(self) -> Any:
        like = _matches(self.texts, dates.PATTERN)
        if 2 * self.counts[like].sum() < self.counts.sum():
            return None
        texts = self.texts.to_pandas()
        orders = ["dmy", "mdy"] if _matches(self.texts, r"^\d\d?[-/.]\d").any() else ["dmy"]
        if _matches(self.texts, r"^\d\d?\.\d").any():
            orders = ["dmy"]
        if _matches(self.texts, r"^\d\d-\d\d-\d\d\b").any():
            orders.append("ymd")
        readings = [
            dates.parse(texts, o) for o in ([self.rules.dates] if self.rules.dates else orders)
        ]
        best = max(readings, key=lambda times: times.count())
        good = best.notna().to_numpy()
        if not good.all() and not (self.rules.lenient and good.any()):
            way_out = "correct it, name it with --missing, or make the column labels with --text"
            raise self._ambiguity(~good, "among dates", way_out)
        for other in readings:
            if other.count() == best.count() and not other.equals(best):
                way_out = "give the order: --dates dmy, mdy or ymd"
                raise self._ambiguity(
                    (other != best).to_numpy() & good, "as a date in either order", way_out
                )
        return best

    def _labels(self) -> Any:
        if not len(self.texts) or pc.mean(pc.utf8_length(self.texts)).as_py() > _PROSE_LENGTH:
            return self.texts.to_pandas()
        labels = [unicodedata.normalize("NFC", text) for text in self.texts.to_pylist()]
        usual: dict[str, str] = {}
        # Pieces that are read apart must agree on how to spell a label that is new to them.
        apart = self.rules.kind is not None and self.rules.ignore_case
        for at in np.argsort(-self.counts, kind="stable").tolist():
            key = fold(labels[at])
            spelling = self.rules.spellings.get(key) or usual.setdefault(
                key, key if apart else labels[at]
            )
            if self.rules.ignore_case:
                labels[at] = spelling
            elif spelling != labels[at] and not self.rules.lenient:
                way_out = "join them with --ignore-case, or keep them apart with --text"
                raise self._ambiguity(np.arange(len(labels)) == at, f"beside {spelling!r}", way_out)
        return labels
