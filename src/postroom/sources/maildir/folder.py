"""Scanning and reading one Maildir while other programs rename its files."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from postroom.model.entry_lists import packed
from postroom.model.folders import Entry
from postroom.model.message import Extent
from postroom.model.reader import Checkpoint, Fetched, Scan
from postroom.sources.local.files import fetch_file, stamp_of
from postroom.sources.local.reader import Known
from postroom.sources.maildir import names
from postroom.sources.maildir.names import FileListing, Form, LastSeen, is_plain

EPOCH = "maildir"
_MOST_LISTINGS = 5
# Up to this many messages, trying their likely names beats listing a large folder.
_MOST_GUESSED = 20


class Maildir:
    kind = "maildir"

    def __init__(self, path: Path, delimiters: str = names.DELIMITERS) -> None:
        self.path = path
        self._delimiters = delimiters
        self._last_seen = LastSeen(FileListing())

    def epoch(self) -> str:
        return EPOCH

    def watched(self) -> list[Path]:
        """Return paths of which at least one gets a new time on any change to the folder."""
        return [self.path / name for name in ("new", "cur", names.KEYWORDS_FILE)]

    def scan(self, since: Checkpoint, known: Known) -> Scan:
        stamp = stamp_of(self.watched())
        checkpoint = Checkpoint(EPOCH, stamp.text if stamp.is_reliable else "")
        if since == (EPOCH, stamp.text):
            return Scan(since)
        return self.compare(since, checkpoint, known)

    def compare(
        self,
        since: Checkpoint,
        checkpoint: Checkpoint,
        known: Known,
        find_uids: Callable[[Collection[str]], Mapping[str, int]] = lambda locators: {},
    ) -> Scan:
        """List the folder, and return how it differs from what is known."""
        before = known()
        files = self.list_expecting(before)
        keywords = names.read_keywords(self.path)
        uids = find_uids(files)

        @cache
        def marks(form: Form) -> tuple[int, tuple[str, ...]]:
            letters = names.split_name(form[1] or form[0], self._delimiters)[1]
            return names.flags_and_tags(letters, keywords)

        def entry(locator: str) -> Entry:
            return Entry(locator, *marks(files.forms[locator]), (), uids.get(locator))

        same = before if since.epoch == checkpoint.epoch else {}
        differing = [at for at in files if at not in same or same[at] != entry(at)]
        names.sort_newest_first(differing)
        gone = [locator for locator in before if locator not in files.forms]
        return Scan(checkpoint, packed(map(entry, differing)), gone)

    def fetch(self, locators: Sequence[str], extent: Extent) -> Iterator[Fetched]:
        moved = []
        for locator in locators:
            name = self._last_seen.path(locator)
            fetched = self._read(name, locator, extent) if name else None
            if not fetched and len(locators) <= _MOST_GUESSED and (name := self._guess(locator)):
                fetched = self._read(name, locator, extent)
            if fetched:
                yield fetched
            else:
                moved.append(locator)
        for _ in range(_MOST_LISTINGS):
            if not moved:
                return
            files = self.list_expecting(moved)
            listed, moved = [locator for locator in moved if locator in files], []
            for locator in listed:
                if fetched := self._read(files[locator], locator, extent):
                    yield fetched
                else:
                    moved.append(locator)

    def last_paths(self, locators: Sequence[str]) -> dict[str, str]:
        """Return where these files were at the last listing, by locator."""
        start, find = f"{self.path}{os.sep}", self._last_seen.path
        return {locator: start + name for locator in locators if (name := find(locator))}

    def _read(self, name: str, locator: str, extent: Extent) -> Fetched | None:
        return fetch_file(f"{self.path}{os.sep}{name}", locator, extent)

    def _guess(self, locator: str) -> str | None:
        if not is_plain(locator):
            return None
        likely = names.likely_names(locator, self._delimiters)
        return next((name for name in likely if os.path.exists(f"{self.path}/{name}")), None)

    def list_expecting(self, expected: Collection[str]) -> FileListing:
        """List the files, and again if an expected one is absent: a listing can miss a rename."""
        files = FileListing()
        files.add_listing(self.path, self._delimiters)
        for _ in range(_MOST_LISTINGS - 1):
            if all(locator in files for locator in expected):
                break
            stamp = stamp_of(self.watched())
            files.add_listing(self.path, self._delimiters)
            if stamp_of(self.watched()).text == stamp.text:
                break
        self._last_seen = LastSeen(files)
        return files
