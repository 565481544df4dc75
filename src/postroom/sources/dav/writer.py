"""Changing one member of a collection, on condition that nobody else has."""

import hashlib
import re
from collections.abc import Sequence
from urllib.parse import quote

from postroom.agenda.components import ENTRY_NAMES, parse_calendar
from postroom.model.errors import Stale, Unsupported
from postroom.model.records import Record
from postroom.sources.dav.cache import BY_NAME, Member
from postroom.sources.dav.client import GONE, refusal
from postroom.sources.dav.multistatus import ETAG, precondition_in
from postroom.sources.dav.syncing import Remote

# A stranger may have chosen the UID, and servers disagree on escapes in a path.
_PLAIN_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}")


class DavWriter:
    def __init__(self, remote: Remote, components: Sequence[str]) -> None:
        self._remote, self._components = remote, components

    def get(self, key: str) -> Record | None:
        member = self._holding(key)
        if member is None:
            # Another program may have put it under a name of its own.
            self._remote.sync()
            member = self._holding(key)
        if member and not _is_strong(member.etag):
            # A proxy may drop or weaken the header. The text must be no older than the ETag.
            found = self._remote.client.properties(self._remote.url + member.href, [ETAG])
            etag = found[0].text(ETAG) if found else ""
            member = self._holding(key)
            member = member and member._replace(etag=etag)
        return Record(key, member.text, member.etag) if member else None

    def put(self, key: str, text: str | None, expected: Record | None) -> None:
        if expected is None and text is None:
            return
        if expected and not _is_strong(expected.version):
            raise Unsupported("The server gives no strong ETag, so a change could undo another.")
        if expected is None and self.get(key):
            raise _changed()
        headers = {"If-Match": expected.version} if expected else {"If-None-Match": "*"}
        if text is not None:
            self._check_components(text)
            headers["Content-Type"] = f"{self._remote.dialect.media_type}; charset=utf-8"
        method, url = "DELETE" if text is None else "PUT", self._remote.url + self._href(key)
        answer = self._remote.client.request(method, url, headers, (text or "").encode())
        if answer.status in (200, 201, 204):
            self._remote.copy.complete("")  # some servers' tags lag behind their members
            return
        is_gone = expected and answer.status in GONE
        if answer.status == 412 or is_gone or precondition_in(answer.body) == "no-uid-conflict":
            raise _changed()
        raise refusal(method, answer)

    def _holding(self, key: str) -> Member | None:
        member = self._remote.fetch(self._href(key))
        return member if member and (member.uid == key or key.startswith(BY_NAME)) else None

    def _href(self, key: str) -> str:
        if known := self._remote.copy.href_of(key):
            return known
        name = key.removeprefix(BY_NAME)
        if name != key and name.endswith(self._remote.dialect.suffix) and "/" not in name:
            return quote(name, safe="@")
        name = key if _PLAIN_NAME.fullmatch(key) else hashlib.sha256(key.encode()).hexdigest()[:40]
        return name + self._remote.dialect.suffix

    def _check_components(self, text: str) -> None:
        for entry in parse_calendar(text).named(*ENTRY_NAMES) if self._components else ():
            if entry.name not in self._components:
                what = "tasks" if entry.name == "VTODO" else "events"
                raise Unsupported(f"This calendar holds no {what}.")


def _is_strong(etag: str) -> bool:
    return bool(etag) and not etag.startswith("W/")


def _changed() -> Stale:
    return Stale(
        "It has changed on the server since it was read. Nothing was overwritten.",
        hint="Look at it again, then repeat the call.",
    )
