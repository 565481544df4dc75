"""Whom the owner's own mail went to, which says more in a list of hits than its sender."""

import contextlib
from collections.abc import Iterable
from functools import cached_property

from postroom.app.room import Postroom
from postroom.catalog.full_text import plain_mailbox
from postroom.catalog.threads import recipients
from postroom.catalog.view import Summary, View
from postroom.features.search.hits import HitDetails, show_address
from postroom.model.errors import StorageError
from postroom.model.folders import Role

_MOST_NAMED = 3
_OWN_ROLES = (Role.SENT, Role.DRAFTS)


class OwnMail:
    """Tells the owner's mail by its folder and sender, without reading all of Sent."""

    def __init__(self, room: Postroom, views: Iterable[View]) -> None:
        self._room, self._views = room, [*views]

    def show_recipients(self, view: View, message: Summary) -> HitDetails:
        """The first few of To, Cc and Bcc, or nothing if somebody else wrote the message."""
        is_filed = any(p.folder.folder.role in _OWN_ROLES for p in message.placements)
        if not (is_filed or self._is_own(plain_mailbox(message.sender.address.lower()))):
            return {}
        people = {each.address or each.name: each for each in recipients(view.db, message.seq)}
        named = [each for key, each in people.items() if key]
        return {
            "to": [show_address(each) for each in named[:_MOST_NAMED]],
            "more_recipients": len(named[_MOST_NAMED:]) or None,
        }

    def _is_own(self, address: str) -> bool:
        # `_usual` comes last, since it loads the journal, which few searches need.
        return address in self._configured or (address in self._in_sent and address in self._usual)

    @cached_property
    def _configured(self) -> set[str]:
        return _plain(each for account in self._room.accounts for each in account.addresses)

    @cached_property
    def _in_sent(self) -> set[str]:
        return _plain(each for view, sent in self._sent() for each in view.all_senders(sent))

    @cached_property
    def _usual(self) -> set[str]:
        addresses: list[str] = []
        for view, sent in self._sent():
            # A search goes on without the journal, which tells what the owner really sent.
            with contextlib.suppress(StorageError):
                addresses += view.usual_senders(sent)
        return _plain(addresses)

    def _sent(self) -> list[tuple[View, Iterable[int]]]:
        return [(view, sent) for view in self._views if (sent := view.scope.with_role(Role.SENT))]


def _plain(addresses: Iterable[str]) -> set[str]:
    return {plain_mailbox(each.lower()) for each in addresses}
