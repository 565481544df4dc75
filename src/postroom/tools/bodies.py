"""A message's body for showing, from the best copy within reach."""

from typing import Literal, NamedTuple

from postroom.catalog.hiding import discreet
from postroom.catalog.schema import Trait
from postroom.model.errors import PostroomError, Unreachable, describe, with_message
from postroom.model.message import Attachment, Extent, Headers
from postroom.model.reading import Fetched
from postroom.tools.naming import Named
from postroom.tools.survey import Survey

BodyFormat = Literal["markdown", "text", "html"]


class Shown(NamedTuple):
    text: str
    attachments: tuple[Attachment, ...]
    hidden_chars: int = 0
    warnings: tuple[str, ...] = ()
    headers: Headers | None = None


class Bodies:
    """For one call: an account that proves unreachable is not tried again."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._unreachable: dict[str, Unreachable] = {}

    def content(self, named: Named, extent: Extent) -> Fetched:
        account, message = named
        if copy := account.downloaded(message, extent):
            return copy
        if account.name in self._unreachable:
            raise self._unreachable[account.name]
        try:
            return account.fetch(message, extent)
        except Unreachable as fault:
            self._unreachable[account.name] = fault
            raise
        except PostroomError as fault:
            homes = [placement.home.folder for placement in message.placements]
            hidden = [home.name for home in homes if account.hides_folder(home.name, homes)]
            raise with_message(fault, discreet(fault.message, hidden)) from fault

    def show(self, named: Named, body_format: BodyFormat, full_links: bool = False) -> Shown:
        from postroom.mime.headers import parse_headers
        from postroom.mime.views import read_body

        message = named.message
        try:
            copy = self.content(named, Extent.TEXT)
        except PostroomError as fault:
            textless = message.traits & Trait.TEXTLESS
            lack = "text is not cached" if textless else "only indexed text is shown"
            self._survey.note(named.account, [f"{lack}: {describe(fault)}"])
            return Shown(message.text, message.attachments)
        body = read_body(copy.raw, body_format, extent=copy.extent, full_links=full_links)
        headers = parse_headers(copy.raw)
        return Shown(body.text, body.attachments, body.hidden_chars, body.warnings, headers)
