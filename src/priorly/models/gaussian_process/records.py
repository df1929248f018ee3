"""How a Gaussian process is saved."""

from priorly.io.saving.schema import PublicRecord, Record
from priorly.models.gaussian_process import kernels
from priorly.models.gaussian_process.conditioning import ConditionalPosterior, Sites
from priorly.models.gaussian_process.covariance import Covariance
from priorly.models.gaussian_process.learning import Hyperprior
from priorly.models.gaussian_process.likelihoods import BinaryLabels, Measurements
from priorly.models.gaussian_process.process import Process
from priorly.models.gaussian_process.warping import Warped

RECORDS = [
    *(
        PublicRecord(getattr(kernels, name))
        for name in ("RBF", "Linear", "Matern", "Periodic", "Product", "RationalQuadratic", "Sum")
    ),
    Record(
        "Warped",
        Warped,
        {"columns": "", "length_scale": "", "nu": "", "warped_columns": "", "edges": ""},
    ),
    Record(
        "Covariance",
        Covariance,
        {"kernel": "", "columns": "", "sizes": "", "outputs": "", "level": "", "jitter": ""},
    ),
    Record(
        "ConditionalPosterior",
        ConditionalPosterior,
        {
            "covariance": "",
            "theta": "",
            "basis": "m d",
            "weights": "m",
            "variances": "m",
            "inner": "m m",
            "log_evidence": "",
        },
    ),
    Record("BinaryLabels", BinaryLabels, {"points": "n d", "signs": "n", "counts": "n"}),
    Record(
        "Measurements",
        Measurements,
        {"points": "n d", "means": "n", "counts": "n", "scatter": "n", "dof": "n"},
    ),
    Record("Hyperprior", Hyperprior, {"names": "p", "centres": "p", "log_sds": "p"}),
    Record(
        "Process",
        Process,
        {
            "covariance": "",
            "prior": "",
            "data": "",
            "blocks": "",
            "mode": "p",
            "covariance_root": "p p",
            "thetas": "",
            "components": "",
            "sites": "",
            "seed": "",
        },
    ),
    Record("Sites", Sites, {"means": "n", "variances": "n"}),
]
