"""Learn the patch prior that `priorly.restore` ships. Needs scikit-image, for its pictures.

python scripts/train_patch_prior.py
"""

import warnings
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from skimage import data

import priorly as pr
from priorly.applications.images import prior
from priorly.numerics.threads import map_threads, slices

# How often each picture is used. Terms and credits are as scikit-image documents them.
PICTURES = {
    "astronaut": 5,  # NASA, public domain
    "camera": 6,  # Lav Varshney, CC0
    "chelsea": 3,  # Stefan van der Walt, CC0
    "coffee": 4,  # Rachel Michetti, CC0
    "rocket": 2,  # SpaceX, public domain
    "brick": 1,  # CC0Textures, CC0
    "grass": 1,  # CC0Textures, CC0
    "gravel": 1,  # CC0Textures, CC0
    "text": 1,  # public domain
}
BANDS, PER_BAND = 8, 24
ROUNDS, PATCHES_A_ROUND = 20, 400_000
BASIS = prior.cosines()[1:].astype(np.float32)


def views(rng):
    """The pictures at several sizes and tilts, since there are so few of them."""
    for name, uses in PICTURES.items():
        picture = Image.fromarray(getattr(data, name)()).convert("L").convert("F")
        for use in range(4 * uses):
            turned = picture.rotate(rng.uniform(0, 90) * (use % 2), Image.BICUBIC, fillcolor=np.nan)
            scale = 1 if use % 8 == 0 else rng.uniform(0.4, 0.9)
            size = [round(scale * side) for side in turned.size]
            yield np.asarray(turned.resize(size, Image.LANCZOS))


def draw_patches(pictures, count, rng):
    """Centred patches, flipped and at several contrasts."""
    found = []
    for picture in pictures * 8:
        turned = np.rot90(picture[:: rng.choice([-1, 1])], rng.integers(4))
        windows = sliding_window_view(turned, (prior.SIDE, prior.SIDE))
        places = rng.integers(windows.shape[:2], size=(count // (8 * len(pictures)), 2))
        found.append(windows[*places.T].reshape(-1, prior.SIZE) * np.float32(rng.uniform(0.6, 1.3)))
    patches = np.concatenate(found)
    patches = patches[np.isfinite(patches).all(axis=1)]
    return patches - patches.mean(axis=1, keepdims=True)


def first_fit(patches):
    """A mixture for each band of contrast. Busy patches differ most, so their bands are narrow."""
    rows = (patches @ BASIS.T)[np.argsort(patches.std(axis=1))]
    edges = (len(rows) * np.linspace(0, 1, BANDS + 1) ** 0.55).astype(int)
    for band, members in enumerate(np.split(rows, edges[1:-1])):
        some = members[:: len(members) // 5000 + 1].astype(float)
        fit = pr.GaussianMixture(PER_BAND, max_iter=6, random_state=band).fit(some)
        # A patch is as likely as its negative, so each component is folded about zero.
        moments = fit.covariances_ + fit.means_[:, :, None] * fit.means_[:, None, :]
        yield fit.weights_ * len(members), moments


def refine(shares, covariances, patches, step):
    """One step of online EM for all the bands together, on fresh patches."""
    scorer = prior.NoisyPatches(prior.PatchPrior.of(shares, covariances), 1.5)
    parts = map_threads(
        lambda part: scorer.members(patches[part], local=False), slices(len(patches), 4096)
    )
    members, rows = np.concatenate(list(parts)), patches @ BASIS.T
    for k, column in enumerate(np.ascontiguousarray(members.T)):
        own = rows[column > 0] * np.sqrt(column[column > 0, None])
        kept = (1 - step) * shares[k] + 10
        shares[k] = kept + step * column.sum()
        covariances[k] = (kept * covariances[k] + step * own.T @ own) / shares[k]


def main():
    rng = np.random.default_rng(0)
    pictures = list(views(rng))
    with warnings.catch_warnings(action="ignore", category=pr.CheckWarning):
        bands = list(first_fit(draw_patches(pictures, 120_000, rng)))
    shares, covariances = map(np.concatenate, zip(*bands, strict=True))
    for done in range(ROUNDS):
        step = 1 / max(1, done + 7 - ROUNDS) * 0.9
        refine(shares, covariances, draw_patches(pictures, PATCHES_A_ROUND, rng), step)
    roots = np.linalg.cholesky(covariances + 1e-3 * np.eye(len(BASIS)))
    path = Path(prior.__file__).with_name(prior.FILE_NAME)
    np.savez_compressed(path, shares=shares / shares.sum(), roots=roots.astype(np.float16))


if __name__ == "__main__":
    main()
