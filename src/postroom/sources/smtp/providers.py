"""What is known of providers' SMTP servers, from their documents and users' reports."""

from postroom.config.settings import Endpoint

# Whole names: the same companies' relays, such as smtp-relay.gmail.com, file nothing.
_GMAIL = ("smtp.gmail.com", "smtp.googlemail.com")
_MICROSOFT = (
    "smtp.office365.com",
    "smtp-legacy.office365.com",
    "outlook.office365.com",
    "smtp-mail.outlook.com",
    "smtp.outlook.com",
)
_PROTON = ("smtp.protonmail.ch",)
_THIS_MACHINE = ("127.0.0.1", "::1", "localhost")
_BRIDGE_PORT = 1025


def files_sent(endpoint: Endpoint) -> bool | None:
    is_known = _host(endpoint) in (*_GMAIL, *_MICROSOFT, *_PROTON) or _is_proton_bridge(endpoint)
    return True if is_known else None


def login_hint(endpoint: Endpoint) -> str:
    if _host(endpoint) in _GMAIL:
        return "This provider needs an app password, made in the account's security settings."
    if _host(endpoint) in _MICROSOFT:
        return "Microsoft takes a password over SMTP only where an administrator has allowed it."
    return "Check the user and password. Some providers require an app password."


def _is_proton_bridge(endpoint: Endpoint) -> bool:
    # Mail catchers for developers listen on the same port, but in plain text.
    is_its_address = _host(endpoint) in _THIS_MACHINE and endpoint.port == _BRIDGE_PORT
    return is_its_address and endpoint.security != "none"


def _host(endpoint: Endpoint) -> str:
    return endpoint.host.lower().rstrip(".")
