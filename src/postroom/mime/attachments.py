"""Which parts count as attachments."""

import re

from postroom.mime.parts import MESSAGE_TYPES, Part
from postroom.model.errors import Unsupported

_FILE_TYPES = ("application/", "audio/", "video/")
_PLUMBING = ("signature", "pgp-encrypted", "/pgp", "applefile", "pkcs7-mime", "/smil")
# How Thunderbird marks a detached file or a feed's enclosure. A sender can write it too.
_EXTERNAL = re.compile(rb"\nX-Mozilla-External-Attachment-URL[ \t]*:", re.IGNORECASE)


def is_external(part: Part) -> bool:
    """Whether the part only stands for a file that lies elsewhere, or was deleted."""
    is_marked = part.depth > 0 and _EXTERNAL.search(part.block)
    return bool(is_marked) or part.type == "text/x-moz-deleted"


def why_not_held(part: Part) -> str:
    return f"Part {part.number} is detached, deleted or only linked: the message does not hold it."


def require_held(part: Part) -> None:
    if is_external(part):
        raise Unsupported(why_not_held(part), hint="The owner can look for it in Thunderbird.")


def is_attachment(part: Part) -> bool:
    """Named parts and attached messages; also nameless files, which no body would show."""
    if part.name or part.type in MESSAGE_TYPES:
        return True
    if part.type.endswith(_PLUMBING):
        return False
    if part.disposition == "attachment" or part.type.startswith(_FILE_TYPES):
        return True
    is_whole_message = part.depth == 0
    return is_whole_message and part.type.startswith(("image/", "message/"))
