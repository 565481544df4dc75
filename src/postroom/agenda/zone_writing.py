"""A VTIMEZONE for a zone that is known by name. Every TZID needs one (RFC 5545 3.2.19)."""

from calendar import monthrange
from collections.abc import Iterator
from datetime import datetime

from postroom.agenda.clocks import DAY, Zone, wall_of, write_wall
from postroom.agenda.components import Component
from postroom.agenda.lines import escape, write_line
from postroom.agenda.recurrence import WEEKDAYS

_YEAR = 366 * DAY
_YEARS_AHEAD = 14  # enough for a date to fall on every weekday, which tells 4th from last


def define_zone(tzid: str, zone: Zone, since: int) -> Component:
    """Right from `since` on: by a yearly rule where one fits, else for fourteen years."""
    start = since - _YEAR
    groups: dict[tuple[int, int], list[datetime]] = {}
    for instant, before, after in _changes(zone, start, since + _YEARS_AHEAD * _YEAR):
        groups.setdefault((before, after), []).append(wall_of(instant + before))
    if not groups or min(min(walls) for walls in groups.values()) > wall_of(since):
        groups[zone.offset_at(start), zone.offset_at(start)] = [wall_of(start // DAY * DAY)]
    parts = []
    for (before, after), walls in groups.items():
        lines = [f"DTSTART:{write_wall(walls[0])}"]
        lines += [f"TZOFFSETFROM:{_offset(before)}", f"TZOFFSETTO:{_offset(after)}"]
        lines += _yearly(walls) or [f"RDATE:{write_wall(wall)}" for wall in walls]
        parts.append(Component("DAYLIGHT" if after > before else "STANDARD", lines))
    return Component("VTIMEZONE", [write_line("TZID", escape(tzid))], parts)


def _changes(zone: Zone, start: int, end: int) -> Iterator[tuple[int, int, int]]:
    for low in range(start, end, 7 * DAY):
        high = low + 7 * DAY
        before, after = zone.offset_at(low), zone.offset_at(high)
        if before != after:
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if zone.offset_at(middle) == before else (low, middle)
            yield high, before, after


def _yearly(walls: list[datetime]) -> list[str]:
    first = walls[0]
    if len(walls) < _YEARS_AHEAD or len({(w.month, w.weekday(), w.time()) for w in walls}) > 1:
        return []
    if all(wall.day + 7 > monthrange(wall.year, wall.month)[1] for wall in walls):
        ordinal = -1
    elif len({(wall.day + 6) // 7 for wall in walls}) == 1:
        ordinal = (first.day + 6) // 7
    else:
        return []
    return [f"RRULE:FREQ=YEARLY;BYMONTH={first.month};BYDAY={ordinal}{WEEKDAYS[first.weekday()]}"]


def _offset(seconds: int) -> str:
    minutes, rest = divmod(abs(seconds), 60)
    text = f"{'-' if seconds < 0 else '+'}{minutes // 60:02}{minutes % 60:02}"
    return f"{text}{rest:02}" if rest else text
