"""Denoise the portrait of Grace Hopper (U.S. Navy, public domain) that comes with Matplotlib."""

import numpy as np
from matplotlib import cbook
from PIL import Image

import priorly as pr

clean = np.asarray(Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)).reduce(2))
noise = np.random.default_rng(0).normal(0, 25, clean.shape)
noisy = (clean + noise).round().clip(0, 255).astype(np.uint8)

found = pr.restore(noisy, uncertainty=True)
print(found)
for name, picture in {"before": noisy, "after": found.image}.items():
    print(f"Error {name}: {np.sqrt(np.mean((picture - clean.astype(float)) ** 2)):.1f} levels")
