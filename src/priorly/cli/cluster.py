"""`priorly cluster`."""

from typing import Any

from priorly.cli.options import OUTPUTS, Outputs, Source, by_pieces, head_of, is_streamed
from priorly.cli.streaming import STREAMING, Streaming

_SHOWN_MARKS = 4
_UNUSUAL_ROWS = 5


def cluster(
    data: Source,
    /,
    *,
    clusters: int | None = None,
    column: list[str] | None = None,
    graph: bool = False,
    directed: bool = False,
    outputs: Outputs = OUTPUTS,
    reading: Streaming = STREAMING,
) -> int:
    """Find the clusters in a table, or the groups in a graph. --output gives each row's or node's.

    Args:
        data: The table, or - for standard input.
        clusters: How many; by default the data decide.
        column: A column to use. Repeat it for more; by default all but identifiers.
        graph: The table lists a graph's edges, in two columns.
        directed: Those edges have a direction.
    """
    import pandas as pd

    import priorly as pr

    size, table = "auto" if clusters is None else clusters, pd.DataFrame()
    if directed and not graph:
        raise pr.PriorlyError("--directed goes with --graph")

    def work(reading: Streaming) -> Any:
        nonlocal table
        table = _edges(reading, data, column) if graph else reading.read(data, column)
        if graph:
            return pr.BlockModel(size, directed, random_state=outputs.seed).fit(table)
        used = table if column else table[list(without_identifiers(head_of(table)))]
        return pr.Mixture(size, random_state=outputs.seed).fit(used)

    def rows(model: Any) -> pd.DataFrame:
        if graph:
            found = {"node": model.nodes_, "group": model.labels_}
            return pd.DataFrame(found | {"probability": model.memberships_.max(axis=1)})
        return by_pieces(table, lambda own: beside(own, model.prediction_columns(own, 0.9)))

    def answers(model: Any) -> dict[str, Any]:
        if graph or is_streamed(table):
            return {} if graph else {"clusters": _marks(model)}
        return {"clusters": _marks(model), "unusual rows": _unusual(model, table)}

    def facts(model: Any) -> dict[str, Any]:
        if graph:
            return {"labels": dict(zip(model.nodes_, model.labels_, strict=True))}
        return {} if is_streamed(table) else {"labels": model.predict(table)}

    return reading.run(
        data, lambda own: outputs.run([data], lambda: work(own), rows, facts, answers, 60 * graph)
    )


def _edges(reading: Streaming, data: Source, columns: list[str] | None) -> Any:
    file = reading.open(data)
    return reading.frame(file, columns, roles=dict.fromkeys((columns or file.names)[:2], "labels"))


def without_identifiers(table: Any) -> Any:
    """Leave out, with a notice, text that is nearly all distinct and whole numbers that only rise."""
    from priorly.models.privacy import announce_identifiers, are_identifiers

    def identifies(values: Any) -> bool:
        if values.dtype.kind in "iu":
            return bool((values.diff().iloc[1:] > 0).all())
        return values.dtype.kind == "O" and are_identifiers(values.nunique(), len(values))

    names = [name for name in table if len(table) >= 10 and identifies(table[name])]
    announce_identifiers(names)
    return table.drop(columns=names)


def beside(table: Any, columns: dict[str, Any]) -> Any:
    """The table with more columns, none of which replaces one of its own."""
    from priorly.cli.predict import unused

    return table.assign(**{unused(name, list(table)): values for name, values in columns.items()})


def _marks(model: Any) -> Any:
    import pandas as pd

    def words(distances: pd.Series) -> str:
        largest = distances[distances.abs().nlargest(_SHOWN_MARKS).index]
        return ", ".join(f"{name} {x:+.1f}" for name, x in largest.items() if abs(x) >= 0.25)

    marks = [words(distances) for _, distances in model.marks().items()]
    return pd.DataFrame(
        {"share": model.weights_, "marks, in SDs from the mean": marks}
    ).rename_axis("cluster")


def _unusual(model: Any, table: Any) -> Any:
    import numpy as np
    import pandas as pd

    # A missing value leaves a row's density over fewer columns, so rows are compared with their
    # missing values filled.
    scores = model.score_samples(model.impute(table[model.columns_]))
    rows = np.argsort(scores, kind="stable")[:_UNUSUAL_ROWS]
    found = {
        "cluster": model.predict(table.iloc[rows]),
        "log density below the median": np.median(scores) - scores[rows],
    }
    return pd.DataFrame(found, pd.Index(rows + 1, name="row"))
