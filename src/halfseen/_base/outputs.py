"""Replacing files together or not at all, with the permissions that they had."""

from __future__ import annotations

import os
import secrets
import shutil
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from halfseen._base.locks import locked
from halfseen.errors import InputError

# On Windows a file would keep a private folder's access list after it has left that folder.
_PRIVATE = 0o777 if sys.platform == "win32" else 0o700
_ACCESS_LIST = "system.posix_acl_access"


@contextmanager
def atomic_path(
    path: str | os.PathLike[str], check: Callable[[], object] | None = None
) -> Iterator[Path]:
    """A temporary path, whose file takes the place of ``path`` if the block succeeds."""
    final = Path(path)
    with replacing(final.parent, [final.name], check) as staging:
        yield staging / final.name


@contextmanager
def replacing(
    folder: Path, names: Sequence[str], check: Callable[[], object] | None = None
) -> Iterator[Path]:
    """A private folder, whose files replace the named ones in ``folder`` if the block succeeds.

    Of several names, one that the block does not write is removed. A symbolic link is itself
    replaced, since its target may be an archived version. ``check`` runs just beforehand, when no
    other writer can come between, and may raise to refuse.
    """
    for name in names:
        existing_file(folder / name)
    staging = folder / f".{secrets.token_hex(6)}.partial"
    try:
        staging.mkdir(_PRIVATE)
        yield staging
        written = [name for name in names if len(names) == 1 or (staging / name).exists()]
        for name in written:
            with (staging / name).open("r+b") as file:
                os.fsync(file.fileno())
        with locked(folder):
            if check:
                check()
            for name in written:
                copy_permissions(folder / name, staging / name)
            if len(names) == 1:
                os.replace(staging / names[0], folder / names[0])
            else:
                _exchange(folder, staging, names, written)
    except OSError as error:
        if isinstance(error.filename, str) and (failed := Path(error.filename)).is_relative_to(
            staging
        ):
            error.filename = str(folder / (names[0] if failed == staging else failed.name))
        raise
    finally:
        _to_the_end(partial(shutil.rmtree, staging, ignore_errors=True))


@contextmanager
def making_folder(folder: Path) -> Iterator[None]:
    """Make the folder if need be, and take that back if the block fails."""
    new = [each for each in (folder, *folder.parents) if not each.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        for each in new:
            with suppress(OSError):
                each.rmdir()
        raise


def existing_file(path: Path) -> os.stat_result | None:
    """The status of the file that writing there would replace. Nothing else may be replaced."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode):
        raise InputError(
            f"{path} exists, and is not a file.", "Give another.", "Give another --out."
        )
    return status


def copy_permissions(earlier: Path, new: Path) -> None:
    """Let just those read ``new`` who can read ``earlier``, if that exists."""
    if (status := existing_file(earlier)) is None:
        return
    mode = stat.S_IMODE(status.st_mode)
    if sys.platform != "win32":
        for owner in (-1, status.st_uid):  # only root may give a file away
            with suppress(OSError):
                os.chown(new, owner, status.st_gid)
        if new.stat().st_gid != status.st_gid:  # our own group gets no more than anyone does
            mode = mode & ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    if sys.platform == "linux":
        with suppress(OSError):  # one inherited from the folder
            os.removexattr(new, _ACCESS_LIST)
        with suppress(OSError):
            os.setxattr(new, _ACCESS_LIST, os.getxattr(earlier, _ACCESS_LIST))
    with suppress(OSError):  # some disks have no permissions
        new.chmod(mode)


def _exchange(folder: Path, staging: Path, names: Sequence[str], written: list[str]) -> None:
    """All the earlier files leave before a new one comes, so that not even a kill mixes them."""
    # Apart from the new files, so that the earlier ones survive if they cannot be put back.
    aside = staging.with_suffix(".earlier")

    def roll_back() -> None:
        for name in written:
            if not (staging / name).exists():
                os.replace(folder / name, staging / name)
        for name in names:
            if os.path.lexists(aside / name):
                os.replace(aside / name, folder / name)
        with suppress(FileNotFoundError):
            aside.rmdir()

    try:
        aside.mkdir(_PRIVATE)
        for name in names:
            if os.path.lexists(folder / name):
                os.replace(folder / name, aside / name)
        for name in written:
            os.replace(staging / name, folder / name)
    except BaseException:
        try:
            _to_the_end(roll_back)
        except OSError as error:
            raise InputError(
                f"The files in {folder} could be neither replaced nor put back: {error.strerror}.",
                f"Move the earlier ones back from {aside}.",
            ) from error
        raise
    _to_the_end(partial(shutil.rmtree, aside, ignore_errors=True))


def _to_the_end(clean_up: Callable[[], object]) -> None:
    """Finish a step that can be repeated, even if Ctrl-C comes in the middle of it."""
    try:
        clean_up()
    except (KeyboardInterrupt, SystemExit):
        clean_up()
        raise
