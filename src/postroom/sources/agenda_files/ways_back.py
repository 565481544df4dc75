"""What a file was like before each recent write.

The journal holds a record's text, but not its place, its file's name or a zone that came with
it. With these notes an undo restores every byte, as long as the file is as it was left.
"""

import contextlib
import hashlib
import json
from pathlib import Path
from typing import NamedTuple

from postroom.system.files import make_private_folder

_KEPT = 200


class WayBack(NamedTuple):
    file: str
    after: str  # a digest of the file as it was left
    same_start: int
    same_end: int
    between: str | None  # as Latin-1; None if there was no file

    def restored(self, now: bytes | None) -> bytes | None:
        if self.between is None:
            return None
        data = now or b""
        ending = data[len(data) - self.same_end :]
        return data[: self.same_start] + self.between.encode("latin-1") + ending

    def starts_from(self, now: bytes | None) -> bool:
        return self.after == _digest(now)


class WaysBack:
    """Only a cache: without it, undo still restores the record."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def note(
        self, key: str, text: str | None, file: str, old: bytes | None, new: bytes | None
    ) -> None:
        """`text` is what the record was in `old`."""
        before, after = old or b"", new or b""
        start = _shared_length(before, after)
        end = _shared_length(before[start:][::-1], after[start:][::-1])
        between = None if old is None else before[start : len(before) - end].decode("latin-1")
        with contextlib.suppress(OSError):
            make_private_folder(self._folder)
            way = WayBack(file, _digest(new), start, end, between)
            self._path(key, text).write_text(json.dumps(way), encoding="ascii")
            notes = sorted(self._folder.glob("*.json"), key=lambda path: path.stat().st_mtime_ns)
            for path in notes[:-_KEPT]:
                path.unlink()

    def to(self, key: str, text: str | None) -> WayBack | None:
        try:
            return WayBack(*json.loads(self._path(key, text).read_bytes()))
        except (OSError, ValueError, TypeError):
            return None

    def _path(self, key: str, text: str | None) -> Path:
        return self._folder / f"{_digest(json.dumps([key, text]).encode())}.json"


def _digest(data: bytes | None) -> str:
    return "" if data is None else hashlib.sha256(data).hexdigest()


def _shared_length(one: bytes, other: bytes) -> int:
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle - 1)
    return low
