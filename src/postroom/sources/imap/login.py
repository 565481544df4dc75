"""Opens connections and logs in, without repeating a refused password at once."""

import re
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from postroom.config.settings import Endpoint
from postroom.model.errors import AuthFailed, ConnectionFailed, PostroomError
from postroom.sources.imap.connection import Connection, capabilities_of
from postroom.sources.imap.errors import (
    Dismissed,
    Dropped,
    ImapRefused,
    advice_on,
    explained,
    is_busy,
    login_names,
    quirks_of,
)
from postroom.sources.imap.responses import Untagged, printable, quote
from postroom.sources.oauth.bearer import AccessToken, TokenRefused, renewing_once, sasl_exchange
from postroom.sources.refused_logins import RefusedLogins, without_base64

if TYPE_CHECKING:
    from postroom.sources.imap.wire import Wire


class ImapConnector:
    def __init__(self, endpoint: Endpoint, user: str, password: Callable[[], str]) -> None:
        self._endpoint = endpoint
        self._users = login_names(endpoint.host, user)
        self._password = password
        self._refused = {each: RefusedLogins.at(endpoint, each) for each in self._users}
        self._one_at_a_time = threading.Lock()

    def connect(self) -> Connection:
        return renewing_once(self._connect)

    def _connect(self) -> Connection:
        with self._one_at_a_time:
            # Before connecting: a password command may wait for its owner.
            password = self._password()
            for user in self._users[:-1]:
                with suppress(AuthFailed):
                    return self._open(user, password)
            connection = self._open(self._users[-1], password)
            self._users = self._users[-1:]
            return connection

    def _open(self, user: str, password: str) -> Connection:
        from postroom.sources.imap.wire import Wire

        self._refused[user].check(password)
        wire = None
        try:
            wire = Wire(self._endpoint)
            answer: Untagged = {}
            if not wire.is_preauthenticated:
                with self._refused[user].attempt_in_turn(password):
                    answer = self._log_in(wire, user, password)
            return Connection(wire, self._endpoint.host, answer)
        except BaseException as error:
            if wire:
                wire.shutdown()
            if not isinstance(error, Dropped | ImapRefused):
                raise
            # Not `Dropped` any more: there was no working connection to get back.
            failure = ConnectionFailed(without_password(password, error.message), hint=error.hint)
        raise failure

    def _log_in(self, wire: "Wire", name: str, password: str) -> Untagged:
        host = self._endpoint.host
        upgraded = self._endpoint.security == "starttls"
        offered = capabilities_of(wire) if upgraded else frozenset(wire.capabilities)
        hint = quirks_of(host, offered).login_hint
        bearer = None
        if isinstance(password, AccessToken):
            mechanisms = {each[5:] for each in offered if each.startswith("AUTH=")}
            bearer = sasl_exchange(mechanisms, host, name, password)
        user, secret = (text.encode(errors="surrogateescape") for text in (name, password))
        can_login, can_plain = "LOGINDISABLED" not in offered, "AUTH=PLAIN" in offered
        if not (bearer or can_login or can_plain or "AUTH=LOGIN" in offered):
            if self._endpoint.security == "none":
                hint = 'Set security = "starttls" or "tls".'
            raise AuthFailed(f"{host} accepts no password on this connection.", hint=hint)
        quotable = all(text.isascii() and text.isprintable() for text in (name, password))
        try:
            if bearer:
                return wire.authenticate(bearer.mechanism, bearer.opening, bearer.after_error)
            if can_login and quotable:
                return wire.run("LOGIN", quote(user), quote(secret))
            if can_plain:  # RFC 4616, which unlike LOGIN is defined for UTF-8
                return wire.authenticate("PLAIN", b"\0" + user + b"\0" + secret)
            if can_login:
                return wire.run("LOGIN", quote(user), literal=secret)
            return wire.authenticate("LOGIN", user, secret)
        except ImapRefused as refusal:
            reason = without_password(password, refusal.reason)
        except Dismissed as dismissal:
            # Some servers answer a wrong password by hanging up.
            if not re.search("auth|password|credential", dismissal.message, re.IGNORECASE):
                raise
            reason = without_password(password, dismissal.message)
        # Raised out here, so that no traceback links to the server's unedited words.
        failure: PostroomError
        if is_busy(reason):
            failure = ConnectionFailed(f"{host} is busy: {reason}", hint="Try again later.")
        elif isinstance(password, AccessToken) and advice_on(reason):
            # It often passes by itself, and a new token does not help.
            failure = ConnectionFailed(f"{host}: {explained(reason)}", hint=advice_on(reason))
        elif isinstance(password, AccessToken):
            failure = TokenRefused(f"{host} refused the token of {name}: {reason}", password)
        else:
            failure = AuthFailed(
                f"{host} refused the login of {name}: {explained(reason)}", hint=hint
            )
        raise failure


def without_password(password: str, text: str) -> str:
    """Hide the password in a server's text, since some repeat the command that they refuse."""
    escaped = password.replace("\\", "\\\\").replace('"', '\\"')
    for form in (escaped, password, repr(escaped)[1:-1]):
        if shown := printable(form):
            text = text.replace(shown, "***")
    return without_base64(text)
