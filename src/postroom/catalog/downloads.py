"""Mail as it was fetched from a server.

It lies apart from the catalog and outlives a change of its schema, because providers
ration downloads. A damaged file counts as empty: what it held is fetched again when needed.
"""

import contextlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from postroom.catalog.compression import CorruptText, Packer, unpack
from postroom.model.errors import CacheReplaced
from postroom.model.message import Extent
from postroom.model.reader import Fetched
from postroom.system.cache_database import CacheDatabase
from postroom.system.database import Transaction

_MIGRATIONS = [
    """
    CREATE TABLE downloads(
        identity INTEGER NOT NULL,
        digest INTEGER NOT NULL,
        size INTEGER NOT NULL,
        extent INTEGER NOT NULL,
        raw BLOB NOT NULL,
        UNIQUE(identity, digest)
    );
    """,
    """
    -- What was read from the attachments that a download leaves out.
    CREATE TABLE file_texts(
        identity INTEGER NOT NULL,
        digest INTEGER NOT NULL,
        texts BLOB NOT NULL,  -- compressed JSON
        UNIQUE(identity, digest)
    );
    """,
    """
    -- The readers that made this text let hidden text through, and passed over some kinds of file.
    DELETE FROM file_texts;
    -- What OCR has read, page by page. Mail on disk has it too, since it takes so long to make.
    CREATE TABLE ocr_texts(
        identity INTEGER NOT NULL,
        digest INTEGER NOT NULL,
        texts BLOB NOT NULL,  -- compressed JSON
        UNIQUE(identity, digest)
    );
    """,
    """
    -- While a new catalog is built: where the old one had seen mail that has several copies.
    CREATE TABLE former_copies(
        identity INTEGER NOT NULL,
        folder TEXT NOT NULL,
        locator TEXT NOT NULL,
        PRIMARY KEY(identity, folder, locator)
    ) WITHOUT ROWID;
    """,
]
_TABLES = ("downloads", "file_texts", "ocr_texts")
_CACHE_KIB = 3000  # only the index is worth caching

Key = tuple[int, int]  # a message's identity and digest
TextTable = Literal["file_texts", "ocr_texts"]


class Download(NamedTuple):
    raw: bytes
    extent: Extent


class Downloads:
    def __init__(self, path: Path) -> None:
        self._database = CacheDatabase(path, _MIGRATIONS, cache_kib=_CACHE_KIB)

    def is_empty(self) -> bool:
        return not self._rows("SELECT 1 FROM downloads UNION ALL SELECT 1 FROM ocr_texts LIMIT 1")

    def count(self) -> int:
        return sum(count for count, _ in self._rows("SELECT count(*), 0 FROM downloads"))

    def keep(self, copies: Iterable[tuple[Key, Fetched]]) -> None:
        packer = Packer(checked=True)
        rows = [(*key, copy.size, int(copy.extent), packer.pack(copy.raw)) for key, copy in copies]
        if rows:
            with contextlib.suppress(CacheReplaced), self._database.writing() as db:
                sql = "SELECT identity FROM json_each(?) CROSS JOIN downloads ON identity = value"
                kept = set(db.column(sql, (json.dumps([row[0] for row in rows]),)))
                for identity, digest, _, _, raw in rows:
                    if identity in kept:
                        _rekey(db, (identity, digest), raw)
                db.run_many("INSERT OR IGNORE INTO downloads VALUES(?, ?, ?, ?, ?)", rows)

    def get(self, key: Key) -> Download | None:
        return self._only("identity = ? AND digest = ?", key)

    def find(self, identity: int, size: int) -> Download | None:
        """The one download that fits a copy of which only headers and size are known."""
        return self._only("identity = ? AND size = ?", (identity, size))

    def keep_former_copies(self, copies: Iterable[tuple[int, str, str]]) -> None:
        """Note identities, each with a folder and a locator, without holding them all in memory."""
        if self._database.path.exists():
            with contextlib.suppress(CacheReplaced), self._database.writing() as db:
                for copy in copies:
                    db.run("INSERT OR IGNORE INTO former_copies VALUES(?, ?, ?)", copy)

    def is_former_copy(self, identity: int, folder: str, locator: str) -> bool:
        sql = "SELECT 1, 0 FROM former_copies WHERE (identity, folder, locator) = (?, ?, ?)"
        return bool(self._rows(sql, (identity, folder, locator)))

    def count_former_copies(self) -> int:
        return sum(count for count, _ in self._rows("SELECT count(*), 0 FROM former_copies"))

    def forget_former_copies(self) -> None:
        if self.count_former_copies():
            with contextlib.suppress(CacheReplaced), self._database.writing() as db:
                db.run("DELETE FROM former_copies")

    def keep_texts(self, table: TextTable, key: Key, texts: object) -> None:
        packed = Packer(checked=True).pack(json.dumps(texts).encode())
        with contextlib.suppress(CacheReplaced), self._database.writing() as db:
            db.run(f"INSERT OR REPLACE INTO {table} VALUES(?, ?, ?)", (*key, packed))

    def texts(self, table: TextTable, key: Key) -> Any:
        """Return what `keep_texts` stored, as JSON gives it back, or None."""
        rows = self._rows(f"SELECT texts FROM {table} WHERE identity = ? AND digest = ?", key)
        texts = self._unpacked(rows[0][0]) if rows else None
        return json.loads(texts) if texts else None

    def keys(self, shares: int = 1, share: int = 0) -> set[Key]:
        """The keys whose identity leaves the remainder `share` when it is divided by `shares`."""
        sql = "SELECT identity, digest FROM {} WHERE identity % ? = ?"
        return {key for table in _TABLES for key in self._rows(sql.format(table), (shares, share))}

    def forget(self, keys: Sequence[Key]) -> None:
        if keys and self._database.path.exists():
            with contextlib.suppress(CacheReplaced), self._database.writing() as db:
                for table in _TABLES:
                    db.run_many(f"DELETE FROM {table} WHERE identity = ? AND digest = ?", keys)

    def close(self) -> None:
        self._database.close()

    def _only(self, condition: str, bindings: Sequence[int]) -> Download | None:
        rows = self._rows(f"SELECT raw, extent FROM downloads WHERE {condition}", bindings)
        raw = self._unpacked(rows[0][0]) if len(rows) == 1 else None
        return None if raw is None else Download(raw, Extent(rows[0][1]))

    def _unpacked(self, packed: bytes) -> bytes | None:
        try:
            return unpack(packed)
        except CorruptText as fault:
            self._database.replace_damaged(self._database.file_id(), str(fault))
            return None

    def _rows(self, sql: str, bindings: Sequence[int | str] = ()) -> list[tuple[Any, Any]]:
        if not self._database.path.exists():
            return []
        with contextlib.suppress(CacheReplaced), self._database.reading() as db:
            return db.rows(sql, bindings)
        return []


def _rekey(db: Transaction, key: Key, packed: bytes) -> None:
    """Move what an earlier release kept of the same bytes from its digest to the new one."""
    others = db.rows("SELECT digest, raw FROM downloads WHERE identity = ? AND digest != ?", key)
    for digest, kept in others:
        with contextlib.suppress(CorruptText):
            if unpack(kept) == unpack(packed):  # if not, they are a twin's
                change = "SET digest = ?2 WHERE identity = ?1 AND digest = ?3"
                for table in _TABLES:
                    db.run(f"UPDATE OR IGNORE {table} {change}", (*key, digest))
