"""Holds parsed mail on disk until it is stored, since a batch can have any amount of text."""

import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from postroom.catalog.indexed_message import IndexedMessage

HELD_CHARACTERS = 2_000_000  # of one batch in memory; 400 usual messages have half as many


def characters_in(messages: Iterable[IndexedMessage]) -> int:
    return sum([len(each.words.body) + len(each.words.quoted) for each in messages])


class Spool:
    """Groups of messages by locator, in a nameless file that ends with this object."""

    def __init__(self, folder: Path) -> None:
        self.locators: set[str] = set()
        self._folder = folder  # not the system's temporary one, which may be in memory
        self._file: IO[bytes] | None = None

    def add(self, group: dict[str, IndexedMessage]) -> None:
        import pickle
        from tempfile import TemporaryFile

        if not self._file:
            self._file = TemporaryFile(dir=self._folder)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        pickle.dump(group, self._file, pickle.HIGHEST_PROTOCOL)
        self.locators.update(group)

    def __iter__(self) -> Iterator[dict[str, IndexedMessage]]:
        if self._file:
            import pickle

            end = self._file.tell()
            self._file.seek(0)
            while self._file.tell() < end:
                yield pickle.load(self._file)
