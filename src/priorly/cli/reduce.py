"""`priorly reduce`."""

from typing import Any

from priorly.cli.cluster import beside, without_identifiers
from priorly.cli.options import OUTPUTS, Outputs, Source, by_pieces, changed, head_of
from priorly.cli.streaming import STREAMING, Streaming


def reduce(
    data: Source,
    /,
    *,
    factors: int | None = None,
    column: list[str] | None = None,
    pca: bool = False,
    outputs: Outputs = OUTPUTS,
    reading: Streaming = STREAMING,
) -> int:
    """Find the few factors behind a table's numbers. --output gives each row's scores.

    Args:
        data: The table, or - for standard input.
        factors: How many; by default the data decide.
        column: A column to use. Repeat it for more; by default every column of numbers.
        pca: One noise level for all columns, which must then share a unit.
    """

    import priorly as pr
    from priorly.progress import notice

    table: Any = None

    def work(reading: Streaming) -> Any:
        nonlocal table
        table = reading.read(data, column)
        head = head_of(table)
        numbers = (head if column else without_identifiers(head)).select_dtypes(["number", "bool"])
        others = [repr(name) for name in head.select_dtypes(exclude=["number", "bool"])]
        if numbers.shape[1] < 2 or (column and others):
            raise pr.PriorlyError(
                f"reduce needs two or more columns of numbers; these are not: {', '.join(others)}"
            )
        if others:
            notice(f"left out, since they are not numbers: {', '.join(others)}")
        model = (pr.PCA if pca else pr.FactorAnalysis)("auto" if factors is None else factors)
        return model.fit(changed(table[list(numbers)], lambda own: own.astype(float), float))

    def rows(model: Any) -> Any:
        names = list(model.feature_names_in_)
        return by_pieces(table, lambda own: beside(own, model.prediction_columns(own[names], 0.9)))

    def answers(model: Any) -> dict[str, Any]:
        return {"rotated loadings": model.loadings()}

    return reading.run(
        data, lambda own: outputs.run([data], lambda: work(own), rows, answers=answers, most=0)
    )
