"""Files and folders that only their owner can read."""

import os
from pathlib import Path


def make_private_folder(path: Path) -> None:
    if not path.is_dir():
        make_private_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)


def open_private_file(path: Path) -> int:
    """A descriptor for reading and writing; the file and its folder are made if need be."""
    make_private_folder(path.parent)
    return os.open(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o600)
