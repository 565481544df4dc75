"""Marking threads and undoing that. Only the state file changes, together with its journal."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple, TypedDict

from postroom.app.account import Account
from postroom.catalog import thread_members
from postroom.catalog.view import View
from postroom.changes import changed_mail, journal, skips
from postroom.changes.changed_mail import ChangedMail, MailKey
from postroom.changes.journal import JournalRow, Operation, StepStatus
from postroom.changes.skips import UNCHANGED, Skip
from postroom.changes.steps import Location, Step, StepKind
from postroom.features.call import Call
from postroom.features.follow_ups.policy import why_not_markable
from postroom.features.follow_ups.threads import (
    LATE_SECONDS,
    AccountThread,
    Thread,
    added_since,
    by_account,
    find_threads,
    marks_on,
    under_same_subject,
)
from postroom.features.follow_ups.until import UNTIL_HINT, parse_until
from postroom.features.read_session import ReadSession
from postroom.features.results import clipped, local_time
from postroom.features.search.lookup import NamedMessage, find_message
from postroom.model.errors import (
    OWNER_ONLY,
    Ambiguous,
    InvalidArgument,
    NotFound,
    PermissionDenied,
    PostroomError,
)
from postroom.model.wording import to_minute
from postroom.state import follow_ups
from postroom.state.follow_ups import Action, MarkedMail, ThreadContents
from postroom.system.database import Database, Transaction

_MOST_LISTED = 10
# An operation's summary, and what it did to each thread.
_WORDS = {
    Action.DONE: ("mark as done", "marked as done"),
    Action.SNOOZE: ("snooze until {}", "snoozed until {}"),
    Action.REMIND: ("remind if unanswered by {}", "given a reminder for {}"),
    Action.UNMARK: ("unmark", "unmarked"),
}


class NotMarked(TypedDict):
    id: str
    reason: str
    message: str


class FollowUpResult(TypedDict):
    operation: str
    changed: int  # threads
    unchanged: int | None
    until: str | None
    failed: list[NotMarked]
    failed_total: int | None
    incomplete: str


class _Target(NamedTuple):
    location: Location
    message: str
    contents: dict[str, ThreadContents] | None  # None if the thread has this mark already


def mark_threads(
    call: Call, ids: Sequence[str], action: Action, until: str | None
) -> FollowUpResult:
    moment = _moment(action, until)
    session, named, errors = _look_up(call, ids)
    with session.views() as views:
        targets = _targets(call, views, named, action, moment)
    if not targets:
        raise next(iter(errors.values()), NotFound("That mail has just gone."))
    with call.room.state.writing() as db:
        summary = _WORDS[action][0].format(to_minute(local_time(moment)))
        places = {(each.location.account, each.location.folder) for each in targets}
        operation = journal.begin(db, call.tool, summary, places)
        changed_mail.keep(db, _envelopes(named))
        steps, left = [], []
        for location, message, contents in targets:
            if contents is None:
                left.append(Skip(location.account, message, UNCHANGED))
                continue
            serial = follow_ups.add(db, action, moment, contents)
            value = {"mark": serial, "action": action.value, "until": moment, "active": True}
            steps.append(Step(StepKind.FOLLOW_UP, location, message, value=value))
        _record(db, operation, steps)
        skips.record(db, operation.serial, left)
        journal.make_noteworthy(db, operation.serial)
    return {
        "operation": operation.id,
        "changed": len(steps),
        "unchanged": len(left) or None,
        "until": local_time(moment),
        "failed": [
            {"id": clipped(name, 100), "reason": error.code, "message": error.message}
            for name, error in [*errors.items()][:_MOST_LISTED]
        ],
        "failed_total": len(errors) if len(errors) > _MOST_LISTED else None,
        "incomplete": session.incomplete,
    }


def _moment(action: Action, until: str | None) -> int | None:
    if action in (Action.DONE, Action.UNMARK):
        if until:
            hint = "Leave it out, or use snooze or remind."
            raise InvalidArgument(f"{action} takes no until.", hint=hint)
        return None
    if not until:
        raise InvalidArgument(f"{action} needs until.", hint=UNTIL_HINT)
    return parse_until(until, datetime.now().astimezone())


def _look_up(
    call: Call, ids: Sequence[str]
) -> tuple[ReadSession, list[NamedMessage], dict[str, PostroomError]]:
    """Sync only if an id is unknown. The mark must not cover mail that the caller has not seen."""
    for syncs in (False, True):
        session = ReadSession(call, syncs=syncs)
        named: list[NamedMessage] = []
        errors: dict[str, PostroomError] = {}
        with session.views() as views:
            if syncs:
                session.require_mail(views)
            for name in dict.fromkeys(ids):
                try:
                    named.append(
                        find_message(call.room, views, name, call.tool, in_any_account=True)
                    )
                except (NotFound, Ambiguous, PermissionDenied) as error:
                    errors[name] = error
        if not errors:
            break
    return session, named, errors


def _targets(
    call: Call,
    views: Mapping[Account, View],
    named: Sequence[NamedMessage],
    action: Action,
    moment: int | None,
) -> list[_Target]:
    """Return one target for each thread. Summaries are read again, since threads may merge."""
    current = [
        NamedMessage(account, summary)
        for account, message in named
        if account in views
        for summary in views[account].summaries([message.seq]).values()
        if summary.id == message.id
    ]
    threads = find_threads(
        marks_on(call.room.state, views), views, [(a, m.thread) for a, m in current]
    )
    firsts: dict[Thread, NamedMessage] = {}
    for each in current:
        firsts.setdefault(threads[each.account, each.message.thread], each)
    reminded = firsts if action == Action.REMIND else {}
    others = under_same_subject(reminded, views, int(time.time()) - LATE_SECONDS)
    return [
        _Target(
            Location(account.source.key, message.kept[0].folder.name),
            message.id,
            None
            if _is_marked(thread, views, action, moment)
            else _contents(thread, others.get(thread, ()), views),
        )
        for thread, (account, message) in firsts.items()
    ]


def _is_marked(
    thread: Thread, views: Mapping[Account, View], action: Action, moment: int | None
) -> bool:
    mark = thread.mark
    if mark is None or mark.action == Action.UNMARK:
        return action == Action.UNMARK
    if (mark.action, mark.until, mark.waking) != (action, moment, None):
        return False
    return not any(added_since(mark, each) for each in thread.members(views).values())


def _contents(
    thread: Thread, others: Iterable[AccountThread], views: Mapping[Account, View]
) -> dict[str, ThreadContents]:
    """The links of `others` are kept too, so that their mail is never taken for a new answer."""
    members = thread.members(views)
    return {
        account.source.key: ThreadContents(
            [MarkedMail(m.number, m.fingerprint, m.digest) for m in members.get(account, ())],
            thread_members.link_keys(views[account], numbers),
        )
        for account, numbers in by_account([*thread.parts, *others]).items()
    }


def _envelopes(named: Sequence[NamedMessage]) -> dict[MailKey, ChangedMail]:
    return {
        (account.source.key, each.id): ChangedMail(each.sender, each.subject, each.date)
        for account, each in named
    }


def _record(db: Transaction, operation: Operation, steps: Sequence[Step]) -> None:
    rows = [
        JournalRow(operation.serial, step, index, step.location, status=StepStatus.DONE)
        for index, step in enumerate(steps)
    ]
    journal.record(db, rows)


def last_arrivals(call: Call) -> dict[str, int]:
    """How far each account's catalog has come, for `has_new_mail`."""
    with ReadSession(call, syncs=False).views() as views:
        return {account.name: view.last_arrival() for account, view in views.items()}


def has_new_mail(call: Call, name: str, arrivals: Mapping[str, int]) -> bool:
    """Whether this message's thread has received mail since `arrivals` were taken."""
    with ReadSession(call, syncs=False).views() as views:
        account, message = find_message(call.room, views, name, in_any_account=True)
        part = account, message.thread
        thread = find_threads(marks_on(call.room.state, views), views, [part])[part]
        return any(
            member.arrival > arrivals.get(each.name, 0) and not views[each].has_sent(member.seq)
            for each, members in thread.members(views).items()
            for member in members
        )


def undo_marks(call: Call, target: Operation, summary: str) -> tuple[Operation, int]:
    """Reverse an operation on marks. Return the undo, or else `target`, and the threads changed."""
    keys = {key for key, _ in target.places}
    for account in call.room.accounts:
        if account.source.key in keys:
            if refusal := account.refusal_of(call.tool):
                raise PermissionDenied(refusal, hint=OWNER_ONLY)
            if error := why_not_markable(account):
                raise error
    with call.room.state.writing() as db:
        steps = [
            replace(
                row.step,
                value=row.step.value | {"active": not row.step.value["active"]},
                reverses=row.serial,
            )
            for row in journal.rows_of(db, target.serial)
            if not row.reversed
        ]
        journal.close(db, target.serial)
        if not steps:
            return target, 0
        operation = journal.begin(db, call.tool, summary, target.places, target)
        for step in steps:
            follow_ups.set_active(db, step.value["mark"], step.value["active"])
        _record(db, operation, steps)
    return operation, len(steps)


def is_about_marks(state: Database, operation: Operation) -> bool:
    with state.reading() as db:
        first = journal.first_mail(db, operation.serial, 1)
    return operation.tool == "follow_up" or any(r.step.kind == StepKind.FOLLOW_UP for r in first)


def step_in_words(step: Step) -> str:
    action = Action(step.value["action"])
    done = _WORDS[action][1].format(to_minute(local_time(step.value["until"])))
    return done if step.value["active"] else f"no longer {done}"
