"""Other libraries' uplift models. Each gives one or more rows of predictions for ``new``.

Where a peer gives several, for different settings, the benchmark credits it with the best.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import ElasticNetCV, LogisticRegressionCV
from sklearn.model_selection import cross_val_predict

THREADS = len(os.sched_getaffinity(0))
GRF = """
a <- commandArgs(TRUE); read <- function(f) as.matrix(read.csv(file.path(a[1], f), header = FALSE))
d <- read("training.csv"); X <- d[, -(1:2)]; library(grf)
time <- system.time(forest <- causal_forest(X, d[, 1], d[, 2], {settings}))[[3]]
p <- predict(forest, read("new.csv"), estimate.variance = TRUE)
write.table(cbind(time, p[, 1:2]), file.path(a[1], "out.csv"), row.names = FALSE, col.names = FALSE)
"""


def run_grf(X, y, t, new, settings):
    """The seconds to fit, the predictions and their standard errors."""
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(f"{folder}/training.csv", np.column_stack([y, t, X]), "%.7g", ",")
        np.savetxt(f"{folder}/new.csv", new, "%.7g", ",")
        Path(folder, "run.R").write_text(GRF.format(settings=settings))
        subprocess.run(["Rscript", f"{folder}/run.R", folder], check=True)
        times, estimate, variance = np.loadtxt(f"{folder}/out.csv").T
    return times[0], estimate, np.sqrt(variance)


class TunedLightGBM(RegressorMixin, BaseEstimator):
    """The size of the trees and their number are chosen on a quarter of the rows."""

    def fit(self, X, y, sample_weight=None):
        import lightgbm

        y = np.asarray(y, float)
        held = np.random.default_rng(0).random(len(y)) < 0.25
        shared = {"learning_rate": 0.08, "max_bin": 63, "verbose": -1, "num_threads": THREADS}
        shared |= {"min_data_in_leaf": int(np.clip(len(y) / 50, 5, 50)), "lambda_l2": 5}
        tried = [
            lightgbm.train(
                shared | {"num_leaves": leaves},
                lightgbm.Dataset(X[~held], y[~held]),
                600,
                [lightgbm.Dataset(X[held], y[held])],
                callbacks=[lightgbm.early_stopping(25, verbose=False)],
            )
            for leaves in (4, 20)
        ]
        best = min(tried, key=lambda model: model.best_score["valid_0"]["l2"])
        settings = shared | {"num_leaves": best.params["num_leaves"]}
        self.model_ = lightgbm.train(settings, lightgbm.Dataset(X, y), best.best_iteration)
        return self

    def predict(self, X):
        return self.model_.predict(X)


def leaf_size(t):
    """Their default of 5 is far too small for large trials."""
    return max(5, round(np.sqrt(len(t)) / 4))


def grf(X, y, t, new, is_randomised):
    trees = 1000 if len(y) <= 5000 else 500 if len(y) <= 20_000 else 200
    settings = f"num.trees = {trees}, min.node.size = {leaf_size(t)}, num.threads = {THREADS}"
    return [run_grf(X, y, t, new, settings + f", W.hat = {t.mean()}" * is_randomised)[1]]


def causal_forest(t, is_randomised, n_estimators=100):
    from econml.dml import CausalForestDML
    from sklearn.dummy import DummyClassifier

    return CausalForestDML(
        model_y=TunedLightGBM(),
        model_t=DummyClassifier() if is_randomised else _logistic(),
        discrete_treatment=True,
        n_estimators=n_estimators,
        min_samples_leaf=2 * leaf_size(t),
        n_jobs=THREADS,
        random_state=0,
    )


def econml(X, y, t, new, is_randomised):
    forest = causal_forest(t, is_randomised, 400 if len(y) <= 5000 else 100)
    return [forest.fit(y, t, X=X).effect(new)]


def s_learner(X, y, t, new, is_randomised):
    from causalml.inference.meta import BaseSRegressor

    model = BaseSRegressor(TunedLightGBM())
    model.fit(X=X, treatment=t, y=y)
    return [model.predict(new).ravel()]


def x_learner(X, y, t, new, is_randomised):
    from causalml.inference.meta import BaseXRegressor

    chances = np.full(len(X), t.mean()), np.full(len(new), t.mean())
    if not is_randomised:
        held_out = cross_val_predict(_logistic(), X, t, cv=3, method="predict_proba")
        pair = held_out, _logistic().fit(X, t).predict_proba(new)
        chances = [each[:, 1].clip(0.01, 0.99) for each in pair]
    model = BaseXRegressor(TunedLightGBM())
    model.fit(X=X, treatment=t, y=y, p=chances[0])
    return [model.predict(new, p=chances[1]).ravel()]


def utboost(X, y, t, new, is_randomised):
    from utboost import UTBClassifier, UTBRegressor

    kind, found = UTBClassifier if _is_binary(y) else UTBRegressor, []
    for depth, rounds in ((2, 30), (3, 100), (5, 100)):
        settings = {"max_depth": depth, "iterations": rounds, "max_bin": 64, "n_threads": THREADS}
        model = kind(min_data_leaf=4 * leaf_size(t), **settings)
        model.fit(X=X.astype("float32"), ti=t, y=y)
        outcomes = model.predict(new.astype("float32"))
        found.append(outcomes[:, 1] - outcomes[:, 0])
    return found


def linear(X, y, t, new, is_randomised):
    def arm(inside):
        if _is_binary(y):
            return _logistic().fit(X[inside], y[inside]).predict_proba(new)[:, 1]
        return ElasticNetCV(l1_ratio=[0.1, 1], tol=1e-3).fit(X[inside], y[inside]).predict(new)

    return [arm(t == 1) - arm(t == 0)]


def _logistic():
    return LogisticRegressionCV(Cs=np.logspace(-4, 0, 7), cv=3, scoring="neg_log_loss")


def _is_binary(y):
    return len(np.unique(y)) == 2


PEERS = {
    "grf": grf,
    "econml forest": econml,
    "causalml S": s_learner,
    "causalml X": x_learner,
    "UTBoost": utboost,
    "linear": linear,
}
