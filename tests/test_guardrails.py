"""Outcomes that the advice must not worsen."""

import re

import numpy as np
import pandas as pd
import pytest
from test_decision import decide, trial

import halfseen
from halfseen import effects
from halfseen.errors import InputError
from halfseen.report.decision import decision_section


def with_complaints(frame, rise):
    draws = np.arange(len(frame)) * 0.618034 % 1  # evenly spread, so no arm is unlucky
    return frame.assign(complaint=1 * (draws < 0.2 + rise))


def test_the_arm_that_worsens_one_gives_way_to_the_next():
    frame = trial(lambda f: 0.6 * f.t, 600, arms=3)
    frame = with_complaints(frame, 0.3 * (frame.t == 2))
    decision, advised, result = decide(frame, None, all_features=True, guardrail="complaint=low")
    assert set(advised) == {"1"} and "guardrail rules out" in decision["objections"]["2"]
    assert "complaint" not in result.summary()["features"]
    plain = effects.average_effect(frame.complaint, frame.t, control=0)[1]
    found = decision["guardrails"]["complaint"]
    assert found["effect"]["high"] == pytest.approx(plain.high) and found["finding"] == "unclear"
    end = f"{100 * plain.high:.1f}"
    assert f"to +{end}): no harm is shown, but it could worsen by up to {end} " in decision["text"]


def test_a_policy_that_worsens_one_is_not_advised_though_its_arm_does_not():
    frame = trial(lambda f: np.sign(f.x))
    frame = with_complaints(frame, 0.19 * frame.t * np.sign(frame.x))
    frame["complaint"] = np.where(frame.complaint, "yes", "no")
    decision, advised, _ = decide(frame, guardrail="complaint=low")
    assert (decision["treat"], decision["objections"], set(advised)) == ("no one", {}, {"0"})
    assert "rules out choosing people by score" in decision["text"]


def test_a_later_list_is_checked(tmp_path):
    frame = trial(lambda f: 1 + 0.8 * np.tanh(f.x), 2000)
    rise = 0.19 * np.sign(frame.x)  # nothing on average
    frame = with_complaints(frame, frame.t * rise)
    decision, _, result = decide(frame, guardrail="complaint=low")
    result.model.save(path := tmp_path / "model")
    assert decision["treat"] == "everyone"
    assert halfseen.target(path, frame).plan.n_treated == len(frame)
    with pytest.raises(InputError, match="guardrail rules out this list") as caught:
        halfseen.target(path, frame, max_treated="30%")
    assert float(re.findall(r"complaint by (\S+)", str(caught.value))[0]) == pytest.approx(
        19, abs=4
    )
    text = " ".join(halfseen.target(path, frame, max_treated="98%").paragraphs)
    assert abs(float(re.findall(r"complaint changes by (\S+)", text)[0])) < 2


def test_lost_values_and_the_good_direction():
    frame = trial(lambda f: 0.6, 400)
    frame["margin"] = (frame.x - frame.t).mask(frame.index % 7 == 0)
    options = {"guardrail": "margin=high", "missing_outcome": "lost"}
    decision, _, result = decide(frame, **options)
    effect = result.summary()["guardrails"]["margin"]["arms"]["1"]["effect"]
    assert decision["treat"] == "no one" and effect["estimate"] == pytest.approx(-1, abs=0.05)
    assert decision_section(result.findings.decision).draw is None  # no arm is left to plot


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("marker", "Which way"),
        ("marker=low,marker=high", "twice"),
        ("x=low", "both --?guardrail|both guardrail"),
        ("y=low", "both"),
        ("site=low", "yes and no"),
        ("gaps=low", "blank in"),
    ],
)
def test_refusals(given, message):
    frame = trial(lambda f: 0, 100)
    with pytest.raises(InputError, match=message):
        decide(frame.assign(gaps=frame.marker.where(frame.marker > 0)), guardrail=given)


def test_guardrails_and_harmed_groups_run_in_blocks(run, low_limits):
    frame = trial(lambda f: np.where(f.marker | (f.site == "west"), -1, 1.5), 2000)
    with_complaints(frame, 0).to_csv("in.csv", index=False)
    options = "--treatment t --outcome y --good high --features x,marker --method two-model"
    options += " --subgroups site --guardrail complaint=low --out out"
    assert "The guardrail complaint" in run("uplift", "in.csv", *options.split())
    is_spared = pd.read_csv("out/scores.csv").advised_arm == 0
    assert (is_spared == ((frame.marker == 1) | (frame.site == "west"))).all()
