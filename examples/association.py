"""Find three variants in a simulated cohort whose trait also differs between two populations."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import to_bed
from scipy.signal import lfilter

import priorly as pr

rng = np.random.default_rng(0)
people, variants, causes = 800, 6000, [700, 2950, 4400]
population = np.arange(people) % 2
# Each of a person's two chromosomes is a smooth random curve, so neighbours are correlated.
curves = lfilter([0.2], [1, -0.98], rng.normal(size=(2, people, variants)))
genotypes = (curves > rng.normal(0.4, 0.15, (2, variants))[population]).sum(axis=0, dtype=np.int8)
height = 165 + genotypes[:, causes] @ [3, -2.5, 2.5] + 4 * population + rng.normal(0, 6, people)
ids = [f"{at:03}" for at in range(people)]

with tempfile.TemporaryDirectory() as folder:
    places = {
        "chromosome": 1 + np.arange(variants) // 600,
        "bp_position": np.arange(variants) * 5000,
    }
    names = {"iid": ids, "sid": [f"v{at}" for at in range(variants)]}
    to_bed(Path(folder, "cohort.bed"), genotypes, places | names)
    found = pr.finemap(Path(folder, "cohort"), pd.DataFrame({"IID": ids, "height": height}))
print(found)
