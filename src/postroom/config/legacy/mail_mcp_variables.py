"""mail-mcp's `MAIL_*` variables, in the shape of an account in its file."""

import re
from typing import Any

from postroom.config.legacy.fields import Variable, variable
from postroom.config.legacy.mail_mcp_account import PRESETS
from postroom.config.tables import Values

_ENDPOINT = {
    "HOST": "host",
    "PORT": "port",
    "SECURE": "secure",
    "STARTTLS": "starttls",
    "TIMEOUT_MS": "timeoutMs",
}
_TLS = {
    "MAIL_TLS_REJECT_UNAUTHORIZED": "rejectUnauthorized",
    "MAIL_TLS_CA_FILE": "caFile",
    "MAIL_TLS_SERVERNAME": "servername",
}
_ACCOUNT = {
    **{
        f"MAIL_{protocol.upper()}_{suffix}": f"{protocol}.{key}"
        for protocol in ("imap", "smtp")
        for suffix, key in _ENDPOINT.items()
    },
    "MAIL_USER": "user",
    "MAIL_PASSWORD": "auth.password",
    "MAIL_EMAIL": "email",
    "MAIL_FROM": "email",
    "MAIL_PROVIDER": "provider",
    "MAIL_AUTH_TYPE": "auth.type",
    "MAIL_ACCESS_TOKEN": "auth.accessToken",
    "MAIL_OAUTH_REFRESH_TOKEN": "auth.refreshToken",
    "MAIL_OAUTH_CLIENT_ID": "auth.clientId",
    "MAIL_OAUTH_CLIENT_SECRET": "auth.clientSecret",
    "MAIL_OAUTH_TOKEN_URL": "auth.tokenUrl",
    "MAIL_OAUTH_SCOPE": "auth.scope",
    "MAIL_APPEND_SENT": "appendSent",
    "MAIL_ALLOW_PERMANENT_DELETE": "allowPermanentDelete",
    "MAIL_ALLOW_FROM_DOMAINS": "allowFromDomains",
}
_RESTRICTIONS = {
    "MAIL_READONLY": "readOnly",
    "MAIL_ALLOW_SEND": "allowSend",
    "MAIL_ALLOW_DELETE": "allowDelete",
    "MAIL_ALLOW_PERMANENT_DELETE": "allowPermanentDelete",
    "MAIL_RECIPIENT_DOMAINS": "recipientDomainAllowList",
    "MAIL_SEND_RATE_MAX": "sendRateLimit.max",
    "MAIL_SEND_RATE_WINDOW_MS": "sendRateLimit.windowMs",
}
_MAILBOX = re.compile(r'(?:"[^"]*"|<[^>]*>|[^,])+')


def describes_account() -> bool:
    """Other programs use `MAIL_PASSWORD`, `MAIL_FROM` and even `MAIL_PROVIDER` too."""
    has_user = any(map(variable, ("MAIL_USER", "MAIL_EMAIL", "MAIL_FROM")))
    return bool(variable("MAIL_IMAP_HOST")) or (has_user and _is_preset(variable("MAIL_PROVIDER")))


def with_account_variables(account: Values) -> Values:
    """Without the restrictions, which must not replace the file's."""
    given = _tree(_ACCOUNT)
    if account.get("allowPermanentDelete") is False:
        given.pop("allowPermanentDelete", None)
    if identities := variable("MAIL_IDENTITIES"):
        entries = filter(str.strip, _MAILBOX.findall(identities.text))
        given["identities"] = [_identity(identities.name, each) for each in entries]
    merged: Values = overlaid(account, given)
    if tls := _tree(_TLS):
        sends = "smtp" in merged or _is_preset(merged.get("provider"))
        protocols = ("imap", "smtp") if sends else ("imap",)
        merged = overlaid(merged, {protocol: {"tls": tls} for protocol in protocols})
    return merged


def restriction_variables() -> Values:
    return _tree(_RESTRICTIONS)


def connect_variables() -> Values:
    endpoints: Values = {}
    for protocol in ("imap", "smtp"):
        if given := variable(f"MAIL_{protocol.upper()}_CONNECT"):
            match = re.fullmatch(r"(?:\[(.+)\]|([^:]+)):(\d+)", given.text.strip())
            if not match:
                raise given.spot.error("must be host:port, or [address]:port for IPv6")
            endpoints[protocol] = {
                "connectHost": Variable(given.name, match[1] or match[2]),
                "connectPort": Variable(given.name, match[3]),
            }
    return endpoints


def overlaid(base: Any, top: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(top, dict)):
        return top
    return base | {key: overlaid(base.get(key), value) for key, value in top.items()}


def _is_preset(provider: object) -> bool:
    return (provider.text.strip() if isinstance(provider, Variable) else str(provider)) in PRESETS


def _tree(paths: dict[str, str]) -> Values:
    tree: Values = {}
    for name, path in paths.items():
        if given := variable(name):
            table, _, key = path.rpartition(".")
            (tree.setdefault(table, {}) if table else tree)[key] = given
    return tree


def _identity(name: str, entry: str) -> Values:
    named = re.fullmatch(r"([^<]*)<([^>]*)>\s*", entry)
    shown, address = named.groups() if named else ("", entry)
    return {"email": Variable(name, address), "name": Variable(name, shown.strip().strip('"'))}
