"""How the clusters of a mixture, or the states of a hidden Markov model, are saved."""

from priorly.io.saving.records import CONJUGATE_FAMILIES, STATISTICS
from priorly.io.saving.schema import Record
from priorly.models.mixture.blocks import Categories, ConjugateColumn
from priorly.models.mixture.engine import Clusters, ClusterStatistics, WeightPrior
from priorly.models.mixture.gaussian import DiagonalGaussian, FullGaussian

_GAUSSIAN = {
    "columns": "",
    "centre": "",
    "unit": "",
    "location": "",
    "strength": "",
    "dof": "",
    "scale": "",
    "rounding_variance": "",
    "learns_prior": "",
    "point": "",
}
EMISSION_RECORDS = [
    Record("FullGaussian", FullGaussian, _GAUSSIAN),
    Record("DiagonalGaussian", DiagonalGaussian, _GAUSSIAN),
    Record("Categories", Categories, {"columns": "", "levels": "", "concentration": ""}),
    Record(
        "ConjugateColumn",
        ConjugateColumn,
        {"columns": "", "family": "", "prior": "", "centre": "", "unit": ""},
    ),
    Record("ClusterStatistics", ClusterStatistics, {"counts": "", "statistics": ""}),
    STATISTICS,
    *CONJUGATE_FAMILIES,
]
CLUSTER_RECORDS = [
    *EMISSION_RECORDS,
    Record("WeightPrior", WeightPrior, {"kind": "", "concentration": "", "penalty": ""}),
    Record("Clusters", Clusters, {"blocks": "", "shares": "", "totals": "", "entropy": ""}),
]
