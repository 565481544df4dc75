"""From a letter to a parcel, and back for the owner's edits."""

from dataclasses import replace

from postroom.compose.building import build, envelope_of
from postroom.compose.letter import Letter
from postroom.compose.reading import read_letter
from postroom.mime.headers import parse_headers
from postroom.model.errors import InvalidArgument
from postroom.model.message import Address
from postroom.model.sending import Parcel

_MOST_NAMED = 3
_LONGEST_SUBJECT = 100


def parcel_of(account: str, letter: Letter, about: str = "") -> Parcel:
    envelope = envelope_of(letter)
    if not envelope.recipients:
        raise InvalidArgument("The mail has no recipient.", hint="Give to, cc or bcc.")
    return Parcel(account, envelope, build(letter), about=about)


def blind_recipients(parcel: Parcel) -> list[str]:
    headers = parse_headers(parcel.raw)
    named = {each.address.lower() for each in (*headers.to, *headers.cc)}
    return [each for each in parcel.envelope.recipients if each.lower() not in named]


def letter_of(parcel: Parcel) -> Letter:
    blind = tuple(Address("", each) for each in blind_recipients(parcel))
    return replace(read_letter(parcel.raw), bcc=blind)


def summary_of(letter: Letter) -> str:
    recipients = [each.address for each in (*letter.to, *letter.cc, *letter.bcc)]
    more = f" and {len(recipients) - _MOST_NAMED} more" if len(recipients) > _MOST_NAMED else ""
    return (
        f"mail to {', '.join(recipients[:_MOST_NAMED])}{more}: {letter.subject[:_LONGEST_SUBJECT]}"
    )
