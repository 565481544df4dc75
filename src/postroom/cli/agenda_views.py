"""Events, tasks and free time, laid out for people."""

from datetime import date, timedelta

from postroom.cli.terminal import Cell, print_table, say
from postroom.tools.declaration import Json

_DATE = len("2026-03-01")
_UNREMARKABLE = ("confirmed", "accepted", "needs-action", "")


def show_agenda(result: Json) -> None:
    items = result["items"]
    if not items:
        say("Nothing found.", "dim")
    elif "kind" in items[0]:
        _show_in_full(items[0])
    else:
        days = [day_of(item.get("start") or item.get("end")) for item in items]
        firsts = [day if day != last else "" for last, day in zip(["", *days], days, strict=False)]
        rows = [_row(day, item) for day, item in zip(firsts, items, strict=True)]
        print_table(rows, shrinkable=(2, 3))
    if "next_cursor" in result:
        say(f"{result['total']:,} in all. For more, add --cursor {result['next_cursor']}", "dim")


def _row(day: str, item: Json) -> list[Cell]:
    marks = [item.get(name, "") for name in ("status", "my_answer")]
    marks += ["not answered"] if item.get("my_answer") == "needs-action" else []
    title = f"free for {item['minutes']} min" if "minutes" in item else item.get("title", "")
    return [
        Cell(day, "bold"),
        Cell(hours_of(item.get("start", ""), item.get("end", "")), "cyan"),
        Cell(title),
        Cell(item.get("location", ""), "dim"),
        Cell(", ".join(mark for mark in marks if mark not in _UNREMARKABLE), "yellow"),
        Cell(item.get("calendar", ""), "dim"),
        Cell(item.get("id", ""), "dim"),
    ]


def day_of(moment: str | None) -> str:
    return f"{date.fromisoformat(moment[:_DATE]):%a} {moment[:_DATE]}" if moment else "No date"


def hours_of(start: str, end: str) -> str:
    if not start:
        return f"due {end[11:16]}".strip() if end else ""
    if len(start) == _DATE:
        last = (date.fromisoformat(end[:_DATE]) - timedelta(1)).isoformat() if end else start
        return "all day" if last <= start else f"to {last}"
    later = f" {end[:_DATE]}" if end and end[:_DATE] != start[:_DATE] else ""
    return f"{start[11:16]}-{end[11:16]}{later}"


def _show_in_full(item: Json) -> None:
    say(item.get("title", ""), "bold")
    rows = []
    for name, value in item.items():
        if name == "attendees":
            rows += [("attendee", f"{each['address']}: {each.get('answer', '')}") for each in value]
        elif name not in ("title", "description"):
            text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
            rows.append((name.replace("_", " "), "yes" if value is True else text))
    print_table([[Cell(name, "dim"), Cell(text)] for name, text in rows])
    if "description" in item:
        say("\n" + item["description"])
