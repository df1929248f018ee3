"""`priorly compare`."""

from typing import Any

from priorly.cli.options import READING, Reading, Source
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
from priorly.errors import PriorlyError


def compare(
    data: Source,
    /,
    *formulas: str,
    family: str = "auto",
    odds: str | None = None,
    weights: str | None = None,
    json: Json = False,
    plot: Plot = None,
    seed: Seed = None,
    reading: Reading = READING,
) -> int:
    """Fit several regressions to a table, and weigh them by evidence and by prediction.

    Args:
        data: The table. A row is left out of every fit if any formula finds a value missing in it.
        formulas: Two or more with the same response, such as "y ~ x" "y ~ x + z".
        family: As in `priorly fit`.
        odds: The models' prior probabilities or odds, in order, such as 0.8,0.2.
        weights: A column that counts how often each row was seen.
    """
    import priorly as pr

    check_outputs([data], plot=plot)
    if len(formulas) < 2 or len(set(formulas)) < len(formulas):
        raise PriorlyError('give two or more different formulas, such as "y ~ x" "y ~ x + z"')
    try:
        prior = None if odds is None else [float(part) for part in odds.split(",")]
    except ValueError:
        raise PriorlyError(f"cannot read --odds {odds!r}; write it as 0.8,0.2") from None
    table = reading.for_formulas(data, formulas, weights)
    shared = _complete_rows(table, formulas, weights)
    models = {
        formula: pr.Regression(formula, family, random_state=seed).fit(
            shared, sample_weight=weights
        )
        for formula in formulas
    }
    result, first = pr.compare(models, prior), models[formulas[0]]
    missing = len(table) - len(shared) + first.n_missing_
    if json:
        print_json(
            {
                "models": result.table.to_dict("index"),
                "best": result.best,
                "sensitivity": result.sensitivity.to_dict("index"),
                "sensitive": result.sensitive,
                "ok": result.ok,
                "notes": result.notes,
                "family": first.family_,
                "rows": first.n_rows_,
                "missing": missing,
            }
        )
    else:
        left_out = f" ({missing:,} more left out for missing values)" if missing else ""
        print(f"{first.family_} family; {first.n_rows_:,} rows{left_out}\n\n{result}")
    write_plot(result, plot)
    return DONE if result.ok else FAILED_CHECK


def _complete_rows(table: Any, formulas: tuple[str, ...], weights: str | None) -> Any:
    from priorly.models.regression.formula.reading import complete_rows

    for formula in formulas:
        table = table.iloc[complete_rows(formula, table, weights)]
    return table
