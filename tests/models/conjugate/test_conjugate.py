import copy
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

import priorly as pr
from priorly import distributions as dist

RNG = np.random.default_rng(3)
P = [0.2, 0.5, 0.3]
REAL = RNG.normal(5, 2, 12)
PAIRS = {
    "bernoulli": (dist.Bernoulli, dist.Beta(2, 3), None, RNG.integers(2, size=12)),
    "binomial": (dist.Binomial, dist.Beta(2, 3), {"trials": 9}, RNG.binomial(9, 0.3, 12)),
    "poisson": (dist.Poisson, dist.Gamma(2, 0.5), None, RNG.poisson(4, 12)),
    "exponential": (dist.Exponential, dist.Gamma(2, 0.5), None, RNG.exponential(2, 12)),
    "mean": (dist.Normal, dist.Normal(1, 3), {"sd": 2}, REAL),
    "variance": (dist.Normal, dist.InverseGamma(3, 2), {"mean": 4}, REAL),
    "normal": (dist.Normal, dist.NormalInverseGamma(0, 1, 2, 3), None, REAL),
    "categorical": (dist.Categorical, dist.Dirichlet([1, 2, 3]), None, RNG.integers(3, size=12)),
    "multinomial": (dist.Multinomial, dist.Dirichlet([1, 2, 3]), None, RNG.multinomial(7, P, 12)),
    "vectors": (
        dist.MultivariateNormal,
        dist.NormalInverseWishart([0, 1], 2, 4, np.eye(2)),
        None,
        RNG.normal(size=(12, 2)),
    ),
    "mixed": (
        dist.Poisson,
        dist.Mixture([dist.PointMass(4), dist.Gamma(2, 1), dist.Gamma(9, 1)]),
        None,
        RNG.poisson(4, 12),
    ),
}
LIKELIHOODS = {
    "bernoulli": lambda x, p: stats.bernoulli.logpmf(x, p),
    "binomial": lambda x, p: stats.binom.logpmf(x, 9, p),
    "poisson": lambda x, rate: stats.poisson.logpmf(x, rate),
    "exponential": lambda x, rate: stats.expon.logpdf(x, scale=1 / rate),
    "mean": lambda x, mean: stats.norm.logpdf(x, mean, 2),
    "variance": lambda x, variance: stats.norm.logpdf(x, 4, variance**0.5),
}


def make(name, **options):
    likelihood, prior, known, x = PAIRS[name]
    return pr.Conjugate(likelihood, options.pop("prior", prior), known, **options), x


def score(model, row):
    return model.predictive(
        **{"trials": 7} if model.likelihood is dist.Multinomial else {}
    ).log_prob(row)


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_posterior_is_prior_times_likelihood(name):
    model, x = make(name)
    grid = np.linspace(*model.fit(x).posterior_.interval(1 - 1e-11), 20_001)
    likelihood = LIKELIHOODS[name](x[:, None], grid).sum(axis=0)
    joint = np.exp(likelihood + model.prior.log_prob(grid))
    evidence = integrate.simpson(joint, x=grid)
    assert model.evidence().log_value == pytest.approx(math.log(evidence), abs=1e-6)
    np.testing.assert_allclose(np.exp(model.posterior_.log_prob(grid)), joint / evidence, 1e-5)
    step = grid[1] - grid[0]
    assert model.mle_ == pytest.approx(grid[likelihood.argmax()], abs=step)
    assert model.map_ == pytest.approx(grid[joint.argmax()], abs=step)


@pytest.mark.parametrize("name", PAIRS)
def test_stream_evidence_and_leave_one_out_agree_with_refits(name):
    (whole, x), (stream, _) = make(name), make(name)
    total = stream.partial_fit(x[:1]).evidence().log_value
    for row in x[1:]:
        total += score(stream, row)
        stream.partial_fit(row)
    assert whole.fit(x).evidence().log_value == pytest.approx(total)
    pd.testing.assert_frame_equal(whole.summary(), stream.summary(), rtol=1e-10)
    assert pr.compare({"whole": whole, "stream": stream}).probabilities.whole == pytest.approx(0.5)
    refit = make(name)[0].fit(np.delete(x, 4, axis=0))
    assert whole.loo().pointwise[4] == pytest.approx(score(refit, x[4]))
    assert whole.plot().axes[0].has_data()


@pytest.mark.parametrize("name", PAIRS)
def test_groups_equal_separate_fits_and_weights_equal_repeats(name):
    (model, x), groups, weights = make(name), np.array(list("bab" * 4)), np.arange(12) % 4
    model.fit(x, groups, sample_weight=weights)
    apart = [make(name)[0].fit(np.repeat(x, weights * (groups == g), axis=0)) for g in "ab"]
    assert model.evidence().log_value == pytest.approx(sum(m.evidence().log_value for m in apart))
    np.testing.assert_allclose(model.posterior_.mean()[1], apart[1].posterior_.mean())
    np.testing.assert_allclose(model.summary()["q95"].iloc[-1], apart[1].summary()["q95"].iloc[-1])
    assert model.loo().log_score == pytest.approx(sum(m.loo().log_score for m in apart))
    default = make(name, prior=None)[0].fit(x, groups)
    assert default.evidence(widen=4).log_value <= default.evidence().log_value < 0


def test_known_evidences():
    prior = dist.NormalInverseGamma(0, 1, 1, 1)
    found = pr.Conjugate(dist.Normal, prior).fit([-1, 0, 1, 2]).evidence().log_value
    assert found == pytest.approx(-7.630127, abs=1e-6)
    prior = dist.NormalInverseWishart([0], 1, 2, [[2]])
    found = pr.Conjugate(dist.MultivariateNormal, prior).fit([[-1], [0], [1], [2]])
    assert found.evidence().log_value == pytest.approx(-7.630127, abs=1e-6)
    coin = dist.Mixture([dist.PointMass(0.5), dist.Beta(1, 1)], [0.8, 0.2])
    fit = pr.Conjugate(dist.Bernoulli, coin).fit([1] * 2 + [0] * 8)
    assert (fit.posterior_.weights[0], fit.predictive().mean()) == pytest.approx(
        (0.6591, 0.4148), abs=5e-5
    )


@given(st.lists(st.floats(-1e3, 1e3), min_size=3, max_size=20), st.sampled_from([1.0, 0.9]))
def test_any_split_equals_one_fit(values, forgetting):
    whole = pr.Conjugate(dist.Normal, dist.NormalInverseGamma(0, 1, 2, 1), forgetting=forgetting)
    parts = (
        copy.deepcopy(whole).partial_fit(values[0]).partial_fit(values[1]).partial_fit(values[2:])
    )
    np.testing.assert_allclose(parts.map_, whole.fit(values).map_, 1e-9, 1e-9)
    assert whole.statistics_.count == pytest.approx(sum(forgetting**k for k in range(len(values))))


def test_large_batches_keep_their_digits(rng):
    x = rng.normal(size=1_200_000)
    assert pr.Conjugate(dist.Normal).fit(x + 1e9).mle_[1] == pytest.approx(x.var(), 1e-6)
    counts = np.r_[rng.poisson(3, 3000), rng.poisson(5000, 2000)]
    fit = pr.Conjugate(dist.Poisson, dist.PointMass(2000)).fit(counts)
    assert fit.evidence().log_value == pytest.approx(
        stats.poisson.logpmf(counts, 2000).sum(), 1e-12
    )


def test_labels_new_groups_and_missing_values():
    model = pr.Conjugate(dist.Categorical).fit(["y", "x", None, "y"], ["b", "b", "b", "c"])
    model.partial_fit(["x", "x"], ["a", "c"])
    assert (model.groups_.tolist(), model.n_rows_, model.n_missing_) == (["b", "c", "a"], 5, 1)
    np.testing.assert_allclose(model.predictive(["a", "new"]).p, [[2 / 3, 1 / 3], [0.5, 0.5]])
    assert model.summary().loc["p[a,x]", "mle"] == 1
    assert model.to_arviz().posterior["p"].shape == (4, 1000, 3, 2)
    with pytest.raises(pr.PriorlyError, match="'z' is not among"):
        model.partial_fit(["z"], ["a"])


def test_quick_and_general_paths_agree_and_skip_a_missing_row():
    for name in ("binomial", "categorical", "poisson"):
        (general, x), (stream, _) = make(name), make(name)
        general.fit(x, sample_weight=np.ones(12))
        for row in [*x.tolist(), math.nan]:
            stream.partial_fit(row)
        assert (stream.fingerprint_, stream.n_missing_) == (general.fingerprint_, 1)
        assert stream.evidence().log_value == pytest.approx(general.evidence().log_value)


def test_exposure_scales_the_rate():
    fit = pr.Conjugate(dist.Poisson, dist.PointMass(2)).fit([3, 9], exposure=[1.5, 4])
    assert fit.evidence().log_value == pytest.approx(stats.poisson.logpmf([3, 9], [3, 8]).sum())
    assert fit.predictive(exposure=10).mean() == 20


@pytest.mark.parametrize("count", [300, 60_000])
def test_empirical_prior_maximises_the_evidence(count, rng):
    trials = rng.integers(1, 3000, count)
    hits = rng.binomial(trials, rng.beta(3, 40, count))
    fit = pr.Conjugate(dist.Binomial, "empirical").fit(hits, np.arange(count), trials=trials)

    def cost(logs):
        return -stats.betabinom.logpmf(hits, trials, *np.exp(logs)).sum()

    found = np.log([fit.prior_.a, fit.prior_.b])
    best = optimize.minimize(
        cost, np.log([3, 40]), method="Nelder-Mead", options={"fatol": 1e-3, "xatol": 1}
    )
    assert cost(found) < best.fun + 0.01
    assert fit.evidence().log_value == pytest.approx(-cost(found))


def test_empirical_priors_recover_the_truth(rng):
    groups = np.repeat(np.arange(1500), 8)
    variances = dist.InverseGamma(6, 10).sample(1500, rng)
    x = rng.normal(rng.normal(50, np.sqrt(variances / 0.5))[groups], np.sqrt(variances)[groups])
    learned = pr.Conjugate(dist.Normal, "empirical").fit(x, groups).prior_
    np.testing.assert_allclose(list(learned.parameters.values()), [50, 0.5, 6, 10], 0.2)
    counts = rng.poisson(rng.gamma(2, 3, 1500))
    learned = pr.Conjugate(dist.Poisson, "empirical").fit(counts, np.arange(1500)).prior_
    np.testing.assert_allclose(list(learned.parameters.values()), [2, 1 / 3], 0.15)
    counts = rng.multinomial(20, rng.dirichlet([1, 2, 3], 1500))
    learned = pr.Conjugate(dist.Multinomial, "empirical").fit(counts, np.arange(1500)).prior_
    np.testing.assert_allclose(learned.concentration, [1, 2, 3], 0.15)


def test_an_empirical_prior_of_many_identical_groups_fails_its_check():
    with pytest.warns(pr.CheckWarning, match="no more than chance"):
        pr.Conjugate(dist.Binomial, "empirical").fit([5] * 900, np.arange(900), trials=10)


@pytest.mark.parametrize("hits", [[5] * 5, [1, 9, 4, 6, 2]])
def test_few_groups_average_over_their_prior_as_quadrature_does(hits):
    fit = pr.Conjugate(dist.Binomial, "empirical").fit(hits, np.arange(5), trials=10)
    shift, strength = (x.ravel() for x in np.meshgrid(*[np.linspace(-15, 15, 301)] * 2))
    logit = shift + np.log((sum(hits) + 0.5) / (50.5 - sum(hits)))
    a, b = np.exp(strength) * (1 + np.exp([logit, -logit]))
    weights = np.exp(sum(stats.betabinom.logpmf(k, 10, a, b) for k in hits))
    weights *= stats.logistic.pdf(shift, scale=2) * stats.logistic.pdf(strength, scale=2)
    first = stats.beta(a + hits[0], b + 10 - hits[0])
    mean, square = (np.average(x, weights=weights) for x in (first.mean(), first.moment(2)))
    sd, found = np.sqrt(square - mean**2), fit.summary().iloc[0]
    assert found["mean"] == pytest.approx(mean, abs=0.15 * sd)
    assert found["sd"] == pytest.approx(sd, 0.1)
    assert fit.predictive(["new"], trials=10).std() > fit.predictive([0], trials=10).std()


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [
        ("bernoulli", [1, 2], "0 or 1, not 2"),
        ("binomial", [10], "10 hits are more than 9"),
        ("poisson", 1.5, "not 1.5"),
        ("exponential", [-1], "not -1"),
        ("normal", [math.inf], "not inf"),
        ("normal", [1e300, -1e300], "too large"),
        ("normal", ["a"], "'a'"),
        ("vectors", [[1, 2, 3]], "3 columns"),
        ("vectors", [[1, math.nan]], "partly missing"),
    ],
)
def test_a_failed_update_names_the_value_and_changes_nothing(name, rows, message):
    model, x = make(name)
    before = model.fit(x).summary(), model.data_digest_
    with pytest.raises(pr.PriorlyError, match=message):
        model.partial_fit(rows)
    assert model.summary().equals(before[0])
    assert model.data_digest_ == before[1]


def test_wrong_priors_and_impossible_data_are_refused():
    for prior, message in [
        (dist.Gamma(1, 1), "must be Beta"),
        (dist.PointMass(1.5), "1.5"),
        (dist.PointMass(0), "probability zero"),
        ("empirical", "groups="),
    ]:
        with pytest.raises(pr.PriorlyError, match=message):
            pr.Conjugate(dist.Bernoulli, prior).fit([1, 0])


def test_loo_notices_that_a_large_fitted_array_was_changed(rng):
    x = rng.normal(size=70_000)
    fit = pr.Conjugate(dist.Normal).fit(x)
    x[[0, 1]] = x[[1, 0]]
    with pytest.raises(pr.PriorlyError, match="was changed"):
        fit.loo()
