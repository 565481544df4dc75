"""Gathers and judges a briefing's mail. The result is kept until some of that mail changes."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

from postroom.app.account import Account
from postroom.app.room import Postroom
from postroom.catalog import recent
from postroom.catalog.owner import Owner
from postroom.catalog.view import View
from postroom.features.briefing.conversations import Conversation, Mail, conversations
from postroom.features.briefing.evidence import Evidence
from postroom.features.briefing.older import LOOK_BACK, OLDEST, older_threads
from postroom.features.briefing.turns import OpenTurns, may_need_reply, open_turns
from postroom.features.read_session import ReadSession
from postroom.features.results import local_time
from postroom.model.folders import Flag

_HOUR = 3600
_BUSY = 8  # recent mails from one sender
_MOST_JUDGED = 1000  # recent conversations, in each direction


class Judgement(NamedTuple):
    """Several calls may share it, so none changes it."""

    conversations: list[Conversation]  # the latest first
    turns: OpenTurns  # of any age
    bulk: set[Mail]  # bulk mail that the catalog does not know as such
    unread_until: int | None  # older threads up to this date were left out
    gaps: list[str]


_last: WeakKeyDictionary[Postroom, tuple[object, Judgement]] = WeakKeyDictionary()


def judgement(
    asked: ReadSession,
    evidence: Evidence,
    in_outbox: Collection[str],
    *,
    since: int,
    now: int,
    most_older: int,
) -> Judgement:
    """Judge the mail of `asked`. A reply in any account of the evidence's session counts."""
    # From the full hour, so that the same mail is read by all calls within it.
    start = (now - LOOK_BACK) // _HOUR * _HOUR
    first, owner = min(since // _HOUR * _HOUR, start), evidence.owner
    with evidence.session.views() as views:
        for account, view in views.items():  # of the very views that the mail is read from
            evidence.session.note_missing_mail(account, view)
        stamp = (
            [(a, a.settings, bool(a.source.writer), view.stamp) for a, view in views.items()],
            (list(asked.accounts), owner.configured, list(owner), set(in_outbox)),
            (first, start, most_older),
        )
        if (last := _last.get(asked.room)) and last[0] == stamp:
            asked.gaps += last[1].gaps
            return last[1]
        noted = len(asked.gaps)
        own_views = {account: views[account] for account in views if account in asked.accounts}
        older = older_threads(own_views, owner, now - OLDEST, start, most_older)
        found = conversations(asked, views, owner, first, now, older.threads)
        found.sort(key=lambda conversation: -conversation[-1].date)
        current = [each for each in found if each[-1].date >= start]
        fed = _from_feeds(current, evidence)
        judged = _recent(asked, views, owner, [each for each in current if each[0] not in fed])
    judged += [
        each
        for each in found
        if any((m.account, m.envelope.thread) in older.threads for m in _all_copies(each))
    ]
    judged = list({id(each): each for each in judged}.values())
    gaps = asked.gaps[noted:]
    with evidence.judging(judged):
        turns = open_turns(judged, evidence, in_outbox)
    bulk = fed | {mail for each in judged for mail in each if evidence.is_known_as_bulk(mail)}
    result = Judgement(found, turns, bulk, older.unread_until, gaps)
    if not evidence.reader.lacks_headers:
        _last[asked.room] = stamp, result
    return result


def _from_feeds(found: list[Conversation], evidence: Evidence) -> set[Mail]:
    """Return the lone mails of busy feeds, which need not be read and must crowd nothing out."""
    lone = [
        mail
        for mail, *more in found
        if not (more or mail.is_own or mail.is_bulk or mail.is_calendar or mail.has(Flag.FLAGGED))
    ]
    counts = Counter(mail.sender for mail in lone)
    return {m for m in lone if counts[m.sender] >= _BUSY and evidence.is_feed(m.sender)}


def _all_copies(conversation: Conversation) -> list[Mail]:
    return [copy for mail in conversation for copy in (mail, *mail.elsewhere)]


def _recent(
    asked: ReadSession, views: Mapping[Account, View], owner: Owner, found: list[Conversation]
) -> list[Conversation]:
    """Return those of the recent conversations in which something may be open."""
    on_lists = [mail for each in found for mail in each if mail.envelope.list_id]
    joined = {
        (account, thread)
        for account, view in views.items()
        for thread in recent.threads_with(
            view, {mail.envelope.thread for mail in on_lists if mail.account is account}, owner
        )
    }

    def has_owner(conversation: Conversation) -> bool:
        return any(m.is_own or (m.account, m.envelope.thread) in joined for m in conversation)

    asking = [each for each in found if may_need_reply(each, has_owner(each))]
    written = [each for each in found if any(mail.is_own for mail in each)]
    for each in (asking, written):
        if len(each) > _MOST_JUDGED:
            oldest = local_time(each[_MOST_JUDGED][-1].date)
            asked.gaps.append(f"threads that ended by {oldest} were not all judged (search_mail)")
    return asking[:_MOST_JUDGED] + written[:_MOST_JUDGED]
