import io

import numpy as np
import pytest
from matplotlib.dates import num2date
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from halfseen import datasets, effects, explain, metrics, plot, policy, pu, uplift
from halfseen.plot.style import shortened

TRIAL, LABELS = datasets.make_uplift(1500, 3), datasets.make_pu(1500, 3)
ARMS = np.where(TRIAL.treatment, np.where(np.arange(1500) % 2, "$5 or $^", "_b"), "none")
JUDGED, SCORED = (TRIAL.y, TRIAL.uplift, ARMS), (LABELS.s, LABELS.probability, LABELS.propensity)
NONE = {"control": "none"}


def values(estimates):
    return [estimate.estimate for estimate in estimates]


# The plot, its result, and the numbers that one of its lines must show.
CASES = [
    (plot.uplift_curve, lambda: metrics.uplift_curve(*JUDGED, **NONE), lambda r: r["_b"].gain),
    (
        plot.uplift_table,
        lambda: metrics.uplift_table(*JUDGED, **NONE),
        lambda r: values(r["_b"]["observed"]),
    ),
    (
        plot.calibration,
        lambda: metrics.uplift_calibration(*JUDGED, **NONE),
        lambda r: r["_b"].table["predicted"],
    ),
    (plot.calibration, lambda: metrics.pu_calibration(*SCORED), lambda r: values(r["observed"])),
    (
        plot.profit_curve,
        lambda: policy.target(TRIAL.uplift, value=1, y=TRIAL.y, treatment=ARMS, **NONE).curve,
        lambda r: r.gain,
    ),
    (
        plot.subgroup_effects,
        lambda: effects.subgroup_effects(TRIAL.y, TRIAL.treatment, TRIAL.X),
        lambda r: values(r["effect"]),
    ),
    (plot.balance, lambda: effects.balance(TRIAL.X, ARMS, **NONE), lambda r: r.table["observed"]),
    (plot.roc_curve, lambda: metrics.pu_curve(*SCORED), lambda r: np.append(0, r.recall)),
    (
        plot.precision_recall_curve,
        lambda: metrics.pu_curve(*SCORED),
        lambda r: r.precision[r.recall > 0],
    ),
    (plot.hidden_positives, lambda: pu.hidden_positives(*SCORED), lambda r: [0, r.expected[-1]]),
    (
        plot.list_precision,
        lambda: pu.hidden_positives(*SCORED),
        lambda r: [r.probability.mean()] * 2,
    ),
    (
        plot.prior_sensitivity,
        lambda: pu.prior_sensitivity(pu.LinearSAR().fit(LABELS.X, LABELS.s)),
        lambda r: values(r["prior"]),
    ),
]


@pytest.mark.parametrize(("draw", "make", "shown"), CASES, ids=[case[0].__name__ for case in CASES])
def test_a_plot_shows_its_result(draw, make, shown):
    result, figure = make(), Figure()
    ax = figure.subplots()
    assert draw(result, ax=ax) is ax
    figure.savefig(io.BytesIO(), format="svg")
    expected = np.asarray(shown(result))
    drawn = [np.asarray(data, float) for line in ax.lines for data in line.get_data()]
    assert any(data.shape == expected.shape and np.allclose(data, expected) for data in drawn)


def test_overlap_names_every_arm_and_makes_its_own_axes():
    ax = plot.overlap(effects.balance(TRIAL.X, ARMS, propensity="estimate", **NONE))
    assert len(ax.get_legend().get_texts()) == 3
    assert_allclose([patch.get_data().values.sum() for patch in ax.patches], 1)


@pytest.mark.parametrize(
    "days",
    [
        ["0001-01-01", "9999-12-31"],
        ["0001-01-01", "0001-01-03"],
        ["9999-12-31", "9999-12-31 23:59:59.999999"],
    ],
)
def test_an_axis_of_dates_stays_within_the_calendar(days):
    X, arm = {"day": np.tile(np.array(days, "M8[us]"), 200)}, np.arange(400) // 2 % 2
    y = np.random.default_rng(0).normal(size=400)
    model = uplift.TwoModel(penalty=1.0).fit(X, y, arm)
    curve = explain.effect_by_feature(model, X, y, arm, feature="day")
    ax = plot.effect_by_feature(curve, Figure().subplots())
    ax.figure.savefig(io.BytesIO(), format="svg")
    low, high = (each.replace(tzinfo=None) for each in num2date(ax.get_xlim()))
    assert low <= curve["value"][0] < curve["value"][1] <= high
    assert [each.year for each in curve["value"]] == [int(day[:4]) for day in days]


def test_long_labels_keep_whole_words_and_stay_apart():
    arms = np.array(["none", "Mens E-Mail", "Womens E-Mail"])[np.arange(1500) % 3]
    name = "spending_in_the_last_twelve_whole_calendar_months_in_dollars"
    X = {name: TRIAL.X[:, 0]}
    ax = plot.balance(effects.balance(X, arms, **NONE), Figure().subplots())
    shown = {label.get_text().replace("_\n", "_") for label in ax.get_yticklabels()}
    assert {text.replace("\n", " ") for text in shown} == {f"{name} ({a})" for a in arms[1:3]}
    assert shortened(["the campaign that they got last: Womens E-Mail"])[0].endswith(
        "Womens E-Mail"
    )
    alike = [f"{'a' * 30}{middle}{'z' * 30}" for middle in "12"]
    assert shortened(alike) == alike and len(shortened(alike[:1])[0]) == 40
