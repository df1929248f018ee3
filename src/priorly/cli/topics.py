"""`priorly topics`."""

from typing import Any

from priorly.cli.classify import files_of, text_column
from priorly.cli.cluster import beside
from priorly.cli.options import OUTPUTS, READING, Outputs, Reading, Source


def topics(
    data: Source,
    /,
    *,
    topics: int | None = None,
    column: str | None = None,
    outputs: Outputs = OUTPUTS,
    reading: Reading = READING,
) -> int:
    """Find the topics of many texts. --output gives each text's shares of them.

    Args:
        data: A folder, an mbox, a file with a text on each line, or a table.
        topics: How many; by default the texts decide.
        column: The table's column of texts.
    """
    import priorly as pr
    from priorly.io.texts import is_table, read_texts

    table: Any = None
    texts: Any = None

    def work() -> Any:
        nonlocal table, texts
        if column or is_table(data):
            file = reading.open(data, keep_text=True)
            table, texts = file.as_typed(), text_column(file, column, reading)
        else:
            table = read_texts(data, reading.encoding)
            texts = table.pop("text")
        size = "auto" if topics is None else topics
        return pr.TopicModel(size, random_state=outputs.seed).fit(texts)

    def rows(model: Any) -> Any:
        return beside(table, model._predictions(texts.to_frame(), 0.9))

    return outputs.run(files_of(data), work, rows)
