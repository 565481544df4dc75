"""iCalendar as a tree of components, and an .ics file as records.

Lines and bytes stay as they were written, so that an edit loses nothing.
"""

import binascii
import hashlib
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, Self

from postroom.formats.content_lines import (
    ContentLine,
    SavedText,
    folded_text,
    is_quoted_printable,
    parse_line,
    unescape,
    unfold,
)
from postroom.formats.mime.charsets import decode
from postroom.model.stores import Record, RecordListing

ENTRY_NAMES = ("VEVENT", "VTODO")
HEAD = ("VERSION:2.0", "PRODID:-//postroom//EN")
_TOP_LEVEL = (*ENTRY_NAMES, "VJOURNAL", "VFREEBUSY", "VTIMEZONE")
_DEEPEST = 8
_NAME = re.compile(r"[^;:]*")
_TZID = re.compile(r";TZID=", re.IGNORECASE)
KEY_PROPERTY = "X-POSTROOM-KEY"  # tells apart records that share a UID
_BOUNDARY = re.compile(
    # The last case is what joining files that lack a last line end gives.
    r"(?:\A\s*|(?<=[\r\n])|(?<=END:VCALENDAR))(?:\xef\xbb\xbf|\ufeff)?(BEGIN|END):[ \t]*"
    r"(V(?:CALENDAR|EVENT|TODO|JOURNAL|FREEBUSY|TIMEZONE))[ \t]*"
    r"(?:\r*\n|\r|[\x00\x1a]*\Z|(?=(?:\xef\xbb\xbf|\ufeff)?BEGIN:VCALENDAR))",
    re.IGNORECASE,
)
_NEAR_BOUNDARY = re.compile(r":[ \t]*[Vv]")  # far quicker to search for
# An entry as nearly all programs write it, unfolded. Its UID and zones need no parsing.
_PLAIN_LINE = r"(?!(?i:BEGIN|END|UID|X-POSTROOM))[A-Z][^\n]*+(?<!=)\n"
_PLAIN_LINES = rf"(?>{_PLAIN_LINE}|BEGIN:VALARM\n(?>UID:[^\n]*+\n|{_PLAIN_LINE})*+END:VALARM\n)*+"
_PLAIN_ENTRY = re.compile(
    rf"BEGIN:(VEVENT|VTODO)\n{_PLAIN_LINES}UID:([^\n\\]++)\n{_PLAIN_LINES}END:\1\n"
)
_PLAIN_ZONE = re.compile(
    r"\n(?:DTSTART|DTEND|DUE|EXDATE|RDATE|RECURRENCE-ID)(?:;VALUE=DATE-TIME)?"
    r';TZID=("[^\n"^]*"|[^\n";:^]*):'
)
_PLAIN_OVERRIDE = re.compile(r"\nRECURRENCE-ID(?:;[^\r\n]*)?:")
_LOGICAL_LINE = re.compile(r"[^\r\n]+(?:[\r\n]+[ \t][^\r\n]*)*[\r\n]*")
_DEFAULT_ZONE = re.compile(r"[\r\n](X-WR-TIMEZONE[;:][ -~]*)", re.IGNORECASE)
_OPENING, _CLOSING = folded_text(["BEGIN:VCALENDAR", *HEAD]), "END:VCALENDAR\r\n"


@dataclass
class Component:
    name: str
    lines: list[str] = field(default_factory=list)  # unfolded
    children: list["Component"] = field(default_factory=list)
    is_closed: bool = True  # it had its END

    def written(self, name: str) -> list[str]:
        """Return the lines of this property as they were written."""
        size, initials = len(name), (name[:1], name[:1].lower())
        named = [x for x in self.lines if x[:1] in initials and x[:size].upper() == name]
        return [x for x in named if name_of(x) == name] if named else named

    def all(self, name: str) -> list[ContentLine]:
        return [line for line in map(parse_line, self.written(name)) if line]

    def first(self, name: str) -> ContentLine | None:
        for written in self.written(name):
            if line := parse_line(written):
                return line
        return None

    def text(self, name: str) -> str:
        line = self.first(name)
        if line and line.parameters.get("ENCODING", "").upper() == "QUOTED-PRINTABLE":
            data = binascii.a2b_qp(line.value.encode(errors="replace"))
            return decode(data, line.parameters.get("CHARSET", "")).replace("\r\n", "\n").strip()
        return unescape(line.value).strip() if line else ""

    def number(self, name: str) -> int:
        text = self.text(name)
        return int(text) if re.fullmatch(r"[0-9]{1,15}", text) else 0

    def set(self, name: str, *lines: str) -> None:
        """Replace the lines of this property, in place. With no lines, remove it."""
        names = [name_of(line) for line in self.lines]
        place = names.index(name) if name in names else len(names)
        self.lines = [line for line, own in zip(self.lines, names, strict=True) if own != name]
        self.lines[place:place] = lines

    def named(self, *names: str) -> list["Component"]:
        return [child for child in self.children if child.name in names]

    def copy(self) -> Self:
        return type(self)(self.name, list(self.lines), [each.copy() for each in self.children])

    def walk(self) -> Iterator[str]:
        yield f"BEGIN:{self.name}"
        yield from self.lines
        for child in self.children:
            yield from child.walk()
        yield f"END:{self.name}"

    def serialized(self) -> str:
        return folded_text(self.walk())


def name_of(line: str) -> str:
    match = _NAME.match(line)
    return match[0].strip().upper() if match else ""


def parse_calendar(text: str) -> Component:
    """Read all of `text` as one VCALENDAR. A missing END harms only its own component."""
    root = Component("VCALENDAR")
    stack = [root]
    for line in unfold(text):
        word, _, rest = line.lstrip("\ufeff")[:80].upper().partition(":")
        name = rest.strip()
        if word == "BEGIN":
            if name == root.name or name in _TOP_LEVEL:
                del stack[1:]
            if name != root.name:
                del stack[_DEEPEST:]
                stack[-1].children.append(child := Component(name, is_closed=False))
                stack.append(child)
        elif word == "END":
            names = [each.name for each in stack]
            if name in names[1:]:
                stack[names.index(name)].is_closed = True
                del stack[names.index(name) :]
            elif name == root.name:
                del stack[1:]
        elif (own := stack[-1].lines) and own[-1][-1] == "=" and is_quoted_printable(own[-1]):
            own[-1] = own[-1][:-1] + line
        else:
            own.append(line)
    return root


def split_calendar(text: str) -> RecordListing:
    """Make a record for each UID, with the zones that it uses."""
    calendar = parse_calendar(text)
    zones = {zone.text("TZID"): zone for zone in calendar.named("VTIMEZONE")}
    groups: dict[str, list[Component]] = {}
    gaps = []
    for entry in calendar.named(*ENTRY_NAMES):
        groups.setdefault(key_of(entry), []).append(entry)
        if not entry.is_closed:
            gaps.append(f"{entry.text('SUMMARY')[:60]!r} has no END line and may be cut short")
    if text.strip("\ufeff \t\r\n") and not groups and "BEGIN:VCALENDAR" not in text.upper():
        gaps.append("it is not iCalendar")
    head = [*HEAD, *calendar.written("X-WR-TIMEZONE")[:1]]
    records = []
    for key, entries in groups.items():
        used = [zones[tzid] for tzid in zone_ids(entries) if tzid in zones]
        records.append(Record(key, Component("VCALENDAR", head, used + entries).serialized()))
    return RecordListing(records, gaps)


def key_of(entry: Component) -> str:
    """Return the entry's UID, or a digest of it if it has none."""
    if uid := entry.text("UID"):
        return uid
    return "no-uid-" + hashlib.sha256(entry.serialized().encode()).hexdigest()[:24]


def zone_ids(entries: Iterable[Component]) -> list[str]:
    lines = (parse_line(line) for entry in entries for line in entry.lines if _TZID.search(line))
    return list(dict.fromkeys(line.parameters.get("TZID", "").strip() for line in lines if line))


class _Part(NamedTuple):
    start: int
    end: int
    block: int  # which of the file's VCALENDARs it is in
    saved: SavedText
    name: str
    uid: str
    mark: str  # its KEY_PROPERTY
    tzids: Sequence[str]  # that it uses

    @property
    def text(self) -> str:
        """Not kept, since a large file would then be in memory once more."""
        return _lines_between(self.saved, self.start, self.end)

    def parsed(self) -> Component:
        return next(iter(parse_calendar(self.text).children), Component(self.name))


class CalendarRecord(NamedTuple):
    uid: str
    mark: str  # its KEY_PROPERTY
    content: str  # without its zones, which other records share
    text: str


class CalendarFile:
    def __init__(self, data: bytes) -> None:
        self._saved = SavedText(data)
        self.gaps: list[str] = []
        self._closing: tuple[int, int] | None = None  # where the last block ends, and its number
        self.is_foreign = bool(self._saved.text.strip())
        parts = list(self._parts())
        zones = [part for part in parts if part.name == "VTIMEZONE"]
        self._zones = {(part.block, part.parsed().text("TZID")): part for part in zones}
        self._any_zones = {tzid: part for (_, tzid), part in self._zones.items()}
        self._groups = _grouped([part for part in parts if part.name in ENTRY_NAMES])
        default_zone = _DEFAULT_ZONE.search(self._saved.text)
        self._opening = _OPENING + (f"{default_zone[1]}\r\n" if default_zone else "")

    def records(self) -> Iterator[CalendarRecord]:
        return map(self._record, self._groups)

    def with_record(self, index: int | None, text: str | None) -> bytes:
        """Return the file with a record replaced, removed (no `text`) or appended (no `index`)."""
        saved, whole = self._saved, self._saved.text
        old = [] if index is None else self._groups[index]
        given = CalendarFile((text or "").encode())
        entries = sorted(part for group in given._groups for part in group)
        known = {"".join(unfold(_decoded(saved, raw))): raw for raw in self._lines_of(old)}

        def written(part: _Part) -> str:
            lines = _LOGICAL_LINE.findall(part.text)
            return "".join(known.get("".join(unfold(x))) or saved.encoded(x) for x in lines)

        if not whole.strip():
            whole = saved.encoded(_OPENING + _CLOSING)
            return CalendarFile(saved.as_bytes(whole)).with_record(None, text)
        place, block = self._closing or (len(whole), -1)
        if old:
            block = old[0].block
        elif whole[place - 1] not in "\r\n":
            whole, place = (
                whole[:place] + saved.line_end + whole[place:],
                place + len(saved.line_end),
            )
        # A zone that the record only borrowed from another block is not copied.
        defined = self._any_zones if old else {tzid for at, tzid in self._zones if at == block}
        zones = [zone for tzid, zone in given._any_zones.items() if tzid not in defined]
        spans = [(part.start, part.end) for part in old] or [(place, place)]
        new = [*map(written, entries), *[""] * len(spans)]
        new[0] = "".join(map(written, zones)) + new[0]
        new[len(spans) - 1 :] = ["".join(new[len(spans) - 1 :])]
        for (start, end), replacement in reversed(list(zip(spans, new, strict=True))):
            whole = whole[:start] + replacement + whole[end:]
        return saved.as_bytes(whole)

    def _parts(self) -> Iterator[_Part]:
        text, block = self._saved.text, 0
        begun: re.Match[str] | None = None
        for boundary in _boundaries(text):
            self.is_foreign = False
            is_end, name = boundary[1].upper() == "END", boundary[2].upper()
            if begun:
                is_closed = is_end and name == begun[2].upper()
                yield self._part(begun, boundary.end() if is_closed else boundary.start(), block)
            elif is_end and name in ENTRY_NAMES:
                self.gaps.append("an event or task has no BEGIN line and is left out")
            begun = None if is_end or name == "VCALENDAR" else boundary
            if name == "VCALENDAR":
                block += not is_end
                self._closing = (boundary.start(), block) if is_end else None
        if begun:
            yield self._part(begun, len(text), block)
        elif block and not self._closing:
            self.gaps.append("it has no END:VCALENDAR line and may be cut short")

    def _part(self, begun: re.Match[str], end: int, block: int) -> _Part:
        start, saved = begun.start(1), self._saved
        text = _lines_between(saved, start, end)
        if plain := _plain_entry(text):
            return _Part(start, end, block, saved, *plain)
        component = next(iter(parse_calendar(text).children), Component(begun[2].upper()))
        if component.name in ENTRY_NAMES and not component.is_closed:
            title = component.text("SUMMARY")[:60]
            self.gaps.append(f"{title!r} has no END line and may be cut short")
        uid, mark = map(component.text, ("UID", KEY_PROPERTY))
        return _Part(start, end, block, saved, component.name, uid, mark, zone_ids([component]))

    def _lines_of(self, parts: Sequence[_Part]) -> Iterator[str]:
        for part in parts:
            lines = _LOGICAL_LINE.findall(self._saved.text, part.start, part.end)
            yield from (line for line in lines if line[-1] in "\r\n")

    def _record(self, group: Sequence[_Part]) -> CalendarRecord:
        first, content = group[0], "".join(part.text for part in group)
        tzids = dict.fromkeys(tzid for part in group for tzid in part.tzids)
        zones = (self._zones.get((first.block, t)) or self._any_zones.get(t) for t in tzids)
        text = self._opening + "".join(zone.text for zone in zones if zone) + content + _CLOSING
        return CalendarRecord(first.uid, first.mark, content, text)


def _lines_between(saved: SavedText, start: int, end: int) -> str:
    text = _decoded(saved, saved.text[start:end])
    return text if text[-1] in "\r\n" else text + "\r\n"


def _decoded(saved: SavedText, raw: str) -> str:
    return saved.decoded_at_once(raw) or "".join(
        saved.decoded(line, "".join(unfold(line))) for line in _LOGICAL_LINE.findall(raw)
    )


def _plain_entry(text: str) -> tuple[str, str, str, Sequence[str]] | None:
    """Return an entry's name, UID, mark and zones, if they can be told without parsing it."""
    lines = text.replace("\r\n", "\n")
    if "\r" in lines or "\n\n" in lines:
        return None
    plain = _PLAIN_ENTRY.fullmatch(unfolded := lines.replace("\n ", ""))
    tzids = _PLAIN_ZONE.findall(unfolded.partition("\nBEGIN:")[0])
    if not plain or len(tzids) != len(_TZID.findall(unfolded)):
        return None
    return sys.intern(plain[1]), plain[2].strip(), "", _zone_names(*tzids)


@lru_cache(maxsize=64)  # so that thousands of entries share the same few
def _zone_names(*written: str) -> tuple[str, ...]:
    return tuple(each.strip('"').strip() for each in written)


def _boundaries(text: str) -> Iterator[re.Match[str]]:
    boundary = _BOUNDARY.search(text)
    while boundary:
        yield boundary
        near = _NEAR_BOUNDARY.search(text, end := boundary.end())
        boundary = near and _BOUNDARY.search(text, max(end, near.start() - len("BOMBEGIN")))


def _grouped(entries: Sequence[_Part]) -> list[list[_Part]]:
    by_uid: dict[str | tuple[str, str], list[_Part]] = {}
    for part in entries:
        uid = part.uid or key_of(part.parsed())
        by_uid.setdefault((uid, part.mark) if part.mark else uid, []).append(part)
    return [group for parts in by_uid.values() for group in _namesakes_apart(parts)]


def _namesakes_apart(parts: list[_Part]) -> list[list[_Part]]:
    """Separate different events that a program gave one UID. An older SEQUENCE is a draft."""
    if len(parts) == 1:
        return [parts]
    # Few changed occurrences need parsing to be known as such.
    if sum(not _PLAIN_OVERRIDE.search(part.text.partition("\nBEGIN:")[0]) for part in parts) < 2:
        return [parts]
    parsed = [(part, part.parsed()) for part in parts]
    masters = [(part, entry) for part, entry in parsed if not entry.first("RECURRENCE-ID")]
    latest = max((entry.number("SEQUENCE") for _, entry in masters), default=0)
    peers: dict[tuple[str, ...], list[_Part]] = {}
    for part, entry in masters:
        if entry.number("SEQUENCE") == latest:
            peers.setdefault(tuple(map(entry.text, ("DTSTART", "SUMMARY"))), []).append(part)
    # Changed occurrences stay with the one that repeats.
    others = sorted(peers.values(), key=lambda same: not same[0].parsed().first("RRULE"))[1:]
    apart = {part.start for same in others for part in same}
    return [[part for part in parts if part.start not in apart], *others]
