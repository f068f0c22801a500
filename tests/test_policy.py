import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog

from halfseen import datasets, effects, uplift
from halfseen.errors import InputError
from halfseen.policy import policy_value, target


def test_only_those_who_pay_are_treated_best_first():
    effect = np.array([0.3, -0.2, 0.05, 0.1, 0.0])
    assert target(effect, value=1).treat.tolist() == [True, False, True, True, False]
    assert target(effect, value=-1).treat.tolist() == [False, True, False, False, False]
    assert target(effect, value=1, budget=2).arm.tolist() == [1, 0, 0, 1, 0]
    assert target(effect, value=1, max_treated=0.2).arm.tolist() == [1, 0, 0, 0, 0]
    plan = target(effect, value=[10, 10, 100, 10, 10], cost=[2, 1, 1, 2, 0], budget=2.5)
    assert plan.arm.tolist() == [0, 0, 1, 0, 0]
    assert (plan.cost, plan.predicted_gain, plan.gain, plan.curve.best_budget) == (1, 4, None, 3)


def test_arms_by_name_under_a_count():
    plan = target(
        [[1, 3], [2, 1], [0.5, 0.1]],
        value=1,
        cost={"a": 0, "b": 0.5},
        max_treated=2,
        arms=["a", "b"],
    )
    assert plan.arm.tolist() == ["b", "a", "control"]


@given(st.integers(0, 10_000), st.floats(0, 30))
def test_the_choice_is_within_one_row_of_the_linear_programme(seed, budget):
    random = np.random.default_rng(seed)
    effect, cost = random.normal(1, 2, (20, 3)).round(1), random.integers(0, 4, (20, 3))
    net = effect - cost
    limits = np.vstack([cost.ravel(), np.kron(np.eye(20), np.ones(3))])
    best = -linprog(-net.ravel(), limits, [budget, *[1] * 20]).fun
    plan = target(effect, value=1, cost=cost, budget=budget)
    assert plan.cost <= budget + 1e-9
    assert best - net.max() - 1e-9 <= plan.predicted_gain <= best + 1e-9
    # With no budget, each row gets its best arm.
    free = target(effect, value=1, cost=cost)
    assert free.predicted_gain == pytest.approx(net.max(axis=1).clip(0).sum())


def test_ties_are_not_settled_by_the_order_of_the_file():
    data = datasets.make_uplift(2000)
    order = np.lexsort((data.y, data.treatment))
    y, t = data.y[order], data.treatment[order]
    plan = target(np.ones(2000), value=1, budget=500, y=y, treatment=t)
    assert plan.n_treated == 500 and plan.treat[:1000].sum() == pytest.approx(250, abs=40)
    assert plan.gain.estimate == pytest.approx(500 * effects.average_effect(y, t).estimate)
    assert plan.per_person.versus_random.estimate == pytest.approx(0, abs=1e-12)


def test_treating_everyone_is_the_average_effect(trial):
    _, y, t = trial
    found, effect = (
        policy_value(y, np.ones(len(y), bool), t, value=10, cost=2),
        effects.average_effect(y, t),
    )
    assert_allclose([found.low, found.high], [10 * effect.low - 2, 10 * effect.high - 2])
    assert found.versus_all.estimate == 0 and found.treated_share == pytest.approx(1)


def test_intervals_cover_with_three_arms():
    hits = []
    for seed in range(200):
        random = np.random.default_rng(seed)
        x, t = random.uniform(-1, 1, 900), random.choice(["c", "a", "b"], 900, p=[0.5, 0.3, 0.2])
        y = (t == "a") * x - (t == "b") * x + random.standard_normal(900)
        found = policy_value(
            y, np.where(x > 0, "a", "b"), t, control="c", value=2, cost={"a": 0.2, "b": 0.4}
        )
        plan = target(
            np.column_stack([x, -x]), value=1, max_treated=0.5, y=y, treatment=t, control="c"
        )
        pairs = (
            (found, 0.7),
            (found.versus_all["a"], 0.9),
            (found.versus_random, 1),
            (plan.gain, 450 * 0.75),
        )
        hits.append([estimate.low <= truth <= estimate.high for estimate, truth in pairs])
    assert_allclose(np.mean(hits, axis=0), 0.95, atol=0.045)


def test_choosing_and_judging_on_the_same_rows_is_not_rewarded():
    peaks, honest, learned = [], [], []
    for seed in range(60):
        random = np.random.default_rng(seed)
        X, t, y = random.standard_normal((300, 8)), np.arange(300) % 2, random.standard_normal(300)
        curve = target(X[:, 0], value=1, y=y, treatment=t).curve
        peaks.append(curve.gain.max())
        honest.append(curve.best_gain.estimate)
        scores = uplift.cross_fit(uplift.TwoModel(penalty=1), X, y, t, n_repeats=1)
        learned.append(300 * policy_value(y, scores, t, value=1).estimate)
    assert np.mean(peaks) > 18 and abs(np.mean(honest)) < 9 and abs(np.mean(learned)) < 9


def test_the_best_budget_is_found_for_scores_of_the_wrong_size():
    random = np.random.default_rng(0)
    x, t = random.random(40_000), np.arange(40_000) % 2
    curve = target(
        5 + x, value=1, cost=0.7, y=t * x + random.normal(0, 0.3, 40_000), treatment=t
    ).curve
    assert curve.best_budget == pytest.approx(0.7 * 0.3 * 40_000, rel=0.2)
    assert curve.best_gain.low < 0.045 * 40_000 < curve.best_gain.high


def test_bad_input(trial):
    X, y, t = trial
    for keywords, message in [
        ({}, "worth"),
        ({"value": 1, "cost": -1}, "negative"),
        ({"value": 1, "budget": -1}, "zero or more"),
        ({"value": 1, "budget": 1, "max_treated": 1}, "only one"),
        ({"value": 1, "y": y}, "treatment is missing"),
    ]:
        with pytest.raises(InputError, match=message):
            target(X.d, **keywords)
    with pytest.raises(InputError, match="use policy.target"):
        policy_value(y, X.d, t, value=1)


def test_one_dear_row_does_not_block_the_budget():
    plan = target(
        np.r_[900, np.full(999, 0.5)], value=10, cost=np.r_[1000, np.ones(999)], budget=500
    )
    assert (plan.n_treated, plan.predicted_gain) == (500, 2000)


def test_arms_are_matched_by_name():
    t, y = np.array(["c", "a", "b"] * 20), np.arange(60.0)
    effects = np.tile([-1.0, 1.0], (60, 1))
    plan = target(effects, arms=["b", "a"], value=1, y=y, treatment=t, control="c")
    assert set(plan.arm) == {"a"}
    cost = pd.DataFrame({"a": np.zeros(60), "b": 5})
    assert set(target(pd.DataFrame(effects, columns=["b", "a"]), value=1, cost=cost).arm) == {"a"}
