"""Results appear whole and spare the inputs; progress and help behave."""

import csv
import errno
import os
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from conftest import summary

import halfseen
from halfseen._base import progress
from halfseen._base.estimator import Estimator
from halfseen._data.files.writing import write_table
from halfseen.analysis.choices import Run
from halfseen.analysis.saving import write_rows
from halfseen.errors import DataWarning, InputError

FIT = ["--treatment=arm", "--outcome=won", "--good=1", "--features=d", "--out=out", "--overwrite"]
QUICK = [*FIT, "--method=two-model"]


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
    with pytest.warns(DataWarning, match="apostrophe .* 6 cells of '=name'.*parquet"):
        write_table(tmp_path / "a.csv", {"=name": np.array(texts)})
    with open(tmp_path / "a.csv", newline="") as written:
        cells = [row[0] for row in csv.reader(written)]
    assert cells == ["'=name", *(f"'{text}" for text in texts[:5]), "-5", "a=b"]


def test_identifiers_that_csv_alters_are_copied_to_parquet(run, file):
    ids = ["-NxA3bQ", "+1 202 555 0100", "@example", *(f"C{k}" for k in range(297))]
    pd.read_csv(file).assign(who=ids).to_csv("odd.csv", index=False)
    run("uplift", file, *QUICK)
    Path("out/scores.csv").chmod(0o600)
    Path("out/scores.parquet").write_text("the user's own")
    printed = run("uplift", "odd.csv", *QUICK, "--id=who")
    (note,) = [note for note in summary()["notes"] if "apostrophe" in note]
    assert note in printed and "3 cells of 'who'" in note and "scores-exact.parquet" in note
    exact, text = Path("out/scores-exact.parquet"), Path("out/scores.csv")
    expected = pd.read_csv(text).assign(who=ids, advised_arm=lambda t: t.advised_arm.astype(str))
    pd.testing.assert_frame_equal(pd.read_parquet(exact), expected, check_dtype=False)
    assert exact.stat().st_mode == text.stat().st_mode

    score = "score", "out/model.halfseen", "odd.csv", "--out"
    assert "ends in .parquet" in run(*score, "s.csv")
    assert "apostrophe" not in run(*score, "s.parquet")
    assert pd.read_parquet("s.parquet").who.tolist() == ids

    assert "apostrophe" not in run("uplift", file, *QUICK)
    assert not exact.exists() and contents()["scores.parquet"] == b"the user's own"


def test_the_exact_copy_of_scores_in_blocks(run, labelled, low_limits):
    X, s = labelled
    ids = [f"-x{k}" for k in range(len(s))]
    X.assign(s=s, who=ids).to_csv("in.csv", index=False)
    options = "--label=s --scar --features=a,d --id=who --method=linear-sar --out=out"
    assert "2,000 cells of 'who'" in run("pu", "in.csv", *options.split())
    expected = pd.read_csv("out/scores.csv").assign(who=ids)
    pd.testing.assert_frame_equal(pd.read_parquet("out/scores-exact.parquet"), expected)


@pytest.mark.parametrize("name", ["a.csv", "a.TSV", "a.txt", "a.tsv.gz", "a.csv.xz", "a.bz2", "a"])
def test_text_is_written_as_its_name_says(tmp_path, name):
    columns = {"a": np.array(["x, y", "z"]), "b": np.array([1.5, 2.0])}
    write_table(tmp_path / name, columns)
    found = pd.read_csv(tmp_path / name, sep="\t" if "tsv" in name.lower() else ",")
    pd.testing.assert_frame_equal(found, pd.DataFrame(columns))


@pytest.mark.parametrize("name", ["a.xlsx", "a.json", "a.zip", "a.csv.zst", "a.parquet.gz"])
def test_other_names_are_refused_before_the_work(run, file, name):
    for words in (["score"], ["target", "--budget=1"]):
        assert "End it in .parquet" in run(*words, "absent", file, "--out", name, status=2)
    with halfseen.open_table(file) as table, pytest.raises(InputError, match="End it in"):
        table.write(name, {"score": np.zeros(len(table))})
    assert os.listdir() == [file]


def test_the_slower_of_two_fits_is_refused(run, file, monkeypatch):
    def as_another_finishes(_):
        Path("out/scores.csv").write_text("theirs")

    monkeypatch.setattr(os, "fsync", as_another_finishes)
    words = [word for word in QUICK if word != "--overwrite"]
    assert "scores.csv exists" in run("uplift", file, *words, status=2)
    assert contents() == {"scores.csv": b"theirs"}


def test_the_slower_of_two_single_files_is_refused(tmp_path, monkeypatch):
    out = tmp_path / "s.csv"
    monkeypatch.setattr(os, "fsync", lambda _: out.write_text("theirs"))
    with pytest.raises(InputError, match="s.csv exists"):
        write_rows(Run(tmp_path / "in.csv", out), {"a": np.zeros(1)})
    assert out.read_text() == "theirs"


def test_the_report_ignores_the_users_matplotlib_settings(run, file):
    run("uplift", file, *QUICK)
    before = contents()
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black", "font.size": 30}):
        settings = matplotlib.rcParams.copy()
        run("uplift", file, *QUICK)
        assert matplotlib.rcParams.copy() == settings
    assert contents() == before


def test_progress_is_erased_on_a_terminal_and_absent_in_a_pipe(run, file, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    assert "\r" not in run("uplift", file, *FIT)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    printed = run("uplift", file, *FIT)
    up_and_erase = "\x1b[1A\x1b[2K"
    assert "s  Working" in printed and printed.endswith(up_and_erase)


def test_progress_names_nested_stages_after_a_quiet_spell(monkeypatch, capsys):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with progress.stage("Quick"):
        pass
    assert "Quick" not in capsys.readouterr().err
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    with progress.stage("Reading [red]\x07a.csv"):
        for _ in progress.with_progress("ab", "Folds"):
            with progress.line_cleared():
                pass
    assert "Reading [red]a.csv > Folds: 50%" in capsys.readouterr().err


@pytest.mark.parametrize(
    "command", ["", "demo", "uplift", "pu", "audit", "score", "evaluate", "target"]
)
def test_help_shows_an_example(run, command):
    assert f"\n  halfseen {command}" in run(*command.split(), "--help")


@pytest.mark.parametrize("words", [["score"], ["target", "--budget=9"]])
def test_the_slower_of_two_lists_is_refused(run, file, monkeypatch, words):
    run("uplift", file, *QUICK)
    monkeypatch.setattr(os, "fsync", lambda _: Path("s.csv").write_text("theirs"))
    assert "s.csv exists" in run(*words, "out/model.halfseen", file, "--out=s.csv", status=2)
    assert Path("s.csv").read_text() == "theirs"
