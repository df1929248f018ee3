"""`priorly suggest`."""

from pathlib import Path

from priorly.cli.options import READING, Reading, Source
from priorly.cli.output import (
    DONE,
    FAILED_CHECK,
    Json,
    Output,
    Seed,
    check_outputs,
    print_json,
    write_table,
)
from priorly.cli.predict import unused


def suggest(
    model: Path,
    candidates: Source,
    /,
    *,
    n: int = 1,
    by: str = "information",
    minimise: bool = False,
    best: float | None = None,
    json: Json = False,
    output: Output = None,
    seed: Seed = 0,
    reading: Reading = READING,
) -> int:
    """Print the candidate rows that are most worth measuring next, best first, as CSV.

    Args:
        model: A saved model.
        candidates: The table, or - for standard input.
        n: How many to choose. Each is chosen as if those before it had been measured.
        by: information, variance, or improvement for finding the highest response.
        minimise: With improvement, look for the lowest response.
        best: With improvement, the value to beat.
    """
    import numpy as np

    from priorly import PriorlyError, load
    from priorly.decisions.suggestions import rank
    from priorly.progress import notice

    check_outputs([model, candidates], output=output)
    fit, file = load(model), reading.open(candidates)
    if file.n_rows == 0:
        raise PriorlyError(f"{file.name} has no rows")
    frame = reading.for_model(file, fit, learning=False)
    faults = fit.row_problems(frame)
    usable, unusable = np.flatnonzero(faults == ""), np.flatnonzero(faults != "")
    if unusable.size:
        first = f"{file.place(int(unusable[0]))}: {faults[unusable[0]]}"
        if not usable.size:
            raise PriorlyError(f"no row can be ranked; {first}")
        notice(f"{unusable.size:,} of {len(frame):,} rows are left out; {first}")
    rows = fit.as_input(frame.iloc[usable])
    chosen, scores = rank(fit, rows, n, by, minimise, best, seed)
    table = file.as_typed().iloc[usable[chosen]].copy()
    table[unused("row", file.names)], table[unused(by, file.names)] = usable[chosen] + 1, scores
    if json:
        records = table.astype(object).where(table.notna(), None).to_dict("records")
        print_json({"suggestions": records, "rows": len(frame), "unranked": unusable.size})
    if output is not None or not json:
        write_table(table, output)
    if not fit.diagnostics().ok:
        notice(fit.diagnostics().computation)
    return DONE if fit.diagnostics().ok else FAILED_CHECK
