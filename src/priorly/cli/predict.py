"""`priorly predict`."""

from pathlib import Path

from priorly.cli.options import READING, Reading, Source
from priorly.cli.output import (
    DONE,
    FAILED_CHECK,
    Json,
    Output,
    check_outputs,
    print_json,
    write_table,
)


def predict(
    model: Path,
    data: Source,
    /,
    *,
    interval: float = 0.9,
    json: Json = False,
    output: Output = None,
    reading: Reading = READING,
) -> int:
    """Print a table's rows as CSV, each with its mean and interval, or its class probabilities.

    Args:
        model: A saved model.
        data: The table, or - for standard input.
        interval: The probability that the interval holds.
    """
    import pandas as pd

    from priorly import PriorlyError, load
    from priorly.progress import notice
    from priorly.report.predictions import prediction_table

    if not 0 < interval < 1:
        raise PriorlyError(f"--interval must be between 0 and 1, such as 0.9, not {interval:g}")
    check_outputs([model, data], output=output)
    fit, file = load(model), reading.open(data, keep_text=True)
    if file.n_rows == 0:
        raise PriorlyError(f"{file.name} has no rows")
    table = prediction_table(fit, reading.for_model(file, fit, learning=False), interval)
    problems = table["problem"][table["problem"] != ""]
    if len(problems):
        first = f"{file.place(problems.index[0])}: {problems.iloc[0]}"
        if len(problems) == len(table):
            raise PriorlyError(f"no row can be predicted; {first}")
        notice(f"{len(problems):,} of {len(table):,} rows have no prediction; {first}")
    table = pd.concat(
        [file.as_typed(), table.rename(columns=lambda n: unused(n, file.names))], axis=1
    )
    if json:
        rows = table.astype(object).where(table.notna(), None).to_dict("records")
        print_json({"predictions": rows, "rows": len(table), "unpredicted": len(problems)})
    if output is not None or not json:
        write_table(table, output)
    if not fit.diagnostics().ok:
        notice(str(fit.diagnostics()))
    return DONE if fit.diagnostics().ok else FAILED_CHECK


def unused(name: str, taken: list[str]) -> str:
    while name in taken:
        name += "_"
    return name
