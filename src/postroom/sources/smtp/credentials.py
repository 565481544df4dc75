"""Whom an account's SMTP server knows it as."""

from dataclasses import replace
from typing import NamedTuple

from postroom.config.secrets import find_password
from postroom.config.settings import AccountSettings, Login
from postroom.model.errors import AuthFailed
from postroom.sources.mbsync import login as mbsync
from postroom.sources.mbsync.config import ImapAccount
from postroom.sources.oauth.secret import secret_of


class Credentials(NamedTuple):
    user: str
    password: str

    def __repr__(self) -> str:
        return f"Credentials({self.user!r})"


def find_credentials(settings: AccountSettings, mirrored: ImapAccount | None) -> Credentials:
    """The user and the password, each from `smtp`, else the account, else mbsync.

    Raises:
        AuthFailed: says what was tried.
    """
    own, account = settings.smtp_login or Login(""), settings.login or Login("")
    login = own if own.password or own.password_command else account
    # A user that merely defaults to the address gives way to mbsync's.
    user = own.user or (account.user if "user" in settings.written else "")
    if mirrored:
        fallback = replace(settings, login=replace(login, user=account.user))
        return _MirrorLogin(mirrored, fallback).credentials(user)
    if not (user := user or account.user):
        raise AuthFailed(
            f"No user name to send with for account {settings.name}.",
            hint="Set the account's email or user, or login = false in its smtp.",
        )
    if login.oauth:
        return Credentials(user, secret_of(settings)())
    return Credentials(user, find_password(replace(login, user=user), settings.name))


class _MirrorLogin(mbsync.Login):
    def credentials(self, user: str) -> Credentials:
        user = user or self._find_user()
        return Credentials(user, self._find_password(user))
