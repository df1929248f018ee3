"""Dates as people spell them."""

from typing import Any

import pandas as pd

_TIME = r"(?:[T ,]+(\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?) ?([AP]M)? ?(Z|UTC|[+-]\d\d:?\d\d)?)?"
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


def parse(texts: Any, order: str) -> Any:
    """A pandas series of texts as times in UTC, with NaT for what is no date in this order."""
    times = pd.Series(pd.NaT, texts.index, "datetime64[us]")
    if texts.str.match(r"\d{4}-\d\d-\d\d").all():
        found = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
        if found.notna().all():
            return found.dt.tz_localize(None).astype(times.dtype)
    day, clock, half, zone = (part for _, part in texts.str.extract(PATTERN).items())
    day = day.str.lower().str.replace(r"(\d)(?:st|nd|rd|th)|([a-z]{3})[a-z]*", r"\1\2", regex=True)
    day = day.str.replace(r"[-/., ]+", " ", regex=True)
    for spelling in (*_CERTAIN, *ORDERS[order]):
        found = pd.to_datetime(day[times.isna()], format=spelling, errors="coerce")
        times = times.fillna(found[found.dt.year >= 1000].astype(times.dtype))
    if clock.notna().any():
        full = times.dt.strftime("%Y-%m-%d ") + clock.fillna("0:00") + " " + half.fillna("")
        found = pd.to_datetime(
            full + " " + zone.fillna(""), format="mixed", errors="coerce", utc=True
        )
        times = found.dt.tz_localize(None).astype(times.dtype)
    return times
