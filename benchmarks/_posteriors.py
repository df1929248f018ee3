"""Twelve posteriors of posteriordb as priorly models. Each takes the fields of its `data.json`."""

import json

import numpy as np

from priorly import distributions as dist


def read(folder):
    fields = json.loads((folder / "data.json").read_text())
    return {name: np.array(v) if isinstance(v, list) else v for name, v in fields.items()}


def lags(y, K):
    return np.column_stack([y[K - k : -k] for k in range(1, K + 1)])


def interaction(a, b):
    return np.column_stack([np.ones(len(a)), a, b, a * b])


def bushes(d):
    sizes = ["diam1", "diam2", "canopy_height", "total_height", "density"]
    return np.column_stack([np.ones(d["N"]), *(np.log(d[name]) for name in sizes), d["group"]])


def squared_exponential(x, alpha, rho):
    return alpha**2 * np.exp(-((x[:, None] - x) ** 2) / (2 * rho**2))


def arK(m, K, T, y):
    alpha = m.sample("alpha", dist.Normal(0, 10))
    beta = m.sample("beta", dist.Normal(0, 10), shape=K)
    sigma = m.sample("sigma", dist.HalfCauchy(2.5))
    m.observe("y", dist.Normal(alpha + lags(y, K) @ beta, sigma), y[K:])


def diamonds(m, X, Y, K, **_):
    b = m.sample("b", dist.Normal(0, 1), shape=K - 1)
    intercept = m.sample("Intercept", dist.StudentT(3, 8, 10))
    sigma = m.sample("sigma", dist.Truncated(dist.StudentT(3, 0, 10), low=0))
    m.observe("Y", dist.Normal(intercept + (X - X.mean(axis=0))[:, 1:] @ b, sigma), Y)


def flat_regression(m, X, y, noise):
    beta = m.sample("beta", dist.Flat(), shape=X.shape[1])
    m.observe("y", dist.Normal(X @ beta, m.sample("sigma", noise)), y)


def earnings(m, earn, height, male, **_):
    flat_regression(m, interaction(height, male), np.log(earn), dist.Flat(low=0))


def kidiq(m, kid_score, mom_hs, mom_iq, **_):
    flat_regression(m, interaction(mom_hs, mom_iq), kid_score, dist.HalfCauchy(2.5))


def mesquite(m, **d):
    flat_regression(m, bushes(d), np.log(d["weight"]), dist.Flat(low=0))


def eight_schools(m, J, y, sigma):
    mu = m.sample("mu", dist.Normal(0, 5))
    tau = m.sample("tau", dist.HalfCauchy(5))
    theta = m.sample("theta", dist.Normal(mu, tau), shape=J)
    m.observe("y", dist.Normal(theta, sigma), y)


def garch(m, T, y, sigma1):
    mu = m.sample("mu", dist.Flat())
    alpha0 = m.sample("alpha0", dist.Flat(low=0))
    alpha1 = m.sample("alpha1", dist.Flat(0, 1))
    beta1 = m.sample("beta1", dist.Flat(0, 1 - alpha1))
    shocks = alpha0 + alpha1 * (y[:-1] - mu) ** 2
    variances = m.scan(lambda last, shock: shock + beta1 * last, sigma1**2, shocks)
    m.observe("y", dist.Normal(mu, np.sqrt(np.append(sigma1**2, variances))), y)


def gp_pois_regr(m, N, x, k, **_):
    rho = m.sample("rho", dist.Gamma(25, 4))
    alpha = m.sample("alpha", dist.HalfNormal(2))
    cov = squared_exponential(x, alpha, rho) + 1e-10 * np.eye(N)
    f = m.sample("f", dist.MultivariateNormal(np.zeros(N), cov))
    m.observe("k", dist.Poisson(np.exp(f)), k)


def gp_regr(m, N, x, y, **_):
    rho = m.sample("rho", dist.Gamma(25, 4))
    alpha = m.sample("alpha", dist.HalfNormal(2))
    sigma = m.sample("sigma", dist.HalfNormal(1))
    cov = squared_exponential(x, alpha, rho) + sigma * np.eye(N)
    m.observe("y", dist.MultivariateNormal(np.zeros(N), cov), y)


def hmm_example(m, y, **_):
    moves = np.stack([m.sample(f"theta{k}", dist.Dirichlet([1, 1])) for k in (1, 2)])
    mu = m.sample("mu", dist.Truncated(dist.Normal([3, 10], 1), low=0), ordered=True)
    emissions, log_moves = dist.Normal(mu, 1).log_prob(y[:, None]), np.log(moves)

    def forward(belief, emission):
        return np.logaddexp.reduce(belief[:, None] + log_moves) + emission

    m.factor("y", np.logaddexp.reduce(m.scan(forward, emissions[0], emissions[1:])[-1]))


def low_dim_gauss_mix(m, N, y):
    mu = m.sample("mu", dist.Normal(0, 2), shape=2, ordered=True)
    sigma = m.sample("sigma", dist.HalfNormal(2), shape=2)
    theta = m.sample("theta", dist.Beta(5, 5))
    parts = [dist.Normal(mu[k], sigma[k]) for k in range(2)]
    m.observe("y", dist.Mixture(parts, [theta, 1 - theta]), y)


def sblrc(m, X, y, D, **_):
    beta = m.sample("beta", dist.Normal(0, 10), shape=D)
    m.observe("y", dist.Normal(X @ beta, m.sample("sigma", dist.HalfNormal(10))), y)


FOLDERS = {
    "arK": "arK-arK",
    "diamonds": "diamonds-diamonds",
    "earnings": "earnings-logearn_interaction",
    "eight_schools": "eight_schools-eight_schools_noncentered",
    "garch": "garch-garch11",
    "gp_pois_regr": "gp_pois_regr-gp_pois_regr",
    "gp_regr": "gp_pois_regr-gp_regr",
    "hmm_example": "hmm_example-hmm_example",
    "kidiq": "kidiq-kidscore_interaction",
    "low_dim_gauss_mix": "low_dim_gauss_mix-low_dim_gauss_mix",
    "mesquite": "mesquite-logmesquite",
    "sblrc": "sblrc-blr",
}
