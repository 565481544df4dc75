"""One account's cache on disk."""

import contextlib
import os
import re
from collections.abc import Callable
from functools import lru_cache
from hashlib import blake2b
from pathlib import Path
from typing import Any

from postroom.catalog import former_ids
from postroom.catalog.compression import CorruptText
from postroom.catalog.downloads import Downloads
from postroom.catalog.schema import SCHEMA, VERSION
from postroom.formats.mime.subjects import base_subject
from postroom.model.errors import StorageError
from postroom.model.folders import comparable
from postroom.query.words import folded
from postroom.system.cache_database import CacheDatabase
from postroom.system.database import Transaction
from postroom.system.locks import FileLock

_CATALOG_FILE = re.compile(r"catalog-(\d+)(-headers|-bodies)?\.sqlite(-wal|-shm|\.\w+)?")
# A random start makes a sync that began on a file since replaced start over.
_FIRST_GENERATION = "INSERT INTO status VALUES('generation', abs(random() >> 2));"
_TOKEN = "INSERT INTO status VALUES('token', hex(randomblob(8)));"


class Catalog:
    def __init__(
        self,
        cache_dir: Path,
        account_key: str,
        *,
        headers_only: bool = False,
        with_attachments: bool = True,
    ) -> None:
        self.account_key = account_key
        self.headers_only = headers_only
        self.tag = blake2b(account_key.encode(errors="replace"), digest_size=8).hexdigest()
        self.cache_dir = cache_dir
        self.folder = cache_dir / "accounts" / self.tag
        self.with_attachments = with_attachments and not headers_only
        self._variant = "-headers" if headers_only else "" if with_attachments else "-bodies"
        name = f"catalog-{VERSION}{self._variant}.sqlite"
        self.database = _database(self.folder / name)
        self.reading = self.database.reading
        self.writing = self.database.writing
        self.downloads = Downloads(self.folder / "downloads.sqlite")

    def lock(self, purpose: str) -> FileLock:
        return FileLock(self.folder / f"{purpose}.lock")

    def remove_outdated_files(self) -> None:
        """Delete catalogs of other versions or settings, and downloads if only headers are kept."""
        for path in sorted(self.folder.iterdir()):  # a catalog before its log
            if match := _CATALOG_FILE.fullmatch(path.name):
                outdated = int(match[1]) < VERSION or (match[2] or "") != self._variant
                if outdated and not match[3]:
                    self._take_over(path)
            else:
                outdated = self.headers_only and path.name.startswith("downloads.sqlite")
            if outdated:
                with contextlib.suppress(OSError):
                    path.unlink()

    def _take_over(self, outdated: Path) -> None:
        if twins := former_ids.twins_in(outdated):
            with self.writing() as db:
                former_ids.keep(db, twins)
        if not self.headers_only:
            self.downloads.keep_former_copies(former_ids.copies_in(outdated))

    def token(self) -> str:
        """Return what tells this file from a rebuilt one with its inode. Empty if unreadable."""
        with contextlib.suppress(StorageError), self.reading() as db:
            return str(get_status(db, "token"))
        return ""

    def ensure_token(self) -> str:
        """As `token`, but it makes one where there is none, and raises if unreadable."""
        with self.reading() as db:
            token = get_status(db, "token")
        if token is None:
            with self.writing() as db:
                db.run("INSERT OR IGNORE INTO status VALUES('token', ?)", (os.urandom(8).hex(),))
                token = get_status(db, "token")
        return str(token)

    def sample_of_copies(self, most: int) -> list[tuple[str, str, bool]]:
        """Return the oldest mail, which is least likely to move: folder, locator, is labelled."""
        with self.reading() as db:
            return db.rows(
                "SELECT DISTINCT name, locator, folder != home"
                " FROM placements JOIN folders ON folders.id = home ORDER BY message LIMIT ?",
                (most,),
            )

    def replace_if_holding(self, corrupt: CorruptText) -> None:
        """Replace the catalog and raise `CacheReplaced`, if the corrupt text is stored in it."""
        file = self.database.file_id()
        sql = "SELECT 1 FROM summaries WHERE text IS ?1 UNION SELECT 1 FROM files WHERE text IS ?1"
        with self.reading() as db:
            is_here = db.value(sql, (corrupt.packed,))
        if is_here:
            raise self.database.replace_damaged(file, str(corrupt))

    def close(self) -> None:
        self.database.close()
        self.downloads.close()


def _database(path: Path) -> CacheDatabase:
    return CacheDatabase(path, [SCHEMA + _FIRST_GENERATION + _TOKEN], functions=_FUNCTIONS)


def stored_catalogs(cache_dir: Path) -> list[CacheDatabase]:
    """All catalogs of this version, also of accounts that are hidden or out of reach."""
    found = ((p, _CATALOG_FILE.fullmatch(p.name)) for p in cache_dir.glob("accounts/*/*.sqlite"))
    return [_database(path) for path, match in found if match and int(match[1]) == VERSION]


def get_status(db: Transaction, key: str) -> Any:
    return db.value("SELECT value FROM status WHERE key = ?", (key,))


def set_status(db: Transaction, key: str, value: str | float | None) -> None:
    db.run("INSERT OR REPLACE INTO status VALUES(?, ?)", (key, value))


class SyncSuperseded(Exception):
    """What a sync has read may be older than a change that is already in the catalog."""


def generation(db: Transaction) -> int:
    """Return a number that rises with each change that postroom itself makes."""
    return int(get_status(db, "generation") or 0)


def require_generation(db: Transaction, expected: int) -> None:
    if generation(db) != expected:
        raise SyncSuperseded


def _has_tag(tags: str, tag: str) -> bool:
    return comparable(tag) in comparable(tags).split("\n")


@lru_cache(maxsize=1024)
def _subject_order(subject: str) -> str:
    return folded(base_subject(subject))


_FUNCTIONS: dict[str, Callable[..., Any]] = {"has_tag": _has_tag, "subject_order": _subject_order}
