"""Results and estimators in a notebook, and results as data frames."""

import sys
from dataclasses import dataclass

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose

from halfseen import datasets, effects, metrics, policy, pu, uplift
from halfseen.display import Result
from halfseen.inference import Estimate, from_std_error

ARM, FEATURE = "<b>mail</b>", "<i>age</i>"


@pytest.fixture
def three_arms(trial):
    X, y, t = trial
    arms = np.where(t, np.where(np.arange(len(t)) % 2, ARM, "call"), "none")
    return X.rename(columns={"d": FEATURE}), y, arms


def test_a_new_result_type_needs_only_the_base():
    @dataclass(frozen=True)
    class Finding(Result):
        name: str
        effect: Estimate

    finding = Finding(ARM, from_std_error(2.0, 0.5, 0.95, 100))
    assert "&lt;b&gt;mail" in finding._repr_html_()
    assert "2 (95% interval 1.02 to 2.98)" in finding._repr_html_()
    row = finding.to_frame().iloc[0]
    assert (row["name"], row.effect, row.effect_low) == (ARM, 2, finding.effect.low)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_results_by_arm_stack_into_one_frame(three_arms, library):
    X, y, arms = three_arms
    found = effects.average_effect(y, arms, control="none")
    frame = found.to_frame(library)
    assert np.asarray(frame["arm"]).tolist() == list(found) == [ARM, "call"]
    assert_allclose(frame["high"], [each.high for each in found.values()])
    curves = metrics.uplift_curve(y, X[[FEATURE, "b"]].to_numpy(), arms, control="none")
    assert_allclose(curves.to_frame(library)["gain"], np.r_[curves[ARM].gain, curves["call"].gain])


def test_frames_hold_the_rows_of_each_result(trial):
    X, y, t = trial
    plan = policy.target(X.d, value=20, cost=1, budget=300, y=y, treatment=t)
    assert plan.to_frame().treat.tolist() == plan.treat.tolist()
    assert_allclose(plan.curve.to_frame().gain, plan.curve.gain)
    assert plan.per_person.to_frame().versus_random[0] == plan.per_person.versus_random.estimate
    assert plan._repr_html_().count("<tr>") < 60 and "1,490 more rows" in plan._repr_html_()
    assert (
        effects.balance(X, t).to_frame().feature.tolist() == effects.balance(X, t).table["feature"]
    )
    data = datasets.make_pu(500)
    hidden = pu.hidden_positives(data.s, data.probability, data.propensity)
    assert list(hidden.to_frame()) == ["rows", "probability", "expected"]


def test_users_text_stays_text(three_arms):
    X, y, arms = three_arms
    model = uplift.TwoModel(control="none", baseline=[FEATURE]).fit(X, y, arms)
    judged = (y, model.predict(X), arms)
    results = [
        model,
        effects.balance(X, arms, control="none"),
        policy.target(judged[1], value=20, arms=model.arms_, control="none", y=y, treatment=arms),
        *(m(*judged, control="none") for m in (metrics.qini, metrics.uplift_calibration)),
    ]
    for page in (result._repr_html_() for result in results):
        assert "&lt;b&gt;mail" in page and ARM not in page and FEATURE not in page


def test_a_fitted_estimator_shows_what_it_found(labelled):
    assert "prior_estimate_" not in pu.LinearSAR()._repr_html_()
    model = pu.LinearSAR(["d"]).fit(*labelled)
    assert str(model.prior_estimate_) in model._repr_mimebundle_()["text/html"]
    with sklearn.config_context(display="text"):
        assert not hasattr(model, "_repr_html_")
        assert list(model._repr_mimebundle_()) == ["text/plain"]


def test_a_frame_without_its_library_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ModuleNotFoundError, match="pip install pandas"):
        from_std_error(1.0, 1.0, 0.95, 10).to_frame()
