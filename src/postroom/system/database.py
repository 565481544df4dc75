"""A private SQLite file that several threads and processes use at once."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import apsw

from postroom.model.errors import StorageError
from postroom.system.files import make_private_folder

_BUSY_SECONDS = 60
# Larger than SQLite's defaults: fewer system calls, and no page written twice in a commit.
_PAGE_BYTES = 16384
_CACHE_KIB = 16000
_STEPS_BETWEEN_CHECKS = 1000
# Faults of the file or the disk, as opposed to mistakes in our SQL.
_STORAGE_FAULTS = (
    apsw.BusyError,
    apsw.CantOpenError,
    apsw.CorruptError,
    apsw.FullError,
    apsw.IOError,
    apsw.NotADBError,
    apsw.ReadOnlyError,
)

Bindings = Sequence[Any] | Mapping[str, Any]


class Transaction:
    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def run(self, sql: str, bindings: Bindings = ()) -> None:
        self._connection.execute(sql, bindings).fetchall()

    def run_many(self, sql: str, rows: Sequence[Bindings]) -> None:
        if rows:
            self._connection.executemany(sql, rows)

    def rows(self, sql: str, bindings: Bindings = ()) -> list[Any]:
        return self._connection.execute(sql, bindings).fetchall()

    def column(self, sql: str, bindings: Bindings = ()) -> list[Any]:
        return [row[0] for row in self._connection.execute(sql, bindings)]

    def value(self, sql: str, bindings: Bindings = ()) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(sql, bindings)
        return rows[0][0] if rows else None

    @contextlib.contextmanager
    def until(self, is_late: Callable[[], bool]) -> Iterator[None]:
        """For reads. Raises TimeoutError from a statement that runs on once it is late."""
        self._connection.set_progress_handler(is_late, _STEPS_BETWEEN_CHECKS)
        try:
            yield
        except apsw.InterruptError:
            raise TimeoutError from None
        finally:
            self._connection.set_progress_handler(None)


class Database:
    """Opened on first use. `migrations[n]` takes the file from version n to n + 1."""

    def __init__(
        self,
        path: Path,
        migrations: Sequence[str],
        *,
        synchronous: Literal["NORMAL", "FULL"] = "NORMAL",
        functions: Mapping[str, Callable[..., Any]] | None = None,
    ) -> None:
        self.path = path
        self._migrations = migrations
        self._synchronous = synchronous
        self._functions = functions or {}
        self._idle: list[apsw.Connection] = []
        self._opening = threading.Lock()

    def reading(self) -> contextlib.AbstractContextManager[Transaction]:
        """One consistent snapshot."""
        return self._transaction("BEGIN")

    def writing(self) -> contextlib.AbstractContextManager[Transaction]:
        return self._transaction("BEGIN IMMEDIATE")

    def compact(self) -> None:
        """Leave no trace of deleted rows in the file or its log."""
        try:
            with contextlib.closing(self._connect()) as connection:
                connection.execute("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        except _STORAGE_FAULTS as fault:
            raise StorageError(f"{self.path} cannot be used: {fault}.") from fault

    def verify(self, seconds: float) -> bool:
        """Look for damage, making and migrating nothing. False if the time ran out first."""
        deadline = time.monotonic() + seconds
        try:
            opened = apsw.Connection(str(self.path), apsw.SQLITE_OPEN_READWRITE)
            with contextlib.closing(opened) as connection:
                self._prepare(connection)
                db = Transaction(connection)
                with db.until(lambda: time.monotonic() > deadline):
                    verdict = db.value("PRAGMA quick_check(1)")
        except TimeoutError:
            return False
        except _STORAGE_FAULTS as fault:
            raise StorageError(f"{self.path} cannot be used: {fault}.") from fault
        if verdict != "ok" and time.monotonic() <= deadline:  # FTS5 reports being interrupted
            raise StorageError(f"{self.path} is damaged.")
        return bool(verdict == "ok")

    def close(self) -> None:
        idle, self._idle = self._idle, []
        for connection in idle:
            connection.close()

    @contextlib.contextmanager
    def _transaction(self, begin: str) -> Iterator[Transaction]:
        try:
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = self._connect()
            try:
                connection.execute(begin)
                yield Transaction(connection)
                connection.execute("COMMIT")
            finally:
                if connection.in_transaction:
                    connection.execute("ROLLBACK")
                self._idle.append(connection)
        except _STORAGE_FAULTS as fault:
            raise StorageError(f"{self.path} cannot be used: {fault}.") from fault

    def _connect(self) -> apsw.Connection:
        with self._opening:
            self._create_file()
            connection = apsw.Connection(str(self.path))
        if self._prepare(connection) < len(self._migrations):
            self._migrate(connection)
        return connection

    def _prepare(self, connection: apsw.Connection) -> int:
        """Gives the file's version."""
        connection.set_busy_timeout(_BUSY_SECONDS * 1000)
        version = connection.pragma("user_version")
        if version > len(self._migrations):
            connection.close()
            raise StorageError(
                f"{self.path} was written by a newer postroom and is left as it is.",
                hint="Upgrade postroom.",
            )
        connection.pragma("synchronous", self._synchronous)
        connection.pragma("cache_size", -_CACHE_KIB)
        for name, function in self._functions.items():
            connection.create_scalar_function(name, function, deterministic=True)
        return int(version)

    def _create_file(self) -> None:
        # Never open a file that exists: closing it would drop SQLite's POSIX locks on it.
        try:
            make_private_folder(self.path.parent)
            if not self.path.exists():
                os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
        except OSError as fault:
            raise StorageError(f"{self.path} cannot be made: {fault.strerror}.") from fault

    def _migrate(self, connection: apsw.Connection) -> None:
        connection.pragma("page_size", _PAGE_BYTES)  # only a new file heeds it
        # Changing the journal mode does not wait for other processes by itself.
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                connection.pragma("journal_mode", "WAL")
                break
            except apsw.BusyError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        connection.execute("BEGIN IMMEDIATE")
        for migration in self._migrations[connection.pragma("user_version") :]:
            connection.execute(migration).fetchall()
        connection.pragma("user_version", len(self._migrations))
        connection.execute("COMMIT")
