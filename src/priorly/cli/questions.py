"""Options that ask more of a fit than its summary."""

from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import Parameter

from priorly.errors import PriorlyError
from priorly.protocols import HasEffects, Reportable


@Parameter(name="*", group="Questions")
@dataclass(frozen=True)
class Questions:
    effects: Annotated[
        bool, Parameter(help="Each predictor's average effect on the response.", show_default=False)
    ] = False
    probability: Annotated[
        list[str] | None, Parameter(help='Of a statement such as "x > 0". Repeat it for more.')
    ] = None

    def answers(self, model: Reportable) -> dict[str, Any]:
        """A table for each kind of question that was asked."""
        import pandas as pd

        tables = {}
        if self.effects:
            if not isinstance(model, HasEffects):
                raise PriorlyError(f"a {type(model).__name__} has no effects to show")
            tables["effects"] = model.effects()
        if self.probability:
            probabilities = {
                statement: model.probability(statement) for statement in self.probability
            }
            tables["probabilities"] = pd.Series(probabilities)
        return tables


QUESTIONS = Questions()
