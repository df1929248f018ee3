"""Regression's default answers against long NumPyro runs under the same priors, and NIST's digits."""

import functools
import json
import warnings

import numpy as np
import pandas as pd

import priorly as pr
from benchmarks import _hard_cases
from benchmarks._tables import FAMILIES, REAL


def reference(fit, draws=6000):
    """Means and SDs by name, from a model written afresh on the fit's design matrices."""
    import jax
    import jax.numpy as jnp
    import numpyro
    from numpyro import distributions as laws
    from numpyro.infer import MCMC, NUTS

    numpyro.enable_x64()
    structure, priors, data = (
        fit.fitted_.structure,
        fit.priors_,
        fit.fitted_.rows_for("a reference"),
    )
    first, columns = structure.predictors[0].suffix, structure.fixed.columns
    intercept = priors["Intercept" + first]
    centres = np.array([intercept.at[name] for name in columns])
    sds = np.array([priors[name + first].sd for name in columns])
    scaled = (data.rows.columns - centres) * sds
    # Sampled along the design's own axes, so that collinear columns cost NUTS nothing.
    _, gains, axes = np.linalg.svd(
        scaled / intercept.sd * 2.5, full_matrices=len(scaled) < sds.size
    )
    widths = 1 / np.sqrt(1 + np.pad(gains, (0, sds.size - gains.size)) ** 2 / 4)

    def draw(name):
        prior = priors[name]
        law = getattr(laws, type(prior).__name__)(*prior.parameters.values())
        return numpyro.sample(name, law)

    def predictor(own, found):
        outcome = own.suffix
        standard = axes.T @ (
            widths * numpyro.sample("slopes" + outcome, laws.Normal(0, 1 / widths))
        )
        level = intercept.mean() + intercept.sd * numpyro.sample("level" + outcome, laws.Normal())
        found |= zip((name + outcome for name in columns), sds * standard, strict=True)
        found["Intercept" + outcome] = level - centres @ (sds * standard)
        eta = level + scaled @ standard
        for grouping, rows in zip(own.random_terms, data.rows.designs[0].terms, strict=True):
            size, label = len(grouping.columns), grouping.name + outcome
            spread, root = jnp.stack([draw(name) for name in grouping.sd_names]), jnp.eye(1)
            if size > 1:
                root = numpyro.sample(f"cor {label}", laws.LKJCholesky(size, 2.0))
            z = numpyro.sample(f"z {label}", laws.Normal().expand((len(grouping.levels), size)))
            eta += ((z @ root.T * spread)[rows.codes[:, 0]] * rows.values).sum(axis=1)
            found |= zip(grouping.sd_names, spread, strict=True)
            found |= zip(
                grouping.correlation_names, (root @ root.T)[np.tril_indices(size, -1)], strict=True
            )
        return eta

    def model():
        own = fit.fitted_.family.auxiliaries
        found = {name: draw(name) for name in own}
        etas = [predictor(each, found) for each in structure.predictors]
        eta, extras = etas[0], [found[name] for name in own]
        cuts = jnp.cumsum(jnp.array([0.0, *extras]))
        by_family = {
            "gaussian": lambda: laws.Normal(eta, *extras),
            "student-t": lambda: laws.StudentT(extras[0], eta, extras[1]),
            "bernoulli": lambda: laws.Bernoulli(logits=eta),
            "poisson": lambda: laws.Poisson(jnp.exp(eta)),
            "negative-binomial": lambda: laws.NegativeBinomial2(jnp.exp(eta), *extras),
            "gamma": lambda: laws.Gamma(extras[0], extras[0] * jnp.exp(-eta)),
            "beta": lambda: laws.BetaProportion(jax.nn.sigmoid(eta), *extras),
            "ordinal": lambda: laws.OrderedLogistic(eta, cuts),
            "categorical": lambda: laws.Categorical(logits=jnp.stack([0 * eta, *etas], axis=1)),
        }
        response = data.response.astype(int) if structure.classes else data.response
        numpyro.sample("response", by_family[fit.family_](), obs=response)
        thresholds = [name for name in fit.summary().index if name.startswith("threshold[")]
        found |= {name: cuts[at] - found["Intercept"] for at, name in enumerate(thresholds)}
        numpyro.deterministic("found", jnp.stack([found[name] for name in fit.summary().index]))

    sampler = MCMC(
        NUTS(model, target_accept_prob=0.95), num_warmup=600, num_samples=draws, progress_bar=False
    )
    sampler.run(jax.random.key(0))
    found = np.asarray(sampler.get_samples()["found"])
    ess = numpyro.diagnostics.effective_sample_size(found[None]).min()
    return found.mean(axis=0), found.std(axis=0), ess


def against_numpyro(name, formula, family, table):
    fit = pr.Regression(formula, family, random_state=0).fit(table)
    summary, (means, sds, ess) = (
        fit.summary(),
        reference(fit, 4000 if len(table) > 1500 else 16_000),
    )
    off, wider = (abs(summary["mean"] - means) / sds).max(), abs(summary["sd"] / sds - 1).max()
    return (
        f"| {name}, {family} | {fit.diagnostics().method} | {off:.2f} | {wider:.0%} | {ess:,.0f} |"
    )


def real(name, options):
    workload = (REAL | FAMILIES)[name]
    yield against_numpyro(name, workload.formula, workload.family, workload.table())


def hard(case, seed, options):
    yield against_numpyro(case.__name__.replace("_", " "), *_hard_cases.simulate(case, seed))


def pass_rate(options):
    for case in _hard_cases.CASES:
        with warnings.catch_warnings(action="ignore", category=pr.CheckWarning):
            problems = (_hard_cases.simulate(case, seed) for seed in range(100, 124))
            fits = [pr.Regression(*p[:2], random_state=0).fit(p[2]) for p in problems]
        yield f"{case.__name__}: {sum(fit.diagnostics().ok for fit in fits)} of {len(fits)} pass"


def nist(options):
    """The fewest correct digits among a set's estimates, and among their standard errors."""
    folder = options.data / "nist"
    for name, certified in json.loads((folder / "certified.json").read_text()).items():
        table = pd.read_csv(folder / f"{name}.csv", float_precision="round_trip")
        expected = pd.DataFrame(
            {k: certified[k] for k in ("estimate", "sd")}, certified["parameters"]
        )
        right = "." if name == "Longley" else f"poly(x, {expected.index[-1][1:]}, raw=True)"
        formula = f"y ~ {right}" + ("" if "B0" in expected.index else " - 1")
        summary = pr.Regression(formula, "gaussian", inference="mle").fit(table).summary()[:-1]
        found, wanted = (
            summary[["mean", "sd"]].to_numpy(),
            expected[["estimate", "sd"]].to_numpy(float),
        )
        errors = abs(found - wanted) / np.where(wanted == 0, 1, abs(wanted))
        digits = -np.log10(np.maximum(errors.max(axis=0), 1e-15))
        yield f"| {name} | {digits[0]:.1f} | {digits[1]:.1f} |"


WORKLOADS = {name: functools.partial(real, name) for name in REAL | FAMILIES}
WORKLOADS |= {c.__name__: functools.partial(hard, c, at) for at, c in enumerate(_hard_cases.CASES)}
WORKLOADS |= {"pass-rate": pass_rate, "nist": nist}
