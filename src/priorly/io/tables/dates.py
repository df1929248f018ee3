"""Dates as people spell them."""

import datetime
import zoneinfo
from typing import Any

import pandas as pd

_ZONE = r"Z|UTC|[+-][01]\d(?::?[0-5]\d)?"
_TIME = rf"(?:[T ,]+(\d{{1,2}}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?) ?({_ZONE})?)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = "|".join(
    [
        r"\d{4}[-/.]\d\d?[-/.]\d\d?",
        r"\d\d?[-/.]\d\d?[-/.]\d{4}",
        r"\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d",
        rf"{_DAY}[-/. ]+{_MONTH}[-/, ]+\d\d(?:\d\d)?",
        rf"{_MONTH}[-/ ]{_DAY}[-/, ]+\d\d(?:\d\d)?",
    ]
)
PATTERN = rf"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?({_DATE}){_TIME}$"
ORDERS = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y"), "ymd": ("%y %m %d",)}
_CERTAIN = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y")
_TYPE = "datetime64[us]"


def parse(texts: Any, order: str, zoned: bool) -> Any:
    """A pandas series of texts as times, with NaT for what is no date in this order.

    A time with an offset is always that instant, given in UTC. With `zoned`, times that share one
    hour of the local day are given in a zone that has their offsets, so that they stay daily.
    """
    if texts.str.fullmatch(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?Z?").all():
        times = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
        return times.dt.tz_localize(None).astype(_TYPE)
    day, clock, zone = (part for _, part in texts.str.extract(PATTERN).items())
    time_of_day, offset = _since_midnight(clock.fillna("0:00")), -_since_midnight("0:00 " + zone)
    times = (_days(day, order) + time_of_day - offset.fillna(pd.Timedelta(0))).astype(_TYPE)
    if zoned and time_of_day.nunique() == 1 and offset.any() and (times + offset).notna().all():
        instants = times.dt.tz_localize("UTC")
        if (own := _zone_with(instants.tolist(), offset.tolist())) is not None:
            return instants.dt.tz_convert(own)
    return times


def _zone_with(instants: list[Any], offsets: list[Any]) -> datetime.tzinfo | None:
    if len(set(offsets)) == 1:
        return datetime.timezone(offsets[0].to_pytimedelta())
    for zone in map(zoneinfo.ZoneInfo, sorted(zoneinfo.available_timezones())):
        if all(t.astimezone(zone).utcoffset() == x for t, x in zip(instants, offsets, strict=True)):
            return zone
    return None


def _since_midnight(clocks: Any) -> Any:
    codes, distinct = pd.factorize("2000-01-01 " + clocks.astype("string"), use_na_sentinel=False)
    times = pd.to_datetime(distinct, format="mixed", errors="coerce", utc=True)
    return pd.Series((times - pd.Timestamp("2000-01-01", tz="UTC"))[codes], clocks.index)


def _days(texts: Any, order: str) -> Any:
    texts = texts.str.lower().str.replace(r"(\d)(?:st|nd|rd|th)", r"\1", regex=True)
    texts = texts.str.replace(r"([a-z]{3})[a-z]*", r"\1", regex=True)
    texts = texts.str.replace(r"[-/., ]+", " ", regex=True)
    days = pd.Series(pd.NaT, texts.index, _TYPE)
    for spelling in (*_CERTAIN, *ORDERS[order]):
        found = pd.to_datetime(texts[days.isna()], format=spelling, errors="coerce")
        found = _in_century(found) if "%y" in spelling else found
        days = days.fillna(found[found.dt.year >= 1000].astype(_TYPE))
    return days


def _in_century(days: Any) -> Any:
    """Two digits are a year from 1950 to 2049, or from 1930 in a column that has the 1950s."""
    last = 2029 if days.dt.year.between(2050, 2059).any() else 2049
    return days.mask(days.dt.year > last, days - pd.DateOffset(years=100))
