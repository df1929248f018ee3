"""`priorly topics`."""

from typing import Any

from priorly.cli.classify import text_column
from priorly.cli.cluster import beside
from priorly.cli.options import OUTPUTS, Outputs, Source, by_pieces, is_streamed
from priorly.cli.streaming import STREAMING, Streaming


def topics(
    data: Source,
    /,
    *,
    topics: int | None = None,
    column: str | None = None,
    quote: bool = False,
    outputs: Outputs = OUTPUTS,
    reading: Streaming = STREAMING,
) -> int:
    """Find the topics of many texts. --output gives each text's shares of them.

    Args:
        data: A folder, an mbox, a file with a text on each line, or a table.
        topics: How many; by default the texts decide.
        column: The table's column of texts.
        quote: Let --report quote the start of each topic's typical texts.
    """
    import priorly as pr
    from priorly.io.formats.texts import is_table, read_texts

    if quote and outputs.report is None:
        raise pr.PriorlyError("--quote goes with --report")
    table: Any = None
    texts: Any = None

    def work(reading: Streaming) -> Any:
        nonlocal table, texts
        if column or is_table(data):
            file = reading.open(data)
            texts = text_column(file, column, reading)
            if reading.stream:
                table = reading.frame(file, [texts.meta.name], file.names, rest=True)
            else:
                table = file.as_typed()
        else:
            table = read_texts(data, reading.encoding)
            texts = table.pop("text")
        size = "auto" if topics is None else topics
        return pr.TopicModel(size, random_state=outputs.seed, quote=quote).fit(texts)

    def rows(model: Any) -> Any:
        if not is_streamed(table):
            return beside(table, model.prediction_columns(texts.to_frame(), 0.9))
        name = [texts.meta.name]
        return by_pieces(table, lambda own: beside(own, model.prediction_columns(own[name], 0.9)))

    return reading.run(
        data if column or is_table(data) else None,
        lambda own: outputs.run([data], lambda: work(own), rows),
    )
