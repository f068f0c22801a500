import json
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from hypothesis import settings
from tiers import is_quick, is_slow

from halfseen import datasets
from halfseen.cli import main
from halfseen.cli.app import app

os.environ["MPLBACKEND"] = "Agg"
os.environ["OMP_NUM_THREADS"] = "1"  # the workers already fill the cores
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

DATA = Path(os.environ.get("HALFSEEN_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if is_slow(item.nodeid):
            item.add_marker(pytest.mark.slow)
        elif is_quick(item.nodeid):
            item.add_marker(pytest.mark.quick)


@pytest.fixture(scope="session")
def real_file():
    """The path of a public data set. They are not in the repository, so tests skip without them."""

    def find(name):
        if not (DATA / name).exists():
            pytest.skip(f"{name} is not in HALFSEEN_DATA")
        return DATA / name

    return find


def mixed_frame(X):
    """Numbers, whole numbers, text and gaps, made from four standard normal columns."""
    frame = pd.DataFrame(
        {
            "a": X[:, 0],
            "b": (10 * X[:, 1]).round().astype(int),
            "region": np.array(["north", "mid", "south"])[np.digitize(X[:, 2], [-0.5, 0.5])],
            "d": X[:, 3],
        }
    )
    frame.loc[::17, "a"] = np.nan
    frame.loc[::23, "region"] = None
    return frame


@pytest.fixture
def trial():
    data = datasets.make_uplift(1500, 4, variation=1.0)
    return mixed_frame(data.X), data.y, data.treatment


@pytest.fixture
def labelled():
    data = datasets.make_pu(2000, 4, n_propensity_features=1)
    return mixed_frame(data.X), data.s


OPTIONS = {
    name: {option for each in command.params for option in each.opts}
    for name, command in typer.main.get_command(app).commands.items()
}


def options_in(message):
    """Those that it recommends, unless in a sentence that names the command which takes them."""
    sentences = re.split(r"(?<=[.?])\s", message)
    own = " ".join(each for each in sentences if not re.search(r"halfseen (uplift|pu)", each))
    return set(re.findall(r"(?<![\w'-])--[a-z][a-z-]+", own))


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    """Runs the command in an empty folder; returns what it printed, whose options must exist."""
    monkeypatch.chdir(tmp_path)

    def call(*words, status=0):
        with pytest.raises(SystemExit) as stop:
            main([str(word) for word in words])
        printed = "".join(capsys.readouterr())
        assert stop.value.code == status, printed
        if words and words[0] in OPTIONS and "Usage:" not in printed and words[0] != "demo":
            assert options_in(printed) <= OPTIONS[words[0]], printed
        return printed

    return call


def summary(folder="out"):
    with open(f"{folder}/summary.json", encoding="utf-8") as file:
        return json.load(file)


@pytest.fixture
def low_limits(monkeypatch):
    """A few thousand rows then lie in several blocks and, if they come from a file, on disk."""
    from large import LIMITS

    for name, value in LIMITS.items():
        monkeypatch.setattr(f"halfseen._parallel.blocks.store.{name}", value)
    monkeypatch.setattr("halfseen._data.files.readers.cells.MOST_HELD_BYTES", 0)
