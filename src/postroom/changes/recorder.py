"""Carrying out journalled steps, and recording how they ended: now, or after a crash."""

import contextlib
import time
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

from postroom.changes import filter_effects, journal, verification
from postroom.changes.catalog_updater import CatalogUpdater
from postroom.changes.copy_finder import FoundCopy, look
from postroom.changes.journal import JournalRow, StepStatus, Upload
from postroom.changes.mailboxes import Mailboxes
from postroom.changes.steps import FOLDER_KINDS, NOWHERE, Step, StepKind, accounts_of
from postroom.changes.verification import NOT_DONE
from postroom.formats.mime.headers import parse_headers
from postroom.model.errors import (
    InvalidArgument,
    LimitExceeded,
    NotFound,
    NotSent,
    PostroomError,
    ProtocolError,
    Stale,
    StorageError,
    Unreachable,
    Unsupported,
    as_postroom_error,
    describe,
)
from postroom.model.writer import Marks, RawMessage
from postroom.system.database import Database

# Most commands that got no answer end within this time, so that their outcome can be seen.
_PAUSE_SECONDS = 0.5
_NOT_SEEN = "the source could not be reached to check"


class Unrecorded(StorageError):
    """A step was taken, and the journal still has it as intended."""


def source_error(fault: PostroomError | OSError) -> PostroomError:
    """Convert a fault. An unwritable file is no broken connection, and stops no other folder."""
    is_of_a_file = isinstance(fault, OSError) and not isinstance(
        fault, ConnectionError | TimeoutError
    )
    return ProtocolError(f"{describe(fault)}.") if is_of_a_file else as_postroom_error(fault)


def alike(rows: Iterable[JournalRow]) -> list[list[JournalRow]]:
    """Group the rows so that one command can serve each group."""
    groups: dict[Hashable, list[JournalRow]] = {}
    for row in rows:
        destination = row.bookmark and (row.step.to[:2], row.bookmark)
        key = (row.operation, row.step.kind, row.step.location[:3], destination)
        groups.setdefault(key, []).append(row)
    return list(groups.values())


class Recorder:
    """Takes steps and records their outcome. The caller holds the accounts' locks."""

    def __init__(self, state: Database, mailboxes: Mailboxes) -> None:
        self._state = state
        self._mailboxes = mailboxes
        self.catalog_updater = CatalogUpdater(mailboxes)

    def take(
        self, rows: Sequence[JournalRow], content: RawMessage | None = None
    ) -> PostroomError | None:
        """Carry out journalled rows that are `alike`, and return the source's error, if any."""
        error, actions = None, None
        try:
            if rows[0].step.kind in FOLDER_KINDS:
                _change_folder(self._mailboxes, rows[0].step)
            else:
                actions = _CopyActions(self._mailboxes, self.catalog_updater, rows)
                actions.take(content)
        except (PostroomError, OSError) as fault:
            error = source_error(fault)
        # A server that rations requests may say so, which is an answer.
        is_cut_off = isinstance(error, Unreachable) and not getattr(error, "is_connected", False)
        if is_cut_off and (actions is None or actions.was_cut_off):
            for row in rows:
                row.unanswered = time.time()
            _pause()
        fault_in_looking = self._verify(rows, actions.new_locators if actions else {})
        for row in rows if journal.AFTERMATH_SECONDS else ():
            if row.upload and row.upload.is_accepted and row.reason == NOT_DONE:
                row.unanswered = time.time()  # a server may take a while to show it
                verification.keep_open(row)
        if error and actions and not actions.may_have_written:
            for row in rows:
                if row.status == StepStatus.UNKNOWN and row.result == NOWHERE:
                    row.status, row.reason = StepStatus.FAILED, NOT_DONE
        for row in rows:
            row.problem = error.message if error and row.reason else ""
        try:
            self._record(rows)
        except StorageError as fault:
            said = "The last step was taken but could not be recorded; the next change will do so."
            raise Unrecorded(f"{said} {fault.message}", hint=fault.hint) from fault
        return error or fault_in_looking

    def recover(self, account: str, *, operation: int | None = None) -> None:
        """Find out how the steps ended that a killed process left, or that could not be checked.

        A row that stayed unknown is checked again if the server may still have been at work, and
        otherwise only for the undo of its `operation`.
        """
        with self._state.reading() as db:
            rows = journal.open_rows(db, account)
        rows = [
            row
            for row in rows
            if (
                row.status == StepStatus.INTENDED
                or row.operation == operation
                or row.reason in (_NOT_SEEN, verification.MAY_YET_HAPPEN)
            )
            and row.index != journal.NO_STEP
            and not filter_effects.is_lost(row)
            and (not row.step.to.account or row.step.to.account in self._mailboxes)
        ]
        orphans = [
            row for row in rows if row.status == StepStatus.INTENDED and self.is_remote(row.step)
        ]
        for row in orphans:
            row.unanswered = row.time
        if orphans:
            _pause()
        # Of two tries at one change, the later has the better claim.
        for planned in reversed(alike(rows)):
            with self._state.reading() as db:
                still_open = {row.serial for row in journal.open_rows(db, account)}
            if not (group := [row for row in planned if row.serial in still_open]):
                continue
            for each in {account, group[0].step.to.account} - {""}:
                self.catalog_updater.prepare(each)
            fault = self._verify(group, {})
            self._record(group)
            if isinstance(fault, Unreachable):
                raise fault

    def is_remote(self, step: Step) -> bool:
        """Whether another program does the work, and so outlives the process that asked."""
        accounts = accounts_of([step])
        sources = (self._mailboxes[account].source for account in accounts)
        return any(source.server or source.mirror or source.mail_program for source in sources)

    def _verify(
        self, rows: Sequence[JournalRow], new_locators: Mapping[str, str]
    ) -> PostroomError | None:
        now = time.time()
        too_soon = [
            (r, r.step) for r in rows if abs(now - r.unanswered) < journal.AFTERMATH_SECONDS
        ]
        error = self._look(rows, new_locators)
        for row, step in too_soon:
            if row.status != StepStatus.DONE or row.reason:
                row.step = step
                verification.keep_open(row)
        for row in rows:
            row.problem = row.problem if row.reason else ""
        return error

    def _look(
        self, rows: Sequence[JournalRow], new_locators: Mapping[str, str]
    ) -> PostroomError | None:
        try:
            if rows[0].step.kind in FOLDER_KINDS:
                for row in rows:
                    verification.verify_folder(self._mailboxes, self.catalog_updater, row)
            else:
                verification.verify_copies(
                    self._mailboxes, self.catalog_updater, rows, new_locators
                )
                self.catalog_updater.flush()
        except StorageError as fault:
            self.catalog_updater.gaps.append(f"reads may not show this yet: {describe(fault)}")
        except (PostroomError, OSError) as fault:
            error = source_error(fault)
            if isinstance(error, Stale):
                error = self._look_by_id(rows) or error
            reason = _NOT_SEEN if isinstance(error, Unreachable) else describe(error)
            for row in rows:
                if row.status in (StepStatus.INTENDED, StepStatus.UNKNOWN):
                    row.status, row.reason = StepStatus.UNKNOWN, reason
            return error
        return None

    def _look_by_id(self, rows: Sequence[JournalRow]) -> Unreachable | None:
        """Settle what can be in a renumbered folder. Return the error if another look is due."""
        # A step that was just refused did not happen, wherever its mail lies.
        if not any(row.unanswered or row.status == StepStatus.UNKNOWN for row in rows):
            return None
        try:
            with self._state.reading() as db:
                latest = journal.without_later_rows(db, rows)
            if latest:
                verification.verify_renumbered(self._mailboxes, latest)
        except (PostroomError, OSError) as fault:
            if isinstance(error := source_error(fault), Unreachable):
                return error
        return None

    def _record(self, rows: Sequence[JournalRow]) -> None:
        with self._state.writing() as db:
            journal.record(db, rows)
            verification.take_over(db, rows)
            verification.reopen(db, rows, time.time() - journal.AFTERMATH_SECONDS)


def _pause() -> None:
    time.sleep(min(_PAUSE_SECONDS, journal.AFTERMATH_SECONDS))


def _change_folder(mailboxes: Mailboxes, step: Step) -> None:
    writer, name = mailboxes.writer(step.location.account), step.location.folder
    if step.kind == StepKind.CREATE_FOLDER:
        writer.create_folder(name)
        if step.value is False:
            writer.subscribe(name, False)
    elif step.kind == StepKind.RENAME_FOLDER:
        writer.rename_folder(name, step.to.folder)
    elif step.kind == StepKind.DELETE_FOLDER:
        writer.delete_folder(name)
    else:
        writer.subscribe(name, step.value)


class _CopyActions:
    """Carries out journalled rows that share their kind, folder and destination."""

    def __init__(
        self, mailboxes: Mailboxes, catalog_updater: CatalogUpdater, rows: Sequence[JournalRow]
    ) -> None:
        self._mailboxes = mailboxes
        self._catalog_updater = catalog_updater
        self._rows = rows
        self._location, self._to = rows[0].step.location, rows[0].step.to
        self._writer = mailboxes.writer(self._location.account)
        self.new_locators: dict[str, str] = {}  # by the old ones, as far as the source gave them
        self._sent: dict[int, str] = {}  # content digests, which save reading an original twice
        self.may_have_written = False
        self.was_cut_off = False  # while it wrote
        self._refusal: PostroomError | None = None  # of one message, which stops no other

    def take(self, content: RawMessage | None) -> None:
        kind, rows = self._rows[0].step.kind, self._rows
        if kind == StepKind.MARK:
            self._mark()
        elif kind == StepKind.MOVE:
            self._move()
        elif kind == StepKind.COPY:
            self._copy(rows)
        elif kind == StepKind.APPEND:
            assert content
            self._count_upload(content, may_refuse=False)  # drafts and Sent copies have the reserve
            self._append(rows[0], content, rows[0].step.add)
        else:
            with self._writing():
                self._writer.remove(*self._at(rows), for_good=kind == StepKind.PURGE)
        if self._refusal:
            raise self._refusal

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        earlier, self.may_have_written = self.may_have_written, True
        try:
            yield
        except (Stale, NotFound):  # by these a writer promises that nothing was changed
            self.may_have_written = earlier
            raise
        except (Unreachable, ConnectionError, TimeoutError) as fault:
            self.was_cut_off = not isinstance(fault, NotSent)
            raise

    @contextlib.contextmanager
    def _for_one_message(self) -> Iterator[None]:
        try:
            yield
        except Unreachable:
            raise
        except PostroomError as refusal:
            self._refusal = self._refusal or refusal

    def _at(self, rows: Sequence[JournalRow]) -> tuple[str, str, list[str]]:
        return (
            self._location.folder,
            self._location.epoch,
            [row.step.location.locator for row in rows],
        )

    def _mark(self) -> None:
        alike: dict[tuple[Marks, Marks], list[JournalRow]] = {}
        for row in self._rows:
            alike.setdefault((row.step.add, row.step.remove), []).append(row)
        for (add, remove), rows in alike.items():
            try:
                with self._writing():
                    self._writer.mark(*self._at(rows), add, remove)
            except (InvalidArgument, Unsupported) as refusal:  # such as a tag that it cannot keep
                self._refusal = refusal

    def _move(self) -> None:
        to_copy = [row for row in self._rows if row.result == NOWHERE]
        to_remove = [row for row in self._rows if row.result != NOWHERE]
        self._revive(to_remove)
        if (
            to_copy
            and self._to.account == self._location.account
            and self._writer.abilities().moves
        ):
            with self._writing():
                self.new_locators |= self._writer.move(*self._at(to_copy), self._to.folder)
        elif to_copy:
            self._copy(to_copy)
            to_remove += to_copy
        if confirmed := self._confirmed(to_remove) if to_remove else []:
            with self._writing():
                self._writer.remove(*self._at(confirmed), for_good=False)

    def _revive(self, rows: Sequence[JournalRow]) -> None:
        """Give the original's marks to copies that already exist but are flagged as deleted."""
        alike: dict[tuple[str, Marks, Marks], list[str]] = {}
        found = look(self._mailboxes, [row.result for row in rows])
        for row in rows:
            if copy := found.get(row.result):
                marks = copy.live_copy.marks
                change = (row.result.epoch, row.before.minus(marks), marks.minus(row.before))
                if copy.is_deleted:
                    alike.setdefault(change, []).append(row.result.locator)
        for (epoch, add, remove), locators in alike.items():
            with self._writing():
                target = self._mailboxes.writer(self._to.account)
                target.mark(self._to.folder, epoch, locators, add, remove)

    def _copy(self, rows: Sequence[JournalRow]) -> None:
        if self._to.account == self._location.account:
            with self._writing():
                self.new_locators |= self._writer.copy(*self._at(rows), self._to.folder)
            return
        for row in rows:
            with self._for_one_message():
                self._send(row)

    def _send(self, row: JournalRow) -> None:
        from postroom.formats.mime.equivalence import body_digest, content_digest

        content = self._writer.content(*row.step.location[1:])
        self._count_upload(content, may_refuse=True)
        # Its source may have shown only a summary of its headers so far.
        headers = parse_headers(content.raw)
        row.fingerprint = headers.identity.hex()
        row.upload = Upload(headers.message_id, body_digest(content.raw))
        self._sent[row.serial] = content_digest(content.raw)
        row.result_id = self._catalog_updater.learn(self._to.account, content)
        self._append(row, content, row.before._replace(labels=row.step.add.labels))

    def _append(self, row: JournalRow, content: RawMessage, marks: Marks) -> None:
        assert row.upload
        with self._writing():
            appended = self._mailboxes.writer(self._to.account).append(
                self._to.folder, content, marks
            )
        row.upload = row.upload._replace(is_accepted=True)
        if appended:
            labels = sorted(appended.new_labels)
            row.upload = row.upload._replace(locator=appended.locator, new_labels=labels)

    def _count_upload(self, content: RawMessage, *, may_refuse: bool) -> None:
        mailbox = self._mailboxes[self._to.account]
        if not (allowance := self._mailboxes.writer(self._to.account).abilities().daily_upload):
            return
        if may_refuse and mailbox.uploads.last_day() + len(content.raw) > allowance:
            raise LimitExceeded(
                f"Account {mailbox.name} has had its {allowance // 10**6} MB of uploads for the"
                " day. More could make its provider suspend it.",
                hint="Go on tomorrow.",
            )
        mailbox.uploads.add(len(content.raw))

    def _confirmed(self, rows: Sequence[JournalRow]) -> list[JournalRow]:
        """The rows whose copy is certain, and whose original can therefore go."""
        copies = verification.new_copies(self._mailboxes, rows, self.new_locators).by_row
        # Two mails with the same headers can be told apart only if both have arrived.
        lacking = Counter(row.fingerprint for row in rows if row.serial not in copies)
        confirmed = [row for row in rows if not lacking[row.fingerprint]]
        if self._to.account == self._location.account:
            return confirmed
        intact = []
        for row in confirmed:
            with self._for_one_message():
                self._check_whole(row, copies[row.serial])
                intact.append(row)
        return intact

    def _check_whole(self, row: JournalRow, copy: FoundCopy) -> None:
        from postroom.formats.mime.equivalence import content_digest, difference

        stored = self._mailboxes.writer(self._to.account).content(*copy.location[1:]).raw
        if self._sent.get(row.serial) == content_digest(stored) and copy.has(row.fingerprint):
            return
        if part := difference(self._writer.content(*row.step.location[1:]).raw, stored):
            raise ProtocolError(f"The copy's {part} differs from the original's.")
