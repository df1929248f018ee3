"""`priorly forecast`."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from priorly.cli.options import OUTPUTS, READING, Outputs, Reading, Source
from priorly.cli.output import check_outputs, write_plot
from priorly.errors import PriorlyError, listing, unknown

_TIME_NAMES = ("date", "time", "year", "month", "quarter", "week", "day", "period", "step")
_MONTHS = ("%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%B %Y", "%b-%Y", "%Y %b")


def forecast(
    data: Source,
    /,
    *,
    steps: int = 12,
    column: str | None = None,
    time: str | None = None,
    season: list[float] | None = None,
    interval: float = 0.9,
    outputs: Outputs = OUTPUTS,
    reading: Reading = READING,
) -> int:
    """Forecast a series. --output gives the forecasts, and --plot a fan chart.

    Args:
        data: The table, or - for standard input.
        steps: How far ahead.
        column: What to forecast; by default the only column of numbers.
        time: The column of dates or whole numbers; by default it is found.
        season: A season's length in steps. Repeat it for more; by default from the dates.
        interval: The mass between low and high.
    """
    import priorly as pr

    check_outputs(
        [data], plot=outputs.plot, save=outputs.save, report=outputs.report, output=outputs.output
    )
    model = pr.StateSpaceModel(seasons=season or "auto", random_state=outputs.seed)
    model.fit(_series(reading.read(data), column, time))
    table = model.forecast(steps, mass=interval)
    table.index = table.index.astype(str)
    write_plot(SimpleNamespace(plot=lambda: model.plot(steps)), outputs.plot)
    status = replace(outputs, plot=None).run(
        [data],
        lambda: model,
        lambda _: table.reset_index(),
        lambda _: {"forecast": table.to_dict("index")},
    )
    if not outputs.json:
        print(f"\nForecast, with {100 * interval:g}% between low and high")
        print(table.rename_axis(None).to_string(float_format="{:.6g}".format))
    return status


def _series(table: Any, column: str | None, time: str | None) -> Any:
    import pandas as pd

    from priorly.io.tables.labels import fold
    from priorly.progress import notice

    def only(given: str | None, found: list[str], option: str) -> Any:
        if given is not None:
            found = [name for name in table if fold(name) == fold(given)]
            if not found:
                raise unknown("column", given, table.columns)
        if len(found) > 1:
            raise PriorlyError(f"choose among {listing(found)} with --{option}")
        return found[0] if found else None

    for name in table.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz"]):
        texts = table[name].astype("string")
        for spelling in _MONTHS:
            if (months := pd.to_datetime(texts, format=spelling, errors="coerce")).notna().all():
                table[name] = months
    dated = [name for name in table if table[name].dtype.kind == "M"]
    time = only(time, dated or [name for name in table if fold(name) in _TIME_NAMES], "time")
    numbers = [name for name in table.select_dtypes("number") if name != time]
    if (column := only(column, numbers, "column")) is None:
        raise PriorlyError("the table has no column of numbers to forecast")
    if time is None:
        notice("there is no column of dates, so the rows are taken as even steps in order")
        return table[column].reset_index(drop=True)
    return table.set_index(time)[column]
