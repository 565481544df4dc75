"""Compose windows and decryption, through the add-on."""

import base64
import contextlib
from collections.abc import Callable
from typing import Any

from postroom.compose.addresses import address_key, parse_recipients
from postroom.compose.answering import reply_subject
from postroom.compose.letter import Letter
from postroom.mime.headers import parse_headers
from postroom.model.account import Identity
from postroom.model.client import Fate, Wording
from postroom.model.errors import (
    ConnectionFailed,
    NotFound,
    PermissionDenied,
    PostroomError,
    ProtocolError,
    Stale,
)
from postroom.model.message import Headers
from postroom.model.sending import Uncertain
from postroom.sources.thunderbird import letters
from postroom.sources.thunderbird.live.link import Link, NotConnected

_OPEN_SECONDS = 120
_SEND_SECONDS = 45
_SLOWEST_BYTES_A_SECOND = 50_000

Json = dict[str, Any]


class Composing:
    def __init__(self, link: Link) -> None:
        self._link = link

    def show(
        self, window: str, letter: Letter, identity: Identity, wording: Wording | None
    ) -> bool:
        """Whether it is threaded as the letter is."""
        contents = _contents(letter, identity)
        original = self._exactly(wording.original) if wording and wording.original else None
        if wording and (original or not wording.original):
            text = letters.without_signature(wording.text.replace("\r\n", "\n"), identity)
            contents |= {"text": text, "above": True, "forwards": wording.forwards}
            if wording.original and letter.subject == reply_subject(wording.original.subject):
                del contents["details"]["subject"]  # Thunderbird may know a protected one
        original = original or self._parent(letter)
        opened = self._open(window, original, contents)
        if "recipients" not in opened:
            raise Stale("It was cancelled before its window opened.")
        _check_window(opened, letter, identity)
        return bool(original or not letter.in_reply_to)

    def send(self, letter: Letter, identity: Identity, committing: Callable[[], None]) -> None:
        """The text goes as it is. Raises as `Sender.send`."""
        # Every attempt at one mail has the same name, so it finds what an earlier one left.
        window = f"for {letter.message_id}"
        contents = _contents(letter, identity) | {"unseen": True}
        try:
            opened = self._open(window, self._parent(letter), contents)
            if "recipients" in opened:
                _check_window(opened, letter, identity)
                if opened["encrypts"]:
                    raise PermissionDenied(
                        "Thunderbird would encrypt this mail, so it is not sent directly"
                        " or at a set time."
                    )
            committing()
            self._send(window, sum(len(file.content) for file in letter.attachments))
        except PostroomError:
            # Left open, it could be sent from there and from the outbox too.
            with contextlib.suppress(PostroomError):
                self._link.call("compose.close", 10, name=window)
            raise

    def decrypted(self, headers: Headers) -> bytes:
        if not (original := self._exactly(headers)):
            raise NotFound("Thunderbird does not find the message by its Message-ID.")
        return base64.b64decode(self._link.call("compose.decrypt", **original))

    def _send(self, window: str, size: int) -> None:
        patience = _SEND_SECONDS + size / _SLOWEST_BYTES_A_SECOND
        try:
            answer = self._link.call("compose.send", patience, name=window)
        except NotConnected:
            raise
        except PostroomError as fault:
            message = "Thunderbird has not said how it went. Its window may show an error."
            raise Uncertain(message) from fault
        if not answer["began"]:
            raise ConnectionFailed("Thunderbird would not send. It may be working offline.")
        if answer["fate"] in (Fate.CLOSED, Fate.SAVED) and "error" not in answer:
            raise Stale("Its window was closed in Thunderbird before it was sent.")
        if answer["fate"] != Fate.SENT:
            raise Uncertain("Thunderbird did not finish sending. It tells only the owner why.")

    def _open(self, window: str, original: Json | None, contents: Json) -> Json:
        return dict(
            self._link.call(
                "compose.open", _OPEN_SECONDS, name=window, original=original, **contents
            )
        )

    def _exactly(self, headers: Headers) -> Json | None:
        """Anybody can reuse a Message-ID, and so have another mail quoted or decrypted."""
        for each in self._candidates(headers.message_id, with_headers=True):
            block = base64.b64decode(each["headers"]) + b"\r\n\r\n"
            if parse_headers(block).identity == headers.identity:
                return {"id": each["id"], "messageId": headers.message_id}
        return None

    def _parent(self, letter: Letter) -> Json | None:
        """A window is threaded only by opening it as a reply. Its text is then replaced."""
        found = self._candidates(letter.in_reply_to, with_headers=False)
        return {"id": found[0]["id"], "messageId": letter.in_reply_to} if found else None

    def _candidates(self, message_id: str, *, with_headers: bool) -> list[Json]:
        if not message_id:
            return []
        return list(
            self._link.call("compose.originals", messageId=message_id, withHeaders=with_headers)
        )


def _contents(letter: Letter, identity: Identity) -> Json:
    return {
        "identityId": identity.key,
        "details": letters.details_of(letter, identity),
        "text": letter.body,
        "html": letter.html,
        "files": [letters.file_fields(file) for file in letter.attachments],
    }


def _check_window(opened: Json, letter: Letter, identity: Identity) -> None:
    """The allow-list was applied to the letter, so the window must not differ from it."""
    wanted = {address_key(each.address) for each in letter.recipients}
    shown = {address_key(each.address) for each in parse_recipients(opened["recipients"])}
    if shown != wanted or opened["identityId"] != identity.key:
        raise ProtocolError(
            "Thunderbird's window had another sender or other recipients than the mail,"
            " so nothing was sent."
        )
