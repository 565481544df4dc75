"""Running mbsync, and then dropping the notes that its run has made needless."""

from contextlib import suppress

from postroom.model.errors import NotFound, PostroomError, Stale, StorageError, Unreachable
from postroom.sources.mbsync.folder import UNSYNCED
from postroom.sources.mbsync.mirror import Mbsync
from postroom.sources.mbsync.notes import by_uid, note_on, outdated
from postroom.sources.mbsync.reader import MbsyncReader
from postroom.sources.mbsync.server import Server
from postroom.state.overlays import FolderNote, Overlays, Standing


class SettlingMirror:
    def __init__(
        self, mbsync: Mbsync, local: MbsyncReader, server: Server, notes: Overlays
    ) -> None:
        self._mbsync = mbsync
        self._local = local
        self._server = server
        self._notes = notes

    def refresh(self, timeout: float) -> None:
        notes: dict[str, FolderNote] = {}
        with suppress(StorageError):
            notes = self._notes.folders()
        # mbsync complains of a Maildir whose folder we renamed, deleted or made anew.
        stale = {
            name: self._local.links(name)
            for name, note in notes.items()
            if note.standing in (Standing.HIDDEN, Standing.LIVE)
        }
        missing = self._mbsync.sync(timeout, [link for links in stale.values() for link in links])
        # Deepest first, so that a directory is empty by its turn.
        for name, note in sorted(notes.items(), reverse=True):
            try:
                if note.standing is Standing.HIDDEN:
                    self._settle_hidden(name, note, any(link in missing for link in stale[name]))
                elif note.standing is not Standing.LIVE:
                    self._settle_copies(name, note)
            except Unreachable:
                return
            except (PostroomError, OSError):  # the notes stay, and the next run tries again
                continue

    def _settle_hidden(self, name: str, note: FolderNote, is_missing: bool) -> None:
        listing = self._local.listing(name)
        if listing and not is_missing and any(f.name == name for f in self._server.folders()):
            self._notes.put(name, FolderNote(Standing.LIVE), {}, if_revision=note.revision)
            return
        if listing and not listing.entries:
            self._mbsync.try_removing(self._local.links(name))
        if name not in self._local.epochs():
            self._notes.put(name, None, {}, if_revision=note.revision)

    def _settle_copies(self, name: str, note: FolderNote) -> None:
        copies = self._notes.copies(name)
        if not copies and note.standing is Standing.MIRRORED:
            return
        listing = self._local.listing(name)
        if listing and listing.epoch not in (note.epoch, UNSYNCED):
            return  # the next scan voids them
        entries = listing.entries if listing else ()
        is_synced = listing is not None and listing.epoch != UNSYNCED
        if is_synced and not self._local.knows_uids:
            # The mirror has these copies now, though we cannot tell which they are.
            self._notes.put(name, note, {}, afresh=True, if_revision=note.revision)
            return
        changes = outdated(entries, copies, has_run=True)
        # Only the server knows whether a copy that mbsync did not bring is still there.
        lacking = copies.keys() - changes.keys() - by_uid(entries).keys()
        try:
            if lacking:
                found = self._server.entries(name, note.epoch, lacking)
                now = {uid: note_on(found[uid], None) if uid in found else None for uid in lacking}
                changes |= {uid: copy for uid, copy in now.items() if copy != copies[uid]}
            elif not listing and note.standing is Standing.CREATED:
                self._server.folders()
                self._server.imap_name(name)
        except (NotFound, Stale):
            self._notes.put(
                name, note if listing else None, {}, afresh=True, if_revision=note.revision
            )
            return
        if (
            note.standing is Standing.VISITED
            and not listing
            and not any((copies | changes).values())
        ):
            self._notes.put(name, None, {}, if_revision=note.revision)
        elif changes:
            self._notes.put(name, note, changes, if_revision=note.revision)
