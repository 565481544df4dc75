"""The form in which the owner rewrites a mail."""

from collections.abc import Mapping

from starlette.responses import Response

from postroom.app.desk import Desk
from postroom.catalog.correspondents import comparable_address
from postroom.mime.addresses import parse_addresses
from postroom.mime.encoded_words import decode_words
from postroom.mime.invisible import strip_invisible
from postroom.model.errors import InvalidArgument, PostroomError, Stale
from postroom.outbox.contents import contents_of
from postroom.outbox.items import Item, State
from postroom.web.layout import Notice, Site, page, show_notice
from postroom.web.markup import Element, h

_RECIPIENTS = {"to": "To", "cc": "Cc", "bcc": "Bcc"}
_FIELDS = ("digest", *_RECIPIENTS, "subject", "body")


def is_editable(item: Item) -> bool:
    is_one_mail = item.is_one_letter and not item.window
    return is_one_mail and item.state in (State.AWAITING_REVIEW, State.APPROVED, State.FAILED)


def fields_of(item: Item) -> dict[str, str]:
    """Not from the review, whose notes on invisible characters would be sent as text."""
    if not is_editable(item):
        raise Stale("Only a single mail that has not left can be edited.")
    [parcel] = item.parcels
    contents = contents_of(parcel.raw)
    headers = {name.lower(): value for name, value in contents.headers}
    to, cc = (parse_addresses(headers.get(name, "").encode(), "utf-8") for name in ("to", "cc"))
    named = {comparable_address(person.address) for person in (*to, *cc)}
    bcc = [each for each in parcel.envelope.recipients if comparable_address(each) not in named]
    fields = {
        "digest": item.digest,
        "to": "\n".join(map(str, to)),
        "cc": "\n".join(map(str, cc)),
        "bcc": "\n".join(bcc),
        "subject": decode_words(headers.get("subject", "")),
        "body": contents.body,
    }
    return {name: strip_invisible(text)[0] for name, text in fields.items()}


def save(desk: Desk, item_id: str, form: Mapping[str, str]) -> None:
    if missing := [name for name in _FIELDS if name not in form]:
        raise InvalidArgument(f"The form lacks {', '.join(missing)}.")
    to, cc, bcc = (
        [line.strip() for line in form[name].splitlines() if line.strip()] for name in _RECIPIENTS
    )
    body = form["body"].replace("\r\n", "\n")
    desk.edit(item_id, form["digest"], to=to, cc=cc, bcc=bcc, subject=form["subject"], body=body)


def editor_page(
    site: Site, item_id: str, fields: Mapping[str, str], error: PostroomError | None = None
) -> Response:
    subject = h("input", id="subject", name="subject", value=fields.get("subject", ""), dir="auto")
    card = h(
        "div.card",
        h(
            "div.parcel",
            [_recipients(name, fields.get(name, "")) for name in _RECIPIENTS],
            h("p.quiet", "One address on each line.", id="addresses"),
            _labelled("subject", "Subject", subject),
            _labelled("body", "Message", _area("body", fields.get("body", ""), 14, dir="auto")),
        ),
        h(
            "footer",
            h("button.primary", "Save and review"),
            h("a.button", "Cancel", href=site.url()),
        ),
    )
    lead = "Saving sends nothing. Attachments stay; changing the text drops any HTML version."
    content = h(
        "div.narrow",
        show_notice(Notice("bad", "Not saved", (error.message,))) if error else None,
        h("div.heading", h("h1", "Edit mail"), h("p", lead)),
        site.form(("outbox", item_id, "edit"), card, digest=fields.get("digest", "")),
    )
    return page("Edit mail", content, status=400 if error else 200)


def _recipients(name: str, lines: str) -> Element:
    rows = min(lines.count("\n") + 1, 8)
    area = _area(name, lines, rows, spellcheck="false", aria_describedby="addresses")
    return _labelled(name, _RECIPIENTS[name], area)


def _area(name: str, text: str, rows: int, **attributes: str) -> Element:
    return h("textarea", text, id=name, name=name, rows=str(rows), **attributes)


def _labelled(name: str, label: str, control: Element) -> Element:
    return h("div", h("label", label, for_=name), control)
