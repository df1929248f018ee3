"""Distributions of vectors and matrices, mixtures, and the statistics that update them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from priorly import distributions as dist
from priorly.distributions.statistics import Statistics

COV = np.array([[2.0, 0.6, 0.2], [0.6, 1.0, -0.3], [0.2, -0.3, 1.5]])
MEAN, P = np.array([1.0, -2.0, 0.5]), np.array([0.2, 0.5, 0.3])


def joint_with_variance(x):
    return stats.invgamma.logpdf(x[1], 9, scale=3) + stats.norm.logpdf(x[0], 1, (x[1] / 2) ** 0.5)


def joint_with_cov(x):
    given = stats.multivariate_normal.logpdf(x[0], MEAN, x[1:] / 2)
    return stats.invwishart.logpdf(x[1:], 20, COV) + given


LAWS = [
    (dist.MultivariateNormal(MEAN, COV), stats.multivariate_normal(MEAN, COV).logpdf),
    (dist.MultivariateStudentT(9, MEAN, COV), stats.multivariate_t(MEAN, COV, 9).logpdf),
    (dist.Dirichlet([2, 3, 4.5]), stats.dirichlet([2, 3, 4.5]).logpdf),
    (dist.Multinomial(12, P), stats.multinomial(12, P).logpmf),
    (dist.DirichletMultinomial(12, 5 * P), stats.dirichlet_multinomial(5 * P, 12).logpmf),
    (dist.Wishart(7, COV), stats.wishart(7, COV).logpdf),
    (dist.InverseWishart(20, COV), stats.invwishart(20, COV).logpdf),
    (dist.NormalInverseGamma(1, 2, 9, 3), joint_with_variance),
    (dist.NormalInverseWishart(MEAN, 2, 20, COV), joint_with_cov),
    # The volume of the 3 x 3 correlation matrices, weighted by their determinant, is 3π²/16.
    (dist.LKJ(2, size=3), lambda r: np.log(np.linalg.det(r) * 16 / (3 * np.pi**2))),
]


@pytest.mark.parametrize(("law", "reference"), LAWS, ids=[type(law).__name__ for law, _ in LAWS])
def test_density_moments_and_entropy_agree_with_draws(law, reference):
    draws = law.sample(30_000, 0)
    scores = law.log_prob(draws)
    np.testing.assert_allclose(scores[:5], [reference(x) for x in draws[:5]], 1e-9)
    assert (np.abs(draws.mean(axis=0) - law.mean()) <= 0.03 * law.std() + 1e-12).all()
    np.testing.assert_allclose(draws.std(axis=0), law.std(), 0.04, 1e-12)
    assert law.sample(random_state=0).shape == law.event_shape
    assert type(law)(**law.parameters) == law
    if not isinstance(law, dist.DirichletMultinomial):
        assert law.entropy() == pytest.approx(-scores.mean(), abs=0.06)
        assert law.log_prob(law.mode()) >= scores.max() - 1e-12
    if not isinstance(law, dist.MultivariateNormal | dist.MultivariateStudentT):
        assert law.log_prob(-draws[0]) == -np.inf


@pytest.mark.parametrize("law", [law for law, _ in LAWS[:2]], ids=["normal", "student"])
def test_joint_is_marginal_times_conditional(law):
    x = np.array([0.3, 4.0, -1.0])
    parts = law.marginal([2, 0]).log_prob(x[[2, 0]])
    parts += law.conditional([2, 0], x[[2, 0]]).log_prob(x[[1]])
    assert parts == pytest.approx(law.log_prob(x))
    assert law.marginal(1).cdf(0.0) == pytest.approx(law.cdf(np.zeros(3))[1])


def test_mixture_matches_quadrature():
    law = dist.Mixture([dist.Normal(-2, 0.5), dist.Gamma(3, 1)], [0.3, 0.7])

    def density(x):
        return 0.3 * stats.norm.pdf(x, -2, 0.5) + 0.7 * stats.gamma.pdf(x, 3)

    def integral(function, high=60):
        return integrate.quad(lambda x: function(x) * density(x), -8, high, points=[-2, 0])[0]

    assert law.var() == pytest.approx(integral(lambda x: (x - law.mean()) ** 2))
    assert law.entropy() == pytest.approx(integral(lambda x: -np.log(density(x))), 1e-5)
    assert integral(lambda x: 1, law.quantile(0.6)) == pytest.approx(0.6)
    assert law.cdf(law.quantile(0.1)) == pytest.approx(0.1)
    assert law.mode() == pytest.approx(-2, abs=1e-4)
    assert law.sample(20_000, 0).std() == pytest.approx(law.std(), 0.03)
    assert type(law)(**law.parameters) == law


def test_a_point_mass_in_a_mixture_keeps_its_mass():
    law = dist.Mixture([dist.PointMass(0.5), dist.Beta(1, 1)], [0.8, 0.2])
    np.testing.assert_allclose(law.quantile([0.05, 0.11, 0.89, 0.95]), [0.25, 0.5, 0.5, 0.75])
    assert law.mode() == 0.5
    assert np.exp(law.log_prob([0.5, 0.1])) == pytest.approx([0.8, 0.2])


def test_mode_of_a_mixture_of_vectors():
    parts = [dist.Dirichlet([30, 3, 3]), dist.Dirichlet([3, 3, 30]), dist.PointMass(P)]
    law = dist.Mixture(parts, [[0.2, 0.8, 0.0], [0.5, 0.4, 0.1]])
    np.testing.assert_allclose(law.mode(), [parts[1].mode(), P])


def test_draws_as_a_distribution():
    law = dist.Empirical([3, 1, 3, 2])
    assert (law.mode(), law.quantile(0.5), law.cdf(2.5)) == (3, 2, 0.5)
    assert law.entropy() == pytest.approx(stats.entropy([1, 1, 2]))


@given(st.integers(1, 39), st.sampled_from([0.0, 1e8]))
def test_statistics_merge_by_group_and_keep_their_digits(cut, offset):
    rng = np.random.default_rng(cut)
    x, weights, groups = rng.normal(size=(40, 2)), rng.random(40), np.arange(40) % 3
    parts = [
        Statistics.of(x[rows] + offset, weights[rows], groups[rows], 3, "full")
        for rows in (slice(cut), slice(cut, None))
    ]
    shared = Statistics.of(x + offset, weights[:, None] * np.eye(3)[groups], scatter="full")
    own = groups == 1
    expected = np.cov(x[own].T, aweights=weights[own], ddof=0) * weights[own].sum()
    for found in (parts[0] + parts[1], shared):
        np.testing.assert_allclose(found[1].scatter, expected, atol=1e-6)
