"""How much disk a cache takes."""

import contextlib
from pathlib import Path


def size_of(folder: Path) -> int:
    total = 0
    for path in folder.glob("*"):
        with contextlib.suppress(OSError):  # a sync may just have removed it
            total += path.stat().st_size
    return total


def in_units(byte_count: int) -> str:
    if byte_count < 999_500:
        return f"{byte_count / 1e3:.0f} kB"
    return f"{byte_count / 1e6:.1f} MB" if byte_count < 1e9 else f"{byte_count / 1e9:.1f} GB"
