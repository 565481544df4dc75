"""undo and list_operations."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import Annotated

from postroom.app.account import Account
from postroom.app.desk import Desk
from postroom.changes import journal, plans, policy
from postroom.changes.engine import locked
from postroom.changes.journal import Operation, Row, Status
from postroom.changes.plans import Plan
from postroom.changes.records import RecordEngine
from postroom.changes.report import Failure
from postroom.changes.reversal import reverse
from postroom.changes.steps import Kind
from postroom.model.errors import NotFound, PostroomError, Stale, Unsupported, describe
from postroom.model.mailbox import Flag, Folder, Role
from postroom.model.records import STORE_PREFIX, StoreKind
from postroom.model.writing import Marks
from postroom.outbox import store
from postroom.outbox.items import State
from postroom.outbox.policy import why_no_way_out, why_not_composable
from postroom.system.database import Transaction
from postroom.tools.applying import Changing, raise_if_fruitless, show_report
from postroom.tools.arguments import Between
from postroom.tools.cursors import Cursors
from postroom.tools.declaration import Call, Effect, Json, tool
from postroom.tools.outgoing import show_item
from postroom.tools.record_changes import undo_records
from postroom.tools.results import BUDGET, clipped, local_time, sentence, within_budget

_LIST_HINT = "list_operations shows the operations."


def _why_nothing_to_undo(account: Account) -> PostroomError | None:
    return (
        why_not_composable(account) and why_no_way_out(account) and policy.why_not_writable(account)
    )


@tool(Effect.CHANGE, _why_nothing_to_undo, stores=(*StoreKind,))
def undo(call: Call, operation: Annotated[str | None, "The latest by default."] = None) -> Json:
    """Reverse a change, or cancel mail that has not left. What was changed since is left alone.

    Gives `operation`, `undone`, `changed`, and `skipped` with a `reason` each. Without
    `operation`, each call goes one change further back. An undo is an operation too, and undoing
    it repeats the change. If `remaining` appears, call again.
    """
    changing = Changing(call)
    target = _target(changing, operation)
    with changing.state.reading() as db:
        target = journal.latest_redo(db, target)
        item = store.load(db, target.serial, with_bytes=False)
    change = target.summary.partition(": ")[2] if target.depth else target.summary
    summary = f"{'redo' if target.depth % 2 else 'undo'}: {change}"
    concerns_store = any(key.startswith(STORE_PREFIX) for key, _ in target.places)
    if concerns_store and (item is None or item.state == State.SENT):
        return undo_records(call, target, summary)
    if item:
        now = Desk(call.room).discard(item.id)
        changed = int(now.state != item.state)
        return {"operation": now.id, "changed": changed, "status": now.state, "note": now.note}
    with changing.holding({account for account, _ in target.places}, undoing=target.serial):
        with changing.state.reading() as db:
            rows = journal.rows_of(db, target.serial)
        if any(row.step.kind == Kind.PURGE and row.status != Status.FAILED for row in rows):
            raise Unsupported(
                f"{target.id} deleted mail for good, which cannot be undone.",
                hint=f"To undo an earlier operation, name it. {_LIST_HINT}",
            )
        with changing.state.writing() as db:
            plans.cancel_for(db, target.serial)
        steps = reverse(changing.mailboxes, rows)
        report = changing.run(Plan(call.tool, summary, steps, undoes=target))
    changing.finish(report)
    if report.stopped_by:
        raise_if_fruitless(report)
    # For an undo, "already so" means that somebody else has changed it back.
    report.failed |= dict.fromkeys(report.unchanged, Failure("changed_since"))
    unknown = {row.step.subject for row in rows if row.status == Status.UNKNOWN}
    report.failed |= dict.fromkeys(unknown, Failure("unknown"))
    if not (steps or unknown):
        report.notes.append("nothing of it was left to undo")
    go_on = f'call undo(operation="{target.id}") again'
    return show_report(report, go_on, "skipped") | {"undone": target.id}


def _target(changing: Changing, name: str | None) -> Operation:
    with changing.state.reading() as db:
        if name:
            named = journal.operation(db, name.strip().lower())
            candidates = [named] if named else []
        else:
            candidates = [o for o in journal.operations(db) if not (o.closed or o.depth % 2)]
    for each in _visible(changing, candidates):
        return each
    missing = f"There is no operation {name[:40]!r}." if name else "There is nothing to undo."
    raise NotFound(missing, hint=_LIST_HINT)


def _visible(changing: Changing, operations: Sequence[Operation]) -> list[Operation]:
    """Those that concern only open accounts, and no hidden folder."""
    accounts = {each.source.key: each for each in changing.call.room.accounts}
    hidden = set()
    for key, folder in {(key, folder) for each in operations for key, folder in each.places}:
        account = accounts.get(key)
        if key.startswith(STORE_PREFIX):
            hidden |= set() if changing.call.room.stores.is_visible(key) else {(key, folder)}
        elif account is None:
            hidden.add((key, folder))
        elif account.settings.hidden_folders:
            with account.view() as view:
                folders = view.scope.all_folders
            holds_labels = any(f.is_label for f in folders) and Folder(folder, Role.ALL) in folders
            if account.hides_folder(folder, folders) and not holds_labels:
                hidden.add((key, folder))
    return [each for each in operations if hidden.isdisjoint(map(tuple, each.places))]


@tool(Effect.READ)
def list_operations(
    call: Call,
    operation: Annotated[str | None, "Show this one's steps."] = None,
    limit: Annotated[int, Between(1, 200)] = 10,
    cursor: str | None = None,
) -> Json:
    """List past changes and the outbox, newest first.

    An item has `operation`, `time`, `tool`, `summary`, `accounts` and the number `changed`, and
    where they apply `reasoning` and the numbers `undone`, `failed` and `unknown`. An outbox
    item has `status`, `send_at` and `note` instead. With `operation`, an item is a step: `id`,
    `step`, `folder`, `to`, the marks `added` and `removed`, `status` and `reason`.
    """
    changing = Changing(call)
    gaps = _settle(changing)
    cursors = Cursors(call.room.places.cache_dir, "operations", operation)
    start = cursors.read(cursor)[1] if cursor else None
    chosen = _target(changing, operation) if operation else None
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
                for each in _visible(changing, journal.operations(db))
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
