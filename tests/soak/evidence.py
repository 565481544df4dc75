"""What the servers, the files and postroom hold once the faults have stopped."""

import time
from dataclasses import dataclass
from typing import NamedTuple
from unittest.mock import patch

import icalendar

from postroom.changes import journal
from postroom.model.sender import MailPayload
from postroom.outbox import store
from postroom.outbox.items import State
from tests.soak.other_client import read
from tests.support.room import Refused

OWN_EVENT = "Dentist"
OWN_RULE = 'if header :contains "subject" "lottery" { discard; }\r\n'
_LONGEST_SETTLING = 120


class Letter(NamedTuple):
    """A mail in the outbox."""

    subject: str
    item: str
    state: State | None


class Arrival(NamedTuple):
    """A mail that the SMTP server got."""

    subject: str
    text: str
    html: str
    recipients: tuple
    time: float


class World(NamedTuple):
    """All that the errands change, as read without postroom."""

    copies: list
    events: list  # their titles
    script: str  # the active one
    received: list


@dataclass
class Evidence:
    before_undo: World
    after_undo: World  # of every errand
    first_folder: dict  # by subject, of all mail that should exist
    catalog: dict  # by query, the subjects that it finds
    by_uid: dict  # the subject that each (folder, uid) gives
    subjects: dict  # by message id
    rows: list  # the journal's, oldest first
    operations: dict  # serials by id
    reported: list  # (operation, changed, when), as the tools answered
    outbox: list
    letters: list
    approved: set  # the items' ids
    crashes: list
    answers: list  # of searches and counts
    briefings: list
    marks: dict  # see `Crew`
    changes: dict  # by subject, those that the other client made
    row_times: dict  # by serial, the second in which each was first written
    abandoned: dict  # see `Link`

    @property
    def server(self):
        return self.after_undo.copies

    @property
    def received(self):
        return self.after_undo.received


def queries(folder):
    return {
        f"in:{folder}": lambda copy: True,
        f"in:{folder} is:unread": lambda copy: "\\Seen" not in copy.flags,
        f"in:{folder} is:flagged": lambda copy: "\\Flagged" in copy.flags,
        f"in:{folder} body:text": lambda copy: "text" in copy.body,
    }


@patch.object(journal, "AFTERMATH_SECONDS", 0)  # no command is on its way any more
def gather(soak, worker):
    """postroom gets to recover and to finish what was approved, then to undo, then one sync."""
    tools, errands, crew, other = worker.tools, worker.errands, soak.crew, soak.other
    tools.list_operations()
    tools.manage_folder(action="subscribe", name="Projects")  # a change clears leftover probes
    _finish(errands)
    before_undo = _world(soak)
    errands.take_all_back()
    for item in errands.outbox.waiting():
        if item.summary.startswith("undo") and item.state in (State.AWAITING_REVIEW, State.FAILED):
            errands.decide(item)
    _finish(errands)
    tools.sync_mail()
    errands.brief()
    crew.stop()
    after_undo = _world(soak)
    folders = {"Sent", "Trash", *other.first_folder.values()}
    hits = {
        query: tools.walk("search_mail", query=query, limit=100)
        for folder in folders.union(copy.folder for copy in after_undo.copies)
        for query in queries(folder)
    }
    with tools.room.state.reading() as db:
        operations = dict(db.rows("SELECT id, serial FROM operations"))
        rows = [row for serial in operations.values() for row in journal.rows_of(db, serial)]
        items = [store.load(db, each) for each in store.in_states(db, [*State])]
    return Evidence(
        before_undo,
        after_undo,
        dict(other.first_folder),
        {query: sorted(hit["subject"] for hit in found) for query, found in hits.items()},
        {(copy.folder, copy.uid): _subject_at(tools, copy) for copy in after_undo.copies},
        {hit["id"]: hit["subject"] for found in hits.values() for hit in found},
        sorted(rows, key=lambda row: row.serial),
        operations,
        list(crew.changed),
        items,
        [
            Letter(read(payload.raw)[0], item.id, outcome.state)
            for item in items
            for payload, outcome in zip(item.payloads, item.outcomes, strict=True)
            if isinstance(payload, MailPayload)
        ],
        set(crew.approved),
        list(crew.crashes),
        list(crew.answers),
        list(crew.briefings),
        {subject: list(changes) for subject, changes in crew.marks.items()},
        {subject: list(changes) for subject, changes in other.history.items()},
        {row.serial: row.time for row in rows},
        dict(soak.link.abandoned),
    )


def _finish(errands):
    """Wait for scheduled mail, and for plans that run in the background."""
    state, deadline = errands.tools.room.state, time.monotonic() + _LONGEST_SETTLING
    while time.monotonic() < deadline:
        with state.writing() as db:  # as if its pauses were over
            db.run("UPDATE outbox SET next_try = coalesce(send_at, 0)")
        list(errands.outbox.deliver_due())
        with state.reading() as db:
            if not store.in_states(db, [State.APPROVED, State.SENDING]):
                return
        time.sleep(0.2)


def _world(soak):
    events = icalendar.Calendar.from_ical(soak.calendar.read_bytes()).walk("VEVENT")
    scripts, active = soak.site.scripts()
    return World(
        soak.other.copies(),
        [str(each["SUMMARY"]) for each in events],
        scripts.get(active, ""),
        [Arrival(*read(each.raw), each.recipients, when) for each, when in soak.faults.arrivals],
    )


def _subject_at(tools, copy):
    try:
        return tools.read_mail(ids=f"work:{copy.folder}:{copy.uid}")["items"][0]["subject"]
    except Refused as refusal:
        return str(refusal)
