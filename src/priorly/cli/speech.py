"""`priorly speech`."""

from pathlib import Path
from typing import Any, Literal

from cyclopts import App

from priorly.cli.opening import Encoding, load_model
from priorly.cli.options import OUTPUTS, Outputs
from priorly.cli.output import (
    DONE,
    FAILED_CHECK,
    Json,
    Output,
    check_outputs,
    print_json,
    write_table,
)
from priorly.errors import PriorlyError

speech = App(name="speech", help="Learn spoken words from recordings, and recognise them.")


def _files(sources: tuple[Path, ...]) -> list[Path]:
    from priorly.io.formats.audio import sound_files

    if not sources:
        raise PriorlyError("name a folder of recordings, or some sound files")
    return [path for source in sources for path in sound_files(source)]


@speech.command
def train(
    *recordings: Path,
    label: Literal["auto", "folder", "name"] = "auto",
    states: int = 8,
    resume: Path | None = None,
    outputs: Outputs = OUTPUTS,
) -> int:
    """Learn a model of each word. Keep it with --save.

    Args:
        recordings: Folders or sound files, each of one word: yes/1.wav or yes_1.wav.
        label: Whether a file's folder or the start of its name is its word.
        states: The states in each word.
        resume: A saved model, to which these recordings are added.
    """
    import priorly as pr
    from priorly.progress import notice

    files = _files(recordings)

    def work() -> Any:
        fresh = pr.SpeechRecogniser(states, random_state=outputs.seed)
        model = fresh if resume is None else load_model(resume, "SpeechRecogniser")
        return model.partial_fit(files, label)

    status = outputs.run(files if resume is None else [*files, resume], work, most=0)
    if outputs.save is None:
        notice("the model was not kept; --save names a file for it")
    return status


@speech.command(alias="recognize")
def recognise(
    model: Path,
    /,
    *recordings: Path,
    connected: bool = False,
    sentences: Path | None = None,
    encoding: Encoding = None,
    json: Json = False,
    output: Output = None,
) -> int:
    """Give the word in each recording, and the probability of every word.

    Args:
        model: A file from train --save.
        recordings: Folders or sound files.
        connected: A recording may hold several words; give a row for each.
        sentences: Examples of what may be said, one on a line. Implies --connected.
    """
    import pandas as pd

    from priorly.io.formats.lines import read_lines

    files = _files(recordings)
    check_outputs([model, *files, *([sentences] if sentences else [])], output=output)
    fit, names = load_model(model, "SpeechRecogniser"), [str(path) for path in files]
    if connected or sentences:
        table = fit.transcribe(files, read_lines(sentences, encoding) if sentences else ())
        results = [
            {
                "file": names[at],
                "text": " ".join(map(str, own.word)),
                "words": own.iloc[:, 1:].to_dict("records"),
            }
            for at, own in table.groupby("recording")
        ]
        table.insert(0, "file", [names[at] for at in table.pop("recording")])
    else:
        probabilities = pd.DataFrame(fit.predict_proba(files), columns=fit.classes_.tolist())
        table = pd.DataFrame(
            {
                "file": names,
                "word": probabilities.idxmax(axis=1),
                "probability": probabilities.max(axis=1),
            }
        )
        rows = zip(table.to_dict("records"), probabilities.to_dict("records"), strict=True)
        results = [row | {"probabilities": every} for row, every in rows]
        table = table.join(probabilities.rename(columns="p({})".format)).round(6)
    if output is not None or not json:
        write_table(table, output)
    if json:
        print_json({"recordings": results})
    return DONE if fit.diagnostics().ok else FAILED_CHECK
