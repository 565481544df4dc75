"""The journal: what was done at the sources, written before it is done."""

import contextlib
import json
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from postroom.changes.steps import (
    NOWHERE,
    Location,
    Step,
    StepKind,
    location_from_json,
    marks_from_json,
    marks_to_json,
)
from postroom.model.writer import Bookmark, Marks
from postroom.system.database import Transaction

# For this long, a server may still carry out a request that it did not answer.
AFTERMATH_SECONDS = 60.0
# The index of a `FlagProbe`'s row, which stays intended until its flag is cleared or reported.
NO_STEP = -1


class StepStatus(StrEnum):
    INTENDED = "intended"
    DONE = "done"
    FAILED = "failed"  # it is known not to have happened
    UNKNOWN = "unknown"


class Upload(NamedTuple):
    """What identifies the copy that an APPEND made, even if the server changed its headers."""

    message_id: str = ""
    body: str = ""  # a digest
    # What a draft answers. It is kept only if the server's copy lacks it.
    references: Sequence[str] = ()
    is_accepted: bool = False
    locator: str = ""  # these two as in `Appended`
    new_labels: Sequence[str] = ()


@dataclass(slots=True)
class JournalRow:
    """One step as it was taken. It holds no row id of the catalog, which can be rebuilt."""

    operation: int
    step: Step  # as taken: where the copy really lay, and only the marks that had to change
    index: int  # in its plan
    # Where earlier rows have the copy: `step.location`, unless its folder was renumbered.
    known_as: Location
    fingerprint: str = ""  # Headers.identity, in hex
    before: Marks = Marks()
    bookmark: Bookmark | None = None  # of the destination, taken before the step
    result: Location = NOWHERE  # the new copy
    result_id: str = ""  # its message's id, which differs in another account
    after: Marks = Marks()
    status: StepStatus = StepStatus.INTENDED
    reason: str = ""
    serial: int = 0
    reversed: bool = False
    problem: str = ""  # the source's error, where there is a `reason`
    time: int = 0  # when it was journalled
    unanswered: float = 0  # when its command was left without an answer
    was_pending: bool = False  # the caller was told that it might yet happen
    leaves_flagged: bool = False  # the copy that it removed is only flagged as deleted
    upload: Upload | None = None
    # The other copy's, if it has other headers: that at `result`, or what an UNCOPY has kept.
    other_fingerprint: str = ""
    was_there: bool = False  # the server kept a copy that it had, instead of making `result`

    @property
    def copy_fingerprint(self) -> str:
        return self.other_fingerprint or self.fingerprint


class Operation(NamedTuple):
    """One change as the caller knows it: a plan's steps, or an outbox item."""

    serial: int
    id: str
    time: int
    tool: str
    summary: str
    places: list[tuple[str, str]]  # each account and folder that it concerns
    undoes: int | None
    depth: int
    closed: bool
    reasoning: str

    @property
    def is_undo(self) -> bool:
        """Whether it is an undo. A redo, which undoes an undo, is not."""
        return self.depth % 2 == 1

    @property
    def change(self) -> str:
        """The summary, without the "undo: " or "redo: " that it may begin with."""
        return self.summary.partition(": ")[2] if self.depth else self.summary


class OperationCounts(NamedTuple):
    """Counts an operation's messages or, if it concerned none, its folders or records."""

    changed: int
    undone: int
    failed: int
    unknown: int


_ROW = "SELECT serial, operation, status, reversed, time, details FROM journal"
_OPERATION = (
    "SELECT serial, id, time, tool, summary, places, undoes, depth, closed, reasoning"
    " FROM operations"
)
_OUTBOX = "SELECT operation FROM outbox"
_SENT_ITEMS = "SELECT operation FROM parcels WHERE details ->> 3 IS NOT 1"  # all but plans
_HAD_EFFECT = (
    "EXISTS(SELECT 1 FROM journal WHERE operation = operations.serial AND status != 'failed')"
)
# Whoever was told "unknown" must be able to learn the end, and not undo an earlier change instead.
_WAS_PENDING = (
    "EXISTS(SELECT 1 FROM journal WHERE operation = operations.serial AND details ->> 'pending')"
)
_MATTERS = f"{_HAD_EFFECT} OR serial IN ({_OUTBOX}) OR {_WAS_PENDING}"
_LISTED = f"(noteworthy OR {_MATTERS})"
_UNDOABLE = f"NOT closed AND depth % 2 = 0 AND ({_MATTERS})"
_COUNTED = (
    "status = 'done' AND kind != 'half_move'",
    "status = 'done' AND kind != 'half_move' AND reversed",
    # Unless the step was taken again, and then succeeded.
    "(status = 'failed' OR kind = 'half_move') AND coalesce(details ->> 'index', 0) NOT IN"
    " (SELECT coalesce(details ->> 'index', 0) FROM journal"
    " WHERE operation = ?1 AND status = 'done' AND kind != 'half_move')",
    "status IN ('intended', 'unknown')",
)
_OPERATIONS_AT_ONCE = 200
_reasoning = ContextVar("reasoning", default="")
_origin = ContextVar("origin", default="")

# Origins, beside an MCP connection's own and the empty one of the owner's commands and programs.
RULES = "rules"  # a run on new mail
SESSIONLESS = "mcp"  # a request that cannot be told from another client's


@contextlib.contextmanager
def because(reasoning: str) -> Iterator[None]:
    """Operations that this thread begins meanwhile are recorded with `reasoning`."""
    token = _reasoning.set(reasoning)
    try:
        yield
    finally:
        _reasoning.reset(token)


@contextlib.contextmanager
def made_by(origin: str) -> Iterator[None]:
    """Operations that this thread begins or resumes meanwhile are recorded as from `origin`."""
    token = _origin.set(origin)
    try:
        yield
    finally:
        _origin.reset(token)


def current_origin() -> str:
    return _origin.get()


def places_of(steps: Iterable[Step]) -> set[tuple[str, str]]:
    return {
        (location.account, folder)
        for step in steps
        for location in (step.location, step.to)
        for folder in (location.folder, *step.add.labels, *step.remove.labels)
        if location.account
    }


def begin(
    db: Transaction,
    tool: str,
    summary: str,
    places: Iterable[tuple[str, str]],
    undoes: Operation | None = None,
) -> Operation:
    operation_id = "op-" + os.urandom(5).hex()
    db.run(
        "INSERT INTO operations(id, time, tool, summary, places, undoes, depth, reasoning,"
        " origin) VALUES(?, unixepoch(), ?, ?, ?, ?, ?, ?, ?)",
        (
            operation_id,
            tool,
            summary,
            json.dumps(sorted(places)),
            undoes and undoes.serial,
            undoes.depth + 1 if undoes else 0,
            _reasoning.get(),
            _origin.get(),
        ),
    )
    return _operations(db, "id = ?", operation_id)[0]


def resume(db: Transaction, serial: int) -> None:
    """Give the operation to the current origin, unless it is an outbox item or a run of rules."""
    db.run(
        "UPDATE operations SET origin = ? WHERE serial = ? AND origin != ?"
        " AND serial NOT IN (SELECT operation FROM outbox)",
        (_origin.get(), serial, RULES),
    )


def operation(db: Transaction, name: str | int) -> Operation | None:
    column = "id" if isinstance(name, str) else "serial"
    return next(iter(_operations(db, f"{column} = ?", name)), None)


def starting_with(db: Transaction, prefix: str) -> list[Operation]:
    """The listed operations whose id starts so, newest first."""
    condition = f"id >= ?1 AND id < ?1 || '~' AND {_LISTED} ORDER BY +serial DESC"
    return _operations(db, condition, prefix)


def operations(db: Transaction, before: int | None = None) -> Iterator[Operation]:
    """Yield operations, newest first. One that changed nothing is listed only if noteworthy."""
    return _newest_first(db, _LISTED, before)


def undoable(db: Transaction, origin: str) -> Iterator[Operation]:
    """Yield the operations that `origin` can undo, newest first. Undos are left out.

    A connection has its own operations, and the owner has all but the runs of rules.
    """
    whose = "origin = ?" if origin else "origin != ?"
    return _newest_first(db, f"{whose} AND {_UNDOABLE}", None, origin or RULES)


def count_by_places(db: Transaction) -> list[tuple[list[tuple[str, str]], int]]:
    """How many of `operations` concern each set of places."""
    rows = db.rows(f"SELECT places, count(*) FROM operations WHERE {_LISTED} GROUP BY places")
    return [(json.loads(places), count) for places, count in rows]


def undos_of(db: Transaction, serial: int) -> list[Operation]:
    """The operations that undo this one, oldest first. A large one is undone by several."""
    return _operations(db, f"undoes = ? AND {_LISTED} ORDER BY serial", serial)


def counts(db: Transaction, serial: int) -> OperationCounts:
    columns = ", ".join(
        f"coalesce(nullif(count(DISTINCT message) FILTER(WHERE {test} AND message != ''), 0),"
        f" count(DISTINCT iif(message = '', spot ->> 1, NULL)) FILTER(WHERE {test}))"
        for test in _COUNTED
    )
    return OperationCounts(
        *db.rows(f"SELECT {columns} FROM journal WHERE operation = ?1", (serial,))[0]
    )


def first_mail(db: Transaction, serial: int, limit: int) -> list[JournalRow]:
    """The first rows in which the operation changed mail, or may have."""
    condition = "operation = ? AND message != '' AND status != 'failed' ORDER BY serial LIMIT ?"
    return _rows(db, condition, serial, limit)


def make_noteworthy(db: Transaction, serial: int) -> None:
    """Have the operation listed even if it changed nothing.

    A second try at an undo is not, since it would only repeat what the first left alone.
    """
    db.run(
        "UPDATE operations AS o SET noteworthy = 1 WHERE serial = ?"
        " AND NOT EXISTS(SELECT 1 FROM operations WHERE serial = o.undoes AND closed)",
        (serial,),
    )


def latest_redo(db: Transaction, original: Operation) -> Operation:
    """The operation through which `original` is in effect again; else itself."""
    redone = _operations(
        db,
        f"undoes IN (SELECT serial FROM operations WHERE undoes = ?) AND {_HAD_EFFECT}"
        " ORDER BY serial DESC LIMIT 1",
        original.serial,
    )
    return latest_redo(db, redone[0]) if redone and original.closed else original


def open_redos(db: Transaction, serial: int) -> list[Operation]:
    """The operations that have put parts of this one into effect again, newest first."""
    return _operations(
        db,
        "serial IN (WITH RECURSIVE redos(id) AS (VALUES(?1) UNION SELECT redo.serial FROM redos"
        " JOIN operations undo ON undo.undoes = redos.id"
        " JOIN operations redo ON redo.undoes = undo.serial) SELECT id FROM redos)"
        " AND serial != ?1 AND NOT closed ORDER BY serial DESC",
        serial,
    )


def whole_change(db: Transaction, part: Operation) -> Operation:
    """The original of a redo, if a stop has left the change in effect through several."""
    original = part
    while original.undoes and (earlier := operation(db, original.undoes)):
        original = earlier
    parts = (original, *open_redos(db, original.serial))
    in_effect = [each for each in parts if not each.closed and had_effect(db, each.serial)]
    return original if part in in_effect and len(in_effect) > 1 else part


def moved_back_unlabelled(db: Transaction, serial: int) -> set[int]:
    """The operation's moves that an unfinished undo reversed, but not yet for their labels."""
    sql = (
        "SELECT reverses FROM journal WHERE operation IN (SELECT serial FROM operations"
        " WHERE undoes = ?1) AND NOT (SELECT closed FROM operations WHERE serial = ?1)"
        " AND status = 'done' AND reverses IS NOT NULL GROUP BY reverses HAVING min(kind = 'move')"
    )
    return set(db.column(sql, (serial,)))


def had_effect(db: Transaction, serial: int) -> bool:
    """Whether the operation has changed something, or may have."""
    return bool(db.value(f"SELECT {_HAD_EFFECT} FROM operations WHERE serial = ?", (serial,)))


def close(db: Transaction, serial: int) -> None:
    db.run("UPDATE operations SET closed = 1 WHERE serial = ?", (serial,))


def reopen_if_changed(db: Transaction, serial: int) -> None:
    """Keep a plan that was stopped half way among the operations that can be undone."""
    db.run(f"UPDATE operations SET closed = 0 WHERE serial = ? AND {_HAD_EFFECT}", (serial,))


def last_serial(db: Transaction) -> int:
    return int(db.value("SELECT max(serial) FROM journal") or 0)


def record(db: Transaction, rows: Iterable[JournalRow]) -> None:
    """Add new rows and update the others."""
    for row in rows:
        step = row.step
        if not row.serial:
            db.run(
                "INSERT INTO journal(operation, time, account, kind, message, spot, status,"
                " reverses, details) VALUES(?, ?, ?, '', ?, ?, '', ?, '')",
                (
                    row.operation,
                    int(time.time()),
                    step.location.account,
                    step.message,
                    json.dumps(row.known_as),
                    step.reverses,
                ),
            )
            row.serial = last_serial(db)
        db.run(
            "UPDATE journal SET kind = ?, message = ?, status = ?, details = ? WHERE serial = ?",
            (step.kind.value, step.message, row.status.value, _details(row), row.serial),
        )
        if step.reverses and row.status == StepStatus.DONE and step.kind != StepKind.HALF_MOVE:
            db.run("UPDATE journal SET reversed = 1 WHERE serial = ?", (step.reverses,))


def forget(db: Transaction, rows: Iterable[JournalRow]) -> None:
    """Remove the rows of a passing change that has left no trace."""
    db.run_many("DELETE FROM journal WHERE serial = ?", [(row.serial,) for row in rows])


def rows_of(db: Transaction, serial: int) -> list[JournalRow]:
    return _rows(db, "operation = ? ORDER BY serial", serial)


def rows_after(db: Transaction, serial: int, after: int, limit: int) -> list[JournalRow]:
    return _rows(db, "operation = ? AND serial > ? ORDER BY serial LIMIT ?", serial, after, limit)


def rows_numbered(db: Transaction, serials: Sequence[int]) -> list[JournalRow]:
    condition = "serial IN (SELECT value FROM json_each(?)) ORDER BY serial"
    return _rows(db, condition, json.dumps(serials))


def count_rows(db: Transaction, serial: int) -> int:
    return int(db.value("SELECT count(*) FROM journal WHERE operation = ?", (serial,)))


def rows_of_steps(db: Transaction, serial: int, start: int, end: int) -> list[JournalRow]:
    """The operation's rows for the steps from `start` to just before `end` in its plan."""
    condition = "operation = ? AND coalesce(details ->> 'index', 0) BETWEEN ? AND ?"
    return _rows(db, f"{condition} ORDER BY serial", serial, start, end - 1)


def unknown_rows(db: Transaction, serial: int) -> list[JournalRow]:
    return _rows(db, "operation = ? AND status = 'unknown' ORDER BY serial", serial)


def has_purged(db: Transaction, serial: int) -> bool:
    sql = "SELECT 1 FROM journal WHERE operation = ? AND kind = 'purge' AND status != 'failed'"
    return bool(db.value(f"{sql} LIMIT 1", (serial,)))


def count_reasons(db: Transaction, serial: int) -> Counter[str]:
    """For each `reason` in the operation's rows, the number of messages that have it."""
    rows = db.rows(
        "SELECT details ->> 'reason' AS reason, count(DISTINCT message) FROM journal"
        " WHERE operation = ? AND reason IS NOT NULL GROUP BY reason",
        (serial,),
    )
    return Counter(dict(rows))


def rows_before(db: Transaction, serial: int, before: int | None, limit: int) -> list[JournalRow]:
    """The operation's rows in reverse, from the one before this row or else from its last."""
    condition = "operation = ? AND serial < ? ORDER BY serial DESC LIMIT ?"
    return _rows(db, condition, serial, before or 1 << 62, limit)


def open_rows(db: Transaction, account: str) -> list[JournalRow]:
    """The account's rows whose outcome is not known yet."""
    return _rows(db, "account = ? AND status IN ('intended', 'unknown') ORDER BY +serial", account)


def failed_after_pending(db: Transaction, account: str, since: float) -> list[JournalRow]:
    condition = "account = ? AND time > ? AND status = 'failed' AND details ->> 'pending'"
    return _rows(db, condition, account, since)


def last_at(db: Transaction, location: Location) -> JournalRow:
    """The last row that may have changed this record. There must be one."""
    condition = "account = ? AND spot = ? AND status != 'failed' ORDER BY serial DESC LIMIT 1"
    return _rows(db, condition, location.account, json.dumps(location))[0]


def rows_at(db: Transaction, location: Location) -> list[JournalRow]:
    return _rows(
        db, "account = ? AND spot = ? AND status = 'done'", location.account, json.dumps(location)
    )


def placed_among(db: Transaction, messages: Sequence[str]) -> set[str]:
    """Those of `messages` that we moved, copied or added, or may have."""
    rows = db.rows(
        "SELECT message, details ->> 'result_id' AS result FROM journal"
        " WHERE kind IN ('move', 'half_move', 'copy', 'append') AND status != 'failed'"
        " AND (message IN (SELECT value FROM json_each(?1))"
        " OR result IN (SELECT value FROM json_each(?1)))",
        (json.dumps(messages),),
    )
    return {message for row in rows for message in row}.intersection(messages)


def added_messages(db: Transaction) -> set[str]:
    """The ids of the messages that came into their account through us, or may have."""
    rows = db.rows(
        "SELECT iif(kind = 'append', message, ''), details ->> 'result_id' AS result FROM journal"
        " WHERE kind IN ('move', 'half_move', 'copy', 'append') AND status != 'failed'"
        " AND (kind = 'append' OR result != message)"
    )
    return {message for row in rows for message in row if message}


def lost_references(db: Transaction, account: str, draft: str) -> Sequence[str]:
    """The Message-IDs that a draft of ours answers, if its server has dropped them."""
    rows = _rows(db, "account = ? AND kind = 'append' AND message = ?", account, draft)
    return next((row.upload.references for row in rows if row.upload), ())


def count_open_rows(db: Transaction) -> int:
    return int(db.value("SELECT count(*) FROM journal WHERE status IN ('intended', 'unknown')"))


def last_reversal(db: Transaction, account: str) -> int:
    sql = "SELECT max(serial) FROM journal WHERE account = ? AND reverses IS NOT NULL"
    return int(db.value(sql, (account,)) or 0)


def last_other_change(db: Transaction, steps: Iterable[Step], summary: str) -> int | None:
    """The last row about the mail of `steps` from an operation with another summary."""
    serial: int | None = db.value(
        "SELECT max(j.serial) FROM journal j JOIN operations o ON o.serial = j.operation"
        " WHERE message IN (SELECT value FROM json_each(?)) AND summary != ?",
        (json.dumps([step.message for step in steps]), summary),
    )
    return serial


def without_later_rows(db: Transaction, rows: Sequence[JournalRow]) -> list[JournalRow]:
    """Those of `rows` whose message no later row has changed, or may have."""
    last = dict(
        db.rows(
            "SELECT message, max(serial) FROM journal WHERE serial >= ? AND status != 'failed'"
            " AND message IN (SELECT value FROM json_each(?)) GROUP BY message",
            (min(row.serial for row in rows), json.dumps([row.step.message for row in rows])),
        )
    )
    return [row for row in rows if last.get(row.step.message) == row.serial]


def stores_with_open_rows(db: Transaction) -> list[str]:
    return db.column(
        "SELECT DISTINCT account FROM journal"
        " WHERE status IN ('intended', 'unknown') AND kind = 'record'"
    )


def next_move(db: Transaction, location: Location, after: int) -> JournalRow | None:
    moves = _rows(
        db,
        "kind = 'move' AND spot = ? AND serial > ? AND status = 'done' ORDER BY serial LIMIT 1",
        json.dumps(location),
        after,
    )
    return next(iter(moves), None)


def copies_of(db: Transaction, locations: Iterable[Location]) -> list[JournalRow]:
    """The rows that copied from these locations, and have not been undone."""
    return _rows(
        db,
        "kind = 'copy' AND status = 'done' AND NOT reversed"
        " AND spot IN (SELECT value FROM json_each(?))",
        json.dumps([json.dumps(location) for location in locations]),
    )


def renames_and_half_moves(db: Transaction) -> list[JournalRow]:
    return _rows(db, "kind IN ('rename_folder', 'half_move') AND status = 'done' ORDER BY +serial")


def changed_since(
    db: Transaction, account: str, moment: float, *, approved_too: bool = False, but: int = 0
) -> int:
    """Count the messages that operations other than `but` changed, or may have.

    Undos and the filing of sent mail never count, and approved plans only on request.
    """
    return int(
        db.value(
            "SELECT count(*) FROM (SELECT DISTINCT operation, message FROM journal"
            " WHERE account = ? AND time > ? AND message != '' AND status != 'failed'"
            " AND reverses IS NULL AND kind != 'follow_up' AND operation != ?"
            f" AND operation NOT IN ({_SENT_ITEMS if approved_too else _OUTBOX}))",
            (account, moment, but),
        )
    )


def _newest_first(
    db: Transaction, condition: str, before: int | None, *bindings: Any
) -> Iterator[Operation]:
    condition += f" AND serial < ? ORDER BY serial DESC LIMIT {_OPERATIONS_AT_ONCE}"
    while found := _operations(db, condition, *bindings, 1 << 62 if before is None else before):
        yield from found
        before = found[-1].serial


def _operations(db: Transaction, condition: str, *bindings: Any) -> list[Operation]:
    found = map(Operation._make, db.rows(f"{_OPERATION} WHERE {condition}", bindings))
    return [each._replace(places=json.loads(str(each.places))) for each in found]


def _details(row: JournalRow) -> str:
    fields = {
        "step": row.step.to_json(),
        "index": row.index,
        "known_as": row.known_as != row.step.location and row.known_as,
        "fingerprint": row.fingerprint,
        "before": marks_to_json(row.before),
        "bookmark": row.bookmark,
        "result": row.result != NOWHERE and row.result,
        "result_id": row.result_id,
        "after": marks_to_json(row.after),
        "reason": row.reason,
        "problem": row.problem,
        "unanswered": row.unanswered,
        "pending": row.was_pending,
        "leaves_flagged": row.leaves_flagged,
        "upload": row.upload,
        "other_fingerprint": row.other_fingerprint,
        "was_there": row.was_there,
    }
    return json.dumps(
        {name: value for name, value in fields.items() if value}, separators=(",", ":")
    )


def _rows(db: Transaction, condition: str, *bindings: Any) -> list[JournalRow]:
    return [*_stream(db, condition, *bindings)]


def _stream(db: Transaction, condition: str, *bindings: Any) -> Iterator[JournalRow]:
    found = db.stream(f"{_ROW} WHERE {condition}", bindings)
    for serial, operation_serial, status, is_reversed, journalled, details in found:
        fields = json.loads(details)
        step = Step.from_json(fields["step"])
        yield JournalRow(
            operation_serial,
            step,
            fields.get("index", 0),
            Location(*fields.get("known_as", step.location)),
            fields.get("fingerprint", ""),
            marks_from_json(fields.get("before")),
            Bookmark(*fields["bookmark"]) if "bookmark" in fields else None,
            location_from_json(fields.get("result")),
            fields.get("result_id", ""),
            marks_from_json(fields.get("after")),
            StepStatus(status),
            fields.get("reason", ""),
            serial,
            bool(is_reversed),
            fields.get("problem", ""),
            journalled,
            fields.get("unanswered", 0),
            fields.get("pending", False),
            fields.get("leaves_flagged", False),
            Upload(*fields["upload"]) if "upload" in fields else None,
            fields.get("other_fingerprint", ""),
            fields.get("was_there", False),
        )
