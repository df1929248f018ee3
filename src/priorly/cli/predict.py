"""`priorly predict`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from priorly.cli.options import Source
from priorly.cli.output import (
    DONE,
    FAILED_CHECK,
    Json,
    Output,
    check_outputs,
    print_json,
    write_table,
)
from priorly.cli.streaming import STREAMING, Streaming


def predict(
    model: Path,
    data: Source,
    /,
    *,
    interval: float = 0.9,
    json: Json = False,
    output: Output = None,
    reading: Streaming = STREAMING,
) -> int:
    """Print a table's rows as CSV, each with its mean and interval, or its class probabilities.

    Args:
        model: A saved model.
        data: The table, a quoted glob or a folder of tables, or - for standard input.
        interval: The probability that the interval holds.
    """
    from priorly import PriorlyError, load

    if not 0 < interval < 1:
        raise PriorlyError(f"--interval must be between 0 and 1, such as 0.9, not {interval:g}")
    check_outputs([model, data], output=output)
    fit = load(model)
    return reading.run(data, lambda own: _predict(fit, data, interval, json, output, own))


def _predict(
    fit: Any, data: Path, interval: float, json: bool, output: Path | None, reading: Streaming
) -> int:
    import pandas as pd

    from priorly.errors import NeedsMemoryError, PriorlyError
    from priorly.progress import notice
    from priorly.report.predictions import empty_prediction_table, prediction_table

    if reading.stream and json:
        raise NeedsMemoryError("--json")
    source = reading.open(data)
    first = source.first if reading.stream else source
    if first.n_rows == 0:
        raise PriorlyError(f"{first.name} has no rows")
    like, columns, names = None, None, first.names

    def read(file: Any) -> Any:
        return reading.for_model(file, fit, learning=False, like=like)

    def extend(file: Any) -> tuple[Any, int, str]:
        """The rows with their predictions, how many have none, and why the first has none."""
        table, typed = prediction_table(fit, read(file), interval), file.as_typed()
        problems = table["problem"][table["problem"] != ""]
        fault = f"{file.place(problems.index[0])}: {problems.iloc[0]}" if len(problems) else ""
        table = table.reindex(columns=columns).rename(columns=lambda n: unused(n, names))
        table = pd.concat([typed, table], axis=1)
        return table, len(problems), f"{file.name}, {fault}" if fault and like else fault

    if reading.stream:
        like = first.likeness(read(first))
        columns = empty_prediction_table(fit, source.each(read), interval).columns
        pieces = reading.each_piece(source, extend)
    else:
        table, count, fault = extend(source)
        if count == len(table):
            raise PriorlyError(f"no row can be predicted; {fault}")
        if json:
            rows = table.astype(object).where(table.notna(), None).to_dict("records")
            print_json({"predictions": rows, "rows": len(table), "unpredicted": count})
        pieces = [(table, count, fault)]
    totals, faults = [0, 0], []

    def tables() -> Iterator[Any]:
        for table, count, fault in pieces:
            totals[:] = totals[0] + count, totals[1] + len(table)
            faults.append(fault)
            if output is not None or not json:
                yield table

    write_table(tables(), output)
    if totals[0]:
        notice(
            f"{totals[0]:,} of {totals[1]:,} rows have no prediction; {next(filter(None, faults))}"
        )
    if not fit.diagnostics().ok:
        notice(fit.diagnostics().computation)
    return DONE if fit.diagnostics().ok else FAILED_CHECK


def unused(name: str, taken: list[str]) -> str:
    while name in taken:
        name += "_"
    return name
