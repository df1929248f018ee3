"""`priorly show`."""

from pathlib import Path
from typing import Any

from priorly.cli.options import READING, VIEWS, Reading, Source, Views
from priorly.cli.questions import QUESTIONS, Questions


def show(
    model: Path,
    data: Source | None = None,
    /,
    *,
    questions: Questions = QUESTIONS,
    views: Views = VIEWS,
    reading: Reading = READING,
) -> int:
    """Print a saved model.

    Args:
        model: A saved model.
        data: Rows for effects and checks, since a saved model holds none.
    """
    from priorly import load

    def work() -> Any:
        fit = load(model)
        if data is not None:
            fit._attach(reading.for_model(reading.open(data, keep_text=True), fit, learning=True))
        return fit

    return views.run([model, *filter(None, [data])], work, answers=questions.answers)
