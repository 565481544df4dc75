"""Sending a mail's own bytes through the Experiment, as Thunderbird sends its iTIP replies."""

from collections.abc import Callable

from postroom.compose.letter import Letter
from postroom.model.account import Identity
from postroom.model.errors import PostroomError
from postroom.model.sending import Parcel, Uncertain
from postroom.sources.thunderbird.live.link import Link, NotConnected

_SEND_SECONDS = 60


def send_unchanged(
    link: Link,
    account_key: str,
    parcel: Parcel,
    letter: Letter,
    identity: Identity,
    committing: Callable[[], None],
) -> None:
    """Thunderbird files the copy in Sent. Raises as `Sender.send`."""
    blind = [each.address for each in letter.bcc]
    envelope = {
        "from": parcel.envelope.sender,
        "to": ", ".join(each for each in parcel.envelope.recipients if each not in blind),
        "bcc": ", ".join(blind),
        "messageId": f"<{letter.message_id}>",
    }
    # Thunderbird keeps this header for the copy in Sent, and takes it out of what leaves.
    bcc = "Bcc: " + ",\r\n ".join(blind) + "\r\n" if blind else ""
    text = bcc + parcel.raw.decode()
    link.call("sending.check", identityId=identity.key)
    committing()
    try:
        has_left = link.call(
            "sending.send",
            _SEND_SECONDS,
            account=account_key,
            identityId=identity.key,
            envelope=envelope,
            text=text,
        )
    except NotConnected:
        raise
    except PostroomError as fault:
        raise Uncertain("Thunderbird has not said how it went. It may show an error.") from fault
    if not has_left:
        raise Uncertain("Thunderbird did not finish sending. It tells only the owner why.")
