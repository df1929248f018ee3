"""All marginals given three leaves, beside pyAgrum. Each run plans its tree afresh."""

import numpy as np

import priorly as pr
from benchmarks.harness import compare, in_new_process, timed


def _peer_network(variables):
    """Through its API, since its reader refuses some of these files' labels."""
    import pyagrum as gum

    net = gum.BayesNet()
    for name, entry in variables.items():
        net.add(gum.LabelizedVariable(name, "", len(entry["states"])))
    for name, entry in variables.items():
        for parent in reversed(entry["parents"]):
            net.addArc(parent, name)
        table = entry["table"] / entry["table"].sum(axis=-1, keepdims=True)
        net.cpt(name).fillWith(table.ravel().tolist())
    return net


def _compare(data, name, repeats):
    import pyagrum as gum

    path = data / "networks" / f"{name}.bif"
    net = pr.BayesianNetwork.read(path)
    variables, row = net.variables_, net.sample(random_state=0).iloc[0]
    leaves = sorted(set(variables).difference(*(v["parents"] for v in variables.values())))
    given, peer = {leaf: row[leaf] for leaf in leaves[:3]}, _peer_network(variables)

    def ours(_):
        net.engine_ = None
        return list(net.marginals(given).values())

    def theirs(_):
        engine = gum.LazyPropagation(peer)
        engine.setEvidence({k: variables[k]["states"].index(v) for k, v in given.items()})
        engine.makeInference()
        return [engine.posterior(variable).toarray() for variable in variables]

    own, other = timed(ours, max(repeats, 3)), timed(theirs, repeats, repeats > 1)
    quality = f"within {abs(np.concatenate(own.result) - np.concatenate(other.result)).max():.0e}"
    if repeats == 1:
        program = f"import priorly as pr; pr.BayesianNetwork.read({str(path)!r}).marginals({given})"
        quality += f", {in_new_process(program)[1]:.2f} GB"
    return compare(name, "pyAgrum", own, other, lambda _: quality, lambda _: "")


def marginals(options):
    for name in ("asia", "child", "insurance", "alarm", "hepar2", "andes", "pigs"):
        yield _compare(options.data, name, 9)


def munin(options):
    yield _compare(options.data, "munin1", 1)


WORKLOADS = {"marginals": marginals, "munin": munin}
