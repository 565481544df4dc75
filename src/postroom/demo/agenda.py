"""Writes the sample calendar and address book, to go with the sample mailbox."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from postroom.agenda.components import HEAD
from postroom.agenda.lines import folded_text
from postroom.demo.mailbox import OWNER

# {days[n]} is n days from today. The walk-through is the invitation in the mailbox, which is in
# UTC; so is the press check, so that the two clash in every zone.
_EVENTS = {
    "planning@example.org": """SUMMARY:Studio planning with Jonas
        DTSTART:{days[0]}T090000
        DURATION:PT30M
        RRULE:FREQ=WEEKLY""",
    "dentist@example.org": """SUMMARY:Dentist
        DTSTART:{days[1]}T083000
        DURATION:PT45M""",
    "lunch@example.org": """SUMMARY:Lunch with Elin
        DTSTART:{days[2]}T120000
        DURATION:PT1H
        LOCATION:Harbour café""",
    "walk-through@museum.example.org": f"""SUMMARY:Walk-through of the new wing
        SEQUENCE:0
        DTSTART:{{days[3]}}T130000Z
        DTEND:{{days[3]}}T143000Z
        LOCATION:Maritime Museum\\, staff entrance
        ORGANIZER;CN=Henrik Dahl:mailto:henrik@museum.example.org
        ATTENDEE;PARTSTAT=NEEDS-ACTION;RSVP=TRUE:mailto:{OWNER}""",
    "press-check@example.org": """SUMMARY:Press check
        DTSTART:{days[3]}T140000Z
        DURATION:PT1H
        LOCATION:Northlight Print""",
    "fair@example.org": """SUMMARY:Paper fair
        DTSTART;VALUE=DATE:{days[5]}
        DTEND;VALUE=DATE:{days[7]}""",
}
_TASKS = {
    "samples@example.org": "SUMMARY:Order matt sign samples\nDUE;VALUE=DATE:{days[2]}",
    "lease@example.org": "SUMMARY:Sign the studio lease\nDUE;VALUE=DATE:{days[6]}\nPRIORITY:1",
}
_PEOPLE = (
    ("Elin", "Lindqvist", "elin@example.net", ""),
    ("Éloïse", "Garnier", "eloise@atelier.example.net", ""),
    ("Henrik", "Dahl", "henrik@museum.example.org", "Maritime Museum"),
    ("Jonas", "Berg", "jonas@example.org", ""),
    ("Marta", "Okafor", "marta@harbourside.example.com", "Harbourside Lettings"),
)


def create_calendar(path: Path, now: datetime) -> None:
    days = [f"{now + timedelta(days=ahead):%Y%m%d}" for ahead in range(8)]
    # Older than the invitation, which would otherwise count as out of date.
    stamp = f"DTSTAMP:{now.astimezone(UTC) - timedelta(days=3):%Y%m%dT%H%M%SZ}"
    lines = ["BEGIN:VCALENDAR", *HEAD]
    for kind, entries in (("VEVENT", _EVENTS), ("VTODO", _TASKS)):
        for uid, text in entries.items():
            own = map(str.strip, text.format(days=days).splitlines())
            lines += [f"BEGIN:{kind}", f"UID:{uid}", stamp, *own, f"END:{kind}"]
    path.write_bytes(folded_text([*lines, "END:VCALENDAR"]).encode())


def create_book(path: Path) -> None:
    lines = []
    for number, (first, last, email, organization) in enumerate(_PEOPLE):
        lines += ["BEGIN:VCARD", "VERSION:3.0", f"UID:person-{number}", f"FN:{first} {last}"]
        lines += [f"N:{last};{first};;;", f"EMAIL:{email}", f"TEL:+1 202 555 010{number}"]
        lines += [f"ORG:{organization}"] if organization else []
        lines.append("END:VCARD")
    path.write_bytes(folded_text(lines).encode())
