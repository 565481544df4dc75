"""Finding the copies of a mail that have appeared in Sent since it left."""

import contextlib
import json
from typing import NamedTuple

from postroom.changes.destinations import Destinations
from postroom.changes.locating import Found, found_at
from postroom.changes.mailboxes import Mailboxes
from postroom.changes.steps import Spot
from postroom.model.errors import NotFound, Stale
from postroom.model.mailbox import Role
from postroom.model.message import Headers
from postroom.model.writing import Bookmark

_CATCH_UP_SECONDS = 10.0


class SentBookmark(NamedTuple):
    folder: str
    bookmark: Bookmark

    @staticmethod
    def from_json(stored: str) -> "SentBookmark | None":
        if not stored:
            return None
        folder, bookmark = json.loads(stored)
        return SentBookmark(folder, Bookmark(*bookmark))


def bookmark_sent(mailboxes: Mailboxes, account: str) -> SentBookmark:
    """Raises: NotFound, if the account has no Sent folder yet."""
    destinations = Destinations(mailboxes)
    sent = destinations.for_role(account, Role.SENT)
    home = (sent.is_label and destinations.label_home(account)) or sent
    return SentBookmark(home.name, mailboxes.writer(account).bookmark(home.name))


def copies_since(
    mailboxes: Mailboxes, account: str, since: SentBookmark | None, sent: Headers
) -> list[Found] | None:
    """None if that cannot be told from a bookmark."""
    from postroom.mime.headers import parse_headers

    def is_copy(headers: Headers) -> bool:
        # Microsoft can give a mail another Message-ID.
        same = headers.message_id == sent.message_id
        return same or (
            (headers.date, headers.subject) == (sent.date, sent.subject)
            and [each.address for each in headers.to] == [each.address for each in sent.to]
            and not headers.message_id.endswith(sent.message_id.rpartition("@")[2])
        )

    if since is None:
        return None
    with contextlib.suppress(Stale, NotFound):
        folder = Spot(account, since.folder, since.bookmark.epoch)
        arrivals = mailboxes.writer(account).arrivals(*since)
        found = (
            found_at(folder, each) for each in arrivals if is_copy(parse_headers(each.headers))
        )
        return [each for each in found if not each.is_deleted]
    return None


def is_in_sent(mailboxes: Mailboxes, account: str, sent: Headers) -> bool:
    """By the catalog, which is slower than by a bookmark."""
    from postroom.catalog.view import View

    mailbox = mailboxes[account]
    mailbox.catch_up(_CATCH_UP_SECONDS)
    with mailbox.catalog.reading() as db:
        view = View(db)
        messages = view.summaries(view.by_message_id(sent.message_id)).values()
    return any(p.folder.folder.role == Role.SENT for each in messages for p in each.placements)
