"""`priorly fit`."""

from typing import Any

from priorly.cli.options import OUTPUTS, READING, Outputs, Reading, Source
from priorly.cli.questions import QUESTIONS, Questions


def fit(
    data: Source,
    formula: str,
    /,
    *,
    family: str = "auto",
    prior: list[str] | None = None,
    weights: str | None = None,
    inference: str = "auto",
    draws: int = 2000,
    max_iter: int | None = None,
    questions: Questions = QUESTIONS,
    outputs: Outputs = OUTPUTS,
    reading: Reading = READING,
) -> int:
    """Fit a regression to a table, and print its checked posterior.

    Args:
        data: The table, or - for standard input.
        formula: As in lme4, such as "y ~ x + f + (1 + x | g)".
        family: gaussian, student-t, bernoulli, binomial, poisson, negative-binomial, gamma, beta,
            ordinal or categorical.
        prior: Such as "age=Normal(0, 1)" or "sd=HalfNormal(2)". Repeat it for more.
        weights: A column that counts how often each row was seen.
        inference: Force a method: mle, map, laplace or nuts.
        draws: The least number of posterior draws.
        max_iter: A cap on the steps of each search and chain.
    """
    from priorly import Regression
    from priorly.cli.priors import parse_priors
    from priorly.models.regression.formula.syntax import columns_of

    def work() -> Any:
        priors = parse_priors(prior)
        model = Regression(formula, family, priors, inference, draws, max_iter, outputs.seed)
        columns, rest = columns_of(formula)
        table = reading.read(data, [*columns, *filter(None, [weights])], rest)
        return model.fit(table, sample_weight=weights)

    return outputs.run([data], work, answers=questions.answers)
