"""How a Gaussian process is saved."""

from priorly.io.saving.schema import PublicRecord, Record
from priorly.models.gaussian_process import kernels
from priorly.models.gaussian_process.conditioning import Conditioned, Sites
from priorly.models.gaussian_process.covariance import Covariance
from priorly.models.gaussian_process.learning import Prior
from priorly.models.gaussian_process.likelihoods import Labels, Measurements
from priorly.models.gaussian_process.process import Process
from priorly.models.gaussian_process.warping import Warped

RECORDS = [
    *(
        PublicRecord(getattr(kernels, name))
        for name in ("RBF", "Linear", "Matern", "Periodic", "Product", "RationalQuadratic", "Sum")
    ),
    Record("Warped", Warped, dict(columns="", length_scale="", nu="", bent="", edges="")),
    Record(
        "Covariance",
        Covariance,
        dict(kernel="", columns="", sizes="", outputs="", level="", jitter=""),
    ),
    Record(
        "Conditioned",
        Conditioned,
        dict(
            covariance="",
            theta="",
            basis="m d",
            weights="m",
            variances="m",
            inner="m m",
            log_evidence="",
        ),
    ),
    Record("Labels", Labels, dict(points="n d", signs="n", counts="n")),
    Record(
        "Measurements",
        Measurements,
        dict(points="n d", means="n", counts="n", scatter="n", freedom="n"),
    ),
    Record("Prior", Prior, dict(names="p", centres="p", spreads="p")),
    Record(
        "Process",
        Process,
        dict(
            covariance="",
            prior="",
            data="",
            blocks="",
            peak="p",
            spread="p p",
            thetas="",
            components="",
            sites="",
            seed="",
        ),
    ),
    Record("Sites", Sites, dict(means="n", variances="n")),
]
