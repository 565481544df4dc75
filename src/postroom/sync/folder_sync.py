"""Brings one folder of the catalog in line with its source, downloading as little as possible."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain

from postroom.catalog import folders, messages, placements
from postroom.catalog.catalog import require_generation, set_status
from postroom.catalog.folders import StoredFolder, SyncProgress
from postroom.catalog.indexed_message import IndexedMessage
from postroom.model.entry_lists import packed
from postroom.model.errors import Stale
from postroom.model.folders import Entry, Folder
from postroom.model.ids import message_number
from postroom.model.message import Extent
from postroom.model.reader import Batch, Checkpoint, Fetched, FileReader, Scan
from postroom.sync.context import SyncContext
from postroom.sync.folder_layout import FolderLayout
from postroom.sync.parsers import Parsers, chunks
from postroom.sync.spool import HELD_CHARACTERS, Spool, characters_in
from postroom.system.database import Transaction

_HEADERS_PER_MESSAGE = 10  # that cost as much to download
UNREADABLE = "of its messages could not be read"
# A status of the catalog: mail has left a folder, and may be in one that was scanned earlier.
MAIL_MOVING = "unsettled"
_KEPT_CHANGING = "it changed while it was being read"


@dataclass
class FetchedBatch:
    """The messages and the errors, by locator. A copy that is in neither has gone.

    With a spool, much text moves there from `indexed`, and only `parts` gives the whole batch.
    """

    indexed: dict[str, IndexedMessage] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    spool: Spool | None = None
    characters: int = 0  # of the text in `indexed`

    def add(self, indexed: Mapping[str, IndexedMessage]) -> None:
        self.indexed.update(indexed)
        self.characters += characters_in(indexed.values())
        if self.spool and self.characters > HELD_CHARACTERS:
            self.spool.add(self.indexed)
            self.indexed, self.characters = {}, 0

    def lacking(self, locators: Sequence[str]) -> list[str]:
        spooled = self.spool.locators if self.spool else ()
        return [each for each in locators if each not in self.indexed and each not in spooled]

    def parts(self, entries: Sequence[Entry]) -> Iterator[tuple[Sequence[Entry], "FetchedBatch"]]:
        """Yield batches that fit in memory, each with its share of this one's entries."""
        for group in self.spool or ():
            yield [entry for entry in entries if entry.locator in group], FetchedBatch(group)
            entries = [entry for entry in entries if entry.locator not in group]
        yield entries, self


class Fetcher:
    def __init__(self, context: SyncContext, parsers: Parsers, message_count: int = 1) -> None:
        self._context = context
        self._parsers = parsers
        self._is_remote = context.source.server is not None
        self._has_downloads = self._is_remote and self._may_reuse_downloads(message_count)

    def _may_reuse_downloads(self, message_count: int) -> bool:
        """Whether earlier downloads could spare enough to repay fetching all headers first."""
        downloads = self._context.catalog.downloads
        if not (kept := downloads.count()):
            return False
        with self._context.catalog.reading() as db:
            reusable = messages.count_unplaced(db, kept) + downloads.count_former_copies()
        return reusable * _HEADERS_PER_MESSAGE >= message_count

    def plan(self, batches: Sequence[Batch]) -> Callable[[int], FetchedBatch]:
        """Return a function that fetches one of these by its number. Threads may share it."""
        context, server = self._context, self._context.source.server
        first = self._first_extent(context.may_download_text())
        budget = context.bytes_left, self._count
        ahead = server.read_ahead(batches, first, *budget) if server else None

        def fetch(number: int) -> FetchedBatch:
            folder, epoch, entries = batches[number]
            locators = [entry.locator for entry in entries]

            def read(wanted: Sequence[str], extent: Extent) -> Iterator[Fetched]:
                if ahead and extent is first and len(wanted) == len(locators):
                    return ahead.fetch(number)
                return self._read(folder, epoch, wanted, extent)

            fetched = FetchedBatch(spool=Spool(context.catalog.folder))
            fetched.add(self._read_by_worker(folder, epoch, locators))
            return self._fetch(read, folder, locators, fetched)

        return fetch

    def fetch(self, folder: str, epoch: str, locators: Sequence[str]) -> FetchedBatch:
        return self._fetch(partial(self._read, folder, epoch), folder, locators, FetchedBatch())

    def _read(
        self, folder: str, epoch: str, locators: Sequence[str], extent: Extent
    ) -> Iterator[Fetched]:
        byte_count = 0
        try:
            for copy in self._context.source.reader.fetch(folder, epoch, locators, extent):
                byte_count += len(copy.raw)
                yield copy
        finally:
            self._count(byte_count)

    def _count(self, byte_count: int) -> None:
        if self._is_remote and byte_count:
            self._context.traffic.add(byte_count)

    def _read_by_worker(
        self, folder: str, epoch: str, locators: Sequence[str]
    ) -> dict[str, IndexedMessage]:
        """Return what a worker can read by itself, which spares the writer's process the bytes."""
        reader = self._context.source.reader
        may_read = self._parsers.workers and not self._context.catalog.headers_only
        if not (may_read and isinstance(reader, FileReader)):
            return {}
        fetch = reader.picklable_fetch(folder, epoch, locators)
        return self._parsers.fetch_and_parse(fetch) if fetch else {}

    def _first_extent(self, wants_text: bool) -> Extent:
        """Text that may have been downloaded before is fetched only once its headers are known."""
        return Extent.TEXT if wants_text and not self._has_downloads else Extent.HEADERS

    def _fetch(
        self,
        read: Callable[[Sequence[str], Extent], Iterator[Fetched]],
        folder: str,
        locators: Sequence[str],
        fetched: FetchedBatch,
    ) -> FetchedBatch:
        wants_text = self._context.may_download_text()
        if self._first_extent(wants_text) is Extent.HEADERS:
            heads = read(locators, Extent.HEADERS)
            copies = self._downloaded_before(folder, list(self._readable(heads, fetched)))
            self._parse((c for c in copies if c.extent or not wants_text), fetched)
        if wants_text and (missing := fetched.lacking(locators)):
            self._parse(self._readable(read(missing, Extent.TEXT), fetched), fetched)
        return fetched

    def _readable(self, copies: Iterable[Fetched], fetched: FetchedBatch) -> Iterator[Fetched]:
        for copy in copies:
            if copy.error:
                fetched.errors[copy.locator] = copy.error
            else:
                fetched.errors.pop(copy.locator, None)
                yield copy

    def _downloaded_before(self, folder: str, heads: Sequence[Fetched]) -> Iterator[Fetched]:
        """Yield the earlier download of each message that has one, and otherwise its headers."""
        if not self._has_downloads:
            yield from heads
            return
        from postroom.formats.mime.headers import parse_headers

        account_key = self._context.catalog.account_key
        numbers = [message_number(account_key, parse_headers(h.raw).identity) for h in heads]
        counts = Counter(numbers)
        for head, number in zip(heads, numbers, strict=True):
            is_head, is_alone = head.extent == Extent.HEADERS, counts[number] == 1
            yield self._from_downloads(folder, head, number, is_alone) if is_head else head

    def _from_downloads(self, folder: str, head: Fetched, number: int, is_alone: bool) -> Fetched:
        catalog = self._context.catalog
        download = catalog.downloads.find(number, head.size)
        if download is None:
            return head
        with catalog.reading() as db:
            is_only_copy = is_alone and not messages.has_placement(db, number)
        # A second copy could be another mail with the same headers. Only its text can tell,
        # unless an earlier catalog has read that.
        if not is_only_copy and not (
            download.raw.startswith(head.raw)
            and catalog.downloads.is_former_copy(number, folder, head.locator)
        ):
            return head
        return head._replace(raw=download.raw, extent=download.extent)

    def _parse(self, copies: Iterable[Fetched], fetched: FetchedBatch) -> None:
        if self._context.catalog.headers_only:
            copies = (copy._replace(extent=Extent.HEADERS, excerpt="") for copy in copies)
        for chunk in chunks(copies):
            parsed = list(zip(self._parsers.parse(chunk), chunk, strict=True))
            if self._is_remote:
                self._context.catalog.downloads.keep(
                    ((message.identity, message.digest), copy)
                    for message, copy in parsed
                    if copy.extent != Extent.HEADERS
                )
            fetched.add({copy.locator: message for message, copy in parsed})


class FolderSync:
    """One sync of a folder, which can be killed at any moment.

    The new checkpoint is stored only with the last batch. Until then, a scan finds what is still
    missing by comparing with the catalog.
    """

    def __init__(
        self,
        context: SyncContext,
        layout: FolderLayout,
        stored: StoredFolder,
        generation: int,
        missed_before: int = 0,
    ) -> None:
        self._generation = generation
        self.stored = stored
        self.new: Sequence[Entry] = ()
        self.epoch = stored.progress.checkpoint.epoch
        self._context = context
        self._layout = layout
        self._progress = stored.progress
        self._before = stored.progress
        self.reached = stored.progress.checkpoint  # by the scan
        self.has_lost = False
        self._unreadable: list[str] = []
        self.failed = False
        # A checksum of the copies that were listed, and gone when they were fetched.
        self.missed = 0
        self._missed_before = missed_before

    @property
    def has_changed_meanwhile(self) -> bool:
        """Whether listed copies had gone when fetched, other than those the last try missed."""
        return self.missed not in (0, self._missed_before)

    @property
    def has_advanced(self) -> bool:
        """Whether the scan found a change. A folder with a problem has no checkpoint to tell by."""
        return self.reached != self._before.checkpoint and not self._before.problem

    def scan(self, made: Scan | None = None) -> None:
        """Apply flag changes and removals, and list in `new` what must be fetched."""
        self.stored, self._unreadable = self.stored._replace(progress=self._progress), []
        catalog, stored = self._context.catalog, self.stored
        before = stored.progress.checkpoint

        @cache
        def known() -> Mapping[str, Entry]:
            with catalog.reading() as db:
                return placements.entries(db, stored.id)

        scan = made or self._context.source.reader.scan(stored.name, before, known)
        self.epoch, self.reached = scan.checkpoint.epoch, scan.checkpoint
        renumbered = self.epoch != before.epoch
        if scan.labels:
            self._layout.add(scan.labels)
        changed, gone = self._compare(
            scan.entries, {} if renumbered or not scan.entries else known()
        )
        gone += scan.gone
        if scan.with_text and not (renumbered or catalog.headers_only):
            with catalog.reading() as db:
                textless = set(placements.textless_locators(db, stored.id))
            completed = (entry for entry in scan.with_text if entry.locator in textless)
            self.new = packed(chain(self.new, completed))
        resume_at = Checkpoint(self.epoch, "" if renumbered else before.cursor)
        checkpoint = resume_at if self.new else scan.checkpoint
        self._progress = SyncProgress(checkpoint, len(self.new) + scan.unlisted, gap=scan.gap)
        if not (renumbered or changed or gone or self._progress != stored.progress):
            return
        with catalog.writing() as db:
            require_generation(db, self._generation)
            if gone or (renumbered and before.epoch):
                self.has_lost = True
                set_status(db, MAIL_MOVING, True)
            if renumbered:
                placements.remove_all(db, stored.id)
            if scan.labels:
                folders.save(db, self._layout.folders())
            placements.remove(db, stored.id, gone)
            found = [(placements.message_at(db, stored.id, e.locator), e) for e in changed]
            self._place(db, [(seq, entry) for seq, entry in found if seq is not None])
            folders.set_progress(db, stored.id, self._progress)

    def _compare(
        self, entries: Sequence[Entry], known: Mapping[str, Entry]
    ) -> tuple[list[Entry], list[str]]:
        changed, gone = [], []

        def unknown() -> Iterator[Entry]:
            for listed in entries:
                entry = self._layout.shown(self.stored.name, listed)
                if listed.locator not in known:
                    if entry:
                        yield entry
                elif entry is None:
                    gone.append(listed.locator)
                elif entry != known[listed.locator]:
                    changed.append(entry)

        self.new = packed(unknown())
        return changed, gone

    def commit(self, entries: Sequence[Entry], fetched: FetchedBatch) -> None:
        """Store one batch of `new`."""
        self._unreadable += fetched.errors.values()
        pending = (self._progress.pending or 0) - len(entries)
        progress = self._progress._replace(pending=pending)
        for locator in (entry.locator for entry in entries):
            if locator not in fetched.indexed and locator not in fetched.errors:
                self.missed = zlib.crc32(locator.encode(errors="replace"), self.missed)
        # In a file, the mail may still be there, where a scan from a cursor would not look.
        is_in_doubt = self.has_changed_meanwhile and self._context.source.server is None
        if is_in_doubt:
            progress = progress._replace(checkpoint=Checkpoint(self.epoch))
        if self._unreadable:
            problem = f"{len(self._unreadable)} {UNREADABLE}"
            progress = progress._replace(problem=f"{problem} ({self._unreadable[0]})")
        elif not pending and is_in_doubt:
            progress = progress._replace(problem=_KEPT_CHANGING)
        elif not pending:
            progress = progress._replace(checkpoint=self.reached)
        with self._context.catalog.writing() as db:
            self.store(db, entries, fetched)
            if self.has_changed_meanwhile:
                set_status(db, MAIL_MOVING, True)
            folders.set_progress(db, self.stored.id, progress)
        self._progress = progress

    def store(self, db: Transaction, entries: Sequence[Entry], fetched: FetchedBatch) -> None:
        require_generation(db, self._generation)
        if folders.epoch_of(db, self.stored.id) != self.epoch:
            raise Stale(f"{self.stored.name} changed while it was being read.")
        found = [entry for entry in entries if entry.locator in fetched.indexed]
        indexed = [fetched.indexed[entry.locator] for entry in found]
        seqs = messages.add(db, indexed, [(self.stored.name, entry.locator) for entry in found])
        self._place(db, list(zip(seqs, found, strict=True)))

    def fail(self, cause: str) -> None:
        self.failed = True
        progress = self._progress._replace(problem=cause)
        if progress != self.stored.progress:
            with self._context.catalog.writing() as db:
                require_generation(db, self._generation)
                folders.set_progress(db, self.stored.id, progress)

    def _place(self, db: Transaction, copies: Sequence[tuple[int, Entry]]) -> None:
        labels = {name for _, entry in copies for name in entry.shown_in}
        stored = folders.load(db) if labels else {}
        if unlisted := labels - stored.keys():
            folders.save(db, [Folder(name, is_label=True) for name in unlisted])
            stored = folders.load(db)
        placements.put(db, self.stored.id, copies, {name: stored[name].id for name in labels})
