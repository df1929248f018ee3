"""`priorly query`."""

import math
import zipfile
from pathlib import Path

from priorly.cli import output as shared
from priorly.cli.opening import load_model
from priorly.errors import PriorlyError


def query(
    network: Path,
    /,
    *variables: str,
    given: list[str] | None = None,
    explain: bool = False,
    informative: bool = False,
    memory_limit: float = 1.5,
    json: shared.Json = False,
    plot: shared.Plot = None,
    output: shared.Output = None,
    seed: shared.Seed = None,
) -> int:
    """Ask a Bayesian network for probabilities.

    Args:
        network: A BIF file, or a saved network.
        variables: Those whose joint distribution you want; by default each one's own.
        given: An observation, as NAME=STATE. Repeat it for more.
        explain: Give the likeliest states of all variables together.
        informative: Rank the observations by what they would tell about one variable.
        memory_limit: In GB. Past it, the answer is sampled.
    """
    import warnings

    import pandas as pd

    import priorly as pr
    from priorly.report.tables import printable

    shared.check_outputs([network], plot=plot, output=output)
    pairs = [tuple(map(str.strip, text.partition("=")[::2])) for text in given or ()]
    known = {pair[0]: pair[1] for pair in pairs}
    if len(known) < len(set(pairs)) or not all(known.values()):
        raise PriorlyError("--given takes NAME=STATE, with one state for each name")
    if (informative and (explain or len(variables) != 1)) or (explain and variables):
        raise PriorlyError("--informative takes one variable, and --explain none")
    saved = zipfile.is_zipfile(network)
    model = (
        load_model(network, "BayesianNetwork")
        if saved
        else pr.BayesianNetwork.read(network, random_state=seed)
    )
    model.set_params(memory_limit=memory_limit)
    facts = {}
    with warnings.catch_warnings(record=True) as failures:
        warnings.simplefilter("always", pr.CheckWarning)
        if explain:
            table = pd.DataFrame(model.explain(known).items(), columns=["variable", "state"])
        elif informative:
            table = model.informative(variables[0], known).reset_index()
        elif variables:
            found = model.query(variables, known)
            facts, table = found.attrs, found.reset_index(allow_duplicates=True)
        else:
            each = model.marginals(known)
            facts = next(iter(each.values())).attrs
            rows = [(name, *entry) for name, own in each.items() for entry in own.items()]
            table = pd.DataFrame(rows, columns=["variable", "state", "probability"])
        probability = math.exp(model.log_probability(known))
    advice = [str(w.message) for w in failures if w.category is pr.CheckWarning][:1]
    if output is not None:
        shared.write_table(table, output)
    shared.write_plot(model, plot)
    if json:
        more = {"evidence_probability": probability, "ok": not advice}
        shared.print_json({"answer": table.to_dict("records"), **facts, **more})
    else:
        shown = table.map(lambda x: printable(x) if isinstance(x, str) else x)
        print(shown.rename(columns=printable).to_string(index=False, float_format="{:.4g}".format))
        print(*[f"\nP(evidence) = {probability:.4g}"] * bool(known), *advice, sep="\n")
    return shared.FAILED_CHECK if advice else shared.DONE
