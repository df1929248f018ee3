"""What `finemap` gives back."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from priorly.applications.genetics.regions import Mapped
from priorly.inference.results import Diagnostics
from priorly.report.tables import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MEDIAN_CHI_SQUARE = 0.454936
_SET_COLUMNS = "lead chromosome start end size inclusion log10_bayes_factor probability"


def inflation(z: Any) -> float:
    """The genomic control factor: 1 if no variant is linked to the trait."""
    return float(np.nanmedian(np.square(z)) / _MEDIAN_CHI_SQUARE)


class Association:
    """The scan and the credible sets.

    Attributes:
        variants: A row for each variant, in the order given. Within a fine-mapped region it has
            an `inclusion` probability, and maybe the number of a `credible_set`.
        credible_sets: For each set, its variants' ids, the likeliest first.
        heritability: The polygenic background's share of the variance, if it was modelled.
    """

    def __init__(
        self,
        variants: pd.DataFrame,
        regions: list[Mapped],
        verdict: Diagnostics,
        notes: list[str],
        samples: int,
        heritability: float | None = None,
    ) -> None:
        inclusion, numbers = np.full((2, len(variants)), np.nan)
        self._sets = [
            found for region in regions for found in sorted(region.sets, key=lambda x: x[0][0])
        ]
        for region in regions:
            inclusion[region.variants] = region.inclusion
        for number, (members, _) in reversed(list(enumerate(self._sets, 1))):
            numbers[members] = number
        self.variants = variants.assign(
            inclusion=inclusion, credible_set=pd.array(numbers, "Int64")
        )
        self.credible_sets = [variants["variant"].iloc[own].tolist() for own, _ in self._sets]
        self.samples, self.heritability, self.notes = samples, heritability, notes
        self._verdict = verdict

    def summary(self) -> pd.DataFrame:
        """A row for each set. `inclusion` is its lead's; `probability` is that its effect is real."""
        rows = []
        for members, probability in self._sets:
            own = self.variants.iloc[members]
            lead, places = own.iloc[0], own["position"]
            span = lead["variant"], lead["chromosome"], places.min(), places.max(), len(own)
            rows.append((*span, lead["inclusion"], lead["log10_bayes_factor"], probability))
        numbers = pd.RangeIndex(1, len(rows) + 1, name="set")
        return pd.DataFrame(rows, numbers, _SET_COLUMNS.split())

    def diagnostics(self) -> Diagnostics:
        return self._verdict

    def plot(self) -> "Figure":
        """A Manhattan plot of the Bayes factors, above the inclusion probabilities."""
        from priorly.report.manhattan import plot_manhattan

        return plot_manhattan(self.variants)

    def facts(self) -> dict[str, Any]:
        sets = zip(self.summary().to_dict("records"), self.credible_sets, strict=True)
        return {
            "credible_sets": [row | {"variants": names} for row, names in sets],
            "samples": self.samples,
            "variants": len(self.variants),
            "heritability": self.heritability,
            "inflation": inflation(self.variants["z"].astype(float)),
            "notes": self.notes,
            "diagnostics": self._verdict.as_dict(),
        }

    def __repr__(self) -> str:
        table = self.summary().map(lambda x: printable(x) if isinstance(x, str) else x)
        sets = table.to_string(float_format="{:.2f}".format, index_names=False)
        found = (
            f"Credible sets\n{sets}" if len(table) else "No effect stands out and can be located."
        )
        return "\n".join([*map(printable, self.notes), "", found, "", str(self._verdict)])
