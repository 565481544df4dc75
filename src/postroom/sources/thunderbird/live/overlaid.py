"""What we have changed in Thunderbird, laid over summary files that it has not yet saved."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from postroom.model.errors import StorageError
from postroom.model.mailbox import Entry, Folder
from postroom.model.message import Extent
from postroom.model.reading import Checkpoint, Fetched, Scan
from postroom.model.writing import Sighting
from postroom.sources.thunderbird.live.disk import Disk, key_of
from postroom.state.overlays import CopyNote, FolderNote, Overlays, Standing


class SummaryNotes:
    """Thunderbird saves all of a folder's changes at once, so notes hold until the file changes.
    A folder's note has the file's stamp as its `origin`."""

    def __init__(self, disk: Disk, notes: Overlays) -> None:
        self._disk = disk
        self._notes = notes

    def note_copies(
        self, folder: str, epoch: str, present: Sequence[Sighting], gone: Sequence[str]
    ) -> None:
        note = FolderNote(Standing.MIRRORED, epoch, origin=self._disk.stamp(folder))
        earlier = self._notes.folders().get(folder)
        copies = {key_of(locator): CopyNote(is_gone=True) for locator in gone}
        for locator, marks, *_ in present:
            copies[key_of(locator)] = CopyNote(False, marks.flags, tuple(sorted(marks.tags)))
        copies.pop(-1, None)
        is_outdated = not earlier or earlier._replace(revision="") != note
        self._notes.put(folder, note, copies, afresh=is_outdated)

    def note_folder(self, name: str | None, new_name: str | None) -> None:
        """The files show it at once."""
        if name:
            self._notes.put(name, None, {})

    def standing(self, folder: str) -> Mapping[int, CopyNote]:
        try:
            note = self._notes.folders().get(folder)
            if note and note.origin == self._disk.stamp(folder):
                return self._notes.copies(folder)
            if note:
                self._notes.put(folder, None, {}, if_revision=note.revision)
        except StorageError:  # nothing can be changed either, and the mail can still be read
            pass
        return {}


class OverlaidReader:
    def __init__(self, disk: Disk, notes: SummaryNotes) -> None:
        self.profile, self.account = disk.profile, disk.account
        self._disk = disk
        self._reader = disk.reader
        self._notes = notes

    def folders(self) -> list[Folder]:
        return self._reader.folders()

    def scan(
        self, folder: str, since: Checkpoint, known: Callable[[], Mapping[str, Entry]]
    ) -> Scan:
        notes = self._notes.standing(folder)
        scan = self._reader.scan(folder, since, known)
        if not notes:
            return scan
        entries, gone = [], list(scan.gone)
        for entry in scan.entries:
            note = notes.get(key_of(entry.locator))
            if note is None:
                entries.append(entry)
            elif not note.is_gone:
                entries.append(entry._replace(flags=note.flags or 0, tags=note.tags))
            elif entry.locator in known():
                gone.append(entry.locator)
        return scan._replace(entries=entries, gone=gone)

    def fetch(
        self, folder: str, epoch: str, locators: Sequence[str], extent: Extent
    ) -> Iterator[Fetched]:
        # Until the next sync, the catalog knows a copy that we have put there by its bare UID.
        rows = self._disk.rows(folder) if any(map(str.isdecimal, locators)) else {}
        asked = {rows[each].copy.locator if each in rows else each: each for each in locators}
        copies = self._reader.fetch(folder, epoch, list(asked), extent)
        return (copy._replace(locator=asked[copy.locator]) for copy in copies)

    def close(self) -> None:
        self._reader.close()
