"""Finds the threads that marks are on, as the catalogs of all accounts show them now."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from postroom.app.account import Account
from postroom.catalog import thread_members
from postroom.catalog.duplicates import JoinedThreads
from postroom.catalog.thread_members import Member
from postroom.catalog.view import View
from postroom.state.follow_ups import Mark, MarkedMail, active_marks
from postroom.system.database import Database

AccountThread = tuple[Account, int]
# An answer outside a thread may be dated so long before the mark, and still come after it.
LATE_SECONDS = 7 * 86_400


@dataclass(eq=False)
class Thread:
    """A thread, joined across accounts, with the latest mark on any of its mail."""

    parts: list[AccountThread] = field(default_factory=list)
    mark: Mark | None = None

    def members(self, views: Mapping[Account, View]) -> dict[Account, list[Member]]:
        return {
            account: thread_members.in_threads(views[account], threads)
            for account, threads in by_account(self.parts).items()
            if account in views
        }


def marks_on(state: Database, accounts: Iterable[Account]) -> list[Mark]:
    return active_marks(state, [account.source.key for account in accounts])


def find_threads(
    marks: Sequence[Mark], views: Mapping[Account, View], others: Iterable[AccountThread] = ()
) -> dict[AccountThread, Thread]:
    """Return every marked thread and `others`, each under all of its parts."""
    holders: dict[int, list[tuple[Mark, MarkedMail]]] = defaultdict(list)
    for mark in marks:
        for mail in mark.contents.mail:
            holders[mail.fingerprint].append((mark, mail))
    accounts = [*views]
    marked = [
        (mark, (place, member.thread))
        for place, view in enumerate(views.values() if marks else ())
        for member in thread_members.with_fingerprints(view, holders)
        for mark, mail in holders[member.fingerprint]
        if _is_same(member, mail)
    ]
    wanted = [(accounts.index(account), thread) for account, thread in others]
    joined = JoinedThreads([*views.values()], [*wanted, *(item for _, item in marked)])
    # Mail without a Message-ID is joined across accounts only by its mark.
    first: dict[Mark, tuple[int, int]] = {}
    for mark, item in marked:
        joined.join(first.setdefault(mark, item), item)
    threads: dict[tuple[int, int], Thread] = defaultdict(Thread)
    for place, number in sorted(joined.reached):
        threads[joined.root((place, number))].parts.append((accounts[place], number))
    for mark in filter(first.__contains__, marks):
        thread = threads[joined.root(first[mark])]
        if earlier := thread.mark:  # threads may have merged, and the other's mail is not new
            mark.contents.mail += earlier.contents.mail
            mark.contents.links += earlier.contents.links
        thread.mark = mark
    return {part: thread for thread in threads.values() for part in thread.parts}


def under_same_subject(
    threads: Iterable[Thread], views: Mapping[Account, View], start: int
) -> dict[Thread, set[AccountThread]]:
    """Return, for each thread, the others that have had mail under its subject since `start`."""
    whole = {part: thread for thread in threads for part in thread.parts}
    by_topic = defaultdict(list)
    for account, numbers in by_account(whole).items():
        for number, topic in thread_members.topics_of(views[account], numbers):
            by_topic[topic].append(whole[account, number])
    found = defaultdict(set)
    for account, view in views.items() if by_topic else ():
        for number, topic in thread_members.on_topics(view, by_topic, start):
            for thread in by_topic[topic]:
                if (account, number) not in thread.parts:
                    found[thread].add((account, number))
    return found


def added_since(mark: Mark, members: Iterable[Member]) -> list[Member]:
    """Return those of a thread's messages that it lacked when it was marked."""
    held = defaultdict(list)
    for mail in mark.contents.mail:
        held[mail.fingerprint].append(mail)
    return [m for m in members if not any(_is_same(m, each) for each in held[m.fingerprint])]


def by_account(parts: Iterable[AccountThread]) -> dict[Account, list[int]]:
    threads = defaultdict(list)
    for account, thread in parts:
        threads[account].append(thread)
    return threads


def _is_same(member: Member, mail: MarkedMail) -> bool:
    """Compare two with one fingerprint, which proves little without a Message-ID."""
    return bool(member.message_id) or member.number == mail.number or member.digest == mail.digest
