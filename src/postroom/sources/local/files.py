"""Reading mail files, however they were saved and whatever they are called."""

import codecs
import errno
import io
import os
import re
import stat
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

from postroom.formats.mime.limits import MAX_MESSAGE_BYTES
from postroom.model.message import Extent
from postroom.model.reader import Fetched

MAX_HEADER_BYTES = 256 * 2**10
START_BYTES = 64 * 2**10  # that tell what a file holds
GZIP_MAGIC = b"\x1f\x8b\x08"

_READ_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
_HEADER_END = re.compile(rb"\n\r?\n")
_CLEAN_START = re.compile(rb"[!-~]{2}[^\r\n]{0,900}\r?\n")
_ENVELOPE = re.compile(rb"(?:>?From (?![ \t]*:)[^\n]*\n)+")
_LEADING_BLANK_LINES = re.compile(rb"(?:[ \t]*\r?\n)+(?=From |[!-9;-~]+:)")
# FAT keeps times to two seconds, so a second change within them can leave no trace.
_COARSEST_CLOCK_SECONDS = 2.0


class Stamp(NamedTuple):
    """A text that changes whenever some files do. It is unreliable if one has only just changed."""

    text: str
    is_reliable: bool


def stamp_of(paths: Iterable[str | Path]) -> Stamp:
    parts, is_reliable = [], True
    for path in paths:
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            parts.append("-")
            continue
        parts.append(f"{status.st_ino}.{status.st_size}.{status.st_mtime_ns}.{status.st_ctime_ns}")
        is_reliable &= abs(time.time() - status.st_mtime) > _COARSEST_CLOCK_SECONDS
    return Stamp(" ".join(parts), is_reliable)


def storable(name: str) -> str:
    """Escape the lone surrogates that stand for bytes outside UTF-8 in a file's name."""
    return name if name.isascii() else os.fsencode(name).decode("utf-8", "backslashreplace")


def readable(name: str) -> str:
    """Decode a file's name for people. One that is not UTF-8 is most likely Windows-1252."""
    raw = os.fsencode(name)
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw.decode("cp1252", "replace")


def open_regular(path: str | Path) -> BinaryIO:
    """Open a file for reading, but never wait on a pipe or read a device."""
    file = open(path, "rb", buffering=0, opener=_open_without_waiting)  # noqa: SIM115
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise OSError(errno.EINVAL, "Not a regular file", os.fspath(path))
    return file


def open_buffered(path: str | Path) -> io.BufferedReader:
    return io.BufferedReader(cast(io.RawIOBase, open_regular(path)))


def _open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))


def wide_encoding(start: bytes) -> str | None:
    """The UTF-16 or UTF-32 codec that a text file needs, if any."""
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if start[1:8:2] == bytes(4) and all(start[0:8:2]):
        return "utf-16-le"
    if start[0:8:2] == bytes(4) and all(start[1:8:2]):
        return "utf-16-be"
    return None


def has_bare_returns(start: bytes) -> bool:
    """Whether lines end as on the classic Mac OS."""
    return b"\n" not in start[:2000] and b"\r" in start[:1000]


def as_clean_text(raw: bytes) -> bytes:
    """Undo what an editor did: UTF-16, a byte order mark, bare CRs, blank first lines."""
    if _CLEAN_START.match(raw):
        return raw
    if encoding := wide_encoding(raw):
        raw = raw.decode(encoding, "replace").encode()
    raw = raw.removeprefix(codecs.BOM_UTF8)
    if has_bare_returns(raw):
        raw = raw.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    blank = _LEADING_BLANK_LINES.match(raw)
    return raw[blank.end() :] if blank else raw


def without_envelope(raw: bytes) -> bytes:
    """Drop the "From " line that mail delivery puts before the headers."""
    envelope = _ENVELOPE.match(raw)
    return as_clean_text(raw[envelope.end() :]) if envelope else raw


def header_end(raw: bytes) -> int | None:
    """Return where the body starts, or None if the headers do not end."""
    found = _HEADER_END.search(raw)
    return found.end() if found else None


def fetch_file(path: str | Path, locator: str, extent: Extent) -> Fetched | None:
    """The message in a file, cut at MAX_MESSAGE_BYTES, or None if the file has gone."""
    try:
        raw, status = _read_file(path, most_bytes(extent))
        return as_fetched(locator, raw, extent, status.st_size, status.st_mtime)
    except FileNotFoundError:
        return None
    except (OSError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        problem = f"Cannot read {storable(os.fspath(path))}: {cause}."
        return Fetched(locator, b"", Extent.WHOLE, 0, error=problem)


def fetch_files(paths: Mapping[str, str]) -> Iterator[Fetched]:
    """Yield the messages in those of these files, by locator, that can be read."""
    for locator, path in paths.items():
        if (fetched := fetch_file(path, locator, Extent.WHOLE)) and not fetched.error:
            yield fetched


def as_fetched(
    locator: str, raw: bytes, extent: Extent, file_size: int, modified: float | None
) -> Fetched:
    """The message in a file, from as much of it as `most_bytes` allows. Raises zlib.error."""
    limit, size = most_bytes(extent), file_size
    if raw.startswith(GZIP_MAGIC):  # Dovecot's mail_compress plugin
        raw = zlib.decompressobj(wbits=31).decompress(raw, limit)
        size = max(size, len(raw))
    is_cut = len(raw) == limit and file_size != limit
    raw = without_envelope(as_clean_text(raw))
    if extent is Extent.HEADERS:
        return Fetched(locator, raw[: header_end(raw)], extent, size, modified)
    return Fetched(locator, marked_cut(raw) if is_cut else raw, Extent.WHOLE, size, modified)


def most_bytes(extent: Extent) -> int:
    return MAX_HEADER_BYTES if extent is Extent.HEADERS else MAX_MESSAGE_BYTES


def _read_file(path: str | Path, limit: int) -> tuple[bytes, os.stat_result]:
    """Like `open_regular` and `read_up_to`, in half the system calls."""
    descriptor = os.open(path, _READ_FLAGS)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "Not a regular file", os.fspath(path))
        count = min(status.st_size, limit)
        raw = os.read(descriptor, count)
        while len(raw) < count and (more := os.read(descriptor, count - len(raw))):
            raw += more
        return raw, status
    finally:
        os.close(descriptor)


def marked_cut(raw: bytes) -> bytes:
    """Pad a message that was cut to just over the limit, so that the parser warns of it."""
    return raw.ljust(MAX_MESSAGE_BYTES + 1, b"\n")


def read_up_to(file: BinaryIO, count: int) -> bytes:
    """Read `count` bytes or to the end. On a network disk, a single read may come back short."""
    data = file.read(count)
    while len(data) < count and (more := file.read(count - len(data))):
        data += more
    return data
