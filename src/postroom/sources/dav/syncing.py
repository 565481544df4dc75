"""Bringing the copy of a collection up to date: its tag, then ETags, then what differs."""

import re
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from postroom.agenda.cards import Card, bare_uid
from postroom.agenda.components import ENTRY_NAMES, parse_calendar
from postroom.mime.charsets import decode
from postroom.model.errors import LimitExceeded, ProtocolError
from postroom.sources.dav.cache import Copy, Member
from postroom.sources.dav.client import GONE, Client, refusal
from postroom.sources.dav.connections import Answer
from postroom.sources.dav.discovery import REFUSALS
from postroom.sources.dav.multistatus import DAV, ETAG, TYPE, Dialect, request_body

BATCH = 100
_LINE_END = re.compile(r"\r*\n|\r")


class Remote:
    """One collection on the server, and its copy."""

    def __init__(
        self, client: Client, dialect: Dialect, url: str, tag_name: str, copy: Copy
    ) -> None:
        self._tag_name = tag_name
        self.client, self.dialect, self.url, self.copy = client, dialect, url, copy

    def sync(self, tag: str | None = None) -> list[str]:
        """`tag` is the collection's, if it was just seen. Gives the gaps."""
        if tag is None:
            found = self.client.properties(self.url, [self._tag_name])
            tag = found[0].text(self._tag_name) if found else ""
        if tag and tag == self.copy.tag():
            return []
        known = self.copy.etags()
        listed, is_whole = self._list()
        if is_whole and (gone := known.keys() - {each.name for each in listed}):
            self.copy.change(gone=gone)
        wanted = [each for each in listed if not each.etag or known.get(each.name) != each.etag]
        missed = sum(self._take(wanted[at : at + BATCH]) for at in range(0, len(wanted), BATCH))
        gaps = [f"the server would not give {missed} of its items"] * bool(missed)
        gaps += ["the server listed only a part of it"] * (not is_whole)
        self.copy.complete("" if gaps else tag)
        return gaps

    def fetch(self, href: str) -> Member | None:
        answer = self.client.request("GET", self.url + href, {"Cache-Control": "no-cache"})
        if answer.status in GONE:
            return None
        if answer.status != 200:
            raise refusal("GET", answer)
        return self._member(href, answer.headers.get("ETag", "").strip(), text_of(answer))

    def _list(self) -> tuple[list[Member], bool]:
        resources = self.client.properties(self.url, (TYPE, ETAG), depth=1)
        own = unquote(urlsplit(self.url).path).rstrip("/")
        members = [
            Member(unquote(href), href, each.text(ETAG))
            for each in resources
            if (href := _last_part(each.url))
            and unquote(urlsplit(each.url).path) != own
            and not (each.is_a(f"{DAV}collection") or each.status in ("404", "507"))
        ]
        return members, all(each.status != "507" for each in resources)

    def _take(self, batch: Sequence[Member]) -> int:
        """Gives how many could not be had."""
        given = self._multiget(batch)
        members = []
        for wanted in batch:
            member = given.get(wanted.name)
            if member is None:
                with suppress(*REFUSALS, LimitExceeded):
                    member = self.fetch(wanted.href)
            if member:
                # The listing's ETag is never newer than the text, and is spelled as next time.
                members.append(member._replace(href=wanted.href, etag=wanted.etag))
        if members:
            self.copy.change(members)
        return len(batch) - len(members)

    def _multiget(self, batch: Sequence[Member]) -> dict[str, Member]:
        path, data = urlsplit(self.url).path, self.dialect.data
        body = request_body(self.dialect.multiget, (ETAG, data), [path + m.href for m in batch])
        try:
            resources = self.client.multistatus("REPORT", self.url, body, depth=1)
        except (*REFUSALS, LimitExceeded):
            return {}  # one control character in one item spoils the XML of all
        found = (self._member(_last_part(r.url), "", r.text(data)) for r in resources)
        return {each.name: each for each in found if each.text}

    def _member(self, href: str, etag: str, text: str) -> Member:
        # XML turns CRLF into LF, and an item must read the same however it came.
        text = _LINE_END.sub("\r\n", text.lstrip("\ufeff").strip() + "\n") if text else ""
        if self.dialect.suffix == ".vcf":
            uid = bare_uid(Card(text).line("UID"))
        else:
            uid = next((e.text("UID") for e in parse_calendar(text).named(*ENTRY_NAMES)), "")
        return Member(unquote(href), href, etag, uid, text)


def text_of(answer: Answer) -> str:
    text = decode(answer.body, answer.headers.get_content_charset() or "utf-8")
    if not re.search(r"(?im)^\W*BEGIN:V(CALENDAR|CARD)", text):
        raise ProtocolError("The server gave something other than a calendar or a card.")
    return text


def _last_part(url: str) -> str:
    return urlsplit(url).path.rpartition("/")[2]
