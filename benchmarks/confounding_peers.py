"""grf and DoubleML, for confounding.py. Each gives an estimate, its interval and CPU seconds."""

import os
import subprocess
import tempfile
import time
from functools import cache

import pandas as pd

# The forests of the outcome and the propensity have their default 500 trees. The causal forest
# has 500 for 2,000, and none grown in pairs: the rest serve intervals for single rows.
GRF = """
library(grf)
requests <- file("stdin", "r")
while (length(request <- readLines(requests, 2))) {
  d <- as.matrix(read.csv(request[1])); X <- d[, -(1:2)]; start <- proc.time()
  fitted <- function(target) predict(regression_forest(
    X, target, num.trees = 500, ci.group.size = 1, num.threads = 1, seed = 1))$predictions
  forest <- causal_forest(X, d[, 1], d[, 2], fitted(d[, 1]), fitted(d[, 2]),
    num.trees = 500, ci.group.size = 1, num.threads = 1, seed = 1)
  found <- suppressWarnings(average_treatment_effect(forest, request[2]))
  cat(found, sum((proc.time() - start)[1:2]), fill = TRUE); flush(stdout())
}
"""
# LightGBM's defaults overfit a propensity at this size, and the weights then explode.
PROPENSITY = {"n_estimators": 150, "learning_rate": 0.03, "num_leaves": 6, "min_child_samples": 30}
OUTCOME = {"n_estimators": 200, "learning_rate": 0.05, "num_leaves": 8, "min_child_samples": 10}
SHARED = {"n_jobs": 1, "verbose": -1, "random_state": 0}


@cache
def r_session():
    command = [os.environ.get("RSCRIPT", "Rscript"), "-e", GRF]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def grf(draw):
    table = pd.get_dummies(draw.X, dtype=float)
    table.insert(0, "treatment", draw.treatment)
    table.insert(0, "outcome", draw.y)
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        table.to_csv(file.name, index=False)
        people = {"ate": "all", "att": "treated"}[draw.estimand]
        print(file.name, people, sep="\n", file=r_session().stdin, flush=True)
        estimate, error, seconds = map(float, r_session().stdout.readline().split())
    return estimate, estimate - 1.96 * error, estimate + 1.96 * error, seconds


def doubleml(draw):
    import numpy as np
    from doubleml import DoubleMLData, DoubleMLIRM
    from lightgbm import LGBMClassifier, LGBMRegressor

    np.random.seed(0)  # noqa: NPY002 (DoubleML draws its folds from the global generator)
    X, start = pd.get_dummies(draw.X, dtype=float).to_numpy(), time.process_time()
    is_binary = set(draw.y) == {0, 1}
    outcome = LGBMClassifier(**PROPENSITY) if is_binary else LGBMRegressor(**OUTCOME)
    model = DoubleMLIRM(
        DoubleMLData.from_arrays(X, draw.y, draw.treatment),
        outcome.set_params(**SHARED),
        LGBMClassifier(**PROPENSITY, **SHARED),
        score={"ate": "ATE", "att": "ATTE"}[draw.estimand],
        normalize_ipw=True,
    ).fit()
    return float(model.coef[0]), *model.confint().iloc[0], time.process_time() - start
