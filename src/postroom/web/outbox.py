"""The outbox: a card for each item, showing exactly what will leave."""

import secrets
import time
from collections.abc import Iterator, Sequence
from itertools import groupby

from postroom.app.desk import Desk
from postroom.app.room import Postroom
from postroom.mime.parts import Tree
from postroom.model.errors import NotFound, PostroomError, describe
from postroom.outbox.items import APPROVABLE, Item, State
from postroom.outbox.review import ParcelReview, Review, review_of
from postroom.web.editing import is_editable
from postroom.web.layout import Site, badge
from postroom.web.markup import Element, Node, h
from postroom.web.outcomes import SENT_ONLY, summary_of
from postroom.web.wording import STATES, ago, capitalised, counted, file_size, moment

# We write these ourselves. Any other header is shown beside the recipients.
_ROUTINE_HEADERS = ("date", "message-id", "in-reply-to", "references")


def outbox_section(room: Postroom, desk: Desk, site: Site, items: Sequence[Item]) -> Element:
    undecided = sum(item.state in APPROVABLE for item in items)
    verb = "needs" if undecided == 1 else "need"
    lead = f"{counted(undecided, 'item')} {verb} your decision." if undecided else None
    empty = h(
        "div.empty",
        h("h2", "Nothing is waiting"),
        h("p", "Mail that needs your review, or is scheduled for later, appears here."),
    )
    return h(
        "section",
        h("div.heading", h("h1", "Outbox", id="outbox"), h("p", lead) if lead else None),
        [_card(room, desk, site, item) for item in items] or empty,
        aria_labelledby="outbox",
    )


def stays_here(room: Postroom, item: Item) -> bool:
    filing_only = {each.source.key for each in room.accounts if each.settings.simulate_sending}
    return all(parcel.account in filing_only and not parcel.url for parcel in item.parcels)


def attachment(desk: Desk, item: Item, parcel: int, file: int) -> tuple[str, bytes]:
    """The name and content, from the bytes that will be sent."""
    try:
        shown = review_of(item, desk.account_name).parcels[parcel].attachments[file]
    except IndexError:
        raise NotFound("This mail has no such attachment.") from None
    parts = {part.number: part for part in Tree(item.parcels[parcel].raw).root.leaves()}
    return shown.name, parts[shown.part].content()


def _card(room: Postroom, desk: Desk, site: Site, item: Item) -> Element:
    discard = site.form(("outbox", item.id, "discard"), h("button.discard", "Discard"))
    try:
        review = review_of(item, desk.account_name)
    except (PostroomError, ValueError) as fault:
        unshown = _box("bad", "This cannot be shown", [summary_of(item), describe(fault)])
        return h("article.card", unshown, h("footer", discard), aria_label=summary_of(item))
    accounts = ", ".join(dict.fromkeys(parcel.account for parcel in review.parcels))
    edit = h("a.button", "Edit", href=site.url("outbox", item.id, "edit"))
    return h(
        "article.card",
        h("header", badge(*STATES[item.state]), h("p.quiet", f"{accounts} · {ago(item.created)}")),
        _warnings(review),
        [_parcel(site, item, number, each) for number, each in enumerate(review.parcels)],
        h(
            "footer",
            h("p", h("strong", f"For {moment(item.send_at)}")) if item.send_at else None,
            h("p.quiet", SENT_ONLY) if stays_here(room, item) else None,
            _approval(site, item) if item.state in APPROVABLE and not item.window else None,
            edit if is_editable(item) else None,
            discard,
        ),
        aria_label=summary_of(item),
    )


def _approval(site: Site, item: Item) -> Element:
    if item.state == State.UNKNOWN:
        label = "Approve and send again"
    elif item.state == State.FAILED:
        label = "Approve and try again"
    elif item.parcels[0].is_change and not item.parcels[0].envelope.recipients:
        label = "Approve"
    else:
        is_later = (item.send_at or 0) > time.time()
        label = "Approve and schedule" if is_later else "Approve and send"
    shown = {"digest": item.digest, "state": item.state, "showing": secrets.token_hex(8)}
    return site.form(("outbox", item.id, "approve"), h("button.primary", label), **shown)


def _warnings(review: Review) -> Iterator[Element]:
    if review.note:
        tone = "bad" if review.state in (State.FAILED, State.UNKNOWN) else "plain"
        yield h(f"p.cautions.{tone}", capitalised(review.note))
    if review.cautions:
        yield _box("warn", "Worth a second look", [each.text for each in review.cautions])


def _box(tone: str, title: str, lines: list[str]) -> Element:
    listed = h("ul", [h("li", line) for line in lines])
    return h(f"div.cautions.{tone}", h("strong", title), listed)


def _parcel(site: Site, item: Item, number: int, parcel: ParcelReview) -> Element:
    routine = [each for each in parcel.headers if each[0].lower() in _ROUTINE_HEADERS]
    fields = [
        ("Stops mail from", [parcel.about]),
        ("Request to", [parcel.url]),
        ("From", [parcel.sender]),
        ("Reply-To", parcel.reply_to),
        ("To", parcel.to),
        ("Cc", parcel.cc),
        ("Bcc", parcel.bcc),
        *((name, [text]) for name, text in parcel.headers if (name, text) not in routine),
    ]
    title = "Unsubscribe with one click" if parcel.url else parcel.subject or "(no subject)"
    folded = h(
        "details.quiet",
        h("summary", "More headers"),
        _definitions([(name, [text]) for name, text in routine]),
    )
    return h(
        "div.parcel",
        h("h2", title, dir="auto"),
        h("p.cautions.plain", parcel.status) if parcel.status else None,
        _definitions(fields),
        h("pre.letter", _letter(parcel.body), dir="auto") if parcel.body.strip() else None,
        [h("h3", "HTML version, as source"), h("pre.source", parcel.html)] if parcel.html else None,
        _files(site, item, number, parcel) if parcel.attachments else None,
        folded if routine else None,
    )


def _letter(body: str) -> Iterator[Node]:
    """Quotes are set back but never folded: anything can be made to look like one."""
    runs = groupby(body.splitlines(keepends=True), lambda line: line.startswith(">"))
    for is_quoted, lines in runs:
        text = "".join(lines)
        yield h("span.quoted", text) if is_quoted else text


def _definitions(fields: Sequence[tuple[str, Sequence[str]]]) -> Element:
    rows = [(h("dt", name), [h("dd", v) for v in values]) for name, values in fields if any(values)]
    return h("dl", rows)


def _files(site: Site, item: Item, number: int, parcel: ParcelReview) -> Node:
    folder = site.url("outbox", item.id, item.digest, str(number))
    files = [
        h(
            "li",
            h("a", each.name or "(no name)", href=f"{folder}/{index}"),
            h("span.quiet", f"{each.type} · {file_size(each.size)}"),
        )
        for index, each in enumerate(parcel.attachments)
    ]
    return h("h3", counted(len(files), "attachment")), h("ul.files", files)
