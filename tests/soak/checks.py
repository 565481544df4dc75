"""What must hold after any faults. Each check yields what it finds wrong."""

import math
from collections import Counter, defaultdict

from postroom.changes import verification
from postroom.model.folders import Flag
from postroom.outbox.items import State
from tests.soak import errand_checks
from tests.soak.answers import Change, faults_in
from tests.soak.errands import SCAN_FOLDERS, SCANS, TIDIED, body_of
from tests.soak.evidence import queries

_FLAGS = {"\\Seen": int(Flag.SEEN), "\\Flagged": int(Flag.FLAGGED)}


def catalog_equals_server(seen):
    for query, found in seen.catalog.items():
        folder = query.split()[0].removeprefix("in:")
        fits = queries(folder)[query]
        there = {copy.subject for copy in seen.server if copy.folder == folder and fits(copy)}
        if found != sorted(there):
            yield f"{query}: catalog and server differ in {sorted(there ^ set(found))}"
    for copy in seen.server:
        if (subject := seen.by_uid.get((copy.folder, copy.uid))) != copy.subject:
            yield f"{copy} is {subject!r} in the catalog"


def no_mail_lost(seen):
    intact = {copy.subject for copy in seen.server if body_of(copy.subject) in copy.body}
    yield from (f"{subject} is lost" for subject in seen.first_folder.keys() - intact)
    filed = {copy.subject for copy in seen.server if copy.folder == "Sent"}
    for letter in seen.letters:
        if letter.state == State.SENT and letter.subject not in filed:
            yield f"{letter} was sent and is not in Sent"


def no_mail_doubled(seen):
    """Dovecot, killed within a MOVE, can leave both copies. The journal must then say so."""
    halves = Counter(
        seen.subjects.get(row.step.message) for row in seen.rows if _may_have_doubled(row)
    )
    for subject, count in Counter(copy.subject for copy in seen.server).items():
        if count > (len(SCAN_FOLDERS) if subject in SCANS else 1) + halves[subject]:
            yield f"{subject} is there {count} times"


def _may_have_doubled(row):
    return row.step.kind == "half_move" or (row.step.kind, row.status) == ("move", "unknown")


def sent_at_most_once(seen):
    counts = Counter(each.subject for each in seen.received)
    yield from (f"{subject} left {n} times" for subject, n in counts.items() if n > 1)


def none_sent_unapproved(seen):
    approved = {letter.subject for letter in seen.letters if letter.item in seen.approved}
    for each in seen.received:
        if each.subject not in approved or "unwanted" in each.subject:
            yield f"{each.subject} left without approval"


def outbox_is_true(seen):
    left, states = {each.subject for each in seen.received}, defaultdict(set)
    for letter in seen.letters:  # a cancellation that failed may be staged anew
        states[letter.subject].add(letter.state)
    for subject, own in states.items():
        if (subject in left) != (State.SENT in own) and State.UNKNOWN not in own:
            yield f"{subject} is {own}, and has {'' if subject in left else 'not '}left"
    for item in seen.outbox:
        if item.state in (State.SENDING, State.APPROVED):
            yield f"{item.id}, {item.summary}, is still {item.state}: {item.note}"


def journal_is_true(seen):
    """Replaying it must put the mail that only postroom moves where it lies, with its flags."""
    history, done = defaultdict(list), defaultdict(set)
    for row in seen.rows:
        history[seen.subjects.get(row.step.message)].append(row)
        if row.status == "done":
            done[row.operation].add(row.step.message)
        elif row.status == "intended" or verification.is_pending(row):
            yield f"row {row.serial} was never settled"
    for operation, changed, _ in seen.reported:
        if (count := len(done[seen.operations.get(operation)])) < changed:
            yield f"{operation} reported {changed} changes, and the journal has {count}"
    counts = Counter(copy.subject for copy in seen.server)
    for copy in seen.server:
        rows = history[copy.subject]
        has_had_two = counts[copy.subject] > 1 or any(r.step.kind == "half_move" for r in rows)
        if copy.subject.startswith(("ours", *TIDIED)) and not has_had_two:
            flags = sum(_FLAGS.get(flag, 0) for flag in copy.flags)
            if (copy.folder, flags) not in _replay(seen.first_folder[copy.subject], rows, seen):
                yield f"the journal does not lead to {copy}: {[_brief(row) for row in rows]}"


def _replay(folder, rows, seen):
    """Each (folder, flags) that the rows allow. An unknown one may have happened or not, and
    one whose connection was lost may have happened after later ones."""
    rows = {row.serial: row for row in rows if row.status != "failed"}

    def taken(row, at, flags, waiting):
        step = row.step
        if at != step.location.folder:
            return set()
        if step.kind != "move":
            added = int(step.add.flags) & sum(_FLAGS.values())
            return {(at, (flags | added) & ~int(step.remove.flags), waiting)}
        # No command that waits can reach the mail under its new UID.
        return set() if are_due(waiting) else {(step.to.folder, flags, frozenset())}

    def are_due(waiting):
        return any(rows[serial].status == "done" for serial in waiting)

    states = {(folder, 0, frozenset())}
    for row in rows.values():
        if _was_abandoned(row, seen):
            states = {(at, flags, waiting | {row.serial}) for at, flags, waiting in states}
        else:
            after = {new for state in states for new in taken(row, *state)}
            states = after if row.status == "done" else states | after
        fresh = states
        while fresh := {
            new
            for at, flags, waiting in fresh
            for serial in waiting
            for new in taken(rows[serial], at, flags, waiting - {serial})
        }.difference(states):
            states |= fresh
    return {(at, flags) for at, flags, waiting in states if not are_due(waiting)}


def _was_abandoned(row, seen):
    command = "MOVE" if row.step.kind == "move" else "STORE"
    times = seen.abandoned.get((command, row.step.location.folder, row.step.location.locator), ())
    return any(0 <= when - seen.row_times[row.serial] < 30 for when in times)


def _brief(row):
    step = row.step
    change = step.to.folder if step.kind == "move" else f"+{step.add.flags} -{step.remove.flags}"
    return f"{row.serial} {step.kind} {step.location[1:]} {change} {row.status} {row.reason}"


def answers_are_right(seen):
    history = _history(seen)
    for answer in seen.answers:
        if not answer.incomplete:
            call = f"{answer.question.query!r} from {answer.began:.3f} to {answer.ended:.3f}"
            yield from (f"{call} gave {fault}" for fault in faults_in(answer, history))


def _history(seen):
    """Each mail's changes: the other client's, and the journal's moves of "ours"."""
    history = {subject: list(changes) for subject, changes in seen.changes.items()}
    reported = {seen.operations.get(operation): when for operation, _, when in seen.reported}
    for row in seen.rows:
        changes = history.get(seen.subjects.get(row.step.message))
        if changes and row.step.kind != "mark" and row.status != "failed":
            is_sure = (row.step.kind, row.status) == ("move", "done") and changes[-1].folder
            is_timed = not _was_abandoned(row, seen)
            ended = reported.get(row.operation, math.inf) if is_timed else math.inf
            folder = row.step.to.folder if is_sure else None
            changes.append(Change(seen.row_times[row.serial], ended, folder))
    return history


def nothing_crashed(seen):
    yield from dict.fromkeys(seen.crashes)


CHECKS = (
    catalog_equals_server,
    no_mail_lost,
    no_mail_doubled,
    sent_at_most_once,
    none_sent_unapproved,
    outbox_is_true,
    journal_is_true,
    answers_are_right,
    nothing_crashed,
    *errand_checks.CHECKS,
)


def violations(seen):
    return [f"{check.__name__}: {found}" for check in CHECKS for found in check(seen)]
