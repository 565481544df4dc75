"""Which resources have new mail."""

import contextlib
import threading
from collections.abc import Collection, Iterable

from postroom.app.account import Account
from postroom.app.room import Postroom
from postroom.catalog.scope import ANYWHERE
from postroom.catalog.selection import Selection
from postroom.model.errors import PostroomError
from postroom.model.query import In
from postroom.server.resources import address_of


class Arrivals:
    def __init__(self, room: Postroom) -> None:
        self._room = room
        self._lock = threading.Lock()
        # For each followed URI, the last arrival that was looked at, by account key.
        self._seen: dict[str, dict[str, int]] = {}

    def follow(self, uris: Iterable[str]) -> None:
        """Mail is new from now on."""
        with self._lock:
            for uri in set(uris) - self._seen.keys():
                self._has_news(uri)

    def updated(self, followed: Collection[str]) -> list[str]:
        """Those with mail that the assistant may see, since the last look."""
        with self._lock:
            return [uri for uri in followed if self._has_news(uri)]

    def forget_all_but(self, followed: Collection[str]) -> None:
        for uri in set(self._seen).difference(followed):
            self._seen.pop(uri, None)

    def _has_news(self, uri: str) -> bool:
        address, seen = address_of(uri), self._seen.setdefault(uri, {})
        if address is None or address.message or self._room.config_error:
            return False
        try:
            accounts = self._room.chosen(address.account, address.tool)
        except PostroomError:
            return False
        news = [_has_arrivals(each, address.folder or ANYWHERE, seen) for each in accounts]
        return any(news)


def _has_arrivals(account: Account, folder: str, seen: dict[str, int]) -> bool:
    with contextlib.suppress(PostroomError), account.view() as view:
        now = view.last_arrival()
        before, seen[account.source.key] = seen.get(account.source.key, now), now
        return now > before and bool(view.arrived_after(Selection(In(folder), view.scope), before))
    return False
