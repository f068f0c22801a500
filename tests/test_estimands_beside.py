"""What stands beside the average effect: arms, subgroups, risk, slopes, compliers, confounding."""

import json

import numpy as np
import pandas as pd
import pytest
from large import LIMITS
from numpy.testing import assert_allclose
from scipy import special, stats

import halfseen
from halfseen import effects
from halfseen._parallel.blocks import store
from halfseen.errors import DataWarning, InputError
from halfseen.survival import Censored

NAMED = {"treatment": "t", "control": 0, "outcome": "y", "good": "high"}


def offer(n=1200, seed=0, complying=0.6):
    """Receiving adds 1 + a. Compliers do better anyway, so comparing by ``d`` misleads."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(n, 3)), columns=["a", "b", "score"])
    kind, t = random.random(n), random.integers(0, 2, n)
    d = 1 * ((kind > 0.9) | ((kind < complying) & (t == 1)))
    y = d * (1 + table.a) + 2 * (kind < complying) + table.b + random.normal(size=n)
    return table.assign(t=t, d=d, y=y, site=np.array(list("pqr"))[random.integers(0, 3, n)])


def summary_of(table, **options):
    result = halfseen.evaluate(table, score="score", **NAMED | options)
    return json.loads(json.dumps(result.summary(), allow_nan=False)), result


def test_the_indomethacin_trial(real_file):
    table = pd.read_csv(real_file("trials/indo_rct.csv.gz"))
    named = {"treatment": "rx", "control": "0_placebo", "outcome": "outcome", "good": "0_no"}
    placebo, drug = summary_of(table.assign(score=table.age), **named)[0]["arms"].values()
    assert [(arm["rows"] - arm["events"], arm["rows"]) for arm in (placebo, drug)] == [
        (52, 307),
        (27, 295),
    ]
    ratio, odds = drug["opposite_ratio"], drug["odds_ratio"]
    assert_allclose([ratio["estimate"], 1 / odds["estimate"]], [0.5404, 0.4940], atol=5e-5)
    assert_allclose([ratio["low"], ratio["high"]], [0.3492, 0.8362], rtol=0.003)
    assert drug["number_needed"]["estimate"] == pytest.approx(1 / (52 / 307 - 27 / 295))


@pytest.mark.parametrize("events", [0, 3, 25])
def test_an_arms_risk_has_about_wilsons_interval(events):
    found = effects.arm_means(np.arange(100) % 50 < events, np.arange(100) >= 50)[True]
    wilson = stats.binomtest(events, 50).proportion_ci(method="wilson")
    assert (found.rows, found.events) == (50, events)
    assert_allclose([found.low, found.high], wilson, atol=0.012)


def test_adjusted_means_and_contrasts_add_up():
    table = offer().assign(t=np.arange(1200) % 3)
    given = {"y": table.y, "treatment": table.t, "X": table[["a", "b"]], "control": 0}
    means, contrasts = effects.arm_means(**given), effects.arm_contrasts(**given)
    assert means[1].estimate != pytest.approx(means[1].crude) and len(contrasts) == 3
    for row in contrasts:
        gap = means[row["arm"]].estimate - means[row["versus"]].estimate
        assert row["effect"].estimate == pytest.approx(gap)
    other = effects.average_effect(table.y, table.t, control=1, arm=2, scale="ratio")
    own = effects.arm_contrasts(table.y, table.t, control=0, scale="ratio")[2]["effect"]
    assert_allclose([own.low, own.high], [other.low, other.high])
    with pytest.raises(InputError, match="other people"):
        effects.arm_means(**given, estimand="att")


def test_the_number_needed_passes_infinity_where_the_effect_may_be_zero():
    t = np.arange(200) % 2
    effect = effects.average_effect(np.arange(200) < np.where(t, 70, 60), t)
    found = effects.number_needed(effect)
    assert found.passes_infinity and found.estimate == pytest.approx(20)
    assert (found.low, found.high) == (1 / effect.high, 1 / effect.low)
    none = effects.number_needed(effects.average_effect(np.arange(200) < 60, t))
    assert none.summary()["estimate"] is None


def test_two_subgroups_interact_as_their_effects_differ():
    table = offer()
    side = table.a > 1.2
    rows = effects.subgroup_effects(table.y, table.t, side)
    parts = [effects.average_effect(table.y[m], table.t[m]) for m in (~side, side)]
    z = (parts[1].estimate - parts[0].estimate) / np.hypot(*(p.std_error for p in parts))
    assert -special.ndtri(rows[0]["interaction_p_value"] / 2) == pytest.approx(abs(z), rel=0.05)
    assert rows[1]["pointwise"].low == pytest.approx(parts[1].low)
    assert rows[1]["treated_rows"] == (side & (table.t == 1)).sum()


def test_an_interaction_counts_what_subgroups_share_through_clusters():
    random, row = np.random.default_rng(0), np.arange(2000)
    t, side, shop = row // 50 % 2, row % 2, row // 50
    y = 3 * random.normal(size=40)[shop] + 0.5 * t * side + random.normal(size=2000)
    found = effects.subgroup_effects(y, t, side, groups=shop)[0]
    assert found["interaction_p_value"] < 0.001 and found["pointwise"].std_error > 0.5


def test_one_ratio_makes_the_difference_follow_the_risk():
    random = np.random.default_rng(0)
    X, t = random.normal(size=(6000, 2)), np.arange(6000) % 2
    risk = 0.8 * special.expit(1.5 * X[:, 0])
    found = effects.risk_strata(random.random(6000) < risk * 0.6**t, t, X=X)
    assert found.follows_risk and found.difference_p_value < 0.001
    assert all(ratio.low < 0.6 < ratio.high for ratio in found.table["ratio"])
    turned = effects.risk_strata(random.random(6000) < risk * (1 - risk) ** t, t, risk=X[:, 0])
    assert turned.varies and not turned.follows_risk


@pytest.mark.parametrize("strata", [None, np.arange(200) // 100])
def test_risk_strata_do_not_sort_by_the_outcome(strata):
    gaps, t = [], np.arange(200) % 2
    for seed in range(25):
        random = np.random.default_rng(seed)
        y, X = random.normal(size=200), random.normal(size=(200, 20))
        found = effects.risk_strata(y, t, X=X, strata=strata, n_strata=2)
        gaps.append(np.diff(found.table["control_crude"]))
    assert abs(np.mean(gaps)) < 0.15


def test_the_projection_is_least_squares_on_the_scores():
    table = offer().assign(a=lambda each: 1e6 + 50 * each.a)
    found = effects.best_linear_projection(table.y, table.t, table[["a", "site"]])
    means, share = table.groupby("t").y.mean().to_numpy(), table.t.mean()
    scores = np.diff(means) + (table.t - share) / (share - share**2) * (table.y - means[table.t])
    levels = [name[-1] for name in found["term"][2:]]
    assert {*levels, table.site.mode()[0]} == set("pqr")
    terms = np.column_stack([np.ones(1200), table.a, *(table.site == each for each in levels)])
    loadings = np.linalg.pinv(terms)
    slopes = loadings @ scores
    errors = np.sqrt(loadings**2 @ (scores - terms @ slopes) ** 2)
    assert_allclose([each.estimate for each in found["coefficient"]], slopes, rtol=1e-5)
    assert_allclose([each.std_error for each in found["coefficient"]], errors, rtol=0.02)


def test_the_projection_takes_names_and_leaves_out_repeats():
    table = offer(400).assign(twice=lambda each: 2 * each.a)
    given = {"y": table.y, "treatment": table.t, "X": table[["a", "b", "twice"]]}
    assert effects.best_linear_projection(**given, features=["b"])["term"] == ["intercept", "b"]
    with pytest.warns(DataWarning, match="twice"):
        assert len(effects.best_linear_projection(**given)) == 3


def test_compliers_in_jobs_and_401k(real_file):
    jobs = pd.read_csv(real_file("trials/jobs2.csv.gz"))
    found = effects.average_effect(jobs.depress2, jobs.treat, received=jobs.comply)
    assert_allclose([found.estimate, found.assignment.estimate], [-0.1022, -0.0633], atol=5e-5)
    assert found.std_error == pytest.approx(0.0755, rel=0.003)
    plans = pd.read_csv(real_file("observational/k401ksubs.csv.gz"))
    given = {"X": plans[["inc", "marr", "male", "age", "fsize"]], "propensity": "estimate"}
    found = effects.average_effect(plans.nettfa, plans.e401k, received=plans.p401k, **given)
    assert found.estimate == pytest.approx(12.29, abs=1.92)


@pytest.mark.parametrize("groups", [None, np.arange(1200) // 10])
def test_the_compliers_interval_inverts_the_test(groups):
    table = offer(complying=0.2)
    given = {"treatment": table.t, "groups": groups, "sample_weight": 1 + np.arange(1200) % 3}
    found = effects.average_effect(table.y, received=table.d, **given)
    for end in found.low, found.high:
        test = effects.average_effect(table.y - end * table.d, **given)
        assert test.p_value == pytest.approx(0.05, abs=0.002)
    assert found.p_value == found.assignment.p_value


def test_where_none_may_comply_the_interval_is_unbounded():
    table = offer(complying=0)
    found = effects.average_effect(table.y, table.t, received=table.d)
    assert (found.low, found.high, found.is_bounded) == (-np.inf, np.inf, False)
    summary, result = summary_of(table, received="d")
    assert summary["compliers"]["1"]["low"] is None and "cannot tell" in str(result)


def test_received_is_read_or_refused():
    table = offer(400)
    arms = np.array(["none", "offer"])
    plain = effects.average_effect(table.y, table.t, received=table.d)
    assert plain == effects.average_effect(
        table.y, arms[table.t], control="none", received=arms[table.d]
    )
    faults = {
        "followed their assignment": table.d.where(table.t == 1, 1),
        "is missing": table.d.where(table.t == 1),
        "neither yes and no": table.site,
        "no one complies": 0 * table.d,
    }
    for message, received in faults.items():
        with pytest.raises(InputError, match=message):
            effects.average_effect(table.y, table.t, received=received)
    with pytest.raises(InputError, match="both --received and --features|received= and features="):
        summary_of(table, received="d", features=["a", "d"])


def test_every_estimand_allows_for_strata_and_lost_outcomes():
    table, random = offer(12_000), np.random.default_rng(1)
    wave = np.arange(12_000) % 2
    # The later wave does better and is treated more; the treated with a high b are often lost.
    table = table[random.random(12_000) < np.where(table.t == wave, 1, 0.3)].assign(
        wave=lambda each: each.index % 2
    )
    is_lost = (table.t == 1) & (table.b > 0) & (random.random(len(table)) < 0.6)
    y = (table.y + 3 * table.wave).mask(is_lost)
    given = {"y": y, "treatment": table.t, "X": table[["a", "b"]]}
    given |= {"strata": table.wave, "missing_outcome": "lost"}
    means, slopes = effects.arm_means(**given), effects.best_linear_projection(**given)
    pairs = [
        *zip(means.values(), [2.8, 3.4], strict=True),
        *zip(slopes["coefficient"], [0.6, 0.6, 0], strict=True),
        (effects.average_effect(**given, received=table.d), 1),
        *(
            (row["pointwise"], 0.6)
            for row in effects.subgroup_effects(**given, subgroups=table.site)
        ),
        *((each, 0.6) for each in effects.risk_strata(**given, risk=table.b).table["difference"]),
    ]
    for found, truth in pairs:
        assert abs(found.estimate - truth) < 3 * found.std_error < 0.45
    assert means[1].rows - means[1].seen == is_lost.sum()


def confounded(n=3000):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(n, 3)), columns=["line", "curve", "noise"])
    lean = 0.3 * X.line + np.abs(X.curve) - 0.8
    t = 1 * (random.random(n) < special.expit(lean))
    return X, t, lean, t + lean + random.normal(size=n)


def test_the_robustness_value_and_e_value_follow_their_formulas():
    _, t, lean, y = confounded()
    p, means = special.expit(lean), np.column_stack([lean, lean + 1])
    found = effects.sensitivity(y, t, propensity=p, outcome_predictions=means)
    weights = np.mean(2 / (p - p**2) - (t / p - (1 - t) / (1 - p)) ** 2)
    share, scale = found.robustness_value, np.sqrt(weights * np.mean((y - t - lean) ** 2))
    assert scale * share / np.sqrt(1 - share) == pytest.approx(found.effect.estimate)
    assert 0 < found.robustness_value_limit < share
    ratio = effects.average_effect(y > 1, t, propensity=p, scale="ratio")
    found = effects.sensitivity(y > 1, t, propensity=p)
    for value, risk in (found.e_value, ratio.estimate), (found.e_value_limit, ratio.low):
        assert value**2 / (2 * value - 1) == pytest.approx(risk)


def test_the_strongest_feature_bounds_the_bias_of_hiding_it():
    X, t, _, y = confounded()
    found = effects.sensitivity(y, t, X=X)
    assert found.benchmarks["feature"] == ["curve", "line", "noise"]
    # The variance of a standard normal's size, over that of the noise, is 0.36.
    assert found.strongest["outcome_share"] == pytest.approx(0.36, abs=0.08)
    hidden = effects.average_effect(y, t, X=X[["line", "noise"]], propensity="estimate")
    bias = hidden.estimate - found.effect.estimate
    assert bias == pytest.approx(found.strongest["bias"], rel=0.3) and found.withstands_strongest


def test_an_observational_report_says_what_could_overturn_it():
    X, t, _, y = confounded(400)
    table = X.assign(t=t, y=y, score=X.noise)
    summary, result = summary_of(table, features=["line", "curve"], observational=True)
    assert summary["sensitivity"]["1"]["e_value"] > 1 and "hidden confounder" in str(result)


def test_the_command_gives_the_same_in_blocks(monkeypatch):
    table, options = offer(2400), {"received": "d", "subgroups": ["site", "a"]}
    whole, result = summary_of(table, **options)
    assert "differs by a" in str(result) and "Subgroups" in result.to_html()
    for name, limit in LIMITS.items():
        monkeypatch.setattr(store, name, limit)
    blocked = summary_of(table, **options)[0]
    for key in "arms", "subgroups", "compliers":
        one, other = (
            pd.json_normalize(each[key]).select_dtypes("number") for each in (whole, blocked)
        )
        assert_allclose(one, other, rtol=1e-7)


def test_a_subgroup_may_be_a_feature_and_what_was_received_is_none():
    table = offer(400).drop(columns="score")
    options = {"received": "d", "subgroups": "site", "all_features": True, "method": "two-model"}
    found = halfseen.analyze_uplift(table, **NAMED, **options).findings
    assert found.features == ["a", "b", "site"]
    subgroups = next(each for each in found.supplements if hasattr(each, "mask"))
    assert (subgroups.mask(subgroups.table[1]) == (table.site == "q")).all()


def test_subgroups_that_the_treatment_decided_are_refused():
    with pytest.raises(InputError, match="may have decided who is in them"):
        summary_of(offer(), subgroups="d")
    with pytest.raises(InputError, match="settled before treatment"):
        summary_of(offer(), subgroups="y")


def test_censored_risks_are_kaplan_and_meiers():
    random, t = np.random.default_rng(0), np.arange(600) % 2
    time, end = random.exponential(1 + t), random.exponential(3, 600)
    means = effects.arm_means(
        Censored(np.minimum(time, end), time < end, 1, "risk", competing=[]), t
    )
    for arm, found in means.items():
        data = stats.CensoredData.right_censored(
            np.minimum(time, end)[t == arm], (time > end)[t == arm]
        )
        assert found.estimate == pytest.approx(stats.ecdf(data).cdf.evaluate(1), abs=0.005)
        assert found.events is None


def test_the_e_value_is_the_same_whichever_value_counts_as_one():
    y, arm = np.tile([0, 1, 0, 0, 1, 1, 0, 0], 50), np.tile(np.repeat([0, 1], 4), 50)
    for outcome in (y, 1 - y):  # the rarer value's risk doubles
        assert effects.sensitivity(outcome, arm).e_value == pytest.approx(2 + 2**0.5)
