"""`pr.calibrate`: it passes what is right, and catches what is planted."""

import numpy as np
import pytest

import priorly as pr
from priorly import distributions as dist
from priorly.language import latents


def waits(m, y=None):
    with m.scope("queue"):
        rate = m.sample("rate", dist.Gamma(2, 1))
        m.observe("wait", dist.Exponential(rate * np.ones(2)), y)


def by_hand(m, y=None, jacobian=True):
    with m.scope("queue"):
        log_rate = m.sample("log_rate", dist.Flat())
        rate = m.track("rate", np.exp(log_rate))
        m.factor("prior", dist.Gamma(2, 1).log_prob(rate) + jacobian * log_rate)
        m.observe("wait", dist.Exponential(rate * np.ones(2)), y)


def calibrated(function, *data, simulations=80, **options):
    model = pr.Model(function, draws=1000, random_state=0)
    return pr.calibrate(model, *data, simulations=simulations, **options)


def test_a_right_posterior_passes_and_a_seed_fixes_the_ranks():
    found = calibrated(waits)
    assert found.ok
    assert list(found.ranks) == ["queue.rate", "(log-likelihood)"]
    assert "No fault found" in str(found)
    assert found.ranks[:10].equals(calibrated(waits, simulations=10).ranks)
    assert sum(axes.has_data() for axes in found.plot().axes) == 2


def test_a_jacobian_dropped_from_the_engine_is_caught(monkeypatch):
    constrain = latents.constrain
    monkeypatch.setattr(latents, "constrain", lambda *given: (constrain(*given)[0], []))
    found = calibrated(waits)
    assert not found.ok
    assert found.summary().loc["queue.rate", "fault"] == "too low"
    assert "NOT CALIBRATED" in str(found)


@pytest.mark.parametrize("jacobian", [True, False])
def test_a_jacobian_dropped_by_the_user_is_caught_against_a_simulator(jacobian):
    def simulator(m, y, jacobian):
        waits(m, y)

    assert calibrated(by_hand, simulator=simulator, jacobian=jacobian).ok is jacobian


def test_given_data_lend_only_their_gaps():
    first, second = (calibrated(waits, [x, np.nan], simulations=10) for x in (1.0, 50.0))
    assert first.ranks.equals(second.ranks)
    assert list(first.ranks) == ["queue.rate"]


def test_what_cannot_be_calibrated_is_refused():
    def tilted(m, y=None):
        waits(m, y)
        m.factor("tilt", m.sample("other", dist.Normal()))

    def renamed(m, y=None):
        m.observe("y", dist.Normal(m.sample("mean", dist.Normal())), y)

    for call, message in [
        (lambda: calibrated(tilted), "factors or weights of 'tilt'"),
        (lambda: calibrated(waits, simulator=renamed), "does not observe 'queue.wait'"),
        (lambda: calibrated(by_hand), "log_rate"),
        (lambda: calibrated(waits, simulations=3), "from 10"),
        (lambda: calibrated(waits, false_alarm=5), "between 0 and 1"),
        (lambda: pr.calibrate(pr.Model(waits, "map")), "point estimate"),
        (lambda: pr.calibrate(pr.PCA()), "not a PCA"),
    ]:
        with pytest.raises(pr.PriorlyError, match=message):
            call()
