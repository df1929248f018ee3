import numpy as np
import pytest

from priorly import distributions as dist
from priorly.models.regression.family_table import FAMILIES
from priorly.models.regression.fitting import build_joint
from priorly.models.regression.mirrored import score_pairs
from priorly.models.regression.problem import Data, Grouping, GroupRows, Rows, Structure
from priorly.progress import Progress


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("centred", [[True, False], [False, True]])
def test_the_gradient_matches_differences(rng, family, centred):
    rows = 700
    X = rng.normal(1, 1, size=(rows, 6))
    groupings = [
        Grouping("g", ["Intercept", "a", "b"], [0, 1, 2]),
        Grouping("h", ["Intercept"], list("wxyz")),
    ]
    groups = [
        GroupRows(rng.integers(3, size=rows), np.column_stack([np.ones(rows), X[:, :2]])),
        GroupRows(rng.integers(4, size=rows), np.ones((rows, 1))),
    ]
    law = FAMILIES[family].for_classes(list("klmn"))
    y = (
        rng.integers(4 if law.has_classes else 2, size=rows) * 1.0
        if law.discrete
        else rng.random(rows)
    )
    data = Data(
        Rows(X, rng.normal(size=rows) * (len(law.outcomes) == 1), groups), y, None, rng.random(rows)
    )
    priors = {
        "Intercept": dist.StudentT(3),
        "a": dist.Uniform(-1, 2),
        "b": dist.PointMass(0.3),
        "c": dist.Gamma(2),
    }
    structure = Structure(list("abcdef"), True, groupings, outcomes=list(law.outcomes))
    joint = build_joint(structure, law, data, priors, "auto")
    centred = centred * len(law.outcomes)
    target = joint.target(centred)
    position, steps = 0.3 * rng.normal(size=target.dimension), 1e-6 * np.eye(target.dimension)
    differences = (target.values(position + steps) - target.values(position - steps)) / 2e-6
    np.testing.assert_allclose(target.gradients(position[None, :])[1][0], differences, 1e-5, 1e-4)


@pytest.mark.parametrize("reach", [0.01, 1.0])
def test_mirrored_pairs_equal_the_plain_likelihood(rng, reach):
    X = rng.normal(size=(3000, 4))
    data = Data(Rows(X, np.zeros(3000), []), rng.integers(2, size=3000) * 1.0)
    joint = build_joint(Structure(list("abcd"), True), FAMILIES["bernoulli"], data, None, "auto")
    centre, steps = rng.normal(size=5), reach * rng.normal(size=(300, 5))
    steps[-1] *= 20
    found = score_pairs(joint.likelihood, centre, steps, np.empty((600, 0)), Progress(""))
    expected = joint.likelihood.at(np.vstack([centre + steps, centre - steps]))
    np.testing.assert_allclose(found.ravel(), expected, 1e-7)
