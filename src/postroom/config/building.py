"""Checked values to settings: the defaults and rules that involve more than one key."""

import ipaddress
from dataclasses import replace
from urllib.parse import urlsplit

from postroom.config.kinds import Spot
from postroom.config.settings import (
    AccountSettings,
    Endpoint,
    Login,
    OAuth,
    Settings,
    StoreSettings,
)
from postroom.config.tables import Values


def build_endpoint(default_ports: dict[str, int], values: Values, spot: Spot) -> Endpoint:
    allow_plaintext = values.pop("allow_plaintext")
    values.setdefault("port", default_ports[values["security"]])
    endpoint = Endpoint(**values)
    is_local = _is_loopback(endpoint.connect_host or endpoint.host)
    if endpoint.security == "none" and not (is_local or allow_plaintext):
        raise spot.under("security").error(
            'is "none", which would send the password unencrypted to another machine',
            'Use "tls" or "starttls", or add allow_plaintext = true beside it.',
        )
    return endpoint


def build_smtp(values: Values, spot: Spot) -> Values:
    """The fields of `AccountSettings` that the `smtp` table fills."""
    needs_login, login = values.pop("login"), _pop_login(values)
    if login and not needs_login:
        raise spot.error("has both login = false and a user or password", "Remove one of them.")
    endpoint = build_endpoint({"tls": 465, "starttls": 587, "none": 25}, values, spot)
    return {"smtp": endpoint, "smtp_login": login, "smtp_needs_login": needs_login}


def build_oauth(values: Values, spot: Spot) -> OAuth:
    for key in ("authorization_url", "token_url", "device_url"):
        if key in values and not _is_private_url(values[key]):
            raise spot.under(key).error("must be an https URL without a login, or on this machine")
    oauth = OAuth(**values)
    if not oauth.client_id and (oauth.refresh_token or oauth.msal_cache):
        raise spot.under("client_id").error("is missing", "Name the app that got the token.")
    if not (oauth.client_id or oauth.access_token or oauth.access_token_command):
        raise spot.error("needs client_id, access_token or access_token_command")
    if oauth.refresh_token and oauth.msal_cache:
        raise spot.error("has both refresh_token and msal_cache", "Remove one of them.")
    if oauth.access_token_command and (oauth.refresh_token or oauth.msal_cache):
        raise spot.error("has both access_token_command and a refresh token", "Remove one.")
    return oauth


def _is_private_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        host, _ = url.hostname, url.port
    except ValueError:
        return False
    if not host or url.username is not None:
        return False
    return url.scheme == "https" or (url.scheme == "http" and _is_loopback(host))


def build_account(values: Values, spot: Spot) -> AccountSettings:
    """The name is left for `build_settings` to fill in."""
    if "imap" in values and "path" in values:
        raise spot.error("has both imap and path", "Keep one, or make them two accounts.")
    if "sieve" in values and "imap" not in values:
        raise spot.error("has sieve but no imap", "Add imap, which tells the folders' names.")
    if values["read_only"] and values["allow_purge"]:
        raise spot.error("has both read_only and allow_purge", "Remove one of them.")
    values.update(values.pop("smtp", {}))
    login = _pop_login(values)
    if login and login.oauth and (login.password or login.password_command or login.password_file):
        raise spot.error("has both oauth and a password", "Remove one of them.")
    if login or "imap" in values or "smtp" in values:
        login = login or Login("")
        values["login"] = replace(login, user=login.user or values.get("email", ""))
    if "imap" in values and not values["login"].user:
        raise spot.under("email").error("is missing", "To log in, set email or user.")
    return AccountSettings(name="", **values)


def build_store(values: Values, spot: Spot) -> StoreSettings:
    allow_plaintext, login = values.pop("allow_plaintext"), _pop_login(values)
    if ("path" in values) == ("url" in values):
        raise spot.error("needs either path or url", "Give one of the two.")
    try:
        url = urlsplit(values.get("url", ""))
        host, _ = url.hostname or "", url.port
    except ValueError:
        raise spot.under("url").error("has a faulty host or port") from None
    if url.username is not None:
        raise spot.under("url").error("holds a login", "Move it to user and password.")
    if url.scheme == "http" and not (_is_loopback(host) or allow_plaintext):
        raise spot.under("url").error(
            "is http, which would send the password unencrypted to another machine",
            "Use https, or add allow_plaintext = true beside it.",
        )
    if login:
        values["login"] = replace(login, user=login.user or values.get("email", ""))
    return StoreSettings(name="", **values)


def build_settings(values: Values, spot: Spot) -> Settings:
    for key in ("calendars", "address_books"):
        values[key] = tuple(replace(s, name=name) for name, s in values.get(key, {}).items())
    named = values.pop("accounts", {})
    accounts = tuple(replace(account, name=name) for name, account in named.items())
    _check_names_differ(accounts, spot.under("accounts"))
    values.setdefault("discover", not any(account.imap or account.path for account in accounts))
    return Settings(accounts=accounts, **values)


def _pop_login(values: Values) -> Login | None:
    user = values.pop("user", "")
    password = values.pop("password", None) or None
    command = values.pop("password_command", None) or None
    oauth = values.pop("oauth", None)
    login = Login(user, password, command, oauth, values.pop("password_file", None))
    return None if login == Login("") else login


def _check_names_differ(accounts: tuple[AccountSettings, ...], spot: Spot) -> None:
    owners: dict[str, str] = {}
    for account in accounts:
        for name in (account.name, *account.aliases):
            owner = owners.setdefault(name.casefold(), account.name)
            if owner != account.name:
                raise spot.under(account.name).error(
                    f"shares a name or alias with {spot.under(owner).key}",
                    "Names are matched in any case. Rename one of them.",
                )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().rstrip(".") == "localhost"
