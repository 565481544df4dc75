"""Thunderbird as what shows, sends and decrypts an account's mail."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from postroom.model.account import Identity
from postroom.model.client import Fate, Wording
from postroom.model.errors import ConfigError, Unsupported
from postroom.model.message import Headers
from postroom.model.sending import Envelope, Parcel, Refusal
from postroom.sources.thunderbird.live.link import link_for
from postroom.sources.thunderbird.profile import Profile

if TYPE_CHECKING:
    from postroom.compose.letter import Letter
    from postroom.sources.thunderbird.live.composing import Composing

_ASK_SECONDS = 10
_WARNING_SIZE = 20 * 2**20  # Thunderbird's default
_UNTHREADED = "Thunderbird will not thread it as a reply."


class ThunderbirdClient:
    """Making one does no I/O, and loads nothing that writing mail needs."""

    def __init__(self, profile: Profile, account_key: str, state_dir: Path) -> None:
        self._profile, self._account_key = profile, account_key
        self._link = link_for(profile.path, state_dir)

    @cached_property
    def _composing(self) -> "Composing":
        from postroom.sources.thunderbird.live.composing import Composing

        return Composing(self._link)

    def identity(self, address: str) -> Identity | None:
        from postroom.compose.addresses import address_key

        accounts = (each for each in self._profile.accounts if each.key == self._account_key)
        own = [identity for account in accounts for identity in account.identities]
        named = (each for each in own if address_key(each.email) == address_key(address))
        return next(named, own[0] if own else None)

    def is_installed(self) -> bool:
        return self._link.is_installed

    def reach(self) -> None:
        self._link.call("link.about", _ASK_SECONDS)

    def check(self, parcel: Parcel, *, in_window: bool) -> None:
        from postroom.sources.thunderbird.letters import check_letter

        letter, _ = self._read(parcel)
        check_letter(letter)
        prefs = self._profile.prefs
        largest = prefs.get("mailnews.message_warning_size", _WARNING_SIZE)
        for what, would_ask in (
            ("a missing subject", not letter.subject.strip()),
            ("a mail of this size", isinstance(largest, int) and 0 < largest < len(parcel.raw)),
            ("the spelling of every mail", prefs.get("mail.SpellCheckBeforeSend")),
        ):
            if would_ask and not in_window:
                raise Unsupported(
                    f"Thunderbird asks the owner about {what}, so it cannot send this by itself.",
                    hint="save_draft leaves it for the owner to send.",
                )

    def show(self, window: str, parcel: Parcel, wording: Wording | None) -> str:
        is_threaded = self._composing.show(window, *self._read(parcel), wording)
        return "" if is_threaded else f"{_UNTHREADED} It does not hold the original."

    def hand_off(self, parcel: Parcel) -> str:
        from postroom.sources.thunderbird.handoff import open_compose
        from postroom.sources.thunderbird.letters import command_line_fields, without_signature

        letter, identity = self._read(parcel)
        body = without_signature(letter.body, identity)
        open_compose(self._profile, command_line_fields(letter, identity), body)
        return _UNTHREADED if letter.in_reply_to else ""

    def fate(self, window: str) -> Fate:
        return Fate(self._link.call("compose.fate", _ASK_SECONDS, name=window))

    def close_window(self, window: str) -> Fate:
        return Fate(self._link.call("compose.close", name=window))

    def send(self, envelope: Envelope, raw: bytes, committing: Callable[[], None]) -> list[Refusal]:
        """Thunderbird sends to all recipients or to none."""
        self._composing.send(*self._read(Parcel("", envelope, raw)), committing)
        return []

    def files_sent(self) -> bool:
        return True

    def decrypted(self, headers: Headers) -> bytes:
        return self._composing.decrypted(headers)

    def _read(self, parcel: Parcel) -> tuple["Letter", Identity]:
        from postroom.sources.thunderbird.letters import letter_in

        if not (identity := self.identity(parcel.envelope.sender)):
            raise ConfigError("This account has no identity in Thunderbird to write from.")
        return letter_in(parcel), identity
