"""``halfseen demo``: a simulated file, and the command that analyses it."""

from __future__ import annotations

import shlex
from pathlib import Path

import numpy as np

from halfseen import datasets
from halfseen._base.arrays import Array
from halfseen._base.checks import require_choice
from halfseen._data.files.writing import write_table
from halfseen.analysis.choices import Run
from halfseen.analysis.saving import FIT_FILES, check_outputs
from halfseen.cli.printing import say

_ROWS = 20_000


def prepare_demo(kind: str, out: Path | None) -> list[str]:
    """Write the simulated file, and return the words of the command to run on it."""
    require_choice("demo", kind, _DEMOS)
    out = out or Path("halfseen-demo") / kind
    columns, truth, options = _DEMOS[kind]()
    file = out / f"simulated-{kind}.csv"
    if not file.exists():  # a demo may replace an earlier demo, and nothing else
        check_outputs(Run(file, out), FIT_FILES)
    write_table(file, {"id": np.arange(1, _ROWS + 1)} | columns)
    words = [
        "pu" if kind == "pu" else "uplift",
        str(file),
        *options.split(),
        "--all-features",
        "--id",
        "id",
        "--out",
        str(out),
        "--overwrite",
    ]
    say(f"Simulated {_ROWS:,} people. {truth} Now running:\n")
    print(f"  halfseen {shlex.join(words)}\n")
    return words


def _campaign() -> tuple[dict[str, Array], str, str]:
    data = datasets.make_uplift(_ROWS, 4, base_rate=0.2)
    columns = _people(data.X, "engagement", "spend") | {
        "offer": np.where(data.treatment == 1, "Discount", "Nothing"),
        "bought": data.y,
    }
    truth = f"The true effect is {100 * data.uplift.mean():+.1f} points on average, and varies."
    return columns, truth, "--treatment offer --control Nothing --outcome bought --good 1"


def _diagnoses() -> tuple[dict[str, Array], str, str]:
    data = datasets.make_pu(_ROWS, 4, n_propensity_features=1, offset=-2.5)
    columns = _people(data.X, "glucose", "pressure") | {"diagnosed": data.s}
    truth = f"In truth {data.y.mean():.1%} are positive, and age affects who is diagnosed."
    return columns, truth, "--label diagnosed --propensity-features age"


def _tracked_campaign() -> tuple[dict[str, Array], str, str]:
    data = datasets.make_underreported(_ROWS, 5, effect=0, audited_share=0.1)
    columns = _people(data.X, "engagement", "spend") | {
        "device": np.where(data.X[:, 4] == 1, "phone", "desktop"),
        "offer": np.where(data.treatment == 1, "Email", "Nothing"),
        "bought": data.s,
        "checked": np.array(["0", "1", ""])[np.nan_to_num(data.audited, nan=2).astype(int)],
    }
    truth = (
        f"The true effect is {100 * data.uplift.mean():+.1f} points on average, and varies. But "
        "75% of purchases are tracked after an e-mail and 50% without one, so a tenth of the "
        "people with no purchase on record were checked."
    )
    trial = "--treatment offer --control Nothing --outcome bought --good 1"
    return columns, truth, f"{trial} --recording-features device --audited checked"


def _people(X: Array, first: str, second: str) -> dict[str, Array]:
    return {
        first: (100 + 15 * X[:, 0]).round(1),
        second: (120 + 20 * X[:, 1]).round(1),
        "region": np.array(["north", "centre", "south"])[np.digitize(X[:, 2], [-0.5, 0.5])],
        "age": (50 + 9 * X[:, 3]).round().astype(int),
    }


_DEMOS = {"uplift": _campaign, "pu": _diagnoses, "underreported": _tracked_campaign}
