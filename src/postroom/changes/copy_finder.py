"""Finding the copy that a step means, and making sure that it is the same mail."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from postroom.catalog import folders, placements
from postroom.changes import journal
from postroom.changes.mailboxes import CATCH_UP_SECONDS, Mailboxes
from postroom.changes.steps import Location, StepKind
from postroom.formats.mime.headers import parse_headers
from postroom.model.errors import NotFound, Stale
from postroom.model.folders import Flag
from postroom.model.ids import message_number, parse_id
from postroom.model.writer import LiveCopy, Marks
from postroom.system.database import Transaction


class MoveHistory:
    """Where our own later moves and renames have taken a copy or a folder."""

    def __init__(self, db: Transaction) -> None:
        self._db = db
        rows = journal.renames_and_half_moves(db)
        self._renames = [row for row in rows if row.step.kind == StepKind.RENAME_FOLDER]
        self.half_moves = [r for r in rows if r.step.kind == StepKind.HALF_MOVE and not r.reversed]

    def copy(self, location: Location, since: int) -> Location:
        while True:
            move = journal.next_move(self._db, location, since)
            rename = self._next_rename(location, since)
            if rename and not (move and move.serial < rename.serial):
                location, since = _renamed(location, rename), rename.serial
            elif move:
                location, since = move.result, move.serial
            else:
                return location

    def folder(self, location: Location, since: int) -> Location:
        while rename := self._next_rename(location, since):
            location, since = _renamed(location, rename), rename.serial
        return location

    def vacancy(self, location: Location, since: int) -> Location:
        """Where a folder that no longer exists belongs: under what its parent has become."""
        parent, slash, name = location.folder.rpartition("/")
        parent = self.folder(location._replace(folder=parent), since).folder
        return location._replace(folder=parent + slash + name)

    def labels(self, account: str, marks: Marks, since: int) -> Marks:
        names = (self.folder(Location(account, label), since).folder for label in marks.labels)
        return marks._replace(labels=frozenset(names))

    def _next_rename(self, location: Location, since: int) -> journal.JournalRow | None:
        for row in self._renames:
            account, folder = row.step.location[:2]
            lies_in_it = location.account == account and (location.folder + "/").startswith(
                folder + "/"
            )
            if row.serial > since and lies_in_it:
                return row
        return None


def _renamed(location: Location, rename: journal.JournalRow) -> Location:
    below = location.folder.removeprefix(rename.step.location.folder)
    return location._replace(folder=rename.step.to.folder + below)


class FoundCopy(NamedTuple):
    location: Location
    live_copy: LiveCopy
    fingerprint: bytes

    @property
    def is_deleted(self) -> bool:
        return bool(self.live_copy.marks.flags & Flag.DELETED)

    @property
    def message_id(self) -> str:
        return parse_headers(self.live_copy.headers).message_id

    def has(self, fingerprint: str) -> bool:
        """Whether this is the mail with that fingerprint, as far as its account can tell.

        Some sources know a message only by a summary of its headers.
        """
        account = self.location.account
        return self.is_mail(account, message_number(account, bytes.fromhex(fingerprint)))

    def is_mail(self, account: str, identity: int) -> bool:
        return message_number(account, self.fingerprint) == identity


def found_at(folder: Location, live_copy: LiveCopy) -> FoundCopy:
    location = folder._replace(locator=live_copy.locator)
    return FoundCopy(location, live_copy, parse_headers(live_copy.headers).identity)


def by_folder(locations: Iterable[Location]) -> dict[Location, list[str]]:
    locators: dict[Location, list[str]] = {}
    for location in dict.fromkeys(locations):
        locators.setdefault(location._replace(locator=""), []).append(location.locator)
    return locators


def look(mailboxes: Mailboxes, locations: Iterable[Location]) -> dict[Location, FoundCopy]:
    """Ask the source for these copies. Raises Stale or NotFound for a renumbered or lost folder."""
    found = (
        found_at(folder, live_copy)
        for folder, locators in by_folder(locations).items()
        for live_copy in mailboxes.writer(folder.account).look(
            folder.folder, folder.epoch, locators
        )
    )
    return {each.location: each for each in found}


class CopyFinder:
    """Finds copies at their source for one call, syncing each account at most once."""

    def __init__(self, mailboxes: Mailboxes) -> None:
        self._mailboxes = mailboxes
        self._caught_up: set[str] = set()

    def find(
        self, wanted: Sequence[tuple[Location, str]], *, exactly: bool
    ) -> dict[Location, FoundCopy]:
        """Find copies, each given by its location and its message's id.

        Unless `exactly`, a message in a renumbered folder is taken to be the one copy of it that
        the folder now holds. That raises Stale if a sync has yet to get that far.
        """
        found: dict[Location, FoundCopy] = {}
        ids = dict(wanted)
        for folder, locators in by_folder(ids).items():
            locations = [folder._replace(locator=locator) for locator in locators]
            try:
                found |= look(self._mailboxes, locations)
            except NotFound:
                continue
            except Stale:
                if not exactly:
                    found |= self._find_renumbered(
                        folder, {location: ids[location] for location in locations}
                    )
        return {location: each for location, each in found.items() if not each.is_deleted}

    def copies_in(self, folder: Location, ids: Iterable[str]) -> dict[str, list[FoundCopy]]:
        """By id, the copies that a folder holds after a sync.

        Raises Stale if one that is not found may only be waiting for the rest of that sync.
        """
        account, name = folder[:2]
        mailbox = self._mailboxes[account]
        if account not in self._caught_up:
            self._caught_up.add(account)
            mailbox.catch_up(CATCH_UP_SECONDS)
        epoch = self._mailboxes.writer(account).bookmark(name).epoch
        with mailbox.catalog.reading() as db:
            stored = folders.load(db).get(name)
            rows = {each: placements.copies_of(db, parse_id(each)) for each in ids}
        places = {
            each: [Location(account, *row) for row in own if row[0] == name]
            for each, own in rows.items()
        }
        progress = stored.progress if stored else None  # the catalog may be starting anew
        is_synced = progress and progress.checkpoint.epoch == epoch and not progress.pending
        if not (is_synced or all(places.values())):
            raise Stale(
                f"{name} was renumbered, and is not synced again yet.",
                hint="Call sync_mail, then try again.",
            )
        found = look(self._mailboxes, [at for own in places.values() for at in own])
        return {each: [found[at] for at in own if at in found] for each, own in places.items()}

    def _find_renumbered(
        self, folder: Location, ids: dict[Location, str]
    ) -> dict[Location, FoundCopy]:
        try:
            copies = self.copies_in(folder, ids.values())
        except NotFound:
            return {}
        # Of several locations that name one message, the first gets its copy.
        return {at: own[0] for at, each in ids.items() if len(own := copies.pop(each, [])) == 1}
