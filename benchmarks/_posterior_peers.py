"""The twelve posteriors for NumPyro and for PyMC, in the coordinates that an expert would choose.

Each model is written once, against the few statements in which the two libraries differ.
"""

import numpy as np

from benchmarks._posteriors import bushes, interaction, lags

CHAINS, DRAWS = 2, 2000


def define(name, p, d):
    if name in ("earnings", "kidiq", "mesquite"):
        X, y = {
            "earnings": lambda: (interaction(d["height"], d["male"]), np.log(d["earn"])),
            "kidiq": lambda: (interaction(d["mom_hs"], d["mom_iq"]), d["kid_score"]),
            "mesquite": lambda: (bushes(d), np.log(d["weight"])),
        }[name]()
        sigma = p.draw("sigma", "HalfCauchy", 2.5) if name == "kidiq" else p.flat("sigma", True)
        p.see("Normal", y, p.dot(X, p.flat("beta", shape=(X.shape[1],))), sigma)
    elif name == "arK":
        beta = p.draw("beta", "Normal", np.zeros(d["K"]), 10)
        mean = p.draw("alpha", "Normal", 0, 10) + p.dot(lags(d["y"], d["K"]), beta)
        p.see("Normal", d["y"][d["K"] :], mean, p.draw("sigma", "HalfCauchy", 2.5))
    elif name == "sblrc":
        mean = p.dot(d["X"], p.draw("beta", "Normal", np.zeros(d["D"]), 10))
        p.see("Normal", d["y"], mean, p.draw("sigma", "HalfNormal", 10))
    elif name == "diamonds":
        Z, sigma = (d["X"] - d["X"].mean(axis=0))[:, 1:], p.flat("sigma", True)
        intercept = p.flat("Intercept")
        p.add("t", -2 * p.x.log1p(sigma**2 / 300) - 2 * p.x.log1p((intercept - 8) ** 2 / 300))
        p.see("Normal", d["Y"], intercept + p.dot(Z, p.draw("b", "Normal", np.zeros(24), 1)), sigma)
    elif name == "eight_schools":
        z = p.draw("z", "Normal", np.zeros(8), 1)
        theta = p.draw("mu", "Normal", 0, 5) + p.draw("tau", "HalfCauchy", 5) * z
        p.see("Normal", d["y"], p.keep("theta", theta), d["sigma"])
    elif name == "garch":
        mu, alpha0, alpha1 = p.flat("mu"), p.flat("alpha0", True), p.draw("alpha1", "Beta", 1, 2)
        beta1 = p.keep("beta1", p.draw("z", "Beta", 1, 1) * (1 - alpha1))
        shocks, first = alpha0 + alpha1 * (d["y"][:-1] - mu) ** 2, p.x.ones(()) * d["sigma1"] ** 2
        later = p.scan(lambda shock, last, b: shock + b * last, first, shocks, beta1)
        p.see("Normal", d["y"], mu, p.x.sqrt(p.x.concatenate([first[None], later])))
    elif name.startswith("gp"):
        rho, alpha = p.draw("rho", "Gamma", 25, 4), p.draw("alpha", "HalfNormal", 2)
        cov = alpha**2 * p.x.exp(-((d["x"][:, None] - d["x"]) ** 2) / (2 * rho**2))
        if name == "gp_regr":
            cov += p.draw("sigma", "HalfNormal", 1) * np.eye(11)
            p.see(p.multivariate_normal, d["y"], np.zeros(11), cov)
        else:
            root = p.x.linalg.cholesky(cov + 1e-10 * np.eye(11))
            f = p.keep("f", root @ p.draw("z", "Normal", np.zeros(11), 1))
            p.see("Poisson", d["k"], p.x.exp(f))
    elif name == "hmm_example":
        moves = p.x.log(p.x.stack([p.draw(f"theta{k}", "Dirichlet", np.ones(2)) for k in (1, 2)]))
        steps = p.flat("z", True, (2,))
        mu = p.keep("mu", p.x.cumsum(steps))
        p.add("prior", -0.5 * ((mu - np.array([3, 10])) ** 2).sum())
        emissions = -0.5 * (d["y"][:, None] - mu) ** 2

        def forward(emission, belief, moves):
            return p.x.logaddexp(belief[0] + moves[0], belief[1] + moves[1]) + emission

        last = p.scan(forward, emissions[0], emissions[1:], moves)[-1]
        p.add("y", p.x.logaddexp(last[0], last[1]))
    else:
        mu = p.keep("mu", p.flat("z") + np.array([0, 1]) * p.flat("z2", True))
        sigma, theta = p.draw("sigma", "HalfNormal", np.full(2, 2.0)), p.draw("theta", "Beta", 5, 5)
        a, b = (-0.5 * ((d["y"] - mu[k]) / sigma[k]) ** 2 - p.x.log(sigma[k]) for k in (0, 1))
        mixed = p.x.logaddexp(p.x.log(theta) + a, p.x.log1p(-theta) + b)
        p.add("y", mixed.sum() - (mu**2).sum() / 8)


def acceptance(name):
    return {"gp_pois_regr": 0.99, "eight_schools": 0.95}.get(name, 0.8)


class NumPyro:
    multivariate_normal = "MultivariateNormal"

    def __init__(self):
        import numpyro

        numpyro.set_host_device_count(CHAINS)
        numpyro.enable_x64()
        import jax.numpy
        import numpyro.infer

        self.jax, self.x, self.lib, self.dist = jax, jax.numpy, numpyro, numpyro.distributions
        self.keep, self.add, self.dot = numpyro.deterministic, numpyro.factor, jax.numpy.dot

    def draw(self, name, kind, *parameters):
        return self.lib.sample(name, getattr(self.dist, kind)(*parameters))

    def flat(self, name, positive=False, shape=()):
        support = self.dist.constraints.positive if positive else self.dist.constraints.real
        return self.lib.sample(name, self.dist.ImproperUniform(support, (), shape))

    def see(self, kind, data, *parameters):
        self.lib.sample("seen", getattr(self.dist, kind)(*parameters), obs=data)

    def scan(self, step, start, rows, shared):
        return self.jax.lax.scan(lambda last, row: (step(row, last, shared),) * 2, start, rows)[1]

    def fit(self, name, data):
        kernel = self.lib.infer.NUTS(
            lambda: define(name, self, data), dense_mass=True, target_accept_prob=acceptance(name)
        )
        run = self.lib.infer.MCMC(
            kernel, num_warmup=1000, num_samples=DRAWS, num_chains=CHAINS, progress_bar=False
        )
        run.run(self.jax.random.key(0))
        return {name: np.asarray(draws) for name, draws in run.get_samples(True).items()}


class PyMC:
    multivariate_normal = "MvNormal"

    def __init__(self):
        import nutpie
        import pymc
        import pytensor.tensor

        self.lib, self.nutpie, self.pytensor, self.x = pymc, nutpie, pytensor, pytensor.tensor
        self.keep, self.add, self.dot = pymc.Deterministic, pymc.Potential, pytensor.tensor.dot

    def draw(self, name, kind, *parameters):
        return getattr(self.lib, kind)(name, *parameters)

    def flat(self, name, positive=False, shape=()):
        return (self.lib.HalfFlat if positive else self.lib.Flat)(name, shape=shape)

    def see(self, kind, data, *parameters):
        getattr(self.lib, kind)("seen", *parameters, observed=data)

    def scan(self, step, start, rows, shared):
        return self.pytensor.scan(step, [rows], [start], [shared], return_updates=False)

    def fit(self, name, data):
        with self.lib.Model() as model:
            define(name, self, data)
        trace = self.nutpie.sample(
            self.nutpie.compile_pymc_model(model),
            draws=DRAWS,
            chains=CHAINS,
            seed=0,
            adaptation="low_rank",
            target_accept=acceptance(name),
            progress_bar=False,
        )
        return {name: draws.values for name, draws in trace.posterior.data_vars.items()}
