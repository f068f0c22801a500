"""The meta-learners and AutoUplift, against known effects and plain versions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline

import halfseen
from halfseen import datasets, uplift
from halfseen._base.folds import random_folds
from halfseen._engines.stacking import posterior_weights, squared_losses
from halfseen.errors import DataWarning, InputError
from halfseen.learners import Boosting

NEW = [uplift.SLearner, uplift.XLearner, uplift.RLearner, uplift.DRLearner, uplift.AutoUplift]


def error(model, X, truth):
    return np.sqrt(np.mean((model.predict(X) - truth) ** 2))


@pytest.mark.parametrize("kind", NEW)
def test_confounded_curved_effects(kind):
    random = np.random.default_rng(0)
    X = random.standard_normal((6000, 5))
    t, effect = random.random(6000) < expit(X[:, 0] - 1), 0.5 + np.abs(X[:, 1])
    y = 2 * X[:, 0] + X[:, 2] ** 2 + t * effect + random.standard_normal(6000)
    model = kind().fit(X, y, t, propensity="estimate")
    assert error(model, X, effect) < 0.22
    assert abs(model.predict(X).mean() - effect.mean()) < 0.12  # unadjusted, it is off by 1.6


@pytest.mark.parametrize("kind", NEW)
def test_three_unequal_arms(kind):
    random = np.random.default_rng(1)
    X, arm = random.standard_normal((12_000, 3)), random.choice(3, 12_000, p=[0.15, 0.6, 0.25])
    effects = np.column_stack([0 * X[:, 0], 0.3 * (X[:, 0] > 0), 0 * X[:, 0] - 0.15])
    y = random.random(12_000) < 0.3 + 0.1 * np.tanh(X[:, 1]) + effects[np.arange(12_000), arm]
    model = kind(control="none").fit(X, y, np.array(["none", "a", "b"])[arm])
    assert model.arms_.tolist() == ["a", "b"] and error(model, X, effects[:, 1:]) < 0.05


def revenue(n=20_000):
    random = np.random.default_rng(2)
    X, t = random.standard_normal((n, 4)), random.integers(0, 2, n)
    chances = expit(-3 + 0.7 * X[:, 0] + np.outer([0, 1], 1.0 * (X[:, 1] > 0)))
    y = (random.random(n) < chances[t, np.arange(n)]) * 50 * random.lognormal(-0.32, 0.8, n)
    return X, y, t, 50 * (chances[1] - chances[0])


@pytest.mark.parametrize("kind", NEW)
def test_revenue_that_is_mostly_zero(kind):
    X, y, t, truth = revenue()
    assert (
        error(kind().fit(X, y, t), X, truth)
        < (0.35 if kind is uplift.AutoUplift else 0.75) * truth.std()
    )


@pytest.mark.parametrize("kind", [uplift.XLearner, uplift.RLearner, uplift.DRLearner])
def test_two_stages_match_their_formulas(kind):
    random = np.random.default_rng(3)
    X, t = random.standard_normal((500, 3)), 1 * (random.random(500) < 0.3)
    y, p = X[:, 0] + t * X[:, 1] + random.standard_normal(500), t.mean()
    folds, mu = random_folds(2 * t, None, 5, 0), np.empty((2, 500))
    for fold in range(5):
        for arm in (0, 1):
            seen = (folds != fold) & (t == arm)
            mu[arm, folds == fold] = (
                LinearRegression().fit(X[seen], y[seen]).predict(X[folds == fold])
            )
    target, weight = {
        uplift.XLearner: (np.where(t, y - mu[0], mu[1] - y), np.where(t, (1 - p) / p, p / (1 - p))),
        uplift.RLearner: ((y - p * mu[1] - (1 - p) * mu[0]) / (t - p), (t - p) ** 2),
        uplift.DRLearner: (
            mu[1] - mu[0] + np.where(t, (y - mu[1]) / p, (mu[0] - y) / (1 - p)),
            None,
        ),
    }[kind]
    if kind is uplift.XLearner:  # the paper's mix of one fit in each arm, which it nearly equals
        fits = [LinearRegression().fit(X[t == arm], target[t == arm]).predict(X) for arm in (0, 1)]
        assert_allclose(
            kind(LinearRegression()).fit(X, y, t).predict(X),
            p * fits[0] + (1 - p) * fits[1],
            atol=0.1,
        )
    else:
        plain = LinearRegression().fit(X, target, weight).predict(X)
        assert_allclose(kind(LinearRegression()).fit(X, y, t).predict(X), plain, atol=1e-9)


@pytest.mark.parametrize("kind", NEW[:4])
def test_other_learners(kind, trial, tmp_path):
    X, y, t = trial
    assert np.isfinite(kind(LogisticRegression()).fit(X, y, t).predict(X)).all()
    model = kind(Boosting(20)).fit(X, y, t)
    model.save(tmp_path / "m")
    assert_allclose(halfseen.load(tmp_path / "m").predict(X), model.predict(X))


def test_learners_that_cannot_serve(trial):
    with pytest.raises(InputError, match="not a regressor"):
        uplift.RLearner(effect_estimator=LogisticRegression()).fit(*trial)
    picky = make_pipeline(make_column_transformer(("passthrough", ["b"])), LogisticRegression())
    with pytest.raises(InputError, match="never see the arm"):
        uplift.SLearner(picky).fit(*trial)


def test_a_constant_effect_stays_constant():
    spreads = []
    for seed in range(5):
        random = np.random.default_rng(seed)
        X, t = random.standard_normal((2000, 20)), random.integers(0, 2, 2000)
        model = uplift.AutoUplift().fit(X, X[:, 0] + 0.5 * t + random.standard_normal(2000), t)
        spreads.append(model.predict(X).std())
        assert "none clearly beat" in model.describe()
        assert "terms on amounts" in model.blend_["model"] and "terms" not in model.describe()
        assert "% curves and interactions for the" in model.describe()
    assert np.mean(spreads) < 0.5 * 2 / np.sqrt(2000)  # half the average effect's own error


def test_the_blend_says_what_it_chose():
    X, y, t, _ = revenue()
    blend = uplift.AutoUplift().fit(X, y, t).blend_
    best = max(blend, key=lambda row: row["weight"])
    assert best["model"] == "terms on any amount and its size" and best["gain"].is_positive
    assert sum(blend["weight"]) == pytest.approx(1)


def test_it_beats_the_single_models_on_their_own_ground():
    data = datasets.make_uplift(8000, 15)
    auto, others = (
        uplift.AutoUplift(),
        (uplift.TwoModel(), uplift.UpliftForest(), uplift.UpliftBoost()),
    )
    errors = [
        error(m.fit(data.X, data.y, data.treatment), data.X, data.uplift) for m in (auto, *others)
    ]
    assert errors[0] < min(errors[1:])


def test_repeated_people_are_not_taken_for_a_pattern():
    random = np.random.default_rng(4)
    person = np.repeat(np.arange(200), 20)
    X, t, y = (
        random.standard_normal((200, 6)),
        random.integers(0, 2, 200),
        random.standard_normal(200),
    )
    model = uplift.AutoUplift().fit(
        X[person], y[person] + 0.1 * random.standard_normal(4000), t[person], groups=person
    )
    assert model.predict(X).std() < 0.15


@pytest.mark.parametrize("change", [lambda y: 1e-12 * y, lambda y: 1e15 + 1e6 * y, lambda y: -y])
def test_units_of_the_outcome(change):
    random = np.random.default_rng(5)
    X, t = random.standard_normal((1500, 3)), random.integers(0, 2, 1500)
    y, factor = X[:, 0] + t * X[:, 1] + random.standard_normal(1500), change(1.0) - change(0.0)
    plain, changed = (uplift.AutoUplift().fit(X, each, t).predict(X) for each in (y, change(y)))
    assert np.abs(changed / factor - plain).mean() < 0.03


@pytest.mark.parametrize("kind", NEW)
def test_little_to_learn_from(kind):
    X, t = np.random.default_rng(6).standard_normal((200, 3)), np.arange(200) % 2
    assert (
        abs(kind().fit(X, t * (np.arange(200) < 100), t).predict(X).mean() - 0.5) < 0.1
    )  # no control event
    assert np.abs(kind().fit(X, 0 * t, t).predict(X)).max() < 0.01
    assert np.isfinite(kind().fit(X[:12], X[:12, 0], t[:12]).predict(X)).all()


@pytest.mark.parametrize("kind", NEW[1:])
def test_wide_sparse_input(kind):
    data = datasets.make_uplift(2000, 4, variation=1.5)
    X = sparse.hstack([sparse.random(2000, 3000, 0.002, random_state=0), data.X], format="csr")
    assert abs(kind().fit(X, data.y, data.treatment).predict(X).mean() - data.uplift.mean()) < 0.05


def test_weights_follow_the_evidence_and_else_the_prior():
    random = np.random.default_rng(7)
    models = random.standard_normal((3, 5000))
    target = 0.7 * models[0] + 0.3 * models[1] + random.standard_normal(5000)
    for precision, expected in ((1.0, [0.7, 0.3, 0]), (1e-9, [0.25, 0.25, 0.5])):
        losses = squared_losses(models, target, np.full(5000, precision))
        assert_allclose(posterior_weights(losses, [1, 1, 2]), expected, atol=0.04)


@pytest.mark.parametrize("kind", NEW)
def test_known_propensities_that_vary_with_something_unseen(kind):
    random = np.random.default_rng(8)
    X, wave = random.standard_normal((20_000, 2)), random.integers(0, 2, 20_000)
    t = random.random(20_000) < (chance := np.where(wave, 0.8, 0.2))
    y = random.random(20_000) < 0.1 + 0.4 * wave + 0.05 * t
    assert abs(kind().fit(X, y, t, propensity=chance).predict(X).mean() - 0.05) < 0.025


@pytest.mark.parametrize("kind", NEW)
def test_a_baseline_with_a_long_tail(kind):
    random = np.random.default_rng(9)
    X, t = random.lognormal(5, 1.2, (2000, 2)), random.integers(0, 2, 2000)
    assert error(kind().fit(X, X[:, 0] + 5 * t + random.normal(0, 5, 2000), t), X, 5) < 1


def test_too_few_groups_are_said_to_be(trial):
    with pytest.warns(DataWarning, match="under 5 groups"):
        model = uplift.AutoUplift().fit(*trial, groups=np.arange(1500) % 4)
    assert "too few" in model.describe()


@pytest.mark.parametrize("in_blocks", [False, True])
def test_pilots_rule_out_trees_only_where_they_add_nothing(in_blocks, monkeypatch, request):
    monkeypatch.setattr("halfseen.uplift.auto.fitting.ROWS_TO_RACE", 0)
    monkeypatch.setattr("halfseen.uplift.auto.race._PILOT_ROWS", 2000)
    monkeypatch.setattr("halfseen.uplift.auto.dense._ROWS", ())
    monkeypatch.setattr("halfseen.uplift.auto.candidates._FOREST_PAIRS", 8)
    if in_blocks:
        request.getfixturevalue("low_limits")
    random = np.random.default_rng(0)
    X, t = random.standard_normal((3000, 3)), random.integers(0, 2, 3000)

    def weights(effect):
        y = t * effect + random.standard_normal(3000)
        model = uplift.AutoUplift().fit(X, y, t, groups=np.arange(3000) // 2)
        return {row["model"]: row["weight"] for row in model.blend_}

    assert weights(6.0 * (X > 0).all(axis=1))["forest"] > 0.3  # no term has three factors
    assert not {"forest", "boosting"} & set(weights(3 * X[:, 0]))
