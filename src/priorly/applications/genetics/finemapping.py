"""`finemap`: a Bayes factor for every variant, then credible sets by region."""

import os
import re
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from priorly.applications.genetics import summaries
from priorly.applications.genetics.background import Kinship, Whitened, fit_null
from priorly.applications.genetics.phenotypes import Study, assemble
from priorly.applications.genetics.plink import Genotypes
from priorly.applications.genetics.regions import (
    Mapped,
    find_regions,
    map_region,
    prior_probability,
    weigh_sets,
)
from priorly.applications.genetics.result import Association, inflation
from priorly.applications.genetics.scan import LEAST_MINOR_COUNT, scan
from priorly.errors import CheckWarning, PriorlyError
from priorly.inference.results import Diagnostics
from priorly.models.sparse_regression.estimator import SparseRegression
from priorly.numerics.threads import single_threaded_blas
from priorly.progress import Progress

# Without a model of relatedness, more inflation than this across a genome fails the check.
_MOST_INFLATION, _GENOME_CHROMOSOMES = 1.3, 5
# From here the kinship matrix is worth BLAS's own threads, whose number may change the last digits.
_THREADED_SAMPLES = 4000


def finemap(
    source: Any,
    phenotypes: Any = None,
    *,
    trait: str | None = None,
    covariates: Sequence[str] = (),
    id_column: str | None = None,
    family: str = "auto",
    unrelated: bool = False,
    ld: Any = None,
    ld_variants: Any = None,
    n: float | None = None,
    mass: float = 0.95,
) -> Association:
    """Find the variants that affect a trait.

    Args:
        source: The prefix of PLINK's .bed, .bim and .fam files; or with `ld`, a table or file of
            summary statistics for one region.
        phenotypes: A table or file with a column of ids. Without one, the .fam file's trait is used.
        trait: Its column, if there are several.
        covariates: Columns of numbers or labels to allow for. `"sex"` may come from the .fam file.
        id_column: By default one named IID or ID, or else the first.
        family: `"gaussian"` or `"bernoulli"`; `"auto"` takes a trait with two values as binary.
        unrelated: Leave out the mixed model that corrects for relatedness and ancestry.
        ld: The variants' correlations (r, not r²): an array, or a text or .npy file.
        ld_variants: A .bim file that gives the matrix's order and counted alleles.
        n: The size of the sample behind the summary statistics, if they have no column N.
        mass: The probability that a credible set holds its effect.

    Returns:
        An `Association`, with `variants`, `credible_sets`, `summary` and `plot`.

    Examples:
        >>> table = pd.DataFrame({"SNP": ["a", "b", "c"], "Z": [0.5, 8.0, -1.0]})
        >>> list(pr.finemap(table, ld=np.eye(3), n=5000).credible_sets)
        [['b']]
    """
    if not (isinstance(mass, float | np.floating) and 0 < mass < 1):
        raise PriorlyError(f"mass must be between 0 and 1, not {mass!r}")
    covariates = [covariates] if isinstance(covariates, str) else list(covariates)
    if ld is not None:
        if (
            phenotypes is not None
            or trait
            or covariates
            or id_column
            or unrelated
            or family != "auto"
        ):
            raise PriorlyError("phenotypes, covariates and their options need PLINK files, not ld")
        found = _from_statistics(source, ld, ld_variants, n, mass)
    elif n is not None or ld_variants is not None or not isinstance(source, str | os.PathLike):
        raise PriorlyError("summary statistics need an LD matrix; give it with --ld")
    else:
        genotypes = Genotypes(source)
        study = assemble(genotypes.samples, phenotypes, trait, covariates, id_column, family)
        genotypes.rows = study.rows
        blas = single_threaded_blas() if study.rows.size < _THREADED_SAMPLES else nullcontext()
        with blas, Progress("Reading genotypes") as progress:
            found = _from_genotypes(genotypes, study, unrelated, mass, progress)
    if not found.diagnostics().ok:
        warnings.warn(found.diagnostics().computation, CheckWarning, stacklevel=2)
    return found


def _from_genotypes(
    genotypes: Genotypes, study: Study, unrelated: bool, mass: float, progress: Progress
) -> Association:
    kinship = None if unrelated else Kinship(genotypes, progress)
    null = fit_null(study, kinship, progress)
    table, overstated = scan(genotypes, null, progress)
    tested, chromosomes = table["z"].notna().to_numpy(), genotypes.chromosomes()
    if not tested.any():
        raise PriorlyError(f"no variant has {LEAST_MINOR_COUNT} copies of its rarer allele")

    positions, factors = table["position"].to_numpy(), table["log10_bayes_factor"].to_numpy()
    wanted = [
        own[part]
        for own in (variants[tested[variants]] for variants in chromosomes.values())
        for part in find_regions(positions[own], factors[own], prior_probability(len(table)))
    ]
    progress.restart("Fine-mapping", len(wanted))
    white, regions = Whitened(null), []
    for variants in wanted:
        regions.append(map_region(genotypes, white, variants, overstated, mass))
        progress.advance()

    share, factor = None if unrelated else null.heritability(), inflation(table["z"])
    background = "" if share is None else f"; heritability {share:.2f}"
    notes = [*study.notes, f"{len(table):,} variants; inflation {factor:.2f}{background}"]
    if untested := np.count_nonzero(~tested):
        notes.append(
            f"{untested:,} variants are too rare, or follow the covariates: Bayes factor 1"
        )
    if kinship is not None and not all(map(kinship.can_leave_out, chromosomes)):
        notes.append(
            "One chromosome holds most variants, so it stays in the background: power is lower"
        )
    faults = ["The logistic background did not converge."] * (not null.converged)
    if unrelated and factor > _MOST_INFLATION and len(chromosomes) >= _GENOME_CHROMOSOMES:
        faults.append(
            "The scores are inflated, maybe by relatedness or ancestry: drop --unrelated."
        )
    method = ("logistic " if study.binary else "linear ") + (
        "model" if unrelated else "mixed model"
    )
    return Association(
        table, regions, _judge(method, regions, faults), notes, study.rows.size, share
    )


def _from_statistics(source: Any, ld: Any, ld_variants: Any, n: Any, mass: float) -> Association:
    table, n = summaries.read_statistics(source, n)
    rows, matrix, notes = summaries.align(table, ld, ld_variants)
    z = table["z"].to_numpy(float)[rows]
    plain, dof = z * np.sqrt((n - 1) / (n - 2 + z**2)), n - 1
    if np.abs(matrix.diagonal() - 1).max() > 1e-3:
        raise PriorlyError("the LD matrix must hold correlations, with ones on its diagonal")
    try:
        with warnings.catch_warnings(action="ignore", category=CheckWarning):
            fit = SparseRegression(mass=mass, random_state=0)
            fit.fit_statistics(matrix, plain / np.sqrt(dof), 1.0, n)
    except PriorlyError as error:
        names = table["variant"].to_numpy()[rows]
        raise PriorlyError(
            re.sub(r"column (\d+)", lambda m: repr(names[int(m[1])]), str(error))
        ) from None
    if rows.size > 20 and matrix.min() >= 0 > z.min() and ld_variants is None:
        notes.append("The LD matrix has no negative entry: it must hold r, and not r²")
    # The region was chosen by its user, and so has a better prior than one in a genome.
    probability = prior_probability(len(table), most=0.02)
    # Against the noise that the effects leave.
    plain /= fit.posterior_["sigma"].mean() * np.sqrt(dof)
    region = weigh_sets(
        rows, fit, plain, np.full(z.size, n), lambda leads: matrix[:, leads], probability
    )
    heading = f"Summary statistics of {len(table):,} variants in {n:,.0f} samples"
    return Association(
        table, [region], _judge("z-scores", [region], []), [heading, *notes], round(n)
    )


def _judge(method: str, regions: list[Mapped], faults: list[str]) -> Diagnostics:
    faults += sorted({region.diagnostics.advice for region in regions if not region.diagnostics.ok})
    count = f"{len(regions)} region{'s' * (len(regions) != 1)}"
    return Diagnostics(
        not faults, f"{method}, then single effects in {count}", advice=" ".join(faults)
    )
