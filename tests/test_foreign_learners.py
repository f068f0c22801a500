"""Other libraries' learners: their categories and gaps, class weights, and positive losses."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    HistGradientBoostingRegressor,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression, PoissonRegressor, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from halfseen import uplift
from halfseen.errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")
BALANCED = LogisticRegression(class_weight="balanced")


def lightgbm(kind="Regressor", **settings):
    return getattr(pytest.importorskip("lightgbm"), f"LGBM{kind}")(n_jobs=1, verbose=-1, **settings)


def xgboost(kind="Regressor", **settings):
    return getattr(pytest.importorskip("xgboost"), f"XGB{kind}")(n_jobs=1, **settings)


def catboost(kind="Regressor", **settings):
    made = getattr(pytest.importorskip("catboost"), f"CatBoost{kind}")
    return made(thread_count=1, verbose=0, allow_writing_files=False, **settings)


def rmse(found, truth):
    return np.sqrt(np.mean((found - truth) ** 2))


def shops(count, n=6000):
    random = np.random.default_rng(3)
    shop, t = random.integers(0, count, n), random.integers(0, 2, n)
    effect = random.normal(size=count)[shop]
    X = {"x [cm]": random.normal(size=n), 'shop {"a": 1}': np.array([f"s{i:03}" for i in shop])}
    X["x [cm]"][::9] = np.nan
    return X, effect * t + random.normal(size=n), t, effect


def rare_outcome(n=8000):
    random = np.random.default_rng(0)
    X, t = random.normal(size=(n, 2)), random.integers(0, 2, n)
    return X, 1 * (random.random(n) < 0.1 + 0.05 * t), t


def spend(n=4000):
    random = np.random.default_rng(0)
    X, t = random.normal(size=(n, 2)), random.integers(0, 2, n)
    effect = np.where(X[:, 0] > 0, 20, -10)
    return X, (40 + t * effect) * random.gamma(8, 1 / 8, n), t, effect


@pytest.mark.parametrize(
    "make",
    [
        lambda: lightgbm(n_estimators=20),
        lambda: xgboost(n_estimators=20, enable_categorical=True),
        lambda: HistGradientBoostingRegressor(max_iter=20),
    ],
    ids=["lightgbm", "xgboost", "sklearn"],
)
def test_a_booster_fits_as_it_would_on_a_frame_of_categories(make):
    X, y, t, _ = shops(100)
    x, shop = X.values()
    own = pd.DataFrame({"x": x, "shop": pd.Categorical(shop)})
    control, treated = (make().fit(own[t == arm], y[t == arm]).predict(own) for arm in (0, 1))
    for table in (X, pl.DataFrame(X), own):
        found = uplift.TwoModel(make()).fit(table, y, t).predict(table)
        assert_allclose(found, treated - control, atol=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        lightgbm,
        lambda: xgboost(n_estimators=10, enable_categorical=True),
        lambda: catboost(iterations=60),
        lambda: HistGradientBoostingRegressor(max_iter=20),
        lambda: GridSearchCV(lightgbm(), {"n_estimators": [40]}, cv=2),
    ],
    ids=["lightgbm", "xgboost", "catboost", "sklearn", "search"],
)
def test_many_levels_are_used_and_an_unseen_one_is_missing(make):
    X, y, t, effect = shops(300)
    model = uplift.TwoModel(make()).fit(X, y, t)
    assert rmse(model.predict(X), effect) < 0.8 * effect.std()
    found = model.predict(dict(zip(X, ([0.0, 0.0], ["new", None]), strict=True)))
    assert found[0] == found[1]


def test_numbers_that_the_user_declares_as_categories_stay_so():
    X, y, t, effect = shops(40)
    x, shop = X.values()
    X = {"size": np.where(x > 0, "big", "small"), "shop": [int(each[1:]) for each in shop]}
    learner = HistGradientBoostingRegressor(max_iter=40, max_depth=1, categorical_features=[1])
    assert rmse(uplift.TwoModel(learner).fit(X, y, t).predict(X), effect) < 0.4


def test_a_column_may_be_empty_in_one_arm():
    X, y, t, effect = shops(20)
    X["x [cm]"][t == 1] = np.nan
    model = uplift.TwoModel(HistGradientBoostingRegressor(max_iter=30), baseline=[0])
    assert rmse(model.fit(X, y, t).predict(X), effect) < 0.4


def test_the_arm_stays_a_number_beside_categories():
    X, y, t, effect = shops(20)
    assert rmse(uplift.SLearner(lightgbm()).fit(X, y, t).predict(X), effect) < 0.4


def test_xgboost_without_categories_and_a_huge_value_work():
    X, y, t, effect = shops(20)
    X["x [cm]"][1] = 1e300
    for learner in (
        xgboost(n_estimators=30, max_depth=3),
        DecisionTreeRegressor(max_leaf_nodes=20),
    ):
        assert rmse(uplift.TwoModel(learner).fit(X, y, t).predict(X), effect) < 0.5


@pytest.mark.parametrize(
    ("make", "setting"),
    [
        (lambda: lightgbm("Classifier", is_unbalance=True), "is_unbalance"),
        (lambda: lightgbm("Classifier", unbalanced_sets=True), "unbalanced_sets"),
        (lambda: lightgbm("Classifier", neg_bagging_fraction=0.2), "neg_bagging_fraction"),
        (lambda: xgboost("Classifier", scale_pos_weight=12), "scale_pos_weight"),
        (lambda: catboost("Classifier", auto_class_weights="Balanced"), "auto_class_weights"),
        (lambda: catboost("Classifier", class_weights=(1, 5)), "class_weights"),
        (lambda: GaussianNB(priors=np.array([0.5, 0.5])), "priors"),
        (lambda: make_pipeline(StandardScaler(), BALANCED), "class_weight"),
        (lambda: BaggingClassifier(BALANCED), "class_weight"),
        (lambda: VotingClassifier([("a", BALANCED)], voting="soft"), "class_weight"),
        (lambda: StackingClassifier([("a", GaussianNB())], BALANCED), "class_weight"),
        (
            lambda: GridSearchCV(LogisticRegression(), {"class_weight": [None, "balanced"]}),
            "class_weight",
        ),
    ],
)
def test_reweighting_is_refused_by_name_and_the_way_out_works(make, setting):
    X, y, t = rare_outcome(2000)
    with pytest.raises(InputError, match=f"has {setting} set.*CalibratedClassifierCV"):
        uplift.TwoModel(make()).fit(X, y, t)
    found = uplift.TwoModel(CalibratedClassifierCV(make(), cv=2)).fit(X, y, t).predict(X)
    assert found.mean() == pytest.approx(y[t == 1].mean() - y[t == 0].mean(), abs=0.015)


class Homemade(ClassifierMixin, BaseEstimator):
    def __init__(self, emphasis=None):
        self.emphasis = emphasis

    def fit(self, X, y):
        self.model_ = LogisticRegression(class_weight=self.emphasis).fit(X, y)
        self.classes_ = self.model_.classes_
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(X)


@pytest.mark.parametrize("emphasis", ["balanced", {1: 3}, {0: 1.5}], ids=str)
def test_reweighting_under_another_name_is_found_by_its_behaviour_and_undone(emphasis):
    X, _, t = rare_outcome()
    y = 1 * (np.random.default_rng(1).logistic(size=len(t)) < X[:, 0] + 0.5 * t - 2.5)
    with pytest.warns(DataWarning, match="Homemade seems to reweight the classes"):
        found = uplift.TwoModel(Homemade(emphasis)).fit(X, y, t).predict(X)
    assert rmse(found, uplift.TwoModel(Homemade()).fit(X, y, t).predict(X)) < 0.005


def test_a_learner_that_cannot_find_the_share_of_positives_is_mended_and_not_refused():
    X, y, t = rare_outcome()
    with pytest.warns(DataWarning, match="25% were positive it answered 50%"):
        found = uplift.TwoModel(LogisticRegression(fit_intercept=False)).fit(X, y, t).predict(X)
    assert found.mean() == pytest.approx(y[t == 1].mean() - y[t == 0].mean(), abs=0.001)


@pytest.mark.parametrize(
    "make",
    [
        Homemade,
        lambda: AdaBoostClassifier(n_estimators=5),
        lambda: KNeighborsClassifier(1),
        lambda: SGDClassifier("log_loss", alpha=1e-6),
        lambda: LogisticRegression(solver="liblinear", C=0.001),
        lambda: LogisticRegression(class_weight={0: 2, 1: 2}),
        lambda: make_pipeline(SelectFromModel(BALANCED), LogisticRegression()),
        lambda: StackingClassifier([("a", BALANCED)], LogisticRegression()),
        lambda: xgboost("Classifier", n_estimators=3, scale_pos_weight=1, base_score=0.5),
        lambda: lightgbm("Classifier", n_estimators=5, is_unbalance=False),
    ],
)
def test_learners_that_do_not_reweight_are_taken_however_rough(make):
    X, y, t = rare_outcome()
    assert abs(uplift.TwoModel(make()).fit(X, y, t).predict(X).mean()) < 0.2


@pytest.mark.parametrize(
    "kind", [uplift.XLearner, uplift.DRLearner, uplift.RLearner, uplift.ClassTransform]
)
@pytest.mark.parametrize(
    "make",
    [
        lambda: lightgbm(objective="tweedie", n_estimators=20),
        lambda: xgboost(objective="reg:gamma", n_estimators=10),
        lambda: HistGradientBoostingRegressor(loss="poisson", max_iter=10),
        lambda: make_pipeline(StandardScaler(), PoissonRegressor()),
    ],
    ids=["tweedie", "gamma", "poisson", "unnamed"],
)
def test_a_loss_for_positive_targets_leaves_the_effects_to_another(kind, make, capfd):
    X, y, t, effect = spend()
    assert rmse(kind(make()).fit(X, y, t).predict(X), effect) < 0.4 * effect.std()
    assert "Fatal" not in capfd.readouterr().err


def test_such_a_loss_is_never_replaced_unannounced_where_it_was_asked_for():
    X, y, t, effect = spend()
    with pytest.raises(InputError, match="effect_estimator PoissonRegressor cannot fit negative"):
        uplift.DRLearner(None, PoissonRegressor()).fit(X, y, t)
    with pytest.warns(DataWarning, match="PoissonRegressor cannot fit a target with negative"):
        assert rmse(uplift.TwoModel(PoissonRegressor()).fit(X, y - 30, t).predict(X), effect) < 3
