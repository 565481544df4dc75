"""Addresses and mail in the form that SMTP carries."""

import re
from typing import NamedTuple

from postroom.model.errors import InvalidArgument
from postroom.model.sending import Envelope

# RFC 5321 4.1.2, but no angle bracket even in quotes: a careless server ends the path there.
_ADDRESS = re.compile(
    r'(?:[^ "(),:;<>@\[\\\]]+|"(?:[^"\\<>]|\\[^<>])+")'
    r"@(?:[A-Za-z0-9_-]+(?:\.[A-Za-z0-9_-]+)*|\[[A-Za-z0-9:.]+\])"
)


class Outgoing(NamedTuple):
    envelope: Envelope
    data: bytes  # all that goes between DATA and the final dot
    size: int  # without the doubled dots (RFC 1870 5)
    needs_utf8: str  # what needs SMTPUTF8, if anything does
    is_8bit: bool


def prepare(envelope: Envelope, raw: bytes) -> Outgoing:
    """Raises InvalidArgument for what a server could read as more than it is."""
    if not envelope.recipients:
        raise InvalidArgument("The mail has no recipient.")
    addresses = (envelope.sender, *envelope.recipients)
    for address in addresses:
        if not (address.isprintable() and _ADDRESS.fullmatch(address)):
            raise InvalidArgument(f"{address!r} is not an address that mail can be sent with.")
    # Servers disagree on lone line ends, which would let a body end the mail and start another.
    head, gap, body = raw.replace(b"\r\n", b"\n").partition(b"\n\n")
    if b"\r" in head:
        raise InvalidArgument("A header of the mail holds a carriage return that ends no line.")
    text = (head + gap + body.replace(b"\r", b"\n")).removesuffix(b"\n") + b"\n"
    stuffed = (b"\n" + text).replace(b"\n.", b"\n..")[1:]
    international = next((f"the address {a}" for a in addresses if not a.isascii()), "")
    return Outgoing(
        envelope,
        stuffed.replace(b"\n", b"\r\n"),
        size=len(text) + text.count(b"\n"),
        needs_utf8=international or ("" if head.isascii() else "a header that is not ASCII"),
        is_8bit=not text.isascii(),
    )
