"""Addresses that a source knows for people whom a header only names. See `Fetched.addresses`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from postroom.model.message import Address, Headers

if TYPE_CHECKING:  # Parsing processes need no SQLite.
    from postroom.system.database import Transaction


def with_addresses(headers: Headers, by_name: Mapping[str, str]) -> Headers:
    def filled(person: Address) -> Address:
        return person if person.address else Address(person.name, by_name.get(person.name, ""))

    to, cc, bcc = (tuple(map(filled, people)) for people in (headers.to, headers.cc, headers.bcc))
    sender = filled(headers.sender) if headers.sender else None
    return headers._replace(sender=sender, to=to, cc=cc, bcc=bcc)


def lacks_addresses(headers: Headers) -> bool:
    people = (headers.sender, *headers.to, *headers.cc, *headers.bcc)
    return any(person and not person.address for person in people)


def as_indexed(db: "Transaction", seq: int, sender: Address, headers: Headers) -> Headers:
    """Give a message's headers the addresses that it was indexed with."""
    query = "SELECT recipient_names, recipients FROM summaries WHERE seq = ?"
    [(names, addresses)] = db.rows(query, (seq,)) or [("", "")]
    people = (headers.sender or Address("", ""), *headers.to, *headers.cc, *headers.bcc)
    indexed = [sender, *map(Address, names.split("\n"), addresses.split("\n"))]
    found = {
        own.name: known.address
        for own, known in zip(people, indexed, strict=False)
        if own.name == known.name and not own.address
    }
    return with_addresses(headers, found)
