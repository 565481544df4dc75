"""An account's access token, renewed when needed. Nothing here asks the owner anything."""

import contextlib
import shlex
import threading
import time
from pathlib import Path

from postroom.config.secrets import find_password
from postroom.config.settings import AccountSettings, Login
from postroom.model.errors import AuthFailed
from postroom.sources.oauth.authority import Authority, Denied, Grant, expanded
from postroom.sources.oauth.bearer import AccessToken, NeedsOwner, is_well_formed
from postroom.sources.oauth.msal import refresh_token_in
from postroom.sources.oauth.vault import Kept, Vault, digest

_GIVEN_SECONDS = 120  # how long a command's token is used before the command is run again
_FUTILE_SECONDS = 120
_MOST_SPENT = 8
_REVOKED = ("invalid_grant", "interaction_required", "consent_required", "login_required")


class Tokens:
    def __init__(self, account: AccountSettings, state_dir: Path) -> None:
        self._name = account.name
        self.authority = Authority(account)
        self._oauth = self.authority.oauth
        self._vault = Vault(self.authority, state_dir)
        self._one_at_a_time = threading.Lock()
        self._grant = Grant()
        self._unsaved: Kept | None = None
        self._futile = ("", 0.0)

    @property
    def hint(self) -> str:
        if self._oauth.access_token_command or not self._oauth.client_id:
            return f"Account {self._name} needs a new token from its oauth.access_token or command."
        return f"The owner can sign in again with: postroom login {shlex.quote(self._name)}"

    def current(self) -> AccessToken:
        with self._one_at_a_time:
            if time.time() >= self._grant.renew_at:
                self._grant = self._find(refused="")
            return AccessToken(self._grant.access_token, self)

    def instead_of(self, refused: str) -> AccessToken | None:
        with self._one_at_a_time:
            if self._grant.access_token == refused:
                self._grant = self._find(refused)
            token = self._grant.access_token
            return None if token == refused else AccessToken(token, self)

    def note_futile(self, refused: str) -> None:
        self._futile = (refused, time.monotonic() + _FUTILE_SECONDS)

    def keep(self, grant: Grant) -> str:
        """Saves a sign-in, which supersedes any given token. Returns where it went."""
        with self._vault.locked():
            spent: tuple[str, ...] = ()
            with contextlib.suppress(AuthFailed):
                spent = self._vault.load().spent
            with contextlib.suppress(AuthFailed):
                spent = _with(spent, self._given_refresh_token())
            return self._vault.save(Kept(grant, spent), is_sign_in=True)

    def forget(self) -> None:
        with self._vault.locked():
            self._vault.clear()

    def _find(self, refused: str) -> Grant:
        if self._oauth.access_token_command or not self._oauth.client_id:
            return self._given_access_token()
        with self._vault.locked():
            self._save()
            # Read under the lock: another process may have just spent the refresh token.
            grant, spent = self._vault.load()
            try:
                given = self._given_refresh_token()
            except AuthFailed as lack:
                if not grant.access_token:
                    raise NeedsOwner(lack.message, hint=self.hint) from None
                given = ""
            if given and digest(given) not in spent:
                grant, spent = Grant(refresh_token=given), _with(spent, given)
            if self._oauth.access_token and not grant.access_token:
                first = self._given_access_token()
                if first.access_token != refused or not grant.refresh_token:
                    return first
            is_fresh = time.time() < grant.renew_at
            is_futile = refused == self._futile[0] and time.monotonic() < self._futile[1]
            if is_fresh and (grant.access_token != refused or is_futile):
                return grant
            grant = self._refresh(grant)
            self._unsaved = Kept(grant, spent)
            self._save()
            return grant

    def _save(self) -> None:
        """After a failure, such as a full disk, the only good refresh token waits in memory."""
        if self._unsaved:
            self._vault.save(self._unsaved)
            self._unsaved = None

    def _refresh(self, grant: Grant) -> Grant:
        if not grant.refresh_token:
            raise NeedsOwner(f"Account {self._name} is not signed in.", hint=self.hint)
        try:
            return self.authority.refresh(grant.refresh_token)
        except Denied as denial:
            if denial.error not in _REVOKED:
                raise
            raise NeedsOwner(
                f"The sign-in of account {self._name} has expired or was revoked "
                f"({denial.reason}).",
                hint=self.hint,
            ) from None

    def _given_refresh_token(self) -> str:
        if cache := self._oauth.msal_cache:
            return refresh_token_in(cache, self._oauth.client_id, self.authority.user)
        return expanded(self._oauth.refresh_token, "refresh_token", self._name)

    def _given_access_token(self) -> Grant:
        given = Login("", self._oauth.access_token, self._oauth.access_token_command)
        try:
            token = find_password(given, self._name).strip()
        except AuthFailed as lack:
            tried = lack.message.removeprefix(f"No password for account {self._name}: ")
            tried = tried.replace("password_command", "access_token_command")
            raise AuthFailed(f"No token for account {self._name}: {tried}") from None
        if not is_well_formed(token):
            raise AuthFailed(
                f"The access token of account {self._name} holds characters that no token has.",
                hint='Give the token alone, without "Bearer".',
            )
        return Grant(token, renew_at=time.time() + _GIVEN_SECONDS)


def _with(spent: tuple[str, ...], token: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*spent, digest(token))))[-_MOST_SPENT:] if token else spent
