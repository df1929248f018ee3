"""Run benchmarks. Each file here is an area, whose `WORKLOADS` maps names to functions.

A workload takes the command's options and yields rows from `harness`.
"""

import argparse
import importlib
import os
import pkgutil
from pathlib import Path

# Set on some machines for old BLAS builds, these slow a current NumPy on both sides.
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)


def main():
    modules = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    areas = [name for name in modules if name != "harness" and not name.startswith("_")]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"area or area:workload; areas are {areas}")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="data folder")
    parser.add_argument("--repeats", type=int, default=3, help="timed runs of each side")
    options = parser.parse_args()
    for wanted in options.names or areas:
        area, _, chosen = wanted.partition(":")
        workloads = importlib.import_module(f"benchmarks.{area}").WORKLOADS
        for name in chosen.split(",") if chosen else workloads:
            print(f"\n## {area}:{name}", flush=True)
            for row in workloads[name](options):
                print(row, flush=True)


if __name__ == "__main__":
    main()
