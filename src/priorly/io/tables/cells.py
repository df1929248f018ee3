"""What a column of text holds: numbers, booleans, dates or labels. Nothing ambiguous is guessed."""

import unicodedata
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from priorly.io.tables import dates, numbers
from priorly.io.tables.containers import from_arrow
from priorly.io.tables.labels import TRUTHS, fold
from priorly.io.tables.numbers import matches
from priorly.numerics.arrays import Array

MISSING = (
    *("", "NA", "na", "N/A", "n/a", "N/a", "#N/A", "#n/a", "#NA", "<NA>", "n.a.", "N.A."),
    *("NaN", "nan", "NAN", "NULL", "null", "Null", "NaT"),
)
_FEW_LEVELS = 10
_PROSE_LENGTH = 30
# As a number, version 1.10 or well 1E2 would lose its name.
_RENAMED_BY_PARSING = r"\.[0-9]+0$|^[0-9]+[eE][0-9]+$"
_CORRECT_IT = "correct it, name it with --missing, or make the column labels with --text"


class AmbiguityError(Exception):
    """A cell that could be read in two ways, with the fault and the way out."""

    def __init__(self, row: int, fault: str, way_out: str) -> None:
        self.row, self.fault, self.way_out = row, fault, way_out


class Rules(NamedTuple):
    """How to read one column. `decimal`, `dates`, `missing` and `ignore_case` are the user's.

    Attributes:
        marks: Gives the decimal marks that the file's other cells prove.
        lenient: A stray word or spelling stays in its cell, for a model to judge row by row.
        role: "text" keeps every cell as typed. "names" are never parsed, but may be missing or
            misspelled. "labels" are parsed only if that loses nothing. "declared" cells are
            text by the file's own word.
        stored: The cells that the file stores as numbers; None if it has no types.
        kind: What earlier pieces of the column held: "numbers", "booleans", "dates" or "labels".
        spellings: The labels of those pieces, by folded form.
    """

    separator: str
    marks: Callable[[], set[str]]
    decimal: str | None = None
    dates: str | None = None
    missing: Collection[str] = ()
    ignore_case: bool = False
    lenient: bool = False
    role: str | None = None
    stored: Collection[str] | None = None
    kind: str | None = None
    spellings: Mapping[str, str] = {}


def typed(column: Any, rules: Rules) -> pd.Series:
    """An Arrow column of text as a pandas column of the type that it holds."""
    has_rules = rules.role or rules.missing or rules.stored is not None
    may_be_plain = not has_rules and rules.kind in (None, "numbers")
    if may_be_plain and (plain := numbers.parse_plain(column, rules.decimal)) is not None:
        return from_arrow(plain)
    if rules.role in ("text", "declared"):
        return _as_typed(column, rules)
    distinct = _Distinct(column, rules, [*MISSING, *rules.missing])
    if rules.stored is not None and not rules.stored and distinct.has_versions():
        return _as_typed(column, rules)
    if len(distinct.texts) == 0 and rules.kind != "labels":
        return pd.Series(np.full(len(column), np.nan))
    return distinct.spread(distinct.values())


def _as_typed(column: Any, rules: Rules) -> pd.Series:
    if rules.role == "declared":
        distinct = _Distinct(column, rules, rules.missing)
        return distinct.spread(distinct.labels())
    distinct = _Distinct(column, rules, ["", *rules.missing])
    return distinct.spread(distinct.texts)


class _Distinct:
    """The distinct texts of a column that are not missing, and the code of each row."""

    def __init__(self, column: Any, rules: Rules, missing: Collection[str]) -> None:
        encoded = pc.dictionary_encode(column.cast(pa.large_string()))
        encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
        texts, codes = encoded.dictionary, encoded.indices.fill_null(-1).to_numpy()
        texts = texts if rules.role == "declared" else pc.utf8_trim_whitespace(texts)
        known = ~_among(texts, missing)
        self.rules, self.texts = rules, texts.filter(known)
        self.codes = np.append(np.where(known, np.cumsum(known) - 1, -1), -1)[codes]
        self.counts = np.bincount(self.codes + 1, minlength=len(self.texts) + 1)[1:]
        self._rows_with_na = np.isin(codes, np.flatnonzero(_among(texts, ["NA"]) & ~known))

    def spread(self, values: Any) -> pd.Series:
        """From a value for each distinct text to one for each row."""
        if isinstance(values, np.ndarray) and values.dtype == object:
            return pd.Series(np.append(values, np.nan)[self.codes])
        return from_arrow(pa.array(values).take(pa.array(self.codes, mask=self.codes < 0)))

    def values(self) -> Any:
        kind = self.rules.kind
        if (values := self._parsed()) is not None:
            return values
        if kind not in (None, "labels") and not self.rules.lenient:
            raise self._ambiguity(~self._look_like(kind), f"among {kind}", _CORRECT_IT)
        self._check_na()
        return self.labels()

    def _parsed(self) -> Any:
        """Booleans, numbers or dates; None for labels."""
        role, known = self.rules.role, self.rules.kind
        if role == "names" or (role == "labels" and matches(self.texts, _RENAMED_BY_PARSING).any()):
            return None
        readers = {"booleans": self._booleans, "numbers": self._numbers, "dates": self._dates}
        found = (read() for kind, read in readers.items() if known in (None, kind))
        try:
            return next((values for values in found if values is not None), None)
        except AmbiguityError:
            if role == "labels":
                return None
            raise

    def _look_like(self, kind: str) -> Array:
        if kind == "numbers":
            point, comma = numbers.readable(numbers.bare(self.texts)).values()
            return (point | comma) & ~matches(self.texts, numbers.IDENTIFIER)
        if kind == "dates":
            return matches(self.texts, dates.PATTERN)
        return _among(pc.utf8_lower(self.texts), TRUTHS)

    def _ambiguity(self, among: Array, fault: str, way_out: str) -> AmbiguityError:
        at = int(among.argmax())
        shown = repr(self.texts[at].as_py()[:60])
        return AmbiguityError(int((self.codes == at).argmax()), f"{shown} {fault}", way_out)

    def has_versions(self) -> bool:
        """Whether two texts differ only as 1.1 and 1.10 do."""
        padded = self.texts.filter(matches(self.texts, r"^[0-9]+\.[0-9]+0$"))
        return bool(_among(self.texts, pc.utf8_rtrim(padded, "0").to_pylist()).any())

    def _check_na(self) -> None:
        """Among codes such as EU and APAC, NA may be North America or Namibia."""
        if self.rules.lenient or "NA" in self.rules.missing or not self._rows_with_na.any():
            return
        if len(self.texts) and matches(self.texts, "^[A-Z]{2,5}$").all():
            fault = f"'NA' beside codes such as {self.texts[0].as_py()!r}"
            way_out = "keep it as a label with --text, or name it with --missing"
            raise AmbiguityError(int(self._rows_with_na.argmax()), fault, way_out)

    def _booleans(self) -> Array | None:
        if not self._look_like("booleans").all():
            return None
        return np.array([TRUTHS[text.lower()] for text in self.texts.to_pylist()])

    def _numbers(self) -> Array | None:
        texts, stored = numbers.bare(self.texts), _among(self.texts, self.rules.stored or ())
        fits = {mark: fit | stored for mark, fit in numbers.readable(texts).items()}
        either, marked = fits["."] | fits[","], matches(texts, "[.,]")
        if matches(texts, numbers.IDENTIFIER).any() and not marked[either].any():
            return None
        if not either.all() and not self._are_strays(either):
            return None
        mark = self._decimal_mark(fits, marked & either & ~stored)
        good, percent = fits[mark], matches(texts, "%$")
        # Beside 12%, a bare 15 could be 15% or 1,500%.
        unitless = ~percent & ~stored & matches(texts, "[1-9]") & percent[good].any()
        if not self.rules.lenient:
            if not either.all():
                raise self._ambiguity(~either, "among numbers", _CORRECT_IT)
            if (odd := ~good | unitless).any():
                others = "percentages" if good.all() else f"numbers whose decimal mark is {mark!r}"
                raise self._ambiguity(odd, f"among {others}", "write all the numbers in one way")
        good = good & ~unitless
        values = numbers.parse(texts.filter(good), mark, stored[good])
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
        words = not matches(self.texts, "[0-9]")[~numeric].all()
        decimals = matches(self.texts, "[.,]")[numeric].any()
        return bool(share >= 0.98 or (share >= 0.5 and (words or decimals)))

    def _decimal_mark(self, fits: dict[str, Array], marked: Array) -> str:
        if self.rules.decimal is not None:
            return self.rules.decimal
        if (fits["."] != fits[","]).any():
            return max(fits, key=lambda mark: self.counts[fits[mark]].sum())
        if not marked.any():
            return "."
        proven = self.rules.marks()
        has_comma = matches(self.texts, ",")[marked].any()
        if not (has_comma or "," in proven or self.rules.separator == ";"):
            return "."
        if len(proven) == 1:
            return min(proven)
        fault = "with a mark that may be for decimals or for thousands"
        raise self._ambiguity(marked, fault, "give the decimal mark: --decimal . or --decimal ,")

    def _dates(self) -> Any:
        if 2 * self.counts[self._look_like("dates")].sum() < self.counts.sum():
            return None
        orders = ["dmy"]
        if matches(self.texts, r"^\d\d?[-/]\d").any():
            orders.append("mdy")
        if matches(self.texts, r"^\d\d-\d\d-\d\d\b").any():
            orders.append("ymd")
        orders = [self.rules.dates] if self.rules.dates else orders
        # The pieces of one column must all have one type.
        zoned = self.rules.kind is None
        readings = [dates.parse(self.texts.to_pandas(), order, zoned) for order in orders]
        best = max(readings, key=lambda times: times.count())
        good = best.notna().to_numpy()
        if not good.all() and not (self.rules.lenient and good.any()):
            raise self._ambiguity(~good, "among dates", _CORRECT_IT)
        for other in readings:
            if other.count() == best.count() and not other.equals(best):
                differ = (other.to_numpy("M8[us]") != best.to_numpy("M8[us]")) & good
                way_out = "give the order: --dates dmy, mdy or ymd"
                raise self._ambiguity(differ, "as a date in either order", way_out)
        return best

    def labels(self) -> Any:
        if not len(self.texts) or pc.mean(pc.utf8_length(self.texts)).as_py() > _PROSE_LENGTH:
            return self.texts
        labels = [unicodedata.normalize("NFC", text) for text in self.texts.to_pylist()]
        usual = dict(self.rules.spellings)
        # Pieces that are read apart must agree on how to spell a label that is new to them.
        apart = self.rules.kind is not None and self.rules.ignore_case
        for at in np.argsort(-self.counts, kind="stable").tolist():
            key = fold(labels[at])
            spelling = usual.setdefault(key, key if apart else labels[at])
            if self.rules.ignore_case:
                labels[at] = spelling
            elif spelling != labels[at] and not self.rules.lenient:
                way_out = "join them with --ignore-case, or keep them apart with --text"
                raise self._ambiguity(np.arange(len(labels)) == at, f"beside {spelling!r}", way_out)
        return labels


def _among(texts: Any, values: Collection[str]) -> Array:
    return pc.is_in(texts, pa.array(list(values), texts.type)).to_numpy(zero_copy_only=False)
