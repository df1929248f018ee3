"""Mutation fuzzing of the project's own parsers: `python -m tests.fuzz COUNT [SEED] [TARGET ...]`.

Each input must work or raise `PriorlyError`, within a cap on time and on memory.
"""

import contextlib
import copy
import faulthandler
import random
import re
import resource
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import priorly as pr
from priorly.cli.priors import parse_priors
from priorly.io.saving.archive import read_archive, write_archive
from tests.laws.case import all_cases
from tests.laws.keep import record

MOST_SECONDS, MOST_BYTES = 5.0, 6 * 2**30
# Generous, since an input may be the first to need a kernel compiled.
HUNG_SECONDS = 120
ODD = [
    *("", "0", "-1", "1e999", "1e-999", "nan", "inf", "-inf", "9" * 30, "9" * 5000, "1e308", "2.5"),
    *("999", "4294967296", "\0", "\n", "é", "²", "٣", "\ufeff", "\\", "`", "'", '"', "/*", "//"),
    *"()[]{},;|~:^*/+-=<>.",
]
ODD_VALUES = [None, True, -1, 0, 1, 10**9, 2**63, 1e308, -0.5, "", "auto", "x", [], [[]], {}]
SAVED = sorted((Path(__file__).parent / "laws" / "saved").glob("*.priorly"))

FORMULAS = [
    "y ~ x * f + log(abs(x) + 1) + offset(z) + (1 + x | g) + (1 | f/g)",
    "cbind(k, 9 - k) ~ (x + z + f)^2 - 1 + C(g, ref=2) + I(f == 'a') + (x || g)",
    "ordered(f, 'a', 'b', 'c') ~ bs(x, df=5, degree=3) + ns(z, 3):poly(x, 2, raw=True) + . - k",
    "scale(y) ~ 0 + `f` / center(x) + I(x ** 2 > -z)",
]
PRIORS = [
    "x=Normal(0, 1)",
    "sd(Intercept|g)~half_cauchy(scale=2.5)",
    "cor=LKJ(2, 3)",
    "x=StudentT(3, 0, 1e3)",
    "sigma=PointMass(1)",
    *(f"x={name}(1, 2)" for name in pr.distributions.__all__),
]
BIF = """network n { property "a" ; } // two parents
variable a { type discrete [ 2 ] { yes, no }; }
variable "b c" { type discrete [ 3 ] { 0, 1, 2 }; }
variable d { type discrete [ 2 ] { lo, hi }; }
probability ( a ) { table 0.3, 7e-1; } /* flat */
probability ( "b c" | a ) { table 0.1 0.2 0.3 0.3 0.6 0.5; }
probability ( d | a, "b c" ) { (yes, 0) 0.5, 0.5; default 0.9, 0.1; }
"""
G2O = """VERTEX_SE2 0 0 0 0
VERTEX_SE2 1 1.0 0 1.5
VERTEX_XY 7 2 1
FIX 0
EDGE_SE2 0 1 1.0 0.0 1.57 100 0 0 100 0 400
EDGE_SE2 1 2 1.0 0.1 1.57 100 1 0 100 0 400
EDGE_SE2 2 0 1.1 1.0 3.1 50 0 0 50 0 90
EDGE_SE2_XY 1 7 1 -1 10 0 10
"""
PARK = """ODOMETRY 0 1 1.0 0 0.1 1e-4 0 0 4e-6 0 4e-6
LANDMARK 1 5 11.5 -3.2 0.4 0 0.4
ODOMETRY 1 2 1.0 0 0.1 1e-4 0 0 4e-6 0 4e-6
LANDMARK 2 5 10.1 -4.2 0.4 0 0.4
"""


def mutate(text, rng):
    words = re.findall(r"[\w.]+|\s+|.", text, re.DOTALL)
    for _ in range(rng.choice([1, 1, 1, 2, 3, 8])):
        at, kind = rng.randrange(len(words) + 1), rng.random()
        stop = at + rng.choice([1, 1, 1, 2, 6])
        if kind < 0.05:
            words[at:] = []
        elif kind < 0.12:
            words[at:stop] = words[at:stop] * rng.choice([2, 40, 3000])
        else:
            words[at : at if kind < 0.3 else stop] = [rng.choice(rng.choice([ODD, words or ODD]))]
    return "".join(words)[:1_000_000]


def _table():
    rng, rows = np.random.default_rng(0), np.arange(60)
    numbers = {name: rng.normal(size=60) for name in "xyz"}
    return pd.DataFrame(
        numbers | {"f": np.array(list("abc"))[rows % 3], "g": rows % 5, "k": rows % 7}
    )


def _fit(model):
    # A cap keeps the engines from taking the time that the cap on parsing is meant for.
    model.set_params(max_iter=2, draws=8, random_state=0).fit(_table()).summary()


def formulas(rng, path):
    yield (text := mutate(rng.choice(FORMULAS), rng))
    _fit(pr.Regression(text))


def priors(rng, path):
    yield (text := mutate(rng.choice(PRIORS), rng) if rng.random() < 0.8 else rng.choice(PRIORS))
    _fit(
        pr.Regression(
            "y ~ x + (x | g)" if "|" in text or "cor" in text else "y ~ x",
            priors=parse_priors([text]),
        )
    )


def statements(rng, path):
    yield (
        text := mutate("0 < abs(x - 2 * Intercept) ^ 2 < 1e3 and not (sigma > 1 or x <= 0)", rng)
    )
    pr.Regression("y ~ x", draws=50).fit(_table()).probability(text)


def bif(rng, path):
    yield (text := mutate(BIF, rng))
    path.write_text(text, "utf-8")
    pr.BayesianNetwork.read(path).marginals()


def g2o(rng, path):
    yield (text := mutate(rng.choice([G2O, PARK]), rng))
    path.write_text(text, "utf-8")
    pr.PoseGraph().fit(path).summary()


def _places(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree[:20]):
        yield tree, key
        if isinstance(value, dict | list):
            yield from _places(value)


def _odd_array(array, rng):
    if array.ndim == 0 or rng.random() < 0.3:
        return rng.choice([array.ravel(), array[None], array.T, array.astype(str), np.zeros(())])
    if rng.random() < 0.5 or array.dtype.kind not in "iuf":
        axis = rng.randrange(array.ndim)
        return rng.choice([array.take(range(0), axis), np.concatenate([array, array], axis)])
    fill = rng.choice([-1, 0, 10**6, np.nan if array.dtype.kind == "f" else 2**31 - 1])
    return np.full(array.shape, fill).astype(rng.choice([array.dtype, np.float32, np.int64]))


def models(rng, path):
    """A forger can mend the checksum, so most inputs are whole files with wrong contents."""
    source = rng.choice(SAVED)
    _, tree, arrays = read_archive(source)
    if (kind := rng.random()) < 0.1:
        data = bytearray(source.read_bytes())
        at = rng.randrange(len(data))
        yield f"{source.name}, byte {at}"
        data[at : at + rng.choice([1, 9, len(data)])] = rng.randbytes(rng.choice([0, 1]))
        path.write_bytes(data)
    else:
        if kind < 0.45 and arrays:
            at = rng.randrange(len(arrays))
            arrays[at] = _odd_array(arrays[at], rng)
            yield f"{source.name}, array {at} as {arrays[at]!r}"
        else:
            places = list(_places(tree))
            (holder, key), (other, its) = rng.choice(places), rng.choice(places)
            holder[key] = copy.deepcopy(rng.choice([*ODD_VALUES, *[other[its]] * 4]))
            yield f"{source.name}, {key} as {holder[key]!r}"
        write_archive(path, tree, arrays)
    model = pr.load(path)
    case = next(own for own in all_cases() if source.name.startswith(f"{own}."))
    # In use, forged numbers may fail in any way but by a kernel's reaching outside an array.
    try:
        record(case, model)
    except Exception as error:
        if str(error) == "index is out of bounds":
            raise


TARGETS = {target.__name__: target for target in (formulas, priors, statements, bif, g2o, models)}


def run(count, seed, names):
    """Prints each failure, and gives how many there were."""
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    warnings.simplefilter("ignore")
    failures, unraised = 0, []
    sys.unraisablehook = unraised.append
    with tempfile.TemporaryDirectory() as folder:
        for name, number in ((name, number) for name in names for number in range(count)):
            # The second try is with every kernel compiled.
            for _ in range(2):
                steps = TARGETS[name](random.Random(f"{seed} {number}"), Path(folder, "input"))
                given, fault, started = next(steps), "", time.thread_time()
                faulthandler.dump_traceback_later(HUNG_SECONDS, exit=True)
                try:
                    with contextlib.suppress(pr.PriorlyError):
                        next(steps, None)
                except Exception:
                    fault = traceback.format_exc(-2)[-700:]
                if time.thread_time() - started < MOST_SECONDS:
                    break
                fault = fault or "too slow"
            fault = fault or (repr(unraised.pop().exc_value) if unraised else "")
            unraised.clear()
            if fault:
                failures += 1
                print(f"{name} {number}: {given[:200]!r}\n{fault}", flush=True)
    faulthandler.cancel_dump_traceback_later()
    return failures


if __name__ == "__main__":
    faulthandler.enable()
    count, seed, *names = [*sys.argv[1:], *["0"] * (len(sys.argv) < 3)]
    sys.exit(bool(run(int(count), seed, names or TARGETS)))
