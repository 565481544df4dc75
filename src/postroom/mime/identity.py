"""What makes two copies the same mail. Message ids derive from this: never change it."""

from hashlib import blake2b

from postroom.mime.fields import Fields

_WHITE_SPACE = b" \t\r\n\v\f"


def identity(fields: Fields, received: bytes) -> bytes:
    """Hash raw values without their white space, so that decoding and folding don't matter."""
    get = fields.get
    values = (
        get(b"message-id", b""),
        get(b"date", b""),
        get(b"from", b""),
        get(b"to", b"").partition(b"\0")[0],
        get(b"cc", b"").partition(b"\0")[0],
        get(b"subject", b""),
        received,
    )
    return blake2b(b"\0".join(values).translate(None, _WHITE_SPACE), digest_size=16).digest()
