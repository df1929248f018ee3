"""Gaussian processes against scikit-learn, GPy and GPyTorch, and over the standard splits."""

import time
import warnings

import numpy as np
import pandas as pd

import priorly as pr
from benchmarks.harness import compare, in_new_process, timed
from priorly import distributions as dist

PUBLISHED = {"concrete": -2.93, "power_plant": -2.80, "kin8nm": 1.14}


def splits(options, name):
    table = pd.read_csv(options.data / "gp" / f"{name}.csv.gz").to_numpy(float)
    for rows in np.loadtxt(options.data / "gp" / f"{name}_test_rows.txt", dtype=int):
        train, test = np.delete(table, rows, axis=0), table[rows]
        yield train[:, :-1], train[:, -1], test[:, :-1], test[:, -1]


# Each peer gets standardised data, our kernel and our starting point, and gives its predictor.
def _scikit_learn(X, y):
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    shape = kernels.Matern(np.full(X.shape[1], X.shape[1] ** 0.5), nu=2.5)
    fit = GaussianProcessRegressor(1.0 * shape + kernels.WhiteKernel(0.1)).fit(X, y)
    return lambda new: fit.predict(new, return_std=True)


def _gpy(X, y):
    import GPy

    kernel = GPy.kern.Matern52(X.shape[1], lengthscale=[X.shape[1] ** 0.5] * X.shape[1], ARD=True)
    fit = GPy.models.GPRegression(X, y[:, None], kernel, noise_var=0.1)
    fit.optimize()
    return lambda new: (fit.predict(new)[0][:, 0], np.sqrt(fit.predict(new)[1][:, 0]))


def _gpytorch(X, y):
    import gpytorch
    import torch

    class Model(gpytorch.models.ExactGP):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.level = gpytorch.means.ConstantMean()
            shape = gpytorch.kernels.MaternKernel(2.5, ard_num_dims=X.shape[1])
            shape.lengthscale = X.shape[1] ** 0.5
            self.kernel = gpytorch.kernels.ScaleKernel(shape)

        def forward(self, rows):
            return gpytorch.distributions.MultivariateNormal(self.level(rows), self.kernel(rows))

    rows, values = torch.tensor(X), torch.tensor(y)
    model = Model(rows, values, gpytorch.likelihoods.GaussianLikelihood()).double()
    model.likelihood.noise = 0.1
    evidence = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
    # It stops at about the same gain in nats as we do.
    search = torch.optim.LBFGS(
        model.parameters(),
        max_iter=100,
        tolerance_change=2e-3 / len(y),
        line_search_fn="strong_wolfe",
    )

    def loss():
        search.zero_grad()
        value = -evidence(model(rows), values)
        value.backward()
        return value

    with gpytorch.settings.max_cholesky_size(10**4):
        search.step(loss)

    def predict(new):
        with torch.no_grad(), gpytorch.settings.max_cholesky_size(10**4):
            found = model.eval().likelihood(model(torch.tensor(new)))
            return found.mean.numpy(), found.stddev.numpy()

    return predict


def peers(options):
    warnings.simplefilter("ignore")
    X, y, new, truth = next(splits(options, "concrete"))
    centre, scale = X.mean(axis=0), X.std(axis=0)
    rows, values = (X - centre) / scale, (y - y.mean()) / y.std()

    def score(law):
        return f"log score {law.log_prob(truth).mean():.3f}"

    def their_score(predict):
        mean, sd = predict((new - centre) / scale)
        return score(dist.Normal(y.mean() + y.std() * mean, y.std() * sd))

    ours = timed(lambda seed: pr.GaussianProcessRegressor(random_state=seed).fit(X, y), 3)
    for name, fit in {"scikit-learn": _scikit_learn, "GPy": _gpy, "GPyTorch": _gpytorch}.items():
        fit(rows[:40], values[:40])
        theirs = timed(lambda _, fit=fit: fit(rows, values), options.repeats, warm_up=False)
        yield compare(
            "Concrete, 927 x 8", name, ours, theirs, lambda f: score(f.predictive(new)), their_score
        )


def standard(name):
    def workload(options):
        figures = []
        for X, y, new, truth in splits(options, name):
            started = time.perf_counter()
            fit = pr.GaussianProcessRegressor(random_state=0).fit(X, y)
            seconds, law = time.perf_counter() - started, fit.predictive(new)
            error = np.sqrt(np.mean((law.mean() - truth) ** 2))
            figures.append([law.log_prob(truth).mean(), error, seconds])
            # The figures so far, since the larger tables take minutes.
            if (count := len(figures)) % 5 == 0 or (count > 1 and seconds > 5):
                score, error, seconds = np.mean(figures, axis=0)
                spread = np.std(figures, axis=0, ddof=1)[0] / count**0.5
                yield (
                    f"| {name}, {count} splits | log score {score:.3f} ± {spread:.3f}, "
                    f"RMSE {error:.3g}, {seconds:.2g} s a fit | published {PUBLISHED[name]} |"
                )

    return workload


_LARGE = """
import time, numpy as np, priorly as pr
rng = np.random.default_rng(0)
X = rng.uniform(size=(102_000, 8))
y = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + X[:, 3:] @ [10, 5, 3, 2, 1]
y += np.sin(4 * X[:, 5] + 3 * X[:, 6] * X[:, 7]) + rng.normal(size=len(X))
started = time.perf_counter()
fit = pr.GaussianProcessRegressor(random_state=0).fit(X[2000:], y[2000:])
seconds, score = time.perf_counter() - started, fit.predictive(X[:2000]).log_prob(y[:2000]).mean()
print(f"{seconds:.3g} s, log score {score:.3f} (the truth has -1.419), {fit.diagnostics().method}")
"""


def large(options):
    printed, peak = in_new_process(_LARGE)
    yield f"| 100,000 x 8 | {printed}, {peak:.2f} GB |"


WORKLOADS = {"peers": peers, "large": large} | {name: standard(name) for name in PUBLISHED}
