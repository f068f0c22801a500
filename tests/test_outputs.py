"""Results appear whole and spare the inputs; progress and help behave."""

import csv
import errno
import sys
from pathlib import Path

import numpy as np
import pytest

from halfseen import progress
from halfseen.estimator import Estimator
from halfseen.files.writing import write_table

FIT = ["--treatment=arm", "--outcome=won", "--good=1", "--features=d", "--out=out", "--overwrite"]


@pytest.fixture
def file(trial, tmp_path):
    X, y, t = trial
    X.assign(arm=t, won=y)[:300].to_csv(tmp_path / "in.csv", index=False)
    return "in.csv"


def contents():
    return {path.name: path.read_bytes() for path in Path("out").iterdir()}


def test_a_full_disk_leaves_the_earlier_results(run, file, monkeypatch):
    def fail(_, path):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    run("uplift", file, *FIT)
    before = contents()
    monkeypatch.setattr(Estimator, "save", fail)
    assert "No space left" in run("uplift", file, *FIT, "--seed=1", status=2)
    assert contents() == before


def test_an_input_is_spared_under_another_name(run, file):
    Path("out").mkdir()
    Path("out/scores.csv").hardlink_to(file)
    assert "is an input" in run("uplift", file, *FIT, status=2)


def test_a_folder_that_cannot_be_made_is_refused_before_the_work(run, file):
    assert "not a folder" in run("uplift", "absent.csv", *FIT, f"--out={file}/a/b", status=2)


def test_no_text_starts_as_a_formula(tmp_path):
    texts = ["=1+1", " +A1", "-A1", "@SUM(1)", "\t1", "-5", "a=b"]
    write_table(tmp_path / "a.csv", {"=name": np.array(texts)})
    with open(tmp_path / "a.csv", newline="") as written:
        cells = [row[0] for row in csv.reader(written)]
    assert cells == ["'=name", *(f"'{text}" for text in texts[:5]), "-5", "a=b"]


def test_progress_is_erased_on_a_terminal_and_absent_in_a_pipe(run, file, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_DRAWS", 0.001)
    assert "\r" not in run("uplift", file, *FIT)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    printed = run("uplift", file, *FIT)
    assert "Working > Cross-fitting" in printed and printed.endswith(" \r")


@pytest.mark.parametrize("command", ["", "demo", "uplift", "pu", "score", "evaluate", "target"])
def test_help_shows_an_example(run, command):
    assert f"\n  halfseen {command}" in run(*command.split(), "--help")
