"""`priorly show`."""

from pathlib import Path

from priorly.cli.options import READING, VIEWS, Reading, Source, Views
from priorly.cli.questions import QUESTIONS, Questions
from priorly.protocols import FittedModel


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

    def work() -> FittedModel:
        fit: FittedModel = load(model)
        if data is not None:
            fit.attach_table(reading.for_model(reading.open(data), fit, learning=True))
        return fit

    return views.run([model, *filter(None, [data])], work, answers=questions.answers)
