"""`priorly translate`."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from priorly.cli.opening import Encoding, load_model
from priorly.cli.options import OUTPUTS, Outputs, Source
from priorly.cli.output import DONE, FAILED_CHECK, Json, check_outputs, print_json, write_table

translate = App(name="translate", help="Learn to translate from parallel text, and link its words.")
Lines = Annotated[Path | None, Parameter(help="Write the result here, and not to standard output.")]
_SHOWN_ROWS = 20


@translate.command
def train(
    source: Source,
    target: Source,
    /,
    *,
    alignments: Path | None = None,
    encoding: Encoding = None,
    outputs: Outputs = OUTPUTS,
) -> int:
    """Learn from two files whose lines translate each other. --output gives the phrase pairs.

    Args:
        source: Sentences in the language to translate from, one on a line.
        target: Their translations.
        alignments: Write each pair's links here, in Pharaoh format.
    """
    import priorly as pr
    from priorly.io.formats.lines import read_lines
    from priorly.progress import notice

    files = {name: getattr(outputs, name) for name in ("save", "plot", "report", "output")}
    check_outputs([source, target], **files, alignments=alignments)

    def work() -> Any:
        sides = read_lines(source, encoding), read_lines(target, encoding)
        model = pr.Translator().fit(*sides)
        if alignments is not None:
            _write_lines(model.align(*sides), alignments)
        return model

    status = outputs.run(
        [source, target], work, lambda model: model.phrase_table(), most=_SHOWN_ROWS
    )
    if outputs.save is None:
        notice("the model was not kept; --save names a file for it")
    return status


@translate.command
def run(
    model: Path,
    text: Source = Path("-"),
    /,
    *,
    n_best: int | None = None,
    beam: int | None = None,
    encoding: Encoding = None,
    json: Json = False,
    output: Lines = None,
) -> int:
    """Translate each line.

    Args:
        model: A file from train --save.
        text: A sentence on each line, or - for standard input.
        n_best: Give this many translations of each, with probabilities, as CSV.
        beam: How many partial translations to keep; more is slower and surer.
    """
    from priorly.io.formats.lines import read_lines

    check_outputs([model, text], output=output)
    fit, lines = load_model(model, "Translator"), read_lines(text, encoding)
    fit.set_params(beam=fit.beam if beam is None else beam)
    if json or n_best is not None:
        table = fit.n_best(lines, 1 if n_best is None else n_best)
        if n_best is not None and (output or not json):
            write_table(table, output)
        elif output:
            _write_lines(table.translation, output)
        if json:
            found: list[list[Any]] = [[] for _ in lines]
            for row in table.to_dict("records"):
                found[row.pop("sentence")].append(row)
            rows = zip(lines, found, strict=True)
            print_json(
                {"sentences": [{"source": line, **own[0], "n_best": own} for line, own in rows]}
            )
    else:
        _write_lines(fit.predict(lines), output)
    return DONE if fit.diagnostics().ok else FAILED_CHECK


@translate.command
def align(
    model: Path,
    source: Source,
    target: Source,
    /,
    *,
    probabilities: bool = False,
    encoding: Encoding = None,
    json: Json = False,
    output: Lines = None,
) -> int:
    """Link the words of parallel lines, in Pharaoh format: source-target, counted from 0.

    Args:
        model: A file from train --save.
        source: Sentences, one on a line.
        target: Their translations.
        probabilities: Give every likely link and its probability, as CSV.
    """
    from priorly.io.formats.lines import read_lines

    check_outputs([model, source, target], output=output)
    fit, sides = (
        load_model(model, "Translator"),
        [read_lines(path, encoding) for path in (source, target)],
    )
    if probabilities and (output or not json):
        write_table(fit.links(*sides).round(4), output)
    elif output or not json:
        _write_lines(fit.align(*sides), output)
    if json:
        print_json({"alignments": fit.align(*sides), "links": fit.links(*sides).to_dict("records")})
    return DONE if fit.diagnostics().ok else FAILED_CHECK


def _write_lines(lines: Iterable[str], path: Path | None) -> None:
    from priorly.io.writing import replacing
    from priorly.report.tables import printable

    shown = map(printable, lines) if path is None and sys.stdout.isatty() else lines
    data = "".join(f"{line}\n" for line in shown).encode()
    if path is None:
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
    else:
        with replacing(path) as file:
            file.write(data)
