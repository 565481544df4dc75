"""The files inside a mail or a winmail.dat."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from postroom.extract.document import File
from postroom.extract.kinds import Kind, kind_of
from postroom.extract.tnef import read_tnef
from postroom.mime.attachments import is_attachment, require_held
from postroom.mime.body import is_encrypted
from postroom.mime.parts import Part, Tree
from postroom.model.errors import Unsupported
from postroom.model.message import Attachment, Extent


class Member(NamedTuple):
    facts: Attachment
    is_listed: bool  # an attachment, not a body
    # Raises Unsupported for a part that is detached or encrypted.
    open: Callable[[], File]
    is_omitted: bool = False  # from this copy of the mail


def members_of(file: File, prefix: str = "") -> list[Member]:
    """Numbered on from `prefix`, as IMAP does. Other kinds of file have none."""
    kind = kind_of(*file)
    if kind is Kind.MAIL:
        return mail_members(file.data, Extent.WHOLE, prefix)
    files = read_tnef(file.data).files if kind is Kind.TNEF else []
    return [_packed(inner, f"{prefix}{number}") for number, inner in enumerate(files, start=1)]


def mail_members(raw: bytes, extent: Extent, prefix: str = "") -> list[Member]:
    root = Tree(raw, extent).root
    sealed = {leaf.number for leaf in _sealed_leaves(root)}
    return [
        Member(
            leaf.attachment()._replace(part=prefix + leaf.number),
            is_attachment(leaf) or (leaf.number in sealed and "pgp-encrypted" not in leaf.type),
            partial(_open, leaf, leaf.number in sealed),
            leaf.omitted_size is not None and leaf.number not in sealed,
        )
        for leaf in root.leaves()
    ]


def _packed(file: File, number: str) -> Member:
    return Member(
        Attachment(number, file.name, file.type, len(file.data), False), True, lambda: file
    )


def _sealed_leaves(part: Part) -> Iterator[Part]:
    if is_encrypted(part):
        yield from part.leaves()
    else:
        for child in part.children:
            yield from _sealed_leaves(child)


def _open(part: Part, is_sealed: bool) -> File:
    require_held(part)
    if is_sealed:
        raise Unsupported(
            f"Part {part.number} is encrypted, and so are any files in it.",
            hint="The owner can open it in a mail program that has the key.",
        )
    return File(part.name, part.type, part.content(), part.charset)
