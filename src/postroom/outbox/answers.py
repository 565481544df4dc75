"""Answers to invitations in the outbox: finding, showing and, once sent, recording them."""

from collections.abc import Iterator
from pathlib import Path

from postroom.agenda.answers import with_answer
from postroom.agenda.invitations import Invitation
from postroom.changes import journal
from postroom.changes.mailboxes import Mailboxes
from postroom.changes.records import RecordChange, RecordEngine, Rewrite
from postroom.model.records import Review
from postroom.outbox import store
from postroom.outbox.items import Answer, Item
from postroom.system.database import Database
from postroom.system.transaction import Transaction


def answers_to(db: Transaction, invitation: Invitation) -> list[tuple[Item, Answer]]:
    """To any revision of it, oldest first."""
    serials = store.answering(db, event_name(invitation))
    items = filter(None, (store.load(db, serial, with_bytes=False) for serial in serials))
    return [(item, item.follow_up.answer) for item in items if item.follow_up.answer]


def event_name(invitation: Invitation) -> str:
    moment = invitation.entry.recurrence_id
    return f"{invitation.organizer} {moment.value if moment else ''} {invitation.uid}"


def described(text: str) -> Iterator[tuple[str, str]]:
    """For a review: what a calendar part answers, if it is a reply."""
    try:
        reply = Invitation(text)
    except ValueError:
        return
    entry = reply.entry
    for person in entry.attendees if reply.method == "REPLY" else ():
        yield "Answer", f"{person.answer.upper()}, for {person.email}"
        only = " (this occurrence only)" if reply.occurrence else ""
        yield "Event", f"{entry.title}, {entry.anchor.shown if entry.anchor else 'no time'}{only}"
        yield from (("Comment", each) for each in [entry.component.text("COMMENT")] if each)


def record_answer(state: Database, state_dir: Path, mailboxes: Mailboxes, answer: Answer) -> None:
    """As an operation of its own, since this can be undone and the mail cannot."""
    tool = "respond_to_invite"
    calendar = mailboxes.stores.for_changing(answer.calendar, tool)
    invitation = Invitation(answer.text)
    engine = RecordEngine(state, state_dir, calendar)
    with engine.holding():
        record = calendar.writable().get(invitation.uid)
        before = record.text if record else None
        on_server = calendar.is_shared or calendar.mails_attendees
        after = with_answer(
            before, invitation, answer.sender, answer.attendee, answer.status, on_server=on_server
        )
        if after == before:
            return
        review = Review(
            "The calendar's server may mail the organizer.", "", (invitation.organizer,)
        )
        change = RecordChange(
            calendar.key,
            [Rewrite(invitation.uid, before, after)],
            review_of_undo=review if calendar.mails_attendees else None,
        )
        title = " ".join(invitation.entry.title.split())[:80]
        summary = f'Record "{title}" as {answer.status} (the reply stays sent)'
        engine.apply(change, lambda db: journal.begin(db, tool, summary, [(calendar.key, "")]))
