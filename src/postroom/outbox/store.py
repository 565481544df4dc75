"""The outbox's tables. A state changes only by compare-and-swap."""

import hashlib
import json
import time
from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any, Literal, NamedTuple

from postroom.changes import journal
from postroom.model.sender import Envelope, MailPayload, Refusal, SendWarning
from postroom.model.stores import STORE_PREFIX
from postroom.outbox.items import (
    CHANGEABLE,
    TRIED_BEFORE,
    ChangePayload,
    DeliveryOutcome,
    FollowUp,
    InvitationAnswer,
    OneClickPayload,
    OutboxItem,
    Payload,
    PayloadDetails,
    PlanPayload,
    Progress,
    State,
    stored_form,
)
from postroom.system.database import Transaction

REPEAT_SECONDS = 600
REVIEW_SECONDS = 7 * 86_400
_KEEP_BYTES_SECONDS = 30 * 86_400
_ENDED = (State.SENT, State.CANCELLED, State.EXPIRED)
# Putting such an item back could send the same mail twice.
_STAGED_AGAIN = (
    "EXISTS(SELECT 1 FROM outbox AS other WHERE other.request = outbox.request"
    " AND other.state NOT IN ('cancelled', 'expired')"
    " AND (other.operation > outbox.operation OR other.changed > outbox.changed"
    " OR other.state != 'sent'))"
)
# A bulk plan would go on where it stopped, and leave out the part that was undone.
_UNDONE = (
    "details ->> 'progress' IS NOT NULL"
    " AND EXISTS(SELECT 1 FROM operations WHERE undoes = outbox.operation)"
)

Approver = Literal["owner", "setting"]


class Approval(NamedTuple):
    digest: str
    by: str
    due: int
    next_try: int


def _quoted(states: Iterable[State]) -> str:
    return "(" + ", ".join(f"'{state}'" for state in states) + ")"


def add(db: Transaction, tool: str, key: str, draft: OutboxItem) -> int:
    """Store a new item as awaiting review, and return its serial."""
    places = {(payload.account, "") for payload in draft.payloads} | {*draft.places}
    serial = journal.begin(db, tool, draft.summary, places, draft.undoes).serial
    db.run(
        "INSERT INTO outbox(operation, state, changed, request, details) VALUES(?, ?, ?, ?, '')",
        (serial, State.AWAITING_REVIEW.value, int(time.time()), key),
    )
    set_contents(db, serial, draft)
    if draft.window:  # it can leave at any moment, so it counts against the rate
        db.run("UPDATE parcels SET left_at = ? WHERE operation = ?", (int(time.time()), serial))
    return serial


def set_details(db: Transaction, serial: int, item: OutboxItem) -> None:
    fields = {"cautions": item.warnings, "follow_up": asdict(item.follow_up)}
    each = [[own.warnings, asdict(own.follow_up), own.is_dropped] for own in item.each]
    rarer = {
        "window": item.window,
        "edited": item.is_edited,
        "progress": item.progress,
        "each": each,
    }
    details = json.dumps(fields | {name: value for name, value in rarer.items() if value})
    db.run("UPDATE outbox SET details = ? WHERE operation = ?", (details, serial))
    db.run("UPDATE operations SET summary = ? WHERE serial = ?", (item.summary, serial))


def set_contents(db: Transaction, serial: int, item: OutboxItem, only: int | None = None) -> None:
    """Store the item's payloads, or `only` the one with that number, as yet untried."""
    set_details(db, serial, item)
    db.run("UPDATE outbox SET send_at = ? WHERE operation = ?", (item.send_at, serial))
    for number, payload in enumerate(item.payloads):
        if only not in (None, number):
            continue
        envelope, raw, url, remark = stored_form(payload)
        described = json.dumps([envelope, url, remark, isinstance(payload, PlanPayload)])
        db.run(
            "REPLACE INTO parcels(operation, number, account, details) VALUES(?, ?, ?, ?)",
            (serial, number, payload.account, described),
        )
        db.run("INSERT OR REPLACE INTO parcel_bytes VALUES(?, ?, ?)", (serial, number, raw))


def load(db: Transaction, serial: int, *, with_bytes: bool = True) -> OutboxItem | None:
    rows = db.rows(
        "SELECT id, time, summary, state, send_at, note, rounds, details"
        " FROM outbox JOIN operations ON serial = operation WHERE operation = ?",
        (serial,),
    )
    if not rows:
        return None
    [(item_id, created, summary, state, send_at, note, rounds, details)] = rows
    payloads, outcomes = [], []
    for account, described, outcome, raw in db.rows(
        f"SELECT account, details, outcome, {'raw' if with_bytes else 'NULL'} FROM parcels"
        " LEFT JOIN parcel_bytes USING(operation, number) WHERE operation = ? ORDER BY number",
        (serial,),
    ):
        payloads.append(_payload(account, described, raw or b""))
        outcomes.append(_outcome(outcome))
    fields = json.loads(details)
    return OutboxItem(
        item_id,
        serial,
        created,
        summary,
        State(state),
        payloads,
        outcomes,
        send_at,
        _warnings(fields["cautions"]),
        _follow_up(fields["follow_up"]),
        note,
        rounds,
        fields.get("window", ""),
        fields.get("edited", False),
        progress=Progress(*fields["progress"]) if "progress" in fields else None,
        each=[
            PayloadDetails(_warnings(warnings), _follow_up(follow_up), is_dropped)
            for warnings, follow_up, is_dropped in fields.get("each", ())
        ],
    )


def _warnings(stored: list[Any]) -> list[SendWarning]:
    return [SendWarning(*warning) for warning in stored]


def _follow_up(stored: dict[str, Any]) -> FollowUp:
    answer = stored.pop("answer", None)
    return FollowUp(**stored, answer=answer and InvitationAnswer(*answer))


def reload(db: Transaction, serial: int, *, with_bytes: bool = True) -> OutboxItem:
    item = load(db, serial, with_bytes=with_bytes)
    assert item, "items are never removed"
    return item


def tool_of(db: Transaction, serial: int) -> str:
    operation = journal.operation(db, serial)
    return operation.tool if operation else ""


def _payload(account: str, described: str, raw: bytes) -> Payload:
    (sender, recipients), url, remark, *is_plan = json.loads(described)
    if any(is_plan):
        return PlanPayload(account, tuple(recipients), raw, remark)
    if account.startswith(STORE_PREFIX):
        return ChangePayload(account, tuple(recipients), raw)
    if url:
        return OneClickPayload(account, url, remark)
    return MailPayload(account, Envelope(sender, tuple(recipients)), raw, remark)


def _outcome(stored: str) -> DeliveryOutcome:
    if not stored:
        return DeliveryOutcome()
    state, code, problem, refused = json.loads(stored)
    return DeliveryOutcome(
        state and State(state), code, problem, tuple(Refusal(*each) for each in refused)
    )


def in_states(db: Transaction, states: Iterable[State]) -> list[int]:
    return db.column(f"SELECT operation FROM outbox WHERE state IN {_quoted(states)} ORDER BY 1")


def revision(db: Transaction) -> str:
    """Return a value that changes whenever an item or the journal does."""
    waiting = db.rows(
        "SELECT operation, state, rounds, note, details ->> 'progress' FROM outbox"
        f" WHERE state IN {_quoted([*CHANGEABLE, State.SENDING])} ORDER BY 1"
    )
    latest = db.value("SELECT max(serial) FROM operations"), journal.last_serial(db)
    return hashlib.sha256(repr([waiting, latest]).encode()).hexdigest()[:16]


def answering(db: Transaction, event: str) -> list[int]:
    sql = "SELECT operation FROM outbox WHERE details ->> '$.follow_up.answer[0]' = ? ORDER BY 1"
    return db.column(sql, (event,))


def possible_answers(db: Transaction) -> list[int]:
    """Return the waiting items that answer an invitation, or change a store and so may."""
    return db.column(
        f"SELECT operation FROM outbox WHERE state IN {_quoted(CHANGEABLE)}"
        " AND (details ->> '$.follow_up.answer' IS NOT NULL OR EXISTS(SELECT 1 FROM parcels p"
        f" WHERE p.operation = outbox.operation AND account GLOB '{STORE_PREFIX}*')) ORDER BY 1"
    )


def expire(db: Transaction, serial: int, note: str) -> bool:
    """Expire an item, and return whether it was still waiting."""
    item = load(db, serial, with_bytes=False)
    if item and (TRIED_BEFORE in item.warnings or item.outcomes[0].state == State.UNKNOWN):
        note = f"{note} {TRIED_BEFORE.text}"
    return swap(db, serial, CHANGEABLE, State.EXPIRED, note)


def outdated_since(db: Transaction, since: float) -> list[int]:
    sql = "SELECT operation FROM outbox WHERE state = 'expired' AND note != '' AND changed > ?"
    return db.column(f"{sql} ORDER BY 1", (since,))


def set_follow_up(db: Transaction, serial: int, follow_up: FollowUp) -> None:
    set_details(db, serial, replace(reload(db, serial), follow_up=follow_up))


def with_key(db: Transaction, key: str) -> OutboxItem | None:
    """Return the item with this idempotence key, if it is open or was only just sent.

    That includes one whose rest was discarded after some of its mails had left.
    """
    serial = db.value(
        "SELECT operation FROM outbox WHERE request = ?"
        f" AND (state NOT IN {_quoted(_ENDED)} OR changed > ? AND (state = 'sent'"
        " OR details ->> 'each' IS NOT NULL AND EXISTS(SELECT 1 FROM parcels p"
        " WHERE p.operation = outbox.operation AND left_at))) ORDER BY 1 DESC",
        (key, time.time() - REPEAT_SECONDS),
    )
    return None if serial is None else reload(db, serial)


def swap(
    db: Transaction, serial: int, before: Iterable[State], after: State, note: str = ""
) -> bool:
    """Set the item's state if it is one of `before`, and return whether it was."""
    keeps_approval = after in (State.APPROVED, State.SENDING)
    swapped = db.rows(
        "UPDATE outbox SET state = ?, changed = ?, note = ?,"
        " approved_digest = iif(?4, approved_digest, ''), rounds = rounds + (NOT ?4)"
        f" WHERE operation = ?5 AND state IN {_quoted(before)} RETURNING 1",
        (after.value, int(time.time()), note, keeps_approval, serial),
    )
    if swapped and after in (State.CANCELLED, State.EXPIRED) and not has_changed_store(db, serial):
        journal.close(db, serial)
    return bool(swapped)


def has_changed_store(db: Transaction, serial: int) -> bool:
    """Whether the item has changed a record, or may have."""
    sql = "SELECT 1 FROM journal WHERE operation = ? AND kind = 'record' AND status != 'failed'"
    return bool(db.value(sql, (serial,)))


def restorable(db: Transaction) -> list[int]:
    """Return the discarded items whose bytes are still kept, the latest first."""
    return db.column(
        "SELECT operation FROM outbox WHERE state = 'cancelled' AND changed >= ?"
        f" AND details ->> 'window' IS NULL AND NOT {_STAGED_AGAIN} AND NOT ({_UNDONE})"
        " ORDER BY changed DESC, operation DESC",
        (time.time() - _KEEP_BYTES_SECONDS,),
    )


def was_staged_again(db: Transaction, serial: int) -> bool:
    return bool(db.value(f"SELECT {_STAGED_AGAIN} FROM outbox WHERE operation = ?", (serial,)))


def restore(db: Transaction, item: OutboxItem) -> None:
    """Put an item back. If it may have left it is `unknown`, so that its review warns."""
    may_have_left = any(item.outcomes[number].state == State.UNKNOWN for number in item.kept)
    state = State.UNKNOWN if may_have_left else State.AWAITING_REVIEW
    if swap(db, item.serial, [State.CANCELLED], state):
        db.run("UPDATE operations SET closed = 0 WHERE serial = ?", (item.serial,))


def approve(db: Transaction, item: OutboxItem, by: Approver) -> None:
    """Approve the contents of `item`, which must have been loaded in this transaction."""
    due = max(int(time.time()), item.send_at or 0)
    swap(db, item.serial, [item.state], State.APPROVED)
    db.run(
        "UPDATE outbox SET approved_digest = ?, approved_by = ?, due = ?, next_try = ?"
        " WHERE operation = ?",
        (item.digest, by, due, due, item.serial),
    )
    if item.state == State.UNKNOWN and TRIED_BEFORE not in item.warnings:
        set_details(db, item.serial, replace(item, warnings=[TRIED_BEFORE, *item.warnings]))
    for number in item.unsent:
        # Only the review of an unknown item warns of sending twice.
        if item.outcomes[number].state != State.UNKNOWN or item.state == State.UNKNOWN:
            set_outcome(db, item.serial, number, DeliveryOutcome())


def approval(db: Transaction, serial: int) -> Approval:
    sql = "SELECT approved_digest, approved_by, due, next_try FROM outbox WHERE operation = ?"
    return Approval(*db.rows(sql, (serial,))[0])


def withdraw_approval(db: Transaction, serial: int) -> None:
    """Have whoever is delivering the item stop before its next payload, and cancel it."""
    db.run("UPDATE outbox SET approved_digest = '' WHERE operation = ?", (serial,))


def is_withdrawn(db: Transaction, serial: int) -> bool:
    return not approval(db, serial).digest


def postpone(db: Transaction, serial: int, seconds: float, note: str) -> None:
    swap(db, serial, [State.APPROVED, State.SENDING], State.APPROVED, note)
    try_again_in(db, serial, seconds)


def keep_approval_fresh(db: Transaction, serial: int) -> None:
    """Count the item's lateness from now on."""
    db.run("UPDATE outbox SET due = ? WHERE operation = ?", (int(time.time()), serial))


def try_again_in(db: Transaction, serial: int, seconds: float) -> None:
    db.run(
        "UPDATE outbox SET next_try = ? WHERE operation = ?", (int(time.time() + seconds), serial)
    )


def set_note(db: Transaction, serial: int, note: str) -> None:
    db.run("UPDATE outbox SET note = ? WHERE operation = ?", (note, serial))


def set_position(db: Transaction, serial: int, position: int) -> None:
    """Note how far a bulk plan has come."""
    sql = "UPDATE outbox SET details = json_set(details, '$.progress[0]', ?) WHERE operation = ?"
    db.run(sql, (position, serial))


def set_outcome(db: Transaction, serial: int, number: int, outcome: DeliveryOutcome) -> None:
    may_have_left = outcome.state in (State.SENDING, State.SENT, State.UNKNOWN)
    db.run(
        "UPDATE parcels SET outcome = ?, left_at = iif(?, coalesce(left_at, ?), NULL), filing = ?"
        " WHERE operation = ? AND number = ?",
        (
            json.dumps(outcome),
            may_have_left,
            int(time.time()),
            "due" if outcome.state == State.SENT else "",
            serial,
            number,
        ),
    )


def set_problem(db: Transaction, item: OutboxItem, number: int, problem: str) -> None:
    """Note what is amiss with a payload although it was sent."""
    outcome = json.dumps(item.outcomes[number]._replace(problem=problem))
    sql = "UPDATE parcels SET outcome = ? WHERE operation = ? AND number = ?"
    db.run(sql, (outcome, item.serial, number))


def left_since(db: Transaction, account: str, moment: float) -> int:
    """Count the payloads that have left. A plan counts only if it lets a filter send."""
    sql = (
        "SELECT count(*) FROM parcels WHERE account = ? AND left_at > ?"
        " AND (details ->> 3 IS NOT 1 OR json_array_length(details, '$[0][1]'))"
    )
    return int(db.value(sql, (account, moment)))


def unfinished(db: Transaction) -> list[int]:
    """Return the items that are due, on their way, or yet to be filed in Sent."""
    return db.column(
        "SELECT operation FROM outbox WHERE (state = 'approved' AND next_try <= ?1)"
        " OR state = 'sending' UNION SELECT operation FROM parcels JOIN outbox USING(operation)"
        " WHERE filing != '' AND next_try <= ?1",
        (time.time(),),
    )


def left_unfiled(db: Transaction, account: str) -> list[int]:
    """Return the sent items of this account alone whose Sent copy is due for another look."""
    return db.column(
        "SELECT operation FROM outbox JOIN parcels USING(operation) WHERE next_try <= ?"
        " AND operation IN (SELECT operation FROM parcels WHERE filing != '')"
        " GROUP BY operation HAVING min(account = ?) ORDER BY next_try",
        (time.time(), account),
    )


def is_due(db: Transaction, serial: int) -> bool:
    sql = "SELECT 1 FROM outbox WHERE operation = ? AND state = 'approved' AND next_try <= ?"
    return bool(db.value(sql, (serial, time.time())))


def is_unfinished(db: Transaction, serial: int) -> bool:
    """Whether it is due, on its way, or sent and yet to be filed."""
    return bool(
        db.value(
            "SELECT 1 FROM outbox JOIN parcels USING(operation) WHERE operation = ? AND"
            " ((state = 'approved' AND next_try <= ?) OR state = 'sending' OR filing != '')",
            (serial, time.time()),
        )
    )


def overdue_for_review(db: Transaction) -> list[int]:
    return db.column(
        "SELECT operation FROM outbox WHERE state = 'awaiting_review'"
        " AND max(changed, coalesce(send_at, 0)) < ? AND details ->> 'window' IS NULL",
        (time.time() - REVIEW_SECONDS,),
    )


def in_windows(db: Transaction) -> list[int]:
    return db.column(
        "SELECT operation FROM outbox WHERE state = 'awaiting_review'"
        " AND details ->> 'window' IS NOT NULL"
    )


def drop_old_bytes(db: Transaction) -> None:
    """Delete the bytes of items that ended long ago, but never a sent mail's only copy."""
    db.run(
        "DELETE FROM parcel_bytes WHERE operation IN (SELECT operation FROM outbox"
        f" WHERE state IN {_quoted(_ENDED)} AND changed < ? AND (state != 'sent' OR note = ''))"
        " AND NOT EXISTS(SELECT 1 FROM parcels p JOIN outbox o USING(operation)"
        " WHERE (p.operation, p.number) = (parcel_bytes.operation, parcel_bytes.number)"
        " AND o.details ->> 'each' IS NOT NULL AND left_at AND nullif(outcome, '') ->> 2 != '')",
        (time.time() - _KEEP_BYTES_SECONDS,),
    )
