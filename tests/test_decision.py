"""The advice: undecided results, the choice among arms, harmed groups and handfuls of events."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import halfseen
from halfseen import effects, metrics, uplift
from halfseen.analysis.winner import Winner
from halfseen.inference import from_std_error
from halfseen.report.decision import decision_section

TRIAL = {"treatment": "t", "control": 0, "outcome": "y", "good": "high", "method": "two-model"}


def trial(effect, n=800, arms=2, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": random.normal(size=n).round(2), "t": np.arange(n) % arms})
    frame["site"] = random.choice(["north", "south", "west"], n)
    frame["marker"] = 1 * (random.random(n) < 0.3)
    return frame.assign(y=0.5 * frame.x + (frame.t > 0) * effect(frame) + random.normal(size=n))


def decide(frame, features="x", **options):
    result = halfseen.analyze_uplift(frame, **TRIAL | options, features=features)
    return result.summary()["decision"], result.scores.to_frame().advised_arm.astype(str), result


def marks(result):
    lines = decision_section(result.findings.decision).draw(ax=Figure().subplots()).lines
    return {x.get_label(): x.get_xdata()[0] for x in lines if x.get_linestyle() == "--"}


def winner(values, shared=0.5):
    gains = {str(k): from_std_error(v, 1.0, 0.95, 100) for k, v in enumerate(values)}
    return Winner.of(gains, np.full(len(values), shared))


@pytest.mark.parametrize(("n_arms", "critical"), [(1, 1.96), (2, 2.21), (4, 2.44), (8, 2.65)])
def test_the_bar_is_that_of_dunnetts_table(n_arms, critical):
    assert winner(np.zeros(n_arms)).critical == pytest.approx(critical, abs=0.01)


@pytest.mark.parametrize("truth", [[2.0] * 8, [0.0] * 8, [3.0] + [0.0] * 7, [0, 1, 2, 3]])
def test_the_winners_interval_covers_and_its_estimate_is_nearly_fair(truth):
    random, found = np.random.default_rng(0), []
    for _ in range(400):
        values = truth + (random.normal(size=len(truth)) + random.normal()) * 0.5**0.5
        best = winner(values)
        own, gain = truth[int(best.arm)], best.gain
        found.append((gain.low <= own <= gain.high, gain.estimate - own))
    covers, bias = np.mean(found, axis=0)
    assert covers > 0.93 and abs(bias) < 0.45  # the largest of eight equal arms is 1.0 too high


def test_an_inconclusive_trial_is_undecided_and_says_what_would_settle_it():
    frame = trial(lambda f: 0.1, 400)
    decision, advised, _ = decide(frame)
    assert decision["treat"] == "undecided" and set(advised) == {"undecided"}
    gain = decision["gain"]
    size = max(abs(gain["estimate"]), gain["std_error"])
    error = gain["std_error"] * (400 / (400 + decision["more_people"])) ** 0.5
    assert stats.norm.cdf(size / error - 1.96) == pytest.approx(0.8, abs=0.005)


def test_a_clear_loss_keeps_the_control_by_its_name():
    decision, advised, _ = decide(trial(lambda f: -0.5, 400), rename="0=aspirin")
    assert (decision["treat"], decision["more_people"], set(advised)) == ("no one", None, {"0"})
    assert decision["headline"] == "Keep aspirin." and "no one" not in decision["text"]


def test_ties_are_named_and_totals_use_the_corrected_gain():
    frame = trial(lambda f: np.where(f.t == 3, 0, 0.8), arms=4)
    decision, _, _ = decide(frame, value=10, cost=1)
    assert {decision["best_arm"], *decision["tied_with"]} == {"1", "2"}
    assert "tied with" in decision["headline"]
    plain, gain = decision["everyone"][decision["best_arm"]], decision["gain"]
    assert gain["estimate"] < plain["estimate"] and gain["low"] < plain["low"]
    assert decision["totals"]["gain"]["estimate"] == pytest.approx(800 * gain["estimate"])
    assert decision["totals"]["return_on_spend"]["low"] == pytest.approx(1 + gain["low"])


def test_an_arm_of_eight_is_not_crowned():
    frame = trial(lambda f: 0.5, 400)
    frame.loc[:7, ["t", "y"]] = np.column_stack([np.full(8, 2), frame.y[:8] + 5])
    decision, advised, _ = decide(frame)
    assert set(advised) == {"1"} and "too few people" in decision["objections"]["2"]


def test_nothing_is_claimed_on_a_handful_of_events():
    frame = trial(lambda f: 0, 400)
    frame["y"] = 1 * (frame.x >= frame.x[frame.t == 1].nlargest(9).min()) * frame.t
    assert effects.average_effect(frame.y, frame.t).is_positive
    decision, _, result = decide(frame, good=1)
    assert decision["treat"] == "undecided" and "too few events" in decision["headline"]
    assert result.findings.evidence.arms["1"].verdict.is_thin and decision["more_people"] > 0
    assert not result.summary()["verdict"]["1"]["varies"]
    headline = decide(frame.assign(y=1 - frame.y), good=0)[0]["headline"]
    assert "too few people without the event" in headline and "9 with it" in headline


def test_what_would_settle_it_is_counted_in_groups():
    frame = trial(lambda f: 0, 400)
    decision, _, _ = decide(frame.assign(home=frame.index % 100), groups="home")
    assert decision["more_groups"] == np.ceil(decision["more_people"] / 4)
    assert "more groups" in decision["text"] and "more people" not in decision["text"]


def test_a_later_list_follows_the_advice_or_says_why_not():
    frame = trial(lambda f: 0.6 + 0.25 * f.x)
    decision, _, result = decide(frame, value=1, cost=0.3)
    pays = result.model.predict(frame[["x"]]) > 0.3
    assert decision["treat"] == "everyone" and not pays.all()
    for limit in ({}, {"budget": 1000}, {"cost": 0.3}):
        assert halfseen.target(result.model, frame, **limit)["treat"].all()
    plan = halfseen.target(result.model, frame, max_treated=799)
    assert (plan["treat"] == pays).all() and "would pass a limit" in str(plan)
    assert f"peaks with {pays.sum()} rows treated" in str(plan)
    assert "prices are not the trial's" in str(halfseen.target(result.model, frame, cost=0.6))


def test_a_cap_with_no_variation_promises_what_a_random_choice_gains():
    frame = trial(lambda f: 0.4 * f.t, arms=3)
    decision, advised, result = decide(frame, max_treated="30%")
    assert decision["treat"] == "some" and advised.value_counts().to_dict() == {"0": 560, "2": 240}
    at_random = 0.3 * decision["everyone"]["2"]["estimate"]
    assert decision["gain"]["estimate"] == pytest.approx(at_random, rel=0.05)
    assert halfseen.target(result.model, frame).gain.estimate == pytest.approx(800 * at_random)
    assert marks(result) == {}


def test_advice_by_score_names_its_arms_and_rules():
    frame = trial(lambda f: np.where((f.t == 1) == f.marker, 2, 0), 900, arms=3)
    decision, advised, result = decide(frame, "marker", value=1, cost=0.2)
    shares = [f"{(advised == arm).mean():.0%}" for arm in "21"]
    assert decision["headline"].startswith("Give arm 2 to {} and arm 1 to {} of".format(*shares))
    answer = result.paragraphs[0]
    assert "arm 1 for “marker is 1”" in answer and answer.count("95% interval") == 1
    assert marks(result) == {"As advised": pytest.approx(decision["totals"]["spend"])}


def test_the_worst_ranked_are_not_called_harmed_on_a_sign_alone(monkeypatch):
    monkeypatch.setattr("halfseen.analysis.harms.HarmFinder.found", lambda *_: None)
    frame = trial(lambda f: 1.2 * (1 - f.marker))
    gap = frame[frame.marker == 1].groupby("t").y.mean().diff()[1]
    frame.loc[(frame.marker == 1) & (frame.t == 1), "y"] -= gap + 0.15
    decision, _, _ = decide(frame, "marker")
    assert [harm["source"] for harm in decision["harms"]] == ["scores"]
    assert "harm" not in decision["text"]


def test_no_subgroup_is_harmed_where_the_subgroups_are_not_shown_to_differ():
    frame = trial(lambda f: 0, 1200).assign(ward=np.arange(1200) // 150)
    frame["y"] -= frame.groupby(["ward", "t"]).y.transform("mean")
    frame["y"] += frame.t * np.where(frame.ward == 0, -0.58, 0.09)
    decision, _, result = decide(frame, "marker", subgroups="ward")
    assert result.summary()["subgroups"][0]["effect"]["high"] < 0 < decision["gain"]["estimate"]
    assert "no evidence that the effect differs" in str(result) and decision["harms"] == []


@pytest.mark.parametrize(
    ("is_harmed", "options", "source"),
    [
        (lambda f: f.marker == 1, {"features": "x,site,marker"}, "found"),
        (lambda f: f.site == "west", {"features": "x,site,marker"}, "found"),
        (lambda f: f.site == "west", {"subgroups": "site,marker"}, "named"),
        (lambda f: f.marker == 1, {"subgroups": "marker"}, "named"),
    ],
)
def test_a_harmed_group_is_spared_in_the_trial_and_later(is_harmed, options, source, tmp_path):
    frame = trial(lambda f: np.where(is_harmed(f), -0.5, 0.9))
    decision, advised, result = decide(frame, **options)
    (harm,) = decision["harms"]
    assert harm["source"] == source and harm["effect"]["low"] < -0.5 < harm["effect"]["high"]
    assert harm["who"] in decision["headline"]
    assert ((advised == "0") == is_harmed(frame)).all()
    result.model.save(tmp_path / "model")
    later = trial(lambda f: 0, 200, seed=1)
    listed = halfseen.target(tmp_path / "model", later)
    assert (listed.to_frame().treat == ~is_harmed(later)).all() and "harm" in str(listed)
    if source == "named":
        with pytest.raises(halfseen.errors.InputError, match="may harm"):
            halfseen.target(tmp_path / "model", later[["x"]])


def test_a_group_with_no_clear_harm_is_spared_but_can_be_explored():
    frame = trial(lambda f: 1.2 * (1 - f.marker))
    is_marked = frame.marker == 1
    gap = frame[is_marked].groupby("t").y.mean().diff()[1]
    frame.loc[is_marked & (frame.t == 1), "y"] -= gap + 0.1
    decision, advised, result = decide(frame, subgroups="marker")
    assert decision["headline"].endswith("Those people show no benefit.")
    assert set(advised[is_marked]) == {"0"} and not decision["harms"][0]["is_clear"]
    plan = halfseen.target(result.model, frame, explore=0.4, seed=0)
    listed = plan.to_frame()[is_marked]
    assert np.allclose(listed.chance_1, 0.2) and listed.treat.mean() == pytest.approx(0.2, abs=0.08)
    assert np.isfinite(plan.plan.predicted_gain)


def test_the_gain_from_sparing_a_group_is_said_to_be_averaged_over_everyone():
    decision, _, _ = decide(trial(lambda f: -1.0 * f.marker, 400), subgroups="marker")
    assert "Give" not in decision["headline"] and "averaged over everyone" in decision["text"]
    assert "to all but people whose marker is 1" in decision["text"]


def test_a_group_that_gains_less_is_still_treated():
    frame = trial(lambda f: np.where(f.marker, 0.5, 1.5))
    decision, _, _ = decide(frame, "x,marker", subgroups="marker")
    assert (decision["treat"], decision["harms"]) == ("everyone", [])


def test_one_odds_ratio_is_said_to_follow_the_risk():
    random = np.random.default_rng(0)
    x, t = random.normal(size=8000), np.arange(8000) % 2
    y = 1 * (random.logistic(size=8000) < -2.2 + 1.3 * x - 0.9 * t)
    decision, _, _ = decide(pd.DataFrame({"x": x, "t": t, "y": y}), good=0)
    assert decision["follows_risk"] == ["1"] and "baseline risk" in decision["text"]


def test_observational_data_give_no_order():
    decision, _, _ = decide(trial(lambda f: 0.6, 400), observational=True)
    assert "cannot prove" in decision["headline"] and "Give" not in decision["text"]
    assert "E-value" in decision["text"]


def test_the_detectable_variation_grows_with_the_features_to_search():
    def detectable(width):
        random = np.random.default_rng(0)
        X, t, y = random.normal(size=(600, width)), np.arange(600) % 2, random.normal(size=600)
        scores = uplift.cross_fit(uplift.TwoModel(), X, y, t, n_repeats=1)
        return metrics.effect_varies(y, scores, t, X=X).detectable / (2 / 600**0.5)

    assert 2.7 < detectable(1) < 3.1 and 4.2 < detectable(15) < 4.7
