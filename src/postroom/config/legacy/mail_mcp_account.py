"""One account of mail-mcp: its servers, login and identities."""

import re

from postroom.config.keys import ADDRESS, BOOLEAN, HOST, LINE, NAME, PORT, SECRET, TEXT, URL
from postroom.config.kinds import Choice, Kind, Number
from postroom.config.legacy.fields import Fields, Variable, account_from, located
from postroom.config.legacy.mail_mcp_policy import DOMAINS, limit_fields, read_limits, restrictions
from postroom.config.providers import PROVIDERS, Provider, provider_for
from postroom.config.settings import AccountSettings, Endpoint
from postroom.config.tables import Values

PRESETS = {name: name for name in ("gmail", "microsoft", "icloud", "fastmail", "yahoo")}
PRESETS["proton-bridge"] = "proton"
_PORTS = {"imap": (993, 143), "smtp": (465, 587)}  # with and without `secure`
_FOLDERS = {f"{role}Mailbox": (role, NAME) for role in ("sent", "trash", "drafts")}
_CONNECT: dict[str, tuple[str, Kind]] = {
    "connectHost": ("connect_host", HOST),
    "connectPort": ("connect_port", PORT),
}
_IDENTITY = {"email": ("email", ADDRESS), "name": ("name", LINE), "replyTo": ("reply_to", ADDRESS)}
_OAUTH = {
    "accessToken": ("access_token", SECRET),
    "refreshToken": ("refresh_token", SECRET),
    "clientId": ("client_id", NAME),
    "clientSecret": ("client_secret", SECRET),
    "tokenUrl": ("token_url", URL),
    "scope": ("scopes", TEXT),
}


def read_account(name: str, account: Fields, limits: dict[str, int]) -> AccountSettings:
    email, user = account.take("email", ADDRESS), account.take("user", NAME)
    if not (email or user):
        raise account.spot.error("needs an email or a user", "Set one, or MAIL_USER.")
    if not email and re.search(ADDRESS.pattern, user):
        email = user
    provider = _provider(account, email or "")
    table: Values = {"user": user or email, **_senders(account, email), **_login(account)}
    table["imap"] = _endpoint(account, "imap", provider.imap if provider else None)
    table["smtp"] = _endpoint(account, "smtp", provider.smtp if provider else None)
    if not table["imap"]:
        raise account.at("imap").under("host").error("is missing", "Set it, or a provider.")
    if provider:
        table |= {"provider": provider.name, "dav": False}
    table["folders"] = account.take_all(_FOLDERS)
    table["file_sent"] = _filing(account)
    table["allowed_from_domains"] = account.take("allowFromDomains", DOMAINS) or None
    policy = limit_fields(read_limits(account.under("limits"), limits))
    if "allowPermanentDelete" in account:
        policy["allow_purge"] = account.take("allowPermanentDelete", BOOLEAN)
    forbidden = restrictions(account)
    if policy.get("allow_purge") and forbidden.get("read_only"):
        raise account.at("allowPermanentDelete").error("is on for a read-only account")
    account.finish()
    return account_from(name, table, account.spot, **(policy | forbidden))


def _provider(account: Fields, email: str) -> Provider | None:
    name = PRESETS.get(account.take("provider", Choice("generic", *PRESETS)))
    # Their one preset for Microsoft is two of ours.
    if name == "microsoft" and provider_for(email) is PROVIDERS["outlook"]:
        name = "outlook"
    return PROVIDERS[name] if name else None


def _endpoint(account: Fields, protocol: str, preset: Endpoint | None) -> Values | None:
    given = account.under(protocol)
    if not preset and "host" not in given:
        if given.keys():
            raise given.at(given.keys()[0]).error(f"is set, but the {protocol} host is not")
        return None
    is_secure = given.take("secure", BOOLEAN, not preset or preset.security == "tls")
    starttls = given.take("starttls", Choice("required", "optional", "disabled"))
    security = "tls" if is_secure else "none" if starttls == "disabled" else "starttls"
    milliseconds = given.take("timeoutMs", Number(1, 50_000, whole=True), 30_000)
    table = {
        "host": given.take("host", HOST, preset and preset.host),
        "port": given.take(
            "port", PORT, preset.port if preset else _PORTS[protocol][not is_secure]
        ),
        "security": security,
        "allow_plaintext": security == "none",  # which they, too, made the owner spell out
        "timeout": max(milliseconds, 10) / 1000,
        **given.take_all(_CONNECT),
        **_tls(given.under("tls")),
    }
    given.finish()
    return table


def _tls(tls: Fields) -> Values:
    if not tls.take("rejectUnauthorized", BOOLEAN, True):
        raise tls.at("rejectUnauthorized").error(
            "is false, but postroom always verifies certificates",
            "Remove it, and give the server's certificate as tls.caFile or MAIL_TLS_CA_FILE.",
        )
    ca_file, server_name = tls.take("caFile", NAME), tls.take("servername", HOST)
    tls.finish()
    return {"ca_file": ca_file and str(located(ca_file)), "server_name": server_name}


def _login(account: Fields) -> Values:
    auth = account.under("auth")
    password = auth.take("password", SECRET, account.take("password", SECRET))
    oauth = {key: value for key, value in auth.take_all(_OAUTH).items() if value}
    implied = "oauth2" if "refresh_token" in oauth else "xoauth2" if "access_token" in oauth else ""
    kind = auth.take("type", Choice("password", "xoauth2", "oauth2"), implied or "password")
    auth.finish()
    if kind == "password":
        return {"password": password}
    for key in ["accessToken"] if kind == "xoauth2" else ["refreshToken", "clientId"]:
        if _OAUTH[key][0] not in oauth:
            raise auth.at(key).error(f"is missing, and {kind} needs it")
    if kind == "xoauth2":
        return {"oauth": {"access_token": oauth["access_token"]}}
    oauth.pop("access_token", None)  # the refresh token gets a new one
    return {"oauth": oauth | {"scopes": oauth.get("scopes", "").split() or None}}


def _senders(account: Fields, email: str | None) -> Values:
    """Their default identity is our `email`."""
    identities, defaults = [], []
    for given in account.each("identities"):
        identity = given.take_all(_IDENTITY)
        if given.take("default", BOOLEAN):
            defaults.append(identity)
        given.ignore("id")
        given.finish()
        if "email" not in identity:
            raise given.at("email").error("is missing")
        identities.append(identity)
    if len(defaults) > 1:
        raise account.at("identities").error("has more than one default")
    if email and email.casefold() not in (each["email"].casefold() for each in identities):
        identities.append({"email": email})
    default = next(iter(defaults + identities), {})
    return {"email": default.get("email"), "identities": identities}


def _filing(account: Fields) -> str:
    given = account.raw("appendSent")
    if isinstance(given, Variable):
        given = "auto" if given.text.strip().lower() == "auto" else given.read(BOOLEAN)
    if given in (None, "auto"):
        return "auto"
    if not isinstance(given, bool):
        raise account.at("appendSent").error('must be true, false or "auto"')
    return "always" if given else "never"
