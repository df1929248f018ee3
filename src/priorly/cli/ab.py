"""`priorly ab`."""

import re
from pathlib import Path
from typing import Any

from priorly.cli.options import READING, Reading
from priorly.cli.output import (
    DONE,
    FAILED_CHECK,
    Json,
    Plot,
    Seed,
    check_outputs,
    print_json,
    write_plot,
)
from priorly.errors import PriorlyError, listing, unknown

_COUNTS = re.compile(r"(?:(?P<name>.+)[=:])?\s*(?P<total>-?[\d._]+)\s*/\s*(?P<size>-?[\d._]+)\s*")
_USAGE = "give counts such as A=120/1000 B=150/1000, or one table with --variant and --outcome"


def ab(
    *inputs: str,
    variant: str | None = None,
    outcome: str | None = None,
    size: str | None = None,
    kind: str = "auto",
    control: str | None = None,
    prior: str | None = None,
    json: Json = False,
    plot: Plot = None,
    seed: Seed = None,
    reading: Reading = READING,
) -> int:
    """Find which variant of an experiment has the highest rate, count or revenue.

    Args:
        inputs: Counts such as A=120/1000 B=150/1000, or one table.
        variant: The table's column that names each row's variant.
        outcome: The table's column of results.
        size: A column of trials or exposure, if each row sums up many units.
        kind: rate, count or revenue. By default it is chosen from the outcomes.
        control: The variant that lifts are measured from: by default "control", or the first.
        prior: "Beta(a, b)" for a rate or the share who buy, or "Gamma(shape, rate)" for a count.
    """
    from priorly.cli.priors import parse_distribution
    from priorly.decisions import experiments

    if kind not in ("auto", *experiments.KINDS):
        raise unknown("kind", kind, experiments.KINDS)
    belief = None if prior is None else parse_distribution(prior)
    from_table = len(inputs) == 1 and not _COUNTS.fullmatch(inputs[0])
    check_outputs([Path(inputs[0])] if from_table else [], plot=plot)
    codes: Any = None
    notes, missing = [], 0
    if from_table:
        names, codes, values, sizes, notes, missing = _read_rows(
            reading, Path(inputs[0]), variant, outcome, size
        )
    elif not inputs or variant or outcome or size:
        raise PriorlyError(_USAGE)
    else:
        names, values, sizes = _read_counts(inputs)
    if control is None:
        control = next((name for name in names if name.casefold() == "control"), None)
    if sizes is None:
        kind = _guess_kind(values) if kind == "auto" else kind
        result = experiments.from_rows(kind, names, codes, values, belief, control, seed)
    elif kind == "revenue":
        raise PriorlyError("revenue needs a table with a row for each unit: totals hide its spread")
    else:
        kind = "rate" if kind == "auto" else kind
        result = experiments.from_totals(kind, names, values, sizes, belief, control, seed)
    if json:
        facts = {
            "kind": kind,
            "control": result.control,
            "choice": result.choice,
            "missing": missing,
        }
        variants, verdict = result.table.to_dict("index"), result.diagnostics.as_dict()
        print_json({**facts, "notes": notes, "variants": variants, "diagnostics": verdict})
    else:
        print(*notes, result, sep="\n")
    write_plot(result, plot)
    return DONE if result.diagnostics.ok else FAILED_CHECK


def _read_counts(texts: tuple[str, ...]) -> tuple[list[str], Any, Any]:
    names, totals, sizes = [], [], []
    for at, text in enumerate(texts):
        match = _COUNTS.fullmatch(text[:1000])
        try:
            totals.append(float(match["total"] if match else ""))
            sizes.append(float(match["size"] if match else ""))
        except ValueError:
            raise PriorlyError(f"cannot read {text[:80]!r}; {_USAGE}") from None
        name = match["name"] if match else None
        names.append(name.strip() if name else chr(ord("A") + at) if at < 26 else str(at + 1))
    return names, totals, sizes


def _read_rows(
    reading: Reading, path: Path, variant: str | None, outcome: str | None, size: str | None
) -> Any:
    import numpy as np

    from priorly.distributions.base import COUNT, NON_NEGATIVE
    from priorly.io.tables.columns import Labels, as_labels, is_missing, select, take
    from priorly.report.tables import printable

    if variant is None or outcome is None:
        raise PriorlyError(
            f"name the columns with --variant and --outcome: {listing(reading.open(path).names)}"
        )
    wanted = [variant, outcome, *([size] if size else [])]
    columns = select(reading.read(path, wanted, roles={variant: "labels"}), wanted)
    kept = ~np.any([is_missing(column) for column in columns.values()], axis=0)
    columns = {name: take(column, kept) for name, column in columns.items()}
    missing = int((~kept).sum())
    notes = [f"{missing:,} rows with a missing value were left out."] if missing else []
    groups, values = as_labels(columns[variant]), columns[outcome]
    names = [str(level) for level in groups.levels]
    if len({name.strip().casefold() for name in names}) < len(names):
        raise PriorlyError(f"some variants differ only in letter case or spaces: {listing(names)}")
    if isinstance(values, Labels):
        words = [str(level).strip().casefold() for level in values.levels]
        if not set(words) <= {"yes", "no", "y", "n", "true", "false"}:
            raise PriorlyError(
                f"{outcome!r} must hold numbers, or yes and no, not {listing(values.levels)}"
            )
        values = np.array([word[0] in "yt" for word in words])[values.codes]
        notes.append(f"{printable(outcome)}: yes or true counts as a hit.")
    if size is None:
        return names, groups.codes, values.astype(float), None, notes, missing
    parts = (
        COUNT.check(values, f"each value of {outcome!r}"),
        NON_NEGATIVE.check(columns[size], f"each value of {size!r}"),
    )
    return names, None, *(np.bincount(groups.codes, part) for part in parts), notes, missing


def _guess_kind(values: Any) -> str:
    if ((values == 0) | (values == 1)).all():
        return "rate"
    return "count" if ((values >= 0) & (values % 1 == 0)).all() else "revenue"
