"""A briefing, laid out for people."""

import re
import shutil
import sys
from collections.abc import Callable
from datetime import datetime

from postroom.cli.agenda_views import day_of, hours_of
from postroom.cli.mail_views import name_of
from postroom.cli.terminal import Cell, print_table, say
from postroom.tools.declaration import Json

_WIDE = 150  # columns that leave room for a reason beside its subject


def _mail_row(item: Json) -> list[Cell]:
    emphasis = "bold" if item.get("unread") else ""
    person = item["to"][0] if "to" in item else item.get("from", "")
    return [
        Cell(f"{datetime.fromisoformat(item['date']):%a %d}" if "date" in item else "", "cyan"),
        Cell(name_of(person), emphasis),
        Cell(item.get("subject", ""), emphasis),
        Cell(item["why"], "yellow"),
    ]


def _bulk_row(item: Json) -> list[Cell]:
    ways = {"unsubscribe": "can unsubscribe", "unsubscribe_page": "unsubscribe on the web"}
    return [
        Cell(f"{item['count']:>6,}", "cyan"),
        Cell(name_of(item.get("from", ""))),
        Cell(item.get("subject", "")),
        Cell("".join(text for field, text in ways.items() if field in item), "yellow"),
    ]


def _invite_row(item: Json) -> list[Cell]:
    notes = [f"clashes with {title}" for title in item.get("clashes", ())]
    notes += ["answer in the outbox"] if "answer_in_outbox" in item else []
    return [
        Cell(f"{day_of(item.get('start'))} {_hours(item)}", "cyan"),
        Cell(name_of(item.get("organizer", ""))),
        Cell(item.get("title", "")),
        Cell(", ".join(notes), "yellow"),
    ]


def _event_row(item: Json) -> list[Cell]:
    place = Cell(item.get("location", ""), "dim")
    return [Cell(_hours(item), "cyan"), Cell(item.get("title", "")), place]


def _task_row(item: Json) -> list[Cell]:
    return [Cell(day_of(item.get("end")), "cyan"), Cell(item.get("title", ""))]


def _outbox_row(item: Json) -> list[Cell]:
    return [Cell(item["status"].replace("_", " "), "yellow"), Cell(item.get("summary", ""))]


def _hours(item: Json) -> str:
    return hours_of(item.get("start", ""), item.get("end", ""))


_SECTIONS: dict[str, tuple[str, Callable[[Json], list[Cell]]]] = {
    "needs_reply": ("Needs a reply", _mail_row),
    "waiting_on": ("Waiting on", _mail_row),
    "new": ("Also new", _mail_row),
    "bulk": ("Bulk", _bulk_row),
    "invites": ("Open invitations", _invite_row),
    "events": ("Today", _event_row),
    "tasks": ("Tasks due", _task_row),
    "outbox": ("In the outbox", _outbox_row),
}


def _folded(cells: list[Cell]) -> list[list[Cell]]:
    """With the last cell under the one before it."""
    *first, last = cells
    return [first, [*[Cell("")] * (len(first) - 1), last]] if last.text else [first]


def show_briefing(result: Json) -> None:
    names = [name for name in _SECTIONS if name in result]
    is_narrow = sys.stdout.isatty() and shutil.get_terminal_size().columns < _WIDE
    for name in names:
        title, row = _SECTIONS[name]
        say(title if name == names[0] else "\n" + title, "bold")
        key = "operation" if name == "outbox" else "id"
        rows = [[Cell(item[key], "dim"), *row(item)] for item in result[name]]
        if row in (_mail_row, _invite_row) and is_narrow:
            rows = [line for cells in rows for line in _folded(cells)]
        print_table(rows, shrinkable=range(2, len(rows[0])))
    if "incomplete" in result:
        result["incomplete"] = re.sub(r"more='(\w+:\d+)'", r"--more \1", result["incomplete"])
    if not names:
        say("Nothing needs you, and nothing is new.", "dim")
