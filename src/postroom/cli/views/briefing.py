"""The briefing and the results of follow_up, laid out for people."""

from collections.abc import Callable
from datetime import date

from postroom.cli.invocation import Invocation
from postroom.cli.tables import TerminalCell, print_table
from postroom.cli.terminal import say
from postroom.cli.views.agenda import day_of, hours_of
from postroom.cli.views.hits import name_of
from postroom.features.briefing.older import older_note
from postroom.features.results import Json, local_today
from postroom.model.wording import counted, to_minute
from postroom.system.installation import own_command

_CLEAR_DAYS = 21  # for so long, a weekday and a number name a day
_COUNTED = {"older": "older open thread", "snoozed": "snoozed thread", "reminders": "reminder"}
_MAIN_COLUMNS = {"events": 2, "tasks": 2, "birthdays": 1, "outbox": 2}
_MARKABLE = ("needs_reply", "waiting_on", "promised", "older")
_MARKED = {
    "done": "Marked {threads} as done.",
    "snooze": "Snoozed {threads} until {until}.",
    "remind": "The briefing will remind you of {threads} if nobody answers by {until}.",
    "unmark": "Unmarked {threads}.",
}


def show_briefing(result: Json, asked: Invocation) -> None:
    names = [name for name in _SECTIONS if name in result]
    for name in names:
        title, row = _SECTIONS[name]
        say(title if name == names[0] else "\n" + title, "bold")
        key = "operation" if name == "outbox" else "id"
        rows = [[TerminalCell(item[key], "dim"), *row(item)] for item in result[name]]
        notes = [_notes(item) for item in result[name]]
        print_table(rows, notes, main=_MAIN_COLUMNS.get(name, 3))
    if "incomplete" in result:  # a hint says that
        counting = older_note(result.get("older_total", 0), None, is_listed=False)
        result["incomplete"] = result["incomplete"].replace(counting.strip(), "").strip()
    if not names:
        say("Nothing needs you, and nothing is new.", "dim")
    if hints := _hints(result):
        say("\n" + "\n".join(hints), "dim")


def _hints(result: Json) -> list[str]:
    program = own_command()
    hints = [
        f"{counted(result[f'{name}_total'], noun)}: {program} briefing --more {name}"
        for name, noun in _COUNTED.items()
        if f"{name}_total" in result and name not in result
    ]
    if "snoozed" in result or "reminders" in result:
        hints.append(f"To take a mark off: {program} unmark ID")
    elif any(name in result for name in _MARKABLE):
        hints.append(f"To mark a thread: {program} done ID, or snooze or remind ID --until friday")
    return hints


def show_marked(result: Json, asked: Invocation) -> None:
    action = asked.arguments["action"]
    if result["changed"]:
        until = f"{day_of(result['until'])} {result['until'][11:16]}" if "until" in result else ""
        say(_MARKED[action].format(threads=counted(result["changed"], "thread"), until=until))
    if "unchanged" in result:
        say(f"{counted(result['unchanged'], 'thread')} needed no change.")
    for failure in result.get("failed", ()):
        asked.warn(failure["message"], "red")
    if result["changed"]:
        say(f"To take it back: {asked.command('undo', result['operation'])}", "dim")


def _notes(item: Json) -> list[TerminalCell]:
    """The lines under an item's row."""
    reasons = [_SECTIONS[item["kind"]][0].lower()] if item.get("kind") in _MARKABLE else []
    reasons += [item.get("why", ""), *(f"clashes with {each}" for each in item.get("clashes", ()))]
    reasons += ["answer in the outbox"] if "answer_in_outbox" in item else []
    notes = [TerminalCell(f"“{item['asks']}”")] if "asks" in item else []
    if said := ", ".join(filter(None, reasons)):
        notes.append(TerminalCell(said, "yellow"))
    return notes


def _mail_row(item: Json) -> list[TerminalCell]:
    emphasis = "bold" if item.get("unread") else ""
    person = item["to"][0] if "to" in item else item.get("from", "")
    return [
        TerminalCell(_short_day(item.get("arrived") or item.get("date")), "cyan"),
        TerminalCell(name_of(person), emphasis),
        TerminalCell(item.get("subject", "(no subject)"), emphasis),
        _deadline(item),
    ]


def _short_day(moment: str | None) -> str:
    if not moment:
        return ""
    day = date.fromisoformat(moment[:10])
    return f"{day:%a %d}" if abs((local_today() - day).days) <= _CLEAR_DAYS else day.isoformat()


def _deadline(item: Json) -> TerminalCell:
    if "until" in item:
        return TerminalCell(f"until {to_minute(item['until'])}", "cyan")
    if "due" not in item:
        return TerminalCell("")
    is_pressing = item["due"][:10] <= local_today().isoformat()
    return TerminalCell(f"due {_short_day(item['due'])}", "red" if is_pressing else "cyan")


def _bulk_row(item: Json) -> list[TerminalCell]:
    ways = {"unsubscribe": "can unsubscribe", "unsubscribe_page": "unsubscribe on the web"}
    return [
        TerminalCell(counted(item["count"], "message"), "cyan"),
        TerminalCell(name_of(item.get("from", ""))),
        TerminalCell(item.get("subject", "")),
        TerminalCell("".join(text for field, text in ways.items() if field in item), "yellow"),
    ]


def _invite_row(item: Json) -> list[TerminalCell]:
    return [
        TerminalCell(f"{day_of(item.get('start'))} {hours_of(item)}", "cyan"),
        TerminalCell(name_of(item.get("organizer", ""))),
        TerminalCell(item.get("title", "")),
    ]


def _event_row(item: Json) -> list[TerminalCell]:
    place = TerminalCell(item.get("location", ""), "dim")
    return [TerminalCell(hours_of(item), "cyan"), TerminalCell(item.get("title", "")), place]


def _task_row(item: Json) -> list[TerminalCell]:
    return [TerminalCell(day_of(item.get("end")), "cyan"), TerminalCell(item.get("title", ""))]


def _birthday_row(item: Json) -> list[TerminalCell]:
    years = counted(item["years"], "year") if "years" in item else ""
    return [TerminalCell(item.get("name", "")), TerminalCell(item["occasion"]), TerminalCell(years)]


def _outbox_row(item: Json) -> list[TerminalCell]:
    return [
        TerminalCell(item["status"].replace("_", " "), "yellow"),
        TerminalCell(item.get("summary", "")),
    ]


_SECTIONS: dict[str, tuple[str, Callable[[Json], list[TerminalCell]]]] = {
    "needs_reply": ("Needs a reply", _mail_row),
    "waiting_on": ("Waiting on", _mail_row),
    "promised": ("You promised", _mail_row),
    "new": ("Also new", _mail_row),
    "bulk": ("Bulk", _bulk_row),
    "invites": ("Open invitations", _invite_row),
    "events": ("Today", _event_row),
    "tasks": ("Tasks due", _task_row),
    "birthdays": ("Birthdays and anniversaries", _birthday_row),
    "outbox": ("In the outbox", _outbox_row),
    "older": ("Older, and still open", _mail_row),
    "snoozed": ("Snoozed", _mail_row),
    "reminders": ("Reminders", _mail_row),
}
