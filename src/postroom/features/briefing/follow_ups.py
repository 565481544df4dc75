"""What marks do to a briefing: which threads they set aside, and which they bring back.

Nothing runs when a mark's time comes. Each briefing compares the marks with the clock and the mail.
"""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from postroom.app.account import Account
from postroom.catalog import thread_members
from postroom.catalog.links import link_key
from postroom.catalog.view import View
from postroom.features.briefing.conversations import DAY, Conversation, Mail, conversations
from postroom.features.briefing.evidence import Evidence
from postroom.features.briefing.turns import OpenTurns, Turn, open_turns
from postroom.features.follow_ups.threads import (
    LATE_SECONDS,
    Thread,
    added_since,
    by_account,
    find_threads,
    marks_on,
    under_same_subject,
)
from postroom.features.read_session import ReadSession
from postroom.features.results import local_day
from postroom.model.errors import StorageError
from postroom.model.folders import Flag, Role
from postroom.model.ids import parse_id
from postroom.model.message import Address
from postroom.state import follow_ups
from postroom.state.follow_ups import Action, Mark, Waking

# For so long after it woke, a thread counts as recent whatever its mail's dates are.
_AWAKE_SECONDS = 14 * DAY
_MOST_OF_A_THREAD = 2000
_WOKEN, _BACK = "woken by new mail", "back from snooze"


class Pending(NamedTuple):
    """A snooze or a reminder whose time has not come."""

    until: int
    make_turn: Callable[[], Turn]  # it reads mail, and most briefings only count these

    @property
    def turn(self) -> Turn:
        return self.make_turn()


class _Marked(NamedTuple):
    thread: Thread
    mark: Mark
    conversation: Conversation  # what came after the mark is last, whatever its date
    added: list[Mail]


class FollowUps:
    """The marks at one moment. It lists mail of the accounts of `asked`."""

    def __init__(
        self, asked: ReadSession, evidence: Evidence, now: int, in_outbox: Collection[str] = ()
    ) -> None:
        self._evidence, self._now, self._in_outbox = evidence, now, in_outbox
        self._is_whole = len(asked.accounts) == len(evidence.session.accounts)
        self._wakings: dict[int, Waking] = {}
        self._back: set[Thread] = set()
        self._returned: list[tuple[tuple[bool, bool, int, str], OpenTurns]] = []
        self._news: list[tuple[int, Turn]] = []
        self.snoozed: list[Pending] = []
        self.reminders: list[Pending] = []
        with evidence.session.views() as views:
            marks = marks_on(asked.room.state, views)
            self._mark_by_id = {mail.number: mark for mark in marks for mail in mark.contents.mail}
            self._threads = find_threads(marks, views)
            marked = self._worth_reading(asked, views)
            self._outside = self._mail_outside(asked, views, marked)
        self._aside = {thread for thread in self._threads.values() if _sets_aside(thread.mark)}
        with evidence.judging(each.conversation for each in marked):
            for each in marked:
                self._examine(each)
        self._returned.sort(key=lambda each: each[0])
        for pending in (self.snoozed, self.reminders):
            pending.sort(key=lambda each: each.until)

    def is_set_aside(self, mail: Mail) -> bool:
        """Whether its thread is done or snoozed."""
        if thread := self._thread_of(mail):
            return thread in self._aside
        # A sync may have taken it out of the catalog since it was judged, as when it is moved.
        return _sets_aside(self._mark_by_id.get(mail.envelope.number))

    def is_back(self, mail: Mail) -> bool:
        """Whether its thread is among those that `applied` or `news` brings back."""
        return self._thread_of(mail) in self._back

    def covers(self, mail: Mail) -> bool:
        """Whether a mark, and not the mail's date or words, decides where its thread is listed."""
        return self.is_set_aside(mail) or self.is_back(mail)

    def set_aside_among(self, ids: Collection[str]) -> set[str]:
        """Return those of these messages that were in a thread when it was set aside."""
        marks = (thread.mark for thread in self._aside if ids and thread.mark)
        numbers = {mail.number for mark in marks for mail in mark.contents.mail}
        return {each for each in ids if parse_id(each) in numbers}

    def applied(self, turns: OpenTurns) -> OpenTurns:
        """Return the turns without the threads set aside, and with those that are back first."""
        return OpenTurns._make(
            [turn for _, back in self._returned for turn in back[place]]
            + [turn for turn in judged if not self.covers(turn.mail)]
            for place, judged in enumerate(turns)
        )

    def news(self, since: int) -> list[Turn]:
        """Return the threads with nothing open that have woken, or had mail, since then."""
        news = [turn for moment, turn in self._news if moment >= since]
        return sorted(news, key=lambda turn: (turn.why != _WOKEN, -turn.mail.date))

    def save(self) -> None:
        """Store which marks have ended, since the mail that ended them may be deleted later."""
        if self._wakings and not self._evidence.reader.lacks_headers:
            with (
                contextlib.suppress(StorageError),
                self._evidence.session.room.state.writing() as db,
            ):
                follow_ups.set_wakings(db, self._wakings)

    def _thread_of(self, mail: Mail) -> Thread | None:
        return self._threads.get((mail.account, mail.envelope.thread))

    def _worth_reading(self, asked: ReadSession, views: Mapping[Account, View]) -> list[_Marked]:
        """Load the marked threads, but for those that are done and unchanged, or long awake."""
        marks = {
            thread: mark
            for thread in self._threads.values()
            if (mark := thread.mark) and mark.action != Action.UNMARK
            if not mark.waking or mark.waking.time > self._now - _AWAKE_SECONDS
        }
        members = defaultdict(list)
        for account, numbers in by_account(p for each in marks for p in each.parts).items():
            for member in thread_members.in_threads(views[account], numbers):
                members[self._threads[account, member.thread]].append(member)
        added = {
            thread: {each.number for each in added_since(mark, members[thread])}
            for thread, mark in marks.items()
        }
        parts = [p for t, mark in marks.items() if added[t] or mark.until for p in t.parts]
        if not parts:
            return []
        owner, mails = self._evidence.owner, defaultdict(list)
        for each in conversations(asked, views, owner, None, self._now, parts, _MOST_OF_A_THREAD):
            for mail in each:
                mails[self._thread_of(mail)].append(mail)
        return [
            _in_order(thread, mark, mails[thread], added[thread])
            for thread, mark in marks.items()
            if thread in mails
        ]

    def _mail_outside(
        self, asked: ReadSession, views: Mapping[Account, View], marked: Sequence[_Marked]
    ) -> dict[Thread, list[Mail]]:
        """Load the other threads that are under the subject of one with a reminder."""
        times = {t: m.time for t, m, *_ in marked if m.action == Action.REMIND and not m.waking}
        others = under_same_subject(times, views, min(times.values(), default=0) - LATE_SECONDS)
        if not others:
            return {}
        parts, mails = set().union(*others.values()), defaultdict(list)
        for each in conversations(asked, views, self._evidence.owner, None, self._now, parts):
            for mail in each:
                mails[mail.account, mail.envelope.thread].append(mail)
        return {thread: [m for part in own for m in mails[part]] for thread, own in others.items()}

    def _examine(self, marked: _Marked) -> None:
        thread, mark, conversation, added = marked
        answers = [mail for mail in added if self._is_answer(mail)]
        is_due = mark.until is not None and mark.until <= self._now
        is_over = mark.waking or (is_due and mark.action == Action.SNOOZE)
        if is_over or answers or self._is_answered_outside(marked):
            self._aside.discard(thread)
            self._wake(marked, answers)
        elif mark.until and (kept := [mail for mail in conversation if mail.is_kept]):
            if is_due:
                self._remind(marked, kept)
            else:
                pending = self.snoozed if mark.action == Action.SNOOZE else self.reminders
                pending.append(Pending(mark.until, partial(self._last_turn, kept)))

    def _is_answered_outside(self, marked: _Marked) -> bool:
        """Whether somebody who was written to has since sent a new mail under the same subject."""
        evidence, mark = self._evidence, marked.mark

        def is_new(mail: Mail) -> bool:
            if not (message_id := mail.envelope.message_id):
                return mail.date >= mark.time
            is_recent = mail.date >= mark.time - LATE_SECONDS
            return is_recent and link_key(message_id) not in mark.contents.links

        return any(
            evidence.gist(mail)["topic"] == evidence.gist(own)["topic"] != ""
            and not evidence.references(mail)
            and self._is_answer(mail)
            for mail in filter(is_new, self._outside.get(marked.thread, ()))
            for own in marked.conversation
            if own.is_own and mail.sender in own.recipients and own.date <= mail.date
        )

    def _is_answer(self, mail: Mail) -> bool:
        """Mail in Junk is none: the owner would lose the reminder and never see why."""
        if mail.is_own or not self._evidence.is_from_person(mail):
            return False
        summary = None if mail.is_kept else self._evidence.summary(mail)
        return not summary or any(p.folder.folder.role != Role.JUNK for p in summary.placements)

    def _last_word(self, mails: Sequence[Mail]) -> Mail:
        """Return the last mail that somebody wrote, or else the last of any kind."""
        is_from_person = self._evidence.is_from_person
        return next((m for m in reversed(mails) if not m.is_draft and is_from_person(m)), mails[-1])

    def _last_turn(self, mails: Sequence[Mail]) -> Turn:
        return self._turn(self._last_word(mails))

    def _remind(self, marked: _Marked, kept: Sequence[Mail]) -> None:
        turns = open_turns([marked.conversation], self._evidence, self._in_outbox)
        if not (turns.needs_reply or turns.waiting_on):
            turn = self._last_turn([m for m in kept if m.is_own and not m.is_draft] or kept)
            (turns.waiting_on if turn.mail.is_own else turns.needs_reply).append(turn)
        self._bring_back(marked, turns, f"reminder: no answer by {local_day(marked.mark.until)}")

    def _wake(self, marked: _Marked, answers: Sequence[Mail]) -> None:
        _, mark, conversation, added = marked
        in_inbox = any(mail.in_inbox for mail in conversation)
        waking = mark.waking or Waking(self._now, in_inbox)
        kept = [mail for mail in conversation if mail.is_kept]
        if not mark.waking and (kept or self._is_whole):
            self._wakings[mark.serial] = waking
        is_snooze = mark.action == Action.SNOOZE
        if not kept or not (is_snooze or answers):
            return
        if mark.action == Action.REMIND and all(mail.date >= mark.time for mail in answers):
            return  # nothing was hidden, and the answers are listed by their dates
        last = self._last_word(kept)
        has_replied = last.is_own and last in added
        if has_replied and (answers or last.date >= (mark.until or 0)):
            return
        if waking.in_inbox and not in_inbox:
            return  # archived since
        for mail in conversation if is_snooze else ():
            mail.in_inbox |= not mail.is_own  # people archive what they snooze
        turns = open_turns([conversation], self._evidence, self._in_outbox)
        why = _WOKEN if answers else _BACK
        is_untouched = not (answers or has_replied or last.has(Flag.ANSWERED))
        if not any(turns) and is_untouched and self._evidence.is_from_person(last):
            (turns.waiting_on if last.is_own else turns.needs_reply).append(self._turn(last))
        if not any(turns):
            self._news.append((max(waking.time, last.date), self._turn(last)._replace(why=why)))
        self._bring_back(marked, turns, why)

    def _bring_back(self, marked: _Marked, turns: OpenTurns, why: str) -> None:
        """Reminders go first, then what mail has woken, and of each kind the latest to return."""
        self._back.add(marked.thread)
        moment = marked.conversation[-1].date if why == _WOKEN else marked.mark.until or 0
        told = OpenTurns._make(
            [turn._replace(why=", ".join(filter(None, (why, turn.why)))) for turn in each]
            for each in turns
        )
        due = min((turn.due for each in turns for turn in each if turn.due), default="9999")
        self._returned.append(((why == _BACK, why == _WOKEN, -moment, due), told))

    def _turn(self, mail: Mail) -> Turn:
        if not mail.is_own:
            return Turn(mail, 0, "")
        people = self._evidence.people_written_to(mail) or [Address("", mail.recipients[0])]
        return Turn(mail, 0, "", people[0])


def _sets_aside(mark: Mark | None) -> bool:
    return mark is not None and mark.action in (Action.DONE, Action.SNOOZE) and not mark.waking


def _in_order(thread: Thread, mark: Mark, mails: list[Mail], added: Collection[int]) -> _Marked:
    """`added` has the ids that the mark lacks. Earlier mail that the thread named is not new."""
    named = set(mark.contents.links)

    def is_new(mail: Mail) -> bool:
        message_id = mail.envelope.message_id
        is_history = message_id and mail.date <= mark.time and link_key(message_id) in named
        return not is_history and all(m.envelope.number in added for m in (mail, *mail.elsewhere))

    new = {mail for mail in mails if is_new(mail)}
    ordered = sorted(mails, key=lambda mail: (mail in new, mail.date, mail.is_own))
    return _Marked(thread, mark, ordered, [mail for mail in ordered if mail in new])
