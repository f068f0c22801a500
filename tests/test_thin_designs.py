"""Designs in which some rows cannot compare the arms: short follow-up, lost sites and wedges."""

import re

import numpy as np
import pandas as pd
import pytest

import halfseen
from halfseen import effects, plot
from halfseen.errors import DataWarning, InputError
from halfseen.survival import Censored

TRIAL = {"treatment": "arm", "outcome": "y", "good": "high"}
pytestmark = pytest.mark.filterwarnings("ignore:Set aside|Left out|'clinic' marks repeated")


def judged(frame, **options):
    frame = frame.assign(score=np.random.default_rng(9).normal(size=len(frame)))
    return halfseen.evaluate(frame, score="score", **TRIAL | options)


def late_wave(n=1000):
    """The second wave is followed to time 2 at most, and the arm does nothing."""
    random = np.random.default_rng(0)
    wave, arm = 1 * (random.random(n) < 0.6), np.arange(n) % 2
    time = random.exponential(1 / (0.15 * np.exp(0.7 * wave)))
    end = np.where(wave, random.uniform(1, 2, n), random.uniform(4.5, 8, n))
    return np.minimum(time, end), time < end, arm, wave


def test_a_stratum_that_ends_early_is_refused_with_a_horizon_that_works():
    time, event, arm, wave = late_wave()
    with pytest.raises(InputError, match=r"strata of 'strata': '1'\. Choose") as caught:
        effects.average_effect(Censored(time, event, 4), arm, strata=wave)
    horizon = float(re.findall(r"horizon of (\S+)", str(caught.value))[0])
    tenth = min(np.sort(time[(wave == 1) & (arm == code)])[-10] for code in (0, 1))
    assert horizon == np.floor(100 * tenth) / 100
    found = effects.average_effect(Censored(time, event, horizon), arm, strata=wave)
    assert found.low < 0 < found.high


def test_a_stratum_in_which_all_had_the_event_is_not_refused():
    time, event, arm, wave = late_wave()
    event = np.where(wave, np.arange(len(arm)) % 7 > 0, event) | (wave * time > 1.5)
    assert abs(effects.average_effect(Censored(time, event, 4), arm, strata=wave).estimate) < 0.1


def test_an_extrapolated_hazard_counts_in_the_error():
    time, event, arm, wave = late_wave()
    with pytest.warns(DataWarning, match="about (5[5-9]|6[0-2])% of the rows, a feature"):
        found = effects.average_effect(Censored(time, event, 4), arm, X=wave[:, None])
    # The later deaths come from the first wave alone, whether or not the wave is a feature.
    pooled = effects.average_effect(Censored(time, event, 4), arm)
    assert found.std_error > 0.9 * pooled.std_error


def test_an_extrapolated_hazard_counts_in_the_error_of_a_slope():
    random, arm = np.random.default_rng(0), np.arange(1000) % 2
    entry = random.uniform(0, 5, 1000)
    time = random.exponential(size=1000) / (0.15 * np.exp(0.15 * entry))
    time = np.where(arm * (time < 4), 2 * np.sqrt(time), time)
    y = Censored(np.minimum(time, 6 - entry), time < 6 - entry, 4)
    with pytest.warns(DataWarning, match="extrapolated"):
        slope = effects.best_linear_projection(y, arm, X=entry[:, None], baseline=[0])[1]
    # Over many such trials the slope's spread is 0.031; the rows' own spread gives 0.025.
    assert slope["coefficient"].std_error == pytest.approx(0.031, rel=0.12)


def test_a_subgroup_that_ends_early_is_left_out():
    time, event, arm, wave = late_wave()
    with pytest.warns(DataWarning, match="not followed to the horizon: 'subgroup: 1'"):
        table = effects.subgroup_effects(Censored(time, event, 4), arm, wave)
    assert table["subgroup"] == [0]


def lost_site(n=600):
    random = np.random.default_rng(0)
    site = random.integers(0, 4, n)
    arm = 1 * (random.random(n) < np.array([0.3, 0.5, 0.6, 0.5])[site])
    y = np.where((site == 3) & (arm == 0), np.nan, 3 * site + random.normal(size=n))
    return pd.DataFrame({"site": site, "arm": arm, "y": y})


def test_a_site_that_lost_an_arms_outcomes_is_set_aside():
    frame = lost_site()
    rest = frame[frame.site < 3]
    right = effects.average_effect(rest.y, rest.arm, strata=rest.site).estimate
    with pytest.warns(DataWarning, match="has lost all outcomes of an arm: '3'"):
        found = effects.average_effect(
            frame.y, frame.arm, strata=frame.site, missing_outcome="lost"
        )
    assert found.estimate == pytest.approx(right)
    arms = judged(frame, strata="site", missing_outcome="lost").summary()["arms"]
    assert arms["1"]["difference"]["estimate"] == pytest.approx(right)
    assert arms["0"]["rows"] + arms["1"]["rows"] == len(rest)


def test_such_a_site_is_not_called_too_small_and_pairs_keep_their_losses():
    frame = lost_site()
    with pytest.warns(DataWarning, match="lost too many of an arm's outcomes: 'site: 3'"):
        effects.subgroup_effects(frame.y, frame.arm, frame.site, missing_outcome="lost")
    rows = np.arange(200)
    y = np.where(rows % 10 == 0, np.nan, np.sin(rows))
    assert effects.lost_outcome_bounds(
        y, rows % 2, strata=rows // 2
    ).control.share == pytest.approx(0.2)


def wedge(n=900):
    """Clinics start the treatment one after another, and only the calendar moves the outcome."""
    random = np.random.default_rng(0)
    clinic, month, x = random.integers(0, 24, n), random.integers(0, 5, n), random.normal(size=n)
    y = 0.4 * month + random.normal(size=n)
    frame = {"clinic": clinic, "month": month, "x": x, "arm": 1 * (month > clinic % 4), "y": y}
    return pd.DataFrame(frame)


@pytest.mark.parametrize(
    "options",
    [
        {"features": "x"},
        {"features": "x", "strata": "clinic"},
        {"features": "x", "strata": "clinic,month"},
        {"features": "x,clinic", "strata": "month"},
        {"features": "x,month", "strata": "clinic"},
        {"all_features": True},
        {},
    ],
)
def test_every_road_in_a_stepped_wedge_leads_to_groups_and_periods(options):
    try:
        text = str(halfseen.analyze_uplift(wedge(), **TRIAL, method="two-model", **options))
    except InputError as error:
        text = str(error)
    assert re.search(r"groups\W+clinic\W+strata\W+month|groups=, and 'month' as strata=", text), (
        text
    )


def test_the_effect_within_periods_is_that_of_the_advice():
    frame = wedge()
    right = judged(frame, groups="clinic", strata="month").summary()["arms"]["1"]["difference"]
    offered = judged(frame, strata="clinic").summary()["if_known_beforehand"]
    assert list(offered) == ["month"]
    assert offered["month"]["1"]["estimate"] == pytest.approx(right["estimate"])
    assert right["low"] < 0 < right["high"]
    unasked = judged(frame, strata="month").summary()["arms"]["1"]["difference"]
    assert unasked == pytest.approx(right)


def test_a_left_out_column_splits_the_strata():
    random, n = np.random.default_rng(0), 1500
    site, week = random.integers(0, 3, (2, n))
    arm = 1 * (random.random(n) < np.where(site, 0.15 + 0.35 * week, 0.1 + 0.05 * week))
    y = week * (1 + site) + random.normal(size=n)
    frame = pd.DataFrame({"site": site, "week": week, "arm": arm, "y": y})
    offered = judged(frame, strata="site").summary()["if_known_beforehand"]["week"]["1"]
    right = effects.average_effect(y, arm, strata=frame[["site", "week"]])
    assert offered["estimate"] == pytest.approx(right.estimate, abs=0.02)


def test_repeated_rows_are_not_counted_as_people():
    rows = np.arange(240)
    frame = pd.DataFrame({"patient": rows // 4, "arm": 1 * (rows >= 112), "y": np.sin(rows)})
    found = judged(frame, groups="patient")
    assert [(e["rows"], e["groups"]) for e in found.summary()["arms"].values()] == [
        (112, 28),
        (128, 32),
    ]
    assert re.search(r"Rows +Groups", str(found)) and "People" not in str(found)


def test_no_negative_cost_tips_a_conclusion():
    rows = np.arange(400)
    cost = np.where(rows % 20 < 2, np.nan, 2 + np.sin(rows) + rows % 2)
    found = effects.lost_outcome_bounds(cost, rows % 2)
    assert found.treated.tipping_mean is None
    shifted = effects.lost_outcome_bounds(cost - 2, rows % 2).treated
    assert shifted.tipping_mean == pytest.approx(shifted.assumed_mean - found.effect.low / 0.1)


def test_a_coded_event_is_named_by_its_code():
    rows = np.arange(300)
    frame = pd.DataFrame({"arm": rows % 2, "t": 1 + rows % 7, "cause": rows % 3})
    options = {"time": "t", "event": "cause=1", "competing": "2", "horizon": 5}
    assert "never having cause = 1." in str(judged(frame, outcome=None, **options))


def test_plots_keep_blue_for_the_treatment_and_counts_by_their_names():
    frame = wedge(200)
    lines = plot.overlap(effects.balance(frame[["x"]], frame.arm, propensity="estimate")).patches
    assert [len(set(each.get_edgecolor()[:3])) for each in lines] == [1, 3]
    ax = plot.subgroup_effects(effects.subgroup_effects(frame.y, frame.arm, frame.x > 0))
    _, name, counts, next_name, *_ = ax.get_yticks()
    assert counts - name < 0.6 * (next_name - counts)


def test_a_wedge_with_a_lost_period_is_the_same_in_blocks(request):
    frame = wedge(3000)
    frame.loc[(frame.month == 1) & (frame.arm == 0), "y"] = np.nan
    options = {"strata": "month", "missing_outcome": "lost"}
    whole = judged(frame, **options).summary()["arms"]["1"]
    request.getfixturevalue("low_limits")
    with pytest.raises(InputError, match="stepped wedge"):
        judged(frame, strata="clinic,month")
    found = judged(frame, **options).summary()["arms"]["1"]
    assert found["rows"] == whole["rows"] == (frame.month.isin([2, 3]) & (frame.arm == 1)).sum()
    assert found["difference"] == pytest.approx(whole["difference"])
    assert (whole["groups"], found["groups"]) == (18, None)
