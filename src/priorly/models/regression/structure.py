"""What a regression is made of: linear predictors, each a sum of terms."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from priorly.errors import PriorlyError
from priorly.models.regression.terms.base import Term
from priorly.models.regression.terms.coefficients import Coefficients
from priorly.models.regression.terms.random import RandomTerm

MOST_COLUMNS = 20_000

MOST_ENTRIES = 2e9

RESERVED_NAMES = (
    "Intercept",
    "coefficients",
    "sd",
    "cor",
    "sigma",
    "dispersion",
    "dof",
    "shape",
    "precision",
    "gap",
    "threshold",
)


def check_size(columns: int, term: str = "", rows: int = 0) -> None:
    if columns > MOST_COLUMNS:
        hint = f"; if {term} has many levels, make it a group term: (1 | g)" if term else ""
        raise PriorlyError(f"the design has more than {MOST_COLUMNS:,} columns{hint}")
    if rows * columns > MOST_ENTRIES:
        raise PriorlyError(
            f"the design has {rows:,} rows and {columns:,} columns, over the limit of "
            f"{MOST_ENTRIES:,.0f} entries; make a factor with many levels a group term: (1 | g)"
        )


@dataclass(frozen=True, eq=False)
class Predictor:
    """A linear predictor: its terms and an offset add up to a parameter on the scale of its link.

    `design` says which of the `Rows.designs` holds its columns, offset and random terms' rows.
    """

    coefficients: Coefficients
    random_terms: list[RandomTerm] = field(default_factory=list)
    design: int = 0

    @property
    def suffix(self) -> str:
        """What ends its parameters' names, such as `@sigma`."""
        return self.coefficients.suffix

    def with_suffix(self, suffix: str) -> "Predictor":
        terms = [replace(term, suffix=suffix) for term in self.random_terms]
        return Predictor(replace(self.coefficients, suffix=suffix), terms, self.design)


@dataclass(frozen=True, eq=False)
class Structure:
    """A model's predictors, and the names of the classes of an ordinal or categorical response."""

    predictors: Sequence[Predictor]
    classes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_size(sum(len(own.coefficients.columns) for own in self.predictors))
        names = [name for term in self.terms for name in term.shapes]
        if not names:
            raise PriorlyError("the model has no intercept and no predictors")
        for name, count in Counter(names).items():
            if count > 1:
                raise PriorlyError(f"the model has {name!r} twice")

    @property
    def fixed(self) -> Coefficients:
        """The coefficients of the first predictor."""
        return self.predictors[0].coefficients

    @property
    def random_terms(self) -> list[RandomTerm]:
        return [term for predictor in self.predictors for term in predictor.random_terms]

    @property
    def terms(self) -> list[Term]:
        """Every predictor's coefficients, and then every predictor's random terms."""
        return [*(predictor.coefficients for predictor in self.predictors), *self.random_terms]

    @property
    def coefficient_names(self) -> list[str]:
        return [name for predictor in self.predictors for name in predictor.coefficients.names]

    @property
    def slope_names(self) -> list[str]:
        """The coefficients other than the intercepts."""
        return [name for own in self.predictors for name in own.coefficients.slope_names]
