"""Parses IMAP responses and writes the arguments of commands, without I/O."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta, timezone
from itertools import groupby, islice
from typing import Any, NamedTuple, TypeAlias

from postroom.model.errors import ProtocolError

# A line, or the part of one that leads up to a literal, with that literal.
Piece: TypeAlias = bytes | tuple[bytes, bytes]
# By the name of the response ("FETCH") or of its code ("UIDNEXT").
Untagged: TypeAlias = dict[str, list[Piece]]

_QUOTED = rb'"(?:[^"\\]|\\.)*"'
_STRING = re.compile(_QUOTED + rb"|\S+", re.DOTALL)
_LIST = re.compile(rb"\(([^)]*)\) +(%s|\S+) +(.*)" % _QUOTED, re.DOTALL)
_USUAL_FLAGS = re.compile(rb"\d+ \(UID (\d{1,20}) FLAGS \(([^)]*)\)(?: MODSEQ \(\d+\))?\)")
_FLAG_ITEMS = re.compile(
    rb'UID (\d{1,20}+)\b|FLAGS \(([^()]*+)\)|X-GM-LABELS \(((?>%s|[^"()])*+)\)' % _QUOTED,
    re.I | re.DOTALL,
)
_COPY_ITEMS = re.compile(
    _FLAG_ITEMS.pattern + rb"|BODY\[([^\[\]]*+)\](?:<\d+>)? (%s|NIL)" % _QUOTED, re.I | re.DOTALL
)
_SIZE_AND_DATE = re.compile(
    rb'\d+ \(UID (\d{1,10}) INTERNALDATE "([^"\\]*)" RFC822\.SIZE (\d{1,10})\)'
)
_BEFORE_BODY = re.compile(rb"\d+ \(UID (\d{1,10}) (?:RFC822\.SIZE (\d{1,10}) )?BODY\[\] \{\d+\}")
_ID_FIELD = re.compile(rb"(%s) +(?:NIL|(%s|[^\s()]+))" % (_QUOTED, _QUOTED), re.I | re.DOTALL)
_STATUS = re.compile(rb"(%s|\S+) +\(([^()]*)\) *" % _QUOTED, re.DOTALL)
_COPYUID = re.compile(rb"\d+ (%b) (%b)(?!\d)" % ((rb"\d{1,20}+(?>[:,]\d{1,20}+)*+",) * 2))
# IMAP4rev2 answers every search so (RFC 9051 7.3.4).
_ESEARCH_ALL = re.compile(rb"\bALL (\d{1,10}+(?>[:,]\d{1,10}+)*+)", re.I)
_MOST_FOUND = 10_000_000
_DATE = re.compile(rb" ?(\d+)-(\w{3})-(\d{4}) (\d+):(\d+):(\d+) ([+-])(\d\d)(\d\d)")
_MONTHS = b"jan feb mar apr may jun jul aug sep oct nov dec".split()
# RFC 7162 4 asks for command lines under 8,192 bytes.
_UID_SET_BYTES = 4400
_MAX_UID = 2**32 - 1


class Listed(NamedTuple):
    """One line of LIST."""

    name: bytes
    delimiter: bytes
    attributes: frozenset[bytes]  # in lower case


def listed_folders(pieces: Iterable[Piece]) -> Iterator[Listed]:
    for line in _lines(pieces):
        if not line:
            continue
        if not (match := _LIST.fullmatch(line)):
            # Skipping it would make a folder seem deleted.
            raise ProtocolError(f"Cannot read the server's folder list at: {printable(line)}")
        attributes, delimiter, rest = match.groups()
        quoted = re.match(_QUOTED, rest, re.DOTALL)
        yield Listed(
            _unquote(quoted[0]) if quoted else rest.rstrip(),
            b"" if delimiter.upper() == b"NIL" else _unquote(delimiter),
            frozenset(attributes.lower().split()),
        )


def flag_rows(pieces: Iterable[Piece]) -> Iterator[tuple[int, bytes, bytes | None]]:
    """UID, flags and Gmail's labels of each FETCH response that has the first two.

    This runs for every message of a folder, so it does without the general parser.
    """
    for line in _lines(pieces):
        if match := _USUAL_FLAGS.fullmatch(line):
            yield int(match[1]), match[2], None
            continue
        items = {item.lastindex: item[item.lastindex or 0] for item in _FLAG_ITEMS.finditer(line)}
        if 1 in items and 2 in items:
            yield int(items[1]), items[2], items.get(3)


def header_rows(pieces: Iterable[Piece]) -> dict[int, dict[str, bytes]]:
    """Return by UID what the server sent of "flags", "labels", "fields" and the body's "start".

    The general parser would take the keyword NIL for nothing, and fail at one with a bracket.
    """
    rows: dict[int, dict[str, bytes]] = {}
    for line in _lines(pieces):
        uid, row = 0, {}
        for item in _COPY_ITEMS.finditer(line):
            if item.lastindex == 1:
                uid = int(item[1])
            elif item.lastindex in (2, 3):
                row["flags" if item.lastindex == 2 else "labels"] = item[item.lastindex]
            elif item[5].startswith(b'"'):
                row["fields" if item[4] else "start"] = _unquote(item[5])
        if uid:
            rows.setdefault(uid, {}).update(row)
    return rows


def copied_uids(untagged: Untagged, most: int) -> Iterator[tuple[int, int]]:
    """Each old UID with its new one, from COPYUID (RFC 4315 3)."""
    for line in _lines(untagged.get("COPYUID", ())):
        if match := _COPYUID.match(line):
            old, new = (list(islice(_members(match[n]), most + 1)) for n in (1, 2))
            if len(old) == len(new) <= most:
                yield from zip(old, new, strict=True)


def flag_list(untagged: Untagged, name: str) -> tuple[bytes, ...] | None:
    lines = list(_lines(untagged.get(name, ())))
    return tuple(lines[-1].partition(b")")[0].lstrip(b"( ").split()) if lines else None


def fetched_items(pieces: Iterable[Piece]) -> dict[int, dict[bytes, Any]]:
    """The items of FETCH responses by UID. A response that makes no sense is left out."""
    messages: dict[int, dict[bytes, Any]] = {}
    for response in _responses(pieces):
        items = _usual_items(response) or _any_items(response)
        if isinstance(uid := items.get(b"UID"), int):
            messages.setdefault(uid, {}).update(items)
    return messages


def _usual_items(response: list[Piece]) -> dict[bytes, Any]:
    """Parse the two responses that a sync gets for every message, without the general parser."""
    first = response[0]
    if isinstance(first, tuple):
        if response[1] == b")" and (match := _BEFORE_BODY.fullmatch(first[0])):
            size = {b"RFC822.SIZE": int(match[2])} if match[2] else {}
            return {b"UID": int(match[1]), **size, b"BODY[]": first[1]}
    elif match := _SIZE_AND_DATE.fullmatch(first or b""):
        return {b"UID": int(match[1]), b"INTERNALDATE": match[2], b"RFC822.SIZE": int(match[3])}
    return {}


def _any_items(response: list[Piece]) -> dict[bytes, Any]:
    match parse(response):
        case (_, tuple(values)):
            pairs = zip(values[::2], values[1::2], strict=False)
            return {name.upper(): value for name, value in pairs if isinstance(name, bytes)}
    return {}


def statuses(pieces: Iterable[Piece]) -> Iterator[tuple[bytes, dict[bytes, int]]]:
    """Each folder's name, with its numbers."""
    for match in filter(None, map(_STATUS.fullmatch, _lines(pieces))):
        told = re.findall(rb"\b([A-Z]+) (\d{1,20})\b", match[2].upper())
        yield _unquote(match[1]), {item: int(value) for item, value in told}


def parsed(pieces: Iterable[Piece]) -> list[tuple[Any, ...]]:
    return [parse(response) for response in _responses(pieces)]


def parse(response: list[Piece]) -> tuple[Any, ...]:
    """One response as nested tuples of bytes, numbers and None; empty if it is malformed."""
    from imapclient.exceptions import IMAPClientError
    from imapclient.response_parser import parse_response

    try:
        return tuple(parse_response(response))
    except (IMAPClientError, ValueError, RecursionError):
        return ()


def found_uids(untagged: Untagged) -> list[int]:
    """The result of UID SEARCH, ascending."""
    words = re.finditer(rb"(?<!\S)\d{1,10}(?!\S)", b" ".join(_lines(untagged.get("SEARCH", ()))))
    uids = [int(word[0]) for word in words]
    for match in filter(None, map(_ESEARCH_ALL.search, _lines(untagged.get("ESEARCH", ())))):
        uids += islice(_members(match[1]), _MOST_FOUND + 1)
        if len(uids) > _MOST_FOUND:
            raise ProtocolError(f"The server's search found over {_MOST_FOUND:,} messages.")
    return [uid for uid, _ in groupby(sorted(uids))]


def number(untagged: Untagged, name: str) -> int | None:
    values = [line.strip() for line in _lines(untagged.get(name, ()))]
    return int(values[-1]) if values and re.fullmatch(rb"\d{1,20}", values[-1]) else None


def words(untagged: Untagged, name: str) -> list[str]:
    return b" ".join(_lines(untagged.get(name, ()))).decode("ascii", "replace").split()


def capabilities(untagged: Untagged) -> list[str]:
    """The latest that the server listed, in a response or in a response code."""
    listed = [b"", *_lines(untagged.get("CAPABILITY", ()))][-1]
    return listed.partition(b"]")[0].decode("ascii", "replace").upper().split()


def id_fields(untagged: Untagged) -> dict[str, str]:
    """What the server says of itself (RFC 2971). The general parser is slow to load."""
    pairs = _ID_FIELD.findall(b" ".join(_lines(untagged.get("ID", ()))))
    return {printable(_unquote(name)): printable(_unquote(value)) for name, value in pairs if value}


def strings(text: bytes) -> list[bytes]:
    """The atoms and quoted strings of a flat list."""
    return [_unquote(string) for string in _STRING.findall(text)]


def unix_time(internal_date: object) -> float | None:
    """Read an INTERNALDATE, in any locale."""
    if not isinstance(internal_date, bytes) or not (match := _DATE.match(internal_date)):
        return None
    day, month, year, hour, minute, second, sign, zone_hours, zone_minutes = match.groups()
    offset = timedelta(hours=int(zone_hours), minutes=int(zone_minutes))
    try:
        zone = timezone(-offset if sign == b"-" else offset)
        date = datetime(int(year), _MONTHS.index(month.lower()) + 1, int(day), tzinfo=zone)
        return date.timestamp() + int(hour) * 3600 + int(minute) * 60 + int(second)
    except (ValueError, OverflowError):
        return None


def printable(said: object) -> str:
    """A server's words as one short line that is safe to show."""
    if isinstance(said, tuple):
        said = said[0]
    text = said.decode(errors="replace") if isinstance(said, bytes) else str(said)
    return "".join(c if c.isprintable() else " " for c in text[:500]).strip()


def quote(text: bytes) -> bytes:
    if re.search(rb"[\0\r\n]", text):
        raise ProtocolError(f"IMAP cannot quote the line break or NUL in: {printable(text)}")
    return _quote(text)


def internal_date(moment: float | None) -> bytes | None:
    """Write an INTERNALDATE, if the moment can be one."""
    if moment is None:
        return None
    try:
        date = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=moment)
    except (ValueError, OverflowError):
        return None
    day = b"%02d-%s-%04d" % (date.day, _MONTHS[date.month - 1].title(), date.year)
    return b'"%s %02d:%02d:%02d +0000"' % (day, date.hour, date.minute, date.second)


def uids_of(locators: Iterable[str]) -> list[int]:
    """Return the locators as UIDs, leaving out repeats and those that cannot be one."""
    numbers = (int(text) for text in locators if re.fullmatch("[0-9]{1,10}", text))
    return [uid for uid in dict.fromkeys(numbers) if 0 < uid <= _MAX_UID]


def uid_sets(uids: Iterable[int]) -> Iterator[bytes]:
    """Name exactly these UIDs, in as few sets as fit a command each: b"1:5,9"."""
    runs: list[list[int]] = []
    for uid in sorted(set(uids)):
        if runs and runs[-1][1] == uid - 1:
            runs[-1][1] = uid
        else:
            runs.append([uid, uid])
    text = bytearray()
    for first, last in runs:
        text += b"%d," % first if first == last else b"%d:%d," % (first, last)
        if len(text) > _UID_SET_BYTES:
            yield bytes(text[:-1])
            text.clear()
    if text:
        yield bytes(text[:-1])


def _members(uid_set: bytes) -> Iterator[int]:
    for run in uid_set.split(b","):
        ends = [int(end) for end in run.split(b":")]
        yield from range(min(ends), max(ends) + 1)


def _responses(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    response: list[Piece] = []
    for piece in pieces:
        response.append(piece)
        if not isinstance(piece, tuple):
            yield response
            response = []


def _lines(pieces: Iterable[Piece]) -> Iterator[bytes]:
    """Each response on one line, with its literals turned into quoted strings."""
    start = b""
    for piece in pieces:
        if isinstance(piece, tuple):
            start += piece[0].rpartition(b"{")[0] + _quote(piece[1])
        else:
            yield start + (piece or b"")
            start = b""


def _quote(text: bytes) -> bytes:
    return b'"' + text.replace(b"\\", b"\\\\").replace(b'"', b'\\"') + b'"'


def _unquote(string: bytes) -> bytes:
    if not string.startswith(b'"'):
        return string
    return re.sub(rb'\\(["\\])', rb"\1", string[1:-1])
