"""The direct test of the features, and how the verdict combines it with the ranking's."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import halfseen
from halfseen import metrics, uplift
from halfseen._causal.study import read_study
from halfseen.metrics.modifiers import features_p_value
from halfseen.underreported import Underreported


def p_value(X, y, t, **options):
    return features_p_value(read_study(y, t, {"X": X, **options}, is_checked=False), 1)


def trial(seed, effect=lambda X: 0.5, n=400):
    random = np.random.default_rng(seed)
    X, t = random.standard_normal((n, 4)), random.random(n) < 0.5
    return X, X[:, 3] + t * effect(X) + random.standard_normal(n), t


@pytest.mark.filterwarnings("ignore:The linear fit stopped")  # a fold may have no control event
@pytest.mark.parametrize("kind", ["strong baseline", "heavy tails", "clusters", "rare levels"])
def test_a_constant_effect_gives_even_p_values(kind, monkeypatch):
    monkeypatch.setattr("halfseen.metrics.modifiers._N_FLIPS", 199)
    found = []
    for seed in range(100):
        (X, y, t), random, options = trial(seed, n=300), np.random.default_rng([1, seed]), {}
        if kind == "strong baseline":
            y += 5 * X[:, 0] + 3 * X[:, 1] ** 2
        elif kind == "heavy tails":
            y += random.lognormal(0, 1.5, 300)
        elif kind == "clusters":
            options["groups"] = groups = np.arange(300) // 10
            X, t = X[10 * groups], groups % 2
            y = y + 2 * random.standard_normal(30)[groups]
        else:
            X, t = {"site": random.choice(list("abcdefghij"), 300)}, random.random(300) < 0.85
            y = random.random(300) < 0.08
        found.append(p_value(X, y, t, **options))
    assert np.mean(np.less(found, 0.05)) <= 0.1 and 0.4 < np.mean(found) < 0.8


@pytest.mark.parametrize(
    "effect",
    [lambda X: X[:, 0], lambda X: X[:, 1] ** 2, lambda X: 1.2 * X[:, 0] * X[:, 2]],
    ids=["line", "curve", "pair"],
)
def test_each_kind_of_variation_is_found(effect):
    assert max(p_value(*trial(seed, effect)) for seed in range(3)) < 0.01


def test_levels_and_wide_sparse_flags_are_tested():
    X, y, t = trial(0, lambda X: 2.0 * (X[:, 0] > 0))
    assert p_value({"sex": np.where(X[:, 0] > 0, "f", "m")}, y, t) < 0.01
    flags = np.column_stack([X[:, 0] > 0, np.random.default_rng(0).random((400, 300)) < 0.02])
    assert p_value(sparse.csr_array(1.0 * flags), y, t) < 0.01


def test_what_cannot_be_tested():
    X, y, t = trial(0)
    assert p_value(np.ones((400, 1)), y, t) is None
    assert p_value(X, y, t, groups=2 * (np.arange(400) % 3) + t) is None
    assert p_value(X, Underreported(y > 1), t) is None


def test_variation_that_the_scores_miss_is_no_credit_to_them():
    X, y, t = trial(0, lambda X: 2 * np.abs(X[:, 0]))
    scores = uplift.cross_fit(uplift.TwoModel(), X, y, t, n_repeats=1)
    found = metrics.effect_varies(y, scores, t, X=X)
    assert found.varies and not found.ranks and "not shown to find" in found.text
    assert not metrics.effect_varies(y, scores, t).varies
    assert not metrics.effect_varies(y, X[:, 1], t, X=X).varies  # made elsewhere, so judged alone
    table = pd.DataFrame(X, columns=list("abcd")).assign(y=y, t=t)
    result = halfseen.analyze_uplift(
        table, treatment="t", outcome="y", good="high", all_features=True, method="two-model"
    )
    verdict, page = result.summary()["verdict"]["true"], result.to_html()
    assert verdict["varies"] and not verdict["ranks"] and "not shown to find" in page
    assert "best-ranked 30%" not in page and "start with the best-ranked" not in page


def small_arm(seed, is_amount):
    """A tenth are in one arm, which is due few events. Their risk varies, the effect does not."""
    random = np.random.default_rng(seed)
    X, t = random.standard_normal((1500, 3)), random.random(1500) < 0.1
    y = random.random(1500) < (0.03 if is_amount else 0.01) * np.exp(X[:, 0])
    return X, y * random.lognormal(3, 1, 1500) if is_amount else y, t


@pytest.mark.filterwarnings("ignore:The linear fit stopped")
@pytest.mark.parametrize("is_amount", [False, True])
def test_a_small_arm_that_met_few_events_shows_no_pattern(is_amount, monkeypatch):
    monkeypatch.setattr("halfseen.metrics.modifiers._N_FLIPS", 199)
    direct, ranked = [], []
    for X, y, t in (small_arm(seed, is_amount) for seed in range(100)):
        direct.append(p_value(X, y, t) < 0.05)
        ranked.append(metrics.qini(y, -X[:, 0], t).is_positive)
    assert sum(direct) <= 5 and sum(ranked) <= 5


def test_the_qinis_error_is_what_drawing_the_arms_again_would_give():
    X, y, t = small_arm(0, False)
    y, random = y & ~t, np.random.default_rng(0)
    again = [metrics.qini(y, X[:, 0], random.permutation(t)).estimate for _ in range(200)]
    assert metrics.qini(y, X[:, 0], t).std_error == pytest.approx(np.std(again), rel=0.15)


def test_what_could_be_missed_is_called_variation():
    X, y, t = trial(0)
    text = metrics.effect_varies(y, X[:, 1], t).text
    assert "could miss variation in the effect from person to person" in text
