"""Sparing a read the pass that would find nothing."""

import contextlib
import time
from collections.abc import Callable

from postroom.catalog import folders
from postroom.model.errors import StorageError
from postroom.sync.target import Target

# A pass also tidies, and tells other processes that the catalog is current.
_LONGEST_SECONDS = 10.0


class Stillness:
    """Made before a pass. It holds while the source and the catalog stay as that left them."""

    def __init__(self, target: Target, is_source_unchanged: Callable[[], bool]) -> None:
        self._catalog = target.catalog
        self._is_source_unchanged = is_source_unchanged
        self._ends = time.monotonic() + _LONGEST_SECONDS
        self._folders: dict[str, folders.StoredFolder] | None = None

    @classmethod
    def before_pass(cls, target: Target) -> "Stillness | None":
        test = target.source.snapshot() if target.source.snapshot else None
        return cls(target, test) if test else None

    def note_finished_pass(self) -> None:
        stored = self._stored_folders()
        # A folder with a problem is tried again by every read.
        if not any(each.progress.problem or each.progress.pending for each in stored.values()):
            self._folders = stored

    def holds(self) -> bool:
        if self._folders and time.monotonic() < self._ends and self._is_source_unchanged():
            with contextlib.suppress(StorageError):
                # Another process, with other settings, may have synced it since.
                return self._stored_folders() == self._folders
        return False

    def _stored_folders(self) -> dict[str, folders.StoredFolder]:
        with self._catalog.reading() as db:
            return folders.load(db)
