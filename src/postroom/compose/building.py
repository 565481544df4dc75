"""A letter as bytes that any server carries: ASCII, CRLF, and lines within 998 octets."""

import base64
import binascii
import re
import secrets
from collections.abc import Sequence
from email.utils import format_datetime
from hashlib import blake2b

from postroom.compose.addresses import ascii_address, distinct
from postroom.compose.folding import address_field, field, id_field, parameter_field, text_field
from postroom.compose.letter import File, Letter
from postroom.compose.transfer import is_plain, plain_message, with_line_feeds
from postroom.model.errors import InvalidArgument
from postroom.model.sending import Envelope

MEDIA_TYPE = re.compile(r"[a-z0-9][\w.+-]{0,126}/[a-z0-9][\w.+-]{0,126}", re.ASCII)

_FIELD_NAME = re.compile("[!-9;-~]{1,60}")


def new_message_id(sender_address: str) -> str:
    """Without brackets. It tells nothing of this computer."""
    return f"{secrets.token_hex(16)}@{ascii_address(sender_address).rpartition('@')[2]}"


def envelope_of(letter: Letter) -> Envelope:
    recipients = tuple(ascii_address(each.address) for each in distinct(letter.recipients))
    return Envelope(ascii_address(letter.sender.address), recipients)


def build(letter: Letter, *, keep_bcc: bool = False) -> bytes:
    """A letter with a Message-ID always gives the same bytes. Texts gain a last line end.

    Raises:
        InvalidArgument: an address or a header cannot be written.
    """
    return _head(letter, keep_bcc).encode("ascii") + _content(letter)


def _head(letter: Letter, keep_bcc: bool) -> str:
    people = {
        "From": (letter.sender,),
        "Reply-To": letter.reply_to,
        "To": letter.to,
        "Cc": letter.cc,
        "Bcc": letter.bcc if keep_bcc else (),
    }
    ids = {
        "Message-ID": [letter.message_id or new_message_id(letter.sender.address)],
        "In-Reply-To": [letter.in_reply_to] if letter.in_reply_to else [],
        "References": list(letter.references),
    }
    for name, _ in letter.headers:
        if not _FIELD_NAME.fullmatch(name):
            raise InvalidArgument(f"{name[:80]!r} is not a header's name.")
    texts = [("Subject", letter.subject), *letter.headers]
    return "".join(
        [
            field("Date", [format_datetime(letter.date)]),
            *(address_field(name, listed) for name, listed in people.items() if listed),
            *(text_field(name, text) for name, text in texts if text),
            *(id_field(name, listed) for name, listed in ids.items() if listed),
            field("MIME-Version", ["1.0"]),
        ]
    )


def _content(letter: Letter) -> bytes:
    content = _text("plain", letter.body)
    shown = [each for each in letter.attachments if each.content_id and letter.html]
    if letter.html:
        page = _text("html", letter.html)
        if shown:
            page = _multipart("related", [page, *(_file(each, "inline") for each in shown)])
        content = _multipart("alternative", [content, page])
    if letter.calendar_reply:
        head = "Content-Type: text/calendar; method=REPLY; charset=utf-8\r\n"
        reply = _entity(head, "base64", base64.encodebytes(letter.calendar_reply.encode()))
        content = _multipart("alternative", [content, reply])
    attached = [_file(each, "attachment") for each in letter.attachments if each not in shown]
    return _multipart("mixed", [content, *attached]) if attached else content


def _multipart(subtype: str, parts: Sequence[bytes]) -> bytes:
    # No part can hold a hash of itself.
    boundary = "=_" + blake2b(b"".join(parts), digest_size=12).hexdigest()
    params = [("boundary", boundary), *([("type", "text/html")] if subtype == "related" else [])]
    delimiter = f"\r\n--{boundary}".encode()
    head = parameter_field("Content-Type", f"multipart/{subtype}", params).encode()
    return b"".join([head, *(delimiter + b"\r\n" + part for part in parts), delimiter, b"--\r\n"])


def _text(subtype: str, text: str) -> bytes:
    data = with_line_feeds(text.encode(errors="replace"))
    if not data.endswith(b"\n"):
        data += b"\n"
    encoding = "7bit" if is_plain(data) else "quoted-printable"
    head = f"Content-Type: text/{subtype}; charset=utf-8\r\n"
    return _entity(head, encoding, data if encoding == "7bit" else binascii.b2a_qp(data))


def _file(file: File, disposition: str) -> bytes:
    if not MEDIA_TYPE.fullmatch(file.type):
        raise InvalidArgument(f"{file.type[:80]!r} is not a type such as application/pdf.")
    media_type, data = file.type, b""
    # RFC 2046 5: these two may not be encoded. What cannot go as it is goes as a plain file.
    if media_type.startswith(("message/", "multipart/")):
        data = plain_message(file.content) if media_type == "message/rfc822" else b""
        media_type = media_type if data else "application/octet-stream"
    # Many readers decode an encoded word in a file's name, however it is escaped.
    name = file.name.replace("=?", "=_")
    head = parameter_field("Content-Type", media_type, file.params)
    head += parameter_field("Content-Disposition", disposition, [("filename", name)] * bool(name))
    if file.content_id:
        head += id_field("Content-ID", [file.content_id])
    if data:
        return _entity(head, "7bit", data)
    return _entity(head, "base64", base64.encodebytes(file.content))


def _entity(head: str, encoding: str, lines: bytes) -> bytes:
    head += f"Content-Transfer-Encoding: {encoding}\r\n\r\n"
    return head.encode("ascii") + lines.replace(b"\n", b"\r\n")
