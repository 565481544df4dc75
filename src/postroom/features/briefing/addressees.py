"""Whom a request is put to, by the names in it and the people in its mail's headers."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from postroom.features.briefing.conversations import Mail
from postroom.features.briefing.evidence import Evidence
from postroom.formats.gist.cues import fold
from postroom.formats.gist.gist import GROUP, Request
from postroom.model.message import Address
from postroom.query.given_names import name_forms

_WORD = re.compile(r"[^\W\d_]{2,}|[\u4e00-\u9fff]")
_LEAST_SHORT_FORM = 3  # letters, as in "Ben" for "Benjamin"
_MOST_SAMPLED = 200


class Addressed(NamedTuple):
    people: frozenset[str]  # addresses
    is_by_name: bool


class Addressees:
    """Learns what the owner is called from `mails`."""

    def __init__(self, evidence: Evidence, mails: Iterable[Mail]) -> None:
        self._evidence, self._mails = evidence, mails

    def of(self, request: Request, mail: Mail) -> Addressed:
        """Return those whom it names, or else everybody in To."""
        signals, owner = self._evidence.signals(mail), self._evidence.owner
        to = signals.to or tuple(Address("", each) for each in mail.recipients)
        for words in request["to"]:
            if words == GROUP:
                break
            if named := self._called(words.split(), to, signals.cc):
                return Addressed(named, True)
            if _is_unspaced(words) and len(to) > 1:
                # It is surely a name, which the headers may spell in Latin letters.
                return Addressed(frozenset([to[0].address.lower()]), False)
        people = [each.address.lower() for each in to]
        if len(signals.to) < len(mail.recipients) and mail.is_to_owner:
            # A long To is cut, and without its headers a mail shows no difference from Cc.
            people += [each for each in mail.recipients if each in owner]
        elif not (signals.to or mail.is_own):
            people = [each for each in people if each not in owner]
        return Addressed(frozenset(people), False)

    def _called(
        self, words: list[str], to: Sequence[Address], cc: Sequence[Address]
    ) -> frozenset[str]:
        """Of namesakes, the one in To is meant."""
        names = {each.address.lower(): self._names(each) for each in (*to, *cc)}
        direct = {each.address.lower() for each in to}
        found: set[str] = set()
        for word in words:
            forms = [word, *map(fold, name_forms(word))]
            exact = {address for address, own in names.items() if not own.isdisjoint(forms)}
            alike = exact or {a for a, own in names.items() if any(_is_like(word, n) for n in own)}
            found |= alike & direct or alike
        return frozenset(found)

    def _names(self, person: Address) -> frozenset[str]:
        own = self._owners_names if person.address.lower() in self._evidence.owner else frozenset()
        return _name_words(person) | own

    @cached_property
    def _owners_names(self) -> frozenset[str]:
        """The names under which the owner writes, and by which mail greets them alone."""
        names: set[str] = set()
        greeted: Counter[str] = Counter()
        direct = [m for m in self._mails if m.is_own or (m.is_to_owner and len(m.recipients) == 1)]
        for mail in direct[:_MOST_SAMPLED]:
            if mail.is_own:
                names |= _name_words(Address(self._evidence.signals(mail).sender_name, ""))
            elif not mail.is_bulk:
                greeted.update(self._evidence.gist(mail)["greeted"].split()[:1])
        names |= {word for word, count in greeted.items() if count > 1 or _is_unspaced(word)}
        return frozenset(names - {GROUP})


@lru_cache(maxsize=4096)
def _name_words(person: Address) -> frozenset[str]:
    local_part = person.address.partition("@")[0]
    return frozenset(_WORD.findall(fold(f"{person.name[:100]} {local_part[:64]}")))


def _is_unspaced(word: str) -> bool:
    return "\u3041" <= word[:1] <= "\u9fff"


def _is_like(word: str, name: str) -> bool:
    """Whether the one is a short form of the other."""
    if _is_unspaced(word) and _is_unspaced(name):
        # A Chinese or Japanese name has no space, and "小王" is how one calls a 王.
        return (word.lstrip("小老阿") or word) in name or name in word
    shorter, longer = sorted((word, name), key=len)
    return len(shorter) >= _LEAST_SHORT_FORM and longer.startswith(shorter)
