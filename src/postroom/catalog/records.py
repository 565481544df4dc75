"""What the indexes of calendars and address books share: keeping in step with a store.

Each record is parsed once, by whichever process first sees it.
"""

import contextlib
import hashlib
import json
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, Self

from postroom.model.errors import CacheReplaced, PostroomError, describe
from postroom.model.stores import (
    ContentStampedReader,
    Record,
    RecordListing,
    Store,
    VersionedReader,
)
from postroom.system.cache_database import CacheDatabase, FileId
from postroom.system.database import Transaction
from postroom.system.locks import FileLock
from postroom.system.memory import give_back_memory

# `revision` counts the transactions that changed records. A record has that of its last change.
_SCHEMA = """
CREATE TABLE listing (stamp TEXT NOT NULL, gaps TEXT NOT NULL, revision INTEGER NOT NULL);
CREATE TABLE versions (key TEXT PRIMARY KEY, version TEXT NOT NULL) WITHOUT ROWID;
"""
_BATCH = 2000  # records in a transaction, so that a process that is ended loses little
_CACHE_KIB = 2000  # small, since a connection lasts for only one call or update
_MUCH_WORK_SECONDS = 0.5
_UNFINISHED = "it is still being indexed, so some of it may be missing or old (call again soon)"


class RecordIndex(ABC):
    """The index of one store. Its table `records` starts with `key` and `revision`."""

    FILE: ClassVar[str]  # in the cache. A new version of the schema or the parser starts empty
    SCHEMA: ClassVar[str]

    def __init__(self, cache_dir: Path, store: Store) -> None:
        self.store = store
        name = hashlib.sha256(store.key.encode(errors="replace")).hexdigest()[:16]
        path = cache_dir / self.FILE.format(name)
        self._database = CacheDatabase(path, [_SCHEMA + self.SCHEMA], cache_kib=_CACHE_KIB)
        self._snapshot: Transaction | None = None
        self._snapshot_file: FileId | None = None
        self._is_filled = False
        self.is_readable = True  # the store was, at the last update

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def update(self, give_up: Callable[[], bool] = lambda: False) -> list[str]:
        """Bring the index up to date with the store, and return clauses on what it lacks."""
        began = time.thread_time()
        try:
            return self._update(give_up)
        except CacheReplaced:
            return self._update(give_up)
        finally:
            if time.thread_time() - began > _MUCH_WORK_SECONDS:
                give_back_memory()

    @contextlib.contextmanager
    def unchanging(self) -> Iterator[None]:
        """Let all reads in the block see the index in one state."""
        self._snapshot_file = self._database.file_id()
        with self._reading() as self._snapshot:
            try:
                yield
            finally:
                self._snapshot = None

    @abstractmethod
    def _columns(self, record: Record) -> Sequence[Any]:
        """Parse a record, and return the rest of its row."""

    @abstractmethod
    def _problems(self, db: Transaction) -> list[str]:
        """Return clauses on the records that could not be read in full."""

    def _unreadable(self, cause: str) -> str:
        return cause

    @contextlib.contextmanager
    def _reading(self) -> Iterator[Transaction]:
        if self._snapshot:
            yield self._snapshot
            return
        with self._database.reading() as db:
            if not db.value("SELECT 1 FROM listing") and self._is_filled:
                raise _deleted()
            yield db

    def _update(self, give_up: Callable[[], bool]) -> list[str]:
        self.is_readable, gaps = True, []
        self._is_filled = (known := self._stamp()) is not None
        try:
            stamp = self.store.reader.stamp()
            if (not stamp or stamp != known) and not self._catch_up(stamp, give_up):
                gaps.append(_UNFINISHED)
        except CacheReplaced:
            raise
        except (PostroomError, OSError) as fault:
            self.is_readable = False
            gaps.append(self._unreadable(describe(fault)))
        with self._database.reading() as db:
            own = db.value("SELECT gaps FROM listing")
            if own is None and not gaps:
                raise _deleted()
            self._is_filled = own is not None
            return [*gaps, *json.loads(own or "[]"), *self._problems(db)]

    def _stamp(self) -> Any:
        with self._database.reading() as db:
            return db.value("SELECT stamp FROM listing")

    def _catch_up(self, stamp: str, give_up: Callable[[], bool]) -> bool:
        """Take in the store's changes, or wait for whoever does. False if time ran out."""
        # The lock only saves work. The index comes out right without it.
        lock = FileLock(Path(f"{self._database.path}.updating"))
        try:
            if not lock.acquire_within(0):
                if not lock.acquire(lambda: give_up() or lock.is_holder_suspended()) and give_up():
                    return False
                stamp = self.store.reader.stamp()
            self._remove_older_versions()
            if stamp and stamp == self._stamp():
                return True
            while True:
                with self._database.reading() as db:
                    revision = db.value("SELECT revision FROM listing")
                stamp, listing = self._listing(stamp)
                with contextlib.suppress(_Overtaken):
                    return self._take(stamp, listing, revision, give_up)
                if give_up():
                    return False
        finally:
            lock.release()

    def _remove_older_versions(self) -> None:
        path = self._database.path
        for each in path.parent.glob(f"*-{path.name.rpartition('-')[2]}*"):
            if not each.name.startswith(path.name):
                with contextlib.suppress(OSError):
                    each.unlink()

    def _versions(self) -> dict[str, str]:
        with self._database.reading() as db:
            return dict(db.stream("SELECT key, version FROM versions"))

    def _listing(self, stamp: str) -> tuple[str, RecordListing]:
        reader = self.store.reader
        if isinstance(reader, VersionedReader):
            return stamp, reader.listing_since(self._versions())
        if isinstance(reader, ContentStampedReader):
            own, listing = reader.stamped_listing()
            return stamp if own is None else own, listing
        return stamp, reader.listing()

    def _versioned(self, records: Iterable[Record]) -> Iterable[Record]:
        if isinstance(self.store.reader, VersionedReader):
            return records
        return (Record(key, text, _digest(text)) for key, text, _ in records)

    def _take(
        self, stamp: str, listing: RecordListing, revision: int | None, give_up: Callable[[], bool]
    ) -> bool:
        known = self._versions()
        unlisted = set(known)

        def changes() -> Iterator[Record]:
            for each in self._versioned(listing.records):
                unlisted.discard(each.key)
                if each.version != known.get(each.key):
                    known[each.key] = each.version  # so that the last of two with one key counts
                    yield each

        changed = changes()
        while True:
            batch = [*islice(changed, _BATCH)]
            rows = [(each.key, *self._columns(each)) for each in batch]
            is_last = len(batch) < _BATCH
            gone = [[key] for key in unlisted] if is_last else []
            with self._database.writing() as db:
                if db.value("SELECT revision FROM listing") != revision:
                    raise _Overtaken
                revision = (revision or 0) + bool(rows or gone)
                db.run_many("DELETE FROM records WHERE key = ?", gone)
                db.run_many("DELETE FROM versions WHERE key = ?", gone)
                if rows:
                    _put(db, revision, rows)
                versions = [(each.key, each.version) for each in batch]
                db.run_many("INSERT OR REPLACE INTO versions VALUES (?, ?)", versions)
                db.run("DELETE FROM listing")
                own = (stamp if is_last else "", json.dumps(list(listing.gaps)), revision)
                db.run("INSERT INTO listing VALUES (?, ?, ?)", own)
            if is_last or give_up():
                return is_last


class _Overtaken(Exception):
    """Another process has changed the index meanwhile."""


def _deleted() -> CacheReplaced:
    return CacheReplaced("An index was deleted while it was in use.", hint="Call again.")


def _put(db: Transaction, revision: int, rows: Sequence[Sequence[Any]]) -> None:
    """A record that is replaced keeps its place in the order of rows."""
    names = db.column("SELECT name FROM pragma_table_info('records')")
    values = f"(SELECT rowid FROM records WHERE key = ?1), ?1, {revision}" + ", ?" * len(names[2:])
    db.run_many(
        f"INSERT OR REPLACE INTO records (rowid, {', '.join(names)}) VALUES ({values})", rows
    )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]
