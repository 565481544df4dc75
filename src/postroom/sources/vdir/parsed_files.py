"""What the files of a large vdir hold, so that a new process reads only those that changed."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from postroom.model.errors import StorageError
from postroom.sources.vdir.formats import FileItem, RecordFile
from postroom.system.cache_database import CacheDatabase

_FILE = "vdirs/files-1-{}.sqlite"  # a new version of the parsers starts empty
_SCHEMA = "CREATE TABLE files (name BLOB PRIMARY KEY, parsed TEXT NOT NULL);"
_FEWEST_FILES = 200
_CACHE_KIB = 500  # each row is read once, which a cache does not speed up


class ParsedFile(NamedTuple):
    signature: str
    digest: str
    document: RecordFile


class ParsedFiles:
    """Only saves time, so a cache that fails is passed over."""

    def __init__(self, cache_dir: Path, name: str) -> None:
        path = cache_dir / _FILE.format(name)
        self._database = CacheDatabase(path, [_SCHEMA], cache_kib=_CACHE_KIB)

    def load(self, names: Sequence[str]) -> dict[str, ParsedFile]:
        if self._database.path.exists():
            sql = f"SELECT parsed FROM files WHERE name IN ({', '.join('?' * len(names))})"
            with (
                contextlib.suppress(StorageError),
                contextlib.closing(self._database),
                self._database.reading() as db,
            ):
                return dict(map(_parsed, db.stream(sql, [*map(_key, names)])))
        return {}

    def save(self, before: Mapping[str, ParsedFile], files: Mapping[str, ParsedFile]) -> None:
        if len(files) < _FEWEST_FILES and not self._database.path.exists():
            return
        changed = [
            (_key(name), json.dumps([name, signature, digest, [*items], *rest]))
            for name, (signature, digest, (items, *rest)) in files.items()
            if name not in before or before[name].signature != signature
        ]
        if changed:
            with (
                contextlib.suppress(StorageError),
                contextlib.closing(self._database),
                self._database.writing_unless_busy() as db,
            ):
                db.run_many("INSERT OR REPLACE INTO files VALUES (?, ?)", changed)

    def keep_only(self, names: Sequence[str]) -> None:
        if self._database.path.exists():
            kept = set(map(_key, names))
            with (
                contextlib.suppress(StorageError),
                contextlib.closing(self._database),
                self._database.writing_unless_busy() as db,
            ):
                gone = [row for row in db.stream("SELECT name FROM files") if row[0] not in kept]
                db.run_many("DELETE FROM files WHERE name = ?", gone)


def _key(name: str) -> bytes:
    return name.encode(errors="surrogatepass")


def _parsed(row: tuple[str]) -> tuple[str, ParsedFile]:
    name, signature, digest, items, gaps, is_foreign = json.loads(row[0])
    document = RecordFile([*map(FileItem._make, items)], gaps, is_foreign)
    return name, ParsedFile(signature, digest, document)
