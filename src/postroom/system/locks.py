"""Locks between processes, which the system releases when their holder dies."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

from postroom.system.files import open_private_file

if sys.platform == "win32":
    import msvcrt

    def _try_lock(descriptor: int) -> bool:
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except PermissionError:
            return False
        return True

else:
    import fcntl

    def _try_lock(descriptor: int) -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True


_RETRY_SECONDS = 0.02


class FileLock:
    """Two of these on one path exclude each other, within a process too."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None

    def acquire(self, give_up: Callable[[], bool] = lambda: True) -> bool:
        """Keep trying until `give_up` says so; by default, try once."""
        descriptor = open_private_file(self._path)
        try:
            while not _try_lock(descriptor):
                if give_up():
                    os.close(descriptor)
                    return False
                time.sleep(_RETRY_SECONDS)
        except BaseException:
            os.close(descriptor)
            raise
        self._descriptor = descriptor
        return True

    def release(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)
