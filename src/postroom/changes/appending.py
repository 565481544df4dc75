"""The step that adds a message to a folder."""

from postroom.changes.destinations import Destinations
from postroom.changes.echo import Echo
from postroom.changes.steps import Kind, Spot, Step
from postroom.model.ids import message_number
from postroom.model.mailbox import Folder
from postroom.model.writing import Content, Marks


def append_step(
    destinations: Destinations, echo: Echo, account: str, to: Folder, content: Content, flags: int
) -> Step:
    from postroom.mime.headers import parse_headers

    spot = Spot(account, ((to.is_label and destinations.label_home(account)) or to).name)
    fingerprint = parse_headers(content.raw).identity
    return Step(
        Kind.APPEND,
        spot,
        echo.learn(account, content),
        message_number(account, fingerprint),
        spot,
        Marks(flags, labels=frozenset([to.name] if to.is_label else [])),
        value=fingerprint.hex(),
    )
