"""Cursors that neither skip nor repeat while mail arrives or leaves.

In date order, a cursor is the position of the last item. Any other order shifts as mail
comes and goes, so the whole listing is frozen in a file and the cursor points into it.
"""

import contextlib
import json
import os
import re
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from postroom.model.errors import InvalidArgument, Stale
from postroom.system.files import open_private_file

_KEEP_SECONDS = 86_400
_MOST_KEPT = 200
_CURSOR = re.compile(r"([0-9a-f]{1,8})\.([0-9a-f]{1,16})\.(-?[0-9a-f]{1,15})")


class Cursors:
    """For one question: a cursor from another is refused."""

    def __init__(self, cache_dir: Path, *question: str | None) -> None:
        self._folder = cache_dir / "listings"
        self._question = f"{zlib.crc32(json.dumps(question).encode()) & 0xFFFF:x}"

    def make(self, name: str, position: int) -> str:
        return f"{self._question}.{name}.{position:x}"

    def read(self, cursor: str) -> tuple[str, int]:
        match = _CURSOR.fullmatch(cursor.strip())
        if not match or match[1] != self._question:
            raise InvalidArgument(
                "This cursor is not from a call with these arguments.",
                hint="Repeat the call that gave next_cursor, adding only the cursor.",
            )
        return match[2], int(match[3], 16)

    def freeze(self, rows: list[Any]) -> str:
        name = os.urandom(4).hex()
        with os.fdopen(open_private_file(self._folder / name), "wb") as file:
            file.write(json.dumps(rows, separators=(",", ":")).encode())
        with contextlib.suppress(OSError):  # another process may be tidying too
            files = sorted((path.stat().st_mtime, path) for path in self._folder.iterdir())
            for age, (written, path) in enumerate(reversed(files)):
                if age >= _MOST_KEPT or written < time.time() - _KEEP_SECONDS:
                    path.unlink()
        return name

    def thaw(self, name: str) -> list[Any]:
        try:
            rows: list[Any] = json.loads((self._folder / name).read_bytes())
        except (OSError, ValueError):
            raise Stale("This cursor has expired.", hint="Call again without it.") from None
        return rows


class FrozenListing:
    """Pages over rows in the order that they had on the first page."""

    def __init__(
        self, cursors: Cursors, cursor: str | None, list_rows: Callable[[], list[Any]]
    ) -> None:
        self._cursors = cursors
        self._name, self.start = cursors.read(cursor) if cursor else ("", 0)
        self.start = max(0, self.start)
        self.rows = cursors.thaw(self._name) if cursor else list_rows()

    def cursor_after(self, used: int) -> str | None:
        if self.start + used >= len(self.rows):
            return None
        return self._cursors.make(self._name or self._cursors.freeze(self.rows), self.start + used)
