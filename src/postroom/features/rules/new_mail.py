"""Runs postroom's own rules on new Inbox mail, once for each message. In doubt, mail is not new.

One transaction marks the mail as seen by the rules and stores the plan for it. After a kill, the
next process therefore continues that plan, and none decides again.
"""

import contextlib
import json
from collections.abc import Sequence
from typing import NamedTuple

from postroom.app.account import Account
from postroom.app.room import Postroom
from postroom.catalog.catalog import get_status
from postroom.catalog.folders import StoredFolder
from postroom.catalog.view import Arrival, View
from postroom.changes import caps, journal, plans
from postroom.changes.engine import locked
from postroom.changes.plans import Plan, Report
from postroom.changes.skips import of_message
from postroom.config.policy import section_of
from postroom.features.call import Call
from postroom.features.organise.change_session import ChangeSession, error_of
from postroom.features.results import clipped
from postroom.features.rules import runs
from postroom.features.rules.lists import RuleList, rule_lists
from postroom.formats.rules.dialects import OWN_RULES
from postroom.formats.rules.own import fingerprint
from postroom.model.errors import (
    NotFound,
    PermissionDenied,
    PostroomError,
    Stale,
    Unsupported,
    describe,
)
from postroom.model.folders import Role
from postroom.model.ids import format_id
from postroom.model.wording import counted, counted_are
from postroom.state import own_rules
from postroom.state.own_rules import RuleProgress
from postroom.sync import coverage
from postroom.sync.folder_sync import UNREADABLE
from postroom.system.database import Database

_TOOL = "manage_rule"
_DAY_SECONDS = 86_400
_PLAN_SECONDS = 30 * _DAY_SECONDS
_STARTING_SECONDS = 15.0
_MOST_NAMED = 5


class SortedMail(NamedTuple):
    reports: Sequence[Report] = ()
    problems: Sequence[str] = ()  # clauses


class _NewMail(NamedTuple):
    inbox: str
    mail: list[Arrival]  # oldest first
    ours: list[Arrival]  # that postroom itself put there
    last_arrival: int


def active_rules(room: Postroom, account: Account) -> RuleList | None:
    """Return the account's own rules, if one is enabled and they may run."""
    is_off = room.read_only or room.config_error or account.refusal_of(_TOOL)
    if is_off or not own_rules.stored_text(room.state, account.source.key):
        return None
    for each in rule_lists(room, account.name, _TOOL, only=OWN_RULES)[0]:
        if each.store.writer and any(rule.enabled for rule in each.rules):
            return each
    return None


def start_rules(call: Call, account: Account) -> str | None:
    """Sync after an edit, to learn which mail came before it. Return a note if that fails."""
    room, key = call.room, account.source.key

    def is_waiting() -> bool:
        with room.state.reading() as db:
            return own_rules.unstarted_since(db, key) is not None

    with contextlib.suppress(PostroomError, OSError):
        if is_waiting():
            account.catch_up(_STARTING_SECONDS)
            with _rules_lock(ChangeSession(call), key):
                _update_progress(room.state, account)
        if not is_waiting():
            return None
    return "It takes effect on mail that arrives after the next full sync of the account."


def sort_new_mail(call: Call, account: Account) -> SortedMail:
    """Run the rules on what has arrived. It never raises: failures are among the problems."""
    room, reports = call.room, list[Report]()
    changes = ChangeSession(Call(room, cancelled=call.cancelled, tool=_TOOL))
    try:
        if not active_rules(room, account):
            return SortedMail()
        if refusal := account.refusal_of("update_mail"):
            return SortedMail((), [f"its rules do not run, since {refusal.rstrip('.')}"])
        with (
            room.working(),
            _rules_lock(changes, account.source.key),
            journal.made_by(journal.RULES),
        ):
            problems = _Run(changes, account, reports).run()
    except (PostroomError, OSError) as fault:
        problems = [f"its rules could not run: {describe(fault)}"]
    return SortedMail([each for each in reports if each.changed or each.unknown], problems)


def _rules_lock(changes: ChangeSession, key: str) -> contextlib.AbstractContextManager[None]:
    return locked(changes.call.room.places.state_dir, [f"rules {key}"], changes.should_stop)


class _Run:
    def __init__(self, changes: ChangeSession, account: Account, reports: list[Report]) -> None:
        self._changes, self._account, self._reports = changes, account, reports
        self._state, self._key = changes.state, account.source.key
        self._problems: list[str] = []

    def run(self) -> list[str]:
        is_known = _update_progress(self._state, self._account)
        if self._finish_plan() and is_known:
            self._decide()
            self._finish_plan()
        # The last run may have been in the background, with nobody to tell.
        return self._problems or list(self._progress().problems)

    def _progress(self) -> RuleProgress:
        with self._state.reading() as db:
            return own_rules.progress_of(db, self._key)

    def _decide(self) -> None:
        progress = self._progress()
        rule_list = active_rules(self._changes.call.room, self._account)
        new = _find_new_mail(self._state, self._account, progress)
        is_idle = new.last_arrival == progress.arrival and not progress.waiting
        if rule_list is None or is_idle:
            return
        plan, waiting = self._plan(rule_list, new) if new.mail else (None, set())
        progress = progress._replace(
            arrival=new.last_arrival,
            waiting=tuple(each.arrival for each in new.mail if each.seq in waiting),
            problems=tuple(self._problems) if new.mail else progress.problems,
        )
        with self._state.writing() as db:
            if plan and plan.steps:
                plans.store(db, plan, _PLAN_SECONDS)
                progress = progress._replace(plan=plan.id)
            met = [each.number for each in new.mail + new.ours if each.seq not in waiting]
            own_rules.note_met(db, self._key, met)
            own_rules.save_progress(db, self._key, progress)

    def _plan(self, rule_list: RuleList, new: _NewMail) -> tuple[Plan, set[int]]:
        """Return the plan for the new mail, and the messages that must wait for a later run."""
        changes, account = self._changes, self._account
        with self._state.reading() as db:
            starts = own_rules.starts_of(db, self._key)
        indexes = [
            i for i, r in enumerate(rule_list.rules) if r.enabled and fingerprint(r) in starts
        ]
        runnable = runs.runnable_rules(changes, rule_list, indexes)
        since = changes.since()
        among = [_after(new.mail, starts[fingerprint(each.rule)]) for each in runnable]
        with account.view() as view:
            hits = runs.find_hits(account, view, new.inbox, [e.rule for e in runnable], among)
            messages = view.summaries([each.seq for each in new.mail])
        self._note_skipped(runnable)
        open_ended = runs.undecided(
            [(e.rule, h.sure, h.unsure) for e, h in zip(runnable, hits, strict=True)]
        )
        ranked = [(e.rule, not e.why_skipped, h.sure) for e, h in zip(runnable, hits, strict=True)]
        waiting = self._lacking_text(open_ended)
        decided = runs.outcomes(ranked)[0]
        due = [e.seq for e in new.mail if e.seq in decided and e.seq not in open_ended]
        taken = self._within_caps(due)
        waiting |= set(due) - taken
        counts = runs.outcomes([(rule, acts, taken.intersection(s)) for rule, acts, s in ranked])[1]
        names = ", ".join(e.name for e, count in zip(runnable, counts, strict=True) if count)
        report = Report("")
        chosen = {seq: decided[seq] for seq in due if seq in taken}
        steps = runs.steps_for(changes, account, new.inbox, chosen, messages, since, report)
        self._problems += _failures(report)
        left = [of_message(self._key, *each) for each in report.failed.items()]
        return Plan(_TOOL, clipped(f"rules on new mail: {names}", 200), steps, skips=left), waiting

    def _note_skipped(self, runnable: Sequence[runs.RunnableRule]) -> None:
        skipped = [each for each in runnable if each.why_skipped]
        self._problems += [
            f"rule {each.name!r} was skipped: {clipped(each.why_skipped, 300)}"
            for each in skipped[:_MOST_NAMED]
        ]
        if more := skipped[_MOST_NAMED:]:
            rules = "1 more rule was" if len(more) == 1 else f"{len(more)} more rules were"
            self._problems.append(f"{rules} skipped")

    def _lacking_text(self, seqs: set[int]) -> set[int]:
        """Note the messages whose text a rule lacks, and return those that may yet get it."""
        is_for_good = self._account.catalog.headers_only
        if seqs:
            subject = counted_are(len(seqs), "new message")
            what = 'left alone (cache = "headers")' if is_for_good else "waiting"
            self._problems.append(f"{subject} {what}, as a rule needs the text")
        return set() if is_for_good else set(seqs)

    def _within_caps(self, due: Sequence[int]) -> set[int]:
        settings = self._account.settings
        with self._state.reading() as db:
            left = caps.left_today(db, self._account)
        most, setting = min(
            (left, "max_changes_per_day"),
            (settings.max_changes_per_call, "max_changes_per_call"),
        )
        if len(due) > most:
            self._problems.append(
                f"the rules for {counted(len(due) - most, 'new message')} wait until a later sync,"
                f" because of {section_of(self._account.name)}.{setting}"
            )
        return set(due[:most])

    def _finish_plan(self) -> bool:
        """Apply the stored plan, if there is one. Return False if some of it remains."""
        progress, problems = self._progress(), []
        if not progress.plan:
            return True
        try:
            with self._state.reading() as db:
                plan = plans.load(db, progress.plan)
        except (NotFound, Stale):  # it came to its end, or was undone
            plan = None
        try:
            if plan:
                report = self._changes.apply(plan)
                self._reports.append(report)
                problems = _failures(report) + report.gaps
                if report.remaining or report.stopped_by:
                    cause = describe(report.stopped_by) if report.stopped_by else "time ran out"
                    self._problems += [*problems, f"its rules go on at the next sync: {cause}"]
                    return False
        except (NotFound, PermissionDenied, Unsupported) as refusal:
            problems = [f"a run of its rules was given up: {describe(refusal)}"]
        self._problems += problems
        with self._state.writing() as db:
            done = progress._replace(plan="", problems=tuple(self._problems))
            own_rules.save_progress(db, self._key, done)
        return True


def _after(mail: Sequence[Arrival], arrival: int) -> frozenset[int]:
    return frozenset(each.seq for each in mail if each.arrival > arrival)


def _failures(report: Report) -> list[str]:
    """Describe a run's failures. Mail that somebody moved in the meantime is not one."""
    failed = {name: each for name, each in report.failures.items() if each.error}
    return [
        f"its rules failed on {counted(len(failed), 'message')}, such as {name}: "
        + clipped(describe(error_of(name, failure)), 300)
        for name, failure in list(failed.items())[:1]
    ]


def _update_progress(state: Database, account: Account) -> bool:
    """Start the rules written before the last sync, and restart all if arrival numbers changed.

    Return False while the Inbox is not fully known. The caller holds the lock of the account's
    rules.
    """
    key, current_as_of = account.source.key, account.current_as_of
    catalog = account.catalog.ensure_token()
    with account.view() as view:
        inbox, first = _inbox(view), get_status(view.db, "first_sync_arrivals")
        homes = coverage.homes_of(view, {inbox.id}) if inbox else []
        if inbox is None or first is None or not all(map(_is_known, homes)):
            return False
        epochs = json.dumps([each.progress.checkpoint.epoch for each in homes])
        last = view.last_arrival()
        with state.reading() as db:
            old, unstarted = own_rules.progress_of(db, key), own_rules.unstarted_since(db, key)
        holds = (old.catalog, old.epochs) == (catalog, epochs) and old.arrival <= last
        if holds and (unstarted is None or unstarted > current_as_of):
            return True
        is_rebuilt = old.catalog != catalog and old.epochs == epochs
        mark = first if is_rebuilt else last
        there = [] if holds else view.arrivals_until(inbox.id, mark)
    with state.writing() as db:
        if not holds:
            own_rules.note_met(db, key, (each.number for each in there))
            own_rules.restart(db, key, mark)
            own_rules.save_progress(db, key, RuleProgress(catalog, epochs, mark, plan=old.plan))
        own_rules.start(db, key, last, current_as_of)
    return True


def _find_new_mail(state: Database, account: Account, progress: RuleProgress) -> _NewMail:
    with account.view() as view:
        inbox, last = _inbox(view), view.last_arrival()
        if inbox is None:
            return _NewMail("", [], [], progress.arrival)
        found = view.arrivals_since(inbox.id, progress.arrival)
        if progress.waiting:
            found = view.arrivals_among(inbox.id, progress.waiting) + found
    with state.reading() as db:
        met = own_rules.met_among(db, account.source.key, (each.number for each in found))
        found = [each for each in found if each.number not in met]
        placed = journal.placed_among(db, [format_id(e.number) for e in found]) if found else set()
    mail = [each for each in found if format_id(each.number) not in placed]
    return _NewMail(inbox.name, mail, [e for e in found if format_id(e.number) in placed], last)


def _inbox(view: View) -> StoredFolder | None:
    return next((f for f in view.scope.stored.values() if f.folder.role == Role.INBOX), None)


def _is_known(home: StoredFolder) -> bool:
    """Whether a folder is fully synced, apart from messages that can never be read."""
    problem = home.progress.problem
    return home.progress.pending == 0 and (not problem or UNREADABLE in problem)
