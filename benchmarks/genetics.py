"""Association studies: false discoveries and power on the mice, and a large scan's memory."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import create_bed, open_bed

import priorly as pr
from benchmarks.harness import Row, in_new_process


def simulate(genotypes, planted, share, background, rng):
    """Each planted variant explains `share` of the variance, and all variants together `background`."""
    causes = rng.choice(genotypes.shape[1], planted, replace=False)
    polygenic = genotypes @ rng.standard_normal(genotypes.shape[1], np.float32)
    trait = genotypes[:, causes] @ rng.choice([-1, 1], planted) * share**0.5
    trait += polygenic * background**0.5 / polygenic.std()
    return causes, trait + rng.normal(size=trait.size) * (1 - background - planted * share) ** 0.5


def mice(options, planted=3, share=0.04, cases=None, traits=20, unrelated=False):
    """A set is false if it holds no planted variant, however near it comes."""
    prefix = options.data / "genetics" / "mice"
    with open_bed(prefix.with_suffix(".bed")) as bed:
        genotypes, ids, names = bed.read(), bed.iid, bed.sid
    genotypes = (genotypes - genotypes.mean(axis=0)) / genotypes.std(axis=0)
    sets = false = found = 0
    started = time.perf_counter()
    for seed in range(traits):
        causes, trait = simulate(
            genotypes, planted, share, 0.4, np.random.default_rng([planted, seed])
        )
        trait = trait if cases is None else (trait > np.quantile(trait, 1 - cases)).astype(int)
        fit = pr.finemap(prefix, pd.DataFrame({"id": ids, "y": trait}), unrelated=unrelated)
        hits = [set(members) & set(names[causes]) for members in fit.credible_sets]
        sets, false, found = (
            sets + len(hits),
            false + hits.count(set()),
            found + len(set().union(*hits)),
        )
    kind = "continuous" if cases is None else "binary"
    ours = f"{(time.perf_counter() - started) / traits:.2g} s each; {false} of {sets} sets false"
    ours += f"; {found} of {planted * traits} variants found" * bool(planted)
    workload = f"{traits} {kind} traits, {planted} planted" + ", uncorrected" * unrelated
    yield Row(workload, "wanted", ours, "about 5% false", np.nan)


def write_cohort(prefix, samples, variants, rng):
    """Two populations, 1% of calls missing, and a trait that follows ancestry and five variants."""
    side, chunk = np.arange(samples) % 2, 500
    causes = np.arange(1, 6) * variants // 6
    trait = rng.normal(size=samples) + 0.5 * side
    properties = {
        "chromosome": 1 + np.arange(variants) * 22 // variants,
        "bp_position": 5000 * (1 + np.arange(variants) % (variants // 20)),
    }
    with create_bed(prefix.with_suffix(".bed"), samples, variants, properties) as bed:
        for start in range(0, variants, chunk):
            chances = rng.uniform(0.1, 0.5, (chunk, 1)) + rng.normal(0, 0.02, (chunk, 2))
            limits = (chances * 256).astype(np.uint8)[:, side]
            first, second, lost = rng.integers(256, size=(3, chunk, samples), dtype=np.uint8)
            calls = (first < limits).astype(np.int8) + (second < limits)
            trait += 0.15 * calls[np.isin(np.arange(start, start + chunk), causes)].sum(axis=0)
            for row in np.where(lost < 3, np.int8(-127), calls):
                bed.write(row)
    ids = [f"iid{at + 1}" for at in range(samples)]
    pd.DataFrame({"IID": ids, "y": trait}).to_csv(prefix.with_suffix(".csv"), index=False)
    return {f"sid{at + 1}" for at in causes}


def large(options, samples=10_000, variants=500_000):
    with tempfile.TemporaryDirectory() as folder:
        causes = write_cohort(Path(folder, "cohort"), samples, variants, np.random.default_rng(0))
        started = time.perf_counter()
        printed, peak = in_new_process(
            "from priorly.cli.main import main\n"
            "main('finemap cohort --phenotypes cohort.csv --output all.csv --plot all.png'.split())",
            cwd=folder,
        )
    print(printed)
    found = len(causes & set(printed.split()))
    ours = f"{time.perf_counter() - started:.3g} s, {peak:.2f} GB, {found} of 5 variants found"
    yield Row(f"{samples:,} x {variants:,}", "limit", ours, "2 GB", 2 / peak)


WORKLOADS = {
    "planted": mice,
    "background": lambda options: mice(options, planted=0),
    "binary": lambda options: mice(options, share=0.07, cases=0.25, traits=12),
    "binary-background": lambda options: mice(options, planted=0, cases=0.1, traits=12),
    "uncorrected": lambda options: mice(options, traits=5, unrelated=True),
    "large": large,
}
