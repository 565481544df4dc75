"""Where providers differ from the RFCs. All of it is from their documents and users' reports."""

from collections.abc import Set
from typing import NamedTuple


class Quirks(NamedTuple):
    capability: str = ""  # either this or a domain identifies the provider
    domains: tuple[str, ...] = ()
    labels: bool = False  # folders are views of All Mail
    daily_allowance: int | None = None
    window: int | None = None  # a folder shows only this many of its newest messages
    login_hint: str = "Check the user and password. Some providers require an app password."


_APP_PASSWORD = "This provider needs an app password, made in the account's security settings."

_PROVIDERS = (
    # Google suspends IMAP at 2,500 MB a day, which the owner's other clients share.
    Quirks(
        "X-GM-EXT-1",
        ("gmail.com", "googlemail.com"),
        labels=True,
        daily_allowance=2_000_000_000,
        login_hint=_APP_PASSWORD,
    ),
    Quirks("XYMHIGHESTMODSEQ", ("yahoo.com", "aol.com"), window=10_000, login_hint=_APP_PASSWORD),
    Quirks(domains=("mail.me.com", "fastmail.com"), login_hint=_APP_PASSWORD),
    Quirks(
        domains=("office365.com", "outlook.com"),
        login_hint="Microsoft no longer accepts passwords over IMAP; it requires OAuth.",
    ),
    Quirks(
        domains=("163.com", "126.com"),
        login_hint="Use the authorisation code from the mailbox's settings as the password.",
    ),
)

# In a refusal, these mean "not now": neither the password nor the message is at fault.
_THROTTLED = ("throttled", "bandwidth limit")
_BUSY = ("[unavailable]", "[limit]", "[inuse]", "[serverbug]", "too many", "maximum number of")


def quirks_of(host: str, capabilities: Set[str]) -> Quirks:
    dotted = "." + host.lower().rstrip(".")
    for quirks in _PROVIDERS:
        if quirks.capability in capabilities:
            return quirks
        if any(dotted.endswith("." + domain) for domain in quirks.domains):
            return quirks._replace(labels=False)  # those need the capability
    return Quirks()


def is_throttled(reason: str) -> bool:
    return any(sign in reason.lower() for sign in _THROTTLED)


def is_busy(reason: str) -> bool:
    """Whether a refused login is the server's trouble rather than the password's."""
    return is_throttled(reason) or any(sign in reason.lower() for sign in _BUSY)
