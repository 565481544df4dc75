"""Finding out whether two folders show one copy, as a virtual folder or a second name does.

IMAP cannot ask that. But a flag that is set on a copy shows wherever the copy does, so one is set
for a moment. It is journalled meanwhile, so that the account's next change can find a leftover.

The flag is a keyword of our own wherever the source keeps one, and only that is cleared later. A
leftover star cannot be told from one that the owner has set since, so it is reported and stays.
"""

import contextlib
import time
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace

from postroom.catalog import placements
from postroom.changes import journal
from postroom.changes.copy_finder import CopyFinder, FoundCopy, MoveHistory, by_folder
from postroom.changes.journal import NO_STEP, JournalRow, StepStatus
from postroom.changes.mailboxes import Mailboxes
from postroom.changes.policy import why_not_writable
from postroom.changes.steps import Location, Step, StepKind, still_to_do
from postroom.model.errors import (
    InvalidArgument,
    NotFound,
    PermissionDenied,
    ProtocolError,
    Stale,
    Unsupported,
)
from postroom.model.folders import Flag
from postroom.model.ids import message_number, parse_id
from postroom.model.writer import Marks
from postroom.system.database import Database

PROBE_KEYWORD = Marks(tags=frozenset(["$PostroomProbe"]))
_FLAGS = [Marks(flag.value) for flag in (Flag.FLAGGED, Flag.ANSWERED, Flag.DRAFT)]
_LEFT_ON = "the mark is from an interrupted check for duplicates, unless you have set it"
_REFUSALS = (InvalidArgument, NotFound, PermissionDenied, ProtocolError, Stale, Unsupported)


class FlagProbe:
    """Serves one operation, whose accounts the caller has locked."""

    def __init__(self, state: Database, mailboxes: Mailboxes, operation: int) -> None:
        self._state, self._mailboxes, self._operation = state, mailboxes, operation
        self._finder = CopyFinder(mailboxes)
        self._outdated: set[tuple[str, str]] = set()  # folders that may lag behind their server

    @classmethod
    def clear_leftovers(cls, state: Database, mailboxes: Mailboxes, account: str) -> None:
        """Settle the flags of runs that were cut off. The caller holds the account's lock."""
        with state.reading() as db:
            rows = journal.open_rows(db, account)
        rows = [row for row in rows if (row.index, row.status) == (NO_STEP, StepStatus.INTENDED)]
        if rows and not why_not_writable(mailboxes[account]):
            probe = cls(state, mailboxes, rows[0].operation)
            with contextlib.suppress(*_REFUSALS):
                probe._clear([r for r in rows if r.step.add == PROBE_KEYWORD], was_answered=False)
                probe._report([r for r in rows if r.step.add != PROBE_KEYWORD])

    def other_copies(self, at: Location, message: str) -> set[Location]:
        """Where else the catalog has this message."""
        with self._mailboxes[at.account].catalog.reading() as db:
            rows = placements.copies_of(db, parse_id(message))
        return {Location(at.account, *row) for row in rows if row[0] != at.folder}

    def twins(
        self, messages: Mapping[Location, str], others: Mapping[Location, Set[Location]]
    ) -> dict[Location, set[Location]]:
        """For each copy in `messages`, those of its `others` that are the same copy.

        A copy for which the source cannot tell is left out.
        """
        # Thunderbird would add the keyword to the owner's list of tags.
        direct = {
            at: message
            for at, message in messages.items()
            if not self._mailboxes[at.account].source.refresh_folder
        }
        twins = self._probe(direct, others, [PROBE_KEYWORD])
        left = {at: message for at, message in messages.items() if at not in twins}
        return twins | self._probe(left, others, _FLAGS)

    def _probe(
        self,
        messages: Mapping[Location, str],
        others: Mapping[Location, Set[Location]],
        flags: Sequence[Marks],
    ) -> dict[Location, set[Location]]:
        """As `twins`, with the first of `flags` that each copy lacks."""
        everywhere = [*messages, *(place for at in messages for place in others[at])]
        before = self._look(everywhere)
        rows = [
            self._row(message, before[at], flag)
            for at, message in messages.items()
            if at in before and self._sees({at, *others[at]})
            if (flag := next((each for each in flags if _lacks(before[at], each)), None))
        ]
        twins, was_answered = {}, False
        self._record(rows)
        try:
            self._mark(rows, on=True)
            was_answered = True
            after = self._look(everywhere) if rows else {}
            for row in [*rows]:
                at = row.known_as
                lacking = {p for p in others[at] if p in before and not _has(before[p], row)}
                gained = {p for p in lacking if _has(after.get(p), row)}
                # A virtual folder may drop a copy that no longer fits its search.
                if at not in after:
                    rows += [self._row(row.step.message, after[p], row.step.add) for p in gained]
                elif _has(after[at], row) and self._sees({at, *others[at]}):
                    twins[at] = gained | (lacking - after.keys())
            self._record([row for row in rows if not row.serial])
        finally:
            self._clear(rows, was_answered=was_answered)
        return twins

    def _row(self, message: str, copy: FoundCopy, flag: Marks) -> JournalRow:
        at = copy.location
        identity = message_number(at.account, copy.fingerprint)
        step = Step(StepKind.MARK, at, message, identity, add=flag)
        return JournalRow(self._operation, step, NO_STEP, at, time=int(time.time()))

    def _record(self, rows: Sequence[JournalRow]) -> None:
        if rows:
            with self._state.writing() as db:
                journal.record(db, rows)

    def _clear(self, rows: Sequence[JournalRow], *, was_answered: bool) -> None:
        """Unless the command that set the flags `was_answered`, it may yet be carried out."""
        if not rows:
            return
        rows = self._followed(rows)
        self._mark(rows, on=False)
        found = self._look(row.known_as for row in rows)
        cleared = [row for row in rows if not _has(found.get(row.known_as), row)]
        with self._state.writing() as db:
            journal.forget(db, [row for row in cleared if was_answered or not _may_come_late(row)])

    def _report(self, rows: Sequence[JournalRow]) -> None:
        """Keep the rows whose flag is on, so that the operation's history shows them."""
        if not rows:
            return
        rows = self._followed(rows)
        found = self._look(row.known_as for row in rows)
        with self._state.writing() as db:
            for row in rows:
                if _has(found.get(row.known_as), row):
                    journal.record(db, [replace(row, status=StepStatus.UNKNOWN, reason=_LEFT_ON)])
                else:
                    journal.forget(db, [row])

    def _followed(self, rows: Sequence[JournalRow]) -> list[JournalRow]:
        """The rows with their copies' present locations, after a move or a renumbering."""
        with self._state.reading() as db:
            history = MoveHistory(db)
            wanted = [(history.copy(row.known_as, row.serial), row.step.message) for row in rows]
        now = self._finder.find(wanted, exactly=False)
        return [
            replace(row, known_as=now[at].location if at in now else at)
            for row, (at, _) in zip(rows, wanted, strict=True)
        ]

    def _mark(self, rows: Sequence[JournalRow], *, on: bool) -> None:
        for flag in {row.step.add for row in rows}:
            marked = by_folder(row.known_as for row in rows if row.step.add == flag)
            change = (flag, Marks()) if on else (Marks(), flag)
            for (account, folder, epoch, _), locators in marked.items():
                with contextlib.suppress(*_REFUSALS):
                    self._mailboxes.writer(account).mark(folder, epoch, locators, *change)

    def _look(self, places: Iterable[Location]) -> dict[Location, FoundCopy]:
        """Folders are refreshed in this order, so put those first that a flag was set in."""
        wanted = [(place, "") for place in places]
        for account, folder in dict.fromkeys(place[:2] for place, _ in wanted):
            refresh = self._mailboxes[account].source.refresh_folder
            if refresh and not refresh(folder):
                self._outdated.add((account, folder))
        return self._finder.find(wanted, exactly=True)

    def _sees(self, places: Iterable[Location]) -> bool:
        return self._outdated.isdisjoint(place[:2] for place in places)


def _may_come_late(row: JournalRow) -> bool:
    """Only the keyword is awaited. A star that comes later is more likely the owner's."""
    return row.step.add == PROBE_KEYWORD and abs(time.time() - row.time) < journal.AFTERMATH_SECONDS


def _lacks(copy: FoundCopy, flag: Marks) -> bool:
    return bool(still_to_do(flag, Marks(), copy.live_copy.marks)[0])


def _has(copy: FoundCopy | None, row: JournalRow) -> bool:
    return copy is not None and not _lacks(copy, row.step.add)
