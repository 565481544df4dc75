"""Lists of addresses and domains, and whom they cover."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from postroom.config.kinds import Schema, Spot, String

_DOMAIN = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")
_UNQUOTED = re.compile(r'[^\s"(),:;<>@\[\\\]]+')
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)+)"')
# A server may take a local part with one of these as an address somewhere else.
_ROUTING = frozenset("@%!")


class _Reach(NamedTuple):
    """One mailbox, or with no `local` part a domain and all under it."""

    local: str
    domain: str

    def covers(self, other: "_Reach") -> bool:
        if self.local:
            return self == other
        is_routed = not _ROUTING.isdisjoint(unicodedata.normalize("NFKC", other.local))
        return not is_routed and f".{other.domain}".endswith(f".{self.domain}")


@dataclass(frozen=True)
class Entry:
    """The kind of value in such a list. An entry that could match nobody is an error."""

    takes_addresses: bool

    @property
    def label(self) -> str:
        return "address or domain" if self.takes_addresses else "domain"

    def schema(self) -> Schema:
        return {"type": "string", "pattern": r"\S"}

    def read(self, value: object, spot: Spot) -> str:
        expected = 'a domain like "example.org", without wildcards'
        if self.takes_addresses:
            expected = f'an address like "ada@example.org" or {expected}'
        text = String(expected=expected).read(value, spot).removeprefix("@")
        reach = _entry(text)
        if not reach or reach.local == "*" or (reach.local and not self.takes_addresses):
            raise spot.error(f"must be {expected}")
        return text


def covers_address(entries: Sequence[str], address: str) -> bool:
    return _covers(entries, _mailbox(address))


def covers_host(entries: Sequence[str], host: str) -> bool:
    """Only a domain covers a host; an address at that domain does not."""
    return _covers(entries, _whole_domain(host))


def covered_by_all(lists: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    entries = dict.fromkeys(entry for each in lists for entry in each)
    return tuple(e for e in entries if all(_covers(each, _entry(e)) for each in lists))


def ascii_domain(domain: str) -> str:
    """In lower case, as the DNS knows it. Empty if it is no domain."""
    if not domain.isascii():
        import idna

        try:
            # Not Python's codec, to which straße.example is strasse.example.
            domain = idna.encode(domain, uts46=True).decode()
        except UnicodeError:
            return ""
    domain = domain.lower().removesuffix(".")
    return domain if _DOMAIN.fullmatch(domain) else ""


def _covers(entries: Sequence[str], wanted: _Reach | None) -> bool:
    return wanted is not None and any(r and r.covers(wanted) for r in map(_entry, entries))


def _entry(text: str) -> _Reach | None:
    return _mailbox(text) if "@" in text else _whole_domain(text)


def _whole_domain(text: str) -> _Reach | None:
    domain = ascii_domain(text)
    return _Reach("", domain) if domain else None


def _mailbox(address: str) -> _Reach | None:
    local, _, domain = address.rpartition("@")
    if not (local.isprintable() and (domain := ascii_domain(domain))):
        return None
    if quoted := _QUOTED.fullmatch(local):
        local = re.sub(r"\\(.)", r"\1", quoted[1])
    elif not _UNQUOTED.fullmatch(local):
        return None
    # Only ASCII loses its case: the Kelvin sign would become a k.
    return _Reach(local.encode().lower().decode(), domain)
