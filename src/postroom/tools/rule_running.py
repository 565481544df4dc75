"""Running rules on existing mail, as one plan of our own."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from postroom.app.account import Account
from postroom.app.comparisons import compared
from postroom.app.rule_lists import RuleList, Sight
from postroom.catalog.selection import Selection
from postroom.catalog.view import Summary
from postroom.changes import policy
from postroom.changes.destinations import Destinations
from postroom.changes.planning import Planner, Request, Subject
from postroom.changes.plans import Plan
from postroom.changes.report import Failure, Report
from postroom.model.errors import (
    Ambiguous,
    InvalidArgument,
    NotFound,
    PermissionDenied,
    Stale,
    Unsupported,
    describe,
)
from postroom.model.mailbox import Flag, Role
from postroom.model.query import And, In
from postroom.model.rules import Rule, Target
from postroom.model.writing import Marks
from postroom.rules.running import Outcome, outcomes
from postroom.tools.applying import Changing, raise_if_fruitless, show_report
from postroom.tools.declaration import Call, Json
from postroom.tools.results import clipped, within_budget
from postroom.tools.rule_policy import check_actions
from postroom.tools.rule_views import chosen_list, index_of
from postroom.tools.survey import Survey

_LIST_BUDGET = 12_000


class _Entrant(NamedTuple):
    name: str
    rule: Rule
    why_skipped: str


def run_rules(
    call: Call, account_name: str | None, name: str | None, folder: str | None, dry_run: bool
) -> Json:
    within, changing, sight = (
        chosen_list(call, account_name, name),
        Changing(call),
        Sight(call.room),
    )
    account = within.account
    if refusal := policy.why_not_writable(account):
        raise refusal
    if refusal_text := account.refusal_of("update_mail"):
        raise PermissionDenied(refusal_text)
    rules = within.rules
    usual = [index for index, rule in enumerate(rules) if rule.enabled and rule.is_manual]
    entrants = [
        _Entrant(
            clipped(sight.name_of(rules[index], index + 1), 200),
            rules[index],
            _why_skipped(changing, sight, within, rules[index]),
        )
        for index in ([index_of(sight, rules, name)] if name else usual)
    ]
    source = Destinations(changing.mailboxes).named(
        account.source.key, folder or Role.INBOX, may_create=False
    )
    since, survey = changing.since(), Survey(call, account.name)
    hits, messages = _match(survey, account, source.name, [each.rule for each in entrants])
    # A skipped rule does nothing, but still keeps its mail from the rules below it.
    decided, counts = outcomes(
        [(e.rule, not e.why_skipped, h) for e, h in zip(entrants, hits, strict=True)]
    )
    planner, report = Planner(changing.mailboxes, since), Report("")
    for seq, outcome in decided.items():
        subject = Subject(account.source.key, messages[seq])
        try:
            for request in _requests(outcome, subject, source.name):
                planner.update(subject, request)
        except (Ambiguous, InvalidArgument, NotFound, Unsupported) as error:
            report.failed[subject.message.id] = Failure(error.code, error)
    what = f"rule {entrants[0].name}" if name else "all rules"
    plan = Plan(call.tool, f"run {what} on {source.name}", planner.steps())
    if dry_run:
        changing.check(plan)
    elif plan.steps:
        failed, (_, report) = report.failed, changing.apply(plan)
        report.failed = failed | report.failed
        raise_if_fruitless(report)
    report.gaps += survey.gaps
    matched = [{"name": e.name, "total": n} for e, n in zip(entrants, counts, strict=True) if n]
    skipped = [{"name": e.name, "reason": e.why_skipped} for e in entrants if e.why_skipped]
    return show_report(report, "repeat the call") | {
        "total": len(decided),
        "matched": within_budget(matched, _LIST_BUDGET),
        "skipped": within_budget(skipped, _LIST_BUDGET),
    }


def _why_skipped(changing: Changing, sight: Sight, within: RuleList, rule: Rule) -> str:
    if sight.hides_rule(rule):
        return "it is hidden"
    if rule.actions.sends:
        return "it forwards mail" if rule.actions.forward_to else "it replies"
    if rule.condition is None:
        return rule.problem
    if rule.actions.other or rule.is_opaque:
        return f"postroom cannot do “{next(iter(rule.actions.other), 'two moves')[:100]}”"
    try:
        check_actions(changing.mailboxes, within, rule)
    except (Ambiguous, NotFound, PermissionDenied, Unsupported) as error:
        return describe(error)
    return ""


def _match(
    survey: Survey, account: Account, folder: str, rules: Sequence[Rule]
) -> tuple[list[list[int]], Mapping[int, Summary]]:
    """For each rule, the folder's messages that meet its condition."""
    with account.view() as view:
        stored = view.scope.stored.get(folder)
        if stored is None:
            raise Stale(f"{folder} is not synced yet.", hint="Call sync_mail.")
        conditions = [rule.condition for rule in rules if rule.condition is not None]
        queries, gaps = compared(account, view, [And((In(folder), each)) for each in conditions])
        inside = set(view.in_folder(stored.id))  # `in:` takes the Trash with its subfolders
        found = iter(view.newest(Selection(query, view.scope)) for query in queries)
        hits = [
            [] if rule.condition is None else [seq for seq in next(found) if seq in inside]
            for rule in rules
        ]
        survey.note_missing_mail(account, view, {stored.id})
        survey.note(account, gaps)
        return hits, view.summaries(sorted({seq for each in hits for seq in each}))


def _requests(outcome: Outcome, subject: Subject, folder: str) -> list[Request]:
    def filing(target: Target, copies: bool) -> Request:
        elsewhere = target.account if target.account != subject.account else None
        return Request(Marks(), Marks(), target.folder, copies, folder, elsewhere)

    flags = Flag.SEEN * (outcome.read is True) | Flag.FLAGGED * outcome.flagged
    marking = Request(
        Marks(flags, frozenset(outcome.tags)), Marks(Flag.SEEN * (outcome.read is False))
    )
    moving = [filing(outcome.move_to, False)] if outcome.move_to else []
    return [marking, *(filing(target, True) for target in outcome.copy_to), *moving]
