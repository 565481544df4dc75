"""One sync of an account: it lists folders, compares them, fetches mail and cleans up."""

import contextlib
import gc
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby

from postroom.catalog import folders, messages, placements, threads
from postroom.catalog.catalog import (
    SyncSuperseded,
    generation,
    get_status,
    require_generation,
    set_status,
)
from postroom.catalog.downloads import Key
from postroom.catalog.folders import StoredFolder
from postroom.model import log
from postroom.model.errors import StorageError, Unreachable, as_postroom_error, describe
from postroom.model.folders import OVERVIEW_ROLES, Entry, Role, folders_named, may_be_labels
from postroom.model.reader import Checkpoint, Scan
from postroom.sync.context import SyncContext
from postroom.sync.folder_layout import FolderLayout
from postroom.sync.folder_sync import MAIL_MOVING, FetchedBatch, FolderSync
from postroom.sync.parsers import Parsers
from postroom.sync.pipeline import Backlog, ComingBatch, FolderBatch, SaveBatch, coming_batches
from postroom.system.clock import Instant
from postroom.system.memory import give_back_memory

BATCH_SIZE = 400
_KEEP_VANISHED_SECONDS = 600
_MOST_TRIES = 3
_FEWEST_TOGETHER, _MOST_TOGETHER = 3, 200  # folders that are scanned in shared round trips
_OBJECTS_PER_COLLECTION = 50_000
_HELD_ROWS = 50_000  # of a table that has one for each message


class AccountSync:
    """One sync. The caller must hold the account's sync lock."""

    def __init__(self, context: SyncContext, should_pause: Callable[[], bool]) -> None:
        self._context = context
        self._catalog = context.catalog
        self._should_pause = should_pause
        self._parsers = Parsers(context.catalog.account_key)
        with self._catalog.reading() as db:
            self._generation = generation(db)
        self.began = Instant()  # of the last scan of all folders
        self.fetching_seconds = 0.0
        self.listing_seconds = 0.0

    def run(self) -> bool:
        """Sync, and return False if it paused with work left. A folder's failure is stored with it.

        Raises:
            PostroomError, OSError: the account as a whole cannot be read.
        """
        try:
            return self._run()
        except SyncSuperseded:
            return False

    def run_on(self, pattern: str) -> bool:
        """As `run`, for the folders that this names. What left them may be in no folder yet."""
        try:
            layout, stored = self._list_folders()
            syncs = [
                FolderSync(self._context, layout, stored[name], self._generation)
                for name in self._holding(layout, pattern)
            ]
            if not self._sync_folders(syncs, time.monotonic()):
                return False
            with self._catalog.reading() as db:
                if not threads.has_deferred(db):
                    return True
            with self._catalog.writing() as db:
                require_generation(db, self._generation)
                threads.join_deferred(db)
        except SyncSuperseded:
            return False
        return True

    def _holding(self, layout: FolderLayout, pattern: str) -> list[str]:
        """The folders to scan, so that those which `pattern` names are up to date."""
        listed = layout.folders()
        real = [folder for folder in listed if not folder.is_label]
        named = folders_named(pattern, listed)
        if len(real) < len(listed):
            # An unlisted name may be the archive, or a label that only a scan reveals.
            shows_all_mail = not named or any(each.is_label for each in named)
            return [f.name for f in real if f in named or (shows_all_mail and f.role == Role.ALL)]
        # An overview would show new mail of a hidden folder until that is scanned too.
        if self._context.settings.hidden_folders and any(f.role in OVERVIEW_ROLES for f in named):
            named = real
        return [folder.name for folder in named]

    def _run(self) -> bool:
        """Scan until nothing moves, since mail can move to a folder that was scanned already.

        After a change they are all scanned again. Once a copy has gone, answers say that mail
        may be missing, until two scans in a row agree.
        """
        started = time.time()
        missed: dict[str, int] = {}
        reached: dict[str, Checkpoint] | None = None
        for _ in range(_MOST_TRIES):
            self.began = Instant()
            began = time.monotonic() - self.fetching_seconds
            layout, stored = self._list_folders()
            syncs = [
                FolderSync(self._context, layout, stored[n], self._generation, missed.get(n, 0))
                for n in (folder.name for folder in layout.folders() if not folder.is_label)
            ]
            if not self._sync_folders(syncs, began):
                return False
            before, reached = reached, {sync.stored.name: sync.reached for sync in syncs}
            with self._catalog.reading() as db:
                is_moving = bool(get_status(db, MAIL_MOVING))
            if is_moving:
                has_lost = any(sync.has_lost or sync.has_changed_meanwhile for sync in syncs)
                if reached == before and not has_lost:
                    self._clear_moving()
                    break
            # What left the first folder before its scan is seen in a later one.
            elif before or not any(sync.has_advanced for sync in syncs[1:]):
                break
            missed = {sync.stored.name: sync.missed for sync in syncs}
        clean = not any(sync.failed or sync.has_changed_meanwhile for sync in syncs)
        self._clean_up(layout, started, clean)
        return True

    def _clear_moving(self) -> None:
        with self._catalog.writing() as db:
            require_generation(db, self._generation)
            set_status(db, MAIL_MOVING, None)

    def _sync_folders(self, syncs: Sequence[FolderSync], began: float) -> bool:
        is_remote = self._context.source.server is not None
        with contextlib.closing(self._parsers), _collecting_rarely():
            batches: list[FolderBatch] = []
            message_count = 0
            for sync, made in self._with_scans(syncs):
                is_new, role = is_remote and not sync.epoch, sync.stored.folder.role
                has_newest = is_new and role == Role.INBOX and self._fetch_newest(sync)
                if not sync.failed:
                    with self._containing_faults(sync):
                        sync.scan(made)
                message_count += len(sync.new)
                self._parsers.prepare_for(message_count, is_remote=is_remote)
                own = [(sync, sync.new[at : at + BATCH_SIZE]) for at in _starts(sync.new)]
                # The newest of these answer most questions; they don't wait for other listings.
                is_urgent = role in (Role.INBOX, Role.SENT) and not has_newest
                if is_urgent and len(own) > (0 if is_new else 1) and len(syncs) > 1:
                    self._fetch([own.pop(0)], FolderSync.commit)
                batches += own
            if message_count > _HELD_ROWS:
                give_back_memory()  # that of the listings, before the workers grow
            self.listing_seconds = time.monotonic() - began - self.fetching_seconds
            return self._fetch(batches, FolderSync.commit) and self._fetch_missing_text(syncs)

    def _with_scans(self, syncs: Sequence[FolderSync]) -> Iterator[tuple[FolderSync, Scan | None]]:
        """Yield each folder with a scan made in a group, or None.

        The Inbox waits for no group. Nor does the first folder, whose scan must come first.
        """
        server = self._context.source.server
        others = [sync for sync in syncs[1:] if sync.stored.folder.role != Role.INBOX]
        if server is None or len(others) < _FEWEST_TOGETHER:
            yield from ((sync, None) for sync in syncs)
            return
        yield from ((sync, None) for sync in syncs[: -len(others)])  # Inboxes are sorted first
        ids = {sync.stored.name: sync.stored.id for sync in others}

        def known(name: str) -> Mapping[str, Entry]:
            with self._catalog.reading() as db:
                return placements.entries(db, ids[name])

        for at in range(0, len(others), _MOST_TOGETHER):
            group = others[at : at + _MOST_TOGETHER]
            since = {sync.stored.name: sync.stored.progress.checkpoint for sync in group}
            scans = server.scan_together(since, known)
            yield from ((sync, scans.get(sync.stored.name)) for sync in group)

    def _fetch_newest(self, sync: FolderSync) -> bool:
        """Fetch a large Inbox's newest mail, so that a first answer need not wait for its list.

        Returns whether there was any.
        """
        server = self._context.source.server
        with self._containing_faults(sync):
            if server and (newest := server.scan_newest(sync.stored.name)):
                sync.scan(newest)
                if sync.new:
                    self._fetch([(sync, sync.new)], FolderSync.commit)
        fetched, sync.new = sync.new, ()
        return bool(fetched)

    def _list_folders(self) -> tuple[FolderLayout, dict[str, StoredFolder]]:
        settings = self._context.settings
        layout = FolderLayout(self._context.source.reader.folders(), settings)
        if may_be_labels(layout.all_folders()):
            self._ask_whether_gmail()
        wanted = {folder.name: folder for folder in layout.folders()}
        exclusions = "\n".join(settings.exclude_folders)
        with self._catalog.reading() as db:
            stored = folders.load(db)
            excluded_before = get_status(db, "exclusions")
        # A label that only a scan reveals is in no listing; it goes when it is empty.
        removed = [
            each.id
            for name, each in stored.items()
            if (name not in wanted and (not each.folder.is_label or layout.is_excluded(name)))
            or (name in wanted and wanted[name].is_label != each.folder.is_label)
        ]
        current = all(name in stored and stored[name].folder == wanted[name] for name in wanted)
        if current and not removed and excluded_before == exclusions:
            return layout, stored
        with self._catalog.writing() as db:
            require_generation(db, self._generation)
            for folder_id in removed:
                set_status(db, MAIL_MOVING, True)
                folders.remove(db, folder_id)
            folders.save(db, list(wanted.values()))
            if excluded_before != exclusions or any(f.is_label for f in wanted.values()):
                # A renamed label changes no message, so no cursor would show it.
                folders.forget_cursors(db)
            set_status(db, "exclusions", exclusions)
            return layout, folders.load(db)

    def _ask_whether_gmail(self) -> None:
        """Mail that was migrated from Gmail keeps its folders' names. Files alone cannot tell."""
        source = self._context.source
        if not (source.writer and (source.server or source.mail_program)):
            return
        are_real = not source.writer.abilities().shares_copies
        with self._catalog.reading() as db:
            if folders.are_real(db) == are_real:
                return
        with self._catalog.writing() as db:
            require_generation(db, self._generation)
            folders.set_real(db, are_real)

    def _fetch(self, batches: Sequence[FolderBatch], store: SaveBatch) -> bool:
        if not batches:
            return True
        started = time.monotonic()
        try:
            with contextlib.closing(
                coming_batches(self._context, self._parsers, batches)
            ) as coming:
                for sync, own in groupby(batches, key=lambda batch: batch[0]):
                    pairs = ((entries, next(coming)) for _, entries in own)
                    if not self._store_folder(sync, pairs, store):
                        return False
            return True
        finally:
            self.fetching_seconds += time.monotonic() - started

    def _store_folder(
        self,
        sync: FolderSync,
        batches: Iterator[tuple[Sequence[Entry], ComingBatch]],
        store: SaveBatch,
    ) -> bool:
        is_remote, workers = self._context.source.server is not None, self._parsers.workers
        backlog = Backlog(sync, store, is_remote=is_remote, beside_parsers=bool(workers))
        paused = False
        for entries, coming in batches:
            if not sync.failed:
                with self._containing_faults(sync):
                    backlog.add(entries, coming)
            if paused := self._should_pause():
                break
        with self._containing_faults(sync):
            backlog.flush()
        return not paused

    def _fetch_missing_text(self, syncs: Sequence[FolderSync]) -> bool:
        """Fetch the text of mail that has only headers because the download budget was spent."""

        def complete(_: FolderSync, __: Sequence[Entry], fetched: FetchedBatch) -> None:
            with self._catalog.writing() as db:
                messages.add(db, list(fetched.indexed.values()))

        if self._context.source.server and self._context.may_download_text():
            for batch in self._textless_batches(syncs):
                if not self._context.may_download_text():
                    break
                if not self._fetch([batch], complete):
                    return False
        return True

    def _textless_batches(self, syncs: Sequence[FolderSync]) -> Iterator[FolderBatch]:
        before = math.inf
        while True:
            with self._catalog.reading() as db:
                copies = messages.textless_copies(db, before, _HELD_ROWS)
            if not copies:
                return
            before = copies[-1][0]
            missing: dict[int, list[Entry]] = {}
            for _, home, locator in copies:
                missing.setdefault(home, []).append(Entry(locator))
            for sync in syncs:
                entries = missing.get(sync.stored.id, [])
                yield from ((sync, entries[at : at + BATCH_SIZE]) for at in _starts(entries))

    @contextlib.contextmanager
    def _containing_faults(self, sync: FolderSync) -> Iterator[None]:
        try:
            yield
        except (Unreachable, StorageError, SyncSuperseded):
            raise
        except Exception as fault:  # whatever it is, the other folders go on
            error = as_postroom_error(fault, "syncing a folder")
            log.warning(f"syncing folder {sync.stored.name!r} failed with {error.code}: {error}")
            sync.fail(describe(error))

    def _clean_up(self, layout: FolderLayout, started: float, clean: bool) -> None:
        listed = {folder.name for folder in layout.folders()}
        # What a failed folder holds is unknown, and may be what vanished elsewhere.
        before = started - _KEEP_VANISHED_SECONDS if clean else 0
        with self._catalog.reading() as db:
            unused = [
                each.id
                for name, each in folders.load(db).items()
                if name not in listed and folders.is_empty(db, each.id)
            ]
            is_first = get_status(db, "first_sync_arrivals") is None
            if not (
                is_first or unused or threads.has_deferred(db) or messages.has_vanished(db, before)
            ):
                return
        with self._catalog.writing() as db:
            require_generation(db, self._generation)
            for folder_id in unused:
                folders.remove(db, folder_id)
            threads.join_deferred(db)
            unwanted = messages.drop_vanished(db, before)
            if is_first:
                set_status(db, "first_sync_arrivals", get_status(db, "arrivals") or 0)
        if is_first:
            self._catalog.downloads.forget_former_copies()
        if is_first and clean and not self._catalog.downloads.is_empty():
            unwanted += self._orphaned_downloads()
        self._catalog.downloads.forget(unwanted)

    def _orphaned_downloads(self) -> Iterator[Key]:
        """Yield what is kept of mail that the catalog lacks, comparing a share at a time."""
        downloads = self._catalog.downloads
        with self._catalog.reading() as db:
            shares = max(downloads.count(), messages.count(db)) // _HELD_ROWS + 1
        for share in range(shares):
            kept = downloads.keys(shares, share)
            with self._catalog.reading() as db:
                kept -= messages.download_keys(db, shares, share)
            yield from kept


def _starts(entries: Sequence[Entry]) -> range:
    return range(0, len(entries), BATCH_SIZE)


@contextlib.contextmanager
def _collecting_rarely() -> Iterator[None]:
    """Collect garbage rarely, since indexing makes many objects and few cycles."""
    before = gc.get_threshold()
    if not 0 < before[0] < _OBJECTS_PER_COLLECTION:
        yield
        return
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*before)
