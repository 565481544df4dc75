"""A database that cannot be rebuilt, and so is never touched once it seems damaged."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import apsw

from postroom.model.errors import Damaged, StorageError
from postroom.system.database import Database
from postroom.system.files import file_size
from postroom.system.transaction import Transaction

_CHECKING_SECONDS = 2.0
_SMALLEST_PAGE = 512
_RESTORE_HINT = (
    "The owner can stop postroom and restore it from a backup. Moving it away also works, but"
    " loses undo, the outbox, and the contacts, rules and searches that postroom keeps."
)


class StateDatabase(Database):
    """A process checks the file before its first write. Until then it does not even let
    SQLite fold the log into the file, as closing otherwise would."""

    _is_checked = False

    @contextlib.contextmanager
    def writing(self) -> Iterator[Transaction]:
        self._check_once()
        with super().writing() as db:
            if db.value("PRAGMA user_version") > len(self._migrations):  # since it was opened
                raise self._newer()
            yield db

    def compact(self) -> None:
        self._check_once()
        super().compact()

    def _check_once(self) -> None:
        if not self._is_checked:
            with self.reading() as db:
                self._check(db, _CHECKING_SECONDS)
            self._is_checked = True

    def _migrate(self, connection: apsw.Connection) -> None:
        self._check(self._statements(connection), _CHECKING_SECONDS)
        super()._migrate(connection)
        self._is_checked = True

    def _open(self) -> apsw.Connection:
        # SQLite would take these for new files, and delete the log.
        has_log = self._log_size() > 0
        size = file_size(self.path)
        if size < _SMALLEST_PAGE and (size or has_log):
            raise self._damaged("it is cut short")
        connection = super()._open()
        connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        return connection

    def _create_file(self) -> None:
        if self._log_size() and not self.path.exists():
            # The file was moved away, and its log belongs with it.
            with contextlib.suppress(OSError):
                Path(f"{self.path}-wal").replace(f"{self.path}-wal.orphaned")
        super()._create_file()

    def _close(self, connection: apsw.Connection) -> None:
        if self._is_checked or not self._log_size():
            connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0)
        connection.close()

    def _log_size(self) -> int:
        return file_size(Path(f"{self.path}-wal"))

    def _damaged(self, cause: str) -> StorageError:
        self._is_checked = False
        return Damaged(
            f"{self.path} is damaged ({cause}) and is left as it is.", hint=_RESTORE_HINT
        )

    def _newer(self) -> StorageError:
        self._is_checked = False
        return super()._newer()
