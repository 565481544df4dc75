"""The owner's answer to an invitation: as an iTIP REPLY, and as a calendar keeps it."""

from postroom.agenda.clocks import wall_of, write_wall
from postroom.agenda.components import ENTRY_NAMES, HEAD, Component, zone_ids
from postroom.agenda.entries import Entry, person_of
from postroom.agenda.invitations import Invitation, revision_of, senders_for
from postroom.agenda.lines import escape, parse_line, write_line
from postroom.agenda.series import Series
from postroom.model.errors import Stale, Unsupported

_ECHOED = ("UID", "RECURRENCE-ID", "DTSTART", "DTEND", "DUE", "DURATION", "SUMMARY")
_SCHEDULING = ("SCHEDULE-AGENT", "SCHEDULE-FORCE-SEND", "SCHEDULE-STATUS")


def reply_text(invitation: Invitation, attendee: str, answer: str, comment: str, now: int) -> str:
    """RFC 5546 3.2.3."""
    series = invitation.series
    replies = []
    for entry in [series.master] if series.master else series.overrides.values():
        asked = entry.component
        lines = [line for name in _ECHOED for line in asked.written(name)[:1]]
        lines += [f"SEQUENCE:{asked.number('SEQUENCE')}", f"DTSTAMP:{write_wall(wall_of(now))}Z"]
        lines += [_with(line, {}, _SCHEDULING) for line in asked.written("ORGANIZER")[:1]]
        names = [p.name for p in entry.attendees if p.email.lower() == attendee.lower() and p.name]
        parameters = {"PARTSTAT": answer.upper()} | ({"CN": names[0]} if names else {})
        lines.append(write_line("ATTENDEE", f"mailto:{attendee}", parameters))
        lines += [write_line("COMMENT", escape(comment))] if comment else []
        replies.append(Component(asked.name, lines))
    used = zone_ids(replies)
    zones = [zone for zone in series.calendar.named("VTIMEZONE") if zone.text("TZID") in used]
    return Component("VCALENDAR", [*HEAD, "METHOD:REPLY"], zones + replies).serialized()


def with_answer(
    stored: str | None,
    invitation: Invitation,
    sender: str,
    attendee: str,
    answer: str,
    *,
    on_server: bool,
) -> str:
    """The calendar's record once it has the invitation, which `sender` mailed, and the answer.

    Raises: Stale, Unsupported, where the stored event must stay as it is.
    """
    incoming = Series(invitation.text)
    for entry in incoming.entries:
        entry.component.children = []  # alarms are the owner's to set, and some send mail
    series = incoming if stored is None else _merged(Series(stored), incoming, invitation, sender)
    own = [attendee.lower()]
    usual = series.master.answer_of(own) if series.master and incoming.master else None
    asked = {series.slot(e.recurrence_id) if e.recurrence_id else None for e in incoming.entries}
    for entry in series.entries:
        slot = series.slot(entry.recurrence_id) if entry.recurrence_id else None
        if slot in asked or entry.answer_of(own) == usual:
            _set_answer(entry.component, attendee, answer)
        if on_server:  # or the server would send a reply of its own (RFC 6638 7.1)
            lines = entry.component.written("ORGANIZER")
            agent = {"SCHEDULE-AGENT": "CLIENT"}
            entry.component.set("ORGANIZER", *(_with(x, agent, _SCHEDULING) for x in lines))
    return series.calendar.serialized()


def _merged(stored: Series, incoming: Series, invitation: Invitation, sender: str) -> Series:
    if not stored.main or not invitation.is_about(stored):
        raise Unsupported("It holds another event with the same UID.")
    if stored.is_damaged:
        raise Unsupported("Its copy of the event cannot be read in full.")
    is_trusted = sender.lower() in senders_for(stored.main)
    children = stored.calendar.children
    for entry in incoming.entries:
        old = _same_entry(stored, entry)
        if old and revision_of(old)[0] > revision_of(entry)[0]:
            if entry is incoming.main:
                raise Stale("It holds a newer version of the event.")
        elif not is_trusted:
            if not old or revision_of(old)[0] < revision_of(entry)[0]:
                raise Unsupported("The mail would change its event, and is not the organizer's.")
        elif not old:
            children.append(entry.component)
        elif revision_of(old) < revision_of(entry):
            old.component.lines = entry.component.lines
    defined = {zone.text("TZID") for zone in stored.calendar.named("VTIMEZONE")}
    missing = set(zone_ids(stored.calendar.named(*ENTRY_NAMES))) - defined
    children[:0] = [z for z in incoming.calendar.named("VTIMEZONE") if z.text("TZID") in missing]
    merged = Series(stored.calendar.serialized())
    if not (is_trusted and incoming.master):
        return merged
    # A series that has moved leaves its changed occurrences behind.
    gone = [
        entry.component
        for slot, entry in merged.overrides.items()
        if not merged.has_slot(slot) and not _same_entry(incoming, entry)
    ]
    merged.calendar.children = [each for each in merged.calendar.children if each not in gone]
    return Series(merged.calendar.serialized())


def _same_entry(series: Series, entry: Entry) -> Entry | None:
    moment = entry.recurrence_id
    return series.overrides.get(series.slot(moment)) if moment else series.master


def _set_answer(component: Component, attendee: str, answer: str) -> None:
    def is_own(text: str) -> bool:
        line = parse_line(text)
        return bool(line and person_of(line).email.lower() == attendee.lower())

    lines = component.written("ATTENDEE")
    if not any(map(is_own, lines)):
        lines.append(write_line("ATTENDEE", f"mailto:{attendee}"))
    status = {"PARTSTAT": answer.upper()}
    component.set("ATTENDEE", *(_with(x, status, ("RSVP",)) if is_own(x) else x for x in lines))


def _with(text: str, parameters: dict[str, str], without: tuple[str, ...]) -> str:
    if not (line := parse_line(text)):
        return text
    kept = {key: value for key, value in line.parameters.items() if key not in without}
    return write_line(line.name, line.value, kept | parameters)
