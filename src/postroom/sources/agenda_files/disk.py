"""Replacing a file that other programs use too."""

import contextlib
import hashlib
import os
import shutil
import stat
import sys
import tempfile
import time
from pathlib import Path

from postroom.model.errors import PermissionDenied, Stale
from postroom.system.files import put_in_place

_COARSEST_CLOCK_SECONDS = 2


def signature(path: Path) -> str:
    """Changes with the file, even twice within one tick of the file system's clock."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise OSError("it is not a regular file")
    is_recent = abs(time.time() - status.st_mtime) < _COARSEST_CLOCK_SECONDS
    digest = hashlib.sha256(path.read_bytes()).hexdigest() if is_recent else ""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {digest}"


def contents(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def changed_meanwhile(path: Path) -> Stale:
    return Stale(
        f"{path.name} has changed since it was read. Nothing was overwritten.",
        hint="Look at it again, then repeat the call.",
    )


def swap(path: Path, old: bytes | None, new: bytes | None) -> None:
    """None is no file. Raises: Stale, if the file no longer holds `old`."""
    target = path.resolve()
    if old is not None and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise PermissionDenied(f"The file {path.name} is write-protected.")
    if new is None:
        if contents(target) != old:
            raise changed_meanwhile(path)
        path.unlink()
    else:
        _replace(target, old, new)
    if sys.platform != "win32":
        with contextlib.suppress(OSError):  # some file systems cannot sync a folder
            folder = os.open(target.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


def _replace(target: Path, old: bytes | None, new: bytes) -> None:
    # Readers of a vdir pass over names that end in .tmp.
    descriptor, name = tempfile.mkstemp(".tmp", ".postroom-", target.parent)
    draft = Path(name)
    try:
        _write(descriptor, new)
        can_be_renamed = old is None or _takes_the_place_of(draft, target)
        if contents(target) != old:
            raise changed_meanwhile(target)
        if can_be_renamed:
            put_in_place(draft, target)
            return
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    # If this is cut short, the draft stays behind with the whole text.
    _write(target, new)
    draft.unlink()


def _takes_the_place_of(draft: Path, target: Path) -> bool:
    """False if renaming would lose the file's hard links or its owner."""
    status = target.stat()
    if sys.platform != "win32":
        try:
            os.chown(draft, status.st_uid, status.st_gid)
        except OSError:
            return False
    shutil.copystat(target, draft)
    os.utime(draft)
    return status.st_nlink == 1


def _write(where: int | Path, data: bytes) -> None:
    with open(where, "r+b") as file:
        file.write(data)
        file.truncate()
        file.flush()
        os.fsync(file.fileno())
