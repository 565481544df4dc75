"""What the owner sees of an item, read from its envelopes and bytes alone."""

import base64
import re
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import urlsplit

from postroom.catalog.correspondents import (
    ascii_domain,
    comparable_address,
    domain_of,
    unicode_domain,
)
from postroom.mime.addresses import parse_addresses
from postroom.mime.encoded_words import ENCODED_WORD, decode_words
from postroom.model.message import Address, Attachment
from postroom.model.sending import Caution, Parcel
from postroom.outbox.contents import contents_of
from postroom.outbox.items import Item, Outcome, State
from postroom.outbox.record_parcels import altered_lines, change_of
from postroom.outbox.visible import visible, visible_line

_ADDRESS_HEADERS = ("from", "reply-to", "to", "cc")
_ENCODED_RUN = re.compile(rf"{ENCODED_WORD}(?:\s++{ENCODED_WORD})*")
_MAY_SEND_TWICE = "It may already have been sent. Approving it may send it twice."
# A header of one of these names must not pass for the line that we write.
_OUR_LABELS = frozenset(
    {"account", "attachment", "bcc", "note", "send", "status", "subject", "unsubscribe", "warning"}
    | {"answer", "comment", "event"}
)


class ParcelReview(NamedTuple):
    """A mail, or if it has a `url`, a one-click request. Every text is `visible`."""

    account: str  # its name
    sender: str = ""
    reply_to: tuple[str, ...] = ()
    to: tuple[str, ...] = ()
    cc: tuple[str, ...] = ()
    bcc: tuple[str, ...] = ()  # in the envelope, and in no header
    subject: str = ""
    headers: tuple[tuple[str, str], ...] = ()  # all else that is in it, as (label, text)
    body: str = ""
    html: str = ""  # the source
    attachments: tuple[Attachment, ...] = ()
    url: str = ""
    about: str = ""
    sent: bool = False  # it has left, and approving does not send it again
    status: str = ""  # what an earlier attempt came to, as a sentence


class Review(NamedTuple):
    id: str
    state: State
    parcels: tuple[ParcelReview, ...]
    send_at: datetime | None  # in the local zone
    cautions: tuple[Caution, ...]  # the item's, after the warning of an unknown state
    note: str


def review_of(item: Item, account_name: Callable[[str], str]) -> Review:
    outcomes = [*item.outcomes, *[Outcome()] * len(item.parcels)]
    parcels = [
        _parcel_review(parcel, visible_line(account_name(parcel.account)))._replace(
            sent=outcome.state == State.SENT, status=_status(outcome)
        )
        for parcel, outcome in zip(item.parcels, outcomes, strict=False)
    ]
    if (answer := item.follow_up.answer) and answer.calendar:
        kept = ("Then recorded in", visible_line(account_name(answer.calendar)))
        parcels[0] = parcels[0]._replace(headers=(kept, *parcels[0].headers))
    cautions = [each._replace(text=visible_line(each.text)) for each in item.cautions]
    if item.state == State.UNKNOWN:
        cautions.insert(0, Caution("may_send_twice", _MAY_SEND_TWICE))
    when = None if item.send_at is None else datetime.fromtimestamp(item.send_at, UTC).astimezone()
    note = visible_line(item.note)
    return Review(item.id, item.state, tuple(parcels), when, tuple(cautions), note)


def _parcel_review(parcel: Parcel, account: str) -> ParcelReview:
    about = visible_line(parcel.about)
    if parcel.url:
        return ParcelReview(account, url=_shown_url(parcel.url), about=about)
    if parcel.is_change:
        return _change_review(parcel, account)
    contents = contents_of(parcel.raw)
    people: dict[str, list[Address]] = {name: [] for name in _ADDRESS_HEADERS}
    subject = None
    others = []
    for name, value in contents.headers:
        text = decode_words(value)
        if name.lower() in people:
            named = _people(value)
            people[name.lower()] += named
            if _letters(visible_line(text)) - _letters("".join(map(str, named))):
                others.append((f"{name}, as written", text))  # it has a comment or a group
        elif name.lower() == "subject" and subject is None:
            subject = text
        else:
            others.append((f"Header {name}" if name.lower() in _OUR_LABELS else name, text))
    addressed = {comparable_address(p.address): p.address for p in people["to"] + people["cc"]}
    recipients = {comparable_address(address): address for address in parcel.envelope.recipients}
    others += [("Not sent to", a) for key, a in addressed.items() if a and key not in recipients]
    senders = [comparable_address(person.address) for person in people["from"]]
    if comparable_address(parcel.envelope.sender) not in senders:
        others.append(("Envelope sender", parcel.envelope.sender))
    shown = {name: tuple(map(_shown_person, named)) for name, named in people.items()}
    return ParcelReview(
        account,
        ", ".join(shown["from"]),
        shown["reply-to"],
        shown["to"],
        shown["cc"],
        tuple(_shown_person(Address("", a)) for k, a in recipients.items() if k not in addressed),
        visible_line(subject or ""),
        tuple((label, visible_line(text)) for label, text in others + contents.extras),
        visible(contents.body),
        visible(contents.html),
        tuple(
            each._replace(name=visible_line(each.name), type=visible_line(each.type))
            for each in contents.attachments
        ),
        about=about,
    )


def _change_review(parcel: Parcel, store: str) -> ParcelReview:
    summary, change = change_of(parcel)
    assert change.review
    lines = altered_lines(change)
    return ParcelReview(
        store,
        to=tuple(_shown_person(Address("", each)) for each in parcel.envelope.recipients),
        subject=visible_line(summary),
        headers=(("Why you are asked", visible_line(change.review.why)),),
        body=visible("\n".join([change.review.text, "", *lines]).strip("\n")),
    )


def _people(value: str) -> tuple[Address, ...]:
    """The parser drops invisible characters, so they are marked first. Names stay encoded
    meanwhile, or a comma or bracket in one would be read as syntax."""

    def marked(run: re.Match[str]) -> str:
        name = visible_line(decode_words(run[0]))
        return f"=?utf-8?b?{base64.b64encode(name.encode()).decode()}?="

    return parse_addresses(visible(_ENCODED_RUN.sub(marked, value)).encode(), "utf-8")


def _letters(text: str) -> Counter[str]:
    return Counter(filter(str.isalnum, text))


def _shown_person(person: Address) -> str:
    local, at, _ = person.address.rpartition("@")
    domain = domain_of(person.address)
    if not at or unicode_domain(domain) == domain:
        return visible_line(str(person))
    in_ascii = Address(person.name, f"{local}@{domain}")
    return visible_line(f"{in_ascii} ({local}@{unicode_domain(domain)})")


def host_of(url: str) -> str:
    """In ASCII; empty if there is none."""
    try:
        return ascii_domain(urlsplit(url).hostname or "")
    except ValueError:
        return ""


def _shown_url(url: str) -> str:
    host = host_of(url)
    drawn = unicode_domain(host)
    return visible_line(url if drawn == host else f"{url} ({host} is {drawn})")


def _status(outcome: Outcome) -> str:
    said = {
        State.SENT: "Already sent; it will not be sent again.",
        State.SENDING: "It may have been sent.",
        State.UNKNOWN: "It may have been sent.",
        State.FAILED: "It was not sent.",
    }
    sentences = [said.get(outcome.state, "") if outcome.state else "", outcome.problem]
    sentences += [f"{each.recipient} was refused: {each.reply}" for each in outcome.refused]
    return visible_line(" ".join(filter(None, sentences)))
