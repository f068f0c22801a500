"""One run of each kind, and what it writes. Run this file to pin a change that is meant.

The methods are linear, since rounding on another machine can tip a split or a term.
"""

import contextlib
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from conftest import mixed_frame
from make_command_fixtures import printed

from halfseen import datasets

FOLDER = Path(__file__).parent / "fixtures" / "golden"
TRIAL = "--treatment t --outcome y --good 1"
FEATURES = "--features a,b,region,d"
LINEAR = f"{FEATURES} --method two-model"
MONEY = "--value 9 --cost 1"
RUNS = {
    "binary": f"uplift {TRIAL} {LINEAR} --id id",
    "arms": f"uplift --treatment arm --control none --outcome y --good 1 {LINEAR} {MONEY}",
    "amount": f"uplift --treatment t --outcome spend --good low {LINEAR} --groups site --weight w",
    "known": f"uplift {TRIAL} {LINEAR} --propensity 0.5",
    "censored": f"uplift --treatment t --time days --event y --horizon 20 --good high {LINEAR}",
    "underreported": f"uplift {TRIAL} {FEATURES} --recording-rate 0=0.8,1=0.9",
    "evaluate": f"evaluate {TRIAL} --score uplift --compare d",
    "pu": f"pu --label s {FEATURES} --propensity-features d --method linear-sar",
    "pu-known": f"pu --label s {FEATURES} --propensity 0.6 --method propensity-weighted",
    "pu-evaluate": "evaluate --label s --score risk --propensity 0.6",
}


def table():
    n, random = 1200, np.random.default_rng(0)
    data = datasets.make_uplift(n, 4, variation=1.0)
    risk = 1 / (1 + np.exp(1 - 2 * data.X[:, 1]))
    return mixed_frame(data.X).assign(
        id=[f"p{row}" for row in range(n)],
        t=data.treatment,
        arm=np.where(data.treatment, random.choice(["call", "mail"], n), "none"),
        y=data.y,
        spend=(50 + 20 * data.y + random.normal(0, 5, n)).round(2),
        site=random.integers(0, 80, n),
        w=random.uniform(0.5, 2, n).round(2),
        days=random.integers(1, 60, n),
        uplift=data.uplift,
        risk=risk,
        s=1 * (random.random(n) < 0.6 * risk),
    )


def written(line):
    """What the run prints, its summary and its first scores; it writes in the current folder."""
    table().to_csv("in.csv", index=False)
    found = {"printed": printed(*line.split(), "in.csv", "--out", "out")}
    found["summary"] = json.loads(Path("out/summary.json").read_text(encoding="utf-8"))
    del found["summary"]["version"]
    if Path("out/scores.csv").exists():
        found["scores"] = pd.read_csv("out/scores.csv", nrows=12).to_dict("list")
    if line.startswith("uplift"):
        found["target"] = printed("target", "out/model.halfseen", "in.csv", "--max-treated", "20%")
    return found


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name in sys.argv[1:] or RUNS:
        path = FOLDER.resolve() / f"{name}.json"
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            path.write_text(json.dumps(written(RUNS[name])) + "\n")
