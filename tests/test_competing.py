import io
import shlex

import numpy as np
import pandas as pd
import pytest
from conftest import summary
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import halfseen
from halfseen import effects, metrics, policy, uplift
from halfseen.errors import InputError
from halfseen.plot import survival as plots
from halfseen.survival import Censored, survival_curves

TRIAL = "--treatment t --time time --horizon 1 --good high"
FIT = f"uplift in.csv {TRIAL} --features x --method two-model --out out --overwrite"
JUDGE = f"evaluate in.csv {TRIAL} --score x --out out --overwrite"


def drawn(n=600, on_event=0.5, on_death=1.0, n_arms=2):
    """``end`` is 0 for leaving, 1 for the event and 2 for death. Ratios may be functions of x."""
    random = np.random.default_rng(0)
    x, t = random.standard_normal(n), np.arange(n) % n_arms
    event, death = (np.where(t, by(x) if callable(by) else by, 1) for by in (on_event, on_death))
    times = random.exponential(1 / np.array([np.full(n, 0.3), 0.7 * event, 0.4 * death]))
    return pd.DataFrame({"x": x, "t": t, "time": times.min(axis=0), "end": times.argmin(axis=0)})


def outcome(frame, measure="risk", horizon=1):
    return Censored(frame.time, frame.end, horizon, measure, event_label=1, competing=[2])


def aalen_johansen(time, end, weight, horizon):
    """The risk and the time lost, one time after another."""
    free, risk, lost = 1.0, 0.0, 0.0
    for moment in np.unique(time[time <= horizon]):
        at_risk, now = weight[time >= moment].sum(), time == moment
        step = free * weight[now & (end == 1)].sum() / at_risk
        risk, lost = risk + step, lost + step * (horizon - moment)
        free *= 1 - weight[now & (end > 0)].sum() / at_risk
    return np.array([risk, lost])


@pytest.mark.parametrize("digits", [1, 8])  # with one, every kind of ending is tied
def test_effects_are_aalen_johansens(digits):
    frame, weight = drawn().round(digits), np.random.default_rng(1).uniform(0.5, 2, 600)
    arms = [frame[frame.t == arm] for arm in (0, 1)]
    wanted = np.diff([aalen_johansen(a.time, a.end, weight[a.index], 1) for a in arms], axis=0)[0]
    risk, lost = (
        effects.average_effect(outcome(frame, measure), frame.t, sample_weight=weight)
        for measure in ("risk", "time_lost")
    )
    assert_allclose([risk.estimate, lost.estimate], wanted, atol=1e-10)
    curves = survival_curves(outcome(frame), frame.t, sample_weight=weight).values()
    assert_allclose(risk.std_error, np.hypot(*(c.std_error[-1] for c in curves)), rtol=0.01)


@pytest.mark.parametrize("size", [1, 5])
def test_a_curves_error_is_the_jackknifes(size):
    frame = drawn(120).round(1)
    weight, groups = np.random.default_rng(1).uniform(0.5, 2, 120), np.arange(120) // (2 * size)
    options = {"sample_weight": weight, "groups": groups if size > 1 else None}
    curve = survival_curves(outcome(frame, horizon=0.6), frame.t, **options)[0]
    time, end, weight, groups = (
        np.asarray(e)[::2] for e in (frame.time, frame.end, weight, groups)
    )
    shares = np.bincount(groups, weight) / weight.sum()
    inflation = np.sqrt(1 - 1 / len(shares)) / (1 - shares) if size > 1 else 1
    for step in (3, -1):
        risks = [
            aalen_johansen(time, end, weight * (1 + 1e-6 * (groups == g)), curve.time[step])[0]
            for g in range(-1, len(shares))
        ]
        slopes = inflation * (np.array(risks[1:]) - risks[0]) / 1e-6
        assert_allclose(curve.std_error[step], np.linalg.norm(slopes), rtol=1e-4)
        assert curve.low[step] < risks[0] < curve.high[step]
    assert list(curve.number_at_risk([0, 0.25, 0.6])) == [np.sum(time >= t) for t in (0, 0.25, 0.6)]
    assert_allclose(curve.survival + curve.risk + curve.competing.risk, 1)


def test_an_arm_without_events_still_has_a_band():
    frame = drawn(100, on_event=1e-9)
    assert 0.07 < survival_curves(outcome(frame), frame.t)[1].high[-1] < 0.12


def test_published_incidences(real_file):
    bmt = pd.read_csv(real_file("trials/bmt.csv.gz"))
    mgus = pd.read_csv(real_file("observational/mgus2.csv.gz"))
    for table, horizon, control, wanted in (
        (bmt[["cgvhtime", "cgvh", "stat", "survtime", "tx"]], 1, "BM", [8200, 543, 9184, 391]),
        (mgus[["ptime", "pstat", "death", "futime", "sex"]], 120, "F", [739, 108, 553, 86]),
    ):
        time, event, died, last, arm = (table[name] for name in table)
        y = Censored(time, event, horizon, "risk", competing_event=died, competing_time=last)
        curves = survival_curves(y, arm, control=control).values()
        assert [round(1e4 * e[-1]) for c in curves for e in (c.risk, c.std_error)] == wanted
        effect = effects.average_effect(y, arm, control=control).estimate
        assert_allclose(1e4 * effect, wanted[2] - wanted[0], atol=1)
    with pytest.raises(InputError, match="9 row.*Mark those who died"):
        effects.average_effect(Censored(bmt.cgvhtime, bmt.cgvh, 1, "risk"), bmt.tx == "PB")


def test_a_competing_event_counts_only_where_it_came_first():
    y = Censored(
        [5, 5, 5, 5, 5, 5, 5],
        [0, 0, 0, 1, 1, 1, 0],
        9,
        "risk",
        competing_event=[1, 1, 1, 1, 1, 1, 0],
        competing_time=[4, 5, 6, 4, 5, 6, None],
    )
    assert y.endings().kind.tolist() == [2, 2, 0, 2, 1, 1, 0]
    assert y[[0, 2, 6]].endings().time.tolist() == [4, 5, 5]


def test_every_code_needs_a_meaning():
    frame = drawn()
    time, end, t = frame.time, frame.end, frame.t
    wanted = effects.average_effect(Censored(time, end == 1, 1), t).estimate
    for given in ({"censored": [0, 2]}, {"censored": np.array([2, 0]), "event_label": 1}):
        assert effects.average_effect(Censored(time, end, 1, **given), t).estimate == wanted
    stated = effects.average_effect(Censored(time, end == 1, 1, "risk", competing=[]), t)
    assert_allclose(stated.estimate, -wanted)
    for event, given, message in (
        (end == 1, {}, r"competing_event=.*competing=\[\]"),
        (np.where(end == 1, "home", "died"), {"event_label": "home"}, r"competing=\['died'\]"),
        (end, {"event_label": 1}, r"is 2\?.*competing=\[2\].*censored=\[0, 2\]"),
        (end, {"event_label": 1, "censored": [0]}, r"is 2\?"),
        (end.replace(0, 3), {"event_label": 1, "competing": 2}, r"is 3\?"),
        (end, {"event_label": 1, "competing": [1, 2]}, "two meanings"),
        (end, {"event_label": 7, "competing": [2]}, "No row has"),
        (end == 1, {"competing": end == 2}, "competing_event="),
        (end == 1, {"competing_event": end}, "true or false"),
        (end == 1, {"competing_event": (end == 2)[1:]}, "599 rows"),
        (end == 1, {"competing_time": time}, "no competing_event"),
    ):
        with pytest.raises(InputError, match=message):
            effects.average_effect(Censored(time, event, 1, "risk", **given), t)
    with pytest.raises(InputError, match="time_lost"):
        Censored(time, end, 1, competing=[2])


def test_a_risk_that_no_death_could_move_needs_no_statement():
    frame = drawn()
    frame = frame[(frame.end == 1) | (frame.time >= 1) | (frame.index < 10)]
    event = np.where(frame.end == 1, "dead", "not dead")
    unsaid, stated = (
        effects.average_effect(Censored(frame.time, event, 1, "risk", **given), frame.t)
        for given in ({"event_label": "dead"}, {"censored": ["not dead"]})
    )
    assert unsaid == stated and ((frame.end != 1) & (frame.time < 1)).any()


def test_models_metrics_and_policies(tmp_path):
    frame = drawn(4000, on_event=1, on_death=lambda x: np.exp(1.5 * np.tanh(x)))
    total = 0.7 + 0.4 * np.exp(1.5 * np.tanh(frame.x.to_numpy()))
    truth = 0.7 * (np.expm1(-1.1) / 1.1 - np.expm1(-total) / total)
    rank = truth.argsort().argsort() / len(truth)
    for found, wanted in (
        (metrics.qini(outcome(frame), truth, frame.t), np.cov(truth, rank)[0, 1]),
        (
            policy.policy_value(outcome(frame), truth < 0, frame.t, value=-1),
            truth.clip(max=0).mean(),
        ),
    ):
        assert abs(found.estimate - abs(wanted)) < 3 * found.std_error
    days = outcome(frame.assign(time=100 * frame.time), "time_lost", 100)
    uplift.TwoModel().fit(frame[["x"]], days, frame.t).save(tmp_path / "m")
    predicted = halfseen.load(tmp_path / "m").predict(frame[["x"]])
    assert np.corrcoef(predicted, truth)[0, 1] > 0.8 and predicted.min() < -3


def test_the_command_asks_and_its_advice_is_right(run):
    frame = drawn()
    late = (frame.end == 0) & (frame.index % 3 == 0)  # died after leaving
    frame["died"], frame["relapse"] = 1 * ((frame.end == 2) | late), 1 * (frame.end == 1)
    frame["last"] = frame.time + 0.1 * (late | (frame.end == 1))
    frame.to_csv("in.csv", index=False)
    wanted = effects.average_effect(outcome(frame), frame.t).estimate

    def judge(options, status=0):
        return run(*shlex.split(f"{JUDGE} {options}"), status=status)

    assert "--competing 2" in judge("--event end=1", 2)
    assert "--competing died=1@last" in judge("--event relapse", 2)
    assert "if the event could still have come, --censored 0" in judge("--event relapse", 2)
    assert "--competing died=1@last" in judge("--event relapse --censored 0")
    assert "--competing died=1@last" in judge("--event relapse --competing died", 2)
    for options in ("--event end --competing 2", "--event relapse --competing died=1@last"):
        assert "had a competing event" in judge(options)
        assert_allclose(summary()["effects"]["1"]["estimate"], wanted)
    judge("--event end --competing 2 --measure restricted-mean")
    lost = effects.average_effect(outcome(frame, "time_lost"), frame.t).estimate
    assert_allclose(summary()["effects"]["1"]["estimate"], lost)
    assert "Did you mean 'died'" in judge("--event relapse --competing deid", 2)
    assert "both a feature" in judge("--event relapse --competing died@last --features died", 2)
    frame.assign(died=frame.died.mask(late)).to_csv("in.csv", index=False)
    assert "is blank in" in judge("--event relapse --competing died@last", 2)
    frame.drop(columns=["died", "last"]).to_csv("in.csv", index=False)
    assert "any other event as censoring" in judge("--event relapse")
    assert "end = 0 or 2" in judge("--event end --censored 0,2")


@pytest.mark.parametrize(
    ("n", "on_event", "on_death", "competing", "concern"),
    [
        (2000, 1, 3, "2", "worse"),
        (2000, 1, 3, "2:good", None),
        (8000, 0.3, 1, "2", None),  # deaths rise, but only since fewer relapse first
        (4000, 1, lambda x: np.where(x < -0.5, 3.5, 0.2), "2", "worse in the top"),
    ],
)
def test_objections(n, on_event, on_death, competing, concern):
    options = {"time": "time", "event": "end", "horizon": 1, "good": "high", "competing": competing}
    frame = drawn(n, on_event, on_death)
    result = halfseen.evaluate(frame, score="x", treatment="t", **options)
    found = result.summary()["competing_effects"]["1"]
    assert found["concern"] == concern
    deaths = Censored(frame.time, frame.end, 1, "risk", event_label=2, competing=[1])
    assert_allclose(found["effect"]["estimate"], effects.average_effect(deaths, frame.t).estimate)
    assert (found["effect"]["low"] > 0) == (concern != "worse in the top")


def test_a_drug_that_kills_first_is_not_advised(run):
    drawn(1500, 1, 4).to_csv("in.csv", index=False)
    run(*FIT.split(), "--event", "end", "--competing", "2")
    assert summary()["effects"]["1"]["high"] < 0
    assert summary()["decision"]["treat"] not in ("everyone", "by score")


def test_target_reads_a_new_trial_as_in_training(run):
    frame = drawn(400, 0.3)
    frame = frame.assign(died=1 * (frame.end == 2), last=frame.time, end=1 * (frame.end == 1))
    frame.to_csv("in.csv", index=False)
    run(*FIT.split(), "--event", "end", "--competing", "died@last")

    def gain(new):
        return halfseen.target("out/model.halfseen", new, treatment="t").gain.estimate

    assert 0 < gain(frame) != gain(frame.assign(died=0))
    frame.drop(columns="died").to_csv("new.csv", index=False)
    assert "'died'" in run("target", "out/model.halfseen", "new.csv", "--treatment=t", status=2)


def test_evaluate_says_what_recording_rests_on():
    random, t = np.random.default_rng(0), np.arange(3000) % 2
    recorded = random.random(3000) < 0.4 * (0.5 + 0.3 * t)
    frame = pd.DataFrame({"x": random.random(3000), "t": t, "y": 1 * recorded})
    options = {"score": "x", "treatment": "t", "outcome": "y", "good": 1}
    found = halfseen.evaluate(frame, recording_rate={0: 0.5, 1: 0.8}, **options).summary()
    assert found["effects"]["1"]["low"] < 0 < found["effects"]["1"]["high"]
    assert found["recording"]["recorded_effects"]["1"]["low"] > 0
    assert_allclose(list(found["recording"]["rates"].values()), [0.5, 0.8])


@pytest.mark.parametrize("n_arms", [2, 7])
def test_no_text_covers_a_curve_or_other_text(n_arms):
    frame = drawn(200 * n_arms, n_arms=n_arms)
    curves = survival_curves(outcome(frame), frame.t, control=0)
    figure = Figure(figsize=(6.2, plots.height_for(curves)), layout="constrained")
    ax = plots.survival_curves(curves, figure.subplots())
    figure.savefig(io.BytesIO(), format="png")
    panels = ax.child_axes or [ax]
    texts = [text for panel in panels for text in panel.texts]
    assert [text.get_text() for text in texts].count("200") == n_arms
    boxes = [each.get_window_extent() for each in (*texts, *panels, ax.get_legend()) if each]
    assert all(box.count_overlaps(boxes) == 1 and box.y0 >= 0 for box in boxes)
