"""Gathers a briefing's sections, and fits them into its size limit."""

import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any, Generic, NamedTuple, TypedDict, TypeVar

from postroom.features.briefing.mail_lists import (
    MailItem,
    MailLists,
    MailSections,
    ShortForm,
    terse,
)
from postroom.features.briefing.older import MOST_COUNTED, MOST_LISTED, older_note
from postroom.features.calendar.invitations import OpenInvite, open_invitations
from postroom.features.calendar.listing import EventItem, show_event, today
from postroom.features.calendar.search import EventSearch, FoundOccurrence
from postroom.features.call import Call
from postroom.features.contacts.occasions import Occasion, TodaysOccasions
from postroom.features.outbox import open_outbox
from postroom.features.read_session import ReadSession
from postroom.features.results import UNTRUSTED, clipped, local_time, sentence, size_of
from postroom.formats.ical.clocks import DAY, EARLIEST
from postroom.model.errors import InvalidArgument, as_postroom_error, describe
from postroom.model.stores import StoreKind
from postroom.outbox.items import OutboxItem
from postroom.query.dates import date_term
from postroom.system.threads import Job

# How long to wait for a calendar.
_SERVER_TIMEOUT = 2.0
_DISK_TIMEOUT = 20.0
_MOST_OF_A_SERIES = 6
_MOST_BYTES = 5_900
_MOST_PAGE_BYTES = 60_000
_GAP_BYTES = 700
_CUT = "Cut to fit; call again for"
_CUT_NOTE_BYTES = 24  # for each section, besides its name
# In the order shown, with how many items each gets in a round while there is space.
_SHARES = {
    "needs_reply": 4,
    "waiting_on": 4,
    "promised": 1,
    "new": 1,
    "bulk": 1,
    "invites": 1,
    "events": 3,
    "tasks": 1,
    "birthdays": 1,
    "outbox": 1,
    "snoozed": 1,
    "reminders": 1,
    "older": 1,
}
# The assistant gets only their numbers, unless it asks for one with `more`.
_ON_REQUEST = ("snoozed", "reminders", "older")
_TURNS = ("needs_reply", "waiting_on", "promised")
# These give way to open turns, since `since` or a search finds them again.
_NEWS = ("new", "bulk")
_SHORT_FORMS = ShortForm(32, 100, True), ShortForm(24, 80, False), ShortForm(16, 60, False)
_PROMISE_BYTES = 320
_BACK_BYTES = 1_500
_FLOOD = 60  # open turns
_Item = TypeVar("_Item")


class InviteSummary(TypedDict):
    id: str
    start: str | None
    end: str | None
    answer_in_outbox: str
    title: str
    organizer: str
    clashes: list[str]


class OutboxSummary(TypedDict):
    operation: str
    status: str
    summary: str
    send_at: str | None


class Briefing(TypedDict):
    needs_reply: list[MailItem]
    waiting_on: list[MailItem]
    promised: list[MailItem]
    new: list[MailItem]
    bulk: list[MailItem]
    invites: list[InviteSummary]
    events: list[EventItem]
    tasks: list[EventItem]
    birthdays: list[Occasion]
    outbox: list[OutboxSummary]
    snoozed: list[MailItem]
    snoozed_total: int | None
    reminders: list[MailItem]
    reminders_total: int | None
    older: list[MailItem]
    older_total: int | None
    since: str | None
    incomplete: str
    notice: str


@dataclass
class _Section(Generic[_Item]):
    """One list of a briefing. An item is made only when its turn comes to be shown."""

    makers: list[Callable[[], _Item]]
    shown: list[_Item] = field(default_factory=list)
    back: int = 0  # how many of the first a mark has brought back, in a list that gives way

    @property
    def left(self) -> int:
        return len(self.makers) - len(self.shown)


class _Sections(NamedTuple):
    needs_reply: _Section[MailItem]
    waiting_on: _Section[MailItem]
    promised: _Section[MailItem]
    new: _Section[MailItem]
    bulk: _Section[MailItem]
    invites: _Section[InviteSummary]
    events: _Section[EventItem]
    tasks: _Section[EventItem]
    birthdays: _Section[Occasion]
    outbox: _Section[OutboxSummary]
    snoozed: _Section[MailItem]
    reminders: _Section[MailItem]
    older: _Section[MailItem]


class Cut(NamedTuple):
    """The rest of a list that did not fit."""

    left: int
    more: str  # the argument that lists it


def make_briefing(call: Call, since: str, account: str | None, more: str | None) -> Briefing:
    briefing, cuts = briefing_and_cuts(call, since, account, more)
    if rest := ", ".join(f"{cut.left} with more='{cut.more}'" for cut in cuts.values()):
        briefing["incomplete"] = f"{_CUT} {rest}. {briefing['incomplete']}".strip()
    return briefing


def briefing_and_cuts(
    call: Call, since: str, account: str | None, more: str | None, *, for_page: bool = False
) -> tuple[Briefing, dict[str, Cut]]:
    """Return a briefing whose `incomplete` is silent on the cuts, and those by their list's name.

    `for_page` gives the owner longer lists, and those that are otherwise only counted.
    """
    start = date_term("since", since.strip(), datetime.now().astimezone()).start or 0
    only, offset = _read_more(more) if more else ("", 0)
    lists_older = only == "older"
    sections, gaps, unread_until = _gather(call, account, start, lists_older)
    older = sections.older.left
    snoozed, reminders = sections.snoozed.left, sections.reminders.left
    wanted = sections._asdict()
    if only:
        wanted = {only: wanted[only]}
        del wanted[only].makers[:offset]
    elif not for_page:
        wanted = {name: each for name, each in wanted.items() if name not in _ON_REQUEST}
    lacking = sentence(gaps)
    if len(lacking.encode()) > _GAP_BYTES:
        lacking = lacking.encode()[:_GAP_BYTES].decode(errors="ignore") + "… (list_accounts)."
    if lists_older or not only:
        lacking = older_note(older, unread_until, is_listed=lists_older or for_page) + lacking
    frame = size_of({"since": local_time(start), "incomplete": lacking, "notice": UNTRUSTED})
    frame += size_of({"snoozed_total": snoozed or None, "reminders_total": reminders or None})
    frame += size_of({"older_total": older}) if older else 0
    budget = (_MOST_PAGE_BYTES if for_page else _MOST_BYTES) - frame - len(_CUT)
    _fill(wanted, budget)
    if not (only or for_page) and any(wanted[name].left for name in _TURNS):
        _fill_tersely(wanted, budget)
    cuts = {
        name: Cut(each.left, f"{name}:{offset + len(each.shown)}")
        for name, each in wanted.items()
        if each.left
    }
    briefing: Briefing = {
        "needs_reply": _present(sections.needs_reply),
        "waiting_on": _present(sections.waiting_on),
        "promised": _present(sections.promised),
        "new": _present(sections.new),
        "bulk": _present(sections.bulk),
        "invites": sections.invites.shown,
        "events": sections.events.shown,
        "tasks": sections.tasks.shown,
        "birthdays": sections.birthdays.shown,
        "outbox": sections.outbox.shown,
        "snoozed": _present(sections.snoozed),
        "snoozed_total": snoozed or None,
        "reminders": _present(sections.reminders),
        "reminders_total": reminders or None,
        "older": _present(sections.older),
        "older_total": older or None,
        "since": local_time(start),
        "incomplete": lacking.strip(),
        "notice": UNTRUSTED,
    }
    return briefing, cuts


def _read_more(more: str) -> tuple[str, int]:
    parts = re.fullmatch(r"(\w+)(?::([0-9]{1,9}))?", more.strip())
    if not parts or parts[1] not in _SHARES:
        raise InvalidArgument(
            f"more={clipped(more, 60)!r} names no list.",
            hint=f"Give one of {', '.join(_SHARES)}, and how many to skip: needs_reply:12.",
        )
    return parts[1], int(parts[2] or 0)


def _gather(
    call: Call, account: str | None, since: int, lists_older: bool
) -> tuple[_Sections, list[str], int | None]:
    """Return the sections, the gaps, and the date up to which older mail was not all judged."""
    day, todays = _DayLookup(call), TodaysOccasions(call)
    waiting, invites, gaps = open_outbox(call.room).waiting(), [], []
    mail = MailSections([], [], [], [], [], [], [], [])
    if account or not call.room.has_only_stores:
        asked = ReadSession(call, account)
        everyone = ReadSession(call) if account else asked
        lists = MailLists(asked, everyone, since, int(time.time()))
        invites = open_invitations(asked)
        answered = {each for item in waiting for each in item.answered}
        most_older = MOST_LISTED if lists_older else MOST_COUNTED
        mail = lists.sections(answered, {each["id"] for each in invites}, most_older)
        invites = [each for each in invites if each["id"] not in mail.set_aside]
        keys = {each.source.key for each in asked.accounts}
        others = {each.source.key for each in call.room.accounts} - keys
        waiting = [item for item in waiting if not any(p.account in others for p in item.payloads)]
        gaps = asked.gaps + everyone.gaps
    events, tasks, calendar_gaps = day.result()
    occasions, book_gaps = todays.result()
    sections = _Sections(
        _Section(mail.needs_reply),
        _Section(mail.waiting_on),
        _Section(mail.promised, back=mail.promised_back),
        _Section(mail.new, back=mail.new_back),
        _Section(mail.bulk),
        _Section([partial(_show_invite, each) for each in invites]),
        _Section([each.copy for each in events]),
        _Section([each.copy for each in tasks]),
        _Section([each.copy for each in occasions]),
        _Section([partial(_show_waiting, each) for each in waiting]),
        _Section(mail.snoozed),
        _Section(mail.reminders),
        _Section(mail.older),
    )
    return sections, gaps + calendar_gaps + book_gaps, mail.older_unread_until


def _show_invite(invite: OpenInvite) -> InviteSummary:
    return {
        "id": invite["id"],
        "start": invite["start"],
        "end": invite["end"],
        "answer_in_outbox": invite["answer_in_outbox"],
        "title": clipped(invite["title"], 90),
        "organizer": clipped(invite["organizer"] or "", 140),
        "clashes": [clipped(each["title"], 40) for each in invite["clashes"][:2]],
    }


def _show_waiting(item: OutboxItem) -> OutboxSummary:
    return {
        "operation": item.id,
        "status": item.state.value,
        "summary": clipped(item.summary, 120),
        "send_at": local_time(item.send_at),
    }


def _fill(sections: Mapping[str, _Section[Any]], budget: int) -> None:
    """Show as many items as fit. Sections take turns, so that a long one crowds out no other."""
    budget -= sum(_overhead(name) for name, each in sections.items() if each.left)
    _take_turns(sections, budget)


def _fill_tersely(sections: Mapping[str, _Section[Any]], budget: int) -> None:
    """Start again, with open turns before the news and in the longest short form that fits."""
    full = {name: sections[name].makers for name in _TURNS}
    # A flood fits in no form, so its first items may as well be easy to judge.
    is_flood = sum(map(len, full.values())) > _FLOOD
    for form in _SHORT_FORMS[:1] if is_flood else _SHORT_FORMS:
        for name, section in sections.items():
            section.shown.clear()
            if name in _TURNS:
                section.makers = [partial(_made_terse, each, form) for each in full[name]]
        left = budget - sum(_overhead(name) for name, each in sections.items() if each.left)
        back = {n: _Section(each.makers[: each.back], each.shown) for n, each in sections.items()}
        _take_turns(back, _BACK_BYTES)
        left -= sum(size_of(item) for each in back.values() for item in each.shown)
        last: tuple[str, ...] = _NEWS
        if form is _SHORT_FORMS[-1]:
            # Requests come before all but the most pressing promises.
            last = ("promised", *_NEWS)
            left -= _PROMISE_BYTES - _take_turns({"promised": sections["promised"]}, _PROMISE_BYTES)
        left = _take_turns({n: each for n, each in sections.items() if n not in last}, left)
        _take_turns({name: sections[name] for name in last}, left)
        if not any(sections[name].left for name in _TURNS):
            return


def _made_terse(make: Callable[[], MailItem], form: ShortForm) -> MailItem:
    return terse(make(), form)


def _overhead(name: str) -> int:
    """The bytes of a section's key, and of the note that it is cut."""
    return len(f'"{name}":[],') + len(name) + _CUT_NOTE_BYTES


def _take_turns(sections: Mapping[str, _Section[Any]], budget: int) -> int:
    """Return what is left of the budget."""
    growing = [name for name, each in sections.items() if each.left]
    turns = list(growing)
    while growing:
        for name in turns:
            if name not in growing:
                continue
            section = sections[name]
            item = section.makers[len(section.shown)]()
            # A whole section needs no note.
            size = size_of(item) - (len(name) + _CUT_NOTE_BYTES if section.left == 1 else 0)
            if fits := size <= budget:
                budget -= size
                section.shown.append(item)
            if not (fits and section.left):
                growing.remove(name)
        turns = [name for name in growing for _ in range(_SHARES[name])]
    return budget


def _present(section: _Section[MailItem]) -> list[MailItem]:
    """Leave out messages that went while the briefing was being made."""
    return [item for item in section.shown if "id" in item]


class _Day(NamedTuple):
    events: list[tuple[int, EventItem]]  # each with its sort key
    tasks: list[tuple[int, EventItem]]
    gaps: list[str]


class _DayLookup:
    """Looks up today's events and due tasks on threads, so that mail can be read meanwhile."""

    def __init__(self, call: Call) -> None:
        self._jobs = [
            (provider, Job(partial(_ask, call, provider.id, provider.name)))
            for provider in call.room.stores.providers_of(StoreKind.CALENDAR)
        ]

    def result(self) -> tuple[list[EventItem], list[EventItem], list[str]]:
        """Return the events, the tasks and the gaps. A slow provider is a gap."""
        whole = _Day([], [], [])
        for provider, job in self._jobs:
            timeout = _SERVER_TIMEOUT if provider.is_remote else _DISK_TIMEOUT
            late = _Day([], [], [f"calendar {provider.name} did not answer in time (list_events)"])
            part = job.result() if job.wait(timeout) else late
            whole.events.extend(part.events)
            whole.tasks.extend(part.tasks)
            whole.gaps.extend(part.gaps)
        events, tasks = (
            [item for _, item in sorted(rows, key=lambda row: row[0])] for rows in whole[:2]
        )
        return events, tasks, whole.gaps


def _ask(call: Call, provider_id: str, name: str) -> _Day:
    try:
        return _day_at(call, provider_id)
    except Exception as fault:
        gap = f"calendar {name} was not read: {describe(as_postroom_error(fault))}"
        return _Day([], [], [gap])


def _day_at(call: Call, provider_id: str) -> _Day:
    search = EventSearch.of_listable(call, provider_id)
    start, end = today().instant, today().moved(DAY).instant

    def shown(found: FoundOccurrence) -> EventItem:
        item = show_event(found.id, found.occurrence, search.addresses_in(found.store))
        return item | {
            "title": clipped(item["title"], 90),
            "location": clipped(item["location"], 90),
        }

    events = [
        (span[0], item)
        for each in search.between(start, end, daily=_MOST_OF_A_SERIES)
        if (span := each.occurrence.span)
        and (item := shown(each))["status"] != "cancelled"
        and item["my_answer"] != "declined"
    ]
    # Today's come first, and the long overdue last.
    tasks = [
        (-due.instant, shown(each))
        for each in search.once_each(EARLIEST, end, start, tasks=True, query="")
        if (due := each.occurrence.end)
        and due.instant < end
        and each.occurrence.entry.status not in ("completed", "cancelled")
    ]
    return _Day(events, tasks, search.gaps)
