"""A message in the form that the catalog stores. Made in worker processes; imports no SQLite."""

import json
import zlib
from collections.abc import Iterable
from hashlib import blake2b
from typing import NamedTuple

from postroom.catalog.compression import Packer
from postroom.catalog.keys import address_keys, key, type_names
from postroom.catalog.schema import Trait
from postroom.mime.message import parse_message
from postroom.mime.subjects import is_reply
from postroom.model.ids import message_number
from postroom.model.message import Address, Attachment, Extent, Headers, Message
from postroom.model.query import Field
from postroom.model.reading import Fetched
from postroom.query.words import indexable

_SIGNATURE_TYPES = ("pgp-signature", "pkcs7-signature")
_LARGEST_DECORATION = 100_000


class Record(NamedTuple):
    identity: int
    digest: int  # of the text; tells apart two mails whose identifying headers are equal
    date: int | None
    size: int
    traits: int
    sender: str
    list_id: str
    links: tuple[int, ...]
    stray: bool
    summary: tuple[str, str, str, str, str, bytes]  # the columns of `summaries`
    words: tuple[str, ...]  # the columns of `words`

    @property
    def columns(self) -> tuple[object, ...]:
        """The last columns of `messages`."""
        return self[:7]


def make_records(account_key: str, copies: Iterable[Fetched]) -> list[Record]:
    packer = Packer()
    return [_record(account_key, copy, packer) for copy in copies]


def link_key(message_id: str) -> int:
    return int.from_bytes(blake2b(message_id.encode(), digest_size=8).digest(), signed=True)


def _record(account_key: str, copy: Fetched, packer: Packer) -> Record:
    message = parse_message(copy.raw, copy.extent)
    headers = message.headers
    sender = headers.sender or Address("", "")
    text = message.text.encode()
    recipients = (*headers.to, *headers.cc, *headers.bcc)
    date = headers.date.timestamp() if headers.date else copy.arrived
    return Record(
        identity=message_number(account_key, headers.identity),
        digest=_digest(text, message.attachments),
        date=None if date is None else int(date),
        size=copy.size,
        traits=_traits(message, copy.extent),
        sender=sender.address.lower(),
        list_id=headers.mailing_list.address.lower() if headers.mailing_list else "",
        links=_links(headers),
        stray=not headers.references and is_reply(headers.subject),
        summary=(
            headers.message_id,
            headers.subject,
            sender.name,
            "\n".join([recipient.address for recipient in recipients]).lower(),
            json.dumps(message.attachments) if message.attachments else "",
            packer.pack(text),
        ),
        words=_words(message),
    )


def _digest(text: bytes, attachments: Iterable[Attachment]) -> int:
    # Stores differ in line ends, trailing blank lines and the escaping of "From ".
    names = "".join([attachment.name for attachment in attachments]).encode()
    return zlib.crc32(names, zlib.crc32(text.translate(None, b" \t\r\n>")))


def _links(headers: Headers) -> tuple[int, ...]:
    names = (headers.message_id, *headers.references, headers.conversation)
    return tuple([link_key(name) for name in names if name])


def is_real_attachment(attachment: Attachment) -> bool:
    """Not a signature, nor a logo in the text."""
    if attachment.inline and attachment.type.startswith("image/"):
        return attachment.size > _LARGEST_DECORATION
    return not attachment.type.endswith(_SIGNATURE_TYPES)


def _traits(message: Message, extent: Extent) -> int:
    return (
        Trait.BULK.value * message.headers.bulk
        | Trait.ATTACHMENT.value * any(map(is_real_attachment, message.attachments))
        | Trait.INVITE.value * message.has_invite
        | Trait.ENCRYPTED.value * message.encrypted
        | Trait.TEXTLESS.value * (extent == Extent.HEADERS)
    )


def _words(message: Message) -> tuple[str, ...]:
    headers = message.headers
    body = f"{message.text}\n{message.other_text}" if message.other_text else message.text
    columns = [indexable(body), indexable(headers.subject)]
    keys = []
    for field, people in (
        (Field.FROM, (headers.sender,) if headers.sender else ()),
        (Field.TO, headers.to),
        (Field.CC, headers.cc),
        (Field.BCC, headers.bcc),
        (Field.LIST, (headers.mailing_list,) if headers.mailing_list else ()),
    ):
        columns.append(indexable(" ".join(map(" ".join, people))) if people else "")
        keys += [address_keys(field, person.address) for person in people]
    for attachment in message.attachments:
        keys += [key(Field.TYPE, name) for name in type_names(attachment.type, attachment.name)]
    columns.append(indexable(" ".join([attachment.name for attachment in message.attachments])))
    return (*columns, " ".join(keys))
