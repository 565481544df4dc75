"""The one interactive part, which only commands that the owner types may call."""

import threading
import webbrowser
from collections.abc import Callable

from postroom.config.places import find_places
from postroom.config.settings import AccountSettings
from postroom.model.errors import ConfigError
from postroom.sources.oauth.browser import grant_by_browser
from postroom.sources.oauth.device import grant_by_device
from postroom.sources.oauth.tokens import Tokens


def sign_in(
    account: AccountSettings,
    tell: Callable[[str], None],
    *,
    device: bool = False,
    open_browser: bool = True,
    with_dav: bool = False,
) -> str:
    """Signs in an account that has `login.oauth`. Returns where its tokens were saved.

    `tell` shows the owner a line. `with_dav` asks for calendars and contacts even if the
    account's `dav` is off.
    """
    tokens = Tokens(account, find_places().state_dir)
    authority = tokens.authority
    if authority.oauth.access_token_command:
        raise ConfigError(
            f"Account {account.name} gets its tokens from access_token_command.",
            hint="Sign in with that program, or replace the key with client_id.",
        )
    authority.require("client_id", authority.oauth.client_id)
    scope = " ".join(authority.scopes(with_dav or account.dav))

    def visit(url: str) -> None:
        tell(f"Sign in as {authority.user} in a browser on this machine:\n{url}")
        if open_browser:  # which may not return until the browser is closed
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    if device or (authority.device_url and not authority.authorization_url):
        grant = grant_by_device(authority, scope, tell)
    else:
        grant = grant_by_browser(authority, scope, visit)
    if not grant.refresh_token:
        tell("The provider gave no refresh token, so this sign-in will not last. Check scopes.")
    return tokens.keep(grant)


def sign_out(account: AccountSettings) -> None:
    """Deletes the account's saved tokens, if it has any."""
    if account.login and account.login.oauth:
        Tokens(account, find_places().state_dir).forget()
