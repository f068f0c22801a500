"""The tree engine against its peers, as ratios in one run, with the error beside each time.

python benchmarks/trees.py [compile] [boosting] [predict] [uplift] [forests] [coverage] [scale]
    [loop] [clock=cpu]

boosting takes tables=Gaussian,adult, rows=20000,200000, peers=LightGBM,XGBoost, and draws=5 to
average its errors, which vary by about 2% with the least change to the trees.

grf needs Rscript on the PATH, with the package installed. The real columns need the data folder
(see docs/architecture.md).
"""

import io
import logging
import os
import subprocess
import sys
import tempfile
import warnings
from contextlib import redirect_stdout

import numpy as np
import pandas as pd
from common import best_time, header, option, peak_bytes, real_table, row, run_sections, seconds
from scipy.special import expit
from uplift_peers import THREADS, run_grf

import halfseen
from halfseen import uplift
from halfseen.learners import Boosting

TEST_ROWS = 20_000
PEERS = ["LightGBM", "quantised", "XGBoost"]
REAL = {
    "Hillstrom": (
        "campaigns/hillstrom",
        ["segment", "visit", "conversion", "spend"],
        ["recency", "history", "zip_code"],
    ),
    "diabetes_130": (
        "classification/diabetes_130",
        [
            "encounter_id",
            "patient_nbr",
            "readmitted",
            "diag_1",
            "diag_2",
            "diag_3",
            "medical_specialty",
        ],
        ["num_medications", "time_in_hospital", "insulin"],
    ),
    "adult": ("classification/adult_train", ["income"], ["age", "hours-per-week", "relationship"]),
    "covertype": (
        "classification/covertype_sample",
        ["Id", "Cover_Type"],
        ["Elevation", "Slope", "Wilderness_Area3"],
    ),
}


def features(kind, n, random, width=48):
    """A table, and three standardised columns of it on which the truth depends."""
    if kind == "Gaussian":
        X = random.standard_normal((n, width), dtype=np.float32)
        return X, X[:, :3].T.astype(float)
    path, dropped, drivers = REAL[kind]
    frame = real_table(path, keep_default_na=False).drop(columns=dropped)
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
    frame = frame.iloc[random.integers(0, len(frame), n)].reset_index(drop=True)
    values = np.array(
        [frame[c].cat.codes if frame[c].dtype == "category" else frame[c] for c in drivers], float
    )
    return frame, (values - values.mean(axis=1, keepdims=True)) / values.std(axis=1, keepdims=True)


def problem(kind, n, shape="mixed", width=48, is_binary=False, seed=0):
    """Training features, outcome and arm; then test features and their true effects."""
    random = np.random.default_rng(seed)
    X, (a, b, c) = features(kind, n + TEST_ROWS, random, width)
    effect = {
        "mixed": 0.5 * np.tanh(a) + 0.5 * (b > 0) * (c > 0),
        "smooth": 0.4 * a + 0.3 * np.sin(2 * b),
        "stepped": 0.8 * (a > 0.5) - 0.6 * (b < -0.3),
    }[shape]
    base, t = 0.8 * c + 0.5 * np.abs(a) - 0.8, random.integers(0, 2, len(a))
    if is_binary:
        y, effect = (
            (random.random(len(a)) < expit(base + t * effect)).astype(int),
            expit(base + effect) - expit(base),
        )
    else:
        y = base + t * effect + random.standard_normal(len(a))
    return X[:n], y[:n], t[:n], X[n:], effect[n:]


def error(predicted, truth):
    return float(np.sqrt(np.mean((np.ravel(predicted) - truth) ** 2)))


def our_booster():
    return uplift.ClassTransform(Boosting(100, max_depth=6, early_stopping=False))


def peer_boosters():
    from lightgbm import LGBMRegressor
    from xgboost import XGBRegressor

    light = {
        "max_depth": 6,
        "num_leaves": 64,
        "max_bin": 63,
        "reg_lambda": 1,
        "n_jobs": THREADS,
        "verbose": -1,
    }
    peers = {
        "LightGBM": LGBMRegressor(**light),
        "LightGBM quantised": LGBMRegressor(**light, use_quantized_grad=True),
        "XGBoost": XGBRegressor(
            max_depth=6, max_bin=64, learning_rate=0.1, min_child_weight=20, enable_categorical=True
        ),
    }
    return {
        name: peer for name, peer in peers.items() if name.split()[-1] in option("peers", PEERS)
    }


def transformed(y, t):
    return np.where(t, 2, -2) * (y - y.mean())


def boosting():
    header("100 trees, depth 6, 64 bins", *peer_boosters(), "halfseen", "ratio to the fastest")
    for kind in option("tables", ["Gaussian", *REAL]):
        for n in option("rows", [20_000, 200_000, 2_000_000]):
            draws = [boosting_draw(kind, n, seed) for seed in range(*option("draws", [1]))]
            times, errors = np.mean(draws, axis=0).T
            cells = [f"{seconds(time)} ({e:.4f})" for time, e in zip(times, errors, strict=True)]
            row(f"{kind}, {n:,}", *cells, f"{times[:-1].min() / times[-1]:.2f}x")


def boosting_draw(kind, n, seed):
    """Each peer's time and error, and then ours."""
    X, y, t, new, truth = problem(kind, n, seed=seed)
    our_booster().fit(X[:2000], y[:2000], t[:2000])  # loads the kernels
    fits = [lambda peer=peer: peer.fit(X, transformed(y, t)) for peer in peer_boosters().values()]
    repeats = 3 if n < 1e5 else 1
    runs = [best_time(fit, repeats) for fit in (*fits, lambda: our_booster().fit(X, y, t))]
    return [(time, error(model.predict(new), truth)) for time, model in runs]


def predict():
    header("Predicting, 100 trees of depth 6", "XGBoost", "halfseen", "ratio")
    for kind in ("Gaussian", "Hillstrom"):
        X, y, t, _, _ = problem(kind, 200_000, width=30)
        peer = peer_boosters()["XGBoost"].fit(X, transformed(y, t))
        with tempfile.TemporaryDirectory() as folder:
            our_booster().fit(X, y, t).save(f"{folder}/model")
            loaded = halfseen.load(f"{folder}/model")
        for rows, repeats in ((X, 5), (X[:1], 200)):
            theirs, ours = (
                best_time(lambda: model.predict(rows), repeats)[0] for model in (peer, loaded)
            )
            row(
                f"{kind}, {len(rows):,} x {X.shape[1]}",
                f"{1e3 * theirs:.3g} ms",
                f"{1e3 * ours:.3g} ms",
                f"{theirs / ours:.1f}x",
            )


def utboost(kind, X, y, t, new, **settings):
    from utboost import UTBClassifier

    model = UTBClassifier(ensemble_type=kind, iterations=100, n_threads=THREADS, **settings)
    time, _ = best_time(lambda: model.fit(X=X, ti=t, y=y), 1)
    outcomes = model.predict(new)
    return time, outcomes[:, 1] - outcomes[:, 0]


def ours(model, X, y, t, new):
    return best_time(lambda: model.fit(X, y, t), 2)[0], model.predict(new)


def cell(run, truth):
    return f"{seconds(run[0])} ({error(run[1], truth):.4f})"


def uplift_boosting():
    header(
        "200,000 x 30, 100 trees, depth 6",
        "UTBoost, its best of two rates",
        "UpliftBoost",
        "ratio",
        "UpliftBoost's defaults",
    )
    for shape in ("mixed", "smooth", "stepped"):
        *data, truth = problem("Gaussian", 200_000, shape, 30, is_binary=True)
        settings = {
            "criterion": "gbm",
            "max_depth": 6,
            "num_leaves": 64,
            "max_bin": 64,
            "min_data_leaf": 100,
        }
        runs = [utboost("boosting", *data, learning_rate=rate, **settings) for rate in (0.05, 0.1)]
        peer = (
            min(time for time, _ in runs),
            min((run[1] for run in runs), key=lambda p: error(p, truth)),
        )
        own = ours(
            uplift.UpliftBoost(100, max_depth=6, min_samples_leaf=100, early_stopping=False), *data
        )
        row(
            shape,
            cell(peer, truth),
            cell(own, truth),
            f"{peer[0] / own[0]:.1f}x",
            cell(ours(uplift.UpliftBoost(), *data), truth),
        )


def forest_peers(X, y, t, new):
    import ydf
    from causalml.inference.tree import UpliftRandomForestClassifier
    from econml.grf import CausalForest

    shared = {
        "n_estimators": 100,
        "max_depth": 8,
        "max_features": 10,
        "min_samples_leaf": 100,
        "n_jobs": THREADS,
    }
    model = UpliftRandomForestClassifier(control_name="0", **shared)
    yield "causalml", (best_time(lambda: model.fit(X, t.astype(str), y), 1)[0], model.predict(new))
    model = CausalForest(**shared)
    yield "econml", (best_time(lambda: model.fit(X, t, y), 1)[0], model.predict(new))
    learner = ydf.RandomForestLearner(
        label="y",
        task=ydf.Task.CATEGORICAL_UPLIFT,
        uplift_treatment="t",
        num_trees=100,
        max_depth=9,
        num_candidate_attributes=10,
        min_examples=100,
        num_threads=THREADS,
        compute_oob_performances=False,
    )
    table = pd.DataFrame(X).add_prefix("x").assign(y=y, t=t == 1)
    with redirect_stdout(io.StringIO()):
        time, model = best_time(lambda: learner.train(table, verbose=0), 1)
    yield "ydf", (time, model.predict(pd.DataFrame(new).add_prefix("x")))
    yield (
        "grf",
        run_grf(X, y, t, new, "W.hat = 0.5, num.trees = 100, mtry = 10, min.node.size = 100")[:2],
    )
    settings = {
        "criterion": "ed",
        "max_depth": 8,
        "num_leaves": 256,
        "subsample_freq": 1,
        "max_bin": 64,
        "min_data_leaf": 100,
        "colsample": 0.5,
        "subsample": 0.5,
    }
    yield "UTBoost bagging", utboost("bagging", X, y, t, new, **settings)


def forests():
    *data, truth = problem("Gaussian", 200_000, "mixed", 30, is_binary=True)
    header("200,000 x 30, 100 trees, depth 8, 10 features, leaf 100", "time (error)", "ratio")
    own = ours(uplift.UpliftForest(100, max_depth=8, max_features=10, min_samples_leaf=100), *data)
    row("UpliftForest", cell(own, truth), "")
    row("UpliftForest's defaults", cell(ours(uplift.UpliftForest(), *data), truth), "")
    for name, run in forest_peers(*data):
        row(name, cell(run, truth), f"{run[0] / own[0]:.1f}x")


def coverage():
    header(
        "Per-row 95% intervals, 4,000 x 8, 5 draws",
        "grf: covered, width, error",
        "UpliftForest: the same",
    )
    for shape in ("mixed", "smooth", "stepped"):
        figures = []
        for seed in range(5):
            X, y, t, new, truth = problem("Gaussian", 4000, shape, 8, seed=seed)
            new, truth = new[:1000], truth[:1000]
            _, estimate, spread = run_grf(X, y, t, new, "W.hat = 0.5, num.trees = 2000")
            model = uplift.UpliftForest().fit(X, y, t)
            both = (
                (estimate, estimate - 1.96 * spread, estimate + 1.96 * spread),
                (model.predict(new), *model.predict_interval(new)),
            )
            figures.append(
                [
                    [
                        np.mean((low <= truth) & (truth <= high)),
                        np.mean(high - low),
                        error(p, truth),
                    ]
                    for p, low, high in both
                ]
            )
        row(
            shape,
            *(
                f"{covered:.0%}, {width:.2f}, {rmse:.3f}"
                for covered, width, rmse in np.mean(figures, axis=0)
            ),
        )


def scale():
    header(
        "50 float32 columns",
        "200,000 rows",
        "2,000,000 rows",
        "ratio",
        "peak allocation over the input",
    )
    small, large = (
        problem("Gaussian", n, width=50, is_binary=True)[:3] for n in (200_000, 2_000_000)
    )
    for name, model in {
        "ClassTransform(Boosting)": our_booster(),
        "UpliftBoost": uplift.UpliftBoost(100, max_depth=6, early_stopping=False),
        "UpliftForest": uplift.UpliftForest(100, max_depth=8, min_samples_leaf=100),
    }.items():
        short, long = (
            best_time(lambda: model.fit(*data), repeats)[0]
            for data, repeats in ((small, 2), (large, 1))
        )
        row(
            name,
            seconds(short),
            seconds(long),
            f"{long / short:.1f}x",
            f"{peak_bytes(lambda: model.fit(*large)) / large[0].nbytes:.2f}x",
        )


def histogram_loop():
    """A stump on rows that fit the cache is little more than one pass of the histogram loop."""
    from halfseen._engines.trees.binning import Binner
    from halfseen._engines.trees.growing import Grower, Shape

    header("One thread, 20,000 rows", "time")
    random, times = np.random.default_rng(0), {}
    terms, is_active = np.ones((20_000, 4), np.float32), np.ones(20_000, np.uint8)
    for width in (8, 40):
        binner = Binner(None, None, np.full(width, 64), np.zeros(width, bool))
        bins = random.integers(0, 64, (20_000, width), np.uint8)
        grower = Grower(binner, bins, Shape(1, 1, 1.0, 64), "gradient", is_threaded=False)
        times[width] = best_time(lambda: grower.grow(terms, is_active, 1.0, 0), 200)[0]
    row("Each further cell added", f"{1e9 * (times[40] - times[8]) / (32 * 20_000):.2f} ns")


def compilation():
    header("A new process that fits AutoUplift to 2,000 rows", "time", "says so")
    code = "from halfseen import datasets, uplift; d = datasets.make_uplift(2000)\n"
    code += "uplift.AutoUplift().fit(d.X, d.y, d.treatment).predict(d.X)"
    with tempfile.TemporaryDirectory() as cache:
        for name in ("first use", "later"):
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            command = [sys.executable, "-c", code]
            time, done = best_time(
                lambda: subprocess.run(command, env=environment, capture_output=True, check=True), 1
            )
            row(name, seconds(time), b"compiling" in done.stderr)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    sections = {
        "compile": compilation,
        "boosting": boosting,
        "predict": predict,
        "uplift": uplift_boosting,
    }
    run_sections(
        sections
        | {"forests": forests, "coverage": coverage, "scale": scale, "loop": histogram_loop}
    )
