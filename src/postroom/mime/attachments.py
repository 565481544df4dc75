"""Which parts count as attachments."""

from postroom.mime.parts import MESSAGE_TYPES, Part

_FILE_TYPES = ("application/", "audio/", "video/")
_PLUMBING = ("signature", "pgp-encrypted", "/pgp", "applefile", "pkcs7-mime", "/smil")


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
