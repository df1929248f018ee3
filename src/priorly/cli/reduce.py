"""`priorly reduce`."""

from typing import Any

from priorly.cli.cluster import beside, without_identifiers
from priorly.cli.options import OUTPUTS, READING, Outputs, Reading, Source


def reduce(
    data: Source,
    /,
    *,
    factors: int | None = None,
    column: list[str] | None = None,
    pca: bool = False,
    outputs: Outputs = OUTPUTS,
    reading: Reading = READING,
) -> int:
    """Find the few factors behind a table's numbers. --output gives each row's scores.

    Args:
        data: The table, or - for standard input.
        factors: How many; by default the data decide.
        column: A column to use. Repeat it for more; by default every column of numbers.
        pca: One noise level for all columns, which must then share a unit.
    """
    import pandas as pd

    import priorly as pr
    from priorly.progress import notice

    table = numbers = pd.DataFrame()

    def work() -> Any:
        nonlocal table, numbers
        table = reading.read(data, column)
        numbers = (table if column else without_identifiers(table)).select_dtypes(
            ["number", "bool"]
        )
        others = [repr(name) for name in table.select_dtypes(exclude=["number", "bool"])]
        if numbers.shape[1] < 2 or (column and others):
            raise pr.PriorlyError(
                f"reduce needs two or more columns of numbers; these are not: {', '.join(others)}"
            )
        if others:
            notice(f"left out, since they are not numbers: {', '.join(others)}")
        return (pr.PCA if pca else pr.FactorAnalysis)("auto" if factors is None else factors).fit(
            numbers.astype(float)
        )

    def answers(model: Any) -> dict[str, Any]:
        return {"rotated loadings": model.loadings()}

    return outputs.run(
        [data],
        work,
        lambda model: beside(table, model._predictions(numbers, 0.9)),
        answers=answers,
        most=0,
    )
