"""Cursors that neither skip nor repeat while mail arrives or leaves.

In date order, a cursor is the position of the last item. Any other order shifts as mail
comes and goes, so the whole listing is frozen in a file and the cursor points into it. Of a very
long one, the opening is frozen first, and the rest when a page reaches it.
"""

import contextlib
import json
import os
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, Generic, NamedTuple, TypeVar

from postroom.model.errors import InvalidArgument, Stale
from postroom.model.patterns import lazy_compile
from postroom.system.files import open_private_file

_Row = TypeVar("_Row")
TAG_LENGTH = 6  # how much of a catalog's tag a cursor holds
_KEEP_SECONDS = 86_400
_MOST_KEPT = 200
_MOST_BYTES = 500_000_000
_ROWS_PER_LINE = 1000
_NAME_BYTES = 4
_OPENING = "f"  # before a name, which makes it longer than others
_CURSOR = lazy_compile(r"([0-9a-f]{1,8})\.([0-9a-f]{1,16})\.(-?[0-9a-f]{1,15})")
_SIZED = lazy_compile(r"(.+)\.n([1-9][0-9]{0,5})")


def with_page_size(cursor: str, limit: int) -> str:
    return f"{cursor}.n{limit}"


def split_page_size(cursor: str) -> tuple[str, int | None]:
    """The cursor as it was made, and the `limit` that `with_page_size` added to it, if any."""
    match = _SIZED.fullmatch(cursor.strip())
    return (match[1], int(match[2])) if match else (cursor, None)


def expired() -> Stale:
    return Stale("This cursor has expired.", hint="Call again without it.")


class Cursors:
    """Makes and reads the cursors for one set of arguments, and refuses those of another."""

    def __init__(self, cache_dir: Path, *arguments: str | None) -> None:
        self._folder = cache_dir / "listings"
        self._checksum = f"{zlib.crc32(json.dumps(arguments).encode()) & 0xFFFF:x}"

    def make(self, name: str, position: int) -> str:
        return f"{self._checksum}.{name}.{position:x}"

    def read(self, cursor: str) -> tuple[str, int]:
        match = _CURSOR.fullmatch(cursor.strip())
        if not match or match[1] != self._checksum:
            raise InvalidArgument(
                "This cursor is not from a call with these arguments.",
                hint="Repeat the call that gave next_cursor, adding only the cursor.",
            )
        return match[2], int(match[3], 16)

    def freeze(self, rows: Iterable[Any]) -> str:
        """Write the rows to a file and return its name. Its first line is the number of rows."""
        name, rows, count = os.urandom(_NAME_BYTES).hex(), iter(rows), 0
        self._remove_old()
        with os.fdopen(open_private_file(self._folder / name), "wb") as file:
            file.write(b"%20s\n" % b"")
            while line := [*islice(rows, _ROWS_PER_LINE)]:
                file.write(json.dumps(line, separators=(",", ":")).encode() + b"\n")
                count += len(line)
            file.seek(0)
            file.write(b"%20d" % count)
        return name

    def thaw(self, name: str, start: int = 0) -> tuple[Iterator[Any], int]:
        """The rows from `start` on, read as they are needed, and how many there are in all."""
        with self._opened(name) as file:
            count = int(file.readline())
            for _ in islice(file, min(start, count + _ROWS_PER_LINE) // _ROWS_PER_LINE):
                pass
            offset = file.tell()
        return islice(self._rows(name, offset), start % _ROWS_PER_LINE, None), count

    def _rows(self, name: str, offset: int) -> Iterator[Any]:
        while True:
            with self._opened(name) as file:
                file.seek(offset)
                if not (line := file.readline()):
                    return
                rows = json.loads(line)
            offset += len(line)
            yield from rows

    @contextlib.contextmanager
    def _opened(self, name: str) -> Iterator[BinaryIO]:
        try:
            with (self._folder / name).open("rb") as file:
                yield file
        except (OSError, ValueError):
            raise expired() from None

    def _remove_old(self) -> None:
        with contextlib.suppress(OSError):  # another process may be removing them too
            files = [(path.stat(), path) for path in self._folder.iterdir()]
            files.sort(key=lambda each: -each[0].st_mtime)
            bytes_left = _MOST_BYTES
            for age, (stat, path) in enumerate(files, 1):
                if (
                    age >= _MOST_KEPT
                    or bytes_left < 0
                    or stat.st_mtime < time.time() - _KEEP_SECONDS
                ):
                    path.unlink()
                bytes_left -= stat.st_size


class Opening(NamedTuple, Generic[_Row]):
    """The first rows of a listing. It is stored as JSON."""

    rows: list[_Row]
    total: int
    state: dict[str, int]  # what is needed to list the rest


class FrozenListing(Generic[_Row]):
    """Pages over rows in the order that they had on the first page.

    `rows` gives those from this page on, once. A long listing is never whole in memory.
    Rows are stored as JSON, so a tuple may come back as a list.
    """

    def __init__(
        self, cursors: Cursors, cursor: str | None, list_rows: Callable[[], Iterable[_Row]]
    ) -> None:
        self._cursors = cursors
        self._name, start = cursors.read(cursor) if cursor else ("", 0)
        self._start = max(0, start)
        listed = iter(() if cursor else list_rows())
        self._first = [*islice(listed, _ROWS_PER_LINE)]
        if len(self._first) == _ROWS_PER_LINE:
            self._name = cursors.freeze(chain(self._first, listed))
        self.rows: Iterator[_Row]
        self.rows, self.total = (
            cursors.thaw(self._name, self._start)
            if self._name
            else (iter(self._first), len(self._first))
        )

    @classmethod
    def deferred(
        cls,
        cursors: Cursors,
        cursor: str | None,
        limit: int,
        list_opening: Callable[[], Opening[_Row]],
        list_rest: Callable[[Opening[_Row]], Iterable[_Row]],
    ) -> "FrozenListing[_Row]":
        """A listing whose rest is listed only once a page of `limit` rows reaches it.

        The cursor may also be that of a whole listing.
        """
        name, start = cursors.read(cursor) if cursor else ("", 0)
        if cursor and len(name) <= 2 * _NAME_BYTES:
            return cls(cursors, cursor, tuple)
        if cursor:
            opening = Opening(*cursors.thaw(name[len(_OPENING) :])[0])
        else:
            opening = list_opening()
            name = _OPENING + cursors.freeze([opening.rows, opening.total, opening.state])
        start = max(0, start)
        if len(opening.rows) < min(start + limit, opening.total):
            name = cursors.freeze(chain(opening.rows, list_rest(opening)))
            return cls(cursors, cursors.make(name, start), tuple)
        listing = cls(cursors, None, tuple)
        listing._name, listing._start = name, start
        listing.rows, listing.total = iter(opening.rows[start:]), opening.total
        return listing

    def cursor_after(self, used: int) -> str | None:
        if self._start + used >= self.total:
            return None
        name = self._name or self._cursors.freeze(self._first)
        return self._cursors.make(name, self._start + used)
