"""Other libraries' ways to do the sweep's jobs.

A model here takes a matrix and the data, fits, and returns its function that predicts. Every import
is at the top, so that no cell pays for one.
"""

from functools import partial

import numpy as np
import pandas as pd
import pulearn
from causalml.inference import meta
from causalml.inference.tree import UpliftTreeClassifier
from causalml.match import create_table_one
from causalml.metrics import plot_gain, rate_score
from common import ROOT  # noqa: F401  (it puts plain on the path)
from econml.dml import CausalForestDML  # noqa: F401  (causal_forest imports it late)
from econml.grf import CausalForest
from econml.policy import DRPolicyTree
from lifelines import KaplanMeierFitter
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from sklift import metrics
from sklift.models import ClassTransformation, TwoModels
from speed import SOLVERS
from sweep_inputs import named
from uplift_peers import THREADS, _logistic, causal_forest, leaf_size
from utboost import UTBClassifier

import plain  # isort: skip

_LIGHT = {"n_estimators": 80, "num_leaves": 8, "max_bin": 63, "n_jobs": THREADS, "verbose": -1}
_MOST_CHOLESKY_COLUMNS = 5000  # its matrix would not fit in memory at 100,000


def on_table(model, text="codes", takes_gaps=True):
    """The model as a function of the data, behind the least preparation that it needs."""

    def fit(data):
        if data.form.levels:
            coder = OneHotEncoder() if text == "flags" else OrdinalEncoder()
            step = make_column_transformer((coder, ["home", "work"]), remainder="passthrough")
        elif data.form.missing and not takes_gaps:
            step = SimpleImputer(add_indicator=True)
        else:
            return model(data.X, data)
        predict = model(step.fit_transform(data.X), data)
        return lambda X: predict(step.transform(X))

    return fit


def linear(model):
    return on_table(model, "flags", takes_gaps=False)


def by_pair(model):
    """A model of two arms, ``model(X, y, t)``, fitted to each arm and the control."""

    def fit(X, data):
        y, t = np.asarray(data.y), np.asarray(data.t)
        if data.form.arms == 2:
            return model(X, y, t)
        pairs = (np.flatnonzero((t == 0) | (t == arm)) for arm in range(1, data.form.arms))
        return [model(X[rows], y[rows], np.sign(t[rows])) for rows in pairs][-1]

    return fit


def _solver(name, X, **settings):
    if name == "newton-cholesky" and X.shape[1] > _MOST_CHOLESKY_COLUMNS:
        raise MemoryError(name)
    return LogisticRegression(solver=name, **settings)


def _two_models(make):
    def fit(X, data):
        y, t = np.asarray(data.y), np.asarray(data.t)
        if data.form.arms == 2:
            return TwoModels(make(X), make(X)).fit(X, y, t).predict
        return [make(X).fit(X[t == arm], y[t == arm]) for arm in range(data.form.arms)]

    return linear(fit)


def _transformation(make):
    return linear(by_pair(lambda X, y, t: ClassTransformation(make(X)).fit(X, y, t).predict))


def _fixed_and_tuned(wrap):
    fixed = {f"scikit-uplift, {name}": wrap(partial(_solver, name)) for name in SOLVERS}
    return fixed, {"scikit-uplift, LogisticRegressionCV": wrap(lambda X: _logistic())}


def _meta_learner(kind):
    def fit(X, data):
        def chances(X):
            return {arm: np.full(len(X), 0.5) for arm in range(1, data.form.arms)}

        model = kind(LGBMRegressor(**_LIGHT))
        model.cv_n_jobs = 1  # LightGBM has the cores, and new processes take seconds to start
        model.fit(X=X, treatment=np.asarray(data.t), y=np.asarray(data.y), p=chances(X))
        return lambda X: model.predict(X, p=chances(X))

    return {"causalml, LightGBM": on_table(fit)}


def _utboost(**settings):
    def fit(X, data):
        t = np.asarray(data.t)
        model = UTBClassifier(
            max_bin=64, min_data_leaf=4 * leaf_size(t), n_threads=THREADS, **settings
        )
        model.fit(X=X.astype("float32"), ti=t, y=np.asarray(data.y))
        return lambda X: model.predict(X.astype("float32"))

    return on_table(fit)


def _forest_dml(X, data):
    t = np.asarray(data.t)
    return causal_forest(t, True).fit(np.asarray(data.y), t, X=X).effect


def _forest(X, y, t):
    settings = {"max_depth": 10, "max_features": 0.7, "min_samples_leaf": leaf_size(t)}
    return CausalForest(200, n_jobs=THREADS, **settings).fit(X, t, y).predict


def _tree(X, data):
    model = UpliftTreeClassifier(control_name="0", min_samples_leaf=4 * leaf_size(data.t))
    model.fit(X, np.asarray(data.t).astype(str), np.asarray(data.y))
    return model.predict


def _sar_em(make):
    def fit(X, data):
        column = -data.form.columns if data.form.levels else 0  # the coded text comes first
        return plain.sar_em(X, np.asarray(data.s), [column], make(X))[0].predict_proba

    return fit


def _pulearn(make):
    return lambda X, data: make(data).fit(X, np.asarray(data.s)).predict_proba


def _prior(kind):
    return linear(lambda X, data: kind().estimate(X, np.asarray(data.s)))


TWO_MODELS, TUNED_TWO_MODELS = _fixed_and_tuned(_two_models)
TRANSFORMATION, TUNED_TRANSFORMATION = _fixed_and_tuned(_transformation)
SAR_EM = {
    f"published EM, {name}": linear(_sar_em(partial(_solver, name, warm_start=True, tol=1e-5)))
    for name in SOLVERS[:2]
}
_BAGGING = {"subsample_freq": 1, "subsample": 0.5, "colsample": 0.7, "criterion": "ed"}
MODELS = {
    "AutoUplift": {"econml CausalForestDML": on_table(_forest_dml, takes_gaps=False)},
    "TwoModel": TUNED_TWO_MODELS,
    "TwoModel(penalty=1)": TWO_MODELS,
    "ClassTransform": TUNED_TRANSFORMATION,
    "ClassTransform(penalty=1)": TRANSFORMATION,
    "SLearner": _meta_learner(meta.BaseSRegressor),
    "XLearner": _meta_learner(meta.BaseXRegressor),
    "RLearner": _meta_learner(meta.BaseRRegressor),
    "DRLearner": _meta_learner(meta.BaseDRRegressor),
    "UpliftBoost": {"UTBoost": _utboost(iterations=100, max_depth=4)},
    "UpliftForest": {
        "UTBoost bagging": _utboost(
            ensemble_type="bagging", iterations=200, max_depth=10, num_leaves=1024, **_BAGGING
        ),
        "econml CausalForest": on_table(by_pair(_forest), takes_gaps=False),
    },
    "UpliftTree": {"causalml": on_table(_tree, takes_gaps=False)},
    "AutoPU": SAR_EM,
    "LinearSAR": SAR_EM,
    "SAREM": SAR_EM,
    "BoostedSAR": {"published EM, LightGBM": on_table(_sar_em(lambda X: LGBMClassifier(**_LIGHT)))},
    "ElkanNoto": {
        "pulearn, LightGBM": on_table(
            _pulearn(lambda _: pulearn.ElkanotoPuClassifier(LGBMClassifier(**_LIGHT), 0.2)),
        )
    },
    "BaggingPU": {
        "pulearn, LightGBM": on_table(
            _pulearn(
                lambda data: pulearn.BaggingPuClassifier(
                    LGBMClassifier(**_LIGHT), max_samples=int(data.s.sum())
                )
            ),
            takes_gaps=False,
        )
    },
    "NonNegativePU(prior)": {
        "pulearn": linear(_pulearn(lambda data: pulearn.NNPUClassifier(data.positive.mean())))
    },
}


def _sklift(name, **settings):
    def call(data):
        y, t = np.asarray(data.y), np.asarray(data.t)
        for arm in range(1, data.form.arms):
            rows = slice(None) if data.form.arms == 2 else (t == 0) | (t == arm)
            score = data.effects[rows, arm - 1]
            getattr(metrics, name)(y[rows], score, np.sign(t[rows]), **settings)

    return {"scikit-uplift": call}


def _pu_metric(name, takes_prior=True):
    def call(data):
        prior = [data.positive.mean()] * takes_prior
        getattr(pulearn.metrics, name)(np.asarray(data.s), np.asarray(data.probability), *prior)

    return {"pulearn": call}


def _scored_pairs(data):
    table = pd.DataFrame({"y": np.asarray(data.y), "w": np.asarray(data.t)})
    for arm in range(1, data.form.arms):
        scored = table.assign(w=np.sign(table.w), score=data.effects[:, arm - 1])
        yield scored[table.w.isin([0, arm])]


def _rate(data):
    return [rate_score(pair, weighting="qini", return_ci=True) for pair in _scored_pairs(data)]


def _balance(data):
    frame = data.X.to_pandas() if data.form.library == "polars" else named(data.X)
    table = pd.get_dummies(frame, sparse=data.form.levels > 100, dtype=float)
    return create_table_one(table.assign(t=np.sign(np.asarray(data.t))), "t", list(table))


def _kaplan_meier(data):
    time, event, t = map(np.asarray, (data.time, data.event, data.t))
    return [KaplanMeierFitter().fit(time[t == a], event[t == a]) for a in range(data.form.arms)]


def _policy_tree(X, data):
    tree = DRPolicyTree(
        model_regression=LGBMRegressor(**_LIGHT), model_propensity=DummyClassifier(), max_depth=2
    )
    return tree.fit(np.asarray(data.y, float), np.asarray(data.t), X=X).predict


def gain_plot(data, ax):
    for pair in _scored_pairs(data):
        plot_gain(pair, ax=ax)


FUNCTIONS = {
    "qini": _sklift("qini_auc_score"),
    "autoc": _sklift("uplift_auc_score"),
    "uplift_at_k": _sklift("uplift_at_k", strategy="overall", k=0.3),
    "uplift_curve": _sklift("uplift_curve"),
    "uplift_table": _sklift("uplift_by_percentile", std=True),
    "effect_varies": {"causalml": _rate},
    "pu_auc": _pu_metric("pu_roc_auc_score"),
    "pu_average_precision": _pu_metric("pu_average_precision_score"),
    "pu_curve": _pu_metric("pu_precision_recall_curve"),
    "pu_precision": _pu_metric("pu_precision_score"),
    "pu_recall": _pu_metric("pu_recall_score", takes_prior=False),
    "pu_f1": _pu_metric("pu_f1_score"),
    "pu_risk": _pu_metric("pu_unbiased_risk"),
    "policy_tree": {"econml": on_table(_policy_tree, takes_gaps=False)},
    "balance": {"causalml": _balance},
    "survival_curves": {"lifelines": _kaplan_meier},
    **{
        f"estimate_prior({way})": {
            "pulearn, histogram": _prior(pulearn.HistogramMatchPriorEstimator),
            "pulearn, EM": _prior(pulearn.ScarEMPriorEstimator),
        }
        for way in ("likelihood", "best-bin")
    },
}
