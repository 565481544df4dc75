"""The refresh token in a cache that another program wrote with Microsoft's MSAL."""

import json
from pathlib import Path
from typing import Any

from postroom.model.errors import AuthFailed

_MOST_BYTES = 16 * 2**20


def refresh_token_in(path: Path, client_id: str, user: str) -> str:
    """The file is only read. Raises AuthFailed."""
    try:
        with path.open("rb") as file:
            cache = json.loads(file.read(_MOST_BYTES))
    except OSError as fault:
        raise AuthFailed(f"The MSAL cache {path} cannot be read: {fault.strerror}.") from None
    except (ValueError, RecursionError):
        raise AuthFailed(f"The MSAL cache {path} is encrypted, or is not JSON.") from None
    accounts = _entries(cache, "Account")
    own = [each for each in accounts if _is_same(each.get("username"), user)]
    # A sign-in name need not be the mailbox's address. The server has the last word.
    if not own and len({str(each.get("home_account_id")) for each in accounts}) == 1:
        own = accounts
    homes = [each.get("home_account_id") for each in own]
    tokens = [
        each
        for each in _entries(cache, "RefreshToken")
        if each.get("home_account_id") in homes
        and _is_same(each.get("client_id"), client_id)
        and each.get("secret")
    ]
    if not tokens:
        raise AuthFailed(f"The MSAL cache {path} has no refresh token of {user} for client_id.")
    return str(max(tokens, key=lambda each: str(each.get("last_modification_time", "")))["secret"])


def _entries(cache: object, kind: str) -> list[dict[str, Any]]:
    table = cache.get(kind) if isinstance(cache, dict) else None
    entries = table.values() if isinstance(table, dict) else ()
    return [each for each in entries if isinstance(each, dict)]


def _is_same(value: object, wanted: str) -> bool:
    return str(value).lower() == wanted.lower()
