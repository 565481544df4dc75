"""Runs rules on existing mail: finds what each matches, and makes one plan of their actions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypedDict

from postroom.app.account import Account
from postroom.catalog import attachments, messages
from postroom.catalog.selection import Selection
from postroom.catalog.view import Summary, View
from postroom.changes import policy
from postroom.changes.mailboxes import Destinations
from postroom.changes.planner import ChangeRequest, ChangeTarget, Planner
from postroom.changes.plans import Plan, Report
from postroom.changes.skips import Failure, of_message
from postroom.changes.steps import Step
from postroom.features.call import Call
from postroom.features.organise.change_session import (
    ChangeResult,
    ChangeSession,
    raise_if_fruitless,
    review_notice,
    show_report,
    stage_if_needed,
)
from postroom.features.read_session import ReadSession
from postroom.features.results import clipped, within_budget
from postroom.features.rules.lists import RuleList, RuleVisibility, chosen_list, index_of
from postroom.features.rules.policy import check_actions
from postroom.features.search.saved import expanded, visible_searches
from postroom.features.search.search import compared, owner_addresses
from postroom.model.errors import (
    Ambiguous,
    ConfigError,
    InvalidArgument,
    LimitExceeded,
    NotFound,
    PermissionDenied,
    Stale,
    Unsupported,
    describe,
)
from postroom.model.folders import Flag, Role
from postroom.model.query import (
    Among,
    And,
    Compared,
    Field,
    In,
    InAccount,
    Is,
    Mark,
    Me,
    Not,
    Or,
    Query,
    Saved,
    Term,
    Text,
)
from postroom.model.rules import Rule, RuleDestination
from postroom.model.wording import counted_are
from postroom.model.writer import Marks
from postroom.query.punctuation import with_whole_numbers
from postroom.query.tree import (
    as_sent,
    asks_for_unsearched,
    file_terms,
    name_terms,
    relaxed,
    rewrite,
    terms,
)

_LIST_BUDGET = 12_000
_IN_THE_BODY = (
    *(Field.ANY, Field.BODY, Field.WROTE, Field.FILENAME, Field.TYPE),
    *(Mark.ATTACHMENT, Mark.INVITE, Mark.UNSEARCHED),
)
_LISTED = ("subject", "from", "to", "cc", "bcc")  # known even of mail with no offline copy
_REFUSALS = (Ambiguous, InvalidArgument, NotFound, Unsupported)


class MatchedRule(TypedDict):
    name: str
    total: int


class SkippedRule(TypedDict):
    name: str
    reason: str


class RunResult(ChangeResult, total=False):
    total: int
    matched: list[MatchedRule]
    skipped: list[SkippedRule]
    caveat: str


class RunnableRule(NamedTuple):
    name: str
    rule: Rule
    why_skipped: str


class RuleHits(NamedTuple):
    sure: Sequence[int] = ()
    unsure: Sequence[int] = ()  # it depends on their text, which is not here
    gaps: Sequence[str] = ()


@dataclass
class RuleOutcome:
    """What all the rules together do to one message."""

    move_to: RuleDestination | None = None
    copy_to: list[RuleDestination] = field(default_factory=list)
    read: bool | None = None
    flagged: bool = False
    tags: set[str] = field(default_factory=set)


def run_rules(
    call: Call, account_name: str | None, name: str | None, folder: str | None, dry_run: bool
) -> RunResult:
    rule_list, changes = chosen_list(call, account_name, name), ChangeSession(call)
    account = rule_list.account
    if refusal := policy.why_not_writable(account):
        raise refusal
    if refusal_text := account.refusal_of("update_mail"):
        raise PermissionDenied(refusal_text)
    rules = rule_list.rules
    usual = [index for index, rule in enumerate(rules) if rule.enabled and rule.is_manual]
    indexes = [index_of(RuleVisibility(call.room), rules, name)] if name else usual
    runnable = runnable_rules(changes, rule_list, indexes)
    source = Destinations(changes.mailboxes).named(
        account.source.key, folder or Role.INBOX, may_create=False
    )
    since, session = changes.since(), ReadSession(call, account.name)
    hits, messages = _match(session, account, source.name, [each.rule for each in runnable])
    # A skipped rule does nothing, but still keeps its mail from the rules below it.
    decided, counts = outcomes(
        [(e.rule, not e.why_skipped, h) for e, h in zip(runnable, hits, strict=True)]
    )
    report = Report("")
    steps = steps_for(changes, account, source.name, decided, messages, since, report)
    what = f"rule {runnable[0].name}" if name else "all rules"
    plan = Plan(call.tool, f"run {what} on {source.name}", steps)
    plan.skips = [of_message(account.source.key, *each) for each in report.failed.items()]
    if dry_run:
        changes.check(plan)
        report.notes += filter(None, [review_notice(changes, plan)])
    elif staged := stage_if_needed(changes, plan):
        return {**staged, **RunResult(total=len(decided))}
    elif plan.steps:
        failed, report = report.failed, changes.apply(plan)
        report.failed = failed | report.failed
        raise_if_fruitless(report)
    report.gaps += session.gaps
    matched: list[MatchedRule] = [
        {"name": e.name, "total": n} for e, n in zip(runnable, counts, strict=True) if n
    ]
    skipped: list[SkippedRule] = [
        {"name": e.name, "reason": e.why_skipped} for e in runnable if e.why_skipped
    ]
    return {
        **show_report(report, "repeat the call"),
        "total": len(decided),
        "matched": within_budget(matched, _LIST_BUDGET),
        "skipped": within_budget(skipped, _LIST_BUDGET),
        "caveat": next((e.rule.caveat for e in runnable if e.rule.caveat), ""),
    }


def _match(
    session: ReadSession, account: Account, folder: str, rules: Sequence[Rule]
) -> tuple[list[list[int]], Mapping[int, Summary]]:
    """Return each rule's hits in the folder, and the summaries of those messages."""
    with account.view() as view:
        stored = view.scope.stored.get(folder)
        if stored is None:
            raise Stale(f"{folder} is not synced yet.", hint="Call sync_mail.")
        inside = frozenset(view.in_folder(stored.id))  # `in:` takes the Trash with its subfolders
        found = find_hits(account, view, folder, rules, [inside] * len(rules))
        unsure = undecided([(r, h.sure, h.unsure) for r, h in zip(rules, found, strict=True)])
        hits = [[seq for seq in each.sure if seq not in unsure] for each in found]
        gaps = [gap for each in found[:1] for gap in each.gaps]
        if unsure:
            subject = counted_are(len(unsure), "message")
            gaps = [f"{subject} left out, whose text is not on this computer"]
        session.note_missing_mail(account, view, {stored.id})
        session.note(account, gaps)
        return hits, view.summaries(sorted({seq for each in hits for seq in each}))


def runnable_rules(
    changes: ChangeSession, rule_list: RuleList, indexes: Sequence[int]
) -> list[RunnableRule]:
    """Prepare the rules at these indexes, each with the reason why it is skipped, if it is."""
    visibility, runnable = RuleVisibility(changes.call.room), []
    for index in indexes:
        rule = rule_list.rules[index]
        if rule.is_search and rule.condition is not None:
            try:
                rule = rule._replace(
                    condition=_as_searched(changes.call, rule_list.account, rule.condition)
                )
            except (*_REFUSALS, ConfigError, LimitExceeded) as error:
                rule = rule._replace(condition=None, problem=describe(error))
        name = clipped(visibility.name_of(rule, index + 1), 200)
        runnable.append(
            RunnableRule(name, rule, _why_skipped(changes, visibility, rule_list, rule))
        )
    return runnable


def _as_searched(call: Call, account: Account, condition: Query) -> Query:
    """Write out `saved:`, `me` and `account:` in a condition. It raises as a search would."""
    room = call.room
    if any(isinstance(term, Saved) for term, _ in terms(condition)):
        condition = expanded(condition, visible_searches(room))

    def resolved(term: Term) -> Query:
        if isinstance(term, Me):
            return Or(
                tuple(Text(term.field, address, as_sent=True) for address in owner_addresses(room))
            )
        if isinstance(term, InAccount):
            return And() if room.account(term.name) is account else Or()
        return term

    if inside := [term for term, _ in terms(condition) if isinstance(term, Text) and term.suffix]:
        with account.view() as view:  # It may have come to be inside too many words.
            Selection(Or(tuple(inside)), view.scope)
    return with_whole_numbers(as_sent(rewrite(condition, resolved)))


def _why_skipped(
    changes: ChangeSession, visibility: RuleVisibility, rule_list: RuleList, rule: Rule
) -> str:
    if visibility.hides_rule(rule):
        return "it is hidden"
    if rule.actions.sends:
        return "it forwards mail" if rule.actions.forward_to else "it replies"
    if rule.condition is None:
        return rule.problem
    if rule.actions.other or rule.is_opaque:
        return f"postroom cannot do “{next(iter(rule.actions.other), 'two moves')[:100]}”"
    try:
        check_actions(changes.mailboxes, rule_list, rule)
    except (Ambiguous, NotFound, PermissionDenied, Unsupported) as error:
        return describe(error)
    return ""


def find_hits(
    account: Account,
    view: View,
    folder: str,
    rules: Sequence[Rule],
    among: Sequence[frozenset[int]],
) -> list[RuleHits]:
    """Find the messages in `folder` that each rule matches, out of its own set in `among`."""
    textless = frozenset(messages.textless(view.db))
    wanted = [
        And((In(folder), Among(seqs), Or() if rule.condition is None else rule.condition))
        for rule, seqs in zip(rules, among, strict=True)
    ]
    queries, gaps = compared(account, view, wanted)

    def found(*parts: Query) -> list[int]:
        return view.newest(Selection(And(parts), view.scope))

    def hits(query: Query, seqs: frozenset[int]) -> RuleHits:
        lacking = textless & seqs
        if account.catalog.with_attachments:
            if file_terms(query) or asks_for_unsearched(query):
                lacking |= seqs.intersection(attachments.unopened(view.db))
            elif name_terms(query):
                lacking |= seqs.intersection(attachments.unopened(view.db, containers_only=True))
        if not lacking:
            return RuleHits(found(query), (), gaps)
        sure = found(Among(lacking), _without_text(query, hopeful=False))
        maybe = found(Among(lacking), _without_text(query, hopeful=True))
        return RuleHits(found(Not(Among(lacking)), query) + sure, [*set(maybe) - set(sure)], gaps)

    def with_uncompared(known: RuleHits, query: Query) -> RuleHits:
        """Add the mail that lacks what a comparison needs, so that no later rule takes it."""
        lacking = {t for t, _ in terms(query) if isinstance(t, Compared) and t.part not in _LISTED}
        if not (gaps and lacking):
            return known
        widest = relaxed(query, lacking)
        (possible, refuted), _ = compared(account, view, [widest, And((widest, Not(query)))])
        unsure = {*known.unsure, *found(possible)} - {*known.sure, *found(refuted)}
        return known._replace(unsure=[*unsure])

    return [
        with_uncompared(hits(query, seqs), asked)
        for query, seqs, asked in zip(queries, among, wanted, strict=True)
    ]


def _without_text(query: Query, *, hopeful: bool) -> Query:
    """Reduce a query to headers: to what could match if `hopeful`, and else to what must."""
    match query:
        case And() | Or():
            return type(query)(tuple(_without_text(part, hopeful=hopeful) for part in query.terms))
        case Not():
            return Not(_without_text(query.term, hopeful=not hopeful))
        case Text(Field.ANY) if not hopeful:
            return query  # a word that is in the headers is there for sure
        case Text(where) | Is(where) if where in _IN_THE_BODY:
            return And() if hopeful else Or()
    return query


def outcomes(
    runnable: Sequence[tuple[Rule, bool, Iterable[int]]],
) -> tuple[dict[int, RuleOutcome], list[int]]:
    """Return what becomes of each message, and how many messages each rule acted on.

    It takes each rule with whether it acts and the messages that meet its condition.
    """
    decided: dict[int, RuleOutcome] = {}
    finished: set[int] = set()
    counts = []
    for rule, acts, hits in runnable:
        reached = [message for message in hits if message not in finished]
        counts.append(len(reached) * acts)
        actions = rule.actions
        for message in reached if acts else ():
            outcome = decided.setdefault(message, RuleOutcome())
            outcome.move_to = outcome.move_to or actions.move_to
            outcome.copy_to += [each for each in actions.copy_to if each not in outcome.copy_to]
            outcome.read = outcome.read if actions.read is None else actions.read
            outcome.flagged |= actions.flagged
            outcome.tags.update(actions.add_tags)
        if rule.is_final:
            finished.update(reached)
    return decided, counts


def undecided(runnable: Sequence[tuple[Rule, Iterable[int], Iterable[int]]]) -> set[int]:
    """Return the messages that reach a rule which cannot tell whether it matches them.

    It takes each rule with its sure and its unsure hits.
    """
    found: set[int] = set()
    finished: set[int] = set()
    for rule, hits, unsure in runnable:
        found.update(message for message in unsure if message not in finished)
        finished.update(hits if rule.is_final else ())
    return found


def steps_for(
    changes: ChangeSession,
    account: Account,
    folder: str,
    decided: Mapping[int, RuleOutcome],
    messages: Mapping[int, Summary],
    since: int,
    report: Report,
) -> list[Step]:
    """Plan the steps for these outcomes. Mail that cannot be planned for goes in `report`."""
    planner = Planner(changes.mailboxes, since)
    for seq, outcome in decided.items():
        target = ChangeTarget(account.source.key, messages[seq])
        try:
            for request in _requests(outcome, target, folder):
                planner.update(target, request)
        except _REFUSALS as error:
            report.failed[target.message.id] = Failure(error.code, error)
    return planner.steps()


def _requests(outcome: RuleOutcome, target: ChangeTarget, folder: str) -> list[ChangeRequest]:
    def filing(destination: RuleDestination, copies: bool) -> ChangeRequest:
        elsewhere = destination.account if destination.account != target.account else None
        return ChangeRequest(Marks(), Marks(), destination.folder, copies, folder, elsewhere)

    flags = Flag.SEEN * (outcome.read is True) | Flag.FLAGGED * outcome.flagged
    marking = ChangeRequest(
        Marks(flags, frozenset(outcome.tags)), Marks(Flag.SEEN * (outcome.read is False))
    )
    moving = [filing(outcome.move_to, False)] if outcome.move_to else []
    return [marking, *(filing(destination, True) for destination in outcome.copy_to), *moving]
