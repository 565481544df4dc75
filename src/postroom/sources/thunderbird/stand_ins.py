"""Headers for mail of which Thunderbird keeps only a row in the .msf."""

from postroom.model.message import Extent
from postroom.model.reading import Fetched
from postroom.sources.thunderbird.gloda import Indexed
from postroom.sources.thunderbird.summary import Bit, number

_FIELDS = {
    b"sender": b"From",
    b"recipients": b"To",
    b"ccList": b"Cc",
    b"bccList": b"Bcc",
    b"replyTo": b"Reply-To",
    b"references": b"References",
}
# In the column that OpenPGP has kept from Enigmail: decryption failed, went well, was PGP/MIME.
_WAS_DECRYPTED = 0x10000 | 0x20000 | 0x200000


def stand_in(locator: str, row: dict[bytes, bytes], indexed: Indexed | None) -> Fetched:
    from email.utils import formatdate

    fields = {name: row.get(column, b"") for column, name in _FIELDS.items()}
    message_id = row.get(b"message-id", b"")
    if message_id and not message_id.startswith((b"md5:", b"x-moz-")):
        fields[b"Message-ID"] = b"<%b>" % message_id
    if seconds := number(row.get(b"date")) & 0xFFFFFFFF:
        fields[b"Date"] = formatdate(seconds, usegmt=True).encode()
    is_reply = number(row.get(b"flags")) & Bit.HAS_RE
    fields[b"Subject"] = (b"Re: " if is_reply else b"") + row.get(b"subject", b"")
    text = indexed.text if indexed else ""
    if number(row.get(b"enigmail")) & _WAS_DECRYPTED or (indexed and indexed.is_encrypted):
        # Once it has shown such a mail, Thunderbird keeps the protected subject in the row.
        fields |= {b"Subject": b"...", b"Content-Type": b"multipart/encrypted"}
        text = ""
    lines = [b"%b: %b\r\n" % (name, b" ".join(v.split())) for name, v in fields.items() if v]
    raw = b"".join(lines) + b"\r\n"
    size = number(row.get(b"size"))
    return Fetched(locator, raw, Extent.HEADERS, size, excerpt=text, is_stand_in=True)
