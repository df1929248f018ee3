"""The compiled posterior density, its Gaussian expansion, and the linear predictor that they share."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import priorly as pr
from examples import new_regression_family, new_term  # noqa: F401
from priorly import distributions as dist
from priorly.models.regression.data import TermRows
from priorly.models.regression.families.base import FAMILY, Family, ResponseScale
from priorly.models.regression.families.registry import FAMILIES
from priorly.models.regression.fit.antithetic import antithetic_log_likelihoods
from priorly.models.regression.fit.expansion import Expander
from priorly.models.regression.fit.fitting import build_joint
from priorly.models.regression.formula.reading import read_first_table
from priorly.models.regression.predict.predictions import draw_predictions
from priorly.models.regression.terms.registry import TERM_KINDS
from priorly.progress import Progress

PRIORS = {
    "Intercept": dist.StudentT(3),
    "a": dist.Uniform(-1, 2),
    "b": dist.PointMass(0.3),
    "c": dist.Gamma(2),
}


def table(rng, rows=700):
    columns = dict(zip("abcdef", rng.normal(1, 1, size=(6, rows)), strict=True))
    labels = {"g": rng.integers(3, size=rows), "h": rng.integers(4, size=rows)}
    return pd.DataFrame(
        columns | labels | {"t": rng.integers(9, size=rows) ** 1.5, "w": rng.random(rows)}
    )


def joint_of(formula, family, frame, priors=None):
    reader, observed = read_first_table(formula, family, frame, "w")
    return build_joint(*reader.model(), reader.data(observed), priors, "auto")


def assert_gradient_matches(target, rng):
    position, steps = 0.3 * rng.normal(size=target.dimension), 1e-6 * np.eye(target.dimension)
    differences = (target.values(position + steps) - target.values(position - steps)) / 2e-6
    np.testing.assert_allclose(target.gradients(position[None, :])[1][0], differences, 1e-5, 1e-4)


@pytest.mark.parametrize("name", list(FAMILIES))
@pytest.mark.parametrize("centred", [[True, False, True], [False, True, False]])
def test_the_gradient_matches_differences(rng, name, centred):
    frame, family = table(rng), FAMILIES[name]
    frame["y"] = (
        rng.integers(4 if family.has_classes else 2, size=700)
        if family.discrete
        else rng.random(700)
    )
    formula = "cbind(y, 3 - y)" if family.takes_trials else "y"
    formula += " ~ a + b + c + d + e + f + (a + b | g) + (1 | h) + drift(t)"
    formula += "" if name == "categorical" else " + offset(e / 3)"
    formula += "".join(f"; {own} ~ a + (a | g) + (1 | h) + drift(t)" for own in family.further)
    joint = joint_of(formula, name, frame, PRIORS)
    assert_gradient_matches(joint.target(centred * len(joint.family.suffixes)), rng)


@pytest.mark.parametrize("reach", [0.01, 1.0])
def test_antithetic_pairs_equal_the_plain_likelihood(rng, reach):
    frame = table(rng, 3000).assign(y=rng.integers(2, size=3000), w=1.0)
    joint = joint_of("y ~ a + b + c + d", "bernoulli", frame)
    centre, steps = rng.normal(size=5), reach * rng.normal(size=(300, 5))
    steps[-1] *= 20
    found = antithetic_log_likelihoods(
        joint.likelihood, centre, steps, np.empty((600, 0)), Progress("")
    )
    expected = joint.likelihood.at(np.vstack([centre + steps, centre - steps]))
    np.testing.assert_allclose(found.ravel(), expected, 1e-7)


@FAMILY.implement
def _coupled(eta, y, w, auxiliary, gradient, curvature, by_auxiliary):
    """A quadratic in two predictors, whose cross term changes sign from row to row."""
    size, total = y.size, 0.0
    for i in range(size):
        u, v, cross = eta[i] - y[i], eta[size + i], y[i] - 0.5
        total -= w[i] * (0.5 * u * u + cross * u * v + v * v)
        if gradient.size:
            gradient[i], gradient[size + i] = -w[i] * (u + cross * v), -w[i] * (cross * u + 2 * v)
            curvature[i], curvature[size + i] = w[i], 2 * w[i]
            curvature[2 * size + i] = w[i] * cross
    return total


class Coupled(Family):
    name, link, kernel, further = "coupled", "identity", _coupled, ("other",)
    coupled, domain = True, FAMILIES["gaussian"].domain

    def measures(self, data):
        return [data.response]

    def scale(self, moments, first):
        return ResponseScale(0.0, 1.0)


class Members(new_term.Drift):
    """Two columns, and rows that belong to two levels each, which may be the same one."""

    @classmethod
    def learn(cls, call, variables):
        return cls(call.text, ["p", "q"], list(range(4)))

    def rows(self, by, values, variables):
        codes = np.column_stack([variables.numbers(node) for node in by]).astype(int)
        return TermRows(codes, np.cos(np.arange(4 * len(codes))).reshape(-1, 4))


@pytest.fixture
def unusual(monkeypatch):
    monkeypatch.setitem(FAMILIES, "coupled", Coupled())
    monkeypatch.setitem(TERM_KINDS, "members", Members)


@pytest.mark.usefixtures("unusual")
@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ a + (a | g) + members(g, h) + drift(many)", "gaussian"),
        ("y ~ a + b + (a | g) + drift(many); other ~ c + (1 | h) + members(g, h)", "coupled"),
    ],
)
def test_the_assembled_precision_is_the_hessian_of_the_density(rng, formula, family):
    frame = table(rng).assign(y=rng.random(700), many=rng.permutation(700) % 90)
    joint = joint_of(formula, family, frame)
    target, size = joint.target(), joint.parameters.n_latent
    assert_gradient_matches(target, rng)
    position = 0.3 * rng.normal(size=target.dimension)
    expander = Expander(joint)
    assert expander.pattern.ranks is not None
    model, hyper = expander.at(joint.parameters.decode(position[None])), position[None, size:]
    points = np.vstack([position, position + np.eye(size, target.dimension)])
    gradients = target.gradients(points)[1][:, :size]
    precision = gradients[0] - gradients[1:]
    found = model.condition(np.repeat(hyper, size + 1, 0), np.eye(size + 1, size, -1)).latents
    mean, root = found[0], found[1:] - found[0]
    np.testing.assert_allclose(
        mean, position[:size] + np.linalg.solve(precision, gradients[0]), atol=1e-8
    )
    np.testing.assert_allclose(root.T @ root, np.linalg.inv(precision), atol=1e-9)
    whitened = model.condition(hyper, found[[3]], inverse=True).latents
    np.testing.assert_allclose(whitened[0], np.eye(size)[2], atol=1e-8)
    if model.exact:
        peak = target.values(np.append(mean, hyper)[None])[0]
        marginal = peak - stats.multivariate_normal(cov=np.linalg.inv(precision)).logpdf(0 * mean)
        assert model.condition(hyper).log_marginals[0] == pytest.approx(marginal, abs=1e-6)


@pytest.mark.usefixtures("unusual")
@pytest.mark.filterwarnings("ignore::priorly.errors.CheckWarning")
def test_fitting_and_predicting_share_one_linear_predictor(rng):
    frame = table(rng, 60).assign(y=rng.normal(5, 3, 60))
    formula = "y ~ a + b + offset(c) + (a | g) + members(g, h) + drift(t)"
    fit = pr.Regression(formula, priors={"b": dist.PointMass(2)}, max_iter=5, random_state=0)
    fitted = fit.fit(frame).fitted_
    data = fitted.rows_for("a test")
    joint = build_joint(fitted.structure, fitted.family, data, fitted.priors, "auto")
    parameters, (design,) = joint.parameters, joint.likelihood.designs
    scaled = joint.likelihood.expand(parameters.values_of(fitted.draws, np.array([3]))).eta[0]
    predicted = draw_predictions(fitted).linear_predictor(data.rows)[:, 3]
    np.testing.assert_allclose((scaled + design.offset) * parameters.unit, predicted, 1e-9)
