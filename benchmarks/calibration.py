"""Simulation-based calibration of every model and engine: the table of docs/calibration.md.

`calibration:mixtures,factors` picks models, and SIMULATIONS in the environment sets the number of
data sets for every row. With DETAIL set, each row is followed by its quantities.
"""

import functools
import os
import time

from benchmarks import _latent_trials, _supervised_trials
from benchmarks._trials import HELD_OUT
from priorly.inference.calibration import coverage

STUDIES = _supervised_trials.STUDIES | _latent_trials.STUDIES


def covered(ranks):
    if not ranks.shape[1]:
        return ""
    share, error = coverage(ranks.to_numpy())
    return f"{100 * share:.1f} ± {100 * error:.1f}"


def rows(studies, options):
    for study in studies:
        started = time.process_time()
        found = study.run(int(os.environ.get("SIMULATIONS", study.simulations)))
        new = found.ranks.columns.str.startswith(HELD_OUT)
        cells = [
            study.title,
            len(found.ranks),
            covered(found.ranks.loc[:, ~new]),
            covered(found.ranks.loc[:, new]),
            f"{found.passed.mean():.0%}",
            "pass" if found.ok else "**fail**",
        ]
        yield f"| {' | '.join(map(str, cells))} |"
        if os.environ.get("DETAIL"):
            table = found.summary()[~new].round(3).to_string(header=False, index_names=False)
            yield f"{time.process_time() - started:.1f} s\n{table}"


WORKLOADS = {name: functools.partial(rows, studies) for name, studies in STUDIES.items()}
