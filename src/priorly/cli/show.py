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
            file, also = reading.open(data), questions.columns
            fit.attach_table(reading.for_model(file, fit, learning=True, also=also))
        return fit

    questions.check_files(views.plot, views.output)
    inputs = [model, *filter(None, [data])]
    return views.run(
        inputs, work, questions.table, answers=questions.answers, picture=questions.picture
    )
