"""Calendars, address books and rules: stores of text records, changed by compare-and-swap."""

from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple, Protocol, runtime_checkable

from postroom.model.errors import OWNER_ONLY, PermissionDenied, Unsupported
from postroom.model.frozen import Frozen

# Starts a store's key wherever an account's key can stand: in the journal and the outbox.
STORE_PREFIX = "store:"
# The id of the provider of postroom's own address book.
BUILT_IN = "built-in"


class StoreKind(StrEnum):
    CALENDAR = "calendar"  # a record is a VCALENDAR with all that shares one UID
    BOOK = "address book"  # a record is one vCard
    RULES = "rules"  # a record is a whole list or script, since order matters


# The table of the configuration in which the owner lists stores of a kind.
STORE_TABLES = {StoreKind.CALENDAR: "calendars", StoreKind.BOOK: "address_books"}


class Record(NamedTuple):
    key: str  # identifies it within its store
    text: str
    version: str = ""  # the store's own, such as an ETag


class RecordListing(NamedTuple):
    records: Sequence[Record] = ()
    gaps: Sequence[str] = ()  # clauses on what is left out or may be out of date


class RecordReader(Protocol):
    """Safe to call from several threads. Making one does no I/O."""

    def stamp(self) -> str:
        """A cheap value that changes whenever `listing` would. Empty if it cannot tell."""

    def listing(self) -> RecordListing:
        """Every record. One that cannot be read is a gap; a store that cannot be read raises."""


@runtime_checkable
class VersionedReader(Protocol):
    """A reader that can tell whether a record has changed for less than its text costs."""

    def listing_since(self, known: Mapping[str, str]) -> RecordListing:
        """As `listing`, with versions. A record may lack its text if `known` has its version."""


@runtime_checkable
class ContentStampedReader(Protocol):
    """A reader whose stamps can recur, so that a listing must be kept under its very own."""

    def stamped_listing(self) -> tuple[str | None, RecordListing]:
        """As `listing`, after the stamp of what was read. None if an earlier stamp will do."""


class RecordWriter(Protocol):
    """Knows neither policy nor journal. The engine looks before and after each write."""

    def get(self, key: str) -> Record | None:
        """Read the record from where it is written to. An unchanged one gives the same text."""

    def put(self, key: str, text: str | None, expected: Record | None) -> None:
        """Create (nothing `expected`), replace, or delete (no `text`). Never repeated.

        Raises:
            Stale: the record is no longer `expected`. Nothing was changed.
            PostroomError, OSError: it may have happened.
        """


# Asks a server when these lower-case addresses are busy between two instants, and leaves out
# those of whom it does not tell. No person is asked.
BusyTimes = Callable[[Sequence[str], int, int], Mapping[str, Sequence[tuple[int, int]]]]


class Store(Frozen):
    kind: StoreKind
    key: str  # names the store itself, and so outlives a new name. The journal holds it
    name: str
    reader: RecordReader
    writer: RecordWriter | None = None
    why_read_only: str = ""  # a clause, where there is no writer
    format: str = ""  # for people to read, and the dialect of a store of rules
    account: str = ""  # the key of the mail source that it belongs to, if any
    addresses: tuple[str, ...] = ()  # the owner's, as this store knows them
    is_shared: bool = False  # it is on a server, where others may read it
    mails_attendees: bool = False  # it may send invitations by itself
    refresh: Callable[[], None] | None = None  # has another program fetch it anew
    hand_over: Callable[["RecordEdit"], None] | None = None  # shows it there, for the owner to save
    is_forbidden: bool = False  # it is a setting that makes it read-only
    components: tuple[str, ...] = ()  # all that a calendar takes, such as VTODO. Empty: any
    missing_tasks: str = ""  # a clause, where the provider keeps tasks out of our reach
    checks_sequence: bool = False  # it refuses an event whose SEQUENCE goes down
    # Whether it is known to send this organizer's invitations. It may use the network, and raise.
    invites_for: Callable[[str], bool] = lambda _: False
    asks_server: bool = False  # `invites_for` has the server's own word, so its "no" holds too
    busy_times: BusyTimes | None = None

    def writable(self) -> RecordWriter:
        if self.writer:
            return self.writer
        message = f"{self.name} is read-only: {self.why_read_only.rstrip('.')}."
        if self.is_forbidden:
            raise PermissionDenied(message, hint=OWNER_ONLY)
        raise Unsupported(message)


# Finds stores of one kind. It may use the network, and raise.
StoreFinder = Callable[[StoreKind], Sequence[Store]]


class StoreProvider(NamedTuple):
    """Where stores are found: a server, a folder, a profile."""

    id: str  # outlives a new name
    name: str
    kinds: tuple[StoreKind, ...]
    find: StoreFinder
    is_remote: bool = False  # `find` uses the network


class RecordEdit(NamedTuple):
    key: str
    before: Record | None  # from the writer's `get`; None to create
    after: str | None  # None to delete


class ReviewReason(NamedTuple):
    """Why a change waits for the owner, who is also shown every line that it alters."""

    why: str
    text: str = ""
    recipients: tuple[str, ...] = ()  # those whom it would mail
    auto_reply: str = ""  # its text, if an out-of-office reply is all that it would send
