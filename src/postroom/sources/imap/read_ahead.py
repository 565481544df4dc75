"""Downloads the small mail of many batches in shared round trips, before a sync asks for it."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from postroom.model.message import Extent
from postroom.model.reader import Batch, Fetched
from postroom.sources.imap import responses
from postroom.sources.imap.fetch import DATE, HEADER, SIZE, SMALL_MESSAGE, WHOLE, ImapFetch, Items
from postroom.system.threads import Job

# The limits of one step. The mail of two steps is held at once.
STEP_BYTES = 4 << 20
STEP_MESSAGES = 4000
_STEP_BATCHES = 200
_HEADER_BYTES = 4000  # of a usual message
_LATE_BATCHES = 8  # threads ask nearly in order, so a batch that is further behind was skipped


class FetchRequest(NamedTuple):
    folder: str
    epoch: str
    uids: Sequence[int]


class _Ready(NamedTuple):
    metadata: Items
    contents: Items


class ReadAhead:
    """A `BatchReader` that works one step ahead of its callers.

    A step learns the sizes of the coming mail in one round trip, and downloads the small messages
    in another. Whatever is large, refused or in doubt is left to an `ImapFetch` of its folder.
    """

    def __init__(
        self,
        batches: Sequence[Batch],
        extent: Extent,
        bytes_left: Callable[[], float],
        count_bytes: Callable[[int], None],
        fetch_together: Callable[[Sequence[FetchRequest], Sequence[bytes]], list[Items]],
        fetch_alone: Callable[[str, str], ImapFetch],
    ) -> None:
        self._batches, self._extent = batches, extent
        self._bytes_left, self._count_bytes = bytes_left, count_bytes
        self._fetch_together, self._fetch_alone = fetch_together, fetch_alone
        self._item = HEADER if extent is Extent.HEADERS else WHOLE
        self._turn = threading.Lock()
        # Both are by the number of a batch. Only the one step that is running uses the first.
        self._measured: dict[int, Items] = {}
        self._ready: dict[int, _Ready] = {}
        self._reached = 0  # the first batch that no finished step has covered
        self._coming: Job[dict[int, _Ready]] | None = None

    def fetch(self, number: int) -> Iterator[Fetched]:
        folder, epoch, _ = self._batches[number]
        metadata, contents = self._take(number)
        extent = Extent.HEADERS if self._item == HEADER else Extent.WHOLE
        rest = []
        for uid in self._uids(number):
            items, told = contents.pop(uid, {}), metadata.get(uid)
            raw = items.get(self._item)
            # The size tells a message from the one that has its UID in another folder.
            if told and raw and isinstance(raw, bytes) and items.get(SIZE) == told[SIZE]:
                arrived = responses.unix_time(told.get(DATE))
                yield Fetched(str(uid), raw, extent, told[SIZE] or len(raw), arrived)
            else:
                rest.append(uid)
                if items:  # what was said of it is in doubt
                    metadata.pop(uid, None)
        if not rest:
            return
        byte_count = 0
        try:
            for copy in self._fetch_alone(folder, epoch).messages(rest, self._extent, metadata):
                byte_count += len(copy.raw)
                yield copy
        finally:
            self._count_bytes(byte_count)

    def _take(self, number: int) -> _Ready:
        with self._turn:
            while number >= self._reached:
                coming, self._coming = self._coming, None
                start = self._reached if number < self._reached + _LATE_BATCHES else number
                step = coming.result() if coming else self._step(start, self._step_bytes())
                kept = {n: each for n, each in self._ready.items() if n > number - _LATE_BATCHES}
                self._ready, self._reached = kept | step, max(step) + 1
                if number < self._reached < len(self._batches):
                    self._coming = Job(partial(self._step, self._reached, self._step_bytes()))
            return self._ready.pop(number, _Ready({}, {}))

    def _step_bytes(self) -> float:
        """A step leaves some of the day's budget, or its mail would not be asked for."""
        return STEP_BYTES if self._item == HEADER else min(STEP_BYTES, self._bytes_left() / 2)

    def _step(self, start: int, room: float) -> dict[int, _Ready]:
        """Cover the batch `start`, and as many more as have `room`, in bytes."""
        self._measure(start, room)
        wanted: dict[int, list[int]] = {}
        expected = 0
        for number, metadata in self._measured.items():
            sizes = self._download_sizes(metadata)
            if (more := expected + sum(sizes.values())) > room:
                break
            wanted[number], expected = list(sizes), more
        if not wanted:  # one batch is too much to hold
            return {start: _Ready(self._measured.pop(start), {})}
        self._count_bytes(expected)  # beforehand, since the process may end at any moment
        contents = self._ask(wanted, (SIZE, self._item))
        raws = (items.get(self._item) for found in contents.values() for items in found.values())
        self._count_bytes(sum(len(raw) for raw in raws if isinstance(raw, bytes)) - expected)
        return {n: _Ready(self._measured.pop(n), contents[n]) for n in wanted}

    def _measure(self, start: int, room: float) -> None:
        """Learn the sizes in more batches, unless those that are known fill the step."""
        self._measured = {n: each for n, each in self._measured.items() if n >= start}
        known = sum(sum(self._download_sizes(each).values()) for each in self._measured.values())
        if self._measured and known >= room:
            return
        wanted: dict[int, list[int]] = {}
        count = 0
        for number in range(start + len(self._measured), start + _STEP_BATCHES):
            if number == len(self._batches) or count >= STEP_MESSAGES:
                break
            wanted[number] = self._uids(number)
            count += len(wanted[number])
        self._measured |= {
            number: {uid: items for uid, items in found.items() if isinstance(items.get(SIZE), int)}
            for number, found in self._ask(wanted, (DATE, SIZE)).items()
        }

    def _download_sizes(self, metadata: Mapping[int, Mapping[bytes, Any]]) -> dict[int, int]:
        if self._item == HEADER:
            return {uid: min(items[SIZE], _HEADER_BYTES) for uid, items in metadata.items()}
        return {uid: items[SIZE] for uid, items in metadata.items() if items[SIZE] <= SMALL_MESSAGE}

    def _ask(self, wanted: Mapping[int, list[int]], items: Sequence[bytes]) -> dict[int, Items]:
        """Fetch these UIDs of these batches. Neighbours of one folder share a command."""
        requests, runs = [], []
        for (folder, epoch), run in groupby(wanted, lambda number: self._batches[number][:2]):
            runs.append(numbers := list(run))
            requests.append(FetchRequest(folder, epoch, [u for n in numbers for u in wanted[n]]))
        return {
            number: {uid: found[uid] for uid in wanted[number] if uid in found}
            for numbers, found in zip(runs, self._fetch_together(requests, items), strict=True)
            for number in numbers
        }

    def _uids(self, number: int) -> list[int]:
        return responses.uids_of(entry.locator for entry in self._batches[number].entries)
