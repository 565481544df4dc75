"""The tool that lists accounts and folders."""

from typing import Annotated

from postroom.features.accounts.listing import AccountsResult, describe_accounts
from postroom.features.call import Call
from postroom.tools.arguments import InManual
from postroom.tools.declaration import Effect, tool


@tool(Effect.READ, fixed_schema=True, needs_mail=False, rare_arguments=("offset",))
def list_accounts(
    call: Call,
    account: str | None = None,
    check: Annotated[bool, InManual("Connect, for details.")] = False,
    offset: int = 0,
) -> AccountsResult:
    """Accounts, abilities, folders and counts.

    An item has `name`, `kind`, `email`, `identities`, `aliases`, `can` and `folders` (`name`,
    `role`, `total`, `unread`, and `problem` if it cannot be synced). An account that cannot be
    opened or reached has `problem` or `error`. `check` adds an IMAP server's capabilities,
    quota, namespaces and ID, and marks the folders that are `unsubscribed`. An account whose
    folders were cut has `next_offset`: pass it as `offset`, with that `account`.

    `can` holds those of `read`, `flag`, `move`, `delete`, `purge` and `send` that the account
    allows, and `send` is `review` or `direct`.
    Where it cannot be changed, `read_only` says why. `saved_searches` lists `name` and `query`;
    `calendars` and `address_books` list `name`, `kind` and `read_only`.
    """
    return describe_accounts(call, account, offset, check=check)
