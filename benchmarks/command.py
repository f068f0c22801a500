"""From a file to a report, in a new process each time, beside peers and earlier versions.

    python benchmarks/command.py [SOURCE ...] [--only peers,versions,first,wide] [--runs 2]

Each SOURCE is the src folder of an earlier version. A time is the best of the runs, which follow
one that leaves Python's bytecode and the compiled kernels on disk. A first run has no kernels.
"""

import argparse
import os
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import DATA, ROOT, header, row

HILLSTROM, TURNOUT = (DATA / "campaigns" / f"{n}.csv.gz" for n in ("hillstrom", "voter_turnout"))
COMMANDS = {
    "Hillstrom": (
        f"uplift {HILLSTROM} --treatment segment --control 'No E-Mail' --outcome visit --good 1 "
        "--exclude conversion,spend"
    ),
    "Voter turnout": (
        f"uplift {TURNOUT} --treatment messages --control Control --outcome primary2006 --good 1 "
        "--all-features"
    ),
    "indo_rct": (
        f"uplift {DATA}/trials/indo_rct.csv.gz --treatment rx --control 0_placebo "
        "--outcome outcome --good 0_no --exclude bleed --id id"
    ),
    "PU on NHANES": (
        f"pu {DATA}/natural/nhanes_hba1c.csv.gz --label dx --propensity-features age "
        "--exclude gh,tx --id seqn"
    ),
}
# The file, its outcome, its arm, and its other columns that are not features.
TRIALS = {
    "Hillstrom": (HILLSTROM, "visit", "segment", "conversion", "spend"),
    "Voter turnout": (TURNOUT, "primary2006", "messages"),
}
FOREST = """
import sys
import pandas as pd
from econml.dml import CausalForestDML
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingRegressor
_, path, *roles = sys.argv
forest = CausalForestDML(
    model_y=HistGradientBoostingRegressor(), model_t=DummyClassifier(), discrete_treatment=True,
    min_samples_leaf=125)
if roles:
    table = pd.read_csv(path)
    X = pd.get_dummies(table.drop(columns=roles), dtype=float)
    forest.fit(table[roles[0]], table[roles[1]], X=X)
"""
MAKE_WIDE = """
import lightgbm, numpy as np, pandas as pd
from halfseen import uplift
random = np.random.default_rng(0)
X, t = pd.DataFrame(random.normal(size=(1000, 2000))).add_prefix("x"), random.integers(0, 2, 1000)
y = 1 * (X.x0 + t * X.x1 + random.logistic(size=1000) > 0)
X.to_csv("wide.csv", index=False)
uplift.AutoUplift().fit(X, y, t).save("wide.halfseen")
lightgbm.LGBMClassifier(verbose=-1).fit(X, y).booster_.save_model("wide.txt")
"""
SCORE_WIDE = """
import lightgbm, pandas as pd
scores = lightgbm.Booster(model_file="wide.txt").predict(pd.read_csv("wide.csv"))
pd.DataFrame({"score": scores}).to_csv("theirs.csv")
"""


def once(words, source=ROOT / "src", **settings):
    """The wall and CPU seconds of a new Python process, with those that it starts."""
    paths = os.pathsep.join([str(source), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | {"PYTHONPATH": paths, "PYTHONDONTWRITEBYTECODE": ""} | settings
    start = time.perf_counter(), cpu_of_children()
    subprocess.run([sys.executable, *words], env=environment, check=True, capture_output=True)
    return time.perf_counter() - start[0], cpu_of_children() - start[1]


def cpu_of_children():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def best(words, runs, source=ROOT / "src", warm_up=None):
    once(warm_up or words, source)
    return min(once(words, source) for _ in range(runs))


def first_run(words, source=ROOT / "src"):
    once(words, source)
    with tempfile.TemporaryDirectory() as empty:
        return once(words, source, NUMBA_CACHE_DIR=empty)


def command(words):
    return ["-m", "halfseen", *shlex.split(words), "--overwrite"]


def compared(job, other, ours, theirs):
    cells = (f"{wall:.3g} s ({cpu:.3g})" for wall, cpu in (ours, theirs))
    row(job, other, *cells, f"{ours[0] / theirs[0]:.2f} ({ours[1] / theirs[1]:.2f})")


def main(sources, only, runs):
    header("Job", "Against", "Wall time (CPU)", "Its time", "Ratio")
    jobs = {name: command(f"{words} --out results") for name, words in COMMANDS.items()}
    for name, trial in TRIALS.items() if "peers" in only else ():
        theirs = best(["-c", FOREST, *map(str, trial)], runs, warm_up=["-c", FOREST, ""])
        compared(name, "econml's forest", best(jobs[name], runs), theirs)
    for name in ("indo_rct", "PU on NHANES"):
        if "versions" in only:
            ours = best(jobs[name], runs)
            for source in sources:
                compared(name, source, ours, best(jobs[name], runs, source))
        if "first" in only:
            ours = first_run(jobs[name])
            for source in sources:
                compared(f"{name}, first run", source, ours, first_run(jobs[name], source))
    if "wide" in only:
        once(["-c", MAKE_WIDE])
        ours = best(command("score wide.halfseen wide.csv --out ours.csv"), runs)
        theirs = best(["-c", SCORE_WIDE], runs)
        compared("score, 1,000 x 2,000", "pandas and LightGBM", ours, theirs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", type=lambda path: Path(path).resolve())
    parser.add_argument("--only", default="peers,versions,first,wide")
    parser.add_argument("--runs", type=int, default=2)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(given.sources, given.only.split(","), given.runs)
