"""Fills an account's `imap` and `smtp` from its `provider`, before they are read."""

from postroom.config.kinds import Choice, Spot
from postroom.config.providers import PROVIDERS
from postroom.config.settings import Endpoint
from postroom.config.tables import Values

_SECURITY_BY_PORT = {993: "tls", 465: "tls", 143: "starttls", 587: "starttls"}


def with_preset(account: Values, spot: Spot) -> Values:
    """What the owner wrote wins, key by key. Faulty values are left for the reader to name."""
    if "provider" not in account:
        return account
    provider = PROVIDERS[Choice(*PROVIDERS).read(account["provider"], spot.under("provider"))]
    imap, smtp = account.get("imap", {}), account.get("smtp", {})
    if not (isinstance(imap, dict) and isinstance(smtp, dict)):
        return account
    # A tunnel or another host would be bypassed by going to the provider's DAV servers.
    is_direct = imap.get("connect_host", imap.get("host", provider.imap.host)) == provider.imap.host
    filled = {"dav": is_direct} | account
    reads_imap = "imap" in account or "path" not in account
    if provider.pins_certificate:  # one certificate serves both ports
        pin = {key: table[key] for table in (smtp, imap) for key in table if key == "ca_file"}
        imap, smtp = pin | imap, pin | smtp
    if reads_imap:
        filled["imap"] = _completed(imap, provider.imap)
    filled["smtp"] = _completed(smtp, provider.smtp)
    return filled


def _completed(written: Values, preset: Endpoint) -> Values:
    """Port and security go together, so one that is written takes the other with it."""
    table: Values = {"host": preset.host, "port": preset.port, "security": preset.security}
    port = written.get("port")
    if isinstance(port, int):
        table["security"] = _SECURITY_BY_PORT.get(port, preset.security)
    elif preset.port in _SECURITY_BY_PORT and "security" in written:
        del table["port"]
    return table | written
