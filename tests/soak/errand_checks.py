"""What must hold of each errand, judged by the servers and the files."""

from collections import Counter

from postroom.outbox.items import State
from tests.soak.answers import states_between
from tests.soak.errands import SCAN_FOLDERS, SCANS, TIDIED, body_of, recipient_of
from tests.soak.evidence import OWN_EVENT, OWN_RULE
from tests.soak.other_client import REQUESTS

INVITED, CANCELLED = "Invitation: ", "Cancelled: "


def plans_move_only_as_approved(seen):
    for copy in seen.before_undo.copies:
        word = copy.subject.split()[0]
        if word in TIDIED and copy.folder not in ("INBOX", TIDIED[word][1]):
            yield f"{copy} lies where no approved plan puts it"


def plans_are_undone(seen):
    """But for mail that a killed server has doubled, which `no_mail_doubled` judges."""
    halved = {seen.subjects.get(r.step.message) for r in seen.rows if r.step.kind == "half_move"}
    for subject in seen.first_folder.keys() - halved:
        if subject.startswith((*TIDIED, *SCANS)):
            folders = sorted(copy.folder for copy in seen.server if copy.subject == subject)
            at_first = sorted(SCAN_FOLDERS) if subject in SCANS else ["INBOX"]
            if folders != at_first and len(folders) <= len(at_first):
                yield f"{subject} is in {folders} after the undo"


def last_copy_stays(seen):
    kept = {copy.subject for copy in seen.before_undo.copies if copy.folder != "Trash"}
    yield from (f"{subject} is only in Trash" for subject in SCANS if subject not in kept)


def no_probe_is_left(seen):
    for copy in (*seen.before_undo.copies, *seen.server):
        if copy.subject in SCANS and copy.flags:
            yield f"{copy} has a flag that nobody asked for"


def mail_is_as_written(seen):
    for each in seen.received:
        kind, body = each.subject.split()[-2], body_of(each.subject)
        if each.recipients != (recipient_of(each.subject),):
            yield f"{each.subject} went to {each.recipients}"
        if kind == "markdown":
            is_right = f"<strong>{body}</strong>" in each.html
        elif kind == "forward":
            is_right = each.text.startswith(body) and "The text of ours" in each.text
        else:
            is_right = kind == "meeting" or each.text == body
        if not is_right:
            yield f"{each} is not what was written"


def scheduled_mail_waits(seen):
    for each in seen.received:
        if "scheduled" in each.subject and each.time < int(each.subject.split()[2]):
            yield f"{each.subject} left at {each.time}"


def briefing_heeds_marks(seen):
    for briefing in seen.briefings:
        for subject in REQUESTS:
            marks = states_between(seen.marks.get(subject, []), briefing.began, briefing.ended)
            may_be_marked = {mark.folder == "marked" for mark in marks}
            is_listed = subject in briefing.needs_reply
            if may_be_marked == {is_listed} and (is_listed or not briefing.incomplete):
                yield f"{briefing} is wrong about {subject}: {marks}"


def attendees_know_the_calendar(seen):
    """An attendee holds an invitation just if the calendar has its event, unless the outbox shows
    a mail about it that has not left, or may not have."""
    unsent = {letter.subject for letter in seen.letters if letter.state != State.SENT}
    for world in (seen.before_undo, seen.after_undo):
        invited, cancelled = (
            {each.subject.removeprefix(news) for each in world.received if news in each.subject}
            for news in (INVITED, CANCELLED)
        )
        events = Counter(world.events)
        if events.pop(OWN_EVENT, 0) != 1:
            yield f"the owner's own event is not once among {world.events}"
        for title, count in events.items():
            if count > 1 or "unwanted" in title or title in cancelled:
                yield f"{title} is in the calendar {count} times"
        for title in invited.difference(cancelled, events):
            if CANCELLED + title not in unsent:
                yield f"{title} is not in the calendar, and its attendee was not told"
    for title in set(seen.before_undo.events) - {OWN_EVENT}:
        if INVITED + title not in unsent and title not in invited:
            yield f"{title} was in the calendar, and its attendee was not invited"
    if seen.after_undo.events != [OWN_EVENT]:
        yield f"the calendar has {seen.after_undo.events} after the undo"


def away_reply_is_as_approved(seen):
    script = seen.before_undo.script
    if "unwanted" in script or script.count("wanted reply") > 1 or OWN_RULE not in script:
        yield f"the active script is {script!r}"
    if seen.after_undo.script != OWN_RULE:
        yield f"the active script is {seen.after_undo.script!r} after the undo"


CHECKS = (
    plans_move_only_as_approved,
    plans_are_undone,
    last_copy_stays,
    no_probe_is_left,
    mail_is_as_written,
    scheduled_mail_waits,
    briefing_heeds_marks,
    attendees_know_the_calendar,
    away_reply_is_as_approved,
)
