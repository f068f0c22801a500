"""Saves models that the command fits, with what it then says of new rows.

Run it once for each release, with that release installed: it writes to the folder of its version,
or to the one named. Fixtures are never rewritten, and a case that a release refuses is skipped.
"""

import contextlib
import io
import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import halfseen
from halfseen.cli import main

FOLDER = Path(__file__).parent / "fixtures" / "command"
TRIAL = "uplift --treatment arm --method two-model --id id"
WON = f"{TRIAL} --outcome won --good 1"
CASES = {
    "plain": f"{WON} --features city,age",
    "spelled": f"{WON} --features city,joined,spend,age --missing spend=9999,unknown",
    "outliers": f"{WON} --features spend,age",
    "durations": f"{WON} --features stay,age",
    "censored": f"{TRIAL} --time days --event won --horizon 20 --good high --features age",
    "pu": "pu --label won --propensity-features city --features age --method linear-sar",
}


def people(n, seed):
    random = np.random.default_rng(seed)
    age, day, hours = (random.integers(18, top, n) for top in (80, 1000, 200))
    spend, arm = random.gamma(3, 20, n).round(2), random.integers(0, 2, n)
    effect = (age + spend + hours - 220) / 400 + (day - 500) / 4000
    joined = pd.Timestamp("2021-01-01") + pd.to_timedelta(day, "D")
    return pd.DataFrame(
        {
            "id": [f"p{row}" for row in range(n)],
            "city": random.choice(["Lyon", "Porto", "unknown"], n),
            "joined": joined.strftime("%d/%m/%Y"),
            "spend": np.where(np.arange(n) % 10, spend, 9999),
            "age": age,
            "stay": pd.to_timedelta(hours, "h").as_unit("ns"),
            "days": random.integers(1, 40, n),
            "arm": arm,
            "won": 1 * (random.random(n) < 0.4 + arm * effect),
        }
    )


NEW = people(20, 1)


def written(frame, case, stem):
    """The case's file, in the current folder."""
    if case == "durations":
        frame.to_parquet(f"{stem}.parquet")
        return f"{stem}.parquet"
    frame.drop(columns="stay").to_csv(f"{stem}.csv", index=False)
    return f"{stem}.csv"


def printed(*words):
    """None where the command refuses."""
    with contextlib.redirect_stdout(io.StringIO()) as text:
        try:
            main([str(word) for word in words])
        except SystemExit as stop:
            if stop.code:
                return None
    return text.getvalue()


def answers(model, case):
    file = written(NEW, case, "new")
    if printed("score", model, file, "--out", "scored.csv", "--overwrite") is None:
        return None
    scores = pd.read_csv("scored.csv").select_dtypes(float).to_numpy().tolist()
    return {
        "scores": scores,
        "target": case != "pu" and printed("target", model, file, "--budget", 5),
    }


if __name__ == "__main__":
    folder = FOLDER.resolve() / (sys.argv[1:] or [halfseen.__version__])[0]
    folder.mkdir(parents=True, exist_ok=True)
    for case, line in CASES.items():
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            path, file = folder / f"{case}.halfseen", written(people(1000, 0), case, "train")
            if not path.exists() and printed(*line.split(), file, "--out", "out"):
                shutil.copyfile("out/model.halfseen", path)
                path.with_suffix(".json").write_text(json.dumps(answers(path, case)) + "\n")
