"""Lost outcomes: the weights, the bounds, and when the command withholds its advice."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import summary
from numpy.testing import assert_allclose
from scipy.special import expit

from halfseen import effects, metrics, policy, uplift
from halfseen._causal.study import read_study
from halfseen.errors import DataWarning, InputError
from halfseen.survival import Censored
from halfseen.underreported import Underreported

LOST = {"missing_outcome": "lost"}
DRUG = ["--treatment=drug", "--outcome=died", "--good=0", "--out=out", "--overwrite"]


def drug(n=2000, benefit=0.0, seed=0):
    random = np.random.default_rng(seed)
    severity, age, given = random.normal(size=n), random.normal(60, 10, n), random.integers(0, 2, n)
    died = 1.0 * (random.random(n) < expit(1.2 * severity - 1 - benefit * given))
    frame = pd.DataFrame({"severity": severity, "age": age, "drug": given, "died": died})
    return frame.round(2), random.random(n)


def by_severity(n=2000):
    """The sick leave one arm and the well the other, in equal numbers. The drug does nothing."""
    frame, draw = drug(n)
    is_lost = draw < expit(np.where(frame.drug, 1.5, -1.5) * frame.severity - 1.5)
    return frame.assign(died=frame.died.mask(is_lost))


def analysed(run, frame, *words, status=0):
    frame.to_csv("in.csv", index=False)
    return run("uplift", "in.csv", *DRUG, "--method=two-model", *words, status=status)


def judged(run, frame, *words, status=0):
    frame.to_csv("in.csv", index=False)
    return run("evaluate", "in.csv", *DRUG, "--score=age", *words, status=status)


def test_a_gap_needs_a_meaning():
    t, y = np.arange(40) % 2, np.where(np.arange(40) % 5 < 2, 1.0, np.nan)
    with pytest.raises(InputError, match='row 3 .*missing_outcome="lost"'):
        effects.average_effect(y, t)
    with pytest.raises(InputError, match="Did you mean 'lost'"):
        effects.average_effect(y, t, missing_outcome="loss")
    with pytest.raises(InputError, match="The arm 0 has an outcome in only 0 of its 20"):
        effects.average_effect(np.where(t, np.arange(40), np.nan), t, **LOST)
    y[1] = np.nan
    right = effects.average_effect(np.nan_to_num(y), t)
    for spelled in (y, [None if np.isnan(each) else "yes" for each in y]):
        assert effects.average_effect(spelled, t, missing_outcome="zero") == right


def test_without_features_it_is_the_difference_among_those_seen():
    frame = by_severity()
    seen = frame.dropna()
    found = effects.average_effect(frame.died.map({0: "no", 1: "yes"}), frame.drug, **LOST)
    right = effects.average_effect(seen.died, seen.drug)
    assert_allclose([found.estimate, found.low], [right.estimate, right.low])


@pytest.mark.parametrize("estimand", ["ate", "att"])
def test_the_estimate_is_the_doubly_robust_formula(estimand):
    frame = by_severity(600)
    t, p = frame.drug.to_numpy(), np.where(frame.age > 60, 0.45, 0.55)
    options = {"X": frame[["severity"]], "propensity": p, "baseline": ["severity"], **LOST}
    study = read_study(frame.died, t, options)
    (m0, m1), chance = study.expected.T, study.trial.loss.chance[np.arange(600), t]
    weight = frame.died.notna() / chance * (p if estimand == "att" else 1) / np.where(t, p, 1 - p)
    residual = (frame.died - np.where(t, m1, m0)).fillna(0)
    control, treated = (np.average(residual, weights=weight * (t == arm)) for arm in (0, 1))
    modelled = np.average(m1 - m0, weights=t if estimand == "att" else None)
    found = effects.average_effect(frame.died, t, estimand=estimand, **options)
    assert found.estimate == pytest.approx(modelled + treated - control)


def test_effects_policies_and_models_undo_loss_that_follows_the_features():
    frame = by_severity(6000)
    X, y, t, seen = frame[["severity"]], frame.died, frame.drug, frame.dropna()
    assert effects.average_effect(seen.died, seen.drug).estimate < -0.12
    everyone, options = np.ones(len(t), bool), {"X": X, **LOST}
    for found in (
        effects.average_effect(y, t, **options),
        effects.average_effect(y, t, method="hajek", **options),
        effects.average_effect(y, t, method="horvitz-thompson", propensity=0.5, **options),
        effects.average_effect(y, t, method="matching", **options),
        effects.average_effect(y, t, strata=frame.severity.round(0).clip(-2, 2), **LOST),
        effects.average_effect(Censored(2 - y, y, 1.5, "risk"), t, **options),
        effects.average_effect(Underreported(y, recording_rate=0.9), t, **options),
        policy.policy_value(y, everyone, t, value=1, **options),
        metrics.qini(y, frame.severity, t, **options),
    ):
        assert abs(found.estimate) < min(0.05, 3 * found.std_error)
    for kind in (uplift.TwoModel, uplift.ClassTransform):
        model = kind().fit(X, y, t, **LOST)
        assert model.pos_label_ == 1 and abs(model.predict(X).mean()) < 0.05
    with pytest.raises(InputError, match="no place for lost"):
        metrics.qini(y, frame.severity, t, convention="causalml", **LOST)


def test_rows_that_are_never_seen_are_extrapolated_only_if_few():
    frame = drug(2000)[0]
    X = frame[["severity"]].assign(moved=frame.age > 78)
    with pytest.warns(DataWarning, match="all but rule out that the outcome is seen"):
        effects.average_effect(frame.died.mask(X.moved), frame.drug, X=X, **LOST)
    X["moved"] = frame.age > 68
    y, rest = frame.died.mask(X.moved & (frame.drug == 1)), frame[~X.moved]
    with pytest.raises(InputError, match=r"For 2\d% of the arm 1, .*strata="):
        effects.average_effect(y, frame.drug, X=X, **LOST)
    with pytest.warns(DataWarning, match="Set aside"):
        found = effects.average_effect(y, frame.drug, X=X, strata=X.moved, **LOST)
    right = effects.average_effect(rest.died, rest.drug, X=rest[["severity"]])
    assert found.estimate == pytest.approx(right.estimate, abs=0.2 * right.std_error)


def test_bounds_and_tipping_point_agree_with_plain_arithmetic():
    random, t = np.random.default_rng(0), np.repeat([0, 1], 1000)
    y = np.where(np.arange(2000) % 1000 < 100 + 200 * t, np.nan, random.random(2000) + 0.2 * t)
    found = effects.lost_outcome_bounds(y, t, limits=(0, 1.2))
    control, treated = np.sort(y[100:1000]), y[1300:]
    trimmed = treated.mean() - np.array([control[200:].mean(), control[:700].mean()])
    assert_allclose([found.lee.least, found.lee.most], trimmed)
    gap = (treated.sum() - control.sum()) / 1000
    assert_allclose([found.manski.least, found.manski.most], [gap - 0.12, gap + 0.36])
    assert found.loss_difference.estimate == pytest.approx(0.2)
    tipped = 0.7 * treated.mean() + 0.3 * found.treated.tipping_mean - control.mean()
    assert tipped == pytest.approx(found.effect.estimate - found.effect.low)
    assert found.control.tipping_mean is None  # it would lie above the limit
    assert effects.lost_outcome_bounds(y, t).manski is None
    with pytest.raises(InputError, match="outcomes seen run from"):
        effects.lost_outcome_bounds(y, t, limits=(0, 1))


def test_the_margin_of_a_trimmed_bound_matches_its_spread():
    bounds, t = [], np.arange(600) % 2
    for random in map(np.random.default_rng, range(150)):
        y = np.where(random.random(600) < 0.1 + 0.2 * t, np.nan, random.normal(size=600))
        bounds.append(effects.lost_outcome_bounds(y, t).lee)
    margin = np.mean([each.least - each.low for each in bounds])
    assert margin / 1.96 == pytest.approx(np.std([each.least for each in bounds]), rel=0.15)


def test_nhefs(real_file):
    frame = pd.read_csv(real_file("observational/nhefs.csv.gz"))
    X = frame[["sex", "race", "age", "smokeintensity", "smokeyrs", "wt71"]]
    X = X.join(frame[["education", "exercise", "active"]].astype("category"))
    found = effects.average_effect(frame.wt82_71, frame.qsmk, X=X, propensity="estimate", **LOST)
    assert abs(found.estimate - 3.394) < 0.468 and found.std_error == pytest.approx(0.468, rel=0.2)


def test_no_advice_where_unequal_loss_could_explain_the_result(run):
    frame, draw = drug()
    frame["died"] = frame.died.mask(draw < np.where(frame.drug * frame.died, 0.4, 0.04))
    assert "Unequal loss could explain" in analysed(run, frame, "--all-features")
    found = summary()
    assert found["decision"]["treat"] == "undecided"
    assert found["rows"] == len(pd.read_csv("out/scores.csv")) == 2000
    assert found["lost_outcomes"]["rows"]["1"] == frame.died[frame.drug == 1].isna().sum()
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "Tipping point" in page and "(in doubt)" in page and "ruled out" not in page
    frame.to_csv("new.csv", index=False)
    printed = run("target", "out/model.halfseen", "new.csv", "--out=list.csv")
    assert "neither for nor against" in printed and "not advice to withhold" in printed
    assert "Unequal loss" in printed and "Treat 0 of" in printed and "the gain" not in printed
    analysed(run, drug(300, benefit=2.0)[0], "--features=age")
    printed = run("target", "out/model.halfseen", "new.csv", "--treatment=drug")
    assert "Do not rely on this gain" in printed


def test_a_real_effect_outlasts_heavy_but_equal_loss(run):
    frame, draw = drug(benefit=0.8)
    judged(run, frame.assign(died=frame.died.mask(draw < 0.3)))
    found = summary()["lost_outcomes"]["arms"]["1"]
    assert found["manski"]["least"] < 0 < found["effect"]["low"]
    assert not found["could_explain_result"]


def test_arms_that_lose_different_kinds_of_people(run):
    assert "could explain" not in judged(run, by_severity(), "--features=severity")
    assert summary()["effects"]["1"]["low"] < 0
    assert "different kinds of people, by 'severity'" in judged(run, by_severity())


def test_a_blank_that_may_be_zero_gets_a_question(run):
    frame, draw = drug(300)
    for outcome, good in ((frame.died, "0"), (frame.died * (1 + 99 * draw).round(), "low")):
        right = effects.average_effect(1 - outcome if good == "0" else outcome, frame.drug)
        blank = frame.assign(died=outcome.where(outcome > 0))
        assert "--missing-outcome zero" in judged(run, blank, f"--good={good}", status=2)
        judged(run, blank, f"--good={good}", "--missing-outcome=zero")
        assert summary()["effects"]["1"] == pytest.approx(right.to_dict())
    analysed(run, blank, "--features=age", "--good=low", "--missing-outcome=zero")
    assert "measured" in run("target", "out/model.halfseen", "in.csv", "--treatment=drug")
    scores = frame.assign(died=(500 + 30 * frame.severity).mask(draw < 0.3))
    assert "Outcomes are lost" in judged(run, scores, "--good=low")


def test_losses_and_caps_in_blocks(run, low_limits):
    frame = by_severity(4000).assign(died=lambda each: each.died + each.age / 100)
    frame.loc[frame.died.first_valid_index(), "died"] = 900
    analysed(run, frame, "--all-features", "--good=low", "--missing-outcome=lost")
    found = summary()
    assert abs(found["heavy_tails"]["capped_effects"]["1"]["estimate"]) < 0.05
    share = frame.died[frame.drug == 1].isna().mean()
    assert found["lost_outcomes"]["arms"]["1"]["treated"]["share"] == pytest.approx(share)


def test_blank_times_and_events_are_lost_outcomes_too(run):
    frame, draw = drug(1000)
    frame["days"] = np.where(frame.died, (5 + frame.age).round(), 200)
    words = "--treatment=drug", "--time=days", "--event=died", "--horizon=150", "--good=high"

    def printed(frame, *more, status=0):
        frame.to_csv("in.csv", index=False)
        options = "--score=age", "--out=out", "--overwrite"
        return run("evaluate", "in.csv", *words, *options, *more, status=status)

    selective = frame.assign(days=frame.days.mask(draw < 0.5 * frame.drug * frame.died))
    assert "Unequal loss could explain" in printed(selective)
    plain = effects.lost_outcome_bounds((1 - frame.died).mask(selective.days.isna()), frame.drug)
    found = summary()["lost_outcomes"]["arms"]["1"]
    assert_allclose([found["lee"]["least"], found["lee"]["low"]], [plain.lee.least, plain.lee.low])
    assert found["manski"]["most"] == pytest.approx(plain.manski.most)
    only_events = frame.assign(days=frame.days.where(frame.died > 0))
    assert "its follow-up ended" in printed(only_events, status=2)
    flagged = frame.assign(died=frame.died.where(frame.died > 0))
    assert "--missing-outcome zero" in printed(flagged, status=2)
    assert "are lost" not in printed(flagged, "--missing-outcome=zero")
    coded = Censored(frame.days, frame.died.map({0: "NA", 1: "dead"}), 150, censored=["NA"])
    assert effects.average_effect(coded, frame.drug).n_effective > 990


@pytest.mark.parametrize(
    "job", ["uplift --features=site,age", "evaluate --score=age --features=site"]
)
def test_a_refusal_names_the_files_row_although_earlier_rows_are_left_out(run, job):
    frame, _ = drug(600)
    frame["site"] = np.where(frame.index < 400, "north", "south")
    is_lost = (frame.site == "south") & (frame.drug == 1)
    frame.loc[is_lost, "died"], frame.loc[:99, "drug"] = np.nan, np.nan
    frame.to_csv("in.csv", index=False)
    printed = run(*job.split(), "in.csv", *DRUG, "--missing-outcome=lost", status=2)
    assert f"such as row {is_lost.argmax() + 1} " in printed
