"""The records of .ics and .vcf files, behind one interface.

A record without a UID of its own is known by its content, never by its place, so that a key cannot
come to mean another one. Its first change writes the key into it.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from postroom.formats.content_lines import escape, fold, unescape, unfold, write_line
from postroom.formats.ical.components import KEY_PROPERTY, CalendarFile
from postroom.formats.vcard.cards import CardFile
from postroom.model.stores import StoreKind
from postroom.sources.vdir.packed import packed


class FileItem(NamedTuple):
    uid: str
    mark: str  # a key that was written into it
    digest: str  # of its content, which tells it from others with the same UID, or with none
    text: str


class RecordFile(NamedTuple):
    items: Sequence[FileItem]
    gaps: Sequence[str]
    is_foreign: bool  # it holds something else, and is never written to


class FileFormat(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    read: Callable[[bytes], RecordFile]
    # Takes a file, and gives it with an item replaced, removed (no text) or appended (no number).
    with_item: Callable[[bytes, int | None, str | None], bytes]
    before_key: re.Pattern[str]  # what a key is written after; its group is the line end

    def marked(self, text: str, key: str) -> str:
        """Return the record with its key written into it: as its UID, unless it has one."""
        has_uid = any(item.uid for item in self.read(text.encode()).items)
        line = fold(write_line(KEY_PROPERTY if has_uid else "UID", escape(key)))
        return self.before_key.sub(lambda at: at[0] + line.replace("\r\n", at[1]), text)


def _read_calendar(data: bytes) -> RecordFile:
    file = CalendarFile(data)
    items = (FileItem(uid, mark, _digest(own), text) for uid, mark, own, text in file.records())
    return RecordFile(packed(FileItem, items), file.gaps, file.is_foreign)


def _read_cards(data: bytes) -> RecordFile:
    file = CardFile(data)
    items = (
        FileItem(_value(_UID, card), _value(_MARK, card), _digest("\n".join(card.split())), card)
        for card in file.cards
    )
    gaps = [f"{file.stray} of its lines belong to no card"] if file.stray and file.cards else []
    return RecordFile(packed(FileItem, items), gaps, bool(file.stray and not file.cards))


def _property(name: str) -> re.Pattern[str]:
    value = r"([^\r\n]*(?:[\r\n]+[ \t][^\r\n]*)*)"
    return re.compile(rf"[\r\n]{name}(?:;[^:\r\n]*)?:{value}", re.IGNORECASE)


def _value(pattern: re.Pattern[str], card: str) -> str:
    found = pattern.search(card)
    return unescape("".join(unfold(found[1]))).strip() if found else ""


_UID, _MARK = _property("UID"), _property(KEY_PROPERTY)
FORMATS = {
    StoreKind.CALENDAR: FileFormat(
        "iCalendar",
        (".ics", ".ical"),
        _read_calendar,
        lambda data, number, text: CalendarFile(data).with_record(number, text),
        re.compile(r"(?<=[\r\n])BEGIN:V(?:EVENT|TODO)[ \t]*(\r*\n|\r)", re.IGNORECASE),
    ),
    StoreKind.BOOK: FileFormat(
        "vCard",
        (".vcf", ".vcard"),
        _read_cards,
        lambda data, number, text: CardFile(data).with_card(number, text),
        re.compile(r"(\r*\n|\r)(?=END[ \t]*:[ \t]*VCARD[\s\x00\x1a]*\Z)", re.IGNORECASE),
    ),
}


def _digest(content: str) -> str:
    return hashlib.sha256(content.encode(errors="replace")).hexdigest()[:32]


def keys_of(items: Iterable[FileItem]) -> list[str]:
    """Return a distinct key for each item: its mark or UID if unique, or a hash of its content."""
    choices = [(item.mark or item.uid, item.digest) for item in items]
    uses = Counter(name for name, _ in choices)
    keys = [name if name and uses[name] == 1 else digest for name, digest in choices]
    copies, seen = Counter(keys), Counter[str]()
    for index, key in enumerate(keys):
        if copies[key] > 1:
            seen[key] += 1
            keys[index] = f"{key}-{seen[key]}-of-{copies[key]}"
    return keys
