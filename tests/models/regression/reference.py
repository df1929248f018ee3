"""Slow, plain twins of the regression engines."""

import numpy as np
from scipy import special, stats


def on_grid(log_density, *axes):
    """The log integral of a density over a regular grid, and each coordinate's mean and SD."""
    points = np.meshgrid(*axes, indexing="ij")
    values = log_density(*points)
    total = special.logsumexp(values)
    weights = np.exp(values - total)
    means = np.array([(weights * p).sum() for p in points])
    sds = np.sqrt([(weights * (p - m) ** 2).sum() for p, m in zip(points, means, strict=True)])
    return total + sum(np.log(axis[1] - axis[0]) for axis in axes), means, sds


def midpoints(low, high, count):
    return low + (high - low) * (np.arange(count) + 0.5) / count


def grouped_binary(hits, trials, intercept, sd):
    """The log-likelihood of groups of binary rows, their effects integrated out by quadrature."""
    z = midpoints(-7, 7, 141)
    eta = intercept[..., None] + sd[..., None] * z
    log_weights = stats.norm.logpdf(z) + np.log(z[1] - z[0])
    kinds, counts = np.unique(np.column_stack([hits, trials]), axis=0, return_counts=True)
    terms = (k * eta - n * np.logaddexp(0, eta) + log_weights for k, n in kinds)
    return sum(
        count * special.logsumexp(t, axis=-1) for count, t in zip(counts, terms, strict=True)
    )


def assert_matches(fit, names, means, sds):
    """The promise of a default fit: means within 0.15 SD, and SDs within 10%."""
    summary = fit.summary().loc[names]
    assert fit.diagnostics().ok
    np.testing.assert_array_less(abs(summary["mean"] - means), 0.15 * np.asarray(sds))
    np.testing.assert_allclose(summary["sd"], sds, 0.1)


def assert_evidence(fit, expected):
    found = fit.evidence()
    assert found.std_error < 0.05
    assert abs(found.log_value - expected) < 4 * found.std_error + 0.005
