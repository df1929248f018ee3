"""Each traced operation against NumPy or SciPy for its value, and differences for its gradient."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from priorly import distributions as dist
from priorly.language.replay import Replay
from priorly.language.tracer import Trace

TALL = np.random.default_rng(0).normal(size=(2100, 6))
GROUPS = np.arange(2100) * 7 % 6
SIGNS = (TALL[:, 0] > 0) * 1.0
seeds = st.integers(0, 2**32 - 1)
quickly = settings(max_examples=3, deadline=None, derandomize=True)


def definite(x):
    return x.reshape(3, 2) @ x.reshape(3, 2).T + np.eye(3)


def scanned(m, x):
    def step(state, row, shift):
        level, slope = state
        return np.tanh(level * x[0] + slope.sum()) + row[1], slope[::-1] * x[1:3] + shift

    levels, slopes = m.scan(step, (x[3], np.ones(2)), TALL[:5], x[:5])
    return levels[:, None] * slopes


UNARY = "exp expm1 log log1p log2 log10 exp2 sqrt square reciprocal negative sin cos tan sinh cosh"
UNARY += " tanh arcsin arccos arctan arctanh"
SPECIAL = "expit logit log_expit gammaln ndtr log_ndtr erf"
BINARY = "add subtract multiply divide power maximum minimum logaddexp hypot less greater_equal"
# Each takes six numbers between 0 and 1.
OPERATIONS = {
    **{name: getattr(np, name) for name in UNARY.split()},
    **{name: getattr(special, name) for name in SPECIAL.split()},
    **{n: lambda x, n=n: getattr(np, n)(x[:2, None], x[2:]) for n in BINARY.split()},
    **{
        f.__name__: lambda x, f=f: f(x.reshape(2, 3), axis=0, keepdims=True) + f(x[1:])
        for f in [np.sum, np.mean, np.prod, np.max, np.min, np.var, np.std]
    },
    "signs": lambda x: abs(x - 0.5) * np.sign(x - 0.3) + (x - 2) ** 5 + 2**x,
    "far tail": lambda x: special.log_ndtr(-100 * x) / 100,
    "where": lambda x: np.where((x > 0.5) & ~(x > 0.9), np.sqrt(x - 0.5), x[0]),
    "clip": lambda x: np.clip(x, 0.3, 0.7),
    "index": lambda x: x[[0, 0, 5]] * x[np.arange(6) % 2 == 0] + x[::-2] + x[-1],
    "cumulative": lambda x: x.reshape(2, 3).cumsum(0) * np.cumprod(x).reshape(2, 3),
    "diff": lambda x: np.diff(np.cumsum(x**2), 2),
    "stack": lambda x: np.stack([x[:2], np.ones(2), np.concatenate([x[5:], x[:1]])], axis=1),
    "logsumexp": lambda x: np.logaddexp.reduce(x.reshape(3, 2)),
    "triangles": lambda x: np.diag(x[:3]) + np.tril(np.outer(x[:3], x[3:])) + np.trace(definite(x)),
    "products": lambda x: x[:2] @ x.reshape(2, 3) @ TALL[:3] + x @ x + TALL[:6] @ x,
    "tall product": lambda x: TALL[:30] @ x,
    "stacked product": lambda x: x.reshape(3, 2, 1) @ x.reshape(3, 1, 2),
    "cholesky": lambda x: np.linalg.cholesky(np.stack([definite(x), definite(x**2)])),
    "solve": lambda x: np.linalg.solve(definite(x)[::-1] * [1, 2, 3], x[:3]),
    "det": lambda x: np.linalg.det(definite(x)[::-1]) + np.linalg.slogdet(definite(x))[1],
    "norm": np.linalg.norm,
}
Y, K = np.array([0.1, 0.5, 0.9]), np.array([0.0, 1.0, 4.0])


def censored(law, low, high):
    return np.array([law.logcdf(low), law.logpdf(Y[1]), law.logsf(high)])


DENSITIES = {
    "normal": lambda x: dist.Normal(x[0], x[1:4]).log_prob(x[3:]),
    "student": lambda x: dist.StudentT(x[0], x[1], x[2]).log_prob(x[3:]),
    "beta": lambda x: dist.Beta(x[0], x[1]).log_prob(x[3:]),
    "bernoulli": lambda x: dist.Bernoulli(logit=x[:3]).log_prob([0, 1, 1]),
    "poisson": lambda x: dist.Poisson(x[:3]).log_prob(K),
    "categorical": lambda x: dist.Categorical(x / x.sum()).log_prob(K),
    "multinomial": lambda x: dist.Multinomial(5, x[:3] / x[:3].sum()).log_prob(K),
    "compound": lambda x: dist.DirichletMultinomial(5, x[:3]).log_prob(K),
    "dirichlet": lambda x: dist.Dirichlet(x[:3]).log_prob(Y / 1.5),
    "vector": lambda x: dist.MultivariateNormal(x[:3], definite(x)).log_prob([Y, K]),
    "heavy vector": lambda x: dist.MultivariateStudentT(x[0], Y, definite(x)).log_prob(K),
    "mixture": lambda x: dist.Mixture(
        [dist.Normal(x[0], x[1]), dist.Normal(1, 2)], [x[2], 1 - x[2]]
    ).log_prob(Y),
    "inflated": lambda x: dist.Mixture(
        [dist.PointMass(0), dist.Poisson(x[0])], [x[2], 1 - x[2]]
    ).log_prob(K),
    "truncated": lambda x: dist.Truncated(dist.Normal(x[:3], x[3]), 0, 1).log_prob(Y),
    "no zeros": lambda x: dist.Truncated(dist.Poisson(x[:3]), low=1).log_prob(K + 1),
    "censored": lambda x: dist.Censored(dist.Normal(x[0], x[1] + 0.2), 0.1, 0.9).log_prob(Y),
    "censored waits": lambda x: dist.Censored(dist.Exponential(x[0]), 0.1, 0.9).log_prob(Y),
}
# Long enough to be summed in blocks, with a short block at the end.
TERMS = {
    "logistic": lambda x: dist.Bernoulli(logit=TALL @ x + x[GROUPS] + x[0]).log_prob(SIGNS),
    "curve": lambda x: dist.Normal(np.exp(x[1] * TALL[:, 1]), x[0]).log_prob(TALL[:, 0]),
    "one row over": lambda x: dist.Normal(x[1], x[0]).log_prob(TALL[:1025, 0]),
    "matrix": lambda x: np.tanh(TALL * x) * (TALL * x).sum(1, keepdims=True),
}


def check(function, seed, weigh=True):
    """`function(m, x)` traced, against the same on plain numbers."""
    rng = np.random.default_rng(seed)
    at, plain = rng.uniform(0.05, 0.95, 6), Replay({}, rng, False)
    with np.errstate(invalid="ignore"):
        weights = rng.normal(size=np.shape(function(plain, at)))

    def total(m, x):
        return function(m, x) * weights if weigh else function(m, x)

    target = Trace(lambda m: m.factor("f", total(m, m.sample("x", dist.Flat(), 6))), {}).target()
    values, gradients = target.gradients(np.array([at + 0.01, at]))
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(values[1], np.sum(total(plain, at)), 1e-9, 1e-10)
        rises = [np.sum(total(plain, at + h) - total(plain, at - h)) for h in 1e-6 * np.eye(6)]
    np.testing.assert_allclose(gradients[1], np.array(rises) / 2e-6, 1e-5, 1e-6)
    assert target.values(at[None])[0] == pytest.approx(values[1], rel=1e-12)


@pytest.mark.parametrize("name", OPERATIONS)
@quickly
@given(seeds)
def test_operations(name, seed):
    check(lambda m, x: OPERATIONS[name](x), seed)


@pytest.mark.parametrize("name", DENSITIES)
@quickly
@given(seeds)
def test_densities(name, seed):
    check(lambda m, x: DENSITIES[name](x), seed)


@pytest.mark.parametrize("name", TERMS)
@quickly
@given(seeds)
def test_terms_in_blocks(name, seed):
    check(lambda m, x: TERMS[name](x), seed, weigh=False)


@quickly
@given(seeds)
def test_scan(seed):
    check(scanned, seed)


@pytest.mark.parametrize(("low", "high"), [(-1, 0.5), (9, 12), (-np.inf, -9)])
def test_truncated_matches_scipy_far_into_the_tails(low, high):
    ours, theirs = dist.Truncated(dist.Normal(), low, high), stats.truncnorm(low, high)
    x = theirs.ppf(Y)
    found = [*ours.quantile(Y), *ours.cdf(x), *ours.log_prob(x), ours.mean(), ours.var()]
    np.testing.assert_allclose(found, [*x, *Y, *theirs.logpdf(x), *theirs.stats()], 1e-6)


def test_censored_piles_its_tails_on_its_limits():
    ours = dist.Censored(dist.Normal(0.4, 2), 0.1, 0.9)
    np.testing.assert_allclose(ours.log_prob(Y), censored(stats.norm(0.4, 2), 0.1, 0.9))
    assert (ours.sample(20_000, 0) == 0.9).mean() == pytest.approx(1 - ours.cdf(0.8999), abs=0.01)
