"""Making content fit for a 7-bit line (RFC 2045 6)."""

import base64
import re

from postroom.mime.parts import Tree

_PLAIN_BYTES = bytes([9, 10, *range(32, 127)])
_LONGEST_LINE = 998
_ENCODING = re.compile(rb"\ncontent-transfer-encoding[ \t]*:.*(?:\n[ \t].*)*", re.IGNORECASE)


def with_line_feeds(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def is_plain(data: bytes) -> bool:
    """Of data with line feeds."""
    is_ascii = not data.translate(None, _PLAIN_BYTES)
    return is_ascii and max(map(len, data.split(b"\n"))) <= _LONGEST_LINE


def plain_message(raw: bytes) -> bytes:
    """With line feeds, and with its 8-bit texts in base64, as a relay would pass it on.

    Empty if that is not enough, or would break a signature.
    """
    data = raw.replace(b"\r\n", b"\n")
    if is_plain(data):
        return data
    if b"multipart/signed" in data.lower():
        return b""
    root = Tree(data).root
    data = root.data
    for part in reversed(list(root.leaves())):
        if part.data is not root.data or is_plain(data[part.start : part.end]):
            continue
        head = data.rfind(part.block[1:], 0, part.start)
        is_text = part.type.startswith("text/")
        if not (is_text and part.block and head >= 0):
            return b""
        fields = _ENCODING.sub(b"", part.block) + b"\nContent-Transfer-Encoding: base64\n\n"
        text = with_line_feeds(part.content()).replace(b"\n", b"\r\n")
        data = data[:head] + fields[1:] + base64.encodebytes(text) + data[part.end :]
    return data if is_plain(data) else b""
