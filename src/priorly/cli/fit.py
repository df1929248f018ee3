"""`priorly fit`."""

from pathlib import Path

from priorly.cli.output import Json, Plot, Seed, check_outputs, print_fit, write_plot


def fit(
    data: Path,
    formula: str,
    /,
    *,
    family: str = "auto",
    prior: list[str] | None = None,
    weights: str | None = None,
    inference: str = "auto",
    draws: int = 2000,
    max_iter: int | None = None,
    json: Json = False,
    plot: Plot = None,
    seed: Seed = None,
) -> int:
    """Fit a regression to a table, and print its checked posterior.

    Args:
        data: The table.
        formula: As in lme4, such as "y ~ x + f + (1 + x | g)".
        family: gaussian, bernoulli, binomial, poisson or negative-binomial.
        prior: Such as "age=Normal(0, 1)" or "sd=HalfNormal(2)". Repeat it for more.
        weights: A column that counts how often each row was seen.
        inference: Force a method: mle, map, laplace or nuts.
        draws: The least number of posterior draws.
        max_iter: A cap on the steps of each search and chain.
    """
    from priorly import Regression, read_table
    from priorly.cli.priors import parse_priors

    check_outputs([data], plot=plot)
    model = Regression(formula, family, parse_priors(prior), inference, draws, max_iter, seed)
    model.fit(read_table(data), sample_weight=weights)
    status = print_fit(
        model, json, rows=model.n_rows_, missing=model.n_missing_, family=model.family_
    )
    write_plot(model, plot)
    return status
