"""Image restoration against bm3d and scikit-image. Quality is mean PSNR over a test set."""

import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

import priorly as pr
from benchmarks.harness import Row, compare, in_new_process, timed
from priorly.applications.images.likelihoods import resized


def pictures(options, name):
    paths = sorted((options.data / "images" / name).glob("*.png"))
    return [np.asarray(Image.open(path), float) for path in paths]


def with_noise(planes, sd):
    rng = np.random.default_rng(0)
    return [plane + sd * rng.normal(size=plane.shape) for plane in planes]


def psnr(truths, found):
    errors = [np.mean((x.clip(0, 255) - t) ** 2) for t, x in zip(truths, found, strict=True)]
    return f"{np.mean(10 * np.log10(255**2 / np.array(errors))):.2f} dB"


def race(workload, peer, truths, ours, theirs):
    """`ours` and `theirs` take a picture's number. Times are for the whole set."""
    ours(0), theirs(0)
    sides = [
        timed(lambda _, side=side: [side(at) for at in range(len(truths))], 1, warm_up=False)
        for side in (ours, theirs)
    ]
    return compare(workload, peer, *sides, lambda found: psnr(truths, found))


def denoising(options, every=7):
    import bm3d

    truths = pictures(options, "bsd68")
    truths, seen = truths[::every], with_noise(truths, 25)[::every]
    yield race(
        f"Denoising {len(truths)} of BSD68, noise 25", "bm3d", truths,
        lambda at: pr.restore(seen[at], noise=25).image, lambda at: bm3d.bm3d(seen[at], 25),
    )  # fmt: skip


def bsd68(options, noise=25):
    truths = pictures(options, "bsd68")
    started = time.perf_counter()
    found = [pr.restore(seen, noise=noise).image for seen in with_noise(truths, 25)]
    ours = f"{time.perf_counter() - started:.3g} s, {psnr(truths, found)}"
    workload = f"All of BSD68, noise 25 {'given' if noise else 'inferred'}"
    yield Row(workload, "published", ours, "BM3D 28.57 dB, EPLL 28.68 dB", np.nan)


def blurs():
    bell = np.exp(-0.5 * (np.arange(-6, 7) / 1.6) ** 2)
    return {
        "Gaussian blur 1.6": np.outer(bell, bell) / bell.sum() ** 2,
        "motion 11": np.eye(11) / 11,
    }


def deblurring(options):
    """The blur wraps round, as the peer assumes, and the peer's balance is chosen on the truth."""
    from skimage.restoration import wiener

    truths = pictures(options, "set12")
    for name, kernel in blurs().items():
        seen = with_noise([ndimage.convolve(x, kernel, mode="wrap") for x in truths], 2)

        def filtered(at, balance, seen=seen, kernel=kernel):
            return wiener(seen[at], kernel, balance, clip=False)

        best = max(
            np.geomspace(3e-4, 0.1, 11),
            key=lambda balance: psnr(truths, [filtered(at, balance) for at in range(12)]),
        )
        yield race(
            f"Set12, {name}, noise 2", "Wiener", truths,
            lambda at, seen=seen, kernel=kernel: pr.restore(seen[at], kernel=kernel).image,
            lambda at, best=best, filtered=filtered: filtered(at, best),
        )  # fmt: skip


def scratches(shape, rng):
    from skimage.draw import line

    mask = np.zeros(shape, bool)
    for _ in range(shape[0] // 16):
        mask[line(*rng.integers(shape[0], size=4))] = True
    return ndimage.binary_dilation(mask)


def inpainting(options, name="scratches", damage=scratches):
    from skimage.restoration import inpaint_biharmonic

    truths, rng = pictures(options, "set12"), np.random.default_rng(0)
    masks = [damage(x.shape, rng) for x in truths]
    seen = [x * ~mask for x, mask in zip(truths, masks, strict=True)]
    yield race(
        f"Set12, {name}", "biharmonic", truths,
        lambda at: pr.restore(seen[at], mask=masks[at]).image,
        lambda at: inpaint_biharmonic(seen[at], masks[at]),
    )  # fmt: skip


def enlarging(options):
    for scale in (2, 4):
        truths = pictures(options, "set12")
        seen = [resized(x, (len(x) // scale,) * 2).round() for x in truths]
        yield race(
            f"Set12, enlarged {scale} times", "bicubic", truths,
            lambda at, seen=seen, scale=scale: pr.restore(seen[at], scale=scale).image,
            lambda at, seen=seen, truths=truths: resized(seen[at], truths[at].shape),
        )  # fmt: skip


def coverage(options):
    """Of 90% intervals from the uncertainty map, on the seven small pictures of Set12."""
    truths, kernel, shares = pictures(options, "set12")[:7], blurs()["motion 11"], {}
    mask = scratches(truths[0].shape, np.random.default_rng(0))
    for name, seen, settings in [
        ("denoising", with_noise(truths, 25), {}),
        (
            "deblurring",
            with_noise([ndimage.convolve(x, kernel) for x in truths], 2),
            {"kernel": kernel},
        ),
        ("inpainting", truths, {"mask": mask}),
        ("enlarging", [resized(x, (128, 128)).round() for x in truths], {"scale": 2}),
    ]:
        found = [pr.restore(x, uncertainty=True, **settings) for x in seen]
        inside = np.array(
            [abs(r.image - x) < 1.645 * r.sd for r, x in zip(found, truths, strict=True)]
        )
        shares[name] = inside[:, settings.get("mask", ...)].mean()
    ours = ", ".join(f"{name} {share:.0%}" for name, share in shares.items())
    yield Row("Coverage of 90% intervals", "wanted", ours, "90%", np.nan)


def large(options):
    """A 24-megapixel colour photograph through the command, with its uncertainty map."""
    from skimage import data

    clean = np.tile(data.coffee(), (10, 10, 1))
    noisy = clean + 15 * np.random.default_rng(0).standard_normal(clean.shape, np.float32)
    with tempfile.TemporaryDirectory() as folder:
        Image.fromarray(noisy.round().clip(0, 255).astype(np.uint8)).save(Path(folder, "in.tif"))
        command = "restore in.tif --output out.tif --uncertainty sd.tif"
        started = time.perf_counter()
        program = f"from priorly.cli.main import main; main({command.split()})"
        _, peak = in_new_process(program, cwd=folder)
        seconds = time.perf_counter() - started
        quality = psnr([clean], [np.asarray(Image.open(Path(folder, "out.tif")), np.float32)])
    ours = f"{seconds:.3g} s, {peak:.2f} GB, {quality}"
    yield Row("6,000 x 4,000 colour, noise 15", "limit", ours, "2 GB", 2 / peak)


WORKLOADS = {
    "denoising": denoising,
    "bsd68": bsd68,
    "blind": lambda options: bsd68(options, None),
    "deblurring": deblurring,
    "scratches": inpainting,
    "holes": lambda options: inpainting(
        options, "half the pixels missing", lambda shape, rng: rng.random(shape) < 0.5
    ),
    "enlarging": enlarging,
    "coverage": coverage,
    "large": large,
}
