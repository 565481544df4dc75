"""Undoing an operation: a change to mail, a change to a store, or an outbox item."""

import time
from collections.abc import Iterator
from functools import partial

from postroom.app.room import Postroom
from postroom.changes import journal, plans, skips
from postroom.changes.engine import locked
from postroom.changes.journal import JournalRow, Operation, StepStatus
from postroom.changes.packed import CHUNK
from postroom.changes.planner import reversal_steps
from postroom.changes.plans import Plan
from postroom.changes.record_engine import (
    RecordChange,
    RecordEngine,
    may_yet_happen,
    record_rows,
    reversal,
    texts_of,
)
from postroom.changes.skips import Failure
from postroom.changes.verification import is_pending
from postroom.features.call import Call
from postroom.features.follow_ups.marking import is_about_marks, undo_marks
from postroom.features.organise.change_session import (
    ChangeResult,
    ChangeSession,
    await_bulk,
    held_for_review,
    raise_if_fruitless,
    show_report,
    stage_bulk,
    stage_plan,
    stage_records_if_needed,
    write_records,
)
from postroom.features.outbox import Staged, open_outbox
from postroom.features.results import UNTRUSTED, clipped
from postroom.features.undo.bulk import MOST_IN_A_CALL, left_alone, running_redos, running_undo
from postroom.features.undo.history import LIST_HINT, History, record_title, subject_line
from postroom.features.undo.operations import SkippedItem, show_mail
from postroom.model.errors import Unsupported
from postroom.model.stores import STORE_PREFIX, Store, StoreKind
from postroom.outbox import store
from postroom.outbox.items import OutboxItem, State
from postroom.system.memory import sparing_caches

# How long an undo waits for a server that may still be carrying out the change.
_PENDING_SECONDS = 8.0
_LOOK_SECONDS = 1.0
_MOST_NAMED = 3


class UndoResult(ChangeResult, total=False):
    undone: str  # absent if an outbox item was cancelled instead
    skipped: list[SkippedItem]
    skipped_total: int | None
    notice: str | None


def undo_operation(call: Call, operation: str | None) -> UndoResult:
    """Undo the operation with this id, or else the caller's latest."""
    changes, history = ChangeSession(call), History(call.room)
    target = history.named(operation) if operation else history.latest_undoable()
    with changes.state.reading() as db:
        target = journal.latest_redo(db, target)
        if not _concerns_store(target):
            target = journal.whole_change(db, target)
        item = store.load(db, target.serial, with_bytes=False)
    result = _reverse(changes, history, target, item)
    return result | _summary(history, target, result)


def _concerns_store(target: Operation) -> bool:
    return any(key.startswith(STORE_PREFIX) for key, _ in target.places)


def _summary(history: History, target: Operation, result: UndoResult) -> UndoResult:
    """Say what was undone, so that a caller who meant another change notices."""
    change, status = f"“{target.change}”", result.get("status")
    verb = "repeated" if target.is_undo else "reversed"
    if "undone" not in result:
        said = "Cancelled" if result["changed"] else "Nothing was left to cancel of"
        return {"summary": f"{said} {change}."}
    if status in (State.APPROVED, State.SENDING):
        return {"summary": f"{change} is being {verb}, as {result['operation']}."}
    if status == State.AWAITING_REVIEW:
        return {"summary": f"{change} is {verb} only once {result['operation']} is approved."}
    if not result["changed"]:
        known = "is known to have been" if result.get("unknown") else "was"
        return {"summary": f"Nothing of {change} {known} {verb}."}
    is_whole = not any(result.get(key) for key in ("skipped", "unknown", "remaining", "progress"))
    said = f"{verb.title()}{'' if is_whole else ' part of'} {change}"
    # A large change is recognised by its query.
    few = result["changed"] <= _MOST_NAMED
    mail = history.sample(history.named(result["operation"]), _MOST_NAMED) if few else []
    if not mail:
        return {"summary": f"{said}."}
    subjects = ", ".join(f"“{clipped(subject_line(each), 60)}”" for each in mail)
    return {"summary": f"{said} for {subjects}.", "notice": UNTRUSTED}


def _reverse(
    changes: ChangeSession, history: History, target: Operation, item: OutboxItem | None
) -> UndoResult:
    call = changes.call
    summary = f"{'redo' if target.is_undo else 'undo'}: {target.change}"
    if is_about_marks(call.room.state, target):
        undo, changed = undo_marks(call, target, summary)
        return {"operation": undo.id, "changed": changed, "undone": target.id}
    concerns_store = _concerns_store(target)
    if concerns_store and (item is None or item.state == State.SENT or _has_begun(call, item)):
        if item and item.state not in (State.SENT, State.CANCELLED, State.EXPIRED):
            open_outbox(call.room).discard(item.id)  # the rest of it must not follow
        # The store's own lock is free between reading the journal and writing, and a second
        # undo that came in there would report the first as somebody else's change.
        with locked(changes.state_dir, [target.id], changes.should_stop):
            return _undo_records(call, target, summary, has_mail=bool(item and item.each))
    if serial := running_undo(changes, target):
        return _show_bulk(history, target, await_bulk(changes, serial))
    if item and item.is_plan and (item.is_running or history.overview(target).counts):
        if item.state != State.SENT:  # it stopped half way, and must not go on
            open_outbox(call.room).discard(item.id)
    elif item:
        now = open_outbox(call.room).discard(item.id)
        changed = int(now.state != item.state)
        return {"operation": now.id, "changed": changed, "status": now.state, "note": now.note}
    for redo in running_redos(changes, target):
        open_outbox(call.room).discard(redo)
    result = _undo_mail(changes, history, target, summary)
    if result.get("status") in (State.APPROVED, State.SENDING):  # its steps are freed by now
        serial = history.named(result["operation"]).serial
        return _show_bulk(history, target, await_bulk(changes, serial))
    return result


@sparing_caches()
def _undo_mail(
    changes: ChangeSession, history: History, target: Operation, summary: str
) -> UndoResult:
    with changes.locking({account for account, _ in target.places}, target.serial):
        rows = _unknown_rows(changes, target)
        with changes.state.reading() as db:
            has_purged = journal.has_purged(db, target.serial)
        if has_purged:
            raise Unsupported(
                f"{target.id} deleted mail for good, which cannot be undone.",
                hint=f"To undo an earlier operation, name it. {LIST_HINT}",
            )
        with changes.state.writing() as db:
            plans.cancel_for(db, target.serial)
            # An undo that was stopped and taken back has left part of the change in its redo.
            parts = [*journal.open_redos(db, target.serial), target]
            unlabelled = journal.moved_back_unlabelled(db, target.serial)
        done = (row for part in parts for row in _last_rows_first(changes, part))
        steps = reversal_steps(changes.mailboxes, done, unlabelled)
        unknown = [skips.of_step(row.step, Failure("unknown")) for row in rows]
        plan = Plan(changes.call.tool, summary, steps, undoes=target, skips=unknown)
        held = held_for_review(changes, plan)
        is_bulk = len({step.message for step in steps} - {""}) > MOST_IN_A_CALL
        if not (held or is_bulk):
            report = changes.run(plan)
    if is_bulk:
        return _show_bulk(history, target, stage_bulk(changes, plan, "", held))
    if held:
        return {**stage_plan(changes, held), **UndoResult(undone=target.id)}
    changes.finish(report)
    if report.stopped_by:
        raise_if_fruitless(report)
    # For an undo, "already so" means that somebody else has changed it back.
    report.failed |= dict.fromkeys(report.unchanged, Failure("changed_since"))
    report.failed |= {each.target: Failure(each.reason) for each in unknown}
    if not (steps or unknown):
        report.notes.append("nothing of it was left to undo")
    go_on = f'call undo(operation="{target.id}") again'
    if pending := {row.step.target for row in rows if is_pending(row)}:
        report.gaps.append(f"the server may still change {len(pending)}: in a minute, {go_on}")
    shown = show_report(report, go_on)
    failures, total = shown.pop("failed"), shown.pop("failed_total")
    accounts = {s.message: s.location.account for s in (*(row.step for row in rows), *steps)}
    keys = [(accounts.get(each["id"], ""), each["id"]) for each in failures]
    named = history.envelopes(keys)
    return {
        **shown,
        "skipped": [
            {**each, "title": None, **show_mail(named.get(key))}
            for each, key in zip(failures, keys, strict=True)
        ],
        "skipped_total": total,
        "undone": target.id,
        "notice": UNTRUSTED if named else None,
    }


def _show_bulk(history: History, target: Operation, status: Staged) -> UndoResult:
    skipped, total = left_alone(history, status["operation"])
    notice = UNTRUSTED if skipped else None
    return {
        **status,
        **UndoResult(undone=target.id, skipped=skipped, skipped_total=total, notice=notice),
    }


def _last_rows_first(changes: ChangeSession, target: Operation) -> Iterator[JournalRow]:
    before = None
    while True:
        with changes.state.reading() as db:
            rows = journal.rows_before(db, target.serial, before, CHUNK)
        if not rows:
            return
        yield from rows
        before = rows[-1].serial


def _unknown_rows(changes: ChangeSession, target: Operation) -> list[JournalRow]:
    """Its unknown rows, after a short wait for those that a server may still carry out."""
    deadline = time.monotonic() + _PENDING_SECONDS
    while True:
        with changes.state.reading() as db:
            rows = journal.unknown_rows(db, target.serial)
        accounts = {row.step.location.account for row in rows if is_pending(row)}
        if not accounts or time.monotonic() >= deadline or changes.should_stop():
            return rows
        time.sleep(_LOOK_SECONDS)
        for account in accounts:
            changes.recover(account)


def _has_begun(call: Call, item: OutboxItem) -> bool:
    with call.room.state.reading() as db:
        return item.is_running or store.has_changed_store(db, item.serial)


def _undo_records(call: Call, target: Operation, summary: str, *, has_mail: bool) -> UndoResult:
    room = call.room
    [key] = (key for key, _ in target.places if key.startswith(STORE_PREFIX))
    record_store = room.stores.for_changing(key, call.tool)
    engine = RecordEngine(room.state, room.places.state_dir, record_store)
    with engine.locking():
        engine.recover()
    with room.state.writing() as db:
        rows = record_rows(db, target.serial)
        change = reversal(rows)
        unknown = [row for row in rows if row.status == StepStatus.UNKNOWN]
        may_happen = any(map(may_yet_happen, unknown))
        if change is None and not may_happen:
            journal.close(db, target.serial)
    if has_mail:
        from postroom.features.calendar.inviting import mail_undo

        if staged := mail_undo(call, record_store, change, summary, target):
            return {**staged, **UndoResult(undone=target.id)}
    if change is None:
        skipped: list[SkippedItem] = [{"id": r.step.target, "reason": "unknown"} for r in unknown]
        result: UndoResult = {"operation": target.id, "changed": 0, "skipped": skipped}
        if may_happen:
            gap = "The server may yet make the change. Call undo again in a minute."
            return {**result, "incomplete": gap}
        return {**result, "note": "Nothing of it was left to undo.", "undone": target.id}
    if change.review and not change.review.auto_reply:
        change = change._replace(review=change.review._replace(text=""))
    if record_store.kind == StoreKind.CALENDAR:
        change = _for_calendar(room, record_store, change)
    write = partial(_write_back, call, change, summary, target)
    if record_store.kind == StoreKind.RULES:
        from postroom.features.rules.changes import undo_rules

        return undo_rules(call, record_store, change, write)
    return write()


def _for_calendar(room: Postroom, calendar: Store, change: RecordChange) -> RecordChange:
    """The undo as a new revision of each event, with a review if its attendees may be mailed."""
    from postroom.features.calendar.changes import as_new_revision
    from postroom.features.calendar.search import attendee_review

    rewrites = [as_new_revision(room, calendar, each) for each in change.rewrites]
    review = change.review
    if calendar.mails_attendees and not review:  # an older journal may have stored none
        texts = texts_of(rewrites)
        review = attendee_review(room, calendar, texts)
    return change._replace(rewrites=rewrites, review=review)


def _write_back(call: Call, change: RecordChange, summary: str, target: Operation) -> UndoResult:
    if staged := stage_records_if_needed(call, change, summary, target.id, target):
        return {**staged, **UndoResult(undone=target.id)}
    operation, written = write_records(call, change, summary, target)
    texts = {each.key: each.after or each.before or "" for each in change.rewrites}
    return {
        "operation": operation.id,
        "changed": len(written.changed),
        "skipped": [
            {"id": key, "title": record_title(texts[key]), "reason": "changed_since"}
            for key in written.skipped
        ],
        "undone": target.id,
    }
