"""Inputs that are slow to make, kept between runs."""

import fcntl
import shutil
from collections.abc import Callable
from pathlib import Path

from benchmarks.measuring import WORK


def cached(name: str, build: Callable[[Path], object]) -> Path:
    """A folder that `build` fills once, however many processes ask. Delete it to start again."""
    folder, finished = WORK / name, WORK / f"{name}.finished"
    WORK.mkdir(exist_ok=True)
    with (WORK / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (finished.exists() and folder.exists()):
            finished.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            build(folder)
            finished.touch()
    return folder
