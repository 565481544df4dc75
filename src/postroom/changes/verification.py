"""Finding out what became of journal rows, by looking at the source.

The same look follows every step, a dropped connection and a crash. Nothing is replayed.

A server may still carry out a command that it did not answer. For a while, a look that finds no
trace of such a step proves nothing, so its row stays unknown ("pending"). Meanwhile the caller may
try again, and the journal must not credit one change to both tries.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from postroom.changes import journal
from postroom.changes.catalog_updater import CatalogUpdater
from postroom.changes.copy_finder import CopyFinder, FoundCopy, found_at, look
from postroom.changes.journal import JournalRow, StepStatus
from postroom.changes.mailboxes import Mailboxes
from postroom.changes.steps import NOWHERE, Location, Step, StepKind, still_to_do
from postroom.formats.mime.headers import parse_headers
from postroom.model.errors import Stale
from postroom.model.folders import Role
from postroom.model.ids import format_id, message_number
from postroom.model.writer import Marks
from postroom.system.database import Transaction

NOT_DONE = "it did not happen"
_HALF_MOVED = "it was copied, but the original is still there"
_NOT_ERASED = "it is flagged as deleted, but not erased"
_HAD_IT = "the server had it there already"
MAY_YET_HAPPEN = "the server did not confirm it, and may still carry it out"
_TAKEN_OVER = "another change took it over"
# From a row's journalling to the loss of its answer, at most.
_LONGEST_STEP_SECONDS = 600
_COPYING = (StepKind.MOVE, StepKind.COPY, StepKind.APPEND)
REMOVING = (StepKind.MOVE, StepKind.PURGE, StepKind.UNCOPY)


class ArrivedCopies(NamedTuple):
    by_row: dict[int, FoundCopy]
    old: set[int]  # the rows for which the server has kept a copy that it had


def verify_folder(mailboxes: Mailboxes, catalog_updater: CatalogUpdater, row: JournalRow) -> None:
    """Set the status of a row that concerns a folder."""
    step = row.step
    account, name = step.location[:2]
    names = [folder.name for folder in mailboxes.folders(account, afresh=True)]
    change: tuple[str | None, str | None] | None = None
    if step.kind == StepKind.CREATE_FOLDER:
        happened, change = name in names, (None, name)
    elif step.kind == StepKind.DELETE_FOLDER:
        happened, change = name not in names, (name, None)
    elif step.kind == StepKind.RENAME_FOLDER:
        happened = any((each + "/").startswith(step.to.folder + "/") for each in names)
        change = (name, step.to.folder)
    else:
        happened = mailboxes.is_subscribed(account, name) == step.value
    _conclude(row, happened)
    if happened and change:
        catalog_updater.folder_changed(account, *change)


def verify_copies(
    mailboxes: Mailboxes,
    catalog_updater: CatalogUpdater,
    rows: Sequence[JournalRow],
    new_locators: Mapping[str, str],
) -> None:
    """Set the status of rows that share their kind, folder and destination.

    `new_locators` are those that the source gave. If this raises, no row was changed.
    """
    kind = rows[0].step.kind
    locations = [row.step.location for row in rows if kind not in (StepKind.APPEND, StepKind.COPY)]
    seen = look(mailboxes, locations)
    originals = {location: found for location, found in seen.items() if not found.is_deleted}
    makes_copies = kind in _COPYING
    # Of two copies of one mail, the one that left has the better claim to the one that came.
    by_claim = sorted(rows, key=lambda row: row.step.location in originals)
    copies, old = (
        new_copies(mailboxes, by_claim, new_locators) if makes_copies else ArrivedCopies({}, set())
    )
    # A message's id comes from what the server has stored, whatever it was sent.
    stored = {
        row.serial: _learn(mailboxes, catalog_updater, copy)
        for row in rows
        if row.upload
        and (copy := copies.get(row.serial))
        and (row.serial in old or not copy.has(row.fingerprint))
    }
    home = mailboxes.folder(*rows[0].step.location[:2])
    for row in rows:
        original = originals.get(row.step.location)
        if kind == StepKind.MARK:
            _verify_mark(row, original and original.live_copy.marks)
        elif not makes_copies:
            _conclude(row, original is None)
            if kind == StepKind.PURGE and original is None and row.step.location in seen:
                row.reason = _NOT_ERASED
        elif copy := copies.get(row.serial):
            _conclude_copied(row, copy, original, bool(home and home.role == Role.ALL))
            row.was_there |= row.serial in old
            if row.upload:
                _conclude_upload(row, copy, stored.get(row.serial))
            catalog_updater.saw(copy.location, row.result_id, copy.live_copy)
        elif kind == StepKind.MOVE and original is None:
            row.status, row.reason = StepStatus.UNKNOWN, "it is in neither folder"
        else:
            _conclude(row, False)
        is_flagged = original is None and row.step.location in seen
        row.leaves_flagged = is_flagged and row.status == StepStatus.DONE and kind != StepKind.PURGE
        if locations:
            catalog_updater.had(row.step.message, row.before)
            catalog_updater.saw(
                row.step.location, row.step.message, original and original.live_copy
            )


def verify_renumbered(mailboxes: Mailboxes, rows: Sequence[JournalRow]) -> None:
    """As `verify_copies`, by where the mail now lies, since locators no longer tell.

    A row is left as it is if its mail has several copies there, or none. So is one that makes or
    removes a copy, which cannot be told from a copy that was there before.
    """
    step, finder = rows[0].step, CopyFinder(mailboxes)
    is_move = step.kind == StepKind.MOVE and step.to.account == step.location.account
    if not is_move and step.kind != StepKind.MARK:
        return
    ids = [row.step.message for row in rows]
    stayed = finder.copies_in(step.location, ids)
    moved = finder.copies_in(step.to, ids) if is_move else {}
    for row in rows:
        match stayed[row.step.message], moved.get(row.step.message, []):
            case [], [copy]:
                _conclude_copied(row, copy, None, stays_anyway=False)
            case [_], [] if is_move:
                _conclude(row, False)
            case [original], []:
                _verify_mark(row, original.live_copy.marks)


def new_copies(
    mailboxes: Mailboxes, rows: Sequence[JournalRow], new_locators: Mapping[str, str]
) -> ArrivedCopies:
    """Find the copy that each row has made."""
    uploaded = {r.step.location.locator: r.upload.locator for r in rows if r.upload}
    new_locators = {old: new for old, new in {**uploaded, **new_locators}.items() if new}
    to, bookmark = rows[0].step.to, rows[0].bookmark
    assert bookmark
    moved = [row.step.location.locator for row in rows if row.step.kind == StepKind.MOVE]
    writer = mailboxes.writer(to.account)
    try:
        arrivals = writer.arrivals(to.folder, bookmark, moved)
    except Stale:
        # Renumbered since the bookmark: only the source's locators tell new copies from old.
        if any(row.step.location.locator not in new_locators for row in rows):
            raise
        arrivals, bookmark = [], writer.bookmark(to.folder)
    folder = Location(to.account, to.folder, bookmark.epoch or writer.bookmark(to.folder).epoch)
    free = {found.location: found for found in (found_at(folder, each) for each in arrivals)}
    expected = {row.serial: row.result for row in rows if row.result != NOWHERE} | {
        row.serial: folder._replace(locator=new_locators[row.step.location.locator])
        for row in rows
        if row.step.location.locator in new_locators
    }
    arrived = set(free)
    free |= look(mailboxes, [location for location in expected.values() if location not in free])
    by_number: dict[int, list[FoundCopy]] = {}
    for location, found in free.items():
        if location not in expected.values() and not found.is_deleted:
            by_number.setdefault(message_number(to.account, found.fingerprint), []).append(found)
    copies: dict[int, FoundCopy] = {}
    old = set()
    for row in rows:
        named = free.get(expected.get(row.serial, NOWHERE))
        if named and _is_copy(row, named, named.location in arrived):
            is_new = named.location in arrived and not (row.upload and named in copies.values())
            if row.upload and row.upload.locator and not is_new and bookmark == row.bookmark:
                old.add(row.serial)
            copies[row.serial] = named
        elif alike := by_number.get(message_number(to.account, bytes.fromhex(row.fingerprint))):
            copies[row.serial] = alike.pop(0)
    unclaimed = [found for each in by_number.values() for found in each]
    for row in rows:
        if row.serial not in copies and (copy := _rewritten(mailboxes, row, unclaimed)):
            unclaimed.remove(copy)
            copies[row.serial] = copy
    return ArrivedCopies(copies, old)


def _is_copy(row: JournalRow, named: FoundCopy, has_arrived: bool) -> bool:
    """Whether `named`, which the source or the journal points to, is the row's copy."""
    if named.is_deleted:
        return False
    if named.has(row.copy_fingerprint):
        return True
    if not (row.upload and row.upload.locator == named.location.locator):
        return False
    return has_arrived or named.message_id == row.upload.message_id != ""


def _rewritten(
    mailboxes: Mailboxes, row: JournalRow, arrivals: Sequence[FoundCopy]
) -> FoundCopy | None:
    """Find an upload whose headers have changed, if the server has not said where it is."""
    from postroom.formats.mime.equivalence import body_digest

    upload = row.upload
    if not upload or upload.locator:
        return None
    for found in arrivals if upload.message_id else ():
        if found.message_id == upload.message_id:
            return found
    # Otherwise a like body could be that of a second try, which has a Message-ID of its own.
    if upload.is_accepted or not upload.message_id:
        for found in arrivals:
            content = mailboxes.writer(found.location.account).content(*found.location[1:])
            if body_digest(content.raw) == upload.body:
                return found
    return None


class _Stored(NamedTuple):
    id: str
    has_references: bool


def _learn(mailboxes: Mailboxes, catalog_updater: CatalogUpdater, copy: FoundCopy) -> _Stored:
    content = mailboxes.writer(copy.location.account).content(*copy.location[1:])
    has_references = bool(parse_headers(content.raw).references)
    return _Stored(catalog_updater.learn(copy.location.account, content), has_references)


def _conclude_upload(row: JournalRow, copy: FoundCopy, stored: _Stored | None) -> None:
    """`stored` is given if the copy may be other than what was sent."""
    assert row.upload
    if not stored or stored.has_references:
        row.upload = row.upload._replace(references=())
    if not stored:
        return
    row.result_id, row.other_fingerprint = stored.id, copy.fingerprint.hex()
    if row.step.kind == StepKind.APPEND:
        identity = message_number(copy.location.account, copy.fingerprint)
        row.step = replace(row.step, message=stored.id, identity=identity)
    if (
        row.was_there
        and not row.upload.new_labels
        and row.step.kind in (StepKind.APPEND, StepKind.COPY)
    ):
        row.status, row.reason = StepStatus.FAILED, _HAD_IT


def _conclude(row: JournalRow, happened: bool) -> None:
    row.status, row.reason = (StepStatus.DONE, "") if happened else (StepStatus.FAILED, NOT_DONE)


def _verify_mark(row: JournalRow, marks: Marks | None) -> None:
    """Set a MARK row's status from the marks that its copy has, or None if it has gone."""
    if marks is None:
        row.status, row.reason = StepStatus.UNKNOWN, "it was moved or deleted meanwhile"
        return
    step, row.after = row.step, marks
    not_added, not_removed = still_to_do(step.add, step.remove, row.after)
    added, removed = step.add.minus(not_added), step.remove.minus(not_removed)
    _conclude(row, bool(added or removed))
    if row.status == StepStatus.DONE and (not_added or not_removed):
        row.step = replace(step, add=added, remove=removed)
        row.reason = "only part of it was kept"


def _conclude_copied(
    row: JournalRow, copy: FoundCopy, original: FoundCopy | None, stays_anyway: bool
) -> None:
    _conclude(row, True)
    row.result, row.after = copy.location, copy.live_copy.marks
    if not row.result_id:
        number = message_number(copy.location.account, copy.fingerprint)
        row.result_id = row.step.message if number == row.step.identity else format_id(number)
    if row.step.kind == StepKind.MOVE and original and not stays_anyway:
        row.step, row.reason = replace(row.step, kind=StepKind.HALF_MOVE), _HALF_MOVED


def is_pending(row: JournalRow) -> bool:
    """Whether the server may still carry out the row's step."""
    return row.status == StepStatus.UNKNOWN and row.reason == MAY_YET_HAPPEN


def keep_open(row: JournalRow) -> None:
    row.status, row.reason, row.was_pending = StepStatus.UNKNOWN, MAY_YET_HAPPEN, True


def pending_rows(db: Transaction, account: str) -> list[JournalRow]:
    return [row for row in journal.open_rows(db, account) if is_pending(row)]


def would_double(
    mailboxes: Mailboxes, earlier: Sequence[JournalRow], rows: Sequence[JournalRow]
) -> list[JournalRow]:
    """Those of `rows` that could leave a second copy, if one of `earlier` were yet to happen."""

    def is_atomic(row: JournalRow) -> bool:
        """Whether, of two moves of one copy, the later finds nothing to move.

        That is not so on IMAP: Dovecot carries out both if they overlap.
        """
        step, source = row.step, mailboxes[account].source
        if source.server or source.mirror:
            return False
        is_plain = step.kind == StepKind.MOVE and step.to.account == step.location.account
        return is_plain and row.result == NOWHERE and mailboxes.writer(account).abilities().moves

    account = rows[0].step.location.account
    copying = {row.step.message: row for row in earlier if row.step.kind in _COPYING}
    return [
        row
        for row in rows
        if row.step.kind != StepKind.MARK
        and (first := copying.get(row.step.message))
        and not (is_atomic(first) and is_atomic(row))
    ]


def take_over(db: Transaction, rows: Sequence[JournalRow]) -> None:
    """Close the pending rows that `rows` have left nothing to do for."""
    done = {row.step.location: row for row in rows if row.status == StepStatus.DONE}
    for row in pending_rows(db, rows[0].step.location.account) if done else ():
        if row.step.location not in done or row.step.kind in (StepKind.COPY, StepKind.APPEND):
            continue
        step, other = row.step, done[row.step.location].step
        if (step.kind, other.kind) == (StepKind.MARK, StepKind.MOVE):
            # It may have come before the move, which took the marks along.
            _verify_mark(row, done[step.location].after)
            journal.record(db, [row])
            continue
        if step.kind == other.kind == StepKind.MARK:
            add, remove = step.add.minus(other.add), step.remove.minus(other.remove)
            if add or remove:
                journal.record(db, [replace(row, step=replace(step, add=add, remove=remove))])
                continue
        if other.kind == step.kind or other.kind in REMOVING:
            journal.record(db, [replace(row, status=StepStatus.FAILED, reason=_TAKEN_OVER)])


def reopen(db: Transaction, rows: Sequence[JournalRow], since: float) -> None:
    """A row that was taken over can take effect after all, once `rows` have reversed that."""
    done = [row.step for row in rows if row.status == StepStatus.DONE]
    if not done or done[0].kind in (*_COPYING, *REMOVING):
        return
    for row in journal.failed_after_pending(
        db, done[0].location.account, since - _LONGEST_STEP_SECONDS
    ):
        is_recent = row.reason == _TAKEN_OVER and row.unanswered > since
        if is_recent and any(_reverses(step, row.step) for step in done):
            keep_open(row)
            journal.record(db, [row])


def _reverses(step: Step, earlier: Step) -> bool:
    if earlier.kind != StepKind.MARK:
        return (
            bool(step.reverses)
            and earlier.location in (step.location, step.to)
            and not earlier.message
        )
    left = earlier.add.minus(step.remove), earlier.remove.minus(step.add)
    return step.location == earlier.location and left != (earlier.add, earlier.remove)
