"""list_accounts."""

from typing import Annotated

from postroom.app.account import Account
from postroom.catalog.counts import folder_sizes
from postroom.catalog.view import View
from postroom.model.errors import PostroomError, as_postroom_error
from postroom.model.mailbox import Role
from postroom.sync.coverage import account_problem
from postroom.tools.declaration import Call, Effect, Json, tool
from postroom.tools.results import BUDGET, clipped, error_result, size_of, within_budget
from postroom.tools.survey import Survey

_ROLE_ORDER = {role: place for place, role in enumerate(Role)}


@tool(Effect.READ)
def list_accounts(
    call: Call,
    account: str | None = None,
    check: Annotated[bool, "Connect, and add what the server reports."] = False,
    offset: Annotated[int, "next_offset of a cut folder list."] = 0,
) -> Json:
    """List the accounts, what each can do, and their folders with counts.

    An item has `name`, `kind`, `email`, `identities`, `aliases`, `can` and `folders` (`name`,
    `role`, `total`, `unread`, and `problem` if it cannot be synced). An account that cannot be
    opened or reached has `problem` or `error`. `check` adds an IMAP server's capabilities,
    quota, namespaces and ID.
    """
    room = call.room
    failed = [
        {"name": name, "problem": clipped(cause, 500)}
        for name, cause in room.failures.items()
        if not account or account.casefold() == name.casefold()
    ]
    if not room.accounts or (account and failed):
        advice = f"No account is open. The owner can set one up in {room.places.config_file}."
        return {"total": len(failed), "items": failed, "incomplete": advice}
    survey = Survey(call, account)
    with survey.views() as views:
        items = {each: _show(each, view) for each, view in views.items()}
        for each, view in views.items():
            survey.note_missing_mail(each, view)
    for each, item in items.items() if check else ():
        item.update(_check(each))
    budget = BUDGET - size_of([failed, *(item | {"folders": ()} for item in items.values())])
    for done, item in enumerate(sorted(items.values(), key=lambda item: len(item["folders"]))):
        folders = item["folders"][offset:]
        item["folders"] = within_budget(folders, budget // (len(items) - done))
        budget -= size_of(item["folders"])
        if len(item["folders"]) < len(folders):
            item["next_offset"] = offset + len(item["folders"])
            survey.gaps.append("folders were cut: call again with account and offset=next_offset")
    listed = [*items.values(), *failed]
    return {"total": len(listed), "items": listed, "incomplete": survey.incomplete}


def _show(account: Account, view: View) -> Json:
    sizes = folder_sizes(view)
    folders = sorted(
        view.scope.stored.values(),
        key=lambda each: _ROLE_ORDER[each.folder.role] if each.folder.role else len(Role),
    )
    return {
        "name": account.name,
        "kind": account.source.kind,
        "email": account.email,
        "identities": account.addresses,
        "aliases": account.aliases,
        "can": ["read"],
        "problem": clipped(account_problem(view, account.scheduler.error), 500),
        "excluded_folders": account.settings.exclude_folders,
        "folders": [
            {
                "name": each.name,
                "role": each.folder.role,
                "total": sizes.get(each.id, (0, 0))[0],
                "unread": sizes.get(each.id, (0, 0))[1],
                "problem": clipped(each.progress.problem or each.progress.gap, 200),
            }
            for each in folders
        ],
    }


def _check(account: Account) -> Json:
    try:
        if account.source.server:
            return account.source.server.describe()
        account.source.reader.folders()
    except (PostroomError, OSError) as fault:
        return error_result(as_postroom_error(fault), "Check the account's settings.")
    return {}
