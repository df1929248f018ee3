"""The state of a fitted regression."""

from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from priorly.distributions.scatter import Scatter
from priorly.errors import PriorlyError
from priorly.inference.results import Diagnostics, Draws
from priorly.models.base import digest_rows
from priorly.models.regression.data import Data
from priorly.models.regression.families.base import Family
from priorly.models.regression.families.registry import FAMILIES
from priorly.models.regression.fit.exact import ExactPosterior
from priorly.models.regression.priors import GaussianSummary
from priorly.models.regression.structure import Structure
from priorly.models.regression.terms.base import Priors


class KeptData(NamedTuple):
    """The rows of a fit. The columns are not a copy, so a digest of some notices if they change.

    Rows that are only `equivalent` have the same likelihood as the real ones, which were streamed.
    """

    data: Data
    digest: str
    equivalent: bool = False

    @classmethod
    def of(cls, data: Data) -> "KeptData":
        rows = data.rows.columns[:: data.response.size // 200 + 1]
        return cls(data, digest_rows(rows if isinstance(rows, np.ndarray) else rows.data))


@dataclass(frozen=True, eq=False)
class Fitted:
    """All that a fitted regression knows.

    `defaults` names the coefficients whose priors the user left alone. `errors` are a point
    estimate's standard errors. An update starts from `scatter`, or else from `summary`. `data`
    serves `evidence` and `loo` in this process, and is never pickled or saved.
    """

    structure: Structure
    family_name: str
    priors: Priors
    defaults: list[str]
    posterior: Draws | ExactPosterior
    diagnostics: Diagnostics
    iterations: int
    seed: int
    errors: Draws | None = None
    scatter: Scatter | None = None
    summary: GaussianSummary | None = None
    weight_kind: str = "frequency"
    data: KeptData | None = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {own.name: getattr(self, own.name) for own in fields(self)} | {"data": None}

    @property
    def family(self) -> Family:
        return FAMILIES[self.family_name].for_classes(self.structure.classes)

    @property
    def draws(self) -> Draws:
        return self.posterior if isinstance(self.posterior, Draws) else self.posterior.draws

    def require_posterior(self, method: str) -> None:
        if self.errors is not None:
            raise PriorlyError(f"{method} needs a posterior, but this fit is a point estimate")

    def require_counted_rows(self, method: str) -> None:
        if self.weight_kind != "frequency":
            raise PriorlyError(f"{method} is not available with {self.weight_kind} weights")

    @property
    def own_rows(self) -> Data | None:
        """The rows of the fit, if they are still in memory and unchanged."""
        kept = self.data
        whole = kept and not kept.equivalent and KeptData.of(kept.data).digest == kept.digest
        return kept.data if kept and whole else None

    def rows_for(self, method: str) -> Data:
        if self.data is None or (self.data.equivalent and method != "evidence"):
            raise PriorlyError(
                f"{method} needs the rows of the fit, which a model does not keep once it has been "
                "updated, merged, copied or saved, or if they were streamed; fit it again in memory"
            )
        if KeptData.of(self.data.data).digest != self.data.digest:
            raise PriorlyError(f"{method} needs the rows of the fit, but X has been changed since")
        return self.data.data
