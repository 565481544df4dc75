"""Sorts recent mail into a briefing's five lists, and shows their items."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import takewhile
from typing import NamedTuple, TypedDict

from postroom.features.briefing.conversations import (
    Conversation,
    Mail,
    briefed_owner,
)
from postroom.features.briefing.evidence import Evidence
from postroom.features.briefing.follow_ups import FollowUps, Pending
from postroom.features.briefing.intent import is_bouncer
from postroom.features.briefing.judgement import judgement
from postroom.features.briefing.older import split_by_age
from postroom.features.briefing.quoting import Quoting
from postroom.features.briefing.turns import Turn
from postroom.features.read_session import ReadSession
from postroom.features.results import clipped, local_time
from postroom.features.search.hits import AccountAndId, show_dates
from postroom.formats.gist.gist import shortened
from postroom.formats.mime.list_unsubscribe import mailtos, one_click_urls
from postroom.formats.mime.subjects import base_subject
from postroom.model.folders import Flag
from postroom.model.message import Address

# What a short item still tells of its `why`, since nothing else in it does.
_KEPT_NOTES = ("reminder", "back from", "woken by", "a delivery report", "reply in", "draft begun")
_From = TypedDict("_From", {"from": str}, total=False)


class MailItem(_From, total=False):
    """A conversation or a sender of bulk mail, shown by one of its messages."""

    id: str
    date: str | None
    arrived: str | None
    subject: str
    account: str | None
    also_in: list[AccountAndId]
    to: list[str] | None
    unread: bool
    asks: str
    due: str
    why: str
    until: str | None  # of a pending snooze or reminder
    kind: str  # of an older item: the list in which it once was
    # Only of bulk mail:
    count: int
    unsubscribe: bool
    unsubscribe_page: bool


class MailSections(NamedTuple):
    """Functions that make each item, since that is costly and few items are shown."""

    needs_reply: list[Callable[[], MailItem]]
    waiting_on: list[Callable[[], MailItem]]
    promised: list[Callable[[], MailItem]]
    new: list[Callable[[], MailItem]]
    bulk: list[Callable[[], MailItem]]
    snoozed: list[Callable[[], MailItem]]
    reminders: list[Callable[[], MailItem]]
    older: list[Callable[[], MailItem]]
    older_unread_until: int | None = None
    set_aside: Collection[str] = ()  # the ids of invitations whose threads are done or snoozed
    # How many of the first items a mark has brought back.
    promised_back: int = 0
    new_back: int = 0


class MailLists:
    """Reports on the accounts of `asked`. A reply in any account of `everyone` counts."""

    def __init__(self, asked: ReadSession, everyone: ReadSession, since: int, now: int) -> None:
        self._asked, self._since, self._now = asked, since, now
        with everyone.views() as views:
            asked.require_mail({a: view for a, view in views.items() if a in asked.accounts})
            owner = briefed_owner(everyone, views)
        self._evidence, self._quoting = Evidence(everyone, owner), Quoting(everyone)

    def sections(
        self, in_outbox: Collection[str], shown: Collection[str], most_older: int
    ) -> MailSections:
        """`shown` has the ids of the messages that the briefing lists as invitations."""
        judged = judgement(
            self._asked,
            self._evidence,
            in_outbox,
            since=self._since,
            now=self._now,
            most_older=most_older,
        )
        turns, older = split_by_age(judged.turns, self._now)
        fresh = [*takewhile(lambda each: each[-1].date >= self._since, judged.conversations)]
        marks = FollowUps(self._asked, self._evidence, self._now, in_outbox)
        marks.save()
        ours, theirs, promised = marks.applied(turns)
        covered = {mail for each in fresh for mail in each if marks.covers(mail)}
        personal, bulk = self._rest(fresh, {t.mail for t in ours} | covered, shown, judged.bulk)
        woken = [partial(self._show_turn, turn) for turn in marks.news(self._since)]
        return MailSections(
            needs_reply=[partial(self._show_turn, turn) for turn in ours],
            waiting_on=[partial(self._show_turn, turn) for turn in theirs],
            promised=[partial(self._show_turn, turn) for turn in promised],
            new=[*woken, *(partial(self._show_new, mails) for mails in personal)],
            bulk=[partial(self._show_bulk, mails) for mails in _by_sender(bulk)],
            snoozed=[partial(self._show_pending, each) for each in marks.snoozed],
            reminders=[partial(self._show_pending, each) for each in marks.reminders],
            older=[partial(self._show_older, *e) for e in older if not marks.covers(e[1].mail)],
            older_unread_until=judged.unread_until,
            set_aside=marks.set_aside_among(shown),
            promised_back=sum(marks.is_back(turn.mail) for turn in promised),
            new_back=len(woken),
        )

    def _rest(
        self, fresh: list[Conversation], listed: set[Mail], shown: Collection[str], mass: set[Mail]
    ) -> tuple[list[list[Mail]], list[Mail]]:
        """Return the other new mail: personal mail by conversation, and bulk mail."""
        owner, personal = self._evidence.owner, []
        bulk: list[Mail] = []
        for conversation in fresh:
            if not listed.isdisjoint(conversation):
                continue
            mails: list[Mail] = []
            for mail in conversation:
                if mail.date < self._since or not mail.is_kept:
                    continue
                if mail.is_own and not (mail.in_inbox and owner.is_alone_in(mail.recipients)):
                    continue
                if mail.is_calendar and shown and self._brief(mail).get("id") in shown:
                    continue
                is_bulk = mail.is_bulk or mail in mass
                (bulk if is_bulk and not is_bouncer(mail.sender) else mails).append(mail)
            if mails:
                personal.append(mails)
        personal.sort(key=lambda mails: all(mail.has(Flag.SEEN) for mail in mails))
        return personal, bulk

    def _brief(self, mail: Mail) -> MailItem:
        summary = self._evidence.summary(mail)
        if summary is None:
            return {}
        dates, has_several = show_dates(summary), len(self._evidence.session.accounts) > 1
        return {
            "id": summary.id,
            "date": dates["date"],
            "arrived": dates.get("arrived"),
            "from": _short(summary.sender),
            "subject": clipped(summary.subject, 90),
            "account": clipped(mail.account.name, 40) if has_several else None,
            "also_in": [
                {"account": clipped(each.account.name, 40), "id": other.id}
                for each in mail.elsewhere
                if (other := self._evidence.summary(each))
            ],
        }

    def _show_turn(self, turn: Turn) -> MailItem:
        if not self._quoting.allows(turn.mail):
            turn = turn._replace(asks="", due="")
        return self._brief(turn.mail) | {
            "to": [_short(turn.to)] if turn.to else None,
            "unread": not (turn.mail.is_own or turn.mail.has(Flag.SEEN)),
            "asks": turn.asks,
            "due": turn.due,
            "why": turn.why,
        }

    def _show_older(self, kind: str, turn: Turn) -> MailItem:
        return self._show_turn(turn) | {"kind": kind}

    def _show_pending(self, pending: Pending) -> MailItem:
        return self._show_turn(pending.turn) | {"until": local_time(pending.until)}

    def _show_new(self, mails: Sequence[Mail]) -> MailItem:
        mail = mails[-1]
        is_copied = any(each in self._evidence.owner for each in mail.recipients)
        reasons = (
            ("delivery report", is_bouncer(mail.sender)),
            ("from your own address", mail.is_own),
            ("calendar mail", mail.is_calendar),
            ("you are only copied", is_copied and not mail.is_to_owner),
            ("not addressed to you", not mail.is_to_owner),
            ("to you, with no reply due", True),
        )
        why = next(text for text, holds in reasons if holds)
        return self._brief(mail) | {
            "unread": not all(each.has(Flag.SEEN) for each in mails),
            "why": why + (f", {len(mails)} messages" if len(mails) > 1 else ""),
        }

    def _show_bulk(self, mails: Sequence[Mail]) -> MailItem:
        latest = max(mails, key=lambda mail: mail.date)
        headers = self._evidence.headers(latest)
        item = self._brief(latest) | {"date": None, "arrived": None, "count": len(mails)}
        if len({mail.sender for mail in mails}) > 1:
            name = headers.mailing_list.name if headers and headers.mailing_list else ""
            item["from"] = _short(Address(name, latest.envelope.list_id))
        item["unsubscribe"] = bool(headers and (one_click_urls(headers) or mailtos(headers)))
        item["unsubscribe_page"] = bool(headers and headers.unsubscribe) and not item["unsubscribe"]
        return item


class ShortForm(NamedTuple):
    """How much of an open turn is shown. The numbers are characters."""

    subject: int
    asks: int
    has_date: bool


def terse(item: MailItem, form: ShortForm) -> MailItem:
    """Return an open turn in as few bytes as still let it be judged."""
    if "id" not in item:
        return item
    to = [_bare(each) for each in item.get("to") or ()]
    notes = (item.get("why") or "").split(", ")
    subject, asks = base_subject(item["subject"]), item["asks"]
    # "Please confirm." says little without its subject.
    spare = max(0, form.asks // 2 - len(asks.encode()))
    return item | {
        "date": (item.get("arrived") or item.get("date") or "")[:10] if form.has_date else None,
        "arrived": None,
        "from": "" if to else _bare(item["from"]),
        "to": to,
        "subject": clipped(subject, _width(subject, form.subject + spare)),
        "asks": shortened(asks, _width(asks, form.asks)),
        "unread": False,
        "why": ", ".join(each for each in notes if each.startswith(_KEPT_NOTES)),
    }


def _bare(person: str) -> str:
    """Keep the address and not the name, which anybody can claim."""
    return person.rpartition("<")[2].removesuffix(">")


def _width(text: str, letters: int) -> int:
    """A character of a script without spaces says as much as two letters."""
    return letters // 2 if len(text.encode()) > 2 * len(text) else letters


def _by_sender(mails: Sequence[Mail]) -> list[list[Mail]]:
    """Group mail by sender, the busiest first. A list with several writers counts as one."""
    writers: dict[str, set[str]] = {}
    for mail in mails:
        writers.setdefault(mail.envelope.list_id, set()).add(mail.sender)
    groups: dict[str, list[Mail]] = {}
    for mail in mails:
        list_id = mail.envelope.list_id
        name = list_id if list_id and len(writers[list_id]) > 1 else mail.sender
        groups.setdefault(name, []).append(mail)
    return sorted(groups.values(), key=lambda group: -len(group))


def _short(address: Address) -> str:
    return str(Address(clipped(address.name, 40), clipped(address.address, 100)))
