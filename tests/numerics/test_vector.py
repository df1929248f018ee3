import numpy as np
import pytest
from scipy import special, stats

from priorly.numerics import random, vector
from priorly.numerics.compile.jit import kernel

WIDE = np.concatenate([-np.geomspace(1e-300, 700, 2000), [0], np.geomspace(1e-300, 700, 2000)])
POSITIVE = np.concatenate([np.geomspace(1e-300, 1e300, 2000), np.linspace(0.01, 30, 2000)])


def apply(function, values):
    @kernel(name=f"apply_{function.__name__}")
    def loop(values, out):
        for i in range(values.size):
            out[i] = function(values[i])

    out = np.empty_like(values)
    loop(values, out)
    return out


@pytest.mark.parametrize(
    ("function", "reference", "values", "absolute"),
    [
        (vector.exp, np.exp, np.append(WIDE, np.linspace(-3, 3, 999)), 0),
        (vector.log, np.log, np.append(POSITIVE, [5e-324, 1 + 1e-15]), 0),
        (vector.log1p, np.log1p, np.append(POSITIVE, -np.geomspace(1e-300, 0.999, 999)), 0),
        (vector.softplus, lambda x: np.logaddexp(0, x), WIDE, 0),
        (vector.logistic, special.expit, WIDE, 0),
        (vector.log_gamma, special.gammaln, POSITIVE, 2e-14),
        (vector.digamma, special.digamma, POSITIVE, 1e-13),
    ],
)
def test_matches_the_library_function(function, reference, values, absolute):
    np.testing.assert_allclose(apply(function, values), reference(values), 2e-15, absolute)


def test_special_values_keep_their_meaning():
    values = np.array([-np.inf, -1e300, 0.0, 1e300, np.inf, np.nan])
    np.testing.assert_array_equal(apply(vector.exp, values), [0, 0, 1, np.inf, np.inf, np.nan])
    expected = [np.nan, np.nan, -np.inf, np.log(1e300), np.inf, np.nan]
    np.testing.assert_allclose(apply(vector.log, values), expected)


@kernel
def draw(out, shape, stream):
    random.fill_normal(out[0], stream)
    for i in range(out.shape[1]):
        out[1, i] = random.uniform(stream)
        out[2, i] = random.gamma(shape, stream)


@pytest.mark.parametrize("shape", [0.3, 4.0])
def test_streams_follow_their_distributions(rng, shape):
    out = np.empty((3, 50_001))
    draw(out, shape, random.new_stream(rng))
    for row, law in zip(out, [stats.norm, stats.uniform, stats.gamma(shape)], strict=True):
        assert stats.kstest(row, law.cdf).pvalue > 1e-4
