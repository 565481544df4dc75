"""The journal and the outbox, as list_operations shows them."""

import contextlib
from collections.abc import Iterable, Sequence

from postroom.app.desk import Desk
from postroom.changes import journal
from postroom.changes.engine import locked
from postroom.changes.journal import Operation, Row, Status
from postroom.changes.records import RecordEngine
from postroom.changes.steps import Kind
from postroom.model.errors import PostroomError, Stale, describe
from postroom.model.mailbox import Flag
from postroom.model.records import STORE_PREFIX
from postroom.model.writing import Marks
from postroom.outbox import store
from postroom.outbox.items import State
from postroom.system.transaction import Transaction
from postroom.tools.change.applying import Changing
from postroom.tools.change.operation_naming import named_operation, visible_operations
from postroom.tools.cursors import Cursors
from postroom.tools.declaration import Call, Json
from postroom.tools.results import BUDGET, clipped, local_time, sentence, within_budget
from postroom.tools.send.outgoing import show_item


def listed_operations(call: Call, operation: str | None, limit: int, cursor: str | None) -> Json:
    changing = Changing(call)
    gaps = _settle(changing)
    cursors = Cursors(call.room.places.cache_dir, "operations", operation)
    start = cursors.read(cursor)[1] if cursor else None
    chosen = named_operation(changing, operation) if operation else None
    items: Iterable[Json]
    with changing.state.reading() as db:
        if chosen:
            rows = journal.rows_of(db, chosen.serial)
            total, later = len(rows), [row for row in rows if row.serial > (start or 0)]
            serials, items = [row.serial for row in later], map(_show_step, later[:limit])
        else:
            accounts = call.room.chosen(None, call.tool) if call.room.accounts else []
            names = {each.source.key: each.name for each in accounts}
            listed = [
                each
                for each in visible_operations(changing, journal.operations(db))
                if all(key in names or key.startswith(STORE_PREFIX) for key, _ in each.places)
            ]
            total, older = len(listed), [o for o in listed if start is None or o.serial < start]
            serials = [each.serial for each in older]
            items = (_show(db, o, names) for o in older[:limit])
        shown = within_budget(items, BUDGET // 2 if chosen else BUDGET)
        outgoing = store.load(db, chosen.serial, with_bytes=False) if chosen else None
    more = len(shown) < len(serials)
    return {
        **(show_item(call.room, outgoing) if outgoing else {}),
        "reasoning": chosen and chosen.reasoning,
        "total": total,
        "items": shown,
        "next_cursor": cursors.make("0", serials[len(shown) - 1]) if more else None,
        "incomplete": sentence(gaps),
    }


def _settle(changing: Changing) -> list[str]:
    """Look at what a killed process left open, unless a change is running."""
    gaps = []
    room = changing.call.room
    Desk(room).settle()
    for account in room.accounts:
        key = account.source.key
        with changing.state.reading() as db:
            if not journal.unsettled(db, key):
                continue
        try:
            with contextlib.suppress(Stale), locked(room.places.state_dir, [key], lambda: True):
                changing.recorder.recover(key)
        except PostroomError as error:
            gaps.append(f"account {account.name} could not be checked: {describe(error)}")
    with changing.state.reading() as db:
        keys = journal.unsettled_stores(db)
    for key in filter(room.stores.is_visible, keys):
        try:
            engine = RecordEngine(
                room.state, room.places.state_dir, room.stores.for_changing(key, "")
            )
            with contextlib.suppress(Stale), engine.holding(0):
                engine.recover()
        except (PostroomError, OSError) as fault:
            gaps.append(f"{room.stores.name_of(key)} could not be checked: {describe(fault)}")
    return gaps


def _show(db: Transaction, operation: Operation, names: dict[str, str]) -> Json:
    item = store.load(db, operation.serial, with_bytes=False)
    accounts = {names[key] for key, _ in operation.places if key in names}
    shown: Json = {
        "operation": operation.id,
        "time": local_time(operation.time),
        "tool": operation.tool,
        "summary": operation.summary,
        "reasoning": operation.reasoning,
        "accounts": sorted(accounts) if len(names) > 1 else None,
    }
    if item:
        shown |= {"status": item.state, "send_at": local_time(item.send_at)}
        shown["note"] = clipped(item.note, 300)
    if not item or (item.parcels[0].is_change and item.state == State.SENT):
        shown |= _counts(journal.rows_of(db, operation.serial))
    return shown


def _counts(rows: Sequence[Row]) -> Json:
    def count(chosen: Sequence[Row]) -> int:
        messages = {row.step.message for row in chosen} - {""}
        return len(messages) or len({row.step.subject for row in chosen})

    halves = [row for row in rows if row.step.kind == Kind.HALF_MOVE]
    done = [row for row in rows if row.status == Status.DONE and row.step.kind != Kind.HALF_MOVE]
    finished = {row.index for row in done}
    failed = [*halves, *(row for row in rows if row.status == Status.FAILED)]
    return {
        "changed": count(done),
        "undone": count([row for row in done if row.reversed]) or None,
        "failed": count([row for row in failed if row.index not in finished]) or None,
        "unknown": count([r for r in rows if r.status in (Status.UNKNOWN, Status.INTENDED)])
        or None,
    }


def _show_step(row: Row) -> Json:
    step = row.step
    is_mark = step.kind == Kind.MARK
    return {
        "id": step.message,
        "step": step.kind.value,
        "folder": step.spot.folder,
        "to": None if is_mark or step.kind == Kind.UNCOPY else step.to.folder,
        "added": _mark_names(step.add) if is_mark else None,
        "removed": _mark_names(step.remove) if is_mark else None,
        "status": row.status.value,
        "reason": row.reason,
        "undone": row.reversed,
    }


def _mark_names(marks: Marks) -> list[str]:
    flags = [str(flag.name).lower() for flag in Flag(marks.flags)]
    return [*flags, *sorted(marks.tags | marks.labels)]
