"""A parsed query."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TypeAlias


class Field(StrEnum):
    ANY = "any"  # subject, body, names, addresses and file names
    SUBJECT = "subject"
    BODY = "body"
    FROM = "from"
    TO = "to"
    CC = "cc"
    BCC = "bcc"
    LIST = "list"
    FILENAME = "filename"
    TYPE = "type"


class Mark(StrEnum):
    """`is:read` is `Not(Is(UNREAD))`."""

    UNREAD = "unread"
    FLAGGED = "flagged"
    ANSWERED = "answered"
    DRAFT = "draft"
    BULK = "bulk"
    ATTACHMENT = "attachment"
    INVITE = "invite"


@dataclass(frozen=True)
class Text:
    """The words of `text`, in order and adjacent. `text` is as typed, without quotes."""

    field: Field
    text: str
    prefix: bool = False  # the last word may go on


@dataclass(frozen=True)
class Me:
    """One of the owner's addresses is in an address field."""

    field: Field


@dataclass(frozen=True)
class In:
    folder: str  # a name, a role, a glob or "anywhere", as typed


@dataclass(frozen=True)
class InAccount:
    name: str


@dataclass(frozen=True)
class Tagged:
    tag: str


@dataclass(frozen=True)
class Labelled:
    """In the folder of this name, or tagged with it."""

    label: str


@dataclass(frozen=True)
class Saved:
    name: str


@dataclass(frozen=True)
class Is:
    mark: Mark


@dataclass(frozen=True)
class Dated:
    """`start <= date < end`, in Unix time."""

    start: int | None = None
    end: int | None = None


@dataclass(frozen=True)
class Sized:
    """`above < size < below`, in bytes."""

    above: int | None = None
    below: int | None = None


@dataclass(frozen=True)
class And:
    """With no terms, it matches everything."""

    terms: tuple["Query", ...] = ()


@dataclass(frozen=True)
class Or:
    """With no terms, it matches nothing."""

    terms: tuple["Query", ...] = ()


@dataclass(frozen=True)
class Not:
    term: "Query"


Term: TypeAlias = Text | Me | In | InAccount | Tagged | Labelled | Saved | Is | Dated | Sized
Query: TypeAlias = Term | And | Or | Not
