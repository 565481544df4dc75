"""Tells which provider an SMTP server belongs to."""

from postroom.config.providers import PROVIDERS, Provider, provider_for
from postroom.config.settings import Endpoint
from postroom.model.errors import LimitExceeded
from postroom.sources.provider_quirks import Quirks, quirks_of_preset

_PROTON_DIRECT = "smtp.protonmail.ch"
_THIS_MACHINE = ("127.0.0.1", "::1", "localhost")


def files_sent(endpoint: Endpoint) -> bool | None:
    return _quirks(endpoint).files_sent


def login_hint(endpoint: Endpoint) -> str:
    provider = _provider(endpoint)
    if not provider or _host(endpoint) == _PROTON_DIRECT:
        return Quirks().login_hint
    return _quirks(endpoint).smtp_login_hint or provider.password_help


def check_recipients(endpoint: Endpoint, count: int) -> None:
    """Or the mail would reach only the first of them."""
    most = _quirks(endpoint).most_recipients
    if most and count > most:
        raise LimitExceeded(
            f"The mail has {count} recipients; {endpoint.host} takes {most}.",
            hint="Send it as several mails.",
        )


def _quirks(endpoint: Endpoint) -> Quirks:
    provider = _provider(endpoint)
    return quirks_of_preset(provider.name if provider else "")


def _provider(endpoint: Endpoint) -> Provider | None:
    host, bridge = _host(endpoint), PROVIDERS["proton"]
    # Mail catchers for developers listen on Bridge's port, but in plain text.
    is_bridge = host in _THIS_MACHINE and endpoint.port == bridge.smtp.port
    if host == _PROTON_DIRECT or (is_bridge and endpoint.security != "none"):
        return bridge
    # Whole names: the same companies' relays, such as smtp-relay.gmail.com, behave otherwise.
    found = provider_for(host)
    is_its_own = found and host in (found.smtp.host, found.imap.host, *found.other_hosts)
    return found if is_its_own else None


def _host(endpoint: Endpoint) -> str:
    return endpoint.host.lower().rstrip(".")
