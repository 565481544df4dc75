"""Recent mail of all accounts as conversations, each message once."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache

from postroom.app.account import Account
from postroom.catalog import recent
from postroom.catalog.recent import Envelope
from postroom.catalog.schema import Trait
from postroom.catalog.view import View
from postroom.mime.intent import is_unattended
from postroom.model.mailbox import Flag, Role
from postroom.tools.results import local_time
from postroom.tools.survey import Survey

DAY = 86_400
# For each account, of personal and of bulk mail.
_MOST_READ = 10_000
_SUBADDRESS = re.compile(r"\+[^@]*(?=@)")
_is_unattended = lru_cache(maxsize=4096)(is_unattended)


class Owner:
    """The owner's addresses: those configured, and those that their Sent folders show."""

    def __init__(self, survey: Survey, views: Mapping[Account, View]) -> None:
        self.addresses = {a.lower() for each in survey.room.accounts for a in each.addresses}
        for account, view in views.items():
            if not account.addresses:
                self.addresses.update(self._guessed(survey, account, view))
        self._certain = frozenset(self.addresses)
        for view in views.values():
            # Mail to the owner that was filed in Sent does not make its sender an alias.
            self.addresses |= {
                sender
                for sender, recipients in recent.latest_people(view, Role.SENT)
                if "@" in sender and not any(map(self.has, recipients))
            }

    def has(self, address: str) -> bool:
        return address in self.addresses or (
            "+" in address and _SUBADDRESS.sub("", address) in self.addresses
        )

    def is_alone_in(self, recipients: list[str]) -> bool:
        return all(map(self.has, recipients))

    def wrote(self, envelope: Envelope) -> bool:
        """One redirected mail in Sent must not hide what its author writes to the owner."""
        if envelope.sender in self._certain:
            return True
        return self.has(envelope.sender) and self._certain.isdisjoint(envelope.recipients.split())

    def _guessed(self, survey: Survey, account: Account, view: View) -> list[str]:
        senders = Counter(sender for sender, _ in recent.latest_people(view, Role.SENT) if sender)
        if senders:
            return [senders.most_common(1)[0][0]]
        received = recent.latest_people(view, Role.INBOX)
        usual = Counter(a for _, recipients in received for a in recipients if a).most_common(1)
        if self.addresses:
            return []
        guess = f"{usual[0][0][:80]} is taken for the owner" if usual else "the owner is unknown"
        survey.note(account, [f"it has no `email` setting or sent mail, so {guess}"])
        return [address for address, _ in usual]


@dataclass(eq=False, slots=True)
class Mail:
    account: Account
    envelope: Envelope
    is_own: bool
    is_draft: bool
    is_kept: bool  # outside Trash and Junk, in an account that was asked about
    in_inbox: bool
    is_to_owner: bool
    flags: int

    @property
    def date(self) -> int:
        return self.envelope.date

    @property
    def sender(self) -> str:
        return self.envelope.sender

    @property
    def recipients(self) -> list[str]:
        return self.envelope.recipients.split("\n")

    @property
    def is_bulk(self) -> bool:
        return bool(self.envelope.traits & Trait.BULK.value) or _is_unattended(self.sender)

    @property
    def is_calendar(self) -> bool:
        return bool(self.envelope.traits & Trait.INVITE.value)

    def has(self, flag: Flag) -> bool:
        return bool(self.flags & flag.value)


Conversation = list[Mail]  # oldest first
_Thread = tuple[str, int]


def conversations(
    asked: Survey, views: Mapping[Account, View], owner: Owner, start: int, now: int
) -> list[Conversation]:
    mails = [m for a, view in views.items() for m in _read(asked, a, view, owner, start, now)]
    merged = _merged_threads(views, mails) if len(views) > 1 else {}
    threads: dict[_Thread, dict[object, Mail]] = {}
    # Of several copies, the one that the owner is likeliest to act on stands for all.
    for mail in sorted(mails, key=lambda m: (not m.is_kept, m.is_draft, m.is_bulk, not m.in_inbox)):
        envelope = mail.envelope
        thread = _root(merged, (mail.account.name, envelope.thread))
        name = (envelope.message_id, mail.date) if envelope.message_id else mail
        first = threads.setdefault(thread, {}).setdefault(name, mail)
        first.flags |= mail.flags
        first.is_to_owner |= mail.is_to_owner
        if envelope.list_id and not first.is_to_owner:
            first.envelope = first.envelope._replace(list_id=envelope.list_id)
    return [sorted(each.values(), key=lambda m: (m.date, m.is_own)) for each in threads.values()]


def _read(
    asked: Survey, account: Account, view: View, owner: Owner, start: int, now: int
) -> list[Mail]:
    envelopes: list[Envelope] = []
    for bulk in (False, True):
        # A day's grace for a sender's clock. What is dated later would stay new for years.
        found = recent.dated(view, start, now + DAY, _MOST_READ, bulk=bulk)
        if len(found) == _MOST_READ:
            kind, oldest = "bulk" if bulk else "personal", local_time(found[-1].date)
            asked.note(account, [f"{kind} mail before {oldest} was not looked at (search_mail)"])
        envelopes += found
    recipients = {address for each in envelopes for address in each.recipients.split("\n")}
    oldest_date = min((each.date for each in envelopes), default=now)
    to_owner = recent.addressed_to(view, filter(owner.has, recipients), oldest_date)
    sent, drafts, inbox, junk = (
        set(recent.folders_with(view, role))
        for role in (Role.SENT, Role.DRAFTS, Role.INBOX, Role.JUNK)
    )

    @cache
    def standing(places: str) -> tuple[bool, bool, bool, bool, int]:
        pairs = [tuple(map(int, place.split(":"))) for place in places.split(",")]
        folders, flags = {folder for folder, _ in pairs}, 0
        for _, more in pairs:
            flags |= more
        is_kept = any(f not in view.scope.discarded and not b & Flag.DELETED for f, b in pairs)
        is_draft = bool((folders & drafts or flags & Flag.DRAFT) and not folders & sent)
        is_kept &= account in asked.accounts
        return folders <= junk, is_draft, is_kept, bool(folders & inbox), flags

    mails = []
    for each in envelopes:
        is_junk, is_draft, is_kept, in_inbox, flags = standing(each.places)
        is_own = is_draft or (owner.wrote(each) and not is_junk)
        mails.append(
            Mail(account, each, is_own, is_draft, is_kept, in_inbox, each.seq in to_owner, flags)
        )
    return mails


def _merged_threads(views: Mapping[Account, View], mails: list[Mail]) -> dict[_Thread, _Thread]:
    """Threads of different accounts are one if they name a Message-ID in common."""
    merged: dict[_Thread, _Thread] = {}
    first_with: dict[int, _Thread] = {}
    for account, view in views.items():
        threads = {mail.envelope.thread for mail in mails if mail.account is account}
        for link, number in recent.links_of(view, threads):
            thread = (account.name, number)
            ours, theirs = _root(merged, thread), _root(merged, first_with.setdefault(link, thread))
            if ours != theirs:
                merged[ours] = theirs
    return merged


def _root(merged: Mapping[_Thread, _Thread], thread: _Thread) -> _Thread:
    while thread in merged:
        thread = merged[thread]
    return thread
