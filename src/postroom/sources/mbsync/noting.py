"""Taking note of what was changed at the server."""

from collections.abc import Sequence

from postroom.model.mailbox import Entry
from postroom.model.writing import Sighting
from postroom.sources.mbsync.folder import UNSYNCED
from postroom.sources.mbsync.notes import Changes, by_uid, note_on
from postroom.sources.mbsync.reader import MbsyncReader
from postroom.sources.mbsync.server import Server
from postroom.state.overlays import FolderNote, Overlays, Standing

_UNMIRRORED = (Standing.VISITED, Standing.CREATED)


class MirrorOverlay:
    """Needs no network."""

    def __init__(self, local: MbsyncReader, server: Server, notes: Overlays) -> None:
        self._local = local
        self._server = server
        self._notes = notes

    def note_copies(
        self, folder: str, epoch: str, present: Sequence[Sighting], gone: Sequence[str]
    ) -> None:
        listing = self._local.listing(folder)
        before = self._notes.folders().get(folder)
        note = before or FolderNote(Standing.MIRRORED)
        is_outdated = listing and listing.epoch not in (epoch, UNSYNCED)
        if is_outdated or note.standing in (Standing.LIVE, Standing.HIDDEN):
            self._notes.put(folder, note._replace(standing=Standing.LIVE), {}, afresh=True)
            return
        if not listing and note.standing is Standing.MIRRORED:
            note = note._replace(standing=Standing.VISITED, role=self._server.role_of(folder) or "")
        entries = listing.entries if listing else ()
        mirrored = by_uid(entries)
        uids = {entry.locator: entry.uid for entry in entries}
        copies: Changes = {}
        for locator in gone:
            if uid := _as_uid(locator) or uids.get(locator):
                copies[uid] = note_on(None, mirrored.get(uid))
        for seen in present:
            if uid := seen.uid or _as_uid(seen.locator):
                truth = Entry(str(uid), int(seen.marks.flags), tuple(sorted(seen.marks.tags)))
                copies[uid] = note_on(truth, mirrored.get(uid))
        self._notes.put(folder, note._replace(epoch=epoch), copies, afresh=note.epoch != epoch)

    def note_folder(self, name: str | None, new_name: str | None) -> None:
        notes = self._notes.folders()
        on_disk = self._local.epochs()
        if name is None:
            if new_name:
                # A Maildir that is there already belongs to an earlier folder of that name.
                standing = Standing.LIVE if new_name in on_disk else Standing.CREATED
                self._notes.put(new_name, FolderNote(standing), {}, afresh=True)
            return
        for old in sorted({name, *notes, *on_disk}):
            is_meant = old == name or (new_name and old.startswith(name + "/"))
            note = notes.get(old)
            if not is_meant or (note and is_hidden(note, on_disk.get(old))):
                continue
            # The new name first: if we are killed in between, no mail is out of sight.
            if new_name:
                self._carry(old, new_name + old.removeprefix(name), note, on_disk)
            hidden = FolderNote(Standing.HIDDEN, on_disk[old]) if old in on_disk else None
            self._notes.put(old, hidden, {}, afresh=True)

    def _carry(self, old: str, new: str, note: FolderNote | None, on_disk: dict[str, str]) -> None:
        was_live = note and note.standing is Standing.LIVE
        if old in on_disk or new in on_disk or was_live:
            origin = note.origin if note and was_live else old
            self._notes.put(new, FolderNote(Standing.LIVE, origin=origin), {}, afresh=True)
        elif note and note.standing in _UNMIRRORED:
            self._notes.put(new, note, self._notes.copies(old), afresh=True)


def is_hidden(note: FolderNote, mirror_epoch: str | None) -> bool:
    """Once the mirror has another epoch, it mirrors a new folder of that name."""
    return note.standing is Standing.HIDDEN and mirror_epoch in (note.epoch, None)


def _as_uid(locator: str) -> int | None:
    return int(locator) if locator.isascii() and locator.isdigit() and len(locator) < 11 else None
