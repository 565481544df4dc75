"""What the assistant asks of an event or task, and reading the times and rules that it writes."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import NamedTuple

from postroom.agenda.clocks import (
    DAY,
    LOCAL,
    UNIVERSAL,
    parse_wall,
    seconds_of,
    wall_of,
    write_wall,
)
from postroom.agenda.moments import Moment
from postroom.agenda.recurrence import PARTS, parse_rule, parts_of
from postroom.agenda.zones import iana_name, iana_zone
from postroom.model.errors import InvalidArgument

CLEARABLE = (
    "start",
    "end",
    "location",
    "description",
    "status",
    "recurrence",
    "reminders",
    "attendees",
    "categories",
    "priority",
)
_NAMED_DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}
_DATE = re.compile(r"\d{4}-?\d\d-?\d\d")
_TIME = re.compile(r"\d{4}-?\d\d-?\d\d[T ]\d\d.*")


class Invitee(NamedTuple):
    email: str
    name: str = ""
    role: str = ""  # as iCalendar writes it


@dataclass(frozen=True)
class Wishes:
    """None leaves a thing as it is."""

    title: str | None = None
    start: str | None = None
    end: str | None = None
    timezone: str | None = None
    location: str | None = None
    description: str | None = None
    status: str | None = None
    busy: bool | None = None
    recurrence: str | None = None
    reminders: Sequence[int] | None = None
    attendees: Sequence[Invitee] | None = None
    categories: Sequence[str] | None = None
    priority: int | None = None
    percent_complete: int | None = None
    clear: Sequence[str] = ()


def read_time(name: str, text: str, clock: Moment | None = None) -> Moment:
    """A date, or a time in the zone of `clock`, which is also where one with no offset is."""
    written = text.strip().upper()
    if (days := _NAMED_DAYS.get(written.lower())) is not None:
        written = (datetime.now().astimezone().date() + timedelta(days)).isoformat()
    with contextlib.suppress(ValueError):
        if _DATE.fullmatch(written):
            date.fromisoformat(written)
            return Moment(parse_wall(written)[0], is_date=True)
        if _TIME.fullmatch(written):
            given = datetime.fromisoformat(written)
            seconds, offset = seconds_of(given.replace(tzinfo=None)), given.utcoffset()
            clock = clock or Moment(wall_of(0), LOCAL if offset is None else UNIVERSAL)
            if offset is None:
                return clock.at(wall_of(seconds))
            return clock.on_clock(seconds - int(offset.total_seconds()))
    raise InvalidArgument(
        f"{name} must be a date or a time, not {text[:60]!r}.",
        hint="Write it like 2026-03-01, 2026-03-01T14:30 or 2026-03-01T14:30+01:00.",
    )


def clock_named(name: str) -> Moment:
    """Any moment in that zone."""
    tzid = iana_name(name.strip())
    zone = iana_zone(tzid) if tzid else None
    if not (tzid and zone):
        raise InvalidArgument(
            f"There is no time zone {name[:60]!r}.", hint="Use a name like Europe/Berlin, or UTC."
        )
    return Moment(wall_of(0), zone, "" if zone is UNIVERSAL else tzid)


def rule_line(text: str, first: Moment) -> str:
    """An RRULE that is valid for a series that starts at `first`."""
    value = text.strip().upper().removeprefix("RRULE:")
    parts = parts_of(value)
    try:
        if not re.fullmatch(r"[A-Z0-9=;,:+ -]+", value) or parts.keys() - set(PARTS):
            raise ValueError(f"it must be one rule of the parts {', '.join(PARTS)}")
        if not all(parts.values()) or len(parts) != value.count("="):
            raise ValueError("each part needs one value")
        rule = parse_rule(value)
        if rule.frequency in ("SECONDLY", "MINUTELY"):
            raise ValueError("it repeats more often than hourly")
        if first.is_date and (rule.frequency == "HOURLY" or "BYHOUR" in parts):
            raise ValueError("an all-day event has no hours")
        if "COUNT" in parts and "UNTIL" in parts:
            raise ValueError("it has both COUNT and UNTIL")
        if min(int(parts.get(name, "1")) for name in ("COUNT", "INTERVAL")) < 1:
            raise ValueError("COUNT and INTERVAL start at 1")
        if rule.until:
            parts["UNTIL"] = until_value(last := _read_until(rule.until, first))
            if last.wall < first.wall:
                raise ValueError("it ends before the start")
    except ValueError as fault:
        raise InvalidArgument(
            f"recurrence cannot be used: {fault}.",
            hint="Write it like FREQ=WEEKLY;BYDAY=MO,WE;COUNT=10.",
        ) from None
    return written_rule({"FREQ": rule.frequency} | parts)


def written_rule(parts: dict[str, str]) -> str:
    return "RRULE:" + ";".join(f"{name}={value}" for name, value in parts.items())


def _read_until(text: str, first: Moment) -> Moment:
    """On the series' clock. A date includes its whole day."""
    wall, is_date, is_utc = parse_wall(text)
    if is_date and not first.is_date:
        return first.at(wall).moved(DAY - 1)
    return first.like(Moment(wall, UNIVERSAL if is_utc else LOCAL))


def until_value(last: Moment) -> str:
    """A date for dates, floating for floating, and otherwise UTC (RFC 5545 3.3.10)."""
    return last.value if last.zone is LOCAL else write_wall(wall_of(last.instant)) + "Z"
