"""`priorly classify`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from priorly.cli.opening import load_model
from priorly.cli.options import (
    OUTPUTS,
    READING,
    Outputs,
    Reading,
    Source,
    head_of,
)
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
from priorly.errors import NeedsMemoryError, PriorlyError, listing, unknown

classify = App(
    name="classify", help="Sort texts, mail or rows into classes, as a spam filter does."
)
As = Annotated[str | None, Parameter(name="--as", help="The class of all these texts.")]
_SHOWN_REASONS = 5


@classify.command
def train(
    *data: Source,
    label: str | None = None,
    column: list[str] | None = None,
    as_: As = None,
    outputs: Outputs = OUTPUTS,
    reading: Streaming = STREAMING,
) -> int:
    """Learn from a table with --label, or from a folder, mbox or file of lines for each class.

    Args:
        data: The sources. Without --label, the name of each is its class.
        label: The table's column of classes.
        column: A column to use. Repeat it for more; by default all but identifiers.
    """
    import priorly as pr

    def work(reading: Streaming) -> Any:
        return pr.NaiveBayes().fit(*_examples(data, label, column, as_, reading))

    table = data[0] if label is not None and data else None
    return reading.run(table, lambda own: outputs.run(list(data), lambda: work(own)))


@classify.command
def update(
    model: Path,
    /,
    *data: Source,
    label: str | None = None,
    column: list[str] | None = None,
    as_: As = None,
    outputs: Outputs = OUTPUTS,
    reading: Reading = READING,
) -> int:
    """Let a saved classifier learn more. --save names the file for the new model.

    Args:
        model: A saved classifier, which is left as it is.
        data: The sources, as for train.
        label: The table's column of classes.
        column: The table's column of texts.
    """
    from priorly.progress import notice

    def work() -> Any:
        fit = load_model(model, "NaiveBayes")
        fit.partial_fit(*_examples(data, label, column, as_, reading, fit))
        if outputs.save is None:
            notice(f"{model} is unchanged; --save FILE keeps the updated model")
        return fit

    return outputs.run([model, *data], work)


@classify.command
def predict(
    model: Path,
    data: Source,
    /,
    *,
    column: str | None = None,
    false_alarm_cost: float | None = None,
    flag: str = "spam",
    explain: bool = False,
    json: Json = False,
    output: Output = None,
    reading: Streaming = STREAMING,
) -> int:
    """Print the class of each text or row, with the probabilities, as CSV.

    Args:
        model: A saved classifier.
        data: A table, a folder, an mbox, a message, or a file of lines.
        column: The table's column of texts.
        false_alarm_cost: How many misses one false alarm is worth. Adds the column flagged.
        flag: The class that raises the alarm.
        explain: Add the words that decided each case.
    """
    from priorly.cli.cluster import beside
    from priorly.io.formats.texts import is_table, read_texts

    check_outputs([model, data], output=output)
    fit = load_model(model, "NaiveBayes")
    tabular = bool(column or is_table(data) or fit.kind_ == "table")

    def extend(table: Any, cases: Any) -> Any:
        found = fit.prediction_columns(cases, 0.9)
        if false_alarm_cost is not None:
            found["flagged"] = _flagged(fit, found, flag, false_alarm_cost)
        if explain:
            reasons = (fit.explain(cases.iloc[[row]]) for row in range(len(cases)))
            found["because"] = [" ".join(x[x > 0].index[:_SHOWN_REASONS]) for x in reasons]
        return beside(table, found)

    def work(reading: Streaming) -> int:
        if reading.stream and json:
            raise NeedsMemoryError("--json")
        if tabular:
            table = reading.each_piece(
                reading.open(data),
                lambda file: extend(file.as_typed(), _cases(file, fit, column, reading)),
            )
        else:
            table = read_texts(data, reading.encoding)
            table = extend(table, table.pop("text"))
        if json:
            print_json({"predictions": table.to_dict("records"), "rows": len(table)})
        if output is not None or not json:
            write_table(table, output)
        return DONE if fit.diagnostics().ok else FAILED_CHECK

    return reading.run(data if tabular else None, work)


def text_column(file: Any, column: str | None, reading: Reading, label: str = "") -> Any:
    """The named column of a table, or else its only one beside the labels."""
    names = [column] if column else [name for name in file.names if name != file.find(label)]
    if len(names) != 1:
        raise PriorlyError(f"name the column of texts with --column: one of {listing(names)}")
    return reading.frame(file, names, names)[names[0]]


def _cases(file: Any, fit: Any, column: str | None, reading: Reading, label: str = "") -> Any:
    if fit.kind_ == "text":
        return text_column(file, column, reading, label)
    needs, reading = fit.input_columns(False), reading.like_fit(fit)
    return reading.frame(file, needs and needs.columns, list(needs.levels) if needs else ())


def _examples(
    sources: tuple[Path, ...],
    label: str | None,
    column: list[str] | None,
    name: str | None,
    reading: Reading,
    fit: Any = None,
) -> tuple[Any, Any]:
    from priorly.io.formats.texts import is_table, read_texts
    from priorly.io.tables.labels import Lookup

    if not sources or (label is not None and (len(sources) > 1 or name)):
        raise PriorlyError("give one table with --label, or a folder or file for each class")
    if label is not None:
        return _table_examples(sources[0], label, column, reading, fit)
    if any(map(is_table, sources)):
        raise PriorlyError("a table needs --label, the name of its column of classes")
    if name is None and len(sources) == 1:
        sources = tuple(p for p in sorted(sources[0].glob("*")) if p.name[0] != ".")
        if not sources or not all(p.is_dir() or p.suffix == ".mbox" for p in sources):
            raise PriorlyError("give a folder or file for each class, or name the class with --as")
    if name is None and fit is not None:
        known = Lookup(fit.classes_.tolist())
        for path in (p for p in sources if known.get(p.resolve().stem) < 0):
            raise PriorlyError(f"{path} is not named after a known class: give its class with --as")
    parts = [(name or p.resolve().stem, read_texts(p, reading.encoding).text) for p in sources]
    return [x for _, own in parts for x in own], [y for y, own in parts for _ in range(len(own))]


def _table_examples(
    source: Path, label: str, column: list[str] | None, reading: Reading, fit: Any
) -> tuple[Any, Any]:
    from priorly.cli.cluster import without_identifiers
    from priorly.models.text.features import blank_feature

    file = reading.open(source)
    names = [name for name in column or file.names if file.find(name) != file.find(label)]
    whole = reading.frame(file, [label, *names * (fit is None)], roles={label: "names"})
    labels, head = whole[label], head_of(whole)
    if (head[label] == label).any():
        raise PriorlyError(
            f"{label!r} names the column and is also a class in it, so the first row may be data: "
            "give the table a header whose names are not classes"
        )
    if fit is not None:
        return _cases(file, fit, column[0] if column else None, reading, label), labels
    table = head[names]
    texts = [n for n in table if getattr(blank_feature(n, table[n]), "kind", "") == "text"]
    if not column and len(names) > 1:
        table = table[[*texts, *without_identifiers(table.drop(columns=texts))]]
    only_text = table.shape[1] == 1 and table.dtypes.iloc[0].kind == "O"
    return whole[table.columns[0] if only_text else list(table)], labels


def _flagged(fit: Any, found: dict[str, Any], flag: str, cost: float) -> Any:
    import numpy as np

    import priorly as pr
    from priorly.distributions import Categorical
    from priorly.io.tables.labels import Lookup

    at = Lookup(fit.classes_.tolist()).get(flag)
    if at < 0:
        raise unknown("class for --flag", flag, fit.classes_.tolist())
    if not 0 < cost < np.inf:
        raise PriorlyError(f"--false-alarm-cost must be above 0, not {cost:g}")
    probability = found[f"p({fit.classes_[at]})"]
    posterior = Categorical(np.column_stack([1 - probability, probability]))
    return np.asarray(pr.decide(posterior, np.array([[0, 1], [cost, 0]])).action) == 1
