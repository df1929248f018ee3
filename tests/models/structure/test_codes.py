import numpy as np
import pytest
from scipy import stats
from sklearn import decomposition

import priorly as pr


def factored(rng, rank, noise=1.0, rows=300):
    return (
        rng.normal(size=(rows, rank)) @ rng.normal(size=(rank, 20))
        + 5
        + noise * rng.normal(size=(rows, 20))
    )


def test_maximum_likelihood_noise_is_the_mean_of_the_other_eigenvalues():
    points = np.vstack([np.diag([3.0, 2, 1]), -np.diag([3.0, 2, 1])])
    assert pr.PCA(1, "mle").fit(points).noise_variance_ == pytest.approx(5 / 6)


def test_factor_analysis_agrees_with_scikit_learn(rng):
    X = factored(rng, 3, rng.uniform(0.5, 2, 20))
    theirs = decomposition.FactorAnalysis(3, tol=1e-8, svd_method="lapack").fit(X)
    np.testing.assert_allclose(
        pr.FactorAnalysis(3, "mle").fit(X).score_samples(X), theirs.score_samples(X), atol=0.05
    )


@pytest.mark.parametrize("kind", [pr.PCA, pr.FactorAnalysis])
@pytest.mark.parametrize("rank", [0, 1, 4])
def test_rank_and_intervals_with_many_gaps(rng, kind, rank):
    X = factored(rng, rank)
    gaps = rng.random(X.shape) < 0.3
    model = kind().fit(gappy := np.where(gaps, np.nan, X))
    assert model.n_components_ == rank
    low, high = model.predictive(gappy).interval(0.9)
    assert 0.87 < ((low < X) & (high > X))[gaps].mean() < 0.93


def test_a_rows_density_is_the_marginal_of_its_known_cells(rng):
    model = pr.FactorAnalysis(2, "mle").fit(X := factored(rng, 2))
    covariance = model.components_.T @ model.components_ + np.diag(model.noise_variance_)
    expected = stats.multivariate_normal.logpdf(X[0, 5:], model.mean_[5:], covariance[5:, 5:])
    assert model.score_samples([np.append([np.nan] * 5, X[0, 5:])]) == pytest.approx(expected)
    back = model.inverse_transform(model.transform(X))
    np.testing.assert_allclose(back, model.predictive(X).mean())


def test_updates_equal_one_fit_and_the_rank_grows(rng):
    first = factored(rng, 1)
    both = np.vstack([first, first + rng.normal(size=(300, 1)) * rng.normal(size=20)])
    streamed, whole = pr.PCA().fit(first).partial_fit(both[300:]), pr.PCA().fit(both)
    assert streamed.n_components_ == 2
    np.testing.assert_allclose(streamed.score_samples(both), whole.score_samples(both), atol=0.01)


def test_rotation_finds_simple_structure(rng):
    pattern = np.kron(np.eye(3), np.ones(4))
    loadings = (
        pr.FactorAnalysis()
        .fit(rng.normal(size=(2000, 3)) @ pattern + 0.5 * rng.normal(size=(2000, 12)))
        .loadings()
    )
    np.testing.assert_allclose(
        np.sort(loadings, axis=1), np.tile([0, 0, 0.8**0.5], (12, 1)), atol=0.06
    )


def planted(rng, atoms, rows):
    codes = rng.normal(size=(rows, len(atoms))) * (
        rng.random((rows, len(atoms))).argsort(axis=1) < 2
    )
    return codes @ atoms + 0.05 * rng.normal(size=(rows, atoms.shape[1]))


@pytest.mark.parametrize("missing", [0, 0.2])
def test_a_planted_dictionary_is_recovered_and_grows(rng, missing):
    atoms = rng.normal(size=(30, 24))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    model = pr.DictionaryLearning(random_state=0)
    for count in (20, 30):
        X = planted(rng, atoms[:count], 1200)
        model.partial_fit(gappy := np.where(rng.random(X.shape) < missing, np.nan, X))
        assert abs(model.n_components_ - count) <= 2
        assert (np.abs(atoms[:count] @ model.components_.T).max(axis=1) > 0.98).mean() >= 0.9
    assert model.noise_variance_**0.5 == pytest.approx(0.05, rel=0.15)
    assert np.std(model.impute(gappy) - X) <= 0.1 * missing**0.5


def test_a_rows_weights_are_the_ridge_solution_on_its_atoms(rng):
    model = pr.DictionaryLearning(random_state=0).fit(
        X := planted(rng, rng.normal(size=(6, 16)), 300)
    )
    row = np.append(np.nan, X[0, 1:])
    (codes,) = model.transform([row])
    used = np.flatnonzero(codes)
    own, ridge = (
        model.components_[used, 1:],
        model.dictionary_.noise / model.dictionary_.slab_variances[used],
    )
    assert used.size > 1
    np.testing.assert_allclose(
        codes[used], np.linalg.solve(own @ own.T + np.diag(ridge), own @ row[1:])
    )
