"""Finding and fetching the part of a message that a caller names."""

import re
import unicodedata
from collections.abc import Iterator
from functools import partial

from postroom.features.reading.bodies import Bodies
from postroom.features.results import clipped
from postroom.features.search.lookup import NamedMessage
from postroom.formats.documents.document import (
    MOST_MAIL_NESTING,
    MOST_NESTING,
    DocumentFile,
    InnerFile,
)
from postroom.formats.documents.kinds import CONTAINERS, is_container, kind_of
from postroom.formats.documents.members import Member, mail_members
from postroom.formats.documents.nested_files import Walk
from postroom.formats.documents.worker import shared_extractor
from postroom.model.errors import (
    Ambiguous,
    LimitExceeded,
    NotFound,
    PostroomError,
    Unreachable,
    Unsupported,
    with_message,
)
from postroom.model.message import Attachment, Extent

_NUMBER = re.compile(r"\d+(?:\.\d+)*")
_MOST_NAMED = 20
_MOST_DEPTH = MOST_MAIL_NESTING + MOST_NESTING  # as deep as a search can find a file


class Parts:
    """A message's parts and the files inside them. A large part is fetched only when opened."""

    def __init__(self, bodies: Bodies, named: NamedMessage, extent: Extent = Extent.TEXT) -> None:
        self._bodies, self._named = bodies, named
        copy = bodies.content(named, extent)
        self._members = mail_members(copy.raw, copy.extent)
        self._fetched: dict[str, DocumentFile] = {}

    def find(self, wanted: str) -> Member:
        """Find a part by number, file name or subject, or the only one if `wanted` is empty."""
        if not wanted:
            return self._only()
        if _NUMBER.fullmatch(wanted) and (member := self._numbered(self._members, wanted)):
            return member
        gaps: list[str] = []
        for level in self._levels(gaps):
            found = _named(level, wanted)
            if len(found) > 1:
                raise Ambiguous(f"{len(found)} files have that name.", hint=_choices(found))
            if found and (member := self._numbered(self._members, found[0].part)):
                return member
        unseen = f" Some could not be looked into: {gaps[0]}." if gaps else ""
        raise NotFound(
            f"The message has no part or file {clipped(wanted, 100)!r}.{unseen}",
            hint=_choices([member.facts for member in self._members if member.is_listed]),
        )

    def open(self, member: Member) -> DocumentFile:
        file = member.open()
        if not member.is_omitted:
            return file
        if member.facts.part not in self._fetched:
            self._fetched[member.facts.part] = self._fetch(member, file)
        return self._fetched[member.facts.part]

    def _fetch(self, member: Member, empty: DocumentFile) -> DocumentFile:
        if (data := self._section(member)) is not None:
            return empty._replace(data=data)
        whole = mail_members(self._bodies.content(self._named, Extent.WHOLE).raw, Extent.WHOLE)
        for same in whole:
            if same.facts.part == member.facts.part:
                return same.open()
        raise NotFound(f"The server's copy of the message has no part {member.facts.part}.")

    def _section(self, member: Member) -> bytes | None:
        """Fetch just this part from the server. None if the whole message is needed instead."""
        account, message = self._named
        server = account.source.server
        for placement in message.placements if server else ():
            assert server
            home = placement.home
            try:
                epoch = home.progress.checkpoint.epoch
                raw = server.part(home.name, epoch, placement.locator, member.facts.part)
            except Unreachable:
                raise
            except PostroomError:
                continue
            account.sync_context.traffic.add(len(raw))
            found = mail_members(raw, Extent.WHOLE) if raw else []
            # A server may number the parts of malformed mail otherwise than we do.
            if len(found) == 1 and found[0].facts[1:3] == member.facts[1:3]:
                return found[0].open().data
        return None

    def _only(self) -> Member:
        listed = [member for member in self._members if member.is_listed]
        files = [member for member in listed if not _is_decoration(member)] or listed
        if not files:
            raise NotFound("The message has no attachments.", hint=_choices([]))
        if len(files) > 1:
            raise Ambiguous(
                f"The message has {len(listed)} attachments.",
                hint=_choices([m.facts for m in listed]),
            )
        return files[0]

    def _numbered(self, members: list[Member], number: str, depth: int = 0) -> Member | None:
        if exact := next((m for m in members if m.facts.part == number), None):
            return exact
        containers = [m for m in members if number.startswith(m.facts.part + ".")]
        if containers and depth >= _MOST_DEPTH:
            raise LimitExceeded(f"Files nested more than {_MOST_DEPTH} deep are not read.")
        return (
            self._numbered(self._inside(containers[-1]), number, depth + 1) if containers else None
        )

    def _levels(self, gaps: list[str]) -> Iterator[list[Attachment]]:
        """The message's own parts, then the files in those, and so on down."""
        yield [member.facts for member in self._members]
        walk = Walk(shared_extractor(), is_container, _MOST_DEPTH)
        levels: dict[int, list[Attachment]] = {}
        for member in self._members:
            facts = member.facts
            if member.is_listed and not member.entry.problem and is_container(*facts[1:3]):
                for nested in walk.inside(self.open(member), facts.part + "."):
                    levels.setdefault(nested.depth, []).append(nested.facts)
        gaps += walk.gaps
        yield from levels.values()

    def _inside(self, container: Member) -> list[Member]:
        file, prefix = self.open(container), container.facts.part + "."
        try:
            entries = entries_inside(file, prefix)
        except PostroomError as fault:
            raise _unopened(fault, container.facts) from fault
        return [Member(entry, partial(_unpack, file, prefix, entry)) for entry in entries]


def entries_inside(file: DocumentFile, prefix: str) -> list[InnerFile]:
    """The files inside a file, numbered on from `prefix`. Raises as `Extractor.read` does."""
    entries = shared_extractor().members(file) if kind_of(*file) in CONTAINERS else []
    return [e._replace(facts=e.facts._replace(part=prefix + e.facts.part)) for e in entries]


def _unpack(container: DocumentFile, prefix: str, entry: InnerFile) -> DocumentFile:
    try:
        if entry.problem:
            raise Unsupported(entry.problem)
        [outcome] = shared_extractor().unpack(container, [entry.facts.part.removeprefix(prefix)])
        if isinstance(outcome, PostroomError):
            raise outcome
    except PostroomError as fault:
        raise _unopened(fault, entry.facts, prefix[:-1]) from fault
    return outcome


def _unopened(fault: PostroomError, facts: Attachment, to_save: str = "") -> PostroomError:
    title = repr(clipped(facts.name, 255)) if facts.name else f"Part {facts.part}"
    error = with_message(fault, f"{title} cannot be opened: {fault.message}.")
    error.hint = (
        f"Call again with part={to_save or facts.part} and save=true to give it to the owner."
    )
    return error


def _named(files: list[Attachment], wanted: str) -> list[Attachment]:
    """The best matches: by name as written, in any case, without its folders, or by subject."""
    folded = _folded(wanted)
    return (
        [file for file in files if file.name == wanted]
        or [file for file in files if _folded(file.name) == folded]
        or [file for file in files if _folded(file.name).endswith("/" + folded)]
        or [file for file in files if _folded(file.subject) == folded]
    )


def _is_decoration(member: Member) -> bool:
    """Whether it is an inline image, such as a logo, or a cryptographic signature."""
    facts = member.facts
    return facts.type.endswith("-signature") or (facts.inline and facts.type.startswith("image/"))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def _choices(files: list[Attachment]) -> str:
    if not files or len(files) > _MOST_NAMED:
        return 'read_mail with format="parts" lists every part.'
    named = (f"{f.part} ({clipped(f.name or f.subject or f.type, 80)})" for f in files)
    return f"Call again with part set to one of: {', '.join(named)}."
