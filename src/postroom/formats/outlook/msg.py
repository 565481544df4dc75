"""Outlook's .msg files (MS-OXMSG), each of which holds one item."""

import contextlib
import struct
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count, islice, takewhile
from typing import Any, BinaryIO

import olefile

from postroom.formats.documents.compound_files import CompoundFile
from postroom.formats.documents.document import MOST_LISTED, UNPACKED_BYTES, ReadOptions, damaged
from postroom.formats.outlook.conversion import Converted, to_mime
from postroom.formats.outlook.properties import (
    ATTACHMENT_DATA,
    BINARY,
    INTEGERS,
    MULTIPLE,
    NARROW,
    OBJECT,
    TIME,
    WIDE,
    Attachment,
    Message,
    Names,
    Properties,
    Value,
    read_names,
)
from postroom.model.errors import LimitExceeded

_PROPERTIES, _STREAM = "__properties_version1.0", "__substg1.0_"
_FILE_STREAMS = ("contents", "package")  # of an OLE object


def is_msg(data: bytes | BinaryIO) -> bool:
    """Whether a compound file is a message itself, and not a document with one embedded."""
    with contextlib.suppress(Exception):  # the library raises many kinds
        return any(entry.name.startswith(_STREAM) for entry in CompoundFile(data).root.kids)
    return False


def msg_to_mime(data: bytes, options: ReadOptions = ReadOptions()) -> Converted:
    """Convert a .msg as `to_mime` does. Raises as `opened_msg`."""
    with opened_msg(data) as message:
        return to_mime(message, options)


@contextlib.contextmanager
def opened_msg(data: bytes | BinaryIO) -> Iterator[Message]:
    """Give the item in a .msg, which is read as it is asked.

    Raises:
        Unsupported: the file is corrupt.
        LimitExceeded: it holds too much, or messages nested too deep.
    """
    try:
        file = _File(data)
        yield _Message(file, file.ole.root, 32)
    except (LimitExceeded, MemoryError):
        raise
    except Exception as fault:
        raise damaged() from fault


def file_in_object(data: bytes) -> bytes:
    """The file that an OLE object holds, if any. A .pst stores such objects as compound files."""
    with contextlib.suppress(Exception):
        file = _File(data)
        return file.embedded(file.ole.root)
    return b""


class _File:
    def __init__(self, data: bytes | BinaryIO) -> None:
        self.ole = CompoundFile(data)
        self._bytes_left = UNPACKED_BYTES  # streams can be made to share their sectors
        names = self.ole.root.kids_dict.get("__nameid_version1.0")
        streams = (names and self.stream(names, f"{_STREAM}000{n}0102") for n in (3, 4))
        self.names = dict(read_names(*(each or b"" for each in streams)))

    def embedded(self, storage: Any) -> bytes:
        return next(filter(None, (self.stream(storage, name) for name in _FILE_STREAMS)), b"")

    def stream(self, storage: Any, name: str) -> bytes:
        entry = storage.kids_dict.get(name)
        if not entry or entry.entry_type != olefile.STGTY_STREAM:
            return b""
        self._bytes_left -= entry.size
        if self._bytes_left < 0:
            raise LimitExceeded(f"it holds over {UNPACKED_BYTES >> 20} MB")
        content = self.ole.read_entry(entry)
        if len(content) < entry.size:
            raise damaged()
        return content


class _Storage(Properties):
    def __init__(
        self, file: _File, entry: Any, header_size: int, parent: Properties | None = None
    ) -> None:
        super().__init__(parent)
        self._file, self._entry = file, entry
        table = file.stream(entry, _PROPERTIES)[header_size:]
        self._fixed: dict[int, Value] = {
            key: (kind, value if kind in (0x03, TIME) else value[:2])
            for kind, key, value in struct.iter_unpack("<HH4x8s", table[: len(table) & ~15])
            if kind in (*INTEGERS, TIME)
        }

    def value(self, key: int) -> Value | None:
        for kind in (WIDE, NARROW, BINARY):
            if content := self._file.stream(self._entry, f"{_STREAM}{key:04x}{kind:04x}"):
                return kind, content
        return self._fixed.get(key)

    def values(self, key: int) -> Sequence[Value]:
        found: list[Value] = []
        for kind in (WIDE, NARROW):
            names = (f"{_STREAM}{key:04x}{kind | MULTIPLE:04x}-{n:08x}" for n in count())
            held = islice(takewhile(self._entry.kids_dict.__contains__, names), MOST_LISTED)
            found += [(kind, self._file.stream(self._entry, name)) for name in held]
        return found

    def _children(self, prefix: str) -> list[Any]:
        kids = self._entry.kids_dict
        names = sorted(name for name in kids if name.startswith(prefix))
        if len(names) > MOST_LISTED:
            raise LimitExceeded(f"it has over {MOST_LISTED} attachments or recipients")
        return [kids[name] for name in names]


class _Message(_Storage, Message):
    @property
    def names(self) -> Names:
        return self._file.names

    def recipients(self) -> Sequence[Properties]:
        entries = self._children("__recip_version1.0_")
        return [_Storage(self._file, entry, 8, self) for entry in entries]

    def attachments(self) -> Sequence[Callable[[], Attachment]]:
        entries = self._children("__attach_version1.0_")
        return [partial(_Attachment, self._file, entry, 8, self) for entry in entries]


class _Attachment(_Storage, Attachment):
    def message(self) -> Message | None:
        entry = self._object()
        return _Message(self._file, entry, 24, self) if entry else None

    def embedded_file(self) -> bytes:
        entry = self._object()
        return self._file.embedded(entry) if entry else b""

    def _object(self) -> Any:
        return self._entry.kids_dict.get(f"{_STREAM}{ATTACHMENT_DATA:04x}{OBJECT:04x}")
