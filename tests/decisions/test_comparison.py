import numpy as np
import pandas as pd
import pytest

import priorly as pr
from priorly import distributions as dist

FLIPS = [1, 1] + [0] * 8


def coin(prior, flips=FLIPS):
    return pr.Conjugate(dist.Bernoulli, prior).fit(flips)


def test_fair_against_bent_coin():
    models = {"fair": coin(dist.PointMass(0.5)), "bent": coin(dist.Beta(1, 1))}
    result = pr.compare(models, prior=[0.8, 0.2])
    assert np.exp(-result.table.log_evidence).tolist() == pytest.approx([1024, 495])
    assert result.probabilities["fair"] == pytest.approx(0.6591, abs=5e-5)
    assert result.predictive().mean() == pytest.approx(0.4148, abs=5e-5)
    assert result.bayes_factors.loc["bent", "fair"] == pytest.approx(1024 / 495)
    expected = 10 * np.log(0.5) - 2 * np.log(2 / 11) - 8 * np.log(8 / 11)
    assert result.table.loo_difference.tolist() == pytest.approx([expected, 0])
    assert pr.compare(models, {"bent": 1, "fair": 4}).table.equals(result.table)
    assert not result.sensitive
    assert result.plot().axes[0].has_data()


def test_probabilities_survive_scores_far_apart():
    models = {p: coin(dist.PointMass(p), FLIPS * 2000) for p in (0.2, 0.9)}
    assert pr.compare(models).probabilities.tolist() == [1, 0]


@pytest.mark.parametrize("flips", [FLIPS[1:], FLIPS[::-1]])
def test_different_data_are_refused(flips):
    with pytest.raises(pr.PriorlyError, match="different"):
        pr.compare({"a": coin(None), "b": coin(None, flips)})


def test_regressions_average_and_show_when_the_prior_decides(rng):
    x, noise = np.linalg.qr(np.c_[np.ones(100), rng.normal(size=(100, 2))])[0].T[1:] * 10
    table = pd.DataFrame({"x": x, "y": 0.27 * x + noise})
    models = {f: pr.Regression(f, random_state=0).fit(table) for f in ("y ~ 1", "y ~ x")}
    result = pr.compare(models)
    assert result.sensitive
    assert "hangs on the default priors" in str(result)
    means = np.array([model.predict(table[:3]) for model in models.values()])
    average = result.predictive(table[:3])
    np.testing.assert_allclose(average.mean(), result.probabilities @ means)
    np.testing.assert_allclose(average.cdf(average.quantile(0.9)), 0.9)
    assert pr.decide(average, ("quantile", 0.9)).expected_loss.shape == (3,)
    assert pr.compare({"line": models["y ~ x"], "level": pr.Conjugate(dist.Normal).fit(table.y)}).ok
    with pytest.raises(pr.PriorlyError, match="different responses"):
        pr.compare({"y": models["y ~ x"], "x": pr.Regression("x ~ y").fit(table)})
