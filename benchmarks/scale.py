"""Past one machine's memory: files read in blocks, and a Dask cluster of two workers.

    python benchmarks/scale.py [streamed] [command] [default] [cluster]

cluster takes millions=4 and outcomes=amount,y. The others take clock=cpu.

The data are written once into the folder HALFSEEN_CACHE, or the one for temporary files; that
takes 10 GB, and the fits over 40 GB more for a while. It needs Linux.
"""

import multiprocessing
import os
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import best_time, clock, header, option, row, run_sections, seconds
from scipy.special import expit

import halfseen
from halfseen import pu, uplift
from halfseen.learners import Boosting

FEATURES = [f"x{column}" for column in range(20)]
PART_ROWS, MEMORY_CAP = 1_000_000, 3 * 10**9
MODELS = {
    "TwoModel": (uplift.TwoModel, 50),
    "UpliftBoost": (lambda: uplift.UpliftBoost(100, learning_rate=0.1), 50),
    "LinearSAR": (lambda: pu.LinearSAR(["x3"]), 50),
    "AutoUplift": (uplift.AutoUplift, 20),
}


def part(number, n_rows=PART_ROWS):
    """Features in double precision, an arm, an outcome, a label and the true effect."""
    random = np.random.default_rng(number)
    X, t = random.standard_normal((20, n_rows)), random.integers(0, 2, n_rows)
    base, gain = (
        0.8 * X[2] + 0.5 * np.abs(X[0]) - 0.8,
        np.tanh(X[0]) / 2 + (X[1] > 0) * (X[2] > 0) / 2,
    )
    chances = {"y": expit(base + t * gain), "s": expit(2 * X[0] - X[1]) * expit(X[3])}
    drawn = {name: 1 * (random.random(n_rows) < chance) for name, chance in chances.items()}
    effect = expit(base + gain) - expit(base)
    return pd.DataFrame(dict(zip(FEATURES, X, strict=True)) | drawn | {"t": t, "effect": effect})


def folder(millions):
    root = Path(os.environ.get("HALFSEEN_CACHE", tempfile.gettempdir()), "halfseen-scale")
    for each in (root / "parts", root / str(millions)):
        each.mkdir(parents=True, exist_ok=True)
    for number in range(millions):
        name = f"part.{number}.parquet"
        if not (root / "parts" / name).exists():
            part(number).to_parquet(root / "parts" / name, use_dictionary=["t", "y", "s"])
        if not (root / str(millions) / name).exists():
            os.link(root / "parts" / name, root / str(millions) / name)
    return root / str(millions)


def apart(function, *arguments, cap=None):
    """The seconds and the peak resident bytes of the call, in a process of its own."""
    # Arrow's own allocator reserves a gigabyte of addresses, which the cap would count as used.
    os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, function, arguments, cap).result()


def _measured(function, arguments, cap):
    if cap:
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    start = clock()
    function(*arguments)
    status = Path("/proc/self/status").read_text()
    return clock() - start, 1024 * int(status.split("VmHWM:")[1].split()[0])


def fit_and_score(name, path, is_streamed):
    """From the files to a file of scores."""
    model = MODELS[name][0]()
    labels = ["s"] if "SAR" in name or "PU" in name else ["y", "t"]
    data = (
        halfseen.open_table(path)
        if is_streamed
        else pd.read_parquet(path, columns=FEATURES + labels)
    )
    X = data[FEATURES]
    model.fit(X, *(data[label] for label in labels))
    scores = {"score": model.predict(X) if len(labels) == 2 else model.predict_proba(X)[:, 1]}
    with tempfile.TemporaryDirectory() as out:
        target = Path(out, "scores.parquet")
        data.write(target, scores) if is_streamed else pd.DataFrame(scores).to_parquet(target)


def streamed(names=MODELS):
    header(
        "Model",
        "Rows streamed",
        "Time",
        "Peak memory",
        "In memory, 10M rows",
        "Its peak",
        "Time per row",
    )
    for name in names:
        millions = MODELS[name][1]
        took, peak = apart(fit_and_score, name, folder(millions), True, cap=MEMORY_CAP)
        whole, whole_peak = apart(fit_and_score, name, folder(10), False)
        ratio = took / millions / (whole / 10)
        cells = seconds(took), f"{peak / 1e9:.2f} GB", seconds(whole), f"{whole_peak / 1e9:.2f} GB"
        row(name, f"{millions}M", *cells, f"{ratio:.2f}x")


def run_command(*words):
    from halfseen.cli import main

    try:
        main([*map(str, words), "--overwrite"])
    except SystemExit as stop:
        assert not stop.code


def command():
    header("Command, 50M rows", "Time", "Peak memory")
    trial = "--treatment", "t", "--outcome", "y", "--good", "1"
    with tempfile.TemporaryDirectory() as out:
        for name, words in {
            "uplift": (
                folder(50),
                *trial,
                "--features",
                ",".join(FEATURES),
                "--method",
                "two-model",
            ),
            "score": (f"{out}/uplift/model.halfseen", folder(50)),
            "evaluate": (folder(50), *trial, "--score", "effect"),
        }.items():
            took, peak = apart(run_command, name, *words, "--out", f"{out}/{name}", cap=MEMORY_CAP)
            row(name, seconds(took), f"{peak / 1e9:.2f} GB")


def default_uplift(millions, is_streamed):
    from halfseen._parallel.blocks import store

    if not is_streamed:
        store.MOST_WHOLE_ROWS = millions * PART_ROWS
    trial = "--treatment", "t", "--outcome", "y", "--good", "1", "--exclude", "s,effect"
    with tempfile.TemporaryDirectory() as out:
        run_command("uplift", folder(millions), *trial, "--out", out)


def default(streamed=50, held=6):
    """The default uplift command. Both sizes are past that at which it takes two folds."""
    folder(streamed), folder(held)
    whole, whole_peak = apart(default_uplift, held, False)
    took, peak = apart(default_uplift, streamed, True, cap=MEMORY_CAP)
    header("Default uplift command", "Time", "Peak memory", "Time per row")
    row(f"{held}M rows in memory", seconds(whole), f"{whole_peak / 1e9:.2f} GB", "")
    ratio = took / streamed / (whole / held)
    row(f"{streamed}M rows streamed", seconds(took), f"{peak / 1e9:.2f} GB", f"{ratio:.2f}x")


def cluster():
    (millions,) = option("millions", [10])
    header(f"{millions}M rows, 100 trees of depth 6", "Fit", "Over ours on two workers", "RMSE")
    test = part(1000, 100_000)
    for outcome in option("outcomes", ["amount", "y"]):
        found = cluster_fits(outcome, folder(millions))
        for name, (took, predict) in found.items():
            error = np.sqrt(np.mean((predict(test[FEATURES]) - test.effect) ** 2))
            ratio = f"{took / found['halfseen, two workers'][0]:.2f}x"
            kind = "Continuous" if outcome == "amount" else "Binary"
            row(f"{kind}: {name}", seconds(took), ratio, f"{error:.3g}")


def cluster_fits(outcome, path):
    """By name, the seconds of a fit and its prediction of the effect."""
    import dask.dataframe as dd
    from distributed import Client, LocalCluster, wait
    from lightgbm.dask import DaskLGBMClassifier, DaskLGBMRegressor

    def with_outcomes(table):
        table = table.assign(amount=table.y + table.x19 / 10)
        z = (table.amount - 0.5) * (4 * table.t - 2)
        return table.assign(z=z if outcome == "amount" else 1 * (table.y == table.t))

    def ours(n_trees):
        learner = Boosting(n_trees, max_depth=6, early_stopping=False)
        return uplift.ClassTransform(learner, n_jobs=2).fit(X, y, t).predict

    def light(n_trees, **options):
        shape = {"max_depth": 6, "num_leaves": 64, "max_bin": 63, "reg_lambda": 1, "verbose": -1}
        kind = DaskLGBMRegressor if outcome == "amount" else DaskLGBMClassifier
        model = kind(n_estimators=n_trees, **shape, **options).fit(X, z).to_local()
        if outcome == "amount":
            return model.predict
        return lambda new: 2 * model.predict_proba(new)[:, 1] - 1

    def timed(fit):
        fit(1)  # loads the libraries and the compiled code
        return best_time(lambda: fit(100), 1)

    table = with_outcomes(pd.read_parquet(path))
    X, y, t = table[FEATURES], table[outcome], table.t
    found, table = {"halfseen, two threads": timed(ours)}, None
    local = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", **local) as workers, Client(workers):
        lazy = with_outcomes(dd.read_parquet(path)).persist()
        X, y, t, z = (lazy[names].persist() for names in (FEATURES, outcome, "t", "z"))
        wait([X, y, t, z])
        return found | {
            "halfseen, two workers": timed(ours),
            "lightgbm.dask": timed(light),
            "lightgbm.dask, quantised": timed(partial(light, use_quantized_grad=True)),
        }


if __name__ == "__main__":
    run_sections({"streamed": streamed, "command": command, "default": default, "cluster": cluster})
