import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageDraw, ImageOps
from scipy import ndimage, stats

import priorly as pr
from priorly.applications.images import denoising, files, likelihoods, patches, prior, restoration
from priorly.cli.main import main
from priorly.io.formats.matrices import read_matrix
from priorly.numerics.threads import single_threaded_blas


@pytest.fixture(scope="module")
def scene():
    canvas = (
        Image.linear_gradient("L").resize((288, 224)).point(lambda x: 60 + x // 3).convert("RGB")
    )
    draw = ImageDraw.Draw(canvas)
    draw.ellipse((30, 30, 150, 160), (210, 170, 60))
    draw.polygon([(130, 200), (270, 180), (220, 20)], (40, 50, 120))
    return np.asarray(canvas.reduce(4))


@pytest.fixture(scope="module")
def grey(scene):
    return scene.mean(axis=2)


def error(found, truth):
    return np.sqrt(np.mean((np.asarray(found, float) - truth) ** 2))


@single_threaded_blas()
def test_patch_means_match_the_mixture_worked_out_directly(rng):
    full = prior.shipped_prior()
    few = prior.PatchPrior(full.shares[::20], full.variances[::20], full.axes[::20])
    covariances, noisy = few.matrices(few.variances), 100 + 14 * rng.normal(size=(30, 64))
    centred = noisy - noisy.mean(axis=1, keepdims=True)
    totals = covariances + 100 * np.eye(64)
    logs = np.array([stats.multivariate_normal(cov=c).logpdf(centred) for c in totals]).T
    wanted = few.shares * np.exp(logs - logs.max(axis=1, keepdims=True))
    posterior = prior.NoisyPatches(few, 10.0)
    members = posterior.members(centred.astype("f"), local=False)
    np.testing.assert_allclose(members, wanted / wanted.sum(axis=1, keepdims=True), atol=0.04)
    shrunk = centred @ np.linalg.solve(totals, covariances)
    means = np.einsum("nk,knd->nd", posterior.members(centred.astype("f")), shrunk)
    np.testing.assert_allclose(
        posterior.means(noisy.astype("f"))[0], means + noisy - centred, atol=0.02
    )


def test_group_means_are_the_gaussian_posterior(rng):
    pilot, noisy = 30 * rng.normal(size=(2, 3, 96, 64))
    found, _ = denoising._group_means(noisy.astype("f"), pilot.astype("f"), 10.0)
    covariance, mean = np.cov(pilot[0].T, bias=True), noisy[0].mean(axis=0)
    gain = np.linalg.solve(covariance + 80 * np.eye(64), covariance)
    np.testing.assert_allclose(found[:96], mean + (noisy[0] - mean) @ gain, atol=0.05)


@given(st.integers(8, 90), st.integers(8, 90), st.integers(1, 5), st.integers(0, 16))
def test_patches_cover_any_plane(height, width, stride, shift):
    plane, collage = (
        np.random.default_rng(0).random((height, width)),
        patches.PatchAverage((height, width)),
    )
    for places in patches.neighbourhoods(patches.corners(plane.shape, stride, shift), 40):
        collage.paste(patches.cut(plane, places), places, np.ones(len(places), "f"))
    np.testing.assert_allclose(collage.plane(), plane, atol=1e-5)


@pytest.mark.parametrize("kind", ["blur", "shrinking", "gaps"])
def test_reconciling_is_a_ridge_regression(kind, rng):
    seen = rng.normal(size=(9, 11)).astype("f")
    damage = {
        "blur": likelihoods.Blur(seen, rng.dirichlet(np.ones(12)).reshape(3, 4)),
        "shrinking": likelihoods.Shrinking(seen, 2),
        "gaps": likelihoods.Gaps(seen, rng.random(seen.shape) < 0.5),
    }[kind]
    guess = rng.normal(size=damage.start().shape).astype("f")
    units = np.eye(guess.size).reshape(-1, *guess.shape)
    matrix = np.array([(damage.residuals(0 * u) - damage.residuals(u)).ravel() for u in units]).T
    pull = matrix.T @ damage.residuals(guess).ravel()
    wanted = np.linalg.solve(matrix.T @ matrix + 0.1 * np.eye(guess.size), pull)
    np.testing.assert_allclose((damage.reconcile(guess, 0.1) - guess).ravel(), wanted, atol=0.02)


def test_denoising_infers_the_noise_and_knows_its_error(scene, rng):
    noisy = scene + 20 * rng.normal(size=scene.shape)
    found = pr.restore(noisy, uncertainty=True)
    assert found.noise == pytest.approx(20, rel=0.06)
    assert error(found.image, scene) < 0.7 * error(ndimage.gaussian_filter(noisy, (1, 1, 0)), scene)
    assert 0.8 < (abs(found.image - scene) < 1.645 * found.sd[..., None]).mean() < 0.99
    assert found.diagnostics().ok


def test_units_and_tiles_change_nothing(grey, rng, monkeypatch):
    noisy = grey + 15 * rng.normal(size=grey.shape)
    whole = pr.restore(noisy).image
    assert np.array_equal(pr.restore(noisy).image, whole)
    assert error((pr.restore(noisy * 1e-6 + 5).image - 5) * 1e6, whole) < 0.1
    monkeypatch.setattr(restoration, "TILE", 30)
    assert error(pr.restore(noisy).image, grey) < 1.05 * error(whole, grey)


def test_clipped_noise_does_not_lift_the_shadows(grey, rng):
    dark = np.where(grey < 100, 4, grey)
    noisy = (dark + 25 * rng.normal(size=dark.shape)).round().clip(0, 255).astype(np.uint8)
    shadows = ndimage.binary_erosion(dark == 4, iterations=2)
    assert noisy[shadows].mean() > 10
    assert pr.restore(noisy, noise=25).image[shadows].mean() == pytest.approx(4, abs=2)


@pytest.mark.parametrize("tile", [40, 720])
def test_each_damage_is_undone(grey, rng, monkeypatch, tile):
    monkeypatch.setattr(restoration, "TILE", tile)
    kernel = np.triu(np.ones((6, 5))) / 15
    blurred = ndimage.convolve(grey, kernel) + rng.normal(size=grey.shape)
    assert error(pr.restore(blurred, kernel=3 * kernel).image, grey) < 0.3 * error(blurred, grey)

    small = likelihoods.resized(grey, (28, 36))
    bicubic = likelihoods.resized(small, grey.shape)
    assert error(pr.restore(small, scale=2).image, grey) < 0.7 * error(bicubic, grey)

    mask = rng.random(grey.shape) < 0.4
    filled = pr.restore(np.where(mask, np.nan, grey), mask=mask, uncertainty=True)
    assert np.array_equal(filled.image[~mask], grey[~mask])
    assert np.array_equal(filled.sd > 0, mask)
    assert error(filled.image, grey) < 0.5 * error(likelihoods.smooth_fill(grey, mask), grey)


def test_a_blur_that_cannot_explain_the_picture_fails_the_check(grey, rng):
    with pytest.warns(pr.CheckWarning, match="times the noise"):
        pr.restore(grey + 20 * rng.normal(size=grey.shape), kernel=np.ones((9, 9)), noise=2)


@pytest.mark.parametrize("shape", [(8, 8), (8, 40, 1), (33, 9, 4)])
def test_a_flat_picture_stays_flat(shape):
    flat = np.full(shape, 77, np.uint8)
    assert np.array_equal(pr.restore(flat).image, flat)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [(), (3,), (4,)])
def test_files_keep_every_bit_and_the_profile(tmp_path, rng, suffix, kind, channels):
    pixels = rng.integers(np.iinfo(kind).max, size=(9, 12, *channels), dtype=kind)
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    path = tmp_path / f"a{suffix}"
    files.write_picture(path, files.Picture(pixels, {"icc_profile": profile, "dpi": (300, 300)}))
    again = files.read_picture(path)
    assert again.pixels.dtype == kind
    assert np.array_equal(again.pixels, pixels)
    assert again.details["icc_profile"] == profile
    assert again.details["dpi"] == pytest.approx((300, 300), abs=0.01)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_pictures_are_read_upright(tmp_path, scene, orientation):
    exif = Image.Exif()
    exif.update({274: orientation, 315: "Ada"})
    for name, pixels in [("a.png", scene), ("a.tif", scene), ("b.png", scene * np.uint16(257))]:
        files.write_picture(tmp_path / name, files.Picture(pixels, {"exif": exif.tobytes()}))
        found = files.read_picture(tmp_path / name)
        with Image.open(tmp_path / "a.png") as plain:
            assert np.array_equal(found.pixels.astype(np.uint8), ImageOps.exif_transpose(plain))
        files.write_picture(tmp_path / "out.png", found)
        with Image.open(tmp_path / "out.png") as out:
            assert dict(out.getexif()) == {315: "Ada"}


@pytest.mark.parametrize(
    "text",
    ["0.5 1\n2 3\n", "\ufeff0.5,1\r\n\r\n2,3", "0,5;1\n2;3\n", "0,5 1\n2 3", '"0.5"\t1\n2\t3\n'],
)
def test_a_matrix_as_people_save_it(tmp_path, text):
    (tmp_path / "k.csv").write_text(text, encoding="utf-8")
    assert read_matrix(tmp_path / "k.csv").tolist() == [[0.5, 1], [2, 3]]


@pytest.fixture
def folder(tmp_path, monkeypatch, scene, rng):
    monkeypatch.chdir(tmp_path)
    noisy = (scene + 10 * rng.normal(size=scene.shape)).round().astype(np.uint8)
    Image.fromarray(np.dstack([noisy, scene[..., 0]])).save("in.png")
    Image.fromarray(scene).convert("CMYK").save("cmyk.jpg")
    Image.fromarray(scene).save("pages.tif", save_all=True, append_images=[Image.new("L", (9, 9))])
    Image.new("L", (10, 10), 255).save("small.png")
    Image.new("L", (72, 56)).save("black.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "in.png").read_bytes()[:3000])
    (tmp_path / "words.png").write_text("a, b")
    (tmp_path / "zero.txt").write_text("1 -1")
    return tmp_path


def test_command(folder, scene, capsys):
    assert (
        main(
            [
                "restore",
                "in.png",
                "--output",
                "o.png",
                "--uncertainty",
                "sd.tif",
                "--json",
                "--plot",
                "p.png",
            ]
        )
        == 0
    )
    facts, out = json.loads(capsys.readouterr().out), np.asarray(Image.open("o.png"))
    assert facts["noise"] == pytest.approx(10, rel=0.08)
    assert error(out[..., :3], scene) < 4
    assert np.array_equal(out[..., 3], scene[..., 0])
    assert np.asarray(Image.open("sd.tif")).mean() == pytest.approx(facts["mean_sd"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("in.png --output in.png", "would overwrite"),
        ("in.png --output black.png --mask black.png", "would overwrite"),
        ("in.png --output o.jpg", "transparency"),
        ("in.png --output o.gif", "must end in"),
        ("cut.png --output o.png", "truncated"),
        ("words.png --output o.png", "not a PNG"),
        ("absent.png --output o.png", "No such file"),
        ("cmyk.jpg --output o.png", "CMYK"),
        ("pages.tif --output o.png", "2 pictures"),
        ("in.png --output o.png --mask small.png", "10 x 10 pixels, and the picture 72 x 56"),
        ("in.png --output o.png --mask black.png", "covers no pixel"),
        ("in.png --output o.png --kernel zero.txt", "positive sum"),
        ("in.png --output o.png --scale 2 --kernel small.png", "only one"),
        ("in.png --output o.png --scale 1", "from 2 to 8"),
        ("in.png --output o.png --noise nan", "zero or more"),
    ],
)
def test_bad_input_is_named(folder, capsys, arguments, cause):
    assert main(["restore", *arguments.split()]) == 2
    assert cause in capsys.readouterr().err
    assert not list(folder.glob("o.*"))
