"""The command's own process: its forks, and what it imports."""

import os
import subprocess
import sys
import time
import warnings
from functools import partial

import pytest

from halfseen._parallel.forks import forking, in_turn, meanwhile, run_forked
from halfseen._parallel.partitions import use_threads
from halfseen.errors import DataWarning, InputError, warn

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks.")


@pytest.fixture
def forked(monkeypatch):
    """Runs jobs so that a fork takes the first of them."""
    monkeypatch.delitem(sys.modules, "distributed", raising=False)
    reading, writing = os.pipe()

    def announced(job):
        os.write(writing, b".")
        return job()

    def run(*jobs, first=lambda: None):
        with forking(True), use_threads(2):
            jobs = [partial(announced, job) for job in jobs]
            return run_forked([lambda: os.read(reading, 1) and first(), *jobs])[1:]

    yield run
    os.close(reading)
    os.close(writing)


def refuse():
    raise InputError("No.")


def test_a_library_call_never_forks():
    with use_threads(2):
        assert run_forked([os.getpid] * 3) == [os.getpid()] * 3


@on_linux
def test_results_and_warnings_come_back_in_order(forked):
    def job(number):
        warn(f"note {number}")
        return number, os.getpid()

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        numbers, processes = zip(*forked(*(partial(job, n) for n in range(5))), strict=True)
    assert numbers == (0, 1, 2, 3, 4) and processes[0] != os.getpid()
    notes = [str(each.message) for each in caught if each.category is DataWarning]
    assert notes == [f"note {number}" for number in range(5)]


@on_linux
def test_a_forks_error_is_raised_here(forked):
    with pytest.raises(InputError, match="No"):
        forked(refuse, int)


@on_linux
def test_the_work_of_a_fork_that_dies_is_done_here(forked):
    here = os.getpid()
    assert forked(lambda: os.getpid() == here or os._exit(9), int) == [True, 0]


@on_linux
def test_no_fork_outlives_an_error(forked):
    reading, writing = os.pipe()
    with pytest.raises(InputError):
        forked(partial(os.read, reading, 1), first=refuse)  # a job that would never end
    os.close(writing)
    assert os.read(reading, 1) == b""  # the fork's copy of the pipe is closed too
    os.close(reading)


@on_linux
def test_processes_take_turns(monkeypatch, tmp_path):
    monkeypatch.delitem(sys.modules, "distributed", raising=False)
    reading, writing = os.pipe()

    def job():
        with in_turn("kernel"):
            os.write(writing, b".")
            time.sleep(0.2)
            (tmp_path / "compiled").touch()

    with forking(True), use_threads(2), meanwhile(job):
        os.read(reading, 1)
        with in_turn("kernel"):
            assert (tmp_path / "compiled").exists()
    os.close(reading)
    os.close(writing)


def test_the_command_imports_no_slow_library_that_it_does_not_use():
    program = """
import sys
from halfseen.cli.imports import import_sklearn
import_sklearn()
import halfseen.analysis.uplift, halfseen.analysis.pu
print(*{"pandas", "scipy.stats", "sklearn.metrics", "matplotlib.figure"} & set(sys.modules))
from sklearn.utils import fixes
import pandas, scipy.stats
assert pandas.__file__ and scipy.stats.__file__
assert getattr(fixes, "pd", pandas).DataFrame is pandas.DataFrame
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (0, ""), done.stderr
