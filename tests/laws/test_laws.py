"""Laws that hold for every public estimator."""

import copy
import hashlib
import inspect
import io
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

import priorly as pr
from priorly.names import ESTIMATORS
from tests.laws.case import all_cases, first_of_its_estimator, has, needs, take, takes_arrays


def test_every_public_estimator_has_a_case():
    assert {case.estimator for case in all_cases()} == set(ESTIMATORS)


@pytest.mark.filterwarnings("ignore::priorly.errors.CheckWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("name", [name for name in ESTIMATORS if takes_arrays(name)])
def test_array_estimators_pass_scikit_learns_checks(name):
    results = check_estimator(getattr(pr, name)())
    assert sum(result["status"] == "passed" for result in results) > 30


def test_fit_passes_its_own_check(case):
    verdict = case.fitted.diagnostics()
    assert verdict.ok is True
    assert verdict.method in str(case.fitted)


def test_fit_changes_neither_arguments_nor_data(case):
    model, data = case.make(), case.sample()
    arguments = model.get_params()
    before = pickle.dumps(arguments), copy.deepcopy(data)
    assert model.fit(*data) is model
    case.ask(model, data)
    assert all(value is arguments[name] for name, value in model.get_params().items())
    assert pickle.dumps(arguments) == before[0]
    for part, original in zip(data, before[1], strict=True):
        assert pd.DataFrame(part).equals(pd.DataFrame(original))
    assert clone(model).get_params().keys() == arguments.keys()


def test_results_before_fit_are_refused(case):
    with pytest.raises(pr.PriorlyError, match="not fitted"):
        case.make().summary()


def test_summary_is_a_table_of_ordered_quantiles(case):
    summary = case.fitted.summary()
    assert list(summary.columns[:5]) == ["mean", "sd", "q05", "q50", "q95"]
    assert len(summary) > 0
    assert summary.index.is_unique
    assert np.isfinite(summary.iloc[:, :5].to_numpy(float)).all()
    assert ((summary.q05 <= summary.q50) & (summary.q50 <= summary.q95) & (summary.sd >= 0)).all()


def test_a_rows_answer_ignores_the_rest_of_the_batch(case):
    data = case.sample()
    whole = case.ask(case.fitted, data)
    for rows in ([3], [9, 2, 2, 5]):
        np.testing.assert_allclose(
            case.ask(case.fitted, take(data, rows)), whole[rows], 1e-7, 1e-10
        )


@needs(lambda case: "sample_weight" in inspect.signature(case.make().fit).parameters)
def test_integer_weights_equal_repeated_rows(case):
    data = case.sample()
    weights = np.random.default_rng(2).integers(4, size=len(data[0]))
    weighted = case.make().fit(*data, sample_weight=weights)
    repeated = case.make().fit(*take(data, np.repeat(np.arange(weights.size), weights)))
    assert_close(case, weighted, repeated, data, data)
    assert_same_posterior(weighted, repeated)
    assert_same_evidence(weighted, repeated)


@needs(lambda case: case.in_units)
@pytest.mark.parametrize("factor", [1e6, 1e-6])
def test_units_change_nothing_else(case, factor):
    data = case.sample()
    converted, scale = case.in_units(factor, *data)
    other = case.make().fit(*converted)
    assert_close(case, case.fitted, other, data, converted, scale)
    assert_same_evidence(case.fitted, other, -case.rescaled(*data) * np.log(factor))


@needs(lambda case: case.shifted)
def test_a_far_origin_loses_no_digits(case):
    data = case.sample()
    moved, offset = case.shifted(1e7, *data)
    expected, found = case.ask(case.fitted, data), case.ask(case.make().fit(*moved), moved) - offset
    tolerance = 1e-4 if case.fitted.diagnostics().ess is None else 0.08
    assert np.sqrt(np.mean((found - expected) ** 2)) <= tolerance * expected.std()


@needs(lambda case: first_of_its_estimator(case) and not case.in_order)
def test_the_order_of_the_rows_changes_nothing(case):
    data = case.sample()
    other = case.make().fit(*take(data, np.random.default_rng(3).permutation(len(data[0]))))
    expected, found = case.ask(case.fitted, data), case.ask(other, data)
    assert np.sqrt(np.mean((found - expected) ** 2)) <= 0.1 * expected.std()


def assert_same_posterior(model, other):
    first, second = model.summary(), other.summary()
    assert list(first.index) == list(second.index)
    tolerance = 1e-4 if model.diagnostics().ess is None else 0.2
    for figure in ("mean", "sd"):
        assert ((first[figure] - second[figure]).abs() <= tolerance * first["sd"] + 1e-12).all()


def assert_same_evidence(model, other, change=0.0):
    if not hasattr(type(model), "evidence"):
        return
    try:
        first = model.evidence()
    except pr.PriorlyError as refusal:
        # A model with no evidence for these data has none for the equivalent ones either.
        with pytest.raises(pr.PriorlyError, match=re.escape(str(refusal)[:30])):
            other.evidence()
        return
    second = other.evidence()
    tolerance = 1e-3 + 5 * np.hypot(first.std_error, second.std_error)
    assert second.log_value == pytest.approx(first.log_value + change, abs=tolerance)


def assert_close(case, model, other, data, other_data, scale=1.0, sampled=0.08):
    """To rounding, or for a fit by draws to within their Monte Carlo error."""
    expected, found = case.ask(model, data), case.ask(other, other_data) / scale
    tolerance = 1e-6 if model.diagnostics().ess is None else sampled
    assert np.sqrt(np.mean((found - expected) ** 2)) <= tolerance * expected.std()


@needs(lambda case: case.predictive)
def test_predictive_is_a_coherent_distribution(case):
    predictive, observed = case.predictive(case.fitted, *take(case.sample(), np.arange(12)))
    low, high = predictive.interval(0.8)
    assert (predictive.cdf(high) >= 0.9 - 1e-9).all()
    assert (predictive.cdf(low - (1 if predictive.discrete else 0)) <= 0.1 + 1e-9).all()
    observed = np.asarray(observed, float)
    step = 0.5 if predictive.discrete else 1e-4 * predictive.std()
    mass = predictive.cdf(observed + step) - predictive.cdf(observed - step)
    np.testing.assert_allclose(np.exp(predictive.log_prob(observed)), mass / (2 * step), 1e-5, 1e-9)
    draws = predictive.sample(20_000, random_state=0)
    np.testing.assert_array_less(
        abs(draws.mean(axis=0) - predictive.mean()), 0.05 * predictive.std()
    )
    np.testing.assert_allclose(draws.std(axis=0), predictive.std(), 0.08)


@needs(lambda case: case.capped)
def test_a_capped_fit_says_that_it_failed(case):
    with pytest.warns(pr.CheckWarning):
        verdict = case.make(**case.capped).fit(*case.sample()).diagnostics()
    assert verdict.ok is False
    assert verdict.advice


def test_every_estimator_with_a_cap_has_a_capped_case():
    capped = {case.estimator for case in all_cases() if case.capped} | {"LinearRegression"}
    assert {
        n for n in ESTIMATORS if "max_iter" in inspect.signature(getattr(pr, n)).parameters
    } <= capped


def assert_finite_or_refused(case, seen, asked, naming="", **arguments):
    try:
        model = case.fitted if seen is None else case.make(**arguments).fit(*seen)
        answers = case.ask(model, asked)
    except pr.PriorlyError as error:
        refusal = str(error)
    else:
        refusal = naming
        assert np.isfinite(answers).all()
        assert np.isfinite(model.summary()[["q05", "q50", "q95"]].to_numpy(float)).all()
    assert naming in refusal


def with_cell(data, kinds, value):
    """Copies of the data, each with `value` in row 4 of one column whose dtype is of these kinds."""
    for at, part in enumerate(data):
        frame = pd.DataFrame(part)
        for name in [name for name in frame if frame[name].dtype.kind in kinds][:2]:
            changed = frame.copy()
            changed.loc[4, name] = value
            if not isinstance(part, pd.DataFrame):
                changed = changed.to_numpy().reshape(np.shape(part))
            yield name, (*data[:at], changed, *data[at + 1 :])


@pytest.mark.filterwarnings("ignore::priorly.errors.CheckWarning")
@pytest.mark.parametrize("rows", [[0], [0, 1] * 6], ids=["one", "two-repeated"])
@needs(first_of_its_estimator)
def test_degenerate_data_give_finite_answers_or_an_error(case, rows):
    data = take(case.sample(), np.array(rows))
    # Two points on a line have no noise, and a sampler would spend its whole allowance on that.
    cap = {"max_iter": 200} if "max_iter" in case.make().get_params() else {}
    assert_finite_or_refused(case, data, data, **cap)


@needs(first_of_its_estimator)
def test_a_gap_is_integrated_out_or_refused(case):
    for _, data in with_cell(case.sample(), "f", np.nan):
        assert_finite_or_refused(case, data, case.sample())


@needs(first_of_its_estimator)
def test_what_no_model_could_produce_is_refused(case):
    data = case.sample()
    impossible = [changed for _, changed in with_cell(data, "f", np.inf)]
    impossible += [(*data[:-1], data[-1][:-1])] * (len(data) > 1)
    for changed in impossible:
        with pytest.raises(pr.PriorlyError):
            case.make().fit(*changed)
    if "sample_weight" in inspect.signature(case.make().fit).parameters:
        with pytest.raises(pr.PriorlyError, match="negative"):
            case.make().fit(*data, sample_weight=np.arange(len(data[0])) - 1.0)


def test_an_unseen_label_gets_an_answer_or_an_error_that_names_it(case):
    for _, data in with_cell(case.sample(), "OU", "stranger"):
        assert_finite_or_refused(case, None, data, "stranger")


@needs(lambda case: isinstance(case.sample()[0], pd.DataFrame))
def test_answers_follow_names_and_not_positions(case):
    table, *rest = case.sample()
    labelled = [name for name in table if table[name].dtype.kind == "O"]
    codes = {
        name: pd.CategoricalDtype(sorted(table[name].dropna().unique())[::-1]) for name in labelled
    }
    turned = table.astype(codes).iloc[:, ::-1].set_axis(table.index[::-1])
    expected = case.ask(case.fitted, (table, *rest))
    np.testing.assert_allclose(case.ask(case.fitted, (turned, *rest)), expected, 1e-9, 1e-12)


def test_no_rows_are_refused_and_the_old_fit_stays(case):
    model, data = copy.deepcopy(case.fitted), case.sample()
    with pytest.raises(pr.PriorlyError):
        model.fit(*take(data, np.arange(0)))
    np.testing.assert_array_equal(case.ask(model, data), case.ask(case.fitted, data))


def test_pickling_keeps_the_answers(case):
    data = case.sample()
    expected = case.ask(case.fitted, data)
    np.testing.assert_allclose(
        case.ask(pickle.loads(pickle.dumps(case.fitted)), data), expected, 1e-12
    )


@has("plot")
def test_plot_draws_something(case):
    figure = case.fitted.plot()
    figure.savefig(io.BytesIO(), format="png")
    assert any(axes.has_data() for axes in figure.axes)


def fingerprints():
    answers = {str(case): case.ask(case.fitted, case.sample()) for case in all_cases()}
    return [f"{name} {hashlib.sha256(a.tobytes()).hexdigest()}" for name, a in answers.items()]


def test_one_seed_gives_one_result_whatever_the_threads_or_hash_seed():
    threads = dict.fromkeys(["NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"], "1")
    program = "from tests.laws.test_laws import fingerprints; print(*fingerprints(), sep='\\n')"
    expected = fingerprints()
    other = subprocess.run(
        [sys.executable, "-c", program],
        env=os.environ | threads | {"PYTHONHASHSEED": "7"},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        check=True,
    )
    assert other.stdout.splitlines() == expected


@needs(lambda case: hasattr(case.make(), "partial_fit"))
def test_updates_agree_with_one_fit(case):
    data = case.sample()
    first, second = (take(data, np.arange(len(data[0]))[start::2]) for start in (0, 1))
    streamed = case.make().partial_fit(*first)
    frozen = {"priors": streamed.priors_} if hasattr(streamed, "priors_") else {}
    streamed.partial_fit(*second)
    assert streamed.diagnostics().ok
    whole = case.make(**frozen).fit(*data)
    assert_close(case, streamed, whole, data, data, sampled=0.15)
