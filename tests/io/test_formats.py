"""Mail, sound, pictures, networks and summary statistics, each read as its format says."""

import gzip

import numpy as np
import pandas as pd
import pytest
import soundfile
import tifffile

import priorly as pr
from priorly.applications.genetics.plink import autosomes
from priorly.applications.images.files import Picture, read_picture, write_picture
from priorly.io.formats.audio import read_sound
from priorly.io.formats.mail import mail_text


@pytest.mark.parametrize("subject", ["Grüße aus Köln", "=?utf-8?q?Gr=C3=BC=C3=9Fe?= aus\r\n Köln"])
def test_a_subject_is_read_raw_or_encoded(subject):
    assert mail_text(f"Subject: {subject}\r\n\r\n".encode()).strip() == "Grüße aus Köln"


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ("<style>p {color: red}</style><p>one</p><script>if (a<b) c()</script>two", "one two"),
        ("<!-- a > b -->pri<b>ze</b><br>fish &amp; chips AT&T", "prize fish & chips AT&T"),
        ('<![bad]>3 < 4 <a title="a > b">link</a>', "3 < 4 link"),
        ("start " + "<a " * 50_000, "start"),
    ],
    ids=["style", "comment", "brackets", "unfinished"],
)
def test_html_gives_the_words_that_are_shown(page, words):
    assert mail_text(f"Content-Type: text/html\n\n{page}".encode()).split() == words.split()


def test_flac_of_unknown_length(tmp_path, rng):
    samples = rng.integers(-9000, 9000, (150_000, 2), np.int16)
    soundfile.write(path := tmp_path / "piped.flac", samples, 8000)
    data = bytearray(path.read_bytes())
    # STREAMINFO's 36 bits of length, and its checksum, are zero when an encoder writes to a pipe.
    data[21] &= 0xF0
    data[22:42] = bytes(20)
    path.write_bytes(data)
    np.testing.assert_array_equal(read_sound(path)[0], samples / 2**15)


def test_a_packed_network(tmp_path):
    network = pr.BayesianNetwork({"b": ["a"]}).fit({"a": list("xxyy"), "b": list("uvvv")})
    network.write(plain := tmp_path / "n.bif")
    network.write(packed := tmp_path / "n.bif.gz")
    assert gzip.decompress(packed.read_bytes()) == plain.read_bytes()
    pd.testing.assert_series_equal(pr.BayesianNetwork.read(packed).query("b"), network.query("b"))
    packed.write_bytes(packed.read_bytes()[:-20])
    with pytest.raises(pr.PriorlyError, match="cannot read"):
        pr.BayesianNetwork.read(packed)


def random_pixels(rng, dtype, *channels):
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, (12, 10, *channels), dtype)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_white_is_zero(tmp_path, rng, dtype, order):
    grey = random_pixels(rng, dtype)
    tifffile.imwrite(tmp_path / "a.tif", ~grey, photometric="miniswhite", byteorder=order)
    np.testing.assert_array_equal(read_picture(tmp_path / "a.tif").pixels, grey)


@pytest.mark.parametrize("channels", [(), (2,), (3,), (4,)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32, np.int8, np.int16])
def test_every_tiff_that_is_written_reads_back(tmp_path, rng, dtype, channels):
    pixels = random_pixels(rng, dtype, *channels)
    write_picture(tmp_path / "a.tif", Picture(pixels, {"dpi": (300, 150)}))
    found = read_picture(tmp_path / "a.tif")
    np.testing.assert_array_equal(found.pixels, pixels, strict=True)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a.tif"), pixels)
    assert found.details["dpi"] == (300, 150)


@pytest.mark.parametrize(("photometric", "channels"), [("minisblack", 2), ("rgb", 4)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_premultiplied_alpha_is_undone(tmp_path, rng, dtype, photometric, channels):
    pixels, white = random_pixels(rng, dtype, channels), np.iinfo(dtype).max
    pixels[..., -1] |= white // 2 + 1
    stored = pixels.copy()
    stored[..., :-1] = np.rint(pixels[..., :-1] * (pixels[..., -1:] / white))
    layout = {"photometric": photometric, "planarconfig": "contig", "extrasamples": ["assocalpha"]}
    tifffile.imwrite(tmp_path / "a.tif", stored, **layout)
    np.testing.assert_allclose(read_picture(tmp_path / "a.tif").pixels.astype(int), pixels, atol=2)


def test_floats_counted_from_white_are_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.ones((9, 9), np.float32), photometric="miniswhite")
    with pytest.raises(pr.PriorlyError, match="counted from white"):
        read_picture(tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("1 22 23 24 25 26", "1 22"),
        ("chr1 chrX chrM", "chr1"),
        ("1 23 29", "1 23 29"),
        ("1 23 26 X", "1 23 26"),
    ],
)
def test_plink_numbers_the_sex_chromosomes(names, expected):
    assert autosomes(names.split()) == expected.split()


Z = np.array([0.5, 8.0, -1.0, 2.0])


def finemap(tmp_path, lines, **options):
    (path := tmp_path / "statistics.txt").write_text("\n".join(lines) + "\n")
    return pr.finemap(path, ld=np.eye(Z.size), **options).variants


@pytest.mark.parametrize("covariates", [[], ["AGE", "SEX"]])
@pytest.mark.parametrize("effect", ["BETA", "OR"])
def test_plink_1_regressions(tmp_path, effect, covariates):
    row = "{:>4} {:>5} {:>10} {:>4} {:>10} {:>8} {:>10} {:>12} {:>12} ".format
    lines = [row("CHR", "SNP", "BP", "A1", "TEST", "NMISS", effect, "STAT", "P")]
    for at, z in enumerate(Z):
        size = 0.1 * z if effect == "BETA" else np.exp(0.1 * z)
        figures = ("NA", "NA", "NA") if at == 3 else (f"{size:.4g}", f"{z:g}", "0.5")
        lines.append(row(1, f"rs{at}", 100 + at, "A", "ADD", 5000, *figures))
        lines += [row(1, f"rs{at}", 100 + at, "A", name, 5000, 2, 30, 0) for name in covariates]
    found = finemap(tmp_path, lines)
    assert found["variant"].tolist() == ["rs0", "rs1", "rs2", "rs3"]
    np.testing.assert_allclose(found["z"], [*Z[:3], np.nan])
    np.testing.assert_allclose(found["effect"][:3], 0.1 * Z[:3], 1e-2)


def test_saige_counts_its_second_allele(tmp_path):
    lines = ["CHR\tPOS\tMarkerID\tAllele1\tAllele2\tAF_Allele2\tBETA\tSE\tTstat\tN_case\tN_ctrl"]
    lines += [f"1\t{at + 1}\trs{at}\tA\tG\t0.3\t{z}\t1\t77\t900\t4100" for at, z in enumerate(Z)]
    found = finemap(tmp_path, lines)
    assert (set(found["allele"]), set(found["other_allele"])) == ({"G"}, {"A"})
    np.testing.assert_allclose(found["z"], Z)


def test_the_catalogs_missing_values_and_an_infinite_error(tmp_path):
    lines = ["chromosome\tbase_pair_location\trsid\tvariant_id\tbeta\tstandard_error"]
    lines += ["1\t10\trs1\t1_10_A_G\t#NA\t#NA", "1\t20\t#NA\t1_20_A_G\t8\t1"]
    lines += ["1\t30\t#NA\t#NA\t-1\t1", "1\t40\trs4\t#NA\t2\tinf"]
    found = finemap(tmp_path, lines, n=5000)
    assert found["variant"].tolist() == ["rs1", "1_20_A_G", "1:30", "rs4"]
    np.testing.assert_allclose(found["z"], [np.nan, 8, -1, np.nan])
