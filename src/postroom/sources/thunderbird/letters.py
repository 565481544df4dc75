"""A parcel in the terms of Thunderbird's compose window, which takes fields and not bytes."""

import base64
from dataclasses import replace
from typing import Any

from postroom.compose.addresses import address_key
from postroom.compose.answering import signature_block
from postroom.compose.letter import File, Letter
from postroom.compose.reading import read_letter
from postroom.model.account import Identity
from postroom.model.errors import Unsupported
from postroom.model.message import Address
from postroom.model.sending import Parcel

_PRIORITIES = {
    "importance": {"high": "high", "normal": "normal", "low": "low"},
    "priority": {"urgent": "high", "normal": "normal", "non-urgent": "low"},
}


def letter_in(parcel: Parcel) -> Letter:
    letter = read_letter(parcel.raw)
    named = {address_key(each.address) for each in (*letter.to, *letter.cc)}
    blind = (each for each in parcel.envelope.recipients if address_key(each) not in named)
    return replace(letter, bcc=tuple(Address("", each) for each in blind))


def without_signature(text: str, identity: Identity) -> str:
    """Thunderbird adds it by itself."""
    block = signature_block(identity.signature, "")
    pieces = f"\n{text}\n".split(f"\n{block}\n", 1) if block else [text]
    return "\n\n".join(filter(None, (piece.strip("\n") for piece in pieces)))


def is_invite_answer(letter: Letter) -> bool:
    """The window would drop its `method=`, and without that a reply is none (RFC 6047 2.4)."""
    calendars = (file for file in letter.attachments if file.type == "text/calendar")
    return any(dict(file.params).get("method", "").upper() == "REPLY" for file in calendars)


def check_letter(letter: Letter) -> None:
    """Raises: Unsupported, for what the window would drop or change."""
    for name, value in letter.headers:
        if not (name.lower().startswith("x-") or _priority(name, value)):
            raise Unsupported(
                f"Thunderbird cannot be given the header {name}.",
                hint="It takes X- headers, and Importance as high, normal or low.",
            )
    for file in letter.attachments:
        if file.content_id or "method" in dict(file.params):
            what = "an inline picture" if file.content_id else "a calendar message"
            raise Unsupported(
                f"Thunderbird cannot be given {what} to send.",
                hint="save_draft keeps it for the owner to send.",
            )


def details_of(letter: Letter, identity: Identity) -> dict[str, Any]:
    """Thunderbird's ComposeDetails, less the text."""
    priorities = filter(None, (_priority(*header) for header in letter.headers))
    details: dict[str, Any] = {
        "to": _listed(letter.to),
        "cc": _listed(letter.cc),
        "bcc": _listed(letter.bcc),
        "replyTo": _listed(letter.reply_to),
        "subject": letter.subject,
        "priority": next(priorities, "normal"),
    }
    if own := [{"name": n, "value": v} for n, v in letter.headers if n.lower().startswith("x-")]:
        details["customHeaders"] = own
    if sender := other_sender(letter, identity):
        details["from"] = sender
    return details


def command_line_fields(letter: Letter, identity: Identity) -> dict[str, str]:
    people = {"to": letter.to, "cc": letter.cc, "bcc": letter.bcc}
    return {
        "preselectid": identity.key,
        "from": other_sender(letter, identity),
        **{name: ", ".join(_listed(each)) for name, each in people.items()},
        "subject": letter.subject,
    }


def other_sender(letter: Letter, identity: Identity) -> str:
    """Empty if the identity says the same."""
    name, address = letter.sender
    is_same = address_key(address) == address_key(identity.email) and name in ("", identity.name)
    return "" if is_same else str(letter.sender)


def file_fields(file: File) -> dict[str, str]:
    content = base64.b64encode(file.content).decode()
    return {"name": file.name or "attachment", "type": file.type, "content": content}


def _listed(people: tuple[Address, ...]) -> list[str]:
    return [str(each) for each in people]


def _priority(name: str, value: str) -> str:
    return _PRIORITIES.get(name.lower(), {}).get(value.strip().lower(), "")
