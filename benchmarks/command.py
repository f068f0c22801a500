"""From a file to a report, in a new process each time, once the engines are compiled.

python benchmarks/command.py
"""

import shlex
import subprocess
import sys
import tempfile

from common import DATA, best_time, header, row, seconds

HILLSTROM = DATA / "campaigns" / "hillstrom.csv.gz"
FOREST = f"""
import pandas as pd
from econml.dml import CausalForestDML
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingRegressor
table = pd.read_csv({str(HILLSTROM)!r})
forest = CausalForestDML(
    model_y=HistGradientBoostingRegressor(), model_t=DummyClassifier(), discrete_treatment=True,
    min_samples_leaf=LEAF)
forest.fit(table.visit, table.segment, X=pd.get_dummies(table.iloc[:, :8], dtype=float))
"""
COMMANDS = {
    "Hillstrom, 64,000 rows, three arms": (
        f"uplift {HILLSTROM} --treatment segment --control 'No E-Mail' --outcome visit --good 1 "
        "--exclude conversion,spend"
    ),
    "indo_rct, 602 rows": (
        f"uplift {DATA}/trials/indo_rct.csv.gz --treatment rx --control 0_placebo "
        "--outcome outcome --good 0_no --exclude bleed --id id"
    ),
    "Voter turnout, 305,866 rows, four arms": (
        f"uplift {DATA}/campaigns/voter_turnout.csv.gz --treatment messages --control Control "
        "--outcome primary2006 --good 1 --all-features"
    ),
    "PU on nhanes, 6,795 rows": (
        f"pu {DATA}/natural/nhanes_hba1c.csv.gz --label dx --propensity-features age "
        "--exclude gh,tx --id seqn"
    ),
    "PU on Adult, 32,561 rows": (
        f"pu {DATA}/classification/adult_train.csv.gz --label income --positive '>50K' "
        "--propensity-features age --exclude fnlwgt"
    ),
}


def timed(*words):
    return best_time(
        lambda: subprocess.run([sys.executable, *words], check=True, capture_output=True), 2
    )[0]


if __name__ == "__main__":
    header("Job", "time")
    for leaf in (5, 125):
        row(
            f"econml on Hillstrom: import, and fit 100 trees with leaves of {leaf}",
            seconds(timed("-c", FOREST.replace("LEAF", str(leaf)))),
        )
    with tempfile.TemporaryDirectory() as folder:
        for name, words in COMMANDS.items():
            row(
                name,
                seconds(
                    timed("-m", "halfseen", *shlex.split(words), "--out", folder, "--overwrite")
                ),
            )
