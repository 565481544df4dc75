"""Folders, and the copies of messages that lie in them."""

from enum import IntFlag, StrEnum
from typing import NamedTuple


class Role(StrEnum):
    INBOX = "inbox"
    SENT = "sent"
    DRAFTS = "drafts"
    ARCHIVE = "archive"
    TRASH = "trash"
    JUNK = "junk"
    ALL = "all"
    FLAGGED = "flagged"
    IMPORTANT = "important"


class Flag(IntFlag):
    """The values are stored, in the catalog and in the journal."""

    SEEN = 1
    FLAGGED = 2
    ANSWERED = 4
    DRAFT = 8
    DELETED = 16
    FORWARDED = 32


class Folder(NamedTuple):
    name: str  # as people see it: decoded, "/" between levels, unique in its account
    role: Role | None = None
    # A label holds no copies of its own: entries of other folders name it in `shown_in`.
    is_label: bool = False


class Entry(NamedTuple):
    """One stored copy, as a listing shows it."""

    # Finds the copy again within its folder and epoch, whatever happens to its flags.
    # The same locator always means the same bytes.
    locator: str
    flags: int = 0  # of Flag
    tags: tuple[str, ...] = ()  # sorted
    # The folders it appears in, sorted, where that is not simply the one that holds it.
    shown_in: tuple[str, ...] = ()
    uid: int | None = None  # on the IMAP server, if there is one
