"""Each account's list of rules: reading it, finding a rule by name, and showing rules."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypedDict

from postroom.app.account import Account
from postroom.app.room import Postroom
from postroom.catalog.hidden_folders import redact
from postroom.catalog.selection import Selection
from postroom.catalog.view import View
from postroom.features.call import Call
from postroom.features.folder_visibility import FolderVisibility
from postroom.features.read_session import ReadSession
from postroom.features.results import UNTRUSTED, clipped, local_time, sentence, within_budget
from postroom.features.search.hits import SampledMessage, show_sampled
from postroom.features.search.search import Search, compared
from postroom.formats.rules.conditions import as_query
from postroom.formats.rules.dialects import OWN_RULES, SIEVE, RuleDialect, dialect_of
from postroom.model.errors import (
    Ambiguous,
    NotFound,
    PostroomError,
    Unsupported,
    describe,
    did_you_mean,
)
from postroom.model.folders import comparable, role_named
from postroom.model.query import And, In, Not, Or
from postroom.model.rules import Rule, RuleDestination
from postroom.model.stores import RecordListing, Store, StoreKind
from postroom.query.punctuation import with_whole_numbers
from postroom.query.tree import as_sent
from postroom.state.own_rules import progress_of
from postroom.system.threads import Job, in_parallel

_LONGEST_CONDITION = 8000
_MOST_LISTED = 20
_SAMPLE = 5
_RECEIVED = Not(Or((In("sent"), In("drafts"))))


class RuleList(NamedTuple):
    account: Account
    store: Store
    dialect: RuleDialect
    key: str  # of its record
    rules: list[Rule]


class RuleVisibility(FolderVisibility):
    """A rule is hidden if it files into a hidden folder."""

    def hides_rule(self, rule: Rule) -> bool:
        return any(map(self.hides, rule.actions.targets))

    def name_of(self, rule: Rule, position: int) -> str:
        """Return the rule's name, or its position if the name could reveal a hidden folder."""
        hidden = [target for target in rule.actions.targets if self.hides(target)]
        names = [level for target in hidden for level in target.folder.split("/")]
        for target in hidden:
            if account := self.accounts.get(target.account):
                names += [p for p in account.settings.hidden_folders if not role_named(p)]
        is_revealing = redact(rule.name, names) != rule.name
        is_elsewhere = any(target.account not in self.accounts for target in hidden)
        return f"#{position}" if is_revealing or is_elsewhere or not rule.name else rule.name


def rule_lists(
    room: Postroom,
    name: str | None,
    tool: str,
    *,
    only: str = "",
    give_up: Callable[[], bool] = lambda: False,
) -> tuple[list[RuleList], list[str]]:
    """Read the lists of one account or of all, with clauses on what could not be read.

    `only` limits them to stores of one format.
    """
    accounts = {account.source.key: account for account in room.chosen(name, tool)}
    stores, gaps = room.stores.of(StoreKind.RULES, tool)
    stores = [each for each in stores if each.account in accounts and only in ("", each.format)]
    remote = {each.key: each.reader for each in stores if each.format == SIEVE}
    # At once, so that silent servers cost one timeout in all.
    asked = in_parallel(lambda key: remote[key].listing(), remote, give_up)
    found = []
    for store in stores:
        account = accounts[store.account]
        if dialect := dialect_of(store):
            records, lacking = _listing(store, asked.get(store.key))
            gaps += [f"account {account.name}: {gap}" for gap in lacking]
            found += [
                RuleList(account, store, dialect, each.key, dialect.read(each.text))
                for each in records
            ]
    return found, gaps


def chosen_list(call: Call, account: str | None, name: str | None = None) -> RuleList:
    """Choose the list that has the named rule, else that of the one account with an address."""
    lists, gaps = rule_lists(call.room, account, call.tool)
    if not lists:
        raise Unsupported(sentence(gaps) or "That account has no rules that postroom can reach.")
    visibility = RuleVisibility(call.room)
    with_rule = [each for each in lists if name and _indexes_of(visibility, each.rules, name)]
    fitting = with_rule or [each for each in lists if each.account.email] or lists
    if len(fitting) > 1:
        if name and not with_rule:
            raise _no_such_rule(name, [n for each in lists for n in _names(visibility, each.rules)])
        names = ", ".join(each.account.name for each in fitting)
        raise Ambiguous("Several accounts fit.", hint=f"Set account to one of: {names}.")
    return fitting[0]


def index_of(visibility: RuleVisibility, rules: Sequence[Rule], name: str) -> int:
    """Find a rule by its name or by "#position". Raises: Ambiguous, NotFound."""
    indexes = _indexes_of(visibility, rules, name)
    if len(indexes) > 1:
        raise Ambiguous(
            f"{len(indexes)} rules are called {name[:100]!r}.",
            hint=f"Set name to one of: {', '.join(f'#{index + 1}' for index in indexes)}.",
        )
    if not indexes:
        raise _no_such_rule(name, _names(visibility, rules))
    return indexes[0]


def _listing(store: Store, asked: Job[RecordListing] | None) -> RecordListing:
    if asked and not asked.done():
        return RecordListing(
            [], ["its Sieve rules are missing, since a server did not answer in time"]
        )
    try:
        return asked.result() if asked else store.reader.listing()
    except (PostroomError, OSError) as fault:
        return RecordListing([], [describe(fault)])


def _indexes_of(visibility: RuleVisibility, rules: Sequence[Rule], name: str) -> list[int]:
    wanted = comparable(name.strip())
    if re.fullmatch("#[0-9]{1,6}", wanted) and 1 <= int(wanted[1:]) <= len(rules):
        return [int(wanted[1:]) - 1]
    names = enumerate(_names(visibility, rules))
    return [index for index, each in names if comparable(each.strip()) == wanted]


def _names(visibility: RuleVisibility, rules: Sequence[Rule]) -> list[str]:
    return [visibility.name_of(rule, position) for position, rule in enumerate(rules, 1)]


def _no_such_rule(name: str, names: Sequence[str]) -> NotFound:
    return NotFound(
        f"No rule is called {name[:100]!r}.{did_you_mean(name, names)}",
        hint="list_rules shows them.",
    )


class RuleCondition(TypedDict, total=False):
    query: str
    condition: str  # in the store's own words, where no query says exactly the same


class AutoReply(TypedDict, total=False):
    reply_subject: str
    reply_text: str
    away_from: str | None
    away_until: str | None


class RuleItem(RuleCondition, AutoReply, total=False):
    account: str | None
    name: str
    position: int
    hidden: bool
    disabled: bool
    move_to: str | None
    copy_to: list[str]
    read: bool | None
    unread: bool
    flagged: bool
    add_tags: list[str]
    forward_to: list[str]
    reply: bool
    stop: bool
    other_actions: list[str]
    runs_on: tuple[str, ...]
    problem: str


class RuleListing(TypedDict):
    total: int
    items: list[RuleItem]
    incomplete: str


class MatchedMail(TypedDict):
    total: int
    sample: list[SampledMessage]


class RulePreview(TypedDict, total=False):
    problem: str
    matches: MatchedMail
    notice: str | None
    incomplete: str


def show_rules(call: Call, account: str | None, offset: int) -> RuleListing:
    lists, gaps = rule_lists(call.room, account, call.tool, give_up=call.should_stop_waiting)
    visibility = RuleVisibility(call.room)
    gaps += [gap for each in lists for gap in _last_problems(call, each)]
    placed = [(each, index) for each in lists for index in range(len(each.rules))]
    items = within_budget(
        _show_rule(visibility, each, each.rules[index], index + 1)
        for each, index in placed[offset:]
    )
    if (end := offset + len(items)) < len(placed):
        rest = len(placed) - end
        more = "1 more rule follows" if rest == 1 else f"{rest} more rules follow"
        gaps.append(f"{more}: call again with offset={end}")
    return {"total": len(placed), "items": items, "incomplete": sentence(gaps)}


def _last_problems(call: Call, rule_list: RuleList) -> list[str]:
    """Return the problems of the last run, which nobody saw if it was in the background."""
    if rule_list.store.format != OWN_RULES or not rule_list.rules:
        return []
    with call.room.state.reading() as db:
        problems = progress_of(db, rule_list.store.account).problems
    with rule_list.account.view() as view:
        redacted = map(view.scope.redact, problems)
        return [f"account {rule_list.account.name}, at the last run: {each}" for each in redacted]


def _show_rule(
    visibility: RuleVisibility, rule_list: RuleList, rule: Rule, position: int
) -> RuleItem:
    shown: RuleItem = {
        "account": rule_list.account.name if len(visibility.accounts) > 1 else None,
        "name": clipped(visibility.name_of(rule, position), 300),
        "position": position,
    }
    if visibility.hides_rule(rule):
        return shown | {"hidden": True}

    def place(target: RuleDestination) -> str:
        elsewhere = target.account not in ("", rule_list.store.account)
        prefix = f"{visibility.accounts[target.account].name}:" if elsewhere else ""
        return clipped(prefix + target.folder, 300)

    actions = rule.actions
    return {
        **shown,
        "disabled": not rule.enabled,
        **show_condition(rule),
        "move_to": place(actions.move_to) if actions.move_to else None,
        "copy_to": _few([place(target) for target in actions.copy_to]),
        "read": actions.read,
        "unread": actions.read is False,
        "flagged": actions.flagged,
        "add_tags": _few(actions.add_tags),
        "forward_to": _few(actions.forward_to),
        "reply": actions.reply,
        **show_vacation(rule),
        "stop": actions.stop,
        "other_actions": _few(actions.other),
        "runs_on": rule.runs_on,
        "problem": rule.problem or rule.conflict,
    }


def show_vacation(rule: Rule, *, with_text: bool = True) -> AutoReply:
    if not (vacation := rule.vacation):
        return {}
    return {
        "reply_subject": clipped(vacation.subject, 300) if with_text else "",
        "reply_text": vacation.body[:_LONGEST_CONDITION] if with_text else "",
        "away_from": local_time(vacation.start),
        "away_until": local_time(vacation.end and vacation.end - 1),
    }


def _few(texts: Sequence[str]) -> list[str]:
    return [clipped(text, 300) for text in texts[:_MOST_LISTED]]


def show_condition(rule: Rule) -> RuleCondition:
    if rule.is_search:
        return {"query": clipped(rule.wording, _LONGEST_CONDITION)}
    query = None if rule.condition is None else rule.query or as_query(rule.condition)
    text = clipped(query or rule.wording, _LONGEST_CONDITION)
    return {"query": text} if query else {"condition": text}


def show_matches(call: Call, account: Account, rule: Rule) -> RulePreview:
    """Count and sample the received mail that a rule would have matched."""
    if rule.condition is None:
        return {"problem": rule.problem}
    if rule.is_search:
        search = Search(call, rule.wording, account.name, is_stored=True)
        search.query = And((search.query, _RECEIVED))
        with search.parts() as [part]:
            shown = _show_selected(part.view, part.selection)
        return shown | {"incomplete": search.session.incomplete}
    session = ReadSession(call, account.name)
    with account.view() as view:
        [query], gaps = compared(account, view, [And((_RECEIVED, rule.condition))])
        selection = Selection(with_whole_numbers(as_sent(query)), view.scope)
        shown = _show_selected(view, selection)
        session.note_missing_mail(account, view, selection.folders)
        session.note(account, gaps)
    return shown | {"incomplete": session.incomplete}


def _show_selected(view: View, selection: Selection) -> RulePreview:
    total, seqs = view.count(selection), view.newest(selection, _SAMPLE)
    messages = view.summaries(seqs)
    return {
        "matches": {"total": total, "sample": [show_sampled(messages[seq]) for seq in seqs]},
        "notice": UNTRUSTED if seqs else None,
    }
