"""Scalar distributions against SciPy, exact arithmetic and differences."""

import decimal
import math
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import priorly as pr
from priorly import distributions as dist
from priorly.distributions import densities, saddle_point

PAIRS = [
    (dist.Normal(3, 2), stats.norm(3, 2)),
    (dist.HalfNormal(2), stats.halfnorm(0, 2)),
    (dist.StudentT(4.5, 1, 2), stats.t(4.5, 1, 2)),
    (dist.Cauchy(1, 2), stats.cauchy(1, 2)),
    (dist.HalfCauchy(2), stats.halfcauchy(0, 2)),
    (dist.Laplace(1, 2), stats.laplace(1, 2)),
    (dist.LogNormal(1, 0.5), stats.lognorm(0.5, scale=math.e)),
    (dist.Exponential(2), stats.expon(0, 0.5)),
    (dist.Gamma(0.3, 2), stats.gamma(0.3, scale=0.5)),
    (dist.Gamma(2000, 2), stats.gamma(2000, scale=0.5)),
    (dist.InverseGamma(5, 2), stats.invgamma(5, scale=2)),
    (dist.Lomax(5, 2), stats.lomax(5, scale=2)),
    (dist.Beta(0.4, 3), stats.beta(0.4, 3)),
    (dist.Beta(30, 1200), stats.beta(30, 1200)),
    (dist.Uniform(1, 4), stats.uniform(1, 3)),
    (dist.Bernoulli(0.3), stats.bernoulli(0.3)),
    (dist.Bernoulli(logit=0.4), stats.bernoulli(1 / (1 + math.exp(-0.4)))),
    (dist.Binomial(40, 0.3), stats.binom(40, 0.3)),
    (dist.Binomial(40, logit=-1), stats.binom(40, 1 / (1 + math.e))),
    (dist.Poisson(7.5), stats.poisson(7.5)),
    (dist.NegativeBinomial(6, 2.5), stats.nbinom(2.5, 2.5 / 8.5)),
    (dist.BetaBinomial(30, 2, 3.5), stats.betabinom(30, 2, 3.5)),
    (dist.Categorical([0.2, 0.5, 0.3]), stats.rv_discrete(values=([0, 1, 2], [0.2, 0.5, 0.3]))()),
]
LEVELS = np.array([1e-12, 1e-5, 0.11, 0.45, 0.93, 1 - 1e-6])
each_pair = pytest.mark.parametrize(("ours", "theirs"), PAIRS, ids=[repr(p[0]) for p in PAIRS])


@each_pair
def test_agrees_with_scipy(ours, theirs):
    x = theirs.ppf(LEVELS)
    far = np.r_[x, -3.0, 0.0, 0.5, 1.0, 25.0, 1e6]
    expected = theirs.logpmf(far) if ours.discrete else theirs.logpdf(far)
    usable = np.isfinite(expected) | (far < 1e6) | (not isinstance(ours, dist.Laplace))
    np.testing.assert_allclose(ours.log_prob(far)[usable], expected[usable], 1e-10, 1e-11)
    np.testing.assert_allclose(ours.cdf(x), theirs.cdf(x), 1e-7)
    np.testing.assert_allclose(ours.quantile(LEVELS[1:]), x[1:], 1e-7)
    found = [ours.mean(), ours.var(), ours.entropy()]
    np.testing.assert_allclose(found, [theirs.mean(), theirs.var(), theirs.entropy()], 1e-7)
    assert ours.log_prob(ours.mode()) >= ours.log_prob(x).max()
    assert np.isnan(ours.log_prob(math.nan))
    assert ours.log_prob(math.inf) == -math.inf
    assert type(ours)(**ours.parameters) == ours


@each_pair
def test_draws_follow_the_cdf(ours, theirs):
    draws, x = ours.sample(20_000, 0), theirs.ppf([0.11, 0.45, 0.93])
    np.testing.assert_allclose((draws[:, None] <= x).mean(axis=0), theirs.cdf(x), atol=0.015)


def log_gamma(x):
    """To 30 digits, by Stirling's series from beyond 1e4."""
    x = Decimal(x)
    steps = max(0, 10_000 - int(x))
    rising = math.prod((x + k for k in range(steps)), start=Decimal(1))
    z = x + steps
    constant = Decimal("0.9189385332046727417803297364056176")
    series = 1 / (12 * z) - 1 / (360 * z**3) + 1 / (1260 * z**5)
    return (z - Decimal("0.5")) * z.ln() - z + constant + series - rising.ln()


@pytest.mark.parametrize("n", [1e6, 1e10, 1e14])
def test_large_counts_and_shapes_keep_their_digits(n):
    with decimal.localcontext(prec=60):
        big, k, quarter = Decimal(n), Decimal(n + round(2 * n**0.5)), Decimal("0.25")
        hits = Decimal(n / 4 + round(n**0.5))
        shares = hits * quarter.ln() + (big - hits) * (1 - quarter).ln()
        ways = log_gamma(big + 1) - log_gamma(hits + 1) - log_gamma(big - hits + 1)
        beta = log_gamma(big) - log_gamma(hits) - log_gamma(big - hits) + shares
        student = log_gamma((big + 1) / 2) - log_gamma(big / 2) - (big * Decimal(math.pi)).ln() / 2
        negative = log_gamma(big + 3) - log_gamma(big) - log_gamma(4)
        negative += big * (big / (big + 2)).ln() + 3 * (2 / (big + 2)).ln()
        gamma = (big - 1) * k.ln() - k - log_gamma(big)
        cases = [
            (dist.Poisson(n), k, k * big.ln() - big - log_gamma(k + 1)),
            (dist.Gamma(n), k, gamma),
            (dist.InverseGamma(n, float(k)), 1, gamma + k.ln()),
            (dist.Binomial(n, 0.25), hits, ways + shares),
            (dist.Beta(float(hits), float(big - hits)), 0.25, beta - (quarter - quarter**2).ln()),
            (dist.StudentT(n), 2, student - (big + 1) / 2 * (1 + 4 / big).ln()),
            (dist.NegativeBinomial(2, n), 3, negative),
            (dist.BetaBinomial(n, 1, 1), hits, -(big + 1).ln()),
        ]
    for law, x, expected in cases:
        assert law.log_prob(float(x)) == pytest.approx(float(expected), abs=1e-8), law
    for law in (dist.Gamma(n), dist.Beta(n, 2 * n), dist.StudentT(n)):
        assert law.entropy() == pytest.approx(stats.norm(0, law.std()).entropy(), abs=1e-5)
    assert dist.Binomial(n, 1 / n).cdf(0) == pytest.approx(math.exp(n * math.log1p(-1 / n)), 1e-9)


def test_extreme_values_do_not_overflow():
    assert dist.Cauchy().log_prob(1e200) == pytest.approx(-400 * math.log(10) - math.log(math.pi))
    assert dist.Gamma(0.01).log_prob(1e-310) == pytest.approx(stats.gamma(0.01).logpdf(1e-310))
    assert dist.Binomial(5, logit=-800).log_prob(2) == pytest.approx(math.log(10) - 1600)
    assert dist.Poisson(0).log_prob([0, 1]).tolist() == [0, -math.inf]
    assert dist.Binomial(3, 1).log_prob([2, 3]).tolist() == [-math.inf, 0]
    assert dist.NegativeBinomial(0, 2).log_prob([0, 1]).tolist() == [0, -math.inf]


def test_each_densitys_derivatives_match_differences():
    laws = list({law.density: law for law, _ in PAIRS if hasattr(law, "density")}.values())
    for law in laws:
        point = np.array([law.quantile(0.6), *law.density_arguments], float)
        density = law.density
        terms = _interpreted(density)(*point)
        for at, name in enumerate(["x", *law.parameters]):
            if (name == "x" and law.discrete) or name == "trials":
                continue
            step = 1e-6 * abs(point[at]) * np.eye(4)[at]
            ends = [_log_prob(law, point + sign * step) for sign in (1, -1)]
            slope = (ends[0] - ends[1]) / (2 * step[at])
            assert terms[at + 1] == pytest.approx(slope, rel=1e-5, abs=1e-7), (law, name)
    assert len(laws) == 20


def _log_prob(law, point):
    return type(law)(**dict(zip(law.parameters, point[1:], strict=False))).log_prob(point[0])


def _interpreted(density):
    """The density's own Python code, with NumPy's functions for the kernels' vector maths."""
    from scipy import special

    plain = {"log": np.log, "log1p": np.log1p, "exp": np.exp, "digamma": special.digamma}
    plain |= {"log_gamma": special.gammaln, "logistic": special.expit}
    plain["softplus"] = lambda x: np.logaddexp(0, x)

    def run(*point):
        with pytest.MonkeyPatch.context() as patch, np.errstate(all="ignore"):
            for module in (densities, saddle_point):
                for name in plain.keys() & vars(module).keys():
                    patch.setattr(module, name, plain[name])
            return density(*point)

    return run


@given(st.integers(0, 60), st.floats(0.05, 500), st.floats(0.05, 500))
def test_beta_binomial_sums_to_one_and_inverts(trials, a, b):
    law, counts = dist.BetaBinomial(trials, a, b), np.arange(trials + 1)
    masses = np.exp(law.log_prob(counts))
    assert masses.sum() == pytest.approx(1, abs=1e-11)
    assert masses[int(law.mode())] == pytest.approx(masses.max())
    np.testing.assert_allclose(law.cdf(counts), masses.cumsum(), 1e-10)


def test_parameters_broadcast():
    law = dist.BetaBinomial([[4], [9]], [1, 2, 3], 2)
    theirs = stats.betabinom([[4], [9]], [1, 2, 3], 2)
    np.testing.assert_allclose(law.cdf(3), theirs.cdf(3))
    np.testing.assert_array_equal(law.quantile(0.63), theirs.ppf(0.63))
    assert law.sample(5, 0).shape == (5, 2, 3)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: dist.Beta(1, -2), "b of Beta.*-2"),
        (lambda: dist.Categorical([0.5, 0.6]), "sum to 1, not 1.1"),
        (lambda: dist.Binomial(2.5, 0.5), "2.5"),
        (lambda: dist.Normal().log_prob("a"), "'a'"),
        (lambda: dist.MultivariateNormal([0, 0], [[1, 2], [2, 1]]), "eigenvalue -1"),
        (lambda: dist.MultivariateNormal([0, 0], np.eye(3)), "matching sizes"),
        (lambda: dist.Wishart(1, np.eye(3)), "above 2, not 1"),
    ],
)
def test_impossible_parameters_are_named(make, message):
    with pytest.raises(pr.PriorlyError, match=message):
        make()
