"""`priorly fit`."""

from typing import Any

from priorly.cli.options import OUTPUTS, Outputs, Source
from priorly.cli.questions import QUESTIONS, Questions
from priorly.cli.streaming import STREAMING, Streaming
from priorly.errors import PriorlyError


def fit(
    data: Source,
    formula: str,
    /,
    *,
    family: str = "auto",
    prior: list[str] | None = None,
    weights: str | None = None,
    weight_kind: str | None = None,
    inference: str = "auto",
    draws: int = 2000,
    max_iter: int | None = None,
    sparse: bool = False,
    keep: list[str] | None = None,
    questions: Questions = QUESTIONS,
    outputs: Outputs = OUTPUTS,
    reading: Streaming = STREAMING,
) -> int:
    """Fit a regression to a table, and print its checked posterior.

    Args:
        data: The table, a quoted glob or a folder of tables, or - for standard input.
        formula: As in lme4, such as "y ~ x + f + (1 + x | g)".
        family: gaussian, student-t, bernoulli, binomial, poisson, negative-binomial, gamma, beta,
            ordinal or categorical.
        prior: Such as "age=Normal(0, 1)" or "sd=HalfNormal(2)". Repeat it for more.
            With --sparse: spike-and-slab, ard or horseshoe.
        weights: A column of weights. Whole numbers count how often each row was seen.
        weight_kind: What the weights stand for: frequency, precision or sampling.
        inference: Force a method: mle, map, laplace, variational or nuts.
        draws: The least number of posterior draws.
        max_iter: A cap on the steps of each search and chain.
        sparse: Find which few of many predictors matter, as with "y ~ .".
        keep: With --sparse, a predictor that always stays in. Repeat it for more.
    """
    import priorly
    from priorly.cli.priors import parse_priors

    def work(reading: Streaming) -> Any:
        model: Any
        if sparse:
            if inference != "auto" or draws != 2000 or weight_kind or len(prior or ()) > 1:
                raise PriorlyError(
                    "--sparse takes one --prior, and no --inference, --draws or --weight-kind"
                )
            chosen = prior[0] if prior else "spike-and-slab"
            model = priorly.SparseRegression(
                chosen, family, keep, formula, max_iter=max_iter, random_state=outputs.seed
            )
        elif keep:
            raise PriorlyError("--keep needs --sparse; without it, every predictor stays in")
        else:
            settings = parse_priors(prior), inference, draws, max_iter, outputs.seed
            model = priorly.Regression(formula, family, *settings, weight_kind=weight_kind)
        table = reading.for_formulas(data, [formula], weights, questions.columns)
        model.fit(table, sample_weight=weights)
        if reading.stream and (questions.needs_rows or outputs.report):
            model.attach_table(_some_rows(table, weights))
        return model

    questions.check_files(outputs.plot, outputs.output)
    asked: dict[str, Any] = {"answers": questions.answers, "picture": questions.picture}
    asked["table"] = questions.table
    return reading.run(data, lambda own: outputs.run([data], lambda: work(own), **asked))


def _some_rows(table: Any, weights: str | None) -> Any:
    """Of a streamed table, at random and in proportion to their weights."""
    import numpy as np
    import pandas as pd

    from priorly.models.regression.interpret.kept_table import MOST_ROWS

    def shares(rows: Any) -> Any:
        return np.ones(len(rows)) if weights is None else rows[weights].to_numpy(float)

    def take(at: int, rows: Any) -> list[Any]:
        expected = shares(rows) * rate
        counts = (expected + np.random.default_rng(at).random(len(rows))).astype(int)
        return [rows.iloc[np.repeat(np.arange(len(rows)), counts)]]

    rate = min(MOST_ROWS / table.reduce(lambda rows: float(shares(rows).sum())), 1.0)
    rows = pd.concat(table.reduce(take, numbered=True), ignore_index=True)
    return rows if weights is None else rows.assign(**{weights: 1.0})
