import numpy as np
import pandas as pd
import plain
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from halfseen import datasets
from halfseen.errors import DataWarning, InputError
from halfseen.uplift import ClassTransform, CoTraining, TwoModel, cross_fit

every_method = pytest.mark.parametrize("method", [TwoModel, ClassTransform, CoTraining])
EXACT = LogisticRegression(solver="newton-cholesky", tol=1e-12)


def rmse(found, truth):
    return np.sqrt(np.mean((found - truth) ** 2))


class IgnoresWeights(LogisticRegression):
    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y)


@pytest.mark.parametrize("estimator", [None, EXACT])
def test_both_methods_match_their_definitions(estimator):
    data = datasets.make_uplift(900, 4, treated_share=0.7)
    X, y, t = plain.standardised(data.X), data.y, data.treatment
    treated, control = (EXACT.fit(X[t == a], y[t == a]).predict_proba(X)[:, 1] for a in (1, 0))
    assert_allclose(
        TwoModel(estimator, penalty=1).fit(X, y, t).predict(X), treated - control, atol=1e-6
    )
    weight = 0.5 / np.where(t == 1, t.mean(), 1 - t.mean())
    z = EXACT.fit(X, y == t, weight).predict_proba(X)[:, 1]
    assert_allclose(
        ClassTransform(estimator, penalty=1).fit(X, y, t).predict(X), 2 * z - 1, atol=1e-6
    )


@every_method
@pytest.mark.parametrize("share", [0.01, 0.15, 0.5, 0.85, 0.99])
def test_unequal_arms_are_unbiased(method, share):
    data = datasets.make_uplift(100_000, 3, treated_share=share)
    found = method().fit(data.X, data.y, data.treatment).predict(data.X)
    assert found.mean() == pytest.approx(
        data.uplift.mean(), abs=0.035 if share in (0.01, 0.99) else 0.01
    )
    assert np.corrcoef(found, data.uplift)[0, 1] > 0.8


@every_method
@pytest.mark.parametrize("is_known", [True, False])
def test_confounding_is_corrected(method, is_known):
    data = datasets.make_uplift(30_000, 4, confounding=0.8)
    model = method().fit(
        data.X, data.y, data.treatment, propensity=data.propensity if is_known else "estimate"
    )
    assert model.predict(data.X).mean() == pytest.approx(data.uplift.mean(), abs=0.015)
    assert rmse(model.predict(data.X), data.uplift) < 0.05
    assert 0.6 < model.overlap_[1].n_effective / model.overlap_[1].rows < 0.95


@every_method
@pytest.mark.parametrize("form", ["shares", "matrix", "mapping", "estimate"])
def test_three_unequal_arms(method, form):
    random = np.random.default_rng(0)
    X = random.standard_normal((40_000, 2))
    tilt = 0 * X[:, 1] if form == "shares" else 0.15 * np.tanh(X[:, 1])
    chances = np.column_stack([0.2 + 0 * tilt, 0.55 + tilt, 0.25 - tilt])
    arm = (random.random(len(X))[:, None] > chances.cumsum(axis=1)[:, :2]).sum(axis=1)
    truth = np.column_stack([0.1 + 0.05 * X[:, 0], np.full(len(X), -0.1)])
    y = random.random(len(X)) < 0.4 + 0.2 * np.tanh(X[:, 1]) + np.choose(arm, [0, *truth.T])
    given = {"shares": None, "matrix": chances, "mapping": {"b": chances[:, 2], "a": chances[:, 1]}}
    model = method(control="none").fit(
        X, y, np.array(["none", "a", "b"])[arm], propensity=given.get(form, form)
    )
    assert model.arms_.tolist() == ["a", "b"]
    assert rmse(model.predict(X), truth) < 0.02


@pytest.mark.parametrize("method", [TwoModel, ClassTransform])
@pytest.mark.parametrize("estimator", [None, LinearRegression()])
def test_continuous_outcomes(method, estimator):
    random = np.random.default_rng(0)
    X, t = random.standard_normal((20_000, 3)), random.random(20_000) < 0.8
    y = 5000 + 100 * X[:, 1] + t * (30 + 50 * X[:, 0]) + random.normal(0, 50, 20_000)
    assert rmse(method(estimator).fit(X, y, t).predict(X), 30 + 50 * X[:, 0]) < 6


@every_method
@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
def test_an_arm_with_no_events_is_fitted(method, estimator, trial):
    X, y, t = trial
    found = method(estimator).fit(X, y * t, t).predict(X)
    assert found.mean() == pytest.approx(y[t == 1].mean(), abs=0.02)


@every_method
@pytest.mark.parametrize(
    "estimator",
    [
        KNeighborsClassifier(200),
        IgnoresWeights(),
        make_pipeline(StandardScaler(), LogisticRegression()),
        HistGradientBoostingClassifier(max_iter=30, max_depth=2),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_any_classifier_copes_with_unequal_arms(method, estimator):
    data = datasets.make_uplift(4000, 2, treated_share=0.85, variation=1.2)
    model = method(estimator, **({"n_rounds": 1} if method is CoTraining else {}))
    found = model.fit(data.X, data.y, data.treatment).predict(data.X)
    assert found.mean() == pytest.approx(data.uplift.mean(), abs=0.05)
    assert np.corrcoef(found, data.uplift)[0, 1] > 0.6


def test_foreign_learners_take_text_or_prepare_it_themselves(trial):
    X, y, t = trial
    ours = TwoModel().fit(X, y, t).predict(X)
    own = make_column_transformer((OneHotEncoder(), ["region"]), ("passthrough", ["b", "d"]))
    for learner, least in (
        (LogisticRegression(), 0.98),
        (make_pipeline(own, LogisticRegression()), 0.5),
    ):
        found = TwoModel(learner).fit(X, y, t).predict(X.iloc[:, ::-1])
        assert np.corrcoef(found, ours)[0, 1] > least


def test_unsuitable_learners_are_refused(trial):
    X, y, t = trial
    for learner, outcome, message in [
        (LinearSVC(), y, "no probabilities"),
        (LogisticRegression(class_weight="balanced"), y, "class_weight"),
        (LogisticRegression, y, "not an estimator"),
        (LogisticRegression(), y + X.d, "continuous"),
    ]:
        with pytest.raises(InputError, match=message):
            TwoModel(learner).fit(X, outcome, t)
    with pytest.raises(InputError, match="continuous"):
        CoTraining().fit(X, y + X.d, t)


@pytest.mark.parametrize(
    ("estimator", "n", "n_rounds"), [(None, 120, None), (None, 1000, 60), (EXACT, 200, 15)]
)
def test_the_plain_loop_picks_the_rows_of_the_literal_one(estimator, n, n_rounds):
    data = datasets.make_uplift(n, 5, treated_share=0.4)
    X = plain.standardised(data.X)
    picks, uplift_model = plain.cotraining(X, data.y, data.treatment, EXACT, n_rounds or n)
    model = CoTraining(estimator, n_rounds=n_rounds, batch_size=1, recalibrate=False, penalty=1)
    history = pd.DataFrame(model.fit(X, data.y, data.treatment).history_)
    assert list(zip(history.row, history.label, strict=True)) == [p for each in picks for p in each]
    assert model.n_rounds_ == len(picks) == history["round"].max()
    assert not history.duplicated(["added_to", "row"]).any()
    assert_allclose(model.predict(X), 2 * uplift_model.predict_proba(X)[:, 1] - 1, atol=1e-6)


def test_cotraining_by_default_is_not_overconfident():
    errors = []
    for seed in range(12):
        data = datasets.make_uplift(400, random_state=seed)
        models = (
            ClassTransform(),
            CoTraining(),
            CoTraining(n_rounds=8),
            CoTraining(n_rounds=8, recalibrate=False),
        )
        errors.append(
            [
                rmse(m.fit(data.X, data.y, data.treatment).predict(data.X), data.uplift)
                for m in models
            ]
        )
    transform, default, recalibrated, raw = np.mean(errors, axis=0)
    assert max(default, recalibrated) < 1.1 * transform < 0.8 * raw


def test_cross_fitting_keeps_groups_whole_and_rows_unseen():
    random = np.random.default_rng(0)
    person = np.repeat(np.arange(100), 4)
    X, y, t = (
        random.standard_normal((100, 40))[person],
        (random.random(100) < 0.5)[person],
        person % 2,
    )
    scores = cross_fit(TwoModel(penalty=0.1), X, y, t, groups=person)
    assert len(scores.splits) == 10
    assert_array_equal(scores.folds, scores.folds[::4][person])
    assert abs(np.corrcoef(scores.mean, y == t)[0, 1]) < 0.25


class TestDesignChecks:
    def test_many_small_levels_that_decide_the_arm(self):
        shop, random = np.repeat(np.arange(600), 6), np.random.default_rng(0)
        X, y = {"shop": [f"s{k}" for k in shop]}, random.random(3600) < 0.3
        with pytest.raises(InputError, match="'shop'"):
            TwoModel().fit(X, y, shop % 2)
        with pytest.warns(DataWarning, match="identifiers: 'shop'"):  # each names one group
            assert len(TwoModel().fit(X, y, shop % 2, groups=shop).predict(X)) == 3600

    def test_an_immaterial_difference_passes(self):
        data = datasets.make_uplift(400_000, 2)
        X = data.X + 0.03 * data.treatment[:, None]
        assert TwoModel().fit(X, data.y, data.treatment).n_features_in_ == 2
        with pytest.raises(InputError, match="predicted from"):
            TwoModel().fit(X + 0.03 * data.treatment[:, None], data.y, data.treatment)

    def test_rare_values_in_a_tiny_arm_are_no_alarm(self):
        for seed in range(60):
            random = np.random.default_rng(seed)
            X = {"flag": random.random(1500) < 0.003, "tail": random.lognormal(0, 2, 1500)}
            X["level"] = np.char.add("v", random.zipf(1.5, 1500).clip(max=300).astype(str))
            model = ClassTransform(penalty=1).fit(
                X, random.random(1500) < 0.3, random.random(1500) < 0.01
            )
            assert model.n_features_in_ == 3

    def test_propensities(self, trial):
        X, y, t = trial
        half = np.full(len(t), 0.5)
        for propensity, message in [
            (np.column_stack([half, half / 2]), "add up"),
            ("guess", "estimate"),
        ]:
            with pytest.raises(InputError, match=message):
                TwoModel().fit(X, y, t, propensity=propensity)
        with pytest.raises(InputError, match="too little overlap"):
            TwoModel().fit(X.assign(dose=t * (5 + X.d.abs())), y, t, propensity="estimate")

    def test_poor_overlap_is_reported(self):
        data = datasets.make_uplift(3000, 3, confounding=3)
        with pytest.warns(DataWarning, match="effective sample size"):
            model = TwoModel().fit(data.X, data.y, data.treatment, propensity=data.propensity)
        assert model.overlap_[1].thin_share > 0.01


@pytest.mark.parametrize(
    "learner",
    [
        RandomForestClassifier(20),
        HistGradientBoostingClassifier(max_iter=30),
        KNeighborsClassifier(),
    ],
)
def test_learners_with_small_leaves_are_not_swayed_by_the_larger_arm(learner):
    data = datasets.make_uplift(9000, 3, base_rate=0.1, treated_share=0.85)
    model = ClassTransform(learner).fit(data.X[:6000], data.y[:6000], data.treatment[:6000])
    assert model.predict(data.X[6000:]).mean() == pytest.approx(data.uplift.mean(), abs=0.04)
