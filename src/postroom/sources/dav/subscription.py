"""A calendar that is one .ics file at a URL."""

import hashlib
import json
import time

from postroom.agenda.components import split_calendar
from postroom.model.errors import ProtocolError
from postroom.sources.dav.cache import Cache, Copy, Member
from postroom.sources.dav.client import Client, refusal
from postroom.sources.dav.syncing import text_of

FRESH_SECONDS = 300  # publishers throttle, and many send the whole file every time
_VALIDATORS = {"If-None-Match": "ETag", "If-Modified-Since": "Last-Modified"}


class Subscription:
    def __init__(self, client: Client, cache: Cache) -> None:
        self._client, self._cache = client, cache
        self.copy = Copy(cache, "subscription")

    def sync(self, _tag: str | None = None) -> list[str]:
        last = self._cache.note("fetched")
        if last and 0 <= time.time() - last["at"] < FRESH_SECONDS:
            return list(last["gaps"])
        return self._fetch()

    def refresh(self) -> None:
        self._fetch()

    def _fetch(self) -> list[str]:
        last = self._cache.note("fetched") or {"conditions": {}, "gaps": []}
        answer = self._client.request("GET", self._client.url, last["conditions"])
        if answer.status == 200:
            text = text_of(answer)
            if "END:VCALENDAR" not in text.upper():
                raise ProtocolError("The server gave no whole calendar.")
            conditions = {k: answer.headers[v] for k, v in _VALIDATORS.items() if answer.headers[v]}
            last = {"conditions": conditions, "gaps": self._take(text)}
        elif answer.status != 304:
            raise refusal("GET", answer)
        self._cache.set_note("fetched", last | {"at": time.time()})
        return list(last["gaps"])

    def _take(self, text: str) -> list[str]:
        records, gaps = split_calendar(text)
        known = self.copy.etags()
        members = [Member(key, "", _digest(text), key, text) for key, text, _ in records]
        changed = [each for each in members if known.get(each.name) != each.etag]
        gone = known.keys() - {each.name for each in members}
        if changed or gone:
            self.copy.change(changed, gone)
        self.copy.complete("")
        return list(gaps)


def _digest(text: str) -> str:
    return hashlib.sha256(json.dumps(text).encode()).hexdigest()[:32]
