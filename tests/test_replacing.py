"""Files are replaced together, by one writer at a time, and keep their permissions."""

import errno
import os
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

import halfseen
from halfseen import uplift
from halfseen._base import locks
from halfseen._base.outputs import atomic_path, replacing
from halfseen.errors import InputError

posix = pytest.mark.skipif(sys.platform == "win32", reason="it has other permissions and locks")
EARLIER = {"a": "old", "b": "old", "stale": "old", "other": "old"}


@pytest.fixture
def folder(tmp_path):
    for name, text in EARLIER.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def write(folder, text="new", check=None):
    with replacing(folder, ["a", "b", "added", "stale"], check) as staging:
        for name in ("a", "b", "added"):
            (staging / name).write_text(text)


def texts(folder):
    return {path.name: path.is_file() and path.read_text() for path in folder.iterdir()}


def mode(path):
    return path.stat().st_mode & 0o777


def test_only_the_named_files_change(folder):
    write(folder)
    assert texts(folder) == {"a": "new", "b": "new", "added": "new", "other": "old"}


@pytest.mark.parametrize("step", range(6))
@pytest.mark.parametrize("error", [PermissionError, KeyboardInterrupt])
def test_a_failure_at_any_step_is_rolled_back(folder, monkeypatch, step, error):
    steps, replace = count(), os.replace

    def failing(source, target):
        is_due = next(steps) == step
        if not (is_due and error is PermissionError):
            replace(source, target)
        assert len({texts(folder).get(name) for name in ("a", "b", "added", "stale")} - {None}) < 2
        if is_due:
            raise error

    monkeypatch.setattr(os, "replace", failing)
    with pytest.raises(error):
        write(folder)
    assert texts(folder) == EARLIER


def failing_at(errors):
    steps, replace = count(), os.replace

    def failing(source, target):
        if error := errors.get(next(steps)):
            raise error
        replace(source, target)

    return failing


def test_ctrl_c_does_not_spoil_a_roll_back(folder, monkeypatch):
    monkeypatch.setattr(os, "replace", failing_at({4: OSError, 7: KeyboardInterrupt}))
    with pytest.raises(KeyboardInterrupt):
        write(folder)
    assert texts(folder) == EARLIER


def test_files_that_cannot_be_put_back_are_kept(folder, monkeypatch):
    monkeypatch.setattr(os, "replace", failing_at({3: OSError, 4: OSError}))
    with pytest.raises(InputError, match="Move the earlier ones back") as raised:
        write(folder)
    (aside,) = folder.glob(".*")
    assert str(aside) in str(raised.value)
    assert texts(aside) == {"a": "old", "b": "old", "stale": "old"}


def test_writers_take_turns(folder):
    def is_whole():
        assert len({(folder / name).read_text() for name in ("a", "b")}) == 1

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: write(folder, str(number), is_whole), range(40)))
    found = texts(folder)
    assert found == dict.fromkeys(["a", "b", "added"], found["a"]) | {"other": "old"}


def test_a_lock_lasts_as_long_as_its_process(folder, monkeypatch):
    code = (
        "from pathlib import Path; from halfseen._base.locks import locked\n"
        "with locked(Path()): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], cwd=folder, **pipes) as child:
        child.stdout.readline()
        with monkeypatch.context() as patch, pytest.raises(InputError, match="Another process"):
            patch.setattr(locks, "_SECONDS_TO_WAIT", 0)
            write(folder)
        child.kill()
    assert texts(folder) == EARLIER | {locks.LOCK_NAME: ""}
    write(folder)
    assert set(texts(folder)) == {"a", "b", "added", "other"}


@posix
def test_a_disk_without_locks_takes_files(folder, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", refuse)
    write(folder)
    assert set(texts(folder)) == {"a", "b", "added", "other"}


@posix
def test_permissions_are_kept_and_nothing_is_readable_meanwhile(folder):
    (folder / "a").chmod(0o600)
    (folder / "b").chmod(0o440)
    write(folder)
    assert [mode(folder / n) for n in ("a", "b", "added")] == [0o600, 0o440, mode(folder / "other")]
    with atomic_path(folder / "a") as temporary:
        temporary.write_text("private")
        assert mode(temporary.parent) == 0o700


@posix
def test_the_library_keeps_permissions(trial, tmp_path):
    X, y, t = trial
    X.to_parquet(tmp_path / "in.parquet")
    for name in ("model", "s.csv"):
        (tmp_path / name).touch(0o600)
    uplift.TwoModel().fit(X, y, t).save(tmp_path / "model")
    with halfseen.open_table(tmp_path / "in.parquet") as table:
        table.write(tmp_path / "s.csv", {"y": y})
    for path in (tmp_path / "model", tmp_path / "s.csv"):
        assert path.stat().st_size and mode(path) == 0o600


@pytest.mark.skipif(sys.platform == "win32" or os.getuid(), reason="needs a second group")
def test_the_group_is_kept_or_loses_its_access(folder, monkeypatch):
    os.chown(folder / "a", 4321, 4321)
    (folder / "a").chmod(0o640)
    write(folder)
    found = (folder / "a").stat()
    assert (found.st_uid, found.st_gid, mode(folder / "a")) == (4321, 4321, 0o640)
    monkeypatch.setattr(os, "chown", lambda *_: None)
    write(folder)
    assert mode(folder / "a") == 0o600


@pytest.mark.skipif(sys.platform != "linux", reason="the form of the list is Linux's")
def test_an_access_list_is_kept(folder):
    # The owner and user 4321 may read, and the group may not.
    entries = [(1, 6, -1), (2, 4, 4321), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    allowed = struct.pack("<i", 2) + b"".join(struct.pack("<hhi", *each) for each in entries)
    try:
        os.setxattr(folder / "a", "system.posix_acl_access", allowed)
    except OSError:
        pytest.skip("this disk has no access lists")
    write(folder)
    assert os.getxattr(folder / "a", "system.posix_acl_access") == allowed


@posix
def test_a_link_is_replaced_and_its_target_spared(folder):
    (folder / "other").chmod(0o600)
    (folder / "added").symlink_to("other")
    write(folder)
    assert texts(folder) == {"a": "new", "b": "new", "added": "new", "other": "old"}
    assert mode(folder / "added") == 0o600


@posix
def test_only_a_file_is_replaced(folder):
    os.mkfifo(folder / "added")
    with pytest.raises(InputError, match="added exists, and is not a file"):
        write(folder)


def test_an_error_names_the_users_path(tmp_path):
    with pytest.raises(FileNotFoundError) as raised, atomic_path(tmp_path / "absent" / "model"):
        pass
    assert Path(raised.value.filename) == tmp_path / "absent" / "model"
