"""Times put on an even grid, and the seasons that its spacing suggests."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from priorly.errors import PriorlyError
from priorly.numerics.arrays import Integers

MOST_STEPS = 10_000_000
_DAY = 86_400 * 10**6
# Months kept as day numbers would otherwise pass for a daily series that is nearly all gaps.
_WIDEST_LEAST_GAP = 20


@dataclass(frozen=True)
class Calendar:
    """Step i is at `first + i * stride`, counted in `unit`. A month's step falls on its `day`."""

    unit: str
    first: int
    stride: int
    day: int = 1
    zone: str | None = None

    @classmethod
    def of(cls, index: pd.Index) -> "Calendar":
        index, unit, day, zone = _times(index), "number", 1, None
        if isinstance(index, pd.DatetimeIndex):
            local = index.tz_localize(None).sort_values()
            least = np.diff(local.as_unit("us").asi8).min(initial=2**62)
            # Readings at one hour of the day follow the local clock through its changes.
            whole_days = (local - local.normalize()).nunique() == 1
            unit, day = "microsecond", int(local.day.max())
            zone = None if whole_days or index.tz is None else str(index.tz)
            index = index if zone else index.tz_localize(None)
            if least >= 28 * _DAY and (np.diff(local.as_unit("us").asi8) != 28 * _DAY).mean() > 0.5:
                unit = "month"
            elif whole_days and least == _DAY and len(local) > 10 and local.day_of_week.max() < 5:
                unit = "weekday"
        counts = cls(unit, 0, 1, day, zone).places(index)
        stride, missing = int(np.gcd.reduce(counts - counts.min())) or 1, np.diff(np.sort(counts))
        if unit == "number" and missing.size and missing.min() > _WIDEST_LEAST_GAP * stride:
            raise PriorlyError(
                f"the times are numbers from {missing.min():,} to {missing.max():,} apart, which is no "
                "even spacing; if they are a spreadsheet's dates, format them as dates"
            )
        return cls(unit, int(counts.min()), stride, day, zone)

    def places(self, index: pd.Index) -> Integers:
        index = _times(index)
        if isinstance(index, pd.DatetimeIndex) == (self.unit == "number"):
            raise PriorlyError("the new steps must have the same kind of index as the first")
        counts = index.to_numpy() if self.unit == "number" else self._counts(index)
        places, off = np.divmod(counts.astype(np.int64) - self.first, self.stride)
        if off.any():
            raise PriorlyError(f"{index[off > 0][0]} falls between the steps of the series")
        if (again := pd.Index(places).duplicated()).any():
            raise PriorlyError(f"{index[again][0]} is repeated: give one value for each time")
        return places

    def _counts(self, index: Any) -> Any:
        is_daily = not self.zone and (self.unit != "microsecond" or self.stride % _DAY == 0)
        is_local = is_daily or (index.tz is None and not self.zone)
        times = (index.tz_localize(None) if is_local else index.tz_convert(None)).to_numpy()
        if self.unit != "weekday":
            return times.astype("M8[M]" if self.unit == "month" else "M8[us]")
        if not np.is_busday(days := times.astype("M8[D]")).all():
            raise PriorlyError("the series has only weekdays, so a weekend cannot join it")
        return np.busday_count("1970-01-01", days)

    def times(self, start: int, stop: int) -> pd.Index:
        counts = self.first + self.stride * np.arange(start, stop)
        if self.unit == "number":
            return pd.Index(counts, name="time")
        if self.unit == "month":
            last = (counts + 1).astype("M8[M]").astype("M8[D]") - np.timedelta64(1, "D")
            found = np.minimum(
                counts.astype("M8[M]").astype("M8[D]") + np.timedelta64(self.day - 1, "D"), last
            )
        elif self.unit == "weekday":
            found = np.busday_offset(np.zeros(1, "M8[D]"), counts)
        else:
            found = counts.astype("M8[us]")
        index = pd.DatetimeIndex(found, name="time")
        return index.tz_localize("UTC").tz_convert(self.zone) if self.zone else index

    @property
    def seasons(self) -> list[float]:
        cycles: dict[str, list[float]] = {
            "month": [12],
            "weekday": [5],
            "microsecond": [_DAY, 7 * _DAY, 365.25 * _DAY],
        }
        periods = [round(cycle / self.stride, 2) for cycle in cycles.get(self.unit, [])]
        return [period for period in periods if period >= 2]


def _times(index: Any) -> Any:
    index = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index
    index = pd.DatetimeIndex(index) if index.inferred_type in ("date", "datetime") else index
    if index.hasnans:
        raise PriorlyError("a row has no time")
    if index.dtype.kind not in "Miu":
        raise PriorlyError(f"times must be dates or whole numbers, not {index[0]!r}")
    return index
