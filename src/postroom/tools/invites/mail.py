"""Invitations in mail: reading one, and finding the other mail about the same event."""

import time
from collections.abc import Collection
from typing import NamedTuple

from postroom.agenda.invitations import Invitation
from postroom.catalog.schema import Trait
from postroom.mime.body import CALENDAR_TYPES
from postroom.mime.charsets import decode
from postroom.mime.parts import Part, Tree
from postroom.model.errors import PostroomError
from postroom.model.message import Extent
from postroom.tools.naming import Named
from postroom.tools.read.bodies import Bodies
from postroom.tools.survey import Survey

_LARGEST = 2_000_000
_SEARCH_SECONDS = 3.0
_MOST_RELATED = 500
_CLOCK_SLACK = 7 * 86_400


class Mailed(NamedTuple):
    named: Named
    invitation: Invitation

    @property
    def sender(self) -> str:
        return self.named.message.sender.address.lower()


class InviteMail:
    """For one call, in which no mail is read twice."""

    def __init__(self, survey: Survey, bodies: Bodies) -> None:
        self.survey, self.bodies = survey, bodies
        self._read: dict[str, Mailed | None] = {}
        self._seconds_left = _SEARCH_SECONDS

    def read(self, named: Named) -> Mailed | None:
        """None if it has no calendar part. Raises: ValueError, with a clause; PostroomError."""
        if named.message.id not in self._read:
            invitation = self._invitation(named)
            self._read[named.message.id] = Mailed(named, invitation) if invitation else None
        return self._read[named.message.id]

    def _invitation(self, named: Named) -> Invitation | None:
        parts = self._parts(named, Extent.TEXT)
        if parts and parts[0].omitted_size is not None:
            parts = self._parts(named, Extent.WHOLE)
        faults = []
        for part in parts:
            try:
                if part.size() > _LARGEST:
                    raise ValueError("it is too large")
                text = decode(_unfolded(part.content()), part.charset)
                return Invitation(text, part.params.get("method", ""))
            except (ValueError, OverflowError) as fault:
                faults.append(str(fault))
        if faults:
            raise ValueError(faults[0])
        return None

    def _parts(self, named: Named, extent: Extent) -> list[Part]:
        copy = self.bodies.content(named, extent)
        leaves = Tree(copy.raw, copy.extent).root.leaves()
        parts = [p for p in leaves if p.type in CALENDAR_TYPES or p.name.lower().endswith(".ics")]
        return sorted(parts, key=lambda p: ("method" not in p.params, p.type != "text/calendar"))[
            :5
        ]

    def related(self, mailed: Mailed, own: Collection[str]) -> list[Mailed]:
        """From its sender, its organizer or the owner: a stranger cannot call it off."""
        message, invitation = mailed.named.message, mailed.invitation
        senders = {mailed.sender, *invitation.senders, *own}
        earliest = (message.date or 0) - _CLOCK_SLACK
        candidates = self.since(earliest, senders)
        if not message.traits & Trait.INVITE:  # then the catalog would miss the others too
            candidates += self.since(earliest, senders - {*own}, Trait.TEXTLESS)
        title = invitation.entry.title
        candidates.sort(key=lambda each: title not in each.message.subject)
        found, is_whole = [], len(candidates) <= _MOST_RELATED
        for named in candidates[:_MOST_RELATED]:
            if self._seconds_left < 0 and named.message.id not in self._read:
                is_whole = False
                continue
            began = time.monotonic()
            try:
                other = self.read(named)
            except ValueError:
                other = None
            except PostroomError:
                other, is_whole = None, False
            self._seconds_left -= time.monotonic() - began
            if other and other.invitation.uid == invitation.uid and named.message.id != message.id:
                found.append(other)
        if not is_whole:
            self.survey.gaps.append(f"not all mail was checked for a newer version of {message.id}")
        return found

    def since(
        self, moment: float, senders: Collection[str] | None = None, trait: Trait = Trait.INVITE
    ) -> list[Named]:
        """Oldest first in each account."""
        with self.survey.views() as views:
            return [
                Named(account, message)
                for account, view in views.items()
                for message in view.summaries(view.having(trait, moment, senders)).values()
            ]


def _unfolded(content: bytes) -> bytes:
    """Some programs fold a line in the middle of a character (RFC 5545 3.1)."""
    if b"\0" in content:  # UTF-16
        return content
    return content.replace(b"\r\n", b"\n").replace(b"\n ", b"").replace(b"\n\t", b"")
