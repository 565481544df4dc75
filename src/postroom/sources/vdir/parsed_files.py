"""What the files of a large vdir hold, so that a new process reads only those that changed."""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from postroom.model.errors import StorageError
from postroom.sources.vdir.formats import FileItem, RecordFile
from postroom.system.cache_database import CacheDatabase

_FILE = "vdirs/files-1-{}.sqlite"  # a new version of the parsers starts empty
_SCHEMA = "CREATE TABLE files (name BLOB PRIMARY KEY, parsed TEXT NOT NULL);"
_FEWEST_FILES = 200
_CACHE_KIB = 500  # it is read from start to end, which a cache does not speed up


class ParsedFile(NamedTuple):
    signature: str
    digest: str
    document: RecordFile


class ParsedFiles:
    """Only saves time, so a cache that fails is passed over."""

    def __init__(self, cache_dir: Path, name: str) -> None:
        path = cache_dir / _FILE.format(name)
        self._database = CacheDatabase(path, [_SCHEMA], cache_kib=_CACHE_KIB)

    def load(self) -> dict[str, ParsedFile]:
        if self._database.path.exists():
            with (
                contextlib.suppress(StorageError),
                contextlib.closing(self._database),
                self._database.reading() as db,
            ):
                return dict(map(_parsed, db.stream("SELECT parsed FROM files")))
        return {}

    def save(self, before: Mapping[str, ParsedFile], files: Mapping[str, ParsedFile]) -> None:
        if len(files) < _FEWEST_FILES and not self._database.path.exists():
            return
        changed = [
            (name, file)
            for name, file in files.items()
            if name not in before or before[name].signature != file.signature
        ]
        gone = [[_key(name)] for name in before.keys() - files.keys()]
        if changed or gone:
            with (
                contextlib.suppress(StorageError),
                contextlib.closing(self._database),
                self._database.writing_unless_busy() as db,
            ):
                db.run_many("DELETE FROM files WHERE name = ?", gone)
                for name, file in changed:
                    parsed = json.dumps([name, file.signature, file.digest, *file.document])
                    db.run("INSERT OR REPLACE INTO files VALUES (?, ?)", [_key(name), parsed])


def _key(name: str) -> bytes:
    return name.encode(errors="surrogatepass")


def _parsed(row: tuple[str]) -> tuple[str, ParsedFile]:
    name, signature, digest, items, gaps, is_foreign = json.loads(row[0])
    document = RecordFile([*map(FileItem._make, items)], gaps, is_foreign)
    return name, ParsedFile(signature, digest, document)
