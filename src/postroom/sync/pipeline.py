"""Fetches batches ahead of the writer, and gathers them into transactions of a good size."""

import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import NamedTuple

from postroom.model.folders import Entry
from postroom.model.reader import Batch
from postroom.sync.context import SyncContext
from postroom.sync.folder_sync import FetchedBatch, Fetcher, FolderSync
from postroom.sync.parsers import SERVER_THREADS, Parsers
from postroom.system.memory import share_one_heap

_WORTH_CONNECTING = 8  # batches, for a second thread, whose large mail takes a second connection
# Each commit adds a segment to the word index, which must be sorted and later merged.
_COMMIT_CHARACTERS = 4_000_000
_COMMIT_SECONDS = 2.0
_LAST_COMMIT = 600  # messages
_LEAD = 4  # batches that the parsers get through during such a commit
_SLOW_SERVER_SECONDS = 0.5  # for which fetched mail may wait for the next batch

FolderBatch = tuple[FolderSync, Sequence[Entry]]
SaveBatch = Callable[[FolderSync, Sequence[Entry], FetchedBatch], None]


class ComingBatch(NamedTuple):
    result: Callable[[], FetchedBatch]
    is_slow: Callable[[], bool]  # whether a server may keep `result` waiting


def coming_batches(
    context: SyncContext, parsers: Parsers, batches: Sequence[FolderBatch]
) -> Generator[ComingBatch, None, None]:
    """Yield each batch in order. Later ones are fetched while earlier ones are stored."""
    is_remote = context.source.server is not None
    message_count = sum(len(entries) for _, entries in batches)
    planned = Fetcher(context, parsers, message_count).plan(
        [Batch(sync.stored.name, sync.epoch, entries) for sync, entries in batches]
    )

    def fetch(number: int) -> FetchedBatch:
        sync, _ = batches[number]
        return FetchedBatch() if sync.failed else planned(number)

    if not (parsers.workers or (is_remote and len(batches) >= _WORTH_CONNECTING)):
        for number in range(len(batches)):
            yield ComingBatch(partial(fetch, number), lambda: is_remote)
        return
    from concurrent.futures import ThreadPoolExecutor, wait

    share_one_heap()  # or each thread would keep what the writer frees of its batches
    # One more than there are parsers, so that the next mail is at hand when one is free.
    pool = ThreadPoolExecutor(SERVER_THREADS if is_remote else parsers.workers + 1)
    lead = parsers.workers + _LEAD if parsers.workers else 1

    def start(number: int) -> ComingBatch:
        future = pool.submit(fetch, number)
        return ComingBatch(
            future.result, lambda: is_remote and not wait([future], _SLOW_SERVER_SECONDS).done
        )

    ahead: deque[ComingBatch] = deque()
    try:
        for number in range(len(batches)):
            ahead.append(start(number))
            if len(ahead) > lead:
                yield ahead.popleft()
        while ahead:
            yield ahead.popleft()
    finally:
        pool.shutdown(cancel_futures=True)


class Backlog:
    """Consecutive batches of one folder that wait to be stored together.

    A crash loses only the work of reading them again.
    """

    def __init__(
        self, sync: FolderSync, store: SaveBatch, *, is_remote: bool, beside_parsers: bool
    ) -> None:
        self._sync = sync
        self._store = store
        self._entries: list[Entry] = []
        self._fetched = FetchedBatch()
        # Mail that is read ahead from a server takes memory too.
        self._most_characters = _COMMIT_CHARACTERS // 2 if is_remote else _COMMIT_CHARACTERS
        self._to_come = len(sync.new)
        # Nothing overlaps the last commit, so beside parsers it should be small.
        self._last_commit = _LAST_COMMIT if beside_parsers else 0
        self._due = 0.0  # the first batch waits for no other

    def add(self, entries: Sequence[Entry], coming: ComingBatch) -> None:
        """Wait for a batch, and store the backlog if that is due."""
        if self._entries and coming.is_slow():
            self.flush()
        try:
            fetched = coming.result()
        except Exception:
            self.flush()  # what was read before the fault is good
            raise
        for own, part in fetched.parts(entries):
            self._add(own, part)

    def _add(self, entries: Sequence[Entry], fetched: FetchedBatch) -> None:
        self._entries += entries
        self._to_come -= len(entries)
        self._fetched.add(fetched.indexed)
        self._fetched.errors.update(fetched.errors)
        is_near_the_end = self._to_come < min(len(self._entries), self._last_commit)
        is_full = self._fetched.characters >= self._most_characters
        if is_full or is_near_the_end or time.monotonic() >= self._due:
            self.flush()

    def flush(self) -> None:
        entries, fetched = self._entries, self._fetched
        self._entries, self._fetched = [], FetchedBatch()
        if entries:
            self._store(self._sync, entries, fetched)
        self._due = time.monotonic() + _COMMIT_SECONDS
