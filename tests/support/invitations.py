"""Invitations, and the replies to them."""

from email import message_from_bytes
from email.policy import default

import icalendar

from tests.support.calendars import calendar, event
from tests.support.mail import mail

GRACE = "grace@example.com"


def meeting(to, *lines, uid="m1", sequence=0, day="20400305", organizer=GRACE):
    return event(
        f"SEQUENCE:{sequence}",
        "DTSTAMP:20260301T090000Z",
        f"DTSTART;TZID=W. Europe Standard Time:{day}T100000",
        f"DTEND;TZID=W. Europe Standard Time:{day}T110000",
        "SUMMARY:Budget für 2040",
        f'ORGANIZER;CN="Okafor, Grace":mailto:{organizer}',
        "ATTENDEE;PARTSTAT=ACCEPTED:mailto:bo@example.net",
        f"ATTENDEE;CN=Ada;PARTSTAT=NEEDS-ACTION;RSVP=TRUE:MAILTO:{to}",
        *lines,
        uid=uid,
    )


def invitation(name, text, method="REQUEST", kind="text/calendar", **headers):
    """Its Message-ID is `<name@x>`."""
    content = calendar(f"METHOD:{method}\r\n", text).encode()
    files = [("invite.ics", kind, content)]
    return mail(name, message_id=f"{name}@x", attachments=files, **headers)


def reply_in(received):
    """The mail and its one event."""
    message = message_from_bytes(received.raw, policy=default)
    [part] = [each for each in message.walk() if each.get_content_type() == "text/calendar"]
    parsed = icalendar.Calendar.from_ical(part.get_content())
    assert part.get_param("method") == parsed["METHOD"] == "REPLY"
    [answered] = parsed.walk("VEVENT")
    return message, answered
