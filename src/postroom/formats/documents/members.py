"""The files that lie directly inside a message, a zip, a winmail.dat or a wrapper.

Only `mail_members` is for the main process. The rest runs in the worker.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from postroom.formats.documents.document import (
    MOST_LISTED,
    MOST_NESTING,
    DocumentFile,
    InnerFile,
    locked,
)
from postroom.formats.documents.kinds import DocumentKind, kind_of
from postroom.formats.mime import cms
from postroom.formats.mime.attachments import (
    how_absent,
    is_attachment,
    is_external,
    parts_of,
    require_held,
    type_by_name,
)
from postroom.formats.mime.body import is_encrypted
from postroom.formats.mime.parts import MimeTree, Part, is_entity
from postroom.model.errors import LimitExceeded, PostroomError, Unsupported
from postroom.model.message import Attachment, Extent

WRAPPERS = (DocumentKind.SIGNED, DocumentKind.GZIP)


class Member(NamedTuple):
    entry: InnerFile
    # Raises Unsupported or LimitExceeded for one that is detached, encrypted, corrupt or too large.
    open: Callable[[], DocumentFile]
    is_omitted: bool = False  # from this copy of the message
    part: Part | None = None  # if it lies directly in a message

    @property
    def facts(self) -> Attachment:
        return self.entry.facts

    @property
    def is_listed(self) -> bool:
        return self.entry.is_listed


def members_of(file: DocumentFile) -> list[Member]:
    """List the files directly inside a file, numbered from 1, or in a message as IMAP does.

    A wrapper has the members of what it wraps, or else that file as its only one.
    """
    match kind_of(*file):
        case DocumentKind.SIGNED if not cms.signed_content(file.data):
            return []
        case DocumentKind.SIGNED | DocumentKind.GZIP:
            inner = unwrapped(file)
            return members_of(inner) or [_held(inner, 1)]
        case DocumentKind.MAIL:
            return mail_members(file.data, Extent.WHOLE)
        case DocumentKind.COMPOUND if is_outlook_message(file):
            from postroom.formats.outlook.msg import msg_to_mime

            return mail_members(msg_to_mime(file.data).raw, Extent.WHOLE)
        case DocumentKind.TNEF:
            from postroom.formats.documents.tnef import read_tnef

            return [_held(each, n) for n, each in enumerate(read_tnef(file.data).files, start=1)]
        case DocumentKind.ZIP:
            return _zip_members(file)
    return []


def entries_in(file: DocumentFile) -> list[tuple[object, ...]]:
    """Return each member's `InnerFile`, as plain values for the pipe."""
    return [(tuple(member.facts), *member.entry[1:]) for member in members_of(file)]


def unpack(file: DocumentFile, numbers: list[str]) -> list[tuple[str, object]]:
    """Open members. Each gives an error's code and message, or no code and a file's fields."""
    members = {member.facts.part: member for member in members_of(file)}
    outcomes: list[tuple[str, object]] = []
    for number in numbers:
        try:
            outcomes.append(("", tuple(members[number].open())))
        except PostroomError as error:
            outcomes.append((error.code, error.message))
    return outcomes


def mail_members(raw: bytes, extent: Extent) -> list[Member]:
    root = MimeTree(raw, extent).root
    sealed = {leaf.number for leaf in _sealed_leaves(root)}
    members = []
    for part in parts_of(root):
        is_sealed = part.number in sealed
        is_file = is_attachment(part) or (is_sealed and "pgp-encrypted" not in part.type)
        problem = f"it is {how_absent(part)}" if is_external(part) else ""
        problem = locked().message if is_sealed else problem
        # What an S/MIME part signs is listed in its stead.
        entry = InnerFile(part.attachment(), is_file and not part.children, problem)
        is_omitted = part.omitted_size is not None and not is_sealed
        members.append(Member(entry, partial(_open, part, is_sealed), is_omitted, part))
    return members


def unwrapped(file: DocumentFile) -> DocumentFile:
    """Return what a signed or gzipped file holds, through every layer, or else the file itself."""
    for _ in range(2 * MOST_NESTING):
        kind = kind_of(*file)
        if kind not in WRAPPERS:
            return file
        if kind is DocumentKind.SIGNED:
            file = _signed_file(file)
        else:
            from postroom.formats.documents.archives import gunzip

            file = gunzip(file)
    raise LimitExceeded(f"it is signed or compressed {2 * MOST_NESTING} times over or more")


def is_outlook_message(file: DocumentFile) -> bool:
    """Whether a compound file is a .msg. Most others are ruled out without loading its reader."""
    if "__substg1.0_".encode("utf-16le") not in file.data:
        return False
    from postroom.formats.outlook.msg import is_msg

    return is_msg(file.data)


def _signed_file(file: DocumentFile) -> DocumentFile:
    content = cms.signed_content(file.data)
    if not content:
        raise Unsupported("it is only a signature or a certificate, and holds no document")
    name = file.name
    while name.lower().endswith((".p7m", ".p7s")):
        name = name[:-4]
    content_type = "message/rfc822" if is_entity(content) else type_by_name(name)
    return DocumentFile(name, content_type, content)


def _zip_members(file: DocumentFile) -> list[Member]:
    from postroom.formats.documents import archives

    archive = archives.open_zip(file.data)
    files = [] if archives.is_office_file(archive) else archives.zip_files(archive)[:MOST_LISTED]
    members = []
    for number, (path, info) in enumerate(files, start=1):
        facts = Attachment(str(number), path, type_by_name(path), info.file_size)
        problem = error.message if (error := archives.refusal(info)) else ""
        unzip = partial(archives.unzip, archive, path, info)
        members.append(Member(InnerFile(facts, True, problem), unzip))
    return members


def _held(file: DocumentFile, number: int) -> Member:
    facts = Attachment(str(number), file.name, file.type, len(file.data))
    return Member(InnerFile(facts), lambda: file)


def _sealed_leaves(part: Part) -> Iterator[Part]:
    if is_encrypted(part):
        yield from part.leaves()
    else:
        for child in part.children:
            yield from _sealed_leaves(child)


def _open(part: Part, is_sealed: bool) -> DocumentFile:
    require_held(part)
    if is_sealed:
        raise Unsupported(
            f"Part {part.number} is encrypted, and so are any files in it.",
            hint="The owner can open it in a mail program that has the key.",
        )
    return DocumentFile(part.name, part.type, part.content(), part.charset)
