"""One calendar or address book: a file, or the files in a folder."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from postroom.model.errors import (
    LimitExceeded,
    NotFound,
    PermissionDenied,
    Stale,
    Unsupported,
    describe,
)
from postroom.model.stores import Record, RecordListing
from postroom.sources.vdir.formats import FileFormat, FileItem, keys_of
from postroom.sources.vdir.packed import packed
from postroom.sources.vdir.parsed_files import ParsedFile, ParsedFiles
from postroom.system.files import make_private_folder, put_in_place, sync_directories
from postroom.system.locks import FileLock

_COARSEST_CLOCK_SECONDS = 2
_FILES_AT_ONCE = 1000
_VERSIONS_KEPT = 200
_LOCK_SECONDS = 30
_JOURNAL = b"BEGIN:VJOURNAL"  # not a record, but a file that holds one must not be deleted
_SAFE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_@.+-]{0,99}")


class _Place(NamedTuple):
    name: str  # of a file in the folder. Empty if the collection is itself a file
    number: int
    item: FileItem


def files_in(folder: Path, format_: FileFormat) -> list[str]:
    named = (name for name in os.listdir(folder) if name.lower().endswith(format_.suffixes))
    return sorted(name for name in named if not name.startswith("."))


class FileCollection:
    def __init__(self, path: Path, format_: FileFormat, cache_dir: Path) -> None:
        self._path, self._format = path, format_
        digest = hashlib.sha256(bytes(path.resolve())).hexdigest()[:16]
        self._own_dir = cache_dir / "agenda-files" / digest
        self._previous = _PreviousVersions(self._own_dir)
        self._parsed = ParsedFiles(cache_dir, digest + format_.suffixes[0])
        self._stamped = ("", "")  # a single file's signature and digest
        # Kept only by changes, each of which looks several times.
        self._known: Mapping[str, ParsedFile] = {}

    def stamp(self) -> str:
        try:
            if self._path.is_dir():
                digest = hashlib.sha256()
                for name in self._names():
                    line = f"{name}\0{self._signature(name)}\0"
                    digest.update(line.encode(errors="surrogatepass"))
                return digest.hexdigest()
            # By content, since programs that fetch a calendar write it anew each time.
            stamped = self._stamped
            if (signature := self._signature("")) != stamped[0]:
                with self._path.open("rb") as file:
                    stamped = signature, hashlib.file_digest(file, "sha256").hexdigest()
                self._stamped = stamped
            return stamped[1]
        except OSError:
            return ""

    def listing(self) -> RecordListing:
        return self.stamped_listing()[1]

    def stamped_listing(self) -> tuple[str | None, RecordListing]:
        if not self._path.exists():
            raise NotFound(f"{self._path} does not exist.")
        gaps: list[str] = []
        digest = ""

        def all_items() -> Iterator[FileItem]:
            nonlocal digest
            for name, file in self._files(gaps):
                digest, (items, own_gaps, is_foreign) = file.digest, file.document
                gaps.extend(f"in {_shown(name)}, {gap}" if name else gap for gap in own_gaps)
                if is_foreign:
                    gaps.append(f"{_shown(name or self._path.name)} is not {self._format.name}")
                yield from items

        items = packed(FileItem, all_items())
        self._known = {}  # an index has them from now on
        records = packed(Record, map(Record, keys_of(items), (item.text for item in items)))
        return None if self._path.is_dir() else digest, RecordListing(records, gaps)

    def get(self, key: str) -> Record | None:
        place = _find(self._read(), key)
        return Record(key, place.item.text) if place else None

    def put(self, key: str, text: str | None, expected: Record | None) -> None:
        lock = FileLock(self._own_dir / "lock")
        if not lock.acquire_within(_LOCK_SECONDS):
            raise LimitExceeded(f"Another change to {self._path.name} is taking too long.")
        try:
            self._put(key, text, expected.text if expected else None)
        finally:
            lock.release()

    def _put(self, key: str, text: str | None, expected: str | None) -> None:
        files = self._read()
        place = _find(files, key)
        if (place.item.text if place else None) != expected:
            raise _changed_meanwhile(self._path / (place.name if place else ""))
        previous = self._previous.get(key, text)
        name = place.name if place else self._new_name(previous.file if previous else "", key)
        path = self._path / name
        old = path.read_bytes() if name in files else None
        if old is not None and _digest(old) != files[name].digest:
            raise _changed_meanwhile(path)
        if previous and previous.file == path.name and previous.starts_from(old):
            new = previous.restored(old)
        else:
            new = self._edited(files, name, old or b"", place, key, text)
        _swap_file(path, old, new)
        self._previous.note(key, expected, path.name, old, new)

    def _edited(
        self,
        files: Mapping[str, ParsedFile],
        name: str,
        old: bytes,
        place: _Place | None,
        key: str,
        text: str | None,
    ) -> bytes | None:
        document = files[name].document if name in files else self._format.read(b"")
        if document.is_foreign:
            shown = name or self._path.name
            raise Unsupported(f"{shown} is not {self._format.name}, so it is left as it is.")
        number = place.number if place else None
        new = self._format.with_item(old, number, text)
        if text is None:
            is_emptied = len(document.items) == 1 and not (document.gaps or _JOURNAL in new)
            return None if is_emptied and name else new
        self._known = after = {**files, name: ParsedFile("", _digest(new), self._format.read(new))}
        if _find(after, key):
            return new
        return self._format.with_item(old, number, self._format.marked(text, key))

    def _new_name(self, former_name: str, key: str) -> str:
        if not self._path.is_dir():
            if self._path.exists() or (self._path.suffix and self._path.parent.is_dir()):
                return ""
            raise NotFound(f"{self._path} does not exist.")
        if former_name:
            return former_name
        suffix = self._format.suffixes[0]
        if _SAFE_NAME.fullmatch(key) and not (self._path / f"{key}{suffix}").exists():
            return f"{key}{suffix}"
        return f"{hashlib.sha256(ascii(key).encode()).hexdigest()[:32]}{suffix}"

    def _names(self) -> list[str]:
        return files_in(self._path, self._format) if self._path.is_dir() else [""]

    def _read(self) -> dict[str, ParsedFile]:
        self._known = files = dict(self._files([]))
        return files

    def _files(self, gaps: list[str]) -> Iterator[tuple[str, ParsedFile]]:
        """Yield the files by name. One of a folder that cannot be read gets a clause in `gaps`."""
        names = self._names()
        for start in range(0, len(names), _FILES_AT_ONCE):
            batch, files = names[start : start + _FILES_AT_ONCE], {}
            known = self._known or self._parsed.load(batch)
            for name in batch:
                try:
                    files[name] = self._file(name, known.get(name))
                except OSError as fault:
                    if name:
                        gaps.append(f"{_shown(name)} cannot be read ({describe(fault)})")
                    elif not isinstance(fault, FileNotFoundError):
                        raise
            if "" not in files:
                self._parsed.save(known, files)
            yield from files.items()
        self._parsed.keep_only(names)

    def _file(self, name: str, known: ParsedFile | None) -> ParsedFile:
        signature = self._signature(name)
        if known and known.signature == signature:
            return known
        digest = _digest(data := (self._path / name).read_bytes())
        document = known.document if known and known.digest == digest else self._format.read(data)
        return ParsedFile(signature, digest, document)

    def _signature(self, name: str) -> str:
        # Without pathlib, which takes longer than the system call.
        return _signature(f"{self._path}{os.sep}{name}" if name else str(self._path))


def _places(files: Mapping[str, ParsedFile]) -> Iterator[_Place]:
    for name in sorted(files):
        for number, item in enumerate(files[name].document.items):
            yield _Place(name, number, item)


def _find(files: Mapping[str, ParsedFile], key: str) -> _Place | None:
    """Find a record by its key, or by the key that it had while another record shared its UID."""
    keys = keys_of(place.item for place in _places(files))
    places = zip(keys, _places(files), strict=True)
    if key in keys:
        return next(place for own, place in places if own == key)
    return next((p for own, p in places if own == p.item.uid and p.item.digest == key), None)


def _shown(name: str) -> str:
    return name.encode(errors="replace").decode()


def _signature(path: str) -> str:
    """Return a text that changes with the file, even twice within one tick of the disk's clock."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise OSError("it is not a regular file")
    is_recent = abs(time.time() - status.st_mtime) < _COARSEST_CLOCK_SECONDS
    digest = hashlib.sha256(Path(path).read_bytes()).hexdigest() if is_recent else ""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {digest}"


def _contents(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def _changed_meanwhile(path: Path) -> Stale:
    return Stale(
        f"{path.name} has changed since it was read. Nothing was overwritten.",
        hint="Look at it again, then repeat the call.",
    )


def _swap_file(path: Path, old: bytes | None, new: bytes | None) -> None:
    """Replace `old` with `new`, where None means no file. Raises: Stale, if `old` has changed."""
    target = path.resolve()
    if old is not None and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise PermissionDenied(f"The file {path.name} is write-protected.")
    if new is None:
        if _contents(target) != old:
            raise _changed_meanwhile(path)
        path.unlink()
    else:
        _replace(target, old, new)
    with contextlib.suppress(OSError):  # the change is made, so it must not be reported as failed
        sync_directories([target.parent])


def _replace(target: Path, old: bytes | None, new: bytes) -> None:
    # Readers of a vdir pass over names that end in .tmp.
    descriptor, name = tempfile.mkstemp(".tmp", ".postroom-", target.parent)
    draft = Path(name)
    try:
        _write(descriptor, new)
        can_be_renamed = old is None or _takes_the_place_of(draft, target)
        if _contents(target) != old:
            raise _changed_meanwhile(target)
        if can_be_renamed:
            put_in_place(draft, target)
            return
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    # If this is cut short, the draft stays behind with the whole text.
    _write(target, new)
    draft.unlink()


def _takes_the_place_of(draft: Path, target: Path) -> bool:
    """Give the draft the target's metadata. False if a rename would lose links or its owner."""
    status = target.stat()
    if sys.platform != "win32":
        try:
            os.chown(draft, status.st_uid, status.st_gid)
        except OSError:
            return False
    shutil.copystat(target, draft)
    os.utime(draft)
    return status.st_nlink == 1


def _write(where: int | Path, data: bytes) -> None:
    with open(where, "r+b") as file:
        file.write(data)
        file.truncate()
        file.flush()
        os.fsync(file.fileno())


class _PreviousVersion(NamedTuple):
    """A file before a change, stored as the bytes between an unchanged start and end."""

    file: str
    after: str  # a digest of the file as it was left
    same_start: int
    same_end: int
    between: str | None  # as Latin-1; None if there was no file

    def restored(self, now: bytes | None) -> bytes | None:
        if self.between is None:
            return None
        data = now or b""
        ending = data[len(data) - self.same_end :]
        return data[: self.same_start] + self.between.encode("latin-1") + ending

    def starts_from(self, now: bytes | None) -> bool:
        return self.after == _digest(now)


class _PreviousVersions:
    """A cache that lets undo restore every byte, as long as the file is as it was left.

    The journal holds a record's text, but not its place, its file's name or a zone that came with
    it. Without this cache, undo still restores the record.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def note(
        self, key: str, text: str | None, file: str, old: bytes | None, new: bytes | None
    ) -> None:
        """Remember how to get from `new` back to `old`, in which the record was `text`."""
        before, after = old or b"", new or b""
        start = _shared_length(before, after)
        end = _shared_length(before[start:][::-1], after[start:][::-1])
        between = None if old is None else before[start : len(before) - end].decode("latin-1")
        with contextlib.suppress(OSError):
            make_private_folder(self._folder)
            previous = _PreviousVersion(file, _digest(new), start, end, between)
            self._path(key, text).write_text(json.dumps(previous), encoding="ascii")
            notes = sorted(self._folder.glob("*.json"), key=lambda path: path.stat().st_mtime_ns)
            for path in notes[:-_VERSIONS_KEPT]:
                path.unlink()

    def get(self, key: str, text: str | None) -> _PreviousVersion | None:
        try:
            return _PreviousVersion(*json.loads(self._path(key, text).read_bytes()))
        except (OSError, ValueError, TypeError):
            return None

    def _path(self, key: str, text: str | None) -> Path:
        return self._folder / f"{_digest(json.dumps([key, text]).encode())}.json"


def _digest(data: bytes | None) -> str:
    return "" if data is None else hashlib.sha256(data).hexdigest()


def _shared_length(one: bytes, other: bytes) -> int:
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle - 1)
    return low
