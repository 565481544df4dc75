"""How notes on copies combine with what a mirror lists. No I/O."""

from collections.abc import Iterable, Mapping, Sequence

from postroom.model.mailbox import Entry
from postroom.state.overlays import CopyNote

Changes = dict[int, CopyNote | None]


def by_uid(entries: Iterable[Entry]) -> dict[int, Entry]:
    return {entry.uid: entry for entry in entries if entry.uid}


def note_on(truth: Entry | None, mirrored: Entry | None) -> CopyNote:
    """Of a copy that is `truth` at the server, or gone from there."""
    mirror_flags = mirrored.flags if mirrored else None
    if truth is None:
        return CopyNote(is_gone=True, mirror_flags=mirror_flags)
    return CopyNote(False, truth.flags, truth.tags, mirror_flags)


def overlaid(entries: Sequence[Entry], notes: Mapping[int, CopyNote]) -> list[Entry]:
    """The folder as it is at the server, newest first."""
    mirrored = by_uid(entries)
    result = [
        Entry(str(uid), note.flags, note.tags, (), uid)
        for uid, note in notes.items()
        if uid not in mirrored and note.flags is not None
    ]
    for entry in entries:
        note = notes.get(entry.uid or 0)
        if note is None:
            result.append(entry)
        elif not note.is_gone:
            stands = note.flags is not None and entry.flags == note.mirror_flags
            flags = note.flags or 0 if stands else entry.flags
            result.append(entry._replace(flags=flags, tags=note.tags))
    return sorted(result, key=lambda entry: -(entry.uid or 2**32))


def outdated(
    entries: Sequence[Entry], notes: Mapping[int, CopyNote], *, has_run: bool = False
) -> Changes:
    """What is left of the notes that the mirror has caught up with.

    `has_run`: mbsync has run cleanly, from start to end, since they were made.
    """
    mirrored = by_uid(entries)
    left = {uid: _left_of(note, mirrored.get(uid), has_run) for uid, note in notes.items()}
    return {uid: note for uid, note in left.items() if note != notes[uid]}


def _left_of(note: CopyNote, entry: Entry | None, has_run: bool) -> CopyNote | None:
    if entry is None:
        if note.mirror_flags is not None:  # the mirror had it, and has let it go
            return None
        # A run that began before the note can still bring a copy that has gone since.
        return None if note.is_gone and has_run else note
    if note.is_gone:
        # Even when flagged deleted: a mail reader can take that flag off again.
        return note._replace(mirror_flags=entry.flags)
    if note.flags is None:
        return note

    if has_run or entry.flags == note.flags or entry.flags != note.mirror_flags:
        return CopyNote(tags=note.tags, mirror_flags=entry.flags) if note.tags else None
    return note
