"""Censored outcomes: agreement with lifelines, coverage, and a race with grf.

python benchmarks/survival.py [agreement] [coverage] [forest] [speed]

"forest" and "speed" are timed. "agreement" needs lifelines and the data folder, and the timed
sections need Rscript on the PATH, with grf installed.
"""

import os
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
from common import best_time, header, real_table, remembered, row, run_sections, seconds
from scipy.special import expit
from uplift_peers import THREADS

from halfseen import datasets, effects, metrics, uplift
from halfseen.survival import Censored

RUNS = int(os.environ.get("RUNS", 200))
TRIALS = {
    "colon": ("rx", "Obs", "time", "status", 1826),
    "actg175": ("arms", 0, "days", "cens", 900),
    "veteran": ("trt", 1, "time", "status", 180),
}
GRF = """
suppressMessages(library(grf))
folder <- commandArgs(TRUE)[1]
d <- as.matrix(read.csv(file.path(folder, "training.csv"), header = FALSE))
new <- as.matrix(read.csv(file.path(folder, "new.csv"), header = FALSE))
took <- system.time(forest <- causal_survival_forest(
  d[, -(1:3)], d[, 1], d[, 3], d[, 2], W.hat = 0.5, target = "{target}", horizon = 1,
  failure.times = seq(0, 1, length.out = 101), num.threads = {threads}, seed = 1))[["elapsed"]]
cat(took, predict(forest, new)$predictions, file = file.path(folder, "out.txt"))
"""
MODELS = ("AutoUplift", "TwoModel", "UpliftForest", "UpliftBoost")


def agreement():
    from lifelines import KaplanMeierFitter
    from lifelines.utils import restricted_mean_survival_time

    header("Trial", "arm", "survival", "gap", "error over Greenwood's", "restricted mean", "gap")
    for name, (arm, control, time, event, horizon) in TRIALS.items():
        table = real_table(f"trials/{name}")
        table = table[table.etype == 2] if name == "colon" else table
        curves = {a: KaplanMeierFitter().fit(g[time], g[event]) for a, g in table.groupby(arm)}
        chance, mean = (
            effects.average_effect(
                Censored(table[time], table[event], horizon, measure), table[arm], control=control
            )
            for measure in ("survival", "restricted_mean")
        )
        for treated in (a for a in curves if a != control):
            ours = [e[treated] if isinstance(e, dict) else e for e in (chance, mean)]
            pair = curves[control], curves[treated]
            theirs = np.diff(
                [[c.predict(horizon), restricted_mean_survival_time(c, horizon)] for c in pair],
                axis=0,
            )[0]
            gaps = [f"{abs(a.estimate - b):.0e}" for a, b in zip(ours, theirs, strict=True)]
            ratio = ours[0].std_error / np.sqrt(sum(greenwood(c, horizon) for c in pair))
            sizes = f"{ours[0].estimate:+.4f}", f"{ours[1].estimate:+.2f}"
            row(f"{name}, {horizon}", treated, sizes[0], gaps[0], f"{ratio:.3f}", sizes[1], gaps[1])


def greenwood(curve, horizon):
    steps = curve.event_table.loc[:horizon]
    terms = steps.observed / (steps.at_risk * (steps.at_risk - steps.observed))
    return curve.predict(horizon) ** 2 * terms.sum()


def coverage():
    header(f"{RUNS} runs", "survival", "restricted mean", "survival, no features", "false 'varies'")
    for name, n, settings in (
        ("300 rows", 300, {}),
        ("2,000 rows, heavy censoring", 2000, {"censoring": 1.5}),
        ("2,000 rows, censoring by arm and features", 2000, {"informative": 0.7}),
    ):
        results = []
        for seed in range(RUNS):
            data = datasets.make_survival(n, 5, random_state=seed, **settings)
            cases = [
                ("survival", data.X, data.survival_uplift),
                ("restricted_mean", data.X, data.mean_uplift),
                ("survival", None, data.survival_uplift),
            ]
            covers = []
            for measure, X, truth in cases:
                y = Censored(data.time, data.event, 1, measure)
                found = effects.average_effect(y, data.treatment, X=X)
                covers.append(found.low <= truth.mean() <= found.high)
            null = datasets.make_survival(
                n, 5, effect=0, variation=0, random_state=seed, **settings
            )
            X, y, t = null.X, Censored(null.time, null.event, 1), null.treatment
            scores = uplift.cross_fit(uplift.TwoModel(), X, y, t, n_repeats=1)
            results.append([*covers, metrics.effect_varies(y, scores, t, X=X).varies])
        row(name, *(f"{share:.1%}" for share in np.mean(results, axis=0)))


def curved(n, random_state):
    """Steps and products in the prognosis, the effect and the censoring; Weibull times."""
    random = np.random.default_rng(random_state)
    X, treatment = random.random((n, 10)), random.integers(0, 2, n)
    without = np.exp(-1.2 + 1.5 * X[:, 0] * X[:, 1] + 0.8 * (X[:, 2] > 0.5))
    fall = 1.2 * expit(20 * (X[:, 0] - 0.4)) * expit(20 * (X[:, 3] - 0.4)) - 0.1
    hazards = np.array([without, without * np.exp(-fall)])
    time = (random.exponential(size=n) / hazards[treatment, np.arange(n)]) ** (1 / 1.5)
    end = random.exponential(1 / (0.3 + 0.6 * (X[:, 2] > 0.5) * treatment + 0.4 * X[:, 4] ** 2))
    grid = (np.arange(200) + 0.5) / 200
    mean = np.exp(-hazards[..., None] * grid**1.5).mean(axis=2)
    truth = np.diff(np.exp(-hazards), axis=0)[0], mean[1] - mean[0]
    return datasets.SurvivalData(X, np.minimum(time, end), 1 * (time <= end), treatment, 1, *truth)


def causal_survival_forest(data, new, measure):
    """With grf's defaults, the known propensity, and a grid of times, which makes it faster.

    Returns the seconds to fit, and then the predictions.
    """
    with tempfile.TemporaryDirectory() as folder:
        table = np.column_stack([data.time, data.event, data.treatment, data.X])
        np.savetxt(f"{folder}/training.csv", table, "%.7g", ",")
        np.savetxt(f"{folder}/new.csv", new, "%.7g", ",")
        target = "survival.probability" if measure == "survival" else "RMST"
        Path(folder, "run.R").write_text(GRF.format(target=target, threads=THREADS))
        subprocess.run(["Rscript", f"{folder}/run.R", folder], check=True)
        return np.loadtxt(f"{folder}/out.txt")


def race(name, make, n, measure, n_runs):
    times, errors = np.zeros((2, n_runs, 1 + len(MODELS)))
    for seed in range(n_runs):
        both = make(n + 2000, random_state=seed)
        parts = (both.X, both.time, both.event, both.treatment)
        data, new = datasets.SurvivalData(*(part[:n] for part in parts), 1, None, None), both.X[n:]
        y = Censored(data.time, data.event, 1, measure)
        key = f"survival {name} {n} {measure} {seed}"
        peer = remembered(key, lambda: causal_survival_forest(data, new, measure))
        found = [(peer[0], peer[1:])]
        for kind in MODELS:
            took, model = best_time(
                lambda: getattr(uplift, kind)().fit(data.X, y, data.treatment), 2
            )
            found.append((took, model.predict(new)))
        truth = (both.survival_uplift if measure == "survival" else both.mean_uplift)[n:]
        times[seed] = [took for took, _ in found]
        errors[seed] = [np.mean((predicted - truth) ** 2) for _, predicted in found]
    pairs = zip(np.sqrt(errors.mean(axis=0)), times.mean(axis=0), strict=True)
    row(name, measure, *(f"{error:.4f} in {seconds(took)}" for error, took in pairs))


def simulated(**settings):
    return lambda n, random_state: datasets.make_survival(n, random_state=random_state, **settings)


def forest():
    n_runs = int(os.environ.get("RUNS", 3))
    header(f"RMSE, 2,000 x 10, {n_runs} runs", "measure", "grf", *MODELS)
    for name, make, measure in (
        ("smooth effect", simulated(), "survival"),
        ("censoring by arm and features", simulated(informative=0.7), "restricted_mean"),
        ("constant hazard ratio", simulated(variation=0), "survival"),
        ("steps and products", curved, "survival"),
        ("steps and products", curved, "restricted_mean"),
    ):
        race(name, make, 2000, measure, n_runs)


def speed():
    header("RMSE, 10,000 x 10, one run", "measure", "grf", *MODELS)
    race("smooth effect", simulated(), 10_000, "survival", 1)
    race("steps and products", curved, 10_000, "survival", 1)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_sections({f.__name__: f for f in (agreement, coverage, forest, speed)})
