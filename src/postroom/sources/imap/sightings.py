"""Sees copies as they are right now, before and after a change.

Every look opens its folder afresh. A NOOP would cost the same round trip, and would not show
that the name now belongs to another folder.
"""

import re
from collections.abc import Callable, Iterable, Sequence

from postroom.model.message import Extent
from postroom.model.writing import Bookmark, Marks, Sighting
from postroom.sources.imap import responses
from postroom.sources.imap.connection import Connection, FolderState
from postroom.sources.imap.entries import EntryLister
from postroom.sources.imap.errors import Dismissed, Refused
from postroom.sources.imap.fetch import Download
from postroom.sources.imap.folders import FolderMap
from postroom.sources.imap.pool import Pool

# The fields of mime/identity.py, and enough of the start to tell an ordinary message.
_IDENTITY = (
    b" BODY.PEEK[HEADER.FIELDS (MESSAGE-ID DATE FROM TO CC SUBJECT RECEIVED)] BODY.PEEK[]<0.64>"
)
_FIELD_NAME = re.compile(rb"[!-9;-~]+(?::|\Z)")
_BARE_CR = re.compile(rb"\r[^\r\n]")

_Rows = dict[int, dict[str, bytes]]


class Lookout:
    """Looks into one folder."""

    def __init__(self, pool: Pool, folders: FolderMap, folder: str) -> None:
        self._pool = pool
        self._name = folder
        self._folder = folders.server_names[folder]
        self._lister = EntryLister(folders, folders.by_name[folder])

    def look(self, epoch: str, uids: Sequence[int]) -> list[Sighting]:
        rows = self._rows(epoch, lambda _: responses.uid_sets(uids))
        return self._sightings(epoch, {uid: rows[uid] for uid in uids if uid in rows})

    def bookmark(self) -> Bookmark:
        def ask(connection: Connection) -> Bookmark:
            state = connection.examine(self._folder)
            next_uid = state.next_uid or (_last_uid(connection) if state.messages else 0) + 1
            return Bookmark(state.epoch, str(next_uid))

        return self._pool.read(ask)

    def arrivals(self, since: Bookmark) -> list[Sighting]:
        first = int(since.position)

        def newer(state: FolderState) -> list[bytes]:
            return [] if not state.messages or 0 < state.next_uid <= first else [b"%d:*" % first]

        rows = self._rows(since.epoch, newer)
        # "n:*" takes in the last message even if its UID is below n (RFC 9051 6.4.9).
        return self._sightings(since.epoch, {u: rows[u] for u in sorted(rows) if u >= first})

    def _rows(self, epoch: str, uid_sets: Callable[[FolderState], Iterable[bytes]]) -> _Rows:
        def ask(connection: Connection, items: bytes) -> _Rows:
            pieces: list[responses.Piece] = []
            for uid_set in uid_sets(connection.examine(self._folder, epoch)):
                pieces += connection.run("UID", b"FETCH", uid_set, b"(%s)" % items).get("FETCH", ())
            return responses.header_rows(pieces)

        try:
            return self._pool.read(lambda c: ask(c, self._lister.items + _IDENTITY))
        except (Refused, Dismissed):
            # One unreadable message spoils the command; `Download` can work round it.
            return self._pool.read(lambda c: ask(c, self._lister.items))

    def _sightings(self, epoch: str, rows: _Rows) -> list[Sighting]:
        headers = {uid: row["fields"] for uid, row in rows.items() if _is_ordinary(row)}
        odd = [uid for uid in rows if uid not in headers]
        for fetched in Download(self._pool, self._folder, epoch).messages(odd, Extent.TEXT):
            headers[int(fetched.locator)] = fetched.raw
        sightings = []
        for uid, row in rows.items():
            if uid in headers:
                entry = self._lister.entry(uid, row.get("flags", b""), row.get("labels"))
                labels = frozenset(entry.shown_in) - {self._name}
                marks = Marks(entry.flags, frozenset(entry.tags), labels)
                sightings.append(Sighting(entry.locator, marks, headers[uid], uid))
        return sightings


def _is_ordinary(row: dict[str, bytes]) -> bool:
    """Whether the server finds the same fields as we would: not after a BOM or a blank line."""
    fields = row.get("fields", b"")
    starts_well = _FIELD_NAME.match(row.get("start", b""))
    return bool(starts_well and fields.strip() and not _BARE_CR.search(fields))


def _last_uid(connection: Connection) -> int:
    last = responses.header_rows(connection.run("UID", b"FETCH", b"*", b"(UID)").get("FETCH", ()))
    return max(last or responses.found_uids(connection.run("UID", b"SEARCH", b"ALL")), default=0)
