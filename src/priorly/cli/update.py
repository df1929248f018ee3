"""`priorly update`."""

from pathlib import Path

from priorly.cli.options import OUTPUTS, READING, Outputs, Reading, Source
from priorly.protocols import Updatable


def update(
    model: Path,
    data: Source,
    /,
    *,
    weights: str | None = None,
    outputs: Outputs = OUTPUTS,
    reading: Reading = READING,
) -> int:
    """Let a saved model learn from more rows. --save names the file for the new model.

    Args:
        model: A saved model, which is left as it is.
        data: The further rows, or - for standard input.
        weights: A column that counts how often each row was seen.
    """
    from priorly import PriorlyError, load
    from priorly.models.base import Estimator
    from priorly.progress import notice

    def work() -> Estimator:
        fit: Estimator = load(model)
        if outputs.seed is not None and "random_state" in fit.get_params():
            fit.set_params(random_state=outputs.seed)
        if not isinstance(fit, Updatable):
            raise PriorlyError(f"a {type(fit).__name__} cannot be updated; fit it to all the rows")
        also = [] if weights is None else [weights]
        fit.update_from_table(reading.for_model(reading.open(data), fit, True, also), weights)
        if outputs.save is None:
            notice(f"{model} is unchanged; --save FILE keeps the updated model")
        return fit

    return outputs.run([model, data], work)
