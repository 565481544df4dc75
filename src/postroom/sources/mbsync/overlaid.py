"""A mirror's reader, with what we know of the server laid over it."""

from collections.abc import Iterator, Mapping, Sequence

from postroom.model.errors import NotFound, ProtocolError, Stale, StorageError, Unreachable
from postroom.model.mailbox import Entry, Flag, Folder, Role
from postroom.model.message import Extent
from postroom.model.reading import Checkpoint, Fetched, Scan
from postroom.sources.local.reader import Known
from postroom.sources.mbsync.folder import UNSYNCED
from postroom.sources.mbsync.notes import by_uid, note_on, outdated, overlaid
from postroom.sources.mbsync.noting import is_hidden
from postroom.sources.mbsync.reader import Listing, MbsyncReader
from postroom.sources.mbsync.server import Server
from postroom.sources.roles import with_roles
from postroom.state.overlays import FolderNote, Overlays, Standing

_LISTED = (Standing.VISITED, Standing.CREATED, Standing.LIVE)
# A noted folder's cursor is this, its notes' revision, a space and the mirror's cursor.
_NOTED = "noted:"


class OverlaidReader:
    def __init__(self, local: MbsyncReader, server: Server, notes: Overlays) -> None:
        self._local = local
        self._server = server
        self._notes = notes

    def folders(self) -> list[Folder]:
        mirrored, notes = self._local.folders(), self._folder_notes()
        shown = [folder for folder in mirrored if not self._hides(folder.name, notes)]
        names, roles = {f.name for f in shown}, {f.role for f in shown}
        more = [
            Folder(name, Role(note.role) if note.role and note.role not in roles else None)
            for name, note in notes.items()
            if note.standing in _LISTED and name not in names
        ]
        return with_roles([*shown, *more]) if more else shown

    def scan(self, folder: str, since: Checkpoint, known: Known) -> Scan:
        notes = self._folder_notes()
        note = notes.get(folder)
        if note is None:
            cursor = "" if since.cursor.startswith(_NOTED) else since.cursor
            return self._local.scan(folder, since._replace(cursor=cursor), known)
        if self._hides(folder, notes):
            raise NotFound(f"There is no folder {folder} any more.", hint="Call sync_mail.")
        if note.standing is Standing.LIVE:
            return _difference(self._list_live(folder, note), since, known())
        mark = f"{_NOTED}{note.revision} "
        if since.cursor.startswith(mark):
            quiet = self._local.unchanged(folder, since.cursor.removeprefix(mark))
            if quiet:
                return Scan(since, gap=quiet.gap)
        before = known()
        listing = self._list_noted(folder, note, before)
        return _difference(listing._replace(cursor=mark + listing.cursor), since, before)

    def fetch(
        self, folder: str, epoch: str, locators: Sequence[str], extent: Extent
    ) -> Iterator[Fetched]:
        note = self._folder_notes().get(folder)
        if note is None:
            return self._local.fetch(folder, epoch, locators, extent)
        return self._fetch_noted(folder, note, epoch, locators, extent)

    def close(self) -> None:
        self._local.close()
        self._server.close()

    def _folder_notes(self) -> dict[str, FolderNote]:
        try:
            return self._notes.folders()
        except StorageError:  # nothing can be changed either, and the mail can still be read
            return {}

    def _hides(self, folder: str, notes: Mapping[str, FolderNote]) -> bool:
        note = notes.get(folder)
        if not note or note.standing is not Standing.HIDDEN:
            return False
        return is_hidden(note, self._local.epoch_of(folder))

    def _list_noted(self, folder: str, note: FolderNote, expected: Mapping[str, Entry]) -> Listing:
        copies = self._notes.copies(folder)
        listing = self._local.listing(folder, expected)
        if listing is None and note.standing is Standing.MIRRORED:
            self._local.folder(folder)  # raises, and names the cause
        if listing is None or listing.epoch == UNSYNCED:
            listing = listing or Listing(UNSYNCED)
            entries = overlaid(listing.entries, copies)
            return listing._replace(epoch=note.epoch or UNSYNCED, entries=entries)
        settled = FolderNote(Standing.MIRRORED, listing.epoch)
        if listing.epoch != note.epoch:
            self._notes.put(folder, settled, {}, afresh=True, if_revision=note.revision)
            return listing
        changes = outdated(listing.entries, copies)
        if changes or note.standing is not Standing.MIRRORED:
            self._notes.put(folder, settled, changes, if_revision=note.revision)
        return listing._replace(entries=overlaid(listing.entries, copies))

    def _list_live(self, folder: str, note: FolderNote) -> Listing:
        # The mirror first, so that what it lists is never newer than the server's word.
        own = self._local.listing(folder)
        try:
            epoch, entries = self._server.listing(folder)
        except NotFound:
            hidden = FolderNote(Standing.HIDDEN, own.epoch) if own else None
            self._notes.put(folder, hidden, {}, afresh=True, if_revision=note.revision)
            raise
        except Unreachable as fault:  # the folders on disk are still within reach
            cause = f"mbsync has not copied {folder} yet. {fault.message}"
            raise ProtocolError(cause, hint=fault.hint) from fault
        if own and own.epoch == epoch:
            if self._hand_over(folder, note, own, entries):
                return own._replace(entries=overlaid(own.entries, self._notes.copies(folder)))
            on_disk = by_uid(own.entries)
        else:
            earlier = self._local.listing(note.origin) if note.origin else None
            on_disk = by_uid(earlier.entries) if earlier and earlier.epoch == epoch else {}
        located = [e._replace(locator=on_disk.get(e.uid or 0, e).locator) for e in entries]
        return Listing(epoch, located, _NOTED)

    def _hand_over(
        self, folder: str, note: FolderNote, own: Listing, entries: Sequence[Entry]
    ) -> bool:
        """Go back to reading the mirror, if it has all the mail that it ever will."""
        mirrored, truth = by_uid(own.entries), by_uid(entries)
        wanted = {uid for uid, entry in truth.items() if not entry.flags & Flag.DELETED}
        if not (own.gap or wanted <= mirrored.keys() or not self._local.knows_uids):
            return False
        copies = {
            uid: note_on(truth.get(uid), entry)
            for uid, entry in mirrored.items()
            if uid not in truth or (truth[uid].flags, truth[uid].tags) != (entry.flags, entry.tags)
        }
        settled = FolderNote(Standing.MIRRORED, own.epoch)
        return self._notes.put(folder, settled, copies, afresh=True, if_revision=note.revision)

    def _fetch_noted(
        self, folder: str, note: FolderNote, epoch: str, locators: Sequence[str], extent: Extent
    ) -> Iterator[Fetched]:
        is_live = note.standing is Standing.LIVE
        own_epoch = self._local.epoch_of(folder)
        is_synced = own_epoch not in (None, UNSYNCED)
        if not is_live and epoch != (own_epoch if is_synced else note.epoch or UNSYNCED):
            raise Stale(f"{folder} was renumbered since it was listed.", hint="Call sync_mail.")
        uids = [locator for locator in locators if locator.isascii() and locator.isdigit()]
        files = dict.fromkeys(locators).keys() - uids
        for home in filter(None, (folder, note.origin)):
            if files and self._local.epoch_of(home) in (epoch, UNSYNCED):
                wanted = [locator for locator in locators if locator in files]
                for fetched in self._local.folder(home).fetch(wanted, extent):
                    files.discard(fetched.locator)
                    yield fetched
        if uids and not is_live:
            # The catalog can still hold a UID for a copy that the mirror has by now.
            listing = self._local.listing(folder)
            mirrored = by_uid(listing.entries if listing else ())
            arrived = {mirrored[int(uid)].locator: uid for uid in uids if int(uid) in mirrored}
            if arrived:
                for fetched in self._local.folder(folder).fetch(list(arrived), extent):
                    yield fetched._replace(locator=arrived[fetched.locator])
            present = {u for u, copy in self._notes.copies(folder).items() if not copy.is_gone}
            uids = [uid for uid in uids if int(uid) in present and int(uid) not in mirrored]
        if uids:
            yield from self._server.fetch(folder, epoch, uids, extent)


def _difference(listing: Listing, since: Checkpoint, known: Mapping[str, Entry]) -> Scan:
    is_new_epoch = listing.epoch != since.epoch
    listed = {entry.locator for entry in listing.entries}
    return Scan(
        Checkpoint(listing.epoch, listing.cursor),
        [entry for entry in listing.entries if is_new_epoch or known.get(entry.locator) != entry],
        [locator for locator in known if locator not in listed],
        gap=listing.gap,
    )
