"""How the clusters of a mixture, or the states of a hidden Markov model, are saved."""

from priorly.io.saving.records import CONJUGATE_FAMILIES, STATISTICS
from priorly.io.saving.schema import Record
from priorly.models.mixture.blocks import Categories, Paired
from priorly.models.mixture.engine import Clusters, Shares, Tally
from priorly.models.mixture.gaussian import DiagonalGaussian, FullGaussian

_GAUSSIAN = dict(
    columns="",
    centre="",
    unit="",
    location="",
    strength="",
    dof="",
    scale="",
    blur="",
    learns="",
    point="",
)
EMISSION_RECORDS = [
    Record("FullGaussian", FullGaussian, _GAUSSIAN),
    Record("DiagonalGaussian", DiagonalGaussian, _GAUSSIAN),
    Record("Categories", Categories, dict(columns="", levels="", concentration="")),
    Record("Paired", Paired, dict(columns="", family="", prior="", centre="", unit="")),
    Record("Tally", Tally, dict(counts="", statistics="")),
    STATISTICS,
    *CONJUGATE_FAMILIES,
]
CLUSTER_RECORDS = [
    *EMISSION_RECORDS,
    Record("Shares", Shares, dict(kind="", concentration="", penalty="")),
    Record("Clusters", Clusters, dict(blocks="", shares="", tally="", entropy="")),
]
