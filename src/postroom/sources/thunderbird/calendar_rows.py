"""The tables of Thunderbird's calendar-data (schema 23), as iCalendar."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from postroom.agenda.clocks import LOCAL, UNIVERSAL, wall_of
from postroom.agenda.components import HEAD, Component, parse_calendar
from postroom.agenda.lines import escape, write_line
from postroom.agenda.moments import Moment
from postroom.agenda.zones import find_zone
from postroom.model.records import Listing, Record

Row = dict[str, Any]
_ALL_DAY, _RECURRENCE_ID_ALL_DAY = 8, 512
_DELETED_OFFLINE = 4
_MICROSECONDS = 1_000_000
_KINDS = {"cal_events": "VEVENT", "cal_todos": "VTODO"}
_LINE_TABLES = ("cal_recurrence", "cal_attendees", "cal_attachments", "cal_relations", "cal_alarms")
_PLAIN = {
    "title": "SUMMARY",
    "priority": "PRIORITY",
    "privacy": "CLASS",
    "ical_status": "STATUS",
    "todo_complete": "PERCENT-COMPLETE",
}
_TIMES = {
    "event_start": "DTSTART",
    "event_end": "DTEND",
    "todo_entry": "DTSTART",
    "todo_due": "DUE",
    "recurrence_id": "RECURRENCE-ID",
}
_STAMPS = {
    "time_created": "CREATED",
    "last_modified": "LAST-MODIFIED",
    "event_stamp": "DTSTAMP",
    "todo_stamp": "DTSTAMP",
    "todo_completed": "COMPLETED",
}
_NOT_TEXT = ("CATEGORIES", "URL", "GEO")
# Stands in for a series of which only single occurrences were sent to the owner.
_STAND_IN = "X-MOZ-FAKED-MASTER"


def read_calendar(db: sqlite3.Connection, calendar_id: str) -> Listing:
    details: dict[tuple[str, int | None], dict[str, list[Row]]] = defaultdict(
        lambda: defaultdict(list)
    )
    present = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
    for table in present & {*_LINE_TABLES, "cal_properties", "cal_parameters"}:
        for row in _rows(db, table, calendar_id):
            details[row["item_id"], row.get("recurrence_id")][table].append(row)
    entries: dict[str, list[Component]] = defaultdict(list)
    zones: dict[str, dict[str, Component]] = defaultdict(dict)
    deleted, gaps = set(), []
    for table, kind in _KINDS.items():
        for row in _rows(db, table, calendar_id):
            uid = str(row["id"])
            if row.get("offline_journal") == _DELETED_OFFLINE and row["recurrence_id"] is None:
                deleted.add(uid)
            try:
                entry = _entry(kind, row, details[row["id"], row["recurrence_id"]], zones[uid])
            except (ValueError, TypeError, OverflowError):
                gaps.append(f"{str(row['title'])[:60]!r} is damaged and left out")
                continue
            if entry.first("RECURRENCE-ID") or not entry.first(_STAND_IN):
                entries[uid].append(entry)
    records = [
        Record(uid, Component("VCALENDAR", list(HEAD), [*zones[uid].values(), *own]).serialized())
        for uid, own in entries.items()
        if uid not in deleted
    ]
    return Listing(records, gaps)


def _rows(db: sqlite3.Connection, table: str, calendar_id: str) -> Iterator[Row]:
    cursor = db.execute(f"SELECT * FROM {table} WHERE cal_id = ?", [calendar_id])
    names = [column[0] for column in cursor.description]
    return (dict(zip(names, values, strict=True)) for values in cursor)


def _entry(
    kind: str, row: Row, details: dict[str, list[Row]], zones: dict[str, Component]
) -> Component:
    entry = Component(kind, [write_line("UID", escape(_text(row["id"])))])
    for column, name in _PLAIN.items():
        if row.get(column):
            entry.lines.append(write_line(name, escape(_text(row[column]))))
    for column, name in _TIMES.items():
        if row.get(column) is not None:
            flag = _RECURRENCE_ID_ALL_DAY if column == "recurrence_id" else _ALL_DAY
            moment = _moment(row[column], _text(row[f"{column}_tz"]), zones)
            if (row["flags"] or 0) & flag:
                moment = Moment(moment.wall, is_date=True)
            entry.lines.append(moment.line(name))
    for column, name in _STAMPS.items():
        if row.get(column):
            entry.lines.append(_moment(row[column], "UTC", zones).line(name))
    for each in details["cal_properties"]:
        name, value = _text(each["key"]).upper(), _text(each["value"])
        if name != "DURATION":  # the row's end already follows from it
            own = (p for p in details["cal_parameters"] if p["key1"] == each["key"])
            parameters = {_text(p["key2"]): _text(p["value"]) for p in own}
            written = value if name in _NOT_TEXT else escape(value)
            entry.lines.append(write_line(name, written, parameters))
    for table in _LINE_TABLES:
        for each in details[table]:
            piece = parse_calendar(_text(each["icalString"]))
            entry.lines += piece.lines
            entry.children += piece.children
    return entry


def _moment(microseconds: int, zone_text: str, zones: dict[str, Component]) -> Moment:
    """`zone_text` is a name, or a whole VTIMEZONE, which is then added to `zones`."""
    seconds = int(microseconds) // _MICROSECONDS
    if zone_text in ("", "floating"):
        return Moment(wall_of(seconds), LOCAL)
    tzid, definition = zone_text, ""
    if zone_text.startswith("BEGIN:VTIMEZONE"):
        [component] = parse_calendar(zone_text).children
        tzid, definition = component.text("TZID"), zone_text
        zones[tzid] = component
    zone = find_zone(tzid, definition)
    if zone is None or zone is UNIVERSAL:
        return Moment(wall_of(seconds), UNIVERSAL)
    return Moment(wall_of(seconds), zone, tzid).on_clock(seconds)


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None else str(value)
