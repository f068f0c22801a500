"""Effects for other people than everyone, and on other scales than the difference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit

from halfseen._causal.study import read_study
from halfseen._parallel.blocks import Store, split
from halfseen.effects import average_effect
from halfseen.effects.average import effect_of
from halfseen.errors import InputError
from halfseen.inference import Estimate
from halfseen.survival import Censored
from halfseen.underreported import Underreported

TILTS = {
    "ate": np.ones_like,
    "att": lambda p: p,
    "atc": lambda p: 1 - p,
    "overlap": lambda p: p * (1 - p),
}
SCALES = {
    "difference": lambda without, treated: treated - without,
    "ratio": lambda without, treated: treated / without,
    "odds": lambda without, treated: np.exp(logit(treated) - logit(without)),
}


def confounded(n, seed=0):
    """Outcomes, arms, propensities, and the true chances without and with treatment."""
    random = np.random.default_rng(seed)
    x = random.uniform(-2, 2, n)
    p, means = expit(x - 0.5), expit(np.column_stack([x / 2 - 1, 1.5 * x]))
    t = 1 * (random.random(n) < p)
    return 1 * (random.random(n) < means[np.arange(n), t]), t, p, means


def truth(p, means, estimand, scale):
    return SCALES[scale](*np.average(means, axis=0, weights=TILTS[estimand](p)))


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("estimand", TILTS)
def test_without_features_it_compares_weighted_means(estimand, scale):
    y, t, p, _ = confounded(500)
    w = np.random.default_rng(1).uniform(0.5, 2, 500)
    tilt = w * TILTS[estimand](p)
    means = [np.average(y, weights=tilt * own) for own in ((1 - t) / (1 - p), t / p)]
    found = average_effect(y, t, propensity=p, sample_weight=w, estimand=estimand, scale=scale)
    assert found.estimate == pytest.approx(SCALES[scale](*means))
    assert (found.estimand, found.scale) == (estimand, scale)


def test_with_outcome_models_it_solves_the_usual_scores():
    y, t, p, means = confounded(20_000)
    trial, without = read_study(y, t, {"propensity": p}).trial, y - means[:, 0]
    residual = y - p * means[:, 1] - (1 - p) * means[:, 0]
    for estimand, b, a in [
        ("att", t * without - (1 - t) * without * p / (1 - p), t),
        ("overlap", (t - p) * residual, (t - p) ** 2),
    ]:
        found, value = effect_of(trial, 1, means, estimand=estimand), b.sum() / a.sum()
        assert found.estimate == pytest.approx(value, abs=3e-4)
        assert found.std_error == pytest.approx(np.linalg.norm(b - value * a) / a.sum(), rel=0.03)


@pytest.mark.parametrize(
    ("estimand", "scale"), [("att", "ratio"), ("atc", "difference"), ("overlap", "odds")]
)
def test_intervals_cover_although_the_outcome_model_is_wrong(estimand, scale):
    wanted, hits = truth(*confounded(400_000)[2:], estimand, scale), []
    for seed in range(300):
        y, t, p, means = confounded(600, seed)
        trial = read_study(y, t, {"propensity": p}).trial
        found = effect_of(trial, 1, means**0.8, estimand=estimand, scale=scale)
        hits.append(found.low <= wanted <= found.high)
    assert 0.92 <= np.mean(hits) <= 0.985


@pytest.mark.parametrize(("estimand", "arm"), [("att", 1), ("atc", 0)])
def test_matching_for_one_arm_equals_a_literal_search(estimand, arm):
    y, t, p, _ = confounded(36)  # too few rows for a bias correction
    pool, position = t != arm, logit(p)
    nearest = np.abs(position[~pool, None] - position[pool]).argmin(axis=1)
    found = average_effect(y, t, propensity=p, method="matching", caliper=9, estimand=estimand)
    assert found.estimate == pytest.approx((2 * arm - 1) * np.mean(y[~pool] - y[pool][nearest]))


def test_a_two_by_two_table_gives_the_textbook_ratios():
    t, y = (
        np.repeat([1, 1, 0, 0], [300, 700, 270, 730]),
        np.repeat([1, 0, 1, 0], [300, 700, 270, 730]),
    )
    for scale, value, variance in [
        ("ratio", 300 / 270, 1 / 300 + 1 / 270 - 2 / 1000),
        ("odds", 300 * 730 / (700 * 270), 1 / 300 + 1 / 700 + 1 / 270 + 1 / 730),
    ]:
        found = average_effect(y, t, scale=scale)
        wanted = value * np.exp(1.96 * np.sqrt(variance) * np.array([0, -1, 1]))
        assert_allclose([found.estimate, found.low, found.high], wanted, rtol=1e-3)
        assert found.p_value > 0.1 and not found.is_positive


def test_with_several_arms_the_treated_are_those_of_each_arm():
    random, n = np.random.default_rng(0), 300_000
    x = random.integers(0, 2, n)
    chances = np.array([[0.2, 0.1, 0.7], [0.3, 0.6, 0.1]])[x]
    t = (random.random(n)[:, None] > chances.cumsum(axis=1)).sum(axis=1)
    y = x + (t > 0) * x + random.normal(0, 0.1, n)
    for estimand, wanted in [("att", [6 / 7, 1 / 8]), ("atc", [0.6, 0.6])]:
        found = average_effect(y, t, control=0, propensity=chances, estimand=estimand)
        assert_allclose([found[1].estimate, found[2].estimate], wanted, atol=0.015)


def test_partly_seen_outcomes_have_ratios():
    y, t, p, means = confounded(20_000)
    random, wanted = np.random.default_rng(1), truth(p, means, "att", "ratio")
    time, left = np.where(y, random.random(len(y)), 2), random.uniform(0, 3, len(y))
    rates = np.where(t, 0.9, 0.5)
    for outcome in (
        Censored(np.minimum(time, left), time < left, 1, "risk", competing=[]),
        Underreported(y * (random.random(len(y)) < rates), recording_rate={0: 0.5, 1: 0.9}),
    ):
        found = average_effect(outcome, t, propensity=p, estimand="att", scale="ratio")
        assert found.low < wanted < found.high < 1.25 * found.low


def test_an_effect_says_whom_it_describes():
    y, t, p, _ = confounded(300)
    plain = average_effect(y, t, propensity=p)
    assert str(plain) == str(Estimate.from_dict(plain.to_dict()))
    found = average_effect(y, t, propensity=p, estimand="att", scale="odds")
    assert str(found).startswith("odds ratio ") and str(found).endswith(" among the treated")
    assert found.columns()["estimand"] == ["att"]


def test_what_has_no_ratio_is_refused():
    y, t, _, _ = confounded(300)
    for outcome, keywords, message in [
        (y * t, {"scale": "ratio"}, "arm 0 is 0"),
        (y | t, {"scale": "odds"}, "arm 1 is 1"),
        (y - np.linspace(1, 2, 300), {"scale": "ratio"}, "above 0"),
        (y + np.linspace(1, 2, 300), {"scale": "odds"}, "has odds"),
        (y, {"estimand": "overlap", "method": "matching"}, "aipw"),
        (y, {"estimand": "ATET"}, "estimand"),
        (y, {"scale": "risk"}, "scale"),
    ]:
        with pytest.raises(InputError, match=message):
            average_effect(outcome, t, **keywords)


@pytest.mark.parametrize("estimand", TILTS)
def test_blocks_give_the_whole_result(estimand, low_limits):
    y, t, p, _ = confounded(6000)
    options = {"estimand": estimand, "scale": "odds", "groups": np.arange(6000) // 1000}
    whole = average_effect(y, t, propensity=p, **options)
    found = average_effect(split(y, Store([3000, 3000])), t, propensity=p, **options)
    assert found.to_dict() == pytest.approx(whole.to_dict())
