"""One writer at a time in a folder.

The system holds the lock, and so frees it however the process ends. The file that carries it is
removed afterwards, which the libraries for file locks do not do.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from halfseen.errors import InputError

LOCK_NAME = ".halfseen.lock"
_SECONDS_TO_WAIT, _SECONDS_BETWEEN_TRIES = 60.0, 0.02


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait for the folder's lock, and hold it for the block."""
    deadline = time.monotonic() + _SECONDS_TO_WAIT
    while True:
        with ExitStack() as release:
            if _acquire(folder / LOCK_NAME, release):
                yield
                return
        if time.monotonic() > deadline:
            raise InputError(f"Another process is writing in {folder}.", "Try again after it ends.")
        time.sleep(_SECONDS_BETWEEN_TRIES)


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


if sys.platform == "win32":
    import msvcrt

    def _acquire(path: Path, release: ExitStack) -> bool:
        release.callback(_remove, path)  # which Windows refuses while anyone has the file open
        try:
            handle = os.open(path, os.O_RDWR | os.O_CREAT)
            release.callback(os.close, handle)
            msvcrt.locking(handle, msvcrt.LK_NBLCK, 1)
        except PermissionError:  # it is held, or is being removed
            return False
        release.callback(msvcrt.locking, handle, msvcrt.LK_UNLCK, 1)
        return True

else:
    import fcntl

    def _acquire(path: Path, release: ExitStack) -> bool:
        try:
            handle = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        except PermissionError:  # another user made it
            try:
                handle = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
            except (FileNotFoundError, PermissionError):
                return False
        release.callback(os.close, handle)
        with suppress(OSError):  # if we are killed, the next writer may be another user
            os.fchmod(handle, 0o666)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except OSError:  # some network disks have no locks, and must still take results
            pass
        try:  # the last holder may have removed the file since we opened it
            is_current = os.path.samestat(os.fstat(handle), path.stat())
        except FileNotFoundError:
            return False
        if is_current:
            release.callback(_remove, path)
        return is_current
