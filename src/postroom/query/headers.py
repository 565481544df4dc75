"""The values of `header:` and `message_id:`."""

import re

from postroom.model.errors import InvalidArgument
from postroom.model.query import MESSAGE_ID, Compared, How

_HEADER = re.compile(r"([A-Za-z0-9][A-Za-z0-9_.-]{0,99})(?:\s*[=:]\s*(\S.*))?")
_ID = re.compile(r"<([^<>]+)>|([^<>\s]+)")


def header_term(text: str) -> Compared:
    match = _HEADER.fullmatch(text)
    # To a comparison, "body" is the text.
    if not match or match[1].lower() == "body":
        raise InvalidArgument(
            f"header:{text[:100]} is not a header's name, with or without =text.",
            hint='Write header:X-Mailer for any value, or header:X-Mailer="Apple Mail".',
        )
    return Compared(match[1].lower(), How.CONTAINS, match[2] or "")


def message_id_term(text: str) -> Compared:
    match = _ID.fullmatch(text)
    if not match:
        raise InvalidArgument(
            f"{text[:100]!r} is not one Message-ID.", hint="Write message_id:<1234@example.org>."
        )
    return Compared(MESSAGE_ID, How.IS, f"<{match[1] or match[2]}>")
