"""What a TZID means: an IANA name, the file's own VTIMEZONE, or a Windows name."""

import contextlib
import re
from bisect import bisect_right
from datetime import datetime, timedelta, timezone
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

from postroom.agenda.clocks import (
    DAY,
    LATEST,
    UNIVERSAL,
    KnownZone,
    Zone,
    parse_wall,
    seconds_of,
    wall_of,
)
from postroom.agenda.components import Component, parse_calendar
from postroom.agenda.recurrence import TooMuchWork, expand, parse_rule

_OFFSET = re.compile(r"([+-])(\d\d?):?(\d\d)?:?(\d\d)?")
_NAMED_OFFSET = re.compile(r"\(?(?:UTC|GMT) ?([+-]\d\d?(?:[:.]?\d\d)?)", re.IGNORECASE)
_ERA = 3650 * DAY


class DefinedZone:
    """A VTIMEZONE. Its changes are worked out ten years at a time."""

    def __init__(self, definition: Component) -> None:
        """Raises: ValueError."""
        self._parts = definition.named("STANDARD", "DAYLIGHT")
        self._eras: dict[int, list[tuple[int, int, int]]] = {}
        self._dated = sorted(
            (seconds_of(parse_wall(text)[0]) - _offsets(part)[0], *_offsets(part))
            for part in self._parts
            for line in part.all("DTSTART") + part.all("RDATE")
            for text in line.value.split(",")
        )
        if not self._dated:
            raise ValueError("it has no offsets")
        self.offset_at(0)

    def offset_at(self, instant: int) -> int:
        era = instant // _ERA
        if era not in self._eras:
            self._eras[era] = sorted(self._dated + self._by_rule(era))
        changes = self._eras[era]
        place = bisect_right(changes, (instant, DAY, DAY))
        return changes[place - 1][2] if place else changes[0][1]

    def _by_rule(self, era: int) -> list[tuple[int, int, int]]:
        changes = []
        among = sum(len(part.written("RRULE")) for part in self._parts)
        for part in self._parts:
            before, after = _offsets(part)
            begins = part.text("DTSTART")
            for line in part.all("RRULE"):
                rule, first = parse_rule(line.value), parse_wall(begins)[0]
                until = LATEST
                if rule.until:
                    wall, _, is_utc = parse_wall(rule.until)
                    until = seconds_of(wall) + (before if is_utc else 0)
                # A rule that ended long ago may still have had the last word.
                end = min(until, (era + 1) * _ERA + DAY)
                start = first if rule.count else wall_of(end - _ERA - 800 * DAY)
                with contextlib.suppress(TooMuchWork):
                    for wall in expand(rule, first, start, wall_of(end), among):
                        changes.append((seconds_of(wall) - before, before, after))
        return changes


def _offsets(part: Component) -> tuple[int, int]:
    after = part.text("TZOFFSETTO")
    return _offset(part.text("TZOFFSETFROM") or after), _offset(after)


def _offset(text: str) -> int:
    match = _OFFSET.fullmatch(text.replace(".", ":"))
    if not match or int(match[2]) > 23:
        raise ValueError(f"{text[:20]!r} is not an offset")
    seconds = int(match[2]) * 3600 + int(match[3] or 0) * 60 + int(match[4] or 0)
    return -seconds if match[1] == "-" else seconds


@lru_cache(maxsize=256)
def find_zone(tzid: str, definition: str = "") -> Zone | None:
    """A place's name beats the file's definition, which may be partial or out of date."""
    if "/" in tzid and (zone := iana_zone(tzid)):
        return zone
    for component in parse_calendar(definition).named("VTIMEZONE"):
        with contextlib.suppress(ValueError):
            return DefinedZone(component)
    if name := iana_name(tzid):
        return iana_zone(name)
    if match := _NAMED_OFFSET.match(tzid):
        with contextlib.suppress(ValueError):
            offset = timedelta(seconds=_offset(match[1]))
            return KnownZone(_labelled(tzid[match.end() :], offset) or timezone(offset))
    if name := _places().get(tzid.casefold()):
        return iana_zone(name)
    return None


def _labelled(label: str, offset: timedelta) -> ZoneInfo | None:
    """Outlook's "(UTC+01:00) Amsterdam, Berlin" gives the winter's offset, yet has summer time."""
    if not label.strip(") "):
        return None
    cities = {name.rpartition("/")[2].replace("_", " "): own for name, own in _places().items()}
    for words in re.findall(r"\w[\w ]*\w", label.casefold()):
        windows = iana_name(words.removesuffix(" time")) or ""
        if name := cities.get(words) or _places().get(windows.casefold()):
            zone = ZoneInfo(name)
            offsets = [datetime(2025, month, 1, tzinfo=zone).utcoffset() for month in (1, 7)]
            if offset == min(each or timedelta() for each in offsets):
                return zone
    return None


@cache
def _places() -> dict[str, str]:
    return {name.casefold(): name for name in sorted(available_timezones()) if "/" in name}


def iana_name(tzid: str) -> str | None:
    """Also of a Windows name, and of one with a prefix like /mozilla.org/20050126_1/."""
    pieces = tzid.split("/")
    for name in (tzid, *("/".join(pieces[-size:]) for size in (3, 2, 1))):
        if iana_zone(name):
            return name
    from tzlocal.windows_tz import win_tz

    by_folded: dict[str, str] = {name.casefold(): iana for name, iana in win_tz.items()}
    return by_folded.get(tzid.casefold()) or by_folded.get(f"{tzid.casefold()} standard time")


def iana_zone(name: str) -> Zone | None:
    if name.upper() in ("UTC", "ETC/UTC", "GMT", "Z"):
        return UNIVERSAL
    try:
        return KnownZone(ZoneInfo(name))
    except (KeyError, ValueError, OSError):
        return None
