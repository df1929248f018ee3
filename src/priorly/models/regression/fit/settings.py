"""An estimator's arguments that bear on the fit, and their checks."""

import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

from priorly import distributions as dist
from priorly.errors import PriorlyError, unknown
from priorly.inference.approximate import variational
from priorly.inference.mcmc.chains import DEFAULT_DRAWS
from priorly.models.base import check_count

METHODS = ("auto", "mle", "map", "laplace", *variational.METHODS, "nuts")

MOST_DRAWS = 1_000_000

_ONLY_EXACT = "{} needs the exact fit: the gaussian family, no groups, and normal priors"


class Settings(NamedTuple):
    """An estimator's arguments that bear on the fit."""

    priors: Any = None
    inference: str = "auto"
    draws: int = DEFAULT_DRAWS
    max_iter: int | None = None
    random_state: Any = None
    forgetting: float = 1.0

    def check(self) -> None:
        if self.inference not in METHODS:
            raise unknown("inference", self.inference, METHODS)
        check_count(self.draws, "draws", 8, MOST_DRAWS)
        if self.max_iter is not None:
            check_count(self.max_iter, "max_iter")
        if not (isinstance(self.forgetting, numbers.Real) and 0 < float(self.forgetting) <= 1):
            raise PriorlyError(f"forgetting must be above 0 and at most 1, not {self.forgetting!r}")
        given = self.given_priors.values() if isinstance(self.given_priors, Mapping) else []
        informed = self.empirical or not all(isinstance(p, dist.PointMass) for p in given)
        if self.inference == "mle" and informed:
            raise PriorlyError("inference='mle' uses no priors but PointMass; use inference='map'")

    def require_plain(self) -> None:
        """Refuse the settings that only the exact fit can honour."""
        if self.empirical or self.forgetting != 1:
            raise PriorlyError(
                _ONLY_EXACT.format("an empirical prior" if self.empirical else "forgetting")
            )

    @property
    def empirical(self) -> bool:
        """Whether the scale of the coefficients' priors is to be learned from the evidence."""
        asked = self.priors.get("coefficients") if isinstance(self.priors, Mapping) else self.priors
        return isinstance(asked, str) and asked == "empirical"

    @property
    def given_priors(self) -> Any:
        if not self.empirical:
            return self.priors
        named = self.priors.items() if isinstance(self.priors, Mapping) else []
        return {name: prior for name, prior in named if name != "coefficients"}
