"""An account as its source presents it: a name and a bundle of small protocols."""

from dataclasses import dataclass

from postroom.model.reading import MailReader, MailServer, Mirror
from postroom.model.sending import Sender
from postroom.model.writing import MailWriter, Overlay


@dataclass(frozen=True)
class Source:
    kind: str  # for people to read; no engine branches on it
    # Names the mailbox itself, and so outlives a renamed account. Message ids hash it.
    key: str
    name: str  # used where the owner gave none
    reader: MailReader
    email: str = ""
    aliases: tuple[str, ...] = ()
    server: MailServer | None = None
    mirror: Mirror | None = None
    writer: MailWriter | None = None
    sender: Sender | None = None
    overlay: Overlay | None = None
    why_read_only: str = ""  # a clause, where there is no writer
