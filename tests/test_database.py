"""Queries stop when they are told to, and leave nothing behind."""

import os
import shutil
import signal
import sys
import tempfile
import threading

import pytest

from halfseen._data.files.form import FileForm
from halfseen._data.files.readers import database, load_grid

ENDLESS = "(SELECT sum(hash(i)) FROM range(100000000000) AS each(i))"


@pytest.fixture
def grid(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "t.csv").write_text("a,b\n1,2\n")
    return load_grid(tmp_path / "t.csv", FileForm())


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such signals")
@pytest.mark.parametrize("stop", [KeyboardInterrupt(), SystemExit(143)], ids=repr)
def test_a_signal_in_a_query_raises_what_its_handler_does(stop, grid):
    def handle(*_):
        raise stop

    before = signal.signal(signal.SIGUSR1, handle)
    try:
        for query in (grid.rows, grid.fetch, lambda each: list(grid.stream([each], [1]))):
            threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGUSR1]).start()
            with pytest.raises(type(stop)) as caught:
                query(ENDLESS)
            assert caught.value is stop and grid.fetch("c1").tolist() == ["2"]
    finally:
        signal.signal(signal.SIGUSR1, before)


def test_an_interrupt_while_closing_leaves_no_copy(grid, monkeypatch):
    def interrupted_once(*_, **__):
        monkeypatch.undo()
        raise KeyboardInterrupt

    assert list(grid.scratch.iterdir())
    monkeypatch.setattr(shutil, "rmtree", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        grid.close()
    assert not grid.scratch.exists()


def test_threads_follow_the_cores_that_may_be_used(monkeypatch):
    monkeypatch.setattr(database, "_cores", lambda: 7)
    assert database.Database("t")._run("SELECT current_setting('threads')") == [(7,)]
