"""How the classes that many models share are saved."""

from priorly.distributions import families
from priorly.distributions.scatter import Scatter
from priorly.distributions.statistics import Statistics
from priorly.inference.results import Diagnostics, Draws, Evidence, Loo, ModelChecks
from priorly.io.saving.schema import OPTIONAL, Record

DIAGNOSTICS = Record(
    "Diagnostics",
    Diagnostics,
    {
        "ok": "",
        "method": "",
        "ess": "",
        "rhat": "",
        "pareto_k": "",
        "divergences": "",
        "advice": "",
        "model_checks": OPTIONAL,
    },
)
MODEL_CHECKS = Record(
    "ModelChecks", ModelChecks, {"examined": "", "concerns": ""}, ModelChecks.found
)
DRAWS = Record("Draws", Draws, {"arrays": "", "chains": "", "labels": ""})
EVIDENCE = Record(
    "Evidence", Evidence, {"log_value": "", "std_error": "", "method": "", "is_bound": ""}
)
LOO = Record("Loo", Loo, {"pointwise": "", "pareto_k": "", "method": "", "weights": ""})
SCATTER = Record("Scatter", Scatter, {"count": "", "mean": "n", "root": "rank n"})
STATISTICS = Record(
    "Statistics", Statistics, {"count": "", "total": "", "scatter": "", "log_base": ""}
)

CONJUGATE_FAMILIES = [
    Record("BetaBernoulliFamily", families.BetaBernoulliFamily, {}),
    Record("BetaBinomialFamily", families.BetaBinomialFamily, {}),
    Record("DirichletCategoricalFamily", families.DirichletCategoricalFamily, {"n_categories": ""}),
    Record("DirichletMultinomialFamily", families.DirichletMultinomialFamily, {}),
    Record("GammaExponentialFamily", families.GammaExponentialFamily, {}),
    Record("GammaPoissonFamily", families.GammaPoissonFamily, {}),
    Record("MultivariateNormalFamily", families.MultivariateNormalFamily, {}),
    Record("NormalFamily", families.NormalFamily, {}),
    Record("NormalMeanFamily", families.NormalMeanFamily, {"sd": ""}),
    Record("NormalVarianceFamily", families.NormalVarianceFamily, {"mean": ""}),
]
