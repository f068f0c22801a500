import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from conftest import summary
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

import halfseen
from halfseen import datasets, effects, metrics, plot, policy, uplift
from halfseen._causal.scenarios import stretched
from halfseen.errors import DataWarning, InputError
from halfseen.inference import from_std_error
from halfseen.learners import Boosting
from halfseen.underreported import (
    Underreported,
    UnderreportedUplift,
    recording_sensitivity,
    rows_to_audit,
)
from halfseen.underreported.footing import Footing
from halfseen.underreported.joint import Recording

NULL = {"effect": 0, "variation": 0}
WEAK = {"base_rate": 0.05, "separation": 0.5}
FOOTINGS = ["rates", "ratio", "audit", "form"]


def simulate(n=30_000, width=4, **settings):
    rates = {"control_rates": (0.4, 0.6), "treated_rates": (0.6, 0.9), "audited_share": 0.1}
    return datasets.make_underreported(n, width, **rates | settings)


def knowledge(data, footing):
    return {
        "rates": {"recording_rate": dict(enumerate(data.recording.T))},
        "ratio": {"recording_ratio": 1.5},
        "audit": {"audited": data.audited},
        "form": {},
    }[footing]


def records(data, footing):
    return Underreported(data.s, data.recording_features, **knowledge(data, footing))


def error(model, data):
    return np.sqrt(np.mean((model.predict(data.X) - data.uplift) ** 2))


def assert_cover_zero(found, least_share, most_width):
    """The width is a multiple of what the estimates' real spread calls for."""
    low, estimate, high = np.array([(each.low, each.estimate, each.high) for each in found]).T
    assert np.mean((low < 0) & (high > 0)) > least_share
    assert np.mean(high - low) < most_width * 2 * 1.96 * estimate.std()


@pytest.fixture(scope="module")
def data():
    return simulate()


@pytest.mark.parametrize("name", FOOTINGS)
def test_likelihood_and_gradient(name):
    random, n = np.random.default_rng(0), 50
    arm, s, weight = random.integers(0, 3, n), random.integers(0, 2, n), random.random(n)
    audit = np.where((s == 0) & (np.arange(n) < 30), random.integers(0, 2, n), np.nan)
    rate, ceiling = random.uniform(0.2, 1, n), np.array([0.5, 1, 0.8])
    known = {"rates": {"rate": rate}, "ratio": {"ceiling": ceiling}, "audit": {"audit": audit}}
    objective = Recording(s, weight, arm, 3, Footing(**known.get(name, {})))
    margins = random.standard_normal((len(objective.intercepts()), n))

    def own(parts):
        return expit(parts[0] + sum(((arm == k) - 1 / 3) * parts[k] for k in range(1, len(parts))))

    f = own(margins[:3])
    e = rate if name == "rates" else own(margins[3:]) * (ceiling[arm] if name == "ratio" else 1)
    chance = np.where(s, f * e, 1 - f * e)
    if name == "audit":
        chance = np.select([audit == 1, audit == 0], [f * (1 - e), 1 - f], chance)
    loss, slopes = objective.terms(margins)
    assert_allclose(loss, -weight @ np.log(chance))
    step = 1e-6 * random.standard_normal(margins.shape)
    change = objective.terms(margins + step)[0] - objective.terms(margins - step)[0]
    assert_allclose(change, 2 * np.sum(slopes * step), rtol=1e-5)


@pytest.mark.parametrize("footing", FOOTINGS)
def test_each_footing_finds_the_truth(data, footing, tmp_path):
    model = UnderreportedUplift(data.recording_features)
    model.fit(data.X, data.s, data.treatment, **knowledge(data, footing)).save(tmp_path / "m")
    plain = uplift.TwoModel().fit(data.X, data.s, data.treatment)
    for each in (model, halfseen.load(tmp_path / "m")):
        assert (each.footing_, each.is_identified_) == (footing, True)
        assert error(each, data) < error(plain, data) / 4
        assert_allclose(each.predict_recording(data.X), data.recording, atol=0.06)
        assert_allclose(list(each.recording_rates_.values()), [0.5, 0.75], atol=0.05)
        assert 0.02 < each.effect_.low < data.uplift.mean() < each.effect_.high < 0.1
    assert_allclose(np.diff(model.predict_outcome(data.X))[:, 0], model.predict(data.X))
    wanted = metrics.qini(data.y, model.predict(data.X), data.treatment).estimate
    assert_allclose(model.score(data.X, data.s, data.treatment), wanted, atol=0.006)


def test_trees_find_what_the_linear_model_cannot():
    random, n = np.random.default_rng(0), 20_000
    X, t = random.standard_normal((n, 3)), random.integers(0, 2, n)
    gap = 2.0 * (np.abs(X[:, 1]) > 0.7) - 1
    y = random.random(n) < expit(1.5 * X[:, 0] + t * gap)
    s, truth = (
        y * (random.random(n) < 0.5 + 0.3 * t),
        expit(1.5 * X[:, 0] + gap) - expit(1.5 * X[:, 0]),
    )
    audited = np.where(random.random(n) < 0.1, y, np.nan)
    linear, boosted = (
        UnderreportedUplift(estimator=each).fit(X, s, t, audited=audited).predict(X) - truth
        for each in (None, Boosting())
    )
    assert np.mean(boosted**2) < 0.2 * np.mean(linear**2)


def test_several_unequal_arms_with_confounding():
    random, n = np.random.default_rng(0), 40_000
    X = random.standard_normal((n, 2))
    chances = np.column_stack([np.full(n, 3.0), np.exp(0.5 * X[:, 0]), np.full(n, 2.0)])
    chances /= chances.sum(axis=1, keepdims=True)
    arm = (random.random((n, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    true = expit(2 * X[:, :1] + np.array([0, 0.8, -0.5]))
    s = random.random(n) < true[np.arange(n), arm] * np.array([0.5, 0.4, 0.9])[arm]
    for known in ({}, {"recording_ratio": {"a": 0.8, "b": 1.8}}):
        model = UnderreportedUplift(control="none")
        model.fit(X, s, np.array(["none", "a", "b"])[arm], propensity=chances, **known)
        assert np.abs(model.predict_outcome(X) - true).mean() < 0.025
        for effect, wanted in zip(model.effect_.values(), (true - true[:, :1]).T[1:], strict=True):
            assert effect.low < wanted.mean() < effect.high < effect.low + 0.2


def test_weak_data_give_a_range_and_say_so():
    data = simulate(10_000, **NULL, **WEAK)
    with pytest.warns(DataWarning, match="cannot tell the effect"):
        model = UnderreportedUplift().fit(data.X, data.s, data.treatment)
    assert effects.average_effect(data.s, data.treatment).is_positive
    assert not model.is_identified_
    assert -0.5 < model.effect_.low < -0.03 and 0.03 < model.effect_.high < 0.5


def test_a_bend_in_complete_records_is_not_taken_for_missing_ones():
    random, n = np.random.default_rng(0), 40_000
    X, t = random.standard_normal((n, 1)), random.integers(0, 2, n)
    margin = -1.5 + 0.6 * X[:, 0] - 0.04 * X[:, 0] ** 2
    s = random.random(n) < expit(margin + 0.4 * t)
    with pytest.warns(DataWarning, match="cannot tell the level"):
        model = UnderreportedUplift()
        model.fit(X, s, t, recording_ratio=1)
    truth = np.mean(expit(margin + 0.4) - expit(margin))
    assert model.effect_.low < truth < model.effect_.high < 0.4
    assert_allclose(model.effect_.low, effects.average_effect(s, t).low)


def test_an_arm_may_have_no_records_or_all(data):
    full = UnderreportedUplift().fit(data.X, np.maximum(data.s, data.treatment), data.treatment)
    truth = 1 - data.y[data.treatment == 0].mean()
    assert truth - 0.2 < full.effect_.low < truth < full.effect_.high < truth + 0.2
    s, t = (data.s * data.treatment)[:3000], data.treatment[:3000]
    none = effects.average_effect(Underreported(s), t, X=data.X[:3000])
    # The control may have any rate from 0 to 1, so the interval is as wide as that, and no wider.
    assert none.high - none.low == pytest.approx(1, abs=0.15) and none.high > s[t == 1].mean()


def test_a_ratio_alone_fixes_the_sign_and_bounds_the_size():
    data = simulate(effect=1.0)
    found = effects.average_effect(Underreported(data.s, recording_ratio=1.5), data.treatment)
    control, treated = (data.s[data.treatment == arm].mean() for arm in (0, 1))
    assert_allclose(found.estimate, treated - 1.5 * control, atol=1e-9)
    assert (
        0 < found.low < found.estimate < data.uplift.mean() < found.estimate / treated < found.high
    )


def test_known_rates_divide_the_outcome(data):
    own = data.recording[np.arange(len(data.s)), data.treatment]
    wanted = metrics.qini(data.s / own, data.uplift, data.treatment)
    for rate in (own, dict(enumerate(data.recording.T))):
        y = Underreported(data.s, recording_rate=rate)
        assert metrics.qini(y, data.uplift, data.treatment) == wanted


def test_a_full_audit_gives_the_true_outcome(data):
    found, wanted = (
        effects.average_effect(y, data.treatment, X=data.X, method="hajek")
        for y in (Underreported(data.s, audited=data.y), data.y)
    )
    assert_allclose([found.low, found.high], [wanted.low, wanted.high])


@pytest.mark.parametrize("settings", [{}, WEAK], ids=["common", "rare"])
def test_audit_intervals_cover(settings):
    found = []
    for seed in range(300):
        data = simulate(1500, 2, random_state=seed, **NULL, **settings)
        y = Underreported(data.s, audited=data.audited)
        found.append(effects.average_effect(y, data.treatment))
    assert_cover_zero(found, 0.92, most_width=1.6 if settings else 1.1)
    assert settings or np.mean([each.low < 0 < each.high for each in found]) <= 0.98


def test_intervals_cover_by_form_alone():
    found = []
    for seed in range(40):
        data = simulate(4000, 2, random_state=seed, **NULL)
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            model = UnderreportedUplift().fit(data.X, records(data, "form"), data.treatment)
        found.append(model.effect_)
    assert_cover_zero(found, 0.89, most_width=2.2)


def test_doubts_add_like_independent_errors():
    def at(value):
        return from_std_error(value, 3, 0.95, 100)

    z = at(0).high / 3
    found = stretched(at(20), [[at(20 - 4 * z), at(20 + 4 * z)], [at(20), at(20 + 12 * z)]])
    assert_allclose([found.low, found.high], [20 - 5 * z, 20 + 13 * z], rtol=1e-3)
    assert_allclose(found.p_value, from_std_error(20, 5, 0.95, 100).p_value, rtol=0.01)


def test_every_figure_includes_the_doubt_about_the_rates():
    data = simulate(8000, 3, **NULL)
    X, t, score = data.X, data.treatment, data.X[:, 0] + data.X[:, 2]
    rates = UnderreportedUplift([2]).fit(X, data.s, t).predict_recording(X)

    def figures(y):
        plan = policy.target(score, value=1, y=y, treatment=t, X=X)
        curve = metrics.uplift_curve(y, score, t, X=X)
        found = [
            effects.average_effect(y, t, X=X),
            effects.subgroup_effects(y, t, X[:, 2], X=X)[0]["effect"],
            metrics.qini(y, X[:, 2], t, X=X),
            metrics.autoc(y, score, t, X=X),
            metrics.compare(y, score, X[:, 1], t, X=X),
            metrics.uplift_at_k(y, score, t, X=X),
            metrics.uplift_calibration(y, score, t, X=X).slope,
            metrics.effect_varies(y, score, t, X=X).qini,
            policy.policy_value(y, score > 0, t, value=1, X=X).versus_random,
            plan.gain,
            plan.curve.best_gain,
        ]
        ends = [(e.low, e.estimate, e.high) for e in found]
        return np.array(
            [*ends, *((c.low[-2], c.gain[-2], c.high[-2]) for c in (curve, plan.curve))]
        )

    fixed = figures(Underreported(data.s, recording_rate=dict(enumerate(rates.T))))
    doubted = figures(Underreported(data.s, [2]))
    assert_allclose(doubted[:, 1], fixed[:, 1], atol=1e-6)
    assert (np.ptp(doubted, axis=1) > 1.1 * np.ptp(fixed, axis=1)).all()
    assert (doubted[:, 0] < 0).all() and metrics.qini(data.s, score, t).p_value < 0.001


def test_other_estimators_and_scikit_learn_take_it(data):
    y, X, t = records(data, "audit")[:9000], data.X[:9000], data.treatment[:9000]
    corrected, plain = (uplift.TwoModel().fit(X, each, t) for each in (y, data.s[:9000]))
    assert error(corrected, data) < 0.7 * error(plain, data)
    assert metrics.qini(y, uplift.cross_fit(UnderreportedUplift(), X, y, t), t).is_positive
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(
            UnderreportedUplift(), X, y, cv=metrics.TrialKFold(2), params={"treatment": t}
        )
    assert scores.min() > 0.005


def test_sensitivity(data):
    s, t = data.s, data.treatment
    found = recording_sensitivity(s, t, [0.01, 1, 1.5], best_rate=0.75)
    assert_allclose(found.flips_at, s[t == 1].mean() / s[t == 0].mean(), rtol=1e-5)
    assert found.table["ratio"] == [1, 1.5]
    wanted = effects.average_effect(Underreported(s, recording_rate={0: 0.5, 1: 0.75}), t)
    assert_allclose([*found.table[1]["effect"].to_dict().values()], [*wanted.to_dict().values()])
    edges = recording_sensitivity(s, t, [found.positive_below, found.negative_above]).table
    assert_allclose([edges[0]["effect"].low, edges[1]["effect"].high], 0, atol=1e-6)
    assert f"{found.flips_at:.3g} times" in str(found)
    assert (
        plot.recording_sensitivity(recording_sensitivity(s, t)).lines[1].get_xdata()
        == found.flips_at
    )
    assert recording_sensitivity(s * t, t).negative_above == np.inf
    assert "too few records" in str(recording_sensitivity(0 * s, t))


@pytest.mark.parametrize(("margin", "guess", "slack"), [(0.04, None, 0.7), (0.02, 0.5, 0.85)])
def test_the_planned_audit_reaches_its_margin(data, margin, guess, slack):
    audited = np.full(len(data.s), np.nan)
    for arm, count in rows_to_audit(data.s, data.treatment, margin, recording_rate=guess).items():
        rows = np.flatnonzero((data.treatment == arm) & (data.s == 0))[:count]
        audited[rows] = data.y[rows]
    found = effects.average_effect(Underreported(data.s, audited=audited), data.treatment)
    assert slack * margin < found.high - found.estimate < margin
    with pytest.raises(InputError, match="out of reach"):
        rows_to_audit(data.s, data.treatment, 0.005)


def test_bad_input(data):
    s, t = data.s, data.treatment
    for given, message in (
        ({}, "Nothing here tells"),
        ({"recording_rate": 0.5, "audited": data.audited}, "only one"),
        ({"recording_rate": 50}, "not percentages"),
        ({"recording_rate": {1: 0.5}}, "given for 1"),
        ({"recording_rate": 0}, "is 0 in row 1"),
        ({"recording_rate": 0.1}, "too small"),
        ({"recording_ratio": 0.1}, "too far from 1"),
        ({"recording_ratio": -1}, "positive"),
        ({"audited": np.where(t, data.audited, np.nan)}, "were audited in 0"),
        ({"audited": ~np.isnan(data.audited)}, "rather than marking"),
        ({"recording_features": [0], "recording_ratio": 1}, "no features"),
    ):
        with pytest.raises(InputError, match=message):
            effects.average_effect(Underreported(s, **given), t)
    with pytest.raises(InputError, match="must be binary"):
        UnderreportedUplift().fit(data.X, data.uplift, t)
    with pytest.raises(InputError, match="jointly"):
        UnderreportedUplift(estimator=LogisticRegression()).fit(data.X, s, t)


def test_demo(run):
    assert "audited rows" in run("demo", "underreported", "--out", "out")
    found, recording = summary()["effects"]["Email"], summary()["recording"]
    assert found["low"] < 0.012 < found["high"] < recording["recorded_effects"]["Email"]["low"]
    model, file = "out/model.halfseen", "out/simulated-underreported.csv"
    run("score", model, file, "--out", "new.csv")
    assert abs(pd.read_csv("new.csv").uplift.mean()) < 0.03
    assert "like those of the trial" in run("target", model, file, "--budget", 1000)
    assert "measured on" in run("target", model, file, "--treatment", "offer")


def test_command(run):
    data = simulate(3000, **WEAK)
    frame = pd.DataFrame(data.X, columns=list("abcd"))
    frame.assign(arm=data.treatment, hit=np.where(data.s, "yes", "no")).to_csv(
        "in.csv", index=False
    )

    def fit(options, status=0):
        shared = "--treatment arm --outcome hit --features a,b --out out --overwrite"
        return run("uplift", "in.csv", *f"{shared} {options}".split(), status=status)

    assert "anywhere from" in fit("--good yes --recording-features d")
    assert summary()["features"] == ["a", "b", "d"] and not summary()["recording"]["is_identified"]
    assert "wide open" in run("target", "out/model.halfseen", "in.csv")
    fit("--good yes --recording-rate 0=0.5,1=0.75 --method boost")
    good = summary()
    # The records are still of "yes", which is now the bad outcome.
    assert "The risk of hit: lower is better" in fit("--good no --recording-rate 0=0.5,1=0.75")
    assert_allclose(summary()["effects"]["1"]["estimate"], good["effects"]["1"]["estimate"])
    for options, message in (
        ("--recording-ratio 1.5 --recording-rate 0.5", "only one of --recording-rate"),
        ("--recording-ratio a", "single number"),
        ("--audited c", "outcome's values"),
        ("--underreported --method tree", "'linear', 'boost'"),
    ):
        assert message in fit(f"--good yes {options}", status=2)


def test_confirmed_tests_in_a_real_trial(real_file):
    table = pd.read_csv(real_file("natural/esti_trial.csv.gz"))
    table = table.dropna(subset=["anytest", "anytest_sr"])
    s, treated = table.anytest, table.group != "Control"
    reference = effects.average_effect(np.maximum(s, table.anytest_sr), treated).estimate
    found = effects.average_effect(Underreported(s, recording_rate={0: 0.46, 1: 0.71}), treated)
    assert reference - 0.1 < found.low < reference < found.high < reference + 0.1
    assert 71 / 46 < recording_sensitivity(s, treated).positive_below < 2.1
