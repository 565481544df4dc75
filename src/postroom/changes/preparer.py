"""From planned steps to journal rows: look at each copy, and leave out what no longer applies."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from postroom.catalog import folders
from postroom.changes import journal
from postroom.changes.copy_finder import CopyFinder, FoundCopy, MoveHistory, look
from postroom.changes.extra_copies import KeptCopies, depends_on_kept_copy
from postroom.changes.journal import JournalRow, StepStatus, Upload
from postroom.changes.mailboxes import CATCH_UP_SECONDS, Mailboxes
from postroom.changes.policy import is_discarded
from postroom.changes.shared_copies import FlagProbe
from postroom.changes.steps import (
    FOLDER_KINDS,
    NOWHERE,
    Location,
    Step,
    StepKind,
    accounts_of,
    still_to_do,
)
from postroom.changes.verification import REMOVING, pending_rows
from postroom.formats.mime.headers import parse_headers
from postroom.model.errors import NotFound, Stale
from postroom.model.folders import Flag
from postroom.model.ids import parse_id
from postroom.model.writer import RawMessage
from postroom.system.database import Database

Numbered = tuple[int, Step]


@dataclass
class Prepared:
    rows: list[JournalRow] = field(default_factory=list)
    skipped: list[tuple[Step, str]] = field(default_factory=list)  # with the reason
    superseded: list[JournalRow] = field(default_factory=list)  # half moves that `rows` will finish


class Preparer:
    """Makes the rows of one operation. It changes nothing, but for a `FlagProbe`'s moment."""

    def __init__(self, state: Database, mailboxes: Mailboxes, operation: int) -> None:
        self._state = state
        self._mailboxes = mailboxes
        self._operation = operation
        self._finder = CopyFinder(mailboxes)
        self._probe = FlagProbe(state, mailboxes, operation)

    def prepare(self, batch: Sequence[Numbered], content: RawMessage | None) -> Prepared:
        """`batch` is one step, or steps on copies that share their kind, folder and destination."""
        kind = batch[0][1].kind
        if kind in FOLDER_KINDS:
            return self._folder_step(*batch[0])
        if kind == StepKind.APPEND:
            assert content
            return self._append(*batch[0], content)
        prepared = self._copy_steps(batch)
        if kind == StepKind.COPY and prepared.rows:
            self._leave_out_copied(prepared)
        return prepared

    def _folder_step(self, index: int, step: Step) -> Prepared:
        with self._state.reading() as db:
            step = _follow_folder(MoveHistory(db), step)
        if reason := _obstacle(self._mailboxes, step):
            return Prepared(skipped=[(step, reason)])
        if step.kind == StepKind.DELETE_FOLDER:
            step = replace(step, value=self._mailboxes.is_subscribed(*step.location[:2]))
        return Prepared([JournalRow(self._operation, step, index, step.location)])

    def _append(self, index: int, step: Step, content: RawMessage) -> Prepared:
        from postroom.formats.mime.equivalence import body_digest

        headers = parse_headers(content.raw)
        references = headers.references if step.add.flags & Flag.DRAFT else ()
        bookmark = self._mailboxes.writer(step.to.account).bookmark(step.to.folder)
        row = JournalRow(self._operation, step, index, step.location, step.value, bookmark=bookmark)
        row.result_id = step.message
        row.upload = Upload(headers.message_id, body_digest(content.raw), references)
        return Prepared([row])

    def _copy_steps(self, steps: Sequence[Numbered]) -> Prepared:
        prepared = Prepared()
        kind = steps[0][1].kind
        with self._state.reading() as db:
            history = MoveHistory(db)
            followed = [(index, step, _follow(history, step)) for index, step in steps]
        current = [(index, step) for index, _, step in followed if step]
        prepared.skipped += [(step, "moved_since") for _, step, now in followed if not now]
        found = self._finder.find(
            [(step.location, step.message) for _, step in current], exactly=kind == StepKind.PURGE
        )
        for index, step in current:
            copy = found.get(step.location)
            if not copy or not copy.is_mail(step.location.account, step.identity):
                prepared.skipped.append((step, "moved_since"))
                continue
            marks = copy.live_copy.marks
            taken = replace(step, location=copy.location)
            if kind == StepKind.MARK:
                add, remove = still_to_do(step.add, step.remove, marks)
                taken = replace(taken, add=add, remove=remove)
            if kind == StepKind.MARK and not (taken.add or taken.remove):
                prepared.skipped.append((step, "unchanged"))
            elif kind == StepKind.UNCOPY and marks[:2] != step.add[:2]:
                prepared.skipped.append((step, "changed_since"))
            else:
                row = JournalRow(
                    self._operation, taken, index, step.location, copy.fingerprint.hex(), marks
                )
                if (
                    kind in (StepKind.MOVE, StepKind.COPY)
                    and step.to.account != step.location.account
                ):
                    row.upload = Upload(copy.message_id)
                prepared.rows.append(row)
        self._require_kept_copies(prepared)
        if prepared.rows and kind == StepKind.UNCOPY:
            self._require_survivors(prepared, {index: step.to for index, step in steps})
        elif prepared.rows and kind in (StepKind.MOVE, StepKind.COPY):
            self._find_destination(prepared, history.half_moves if kind == StepKind.MOVE else [])
        return prepared

    def _require_kept_copies(self, prepared: Prepared) -> None:
        """Take an extra copy away only while the one to keep is there, and says the same."""
        if not any(depends_on_kept_copy(row.step) for row in prepared.rows):
            return
        with self._state.reading() as db:
            kept = KeptCopies(self._mailboxes, MoveHistory(db), prepared.rows)
        obstacles = kept.obstacles(self._finder, self._probe, self._leaving(prepared.rows))
        reasons = {row.index: reason for row, reason in obstacles}
        prepared.skipped += [
            (r.step, reasons[r.index]) for r in prepared.rows if r.index in reasons
        ]
        prepared.rows = [row for row in prepared.rows if row.index not in reasons]

    def _leave_out_copied(self, prepared: Prepared) -> None:
        """Skip copies that exist already, made before a crash or by another plan."""
        rows = prepared.rows
        with self._state.reading() as db:
            earlier = journal.copies_of(db, [row.known_as for row in rows])
        earlier = [row for row in earlier if row.result[:2] == rows[0].step.to[:2]]
        copied = set()
        with contextlib.suppress(Stale, NotFound):
            found = look(self._mailboxes, [row.result for row in earlier])
            kept = {location for location, copy in found.items() if not copy.is_deleted}
            copied = {(row.known_as, row.step.add) for row in earlier if row.result in kept}
        prepared.rows = []
        for row in rows:
            if (row.known_as, row.step.add) in copied:
                prepared.skipped.append((row.step, "unchanged"))
            else:
                prepared.rows.append(row)

    def _require_survivors(self, prepared: Prepared, planned: dict[int, Location]) -> None:
        """Remove a copy only while the very copy that it was made from is still kept."""
        wanted = [(row.step.to, row.step.value or row.step.message) for row in prepared.rows]
        survivors = self._finder.find(wanted, exactly=False)
        leaving = self._leaving(prepared.rows)

        def survives(row: JournalRow, other: FoundCopy | None) -> bool:
            if not other or other.location in leaving:
                return False
            if not other.has(row.fingerprint):  # another account's server may have changed it
                if not other.is_mail(other.location.account, parse_id(row.step.value or "") or 0):
                    return False
                row.other_fingerprint = other.fingerprint.hex()
            stayed = other.location.folder == planned[row.index].folder
            return stayed or not is_discarded(self._mailboxes, other.location)

        rows, prepared.rows = prepared.rows, []
        for row in rows:
            if survives(row, survivors.get(row.step.to)):
                prepared.rows.append(row)
            else:
                prepared.skipped.append((row.step, "original_gone"))

    def _leaving(self, rows: Sequence[JournalRow]) -> set[Location]:
        """The copies that these rows take away, or that an unanswered command may yet take."""
        with self._state.reading() as db:
            accounts = accounts_of(row.step for row in rows)
            pending = [row for account in accounts for row in pending_rows(db, account)]
        removing = (row for row in pending if row.step.kind in REMOVING)
        return {row.step.location for row in (*rows, *removing)}

    def _find_destination(self, prepared: Prepared, half_moves: Sequence[JournalRow]) -> None:
        rows = prepared.rows
        to = rows[0].step.to
        writer = self._mailboxes.writer(to.account)
        try:
            bookmark = writer.bookmark(to.folder)
        except NotFound:
            prepared.skipped += [(row.step, "folder_gone") for row in rows]
            prepared.rows = []
            return
        halves = {half.step.location: half for half in half_moves if half.result[:2] == to[:2]}
        # A server that cannot erase still has the original of a move that is being undone.
        existing = {
            row.index: half.result if (half := halves.get(row.step.location)) else row.step.to
            for row in rows
            if row.step.location in halves
            or (row.step.to.locator and not writer.abilities().erases)
        }
        try:
            found = look(
                self._mailboxes, [s for s in existing.values() if s.epoch == bookmark.epoch]
            )
        except Stale:
            found = {}
        for row in rows:
            row.bookmark = bookmark
            copy = found.get(existing.get(row.index, NOWHERE))
            half = halves.get(row.step.location)
            if copy and copy.has((half or row).copy_fingerprint):
                row.result = copy.location
                if half:
                    row.upload = half.upload and half.upload._replace(locator="")
                    row.was_there = half.was_there
                    row.other_fingerprint = half.other_fingerprint
                    half.status, half.reason = StepStatus.FAILED, "a later move took it over"
                    prepared.superseded.append(half)


def _follow_folder(history: MoveHistory, step: Step) -> Step:
    if step.kind != StepKind.CREATE_FOLDER:
        location = history.folder(step.location, step.since)
        return replace(step, location=location, to=history.vacancy(step.to, step.since))
    if step.reverses:
        return replace(step, location=history.vacancy(step.location, step.since))
    return step


def _follow(history: MoveHistory, step: Step) -> Step | None:
    """The step with its locations as they are now; None if we have put the copy elsewhere."""
    location = history.copy(step.location, step.since)
    follows_a_move = step.kind == StepKind.MARK and step.to != NOWHERE
    expected = history.folder(step.to if follows_a_move else step.location, step.since)
    if location[:2] != expected[:2]:
        return None
    to = (history.copy if step.kind == StepKind.UNCOPY else history.folder)(step.to, step.since)
    add, remove = (history.labels(location.account, m, step.since) for m in (step.add, step.remove))
    return replace(step, location=location, to=to, add=add, remove=remove)


def _obstacle(mailboxes: Mailboxes, step: Step) -> str:
    """Why a step on a folder no longer applies. Empty if it does."""
    account, name = step.location[:2]
    listed = {folder.name: folder for folder in mailboxes.folders(account, afresh=True)}
    has_children = any(each.startswith(name + "/") for each in listed)
    if step.kind == StepKind.CREATE_FOLDER:
        return "unchanged" if name in listed else ""
    if name not in listed and not (step.kind == StepKind.RENAME_FOLDER and has_children):
        return "folder_gone"
    if step.kind == StepKind.RENAME_FOLDER:
        is_taken = any((each + "/").startswith(step.to.folder + "/") for each in listed)
        return "name_taken" if is_taken else ""
    if step.kind == StepKind.SUBSCRIBE:
        return "unchanged" if mailboxes.is_subscribed(account, name) == step.value else ""
    in_use = listed[name].is_label and _labels_mail(mailboxes, account, name)
    return "not_empty" if has_children or in_use else ""


def _labels_mail(mailboxes: Mailboxes, account: str, label: str) -> bool:
    mailbox = mailboxes[account]
    mailbox.catch_up(CATCH_UP_SECONDS)
    with mailbox.catalog.reading() as db:
        stored = folders.load(db).get(label)
        return not stored or not folders.is_empty(db, stored.id)
