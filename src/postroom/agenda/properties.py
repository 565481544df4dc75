"""Setting all but the times of an event or task."""

from collections.abc import Sequence

from postroom.agenda.components import Component
from postroom.agenda.entries import Entry, person_of
from postroom.agenda.lines import escape, parse_line, write_line
from postroom.agenda.wishes import Invitee, Wishes
from postroom.model.errors import InvalidArgument, PermissionDenied

_TEXTS = {"title": "SUMMARY", "location": "LOCATION", "description": "DESCRIPTION"}
_PLAIN = {**_TEXTS, "status": "STATUS", "categories": "CATEGORIES", "priority": "PRIORITY"}
# Other forms of a text, which programs would show in place of the new one.
_TWINS = {"description": "X-ALT-DESC", "location": "X-APPLE-STRUCTURED-LOCATION"}
_EVENT_STATES = ("confirmed", "tentative", "cancelled")
_TASK_STATES = ("needs-action", "in-process", "completed", "cancelled")


def set_properties(entry: Entry, wishes: Wishes, addresses: Sequence[str], now: str) -> None:
    """`addresses` are the owner's, the one to organize as first."""
    component = entry.component
    for field in wishes.clear:
        for name in filter(None, (_PLAIN.get(field), _TWINS.get(field))):
            component.set(name)
    for field, name in _TEXTS.items():
        if (text := getattr(wishes, field)) is not None and text.strip() != component.text(name):
            component.set(name, write_line(name, escape(text)))
            if field in _TWINS:
                component.set(_TWINS[field])
    if wishes.categories:
        names = ",".join(escape(name.strip()) for name in wishes.categories)
        component.set("CATEGORIES", write_line("CATEGORIES", names))
    if wishes.priority is not None:
        component.set("PRIORITY", f"PRIORITY:{wishes.priority}")
    (_set_progress if entry.is_task else _set_standing)(component, wishes, now)
    if wishes.reminders is not None or "reminders" in wishes.clear:
        _set_reminders(entry, wishes.reminders or ())
    if wishes.attendees is not None or "attendees" in wishes.clear:
        _set_attendees(entry, wishes.attendees or (), addresses)


def _set_status(component: Component, status: str | None, allowed: Sequence[str]) -> None:
    if status and status not in allowed:
        raise InvalidArgument(f"status must be one of {', '.join(allowed)} here, not {status}.")
    if status:
        component.set("STATUS", f"STATUS:{status.upper()}")


def _set_standing(event: Component, wishes: Wishes, _: str) -> None:
    if wishes.percent_complete is not None:
        raise InvalidArgument("percent_complete is for tasks, and this is an event.")
    _set_status(event, wishes.status, _EVENT_STATES)
    if wishes.busy is not None:
        event.set("TRANSP", "TRANSP:OPAQUE" if wishes.busy else "TRANSP:TRANSPARENT")


def _set_progress(task: Component, wishes: Wishes, now: str) -> None:
    if wishes.busy is not None:
        raise InvalidArgument("busy is for events, and this is a task.")
    status, percent = wishes.status, wishes.percent_complete
    if status is None and percent is not None:
        status = {0: "needs-action", 100: "completed"}.get(percent, "in-process")
    _set_status(task, status, _TASK_STATES)
    if status == "completed":
        percent = 100
        task.set("COMPLETED", *task.written("COMPLETED") or [f"COMPLETED:{now}"])
    elif status or "status" in wishes.clear:
        task.set("COMPLETED")
        if task.number("PERCENT-COMPLETE") == 100:
            task.set("PERCENT-COMPLETE")
    if percent is not None:
        task.set("PERCENT-COMPLETE", f"PERCENT-COMPLETE:{percent}")


def _set_reminders(entry: Entry, minutes: Sequence[int]) -> None:
    if minutes and not entry.anchor:
        raise InvalidArgument("A task needs a start or an end before it can have reminders.")
    had = entry.reminders
    children = entry.component.children
    children[:] = [each for each in children if entry.reminder_in(each) in (None, *minutes)]
    related = "" if entry.start else ";RELATED=END"
    for each in dict.fromkeys(minutes):
        if each not in had:
            lines = ["ACTION:DISPLAY", "DESCRIPTION:Reminder", f"TRIGGER{related}:-PT{each}M"]
            children.append(Component("VALARM", lines))


def _set_attendees(entry: Entry, people: Sequence[Invitee], addresses: Sequence[str]) -> None:
    """Those who stay keep their answer, and whatever else their line says."""
    component, organizer = entry.component, entry.organizer
    if organizer and organizer.email.lower() not in addresses:
        raise PermissionDenied(
            f"Only its organizer, {str(organizer)[:200]}, can change who attends.",
            hint="Ask them by mail.",
        )
    if people and not organizer:
        if not addresses:
            raise InvalidArgument(
                "Attendees need an organizer, and the owner has no address here.",
                hint="The owner can set `email` in the calendar's section of the configuration.",
            )
        component.set("ORGANIZER", write_line("ORGANIZER", f"mailto:{addresses[0]}"))
    known = {
        person_of(line).email.lower(): (written, line)
        for written in component.written("ATTENDEE")
        if (line := parse_line(written))
    }
    lines = {email: known[email][0] for email in addresses if people and email in known}
    for person in people:
        email = person.email.lower()
        asked = {"CN": person.name, "ROLE": person.role}
        asked = {name: value for name, value in asked.items() if value}
        if email not in known:
            fresh = {"ROLE": "REQ-PARTICIPANT", "PARTSTAT": "NEEDS-ACTION", "RSVP": "TRUE"}
            lines[email] = write_line("ATTENDEE", f"mailto:{person.email}", fresh | asked)
            continue
        lines[email], line = known[email]
        if asked.items() - line.parameters.items():
            lines[email] = write_line("ATTENDEE", line.value, {**line.parameters, **asked})
    component.set("ATTENDEE", *(lines[e] for e in dict.fromkeys([*known, *lines]) if e in lines))
