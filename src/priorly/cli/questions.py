"""Options that ask more of a fit than its summary."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from priorly.errors import PriorlyError
from priorly.protocols import HasEffects, Plottable, Reportable


def _option(text: str) -> Parameter:
    return Parameter(help=text, show_default=False)


@Parameter(name="*", group="Questions")
@dataclass(frozen=True)
class Questions:
    effects: Annotated[bool, _option("Each predictor's average effect on the response.")] = False
    contrasts: Annotated[str | None, _option("Compare each pair of this factor's levels.")] = None
    curve: Annotated[str | None, _option("The average response along this column.")] = None
    by: Annotated[list[str] | None, _option("Answer those within each value of a column.")] = None
    scale: Annotated[str | None, _option("difference (the default), ratio or odds-ratio.")] = None
    groups: Annotated[str | None, _option("population (the default), observed or typical.")] = None
    average_weights: Annotated[str | None, _option("A column that weighs rows in averages.")] = None
    mass: Annotated[float | None, _option("Of intervals, such as 0.95; by default 0.9.")] = None
    exp: Annotated[bool, _option("Also give the coefficients exponentiated.")] = False
    loo_by: Annotated[str | None, _option("Score the model on each group, left out whole.")] = None
    probability: Annotated[
        list[str] | None, _option('Of a statement such as "x > 0". Repeat it for more.')
    ] = None
    draw: Annotated[
        Literal["curve", "groups", "residuals"] | None,
        _option("What --plot draws, if not the posterior."),
    ] = None
    write: Annotated[
        Literal["effects", "contrasts", "curve", "mean-draws"] | None,
        _option("What --output holds, if not the summary."),
    ] = None

    def __post_init__(self) -> None:
        has_groups = self.groups and self.write != "mean-draws"
        if (self.by or has_groups or self.average_weights) and not self._averages:
            raise PriorlyError(
                "--by, --groups and --average-weights need --effects, --contrasts or --curve"
            )
        if self.scale and not (self.effects or self.contrasts):
            raise PriorlyError("--scale needs --effects or --contrasts")
        if self.draw == "curve" and not self.curve:
            raise PriorlyError("--draw curve needs --curve COLUMN")
        if self.write and self.write != "mean-draws" and not getattr(self, self.write):
            raise PriorlyError(f"--write {self.write} needs --{self.write}")

    @property
    def _averages(self) -> bool:
        return bool(self.effects or self.contrasts or self.curve)

    @property
    def _estimates(self) -> bool:
        return self.exp or self.mass is not None

    @property
    def needs_rows(self) -> bool:
        return self._averages or self.draw == "residuals"

    @property
    def columns(self) -> list[str]:
        """Those of the table that the questions read, beside the model's own."""
        return [*(self.by or ()), *filter(None, [self.average_weights, self.loo_by])]

    @property
    def _options(self) -> dict[str, Any]:
        options = {"by": self.by, "groups": self.groups, "weights": self.average_weights}
        return {k: v for k, v in (options | {"mass": self.mass}).items() if v is not None}

    def answers(self, model: Reportable) -> dict[str, Any]:
        """A table for each kind of question that was asked."""
        import pandas as pd

        from priorly.report.tables import flattened

        tables: dict[str, Any] = {}
        if self._averages or self._estimates or self.loo_by:
            found = self._of_regression(_regression(model))
            tables = {name: flattened(table) for name, table in found.items()}
        if self.probability:
            probabilities = {
                statement: model.probability(statement) for statement in self.probability
            }
            tables["probabilities"] = pd.Series(probabilities)
        return tables

    def _of_regression(self, model: Any) -> dict[str, Any]:
        import pandas as pd

        tables, scaled = {}, self._options | {"scale": self.scale or "difference"}
        if self._estimates:
            tables["estimates"] = model.summary(mass=self._options.get("mass", 0.9), exp=self.exp)
        if self.effects:
            tables["effects"] = model.effects(**scaled)
        if self.contrasts:
            tables["contrasts"] = model.contrasts(self.contrasts, **scaled)
        if self.curve:
            tables["curve"] = model.curve(self.curve, **self._options)
        if self.loo_by:
            found = model.loo(self.loo_by)
            figures = {"log_score": found.log_score, "std_error": found.std_error}
            figures["worst_pareto_k"] = found.pareto_k.max()
            tables["loo"] = pd.DataFrame(figures, [f"by {self.loo_by}"])
        return tables

    def table(self, model: Reportable) -> Any:
        """What `--output` holds."""
        import pandas as pd

        if self.write == "mean-draws":
            fit = _regression(model)
            draws = fit.mean_draws(groups=self.groups or "observed")
            classes = [f": {label}" for label in fit.classes_] if draws.ndim > 2 else [""]
            names = [f"row {at + 1}{own}" for at in range(draws.shape[1]) for own in classes]
            return pd.DataFrame(draws.reshape(len(draws), -1), columns=names)
        if self.write or self._estimates:
            return self._of_regression(_regression(model))[self.write or "estimates"].reset_index()
        return model.summary().reset_index()

    def check_files(self, plot: object, output: object) -> None:
        if self.draw and plot is None:
            raise PriorlyError("--draw needs --plot FILE")
        if self.write and output is None:
            raise PriorlyError("--write needs --output FILE")

    def picture(self, model: Plottable) -> Any:
        if self.draw == "curve":
            return _regression(model).plot_curve(self.curve, **self._options)
        if self.draw == "groups":
            return _regression(model).plot_groups()
        return _regression(model).plot_residuals() if self.draw else model.plot()


def _regression(model: object) -> Any:
    if not isinstance(model, HasEffects):
        raise PriorlyError(
            f"a {type(model).__name__} has no effects to show; that takes a regression from a formula"
        )
    return model


QUESTIONS = Questions()
