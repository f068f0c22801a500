"""Strata, the checks that find them, sample ratios, and amounts as arms."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import stats
from sklearn.model_selection import cross_val_score

import halfseen
from halfseen import effects, metrics, policy, uplift
from halfseen.errors import DataWarning, InputError
from halfseen.survival import Censored

TRIAL = {"treatment": "t", "outcome": "y", "good": "high"}
pytestmark = pytest.mark.xdist_group("designs")


def ramp_up(n=1600, seed=0):
    """The share treated and the outcome both rise by the week. The effect is x."""
    random = np.random.default_rng(seed)
    week, x = random.integers(0, 4, n), random.normal(size=n)
    t = 1 * (random.random(n) < np.array([0.1, 0.2, 0.5, 0.6])[week])
    y = 2 * week + t * x + random.normal(size=n)
    return pd.DataFrame({"week": week + 1, "x": x, "t": t, "y": y})


def judged(frame, **options):
    return halfseen.evaluate(frame.assign(score=frame.x), score="score", **TRIAL, **options)


def refusal(call, *args, **options):
    with pytest.raises(InputError) as caught:
        call(*args, **options)
    return str(caught.value)


def test_the_effect_and_its_error_are_neymans():
    frame = ramp_up()
    cells = frame.groupby(["week", "t"]).y.agg(["mean", "var", "size"]).unstack()
    share = cells["size"].sum(axis=1) / len(frame)
    found = effects.average_effect(frame.y, frame.t, strata=frame.week)
    assert found.estimate == pytest.approx(share @ (cells["mean"][1] - cells["mean"][0]))
    variance = share**2 @ (cells["var"] / cells["size"]).sum(axis=1)
    assert found.std_error == pytest.approx(variance**0.5, rel=0.03)


def test_several_columns_arms_and_weights():
    random, frame = np.random.default_rng(1), ramp_up()
    frame = frame.assign(t=frame.t * random.integers(1, 3, len(frame)), side=frame.x > 0)
    frame["w"] = 0.5 + random.random(len(frame))
    sums = frame.assign(y=frame.y * frame.w).groupby(["week", "side", "t"])[["y", "w"]].sum()
    means, share = (sums.y / sums.w).unstack(), sums.w.unstack().sum(axis=1) / frame.w.sum()
    found = effects.average_effect(
        frame.y, frame.t, control=0, strata=frame[["week", "side"]], sample_weight=frame.w
    )
    for arm in (1, 2):
        assert found[arm].estimate == pytest.approx(share @ (means[arm] - means[0]))


@pytest.mark.parametrize("rows_each", [1, 3])
def test_pairs_of_rows_or_of_groups_get_the_paired_t_test(rows_each):
    random, unit = np.random.default_rng(0), np.arange(24 * rows_each) // rows_each
    y = 5 * random.normal(size=12)[unit // 2] + random.normal(size=len(unit))
    groups = unit if rows_each > 1 else None
    found = effects.average_effect(y, unit % 2, strata=unit // 2, groups=groups)
    control, treated = y.reshape(12, 2, -1).mean(axis=2).T
    wanted = stats.ttest_rel(treated, control).confidence_interval()
    assert (found.low, found.high) == pytest.approx(tuple(wanted))


def test_a_stratum_with_one_arm_is_set_aside():
    frame = ramp_up()
    more = pd.concat([frame, frame[:100].assign(week=9, t=1, y=50)], ignore_index=True)
    wanted = effects.average_effect(frame.y, frame.t, strata=frame.week)
    with pytest.warns(DataWarning, match="Set aside 100 row.*'week'.*'9'"):
        found = effects.average_effect(more.y, more.t, strata=more.week)
    assert (found.low, found.high) == pytest.approx((wanted.low, wanted.high))
    with pytest.warns(DataWarning):
        summary = judged(more, strata="week").summary()
    assert summary["rows"] == len(frame) and summary["strata"]["count"] == 4
    assert summary["effects"]["1"]["estimate"] == pytest.approx(wanted.estimate)


def test_strata_that_cannot_serve_are_refused():
    frame = ramp_up()

    def message(strata, **options):
        return refusal(effects.average_effect, frame.y, frame.t, strata=strata, **options)

    assert "groups=" in message(frame.t)
    assert "stratum is missing" in message(frame.week.where(frame.index > 0))
    assert "has 5 rows" in message(np.arange(5))
    assert "column itself" in message("week")
    assert "adjust_for" in message(frame.week, X=frame[["x"]], propensity="estimate")


def test_star_within_schools(real_file):
    star = pd.read_csv(real_file("trials/star.csv.gz")).dropna(subset=["readk", "mathk"])
    star = star[star.stark.isin(["small", "regular"])]
    y, t, school = star.readk + star.mathk, star.stark == "small", star.schoolidk
    for estimand, wanted in {"ate": 16.199, "overlap": 15.998}.items():
        with pytest.warns(DataWarning, match="Set aside 13 row"):
            found = effects.average_effect(y, t, strata=school, estimand=estimand)
        assert found.estimate == pytest.approx(wanted, abs=5e-4)
    for codes in (school, school + 7e8, "s" + school.astype(str)):
        assert "as strata=" in refusal(effects.average_effect, y, t, X=codes.to_frame("c"))


def test_models_metrics_and_policies_learn_nothing_from_the_ramp():
    frame = ramp_up()
    X, y, t, week = frame[["x"]], frame.y, frame.t, frame.week
    assert uplift.TwoModel().fit(X, y, t).predict(X).mean() > 1.5
    for model in (uplift.TwoModel(), uplift.ClassTransform()):
        assert np.abs(model.fit(X, y, t, strata=week).predict(X) - frame.x).mean() < 0.2
    scores = uplift.cross_fit(uplift.TwoModel(), X, y, t, strata=week, n_repeats=1)
    assert "strata=" in refusal(metrics.qini, y, scores, t)
    top = metrics.uplift_at_k(y, scores, t, k=0.5, strata=week)
    assert top.low < np.sqrt(2 / np.pi) < top.high < top.low + 0.6
    gain = policy.policy_value(y, week > 2, t, value=1, strata=week)
    assert gain.low < 0 < gain.high < 0.2
    with sklearn.config_context(enable_metadata_routing=True):
        given = {"treatment": t, "strata": week}
        qinis = cross_val_score(uplift.TwoModel(), X, y, cv=2, params=given)
    held = frame[:800]
    assert qinis[0] == pytest.approx(
        metrics.qini(held.y, held.x, held.t, strata=held.week).estimate
    )


def test_follow_up_may_end_earlier_in_later_waves():
    random, n = np.random.default_rng(0), 3000
    wave, t = np.arange(n) % 2, 1 * (random.random(n) < 0.5)
    time = random.exponential(np.where(wave & t, 0.3, 3))
    end = np.where(wave, random.exponential(0.7, n), 9)
    y = Censored(np.minimum(time, end), time < end, 1, "risk", competing=[])
    found = effects.average_effect(y, t, strata=wave)
    assert found.low < (np.exp(-1 / 3) - np.exp(-1 / 0.3)) / 2 < found.high < found.low + 0.15


def test_blocks_give_the_same(tmp_path, request):
    frame = ramp_up(2600)
    frame = frame.assign(week=frame.week.where(frame.index > 20, 9), score=frame.x)
    frame = frame.assign(t=frame.t * (frame.week < 9), y=frame.y.mask(frame.index % 500 == 30))
    frame.to_csv(path := tmp_path / "in.csv", index=False)
    options = TRIAL | {"score": "score", "strata": "week", "missing_outcome": "lost"}
    with pytest.warns(DataWarning):
        wanted = halfseen.evaluate(path, **options).summary()["effects"]["1"]
        request.getfixturevalue("low_limits")
        found = halfseen.evaluate(path, **options).summary()["effects"]["1"]
    assert (found["low"], found["high"]) == pytest.approx((wanted["low"], wanted["high"]))


def test_a_wave_is_offered_as_strata_and_never_excluded_unasked():
    frame = ramp_up()
    asked = refusal(halfseen.analyze_uplift, frame, **TRIAL)
    assert asked.endswith("strata='week' all_features=True") and "exclude" not in asked
    stop = refusal(halfseen.analyze_uplift, frame, all_features=True, **TRIAL)
    assert stop.index("known before") < stop.index("strata='week'") < stop.index("exclude")
    stop = refusal(halfseen.analyze_uplift, frame, all_features=True, split_by="week", **TRIAL)
    assert "strata='week'" in stop


@pytest.mark.parametrize("choice", [{"exclude": "week"}, {"features": "x"}])
def test_leaving_a_wave_out_gives_no_advice(choice):
    frame = ramp_up(600)
    summary = halfseen.analyze_uplift(frame, method="two-model", **TRIAL, **choice).summary()
    within = summary["if_known_beforehand"]["week"]["1"]
    assert within["low"] < 0 < within["high"] < summary["effects"]["1"]["low"]
    assert summary["decision"]["treat"] == "undecided"
    assert "--strata week" in summary["decision"]["text"]


def test_a_consequence_of_treatment_leaves_the_advice_standing():
    frame = ramp_up(600)
    assert "if_known_beforehand" not in judged(frame, afterwards="week").summary()
    random = np.random.default_rng(2)
    opened = 1 * (random.random(600) < 0.2 + 0.5 * frame.t)
    frame = frame.assign(week=opened, y=opened + random.normal(size=600) / 2)
    frame = frame.rename(columns={"week": "opened"})
    found = halfseen.analyze_uplift(frame, method="two-model", exclude="opened", **TRIAL).summary()
    assert found["if_known_beforehand"]["opened"]["1"]["low"] < 0
    assert found["decision"]["treat"] == "everyone"


@pytest.mark.parametrize("as_text", [True, False])
def test_repeated_people_are_grouped(as_text):
    random, who = np.random.default_rng(0), np.arange(900) // 6
    x, taste, side = random.normal(size=(3, 150))[:, who]
    frame = pd.DataFrame({"code": who, "x": x, "t": 1 * (side > 0), "y": taste})
    frame["code"] = [f"c{each}" for each in who] if as_text else who
    assert "groups='code'" in refusal(halfseen.analyze_uplift, frame, **TRIAL)
    with pytest.warns(DataWarning, match="'code' marks repeated people"):
        found = judged(frame, exclude="code").summary()
    assert found["effects"] == judged(frame, groups="code", features="x").summary()["effects"]


def test_whole_numbers_of_a_randomised_trial_raise_no_alarm():
    random = np.random.default_rng(0)
    X = np.floor(random.lognormal(np.linspace(-1, 5, 40), size=(1000, 40)))
    for share in (0.03, 0.5):
        y, t = random.normal(size=1000), random.random(1000) < share
        found = effects.average_effect(y, t, X=X, outcome_predictions=np.zeros(1000))
        assert found.estimate == pytest.approx(y[t].mean() - y[~t].mean())


def is_mismatch(n_treated, n, propensity, **options):
    try:
        y, t = np.arange(n) % 7, np.arange(n) < n_treated
        effects.average_effect(y, t, propensity=propensity, **options)
    except InputError as error:
        assert "sample-ratio mismatch" in str(error)
        return True
    return False


def test_a_mismatch_is_an_exact_test_beyond_rounding():
    least = int(stats.binom.ppf(0.0005, 1000, 0.5))
    assert is_mismatch(least - 1, 1000, 0.5) and not is_mismatch(least, 1000, 0.5)
    assert not is_mismatch(100_000, 300_000, 0.33) and is_mismatch(100_000, 300_000, 0.3301)
    assert is_mismatch(9400, 20_000, np.tile([0.3, 0.7], 10_000))
    assert is_mismatch(9400, 20_000, {0: 0.5, 1: 0.5})
    assert not is_mismatch(9400, 20_000, None)


def test_a_mismatch_counts_randomised_units():
    rows = np.arange(3000)
    assert not is_mismatch(2000, 3000, 0.5, groups=np.where(rows < 2000, rows // 20, rows // 10))
    assert is_mismatch(1500, 3000, 0.5, groups=np.where(rows < 1500, rows // 20, rows // 5))
    assert not is_mismatch(2000, 3000, 0.5, sample_weight=np.where(rows < 2000, 1, 2))


def test_a_mismatch_is_counted_before_rows_are_left_out():
    frame = ramp_up(1000).assign(t=np.arange(1000) % 2).drop(columns="week")
    unscored = frame.assign(x=frame.x.mask((frame.t == 1) & (frame.index < 500)))
    with pytest.warns(DataWarning, match="Left out 250"):
        assert judged(unscored, propensity=0.5).summary()["rows"] == 750
    assert "of the 1,000 rows" in refusal(judged, unscored, propensity=1 / 3)


def test_amounts_are_refused_and_then_banded():
    frame = ramp_up(600).drop(columns="week")
    frame["t"] = np.random.default_rng(0).integers(0, 31, 600) / 10 * (frame.index % 3 > 0)
    assert "np.searchsorted" in refusal(effects.average_effect, frame.y, frame.t, control=0)
    options = TRIAL | {"control": 0, "all_features": True, "method": "two-model"}
    assert "bands='" in refusal(halfseen.analyze_uplift, frame, **options)
    assert "rising" in refusal(halfseen.analyze_uplift, frame, bands=[2, 1], **options)
    result = halfseen.analyze_uplift(frame, bands=[0, 1, 2], **options)
    rows = {each["arm"]: each["rows"] for each in result.summary()["overlap"]}
    counts = pd.cut(frame.t, [-1, 0, 1, 2, 3]).value_counts(sort=False).tolist()
    names = ["0", "t over 0 up to 1", "t over 1 up to 2", "t over 2"]
    assert rows == dict(zip(names, counts, strict=True))
    plan = halfseen.target(result.model, frame, treatment="t").plan
    means = frame.y.groupby(pd.cut(frame.t, [-1, 0, 1, 2, 3], labels=names), observed=True).mean()
    assert 0 < plan.gain.low < (means[plan.arm] - means["0"]).sum() < plan.gain.high
