"""The tools for rules. They load their feature when called, so that listing them is quick."""

from typing import TYPE_CHECKING, Annotated, Literal

from postroom.features.call import Call
from postroom.model.errors import InvalidArgument
from postroom.model.stores import StoreKind
from postroom.tools.arguments import Between, InManual
from postroom.tools.declaration import Effect, tool

if TYPE_CHECKING:
    from postroom.features.rules.changes import RuleResult
    from postroom.features.rules.lists import RuleListing
    from postroom.features.rules.runs import RunResult

Action = Literal["create", "update", "enable", "disable", "delete", "reorder", "run", "away"]

_WRITING = (
    *("query", "move_to", "copy_to", "to_account", "read", "flagged", "add_tags"),
    *("forward_to", "stop", "enabled", "position", "dry_run"),
)
_TAKES: dict[Action, tuple[str, ...]] = {
    "create": _WRITING,
    "update": (*_WRITING, "new_name", "clear"),
    "enable": ("enabled",),
    "disable": (),
    "delete": (),
    "reorder": ("position",),
    "run": ("folder", "dry_run"),
    "away": ("reply_text", "reply_subject", "away_from", "away_until", "query", "dry_run"),
}


@tool(Effect.READ, stores=StoreKind.RULES, rare_arguments=("offset",))
def list_rules(call: Call, account: str | None = None, offset: int = 0) -> "RuleListing":
    """Rules (filters) for new mail, in order.

    An item has `name`, `position`, `disabled` if it is, and its actions under the names that
    manage_rule takes. Its condition is `query`, or `condition`, in the store's own words, where no
    query says exactly the same. `problem` tells why postroom cannot run it. `other_actions` are
    kept but never run by postroom. `runs_on` shows when it runs, unless that is on new mail and
    manual runs. Of a rule that files into a hidden folder, only `hidden` is told. An
    out-of-office reply has its text and dates. If the list is cut, `incomplete` gives the `offset`
    that continues it.
    """
    from postroom.features.rules.lists import show_rules

    return show_rules(call, account, offset)


@tool(Effect.CHANGE, stores=StoreKind.RULES, rare_arguments=("enabled",))
def manage_rule(
    call: Call,
    action: Action,
    name: Annotated[str | None, InManual("Or #position. Omit to run all.")] = None,
    query: Annotated[str | None, "As in search_mail; * is all mail."] = None,
    move_to: str | None = None,
    copy_to: list[str] | None = None,
    to_account: str | None = None,
    read: bool | None = None,
    flagged: bool | None = None,
    add_tags: list[str] | None = None,
    forward_to: list[str] | None = None,
    stop: Annotated[bool | None, InManual("Skip later rules.")] = None,
    clear: Annotated[list[str] | None, InManual("Actions, like move_to.")] = None,
    new_name: str | None = None,
    enabled: bool | None = None,
    position: Annotated[int | None, Between(1), InManual("1 runs first.")] = None,
    folder: Annotated[str | None, InManual("For run; else the Inbox.")] = None,
    reply_text: str | None = None,
    reply_subject: str | None = None,
    away_from: str | None = None,
    away_until: Annotated[str | None, "The last day, or a time."] = None,
    dry_run: bool = False,
    account: str | None = None,
) -> "RuleResult | RunResult":
    """Change a rule for new mail, run rules on old, or set out-of-office.

    create and update give `operation`, the rule's name as `id`, its condition as stored, and as
    `matches` the mail outside Sent, Drafts, Trash and Junk that it would have matched. update
    keeps whatever it is not given. A new rule goes last. `dry_run` gives the same preview, also of
    a run, and changes nothing.

    In Thunderbird and Sieve, an address matches whole, and other text matches anywhere, even
    inside a word. Each word needs a field, such as `subject:`. A term that the store cannot
    express is refused by name. Thunderbird takes terms that must all hold, or of which any may,
    but no mixture. Its `has:attachment` sees only a mail's type, as `caveat` explains. Other
    accounts have postroom's own rules, which take a query as search_mail means it, run on new
    Inbox mail when postroom syncs, and cannot forward. No rule takes `uid:`, `gmraw:` or a date
    of arrival.

    A change that lets a rule forward or otherwise send more mail needs `allow_forwarding_rules` and
    waits for the owner's review; the result then has `status`.

    away sets an out-of-office reply in the account's Sieve script, as the rule "Out of office".
    It needs no opt-in, and always waits for the owner's review. The dates are ISO days or times;
    without them it starts at once and has no end. The server answers each sender once a week, and
    never lists or mail marked as spam; query narrows that further. Calling it again keeps what
    is not given, and delete or undo ends it. Without Sieve, the error says where the provider has
    this setting.

    run gives the results of update_mail, `matched` for each rule, and `skipped` for rules that
    forward, reply, file into a hidden folder or cannot be evaluated.
    """
    from postroom.features.rules.away import AwayRequest, set_away
    from postroom.features.rules.changes import RuleRequest, edit_rule
    from postroom.features.rules.runs import run_rules

    request = RuleRequest(
        query=query,
        move_to=move_to,
        copy_to=copy_to,
        to_account=to_account,
        read=read,
        flagged=flagged,
        add_tags=add_tags,
        forward_to=forward_to,
        stop=stop,
        clear=clear,
        new_name=new_name,
        enabled=enabled,
        position=position,
        folder=folder,
        dry_run=dry_run or None,
    )
    away = AwayRequest(name, query, reply_text, reply_subject, away_from, away_until)
    given = {*request.given, *(key for key, value in away._asdict().items() if value is not None)}
    if unfit := sorted(given - {"name", *_TAKES[action]}):
        raise InvalidArgument(
            f"{action} takes no {unfit[0]}.",
            hint=f"It takes: {', '.join(('name', 'account', *_TAKES[action]))}.",
        )
    if action == "run":
        return run_rules(call, account, name, folder, dry_run)
    if action == "away":
        return set_away(call, account, away, dry_run)
    if name is None:
        raise InvalidArgument(f"{action} needs name.")
    return edit_rule(call, account, action, name, request)
