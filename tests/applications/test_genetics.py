import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import priorly as pr
from priorly.applications.genetics import background, phenotypes, regions, scan
from priorly.applications.genetics.plink import Genotypes
from priorly.cli.main import main
from priorly.numerics.threads import single_threaded_blas
from priorly.progress import Progress

SAMPLES, VARIANTS, CAUSE = 400, 1200, 250


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Two populations whose trait differs, and one variant with an effect and an identical twin."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("cohort")
    side = np.arange(SAMPLES) % 2
    calls = rng.binomial(2, rng.uniform(0.2, 0.8, (2, VARIANTS))[side]).astype(float)
    age = rng.normal(50, 10, SAMPLES)
    trait = 0.8 * calls[:, CAUSE] + 1.5 * side + 0.05 * age + rng.normal(size=SAMPLES)
    calls[rng.random(calls.shape) < 0.02] = np.nan
    calls[:, CAUSE + 1], calls[:, 7] = calls[:, CAUSE], 0
    ids, ill = [f"{at:03}" for at in range(SAMPLES)], trait > np.quantile(trait, 0.6)
    properties = {
        "iid": ids,
        "sid": [f"rs{at}" for at in range(VARIANTS)],
        "chromosome": 1 + np.arange(VARIANTS) // 200,
        "bp_position": 1000 * np.arange(VARIANTS),
        "pheno": np.r_[["-9", "0"], (1 + ill[2:]).astype(str)],
        "sex": rng.integers(1, 3, SAMPLES),
    }
    to_bed(folder / "c.bed", calls, properties)
    table = pd.DataFrame({"IID": ids, "age": age, "y": trait})
    centred = np.nan_to_num(calls - np.nanmean(calls, axis=0))
    sds = np.nanstd(calls, axis=0)
    return SimpleNamespace(prefix=folder / "c", table=table, centred=centred, sds=sds, ill=ill)


def fit_to(cohort, table=None, **settings):
    table = cohort.table if table is None else table
    return pr.finemap(cohort.prefix, table, **({"trait": "y", "covariates": ["age"]} | settings))


@pytest.fixture(scope="module")
def fit(cohort):
    return fit_to(cohort)


def kinship(cohort, left_out=None):
    usable = np.arange(VARIANTS) != 7
    standard = cohort.centred[:, usable] / cohort.sds[usable]
    kept = standard[:, (np.arange(VARIANTS) // 200 != left_out)[usable]]
    return kept @ kept.T / np.square(standard).sum(axis=1).mean()


def test_the_scan_is_generalised_least_squares_without_the_own_chromosome(cohort, fit):
    share, y = fit.heritability, cohort.table["y"].to_numpy()
    for at in (3, CAUSE, 1100):
        precision = np.linalg.inv(
            share * kinship(cohort, at // 200) + (1 - share) * np.eye(SAMPLES)
        )
        X = np.column_stack([cohort.centred[:, at], np.ones(SAMPLES), cohort.table["age"]])
        spread = np.linalg.inv(X.T @ precision @ X)
        slopes = spread @ X.T @ precision @ y
        error = np.sqrt(
            (y - X @ slopes) @ precision @ (y - X @ slopes) / (SAMPLES - 3) * spread[0, 0]
        )
        wanted = slopes[0], error, 2 * stats.t.sf(abs(slopes[0]) / error, SAMPLES - 3)
        assert fit.variants.loc[at, ["effect", "std_error", "p_value"]].tolist() == pytest.approx(
            wanted, rel=5e-3
        )


def test_heritability_maximises_the_restricted_likelihood(cohort, fit):
    contrasts = np.linalg.svd(np.column_stack([np.ones(SAMPLES), cohort.table["age"]]))[0][:, 2:]
    values, axes = np.linalg.eigh(contrasts.T @ kinship(cohort) @ contrasts)
    y = cohort.table["y"].to_numpy() @ contrasts @ axes

    def loss(share):
        variances = share * values + 1 - share
        return -stats.norm.logpdf(y, 0, np.sqrt(variances * np.mean(y**2 / variances))).sum()

    assert fit.heritability == pytest.approx(
        optimize.minimize_scalar(loss, bounds=(0, 1)).x, abs=0.01
    )


def test_the_effect_is_found_and_ancestry_is_not(cohort, fit):
    assert [sorted(members) for members in fit.credible_sets] == [["rs250", "rs251"]]
    assert fit.variants["inclusion"][[CAUSE, CAUSE + 1]].tolist() == pytest.approx(
        [0.5, 0.5], abs=0.02
    )
    assert fit.variants["log10_bayes_factor"][7] == 0
    assert 0.8 < fit.facts()["inflation"] < 1.25
    with pytest.warns(pr.CheckWarning, match="ancestry"):
        fit_to(cohort, unrelated=True)


def test_the_shortcut_for_large_studies_keeps_what_matters(cohort, fit, monkeypatch):
    monkeypatch.setattr(scan, "EXACT_WORK", 0)
    z, exact = fit_to(cohort).variants["z"], fit.variants["z"]
    np.testing.assert_allclose(z[abs(z) > 2.6], exact[abs(z) > 2.6], rtol=1e-3)
    assert abs(z - exact).max() < 0.6


@given(st.floats(-8, 8), st.floats(10, 1e5))
def test_bayes_factors_are_ratios_of_densities(z, information):
    sds = np.sqrt(1 + information * np.array([0.025, 0.05, 0.1, 0.2, 0.4]) ** 2)
    wanted = np.log(stats.norm.pdf(z, 0, sds).mean() / stats.norm.pdf(z))
    assert scan.log_bayes_factors(np.array([z]), np.array([information]))[0] == pytest.approx(
        wanted, abs=1e-9
    )


def test_rare_cases_get_their_true_tail_area():
    carriers, cases, rate = 50, 5, 0.01
    z = (cases - carriers * rate) / np.sqrt(carriers * rate * (1 - rate))
    genotype = (np.arange(20_000) < carriers)[None].astype(float)
    found = scan.saddlepoint_scores(
        np.array([z]), genotype, np.full(20_000, rate), np.ones((20_000, 1))
    )
    low, high = stats.binom.sf([cases, cases - 1], carriers, rate)
    assert stats.norm.sf(z) < low / 1000 < low < stats.norm.sf(found[0]) < high


@single_threaded_blas()
def test_the_logistic_background_solves_its_equations(cohort):
    genotypes = Genotypes(cohort.prefix)
    table = cohort.table.assign(y=cohort.ill)
    study = phenotypes.assemble(genotypes.samples, table, "y", ["age"], None, "auto")
    null = background.fit_null(study, background.Kinship(genotypes, Progress("")), Progress(""))
    misses = cohort.ill - null.probabilities
    fixed = (
        np.log(null.probabilities / (1 - null.probabilities))
        - null.variance * kinship(cohort) @ misses
    )
    assert null.variance > 0.1
    np.testing.assert_allclose(study.basis.T @ misses, 0, atol=0.01)
    np.testing.assert_allclose(fixed, study.basis @ (fixed @ study.basis), atol=0.02)


def test_every_coding_of_a_binary_trait_agrees(cohort):
    own = pr.finemap(cohort.prefix, covariates=["sex"])
    assert own.samples == SAMPLES - 2
    assert own.variants["z"][CAUSE] > 4
    for control, case in [(0, 1), ("control", "case")]:
        table = cohort.table.assign(y=np.where(cohort.ill, case, control))[2:]
        pd.testing.assert_frame_equal(
            fit_to(cohort, table, covariates="sex").variants, own.variants
        )


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
def test_rows_follow_ids_and_units_do_not_matter(cohort, fit, tmp_path, separator):
    table = cohort.table.assign(y=cohort.table["y"] * 1e6 + 1e9).sample(frac=1, random_state=0)
    table.loc[-1] = ["7", 1.0, 1.0]
    table.to_csv(tmp_path / "p.txt", sep=separator, index=False)
    found = fit_to(cohort, tmp_path / "p.txt")
    np.testing.assert_allclose(found.variants["effect"] / 1e6, fit.variants["effect"], atol=1e-4)
    assert "1 rows of phenotypes are left out" in repr(found)


def test_minus_nine_is_missing(cohort):
    table = cohort.table.assign(y=cohort.table["y"].mask(cohort.table.index < 5, -9))
    assert fit_to(cohort, table).samples == SAMPLES - 5


@given(st.lists(st.integers(0, 19_999), max_size=60))
def test_regions_hold_each_signal_once(seeds):
    factors, counts = np.zeros(20_000), np.zeros(20_000)
    factors[seeds] = 8
    for part in regions.find_regions(np.arange(20_000) * 900, factors, 1e-4):
        assert part.stop - part.start <= 4000
        counts[part] += 1
    assert counts.max() <= 1
    assert counts[seeds].all()


@pytest.fixture
def folder(cohort, tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    for suffix in (".bed", ".bim", ".fam"):
        data = cohort.prefix.with_suffix(suffix).read_bytes()
        (tmp_path / f"c{suffix}").write_bytes(data)
        (tmp_path / f"cut{suffix}").write_bytes(data[:-50] if suffix == ".bed" else data)
        (tmp_path / f"text{suffix}").write_text("hello")
    table = cohort.table
    table.to_csv("p.csv", index=False)
    table.assign(IID="x" + table["IID"]).to_csv("others.csv", index=False)
    table.assign(IID=range(SAMPLES)).to_csv("numbers.csv", index=False)
    pd.concat([table, table[:1]]).to_csv("twice.csv", index=False)
    table.assign(y=np.arange(SAMPLES) % 3).to_csv("codes.csv", index=False)

    X = np.cumsum(rng.normal(size=(1000, 12)), axis=1)
    y = 0.15 * X[:, 5] + rng.normal(size=1000)
    lines = [stats.linregress(x, y) for x in X.T]
    names, flipped = [f"v{at}" for at in range(12)], np.arange(12) % 3 == 0
    plain = pd.DataFrame({"SNP": names, "A1": "A", "A2": "G", "N": 1000})
    plain = plain.assign(BETA=[x.slope for x in lines], SE=[x.stderr for x in lines])
    plain.to_csv("plain.tsv", sep="\t", index=False)
    plain.loc[flipped, ["A1", "A2"]] = "g", "a"
    plain.loc[flipped, "BETA"] *= -1
    plain.loc[4, ["A1", "A2"]] = "T", "C"
    plain.to_csv("flipped.tsv", sep="\t", index=False)
    plain[::-1].to_csv("reversed.tsv", sep="\t", index=False)
    np.savetxt("r.ld", np.corrcoef(X.T))
    (tmp_path / "r.bim").write_text("".join(f"1 {name} 0 1 A G\n" for name in names))
    return tmp_path


def test_statistics_are_brought_onto_the_matrix(folder):
    plain = pr.finemap("plain.tsv", ld="r.ld")
    turned = pr.finemap("reversed.tsv", ld="r.ld", ld_variants="r.bim")
    assert len(plain.credible_sets) == 1
    assert "v5" in plain.credible_sets[0]
    assert turned.credible_sets == plain.credible_sets
    np.testing.assert_allclose(
        turned.variants["inclusion"][::-1], plain.variants["inclusion"], atol=1e-6
    )
    assert len(plain.plot().axes) == 2


def test_the_readers_options_apply_and_a_stray_label_is_named(cohort, folder, capsys):
    sites = ["south.", "SOUTH", *["south", "north"] * 199]
    cohort.table.assign(site=sites, y=["?", *cohort.table["y"][1:]])[::-1].to_csv(
        "s.csv", index=False
    )
    command = "finemap c --phenotypes s.csv --covariate site --ignore-case --missing ? --trait"
    assert main([*command.split(), "y"]) == 0
    assert "399 samples" in capsys.readouterr().out
    assert main([*command.split(), "age"]) == 0
    assert "only one sample has 'south.'" in capsys.readouterr().out


def test_command(folder, fit, capsys):
    command = "finemap c.bed --phenotypes p.csv --covariate age --output o.csv --plot o.png --json"
    assert main(command.split()) == 0
    assert (
        json.loads(capsys.readouterr().out)["credible_sets"][0]["variants"] == fit.credible_sets[0]
    )
    np.testing.assert_allclose(pd.read_csv("o.csv")["z"], fit.variants["z"], atol=1e-4)
    assert (folder / "o.png").stat().st_size > 5000


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("c --output c.fam", "would overwrite"),
        ("cut", "truncated"),
        ("text", "not a PLINK"),
        ("absent", "No such file"),
        ("c --phenotypes p.csv", "name the trait"),
        ("c --phenotypes p.csv --trait agee", "did you mean 'age'"),
        ("c --phenotypes p.csv --trait y --covariate y", "does not vary"),
        ("c --phenotypes others.csv --trait y", "no id in column"),
        ("c --phenotypes numbers.csv --trait y", "leading zeros"),
        ("c --phenotypes twice.csv --trait y", "more than one row for '000'"),
        ("c --phenotypes codes.csv --trait y", "--family"),
        ("plain.tsv", "need an LD matrix"),
        ("plain.tsv --ld p.csv", "numbers alone"),
        ("p.csv --ld r.ld", "need a column SNP"),
        ("flipped.tsv --ld r.ld", "inconsistent"),
        ("plain.tsv --ld r.ld --ld-variants c.bim", "must be 1,200 x 1,200"),
    ],
)
def test_bad_input_is_named(folder, capsys, arguments, cause):
    assert main(["finemap", *arguments.split()]) == 2
    assert cause in capsys.readouterr().err
