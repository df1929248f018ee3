"""`priorly finemap`."""

from pathlib import Path

from priorly.cli.options import READING, Reading
from priorly.cli.output import (
    DONE,
    FAILED_CHECK,
    Json,
    Output,
    Plot,
    check_outputs,
    print_json,
    write_plot,
    write_table,
)


def finemap(
    source: Path,
    /,
    *,
    phenotypes: Path | None = None,
    trait: str | None = None,
    covariate: list[str] | None = None,
    id_column: str | None = None,
    family: str = "auto",
    unrelated: bool = False,
    ld: Path | None = None,
    ld_variants: Path | None = None,
    n: float | None = None,
    mass: float = 0.95,
    output: Output = None,
    plot: Plot = None,
    json: Json = False,
    reading: Reading = READING,
) -> int:
    """Find the variants that affect a trait. --output gives each variant's Bayes factor.

    Args:
        source: The prefix of PLINK's .bed, .bim and .fam files; or with --ld, summary statistics.
        phenotypes: A table with a column of ids. Without one, the .fam file's trait is used.
        trait: Its column, if there are several.
        covariate: A column to allow for. Repeat it for more.
        id_column: By default one named IID or ID, or else the first.
        family: gaussian or bernoulli; auto takes a trait with two values as binary.
        unrelated: Leave out the mixed model that corrects for relatedness and ancestry.
        ld: The variants' correlations (r), as text or .npy.
        ld_variants: A .bim file that gives the matrix's order and counted alleles.
        n: The size of the sample behind the summary statistics.
        mass: The probability that a credible set holds its effect.
    """
    import priorly as pr
    from priorly.applications.genetics.phenotypes import Table
    from priorly.applications.genetics.plink import fileset

    def table(path: Path) -> Table:
        opening = {name: getattr(reading, name) for name in ("sheet", "separator", "encoding")}
        return Table(
            path, opening, text=reading.text or (), missing=reading.missing or (),
            decimal=reading.decimal, dates=reading.dates, ignore_case=reading.ignore_case,
        )  # fmt: skip

    others = [path for path in (phenotypes, ld, ld_variants) if path is not None]
    check_outputs([source, *fileset(source), *others], output=output, plot=plot)
    found = pr.finemap(
        table(source) if ld else source, phenotypes and table(phenotypes),
        trait=trait, covariates=covariate or (), id_column=id_column,
        family=family, unrelated=unrelated, ld=ld, ld_variants=ld_variants, n=n, mass=mass,
    )  # fmt: skip
    if output is not None:
        write_table(found.variants, output)
    write_plot(found, plot)
    if json:
        print_json(found.facts())
    else:
        print(found)
    return DONE if found.diagnostics().ok else FAILED_CHECK
