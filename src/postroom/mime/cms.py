"""Just enough BER to read S/MIME (RFC 5652). Signatures are not checked."""

from postroom.mime.limits import MAX_DEPTH

_PKCS7 = bytes.fromhex("06092a864886f70d0107")
_SIGNED_DATA = _PKCS7 + b"\x02"
_DATA = _PKCS7 + b"\x01"
_ENVELOPED_DATA = _PKCS7 + b"\x03"
_AUTH_ENVELOPED_DATA = bytes.fromhex("060b2a864886f70d0109100117")
_OCTET_STRING = 0x04
_CONSTRUCTED = 0x20


def is_enveloped(ber: bytes) -> bool:
    return _ENVELOPED_DATA in ber[:24] or _AUTH_ENVELOPED_DATA in ber[:24]


def signed_content(ber: bytes) -> bytes:
    """What signed-data wraps, as far as it is there; empty for anything else."""
    # Only a version and digest names come before the content's type.
    found = ber.find(_DATA, 0, 1024)
    position = found + len(_DATA)
    if _SIGNED_DATA not in ber[:24] or found < 0 or ber[position : position + 1] != b"\xa0":
        return b""
    chunks = []
    ends: list[int | None] = []  # of the open containers; None for an indefinite length
    while position + 2 <= len(ber) and len(ends) < MAX_DEPTH:
        tag = ber[position]
        length, position = _read_length(ber, position + 1)
        if tag & _CONSTRUCTED:
            ends.append(None if length is None else position + length)
        elif tag == _OCTET_STRING and length is not None:
            chunks.append(ber[position : position + length])
            position += length
        elif tag == 0:
            ends.pop()
        else:
            break
        while ends and ends[-1] is not None and ends[-1] <= position:
            ends.pop()
        if not ends:
            break
    return b"".join(chunks)


def _read_length(ber: bytes, position: int) -> tuple[int | None, int]:
    first = ber[position]
    if first <= 0x80:
        return (None if first == 0x80 else first), position + 1
    end = position + 1 + (first & 0x7F)
    return int.from_bytes(ber[position + 1 : end]), end
