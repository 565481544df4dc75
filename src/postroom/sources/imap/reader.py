"""`MailReader` and `MailServer` for an IMAP account, which also waits for changes (IDLE)."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

from postroom.model.errors import NotFound, ProtocolError, Stale, Unreachable
from postroom.model.folders import Entry, Folder
from postroom.model.gmail_search import GmailHits
from postroom.model.message import Extent
from postroom.model.reader import Batch, BatchReader, Checkpoint, Fetched, Scan, ServerDetails
from postroom.sources.imap import exchange, responses
from postroom.sources.imap.commands import describe_server, is_virtual, search_gmail, search_text
from postroom.sources.imap.connection import Connection, FolderState
from postroom.sources.imap.entries import EntryLister
from postroom.sources.imap.errors import Dropped, ImapRefused, Throttled, TimedOut
from postroom.sources.imap.fetch import ImapFetch, Items, fetch_together
from postroom.sources.imap.folders import INBOX, FolderMap, list_folders
from postroom.sources.imap.pool import Pool
from postroom.sources.imap.read_ahead import FetchRequest, ReadAhead
from postroom.sources.imap.responses import Untagged
from postroom.sources.imap.scan import (
    age_gap,
    commands_to_scan,
    scan_folder,
    scan_newest,
    scan_together,
)
from postroom.sources.provider_quirks import quirks_of_preset
from postroom.system.clock import Instant

# The RFC allows 29 minutes, but routers forget a silent connection much sooner, and Yahoo's
# IDLE is known to hold for three.
RENEW_SECONDS = 170.0
# How long to do without IDLE after the server refused it, or kept hanging up on it.
REST_SECONDS = 300.0
_SHORT_LIFE = 10.0
_SLICE = 0.2  # between looks at `stop`
_NEWS = {"EXISTS", "EXPUNGE", "FETCH", "UIDFETCH", "VANISHED", "STATUS"}
_EVENTS = b"(MessageNew MessageExpunge FlagChange)"
_AGE_GAP_SECONDS = 300


class InboxWatch:
    """Stays in IDLE between calls, so that news waits in the socket. Callers share it."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._turn = threading.Lock()
        self._connection: Connection | None = None
        self._changes = 0
        self._started = self._rest_until = 0.0
        self._renewed = Instant()
        self._short_lives = 0
        self._may_notify = True
        self._any_scanned = False
        self._inbox_scanned: FolderState | None = None

    def note_scan(self, folder: bytes, state: FolderState) -> None:
        """Record a scan, so that a later IDLE notices what happened before it began."""
        self._any_scanned = True
        if folder == INBOX:
            self._inbox_scanned = state

    def wait(self, timeout: float, stop: threading.Event) -> bool:
        deadline = time.monotonic() + timeout
        changes, closings = self._changes, self._pool.closings
        while not stop.is_set() and closings == self._pool.closings:
            seconds = max(0.0, min(_SLICE, deadline - time.monotonic()))
            if time.monotonic() < self._rest_until:
                stop.wait(seconds)
            elif self._turn.acquire(timeout=seconds):
                try:
                    self._changes += self._listen(seconds)
                except Unreachable:
                    if closings == self._pool.closings:
                        raise
                finally:
                    if closings != self._pool.closings:
                        self._release()
                    self._turn.release()
            if changes != self._changes or time.monotonic() >= deadline:
                break
        return changes != self._changes and closings == self._pool.closings

    def close(self) -> None:
        """Call it after closing the pool. A listening thread releases the connection by itself."""
        if self._turn.acquire(timeout=2 * _SLICE):
            self._release()
            self._turn.release()

    def _listen(self, seconds: float) -> bool:
        try:
            if not self._connection:
                return self._begin()
            wire = self._connection.wire
            if self._renewed.has_slept_since():
                self._release()  # likely dead, and would stay silent
                return True
            if self._renewed.age() < RENEW_SECONDS:
                return _is_news(wire.poll(seconds))
            self._renewed = Instant()
            return _is_news(wire.end_idle() | wire.start_idle())
        except Dropped:
            self._release()
            short = time.monotonic() - self._started < _SHORT_LIFE
            self._short_lives = self._short_lives + 1 if short else 0
            self._may_notify &= self._short_lives < 2  # it may be what the server trips over
            if self._short_lives > 2:
                self._rest_until = time.monotonic() + REST_SECONDS
            return True
        except ImapRefused:
            self._release()
            self._rest_until = time.monotonic() + REST_SECONDS
            return False
        except BaseException:
            self._release()
            raise

    def _begin(self) -> bool:
        self._connection = connection = self._pool.take()
        self._started, self._renewed = time.monotonic(), Instant()
        if "IDLE" not in connection.capabilities:
            self._release(reusable=True)
            self._rest_until = float("inf")
            return False
        state = connection.examine(INBOX)
        news: Untagged = {}
        if self._may_notify:
            wanted = b"SET (selected %s) (personal %s)" % (_EVENTS, _EVENTS)
            news = connection.ask("NOTIFY", "NOTIFY", wanted)
        missed = self._any_scanned and state != self._inbox_scanned
        return _is_news(news | connection.wire.start_idle()) or missed

    def _release(self, *, reusable: bool = False) -> None:
        if self._connection:
            self._pool.give_back(self._connection, reusable=reusable)
            self._connection = None


def _is_news(untagged: Untagged) -> bool:
    return not _NEWS.isdisjoint(untagged)


class ImapReader:
    def __init__(self, connect: Callable[[], Connection], preset: str = "") -> None:
        self._preset = preset
        self._connect = connect
        self._quirks = quirks_of_preset(preset)
        self._folder_map: FolderMap | None = None
        self._may_pipeline = True
        self._has_list_status = False
        self._age_gap, self._age_gap_due = "", 0.0
        self.pool = Pool(self._connect_and_note)
        self._watch = InboxWatch(self.pool)

    def folders(self) -> list[Folder]:
        folders = self._list_folders()
        if self._quirks.default_days and time.monotonic() >= self._age_gap_due:
            self._age_gap = self.pool.read(lambda each: age_gap(each, folders))
            self._age_gap_due = time.monotonic() + _AGE_GAP_SECONDS
        return list(folders.folders)

    def scan(
        self, folder: str, since: Checkpoint, known: Callable[[], Mapping[str, Entry]]
    ) -> Scan:
        folders = self.folder_map(folder)
        if folders.by_name[folder].is_label:
            return Scan(since)
        server_name = folders.server_names[folder]

        def compare(connection: Connection) -> Scan:
            state = connection.examine(server_name)
            if exchange.may_hold_no_mail(connection, folders.by_name[folder], state, since) and (
                empty := exchange.scan_without_mail(connection, state, since, known)
            ):
                return empty
            lister = EntryLister(folders, folders.by_name[folder])
            scan = scan_folder(connection, state, lister, since, known)
            self._watch.note_scan(server_name, state)
            return scan

        return self._with_age_gap(self.pool.read(compare))

    def scan_together(
        self, since: Mapping[str, Checkpoint], known: Callable[[str], Mapping[str, Entry]]
    ) -> dict[str, Scan]:
        if not self._may_pipeline:
            return {}
        folders = self._folder_map or self._list_folders()
        listed = {name: since[name] for name in since if name in folders.by_name}
        closings = self.pool.closings
        try:
            scans = self.pool.read(lambda each: scan_together(each, folders, listed, known))
            return {name: self._with_age_gap(scan) for name, scan in scans.items()}
        except (Dropped, ProtocolError) as fault:
            if closings != self.pool.closings:
                raise
            # A server that loses commands sent ahead falls silent, and would do so every time.
            self._may_pipeline = not isinstance(fault, TimedOut)
            return {}

    def commands_to_scan(self, since: Iterable[Checkpoint]) -> int:
        is_listed = self._has_list_status and self._may_pipeline
        return sum(commands_to_scan(each, is_listed) for each in since)

    def scan_newest(self, folder: str) -> Scan | None:
        folders = self.folder_map(folder)
        lister = EntryLister(folders, folders.by_name[folder])
        name = folders.server_names[folder]
        return self.pool.read(lambda each: scan_newest(each, each.examine(name), lister))

    def fetch(
        self, folder: str, epoch: str, locators: Sequence[str], extent: Extent
    ) -> Iterator[Fetched]:
        yield from self._fetch_of(folder, epoch).messages(responses.uids_of(locators), extent)

    def read_ahead(
        self,
        batches: Sequence[Batch],
        extent: Extent,
        bytes_left: Callable[[], float],
        count_bytes: Callable[[int], None],
    ) -> BatchReader:
        together = partial(self._fetch_together, self.pool.closings)
        return ReadAhead(batches, extent, bytes_left, count_bytes, together, self._fetch_of)

    def _fetch_together(
        self, closings: int, requests: Sequence[FetchRequest], items: Sequence[bytes]
    ) -> list[Items]:
        """Try once. After a failure, each folder's own fetch retries, and tells whose it is."""
        self.pool.check_open(closings)
        names = self._folder_map.server_names if self._folder_map else {}
        listed = [(names.get(f, b""), e, uids if f in names else ()) for f, e, uids in requests]
        if self._may_pipeline and any(uids for _, _, uids in listed):
            try:
                with self.pool.borrowed() as connection:
                    return fetch_together(connection, listed, items)
            except (Dropped, Throttled, ProtocolError, NotFound, Stale) as fault:
                self.pool.check_open(closings)
                self._may_pipeline &= not (isinstance(fault, TimedOut) and len(requests) > 1)
        return [{} for _ in requests]

    def _fetch_of(self, folder: str, epoch: str) -> ImapFetch:
        return ImapFetch(self.pool, self.folder_map(folder).server_names[folder], epoch)

    def part(self, folder: str, epoch: str, locator: str, number: str) -> bytes:
        return self._fetch_of(folder, epoch).part(responses.uids_of([locator]), number)

    def search(self, folder: str, epoch: str, text: str, body_only: bool = False) -> list[Entry]:
        folders = self.folder_map(folder)

        def find(connection: Connection) -> list[Entry]:
            # A folder that was never scanned has no epoch to check.
            connection.examine(folders.server_names[folder], epoch or None)
            uids = search_text(connection, text, body_only)
            lister = EntryLister(folders, folders.by_name[folder])
            listed = lister.entries_of(connection, uids)
            return [listed[uid] for uid in reversed(uids) if uid in listed]

        return self.pool.read(find)

    def is_gmail(self) -> bool:
        return self.pool.read(lambda connection: connection.offers("X-GM-EXT-1"))

    def search_gmail(
        self, folder: str, epoch: str, queries: Sequence[str], *, with_searched: bool
    ) -> GmailHits:
        name = self.folder_map(folder).server_names[folder]

        def find(connection: Connection) -> GmailHits:
            state = connection.examine(name, epoch)
            found = {query: search_gmail(connection, query) for query in queries}
            if not with_searched:
                return GmailHits(found, None)
            left = responses.found_uids(connection.run("UID", b"SEARCH", b"ALL"))
            return GmailHits(found, [u for u in left if u < state.next_uid or not state.next_uid])

        return self.pool.read(find)

    def is_virtual(self, folder: str) -> bool:
        name = self.folder_map(folder).server_names[folder]
        return self.pool.read(lambda connection: is_virtual(connection, name))

    def wait_for_change(self, timeout: float, stop: threading.Event) -> bool:
        return self._watch.wait(timeout, stop)

    def describe(self) -> ServerDetails:
        def check(connection: Connection) -> ServerDetails:
            connection.run("NOOP")  # a spare connection may have died unnoticed
            return describe_server(connection)

        return self.pool.read(check)

    def daily_allowance(self) -> int | None:
        return self._quirks.daily_allowance

    def close(self) -> None:
        self.pool.close()
        self._watch.close()

    def folder_map(self, having: str) -> FolderMap:
        """Return the latest listing, or a new one if that lacks the folder `having`."""
        folders = self._folder_map
        if not folders or having not in folders.by_name:
            folders = self._list_folders()
        if having not in folders.by_name:
            raise NotFound(
                f"The server has no folder {having}.", hint="list_accounts shows the folders."
            )
        return folders

    def forget_folders(self) -> None:
        """Make the next use list the folders anew."""
        self._folder_map = None

    def _with_age_gap(self, scan: Scan) -> Scan:
        return scan._replace(gap=scan.gap or self._age_gap)

    def _list_folders(self) -> FolderMap:
        self._folder_map = folders = self.pool.read(list_folders)
        return folders

    def _connect_and_note(self) -> Connection:
        connection = self._connect()
        if self._preset:
            try:
                connection.adapt(self._preset)
            except BaseException:
                connection.wire.shutdown()
                raise
        self._quirks = connection.quirks
        self._has_list_status = connection.offers("LIST-STATUS")
        return connection
