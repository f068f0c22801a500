"""The solver's corrections, against plain versions and in simulation."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

from halfseen import effects, metrics, policy
from halfseen._parallel.blocks import Store, split


def covers(found, truth):
    return found.low <= truth <= found.high


def clustered(random, n_clusters, spread, is_across):
    """The effect is 0.3 x, for a standard normal x that is half its cluster's."""
    sizes = np.maximum(3, random.lognormal(3, spread, n_clusters).astype(int))
    group = np.repeat(np.arange(n_clusters), sizes)
    shared, own = random.normal(size=(3, n_clusters))[:, group], random.normal(size=(2, len(group)))
    t = np.arange(len(group)) % 2 if is_across else group % 2
    x = (shared[0] + own[0]) / np.sqrt(2)
    y = 0.5 * (shared[1] + x) + t * (0.3 * x + is_across * 0.5 * shared[2]) + own[1]
    return y, x, t, group


@pytest.mark.parametrize("is_across", [False, True])
def test_few_unequal_clusters_are_covered(is_across):
    random, hits = np.random.default_rng(0), []
    for _ in range(600):
        y, x, t, group = clustered(random, 14, 1.2, is_across)
        found = (
            effects.average_effect(y, t, groups=group),
            metrics.qini(y, x, t, groups=group),
            policy.policy_value(y, x > 0, t, value=1, groups=group),
        )
        truths = 0, 0.3 / (2 * np.sqrt(np.pi)), 0.3 * stats.norm.pdf(0)
        hits.append(list(map(covers, found, truths)))
    assert_allclose(np.mean(hits, axis=0), 0.955, atol=0.025)


@pytest.mark.parametrize("is_across", [False, True])
def test_equal_clusters_give_the_t_test_of_their_means(is_across):
    y, _, t, group = clustered(np.random.default_rng(0), 12, 0, is_across)
    means = [
        [y[(group == g) & (t == arm)].mean() for g in np.unique(group[t == arm])] for arm in (1, 0)
    ]
    test = stats.ttest_rel(*means) if is_across else stats.ttest_ind(*means, equal_var=False)
    found = effects.average_effect(y, t, groups=group)
    assert_allclose([found.low, found.high], test.confidence_interval())


def test_unequal_clusters_get_the_jackknife():
    y, _, t, group = clustered(np.random.default_rng(1), 12, 0.8, False)
    variance = 0.0
    for arm in (t == 0, t == 1):
        names = np.unique(group[arm])
        moves = [y[arm & (group != name)].mean() - y[arm].mean() for name in names]
        variance += np.square(moves).sum() * (1 - 1 / len(names))
    assert effects.average_effect(y, t, groups=group).std_error == pytest.approx(variance**0.5)


def ranking_figures(y, x, t, **options):
    value = policy.policy_value(y, x > 0.5, t, value=1, **options)
    return [
        metrics.qini(y, x, t, **options),
        metrics.autoc(y, x, t, **options),
        metrics.uplift_at_k(y, x, t, **options),
        metrics.uplift_calibration(y, x, t, n_bins=1, **options).slope,
        metrics.compare(y, x, x**2, t, **options),
        value,
        value.versus_random,
    ]


@pytest.mark.parametrize("is_confounded", [False, True])
def test_errors_equal_the_real_spread_where_the_score_follows_the_baseline(is_confounded):
    random, found = np.random.default_rng(0), []
    for _ in range(400):
        x = random.uniform(-2, 2, 500)
        chance = expit(0.4 * x * is_confounded)
        t = random.random(500) < chance
        y = 3 * x + t + random.normal(size=500)
        figures = ranking_figures(y, x, t, propensity=chance if is_confounded else None)
        found.append([(each.estimate, each.std_error) for each in figures])
    estimates, errors = np.transpose(found)
    assert_allclose(errors.mean(axis=1) / estimates.std(axis=1), 1, atol=0.08)


@pytest.mark.parametrize("cluster_size", [1, 2, 100])
def test_a_slice_has_the_error_of_the_policy_that_treats_it(cluster_size):
    """The one comes from sums by cell, and the other row by row."""
    random = np.random.default_rng(0)
    score, t = random.integers(0, 5, 2000), random.integers(0, 2, 2000)
    y = score + random.normal(size=2000)
    options = {
        "sample_weight": random.uniform(1, 3, 2000),
        "groups": np.arange(2000) // cluster_size,
    }
    curve = metrics.uplift_curve(y, score > 2, t, n_points=21, **options)
    whole = effects.average_effect(y, t, **options)
    assert curve.std_error[-1] == pytest.approx(whole.std_error)
    share = np.average(score > 2, weights=options["sample_weight"])
    top = metrics.uplift_at_k(y, score > 2, t, share * 0.999, **options).times(share)
    treated = policy.policy_value(y, score > 2, t, value=1, **options)
    assert top.estimate == pytest.approx(treated.estimate)
    assert top.std_error == pytest.approx(treated.std_error, rel=0.02)


@pytest.mark.parametrize("n_controls", [0, 1, 4])
@pytest.mark.parametrize("is_binary", [True, False])
def test_a_slice_with_too_few_of_an_arm_claims_nothing(n_controls, is_binary):
    """No effect, but the top tenth do far better than the rest, and nearly all were treated."""
    random, score = np.random.default_rng(0), -np.arange(2000.0)
    t = np.arange(2000) % 5 > 0
    t[:200], t[:n_controls] = True, False
    is_top = score > -200
    y = (
        1 * (random.random(2000) < 0.1 + 0.8 * is_top)
        if is_binary
        else 5 * is_top + random.random(2000)
    )
    curve, value = metrics.uplift_curve(y, score, t), policy.policy_value(y, is_top, t, value=3)
    plan = policy.target(is_top - 0.5, value=3, y=y, treatment=t)
    found = [
        metrics.uplift_at_k(y, score, t, 0.1),
        metrics.uplift_table(y, score, t)[0]["observed"],
        value,
        value.versus_random,
        policy.policy_value(y, ~is_top, t, value=3).versus_all,
        plan.gain,
    ]
    assert all(each.low < 0 < each.high and each.p_value > 0.2 for each in found)
    assert (curve.low[1:11] < 0).all() and (curve.band_low[1:11] < 0).all()
    json.dumps([[each.to_dict() for each in found], curve.band_high.tolist()], allow_nan=False)
    assert metrics.uplift_table(y, score, t)[1]["observed"].std_error < 0.1 * np.ptp(y)


def test_a_rare_flag_that_one_arm_lacks_shows_no_variation():
    random, flag = np.random.default_rng(0), np.arange(2000) < 20
    t = flag | (random.random(2000) < 0.95)
    y = 3 * flag + random.normal(size=2000)
    assert not metrics.effect_varies(y, flag, t).varies


@pytest.mark.parametrize(("treated_share", "lift"), [(0.5, 1.0), (0.5, 1.5), (0.85, 1.3)])
def test_sparse_spend_is_covered_but_not_always(treated_share, lift):
    random, hits = np.random.default_rng(0), []
    t = np.arange(3000) < 3000 * treated_share
    for _ in range(1000):
        y = 1.0 * (random.random(3000) < 0.02 * np.where(t, lift, 1))
        y[y > 0] = random.lognormal(0, 1.2, int(y.sum()))
        found = effects.average_effect(y, t)
        assert (found.p_value < 0.05) != covers(found, 0)
        hits.append(covers(found, 0.02 * (lift - 1) * np.exp(1.2**2 / 2)))
    assert 0.93 <= np.mean(hits) <= 0.98


@pytest.mark.parametrize("groups", [None, np.arange(6000) % 25])
def test_blocks_make_the_same_corrections(groups, low_limits):
    random = np.random.default_rng(0)
    t, score = random.random(6000) < 0.9, random.integers(0, 500, 6000)
    y = (random.random(6000) < 0.02) * random.lognormal(0, 1, 6000)

    def figures(y):
        curve = metrics.uplift_curve(y, score, t, n_points=301, groups=groups)
        effect = effects.average_effect(y, t, groups=groups)
        assert effect.estimate - effect.low > 1.2 * (effect.high - effect.estimate)
        return [effect.low, effect.high, *curve.low, *curve.high]

    assert_allclose(figures(split(y, Store([3000, 3000]))), figures(y), atol=1e-9)


def prognostic(n=6000):
    random = np.random.default_rng(0)
    base = expit(2 * random.normal(size=n))
    return 1 * (random.random(n) < base), base, random.integers(0, 2, n)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("levels", [[0.1], [0.002], [-0.1, 0.1, 0.3]])
@pytest.mark.parametrize("in_blocks", [False, True])
def test_scores_that_differ_by_rounding_are_tied(dtype, levels, in_blocks, low_limits):
    y, base, t = prognostic()
    exact, base = np.resize(levels, len(y)).astype(dtype), base.astype(dtype)
    dusty = (base + exact) - base
    assert len(np.unique(dusty)) > len(levels)
    given = split(dusty, Store([3000, 3000])) if in_blocks else dusty
    for metric in (metrics.qini, metrics.autoc, metrics.uplift_at_k):
        assert metric(y, given, t).to_dict() == pytest.approx(metric(y, exact, t).to_dict())
    assert metrics.pu_auc(y, given, 1.0).estimate == pytest.approx(
        metrics.pu_auc(y, exact, 1.0).estimate
    )


def test_rounding_around_zero_treats_no_one():
    _, base, _ = prognostic()
    effect = np.where(base > 0.9, 0.2, (base + 0.1) - 0.1 - base)
    assert (effect > 0).sum() > policy.target(effect, value=1).n_treated == (base > 0.9).sum()
    for terms in (base, base.astype(np.float32)):
        assert policy.target((terms + 0.1) - 0.1 - terms, value=1).n_treated == 0


@pytest.mark.parametrize(
    "distort",
    [
        lambda x: 1e-30 * x,
        lambda x: (1e-9 * (x > 0.9)).astype(np.float32),
        lambda x: 0.1 + 1e-10 * x,
        lambda x: np.exp(-200 * x),
        lambda x: 1e13 + (x > 0.5),
        lambda x: np.where(x < 0.5, -1e30, x),
        lambda x: x.astype(np.float32),
        lambda x: (0.1 + 1e-5 * x).astype(np.float32),
        lambda x: (0.1 + 1e-5 * (x > 0.5)).astype(np.float32),
    ],
)
def test_scores_that_really_differ_are_not_tied(distort):
    y, base, t = prognostic()
    found, wanted = (metrics.qini(y, s, t) for s in (distort(base), stats.rankdata(distort(base))))
    assert found.estimate == pytest.approx(wanted.estimate, rel=1e-9)
