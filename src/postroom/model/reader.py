"""What a source offers so that its mail can be read."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypedDict, runtime_checkable

from postroom.model.folders import Entry, Folder
from postroom.model.message import Extent


class ServerDetails(TypedDict, total=False):
    capabilities: list[str]
    quota: list[dict[str, Any]]
    namespaces: dict[str, list[dict[str, str]]]
    server_id: Mapping[str, str]
    caution: str  # a warning about its provider


class Checkpoint(NamedTuple):
    """Where the last finished scan of a folder stood. Both are empty before the first."""

    epoch: str = ""  # locators mean nothing across epochs; IMAP's UIDVALIDITY
    cursor: str = ""  # whatever the source needs to resume


# Gaps that Thunderbird leaves in Trash and Junk by default.
NOT_OFFLINE = (
    "some mail has no offline copy, so its text may be missing; in Thunderbird, tick"
    ' "Select this folder for offline use" under Properties > Synchronization.'
)
NEVER_OPENED = "Thunderbird has not fetched it yet; open the folder there."


class Scan(NamedTuple):
    """How a folder differs from what the catalog knows of it."""

    checkpoint: Checkpoint
    # At least every new or changed copy, and all of them in a new epoch. Newest first,
    # as far as the source can tell without reading them.
    entries: Sequence[Entry] = ()
    gone: Sequence[str] = ()  # known locators that are no longer there
    labels: Sequence[Folder] = ()  # labels that only reading the folder could reveal
    # A sentence on mail that the source is known to leave out. It holds until the next scan, so
    # a scan that finds no change gives it again.
    gap: str = ""
    # Copies with a body, of a source that lists some without. Known ones that came without
    # are fetched again.
    with_text: Sequence[Entry] = ()
    unlisted: int = 0  # older copies, which `scan_newest` leaves to the next scan


class Fetched(NamedTuple):
    locator: str
    raw: bytes
    extent: Extent
    size: int  # of the whole message, as the source reports it
    arrived: float | None = None  # Unix time; dates a message that has no date of its own
    error: str = ""  # why the copy could not be read; `raw` is then empty
    excerpt: str = ""  # with headers alone: text to search until the body can be had
    is_stand_in: bool = False  # `raw` is made from a summary, which keeps only a few headers
    # (name, address) for people whom `raw` names without one, where the source knows it from
    # other mail. It cannot go into `raw`, since ids must not depend on other mail.
    addresses: tuple[tuple[str, str], ...] = ()


class Batch(NamedTuple):
    """Copies of one folder that a sync fetches at once."""

    folder: str
    epoch: str
    entries: Sequence[Entry]


class BatchReader(Protocol):
    def fetch(self, number: int) -> Iterator[Fetched]:
        """As `MailReader.fetch`, for one batch. Threads may share it, and should ask in order."""


class MailReader(Protocol):
    """Lists and reads one account's mail, and changes nothing, not even a flag.

    Safe to call from several threads. Making one does no I/O. Any method may raise
    `Unreachable`; another `PostroomError` or an `OSError` concerns that folder alone.
    """

    def folders(self) -> list[Folder]:
        """Every folder. A listing that fails raises; it is never empty or short instead."""

    def scan(
        self, folder: str, since: Checkpoint, known: Callable[[], Mapping[str, Entry]]
    ) -> Scan:
        """Compare a folder with the catalog. Cheap when nothing changed.

        `known` loads the catalog's entries by locator, which is slow: call it only when
        needed. It lacks entries flagged deleted, and can be ahead of `since` after an
        interrupted sync.
        """

    def fetch(
        self, folder: str, epoch: str, locators: Sequence[str], extent: Extent
    ) -> Iterator[Fetched]:
        """Yield at least `extent` of each copy, skipping those that have gone.

        Where the source has no more than a copy's headers, it yields those.

        Holds a bounded amount in memory, however many are asked for.

        Raises:
            Stale: the folder is no longer in `epoch`.
        """

    def close(self) -> None:
        """Release connections and end calls that wait. Later calls may reconnect."""


@runtime_checkable
class FileReader(Protocol):
    """What a `MailReader` may offer for mail that has a file for each message."""

    def picklable_fetch(
        self, folder: str, epoch: str, locators: Sequence[str]
    ) -> Callable[[], Iterator[Fetched]] | None:
        """Return a function by which another process reads these whole, if the folder has one.

        It may leave out any copy, which `fetch` must then be asked for.
        """


class MailServer(Protocol):
    """What a source behind a network offers beyond `MailReader`. Its downloads are kept."""

    def scan_together(
        self, since: Mapping[str, Checkpoint], known: Callable[[str], Mapping[str, Entry]]
    ) -> dict[str, Scan]:
        """As `scan`, for those of these folders that can share their round trips."""

    def commands_to_scan(self, since: Iterable[Checkpoint]) -> int:
        """About how many commands it takes to learn that these folders have not changed."""

    def read_ahead(
        self,
        batches: Sequence[Batch],
        extent: Extent,
        bytes_left: Callable[[], float],
        count_bytes: Callable[[int], None],
    ) -> BatchReader:
        """Let batches share round trips. Text is read ahead only within the day's `bytes_left`.

        The reader counts all that it downloads, whether or not it is ever asked for.
        """

    def scan_newest(self, folder: str) -> Scan | None:
        """The newest copies of a folder that was never scanned, if listing all takes long."""

    def search(self, folder: str, epoch: str, text: str, body_only: bool = False) -> list[Entry]:
        """The copies whose headers or body hold `text`, in the server's view, newest first."""

    def part(self, folder: str, epoch: str, locator: str, number: str) -> bytes:
        """One MIME part with its own headers, or nothing if the server does not give it."""

    def is_virtual(self, folder: str) -> bool:
        """Whether the server says that the folder only shows mail which lies in others."""

    def wait_for_change(self, timeout: float, stop: threading.Event) -> bool:
        """Wait until mail may have changed (True), or for `timeout` or `stop`."""

    def describe(self) -> ServerDetails:
        """Connect, and report what the server says of itself."""

    def daily_allowance(self) -> int | None:
        """Bytes that the provider lets us download in a day, once connected, if it rations."""


class Mirror(Protocol):
    """A program that copies a server's mail to the files that we read."""

    def refresh(self, timeout: float, folders: Sequence[str] = ()) -> None:
        """Run it, for `folders` alone if there are any and it can.

        On a timeout, end it and its children, and raise `ConnectionFailed`.
        """
