"""When a fit would hold something of a single row, and the notice that a saved file does."""

from collections.abc import Mapping
from typing import Any

from priorly.errors import listing
from priorly.progress import notice

# A mean and a variance give back the values of up to two rows.
FEWEST_ROWS = 3
# Fewer labels than this with a row each are rare categories, and no list of names.
_FEWEST_NAMES = 10


def personal_labels(totals: Mapping[Any, float]) -> set[Any]:
    """The labels that belong to single rows, as names do. `totals` has each label's rows."""
    if are_identifiers(len(totals), sum(totals.values())):
        return set(totals)
    single = {label for label, rows in totals.items() if rows <= 1 and isinstance(label, str)}
    return single if len(single) >= _FEWEST_NAMES else set()


def are_identifiers(n_labels: int, n_rows: float) -> bool:
    """Whether a column has so many labels that each stands for three rows or fewer, on average."""
    return n_labels >= _FEWEST_NAMES and n_labels >= n_rows / 3


def announce_identifiers(columns: list[str]) -> None:
    if columns:
        notice(f"left out as identifiers: {listing(columns)}")
