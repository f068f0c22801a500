"""A signal or a lack of memory gives one line, and leaves nothing behind."""

import errno
import os
import signal
import subprocess
import sys
import threading
import time
import weakref

import pyarrow
import pytest

from halfseen import uplift
from halfseen._parallel import partitions

posix = pytest.mark.skipif(sys.platform == "win32", reason="it has no such signals")
SCORE = "score", "model", "in.csv", "--out", "new/s.csv"
# The output is half written, and the input's copy is there, when this says "ready".
CHILD = """
import os, shutil, signal, sys, threading
from halfseen.cli import main
from halfseen._data.files.readers import database

def wait(_):
    print("ready", flush=True)
    sys.stdin.readline()

def signal_again(*arguments, remove=shutil.rmtree, **options):
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.raise_signal(number)
    remove(*arguments, **options)

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
os.fsync = wait
{}
main()
"""


@pytest.fixture
def folder(trial, tmp_path):
    X, y, t = trial
    uplift.TwoModel().fit(X, y, t).save(tmp_path / "model")
    X.to_csv(tmp_path / "in.csv", index=False)
    (tmp_path / "scratch").mkdir()
    return tmp_path


def started(folder, setup="", stderr=subprocess.PIPE):
    return subprocess.Popen(
        [sys.executable, "-c", CHILD.format(setup), *SCORE],
        cwd=folder,
        env=os.environ | {"TMPDIR": str(folder / "scratch")},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        text=True,
    )


def left_in(folder):
    return {path.name for path in folder.rglob("*")} - {"in.csv", "model", "scratch"}


@posix
@pytest.mark.parametrize(
    ("name", "said", "status"),
    [("SIGINT", "Ctrl-C", 130), ("SIGTERM", "SIGTERM", 143), ("SIGHUP", "SIGHUP", 129)],
)
def test_a_signal_gives_one_line_whatever_follows_it(folder, name, said, status):
    busy = "threading.Timer(60, print, ['waited for a thread']).start()"
    with started(folder, f"shutil.rmtree = signal_again; {busy}") as child:
        assert child.stdout.readline() == "ready\n"
        assert "s.csv" in left_in(folder) and list((folder / "scratch").rglob("*.*"))
        child.send_signal(getattr(signal, name))
        assert child.communicate() == ("", f"Stopped by {said}.\n")
    assert (child.returncode, left_in(folder)) == (status, set())


@posix
def test_a_closed_terminal_while_the_copy_is_being_removed(folder):
    ours, terminal = os.openpty()
    setup = "database._close = lambda *_: wait(0); os.fsync = lambda _: None"
    with started(folder, setup, terminal) as child:
        assert child.stdout.readline() == "ready\n"
        os.close(terminal)
        os.close(ours)
        child.send_signal(signal.SIGHUP)
    assert (child.returncode, left_in(folder / "scratch")) == (129, set())


@posix
def test_an_ignored_hangup_stays_ignored_and_a_lack_of_memory_stops(folder):
    setup = "import numpy; os.fsync = lambda _: wait(0) or numpy.empty(2**58)"
    with started(folder, f"signal.signal(signal.SIGHUP, signal.SIG_IGN); {setup}") as child:
        assert child.stdout.readline() == "ready\n"
        child.send_signal(signal.SIGHUP)
        (line,) = child.communicate("\n")[1].splitlines()
    assert line.startswith("Error: There is not enough memory.")
    assert (child.returncode, left_in(folder)) == (2, set())


def in_a_helper():
    has_failed = threading.Event()

    def work(_):
        if threading.current_thread() is threading.main_thread():
            return has_failed.wait()
        has_failed.set()
        raise MemoryError

    with partitions.use_threads(2):
        partitions.run_all(work, range(4))


def in_a_mapping():
    raise OSError(errno.ENOMEM, "Cannot allocate memory")


def in_arrow():
    pyarrow.allocate_buffer(2**60)


def wrapped(step):
    def call():
        try:
            step()
        except BaseException:
            raise RuntimeError("Query interrupted") from None

    return call


@pytest.mark.parametrize("step", [in_a_helper, in_a_mapping, in_arrow, wrapped(in_arrow)])
def test_other_ways_to_run_out_of_memory(run, folder, monkeypatch, step):
    monkeypatch.setattr(os, "fsync", lambda _: step())
    assert run(*SCORE, status=2).startswith("Error: There is not enough memory.")
    assert not left_in(folder)


def test_a_fault_of_ours_keeps_its_traceback(run, folder, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: wrapped(lambda: 1 / 0)())
    with pytest.raises(RuntimeError):
        run(*SCORE)


def terminate():
    assert callable(signal.getsignal(signal.SIGTERM))  # or it would end the tests
    signal.raise_signal(signal.SIGTERM)


def in_a_finalizer():
    weakref.finalize(set(), terminate)
    for _ in range(6000):
        time.sleep(0.01)


@pytest.mark.parametrize("step", [wrapped(terminate), in_a_finalizer])
def test_a_signal_that_is_wrapped_or_dropped_still_stops(run, folder, monkeypatch, step):
    before = signal.getsignal(signal.SIGTERM), sys.unraisablehook
    monkeypatch.setattr(os, "fsync", lambda _: step())
    assert run(*SCORE, status=143) == "Stopped by SIGTERM.\n"
    assert not left_in(folder)
    assert (signal.getsignal(signal.SIGTERM), sys.unraisablehook) == before


def test_a_stopped_demo_is_no_success(run, monkeypatch):
    monkeypatch.setattr("halfseen.analysis.uplift.run_uplift", lambda *_: terminate())
    assert run("demo", status=143).endswith("Stopped by SIGTERM.\n")
