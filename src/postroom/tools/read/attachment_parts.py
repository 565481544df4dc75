"""Finding and fetching the part of a message that a caller names."""

import contextlib
import re
import unicodedata
from collections.abc import Iterator

from postroom.extract.document import File
from postroom.extract.kinds import Kind, labelled_kind
from postroom.extract.limits import MOST_NESTING
from postroom.extract.members import Member, mail_members, members_of
from postroom.model.errors import Ambiguous, NotFound, PostroomError, Unreachable, Unsupported
from postroom.model.message import Extent
from postroom.tools.naming import Named
from postroom.tools.read.bodies import Bodies
from postroom.tools.results import clipped

_NUMBER = re.compile(r"\d+(?:\.\d+)*")
_MOST_NAMED = 20


class Parts:
    """A server is asked for a large part only once it is known to be the one."""

    def __init__(self, bodies: Bodies, named: Named) -> None:
        self._bodies, self._named = bodies, named
        copy = bodies.content(named, Extent.TEXT)
        self._members = mail_members(copy.raw, copy.extent)

    def find(self, wanted: str) -> Member:
        """By number, by file name, or the only one if `wanted` is empty."""
        if not wanted:
            return self._only()
        if _NUMBER.fullmatch(wanted) and (member := self._numbered(self._members, wanted)):
            return member
        for members in self._levels():
            found = [m for m in members if m.facts.name == wanted] or [
                m for m in members if _folded(m.facts.name) == _folded(wanted)
            ]
            if len(found) > 1:
                raise Ambiguous(f"{len(found)} files have that name.", hint=_choices(found))
            if found:
                return found[0]
        raise NotFound(
            f"The message has no part or file {clipped(wanted, 100)!r}.",
            hint=_choices([member for member in self._members if member.is_listed]),
        )

    def open(self, member: Member) -> File:
        file = member.open()
        if not member.is_omitted:
            return file
        if (data := self._section(member)) is not None:
            return file._replace(data=data)
        whole = mail_members(self._bodies.content(self._named, Extent.WHOLE).raw, Extent.WHOLE)
        for same in whole:
            if same.facts.part == member.facts.part:
                return same.open()
        raise NotFound(f"The server's copy of the message has no part {member.facts.part}.")

    def _section(self, member: Member) -> bytes | None:
        """None where the whole message must be fetched after all."""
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
            account.target.traffic.add(len(raw))
            found = mail_members(raw, Extent.WHOLE) if raw else []
            # A server may number the parts of malformed mail otherwise than we do.
            if len(found) == 1 and found[0].facts[1:3] == member.facts[1:3]:
                return found[0].open().data
        return None

    def _only(self) -> Member:
        listed = [member for member in self._members if member.is_listed]
        files = [member for member in listed if not _is_trimming(member)] or listed
        if not files:
            raise NotFound("The message has no attachments.", hint=_choices([]))
        if len(files) > 1:
            raise Ambiguous(f"The message has {len(listed)} attachments.", hint=_choices(listed))
        return files[0]

    def _numbered(self, members: list[Member], number: str, depth: int = 0) -> Member | None:
        if exact := next((m for m in members if m.facts.part == number), None):
            return exact
        for member in members if depth < MOST_NESTING else ():
            if number.startswith(member.facts.part + "."):
                return self._numbered(self._inside(member), number, depth + 1)
        return None

    def _levels(self) -> Iterator[list[Member]]:
        members = self._members
        for _ in range(MOST_NESTING + 1):
            yield members
            members = [
                inner
                for member in members
                if labelled_kind(member.facts.name, member.facts.type) in (Kind.MAIL, Kind.TNEF)
                for inner in self._inside(member)
            ]

    def _inside(self, member: Member) -> list[Member]:
        with contextlib.suppress(Unsupported):
            return members_of(self.open(member), member.facts.part + ".")
        return []


def _is_trimming(member: Member) -> bool:
    """A logo in the body, or a signature."""
    facts = member.facts
    return facts.type.endswith("-signature") or (facts.inline and facts.type.startswith("image/"))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def _choices(members: list[Member]) -> str:
    if not members or len(members) > _MOST_NAMED:
        return 'read_mail with format="parts" lists every part.'
    named = (f"{m.facts.part} ({clipped(m.facts.name or m.facts.type, 80)})" for m in members)
    return f"Call again with part set to one of: {', '.join(named)}."
