"""A short soak, and that each of its checks can fail."""

import pickle
import time
from operator import attrgetter

import pytest

from postroom.changes.journal import StepStatus
from postroom.changes.verification import MAY_YET_HAPPEN
from postroom.outbox.items import State
from tests.soak import checks, errand_checks
from tests.soak.answers import Briefing, Change, Question
from tests.soak.errand_checks import CANCELLED, INVITED
from tests.soak.errands import TIDIED
from tests.soak.faults import WEIGHTS
from tests.soak.other_client import REQUESTS
from tests.soak.soak import soaking
from tests.soak.worker import PAGE

ERRANDS = (
    *("schedule", "send", "send_markdown", "forward", "send_each", "invite", "go_away"),
    *("clean_up", "sort", "remove_duplicates", "follow_up"),
)


def _move(seen):
    moves = (row for row in seen.rows if row.step.kind == "move")
    return next(row for row in moves if seen.subjects[row.step.message].startswith("ours"))


def _moved_copy(seen):
    subject = seen.subjects[_move(seen).step.message]
    return next(each for each in seen.server if each.subject == subject)


def _answering(**changes):
    """The list of "theirs", as if it had come long after the mail."""

    def spoil(seen):
        late = seen.answers[-1]._replace(began=time.time() + 3600, ended=time.time() + 3600)
        seen.answers[:] = [late]
        assert not list(checks.answers_are_right(seen))
        seen.answers[:] = [late._replace(**changes)]

    return spoil


def _leave_pending(seen):
    row = _move(seen)
    row.status, row.reason = StepStatus.UNKNOWN, MAY_YET_HAPPEN


def _answer_from_before_a_delivery(seen):
    long_ago = seen.answers[-1].began - 3600
    seen.changes["theirs 0"] = [Change(long_ago, long_ago, "INBOX")]


def _altering(found, words, **changes):
    """Spoils those among `found` whose subject has these words. With no changes, they go."""

    def spoil(seen):
        items = attrgetter(found)(seen)
        chosen = [each for each in items if words in each.subject]
        items[:] = [each for each in items if each not in chosen]
        items += [each._replace(**changes) for each in chosen if changes]

    return spoil


def _lose_track(seen):
    for row in seen.rows:
        row.status = StepStatus.UNKNOWN
    _altering("server", "news 3", folder="Archive")(seen)


def _with_script(world, change):
    def spoil(seen):
        old = getattr(seen, world)
        setattr(seen, world, old._replace(script=change(seen.before_undo.script)))

    return spoil


def _send_the_dropped_one(seen):
    [dropped] = (each for each in seen.letters if "unwanted" in each.subject)
    seen.received.append(seen.received[0]._replace(subject=dropped.subject))


def _list_while_marked(seen):
    marked = next(each for each in seen.marks["request 0"] if each.folder == "marked")
    seen.marks["request 0"] = [marked]
    seen.briefings[:] = [Briefing(marked.ended + 1, marked.ended + 2, REQUESTS, "")]


SPOILED = [
    (checks.catalog_equals_server, lambda s: s.catalog["in:INBOX is:flagged"].append("ghost")),
    (checks.catalog_equals_server, lambda s: s.by_uid.popitem()),
    (checks.no_mail_lost, lambda s: s.server.remove(_moved_copy(s))),
    (checks.no_mail_doubled, lambda s: s.server.append(_moved_copy(s))),
    (checks.journal_is_true, lambda s: setattr(_move(s), "status", StepStatus.FAILED)),
    (checks.journal_is_true, lambda s: s.reported.append(("op-never", 1, 0))),
    (checks.journal_is_true, _leave_pending),
    (checks.answers_are_right, _answering(total=0)),
    (checks.answers_are_right, _answering(hits=[])),
    (checks.answers_are_right, _answer_from_before_a_delivery),
    (checks.nothing_crashed, lambda s: s.crashes.append("Traceback")),
    (checks.sent_at_most_once, lambda s: s.received.append(s.received[0])),
    (checks.none_sent_unapproved, lambda s: s.approved.clear()),
    (checks.none_sent_unapproved, _send_the_dropped_one),
    (checks.outbox_is_true, _altering("letters", "plain", state=State.FAILED)),
    (checks.outbox_is_true, _altering("received", "scheduled")),
    (checks.outbox_is_true, lambda s: setattr(s.outbox[0], "state", State.APPROVED)),
    (checks.no_mail_lost, _altering("server", "markdown")),
    *(
        (
            errand_checks.plans_move_only_as_approved,
            _altering("before_undo.copies", word, folder=to),
        )
        for word, to in [("unwanted", "Archive"), ("bill", "Trash")]
    ),
    (errand_checks.plans_are_undone, _lose_track),
    (errand_checks.plans_are_undone, _altering("server", "scan 1", folder="INBOX")),
    (errand_checks.last_copy_stays, _altering("before_undo.copies", "scan 1", folder="Trash")),
    (errand_checks.no_probe_is_left, _altering("server", "scan 1", flags={"$PostroomProbe"})),
    (errand_checks.mail_is_as_written, _altering("received", "plain", recipients=("bo@x.org",))),
    (errand_checks.mail_is_as_written, _altering("received", "plain", text="")),
    (errand_checks.mail_is_as_written, _altering("received", "markdown", html="")),
    (errand_checks.mail_is_as_written, _altering("received", "forward", text="")),
    (errand_checks.scheduled_mail_waits, _altering("received", "scheduled", time=0)),
    (errand_checks.briefing_heeds_marks, lambda s: s.briefings[-1].needs_reply.pop()),
    (errand_checks.briefing_heeds_marks, _list_while_marked),
    *(
        (errand_checks.attendees_know_the_calendar, spoil)
        for spoil in [
            _altering("received", INVITED),
            _altering("received", CANCELLED),
            lambda s: s.before_undo.events.pop(),
            lambda s: s.before_undo.events.pop(0),
            lambda s: s.before_undo.events.append(s.before_undo.events[-1]),
            lambda s: s.after_undo.events.append(s.before_undo.events[-1]),
        ]
    ),
    *(
        (errand_checks.away_reply_is_as_approved, spoil)
        for spoil in [
            _with_script("before_undo", lambda text: text.replace("wanted", "unwanted")),
            _with_script("before_undo", lambda text: text.replace("lottery", "")),
            _with_script("after_undo", str),
        ]
    ),
]


def _run_each_errand(worker):
    worker.sync()
    worker.tools.update_mail(ids=worker.some(Question("ours", "INBOX")), move_to="Archive")
    worker.ask(Question("theirs"), PAGE)
    worker.errands.verdicts = ["wanted"]
    for errand in ERRANDS:
        getattr(worker.errands, errand)()
        worker.errands.review()


@pytest.mark.timeout(600)
def test_nothing_is_lost_and_each_check_would_tell():
    with soaking(seed=1) as soak:
        with soak.calm() as worker:
            _run_each_errand(worker)
        seen = soak.evidence()
        assert checks.violations(seen) == []
        for fault in [*reversed(WEIGHTS), *(name for name in WEIGHTS if WEIGHTS[name] >= 6)]:
            soak.work()
            soak.faults.inject(fault)
        deadline = time.monotonic() + 400
        while soak.crew.finished.total() < 30:  # a slow machine must not try less
            assert time.monotonic() < deadline, soak.crew.finished
            soak.work()
        assert checks.violations(soak.evidence()) == []

    placed = {(each.subject.split()[0], each.folder) for each in seen.before_undo.copies}
    assert {(word, to) for word, (_, to) in TIDIED.items()} | {("scan", "Trash")} <= placed
    assert {check for check, _ in SPOILED} == set(checks.CHECKS)
    saved = pickle.dumps(seen)
    for number, (check, spoil) in enumerate(SPOILED):
        spoil(spoiled := pickle.loads(saved))
        assert list(check(spoiled)), f"{number}: {check.__name__}"
